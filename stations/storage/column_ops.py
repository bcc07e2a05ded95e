"""Operations on rows that are held as a dictionary of NumPy columns.

A schema is a `TypedDict` that extends `IndexRows`. The stored ones are in `arrow_codec`. The
functions here are generic over the schema, and also keep the columns that it does not declare.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from analytics.core.arrays import TIME_DTYPE, Ints, Mask, Times

CHUNK_ROWS = 8192
# Chunks are split by channel too, so that reading a cell or an hour never decodes a whole grid.
CHANNELS_PER_BLOCK = 256


class IndexRows(TypedDict):
    """The columns that identify a row. Rows are sorted by `times` and then by `channel`."""

    times: Times
    channel: Ints  # the id of a depth or a cell; 0 in a scalar series


def make_index_columns(times: Times, channel: int = 0) -> IndexRows:
    """Build the index of one channel's rows."""
    channel_ids = np.full(len(times), channel) if channel else np.zeros(len(times), np.int64)
    return {"times": times, "channel": channel_ids}


def get_index(rows: IndexRows) -> IndexRows:
    """Return only the index columns of `rows`."""
    return {"times": rows["times"], "channel": rows["channel"]}


def get_columns(rows: IndexRows) -> dict[str, NDArray]:
    """Return `rows` itself, typed for access by a computed column name."""
    return cast(dict[str, NDArray], rows)


def count_rows(rows: IndexRows) -> int:
    """Return the number of rows, which is the length of each column."""
    return len(rows["times"])


def take_rows[RowsT: IndexRows](rows: RowsT, selector: slice | Mask | Ints) -> RowsT:
    """Index every column with `selector`."""
    return cast(RowsT, {name: column[selector] for name, column in get_columns(rows).items()})


def concatenate_rows[RowsT: IndexRows](parts: Sequence[RowsT]) -> RowsT:
    """Concatenate `parts` without sorting. A column is NaN or "" in the parts that lack it."""
    tables = [get_columns(part) for part in parts]
    if len(tables) == 1:
        return cast(RowsT, dict(tables[0]))
    dtypes = {name: column.dtype for table in tables for name, column in table.items()}
    columns = {
        name: np.concatenate(
            [
                table[name] if name in table else _make_blank_column(len(table["times"]), dtype)
                for table in tables
            ]
        )
        for name, dtype in dtypes.items()
    }
    return cast(RowsT, columns)


def compute_row_keys(*tables: IndexRows) -> list[Ints]:
    """Return each table's integer sort keys. Rows with equal time and channel have equal keys."""
    table_timestamps = [table["times"].view(np.int64) for table in tables]
    if not any(table["channel"].any() for table in tables):
        return list(table_timestamps)
    unique_timestamps = np.unique(
        np.concatenate(
            [timestamps_us[_find_run_starts(timestamps_us)] for timestamps_us in table_timestamps]
        )
    )
    return [
        np.searchsorted(unique_timestamps, timestamps_us) << 32 | table["channel"]
        for timestamps_us, table in zip(table_timestamps, tables, strict=True)
    ]


def sort_rows[RowsT: IndexRows](rows: RowsT) -> RowsT:
    """Sort `rows` stably by time and channel."""
    [keys] = compute_row_keys(rows)
    if (keys[1:] >= keys[:-1]).all():
        return rows
    return take_rows(rows, keys.argsort(kind="stable"))


def deduplicate_rows[RowsT: IndexRows](rows: RowsT) -> RowsT:
    """Sort `rows`, and keep only the first of each time and channel."""
    rows = sort_rows(rows)
    is_first = _find_run_starts(*compute_row_keys(rows))
    return rows if is_first.all() else take_rows(rows, is_first)


def group_by_channel[RowsT: IndexRows](rows: RowsT) -> dict[int, RowsT]:
    """Split `rows` by channel id."""
    return dict(_group_rows(rows, rows["channel"]))


