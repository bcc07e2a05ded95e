"""Matched filters for offsets and drifts. Each row gets the features of the best match over it.

An offset is two jumps that cancel, with the residual displaced between them. A drift is a ramp that
one jump undoes. A score is a log-likelihood ratio under Student's t errors. An edge is a row with a
significant jump.
"""

import numpy as np

from analytics.continuous.differences import DifferencedSignal
from analytics.core.arrays import Floats, Ints
from analytics.numerics import rolling
from analytics.numerics.rolling import jit_compile
from analytics.simulation.faults.continuous import STEP_FAULT_ROWS

MAX_SEGMENT_ROWS = 400  # the longest offset or drift
_MIN_EDGE_SCORE = 2.5  # of a jump that may start or end a fault, in units of its scale
_RAMP_LENGTHS = np.unique(np.geomspace(10, MAX_SEGMENT_ROWS, 22).astype(np.int64))
FEATURE_NAMES = (
    "offset_score", "offset_regret", "offset_length", "offset_size", "offset_mismatch",
    "offset_shift", "offset_min_edge_score", "offset_persistence",
    "drift_score", "drift_gain", "drift_length", "drift_size", "drift_end_score",
    "drift_pair_score", "drift_position", "drift_displacement", "drift_expected_size",
    "step_score", "step_ramp_ratio", "step_pair_ratio", "step_size",
)  # fmt: skip


def compute_matched_filter_features(signal: DifferencedSignal, change_scale: float) -> list[Floats]:
    """Return the columns FEATURE_NAMES for the residual `signal`."""
    scores = np.nan_to_num(signal.jump_scores)
    smoothed = rolling.compute_rolling_median(signal.values, 2, 2)
    level_before = rolling.compute_rolling_median(signal.values, 6, -1)
    level_after = rolling.compute_rolling_median(signal.values, 0, 5)
    level_before = np.where(np.isnan(level_before), signal.values - signal.jumps, level_before)
    edges = np.flatnonzero(np.abs(scores) > _MIN_EDGE_SCORE)
    sums = np.r_[0, np.nancumsum(smoothed)]
    counts = np.r_[0, np.cumsum(np.isfinite(smoothed))]
    level_changes = level_after - level_before
    offset_features, best_pair_scores = _compute_offset_features(
        edges,
        signal.jumps,
        signal.jump_scales,
        level_changes,
        sums,
        counts,
        signal.rms_change_by_lag,
        change_scale,
    )
    drift_features = _compute_drift_features(
        edges,
        scores,
        level_changes,
        level_after,
        best_pair_scores,
        smoothed,
        signal.rms_change_by_lag,
        change_scale,
    )
    return [*offset_features, *drift_features]


@jit_compile
def _compute_t_loss(z_score: float) -> float:
    """Return the negative log-likelihood of Student's t with 5 degrees of freedom, up to a
    constant.
    """
    return float(3 * np.log1p(z_score * z_score / 5))


@jit_compile
def _compute_range_mean(sums: Floats, counts: Ints, start: int, end: int) -> float:
    """Return the mean of rows `start` to `end`, from cumulative `sums` and `counts`."""
    start, end = max(start, 0), min(end, len(sums) - 1)
    return float((sums[end] - sums[start]) / (counts[end] - counts[start]))


