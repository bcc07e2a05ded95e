"""Region growing of patches: groups of cells in one map that share an offset, in any shape.

In a Gaussian field with precision matrix Q, the test statistic for a common offset of the cells R
is

    |sum of the weighted residuals over R|^2 / (sum of Q over R x R)

where a weighted residual is a kriging residual divided by its variance. A patch grows greedily from
each seed vector, by the adjacent cell that maximises the statistic. A real eddy also has a large
statistic, but a gradual edge, so most features of a patch describe its edge.

Each seed is processed in a square window of cells, with the seed at its centre.
"""

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.currents.kriging import SpaceTimeKriging
from analytics.currents.lattice import RADIUS_CELLS
from analytics.currents.vector_field import (
    MISSING_VECTOR,
    VectorField,
    jit_compile_fastmath,
    map_in_batches,
)

PATCH_SCORE_COLUMN = 0  # the square root of the statistic
PATCH_SHIFT_COLUMN = 1  # the magnitude of the offset, in m/s
_WINDOW_SIZE = 2 * RADIUS_CELLS + 1
_STENCIL_CENTRE = 2 * RADIUS_CELLS
_MAX_PATCH_CELLS = 25
_CELL_PENALTY = 6.0  # increase of the statistic that justifies one more cell
# Growth stops early when the statistic is below this fraction of its best penalised value, and
# that value has not improved for this many cells.
_EARLY_STOP_FRACTION = 0.6
_EARLY_STOP_CELLS = 3
# The states of a cell outside the patch. A member's state is the order in which it joined.
_FRONTIER = _MAX_PATCH_CELLS
_UNVISITED = _MAX_PATCH_CELLS + 1


def build_precision_stencil(kriging: SpaceTimeKriging) -> Floats:
    """Return Q between two cells of one map, indexed by their offset plus `_STENCIL_CENTRE`."""
    stencil = np.zeros((2 * _WINDOW_SIZE - 1, 2 * _WINDOW_SIZE - 1))
    is_same_map = kriging.offsets[:, 0] == 0
    rows, columns = _STENCIL_CENTRE + kriging.offsets[is_same_map, 1:].T
    stencil[rows, columns] = kriging.precision[0, is_same_map]
    return (stencil + stencil[::-1, ::-1]) / 2


def grow_patches(
    values: VectorField,
    weighted_residuals: VectorField,
    temporal_residuals: VectorField,
    is_seed: Mask,
    neighbour_index: Ints,
    stencil: Floats,
) -> tuple[Ints, Floats]:
    """Grow a patch from each seed; return each vector's patch index and the patches' features.

    A vector gets the highest-scoring patch that contains it. Patches of a single cell are dropped.
    Index 0 means no patch, and row 0 of the features (patches + 1, features) is zero.
    """

    def grow_batch(steps: Ints, cells: Ints) -> tuple[Ints, Ints, Floats]:
        flat_indices = (steps * values.shape[1])[:, None, None] + neighbour_index[cells]
        value_windows = values.take(flat_indices)
        residual_windows = weighted_residuals.take(flat_indices)
        is_member = _grow_regions(residual_windows, np.isfinite(value_windows), stencil)
        is_patch = is_member.sum(axis=(1, 2)) > 1
        flat_indices, is_member = flat_indices[is_patch], is_member[is_patch]
        features = _compute_patch_features(
            is_member,
            value_windows[is_patch],
            residual_windows[is_patch],
            temporal_residuals.take(flat_indices),
            stencil,
        )
        return flat_indices[is_member], is_member.sum(axis=(1, 2)), features

    batches = map_in_batches(grow_batch, *np.nonzero(is_seed))
    member_indices, cell_counts, features = map(np.concatenate, zip(*batches, strict=True))
    # Patches are numbered by increasing score, so the maximum index is the best patch.
    order = np.argsort(features[:, PATCH_SCORE_COLUMN], kind="stable")
    patch_by_member = np.repeat(np.argsort(order) + 1, cell_counts).astype(np.int32)
    patch_index = np.zeros(values.shape, np.int32)
    np.maximum.at(patch_index.reshape(-1), member_indices, patch_by_member)
    return patch_index, np.vstack([np.zeros((1, features.shape[1]), np.float32), features[order]])


@jit_compile_fastmath
def _grow_regions(weighted_residuals: VectorField, is_present: Mask, stencil: Floats) -> Mask:
    """Mark the cells of each seed's patch. Windows have shape (seeds, rows, columns)."""
    is_member = np.zeros_like(is_present)
    diagonal = stencil[_STENCIL_CENTRE, _STENCIL_CENTRE]
    couplings = np.empty((_WINDOW_SIZE, _WINDOW_SIZE))  # each cell's sum of Q over the patch
    states = np.empty((_WINDOW_SIZE, _WINDOW_SIZE), np.int64)
    for seed in range(len(weighted_residuals)):
        couplings.fill(0)
        states.fill(_UNVISITED)
        states[RADIUS_CELLS, RADIUS_CELLS] = _FRONTIER
        residual_sum, precision_sum = 0j, 0.0
        best_objective, best_count = -1.0, 0
        for count in range(_MAX_PATCH_CELLS):
            max_statistic, new_row, new_column = -1.0, 0, 0
            for row in range(_WINDOW_SIZE):
                for column in range(_WINDOW_SIZE):
                    if states[row, column] == _FRONTIER and is_present[seed, row, column]:
                        new_sum = residual_sum + weighted_residuals[seed, row, column]
                        statistic = new_sum.real**2 + new_sum.imag**2
                        statistic /= max(
                            precision_sum + 2 * couplings[row, column] + diagonal, diagonal
                        )
                        if statistic > max_statistic:
                            max_statistic, new_row, new_column = statistic, row, column
            if max_statistic < 0 or (
                max_statistic < _EARLY_STOP_FRACTION * best_objective
                and count > best_count + _EARLY_STOP_CELLS
            ):
                break
            residual_sum += weighted_residuals[seed, new_row, new_column]
            precision_sum += 2 * couplings[new_row, new_column] + diagonal
            states[new_row, new_column] = count
            for row in range(_WINDOW_SIZE):
                for column in range(_WINDOW_SIZE):
                    couplings[row, column] += stencil[
                        row - new_row + _STENCIL_CENTRE, column - new_column + _STENCIL_CENTRE
                    ]
            for row in range(max(new_row - 1, 0), min(new_row + 2, _WINDOW_SIZE)):
                for column in range(max(new_column - 1, 0), min(new_column + 2, _WINDOW_SIZE)):
                    states[row, column] = min(states[row, column], _FRONTIER)
            if max_statistic - _CELL_PENALTY * count > best_objective:
                best_objective, best_count = max_statistic - _CELL_PENALTY * count, count
        for row in range(_WINDOW_SIZE):
            for column in range(_WINDOW_SIZE):
                is_member[seed, row, column] = states[row, column] <= best_count
    return is_member


