"""Current vectors as complex arrays (east + i north, in m/s) of shape (steps, cells + 1).

A "map" is one time step. NaN marks a missing vector. The last column is a padding cell that is
always NaN; `neighbour_index` points to it wherever the lattice has no cell.

An offset is a row (time steps, cells along the first lattice axis, cells along the second).
Functions that take `steps` and `cells` work on the vectors at those pairs of indices.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from analytics.core.arrays import Floats, Ints, Mask
from analytics.currents.lattice import RADIUS_CELLS
from analytics.numerics.parallel import map_in_threads

type VectorField = NDArray[np.complexfloating]

MISSING_VECTOR = np.complex64(complex(np.nan, np.nan))
_BATCH_SIZE = 16_384

# These fastmath flags allow sums to be reordered and vectorised, but preserve NaN semantics.
jit_compile_fastmath = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
)


class CurrentMaps(NamedTuple):
    """The vectors of a grid, with their radar geometry and the adjacency of the cells."""

    values: VectorField
    # Shape (2, steps, cells + 1): geometric dilution of precision (GDOP), and number of radials.
    geometry: Floats
    neighbour_index: Ints  # see `Lattice.build_neighbour_index`

    def with_values(self, values: VectorField) -> CurrentMaps:
        return self._replace(values=values)

    def with_mask(self, mask: Mask) -> CurrentMaps:
        """Return the maps without the vectors at `mask`."""
        return self.with_values(mask_vectors(self.values, mask))

    def select_steps(self, steps: slice) -> CurrentMaps:
        return CurrentMaps(self.values[steps], self.geometry[:, steps], self.neighbour_index)


class VectorEstimates(NamedTuple):
    """Estimates of a list of vectors, in m/s."""

    vectors: VectorField
    standard_errors: Floats


def split_components(vectors: VectorField) -> Floats:
    """Return the eastward and northward components, with shape (vectors, 2)."""
    return np.column_stack([vectors.real, vectors.imag]).astype(np.float32, copy=False)


def mask_vectors(field: VectorField, mask: Mask) -> VectorField:
    """Return a copy of `field` in which the vectors at `mask` are missing."""
    return np.where(mask, MISSING_VECTOR, field)


def map_in_batches[Result](
    function: Callable[[Ints, Ints], Result], steps: Ints, cells: Ints
) -> list[Result]:
    """Call `function(steps, cells)` on consecutive batches in threads, at least once."""
    starts = range(0, max(len(steps), 1), _BATCH_SIZE)
    batches = [slice(start, start + _BATCH_SIZE) for start in starts]
    # Copies are contiguous, so numba compiles only one specialisation.
    return map_in_threads(lambda batch: function(steps[batch].copy(), cells[batch].copy()), batches)


def gather_neighbours(
    field: np.ndarray, neighbour_index: Ints, steps: Ints, cells: Ints, offsets: Ints
) -> np.ndarray:
    """Return the values of `field` at `offsets` from each vector, with shape (vectors, offsets)."""
    return field[_apply_offsets(len(field), neighbour_index, steps, cells, offsets)]


def dilate_grid_mask(mask: Mask, neighbour_index: Ints, offsets: Ints) -> Mask:
    """Mark the vectors for which `mask` is true at any of `offsets`."""
    dilated = np.zeros_like(mask)
    steps, cells = np.nonzero(mask)
    for offset in offsets:
        dilated[_apply_offsets(len(mask), neighbour_index, steps, cells, -offset[None])] = True
    dilated[:, -1] = False
    return dilated


def _apply_offsets(
    step_count: int, neighbour_index: Ints, steps: Ints, cells: Ints, offsets: Ints
) -> tuple[Ints, Ints]:
    """Return the step and cell indices at `offsets`; a step out of range gets the padding cell."""
    offset_steps = steps[:, None] + offsets[:, 0]
    offset_cells = neighbour_index[
        cells[:, None], RADIUS_CELLS + offsets[:, 1], RADIUS_CELLS + offsets[:, 2]
    ]
    is_in_range = (offset_steps >= 0) & (offset_steps < step_count)
    return offset_steps.clip(0, step_count - 1), np.where(is_in_range, offset_cells, -1)


def build_neighbourhood_offsets(*squared_radii: int) -> Ints:
    """Return the offsets within `squared_radii[lag]` cells squared, at `lag` steps on each side.

    The zero offset comes first.
    """
    lags, rows, columns = np.mgrid[
        1 - len(squared_radii) : len(squared_radii),
        -RADIUS_CELLS : RADIUS_CELLS + 1,
        -RADIUS_CELLS : RADIUS_CELLS + 1,
    ]
    is_inside = rows**2 + columns**2 <= np.array(squared_radii)[np.abs(lags)]
    offsets = np.c_[lags[is_inside], rows[is_inside], columns[is_inside]]
    return offsets[np.argsort(offsets.any(axis=1), kind="stable")]


def select_causal_offsets(offsets: Ints, is_live: bool) -> Ints:
    """Drop the offsets to later steps in live mode; return all `offsets` otherwise."""
    return offsets[offsets[:, 0] <= 0] if is_live else offsets


@jit_compile_fastmath
def compute_magnitude(vector: complex) -> float:
    """Return `abs(vector)`, several times faster because it does not guard against overflow."""
    return np.sqrt(vector.real**2 + vector.imag**2)