@jit_compile
def _score_offset(
    start: int,
    end: int,
    jumps: Floats,
    jump_scales: Floats,
    sums: Floats,
    counts: Ints,
    rms_change_by_lag: Floats,
) -> tuple[float, float, float, float]:
    """Return an offset's score, its size, its jumps' mismatch and displacement / size."""
    rise, fall = jumps[start], -jumps[end]
    length = end - start
    start_precision, end_precision = jump_scales[start] ** -2, jump_scales[end] ** -2
    size = (rise * start_precision + fall * end_precision) / (start_precision + end_precision)
    mismatch = (rise - fall) / np.sqrt(1 / start_precision + 1 / end_precision + (0.05 * size) ** 2)
    score = (
        _compute_t_loss(rise * start_precision**0.5)
        + _compute_t_loss(fall * end_precision**0.5)
        - 1.5 * _compute_t_loss(mismatch)
    )
    margin = min(length // 2 + 2, 40)
    outside_sum = _compute_range_mean(sums, counts, start - margin, start) + _compute_range_mean(
        sums, counts, end, end + margin
    )
    displacement = _compute_range_mean(sums, counts, start, end) - outside_sum / 2
    if length > 2 and np.isfinite(displacement):
        error_scale = 0.6 * rms_change_by_lag[length // 2 + 1]
        score += _compute_t_loss(displacement / error_scale) - _compute_t_loss(
            (displacement - size) / error_scale
        )
    return score - 1.5 * np.log(length), size, mismatch, displacement / size


@jit_compile
def _compute_offset_features(
    edges: Ints,
    jumps: Floats,
    jump_scales: Floats,
    level_changes: Floats,
    sums: Floats,
    counts: Ints,
    rms_change_by_lag: Floats,
    change_scale: float,
) -> tuple[Floats, Floats]:
    """Return the (8, rows) offset features, and the score of each edge's best pairing."""
    features, best_pair_scores = np.zeros((8, len(jumps))), np.zeros(len(jumps))
    # The first pass finds each edge's best score, which the second needs to write the features.
    for is_second_pass in (False, True):
        for index, start in enumerate(edges):
            for end in edges[index + 1 :]:
                if end - start > MAX_SEGMENT_ROWS:
                    break
                if not 0.25 < -jumps[start] / jumps[end] < 4:
                    continue
                score, size, mismatch, displacement = _score_offset(
                    start, end, jumps, jump_scales, sums, counts, rms_change_by_lag
                )
                if not is_second_pass:
                    best_pair_scores[start], best_pair_scores[end] = (
                        max(best_pair_scores[start], score),
                        max(best_pair_scores[end], score),
                    )
                    continue
                # The end of one fault and the start of the next each have a better pairing.
                regret = max(best_pair_scores[start], best_pair_scores[end]) - score
                if score <= 2 * regret:
                    continue
                min_edge_score = min(
                    abs(jumps[start]) / jump_scales[start], abs(jumps[end]) / jump_scales[end]
                )
                persistence = min(level_changes[start] / size, -level_changes[end] / size)
                length = float(end - start)
                net_score = score - 2 * regret
                row_features = (
                    net_score,
                    regret,
                    length,
                    abs(size) / change_scale,
                    abs(mismatch),
                    displacement,
                    min_edge_score,
                    persistence,
                )
                for row in range(start, end):
                    if net_score > features[0, row]:
                        features[:, row] = row_features
    return features, best_pair_scores


@jit_compile
def _compute_drift_features(
    edges: Ints,
    scores: Floats,
    level_changes: Floats,
    level_after: Floats,
    best_pair_scores: Floats,
    smoothed: Floats,
    rms_change_by_lag: Floats,
    change_scale: float,
) -> Floats:
    """Return the (13, rows) drift and step features."""
    features = np.zeros((13, len(scores)))
    for end in edges:
        size = -level_changes[end]
        if size * scores[end] >= 0 or abs(size) < 2 * change_scale:
            continue
        gain, length = _find_best_ramp(smoothed, end, level_after[end], size, rms_change_by_lag)
        if not length:
            continue
        # A jump that neither a ramp nor a paired jump explains is a step.
        for row in range(end, min(end + STEP_FAULT_ROWS, len(scores))):
            if abs(scores[end]) > features[9, row]:
                features[9:, row] = (
                    abs(scores[end]),
                    gain / _compute_t_loss(scores[end]),
                    best_pair_scores[end] / _compute_t_loss(scores[end]),
                    abs(size) / change_scale,
                )
        score = _compute_t_loss(scores[end]) + gain - 0.5 * best_pair_scores[end]
        for row in range(max(end - length, 0), end):
            if score > features[0, row]:
                position = 1 - (end - row) / length
                displacement = (smoothed[row] - level_after[end]) / size
                row_features = (
                    score,
                    gain,
                    float(length),
                    abs(size) / change_scale,
                    abs(scores[end]),
                    best_pair_scores[end],
                )
                features[:6, row] = row_features
                features[6:9, row] = (position, displacement, position * abs(size) / change_scale)
    return features


@jit_compile
def _find_best_ramp(
    smoothed: Floats, end: int, level: float, size: float, rms_change_by_lag: Floats
) -> tuple[float, int]:
    """Return the gain over a step, and the length, of the best ramp up to `size` before `end`."""
    best_gain, best_length = -np.inf, 0
    for length in _RAMP_LENGTHS:
        gain, sample_count = 0.0, 0
        for lag in range(4, MAX_SEGMENT_ROWS + 40, 8):
            if lag > end:
                break
            deviation = smoothed[end - lag] - level
            ramp = size * max(1 - lag / length, 0.0)
            error_scale = np.hypot(rms_change_by_lag[lag], 0.1 * size)
            if np.isfinite(deviation):
                # The errors of distant rows are correlated, so each has less weight.
                loss_reduction = _compute_t_loss(
                    (deviation - size) / error_scale
                ) - _compute_t_loss((deviation - ramp) / error_scale)
                gain += loss_reduction * 8 / (lag + 60)
                sample_count += 1
        if sample_count and gain > best_gain:
            best_gain, best_length = gain, length
    return best_gain, best_length
