"""The inputs of the adaptation model. Of the classifier, they use only its `FaultDetection`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from analytics.continuous.adaptation.model import BAND_NAMES, HALF_WINDOW_ROWS
from analytics.continuous.network_state import NetworkState
from analytics.continuous.series_state import SeriesState
from analytics.core.arrays import Floats, Mask
from analytics.core.assessment import Band
from analytics.numerics import rolling

type Columns = Iterator[tuple[str, Floats]]

_YEAR_DAYS = 365.2425
_MAX_GAP_DISTANCE_ROWS = HALF_WINDOW_ROWS[-1]


def compute_features(
    state: SeriesState,
    network: NetworkState,
    bands: Mapping[str, Band],
    other_variables: Sequence[str],
) -> tuple[list[str], Floats]:
    """Return the names and the (rows, columns) table of a series' features; 0 where unknown.

    `bands` are in transformed units. `other_variables` are read from the same station.
    """
    columns = (
        *_iterate_detection_columns(state),
        *_iterate_shape_columns(state),
        *_iterate_band_columns(state, bands),
        *_iterate_level_columns(state, network),
        *_iterate_station_columns(state, network, other_variables),
    )
    table = np.empty((len(state.prepared.values), len(columns)), np.float32, "F")
    for index, (_, column) in enumerate(columns):
        # Rounding removes the differences between running sums that start at different rows.
        table[:, index] = np.nan_to_num(column, posinf=0, neginf=0).round(4)
    return [name for name, _ in columns], table


def _compute_mean(state: SeriesState, values: Floats | Mask, half_window: int) -> Floats:
    after = 0 if state.prepared.is_live else half_window
    return rolling.compute_rolling_mean(values.astype(float), half_window, after)


def _subtract_median(state: SeriesState, values: Floats, half_window: int) -> Floats:
    after = 0 if state.prepared.is_live else half_window
    deviation = values - rolling.compute_rolling_median(values, half_window, after)
    return np.asarray(deviation / state.prepared.baseline.change_scale)


def _compute_relative_level(state: SeriesState) -> Floats:
    """Return the distance from the median, in units of the series' central 90% range."""
    prepared = state.prepared
    low, median, high = prepared.baseline.quantiles
    distance = prepared.properties.compute_difference(prepared.values, median)
    return np.asarray(distance / max(high - low, prepared.baseline.change_scale))


def _iterate_detection_columns(state: SeriesState) -> Columns:
    detection = state.detection
    yield "probability", detection.probability
    yield "kind", detection.kinds.astype(float)
    for rows in HALF_WINDOW_ROWS:
        yield f"probability_mean_{rows}", _compute_mean(state, detection.probability, rows)
        yield f"flagged_fraction_{rows}", _compute_mean(state, detection.kinds > 0, rows)


def _iterate_shape_columns(state: SeriesState) -> Columns:
    """Yield the changes, the roughness and the deviations at each time scale."""
    prepared = state.prepared
    scale, is_live = prepared.baseline.change_scale, prepared.is_live
    residual = prepared.values - state.estimate.values
    for name, values in (("value", prepared.values + prepared.tide), ("residual", residual)):
        changes = (values - rolling.shift_values(values, 1)) / scale
        accelerations = np.abs(changes - rolling.shift_values(changes, 1))
        yield f"{name}_change", changes
        yield f"{name}_adjacent_change", rolling.shift_values(changes, 1 if is_live else -1)
        for rows in HALF_WINDOW_ROWS:
            deviation = _subtract_median(state, values, rows)
            yield f"{name}_deviation_{rows}", deviation
            yield f"{name}_roughness_{rows}", _compute_mean(state, np.log1p(accelerations), rows)
        for rows in HALF_WINDOW_ROWS[:3]:
            yield f"{name}_trend_{rows}", _compute_mean(state, changes, rows)
            yield f"{name}_rise_{rows}", (values - rolling.shift_values(values, 2 * rows)) / scale
            if not is_live:
                later = rolling.shift_values(values, -2 * rows)
                yield f"{name}_later_rise_{rows}", (later - values) / scale
    measured = prepared.measured_values
    is_repeat, is_missing = measured == rolling.shift_values(measured, 1), np.isnan(measured)
    for rows in HALF_WINDOW_ROWS[:3]:
        yield f"repeat_fraction_{rows}", _compute_mean(state, is_repeat, rows)
    is_gap = is_missing & ~prepared.timeline.is_padding
    yield "rows_since_gap", rolling.count_rows_since(is_gap, _MAX_GAP_DISTANCE_ROWS).astype(float)


def _iterate_band_columns(state: SeriesState, bands: Mapping[str, Band]) -> Columns:
    """Yield each band's residual, in units of its half-width."""
    prepared = state.prepared
    for name in BAND_NAMES:
        residual = np.full(len(prepared.values), np.nan)
        if band := bands.get(name):
            error = prepared.properties.compute_difference(
                prepared.values + prepared.tide, band.centre
            )
            half_width = np.fmax(
                band.upper - band.centre, prepared.properties.transformed_resolution
            )
            residual = np.arcsinh(error / half_width)
        yield f"{name}_residual", residual
        yield f"{name}_residual_size", _compute_mean(state, np.abs(residual), HALF_WINDOW_ROWS[1])


def _iterate_level_columns(state: SeriesState, network: NetworkState) -> Columns:
    """Yield the level, the season, and the mean state of the variable at the other stations."""
    prepared, times = state.prepared, state.prepared.timeline.times
    level = _compute_relative_level(state)
    yield "measured_value", prepared.measured_values
    yield "level", level
    yield "tide", prepared.tide
    yield "series_median", np.full(len(times), prepared.baseline.quantiles[1])
    year_angle = 2 * np.pi * ((times - np.datetime64(0, "D")) / np.timedelta64(1, "D")) / _YEAR_DAYS
    yield "season_sine", np.sin(year_angle)
    yield "season_cosine", np.cos(year_angle)

    sums, counts = np.zeros((2, len(times)))
    for key, other in network.items():
        if key.variable == state.key.variable and key != state.key:
            other_level = other.prepared.resample_to(times, _compute_relative_level(other))
            sums += np.nan_to_num(other_level)
            counts += np.isfinite(other_level)
    network_level = sums / np.where(counts, counts, np.nan)
    yield "network_level", network_level
    yield "level_above_network", level - network_level
    for rows in HALF_WINDOW_ROWS[:3]:
        yield f"network_rise_{rows}", network_level - rolling.shift_values(network_level, 2 * rows)


def _iterate_station_columns(
    state: SeriesState, network: NetworkState, other_variables: Sequence[str]
) -> Columns:
    times = state.prepared.timeline.times
    for variable in other_variables:
        columns = np.full((3, len(times)), np.nan)
        if other := network.get(state.key._replace(variable=variable)):
            sources = (
                other.prepared.measured_values,
                _subtract_median(other, other.prepared.values, HALF_WINDOW_ROWS[2]),
                _compute_mean(other, other.detection.kinds > 0, HALF_WINDOW_ROWS[0]),
            )
            columns = np.array([other.prepared.resample_to(times, source) for source in sources])
        for name, column in zip(("value", "deviation", "flagged_fraction"), columns, strict=True):
            yield f"station_{variable}_{name}", column
