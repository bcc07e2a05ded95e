"""A grid's fault kinds, probabilities, suggestions and bands, computed in blocks of steps.

The two components of a vector share its kind, probability, level and flag.
"""

from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import NETWORK_BAND, FaultKind
from analytics.core.progress import iterate_with_progress
from analytics.currents import bands, rules
from analytics.currents.detection import detect_faults
from analytics.currents.grid_state import GridState
from analytics.currents.model import CONTEXT_STEPS, CurrentsDetector, GridModel
from analytics.currents.vector_field import CurrentMaps, VectorField, split_components
from analytics.detection.assessment_builder import FlagColumns, build_flag_columns
from analytics.family import AssessContext, Mode

_BLOCK_VECTORS = 1_500_000  # bounds the memory of fault detection
_MIN_BLOCK_STEPS = 4 * CONTEXT_STEPS
_MAP_FAULT_PROBABILITY = 0.9  # below 1, because some vectors of a faulty map may be correct


@dataclass(frozen=True, eq=False)
class GridAssessment:
    """The results of one grid. Arrays have shape (cells, steps) unless noted."""

    kinds: Ints
    probability: Floats
    exceeded_band_count: Ints
    is_map_fault: Mask  # (steps,): the map failed a check of `rules.check_maps`
    # Shape (3, 2, cells, steps): centre, lower and upper bound, of the two components.
    suggestion: Floats
    bands: dict[str, Floats]  # by name, each shaped like `suggestion`

    def build_columns(self) -> FlagColumns:
        """Return the levels, flags, kinds and probabilities, each of shape (cells, steps)."""
        return build_flag_columns(
            self.kinds,
            self.probability,
            exceeded_band_count=self.exceeded_band_count,
            is_extreme=self.kinds == FaultKind.LIMIT,
            is_abrupt=self.kinds == FaultKind.RATE,
        )


