"""Robust ridge regression of a gauge's daily totals on its neighbours', as square roots.

The best neighbours also enter with lags of one day, because observers read their gauges at
different hours.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.schema import Stored
from analytics.numerics.rolling import jit_compile
from analytics.rainfall.interpolation.topology import MIN_SHARED_DAYS
from analytics.rainfall.interpolation.weights import NeighbourWeights

_MAX_CANDIDATES = 60  # nearest gauges whose correlation is computed
_MAX_NEIGHBOURS = 28
_MAX_LAGGED_NEIGHBOURS = 8
_MIN_CORRELATION = 0.25  # of a neighbour's daily square roots with the gauge's
_RIDGE_DAYS = 60  # a coefficient of 1 is penalised like this many days of its predictor's error
_HUBER_THRESHOLD = 0.4  # in sqrt(mm); days with a larger error are downweighted
_REWEIGHTING_ITERATIONS = 3
_MIN_WET_SQRT_TOTAL = 0.25  # imputed values below this count as dry


class FeatureIndex(IntEnum):
    """The columns of `GaugeRegression.compute_features`.

    Amounts are square roots of the neighbours' totals, scaled to the gauge's mean square root.
    Statistics cover the neighbours that reported on the same day and are weighted by similarity,
    unless noted.
    """

    ESTIMATE = 0  # the regression's prediction
    LAGGED_CONTRIBUTION = 1  # the part of the prediction from the previous and the next day
    LINEAR_ESTIMATE = 2  # the same-day coefficients applied to totals instead of square roots
    MEAN = 3
    UNWEIGHTED_MEAN = 4
    STANDARD_DEVIATION = 5
    MINIMUM = 6
    MAXIMUM = 7
    FIRST_NEIGHBOUR = 8  # the three most correlated neighbours that reported
    SECOND_NEIGHBOUR = 9
    THIRD_NEIGHBOUR = 10
    PREVIOUS_DAY_MEAN = 11
    NEXT_DAY_MEAN = 12
    WET_FRACTION = 13
    INVERSE_COUNT = 14
    STANDARD_ERROR = 15  # of the prediction
    WET_DAY_EXCESS = 16  # see `GaugeRegression.wet_day_excess`


FEATURE_COUNT = len(FeatureIndex)


@dataclass(frozen=True, eq=False)
class GaugeRegression:
    """The regression of one gauge. Each array has one entry per predictor (a neighbour and lag)."""

    # Gauge indices. The same-day predictors come first, in order of decreasing correlation.
    sources: Annotated[Ints, Stored("predictors")]
    lags: Annotated[Ints, Stored("lags")]  # days; 1 is the previous day
    weighting: Annotated[NeighbourWeights, Stored("weighting")]
    # The gauge's mean square root divided by the predictor's.
    scales: Annotated[Floats, Stored("scales")]
    # Non-negative weights for the neighbourhood statistics.
    similarities: Annotated[Floats, Stored("similarities")]
    error_variance: Annotated[float, Stored("error_variance")]  # with no predictor missing
    # The gauge's fraction of wet days minus its neighbours'.
    wet_day_excess: Annotated[float, Stored("wet_excess")]

    @property
    def same_day_neighbours(self) -> tuple[Ints, Floats, Floats]:
        """The gauge indices, similarities and scales of the predictors with lag 0."""
        is_same_day = self.lags == 0
        return self.sources[is_same_day], self.similarities[is_same_day], self.scales[is_same_day]

    def compute_features(self, sqrt_totals: Floats) -> Floats:
        """Return the features (days, `FeatureIndex`) for `sqrt_totals` (gauges, days).

        A day on which no neighbour reported is NaN.
        """
        inputs = _build_design_matrix(sqrt_totals, self.sources, self.lags)
        weights, added_variance = self.weighting.compute_subset_weights(np.isfinite(inputs))
        standard_errors = np.sqrt(self.error_variance + added_variance)
        return _summarise_neighbours(
            inputs,
            weights,
            self.lags,
            self.scales,
            self.similarities,
            standard_errors,
            self.wet_day_excess,
        )


def select_neighbours(gauge: int, sqrt_totals: Floats, distances: Floats, is_allowed: Mask) -> Ints:
    """Return the indices of the gauges that correlate best with `gauge`, best first.

    `distances` (km) and `is_allowed` have one entry per gauge. The candidates are the nearest
    gauges and those whose distance is NaN.
    """
    located = np.flatnonzero(is_allowed & np.isfinite(distances))
    nearest = located[np.argsort(distances[located], kind="stable")[:_MAX_CANDIDATES]]
    candidates = np.r_[nearest, np.flatnonzero(is_allowed & np.isnan(distances))]
    correlations = np.array(
        [_compute_correlation(sqrt_totals[gauge], sqrt_totals[index]) for index in candidates]
    )
    ranking = np.argsort(-correlations, kind="stable")[:_MAX_NEIGHBOURS]
    return candidates[ranking[correlations[ranking] > _MIN_CORRELATION]]


def fit_gauge_regression(
    gauge: int, neighbours: Ints, sqrt_totals: Floats, imputed_sqrt_totals: Floats, is_live: bool
) -> GaugeRegression:
    """Fit the regression of `gauge` on `neighbours`. Both arrays have shape (gauges, days).

    The predictors come from `imputed_sqrt_totals`, because few days have every neighbour's total.
    """
    nonzero_lags = (1,) if is_live else (1, -1)
    lagged_neighbours = neighbours[:_MAX_LAGGED_NEIGHBOURS]
    sources = np.r_[neighbours, np.tile(lagged_neighbours, len(nonzero_lags))]
    lags = np.r_[np.zeros(len(neighbours), int), np.repeat(nonzero_lags, len(lagged_neighbours))]
    has_target = np.isfinite(sqrt_totals[gauge])
    targets = sqrt_totals[gauge, has_target]
    inputs = np.nan_to_num(_build_design_matrix(imputed_sqrt_totals, sources, lags)[has_target])
    is_observed = np.isfinite(_build_design_matrix(sqrt_totals, sources, lags)[has_target])
    day_count = len(targets)
    observed_counts = np.maximum(is_observed.sum(axis=0), 1)

    scales = (targets @ is_observed + 1) / ((inputs * is_observed).sum(axis=0) + 1)
    squared_errors = ((inputs * scales - targets[:, None]) * is_observed) ** 2
    predictor_mse = squared_errors.sum(axis=0) / observed_counts + 1e-3
    # Imputed values lack the local variance of their gauge; the second term restores it.
    ridge = _RIDGE_DAYS * predictor_mse + (day_count - observed_counts) * predictor_mse.min() / 2
    weighting = _fit_huber_regression(inputs, targets, ridge / scales**2)

    training_mse = np.mean((inputs @ weighting.weights - targets) ** 2)
    error_variance = training_mse * (1 + len(sources) / day_count) + 1e-3
    relative_precision = predictor_mse.min() / predictor_mse
    similarities = np.maximum(weighting.weights, 0) + 0.02 * relative_precision**2
    wet_fractions = np.mean(inputs > _MIN_WET_SQRT_TOTAL, axis=0)
    wet_day_excess = float(np.mean(targets > 0) - np.average(wet_fractions, weights=similarities))
    return GaugeRegression(
        sources, lags, weighting, scales, similarities, error_variance, wet_day_excess
    )


def _fit_huber_regression(inputs: Floats, targets: Floats, ridge: Floats) -> NeighbourWeights:
    """Minimise Huber's loss by iterative reweighting, which limits the effect of local showers.

    Days on which the four best neighbours are wet have higher weights.
    """
    base_weights = 1 + inputs[:, :4].mean(axis=1) / 2
    day_weights = base_weights
    for _ in range(_REWEIGHTING_ITERATIONS):
        weighted_inputs = inputs.T * (day_weights / day_weights.sum())
        system = weighted_inputs @ inputs + np.diag(ridge / len(targets))
        weighting = NeighbourWeights.from_linear_system(
            system, weighted_inputs @ targets, len(ridge)
        )
        errors = np.abs(inputs @ weighting.weights - targets)
        day_weights = base_weights / errors.clip(_HUBER_THRESHOLD)
    return weighting


@jit_compile
def _compute_correlation(first: Floats, second: Floats) -> float:
    """Return Pearson's r of the finite pairs (x, y); 0 if they are too few or nearly constant."""
    count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    for x, y in zip(first, second):  # noqa: B905 (numba does not support `strict`)
        if not np.isnan(x + y):
            count += 1
            sum_x += x
            sum_y += y
            sum_xx += x * x
            sum_yy += y * y
            sum_xy += x * y
    variance_product = (count * sum_xx - sum_x * sum_x) * (count * sum_yy - sum_y * sum_y)
    if count >= MIN_SHARED_DAYS and variance_product > 1:
        return (count * sum_xy - sum_x * sum_y) / variance_product**0.5
    return 0.0


