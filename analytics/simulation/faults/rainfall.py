"""Injection of rain-gauge faults into daily totals, which are in mm."""

from bisect import bisect
from collections.abc import Mapping
from itertools import accumulate

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import Floats, Ints
from analytics.core.assessment import FaultKind
from analytics.numerics.gauge_resolution import (
    MIN_RESOLUTION_MM,
    estimate_resolutions,
    round_to_resolution,
)
from analytics.simulation.faults.distributions import sample_log_uniform

_FAULT_KINDS = (
    FaultKind.FALSE_RAIN,
    FaultKind.MISSED_RAIN,
    FaultKind.BLOCKED,
    FaultKind.UNIT,
    FaultKind.ACCUMULATED,
    FaultKind.SHIFTED,
    FaultKind.BIAS,
)
_MIN_FAULT_SIZE_MM = 8  # on at least one day; smaller differences between gauges are normal
_MAX_ATTEMPTS = 3  # start days that are tried for each fault
_MIN_CAPPED_DAYS = 20  # an upper limit on the totals is detectable only over a longer period
# Faults at the gauge are multiples of its resolution. The others arise in later processing.
_GAUGE_FAULT_PROBABILITY = 0.7
# Each of these maps a value to its probability.
_SHIFT_DAYS = {1: 0.76, 2: 0.12, 3: 0.06, 4: 0.06}
_SINGLE_DAY_UNIT_FACTORS = {10: 0.85, 25.4: 0.08, 100: 0.07}
_MULTI_DAY_UNIT_FACTORS = {10: 0.3, 25.4: 0.1, 1 / 10: 0.3, 1 / 25.4: 0.3}


