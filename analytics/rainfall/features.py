"""Features of the rainfall fault classifier, with one row per day.

Most are log-likelihood ratios of a fault hypothesis (wrong unit, wrong date, blocked gauge) against
no fault, under the distribution that the neighbours predict. The stored feature names call such a
ratio a "gain".
"""

from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.numerics import rolling
from analytics.numerics.rolling import jit_compile, shift_values
from analytics.rainfall.distribution import SQRT_TRACE_MM, PredictiveDistribution
from analytics.rainfall.postprocessing.segments import MAX_ACCUMULATION_DAYS
from analytics.rainfall.regression import FEATURE_COUNT, FeatureIndex
from analytics.rainfall.resolution import compute_repeat_features, compute_resolution_features

CLOCK_LAG_DAYS = (1, -1, 2, -2, 3, -3, 4, -4)  # positive where totals are reported late
UNIT_ERROR_FACTORS = (10, 25.4, 100, 1 / 10, 1 / 25.4)  # of a wrong decimal point or unit
_CATCH_FACTORS = (0.4, 2.2)  # of a partly blocked funnel, and of tips that are counted twice
_HALF_WINDOW_DAYS = 40  # over which log-likelihood ratios are summed
CONTEXT_DAYS = _HALF_WINDOW_DAYS + 10
MONOTONE_FEATURE_COUNT = 31  # the fault probability cannot decrease with these leading columns
STANDARDISED_RESIDUAL_INDEX = 3  # the column "standardised_error"
_DRY_RUN_FEATURE_COUNT = 13
_MONOTONE_DRY_RUN_FEATURE_COUNT = 6
_NEIGHBOUR_COLUMNS = (
    FeatureIndex.UNWEIGHTED_MEAN,
    FeatureIndex.STANDARD_DEVIATION,
    FeatureIndex.MAXIMUM,
    FeatureIndex.PREVIOUS_DAY_MEAN,
    FeatureIndex.NEXT_DAY_MEAN,
    FeatureIndex.WET_FRACTION,
    FeatureIndex.STANDARD_ERROR,
    FEATURE_COUNT,  # the first season column, which follows the regression's features
)
_LONG_FAULT_FEATURES = (
    "tenfold_run_gain",
    "fraction_run_gain",
    "shift_clipped_run_gain",
    "long_shift_run_gain",
    "dry_clipped_score",
)
_MIN_GROSS_FAULT_LOG_RATIO = 20
_MISSING_FEATURE_VALUE = -1e4  # replaces NaN, and lies below every real value
_NO_ACCUMULATION = -9.0  # the accumulation features of a day that cannot be part of one
# Values are summed as integers, so that a rolling sum does not depend on the window's start.
FIXED_POINT_SCALE = 64


class RainfallFeatureInputs(NamedTuple):
    """The inputs of feature extraction that do not depend on the gauge's own totals."""

    distribution: PredictiveDistribution
    neighbour_features: Floats  # (days, columns), from `compute_neighbour_features`


def list_feature_names(is_live: bool) -> list[str]:
    """Return the stored names of the feature columns. Rename one whose definition changes."""
    return [
        "negative_log_likelihood", "excess", "deficit", "standardised_error", "ratio",
        "above_neighbours", "below_neighbours", "tenfold_gain", "unit_gain", "off_resolution",
        "decimal_shift", "unusual_integer", "repeated_total", "repeated_maximum",
        "tenfold_run_gain", "fraction_run_gain", "low_catch_run_gain", "high_catch_run_gain",
        "shift_gain", "shift_run_gain", "shift_clipped_run_gain", "shift_short_run_gain",
        "shift_two_sided_gain", "long_shift_run_gain", "long_shift_gain",
        "dry_two_sided_score", "dry_score", "dry_clipped_score", "dry_deficit",
        "accumulation_gain", "accumulation_excess",
        "sqrt_total", "predicted_centre", "predicted_spread", "resolution", "shift_direction",
        "mean_shift_gain", "dry_score_before", "dry_score_after", "dry_length", "dry_edge_distance",
        "accumulation_error", "accumulation_length", "accumulation_ratio",
        "neighbour_mean", "neighbour_scatter", "neighbour_maximum", "neighbour_day_before",
        "neighbour_day_after", "neighbour_wet_fraction", "regression_error", "season",
        "previous_sqrt_total", "previous_excess",
        *(() if is_live else ("next_sqrt_total", "next_excess")),
        "total_ratio_1", "total_difference_1", "total_ratio_4", "total_difference_4",
        "mean_log_likelihood_3", "mean_log_likelihood_15",
    ]  # fmt: skip


