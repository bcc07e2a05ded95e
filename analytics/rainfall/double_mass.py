"""Comparison of a gauge with its neighbours: double-mass curve and monthly catch ratios."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Times
from analytics.core.series import Series
from analytics.rainfall.preprocessing.gauge_record import (
    GaugeRecord,
    build_day_axis,
    fit_gauge_baseline,
)

MAX_CATCH_DEVIATION = 0.25  # tolerated relative deviation from a gauge's median catch ratio
_MIN_DAYS_PER_MONTH = 15  # for a monthly ratio
_MIN_TOTAL_MM = 10  # for a monthly ratio; also regularises the neighbours' scale factors


class DailyTotals(NamedTuple):
    """The totals of several gauges on a common axis of rain days."""

    days: Times
    totals: Floats  # (gauges, days), in mm


class DoubleMassCurve(NamedTuple):
    """Cumulative totals in mm. A change of slope between the two indicates a change of catch."""

    days: Times
    gauge_totals: Floats
    neighbour_totals: Floats
    slope: float  # the median monthly catch ratio


class MonthlyCatch(NamedTuple):
    """Monthly totals in mm, and the ratio of the gauge's to the neighbours'."""

    months: Times
    gauge_totals: Floats
    neighbour_totals: Floats
    ratios: Floats  # NaN for a month that is too dry or too incomplete
    median_ratio: float


def compute_daily_totals(gauges: Sequence[Series], day_start_hour: float) -> DailyTotals:
    """Aggregate `gauges` to rain days. The total of an incomplete day is NaN."""
    records = [
        GaugeRecord.from_series(series, fit_gauge_baseline(series), day_start_hour, is_live=False)
        for series in gauges
    ]
    days = build_day_axis(records)
    totals = np.full((len(records), len(days)), np.nan)
    for gauge, record in enumerate(records):
        is_complete = record.compute_daily_coverage(days) == 1
        totals[gauge, is_complete] = record.compute_daily_totals(days)[is_complete]
    return DailyTotals(days, totals)


def compute_double_mass(daily_totals: DailyTotals, weights: Sequence[float]) -> DoubleMassCurve:
    """Return the curve of the first gauge against the mean of the rest, weighted by `weights`."""
    days, gauge_totals, neighbour_totals = _pair_with_neighbour_mean(daily_totals, weights)
    slope = compute_catch_ratios(daily_totals, weights).median_ratio
    return DoubleMassCurve(days, gauge_totals.cumsum(), neighbour_totals.cumsum(), slope)


def compute_catch_ratios(daily_totals: DailyTotals, weights: Sequence[float]) -> MonthlyCatch:
    """Return the ratios of the first gauge to the mean of the rest, weighted by `weights`."""
    days, gauge_totals, neighbour_totals = _pair_with_neighbour_mean(daily_totals, weights)
    months, month_indices, day_counts = np.unique(
        days.astype("M8[M]"), return_inverse=True, return_counts=True
    )
    gauge_sums = np.bincount(month_indices, gauge_totals).astype(float)
    neighbour_sums = np.bincount(month_indices, neighbour_totals).astype(float)
    has_ratio = (day_counts >= _MIN_DAYS_PER_MONTH) & (neighbour_sums >= _MIN_TOTAL_MM)
    ratios = gauge_sums / np.where(has_ratio, neighbour_sums, np.nan)
    median_ratio = float(np.median(ratios[has_ratio])) if has_ratio.any() else np.nan
    return MonthlyCatch(months, gauge_sums, neighbour_sums, ratios, median_ratio)


def _pair_with_neighbour_mean(
    daily_totals: DailyTotals, weights: Sequence[float]
) -> tuple[Times, Floats, Floats]:
    """Return the days with a total at the gauge and a neighbour, that total, and the mean.

    Each neighbour is scaled to the long-term catch of all neighbours, so that its missing days do
    not change the slope of the curve.
    """
    gauge_totals, neighbour_totals = daily_totals.totals[0], daily_totals.totals[1:]
    daily_weights = np.array(weights, float)[:, None] * np.isfinite(neighbour_totals)
    is_paired = np.isfinite(gauge_totals) & (daily_weights.sum(axis=0) > 0)
    daily_weights = daily_weights[:, is_paired] / daily_weights[:, is_paired].sum(axis=0)
    neighbour_totals = np.nan_to_num(neighbour_totals[:, is_paired])
    weighted_totals = daily_weights * neighbour_totals
    reference_sums = (daily_weights > 0) @ weighted_totals.sum(axis=0)
    scales = (reference_sums + _MIN_TOTAL_MM) / (neighbour_totals.sum(axis=1) + _MIN_TOTAL_MM)
    return daily_totals.days[is_paired], gauge_totals[is_paired], scales @ weighted_totals