def inject_rainfall_faults(
    totals: Floats, rng: Generator, spacing_days: int
) -> tuple[Floats, Ints]:
    """Return `totals` with faults about `spacing_days` apart, and each day's `FaultKind`."""
    corrupted = totals.copy()
    kinds = np.zeros(len(totals), np.int8)
    wet_totals = totals[totals > 0]
    heavy_total = max(
        float(np.quantile(wet_totals, 0.95)) if len(wet_totals) else 0, _MIN_FAULT_SIZE_MM
    )
    measured_days = np.flatnonzero(np.isfinite(totals))
    resolutions = estimate_resolutions(totals, is_live=False)
    start = int(rng.integers(min(spacing_days, len(measured_days) // 2) + 1))
    while start < len(measured_days):
        kind = _FAULT_KINDS[rng.integers(len(_FAULT_KINDS))]
        day_count = _sample_day_count(kind, rng)
        candidate_days = measured_days[start : start + spacing_days]
        for day in _select_start_days(kind, day_count, totals, candidate_days, heavy_total, rng):
            days = slice(day, day + day_count)
            is_gauge_fault = rng.random() < _GAUGE_FAULT_PROBABILITY
            resolution = resolutions[day] if is_gauge_fault else MIN_RESOLUTION_MM
            readings = _simulate_readings(totals, days, kind, heavy_total, resolution, rng)
            if (np.abs(readings - totals[days]) >= _MIN_FAULT_SIZE_MM).any():
                corrupted[days] = np.where(np.isnan(totals[days]), np.nan, readings)
                kinds[days] = kind
                start = int(np.searchsorted(measured_days, days.stop))
                break
        start += spacing_days // 2
    return corrupted, np.where(np.isnan(corrupted), 0, kinds)


def _simulate_readings(
    totals: Floats,
    days: slice,
    kind: FaultKind,
    heavy_total: float,
    resolution: float,
    rng: Generator,
) -> Floats:
    """Return what a gauge with this fault reports on `days`. `heavy_total` is a very wet day's."""
    true_totals = totals[days]
    day_count = len(true_totals)
    follows_heavy_rain = days.start > 0 and totals[days.start - 1] > heavy_total

    def round_reading(values: Floats | float) -> Floats:
        return round_to_resolution(values, resolution).round(1)

    match kind:
        case FaultKind.FALSE_RAIN if follows_heavy_rain and rng.random() < 0.7:
            return np.full(day_count, totals[days.start - 1])  # the gauge was not emptied
        case FaultKind.FALSE_RAIN:
            excess = heavy_total * sample_log_uniform(rng, 0.8, 6) * rng.uniform(0.8, 1, day_count)
            return round_reading(true_totals + excess)
        case FaultKind.UNIT:
            factors = _SINGLE_DAY_UNIT_FACTORS if day_count == 1 else _MULTI_DAY_UNIT_FACTORS
            factor = _sample_weighted(factors, rng)
            decimals = 1 if factor > 1 else 2
            return np.round(round_to_resolution(true_totals, resolution) * factor, decimals)
        case FaultKind.ACCUMULATED if np.isnan(true_totals).any():
            return np.full(day_count, np.nan)  # the sum is unknown
        case FaultKind.ACCUMULATED:
            return np.r_[np.zeros(day_count - 1), round_reading(np.asarray(true_totals.sum()))]
        case FaultKind.SHIFTED:
            lag = _sample_weighted(_SHIFT_DAYS, rng) * (1 if rng.random() < 0.5 else -1)
            return np.take(totals, days.start + np.arange(day_count) - lag, mode="clip")
        case FaultKind.BIAS if rng.random() < 0.65:  # undercatch
            return round_reading(true_totals * sample_log_uniform(rng, 0.15, 0.55))
        case FaultKind.BIAS:
            return round_reading(true_totals * sample_log_uniform(rng, 1.8, 3))
        case FaultKind.MISSED_RAIN if rng.random() < 0.25:  # spilt, or a digit was dropped
            return round_reading(true_totals * sample_log_uniform(rng, 0.05, 0.3))
        case FaultKind.BLOCKED if day_count > _MIN_CAPPED_DAYS and rng.random() < 0.3:
            # A partly blocked funnel limits the flow.
            return true_totals.clip(max=round_reading(heavy_total * rng.uniform(0.2, 0.7)))
        case FaultKind.BLOCKED if rng.random() < 0.15:  # a blocked funnel that still drips
            return np.round(np.minimum(true_totals, rng.uniform(0, 0.6, day_count)), 1)
        case _:
            return np.zeros_like(true_totals)


def _sample_day_count(kind: FaultKind, rng: Generator) -> int:
    match kind:
        case FaultKind.BLOCKED if rng.random() < 0.85:
            return round(sample_log_uniform(rng, 4, 40))
        case FaultKind.BLOCKED:
            return round(rng.uniform(40, 120))
        case FaultKind.SHIFTED:
            return round(sample_log_uniform(rng, 5, 56))
        case FaultKind.BIAS:
            return round(sample_log_uniform(rng, 12, 80))
        case FaultKind.ACCUMULATED:
            return 2 + min(int(rng.exponential(2)), 5)
        case FaultKind.UNIT if rng.random() < 0.1:
            return round(sample_log_uniform(rng, 5, 90))
        case FaultKind.FALSE_RAIN if rng.random() < 0.05:
            return int(rng.integers(2, 5))
        case _:
            return 1


def _select_start_days(
    kind: FaultKind, day_count: int, totals: Floats, days: Ints, heavy_total: float, rng: Generator
) -> Ints:
    """Return a few random `days` on which the weather would make this fault detectable."""
    if kind == FaultKind.MISSED_RAIN:
        is_suitable = totals[days] >= heavy_total * rng.uniform(0.5, 1)
    elif kind == FaultKind.UNIT:
        is_suitable = totals[days] >= heavy_total * rng.uniform(0.1, 0.3)
    elif kind == FaultKind.FALSE_RAIN:
        is_suitable = totals[days] <= heavy_total * sample_log_uniform(rng, 0.01, 0.5)
    else:
        # The period needs a wet day; for an accumulation, before the day that reports the sum.
        window_days = day_count - 1 if kind == FaultKind.ACCUMULATED else day_count
        is_wet = totals[days[0] : days[-1] + day_count] >= _MIN_FAULT_SIZE_MM
        wet_day_counts = np.r_[0, np.cumsum(is_wet)]
        starts = days - days[0]
        is_suitable = (
            wet_day_counts.take(starts + window_days, mode="clip") > wet_day_counts[starts]
        )
    return rng.permutation(days[is_suitable])[:_MAX_ATTEMPTS]


def _sample_weighted[T](probabilities: Mapping[T, float], rng: Generator) -> T:
    threshold = rng.random() * sum(probabilities.values())
    return list(probabilities)[bisect(list(accumulate(probabilities.values())), threshold)]