def compute_rainfall_features(
    totals: Floats, inputs: RainfallFeatureInputs, is_live: bool
) -> Floats:
    """Return the features (days, columns) of `totals` in mm, ordered as `list_feature_names`.

    The monotone columns come first. In live mode, no feature depends on later days.
    """
    distribution, neighbour_features = inputs
    sqrt_totals = np.sqrt(totals).astype(np.float32)
    log_likelihood = distribution.compute_log_likelihood(sqrt_totals)
    expected = distribution.centre.clip(0)
    residuals = sqrt_totals - expected

    tenfold, inches, hundredfold, one_tenth, inverse_inches = (
        compute_scaling_log_ratio(sqrt_totals, distribution, factor)
        for factor in UNIT_ERROR_FACTORS
    )
    catch_log_ratios = [
        compute_scaling_log_ratio(sqrt_totals, distribution, factor).clip(-3, 3)
        for factor in _CATCH_FACTORS
    ]
    scaling_run_sums = [
        compute_max_run_sum(log_ratios, _HALF_WINDOW_DAYS, is_live)
        for log_ratios in (tenfold, np.maximum(one_tenth, inverse_inches), *catch_log_ratios)
    ]
    digit_features, resolutions = compute_resolution_features(totals, is_live)
    monotone_shift_features, other_shift_features = _compute_clock_shift_features(
        sqrt_totals, distribution, log_likelihood, is_live
    )
    dry_run_features = _compute_dry_run_features(
        sqrt_totals, distribution.centre, distribution.spread, log_likelihood, is_live
    )

    monotone_columns = [
        -log_likelihood,
        residuals.clip(0),
        -residuals.clip(max=0),
        np.abs(residuals) / distribution.spread,
        ((sqrt_totals + 0.3) / (expected + 0.3)).clip(1),
        (sqrt_totals - neighbour_features[:, FeatureIndex.MAXIMUM]).clip(0),
        (neighbour_features[:, FeatureIndex.MINIMUM] - sqrt_totals).clip(0),
        tenfold,
        np.maximum(inches, hundredfold),
        *digit_features,
        *compute_repeat_features(totals, is_live),
        *scaling_run_sums,
        *monotone_shift_features,
        *dry_run_features[:_MONOTONE_DRY_RUN_FEATURE_COUNT],
    ]
    other_columns = [
        sqrt_totals,
        distribution.centre,
        distribution.spread,
        resolutions,
        *other_shift_features,
        *dry_run_features[_MONOTONE_DRY_RUN_FEATURE_COUNT:],
        *(neighbour_features[:, column] for column in _NEIGHBOUR_COLUMNS),
    ]
    for lag in (1,) if is_live else (1, -1):
        other_columns += [shift_values(sqrt_totals, lag), shift_values(residuals, lag)]
    other_columns += _compute_rolling_features(sqrt_totals, expected, log_likelihood, is_live)
    columns = np.array([*monotone_columns, *other_columns], np.float32)
    return np.fmax(columns, _MISSING_FEATURE_VALUE).T.copy()


def detect_gross_fault_runs(totals: Floats, inputs: RainfallFeatureInputs) -> Mask:
    """Mark the days in and around long faults that are evident without a classifier."""
    names = list_feature_names(is_live=False)
    columns = [names.index(name) for name in _LONG_FAULT_FEATURES]
    run_sums = compute_rainfall_features(totals, inputs, is_live=False)[:, columns]
    return np.asarray(run_sums.max(axis=1) > _MIN_GROSS_FAULT_LOG_RATIO)


def compute_scaling_log_ratio(
    sqrt_totals: Floats, distribution: PredictiveDistribution, factor: float
) -> Floats:
    """Return each day's log-likelihood ratio of its total being `factor` times the true rain.

    The ratio is 0 on dry days, and NaN where the total or the prediction is missing.
    """
    log_ratios = np.zeros(len(sqrt_totals), np.result_type(sqrt_totals, distribution.centre))
    log_ratios[np.isnan(sqrt_totals + distribution.centre)] = np.nan
    wet_days = np.flatnonzero(sqrt_totals > SQRT_TRACE_MM)
    unscaled = distribution.select_days(wet_days)
    scaled = PredictiveDistribution(unscaled.centre * factor**0.5, unscaled.spread * factor**0.5)
    log_ratios[wet_days] = scaled.compute_log_likelihood(sqrt_totals[wet_days])
    log_ratios[wet_days] -= unscaled.compute_log_likelihood(sqrt_totals[wet_days])
    return log_ratios


def compute_lagged_log_likelihood(
    sqrt_totals: Floats, distribution: PredictiveDistribution, lag: int
) -> Floats:
    """Return each day's log likelihood if totals are reported `lag` days late."""
    centre, spread = (shift_values(values, lag).astype(np.float32) for values in distribution)
    return PredictiveDistribution(centre, spread).compute_log_likelihood(sqrt_totals)


