"""The horizontal estimator, which forecasts a value from the same time on earlier days.

Each hour of the day has an ensemble of a support vector regressor (SVR) and several Elman modules,
initialised by particle swarm optimisation and combined by AdaBoost. The ensemble predicts the
residual of the series' autoregression on daily changes, divided by its recent error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from analytics.core.arrays import Floats, Ints
from analytics.core.settings import Settings
from analytics.forecasting.base import EstimatorInput, Forecast, Weights
from analytics.forecasting.temporal import adaboost, autoregression, svr
from analytics.forecasting.temporal.lags import (
    LagIndexer,
    compute_decay_weights,
    compute_time_of_day,
    count_steps_per_day,
)
from analytics.forecasting.temporal.particle_swarm import run_particle_swarm
from analytics.forecasting.temporal.recurrent import Elman, optimise_parameters
from analytics.forecasting.temporal.wavelet import smooth_width
from analytics.forecasting.temporal.weight_sharing import (
    SharedFitMember,
    compute_normalised_targets,
    fit_shared_weights,
)
from analytics.numerics.torch_utils import to_array, to_tensor, use_single_thread

AUTOREGRESSION_DAYS = 9
INPUT_DAYS = 5
RECENT_ERROR_WEIGHTS = compute_decay_weights(INPUT_DAYS, half_life=1.5)
ELMAN = Elman(feature_count=4, unit_count=4)
MODULE_COUNT = 3
MIN_EXAMPLES_PER_HOUR = 384
MAX_EXAMPLES_PER_HOUR = 2048
PARTICLE_COUNT = 8
SEARCH_ROUNDS = 10
SEARCH_EXAMPLE_COUNT = 128
TRAINING_STEPS = 24
LEARNING_RATE = 0.2
WEIGHT_DECAY = 16  # divided by the number of examples
SUPPORT_VECTOR_COUNT = 24
SVR_LOG_BOUNDS = np.log([[0.03, 0.01, 0.02], [3, 1, 0.5]])  # lower and upper C, gamma, epsilon
# In the order of the fields of `SupportVectorRegressor`:
_SVR_KEYS = ("support_vectors", "hyperparameters", "coefficients")


class HorizontalExamples(NamedTuple):
    """The inputs for each row. Its forecast is `baseline + scale * output`."""

    inputs: Floats  # (rows, days, features)
    hours: Ints  # the index of the row's ensemble
    baseline: Floats  # yesterday's value plus the autoregressive term
    scale: Floats  # the recent error of `baseline`


def fit(
    records: Sequence[EstimatorInput], previous: Sequence[Weights | None], settings: Settings
) -> list[Weights | None]:
    """Fit an autoregression for each series, and the ensembles for each variable and step."""
    return fit_shared_weights(records, previous, _fit_series, _fit_group)


def transfer_weights(
    record: EstimatorInput, pretrained: Weights, settings: Settings
) -> Weights | None:
    """Fit the series' autoregression, and take the ensembles from `pretrained`."""
    series_weights = _fit_series(record)
    return pretrained | series_weights if series_weights else None


def predict(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Forecast]:
    """Forecast each row from values that are at least a day older."""
    with use_single_thread():
        return [_predict_record(*pair) for pair in zip(weights, records, strict=True)]


def _predict_record(weights: Weights, record: EstimatorInput) -> Forecast:
    indexer = LagIndexer.from_record(record)
    inputs, hours, baseline, scale = _build_examples(weights, record, indexer)
    rows = record.prediction_indices
    inputs, hours = inputs[rows], hours[rows]
    # Group the rows by hour, padded with zeros, so that all ensembles run as one batch.
    row_counts = np.bincount(hours, minlength=_count_ensembles(record))
    index_in_hour = np.empty_like(hours)
    index_in_hour[np.argsort(hours, kind="stable")] = np.concatenate(
        [np.arange(count) for count in row_counts]
    )
    inputs_by_hour = np.zeros((len(row_counts), row_counts.max(), *inputs.shape[1:]), np.float32)
    inputs_by_hour[hours, index_in_hour] = inputs

    batch = to_tensor(inputs_by_hour)
    regressor = svr.SupportVectorRegressor(*(to_tensor(weights[name]) for name in _SVR_KEYS))
    sequences = _to_time_major(batch)
    learner_outputs = [
        regressor(_select_svr_features(batch)),
        *(ELMAN(parameters, sequences) for parameters in to_tensor(weights["net_parameters"])),
    ]
    learner_weights = to_tensor(weights["learner_weights"])
    outputs = (torch.stack(learner_outputs) * learner_weights[..., None]).sum(dim=0)
    centre = np.full(len(baseline), np.nan)
    centre[rows] = baseline[rows] + scale[rows] * to_array(outputs)[hours, index_in_hour]
    return Forecast(centre, smooth_width(indexer, scale))


