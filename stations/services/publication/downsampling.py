"""Min-max downsampling of long series for charts, which preserves peaks and faults."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from analytics.core.assessment import Flag
from analytics.numerics.downsampling import select_min_max_rows
from stations.models import Action, AssessmentChunk, Decision, RawChunk, Role, Series, Summary
from stations.models.period import list_time_ranges
from stations.services import permissions
from stations.services.publication import published_series
from stations.services.publication.published_series import PublishedWindow
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import OutputRows
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

MAX_FULL_RESOLUTION_ROWS = 150_000
DEFAULT_BUCKET_ROWS = 256  # in the downsampled rows that a check stores
MAX_BUCKETS = 4000
MIN_BUCKET_ROWS = 5  # smaller buckets would hardly reduce the row count


def read_downsampled_window(
    user: permissions.Actor,
    series: Series,
    start: datetime | None = None,
    end: datetime | None = None,
    channel: int | None = None,
    include_bands: bool = True,
) -> PublishedWindow:
    """Read like `read_published_window`, but return a long range downsampled and without bands."""
    permissions.require_role(user, series.station.network, Role.VIEWER)
    selection = SeriesSelection(start, end, [channel] if channel else ())
    if (
        series.is_multichannel
        or series.count <= MAX_FULL_RESOLUTION_ROWS
        or _estimate_row_count(series, selection) <= MAX_FULL_RESOLUTION_ROWS
    ):
        return PublishedWindow.from_columns(
            published_series.read_assessed_rows(series, selection, include_bands)
        )
    rows = column_ops.concatenate_rows(list(_iterate_downsampled_rows(series, selection)))
    bucket_rows = column_ops.count_rows(rows) // MAX_BUCKETS
    if bucket_rows >= MIN_BUCKET_ROWS:
        rows = downsample_min_max(rows, bucket_rows)
    return PublishedWindow.from_columns(rows)


def downsample_min_max(rows: OutputRows, bucket_rows: int = DEFAULT_BUCKET_ROWS) -> OutputRows:
    """Keep each bucket's minimum and maximum raw and published values, and its worst fault."""
    row_count = column_ops.count_rows(rows)
    if row_count <= bucket_rows:
        return rows
    is_fault = np.isin(rows["flag"], [Flag.SUSPECT, Flag.FAIL])
    fault_priorities = np.where(is_fault, rows["level"] + 1, 0)  # non-zero even at level 0
    row_indices = select_min_max_rows(
        np.arange(0, row_count, bucket_rows),
        [rows["value"], rows["raw"]],
        gap_columns=[rows["value"]],
        priority_columns=[fault_priorities],
    )
    return column_ops.take_rows(rows, row_indices)


def _estimate_row_count(series: Series, selection: SeriesSelection) -> float:
    """Return the larger of two estimates: by assessment chunks, and assuming uniform sampling."""
    if not (series.start and series.end):
        return 0
    chunk_count = selection.filter_chunks(AssessmentChunk.objects.filter(series=series)).count()
    start = max(selection.start or series.start, series.start)
    end = min(selection.end or series.end, series.end)
    selected_fraction = (end - start) / (series.end - series.start)
    return max(chunk_count * column_ops.CHUNK_ROWS, series.count * selected_fraction)


def _iterate_downsampled_rows(series: Series, selection: SeriesSelection) -> Iterator[OutputRows]:
    """Yield the downsampled rows in time order: stored ones where valid, else recomputed ones."""

    def downsample_range(time_range: TimeRange) -> OutputRows:
        return downsample_min_max(
            published_series.read_assessed_rows(
                series, SeriesSelection.from_range(time_range), include_bands=False
            )
        )

    changed_ranges = _list_changes_since_check(series)
    chunks = selection.filter_chunks(AssessmentChunk.objects.filter(series=series)).order_by(
        "start"
    )
    selected_range = selection.time_range
    start = selected_range.start
    # Whether rows from `start` onwards may precede the next chunk that is usable as stored.
    has_pending_rows = True
    for chunk_start, chunk_end, data in chunks.values_list("start", "end", "downsampled"):
        chunk_range = TimeRange.from_inclusive(chunk_start, chunk_end)
        is_partly_selected = not selected_range.contains_range(chunk_range)
        if is_partly_selected or not data or chunk_range.overlaps_any(changed_ranges):
            has_pending_rows = True
            continue
        if has_pending_rows or TimeRange.from_inclusive(start, chunk_start).overlaps_any(
            changed_ranges
        ):
            yield downsample_range(TimeRange(start, chunk_range.start))
        yield arrow_codec.deserialize_columns(data, OutputRows)
        start = chunk_range.end
        has_pending_rows = False
    yield downsample_range(TimeRange(start, selected_range.end))


def _list_changes_since_check(series: Series) -> list[TimeRange]:
    """Return the ranges that imports and decisions have changed since the last check."""
    summary = Summary.objects.filter(series=series).only("last_upload", "last_decision").first()
    if summary is None:
        return []
    new_chunks = RawChunk.objects.filter(series=series, upload__gt=summary.last_upload)
    decisions = Decision.objects.filter(series=series).defer("rows")
    new_decisions = decisions.filter(pk__gt=summary.last_decision)
    margin = sum(
        (abs(decision.shift) for decision in decisions.filter(action=Action.SHIFT)), timedelta()
    )
    periods = list_time_ranges(new_chunks) + list_time_ranges(new_decisions)
    return [period.add_margin(margin) for period in periods]