@jit_compile
def compute_max_run_sum(values: Floats, half_window: int, is_live: bool) -> Floats:
    """Return, for each day, the largest sum of `values` over a run of days that contains it.

    A run extends at most `half_window` days to each side, and in live mode ends on the day itself.
    NaN counts as 0.
    """
    day_count = len(values)
    # Padded at both ends: entry `half_window + day` is the sum of the values before `day`.
    prefix_sums = np.zeros(day_count + 2 * half_window + 1, np.int32)
    for day in range(day_count + half_window):
        has_value = day < day_count and not np.isnan(values[day])
        increment = np.rint(values[day] * FIXED_POINT_SCALE) if has_value else 0
        prefix_sums[half_window + day + 1] = prefix_sums[half_window + day] + increment
    min_at_start = prefix_sums[half_window : half_window + day_count].copy()
    max_at_end = prefix_sums[half_window + 1 : half_window + 1 + day_count].copy()
    for offset in range(1, half_window + 1):
        start_sums = prefix_sums[half_window - offset :]
        end_sums = prefix_sums[half_window + 1 + (0 if is_live else offset) :]
        for day in range(day_count):
            min_at_start[day] = min(min_at_start[day], start_sums[day])
            max_at_end[day] = max(max_at_end[day], end_sums[day])
    return (max_at_end - min_at_start) / FIXED_POINT_SCALE


def _compute_rolling_features(
    sqrt_totals: Floats, expected: Floats, log_likelihood: Floats, is_live: bool
) -> list[Floats]:
    """Compare the measured and the expected totals over a few days, and average the likelihood."""
    is_missing = np.isnan(log_likelihood)
    measured_totals = _to_fixed_point(np.where(is_missing, np.nan, sqrt_totals * sqrt_totals))
    expected_totals = _to_fixed_point(np.where(is_missing, np.nan, expected * expected))
    columns: list[Floats] = []
    for half_window in (1, 4):
        days_after = 0 if is_live else half_window
        measured_sums, expected_sums = (
            rolling.compute_rolling_sum(totals, half_window, days_after)[0] / FIXED_POINT_SCALE
            for totals in (measured_totals, expected_totals)
        )
        columns.append((measured_sums + 1) / (expected_sums + 1))
        columns.append(np.sqrt(measured_sums) - np.sqrt(expected_sums))
    for half_window in (3, 15):
        columns.append(_compute_fixed_point_mean(log_likelihood, half_window, is_live))
    return columns


def _compute_clock_shift_features(
    sqrt_totals: Floats, distribution: PredictiveDistribution, log_likelihood: Floats, is_live: bool
) -> tuple[list[Floats], list[np.ndarray]]:
    """Return the monotone and the other features of totals that are reported on the wrong day.

    Each day takes the one-day lag, and separately the longer lag, with the largest run sum.
    """
    lags = [lag for lag in CLOCK_LAG_DAYS if lag > 0 or not is_live]
    short_lag_count = 1 if is_live else 2  # `lags` starts with the one-day lags
    log_ratios = np.array(
        [
            compute_lagged_log_likelihood(sqrt_totals, distribution, lag) - log_likelihood
            for lag in lags
        ]
    )
    run_sums = np.array(
        [compute_max_run_sum(ratios, _HALF_WINDOW_DAYS, is_live) for ratios in log_ratios]
    )

    short_lag_features, mean_log_ratios = [], []
    for lag_index in range(short_lag_count):
        ratios, run_sum = log_ratios[lag_index], run_sums[lag_index]
        trailing_run_sum = compute_max_run_sum(ratios, _HALF_WINDOW_DAYS, True)
        leading_run_sum = run_sum - trailing_run_sum + ratios
        # A single misdated shower has a large ratio on two days, whereas a wrong clock has a
        # positive ratio on many. The clipped and the short sums distinguish them.
        clipped_run_sum = compute_max_run_sum(ratios.clip(-8, 2), _HALF_WINDOW_DAYS, is_live)
        short_run_sum = compute_max_run_sum(ratios, 3, is_live)
        two_sided_run_sum = np.minimum(trailing_run_sum, leading_run_sum)
        short_lag_features.append(
            (ratios, run_sum, clipped_run_sum, short_run_sum, two_sided_run_sum)
        )
        mean_log_ratios.append(_compute_fixed_point_mean(ratios, _HALF_WINDOW_DAYS, is_live))

    days = np.arange(len(sqrt_totals))
    best_short_lag = run_sums[:short_lag_count].argmax(axis=0)
    best_long_lag = short_lag_count + run_sums[short_lag_count:].argmax(axis=0)
    monotone_features = [
        *np.array(short_lag_features)[best_short_lag, :, days].T,
        run_sums[best_long_lag, days],
        log_ratios[best_long_lag, days],
    ]
    return monotone_features, [best_short_lag, np.array(mean_log_ratios)[best_short_lag, days]]


