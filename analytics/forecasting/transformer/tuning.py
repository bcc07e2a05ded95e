"""Hyperparameter search for the transformer (section 3.2 of the buoy paper), with Optuna."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import optuna

from analytics.core.arrays import Floats
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.settings import Settings, TransformerConfig
from analytics.core.variables import get_variable
from analytics.forecasting.base import EstimatorInput, Weights
from analytics.forecasting.transformer import estimator
from analytics.numerics.sampling import create_seeded_rng
from analytics.simulation.faults.continuous import generate_gap_mask

_TRAINING_FRACTION = 0.75  # of each series; the rows after it are the validation set
_MEAN_GAP_SPACING_ROWS = 60
_SEARCH_SPACE: dict[str, list[float]] = {
    "batch": [64, 128, 256],
    "context": [2, 4, 6, 8],
    "width": [16, 32, 64],
    "heads": [1, 2, 4, 8],
    "encoders": [1, 2],
    "units": [16, 32, 48],
    "layers": [1, 2],
    "dropout": [0, 0.1, 0.2],
    "rate": [0.001, 0.002, 0.005, 0.01],
    "step_size": [2, 4, 6],
    "gamma": [0.2, 0.4, 0.7],
}


def search_config(
    records: Sequence[EstimatorInput],
    settings: Settings,
    trial_count: int,
    progress: ProgressCallback,
) -> TransformerConfig:
    """Return the configuration with the lowest validation loss on `records`, of one variable.

    A trial's loss is the mean ratio of its errors to those of the configuration in `settings`,
    which is returned if no trial has a loss below 1.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    variable = records[0].key.variable
    training_records, validation_records = [], []
    for record in records:
        split_row = int(_TRAINING_FRACTION * len(record.times))
        training_records.append(record.select_rows(slice(split_row)))
        validation_records.append(record.select_rows(slice(split_row, None)))

    def evaluate_config(config: TransformerConfig) -> Floats:
        trial_settings = replace_transformer_config(settings, variable, config)
        fits = estimator.fit(training_records, [], trial_settings)
        return np.array(
            [
                _compute_validation_errors(weights, record)
                for weights, record in zip(fits, validation_records, strict=True)
                if weights
            ]
        )

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=5))
    initial_config = settings.buoys.nets.get(variable, TransformerConfig())
    initial_errors = evaluate_config(initial_config)
    best_config, best_loss = initial_config, 1.0
    trial_numbers = range(trial_count if len(initial_errors) else 0)
    stage = f"Tuning {get_variable(variable).label}"
    for _ in iterate_with_progress(trial_numbers, stage, progress):
        trial = study.ask()
        hyperparameters = {
            name: trial.suggest_categorical(name, choices)
            for name, choices in _SEARCH_SPACE.items()
        }
        config = TransformerConfig.model_validate(initial_config.model_dump() | hyperparameters)
        loss = float(np.mean(evaluate_config(config) / initial_errors))
        study.tell(trial, loss)
        if loss < best_loss:
            best_config, best_loss = config, loss
    return best_config


def replace_transformer_config(
    settings: Settings, variable: str, config: TransformerConfig
) -> Settings:
    """Return a copy of `settings` in which `variable` has the configuration `config`."""
    buoys = settings.buoys.model_copy(update={"nets": settings.buoys.nets | {variable: config}})
    return settings.model_copy(update={"buoys": buoys})


def _compute_validation_errors(weights: Weights, record: EstimatorInput) -> list[float]:
    """Return the mean squared errors on single masked values and in simulated gaps.

    Both include the variance of rounding to the sensor's resolution, so neither is zero.
    """
    rng = create_seeded_rng("tune", record.key)
    is_in_gap = generate_gap_mask(len(record.times), rng, _MEAN_GAP_SPACING_ROWS)
    [forecast] = estimator.predict([weights], [record])
    record_with_gaps = replace(record, is_valid=record.is_valid & ~is_in_gap)
    [imputed_values] = estimator.impute_gaps([weights], [record_with_gaps])
    errors = record.wrap_difference(np.array([forecast.centre, imputed_values]) - record.values)
    return [
        np.nansum(squares) / max(np.isfinite(squares).sum(), 1) + record.error_floor**2 / 3
        for squares in errors[:, record.is_valid] ** 2
    ]
