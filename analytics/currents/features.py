"""Features of the currents fault classifier, with one row per candidate vector.

Magnitudes are in units of change_scale or of the kriging standard error. Many features are
projections onto the direction of the vector's residual. A neighbour that deviates in the same
direction belongs to the same faulty patch or to the same real eddy, and the sharpness of the edge
distinguishes the two.

`projectors` are conjugate unit vectors: `(vector * projector).real` is such a projection. "Ring n"
is the square of cells n cells away from the vector's cell.
"""

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.currents.grid_state import GridState
from analytics.currents.lattice import RADIUS_CELLS
from analytics.currents.patches import PATCH_SCORE_COLUMN
from analytics.currents.vector_field import (
    MISSING_VECTOR,
    VectorField,
    compute_magnitude,
    jit_compile_fastmath,
    map_in_batches,
)

HALF_WINDOW_STEPS = 12  # of a cell's noise level, and of its mean GDOP and number of radials
_MAX_NOISE_TERM = 8.0  # standard errors that one vector can add to a noise level
_MIN_NEIGHBOUR_PROBABILITY = 0.02  # a neighbour with a lower fault probability is ignored
_MISSING_FEATURE_VALUE = -99.0

# The stored names of the feature columns. Rename one whose definition changes.
FEATURE_NAMES = (
    "expected_error", "flat_length", "temporal_residual", "projected_temporal_residual",
    *(
        f"{estimate}_{name}"
        for estimate in ("residual", "without_cell", "without_adjacent")
        for name in ("size", "score", "projection", "cell_ratio", "heading_ratio", "ring_ratio")
    ),
    "patch_score", "patch_shift", "patch_cell_count", "patch_residual_ratio", "patch_fit",
    "patch_onset", "patch_onset_error", "patch_edge_error", "patch_weak_edge_fraction",
    "patch_roughness", "patch_outer_gradient", "patch_edge_fraction", "patch_cell_ratio",
    "patch_residual_score_ratio",
    "noise_cell", "noise_heading", "noise_rings", "noise_ring_1", "noise_ring_2", "noise_adjacent",
    *(
        f"{field}_{name}"
        for field in ("value", "temporal")
        for name in (
            *(f"ring_{ring}_p{percent}" for ring in (1, 2) for percent in (0, 30, 50, 75, 100)),
            "lag_1_min", "lag_1_max", "lag_2_min", "lag_2_max", "min_change",
        )
    ),
    "gdop", "gdop_time_ratio", "gdop_space_ratio",
    "radials", "radials_time_ratio", "radials_space_ratio",
    *(
        f"{neighbours}_{name}"
        for neighbours in ("ring_1", "ring_2", "lag_1", "lag_2")
        for name in ("probability", "similarity")
    ),
    "previous_probability",
)  # fmt: skip


def compute_currents_features(state: GridState, steps: Ints, cells: Ints) -> Floats:
    """Return the features of the vectors at `steps` and `cells`, ordered as `FEATURE_NAMES`."""
    kriging, change_scale = state.estimators.local_kriging, state.change_scale
    values = state.values[steps, cells]
    residuals = state.residuals[steps, cells]
    standard_errors = state.standard_errors[steps, cells]
    temporal_residuals = state.temporal_residuals[steps, cells]

    # Estimate again without the vector's cell, in case the fault is persistent, and without the
    # adjacent cells, in case it is a patch.
    lags, rows, columns = kriging.offsets.T
    is_same_cell = (rows == 0) & (columns == 0)
    is_adjacent = (lags == 0) & (rows**2 + columns**2 <= 2)
    without_cell, without_adjacent = (
        kriging.predict(
            state.valid_values, state.neighbour_index, steps, cells, excluded_offsets=is_excluded
        )
        for is_excluded in (is_same_cell, is_adjacent)
    )
    residual_sums = residuals + values - without_cell.vectors + values - without_adjacent.vectors
    residual_sums = np.nan_to_num(residual_sums) + 1e-9
    projectors = (residual_sums / np.abs(residual_sums)).conj()

    neighbourhood_features = _compute_neighbourhood_features(state, steps, cells, projectors)
    cell_noise, projected_noise, ring_noise = neighbourhood_features[:, :3].T + 0.3
    # Speed is deliberately not a feature, because a fast current is no evidence of a fault.
    features = [
        standard_errors / change_scale,
        state.repeat_counts[steps, cells],
        np.abs(temporal_residuals) / change_scale,
        (temporal_residuals * projectors).real / change_scale,
    ]
    for estimate_residuals, estimate_errors in (
        (residuals, standard_errors),
        (values - without_cell.vectors, without_cell.standard_errors),
        (values - without_adjacent.vectors, without_adjacent.standard_errors),
    ):
        magnitudes = np.abs(estimate_residuals)
        scores = magnitudes / estimate_errors
        projections = (estimate_residuals * projectors).real / np.abs(residual_sums)
        features += [magnitudes / change_scale, scores, projections]
        features += [scores / cell_noise, scores / projected_noise, scores / ring_noise]
    patch_features = state.patch_features[state.patch_index[steps, cells]]
    patch_scores = patch_features[:, PATCH_SCORE_COLUMN]
    features += [
        patch_features,
        patch_scores / cell_noise,
        patch_scores * standard_errors / np.abs(residuals),
        neighbourhood_features,
    ]
    feature_matrix = np.column_stack(features).astype(np.float32)
    return np.nan_to_num(feature_matrix, copy=False, nan=_MISSING_FEATURE_VALUE)


