"""How many rows before and after a row can affect its result: the sum over all stages."""

import numpy as np

from analytics.continuous import features
from analytics.continuous.adaptation import model as adaptation
from analytics.continuous.imputation import kriging
from analytics.continuous.postprocessing import (
    ice,
    jumps,
    level_shifts,
    neighbour_confirmation,
    offset_latch,
    unit_errors,
)
from analytics.continuous.regression import lagged
from analytics.core.durations import DAY
from analytics.core.timeline import MAX_GAP_STEPS
from analytics.detection import flags
from analytics.forecasting.temporal.lags import MAX_LOOKBACK_DAYS, compute_max_lookback
from analytics.forecasting.temporal.wavelet import SMOOTHING_WINDOW_ROWS
from analytics.forecasting.wavix.input_selection import BLOCK_STEPS, MARGIN_STEPS
from analytics.rules import frequent_spikes

DETECTION_ROUNDS = 2  # of estimating, detecting and masking
MAX_PREDICTOR_GAP_ROWS = 240  # the longest gap that is imputed for use as a predictor

_ESTIMATION_ROUNDS = DETECTION_ROUNDS + 2  # two more estimates follow the last detection
_MIN_WARM_UP_ROWS = 1000
_IMPUTATION_ROWS = MAX_PREDICTOR_GAP_ROWS + kriging.HALF_WINDOW_ROWS
_ESTIMATION_ROWS = _IMPUTATION_ROWS + lagged.CONTEXT_ROWS
# The margins add up: completing an excursion reads the flags along it, and later steps read that.
_SERIES_DETECTION_ROWS = (
    max(features.CONTEXT_ROWS, frequent_spikes.CONTEXT_ROWS)
    + flags.CONTEXT_ROWS
    + max(jumps.CONTEXT_ROWS, unit_errors.CONTEXT_ROWS)
    + _IMPUTATION_ROWS
    + offset_latch.MAX_LATCH_ROWS
    + _IMPUTATION_ROWS  # of `normal_behaviour`
)
_DETECTION_ROWS = (
    max(_SERIES_DETECTION_ROWS, ice.CONTEXT_ROWS)
    + _IMPUTATION_ROWS
    + neighbour_confirmation.MAX_CONFIRMED_RUN_ROWS
    + lagged.CONTEXT_ROWS
)
CONTEXT_ROWS = (
    _ESTIMATION_ROUNDS * _ESTIMATION_ROWS
    + DETECTION_ROUNDS * _DETECTION_ROWS
    + _IMPUTATION_ROWS
    + flags.MAX_GROWTH_ROWS  # the tolerance
    + level_shifts.CONTEXT_ROWS
    + max(MAX_GAP_STEPS + kriging.HALF_WINDOW_ROWS, BLOCK_STEPS + MARGIN_STEPS)
)


def compute_context_margin(step: np.timedelta64) -> np.timedelta64:
    """Return the margin that a period needs on each side, for series with this sampling `step`."""
    return CONTEXT_ROWS * step + compute_max_lookback(step)


def compute_adaptation_margin(step: np.timedelta64) -> np.timedelta64:
    """Return the margin that adaptation adds: its bands, its own windows and two more estimates."""
    rows = adaptation.CONTEXT_ROWS + 2 * _ESTIMATION_ROWS + MAX_GAP_STEPS + kriging.HALF_WINDOW_ROWS
    return rows * step + compute_max_lookback(step)


def compute_warm_up(step: np.timedelta64) -> np.timedelta64:
    """Return the history that live mode reads. Older values rarely change a result."""
    return max(_MIN_WARM_UP_ROWS * step, MAX_LOOKBACK_DAYS * DAY + SMOOTHING_WINDOW_ROWS * step)