def _count_ensembles(record: EstimatorInput) -> int:
    """Return 24, or the number of steps per day if the step is longer than an hour."""
    return min(24, count_steps_per_day(record.step))


def _build_lagged_changes(record: EstimatorInput, indexer: LagIndexer) -> tuple[Floats, Floats]:
    """Return yesterday's value (rows,) and the daily changes before it (rows, days)."""
    daily_lags = indexer.build_daily_lags(record.values, AUTOREGRESSION_DAYS + 1)
    return daily_lags[:, -1], np.diff(daily_lags)


def _build_examples(
    series_weights: Weights, record: EstimatorInput, indexer: LagIndexer
) -> HorizontalExamples:
    yesterday, lagged_changes = _build_lagged_changes(record, indexer)
    predicted_changes, standard_errors = autoregression.predict_autoregression(
        series_weights, lagged_changes
    )
    baseline = yesterday + predicted_changes
    error_scale = series_weights["error_scale"]
    residuals = np.where(record.is_valid, record.values - baseline, np.nan)
    lagged_residuals = indexer.build_daily_lags(residuals, INPUT_DAYS)
    lagged_errors = np.where(np.isnan(lagged_residuals), error_scale, np.abs(lagged_residuals))
    scale = 0.8 * lagged_errors @ RECENT_ERROR_WEIGHTS + 0.2 * error_scale + standard_errors
    # The last feature stays 1, for the biases.
    inputs = np.ones((len(baseline), INPUT_DAYS, ELMAN.feature_count), np.float32)
    inputs[..., 0] = np.arcsinh(lagged_residuals / scale[:, None])
    inputs[..., 1] = np.arcsinh(lagged_changes[:, -INPUT_DAYS:] / scale[:, None])
    inputs[..., 2] = np.log(scale / error_scale)[:, None]
    inputs[np.isnan(inputs)] = 0
    hours = (compute_time_of_day(record.times) * _count_ensembles(record)).astype(int)
    return HorizontalExamples(inputs, hours, baseline, scale)


def _select_svr_features(inputs: Tensor) -> Tensor:
    """Return the residuals and changes of the last three days, and the scale: (..., 7)."""
    return torch.cat([inputs[..., -3:, :2].flatten(-2), inputs[..., -1, 2:3]], dim=-1)


def _to_time_major(inputs: Tensor) -> Tensor:
    """Permute (hours, rows, days, features) to (days, hours, features, rows)."""
    return inputs.permute(2, 0, 3, 1).contiguous()


def _fit_series(record: EstimatorInput) -> Weights | None:
    yesterday, lagged_changes = _build_lagged_changes(record, LagIndexer.from_record(record))
    return autoregression.fit_autoregression(
        lagged_changes,
        record.values - yesterday,
        record.is_valid,
        record.error_floor,
        correlated_row_count=count_steps_per_day(record.step),
    )


def _fit_group(group: Sequence[SharedFitMember], rng: np.random.Generator) -> Weights:
    """Fit each hour's ensemble by boosting: first the SVR, then each Elman module."""
    pooled_inputs, pooled_targets, hours = _sample_examples(group, rng)
    rows = _select_rows_by_hour(hours, _count_ensembles(group[0].estimator_input), rng)
    inputs = to_tensor(pooled_inputs[rows])
    targets = to_tensor(pooled_targets[rows])

    support, hyperparameters = _search_svr_hyperparameters(
        _select_svr_features(to_tensor(pooled_inputs)), to_tensor(pooled_targets), rng
    )
    svr_features = _select_svr_features(inputs)
    regressor = svr.fit_svr(svr_features, targets, support, hyperparameters)
    learner_weight, sample_weights = adaboost.run_boosting_round(
        regressor(svr_features) - targets, adaboost.build_uniform_sample_weights(targets)
    )
    learner_weights = [learner_weight]

    sequences = _to_time_major(inputs)
    module_parameters = []
    for initial_parameters in _search_initial_parameters(sequences, targets, rng).unbind(dim=1):
        parameters = _train_modules(initial_parameters, sequences, targets, sample_weights)
        learner_weight, sample_weights = adaboost.run_boosting_round(
            ELMAN(parameters, sequences) - targets, sample_weights
        )
        module_parameters.append(parameters)
        learner_weights.append(learner_weight)
    tensors = dict(zip(_SVR_KEYS, regressor, strict=True)) | {
        "net_parameters": torch.stack(module_parameters),
        "learner_weights": adaboost.normalise_learner_weights(learner_weights),
    }
    return {name: to_array(tensor) for name, tensor in tensors.items()}


