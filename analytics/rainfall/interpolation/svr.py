"""Support vector regression (SVR) of a gauge's total on its best neighbours' same-day totals.

This is the "multivariate SVM" of the hydrology paper. It works on square roots, has a Gaussian
kernel, and is fitted to a bounded sample of days.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.schema import Stored
from analytics.rainfall.interpolation.topology import MIN_SHARED_DAYS

_MAX_PREDICTORS = 8
_MAX_TRAINING_DAYS = 500
_SUPPORT_VECTOR_COUNT = 32
_PENALTY = 10
_GAMMA = 0.02  # per mm; divided by the number of predictors
_EPSILON = 0.05


@dataclass(frozen=True, eq=False)
class GaugeSvr:
    """The fitted SVR of one gauge."""

    sources: Annotated[Ints, Stored("predictors")]  # gauge indices
    support_vectors: Annotated[Floats, Stored("support_vectors")]
    coefficients: Annotated[Floats, Stored("coefficients")]

    def predict(self, sqrt_totals: Floats) -> Floats:
        """Return the gauge's estimated totals in mm, given `sqrt_totals` (gauges, days)."""
        import torch

        from analytics.forecasting.temporal.svr import SupportVectorRegressor

        regressor = SupportVectorRegressor(
            torch.tensor(self.support_vectors),
            torch.tensor(_build_hyperparameters(self.sources)),
            torch.tensor(self.coefficients),
        )
        predictions = regressor(torch.tensor(_build_inputs(sqrt_totals, self.sources)))[0]
        return predictions.double().numpy().clip(0) ** 2


def fit_gauge_svr(
    targets: Floats, sqrt_totals: Floats, neighbours: Ints, rng: np.random.Generator
) -> GaugeSvr | None:
    """Fit `targets` (square roots by day) to the first `neighbours` of `sqrt_totals`.

    Return None if the gauge shares too few days with those neighbours.
    """
    import torch

    from analytics.forecasting.temporal.svr import fit_svr

    sources = neighbours[:_MAX_PREDICTORS]
    inputs = _build_inputs(sqrt_totals, sources)
    days = np.flatnonzero(np.isfinite(targets + inputs.sum(axis=1)))
    if not len(sources) or len(days) < MIN_SHARED_DAYS:
        return None
    # Weighted sampling without replacement. It favours wet days, since dry days are identical.
    sort_keys = rng.exponential(size=len(days)) / (0.3 + inputs[days].mean(axis=1))
    days = days[np.argsort(sort_keys)[:_MAX_TRAINING_DAYS]]
    # The support vectors span the range from dry to wet, and are denser at the wet end.
    days_by_wetness = days[np.argsort(inputs[days].sum(axis=1), kind="stable")]
    ranks = (np.linspace(0, 1, _SUPPORT_VECTOR_COUNT) ** 0.6 * (len(days) - 1)).astype(int)
    regressor = fit_svr(
        torch.tensor(inputs[days]),
        torch.tensor(targets[days]),
        torch.tensor(inputs[days_by_wetness[ranks]]),
        torch.tensor(_build_hyperparameters(sources)),
    )
    return GaugeSvr(sources, regressor.support.numpy(), regressor.coefficients.numpy())


def _build_hyperparameters(sources: Ints) -> Floats:
    return np.array([[_PENALTY, _GAMMA / len(sources), _EPSILON]])


def _build_inputs(sqrt_totals: Floats, sources: Ints) -> Floats:
    """Return the inputs (days, sources), with a missing value replaced by the day's mean."""
    inputs = sqrt_totals[sources].T
    is_finite = np.isfinite(inputs)
    counts = np.where(is_finite.any(axis=1), is_finite.sum(axis=1), np.nan)
    return np.where(is_finite, inputs, (np.nansum(inputs, axis=1) / counts)[:, None])
