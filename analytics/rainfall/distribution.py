"""The predictive distribution of a gauge's daily total, given its neighbours' totals.

The square root of the total follows Student's t with 4 degrees of freedom, censored at a trace:
the probability mass below `SQRT_TRACE_MM` is that of a dry day. One small multilayer perceptron
(MLP), shared by all gauges, predicts the location (`centre`) and the scale (`spread`).
"""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from analytics.core.arrays import Floats, Ints
from analytics.core.schema import Stored
from analytics.numerics.rolling import jit_compile

SQRT_TRACE_MM = 0.05**0.5  # square root of the smallest total, in mm, of a wet day
_DEGREES_OF_FREEDOM = 4  # `compute_log_likelihood` uses the closed forms for this value
_HIDDEN_UNITS = 32
_BATCH_SIZE = 512
_MAX_EPOCHS = 20  # more would overfit a short record
_INITIAL_LEARNING_RATE = 0.015
_WEIGHT_DECAY = 0.02
_MIN_SPREAD = 0.03
_FINITE_DIFFERENCE_STEP = 1e-6


class PredictiveDistribution(NamedTuple):
    """The distribution's parameters by day, in sqrt(mm); NaN where no neighbour reported."""

    centre: Floats
    spread: Floats

    def select_days(self, days: Ints) -> PredictiveDistribution:
        return PredictiveDistribution(self.centre[days], self.spread[days])

    def compute_quantile(self, level: float) -> Floats:
        """Return the quantile at `level` (0 to 1) of each day's total, in mm."""
        sqrt_totals = self.centre + self.spread * stdtrit(_DEGREES_OF_FREEDOM, level)
        sqrt_totals = sqrt_totals.astype(float)
        return np.where(sqrt_totals < SQRT_TRACE_MM, 0, sqrt_totals**2)

    def compute_log_likelihood(self, sqrt_totals: Floats) -> Floats:
        """Return the log density on wet days, and the log probability of no rain on dry days.

        With t = (sqrt_total - centre) / spread and s = t / sqrt(4 + t^2), the density is
        12 / ((4 + t^2)^2.5 spread) and the cumulative probability is (1 + s)^2 (2 - s) / 4.
        """
        t = (sqrt_totals.clip(min=SQRT_TRACE_MM) - self.centre) / self.spread
        base = 4 + t * t
        sqrt_base = np.sqrt(base)
        s = t / sqrt_base
        dry_probability = (1 + s) * (1 + s) * (2 - s) / 4
        density = 12 / (base * base * sqrt_base * self.spread)
        likelihood = np.where(sqrt_totals <= SQRT_TRACE_MM, dry_probability, density)
        return np.asarray(np.log(likelihood + 1e-7))


