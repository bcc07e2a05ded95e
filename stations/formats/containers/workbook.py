"""Conversion of one worksheet of a workbook to a CSV file with the same rows."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stations.formats.errors import FormatError, NoDataError, quote_value

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip (XLSX, ODS) and OLE (XLS)
_MAX_LISTED_SHEETS = 12
_MAX_SHEET_NAME_CHARACTERS = 100


@contextmanager
def convert_sheet_to_csv(
    path: Path, requested_sheet: str, has_table: Callable[[Path], bool], sheet_names: list[str]
) -> Iterator[Path]:
    """Provide one worksheet as a temporary CSV file, and fill `sheet_names` with all names.

    The sheet is `requested_sheet` if set; otherwise the only sheet whose CSV file satisfies
    `has_table`; otherwise the largest.
    """
    with tempfile.TemporaryDirectory(prefix="qcportal-") as directory_name:
        directory = Path(directory_name)
        sheet_names[:] = _run_converter(path, directory, requested_sheet)
        csv_files = {name: directory / str(index) for index, name in enumerate(sheet_names)}
        csv_files = {name: file for name, file in csv_files.items() if file.exists()}
        if not csv_files:
            quoted_names = ", ".join(map(quote_value, sheet_names[:_MAX_LISTED_SHEETS]))
            cause = f"no sheet is {quote_value(requested_sheet)}: give --sheet, of {quoted_names}"
            raise FormatError(f"{path.name}: {cause}")
        table_sheets = [
            name for name, file in csv_files.items() if len(csv_files) > 1 and has_table(file)
        ]
        if len(table_sheets) > 1:
            quoted_names = ", ".join(map(quote_value, table_sheets[:_MAX_LISTED_SHEETS]))
            raise FormatError(f"{path.name}: {quoted_names} each hold a table: give --sheet")
        if table_sheets:
            selected_file = csv_files[table_sheets[0]]
        else:
            selected_file = max(csv_files.values(), key=lambda file: file.stat().st_size)
        (directory / "table").mkdir()
        yield selected_file.rename(directory / "table" / path.name)


def _run_converter(path: Path, directory: Path, requested_sheet: str) -> list[str]:
    """Save worksheets as CSV files in a subprocess, and return the names of all worksheets."""
    script = Path(__file__).with_name("workbook_subprocess.py")
    requested_sheet = requested_sheet.replace("\0", "")[:_MAX_SHEET_NAME_CHARACTERS]
    command = [
        sys.executable,
        "-P",
        str(script),
        str(path.resolve()),
        str(directory),
        requested_sheet,
    ]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if process.returncode < 0 or re.search("MemoryError|too large|limit exceeded", process.stderr):
        raise FormatError(f"{path.name}: the sheet needs over 1 GB of memory; save it as CSV")
    if process.returncode:
        raise NoDataError(
            f"{path.name}: this is not a workbook, or it is damaged or has a password"
        )
    return json.loads(process.stdout)
