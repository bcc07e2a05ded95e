"""Detection of a catch bias: a gauge that measures about 25% too much or too little for months."""

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.numerics import rolling
from analytics.rainfall.distribution import PredictiveDistribution
from analytics.rainfall.features import (
    FIXED_POINT_SCALE,
    compute_max_run_sum,
    compute_scaling_log_ratio,
)

HALF_WINDOW_DAYS = 180
BIAS_PROBABILITY = 0.9  # nominal, because the test is not a calibrated classifier
_CATCH_HALF_WINDOW_DAYS = 45
_EDGE_HALF_WINDOW_DAYS = 10  # locates the start and the end of a bias
_MIN_CATCH_DEVIATION = 0.18  # what remains of a 25% bias after the regression absorbs part of it
_CATCH_FACTORS = (0.7, 1.4)  # the hypotheses that are tested
_MIN_LOG_RATIO = 20  # high, because the errors of consecutive wet days are correlated
CONTEXT_DAYS = HALF_WINDOW_DAYS + 2 * _CATCH_HALF_WINDOW_DAYS


def detect_catch_bias(totals: Floats, distribution: PredictiveDistribution, is_live: bool) -> Mask:
    """Mark the days with a catch bias. `totals` (mm) must be NaN on days with other faults."""
    sqrt_totals = np.sqrt(totals)
    is_biased = np.zeros(len(totals), bool)
    for factor in _CATCH_FACTORS:
        log_ratios = compute_scaling_log_ratio(sqrt_totals, distribution, factor).clip(-3, 3)
        is_significant = compute_max_run_sum(log_ratios, HALF_WINDOW_DAYS, is_live) > _MIN_LOG_RATIO
        if not is_significant.any():
            continue
        catch_ratios = compute_rolling_catch_ratio(
            totals, distribution, _CATCH_HALF_WINDOW_DAYS, is_live
        )
        is_large = (catch_ratios - 1) * np.sign(factor - 1) > _MIN_CATCH_DEVIATION
        local_log_ratios = rolling.compute_rolling_mean(
            np.rint(FIXED_POINT_SCALE * log_ratios),
            _EDGE_HALF_WINDOW_DAYS,
            0 if is_live else _EDGE_HALF_WINDOW_DAYS,
        )
        is_biased |= is_significant & is_large & (local_log_ratios > 0)

    # Close short gaps between biased days. In live mode, extend each run forward instead.
    days_since = rolling.count_rows_since(is_biased, _CATCH_HALF_WINDOW_DAYS)
    if is_live:
        return days_since < _CATCH_HALF_WINDOW_DAYS // 3
    days_until = rolling.count_rows_until(is_biased, _CATCH_HALF_WINDOW_DAYS)
    return days_since + days_until < _CATCH_HALF_WINDOW_DAYS


def compute_rolling_catch_ratio(
    totals: Floats, distribution: PredictiveDistribution, half_window: int, is_live: bool
) -> Floats:
    """Return the ratio of measured to expected rain within `half_window` days of each day."""
    # The mean of three evenly spaced quantiles approximates the expected total.
    expected = np.mean([distribution.compute_quantile(level) for level in (1 / 6, 0.5, 5 / 6)], 0)
    is_paired = np.isfinite(totals + expected)

    def sum_hundredths(amounts: Floats) -> Floats:
        # Integer sums do not depend on the window's start.
        hundredths = np.where(is_paired, np.rint(100 * amounts), np.nan)
        days_after = 0 if is_live else half_window
        return rolling.compute_rolling_sum(hundredths, half_window, days_after)[0]

    # Adding 1 mm to both sums keeps the ratio near 1 in dry periods.
    return (sum_hundredths(totals) + 100) / (sum_hundredths(expected) + 100)
