"""Detection of a table's preamble, header row and units row, and a sample of its data rows."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from stations.formats.containers.text import TextBlock
from stations.formats.errors import NoDataError, quote_value
from stations.formats.parse_report import ParseReport
from stations.formats.parsing.units import is_unit

SPACE_SEPARATOR = " "
MAX_COLUMNS = 5_000
DATE_PATTERN = re.compile(
    r"(\d{4}[-/. ]\d\d?[-/. ]\d\d?|\d\d?[-/. ]+(\d\d?|[^\W\d]{3,9})[-/. ]+\d{2,4}"
    r"|[^\W\d]{3,9} \d\d?,? \d{4}|(1[6-9]|2[01])\d\d[01]\d[0-3]\d(\d\d){0,3})(\b|T)"
)
NUMBER_PATTERN = re.compile(r"[+\-\N{MINUS SIGN}]?[\d.,' \xa0]*\d[.,]?([eE][+-]?\d+)?")

_SEPARATORS = ",;\t|"
_MAX_PREAMBLE_LINES = 2_000
_SAMPLE_ROW_COUNT = 50
_SEPARATOR_SAMPLE_ROW_COUNT = 10
_MAX_SCANNED_CHARACTERS = 1000  # per line
_MAX_LISTED_COLUMNS = 12  # in a message
_EMBEDDED_DATE_PATTERN = re.compile(  # anywhere in a line
    r"\d{4}[-/.]\d\d?[-/.]\d|\d[-/.]\w{1,3}[-/.]\d\d|\d\d:\d\d:\d\d"
    r"|\b\d\d? [A-Za-z]{3,9} (19|20)\d\d\b|[A-Za-z]{3} \d\d?, \d{4}|^(19|20)\d\d[01]\d[0-3]\d"
)
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"[+-]?[\d.,]*\d\s*([^\d\s.,].{0,20})")
_RDB_COLUMN_FORMAT_PATTERN = re.compile(r"\d+[sdn]")  # width and type, in the row below the header
_NUMERIC_UNITS = ("1", "1e-3")  # CF's dimensionless units

# Takes a line's cells and its text. The line with the highest score is the header.
type HeaderScorer = Callable[[list[str], str], tuple[int, ...]]


@dataclass
class TableHeader:
    """The header row of a table, with the lines above it and the first rows below it."""

    row_number: int
    separator: str
    column_names: list[str]
    preamble: list[str]  # the lines above the header
    units: list[str]  # by column; empty if there is no units row
    last_row_number: int  # the last row before the data
    sample_rows: list[tuple[int, list[str]]]  # the number and the cells of the first data rows

    def get_sample_cells(self, index: int) -> list[str]:
        """Return the non-empty sample cells of the column at `index`."""
        return [
            cells[index] for _, cells in self.sample_rows if index < len(cells) and cells[index]
        ]

    def get_unit(self, index: int) -> str:
        """Return the column's cell in the units row; empty if there is no such row."""
        return self.units[index] if self.units else ""

    def has_matching_cell(self, index: int, pattern: re.Pattern[str]) -> bool:
        """Return whether `pattern` matches the start of any sample cell of the column."""
        return any(map(pattern.match, self.get_sample_cells(index)))

    def consume_units_row(self, indices: list[int]) -> None:
        """Consume the next row if it has no data and a unit for any of the columns at `indices`.

        The column format row of a USGS RDB file is consumed too, but does not set `units`.
        """
        cells = self.sample_rows[0][1] if self.sample_rows else []
        format_count = sum(bool(_RDB_COLUMN_FORMAT_PATTERN.fullmatch(cell)) for cell in cells)
        if format_count > max(len(cells) / 2, 1):
            self.consume_row()
            return
        has_data = any(
            DATE_PATTERN.match(cell)
            or (NUMBER_PATTERN.fullmatch(cell) and cell not in _NUMERIC_UNITS)
            for cell in cells
        )
        unit_cells = (cells[index] for index in indices if index < len(cells))
        if not has_data and any(
            is_unit(cell.strip("()[]")) or re.match(r"[(\[]\D|UTC$", cell) for cell in unit_cells
        ):
            self.units = [cell.strip("()[]") for cell in self.consume_row()]

    def detect_cell_unit(self, index: int) -> str:
        """Return the unit that follows each non-zero number of the column, as in `0.5 m`."""
        cells = [cell for cell in self.get_sample_cells(index) if re.search("[1-9]", cell)]
        matches = map(_NUMBER_WITH_UNIT_PATTERN.fullmatch, cells)
        suffixes = {match[1] if match else "" for match in matches}
        unit = suffixes.pop() if len(suffixes) == 1 else ""
        return unit if is_unit(unit) else ""

    def consume_row(self) -> list[str]:
        """Exclude the next row from the data, and return one cell for each column."""
        cells: list[str] = []
        if self.sample_rows:
            self.last_row_number, cells = self.sample_rows.pop(0)
        column_count = len(self.column_names)
        return (cells + [""] * column_count)[:column_count]

    def build_missing_column_error(
        self, report: ParseReport, role: str, hint: str = ""
    ) -> NoDataError:
        """Build the error for a table that has no column for `role`."""
        names = ", ".join(map(quote_value, self.column_names[:_MAX_LISTED_COLUMNS]))
        cause = f"there is no {role} column among {names}{hint}"
        return NoDataError(str(report.build_row_error(self.row_number, cause)))


