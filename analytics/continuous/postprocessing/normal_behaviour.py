"""Unflagging what is normal for a series: the steps of regulation or of a coarser resolution."""

from dataclasses import replace

import numpy as np

from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.series_state import FaultDetection, SeriesState
from analytics.core.arrays import Floats, Mask
from analytics.core.assessment import FaultKind
from analytics.numerics import rolling
from analytics.rules.checks import compute_changes

_RESOLUTION_ROWS = 150  # on one side of a row, from which its resolution is estimated
_MIN_CHANGE_COUNT = 5  # in those rows
_MIN_RESOLUTION_RATIO = 1.9  # of a coarser resolution to the fitted one
_MAX_RESOLUTION_RATIO = 10.5  # one digit fewer; a larger step may be a repeated error code
_MAX_QUANTISATION_ERROR = 1.5  # in units of the coarser resolution
_SPIKE_LEVEL_ROWS = 3  # on each side of a spike
_MIN_SPIKE_HEIGHT = 3  # in units of change_scale


def suppress_normal_behaviour(state: SeriesState) -> FaultDetection:
    """Unflag and unmask the rows that regulation or a coarser resolution explains."""
    prepared, detection = state.prepared, state.detection
    is_normal = _find_quantisation_rows(state)
    if prepared.is_regulated:
        is_spike = _find_spikes(prepared)
        is_stuck = prepared.rule_results.is_stuck & (detection.kinds == FaultKind.STUCK)
        is_normal |= ~(is_spike | is_stuck | _find_outlying_rows(prepared))
        kinds = np.where(is_spike & detection.is_masked, FaultKind.SPIKE, detection.kinds)
        detection = replace(detection, kinds=kinds.astype(np.int8))
    return replace(
        detection,
        is_masked=detection.is_masked & ~is_normal,
        kinds=np.where(is_normal, 0, detection.kinds),
        probability=np.where(is_normal & detection.is_masked, 0, detection.probability),
        is_between_jumps=detection.is_between_jumps & ~is_normal,
    )


def estimate_local_resolution(values: Floats, is_live: bool) -> Floats:
    """Return the step by which `values` change before or after each row; NaN if there is none.

    It is the smallest change, where most values repeat and most changes are of that size.
    """
    sizes = np.abs(compute_changes(values))
    nonzero_sizes = np.where(sizes > 0, sizes, np.nan)
    _, row_counts = rolling.compute_rolling_sum(sizes, _RESOLUTION_ROWS, 0)
    _, change_counts = rolling.compute_rolling_sum(nonzero_sizes, _RESOLUTION_ROWS, 0)
    smallest = rolling.compute_rolling_quantile(nonzero_sizes, _RESOLUTION_ROWS, 0, 0.0)
    median = rolling.compute_rolling_quantile(nonzero_sizes, _RESOLUTION_ROWS, 0, 0.5)
    is_quantised = (change_counts >= _MIN_CHANGE_COUNT) & (2 * change_counts < row_counts)
    before = np.where(is_quantised & (median < 1.01 * smallest), smallest, np.nan)
    if is_live:
        return before
    return np.fmax(before, estimate_local_resolution(values[::-1].copy(), is_live=True)[::-1])


def _find_quantisation_rows(state: SeriesState) -> Mask:
    """Mark the rows that are within a step of their estimates, where the resolution is coarser."""
    prepared, properties = state.prepared, state.prepared.properties
    resolution = estimate_local_resolution(prepared.measured_values, prepared.is_live)
    ratios = resolution / properties.resolution
    is_coarser = (ratios > _MIN_RESOLUTION_RATIO) & (ratios < _MAX_RESOLUTION_RATIO)
    if not (is_coarser & state.detection.is_masked).any():
        return is_coarser & state.detection.is_masked
    expected = properties.inverse_transform(state.impute_gaps() + prepared.tide)
    errors = np.abs(properties.compute_difference(prepared.measured_values, expected))
    return is_coarser & (errors < _MAX_QUANTISATION_ERROR * resolution)


def _find_spikes(prepared: PreparedSeries) -> Mask:
    """Mark the rows far from their running median, which follows steps. Live, none are known."""
    if prepared.is_live:
        return np.zeros(len(prepared.values), bool)
    median = rolling.compute_rolling_median(prepared.values, _SPIKE_LEVEL_ROWS, _SPIKE_LEVEL_ROWS)
    return np.abs(prepared.values - median) > _MIN_SPIKE_HEIGHT * prepared.baseline.change_scale


def _find_outlying_rows(prepared: PreparedSeries) -> Mask:
    """Mark the rows that lie over half the series' usual range beyond that range."""
    low, _, high = prepared.baseline.quantiles
    return np.abs(prepared.values - (low + high) / 2) > high - low
