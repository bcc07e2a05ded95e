"""Cleaning of the transformer's training data (section 3.1 of the buoy paper).

The paper's first steps happen earlier: `Series.from_unsorted` averages duplicate timestamps, and
`Timeline` inserts rows for missing steps.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analytics.core.arrays import Floats, Mask
from analytics.core.series_properties import SeriesProperties
from analytics.core.settings import Limits
from analytics.core.timeline import Timeline
from analytics.core.variables import get_variable
from analytics.forecasting.base import EstimatorInput
from analytics.numerics import circular, rolling
from analytics.rules import checks
from analytics.rules.thresholds import RuleThresholds

STUCK_WINDOW_ROWS = 6
MAX_SPLINE_GAP_ROWS = 6  # a cubic overshoots in a longer gap
_KNOTS_PER_SIDE = 2
_FLOAT_TOLERANCE = 1e-6  # 20.1 - 20.0 must count as 0.1


class CleaningThresholds(NamedTuple):
    """The paper's fixed thresholds for one variable, in its unit."""

    min_range: float  # of STUCK_WINDOW_ROWS successive values
    max_gradient: float  # change from the previous value
    max_spike: float  # distance from the mean of the two adjacent values


PAPER_THRESHOLDS = {
    "air_temperature": CleaningThresholds(0.1, 4, 3),
    "water_temperature": CleaningThresholds(0.1, 4, 3),
    "wind_speed": CleaningThresholds(0.2, 10, 10),
    "air_pressure": CleaningThresholds(0.1, 1, 1),
}


class CleaningResults(NamedTuple):
    """The rows that fail the cleaning checks."""

    is_stuck: Mask
    is_abrupt: Mask  # fails the gradient or the spike check


def run_cleaning_checks(record: EstimatorInput, preset: str) -> CleaningResults:
    """Run the stuck, gradient and spike checks on the readable rows.

    The thresholds are fitted to the record, unless `preset` is "paper" and the variable is in
    PAPER_THRESHOLDS.
    """
    values = np.where(record.is_readable, record.values, np.nan)
    if preset == "paper" and record.key.variable in PAPER_THRESHOLDS:
        return _check_fixed_thresholds(values, PAPER_THRESHOLDS[record.key.variable])
    if record.is_circular:
        values = values % 360
    variable = get_variable(record.key.variable)
    no_rows = np.zeros(len(values), bool)
    timeline = Timeline(record.times, values, is_malformed=no_rows, is_padding=no_rows, outages=[])
    step_seconds = record.step / np.timedelta64(1, "s")
    properties = SeriesProperties(
        step_seconds, True, record.resolution, asinh_scale=0, is_circular=record.is_circular
    )
    thresholds = RuleThresholds.fit(timeline, values, variable, properties)
    results = thresholds.check_timeline(timeline, variable, Limits(), is_live=False)
    return CleaningResults(results.is_stuck, results.exceeds_rate | results.is_spike)


def build_training_set(record: EstimatorInput, preset: str) -> EstimatorInput:
    """Remove the values that fail a cleaning check, and fill short gaps with cubic splines.

    Spline values are readable as inputs but are not valid targets. Neither are their knots,
    because the spline would leak the knots' values.
    """
    check_results = run_cleaning_checks(record, preset)
    is_clean = record.is_readable & ~(check_results.is_stuck | check_results.is_abrupt)
    values = np.where(is_clean, record.values, np.nan)
    if record.is_circular:
        values = circular.unwrap_across_gaps(values)
    values = impute_with_splines((record.times - record.times[:1]) / record.step, values)
    is_readable = np.isfinite(values)
    is_near_spline = rolling.dilate_mask(is_readable & ~is_clean, _KNOTS_PER_SIDE, _KNOTS_PER_SIDE)
    is_valid = record.is_valid & is_clean & ~is_near_spline
    return replace(
        record, values=values, is_valid=is_valid, calibration_mask=is_readable & ~is_valid
    )


def impute_with_splines(step_numbers: Floats, values: Floats) -> Floats:
    """Fill each short run of NaN with the cubic through the two values on each side of it.

    `step_numbers` holds each row's time in sampling steps.
    """
    present_rows = np.flatnonzero(np.isfinite(values))
    rows = np.flatnonzero(np.isnan(values))
    next_indices = np.searchsorted(present_rows, rows)
    has_knots = (next_indices >= _KNOTS_PER_SIDE) & (
        next_indices <= len(present_rows) - _KNOTS_PER_SIDE
    )
    rows = rows[has_knots]
    knot_offsets = np.arange(-_KNOTS_PER_SIDE, _KNOTS_PER_SIDE)
    knots = present_rows[next_indices[has_knots, None] + knot_offsets]
    # The outer knots of a gap of n rows are n + 3 steps apart; half a step allows for jitter.
    is_short = step_numbers[knots[:, -1]] - step_numbers[knots[:, 0]] < MAX_SPLINE_GAP_ROWS + 3.5
    rows, knots = rows[is_short], knots[is_short]
    vandermonde = (step_numbers[knots] - step_numbers[rows, None])[..., None] ** np.arange(4)
    imputed_values = values.copy()
    imputed_values[rows] = np.linalg.solve(vandermonde, values[knots][..., None])[:, 0, 0]
    return imputed_values


def _check_fixed_thresholds(values: Floats, thresholds: CleaningThresholds) -> CleaningResults:
    padded = np.r_[np.full(STUCK_WINDOW_ROWS, np.nan), values]
    trailing_windows = sliding_window_view(padded, STUCK_WINDOW_ROWS)[1:]
    ends_flat_window = np.ptp(trailing_windows, axis=1) < thresholds.min_range - _FLOAT_TOLERANCE
    is_stuck = rolling.count_rows_until(ends_flat_window, STUCK_WINDOW_ROWS) < STUCK_WINDOW_ROWS
    from_previous = checks.compute_changes(values)
    from_next = checks.compute_changes(values[::-1].copy())[::-1]
    is_abrupt = np.abs(from_previous) > thresholds.max_gradient + _FLOAT_TOLERANCE
    is_abrupt |= np.abs(from_previous + from_next) / 2 > thresholds.max_spike + _FLOAT_TOLERANCE
    return CleaningResults(is_stuck, is_abrupt)
