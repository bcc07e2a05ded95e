"""Suggested totals for faulty and missing days."""

from collections.abc import Iterator

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.assessment import Band, FaultKind
from analytics.rainfall.distribution import PredictiveDistribution
from analytics.rainfall.features import (
    CLOCK_LAG_DAYS,
    UNIT_ERROR_FACTORS,
    compute_lagged_log_likelihood,
    compute_scaling_log_ratio,
)
from analytics.rainfall.postprocessing import bias

_MAX_RUN_DAYS = 128  # a longer fault is split into runs that are corrected separately
_MAX_RUN_SPACING_DAYS = 3  # between consecutive flagged days of one run
# The outer factor of 2 covers the two passes: reclassification, then correction.
CONTEXT_DAYS = max(2 * (2 * _MAX_RUN_DAYS + max(CLOCK_LAG_DAYS)), bias.HALF_WINDOW_DAYS)
_MISSING_LOG_LIKELIHOOD = -4  # of a shifted day that has no total or no prediction
_MIN_FIT_LOG_LIKELIHOOD = -2  # mean over days that are consistent with the neighbours
_MIN_WET_DAYS = 4  # to distinguish a unit error from a blocked gauge, or a bias from a shower
_MIN_SHIFT_TEST_DAYS = 10  # to reject the hypothesis of a clock shift


def reclassify_fault_runs(
    days: Times, totals: Floats, kinds: Ints, distribution: PredictiveDistribution
) -> Ints:
    """Return `kinds`, revised by testing whether a correction fits each run as a whole.

    The classifier sees one day at a time. It confuses totals in inches with a blocked gauge that
    drips, another month's totals with a clock shift, and a local shower with a catch bias.
    """
    kinds = kinds.copy()
    sqrt_totals = np.sqrt(totals)
    fallback_kinds = np.where(
        sqrt_totals > distribution.centre.clip(0), FaultKind.FALSE_RAIN, FaultKind.MISSED_RAIN
    )
    for run in _iterate_runs(days, kinds == FaultKind.BLOCKED, is_live=False):
        if np.count_nonzero(totals[run]) >= _MIN_WET_DAYS:
            run_distribution = distribution.select_days(run)
            converted_fits = [
                run_distribution.compute_log_likelihood(sqrt_totals[run] / factor**0.5).mean()
                for factor in UNIT_ERROR_FACTORS
                if factor < 1
            ]
            if max(map(float, converted_fits)) > _MIN_FIT_LOG_LIKELIHOOD:
                kinds[run] = FaultKind.UNIT
    for run in _iterate_runs(days, kinds == FaultKind.SHIFTED, is_live=False):
        if len(run) >= _MIN_SHIFT_TEST_DAYS:
            log_likelihoods = _compute_log_likelihoods_by_lag(sqrt_totals, distribution)
            shifted_fit = float(log_likelihoods[:, run].mean(axis=1).max())
            unshifted_fit = float(distribution.compute_log_likelihood(sqrt_totals)[run].mean())
            if shifted_fit < min(_MIN_FIT_LOG_LIKELIHOOD, unshifted_fit / 2):
                kinds[run] = fallback_kinds[run]
    for run in _iterate_runs(days, kinds == FaultKind.BIAS, is_live=False):
        if len(run) < _MIN_WET_DAYS:
            kinds[run] = fallback_kinds[run]
    return kinds