def _train_modules(
    initial_parameters: Tensor, sequences: Tensor, targets: Tensor, sample_weights: Tensor
) -> Tensor:
    """Train one Elman module for each hour, and return its parameters: (hours, parameters)."""

    def compute_loss(parameters: Tensor) -> Tensor:
        errors = _compute_smooth_l1(ELMAN(parameters, sequences), targets)
        return (sample_weights * errors).sum(dim=1)

    weight_decay = WEIGHT_DECAY / targets.shape[1]
    return optimise_parameters(
        initial_parameters, compute_loss, TRAINING_STEPS, LEARNING_RATE, weight_decay
    )


def _sample_examples(
    group: Sequence[SharedFitMember], rng: np.random.Generator
) -> tuple[Floats, Floats, Ints]:
    """Return the inputs, targets and hours of a bounded sample, ordered by series and time."""
    samples = []
    for record, series_weights, _ in group:
        inputs, hours, baseline, scale = _build_examples(
            series_weights, record, LagIndexer.from_record(record)
        )
        targets = compute_normalised_targets(record, baseline, scale)
        max_row_count = _count_ensembles(record) * MAX_EXAMPLES_PER_HOUR // len(group) + 1
        rows = np.sort(rng.permutation(np.flatnonzero(np.isfinite(targets)))[:max_row_count])
        samples.append((inputs[rows], targets[rows], hours[rows]))
    inputs, targets, hours = map(np.concatenate, zip(*samples, strict=True))
    return inputs, targets, hours


def _select_rows_by_hour(hours: Ints, hour_count: int, rng: np.random.Generator) -> Ints:
    """Return equally many row indices for each hour: (hour_count, rows).

    An hour with too few rows also gets rows of the nearest hours.
    """
    order = rng.permutation(len(hours))
    offsets = (hours[order] - np.arange(hour_count)[:, None]) % hour_count
    circular_distances = np.minimum(offsets, hour_count - offsets).astype(np.int8)
    row_count = max(len(hours) // hour_count, MIN_EXAMPLES_PER_HOUR)
    return order[np.argsort(circular_distances, axis=1, kind="stable")[:, :row_count]]


def _compute_smooth_l1(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return the absolute errors, smoothed near zero."""
    return ((outputs - targets) ** 2 + 0.25).sqrt()


def _search_svr_hyperparameters(
    features: Tensor, targets: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return random support vectors, and the hyperparameters with the least validation error."""
    row_count = len(features)
    # Long blocks alternate between the two sets, because adjacent rows have correlated errors.
    block_count = 2 * (row_count // 2000 + 1)
    is_training = np.arange(row_count) * block_count // row_count % 2 == 1
    training_rows = autoregression.subsample_evenly(
        np.flatnonzero(is_training), MIN_EXAMPLES_PER_HOUR
    )
    validation_rows = autoregression.subsample_evenly(
        np.flatnonzero(~is_training), 2 * MIN_EXAMPLES_PER_HOUR
    )
    support = features[rng.permutation(row_count)[:SUPPORT_VECTOR_COUNT]]

    def decode_hyperparameters(positions: Floats) -> Tensor:
        log_range = np.ptp(SVR_LOG_BOUNDS, axis=0)
        return to_tensor(np.exp(SVR_LOG_BOUNDS[0] + (positions + 1) / 2 * log_range))

    def compute_cost(positions: Floats) -> Floats:
        hyperparameters = decode_hyperparameters(positions[0])
        regressors = svr.fit_svr(
            features[training_rows], targets[training_rows], support, hyperparameters
        )
        errors = _compute_smooth_l1(regressors(features[validation_rows]), targets[validation_rows])
        return to_array(errors.mean(dim=1))[None]

    positions = run_particle_swarm(compute_cost, (1, PARTICLE_COUNT, 3), SEARCH_ROUNDS // 2, rng)
    return support, decode_hyperparameters(positions[0, :1])


def _search_initial_parameters(
    sequences: Tensor, targets: Tensor, rng: np.random.Generator
) -> Tensor:
    """Return the best particles of each hour's swarm: (hours, MODULE_COUNT, parameters)."""
    shape = (len(targets), PARTICLE_COUNT, ELMAN.parameter_count)
    sequences = sequences[..., :SEARCH_EXAMPLE_COUNT].repeat_interleave(PARTICLE_COUNT, dim=1)
    targets = targets[:, None, :SEARCH_EXAMPLE_COUNT]

    def compute_cost(positions: Floats) -> Floats:
        outputs = ELMAN(to_tensor(positions).flatten(0, 1), sequences).unflatten(0, shape[:2])
        return to_array(_compute_smooth_l1(outputs, targets).mean(dim=2))

    return to_tensor(run_particle_swarm(compute_cost, shape, SEARCH_ROUNDS, rng)[:, :MODULE_COUNT])