def _compute_patch_features(
    is_member: Mask,
    values: VectorField,
    weighted_residuals: VectorField,
    temporal_residuals: VectorField,
    stencil: Floats,
) -> Floats:
    """Return the features "patch_score" to "patch_edge_fraction", with one row per patch.

    Windows have shape (patches, rows, columns).
    """
    rows, columns = np.mgrid[:_WINDOW_SIZE, :_WINDOW_SIZE].reshape(2, -1)
    precision = stencil[
        rows[:, None] - rows + _STENCIL_CENTRE, columns[:, None] - columns + _STENCIL_CENTRE
    ]
    diagonal = precision[0, 0]
    couplings = is_member.reshape(-1, _WINDOW_SIZE**2) @ precision
    couplings = couplings.reshape(is_member.shape).astype(np.float32)
    precision_sums = np.maximum((couplings * is_member).sum(axis=(1, 2)), diagonal)
    residual_sums = (weighted_residuals * is_member).sum(axis=(1, 2))
    shifts = (residual_sums / precision_sums + 1e-9).astype(np.complex64)
    scores = np.abs(shifts) * precision_sums**0.5

    # The residuals in and around the patch, before and after its offset is removed.
    is_coupled = (np.abs(couplings) > 0.1 * diagonal) & np.isfinite(values)
    corrected_residuals = weighted_residuals - couplings * shifts[:, None, None]
    error_before = _compute_window_means(np.abs(weighted_residuals), is_coupled) + 1e-9
    error_after = _compute_window_means(np.abs(corrected_residuals), is_coupled)

    # In units of the offset, a patch that appears suddenly has temporal residuals of 1.
    inverse_shifts = (1 / shifts)[:, None, None]
    onsets = temporal_residuals * inverse_shifts
    return np.column_stack(
        [
            scores,
            np.abs(shifts),
            is_member.sum(axis=(1, 2)),
            error_after / error_before,
            scores / (error_after / diagonal**0.5 + 0.3),
            _compute_window_means(onsets.real, is_member),
            _compute_window_means(np.abs(onsets - 1), is_member),
            *_compute_edge_features(is_member, values * inverse_shifts),
        ]
    ).astype(np.float32)


def _compute_edge_features(is_member: Mask, relative_values: VectorField) -> list[Floats]:
    """Describe each patch's edge. In `relative_values`, a perfectly sharp edge is a jump of 1."""
    # Sample 0, 1 and 2 cells away from each member in four directions: shape (4, members).
    patch_ids, rows, columns = np.nonzero(is_member)
    padding = [(0, 0), (2, 2), (2, 2)]
    rows, columns = rows + 2, columns + 2
    row_steps, column_steps = np.array([[0, 1, 0, -1], [1, 0, -1, 0]])[..., None]
    padded_values = np.pad(relative_values, padding, constant_values=MISSING_VECTOR)
    member_values, adjacent_values, outer_values = (
        padded_values[patch_ids, rows + distance * row_steps, columns + distance * column_steps]
        for distance in range(3)
    )
    is_interior = np.pad(is_member, padding)[patch_ids, rows + row_steps, columns + column_steps]
    is_edge = ~is_interior & np.isfinite(adjacent_values)
    jumps = member_values - adjacent_values

    def average_by_patch(samples: np.ndarray, is_included: Mask) -> Floats:
        is_included = is_included & np.isfinite(samples)
        sums = np.bincount(patch_ids, np.where(is_included, samples, 0).sum(axis=0), len(is_member))
        counts = np.bincount(patch_ids, is_included.sum(axis=0), len(is_member))
        return sums / np.where(counts, counts, np.nan)

    return [
        average_by_patch(np.minimum(np.abs(jumps - 1), 1), is_edge),
        average_by_patch(jumps.real < 0.5, is_edge),
        average_by_patch(np.abs(jumps), is_interior),
        average_by_patch((adjacent_values - outer_values).real, is_edge),
        average_by_patch(is_edge, np.ones_like(is_edge)),
    ]


def _compute_window_means(values: Floats, is_included: Mask) -> Floats:
    """Average the finite, included values of each window; NaN where there are none."""
    is_included = is_included & np.isfinite(values)
    counts = is_included.sum(axis=(1, 2))
    return np.where(is_included, values, 0).sum(axis=(1, 2)) / np.where(counts, counts, np.nan)
