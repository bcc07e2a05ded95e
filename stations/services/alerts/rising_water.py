"""Detection of a rapid rise at or near a gauge that has stopped reporting."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Times
from analytics.core.series import Series as AnalyticsSeries
from analytics.core.variables import VARIABLE_CATALOGUE
from stations.models import Link, Series
from stations.services.publication import published_series
from stations.storage import column_ops

RISE_VARIABLES = [name for name, variable in VARIABLE_CATALOGUE.items() if variable.has_rise_alerts]
RISE_STEPS = 6  # a rise is the change over this many values
MIN_RISE_QUANTILE = 0.98  # a rise must exceed this quantile of such changes
HISTORY_STEPS = 3000  # from which that quantile is computed
RISE_WINDOW = timedelta(days=1)  # a neighbour's rise counts for this long after the last value


class StaleSeries(NamedTuple):
    """A series that has stopped reporting."""

    series: Series
    last_value_time: datetime
    step: timedelta


def find_rising_gauges(stale_series: Iterable[StaleSeries]) -> dict[Series, AnalyticsSeries]:
    """Map each stale series to itself or to a linked gauge that shows a rise, if there is one."""
    batches: dict[tuple[date, timedelta], dict[Series, datetime]] = defaultdict(dict)
    for series, last_time, step in stale_series:
        if series.variable in RISE_VARIABLES and not series.is_multichannel:
            batches[last_time.date(), step][series] = last_time
    return {
        series: rising_gauge
        for (_, step), last_times in batches.items()
        for series, rising_gauge in _match_rising_gauges(last_times, step)
    }


def read_recent_history(
    series: list[Series], last_time: datetime, step: timedelta
) -> list[AnalyticsSeries]:
    """Read the published values from `HISTORY_STEPS` before `last_time` to a day after it."""
    return published_series.read_history(
        None, series, last_time - HISTORY_STEPS * min(step, RISE_WINDOW), last_time + RISE_WINDOW
    )


def _match_rising_gauges(
    last_times: dict[Series, datetime], step: timedelta
) -> Iterator[tuple[Series, AnalyticsSeries]]:
    """Process series that stopped on the same day, so that their gauges are read only once."""
    candidates = {series: [series] for series in last_times}
    links = Link.objects.filter(
        target__in=last_times, source__variable__in=RISE_VARIABLES, correlation__gt=0
    )
    for link in links.select_related("target", "source__station__network"):
        candidates[link.target].append(link.source)
    gauges = list(
        {gauge for series_candidates in candidates.values() for gauge in series_candidates}
    )
    rises = {
        gauge.key: (gauge, _find_rise_times(gauge))
        for gauge in read_recent_history(gauges, max(last_times.values()), step)
    }
    for series, last_time in last_times.items():
        window_start, window_end = (
            column_ops.to_datetime64(last_time),
            column_ops.to_datetime64(last_time + RISE_WINDOW),
        )
        for rising_gauge, times in (
            rises[gauge.key] for gauge in candidates[series] if gauge.key in rises
        ):
            if ((times >= window_start) & (times <= window_end)).any():
                yield series, rising_gauge
                break


def _find_rise_times(gauge: AnalyticsSeries) -> Times:
    is_present = ~np.isnan(gauge.values)
    times, values = gauge.times[is_present][RISE_STEPS:], gauge.values[is_present]
    changes = values[RISE_STEPS:] - values[:-RISE_STEPS]
    return times[changes > max(np.quantile(changes, MIN_RISE_QUANTILE), 0)] if len(times) else times
