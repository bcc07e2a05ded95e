"""Linear weights of a gauge's neighbours, adjusted for the neighbours that are missing on a day.

IDW, kriging, a trend surface and a regression all take their weights from a symmetric system
A w = b, whose first rows belong to the neighbours. With Q the inverse of A, omitting the
neighbours m gives the weights

    w - Q[:, m] Q[m, m]^-1 w[m]

so A is inverted once, and each distinct set m costs one solve of its own size.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.schema import Stored
from analytics.numerics.rolling import jit_compile


@dataclass(frozen=True, eq=False)
class NeighbourWeights:
    """The neighbours' block of Q, and their weights w when none is missing."""

    inverse: Annotated[Floats, Stored("inverse")]
    weights: Annotated[Floats, Stored("weights")]

    @classmethod
    def from_linear_system(
        cls, system: Floats, right_hand_side: Floats, neighbour_count: int
    ) -> NeighbourWeights:
        """Solve A w = b. Rows after the first `neighbour_count` are constraints."""
        inverse = np.linalg.inv(system)
        weights = (inverse @ right_hand_side)[:neighbour_count]
        return cls(inverse[:neighbour_count, :neighbour_count].copy(), weights)

    def compute_subset_weights(self, is_present: Mask) -> tuple[Floats, Floats]:
        """Return each day's weights, and the error variance that its missing neighbours add.

        `is_present` and the weights have shape (days, neighbours).
        """
        # Each day's set of neighbours is encoded in an int64, which limits them to 62.
        bitmasks = is_present @ (1 << np.arange(is_present.shape[1]))
        unique_bitmasks, indices = np.unique(bitmasks, return_inverse=True)
        weights, added_variance = _eliminate_missing(self.inverse, self.weights, unique_bitmasks)
        return weights[indices], added_variance[indices]

    def predict(self, values: Floats) -> Floats:
        """Return the weighted sums of `values` (days, neighbours); NaN where all are missing."""
        is_present = np.isfinite(values)
        weights, _ = self.compute_subset_weights(is_present)
        estimates = (weights * np.where(is_present, values, 0)).sum(axis=1)
        return np.where(is_present.any(axis=1), estimates, np.nan)


@jit_compile
def _eliminate_missing(
    inverse: Floats, full_weights: Floats, bitmasks: Ints
) -> tuple[Floats, Floats]:
    """Remove the neighbours whose bit is 0 by Gaussian elimination, for each of `bitmasks`."""
    size = len(full_weights)
    weights = np.zeros((len(bitmasks), size))
    added_variance = np.zeros(len(bitmasks))
    pivot_rows = np.empty((size, size))
    pivot_columns = np.empty(size, np.int64)
    for index, bitmask in enumerate(bitmasks):
        if not bitmask:
            continue
        subset_weights = weights[index]
        for column in range(size):
            subset_weights[column] = full_weights[column]
        pivot_count = 0
        for neighbour in range(size):
            if bitmask >> neighbour & 1:
                continue
            row = pivot_rows[pivot_count]
            for column in range(size):
                row[column] = inverse[neighbour, column]
            for pivot in range(pivot_count):
                factor = row[pivot_columns[pivot]] / pivot_rows[pivot, pivot_columns[pivot]]
                for column in range(size):
                    row[column] -= factor * pivot_rows[pivot, column]
            factor = subset_weights[neighbour] / row[neighbour]
            added_variance[index] += factor * subset_weights[neighbour]
            for column in range(size):
                subset_weights[column] -= factor * row[column]
            pivot_columns[pivot_count] = neighbour
            pivot_count += 1
        for pivot in range(pivot_count):
            subset_weights[pivot_columns[pivot]] = 0
    return weights, added_variance
