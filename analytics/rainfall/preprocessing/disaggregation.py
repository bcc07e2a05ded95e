"""Distribution of a day's rain over a gauge's sub-daily steps, following its neighbours."""

from collections.abc import Mapping

import numpy as np

from analytics.core.arrays import Floats, Times
from analytics.core.durations import DAY
from analytics.rainfall.preprocessing.gauge_record import Durations, GaugeRecord
from analytics.rainfall.regression import GaugeRegression

_MAX_NEIGHBOURS = 6
_UNIFORM_MM_PER_DAY = 0.5  # allows for rain at the gauge in steps that are dry at its neighbours
_MIN_INTERVAL_COVERAGE = 0.9  # fraction of an interval for which a neighbour must have values


def compute_neighbour_mean(
    record: GaugeRecord,
    regression: GaugeRegression | None,
    records: Mapping[int, GaugeRecord],
    valid_values: Mapping[int, Floats],
) -> Floats:
    """Return the neighbours' weighted mean rain in each step of `record`, in mm.

    `records` and `valid_values` are keyed by gauge index. Only neighbours with the same or a
    shorter step are used. The mean is NaN where none of them covers the step.
    """
    step = record.baseline.properties.step
    neighbours = zip(*regression.same_day_neighbours, strict=True) if regression else ()
    usable_neighbours = [
        (neighbour, weight, scale)
        for neighbour, weight, scale in neighbours
        if neighbour in records and records[neighbour].baseline.properties.step <= step
    ]
    weighted_sums, weight_sums = np.zeros((2, len(record.days)))
    for neighbour, weight, scale in usable_neighbours[:_MAX_NEIGHBOURS]:
        totals = scale**2 * _sum_over_intervals(
            records[neighbour], valid_values[neighbour], record.timeline.times, record.durations
        )
        weighted_sums += weight * np.nan_to_num(totals)
        weight_sums += weight * np.isfinite(totals)
    return weighted_sums / np.where(weight_sums > 0, weight_sums, np.nan)


def compute_step_fractions(
    record: GaugeRecord,
    neighbour_mean: Floats,
    days: Times,
    uniform_mm_per_day: float = _UNIFORM_MM_PER_DAY,
) -> Floats:
    """Return each step's fraction of its day's rain.

    Fractions are proportional to `neighbour_mean` plus a uniform rate. The part of a day before the
    record's start or after its end gets a fraction in proportion to its duration.
    """
    weights = np.nan_to_num(neighbour_mean) + uniform_mm_per_day * (record.durations / DAY)
    day_coverage = record.sum_by_day(days, record.durations / DAY).clip(max=1)
    normalisers = day_coverage / record.sum_by_day(days, weights).clip(1e-9)
    return weights * normalisers[record.find_day_indices(days)]


def _sum_over_intervals(
    record: GaugeRecord, values: Floats, end_times: Times, durations: Durations
) -> Floats:
    """Sum the `values` of `record` over each interval; NaN where they cover too little of it."""
    # Integer thousandths of a mm make the sums independent of the record's start.
    cumulative_depth = np.r_[0, np.cumsum(np.rint(1000 * np.nan_to_num(values)))]
    cumulative_time = np.r_[0, np.cumsum(record.durations.astype(np.int64) * np.isfinite(values))]
    starts = np.searchsorted(record.timeline.times, end_times - durations, "right")
    ends = np.searchsorted(record.timeline.times, end_times, "right")
    covered_time = cumulative_time[ends] - cumulative_time[starts]
    is_covered = covered_time >= _MIN_INTERVAL_COVERAGE * durations.astype(np.int64)
    return np.where(is_covered, (cumulative_depth[ends] - cumulative_depth[starts]) / 1000, np.nan)
