"""Writers of CSV, JSON and Parquet, which accept tables with any columns."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from stations.formats.export.arrow_utils import (
    TextColumn,
    concatenate_columns,
    encode_rows,
    format_cells,
    format_iso_times,
    is_text_column,
    iterate_batches,
)
from stations.formats.parsing.identifiers import FORMULA_PATTERN

_NUMBER_PATTERN = r"^[+-]?\d+(\.\d+)?$"


def stream_csv(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield comma-separated UTF-8, with spreadsheet formulas escaped by an apostrophe."""
    for index, batch in enumerate(iterate_batches(tables)):
        columns = [
            _escape_formulas(column) if is_text_column(column) else format_iso_times(column)
            for column in batch.columns
        ]
        # Arrow quotes all text or none. Semicolons and tabs are separators in other locales.
        needs_quotes = any(
            _has_matching_cell(column, '[,;"\t\r\n]')
            for column in batch.columns
            if is_text_column(column)
        )
        options = pyarrow.csv.WriteOptions(
            include_header=index == 0,
            quoting_style="needed" if needs_quotes else "none",
            quoting_header="none",
        )
        buffer = io.BytesIO()
        pyarrow.csv.write_csv(pa.table(columns, batch.column_names), buffer, options)
        yield buffer.getvalue()


def stream_json(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield a JSON array with an object for each row."""
    yield b"["
    for index, batch in enumerate(filter(len, iterate_batches(tables))):
        parts: list[TextColumn] = []
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            prefix = "," if parts else ",{"
            parts += [f"{prefix}{json.dumps(name)}:", _format_json_values(column).fill_null("null")]
        rows = encode_rows(*parts, "}")
        yield rows.removeprefix(b",") if index == 0 else rows
    yield b"]"


def stream_parquet(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield a Zstandard-compressed Parquet file with a row group for each batch."""
    buffer = io.BytesIO()
    batches = iterate_batches(tables)
    first_batch = next(batches)
    with pyarrow.parquet.ParquetWriter(buffer, first_batch.schema, compression="zstd") as writer:
        for batch in chain([first_batch], batches):
            writer.write_table(batch)
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _format_json_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_text_column(column):
        return format_cells(column, json.dumps)
    if pa.types.is_temporal(column.type):
        return concatenate_columns('"', format_iso_times(column), '"')
    return column.cast(pa.string())


def _has_matching_cell(column: pa.ChunkedArray, pattern: str) -> bool:
    texts = column.unique().cast(pa.string())
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, except signed numbers."""
    if not _has_matching_cell(column, FORMULA_PATTERN):
        return column
    text = column.cast(pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(text, FORMULA_PATTERN),
        pc.match_substring_regex(text, _NUMBER_PATTERN),
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