@jit_compile
def _build_design_matrix(sqrt_totals: Floats, sources: Ints, lags: Ints) -> Floats:
    """Return the predictors' values with shape (days, predictors)."""
    day_count = sqrt_totals.shape[1]
    inputs = np.empty((day_count, len(sources)))
    for day in range(day_count):
        for column in range(len(sources)):
            source_day = day - lags[column]
            is_in_range = 0 <= source_day < day_count
            inputs[day, column] = (
                sqrt_totals[sources[column], source_day] if is_in_range else np.nan
            )
    return inputs


@jit_compile
def _summarise_neighbours(
    inputs: Floats,
    weights: Floats,
    lags: Ints,
    scales: Floats,
    similarities: Floats,
    standard_errors: Floats,
    wet_day_excess: float,
) -> Floats:
    """Return the `FeatureIndex` columns. `inputs` and `weights` have shape (days, predictors)."""
    features = np.full((len(inputs), FEATURE_COUNT), np.nan, np.float32)
    # Indexed by lag: 0 is the same day, 1 the previous day, and -1 (or 2) the next day.
    value_sums, similarity_sums, contributions = np.empty(3), np.empty(3), np.empty(3)
    best_values = np.empty(3)
    for day in range(len(inputs)):
        value_sums[:] = 0
        similarity_sums[:] = 0
        contributions[:] = 0
        count = 0
        wet_sum = square_sum = unweighted_sum = linear_estimate = 0.0
        minimum, maximum = np.inf, 0.0
        for column in range(len(lags)):
            if np.isnan(inputs[day, column]):
                continue
            value = inputs[day, column] * scales[column]
            similarity, lag = similarities[column], lags[column]
            contributions[lag] += weights[day, column] * inputs[day, column]
            value_sums[lag] += similarity * value
            similarity_sums[lag] += similarity
            if lag == 0:
                # With fewer than three neighbours, the last one fills the remaining ranks.
                for rank in range(count, 3):
                    best_values[rank] = value
                count += 1
                unweighted_sum += value
                wet_sum += similarity * (value > 0)
                square_sum += similarity * value * value
                linear_estimate += weights[day, column] / scales[column] * value * value
                minimum, maximum = min(minimum, value), max(maximum, value)
        if count:
            mean = value_sums[0] / similarity_sums[0]
            row = (
                contributions.sum(),
                contributions[1] + contributions[2],
                np.sqrt(max(linear_estimate, 0)),
                mean,
                unweighted_sum / count,
                np.sqrt(max(square_sum / similarity_sums[0] - mean * mean, 0)),
                minimum,
                maximum,
                best_values[0],
                best_values[1],
                best_values[2],
                value_sums[1] / (similarity_sums[1] + 1e-9),
                value_sums[2] / (similarity_sums[2] + 1e-9),
                wet_sum / similarity_sums[0],
                1 / count,
                standard_errors[day],
                wet_day_excess,
            )
            for index in range(FEATURE_COUNT):
                features[day, index] = row[index]
    return features
