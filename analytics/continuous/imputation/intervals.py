"""The 95% interval of a suggestion.

Kriging's standard error assumes that the variance is constant in time. A log-linear model, fitted
on simulated gaps, corrects it for the activity around each gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.schema import Stored
from analytics.numerics import rolling

# Gaps are simulated in valid data that the estimator was fitted on, so real gaps are harder.
# Covering this fraction of the simulated ones covers about 95% of the real ones.
_TRAINING_COVERAGE = 0.97
_MIN_CALIBRATION_ROWS = 50  # with fewer, the half-width is _DEFAULT_FACTOR times the mean error
_DEFAULT_FACTOR = 3.0
_ITERATION_COUNT = 25
_STEP_SIZE = 0.7
_MAX_ERROR_RATIO = 8  # of an error to its prediction; larger ones are clipped in the fit
_ACTIVITY_WINDOW_ROWS = 48


@dataclass(frozen=True, eq=False)
class IntervalModel:
    """half-width = exp(features · coefficients)"""

    coefficients: Annotated[Floats, Stored("coefficients")]

    @classmethod
    def fit(cls, features: Floats, errors: Floats) -> IntervalModel:
        """Fit a gamma ridge regression to absolute `errors`, then scale it to cover them."""
        prior = np.eye(features.shape[1])[[1, -1]].sum(axis=0)  # kriging's error times the spread
        ridge = np.diag(np.r_[1e-3, np.full(len(prior) - 1, 30.0)])
        normal_matrix = features.T @ features + ridge
        coefficients = prior
        for _ in range(_ITERATION_COUNT):
            ratios = np.minimum(errors / np.exp(features @ coefficients), _MAX_ERROR_RATIO)
            gradient = features.T @ (ratios - 1) - ridge @ (coefficients - prior)
            coefficients = coefficients + _STEP_SIZE * np.linalg.solve(normal_matrix, gradient)
        ratios = errors / np.exp(features @ coefficients)
        if len(ratios) >= _MIN_CALIBRATION_ROWS:
            factor = float(np.quantile(ratios, _TRAINING_COVERAGE))
        else:
            factor = _DEFAULT_FACTOR
        return cls(coefficients + np.log(factor) * np.eye(len(prior))[0])

    def predict_half_widths(self, features: Floats) -> Floats:
        """Return half-widths for `features` (rows, columns), in one-row RMS residual changes."""
        return np.exp((features * self.coefficients).sum(axis=1))


def compute_interval_features(
    residual: Floats,
    standard_errors: Floats,
    estimate: Floats,
    spread: Floats,
    rms_change_by_lag: Floats,
    is_live: bool,
) -> Floats:
    """Return (imputed rows, columns) features; a row is imputed if its standard error is positive.

    `rms_change_by_lag` is that of the residual. The other arrays have the series' rows.
    """
    rows = np.flatnonzero(standard_errors > 0)
    is_valid, row_count = np.isfinite(residual), len(residual)
    gap_edges = [rows - rolling.count_rows_since(is_valid, row_count)[rows]]
    if not is_live:
        gap_edges.append(rows + rolling.count_rows_until(is_valid, row_count)[rows])

    def compute_mean(values: Floats, width: int) -> Floats:
        return rolling.compute_rolling_mean(values, width, 0 if is_live else width)

    def compute_edge_activity(lag: int, width: int) -> Floats:
        """Return the residual's mean change over `lag` rows at the gap's edges, normalised."""
        changes = np.abs(residual - rolling.shift_values(residual, lag)) / rms_change_by_lag[lag]
        activity = np.append(compute_mean(changes, width), np.nan)  # NaN beyond either end
        sides = np.array([activity[edge.clip(-1, row_count)] for edge in gap_edges])
        return (np.nansum(sides, axis=0) + 0.1) / (np.isfinite(sides).sum(axis=0) + 0.1) + 0.1

    estimate_changes = np.abs(estimate - rolling.shift_values(estimate, 3)) / rms_change_by_lag[3]
    columns = [
        np.full(len(rows), np.e),  # the intercept, after the logarithm
        standard_errors[rows] / rms_change_by_lag[1],
        compute_edge_activity(1, _ACTIVITY_WINDOW_ROWS // 4),
        compute_edge_activity(6, _ACTIVITY_WINDOW_ROWS),
        1 + np.nan_to_num(compute_mean(estimate_changes, 6)[rows]),
        1 + np.nan_to_num(compute_mean(estimate_changes, _ACTIVITY_WINDOW_ROWS)[rows]),
        _compute_accumulated_spread(spread, rows, gap_edges),
    ]
    return np.log(np.column_stack(columns))


def _compute_accumulated_spread(spread: Floats, rows: Ints, gap_edges: Sequence[Ints]) -> Floats:
    """Return the RMS spread between each row and its gap's edges, combined by inverse variance.

    Errors accumulate from the edges, so a predictor that is missing anywhere in the gap matters.
    """
    variances = np.r_[0, np.cumsum(spread**2)]
    spans = [
        (np.minimum(rows, edge).clip(0), np.maximum(rows, edge).clip(0, len(spread) - 1) + 1)
        for edge in gap_edges
    ]
    unit_precision = sum(1 / (end - start) for start, end in spans)
    precision = sum(1 / (variances[end] - variances[start]) for start, end in spans)
    return np.sqrt(unit_precision / precision)
