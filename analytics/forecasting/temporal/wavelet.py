"""Causal wavelet smoothing: no result depends on later rows."""

from functools import cache

import numpy as np
import pywt

from analytics.core.arrays import Floats
from analytics.forecasting.temporal.lags import LagIndexer, backfill_windows

WAVELET = "bior2.2"
SMOOTHING_WINDOW_ROWS = 12


@cache
def build_smoothing_matrix(length: int) -> Floats:
    """Return the matrix M for which `window @ M` removes the first-level detail coefficients.

    The transform is linear, so one (length, length) matrix smooths all windows of a series.
    """
    approximation, _ = pywt.dwt(np.eye(length), WAVELET, mode="symmetric")
    return pywt.idwt(approximation, None, WAVELET, mode="symmetric")[:, :length]


def smooth_width(indexer: LagIndexer, width: Floats) -> Floats:
    """Replace each width with the last element of its smoothed trailing window.

    The logarithm is smoothed, so that the result is positive.
    """
    windows = backfill_windows(indexer.build_windows(np.log(width), SMOOTHING_WINDOW_ROWS))
    return np.exp(windows @ build_smoothing_matrix(SMOOTHING_WINDOW_ROWS)[:, -1])
