"""The fault classifier's features. All are independent of the series' unit and datum."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analytics.continuous import matched_filters
from analytics.continuous.differences import MAX_JUMP_GAP_ROWS, DifferencedSignal
from analytics.core.arrays import Floats, Mask, propagate_nan
from analytics.numerics import rolling
from analytics.rules.checks import count_preceding_repeats

EARLY_EXIT_LOG_ODDS = -4.7  # below this, the remaining trees never make a row a candidate
# The competing pairings of a jump can lie this far from a row.
CONTEXT_ROWS = 2 * matched_filters.MAX_SEGMENT_ROWS + 2 * MAX_JUMP_GAP_ROWS + 60

_MISSING_FEATURE = -1e6
_MAX_COLUMN_COUNT = 96


@dataclass(frozen=True, eq=False)
class FeatureScales:
    """The scales that make a series' features dimensionless, in transformed units."""

    change_scale: float
    transformed_resolution: float
    quantiles: Floats  # 5%, 50% and 95% of the values minus the tide
    value_rms_change_by_lag: Floats  # over 0, 1, ... rows
    residual_rms_change_by_lag: Floats  # the same of the values minus the network estimate


class ContinuousFeatureInputs(NamedTuple):
    measured_values: Floats  # in the variable's unit
    values: Floats  # transformed, minus the tide
    tide: Floats
    estimate: Floats  # of `values`, up to an additive constant
    spread: Floats  # the estimate's error, relative to that with all predictors present
    can_stay_constant: Mask

    def select_rows(self, rows: slice) -> ContinuousFeatureInputs:
        return ContinuousFeatureInputs._make(column[rows] for column in self)


def list_feature_names(is_live: bool) -> list[str]:
    """Return the stored names of the feature columns. Rename one whose definition changes."""
    context = [
        "error_floor", "residual_change_1", "residual_change_48", "scaled_value", "estimate_spread",
        "local_scale", "estimate_change", "mean_estimate_change", "estimate_anomaly",
        "flat_length", "flat_expected_change", "flat_expected_path", "flat_start_score",
        "change_rate_before", "flat_improbability",
    ]  # fmt: skip
    one_sided = [
        "score", "residual_score", "residual_jump", "deviation_3", "deviation_12", "deviation_60",
        "deviation_240",
        *(f"edge_{name}_{width}" for width in (5, 40, 240) for name in ("score", "age", "offset")),
        "jump_sum_8", "jump_sum_120", "roughness_ratio", "residual_roughness",
    ]  # fmt: skip
    past = [f"past_{name}" for name in one_sided]
    if is_live:
        recent = [f"{name}_lag_{lag}" for lag in (1, 2, 3, 5) for name in ("score", "change")]
        return [*context, *past, "signed_score", *recent]
    return [
        *context, "flat_two_sided_improbability", "flat_end_score",
        *past, *(f"future_{name}" for name in one_sided),
        *(f"median_deviation_{width}" for width in (1, 4, 40)),
        *(f"residual_{name}_{width}" for width in (1, 4, 12) for name in ("ratio", "deviation")),
        "smooth_deviation_50", "smooth_deviation_300", "centred_roughness", "large_jump_rate",
        *matched_filters.FEATURE_NAMES,
    ]  # fmt: skip


def compute_continuous_features(
    inputs: ContinuousFeatureInputs, scales: FeatureScales, is_live: bool
) -> Floats:
    """Return a float32 table (rows, columns), with the columns of `list_feature_names`."""
    table = np.empty((_MAX_COLUMN_COUNT, len(inputs.values)), np.float32)
    for index, column in enumerate(_generate_columns(inputs, scales, is_live)):
        _store_rounded(np.ascontiguousarray(column, float), table[index])
    return table[: index + 1].T


@rolling.jit_compile
def _store_rounded(column: Floats, destination: Floats) -> None:
    """Round to 1/1024, so that rounding errors in running sums cannot change a tree's branch."""
    for row in range(len(column)):
        value = np.float32(column[row])
        destination[row] = np.rint(value * 1024) / 1024 if np.isfinite(value) else _MISSING_FEATURE


