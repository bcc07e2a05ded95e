"""A thermistor chain's temperatures on a regular grid of time steps and depths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Mask, Times
from analytics.core.channels import is_depth, parse_channel_position
from analytics.core.durations import MINUTE
from analytics.core.limits import get_effective_limits
from analytics.core.series import Series
from analytics.core.timeline import estimate_sampling_step
from analytics.core.variables import VARIABLE_CATALOGUE
from analytics.numerics import rolling
from analytics.numerics.rolling import jit_compile

WATER_TEMPERATURE = VARIABLE_CATALOGUE["water_temperature"]
MIN_DEPTH_COUNT = 3
MAX_FORWARD_FILL_STEPS = 10
_IMPUTATION_WINDOW_STEPS = 3 * MAX_FORWARD_FILL_STEPS
# A sensor jumps if it leaves the range of the adjacent sensors by the larger of these margins.
_JUMP_MARGIN_FRACTION = 0.2  # of the temperature difference between the top and the bottom
_MIN_JUMP_MARGIN_DEGC = 0.5


def group_chain_series(network: Iterable[Series]) -> dict[str, list[Series]]:
    """Return the temperature series of each station that has a chain, from the top down."""
    series_by_station: dict[str, list[Series]] = {}
    for series in network:
        if is_depth(series.key) and series.key.variable == WATER_TEMPERATURE.name:
            series_by_station.setdefault(series.key.station, []).append(series)
    return {
        station: sorted(chain_series, key=get_depth)
        for station, chain_series in sorted(series_by_station.items())
    }


def get_depth(series: Series) -> float:
    """Return the depth of the series' channel, in m."""
    return parse_channel_position(series.key.channel).depth or 0.0


@dataclass(frozen=True, eq=False)
class ChainProfiles:
    """One temperature profile per step. No row depends on later values.

    An outage, in which no sensor reports for more than MAX_FORWARD_FILL_STEPS, has no rows. The
    rows between two outages form a segment.
    """

    times: Times
    step: np.timedelta64
    depths: Floats  # m, from the top down
    temperatures: Floats  # (steps, depths), in degC, without NaN
    is_imputed: Mask  # (steps, depths): interpolated from other depths
    segment_starts: Ints  # for each row, the first row of its segment

    @classmethod
    def from_series_at_depths(
        cls, chain_series: Sequence[Series], step: np.timedelta64, depths: Floats
    ) -> ChainProfiles:
        """Resample to `step`, taking the last value up to each step's time.

        A missing value is forward-filled for up to MAX_FORWARD_FILL_STEPS, then imputed.
        """
        step_us = int(step / np.timedelta64(1, "us"))
        samples_by_depth = {
            get_depth(series): _downsample_series(series, step_us)
            for series in chain_series
            if get_depth(series) in depths
        }
        step_numbers = _build_step_numbers([steps for steps, _ in samples_by_depth.values()])
        rows = np.arange(len(step_numbers))
        starts_segment: Mask = np.diff(step_numbers, prepend=step_numbers[:1] - 2) > 1
        segment_starts = np.maximum.accumulate(np.where(starts_segment, rows, 0))

        temperatures = np.full((len(rows), len(depths)), np.nan)
        for column, depth in zip(temperatures.T, depths, strict=True):
            if depth in samples_by_depth:
                sample_steps, sample_values = samples_by_depth[depth]
                column[np.searchsorted(step_numbers, sample_steps)] = sample_values
            previous, lags = rolling.find_previous_values(column.copy(), MAX_FORWARD_FILL_STEPS)
            can_fill = np.isnan(column) & (lags <= rows - segment_starts)
            column[can_fill] = previous[can_fill]
        is_imputed = np.isnan(temperatures)
        return cls(
            times=(step_numbers * step_us).view(TIME_DTYPE),
            step=step,
            depths=depths,
            temperatures=_impute_missing_depths(temperatures, depths),
            is_imputed=is_imputed,
            segment_starts=segment_starts,
        )

    @classmethod
    def from_series(cls, chain_series: Sequence[Series]) -> ChainProfiles:
        """Use the depths that have a usable value, and the paper's step of one minute.

        A slower logger keeps its own step.
        """
        usable_series = [series for series in chain_series if _is_usable(series).any()]
        chain_series = usable_series or chain_series
        longest_times = max((series.times for series in chain_series), key=len)
        step = max(estimate_sampling_step(longest_times), MINUTE)
        depths = np.array([get_depth(series) for series in chain_series])
        return cls.from_series_at_depths(chain_series, step, depths)

    @cached_property
    def cleaned_temperatures(self) -> Floats:
        """The temperatures, with each corrupt logger record replaced by the profile before it."""
        return _replace_corrupt_profiles(self.temperatures, self.segment_starts)

    def select_subset(self, start: int, stop: int, columns: Ints) -> ChainProfiles:
        """Return the rows [start, stop) at the depth indices `columns`."""
        rows = slice(start, stop)
        return ChainProfiles(
            times=self.times[rows],
            step=self.step,
            depths=self.depths[columns],
            temperatures=self.temperatures[rows, columns],
            is_imputed=self.is_imputed[rows, columns],
            segment_starts=(self.segment_starts[rows] - start).clip(0),
        )

    def build_window_indices(self, rows: Ints, step_count: int) -> Ints:
        """Return the indices (rows, step_count) of the window that ends at each of `rows`.

        A window that would start before its segment repeats the segment's first row.
        """
        indices = rows[:, None] + np.arange(1 - step_count, 1)
        return np.maximum(indices, self.segment_starts[rows, None])