def suggest_daily_totals(
    days: Times,
    totals: Floats,
    kinds: Ints,
    distribution: PredictiveDistribution,
    upper_quantile: float,
    is_live: bool,
    expected: Floats | None = None,
) -> Band:
    """Return a suggested total in mm, with its 95% interval, for every day.

    An invertible fault (unit, bias, accumulation, shift) is inverted. Any other day gets its
    `expected` total, by default the median of `distribution`. The interval runs from its quantile
    at 0.025 to that at `upper_quantile`, and is widened to contain the suggestion.
    """
    lower, median, upper = (
        distribution.compute_quantile(level) for level in (0.025, 0.5, upper_quantile)
    )
    expected = median if expected is None else expected
    suggested = expected.copy()
    sqrt_totals = np.sqrt(totals)

    has_unit_error = kinds == FaultKind.UNIT
    if has_unit_error.any():
        log_ratios = np.array(
            [
                compute_scaling_log_ratio(sqrt_totals, distribution, factor)
                for factor in UNIT_ERROR_FACTORS
            ]
        )
        for run in _iterate_runs(days, has_unit_error, is_live):
            converted = totals[run] / UNIT_ERROR_FACTORS[log_ratios[:, run].sum(axis=1).argmax()]
            is_plausible = (converted >= lower[run]) & (converted <= upper[run] + 1)
            if np.mean(is_plausible) >= 0.5:
                suggested[run] = converted

    is_biased = kinds == FaultKind.BIAS
    if is_biased.any():
        catch_ratios = bias.compute_rolling_catch_ratio(
            np.where(is_biased, totals, np.nan), distribution, bias.HALF_WINDOW_DAYS, is_live
        )
        suggested[is_biased] = (totals / catch_ratios)[is_biased]

    for run in _iterate_runs(days, kinds == FaultKind.ACCUMULATED, is_live):
        if len(run) > 1:
            weights = expected[run] + 0.02 * upper[run] + 1e-6
            suggested[run] = distribute_total(totals[run].sum(), weights)

    is_shifted = kinds == FaultKind.SHIFTED
    if is_shifted.any():
        log_likelihoods = _compute_log_likelihoods_by_lag(sqrt_totals, distribution)
        for run in _iterate_runs(days, is_shifted, is_live):
            if len(run) > 1:
                lag = CLOCK_LAG_DAYS[log_likelihoods[:, run].sum(axis=1).argmax()]
                suggested[run] = _undo_shift(run, totals, expected, lag)
    return Band(suggested, np.fmin(lower, suggested), np.fmax(upper, suggested))


def distribute_total(total: float | np.floating, weights: Floats, decimals: int = 2) -> Floats:
    """Split `total` in proportion to `weights`, into rounded amounts that still sum to it."""
    cumulative = np.round(total * np.cumsum(weights) / weights.sum(), decimals)
    return np.diff(cumulative, prepend=0).clip(0).round(decimals)


def _compute_log_likelihoods_by_lag(
    sqrt_totals: Floats, distribution: PredictiveDistribution
) -> Floats:
    """Return the log likelihoods with shape (`CLOCK_LAG_DAYS`, days)."""
    log_likelihoods = [
        compute_lagged_log_likelihood(sqrt_totals, distribution, lag) for lag in CLOCK_LAG_DAYS
    ]
    return np.nan_to_num(log_likelihoods, nan=_MISSING_LOG_LIKELIHOOD)


def _undo_shift(run: Ints, totals: Floats, expected: Floats, lag: int) -> Floats:
    """Move the totals of `run` back by `lag` days, preserving their sum.

    Totals that would move out of the run are distributed over the days that receive none.
    """
    has_source = np.isin(run + lag, run)
    moves_out = ~np.isin(run - lag, run)
    corrected = np.empty(len(run))
    corrected[has_source] = totals[run[has_source] + lag]
    corrected[~has_source] = distribute_total(
        totals[run[moves_out]].sum(), expected[run[~has_source]] + 0.01
    )
    return corrected


def _iterate_runs(days: Times, is_flagged: Mask, is_live: bool) -> Iterator[Ints]:
    """Yield the day indices of each run of flagged days; in live mode, each day separately.

    A long run is split at fixed dates, so that the result does not depend on the window.
    """
    flagged_days = np.flatnonzero(is_flagged)
    max_spacing = 0 if is_live else _MAX_RUN_SPACING_DAYS
    for run in np.split(flagged_days, np.flatnonzero(np.diff(flagged_days) > max_spacing) + 1):
        if len(run) and run[-1] - run[0] >= _MAX_RUN_DAYS:
            blocks = days[run].astype(np.int64) // _MAX_RUN_DAYS
            yield from np.split(run, np.flatnonzero(np.diff(blocks)) + 1)
        elif len(run):
            yield run