def _generate_columns(
    inputs: ContinuousFeatureInputs, scales: FeatureScales, is_live: bool
) -> Iterator[Floats]:
    resolution, change_scale = scales.transformed_resolution, scales.change_scale
    signal = DifferencedSignal.from_values(
        inputs.values, scales.value_rms_change_by_lag, resolution, is_live
    )
    residual = DifferencedSignal.from_values(
        inputs.values - inputs.estimate, scales.residual_rms_change_by_lag, resolution, is_live
    )
    yield from _generate_context_columns(inputs, residual, scales, is_live)
    yield from _generate_flat_run_columns(inputs, signal, scales, is_live)
    yield from _generate_one_sided_columns(signal, residual, change_scale)
    if is_live:
        yield from _generate_recent_columns(signal, residual)
        return
    future_columns = _generate_one_sided_columns(
        signal.reverse_time(), residual.reverse_time(), change_scale
    )
    yield from (column[::-1] for column in future_columns)
    yield from _generate_centred_columns(signal, residual, change_scale)
    yield from matched_filters.compute_matched_filter_features(residual, change_scale)


def _generate_context_columns(
    inputs: ContinuousFeatureInputs,
    residual: DifferencedSignal,
    scales: FeatureScales,
    is_live: bool,
) -> Iterator[Floats]:
    """Yield the series' constant properties, the value's level and the estimate's activity."""
    low, median, high = scales.quantiles
    value_range = high - low + scales.change_scale
    for constant in (
        scales.transformed_resolution,
        scales.residual_rms_change_by_lag[1],
        scales.residual_rms_change_by_lag[48],
    ):
        yield np.full(len(inputs.values), constant / scales.change_scale)
    yield (inputs.values - median) / value_range
    yield inputs.spread
    yield residual.local_scales / scales.change_scale
    estimate = inputs.estimate
    estimate_changes = (
        np.abs(estimate - rolling.shift_values(estimate, 1)) / scales.value_rms_change_by_lag[1]
    )
    yield estimate_changes
    yield rolling.compute_rolling_mean(estimate_changes, 12, 0 if is_live else 12)
    mean_estimate = rolling.compute_rolling_mean(estimate, 200, 0 if is_live else 200)
    yield (estimate - mean_estimate) / value_range


def _generate_flat_run_columns(
    inputs: ContinuousFeatureInputs, signal: DifferencedSignal, scales: FeatureScales, is_live: bool
) -> Iterator[Floats]:
    """Yield the length of the run of equal values at each row, and the change expected in it."""
    rows = np.arange(len(signal.values))
    first_rows = rows - np.minimum(count_preceding_repeats(inputs.measured_values), rows)
    last_rows = rows
    if not is_live:
        following_repeats = count_preceding_repeats(inputs.measured_values[::-1].copy())[::-1]
        last_rows = np.minimum(rows + following_repeats, len(rows) - 1)
    lengths = last_rows - first_rows + 1.0
    expected = inputs.estimate + inputs.tide
    path_lengths = np.cumsum(np.abs(np.diff(expected, prepend=expected[:1])))
    yield np.where(inputs.can_stay_constant, -lengths, lengths)
    yield np.abs(expected[last_rows] - expected[first_rows]) / scales.change_scale
    yield (path_lengths[last_rows] - path_lengths[first_rows]) / scales.transformed_resolution
    yield np.abs(signal.jump_scores[first_rows])
    # A long run is improbable only where the surrounding values change often.
    has_changed = np.where(np.isfinite(inputs.measured_values), first_rows == rows, np.nan)
    rate_before = rolling.compute_rolling_mean(has_changed, 48, -1)[first_rows]
    yield rate_before
    yield (lengths - 1) * -np.log1p(-0.98 * rate_before)
    if not is_live:
        rate_after = rolling.compute_rolling_mean(has_changed, 0, 48)[last_rows]
        yield (lengths - 1) * -np.log1p(-0.98 * np.fmin(rate_before, rate_after))
        yield np.abs(signal.reverse_time().jump_scores[::-1][last_rows])


