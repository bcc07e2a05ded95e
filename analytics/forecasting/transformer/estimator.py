"""The transformer as an `ImputingEstimator`: it predicts each value with that value masked."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.series import Key
from analytics.core.settings import Settings, TransformerConfig
from analytics.forecasting.base import EstimatorInput, Forecast, Weights, find_imputable_gaps
from analytics.forecasting.calibration import build_fixed_calibration
from analytics.forecasting.transformer.module import STORED_WEIGHT_KEYS, TransformerBiLstm
from analytics.forecasting.transformer.preprocessing import PAPER_THRESHOLDS, build_training_set
from analytics.forecasting.transformer.sequences import (
    SequenceBuilder,
    fit_input_statistics,
    select_gap_query_rows,
)
from analytics.forecasting.transformer.training import train_shared_module
from analytics.numerics.torch_utils import use_single_thread

MIN_TRAINING_ROWS = 48
_MAX_BATCH_SEQUENCES = 10_000  # bounds the memory of a prediction


def select_predictors(
    target: Key, candidates: Sequence[Key], settings: Settings, network: Collection[Key]
) -> tuple[Sequence[Key], str]:
    """Select the station's other weather variables, then `candidates`. None is required."""
    station_keys = [
        target._replace(variable=variable)
        for variable in PAPER_THRESHOLDS
        if variable != target.variable
    ]
    return [key for key in dict.fromkeys([*station_keys, *candidates]) if key in network], ""


def fit(
    records: Sequence[EstimatorInput], previous: Sequence[Weights | None], settings: Settings
) -> list[Weights | None]:
    """Train one module for each variable, which all series of that variable share."""
    builders_by_variable = defaultdict(list)
    for record in sorted(records, key=lambda record: record.key):
        if builder := _prepare_training_sequences(record, settings):
            builders_by_variable[record.key.variable].append(builder)
    weights_by_key: dict[Key, Weights] = {}
    with use_single_thread():
        for variable, builders in builders_by_variable.items():
            config = settings.buoys.nets.get(variable, TransformerConfig())
            module_weights = train_shared_module(builders, config).to_weights()
            for builder in builders:
                weights_by_key[builder.record.key] = _build_series_weights(
                    builder, module_weights, settings
                )
    return [weights_by_key.get(record.key) for record in records]


def transfer_weights(
    record: EstimatorInput, pretrained: Weights, settings: Settings
) -> Weights | None:
    """Fit the series' input statistics, and take the module from `pretrained`."""
    builder = _prepare_training_sequences(record, settings)
    module_weights = {name: pretrained[name] for name in STORED_WEIGHT_KEYS}
    with use_single_thread():
        return _build_series_weights(builder, module_weights, settings) if builder else None


def predict(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Forecast]:
    """Predict each row from the rows around it; in live mode, from those before it."""
    with use_single_thread():
        return [_predict_record(*pair) for pair in zip(weights, records, strict=True)]


def impute_gaps(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Floats]:
    """Return values for each record's imputable gaps; NaN in other rows."""
    with use_single_thread():
        return [_impute_record(*pair) for pair in zip(weights, records, strict=True)]


def _prepare_training_sequences(
    record: EstimatorInput, settings: Settings
) -> SequenceBuilder | None:
    """Return the builder for the cleaned record, or None if it has too few valid rows."""
    if record.is_valid.sum() < MIN_TRAINING_ROWS:
        return None
    cleaned = build_training_set(record, settings.buoys.cleaning)
    if cleaned.is_valid.sum() < MIN_TRAINING_ROWS:
        return None
    return SequenceBuilder.from_record(cleaned, fit_input_statistics(cleaned))


def _build_series_weights(
    builder: SequenceBuilder, module_weights: Weights, settings: Settings
) -> Weights:
    weights = builder.input_statistics | module_weights
    if settings.buoys.sigmas:
        weights |= _fit_k_sigma_band(weights, builder.record, settings.buoys.sigmas)
    return weights


def _fit_k_sigma_band(weights: Weights, record: EstimatorInput, sigma_count: float) -> Weights:
    """Fit the paper's equation 25: prediction + mean error +- `sigma_count` deviations."""
    training_rows = replace(record, is_valid=record.is_readable, prediction_mask=record.is_valid)
    errors = record.wrap_difference(record.values - _predict_record(weights, training_rows).centre)
    return build_fixed_calibration(sigma_count) | {
        "bias": np.array(np.nanmean(errors)),
        "sigma": np.array(np.nanstd(errors) + 1e-9),
    }


def _predict_record(weights: Weights, record: EstimatorInput) -> Forecast:
    module = TransformerBiLstm.from_weights(weights)
    builder = SequenceBuilder.from_record(record, weights)
    context_rows = module.config.context
    query_token = builder.count_leading_tokens(context_rows)
    centre, spread = np.full((2, len(record.times)), np.nan)
    prediction_rows = record.prediction_indices
    for start in range(0, len(prediction_rows), _MAX_BATCH_SEQUENCES):
        rows = prediction_rows[start : start + _MAX_BATCH_SEQUENCES]
        sequences = builder.build_sequences(rows, rows + 1, rows[:, None], context_rows)
        outputs = module.predict(sequences.inputs)[:, [query_token]]
        centre[rows] = sequences.decode_outputs(outputs)[:, 0]
        spread[rows] = sequences.scale[:, 0]
    if "sigma" in weights:
        centre = centre + weights["bias"]
        spread = np.full(len(centre), weights["sigma"])
    return Forecast(record.unwrap_estimates(centre), np.where(np.isfinite(centre), spread, np.nan))


def _impute_record(weights: Weights, record: EstimatorInput) -> Floats:
    """Predict the query rows of each gap, and interpolate linearly between them."""
    module = TransformerBiLstm.from_weights(weights)
    builder = SequenceBuilder.from_record(record, weights)
    context_rows = 2 * module.config.context
    starts, stops = find_imputable_gaps(record)
    imputed_values = np.full(len(record.times), np.nan)
    for first_gap in range(0, len(starts), _MAX_BATCH_SEQUENCES):
        batch = slice(first_gap, first_gap + _MAX_BATCH_SEQUENCES)
        query_rows = select_gap_query_rows(starts[batch], stops[batch])
        sequences = builder.build_sequences(starts[batch], stops[batch], query_rows, context_rows)
        outputs = module.predict(sequences.inputs)[:, context_rows:-context_rows]
        for rows, values in zip(query_rows, sequences.decode_outputs(outputs), strict=True):
            gap_rows = np.arange(rows[0], rows[-1] + 1)
            imputed_values[gap_rows] = np.interp(gap_rows, rows, values)
    return imputed_values