def compute_median_of_three(first: Floats, second: Floats, third: Floats) -> Floats:
    """Return the element-wise median of three arrays."""
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))


@jit_compile
def _replace_corrupt_profiles(temperatures: Floats, segment_starts: Ints) -> Floats:
    """Repeat the previous profile where two sensors jump, for up to MAX_FORWARD_FILL_STEPS."""
    cleaned = temperatures.copy()
    replaced_count = 0
    for row in range(1, len(cleaned)):
        previous = cleaned[row - 1]
        margin = max(_JUMP_MARGIN_FRACTION * abs(previous[0] - previous[-1]), _MIN_JUMP_MARGIN_DEGC)
        jump_count = 0
        for column in range(len(previous)):
            adjacent = previous[max(column - 1, 0) : column + 2]
            if not adjacent.min() - margin <= cleaned[row, column] <= adjacent.max() + margin:
                jump_count += 1
        can_replace = segment_starts[row] < row and replaced_count < MAX_FORWARD_FILL_STEPS
        if jump_count >= 2 and can_replace:
            replaced_count += 1
            for column in range(len(previous)):
                cleaned[row, column] = previous[column]
        else:
            replaced_count = 0
    return cleaned


def _is_usable(series: Series) -> Mask:
    """Return the rows that are well-formed and within the series' limits."""
    minimum, maximum, _ = get_effective_limits(WATER_TEMPERATURE, series.limits, series.times)
    return (series.values >= minimum) & (series.values <= maximum) & ~series.is_malformed


def _downsample_series(series: Series, step_us: int) -> tuple[Ints, Floats]:
    """Return the steps since the epoch that have a usable value, and the last value of each."""
    is_usable = _is_usable(series)
    timestamps_us = series.times[is_usable].astype(TIME_DTYPE).view(np.int64)
    step_numbers = -(-timestamps_us // step_us)  # rounds up
    is_last_in_step = np.diff(step_numbers, append=step_numbers[-1:] + 1) > 0
    return step_numbers[is_last_in_step], series.values[is_usable][is_last_in_step]


def _build_step_numbers(steps_by_sensor: Sequence[Ints]) -> Ints:
    """Return the steps at which any sensor reports, plus those in gaps short enough to fill."""
    reported_steps = np.unique(np.concatenate([np.zeros(0, int), *steps_by_sensor]))
    intervals = np.diff(reported_steps, append=reported_steps[-1:] + 1)
    row_counts = np.where(intervals <= MAX_FORWARD_FILL_STEPS + 1, intervals, 1)
    first_rows = np.cumsum(row_counts) - row_counts
    return np.repeat(reported_steps - first_rows, row_counts) + np.arange(row_counts.sum())


def _impute_missing_depths(temperatures: Floats, depths: Floats) -> Floats:
    """Fill each NaN in place, by interpolating the trailing means of the other depths.

    With the other depths' current values, a fault next to a missing sensor would appear twice.
    """
    is_missing = np.isnan(temperatures)
    trailing_means = np.column_stack(
        [
            rolling.compute_rolling_mean(column.copy(), _IMPUTATION_WINDOW_STEPS, 0)
            for column in temperatures.T
        ]
    )
    for missing_columns in np.unique(is_missing[is_missing.any(axis=1)], axis=0):
        rows = (is_missing == missing_columns).all(axis=1)
        present_columns = np.flatnonzero(~missing_columns)
        interpolation_weights = np.array(
            [
                np.interp(depths, depths[present_columns], unit_vector)
                for unit_vector in np.eye(len(present_columns))
            ]
        )
        temperatures[np.ix_(rows, missing_columns)] = (
            trailing_means[rows][:, present_columns] @ interpolation_weights[:, missing_columns]
        )
    return temperatures
