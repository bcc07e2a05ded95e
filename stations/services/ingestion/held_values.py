"""Held values: late or changed values for an approved period.

They are stored and displayed, but not published until the period is reopened.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from django.contrib.auth.models import User
from django.db.models import QuerySet

from analytics.core.arrays import Ints
from stations.models import HeldChunk, Series, Upload
from stations.services.approval import guards
from stations.services.ingestion import writer
from stations.storage import arrow_codec, column_ops, raw_values, time_ranges
from stations.storage.arrow_codec import RawRows
from stations.storage.selection import ALL_ROWS, SeriesSelection


class HeldRows(RawRows):
    """Held values. For reviewed history, `values` are the reviewed ones."""

    upload: Ints  # the id of the upload that contained the row


def list_held_chunks(series: Sequence[Series]) -> QuerySet[HeldChunk]:
    """Return the held chunks of `series`, except those of withdrawn uploads."""
    return HeldChunk.objects.filter(series__in=series, upload__withdrawal=None)


def read_held_rows(series: Series, selection: SeriesSelection = ALL_ROWS) -> HeldRows:
    """Return the newest held row of each time and channel."""
    chunks = selection.filter_chunks(list_held_chunks([series]))
    return _read_newest_rows(chunks, selection).get(series.pk, _merge_rows([]))


def count_held_rows(
    series: Sequence[Series], start: datetime | None = None, end: datetime | None = None
) -> dict[int, int]:
    """Count the held rows from `start` to `end` inclusive, by series id."""
    selection = SeriesSelection(start, end)
    held_rows = _read_newest_rows(selection.filter_chunks(list_held_chunks(series)), selection)
    return defaultdict(int, {pk: column_ops.count_rows(rows) for pk, rows in held_rows.items()})


def read_upload_held_rows(upload: Upload) -> dict[int, HeldRows]:
    """Return the rows of `upload` that are still held, by series id."""
    return _read_newest_rows(upload.held_chunks.all(), ALL_ROWS)


def release_held_values(user: User, series: Sequence[Series]) -> list[Upload]:
    """Import the held rows at the stations of `series` whose period is no longer locked.

    Call it within `locks.lock_network`, after reopening a period. Returns a new upload for each
    original upload with released rows, in the original order.
    """
    station_series = Series.objects.filter(station__in={member.station_id for member in series})
    held_chunks = list_held_chunks(list(station_series)).select_related("upload")
    chunks_by_upload: dict[Upload, list[HeldChunk]] = defaultdict(list)
    for chunk in held_chunks.order_by("upload_id", "pk"):
        chunks_by_upload[chunk.upload].append(chunk)
    series_by_id = (
        station_series.select_related("station__network").in_bulk() if chunks_by_upload else {}
    )
    locked_ranges = guards.get_locked_raw_periods(series_by_id.values())

    release_uploads = []
    for original, chunks in chunks_by_upload.items():
        unlocked_parts = defaultdict(list)
        for chunk in chunks:
            rows = arrow_codec.deserialize_columns(chunk.data, RawRows)
            is_locked = time_ranges.is_in_ranges(rows["times"], locked_ranges[chunk.series_id])
            if not is_locked.all():
                chunk_series = series_by_id[chunk.series_id]
                still_held_rows = column_ops.take_rows(rows, is_locked)
                unlocked_parts[chunk_series].append(column_ops.take_rows(rows, ~is_locked))
                writer.write_held_rows(original, chunk_series, still_held_rows)
                chunk.delete()
        if unlocked_parts:
            release_upload = _build_release_upload(original, user)
            rows_by_series = {
                chunk_series: column_ops.sort_rows(column_ops.concatenate_rows(parts))
                for chunk_series, parts in unlocked_parts.items()
            }
            writer.write_upload(release_upload, rows_by_series)
            release_uploads.append(release_upload)
    return release_uploads


def _build_release_upload(original: Upload, user: User) -> Upload:
    """Build a separate upload, so that `as_of` queries see when its values were published."""
    return Upload(
        network=original.network,
        user=original.user,
        replace=original.replace,
        options=original.options,
        releases=original,
        rejected=0,
        notes=[f"held since {original}, until {user} reopened the period"],
    )


def _read_newest_rows(
    chunks: QuerySet[HeldChunk], selection: SeriesSelection
) -> dict[int, HeldRows]:
    """Return the newest upload's row of each time and channel, by series id."""
    parts_by_series = defaultdict(list)
    newest_first = chunks.order_by("-upload_id").values_list("series", "upload", "data")
    for series_id, upload_id, data in newest_first:
        rows = raw_values.merge_duplicate_rows(
            selection.select_rows(arrow_codec.deserialize_columns(data, RawRows))
        )
        values = raw_values.get_published_values(rows)
        held_rows: HeldRows = {
            **column_ops.get_index(rows),
            "values": values,
            "malformed": rows["malformed"],
            "upload": np.full(len(values), upload_id),
        }
        parts_by_series[series_id].append(held_rows)
    return {series_id: _merge_rows(parts) for series_id, parts in parts_by_series.items()}


def _merge_rows(parts: list[HeldRows]) -> HeldRows:
    """Concatenate `parts`, keeping the first row of each time and channel."""
    no_rows: HeldRows = {**raw_values.EMPTY_RAW_COLUMNS, "upload": np.empty(0, int)}
    return column_ops.deduplicate_rows(column_ops.concatenate_rows([no_rows, *parts]))