def split_into_chunks[RowsT: IndexRows](rows: RowsT) -> Iterator[tuple[int, RowsT]]:
    """Yield (block, rows) with about `CHUNK_ROWS` rows. Rows of one time stay together."""
    for block, block_rows in _group_rows(rows, rows["channel"] // CHANNELS_PER_BLOCK):
        times = block_rows["times"]
        edges = np.unique([*np.searchsorted(times, times[::CHUNK_ROWS]), len(times)])
        for row_slice in map(slice, edges, edges[1:], strict=False):
            yield block, take_rows(block_rows, row_slice)


def clip_rows[RowsT: IndexRows](
    rows: RowsT, start: datetime | None, end: datetime | None, channels: Sequence[int] = ()
) -> RowsT:
    """Return the rows from `start` to `end` inclusive, and only of `channels` if any are given."""
    rows = take_rows(rows, find_time_slice(rows["times"], start, end))
    return take_rows(rows, np.isin(rows["channel"], channels)) if len(channels) else rows


def find_time_slice(times: Times, start: datetime | None, end: datetime | None) -> slice:
    """Return the slice of the sorted `times` from `start` to `end` inclusive."""
    return slice(
        0 if start is None else int(np.searchsorted(times, to_datetime64(start))),
        len(times) if end is None else int(np.searchsorted(times, to_datetime64(end), "right")),
    )


def match_rows(left: IndexRows, right: IndexRows) -> tuple[Ints, Ints]:
    """Inner-join on time and channel, and return the row indices in `left` and in `right`."""
    if not count_rows(left):
        return np.empty(0, int), np.empty(0, int)
    start = int(np.searchsorted(right["times"], left["times"][0]))
    stop = int(np.searchsorted(right["times"], left["times"][-1], "right"))
    left_keys, right_keys = compute_row_keys(left, take_rows(get_index(right), slice(start, stop)))
    if np.array_equal(left_keys, right_keys):
        return np.arange(len(left_keys)), np.arange(start, stop)
    positions = np.searchsorted(right_keys, left_keys)
    candidates = np.flatnonzero(positions < len(right_keys))
    left_indices = candidates[right_keys[positions[candidates]] == left_keys[candidates]]
    return left_indices, start + positions[left_indices]


def look_up_column(index: IndexRows, source: IndexRows, name: str, default: float | str) -> NDArray:
    """Return the column `name` of `source` at the rows of `index`; `default` where it has none."""
    target_indices, source_indices = match_rows(index, source)
    source_column = get_columns(source)[name]
    column = np.full(count_rows(index), default, source_column.dtype)
    column[target_indices] = source_column[source_indices]
    return column


def to_datetime64(time: datetime) -> np.datetime64:
    """Convert an aware `time` to microseconds in UTC."""
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None), "us")


def to_datetime(time: np.datetime64) -> datetime:
    """Convert `time`, which is in UTC, to an aware datetime."""
    return time.astype(TIME_DTYPE).item().replace(tzinfo=UTC)


def _make_blank_column(row_count: int, dtype: np.dtype) -> NDArray:
    return np.full(row_count, "" if dtype.hasobject else np.nan, dtype)


def _find_run_starts(numbers: Ints) -> Mask:
    """Return a mask of the first element of each run of equal `numbers`."""
    return np.r_[True, numbers[1:] != numbers[:-1]][: len(numbers)]


def _group_rows[RowsT: IndexRows](rows: RowsT, labels: Ints) -> Iterator[tuple[int, RowsT]]:
    """Yield each distinct label in ascending order, with its rows."""
    if len(labels) and (labels == labels[0]).all():
        yield int(labels[0]), rows
    elif len(labels):
        order = labels.argsort(kind="stable")
        for indices in np.split(order, np.flatnonzero(_find_run_starts(labels[order]))[1:]):
            yield int(labels[indices[0]]), take_rows(rows, indices)