@dataclass(frozen=True, eq=False)
class DistributionMlp:
    """An MLP with one ReLU layer and two outputs.

    The outputs are a correction to the first feature (the regression's estimate), and the log of
    the spread. The last row of each weight matrix is the bias.
    """

    hidden_weights: Annotated[Floats, Stored("hidden_weights")]  # (features + 1, hidden units)
    output_weights: Annotated[Floats, Stored("output_weights")]  # (hidden units + 1, 2)
    # The quantile level that 2.5% of the training totals actually exceed.
    upper_quantile: Annotated[float, Stored("upper_quantile")] = 0.975

    @classmethod
    def fit(
        cls, features: Floats, sqrt_totals: Floats, step_count: int, rng: np.random.Generator
    ) -> DistributionMlp:
        """Maximise the likelihood of `sqrt_totals` given `features` (days, columns), with Adam.

        Wet days have higher weights, because they contribute most of the rain.
        """
        means, scales = features.mean(axis=0), features.std(axis=0) + 0.05
        inputs = np.c_[(features - means) / scales, np.ones(len(features), np.float32)]
        # Both weight matrices are views of one array, so that a single Adam update covers them.
        parameters = np.zeros((inputs.shape[1] + 2, _HIDDEN_UNITS + 1))
        hidden_weights, output_weights = parameters[:-2, :-1], parameters[-2:].T
        hidden_weights[:] = rng.normal(0, 0.2, hidden_weights.shape)
        output_weights[-1, 1] = np.log(np.abs(sqrt_totals - features[:, 0]).mean() + _MIN_SPREAD)

        gradient, gradient_mean, gradient_square_mean = np.zeros((3, *parameters.shape))
        step_count = min(step_count, 30 + _MAX_EPOCHS * len(sqrt_totals) // _BATCH_SIZE)
        batch_rows = rng.integers(len(sqrt_totals), size=(step_count, _BATCH_SIZE))
        for step, rows in enumerate(batch_rows, 1):
            batch, estimates = inputs[rows].astype(float), features[rows, 0]
            activations = np.c_[(batch @ hidden_weights).clip(0), np.ones(_BATCH_SIZE)]
            output_gradient = _compute_output_gradient(
                estimates, activations @ output_weights, sqrt_totals[rows]
            )
            output_gradient *= (0.5 + estimates.clip(0, 5)[:, None] / 3) / _BATCH_SIZE
            hidden_gradient = output_gradient @ output_weights[:-1].T * (activations[:, :-1] > 0)
            gradient[-2:] = output_gradient.T @ activations
            gradient[:-2, :-1] = batch.T @ hidden_gradient

            gradient_mean += 0.1 * (gradient - gradient_mean)
            gradient_square_mean += max(0.01, 1 / step) * (gradient**2 - gradient_square_mean)
            learning_rate = _INITIAL_LEARNING_RATE * (1 - step / step_count)
            direction = gradient_mean / (np.sqrt(gradient_square_mean) + 1e-8)
            parameters += learning_rate * (direction - _WEIGHT_DECAY * parameters)

        # Fold the standardisation of the inputs into the hidden layer.
        unscaled_weights = hidden_weights[:-1] / scales[:, None]
        biases = hidden_weights[-1] - means @ unscaled_weights
        mlp = cls(
            np.vstack([unscaled_weights, biases]).astype(np.float32),
            np.ascontiguousarray(output_weights, np.float32),
        )
        centre, spread = mlp.predict_distribution(features)
        cumulative_probability = stdtr(_DEGREES_OF_FREEDOM, (sqrt_totals - centre) / spread)
        levels = np.where(sqrt_totals > SQRT_TRACE_MM, cumulative_probability, 0)
        return replace(mlp, upper_quantile=float(np.quantile(levels, 0.975).clip(0.965, 0.99)))

    def predict_distribution(self, features: Floats) -> PredictiveDistribution:
        """Return the distribution of each row of `features` (days, columns)."""
        corrections, log_spreads = _run_mlp(features, self.hidden_weights, self.output_weights)
        return _build_distribution(features[:, 0], corrections, log_spreads)


def _build_distribution(
    estimates: Floats, corrections: Floats, log_spreads: Floats
) -> PredictiveDistribution:
    spreads = np.exp(log_spreads.clip(max=3)) + _MIN_SPREAD
    return PredictiveDistribution(estimates + corrections, spreads)


def _compute_output_gradient(estimates: Floats, outputs: Floats, sqrt_totals: Floats) -> Floats:
    """Differentiate the log likelihood by the two `outputs` (days, 2), with finite differences."""
    # Three variants: the first output perturbed, the second perturbed, and neither.
    perturbed = outputs + _FINITE_DIFFERENCE_STEP * np.eye(3, 2)[:, None]
    distribution = _build_distribution(estimates, perturbed[..., 0], perturbed[..., 1])
    log_likelihoods = distribution.compute_log_likelihood(sqrt_totals)
    return np.asarray((log_likelihoods[:2] - log_likelihoods[2]).T / _FINITE_DIFFERENCE_STEP)


@jit_compile
def _run_mlp(features: Floats, hidden_weights: Floats, output_weights: Floats) -> Floats:
    """Return the outputs with shape (2, days).

    Explicit loops replace matrix products, whose rounding would depend on the number of days.
    """
    unit_count = hidden_weights.shape[1]
    outputs = np.empty((2, len(features)), np.float32)
    preactivations = np.empty(unit_count, np.float32)
    for day in range(len(features)):
        for unit in range(unit_count):
            preactivations[unit] = hidden_weights[-1, unit]
        for column in range(features.shape[1]):
            value = features[day, column]
            for unit in range(unit_count):
                preactivations[unit] += value * hidden_weights[column, unit]
        correction, log_spread = output_weights[-1, 0], output_weights[-1, 1]
        for unit in range(unit_count):
            activation = preactivations[unit] * (preactivations[unit] > 0)  # ReLU that keeps NaN
            correction += activation * output_weights[unit, 0]
            log_spread += activation * output_weights[unit, 1]
        outputs[0, day], outputs[1, day] = correction, log_spread
    return outputs
