"""Merging of a job's results into the stored assessment chunks. Only changed ones are rewritten."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Times
from stations.models import AssessmentChunk, ChangeCause, Series
from stations.models.period import filter_overlapping_range
from stations.services.publication import change_feed, downsampling, published_series
from stations.services.publication.replay import PublishedSeries, is_equal_or_both_nan
from stations.services.scheduling.job_range import JobRange
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import AssessmentRows
from stations.storage.time_ranges import MAX_TIME, TimeRange

_COMPARED_COLUMNS = ("value", *arrow_codec.ASSESSMENT_COLUMNS)


@dataclass(frozen=True)
class ChunkUpdate:
    """The chunks to insert and delete for one series.

    It is valid only while the chunks stored in the job's range are those of `base_chunk_ids`.
    """

    series: Series
    base_chunk_ids: set[int]
    new_chunks: list[AssessmentChunk]
    obsolete_chunk_ids: list[int]
    changed_range: TimeRange | None  # from the first to the last row whose result changes


def build_chunk_update(
    series: Series,
    blocks: Iterable[tuple[int, AssessmentRows]],
    published: PublishedSeries,
    job_range: JobRange,
    stored_chunks: Sequence[AssessmentChunk],
) -> ChunkUpdate:
    """Replace the rows of `stored_chunks` in `job_range` with new rows, without saving them.

    `blocks` has the number and the new rows of each block of channels. A chunk whose hash is
    unchanged is not rewritten.
    """
    new_chunks = []
    obsolete_chunk_ids = []
    changed_times = []
    for block, new_parts, block_chunks in _pair_blocks(blocks, stored_chunks):
        retained_parts = [
            part for chunk in block_chunks for part in _read_rows_outside(chunk, job_range)
        ]
        unmatched_hashes = {chunk.sha256 for chunk in block_chunks}
        written_parts = []
        for rows in _split_into_chunks(new_parts + retained_parts, job_range):
            chunk = _build_chunk(series, block, rows, published, job_range)
            if chunk.sha256 in unmatched_hashes:
                unmatched_hashes.remove(chunk.sha256)
            else:
                new_chunks.append(chunk)
                written_parts.append(rows)
        obsolete_chunks = [chunk for chunk in block_chunks if chunk.sha256 in unmatched_hashes]
        obsolete_chunk_ids += [chunk.pk for chunk in obsolete_chunks]
        obsolete_parts = [
            arrow_codec.deserialize_columns(chunk.data, AssessmentRows, include_bands=False)
            for chunk in obsolete_chunks
        ]
        times = _find_changed_times(obsolete_parts, written_parts)
        if len(times):
            changed_times += [times.min(), times.max()]
    changed_range = TimeRange.from_times(np.sort(changed_times)) if changed_times else None
    base_chunk_ids = {chunk.pk for chunk in stored_chunks}
    return ChunkUpdate(series, base_chunk_ids, new_chunks, obsolete_chunk_ids, changed_range)


def load_assessment_chunks(
    series: Iterable[Series], job_range: JobRange
) -> dict[int, list[AssessmentChunk]]:
    """Return the chunks that overlap `job_range`, by series id and in time order."""
    chunks_by_series = defaultdict(list)
    chunks = filter_overlapping_range(
        AssessmentChunk.objects.filter(series__in=series), job_range.time_range
    )
    for chunk in chunks.defer("downsampled").order_by("start"):
        chunks_by_series[chunk.series_id].append(chunk)
    return chunks_by_series


def find_outdated_series(updates: Collection[ChunkUpdate], job_range: JobRange) -> list[Series]:
    """Return the series whose chunks another job has changed since their update was built."""
    chunks = AssessmentChunk.objects.filter(series__in=[update.series for update in updates])
    chunks = filter_overlapping_range(chunks, job_range.time_range)
    chunk_ids = defaultdict(set)
    for series_id, chunk_id in chunks.values_list("series", "pk"):
        chunk_ids[series_id].add(chunk_id)
    return [
        update.series for update in updates if chunk_ids[update.series.pk] != update.base_chunk_ids
    ]


def save_chunk_updates(updates: Collection[ChunkUpdate]) -> None:
    """Apply `updates`, and record their changed ranges in the change feed."""
    obsolete_ids = [pk for update in updates for pk in update.obsolete_chunk_ids]
    AssessmentChunk.objects.filter(pk__in=obsolete_ids).delete()
    new_chunks = [chunk for update in updates for chunk in update.new_chunks]
    AssessmentChunk.objects.bulk_create(new_chunks, batch_size=50)
    change_feed.record_changes(
        ChangeCause.CHECK,
        [(update.series.pk, update.changed_range) for update in updates if update.changed_range],
    )


def _pair_blocks(
    blocks: Iterable[tuple[int, AssessmentRows]], stored_chunks: Sequence[AssessmentChunk]
) -> Iterator[tuple[int, list[AssessmentRows], list[AssessmentChunk]]]:
    """Yield the number, new rows and stored chunks of each block. Either list may be empty."""
    chunks_by_block = defaultdict(list)
    for chunk in stored_chunks:
        chunks_by_block[chunk.block].append(chunk)
    for block, rows in blocks:
        yield block, [rows], chunks_by_block.pop(block, [])
    for block, chunks in chunks_by_block.items():
        yield block, [], chunks


def _read_rows_outside(chunk: AssessmentChunk, job_range: JobRange) -> list[AssessmentRows]:
    """Return the rows of `chunk` before and after `job_range`."""
    if job_range.time_range.contains_range(chunk.time_range):
        return []
    rows = arrow_codec.deserialize_columns(chunk.data, AssessmentRows)
    inside = job_range.time_range.find_row_slice(rows["times"])
    return [
        column_ops.take_rows(rows, slice(inside.start)),
        column_ops.take_rows(rows, slice(inside.stop, None)),
    ]


def _split_into_chunks(
    parts: list[AssessmentRows], job_range: JobRange
) -> Iterator[AssessmentRows]:
    """Yield the rows of each chunk. Live rows get separate chunks, which are fast to rewrite."""
    parts = [part for part in parts if column_ops.count_rows(part)]
    if not parts:
        return
    rows = column_ops.sort_rows(column_ops.concatenate_rows(parts))
    delayed_range = TimeRange(end=job_range.live_start or MAX_TIME)
    first_live_row = delayed_range.find_row_slice(rows["times"]).stop
    for row_slice in (slice(first_live_row), slice(first_live_row, None)):
        for _, chunk_rows in column_ops.split_into_chunks(column_ops.take_rows(rows, row_slice)):
            yield chunk_rows


def _build_chunk(
    series: Series,
    block: int,
    rows: AssessmentRows,
    published: PublishedSeries,
    job_range: JobRange,
) -> AssessmentChunk:
    """Serialise `rows`. Delayed chunks of a long single-channel series get a downsampled copy."""
    first, last = rows["times"][[0, -1]]
    data = arrow_codec.serialize_columns(rows)
    needs_downsampling = (
        not (series.is_multichannel or job_range.is_live)
        and series.count > downsampling.MAX_FULL_RESOLUTION_ROWS
    )
    loaded_times = published.times
    is_loaded = len(loaded_times) and loaded_times[0] <= first and last <= loaded_times[-1]
    downsampled = None
    if needs_downsampling and is_loaded:
        result_rows = arrow_codec.drop_band_columns(rows)
        output_rows = published_series.join_published_columns(result_rows, published)
        downsampled = arrow_codec.serialize_columns(downsampling.downsample_min_max(output_rows))
    return AssessmentChunk(
        series=series,
        block=block,
        start=column_ops.to_datetime(first),
        end=column_ops.to_datetime(last),
        data=data,
        downsampled=downsampled,
        sha256=hashlib.sha256(data + (downsampled or b"")).hexdigest(),
    )


def _find_changed_times(old_parts: list[AssessmentRows], new_parts: list[AssessmentRows]) -> Times:
    """Return the unsorted times of the rows that are added, removed or changed, ignoring bands."""
    if not (old_parts and new_parts):
        times = [part["times"] for part in old_parts + new_parts]
        return np.concatenate([np.empty(0, TIME_DTYPE), *times])
    old, new = (
        column_ops.concatenate_rows([arrow_codec.drop_band_columns(part) for part in parts])
        for parts in (old_parts, new_parts)
    )
    old_rows, new_rows = column_ops.match_rows(old, new)
    old_columns, new_columns = column_ops.get_columns(old), column_ops.get_columns(new)
    is_equal = np.all(
        [
            is_equal_or_both_nan(old_columns[name][old_rows], new_columns[name][new_rows])
            for name in _COMPARED_COLUMNS
        ],
        axis=0,
    )
    return np.r_[
        np.delete(old["times"], old_rows[is_equal]), np.delete(new["times"], new_rows[is_equal])
    ]
