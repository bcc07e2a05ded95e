"""The predictors and time shifts of a Wavix MLP. This module does not import torch."""

from collections.abc import Collection, Mapping

import numpy as np

from analytics.core.arrays import Ints
from analytics.core.predictor import Predictor
from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.core.variables import get_variable
from analytics.forecasting.base import Weights, decode_predictor_keys

WAVIX = "wavix"
BLOCK_STEPS = 2048  # the joint imputation solves this many steps at once
MARGIN_STEPS = 320  # and reads this many more on each side
_DEFAULT_SHIFT_OFFSETS = np.array([-8, -4, -2, -1, 0, 1, 2, 4, 8])  # from the predictor's best lag
_MAX_LAG_STEPS = 24


def select_input_lags(target: Key, predictor: Predictor, settings: Settings, is_live: bool) -> Ints:
    """Return the shifts at which `predictor` is read, in steps of `target`.

    Positive shifts read the past. In live mode, negative ones are replaced with 0.
    """
    lag = np.clip(predictor.lag, -_MAX_LAG_STEPS, _MAX_LAG_STEPS)
    configured_shifts = get_configured_inputs(target, settings)
    shifts = np.array(configured_shifts.get(predictor.key, _DEFAULT_SHIFT_OFFSETS + lag))
    return np.unique(shifts.clip(0) if is_live else shifts)


def list_predictor_weights(fits: Mapping[str, Weights]) -> list[tuple[Predictor, float]]:
    """Return the predictors of a series' Wavix fit, if any, with importances that sum to 1."""
    weights = fits.get(WAVIX)
    if not weights:
        return []
    return [
        (Predictor(key, lag, correlation), importance)
        for key, lag, correlation, importance in zip(
            decode_predictor_keys(weights),
            weights["lags"].tolist(),
            weights["correlations"].tolist(),
            weights["predictor_weights"].tolist(),
            strict=True,
        )
    ]


def get_configured_inputs(target: Key, settings: Settings) -> dict[Key, list[int]]:
    """Return the shifts of each input that `settings.waves` lists for `target`."""
    return {
        Key(input_config.station, get_variable(input_config.variable).name): input_config.shifts
        for config in settings.waves
        if Key(config.station, get_variable(config.variable).name) == target
        for input_config in config.inputs
    }


def describe_unused_inputs(settings: Settings, network: Collection[Key]) -> list[str]:
    """Return a message for each entry of `settings.waves` that is no wave series of `network`."""
    messages = []
    for config in settings.waves:
        variable = get_variable(config.variable)
        if variable.profile != "waves" or Key(config.station, variable.name) not in network:
            messages.append(
                f"The inputs set for {config.station} {variable.label} are not used: "
                "no such wave series."
            )
    return messages
