"""Suggestions for offsets and drifts: the measured values minus a fitted bias.

These faults leave the short-term variation intact, so the suggestion keeps it.
"""

import numpy as np

from analytics.core.arrays import Floats, Ints, find_runs
from analytics.core.assessment import Band, FaultKind

_POLYNOMIAL_DEGREES = {FaultKind.OFFSET: 0, FaultKind.DRIFT: 1}  # of the bias in time
_MIN_FAULT_ROWS = 4
_MIN_INSIDE_FRACTION = 0.9  # of the corrected values, inside the estimate's interval


def apply_bias_correction(estimate: Band, errors: Floats, kinds: Ints) -> Band:
    """Return `estimate` with bias-corrected values in each offset and drift, where they fit it.

    `errors` are the measured values minus the estimate.
    """
    centre, half_widths = estimate.centre.copy(), estimate.upper - estimate.centre
    for start, end in zip(*find_runs(np.isfinite(centre)), strict=True):
        for kind, degree in _POLYNOMIAL_DEGREES.items():
            rows = start + np.flatnonzero(kinds[start:end] == kind)
            if len(rows) >= _MIN_FAULT_ROWS:
                # Weight by precision: the estimate's error grows away from the valid rows.
                bias = np.polynomial.Polynomial.fit(
                    rows, errors[rows], degree, w=half_widths[rows] ** -2
                )
                variation = errors[rows] - bias(rows)
                if np.mean(np.abs(variation) <= half_widths[rows]) >= _MIN_INSIDE_FRACTION:
                    centre[rows] += variation
    return Band(centre, np.fmin(estimate.lower, centre), np.fmax(estimate.upper, centre))