def _generate_one_sided_columns(
    signal: DifferencedSignal, residual: DifferencedSignal, change_scale: float
) -> Iterator[Floats]:
    """Yield features that compare each row with the rows before it."""
    values, scores = residual.values, np.abs(residual.jump_scores)
    yield np.abs(signal.jump_scores)
    yield scores
    yield np.abs(residual.jumps) / change_scale
    previous_level = rolling.compute_rolling_median(values, 3, -1)
    yield np.abs(values - previous_level) / residual.local_scales
    smoothed = rolling.compute_rolling_median(values, 2, 0)
    yield np.abs(values - rolling.compute_rolling_median(values, 12, -1)) / change_scale
    for width in (60, 240):
        deviation = np.abs(smoothed - rolling.compute_rolling_median(values, width, -1))
        yield deviation / residual.rms_change_by_lag[width // 2]

    previous_level = np.where(np.isnan(previous_level), values - residual.jumps, previous_level)
    # A jump in the residual alone comes from a predictor, so require one in the values too.
    edge_scores = np.minimum(scores, 2 * np.abs(signal.jump_scores))
    signed_sizes = np.copysign(change_scale + np.abs(residual.jumps), residual.jumps)
    for width in (5, 40, 240):
        edge_rows = rolling.compute_rolling_argmax(edge_scores, width)
        yield edge_scores[edge_rows]
        yield (np.arange(len(edge_rows)) - edge_rows).astype(float)
        yield (values - previous_level[edge_rows]) / signed_sizes[edge_rows]
    large_jumps = np.where(edge_scores > 4, residual.jumps, 0) / change_scale
    for width in (8, 120):
        yield np.abs(rolling.compute_rolling_sum(large_jumps, width, 0)[0])

    roughness = np.abs(signal.jumps)
    typical_roughness = (
        rolling.compute_rolling_median(roughness, 150, -1) + 0.3 * signal.rms_change_by_lag[1]
    )
    yield rolling.compute_rolling_median(roughness, 4, 0) / typical_roughness
    yield rolling.compute_rolling_median(np.abs(residual.jumps), 12, 0) / change_scale


def _generate_recent_columns(
    signal: DifferencedSignal, residual: DifferencedSignal
) -> Iterator[Floats]:
    """Yield live features that show whether a recent row jumped, and whether this one returned."""
    yield signal.jump_scores
    for lag in (1, 2, 3, 5):
        yield np.abs(rolling.shift_values(residual.jump_scores, lag))
        change = residual.values - rolling.shift_values(residual.values, lag + 1)
        yield np.abs(change) / residual.local_scales


def _generate_centred_columns(
    signal: DifferencedSignal, residual: DifferencedSignal, change_scale: float
) -> Iterator[Floats]:
    """Yield features that compare each row with windows centred on it."""

    def compute_median(values: Floats, half_width: int) -> Floats:
        return rolling.compute_rolling_median(values, half_width, half_width)

    for width in (1, 4, 40):
        yield (signal.values - compute_median(signal.values, width)) / change_scale
    for width in (1, 4, 12):
        deviation = np.abs(residual.values - compute_median(residual.values, width))
        yield deviation / residual.local_scales
        yield deviation / change_scale
    smoothed = compute_median(residual.values, 4)
    for width in (50, 300):
        deviation = smoothed - compute_median(residual.values, width)
        yield deviation / residual.rms_change_by_lag[width // 2]
    yield rolling.compute_rolling_median(np.abs(residual.jumps), 5, 6) / change_scale
    is_large_jump = propagate_nan(np.abs(signal.jumps) > 3 * change_scale, signal.jumps)
    yield rolling.compute_rolling_mean(is_large_jump, 100, 100)
