"""Empirical prediction intervals whose width depends on the estimated total."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.assessment import Band
from analytics.core.schema import Stored

_KNOTS = np.array([0, 0.15, 0.4, 0.8, 1.3, 2, 3, 4.5, 7])  # estimates, in sqrt(mm)
_MIN_TAIL_ERRORS = 6  # errors beyond a quantile that are needed to estimate it
_EXTRAPOLATION_FACTOR = 1.5  # widens a quantile that lies beyond the sample


@dataclass(frozen=True, eq=False)
class ErrorMargins:
    """The distances from an estimate to its bounds, in sqrt(mm), at each of `_KNOTS`."""

    lower: Annotated[Floats, Stored("lower")]
    upper: Annotated[Floats, Stored("upper")]

    @classmethod
    def fit(
        cls, estimates: Floats, totals: Floats, coverage: float, scales: Floats | float = 1
    ) -> ErrorMargins:
        """Fit margins that contain the fraction `coverage` of the errors, divided by `scales`.

        `totals` (mm) must be valid, and held out from the estimator's fit.
        """
        centres = np.sqrt(estimates)
        errors = (np.sqrt(totals) - centres) / scales
        is_finite = np.isfinite(errors)
        if not is_finite.any():
            return cls(np.full(len(_KNOTS), np.nan), np.full(len(_KNOTS), np.nan))
        order = np.argsort(centres[is_finite], kind="stable")
        centres, errors = centres[is_finite][order], errors[is_finite][order]

        # Each knot takes the errors of the estimates nearest to it. A small bin is widened.
        tail = (1 - coverage) / 2
        min_bin_size = round(_MIN_TAIL_ERRORS / tail)
        edges = np.r_[0, np.searchsorted(centres, (_KNOTS[1:] + _KNOTS[:-1]) / 2), len(centres)]
        starts = np.minimum(edges[:-1], (edges[:-1] + edges[1:] - min_bin_size) // 2)
        starts = starts.clip(0, max(len(errors) - min_bin_size, 0))
        ends = np.maximum(edges[1:], starts + min_bin_size)
        lower_quantiles, upper_quantiles = np.transpose(
            [
                np.quantile(errors[start:end], [tail, 1 - tail])
                for start, end in zip(starts, ends, strict=True)
            ]
        )
        factor = _EXTRAPOLATION_FACTOR if len(errors) * tail < 1 else 1
        return cls(
            factor * np.maximum(-lower_quantiles, 0), factor * np.maximum(upper_quantiles, 0)
        )

    def predict_band(self, estimates: Floats, scales: Floats | float = 1) -> Band:
        """Return the band around `estimates` in mm, with the margins multiplied by `scales`."""
        centres = np.sqrt(estimates)
        lower = (centres - scales * np.interp(centres, _KNOTS, self.lower)).clip(0)
        upper = centres + scales * np.interp(centres, _KNOTS, self.upper)
        return Band(estimates, lower**2, upper**2)
