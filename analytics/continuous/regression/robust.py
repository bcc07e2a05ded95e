"""Robust least squares on the changes of a series.

Changes over spans from one row to hundreds are fitted together, each span scaled by its own error.
That approximates generalised least squares without a model of the errors, and lets any row be
missing or faulty.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from analytics.core.arrays import Floats, Ints, Mask

_SPANS_ROWS = (1, 3, 9, 27, 81, 243)
_MAX_SAMPLES_PER_SPAN = 2500
_MIN_INDEPENDENT_CHANGES = 20  # a longer span is used only with this many times its length in rows
_REWEIGHTING_COUNT = 3


class DifferenceSample(NamedTuple):
    """Pairs of rows, between which changes are measured."""

    starts: Ints
    ends: Ints
    row_count: int  # the usable rows that they were drawn from

    @classmethod
    def from_mask(cls, is_usable: Mask) -> DifferenceSample:
        """Draw evenly spaced pairs of usable rows for each span."""
        starts, ends = [], []
        for span in _SPANS_ROWS:
            rows = np.flatnonzero(is_usable[span:] & is_usable[:-span])
            if span == 1 or len(rows) >= _MIN_INDEPENDENT_CHANGES * span:
                sample_size = min(len(rows), _MAX_SAMPLES_PER_SPAN)
                sampled_rows = rows[np.linspace(0, len(rows) - 1, sample_size, dtype=int)]
                starts.append(sampled_rows)
                ends.append(sampled_rows + span)
        return cls(np.concatenate(starts), np.concatenate(ends), int(is_usable.sum()))


@dataclass(frozen=True, eq=False)
class RobustRidgeProblem:
    """A ridge regression with fixed Cauchy weights, solvable for any subset of its columns."""

    gram: Floats  # of the weighted design columns, with the target as the last column
    row_count: int  # the effective sample size
    ridge: float  # in rows of data

    @classmethod
    def from_changes(
        cls,
        design: Floats,
        values: Floats,
        sample: DifferenceSample,
        resolution: float,
        ridge: float,
    ) -> RobustRidgeProblem:
        """Find the weights by iteratively regressing the changes of `values` on all of `design`.

        `design` has a row for each pair in `sample`. `resolution` bounds the error scale below.
        """
        targets, spans = values[sample.ends] - values[sample.starts], sample.ends - sample.starts
        row_count = max(min(sample.row_count, len(targets)), 1)
        table = np.column_stack([design, targets.astype(np.float32)])
        residuals = targets
        for _ in range(_REWEIGHTING_COUNT):
            weights = np.zeros(len(targets), np.float32)
            for span in np.unique(spans):
                rows = spans == span
                scale = max(np.quantile(np.abs(residuals[rows]), 0.7), resolution / 2)
                weights[rows] = 1 / (scale**2 + (residuals[rows] / 2) ** 2) / span**0.25
            weighted_table = table * np.sqrt(weights)[:, None]
            problem = cls((weighted_table.T @ weighted_table).astype(float), row_count, ridge)
            coefficients, _ = problem.solve_columns(np.ones(design.shape[1], bool))
            residuals = targets - design @ coefficients.astype(np.float32)
        return problem

    def solve_columns(self, is_selected: Mask) -> tuple[Floats, float]:
        """Return the coefficients with only the selected columns, and the expected test error."""
        columns = np.flatnonzero(is_selected & (self.gram.diagonal()[:-1] > 0))
        gram, moments = self.gram[np.ix_(columns, columns)], self.gram[columns, -1]
        penalty = np.diag((self.ridge / self.row_count + 1e-5) * gram.diagonal())
        solution = cho_solve(cho_factor(gram + penalty), moments)
        coefficients = np.zeros(len(is_selected))
        coefficients[columns] = solution
        error = max(self.gram[-1, -1] - 2 * solution @ moments + solution @ gram @ solution, 1e-9)
        # Generalised cross-validation, with 1.5 degrees of freedom per column.
        return coefficients, error / max(1 - 1.5 * len(columns) / self.row_count, 0.01) ** 2

    def compute_explained_norm(self, coefficients: Floats) -> float:
        """Return the weighted norm of the prediction that `coefficients` give."""
        squared_norm = float(coefficients @ self.gram[:-1, :-1] @ coefficients)
        return float(np.sqrt(max(squared_norm, 0)))
