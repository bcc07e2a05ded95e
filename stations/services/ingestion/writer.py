"""Storage of one upload's rows. The number of queries does not grow with the number of series."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

import msgspec
import numpy as np
from django.db import connection

from analytics.core.arrays import Mask
from analytics.core.progress import ProgressCallback, ignore_progress, iterate_with_progress
from stations.models import ChangeCause, HeldChunk, RawChunk, RepeatChunk, Series, Upload
from stations.services.approval import guards
from stations.services.ingestion import reviewed_history
from stations.services.ingestion.comparison import RowComparison, compare_rows
from stations.services.ingestion.reviewed_history import HistoryImportPlan
from stations.services.publication import change_feed, published_series
from stations.services.scheduling import runs
from stations.storage import arrow_codec, column_ops, raw_values, time_ranges
from stations.storage.arrow_codec import RawRows, ReviewedRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

MAX_PROBLEMS = 1000  # messages stored with an upload, for parsing and again for conflicts

_UPDATED_SERIES_FIELDS = (
    "start",
    "end",
    "count",
    "has_flags",
    "clock",
    "layout",
    "stated_unit",
    "last_compacted_id",
    "uncompacted_count",
)
# Raw SQL, because Django takes ten times as long to build the equivalent `bulk_update`.
_ASSIGNMENTS_SQL = ", ".join(f'"{name}" = new."{name}"' for name in _UPDATED_SERIES_FIELDS)
_UPDATE_SERIES_SQL = f"""
    UPDATE stations_series s SET {_ASSIGNMENTS_SQL}
    FROM json_populate_recordset(NULL::stations_series, %s) new WHERE s.id = new.id
"""


@dataclass
class _WritePlan:
    """An upload's rows, classified by how they are stored."""

    # New or conflicting rows.
    raw_rows: dict[Series, RawRows] = field(default_factory=dict)
    # Rows equal to the stored ones. Only their times are stored.
    repeated_rows: list[tuple[Series, RawRows]] = field(default_factory=list)
    # Rows that would change an approved period.
    held_rows: dict[Series, RawRows] = field(default_factory=dict)
    # Reviewed history for times that already have a raw value.
    repeated_history_rows: list[tuple[Series, RawRows]] = field(default_factory=list)
    changed_ranges: list[runs.ChangedRange] = field(default_factory=list)
    history: HistoryImportPlan = field(default_factory=HistoryImportPlan)


def write_upload(
    upload: Upload,
    rows_by_series: Mapping[Series, RawRows],
    progress: ProgressCallback = ignore_progress,
) -> list[reviewed_history.ImportedApproval]:
    """Save `upload` with its rows, enqueue their check, and return the periods to approve.

    Call it within `locks.lock_network`, with series that were read under that lock.
    """
    upload.new = upload.repeated = upload.conflicting = 0
    plan = _WritePlan()
    locked_ranges = guards.get_locked_raw_periods(rows_by_series)
    stored_rows = _read_stored_rows(rows_by_series)
    channel_names = (
        published_series.get_channel_names(list(rows_by_series))
        if any(series.is_multichannel for series in rows_by_series)
        else {0: ""}
    )
    for series, rows in iterate_with_progress(rows_by_series.items(), "Comparing", progress):
        stored = stored_rows.pop(series, raw_values.EMPTY_RAW_COLUMNS)
        _classify_rows(upload, series, rows, stored, locked_ranges[series.pk], channel_names, plan)
    if any(map(raw_values.has_review_columns, rows_by_series.values())):
        upload.notes = plan.history.notes + upload.notes
        upload.problems += plan.history.conflict_messages
    held_notes = [_format_held_note(series, rows) for series, rows in plan.held_rows.items()]
    upload.notes = held_notes[:MAX_PROBLEMS] + upload.notes
    del upload.problems[2 * MAX_PROBLEMS :]
    upload.save()
    _save_plan(upload, plan, progress)
    plan.history.save_decisions(upload)
    return plan.history.approvals


