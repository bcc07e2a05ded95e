"""Rolling-window statistics. A row's window extends `before` rows back and `after` rows ahead.

The statistics skip NaN, and are NaN for an empty window. A negative `after` ends the window before
its row.
"""

import numpy as np
from numba import njit

from analytics.core.arrays import Floats, Ints, Mask

jit_compile = njit(cache=True, nogil=True, error_model="numpy")

_LANE_COUNT = 32  # with fewer, the compiler unrolls their loop and no longer vectorises it


@jit_compile
def compute_rolling_quantile(values: Floats, before: int, after: int, quantile: float) -> Floats:
    """Return the linearly interpolated `quantile` of each window.

    The series is split into lanes, whose sorted windows are updated together with SIMD
    instructions.
    """
    width = before + after + 1
    lane_length = (len(values) + _LANE_COUNT - 1) // _LANE_COUNT
    padded = np.full(lane_length * _LANE_COUNT + width + before + 1, np.inf)  # infinity sorts last
    for row, value in enumerate(values):
        padded[row + before + 1] = value if np.isfinite(value) else np.inf
    result = np.empty((_LANE_COUNT, lane_length))
    counts = np.zeros(_LANE_COUNT, np.int64)
    sorted_windows = np.full((width + 1, _LANE_COUNT), np.inf)
    leaving, entering, previous_values = (
        np.empty(_LANE_COUNT),
        np.empty(_LANE_COUNT),
        np.empty(_LANE_COUNT),
    )
    for row in range(1 - width, lane_length):
        for lane in range(_LANE_COUNT):
            entering[lane] = padded[np.uint64(lane * lane_length + row + width)]
            leaving[lane] = padded[np.uint64(lane * lane_length + row)] if row > 0 else np.inf
        for lane in range(_LANE_COUNT):
            counts[lane] += (entering[lane] < np.inf) - (leaving[lane] < np.inf)
            previous_values[lane] = -np.inf
        for slot in range(width):  # removes one value and inserts one, without branching
            for lane in range(_LANE_COUNT):
                current, following = sorted_windows[slot, lane], sorted_windows[slot + 1, lane]
                inserted, previous = entering[lane], previous_values[lane]
                current = current if current < leaving[lane] else following
                smaller = current if current < inserted else inserted
                sorted_windows[slot, lane] = smaller if smaller > previous else previous
                previous_values[lane] = current
        for lane in range(_LANE_COUNT if row >= 0 else 0):
            last_rank = np.uint64(max(counts[lane] - 1, 0))
            rank = np.uint64(quantile * last_rank)
            low, high = (
                sorted_windows[rank, lane],
                sorted_windows[min(rank + np.uint64(1), last_rank), lane],
            )
            result[lane, row] = low + (quantile * last_rank - rank) * (high - low)  # NaN if empty
    return result.ravel()[: len(values)]


def compute_rolling_median(values: Floats, before: int, after: int) -> Floats:
    """Return the median of each window. A window of over 100 rows is subsampled, for speed."""
    stride = (before + after) // 100 * 2 + 1
    if stride == 1:
        return compute_rolling_quantile(np.ascontiguousarray(values), before, after, 0.5)
    result = np.empty(len(values))
    for phase in range(stride):
        subsample = np.ascontiguousarray(values[phase::stride])
        result[phase::stride] = compute_rolling_quantile(
            subsample, before // stride, after // stride, 0.5
        )
    return result


@jit_compile
def compute_rolling_sum(values: Floats, before: int, after: int) -> tuple[Floats, Floats]:
    """Return the sum and the number of the values in each window."""
    row_count = len(values)
    window_sum, window_count = 0.0, 0
    sums, counts = np.zeros(row_count), np.zeros(row_count)
    for row in range(min(-after, 0), row_count):
        leaving, entering = row - before - 1, row + after
        if leaving >= 0 and not np.isnan(values[leaving]):
            window_count -= 1
            window_sum = window_sum - values[leaving] if window_count else 0.0
        if 0 <= entering < row_count and not np.isnan(values[entering]):
            window_count += 1
            window_sum += values[entering]
        if row >= 0:
            sums[row], counts[row] = window_sum, window_count
    return sums, counts


@jit_compile
def compute_rolling_mean(values: Floats, before: int, after: int) -> Floats:
    """Return the mean of each window."""
    sums, counts = compute_rolling_sum(values, before, after)
    return sums / counts


@jit_compile
def compute_rolling_argmax(values: Floats, before: int) -> Ints:
    """Return the row of the maximum in the window ending at each row; itself if all are NaN."""
    result = np.arange(len(values))
    queue = np.empty(len(values), np.int64)
    head = tail = 0
    for row in range(len(values)):
        if not np.isnan(values[row]):
            while tail > head and values[queue[tail - 1]] <= values[row]:
                tail -= 1
            queue[tail] = row
            tail += 1
        if tail > head and queue[head] < row - before:
            head += 1
        if tail > head:
            result[row] = queue[head]
    return result


@jit_compile
def count_rows_since(mask: Mask, limit: int) -> Ints:
    """Return the distance back to the last true row (0 on a true row), at most `limit`."""
    result = np.empty(len(mask), np.int64)
    distance = limit
    for row in range(len(mask)):
        distance = 0 if mask[row] else min(distance + 1, limit)
        result[row] = distance
    return result


def count_rows_until(mask: Mask, limit: int) -> Ints:
    """Return the distance to the next true row (0 on a true row), at most `limit`."""
    return count_rows_since(mask[::-1].copy(), limit)[::-1]


def dilate_mask(mask: Mask, before: int, after: int) -> Mask:
    """Mark each row whose window contains a true row."""
    return compute_rolling_sum(mask.astype(float), before, after)[0] > 0


def grow_from_seeds(seeds: Mask, barriers: Mask, is_live: bool, max_rows: int) -> Mask:
    """Mark the rows that a seed reaches within `max_rows` without crossing one of `barriers`.

    In live mode, seeds grow only forwards.
    """
    follows_seed = count_rows_since(seeds, max_rows) < count_rows_since(barriers, max_rows)
    if is_live:
        return follows_seed
    return follows_seed | (count_rows_until(seeds, max_rows) < count_rows_until(barriers, max_rows))


@jit_compile
def find_previous_values(values: Floats, limit: int) -> tuple[Floats, Ints]:
    """Return the last non-NaN value before each row (NaN beyond `limit` rows) and its distance."""
    result = np.full(len(values), np.nan)
    distances = np.empty(len(values), np.int64)
    last_row = -limit - 1
    for row in range(len(values)):
        distances[row] = min(row - last_row, limit)
        if row - last_row <= limit:
            result[row] = values[last_row]
        if not np.isnan(values[row]):
            last_row = row
    return result, distances


def shift_values(values: Floats, rows: int) -> Floats:
    """Return the value `rows` rows earlier (later if negative), padded with NaN."""
    result = np.full(len(values), np.nan)
    if rows >= 0:
        result[rows:] = values[: max(len(values) - rows, 0)]
    else:
        result[:rows] = values[-rows:]
    return result
