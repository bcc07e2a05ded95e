"""Reading of a group's published series for a job, in bounded memory for any record length."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from analytics import partitioning
from analytics.core.arrays import Times
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.series import Series as AnalyticsSeries
from analytics.core.timeline import estimate_sampling_step
from stations.models import Group, Series
from stations.services.publication import published_series
from stations.services.publication.replay import PublishedSeries
from stations.services.review import qualifiers
from stations.storage import column_ops
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

GAP_BOUNDARY_ROWS = 64  # on each side of a gap; its length in steps is estimated from them
_STEP_ESTIMATE_ROWS = 1000
_SAMPLE_DURATION_FACTOR = 1.1  # so that the first read usually returns enough rows
_INITIAL_SEARCH_DURATION = timedelta(days=30)
_EMPTY_SEARCH_GROWTH_FACTOR = 8  # otherwise the duration of a search doubles


def list_group_series(group: Group) -> list[Series]:
    """Return the group's target and halo series, with their stations and seasons loaded."""
    members = Series.objects.filter(pk__in=group.member_series_ids)
    return list(members.select_related("station__network").prefetch_related("seasons"))


def load_window(series: list[Series], selection: SeriesSelection) -> dict[Series, PublishedSeries]:
    """Read the published rows of `series` in `selection`."""
    published = published_series.iterate_published_series(series, selection)
    return dict(zip(series, published, strict=True))


def to_analytics_window(
    published_by_series: Mapping[Series, PublishedSeries],
) -> list[AnalyticsSeries]:
    """Convert the non-empty series to one analytics series per channel, sorted by key."""
    channel_names = published_series.get_channel_names(list(published_by_series))
    window: list[AnalyticsSeries] = []
    for series, published in published_by_series.items():
        if len(published.times):
            window += published_series.to_analytics_series(series, published, channel_names)
    return sorted(window, key=lambda channel_series: channel_series.key)


def estimate_recent_step(times: Times) -> timedelta:
    """Estimate the sampling step from the newest of the sorted `times`."""
    step: timedelta = estimate_sampling_step(times[-_STEP_ESTIMATE_ROWS:]).astype(timedelta)
    return step


def load_training_sample(
    members: Iterable[Series], progress: ProgressCallback
) -> list[AnalyticsSeries]:
    """Read the newest rows of each series, without those that qualifiers exclude from training."""
    members = list(members)
    excluded_ranges = qualifiers.find_unrepresentative_decisions(members)
    sample = []
    for series in iterate_with_progress(members, "Loading", progress):
        max_rows = (
            partitioning.MAX_MULTICHANNEL_SAMPLE_ROWS
            if series.is_multichannel
            else partitioning.MAX_SAMPLE_ROWS
        )
        if series.start and series.end and series.count > max_rows:
            fraction = _SAMPLE_DURATION_FACTOR * max_rows / series.count
            duration = fraction * (series.end - series.start)
            published = _read_rows_before(series, series.end, max_rows, duration)
        else:
            published = published_series.read_published_series(series)
        published = qualifiers.mask_unrepresentative_rows(published, excluded_ranges[series.pk])
        sample += partitioning.select_training_sample(to_analytics_window({series: published}))
    return sample


def add_gap_boundary_rows(
    series: Series,
    published: PublishedSeries,
    loaded: SeriesSelection,
    assessed: SeriesSelection,
    live_start: datetime,
) -> PublishedSeries:
    """Add the rows at the far end of any gap that extends from `assessed` beyond `loaded`.

    `published` has the rows of `loaded`, which contains `assessed`. No rows from `live_start` on
    are added, and none to a multi-channel series.
    """
    if series.is_multichannel or not (series.start and series.end):
        return published
    if not assessed.time_range.overlaps_range(TimeRange.from_inclusive(series.start, series.end)):
        return published

    def has_few_rows(start: datetime | None, end: datetime | None) -> bool:
        row_slice = column_ops.find_time_slice(published.times, start, end)
        return len(published.times[row_slice]) < GAP_BOUNDARY_ROWS

    parts = [published.columns]
    if loaded.start and series.start < loaded.start and has_few_rows(None, assessed.start):
        earlier = _read_rows_before(
            series, TimeRange(end=loaded.start).last, GAP_BOUNDARY_ROWS, _INITIAL_SEARCH_DURATION
        )
        parts.insert(0, column_ops.take_rows(earlier.columns, slice(-GAP_BOUNDARY_ROWS, None)))
    last = min(series.end, TimeRange(end=live_start).last)
    if loaded.end and last > loaded.end and has_few_rows(assessed.end, None):
        later = _read_rows_after(series, loaded.time_range.end, last)
        parts.append(column_ops.take_rows(later.columns, slice(GAP_BOUNDARY_ROWS)))
    return PublishedSeries.from_columns(column_ops.concatenate_rows(parts))


def _read_rows_before(
    series: Series, last: datetime, min_rows: int, duration: timedelta
) -> PublishedSeries:
    """Read back from `last`, increasing `duration` until it has `min_rows` rows or all rows."""
    while series.start and duration < last - series.start:
        selection = SeriesSelection(last - duration, last)
        published = published_series.read_published_series(series, selection)
        if len(published.times) >= min_rows:
            return published
        duration *= 2 if len(published.times) > 1 else _EMPTY_SEARCH_GROWTH_FACTOR
    return published_series.read_published_series(series, SeriesSelection(None, last))


def _read_rows_after(series: Series, start: datetime, last: datetime) -> PublishedSeries:
    """Read at least `GAP_BOUNDARY_ROWS` rows from `start` on, or all rows up to `last`."""
    duration = _INITIAL_SEARCH_DURATION
    while duration < last - start:
        selection = SeriesSelection(start, start + duration)
        published = published_series.read_published_series(series, selection)
        if len(published.times) >= GAP_BOUNDARY_ROWS:
            return published
        duration *= 2 if len(published.times) > 1 else _EMPTY_SEARCH_GROWTH_FACTOR
    return published_series.read_published_series(series, SeriesSelection(start, last))