def assess_maps(
    maps: CurrentMaps, rule_kinds: Ints, model: GridModel, first_step: int, context: AssessContext
) -> GridAssessment:
    """Assess `maps` from `first_step` on. `rule_kinds` is the result of `rules.check_vectors`."""
    is_live = context.mode is Mode.LIVE
    detector = model.live_detector if is_live else model.delayed_detector
    # The blocks write to these arrays directly, because copies would increase peak memory.
    output = _allocate_assessment(rule_kinds[first_step:], detector)
    if detector is None:
        maps = maps.with_mask(rule_kinds > 0)
        map_kinds = rules.check_maps(maps, model.scales, is_live)
        _write_map_faults(output, slice(None), map_kinds[first_step:], maps.values[first_step:])
        return output

    step_count = len(maps.values)
    block_length = max(_BLOCK_VECTORS // len(maps.neighbour_index), _MIN_BLOCK_STEPS)
    starts = range(first_step, step_count, block_length)
    stage = "Assessing the grid live" if is_live else "Assessing the grid"
    for start in iterate_with_progress(starts, stage, context.progress):
        end = min(start + block_length, step_count)
        window = slice(max(start - CONTEXT_STEPS, 0), end if is_live else end + CONTEXT_STEPS)
        block = maps.select_steps(window).with_mask(rule_kinds[window] > 0)
        _assess_block(
            output,
            output_steps=slice(start - first_step, end - first_step),
            block=block,
            block_steps=slice(start - window.start, end - window.start),
            map_kinds=rules.check_maps(block, model.scales, is_live),
            detector=detector,
            threshold=context.threshold,
        )
    return output


def _allocate_assessment(rule_kinds: Ints, detector: CurrentsDetector | None) -> GridAssessment:
    """Return an assessment that contains only `rule_kinds` (steps, cells + 1)."""
    kinds = rule_kinds[:, :-1].T.copy()
    band_shape = (3, 2, *kinds.shape)
    band_names = detector.band_models if detector else ()
    return GridAssessment(
        kinds=kinds,
        probability=np.where(kinds > FaultKind.GAP, np.float32(1), np.float32("nan")),
        exceeded_band_count=np.zeros(kinds.shape, np.int8),
        is_map_fault=np.zeros(kinds.shape[1], bool),
        suggestion=np.full(band_shape, np.nan),
        bands={name: np.full(band_shape, np.nan, np.float32) for name in band_names},
    )


def _assess_block(
    output: GridAssessment,
    *,
    output_steps: slice,
    block: CurrentMaps,
    block_steps: slice,
    map_kinds: Ints,
    detector: CurrentsDetector,
    threshold: float,
) -> None:
    """Write the results at `block_steps` to `output_steps`. The block's other steps are context."""
    state = GridState.from_maps(block.with_mask(map_kinds[:, None] > 0), detector.estimators)
    state, kinds = detect_faults(state, detector.classifiers, threshold)
    has_residual = np.isfinite(state.residuals) | np.isfinite(state.temporal_residuals)
    probability = np.where(has_residual | (kinds > 0), state.probability, np.nan)
    # Vectors that failed a rule are missing from the block, so the two sets of kinds are disjoint.
    output.kinds[:, output_steps] += kinds[block_steps, :-1].T
    output.probability[:, output_steps] = np.fmax(
        output.probability[:, output_steps], probability[block_steps, :-1].T
    )
    _write_map_faults(output, output_steps, map_kinds[block_steps], block.values[block_steps])
    _write_suggestions(output, output_steps, block_steps, state, detector)
    _write_bands(output, output_steps, block.values, block_steps, state, detector)


def _write_map_faults(
    output: GridAssessment, output_steps: slice, map_kinds: Ints, values: VectorField
) -> None:
    """Give every present vector of a faulty map the map's kind."""
    output.is_map_fault[output_steps] = map_kinds > 0
    is_faulty = np.isfinite(values[:, :-1].T) & (map_kinds > 0)
    np.copyto(output.kinds[:, output_steps], map_kinds.astype(np.int8), where=is_faulty)
    output.probability[:, output_steps][is_faulty] = _MAP_FAULT_PROBABILITY


def _write_suggestions(
    output: GridAssessment,
    output_steps: slice,
    block_steps: slice,
    state: GridState,
    detector: CurrentsDetector,
) -> None:
    """Suggest a vector, with its interval, for each flagged or missing one."""
    cells, step_offsets = np.nonzero(output.kinds[:, output_steps])
    steps = block_steps.start + step_offsets
    estimates = bands.compute_suggestions(state, state.valid_values, steps, cells)
    log_noise = bands.compute_log_noise_features(state.standardised_residuals, state, steps, cells)
    interval = detector.interval_model.predict_band(estimates, log_noise)
    output.suggestion[:, :, cells, output_steps.start + step_offsets] = (
        interval.transpose(0, 2, 1).astype(float).round(3)
    )


def _write_bands(
    output: GridAssessment,
    output_steps: slice,
    block_values: VectorField,
    block_steps: slice,
    state: GridState,
    detector: CurrentsDetector,
) -> None:
    """Predict the bands of each present vector, and count those that a component lies outside."""
    cells, step_offsets = np.nonzero(np.isfinite(block_values[block_steps].T))
    steps = block_steps.start + step_offsets
    flat_indices = cells * output.kinds.shape[1] + output_steps.start + step_offsets
    log_noise = bands.compute_log_noise_features(state.standardised_residuals, state, steps, cells)
    components = split_components(block_values[steps, cells])
    exceeded_band_count = np.zeros(len(cells), np.int8)
    for name, estimates in bands.compute_band_estimates(state, steps, cells).items():
        band = detector.band_models[name].predict_band(estimates, log_noise)
        for bound, component in np.ndindex(3, 2):
            output.bands[name][bound, component].put(flat_indices, band[bound, :, component])
        if name != NETWORK_BAND:
            _, lower, upper = band
            is_outside = (components < lower) | (components > upper)
            exceeded_band_count += is_outside[:, 0] | is_outside[:, 1]
    output.exceeded_band_count.put(flat_indices, exceeded_band_count)
