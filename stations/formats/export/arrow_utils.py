"""Helpers shared by the writers: series metadata, batching, and vectorised text formatting."""

import html
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.series import Site
from analytics.core.variables import get_variable
from stations.formats.errors import FormatError

BATCH_ROWS = 100_000
_METADATA_KEY = b"qcportal"

type TextColumn = pa.ChunkedArray | pa.Array | str


class SeriesMetadata(NamedTuple):
    """The description of the one series in a table."""

    station: str
    variable: str
    unit: str
    site: Site
    aggregation_period: str  # empty unless the table holds aggregates


class StreamBuffer(io.RawIOBase):
    """An unseekable output file whose contents are collected for streaming."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.chunks.append(bytes(data))
        return len(data)

    def drain_bytes(self) -> bytes:
        """Return the bytes written since the last call, and clear the buffer."""
        data, self.chunks = b"".join(self.chunks), []
        return data


def attach_series_metadata(
    table: pa.Table, site: Site, unit: str = "", aggregation_period: str = ""
) -> pa.Table:
    """Store the site, aggregation period and (non-catalogue) unit in the table's schema."""
    return table.replace_schema_metadata(
        {_METADATA_KEY: msgspec.json.encode((site, unit, aggregation_period))}
    )


def get_series_metadata(table: pa.Table) -> SeriesMetadata:
    """Return the metadata of a non-empty table, with defaults if none is attached."""
    station, name = (table[column][0].as_py() for column in ("station", "variable"))
    stored = (table.schema.metadata or {}).get(_METADATA_KEY)
    site, unit, period = msgspec.json.decode(stored or b'[{},"",""]', type=tuple[Site, str, str])
    return SeriesMetadata(station, name, get_variable(name).unit or unit, site, period)


def require_scalar_series(tables: Iterable[pa.Table], format_name: str) -> Iterator[pa.Table]:
    """Return the non-empty tables. Raise `FormatError` for a grid or a chain.

    This is not a generator, so it raises before any byte of the response is sent.
    """
    remaining_tables = iter(tables)
    first_table = next(remaining_tables)
    if {"latitude", "depth"} & set(first_table.column_names):
        raise FormatError(f"{format_name} cannot represent cells or depths: choose NetCDF or CSV")
    return filter(len, chain([first_table], remaining_tables))


def iterate_batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Yield batches of at most `BATCH_ROWS`, with null for NaN. An empty table yields one."""
    for table in tables:
        for start in range(0, max(len(table), 1), BATCH_ROWS):
            batch = table.slice(start, BATCH_ROWS)
            yield pa.table(
                [_replace_non_finite_with_null(column) for column in batch.columns],
                batch.column_names,
            )


def _replace_non_finite_with_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_floating(column.type):
        return column
    return pc.if_else(pc.is_finite(column), column, None)


def format_iso_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Format dates and times as ISO 8601, with Z for UTC. Return other columns unchanged."""
    if not pa.types.is_timestamp(column.type):
        return column.cast(pa.string()) if pa.types.is_date(column.type) else column
    naive = column.cast(pa.timestamp(column.type.unit))
    seconds = naive.cast(pa.timestamp("s"), safe=False)
    has_whole_seconds = pc.all(pc.equal(seconds.cast(naive.type), naive), min_count=0).as_py()
    text = (seconds if has_whole_seconds else naive).cast(pa.string())
    separator_index = len("yyyy-mm-dd")
    text = pc.binary_replace_slice(text, separator_index, separator_index + 1, "T")
    return pc.binary_join_element_wise(text, "Z", "") if column.type.tz else text


def is_text_column(column: pa.ChunkedArray) -> bool:
    """Return whether the column holds strings, possibly dictionary-encoded."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(value_type) or pa.types.is_large_string(value_type))


def format_cells(column: pa.ChunkedArray, format_cell: Callable[[str], str]) -> pa.Array:
    """Apply `format_cell` to the text of each cell, once per unique value. Nulls stay null."""
    encoded = column.dictionary_encode().combine_chunks()
    texts = [format_cell(str(cell)) for cell in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


def concatenate_columns(*parts: TextColumn) -> pa.ChunkedArray:
    """Concatenate `parts` row by row. A row is null if any of its parts is null."""
    columns = (
        part.combine_chunks() if isinstance(part, pa.ChunkedArray) else part for part in parts
    )
    return pc.binary_join_element_wise(*columns, "")


def encode_rows(*parts: TextColumn) -> bytes:
    """Concatenate `parts` row by row, and return all rows as one UTF-8 byte string."""
    rows = concatenate_columns(*parts)
    row_list = pa.ListArray.from_arrays([0, len(rows)], rows)
    return pc.binary_join(row_list, "")[0].as_buffer().to_pybytes()


def escape_xml(text: str) -> str:
    """Escape `text` for XML, removing the control characters that XML cannot contain."""
    return html.escape(re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text))
