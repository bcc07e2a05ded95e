"""The ordered steps from the classifier's scores to a series' `FaultDetection`.

Each step reads a `SeriesState` and returns a new detection.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from analytics.continuous.postprocessing import (
    clipping,
    clock_shift,
    ice,
    level_shifts,
    offset_latch,
)
from analytics.continuous.postprocessing.jumps import (
    JUMP_PROBABILITY,
    MIN_GROSS_JUMP_SIZE,
    MIN_JUMP_SIZE,
    JumpDetector,
    detect_live_jumps,
)
from analytics.continuous.postprocessing.neighbour_confirmation import find_neighbour_confirmed_rows
from analytics.continuous.postprocessing.unit_errors import UNIT_ERROR_PROBABILITY
from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.scoring import RowScores
from analytics.continuous.series_state import FaultDetection, SeriesState
from analytics.core.arrays import Floats, Ints, Mask, find_runs
from analytics.core.assessment import FaultKind
from analytics.core.channels import is_depth
from analytics.core.predictor import Predictor
from analytics.detection import flags
from analytics.numerics import rolling
from analytics.rules.checks import (
    compute_changes,
    compute_flat_run_lengths,
    count_preceding_repeats,
)

# A flat run this long may exceed the classifier's context, so the stuck rule alone flags it.
_MIN_LONG_STUCK_ROWS = 100
_LONG_STUCK_PROBABILITY = 0.95
# A flat run keeps its flag without a large residual if it has this many rows, half of them with
# this probability, and somewhere differs from its imputation by this many resolutions.
_MIN_STUCK_ROWS = 8
_MIN_STUCK_PROBABILITY = 0.65
_MIN_STUCK_ERROR_RESOLUTIONS = 1.5
_FLOOD_ERROR_FRACTION = 0.05  # of a flood's height, by which its estimate may be wrong
_MIN_ACCELERATION = 2  # second difference of an abrupt change, in units of change_scale
_STEP_VARIABLE_FACTOR = 5  # multiplies the minimum jump size of a variable that `allows_steps`


def postprocess_scores(state: SeriesState, scores: RowScores, threshold: float) -> FaultDetection:
    """Flag rows by their scores, unflag those that match their imputations, and apply the rules.

    The rules add faults that are too rare in the classifier's training data.
    """
    prepared = state.prepared
    flat_run_lengths = compute_flat_run_lengths(prepared.measured_values, prepared.is_live)
    state = state.with_detection(_flag_scored_rows(state, scores, threshold, flat_run_lengths))
    if prepared.is_live:
        detection, is_in_flood = _suppress_false_positives(state, flat_run_lengths)
        state = state.with_detection(_suppress_slow_flood_flags(prepared, detection, is_in_flood))
        state = state.with_detection(_flag_live_jumps(state))
        state = state.with_detection(_latch_offsets(state, threshold))
        state = state.with_detection(_flag_wrong_units(prepared, state.detection))
    else:
        jumps = JumpDetector.from_values(
            prepared.values, state.estimate.values, prepared.baseline.change_scale
        )
        state = state.with_detection(_complete_excursions(state.detection, jumps, threshold))
        detection, _ = _suppress_false_positives(state, flat_run_lengths)
        detection = _flag_wrong_units(prepared, detection)
        state = state.with_detection(_flag_jumps(prepared, detection, jumps))
    state = state.with_detection(_flag_clipping(state))
    has_accurate_tide = prepared.baseline.tide_model.has_accurate_phase
    return _flag_clock_shift(state) if has_accurate_tide else state.detection


def suppress_neighbour_confirmed_flags(
    state: SeriesState, sources: Mapping[Predictor, Floats]
) -> FaultDetection:
    """Unflag the events that one of `sources` measured too. `imputed_values` must be current."""
    detection = state.detection
    is_exempt = np.isin(detection.kinds, [FaultKind.STUCK, FaultKind.SHIFTED])
    starts, ends = find_runs(detection.is_masked & ~is_exempt)
    is_real = np.zeros(len(is_exempt), bool)
    for predictor, source in sources.items():
        is_real |= find_neighbour_confirmed_rows(
            state.prepared.values, state.imputed_values, starts, ends, source, predictor.lag
        )
    return replace(
        detection,
        is_masked=detection.is_masked & ~is_real,
        kinds=np.where(is_real, 0, detection.kinds),
        probability=np.where(is_real, 0, detection.probability),
    )


def flag_ice_humps(state: SeriesState, temperature: Floats) -> FaultDetection:
    """Flag a raised residual while the water `temperature` (°C, by row) is at freezing point."""
    prepared = state.prepared
    is_ice = ice.detect_ice_humps(
        prepared.values - state.estimate.values,
        temperature,
        prepared.baseline.change_scale,
        prepared.is_live,
    )
    return state.detection.flag_rows(is_ice, FaultKind.HUMP, ice.ICE_PROBABILITY)


def flag_level_shifts(state: SeriesState) -> SeriesState:
    """Flag each lasting shift of a variable with a datum as a step, in delayed mode.

    The estimate follows the shift only after the flagged rows, so their imputed values continue
    the old level and are no ramp. A new estimate would discard the shifts.
    """
    prepared, estimate = state.prepared, state.estimate
    if prepared.is_live or prepared.is_regulated or not prepared.variable.has_datum:
        return state
    shifts = level_shifts.detect_level_shifts(
        prepared.values, state.detection.is_masked, estimate.values, prepared.baseline.change_scale
    )
    is_step, level_changes = np.zeros(len(estimate.values), bool), np.zeros(len(estimate.values))
    for shift in shifts:
        is_step[shift.first_row : shift.last_row + 1] = True
        level_changes[shift.last_row + 1] = shift.size
    is_step &= np.isfinite(prepared.values)
    levels = np.cumsum(prepared.quantise(level_changes))
    return replace(
        state,
        estimate=replace(estimate, values=estimate.values + levels),
        detection=state.detection.flag_rows(is_step, FaultKind.STEP, JUMP_PROBABILITY),
        level_shifts=tuple(shifts),
    )


def _flag_scored_rows(
    state: SeriesState, scores: RowScores, threshold: float, flat_run_lengths: Ints
) -> FaultDetection:
    """Replace the previous round's flags with those that follow from `scores`."""
    prepared, is_live = state.prepared, state.prepared.is_live
    is_long_stuck = prepared.rule_results.is_stuck & (flat_run_lengths >= _MIN_LONG_STUCK_ROWS)
    probability = np.where(
        is_long_stuck, np.maximum(scores.probability, _LONG_STUCK_PROBABILITY), scores.probability
    )
    is_flagged = flags.select_flagged_rows(probability, threshold, is_live)
    kinds = flags.assign_fault_kinds(
        is_flagged, scores.candidate_rows, scores.kind_probabilities, is_live
    )
    # The classifier confuses an offset in a slow river with a stuck sensor.
    is_changing = _count_changes_in_flagged_runs(prepared, is_flagged) >= 2
    kinds[(kinds == FaultKind.STUCK) & is_changing] = FaultKind.OFFSET
    kinds[is_long_stuck] = FaultKind.STUCK
    return replace(state.detection, is_masked=is_flagged, kinds=kinds, probability=probability)