def _compute_neighbourhood_features(
    state: GridState, steps: Ints, cells: Ints, projectors: VectorField
) -> Floats:
    """Return the columns of `FEATURE_NAMES` from "noise_cell" on."""
    neighbour_index, is_live = state.neighbour_index, state.is_live
    scaled_values = state.values / state.change_scale
    scaled_temporal_residuals = state.temporal_residuals / state.change_scale
    scaled_residuals = state.residuals / state.change_scale
    projector_field = np.zeros_like(state.values)
    projector_field[steps, cells] = projectors
    gdop, radial_counts = state.maps.geometry

    def compute_batch(steps: Ints, cells: Ints) -> Floats:
        projectors = projector_field[steps, cells]
        noise = compute_noise_features(
            state.standardised_residuals, neighbour_index, steps, cells, projectors, is_live
        )
        value_projections = _compute_projection_features(
            scaled_values, neighbour_index, steps, cells, projectors, is_live, subtract_centre=True
        )
        temporal_projections = _compute_projection_features(
            scaled_temporal_residuals,
            neighbour_index,
            steps,
            cells,
            projectors,
            is_live,
            subtract_centre=False,
        )
        geometry = [
            _compute_geometry_features(field, neighbour_index, steps, cells, is_live)
            for field in (gdop, radial_counts)
        ]
        previous_round = _compute_previous_round_features(
            state.probability, scaled_residuals, neighbour_index, steps, cells, is_live
        )
        return np.hstack(
            [noise, value_projections, temporal_projections, *geometry, previous_round]
        )

    return np.concatenate(map_in_batches(compute_batch, steps, cells))


@jit_compile_fastmath
def compute_noise_features(
    standardised_residuals: VectorField,
    neighbour_index: Ints,
    steps: Ints,
    cells: Ints,
    projectors: VectorField,
    is_live: bool,
) -> Floats:
    """Return mean magnitudes of `standardised_residuals` around each vector, shape (vectors, 6).

    The columns cover: (0) the cell's other steps, (1) the same, projected, (2) rings 1 and 2 at
    this and the adjacent steps, (3) ring 1 and (4) ring 2 at this step, and (5) both rings at the
    adjacent steps. Each mean includes one prior observation of 1.
    """
    step_count = len(standardised_residuals)
    window_steps_after = 0 if is_live else HALF_WINDOW_STEPS
    ring_steps_after = 0 if is_live else 1
    features = np.empty((len(steps), 6), np.float32)
    sums, counts = np.empty(6), np.empty(6)
    for index in range(len(steps)):
        step, cell = steps[index], cells[index]
        sums.fill(1)
        counts.fill(1)
        for other_step in range(
            max(step - HALF_WINDOW_STEPS, 0), min(step + window_steps_after + 1, step_count)
        ):
            residual = standardised_residuals[other_step, cell]
            if other_step != step and not np.isnan(residual.real):
                sums[0] += min(compute_magnitude(residual), _MAX_NOISE_TERM)
                sums[1] += min(abs((residual * projectors[index]).real), _MAX_NOISE_TERM)
                counts[0] = counts[1] = counts[0] + 1
        for other_step in range(max(step - 1, 0), min(step + ring_steps_after + 1, step_count)):
            for row in range(-2, 3):
                for column in range(-2, 3):
                    neighbour = neighbour_index[cell, RADIUS_CELLS + row, RADIUS_CELLS + column]
                    residual = standardised_residuals[other_step, neighbour]
                    ring = max(abs(row), abs(column))
                    if ring and not np.isnan(residual.real):
                        for feature in (2, 2 + ring if other_step == step else 5):
                            sums[feature] += min(compute_magnitude(residual), _MAX_NOISE_TERM)
                            counts[feature] += 1
        for feature in range(6):
            features[index, feature] = sums[feature] / counts[feature]
    return features