def find_header(
    block: TextBlock,
    score_line: HeaderScorer,
    report: ParseReport,
    allow_space_separator: bool = False,
) -> TableHeader:
    """Find the line of `block` and the separator with the highest score.

    Ties go to a line that is above the data and has as many cells, and then to the first line.
    """
    lines = block.text.split("\n", _MAX_PREAMBLE_LINES + 4 * _SAMPLE_ROW_COUNT)[:-1]
    non_empty_lines = [line for line in lines if line.strip()]
    if not non_empty_lines:
        raise NoDataError(f"{report.file_name}: the file is empty")
    null_count = sum(line.count("\0") for line in non_empty_lines[:_SAMPLE_ROW_COUNT])
    if "\0" in non_empty_lines[0] or null_count > _SAMPLE_ROW_COUNT:
        raise NoDataError(f"{report.file_name}: this is not a text table; save it as CSV in UTF-8")
    is_space_separated = allow_space_separator and _is_space_separated(non_empty_lines)
    separators = SPACE_SEPARATOR if is_space_separated else _SEPARATORS
    data_index = max((index for index, line in enumerate(lines) if _has_date(line)), default=0)
    data_widths = {
        separator: len(_split_line(lines[data_index], separator)) for separator in separators
    }

    def rank_candidate(candidate: tuple[int, str, list[str]]) -> tuple[int, ...]:
        index, separator, cells = candidate
        return (
            *score_line(cells, lines[index]),
            index < data_index,
            len(cells) == data_widths[separator] > 1,
            sum(map(bool, cells[1:])),
            -index,
            len(cells),
        )

    indices = list(_iterate_candidate_lines(lines[:_MAX_PREAMBLE_LINES]))
    candidates = [
        (index, separator, cells)
        for index in indices or [lines.index(non_empty_lines[0])]
        for separator in separators
        if (cells := _split_line(lines[index], separator))
    ]
    header_index, separator, column_names = max(candidates, key=rank_candidate)
    header_row_number = block.first_row_number + header_index
    if len(column_names) > MAX_COLUMNS:
        raise report.build_row_error(header_row_number, f"there are over {MAX_COLUMNS:,} columns")
    column_names[0] = re.sub(r"^#\s*(?=.)", "", column_names[0])  # the header may be a comment
    data_rows = (
        (row_number, cells)
        for row_number, line in enumerate(lines[header_index + 1 :], header_row_number + 1)
        if any(cells := _split_line(line, separator)) and line.strip("# ")
    )
    return TableHeader(
        row_number=header_row_number,
        separator=separator,
        column_names=column_names,
        preamble=lines[:header_index],
        units=[],
        last_row_number=header_row_number,
        sample_rows=list(islice(data_rows, _SAMPLE_ROW_COUNT)),
    )


def _split_line(line: str, separator: str) -> list[str]:
    text = line[: csv.field_size_limit()].strip(" ")
    if separator == SPACE_SEPARATOR:
        text = re.sub(r"^# ", "#", " ".join(text.split()))
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _has_date(line: str) -> bool:
    return bool(_EMBEDDED_DATE_PATTERN.search(line[:_MAX_SCANNED_CHARACTERS]))


def _is_space_separated(lines: list[str]) -> bool:
    """Return whether the last data rows have no separator but spaces, ignoring decimal commas."""
    rows = [
        line
        for line in lines[-_SAMPLE_ROW_COUNT:]
        if re.match(r"\s*\d", line) or _EMBEDDED_DATE_PATTERN.search(line)
    ]
    texts = (
        re.sub(r" -?\d+,\d+(?= |$)", " ", row[:_MAX_SCANNED_CHARACTERS])
        for row in rows[-_SEPARATOR_SAMPLE_ROW_COUNT:]
    )
    return bool(rows) and not any(separator in text for text in texts for separator in _SEPARATORS)


def _iterate_candidate_lines(lines: list[str]) -> Iterator[int]:
    """Yield the indices of non-empty lines without a date, up to the first long run of data."""
    data_run_length = 0
    for index, line in enumerate(lines):
        has_date = _has_date(line)
        is_data = has_date or (line.lstrip()[:1].isdigit() and not line[-1].isalpha())
        data_run_length = data_run_length + 1 if is_data else 0
        if data_run_length > _SAMPLE_ROW_COUNT:
            return
        if line.strip() and not has_date:
            yield index
