"""Detection of dry spells that are implausibly long for a gauge's climate.

The test needs no neighbours, so it also works for an isolated gauge, and when all loggers of a
network fail together.
"""

import numpy as np

from analytics.core.arrays import Floats, Mask, Times
from analytics.numerics import rolling
from analytics.numerics.seasons import compute_month_indices

CONTEXT_DAYS = 120  # a dry spell is followed this far on each side of a day
DRY_SPELL_PROBABILITY = 0.6  # nominal, because the test is not a calibrated classifier
_MIN_DRY_DAYS = 45  # even wet climates have a dry month occasionally
_MIN_EXPECTED_WET_DAYS = 20
_MIN_MONTHS_PER_SEASON = 6
_MIN_DAYS_PER_MONTH = 20
_WET_FRACTION_QUANTILE = 0.4  # a slightly dry month, which makes the test conservative


def compute_wet_day_fractions(days: Times, totals: Floats) -> Floats:
    """Return the typical fraction of wet days in each of the 12 calendar months.

    Each month is pooled with the two adjacent ones. The fraction is 0 where the record is too
    short.
    """
    has_total = np.isfinite(totals)
    months, month_indices, day_counts = np.unique(
        days[has_total].astype("M8[M]"), return_inverse=True, return_counts=True
    )
    wet_fractions = np.bincount(month_indices, totals[has_total] > 0) / day_counts
    typical_fractions = np.zeros(12)
    for calendar_month in range(12):
        is_in_season = (months.astype(int) - calendar_month + 1) % 12 <= 2
        sample = wet_fractions[(day_counts >= _MIN_DAYS_PER_MONTH) & is_in_season]
        if len(sample) >= _MIN_MONTHS_PER_SEASON:
            typical_fractions[calendar_month] = np.quantile(sample, _WET_FRACTION_QUANTILE)
    return typical_fractions


def detect_dry_spells(
    days: Times, totals: Floats, wet_day_fractions: Floats, is_live: bool
) -> Mask:
    """Mark the days of each dry spell that is too long for the 12 monthly `wet_day_fractions`."""
    is_dry, is_wet = totals == 0, totals > 0
    indices = np.arange(len(days))
    starts = (indices + 1 - rolling.count_rows_since(is_wet, CONTEXT_DAYS)).clip(0)
    if is_live:
        ends = indices + 1
    else:
        ends = (indices + rolling.count_rows_until(is_wet, CONTEXT_DAYS)).clip(max=len(days))

    def sum_over_spell(values: np.ndarray) -> np.ndarray:
        prefix_sums = np.r_[0, np.cumsum(values)]
        return prefix_sums[ends] - prefix_sums[starts]

    # Integer percentages make the sums independent of the window's start.
    wet_percentages = np.rint(100 * wet_day_fractions)[compute_month_indices(days)]
    is_long = sum_over_spell(is_dry) >= _MIN_DRY_DAYS
    is_unexpected = sum_over_spell(is_dry * wet_percentages) >= 100 * _MIN_EXPECTED_WET_DAYS
    return np.asarray(is_dry & is_long & is_unexpected)
