"""The last step of detection: unflag the faults that are below the tolerance, or muted."""

from dataclasses import replace

import numpy as np

from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.series_state import FaultDetection, SeriesState
from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.core.series import Series
from analytics.detection.flags import MAX_GROWTH_ROWS
from analytics.numerics import rolling
from analytics.rules.checks import compute_changes, compute_spike_heights


def suppress_unreported_faults(state: SeriesState) -> FaultDetection:
    """Clear the kinds of tolerated and muted faults. They stay masked, so no estimate uses them."""
    prepared, kinds = state.prepared, state.detection.kinds
    is_suppressed = _is_muted(prepared.series, kinds)
    if any(prepared.series.tolerance):
        expected = prepared.properties.inverse_transform(state.impute_gaps() + prepared.tide)
        is_suppressed |= _find_tolerated_rows(prepared, kinds, expected)
    return replace(state.detection, kinds=np.where(is_suppressed, 0, kinds))


def select_rule_kinds(prepared: PreparedSeries) -> Ints:
    """Return the reported spikes and stuck runs of a series that gets only the rule checks."""
    rules, values = prepared.rule_results, prepared.measured_values
    heights = compute_spike_heights(values, prepared.properties.is_circular)
    is_spike = rules.is_spike & (heights >= prepared.series.tolerance.evaluate(values))
    kinds = np.select([is_spike, rules.is_stuck], [FaultKind.SPIKE, FaultKind.STUCK])
    return np.where(_is_muted(prepared.series, kinds), 0, kinds)


def _is_muted(series: Series, kinds: Ints) -> Mask:
    return np.isin(kinds, [kind for kind in FaultKind if kind.label in series.settings.muted_kinds])


def _find_tolerated_rows(prepared: PreparedSeries, kinds: Ints, expected: Floats) -> Mask:
    """Mark the flagged runs in which every value is within the tolerance of `expected`.

    `expected` is in the variable's unit; where it is NaN, the error counts as large. A run is
    followed for MAX_GROWTH_ROWS, in live mode only forwards.
    """
    values = prepared.measured_values
    changes = np.abs(compute_changes(values, prepared.properties.is_circular))
    errors = np.abs(prepared.properties.compute_difference(values, expected))
    # The imputation ramps across a step, so its size is the jump. Held values are a stuck run.
    is_step = kinds == FaultKind.STEP
    errors = np.where(is_step, np.fmax(errors, changes), errors)
    is_stuck = (kinds == FaultKind.STUCK) | (is_step & (changes == 0))
    is_flagged = kinds != FaultKind.NONE
    is_large = ~(errors < prepared.series.tolerance.evaluate(expected)) & np.isfinite(values)
    return is_flagged & ~rolling.grow_from_seeds(
        is_flagged & (is_large | is_stuck),
        ~is_flagged & np.isfinite(values),
        prepared.is_live,
        MAX_GROWTH_ROWS,
    )