def _to_fixed_point(values: Floats) -> Floats:
    return np.rint(values * FIXED_POINT_SCALE).astype(float)


def _compute_fixed_point_mean(values: Floats, half_window: int, is_live: bool) -> Floats:
    """Return the rolling mean of `values`, multiplied by `FIXED_POINT_SCALE`."""
    days_after = 0 if is_live else half_window
    return rolling.compute_rolling_mean(_to_fixed_point(values), half_window, days_after)


@jit_compile
def _compute_dry_run_features(
    sqrt_totals: Floats, centre: Floats, spread: Floats, log_likelihood: Floats, is_live: bool
) -> Floats:
    """Return the features (columns, days) of the dry run that each day belongs to or ends.

    They give the run's length, the rain expected during it, its negative log likelihood (NLL), and
    how well the next wet total fits the hypothesis that it accumulated over the run.
    """
    day_count = len(sqrt_totals)
    features = np.zeros((_DRY_RUN_FEATURE_COUNT, day_count), np.float32)
    expected_totals = np.where(
        np.isnan(centre), 0, np.maximum(centre, 0) ** 2 + spread * spread * (centre > 0)
    )
    nll = np.where(np.isnan(log_likelihood), 0, -log_likelihood)
    is_wet = sqrt_totals > SQRT_TRACE_MM  # a missing day does not end a dry run
    for day in range(day_count):
        is_dry = not is_wet[day]
        first = last = day
        while first > max(day - _HALF_WINDOW_DAYS, 0) and not is_wet[first - 1]:
            first -= 1
        if is_dry and not is_live:
            while last < min(day + _HALF_WINDOW_DAYS, day_count - 1) and not is_wet[last + 1]:
                last += 1
        nll_before = nll_after = clipped_nll = deficit = 0.0
        for run_day in range(first, last + 1 if is_dry else last):
            if not np.isnan(sqrt_totals[run_day]):
                if run_day <= day:
                    nll_before += nll[run_day]
                if run_day >= day:
                    nll_after += nll[run_day]
                deficit += expected_totals[run_day]
                clipped_nll += min(nll[run_day], 3)

        # The day whose total could hold the rain of the run; -1 if there is none.
        wet_day = -1
        if not is_dry:
            wet_day = day
        elif not is_live and last + 1 < day_count:
            wet_day = last + 1
        best_log_ratio = best_error = best_length = best_total_ratio = _NO_ACCUMULATION
        wet_day_residual = _NO_ACCUMULATION
        if wet_day >= 0 and wet_day - day <= MAX_ACCUMULATION_DAYS and is_wet[wet_day]:
            expected_sum = expected_totals[wet_day]
            variance = spread[wet_day] ** 2
            nll_sum = 0.0
            wet_day_residual = (sqrt_totals[wet_day] - max(centre[wet_day], 0)) / spread[wet_day]
            earliest_start = max(wet_day - MAX_ACCUMULATION_DAYS, first)
            for start in range(wet_day - 1, earliest_start - 1, -1):
                if np.isnan(log_likelihood[start]):
                    break
                expected_sum = expected_sum + expected_totals[start]
                nll_sum = nll_sum + nll[start]
                variance = max(variance, spread[start] ** 2)
                error = (sqrt_totals[wet_day] - np.sqrt(expected_sum)) / np.sqrt(variance)
                # The Student's t log density of the accumulated total, against the daily totals'.
                log_ratio = nll_sum - log_likelihood[wet_day] - 2.5 * np.log1p(error * error / 4)
                log_ratio -= 1 + np.log(variance) / 2
                if start <= day and log_ratio > best_log_ratio:
                    best_log_ratio = log_ratio
                    best_error = error
                    best_length = wet_day - start
                    best_total_ratio = sqrt_totals[wet_day] / np.sqrt(expected_sum + 0.1)
        row = (
            min(nll_before, nll_after),
            nll_before + nll_after - nll[day] if is_dry else 0.0,
            clipped_nll if is_dry else 0.0,
            deficit if is_dry else 0.0,
            best_log_ratio,
            wet_day_residual,
            nll_before,
            nll_after,
            last - first + 1.0,
            float(min(day - first, last - day)),
            best_error,
            best_length,
            best_total_ratio,
        )
        for index in range(_DRY_RUN_FEATURE_COUNT):
            features[index, day] = row[index]
    return features