@jit_compile_fastmath
def _compute_projection_features(
    field: VectorField,
    neighbour_index: Ints,
    steps: Ints,
    cells: Ints,
    projectors: VectorField,
    is_live: bool,
    subtract_centre: bool,
) -> Floats:
    """Return statistics of the projections of `field` around each vector, shape (vectors, 15).

    Columns 0-9 are five quantiles of ring 1 and of ring 2. Columns 10-13 are the minimum and the
    maximum of the cell one step away, and two steps away. Column 14 is the magnitude of the smaller
    change to an adjacent step. With `subtract_centre`, projections are relative to the vector.
    """
    features = np.full((len(steps), 15), np.nan, np.float32)
    sorted_values = np.empty(8 * RADIUS_CELLS, np.float32)
    for index in range(len(steps)):
        step, cell, projector = steps[index], cells[index], projectors[index]
        centre = field[step, cell] if subtract_centre else np.complex64(0)
        for ring in (1, 2):
            count = 0
            for row in range(-ring, ring + 1):
                for column in range(-ring, ring + 1, 1 if abs(row) == ring else 2 * ring):
                    neighbour = neighbour_index[cell, RADIUS_CELLS + row, RADIUS_CELLS + column]
                    value = ((field[step, neighbour] - centre) * projector).real
                    if not np.isnan(value):  # insertion sort
                        position = count
                        while position and sorted_values[position - 1] > value:
                            sorted_values[position] = sorted_values[position - 1]
                            position -= 1
                        sorted_values[position] = value
                        count += 1
            if count:
                for quantile_index, level in enumerate((0.0, 0.3, 0.5, 0.75, 1.0)):
                    rank = int(level * (count - 1) + 0.5)
                    features[index, 5 * (ring - 1) + quantile_index] = sorted_values[rank]
        for lag in (1, 2):
            has_later_step = not is_live and step + lag < len(field)
            earlier = field[step - lag, cell] if step >= lag else MISSING_VECTOR
            later = field[step + lag, cell] if has_later_step else MISSING_VECTOR
            earlier_projection = ((earlier - centre) * projector).real
            later_projection = ((later - centre) * projector).real
            features[index, 8 + 2 * lag] = np.fmin(earlier_projection, later_projection)
            features[index, 9 + 2 * lag] = np.fmax(earlier_projection, later_projection)
            if lag == 1:
                features[index, 14] = np.fmin(
                    compute_magnitude(earlier - field[step, cell]),
                    compute_magnitude(later - field[step, cell]),
                )
    return features


@jit_compile_fastmath
def _compute_geometry_features(
    field: Floats, neighbour_index: Ints, steps: Ints, cells: Ints, is_live: bool
) -> Floats:
    """Return each vector's GDOP or number of radials, and its ratios to two means of `field`.

    The means are over the cell's window in time, and over the 3 by 3 cells around it.
    """
    steps_after = 0 if is_live else HALF_WINDOW_STEPS
    features = np.empty((len(steps), 3), np.float32)
    for index in range(len(steps)):
        step, cell = steps[index], cells[index]
        features[index, 0] = field[step, cell]
        total, count = 0.0, 0
        for other_step in range(
            max(step - HALF_WINDOW_STEPS, 0), min(step + steps_after + 1, len(field))
        ):
            if not np.isnan(field[other_step, cell]):
                total += field[other_step, cell]
                count += 1
        features[index, 1] = field[step, cell] * count / total
        total, count = 0.0, 0
        for row in range(RADIUS_CELLS - 1, RADIUS_CELLS + 2):
            for column in range(RADIUS_CELLS - 1, RADIUS_CELLS + 2):
                value = field[step, neighbour_index[cell, row, column]]
                if not np.isnan(value):
                    total += value
                    count += 1
        features[index, 2] = field[step, cell] * count / total
    return features


@jit_compile_fastmath
def _compute_previous_round_features(
    probability: Floats,
    residuals: VectorField,
    neighbour_index: Ints,
    steps: Ints,
    cells: Ints,
    is_live: bool,
) -> Floats:
    """Return features of the previous round's fault `probability`, with shape (vectors, 9).

    Ring 1, ring 2, lag 1 and lag 2 each have two columns: the sum of their probabilities, and that
    sum weighted by the similarity of their residuals to the vector's. The last column is the
    vector's probability.
    """
    max_lag = 0 if is_live else 2
    features = np.zeros((len(steps), 9), np.float32)
    for index in range(len(steps)):
        step, cell = steps[index], cells[index]
        residual = residuals[step, cell]
        for lag in range(max(-2, -step), min(max_lag + 1, len(probability) - step)):
            radius = 0 if lag else 2
            for row in range(-radius, radius + 1):
                for column in range(-radius, radius + 1):
                    neighbour = neighbour_index[cell, RADIUS_CELLS + row, RADIUS_CELLS + column]
                    neighbour_probability = probability[step + lag, neighbour]
                    neighbour_residual = residuals[step + lag, neighbour]
                    ring = max(abs(row), abs(column))
                    if (
                        (lag or ring)
                        and neighbour_probability > _MIN_NEIGHBOUR_PROBABILITY
                        and not np.isnan(neighbour_residual.real)
                    ):
                        feature = 2 * (ring - 1 if ring else 1 + abs(lag))
                        similarity = 1 - compute_magnitude(neighbour_residual - residual) / (
                            compute_magnitude(neighbour_residual)
                            + compute_magnitude(residual)
                            + 1e-6
                        )
                        features[index, feature] += neighbour_probability
                        features[index, feature + 1] += neighbour_probability * similarity**3
        features[index, 8] = probability[step, cell]
    return features
