"""Type aliases for arrays, and two basic array functions."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]
Times = NDArray[np.datetime64]

TIME_DTYPE = np.dtype("datetime64[us]")  # UTC, at PostgreSQL's precision


def find_runs(mask: Mask) -> tuple[Ints, Ints]:
    """Return the start and the exclusive end of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def propagate_nan(values: Floats | Ints | Mask, source: Floats) -> Floats:
    """Return `values` as floats, with NaN wherever `source` is not finite."""
    return values + 0 * source  # faster than np.where