def _count_changes_in_flagged_runs(prepared: PreparedSeries, is_flagged: Mask) -> Floats:
    """Count the changes of value near each row, inside the flagged runs.

    The rows at a run's ends may be valid and do not count, unless the run starts with a jump.
    """
    is_live = prepared.is_live
    is_interior = ~rolling.dilate_mask(~is_flagged, 3, 0 if is_live else 2)
    is_start = is_flagged & rolling.dilate_mask(~is_flagged, 1, 0)
    min_jump = MIN_JUMP_SIZE * prepared.baseline.change_scale
    is_initial_jump = is_start & (np.abs(compute_changes(prepared.values)) > min_jump)
    is_interior |= is_flagged & ~is_start & rolling.dilate_mask(is_initial_jump, 2, 0)
    has_changed = is_interior & (np.abs(compute_changes(prepared.measured_values)) > 0)
    counts, _ = rolling.compute_rolling_sum(has_changed.astype(float), 24, 0 if is_live else 24)
    return counts


def _complete_excursions(
    detection: FaultDetection, jumps: JumpDetector, threshold: float
) -> FaultDetection:
    """Extend or trim a partly flagged offset to the two jumps that bound it.

    The extent is kept for later rounds, in which a predictor that was flagged as well has been
    imputed from this series and so reproduces the fault.
    """
    is_between_jumps = detection.is_between_jumps | jumps.find_partly_flagged_excursions(
        detection.is_masked, detection.probability
    )
    kinds, probability = detection.kinds.copy(), detection.probability.copy()
    is_added = is_between_jumps & ~detection.is_masked
    kinds[is_added] = FaultKind.OFFSET
    probability[is_added] = threshold
    is_adjacent = rolling.dilate_mask(is_between_jumps, 6, 6) & ~is_between_jumps
    kinds[is_adjacent & (kinds == FaultKind.OFFSET) & (probability < threshold)] = FaultKind.NONE
    return FaultDetection(kinds != FaultKind.NONE, kinds, probability, is_between_jumps)


