"""The log of changed time ranges, from which clients update a replica with `changed_since`."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import numpy as np
from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from analytics.core.arrays import TIME_DTYPE
from stations.models import Action, Change, ChangeCause, RawChunk, Series
from stations.models.period import list_time_ranges
from stations.services.approval import guards
from stations.services.publication import replay
from stations.storage import arrow_codec, column_ops, raw_values, time_ranges
from stations.storage.arrow_codec import RawRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

MIN_COMPACTION_AGE = timedelta(days=30)
_COMPACTION_WINDOW = timedelta(days=7)  # the range of creation times that one call compacts

# A writer locks its network's row, and so has a transaction id, before it timestamps a change.
_CURSOR_SQL = """
    SELECT least(statement_timestamp(), min(xact_start)) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
        AND backend_xid IS NOT NULL AND pid <> pg_backend_pid()
"""
_COMPACTION_SQL = """
    WITH old AS (DELETE FROM stations_change WHERE created BETWEEN %s AND %s RETURNING *)
    INSERT INTO stations_change (id, series_id, cause, start, "end", created)
    SELECT max(id), series_id, cause, min(start), max("end"), max(created) FROM old
    GROUP BY series_id, cause, created::date, start::date, "end"::date
"""


def record_changes(cause: ChangeCause, changed_ranges: Iterable[tuple[int, TimeRange]]) -> None:
    """Log `changed_ranges`, given as (series id, range). Call within `locks.lock_network`."""
    changes = [
        Change(
            series_id=series_id, start=time_range.start, end=time_range.last_or_none, cause=cause
        )
        for series_id, time_range in changed_ranges
    ]
    Change.objects.bulk_create(changes, batch_size=2000)


def get_changes_cursor() -> datetime:
    """Return the `changed_since` for a client's next request.

    Every change that a read after this call cannot see yet will have this time or a later one. It
    is the current time, unless a transaction that began earlier is still writing.
    """
    with connection.cursor() as cursor:
        cursor.execute(_CURSOR_SQL)
        return cursor.fetchone()[0]


def filter_changed_series(all_series: QuerySet[Series], since: datetime) -> QuerySet[Series]:
    """Return the series that have a change logged at or after `since`."""
    return all_series.filter(
        Exists(Change.objects.filter(series=OuterRef("pk"), created__gte=since))
    )


def list_changed_periods(series: Series, selection: SeriesSelection) -> list[TimeRange]:
    """Return the ranges that changed since `selection.changed_since`, including shift targets."""
    logged_ranges = time_ranges.merge_ranges(
        list_time_ranges(series.changes.filter(created__gte=selection.changed_since))
    )
    if not logged_ranges:
        return []
    affected_ranges = guards.add_shift_targets(
        logged_ranges, guards.get_clock_shifts([series.pk])[series.pk]
    )
    return time_ranges.clip_ranges(affected_ranges, selection.time_range)


def select_changed_rows(series: Series, selection: SeriesSelection, rows: RawRows) -> RawRows:
    """Return the raw `rows` changed since `selection.changed_since`, and NaN for removed ones."""
    if selection.changed_since is None:
        return rows
    changed_ranges = list_changed_periods(series, selection)
    index = replay.merge_indexes([rows, find_removed_rows(series, selection)])
    padded_rows: RawRows = {
        **index,
        "values": column_ops.look_up_column(index, rows, "values", np.nan),
        "malformed": column_ops.look_up_column(index, rows, "malformed", False),
    }
    if "flags" in rows:
        padded_rows["flags"] = column_ops.look_up_column(index, rows, "flags", "")
    return column_ops.take_rows(
        padded_rows, time_ranges.is_in_ranges(padded_rows["times"], changed_ranges)
    )


def find_removed_rows(series: Series, selection: SeriesSelection) -> IndexRows:
    """Return the rows that withdrawals and undos may have removed since `changed_since`."""
    since = selection.changed_since
    withdrawn_chunks = RawChunk.objects.filter(
        series=series, upload__withdrawal__created__gte=since
    )
    undone_decisions = series.decisions.filter(undone_by__created__gte=since).exclude(rows=None)
    serialized_tables = [
        *withdrawn_chunks.values_list("data", flat=True),
        *undone_decisions.values_list("rows", flat=True),
    ]
    indexes = [column_ops.make_index_columns(np.empty(0, TIME_DTYPE))]
    was_active = Q(undone_by=None) | Q(undone_by__created__gte=since)
    shifts = series.decisions.filter(was_active, action=Action.SHIFT).order_by("pk")
    margin = sum((abs(shift.shift) for shift in shifts), timedelta())
    # An undone shift had moved raw values, gap fills, and the values of other shifts.
    for shift in shifts.exclude(undone_by=None):
        shift_window = SeriesSelection(shift.start, shift.end, shift.channels).add_margin(margin)
        indexes += raw_values.read_raw_rows([series], shift_window)
        overlapping = series.decisions.filter_overlapping(shift_window.start, shift_window.end)
        serialized_tables += overlapping.values_list("rows", flat=True)
    indexes += (
        arrow_codec.deserialize_columns(data, IndexRows) for data in serialized_tables if data
    )
    index = replay.merge_indexes(indexes)
    for shift in shifts:
        index = replay.add_shifted_index(index, shift)
    return selection.select_rows(index)


def compact_changes() -> None:
    """Merge old changes to one per day, since a live series logs a change for every value."""
    until = timezone.now() - MIN_COMPACTION_AGE
    with connection.cursor() as cursor:
        cursor.execute(_COMPACTION_SQL, [until - _COMPACTION_WINDOW, until])
