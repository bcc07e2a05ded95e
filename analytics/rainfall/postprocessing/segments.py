"""Segmentation of daily fault probabilities into runs of flagged days."""

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.numerics import rolling

MAX_ACCUMULATION_DAYS = 7  # unread days that one total can include
_MAX_GAP_DAYS = 31  # uninformative (dry or missing) days that do not end a fault
_CANDIDATE_THRESHOLD_FRACTION = 0.4  # of the threshold; such a day can join an adjacent fault
_MIN_DAILY_ERROR_MM = 2  # a candidate day with a smaller error neither starts nor ends a fault
_MIN_TOTAL_ERROR_MM = 6  # a fault with a smaller summed error is not flagged
CONTEXT_DAYS = 3 * _MAX_GAP_DAYS + 2 * MAX_ACCUMULATION_DAYS


def select_flagged_days(
    probability: Floats, threshold: float, errors: Floats, is_live: bool
) -> Mask:
    """Mark the days above `threshold`, adjacent candidate days, and the dry days between them.

    `errors` are the absolute differences from the predicted totals, in mm.
    """
    candidate_threshold = _CANDIDATE_THRESHOLD_FRACTION * threshold
    is_evaluated = np.isfinite(probability)
    is_above_threshold = probability >= threshold
    is_candidate = probability > candidate_threshold
    has_large_error = errors > _MIN_DAILY_ERROR_MM
    # A day that is clearly valid ends a fault.
    is_boundary = is_evaluated & ~is_candidate
    is_boundary &= has_large_error | (probability < candidate_threshold / 4)

    # Find the faulty days that are connected to a seed, then fill the days between them.
    is_seed = is_above_threshold & has_large_error
    follows_seed, precedes_seed = _find_connected_days(is_seed, is_boundary)
    is_faulty = is_candidate & has_large_error
    is_faulty |= is_above_threshold & (errors > _MIN_DAILY_ERROR_MM / 4)
    is_faulty &= follows_seed if is_live else follows_seed | precedes_seed
    follows_fault, precedes_fault = _find_connected_days(is_faulty, is_boundary)
    is_flagged = is_evaluated & follows_fault & (is_candidate if is_live else precedes_fault)

    # Integer tenths of a mm make the sums independent of the window's start.
    error_tenths = np.rint(10 * np.where(is_flagged, errors, 0))
    error_sums, _ = rolling.compute_rolling_sum(
        error_tenths, _MAX_GAP_DAYS, 0 if is_live else _MAX_GAP_DAYS
    )
    return np.asarray(is_flagged & (error_sums >= 10 * _MIN_TOTAL_ERROR_MM))


def pair_misdated_days(kinds: Ints, totals: Floats, residuals: Floats) -> Ints:
    """Extend each accumulated or shifted fault to the days on which its rain fell.

    Without such days, the fault becomes false or missed rain. An isolated blocked day becomes
    missed rain. `residuals` are the totals minus the predicted totals, in mm.
    """
    is_misdated = np.isin(kinds, [FaultKind.ACCUMULATED, FaultKind.SHIFTED])
    fallback_kinds = np.where(residuals > 0, FaultKind.FALSE_RAIN, FaultKind.MISSED_RAIN)
    paired_kinds = np.where(is_misdated, fallback_kinds, kinds)
    flagged_counts, _ = rolling.compute_rolling_sum((kinds > 0).astype(float), 1, 1)
    paired_kinds[(kinds == FaultKind.BLOCKED) & (flagged_counts == 1)] = FaultKind.MISSED_RAIN

    is_dry = (totals == 0) & (residuals <= 0)
    days_since_wet = rolling.count_rows_since(~is_dry, MAX_ACCUMULATION_DAYS)
    days_until_wet = rolling.count_rows_until(~is_dry, MAX_ACCUMULATION_DAYS + 1)
    for day in np.flatnonzero(kinds == FaultKind.ACCUMULATED):
        wet_day = day + days_until_wet[day]
        if 0 < wet_day < len(kinds) and residuals[wet_day] > 0:
            dry_days = np.arange(max(wet_day - days_since_wet[wet_day - 1], 0), wet_day)
            has_deficit = residuals[dry_days] < -_MIN_DAILY_ERROR_MM / 2
            unread_days = dry_days[has_deficit | is_misdated[dry_days]]
            if len(unread_days):
                paired_kinds[unread_days[0] : wet_day + 1] = FaultKind.ACCUMULATED

    for day in np.flatnonzero(kinds == FaultKind.SHIFTED):
        adjacent = np.array([index for index in (day - 1, day + 1) if 0 <= index < len(kinds)], int)
        # Adjacent days with a large residual of the opposite sign.
        opposite = adjacent[-np.sign(residuals[day]) * residuals[adjacent] > _MIN_DAILY_ERROR_MM]
        if (kinds[adjacent] == FaultKind.SHIFTED).any():
            paired_kinds[day] = FaultKind.SHIFTED
        elif len(opposite):
            paired_day = opposite[np.abs(residuals[opposite]).argmax()]
            paired_kinds[[day, paired_day]] = FaultKind.SHIFTED
    return paired_kinds


def _find_connected_days(is_seed: Mask, is_boundary: Mask) -> tuple[Mask, Mask]:
    """Return whether a seed is nearer than any boundary: before each day, and after it."""
    follows_seed, precedes_seed = (
        count_days(is_seed, _MAX_GAP_DAYS) < count_days(is_boundary, _MAX_GAP_DAYS)
        for count_days in (rolling.count_rows_since, rolling.count_rows_until)
    )
    return follows_seed, precedes_seed