def _suppress_false_positives(
    state: SeriesState, flat_run_lengths: Ints
) -> tuple[FaultDetection, Mask]:
    """Unflag the rows that match their imputed values or that an internal wave explains.

    Also return the rows that are in a flood.
    """
    prepared, detection = state.prepared, state.detection
    imputed_values = state.impute_gaps()
    errors = np.abs(prepared.properties.compute_difference(prepared.values, imputed_values))
    flood_heights = _compute_flood_heights(prepared, imputed_values)
    is_in_flood = flood_heights > 0
    error_scales = prepared.baseline.change_scale + _FLOOD_ERROR_FRACTION * flood_heights
    is_flood_crest = is_in_flood & (errors < error_scales)
    is_stuck = _find_stuck_runs(state, flat_run_lengths, errors) & ~is_flood_crest
    is_wave = prepared.is_wave_affected & np.isin(
        detection.kinds, [FaultKind.NOISE, FaultKind.SPIKE, FaultKind.HUMP]
    )
    is_masked = ~is_wave & flags.filter_by_residual(
        detection.kinds, errors / error_scales, is_stuck, prepared.is_live
    )
    detection = replace(
        detection,
        is_masked=is_masked,
        kinds=np.where(is_masked, detection.kinds, 0),
        probability=np.where(is_wave, 0, detection.probability),
    )
    return detection, is_in_flood


def _compute_flood_heights(prepared: PreparedSeries, imputed_values: Floats) -> Floats:
    """Return a river's height above its 95% quantile; zero for tidal series and other variables."""
    if not prepared.variable.has_datum or prepared.baseline.tide_model:
        return np.zeros(len(imputed_values))
    heights = np.fmin(prepared.values, imputed_values) - prepared.baseline.quantiles[2]
    return np.nan_to_num(heights).clip(0)


def _find_stuck_runs(state: SeriesState, flat_run_lengths: Ints, errors: Floats) -> Mask:
    """Mark the flat runs that need no large residual to stay flagged."""
    prepared, detection = state.prepared, state.detection
    if prepared.is_live:
        # The jump that ends a stuck run is not known yet, so apply the stricter rule check.
        is_long = prepared.rule_results.is_stuck
    else:
        row_count = len(flat_run_lengths)
        run_starts = np.arange(row_count) - count_preceding_repeats(prepared.measured_values)
        run_ends = np.minimum(run_starts + flat_run_lengths, row_count)
        # A run is stuck or valid as a whole, so a majority of its rows decides.
        votes = np.r_[0, np.cumsum(~(detection.probability < _MIN_STUCK_PROBABILITY))]
        is_long = (
            (flat_run_lengths >= _MIN_STUCK_ROWS)
            # A still river after a fault is flat too, but its run ends on unflagged rows.
            & detection.is_masked[run_ends - 1]
            & (votes[run_ends] - votes[run_starts] >= flat_run_lengths / 2)
        )
    # Still water is flat too. In a chain, the adjacent depths can confirm that more reliably.
    if is_depth(prepared.key):
        min_error = prepared.variable.tolerance.absolute
    else:
        min_error = _MIN_STUCK_ERROR_RESOLUTIONS * prepared.properties.transformed_resolution
    is_significant = is_long & ~(errors < min_error)
    return is_long & rolling.grow_from_seeds(
        is_significant, ~is_long, prepared.is_live, flags.MAX_GROWTH_ROWS
    )


def _suppress_slow_flood_flags(
    prepared: PreparedSeries, detection: FaultDetection, is_in_flood: Mask
) -> FaultDetection:
    """Clear the kinds of slow departures in a flood, which are more likely estimation errors."""
    accelerations = np.abs(compute_changes(compute_changes(prepared.values)))
    is_abrupt = accelerations > _MIN_ACCELERATION * prepared.baseline.change_scale
    is_smooth = np.isin(detection.kinds, [FaultKind.SPIKE, FaultKind.OFFSET])
    is_smooth &= ~rolling.dilate_mask(is_abrupt, 6, 0)
    is_slow = is_smooth | np.isin(detection.kinds, [FaultKind.DRIFT, FaultKind.HUMP])
    return replace(detection, kinds=np.where(is_slow & is_in_flood, 0, detection.kinds))


