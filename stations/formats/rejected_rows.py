"""A table of the rows that an import rejects, for the user to correct."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from analytics.core.progress import ignore_progress
from stations.formats.containers.archives import extract_archive
from stations.formats.containers.text import read_text_blocks
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.readers import convert_to_text_file, parse_file_into
from stations.formats.records import ParseResult

MAX_ROWS = 1_000_000
_MAX_ROW_CHARACTERS = 2_000
_SCHEMA = pa.schema({"file": "string", "row": "int64", "cause": "string", "text": "string"})

type _RowLocation = tuple[str, int]  # file name and row number


def read_rejected_rows(path: Path, options: ParseOptions | None = None) -> pa.Table:
    """Parse the file again and return the file, row, cause and text of each rejected row.

    Raise `FormatError` only if the file fails to parse without any row having been rejected.
    """
    options = options or ParseOptions()
    result = ParseResult(path.name, max_listed_problems=MAX_ROWS)
    try:
        parse_file_into(result, path, options, ignore_progress)
    except FormatError:
        if not result.rejected_count:
            raise
    problems = sorted(problem for problem in result.problems if problem.is_rejected)[:MAX_ROWS]
    locations = [(problem.file_name, problem.row_number) for problem in problems]
    lines = _read_lines(path, options, set(locations))
    columns = {
        "file": [problem.file_name for problem in problems],
        "row": [problem.row_number for problem in problems],
        "cause": [problem.cause for problem in problems],
        "text": [lines.get(location, "") for location in locations],
    }
    return pa.table(columns, schema=_SCHEMA)


def _read_lines(
    path: Path, options: ParseOptions, locations: Collection[_RowLocation]
) -> dict[_RowLocation, str]:
    """Return the text of the rows at `locations`, skipping the files that are not text."""
    lines = {}
    with extract_archive(path) as files:
        for file in files if locations else ():
            with (
                suppress(FormatError),
                convert_to_text_file(file, options, ParseResult(file.name)) as text_file,
            ):
                for first_row_number, text in read_text_blocks(text_file, ignore_progress):
                    for row_number, line in enumerate(text.split("\n")[:-1], first_row_number):
                        if (file.name, row_number) in locations:
                            lines[file.name, row_number] = line[:_MAX_ROW_CHARACTERS]
    return lines
