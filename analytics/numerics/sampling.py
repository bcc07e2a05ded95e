"""Reproducible sampling: a bounded sample of a history for fitting, and seeded generators."""

import json
import operator
import zlib
from collections.abc import Sequence

import numpy as np

from analytics.core.series import Key, Series
from analytics.core.timeline import estimate_sampling_step

MAX_SAMPLE_VALUES = 40_000  # of one series
_BLOCK_STEPS = 4_111  # odd, so that the sampled blocks fall in different seasons


def subsample_history(history: Sequence[Series]) -> list[Series]:
    """Keep every 2nd, 4th, ... time block of long series. The blocks are aligned across series."""
    long_series = [series for series in history if len(series.times) > MAX_SAMPLE_VALUES]
    if not long_series:
        return list(history)
    block_length = _BLOCK_STEPS * min(
        estimate_sampling_step(series.times) for series in long_series
    )
    # The 99th percentile ignores stray future timestamps.
    end = max(series.times[len(series.times) * 99 // 100] for series in long_series)
    return [_subsample_series(series, end, block_length) for series in history]


def _subsample_series(series: Series, end: np.datetime64, block_length: np.timedelta64) -> Series:
    block_indices = (end - series.times) // block_length
    stride = 1
    while (
        np.count_nonzero(block_indices % stride == 0) > MAX_SAMPLE_VALUES
        and stride <= block_indices.max()
    ):
        stride *= 2
    return series.select_rows(np.flatnonzero(block_indices % stride == 0)[-MAX_SAMPLE_VALUES:])


def create_seeded_rng(*names: str | int | Key) -> np.random.Generator:
    """Return a generator whose seed depends only on the values of `names`, as canonical JSON."""
    canonical = json.dumps(names, separators=(",", ":"), default=operator.index)
    return np.random.default_rng(zlib.crc32(canonical.encode()))