def _flag_live_jumps(state: SeriesState) -> FaultDetection:
    """Flag large jumps away from the recent level as spikes, unless they follow a masked row."""
    prepared = state.prepared
    if prepared.variable.allows_steps:
        min_size = _STEP_VARIABLE_FACTOR * MIN_GROSS_JUMP_SIZE
    else:
        min_size = MIN_JUMP_SIZE
    min_jump_by_lag = np.fmax(
        min_size * prepared.baseline.change_scale,
        2 * MIN_JUMP_SIZE * np.sqrt(state.estimate.residual_variogram),
    )
    is_jump = detect_live_jumps(prepared.values, state.estimate.values, min_jump_by_lag)
    is_jump &= ~rolling.dilate_mask(state.detection.is_masked, 3, 0)
    return state.detection.flag_rows(is_jump, FaultKind.SPIKE, JUMP_PROBABILITY)


def _latch_offsets(state: SeriesState, threshold: float) -> FaultDetection:
    """Keep flagging the rows after a flagged jump until the value returns."""
    prepared, detection = state.prepared, state.detection
    residual = (prepared.values - state.estimate.values) / prepared.baseline.change_scale
    recent_median = rolling.compute_rolling_median(residual, offset_latch.MEDIAN_WINDOW_ROWS, -1)
    kinds = offset_latch.latch_offsets(detection.kinds, residual, recent_median)
    is_latched = kinds > detection.kinds
    probability = np.where(
        is_latched, np.maximum(detection.probability, threshold), detection.probability
    )
    return replace(detection, is_masked=kinds > 0, kinds=kinds, probability=probability)


def _flag_jumps(
    prepared: PreparedSeries, detection: FaultDetection, jumps: JumpDetector
) -> FaultDetection:
    """Flag gross excursions, unit errors, held values and lasting steps, in that order."""
    variable = prepared.variable
    can_relabel = ~np.isin(detection.kinds, [FaultKind.SPIKE, FaultKind.STUCK, FaultKind.UNIT])
    min_size = MIN_GROSS_JUMP_SIZE * (_STEP_VARIABLE_FACTOR if variable.allows_steps else 1)
    is_excursion = jumps.find_excursions(min_size, detection.probability)
    detection = detection.flag_rows(is_excursion & can_relabel, FaultKind.OFFSET, JUMP_PROBABILITY)

    is_unit_error = jumps.find_unit_errors(median=prepared.baseline.quantiles[1])
    detection = detection.flag_rows(is_unit_error & can_relabel, FaultKind.UNIT, JUMP_PROBABILITY)

    can_stay_constant = variable.can_stay_constant(prepared.measured_values)
    varying_values = np.where(can_stay_constant, np.nan, prepared.measured_values)
    is_held = jumps.find_held_values(varying_values, detection.is_masked)
    detection = detection.flag_rows(is_held, FaultKind.STEP, JUMP_PROBABILITY)

    if variable.allows_steps:
        return detection
    is_step = jumps.find_steps(detection.is_masked)
    return detection.flag_rows(is_step, FaultKind.STEP, JUMP_PROBABILITY)


def _flag_wrong_units(prepared: PreparedSeries, detection: FaultDetection) -> FaultDetection:
    """Flag the rows that are in another of the variable's units."""
    is_wrong = np.isfinite(prepared.converted_values)
    return detection.flag_rows(is_wrong, FaultKind.UNIT, UNIT_ERROR_PROBABILITY)


def _flag_clipping(state: SeriesState) -> FaultDetection:
    """Flag the rows at the sensor's floor or ceiling as stuck."""
    prepared = state.prepared
    is_clipped = clipping.detect_clipping(
        prepared.measured_values, prepared.baseline.clipping_levels, prepared.is_live
    )
    return state.detection.flag_rows(is_clipped, FaultKind.STUCK, clipping.CLIPPING_PROBABILITY)


def _flag_clock_shift(state: SeriesState) -> FaultDetection:
    """Flag the rows of a tidal series that lead or lag the predicted tide."""
    prepared, detection = state.prepared, state.detection
    is_stuck = detection.kinds == FaultKind.STUCK
    is_shifted = clock_shift.detect_clock_shift(
        np.where(is_stuck, np.nan, prepared.values - state.estimate.values),
        prepared.tide,
        prepared.properties.step_seconds,
        prepared.baseline.change_scale,
        prepared.is_live,
    )
    return detection.flag_rows(is_shifted, FaultKind.SHIFTED, clock_shift.CLOCK_SHIFT_PROBABILITY)
