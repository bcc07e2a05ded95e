"""A series that helps to estimate another one, and the search for its lag."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy  # imports its submodules on first use; assessing with a saved model needs none

from analytics.core.arrays import Floats
from analytics.core.schema import Stored
from analytics.core.series import Key
from analytics.numerics import rolling

MAX_LAG_ROWS = 96
MIN_OVERLAP_ROWS = 150  # rows in which both series have values

_CHANGE_SPAN_ROWS = 4  # changes are measured over this many rows
_CHANGE_CLIP_QUANTILE = 0.97  # larger changes are clipped, so that faults do not dominate
_MAX_LAG_PENALTY = 0.3  # fraction by which the correlation at MAX_LAG_ROWS is discounted
_MIN_CORRELATION = 0.05
_MIN_Z_SCORE = 7  # of the correlation, whose standard error is 1 / sqrt(rows)


@dataclass(frozen=True)
class Predictor:
    key: Annotated[Key, Stored("key")]
    lag: Annotated[int, Stored("lag")]  # rows of the target by which the predictor leads it
    correlation: Annotated[float, Stored("correlation")]  # of their changes, at that lag


def find_best_lag(key: Key, target: Floats, source: Floats) -> Predictor | None:
    """Find the lag at which the changes of `source`, the series `key`, best match `target`'s.

    Both arrays have the target's rows. Return None if the cross-correlation is not significant.
    """
    target_changes = _compute_clipped_changes(target)
    source_changes = _compute_clipped_changes(source)
    is_shared = np.isfinite(target_changes) & np.isfinite(source_changes)
    if is_shared.sum() < MIN_OVERLAP_ROWS:
        return None
    target_changes = np.where(is_shared, target_changes, 0)
    source_changes = np.where(is_shared, source_changes, 0)
    norm = np.sqrt((target_changes @ target_changes) * (source_changes @ source_changes))
    if not norm:
        return None
    fft = scipy.fft
    fft_length = fft.next_fast_len(len(target_changes) + MAX_LAG_ROWS, real=True)
    lags = np.arange(-MAX_LAG_ROWS, MAX_LAG_ROWS + 1)
    spectrum = fft.rfft(target_changes, fft_length) * fft.rfft(source_changes, fft_length).conj()
    correlations = fft.irfft(spectrum, fft_length)[lags] / norm
    # A periodic series has nearly equal peaks, of which the shortest lag is the physical one.
    discounts = 1 - _MAX_LAG_PENALTY * np.abs(lags) / MAX_LAG_ROWS
    best = int(np.argmax(np.abs(correlations) * discounts))
    if abs(correlations[best]) < max(_MIN_CORRELATION, _MIN_Z_SCORE / np.sqrt(is_shared.sum())):
        return None
    return Predictor(key, int(lags[best]), float(correlations[best]))


def _compute_clipped_changes(values: Floats) -> Floats:
    changes = values - rolling.shift_values(values, _CHANGE_SPAN_ROWS)
    magnitudes = np.abs(changes[np.isfinite(changes)])
    limit = np.quantile(magnitudes, _CHANGE_CLIP_QUANTILE) if len(magnitudes) else 0
    return changes.clip(-limit, limit)
