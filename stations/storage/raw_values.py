"""The raw record of a series: its immutable batches, overlaid.

Each live value is a batch of its own. To avoid decoding each of them, small chunks are also copied
into compacted chunks, which give the same record.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeIs

import numpy as np
from django.db import connection
from django.db.models import Q

from analytics.core.arrays import TIME_DTYPE, Floats
from analytics.core.series import Key
from analytics.core.series import Series as AnalyticsSeries
from stations.models import CompactedChunk, RawChunk, RepeatChunk, Series, Upload
from stations.models.chunk import MAX_SMALL_CHUNK_ROWS
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import RankedRows, RawRows, RepeatRows, ReviewedRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import ALL_ROWS, SeriesSelection

# A series' small chunks are compacted after this many imports, or up to twice as many.
MIN_IMPORTS_PER_COMPACTION = 8

EMPTY_RAW_COLUMNS: RawRows = {
    **column_ops.make_index_columns(np.empty(0, TIME_DTYPE)),
    "values": np.empty(0),
    "malformed": np.empty(0, bool),
}
# One statement, so that it never sees a partial compaction. Compacted chunks have a null rank.
_CHUNKS_SQL = f"""
    SELECT s.id, c.data, (SELECT CASE WHEN u.replace THEN -u.id ELSE u.id END
                          FROM stations_upload u WHERE u.id = c.upload_id)
    FROM stations_series s, LATERAL (
        SELECT block, start, "end", data, upload_id FROM stations_rawchunk
        WHERE series_id = s.id AND count > {MAX_SMALL_CHUNK_ROWS}
        UNION ALL SELECT block, start, "end", data, upload_id FROM stations_rawchunk
        WHERE series_id = s.id AND count <= {MAX_SMALL_CHUNK_ROWS} AND id > s.last_compacted_id
        UNION ALL SELECT block, start, "end", data, NULL FROM stations_compactedchunk
        WHERE series_id = s.id
    ) c
    WHERE s.id = ANY(%(series)s)
        AND (%(start)s::timestamptz IS NULL OR c."end" >= %(start)s)
        AND (%(end)s::timestamptz IS NULL OR c.start <= %(end)s)
        AND (%(blocks)s::int[] IS NULL OR c.block = ANY(%(blocks)s))
    ORDER BY c.start
"""
# The uploads that are withdrawn, or that were imported after `as_of`.
_EXCLUDED_UPLOADS_SQL = """
    SELECT upload_id FROM stations_withdrawal WHERE created <= coalesce(%(as_of)s, created)
    UNION ALL SELECT id FROM stations_upload WHERE created > %(as_of)s AND network_id IN (
        SELECT network_id FROM stations_station t JOIN stations_series s ON s.station_id = t.id
        WHERE s.id = ANY(%(series)s))
"""


def read_raw_rows(series: Sequence[Series], selection: SeriesSelection = ALL_ROWS) -> list[RawRows]:
    """Return each series' raw rows, one per time and channel.

    A number takes precedence over a blank. Among numbers, the last batch imported with `replace`
    wins, and otherwise the first batch.
    """
    batches = defaultdict(list)
    for pk, data, rank in fetch_raw_chunks(series, selection):
        batches[pk].append((data, rank))
    excluded_upload_ids = np.array(
        [pk for [pk] in _execute_query(_EXCLUDED_UPLOADS_SQL, series, selection)], int
    )
    return [
        _overlay_batches(batches.pop(member.pk, []), selection, excluded_upload_ids)
        for member in series
    ]


def fetch_raw_chunks(
    series: Sequence[Series], selection: SeriesSelection = ALL_ROWS
) -> list[tuple[int, bytes, int | None]]:
    """Return (series id, data, rank) of the selected chunks, including withdrawn ones."""
    return _execute_query(_CHUNKS_SQL, series, selection)


def has_review_columns(rows: RawRows) -> TypeIs[ReviewedRows]:
    """Return whether `rows` come from an import of reviewed history."""
    return "published" in rows


def get_published_values(rows: RawRows) -> Floats:
    """Return the values that `rows` would publish: the reviewed ones, if they have any."""
    return rows["published"] if has_review_columns(rows) else rows["values"]


def select_raw_columns(rows: RawRows) -> RawRows:
    """Return only the columns that `RawRows` declares."""
    raw_rows: RawRows = {
        **column_ops.get_index(rows),
        "values": rows["values"],
        "malformed": rows["malformed"],
    }
    if "flags" in rows:
        raw_rows["flags"] = rows["flags"]
    return raw_rows


def merge_duplicate_rows[RowsT: RawRows](rows: RowsT) -> RowsT:
    """Merge the repeated times of one batch's sorted rows, as `Series.from_unsorted` does."""
    [keys] = column_ops.compute_row_keys(rows)
    if (keys[1:] > keys[:-1]).all():
        return rows
    merged_series = AnalyticsSeries.from_unsorted(
        Key("", ""), keys.view(TIME_DTYPE), rows["values"], rows["malformed"]
    )
    merged = column_ops.deduplicate_rows(rows)  # a copy, since there are duplicates
    merged["values"] = merged_series.values
    merged["malformed"] = merged_series.is_malformed
    return merged