def write_held_rows(upload: Upload, series: Series, rows: RawRows) -> None:
    """Store `rows` as held, so that they are not published until their period is reopened."""
    chunks = (
        HeldChunk(upload=upload, series=series, **fields)
        for fields in raw_values.iterate_chunk_fields(rows)
    )
    HeldChunk.objects.bulk_create(chunks, batch_size=200)


def _read_stored_rows(rows_by_series: Mapping[Series, RawRows]) -> dict[Series, RawRows]:
    """Read the stored raw rows in the time range of each series' imported rows.

    Series whose ranges start and end on the same dates share one read.
    """
    batches = defaultdict(list)
    for series, rows in rows_by_series.items():
        time_range = TimeRange.from_times(rows["times"])
        stored_range = TimeRange.from_inclusive(series.start, series.end)
        if series.start and series.end and time_range.overlaps_range(stored_range):
            batches[time_range.start.date(), time_range.last.date()].append((series, time_range))
    stored_rows: dict[Series, RawRows] = {}
    for batch in batches.values():
        batch_series, ranges = zip(*batch, strict=True)
        selection = SeriesSelection.from_range(reduce(TimeRange.enclose_range, ranges))
        batch_rows = raw_values.read_raw_rows(batch_series, selection)
        stored_rows |= zip(batch_series, batch_rows, strict=True)
    return stored_rows


def _classify_rows(
    upload: Upload,
    series: Series,
    rows: RawRows,
    stored: RawRows,
    locked_ranges: list[TimeRange],
    channel_names: Mapping[int, str],
    plan: _WritePlan,
) -> None:
    """Add one series' `rows` to `plan` and to the counts of `upload`."""
    if raw_values.has_review_columns(rows):
        rows = reviewed_history.mask_published_copies(rows, stored)
        existing_rows = column_ops.take_rows(rows, column_ops.match_rows(rows, stored)[0])
        plan.repeated_history_rows.append((series, existing_rows))
    is_locked = time_ranges.is_in_ranges(rows["times"], locked_ranges)
    if is_locked.any():
        locked_rows = column_ops.take_rows(rows, is_locked)
        rows = column_ops.take_rows(rows, ~is_locked)
        is_held = compare_rows(series, locked_rows, stored, channel_names).is_different
        if raw_values.has_review_columns(locked_rows):
            is_held = is_held | reviewed_history.find_differing_rows(series, locked_rows)
        if upload.replace:  # a repeat of the stored value must also replace a held value
            is_held = is_held | _find_rows_with_held_value(series, locked_rows)
        upload.held += int(is_held.sum())
        upload.repeated += int((~is_held).sum())
        plan.repeated_rows.append((series, column_ops.take_rows(locked_rows, ~is_held)))
        if is_held.any():
            plan.held_rows[series] = column_ops.take_rows(locked_rows, is_held)
    if column_ops.count_rows(rows):
        if raw_values.has_review_columns(rows):
            for part in _split_at_locked_ranges(rows, locked_ranges):
                plan.history.add_rows(series, part, stored, upload.replace)
        comparison = compare_rows(series, rows, stored, channel_names)
        _add_unlocked_rows(upload, series, rows, comparison, plan)


