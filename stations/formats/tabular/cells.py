"""Splitting of the rows below a header into columns of text."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from analytics.core.arrays import Ints
from stations.formats.containers.text import DICTIONARY_TYPE, TextBlock
from stations.formats.parse_report import ParseReport
from stations.formats.tabular.header import SPACE_SEPARATOR, TableHeader

# "#12" is not a comment: it may be a station
_COMMENT_PATTERN = re.compile(r"^#(?:[ #].*)?$", re.MULTILINE)
_MAX_INT8_DICTIONARY_SIZE = 127


@dataclass
class CellTable:
    """The cells of the selected columns, with the row number of each row."""

    row_numbers: Ints
    cells: dict[int, pa.ChunkedArray]  # by column index, without surrounding whitespace


def read_cells(
    blocks: Iterable[TextBlock],
    header: TableHeader,
    is_categorical: Mapping[int, bool],
    report: ParseReport,
) -> CellTable:
    """Read the selected columns, skipping comments and rows in which all of them are empty.

    `is_categorical` maps the index of each column to read to whether it is dictionary-encoded.
    """
    row_number_chunks = []
    initial_rejected_count = report.rejected_count
    chunks: dict[int, list[pa.Array]] = {column_index: [] for column_index in is_categorical}
    is_space_separated = header.separator == SPACE_SEPARATOR
    header = replace(header, separator="\t") if is_space_separated else header
    for first_row_number, text in blocks:
        header_line_count = max(header.last_row_number + 1 - first_row_number, 0)
        text = text.split("\n", header_line_count)[-1]
        first_row_number += header_line_count
        if "#" in text:
            text = _COMMENT_PATTERN.sub("", text)
        if is_space_separated:
            text = "\n".join("\t".join(line.split()) for line in text.split("\n"))
        parsed = _parse_regular_block(text, first_row_number, header, is_categorical)
        row_numbers, cells = parsed or _parse_irregular_block(
            text, first_row_number, header, is_categorical, report
        )
        cells = [pc.utf8_trim_whitespace(column) for column in cells]
        has_content = reduce(pc.or_, (pc.not_equal(column, "") for column in cells))
        if has_content.false_count:
            row_numbers = row_numbers[np.asarray(has_content)]
            cells = [column.filter(has_content) for column in cells]
        row_number_chunks.append(row_numbers)
        for column_index, column in zip(is_categorical, cells, strict=True):
            chunks[column_index].append(
                _encode_dictionary(column) if is_categorical[column_index] else column
            )
    row_numbers = np.concatenate(row_number_chunks)
    report.row_count += len(row_numbers) + report.rejected_count - initial_rejected_count
    return CellTable(
        row_numbers,
        {
            column_index: _concatenate_chunks(column_chunks)
            for column_index, column_chunks in chunks.items()
        },
    )


def _encode_dictionary(column: pa.Array) -> pa.Array:
    """Dictionary-encode `column`, with one byte per row where possible, as in most blocks."""
    encoded = column.dictionary_encode()
    if len(encoded.dictionary) > _MAX_INT8_DICTIONARY_SIZE:
        return encoded
    return encoded.cast(pa.dictionary(pa.int8(), pa.string()))


def _concatenate_chunks(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = [chunk.cast(DICTIONARY_TYPE) for chunk in chunks]
    return pa.chunked_array(chunks)


def _parse_regular_block(
    text: str, first_row_number: int, header: TableHeader, column_indices: Collection[int]
) -> tuple[Ints, list[pa.Array]] | None:
    """Parse with Arrow's fast reader. Return None unless every line is one complete row."""
    if '"' in text and (f'{header.separator} "' in text or text.count('"') % 2):
        return None
    names = [str(column_index) for column_index in range(len(header.column_names))]
    selected_names = [names[column_index] for column_index in column_indices]
    data = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=selected_names,
                column_types=dict.fromkeys(selected_names, pa.string()),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n"):
        return None
    row_numbers = np.arange(first_row_number, first_row_number + len(table), dtype=np.int32)
    return row_numbers, [column.combine_chunks() for column in table.columns]


def _parse_irregular_block(
    text: str,
    first_row_number: int,
    header: TableHeader,
    column_indices: Collection[int],
    report: ParseReport,
) -> tuple[Ints, list[pa.Array]]:
    """Parse row by row, for empty lines, rows of unequal length or line breaks within cells."""
    column_count = len(header.column_names)
    row_numbers, parsed_rows = [], []
    for line_index, cells in _iterate_csv_rows(text, header.separator):
        if cells is None:
            report.add_problems(
                np.array([first_row_number + line_index]), ["a quotation mark is out of place"]
            )
        elif "".join(cells[column_count:]).strip():
            cause = f"the row has {len(cells)} cells but the header has {column_count}"
            report.add_problems(np.array([first_row_number + line_index]), [cause])
        elif cells:
            row_numbers.append(first_row_number + line_index)
            parsed_rows.append(cells)
    return np.array(row_numbers, np.int32), [
        pa.array(
            [cells[column_index] if column_index < len(cells) else "" for cells in parsed_rows],
            pa.string(),
        )
        for column_index in column_indices
    ]


def _iterate_csv_rows(text: str, separator: str) -> Iterator[tuple[int, list[str] | None]]:
    """Yield each row's line index and cells, with None for a row with an unbalanced quote.

    Parsing resumes on the next line, so that such a quote does not consume the later rows.
    """
    lines = [line.rstrip(" ") + "\n" for line in text.split("\n")[:-1]]
    index = 0
    while index < len(lines):
        start = index
        remaining_lines = (lines[line_index] for line_index in range(start, len(lines)))
        reader = csv.reader(
            remaining_lines, delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                yield index, cells
                index = start + reader.line_num
        except csv.Error:
            yield index, None
            index += 1