def build_raw_chunks(upload: Upload, series: Series, rows: RawRows) -> list[RawChunk]:
    """Split `rows` into unsaved chunks of `series` that belong to `upload`."""
    return [
        RawChunk(upload=upload, series=series, **fields) for fields in iterate_chunk_fields(rows)
    ]


def build_repeat_chunks(
    upload: Upload, series: Series, rows: IndexRows, is_reviewed: bool = False
) -> list[RepeatChunk]:
    """Build chunks of only the index of `rows`. If `is_reviewed`, they repeat no raw value."""
    repeat_rows: RepeatRows = {**column_ops.deduplicate_rows(column_ops.get_index(rows))}
    if is_reviewed:
        repeat_rows["reviewed"] = np.ones(column_ops.count_rows(repeat_rows), bool)
    parts = (
        {name: part[name] for name in part if name != "count"}
        for part in iterate_chunk_fields(repeat_rows)
    )
    return [RepeatChunk(upload=upload, series=series, **fields) for fields in parts]


def iterate_chunk_fields(rows: IndexRows) -> Iterator[dict[str, Any]]:
    """Split `rows` into chunks, and yield the model fields of each."""
    for block, part in column_ops.split_into_chunks(rows):
        start, end = map(column_ops.to_datetime, part["times"][[0, -1]])
        count, data = column_ops.count_rows(part), arrow_codec.serialize_columns(part)
        yield {"block": block, "start": start, "end": end, "count": count, "data": data}


def compact_chunks(series: Series) -> None:
    """Count an import, and compact the small chunks if that is due.

    Call it within `lock_network`, after saving the import's chunks. The caller saves `series`.
    """
    series.uncompacted_count += 1
    # The threshold varies by series, so that a network's series are not all compacted at once.
    threshold = MIN_IMPORTS_PER_COMPACTION + series.pk % MIN_IMPORTS_PER_COMPACTION
    if series.uncompacted_count < threshold:
        return
    small_chunks = RawChunk.objects.filter(
        series=series, count__lte=MAX_SMALL_CHUNK_ROWS, pk__gt=series.last_compacted_id
    )
    uncompacted = list(small_chunks.values_list("pk", "block", "data", "upload", "upload__replace"))
    series.uncompacted_count = 0
    if not uncompacted:
        return
    series.last_compacted_id = max(row[0] for row in uncompacted)
    parts = [
        _decode_ranked_rows(data, -pk if replaces else pk)
        for _, _, data, pk, replaces in uncompacted
    ]
    has_capacity = Q(
        count__lt=column_ops.CHUNK_ROWS // 4, block__in={row[1] for row in uncompacted}
    )
    open_chunks = CompactedChunk.objects.filter(has_capacity, series=series)
    parts += (
        arrow_codec.deserialize_columns(data, RankedRows)
        for data in open_chunks.values_list("data", flat=True)
    )
    open_chunks.delete()
    rows = column_ops.sort_rows(column_ops.concatenate_rows(parts))
    CompactedChunk.objects.bulk_create(
        CompactedChunk(series=series, **fields) for fields in iterate_chunk_fields(rows)
    )


def _execute_query(sql: str, series: Sequence[Series], selection: SeriesSelection) -> list[Any]:
    blocks = (
        sorted(
            {int(channel_id) // column_ops.CHANNELS_PER_BLOCK for channel_id in selection.channels}
        )
        or None
    )
    parameters = {
        "series": [member.pk for member in series],
        "blocks": blocks,
        "start": selection.start,
        "end": selection.end,
        "as_of": selection.as_of,
    }
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def _decode_ranked_rows(
    data: bytes | memoryview, rank: int | None, selection: SeriesSelection = ALL_ROWS
) -> RankedRows:
    """Decode a chunk and add `rank`; None means a compacted chunk, which has that column."""
    if rank is None:
        return selection.select_rows(arrow_codec.deserialize_columns(data, RankedRows))
    rows = merge_duplicate_rows(
        selection.select_rows(arrow_codec.deserialize_columns(data, RawRows))
    )
    return {**rows, "rank": np.full(column_ops.count_rows(rows), rank)}


def _overlay_batches(
    batches: list[tuple[bytes, int | None]],
    selection: SeriesSelection,
    excluded_upload_ids: np.ndarray,
) -> RawRows:
    parts = [_decode_ranked_rows(data, rank, selection) for data, rank in batches]
    no_rows: RankedRows = {**EMPTY_RAW_COLUMNS, "rank": np.empty(0, int)}
    rows = column_ops.concatenate_rows([no_rows, *parts])
    if (
        len(excluded_upload_ids)
        and (is_excluded := np.isin(abs(rows["rank"]), excluded_upload_ids)).any()
    ):
        rows = column_ops.take_rows(rows, ~is_excluded)
    rank = column_ops.get_columns(rows).pop("rank")
    if (rows["times"][1:] > rows["times"][:-1]).all():
        return rows
    return column_ops.deduplicate_rows(
        column_ops.take_rows(rows, np.lexsort([rank, np.isnan(rows["values"])]))
    )