def _add_unlocked_rows(
    upload: Upload, series: Series, rows: RawRows, comparison: RowComparison, plan: _WritePlan
) -> None:
    """Add `rows` to `plan`, and update the counts of `upload` and the extent of `series`.

    Duplicate times are not merged, so that both of two conflicting duplicates are stored.
    """
    upload.new += comparison.new_count
    upload.repeated += comparison.repeated_count
    upload.conflicting += comparison.conflicting_count
    upload.problems += comparison.conflict_messages
    is_different = comparison.is_different
    if not is_different.all():
        plan.repeated_rows.append((series, column_ops.take_rows(rows, ~is_different)))
    if not is_different.any():
        return
    raw_rows = column_ops.take_rows(raw_values.select_raw_columns(rows), is_different)
    time_range = TimeRange.from_times(raw_rows["times"])
    plan.raw_rows[series] = raw_rows
    if comparison.new_count or upload.replace:
        plan.changed_ranges.append(runs.ChangedRange(series.pk, time_range))
    series.start = min(series.start or time_range.start, time_range.start)
    series.end = max(series.end or time_range.last, time_range.last)
    series.count += comparison.added_time_count
    series.has_flags |= "flags" in raw_rows


def _find_rows_with_held_value(series: Series, rows: RawRows) -> Mask:
    """Return a mask of the non-NaN `rows` whose time and channel already have a held row."""
    chunks = HeldChunk.objects.filter(series=series, upload__withdrawal=None)
    chunks = SeriesSelection.from_rows(rows).filter_chunks(chunks)
    has_held_value = np.zeros(column_ops.count_rows(rows), bool)
    for data in chunks.values_list("data", flat=True):
        held_rows = column_ops.deduplicate_rows(arrow_codec.deserialize_columns(data, IndexRows))
        has_held_value[column_ops.match_rows(rows, held_rows)[0]] = True
    return has_held_value & ~np.isnan(raw_values.get_published_values(rows))


def _split_at_locked_ranges(
    rows: ReviewedRows, locked_ranges: list[TimeRange]
) -> Iterator[ReviewedRows]:
    """Split the unlocked `rows` so that no part spans one of `locked_ranges`."""
    starts = [column_ops.to_datetime64(time_range.start) for time_range in locked_ranges]
    edges = np.unique([0, *map(rows["times"].searchsorted, starts), column_ops.count_rows(rows)])
    return (column_ops.take_rows(rows, slice(start, stop)) for start, stop in pairwise(edges))


def _save_plan(upload: Upload, plan: _WritePlan, progress: ProgressCallback) -> None:
    raw_chunks = [
        chunk
        for series, rows in iterate_with_progress(plan.raw_rows.items(), "Storing", progress)
        for chunk in raw_values.build_raw_chunks(upload, series, rows)
    ]
    RawChunk.objects.bulk_create(raw_chunks, batch_size=500)

    repeat_chunks: list[RepeatChunk] = []
    for series, rows in plan.repeated_rows:
        numeric_rows = column_ops.take_rows(rows, ~np.isnan(rows["values"]))
        repeat_chunks += raw_values.build_repeat_chunks(upload, series, numeric_rows)
    for series, rows in plan.repeated_history_rows:
        repeat_chunks += raw_values.build_repeat_chunks(upload, series, rows, is_reviewed=True)
    RepeatChunk.objects.bulk_create(repeat_chunks, batch_size=500)

    for series, rows in plan.held_rows.items():
        write_held_rows(upload, series, rows)
    for series in plan.raw_rows:
        raw_values.compact_chunks(series)
    if plan.raw_rows:
        series_fields = [
            {name: getattr(series, name) for name in ("id", *_UPDATED_SERIES_FIELDS)}
            for series in plan.raw_rows
        ]
        with connection.cursor() as cursor:
            cursor.execute(_UPDATE_SERIES_SQL, [msgspec.json.encode(series_fields).decode()])
    if plan.changed_ranges:
        change_feed.record_changes(ChangeCause.IMPORT, plan.changed_ranges)
        runs.enqueue_run(upload.network, changed_ranges=plan.changed_ranges)


def _format_held_note(series: Series, rows: RawRows) -> str:
    time_range = TimeRange.from_times(rows["times"])
    return (
        f"{series}: held until an approver reopens {time_range.start:%Y-%m-%d %H:%M} to "
        f"{time_range.last:%Y-%m-%d %H:%M} UTC: {column_ops.count_rows(rows):,} of its rows"
    )
