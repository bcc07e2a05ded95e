"""The temporal variogram of a series or residual: its mean square change by lag in rows."""

from functools import lru_cache

import numpy as np
import scipy

from analytics.core.arrays import Floats, Ints

_RANGES_ROWS = 2.0 ** np.arange(0, 11)
_PERIODS_HOURS = np.array([24, 12.42, 12, 8, 6, 4])
_MAX_SAMPLE_SIZE = 8000  # approximately, per lag


def fit_temporal_variogram(residual: Floats, step_seconds: float, resolution: float) -> Floats:
    """Return the non-negative coefficients of basis functions that fit the empirical variogram.

    Any such combination is a valid variogram, which the empirical one need not be. The first
    coefficient, the nugget, is at least the quantisation variance of `resolution`.
    """
    rows_per_day = 86400 / step_seconds
    lags = np.r_[1:13, np.geomspace(13, 1500, 30), np.linspace(1, min(2.2 * rows_per_day, 300), 40)]
    lags = np.unique(lags.clip(1).astype(int))
    lags = lags[lags <= max(np.isfinite(residual).sum() // 4, 1)]
    observed = (
        np.array([_compute_mean_square_change(residual, lag) for lag in lags]) + resolution**2 / 50
    )
    lags, observed = lags[np.isfinite(observed)], observed[np.isfinite(observed)]
    lag_weights = lags**-0.4
    design = _evaluate_basis(lags, step_seconds) * (lag_weights / observed)[:, None]
    coefficients = np.zeros(design.shape[1])
    if len(lags):
        column_norms = np.linalg.norm(design, axis=0) + 1e-300
        coefficients = (
            scipy.optimize.nnls(design / column_norms, lag_weights, maxiter=5000)[0] / column_norms
        )
    coefficients[0] = max(coefficients[0], resolution**2 / 12, 0.003 * observed[:1].sum())
    return coefficients


def evaluate_temporal_variogram(
    coefficients: Floats, step_seconds: float, lag_count: int
) -> Floats:
    """Return the mean square change over 0, 1, ... `lag_count` - 1 rows."""
    return np.r_[0, _tabulate_basis(lag_count, step_seconds)[:, : len(coefficients)] @ coefficients]


@lru_cache(maxsize=16)
def _tabulate_basis(lag_count: int, step_seconds: float) -> Floats:
    return _evaluate_basis(np.arange(1, lag_count), step_seconds)


def _compute_mean_square_change(residual: Floats, lag: int) -> float:
    """Return the mean square change over `lag` rows, clipping outliers; NaN for too few pairs."""
    stride = len(residual) // _MAX_SAMPLE_SIZE | 1  # odd, so that it does not alias a daily cycle
    sizes = np.abs(residual[lag::stride] - residual[:-lag:stride])
    sizes = sizes[np.isfinite(sizes)]
    if len(sizes) < 10:
        return np.nan
    return float(np.mean(np.minimum(sizes, 4 * sizes.mean()) ** 2))


def _evaluate_basis(lags: Ints, step_seconds: float) -> Floats:
    """Return (lags, functions): nugget, linear, exponential, Matérn 3/2 and damped cosines."""
    scaled_lags = lags[:, None] / _RANGES_ROWS
    cycle_counts = lags[:, None] * step_seconds / 3600 / _PERIODS_HOURS
    damped_cosines = [
        1 - np.cos(2 * np.pi * cycle_counts) * np.exp(-cycle_counts / decay_cycles)
        for decay_cycles in (0.5, 4, 300)
    ]
    matern = 1 - (1 + scaled_lags) * np.exp(-scaled_lags)
    return np.column_stack(
        [np.ones(len(lags)), lags, 1 - np.exp(-scaled_lags), matern, *damped_cosines]
    )
