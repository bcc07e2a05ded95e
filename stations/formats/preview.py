"""A preview of the start of a file, from which the user chooses the parse options."""

from dataclasses import dataclass
from pathlib import Path

from analytics.core.progress import ignore_progress
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.parse_report import RowProblem
from stations.formats.readers import parse_file_into
from stations.formats.records import (
    ColumnDescription,
    ParseResult,
    Record,
    TimeBasis,
    split_grids_into_records,
)


@dataclass(frozen=True)
class FilePreview:
    """The detected structure of a file and its first values, or the reason it cannot be parsed."""

    format: str
    columns: list[ColumnDescription]
    sheets: list[str]
    records: list[Record]  # empty if `error` is set
    notes: list[str]
    problems: list[RowProblem]
    is_partial: bool  # only the start of the file was read
    error: str
    required_option: str  # the `ParseOptions` field that the user must set, if any
    has_paired_values: bool  # the file has both raw and corrected values


def preview_file(path: Path, options: ParseOptions | None = None) -> FilePreview:
    """Parse the first block of a text file, or the first data file of an archive."""
    result = ParseResult(path.name)
    records = []
    error_message = required_option = ""
    try:
        parse_file_into(result, path, options or ParseOptions(), ignore_progress, max_blocks=1)
        records = [*result.records, *split_grids_into_records(result.grids)]
        if any(record.time_basis is TimeBasis.LOCAL for record in records):
            required_option = "timezone"
    except FormatError as error:
        error_message, required_option = str(error), error.required_option
    return FilePreview(
        format=result.format,
        columns=result.columns,
        sheets=result.sheets,
        records=records,
        notes=result.notes,
        problems=result.problems,
        is_partial=result.is_partial,
        error=error_message,
        required_option=required_option,
        has_paired_values=result.has_paired_values,
    )
