"""A script that saves worksheets as CSV: `workbook_subprocess.py WORKBOOK DIRECTORY SHEET`.

A small workbook can declare billions of cells, and python-calamine then aborts the process. The
conversion therefore runs in a subprocess with a memory limit.
"""

import csv
import json
import re
import resource
import sys
from datetime import date, datetime, time, timedelta
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

MAX_BYTES = 1 << 30  # of memory, and of each output file
MAX_TIMESTAMP_DRIFT = timedelta(milliseconds=20)
UTC_SHEET_SUFFIX = " (UTC)"  # ends the name of a sheet whose date cells are in UTC


def format_cell(cell: object, is_utc: bool) -> str:
    """Format a cell's value as CSV text. With `is_utc`, dates and times get the suffix Z."""
    zone_suffix = "Z" if is_utc else ""
    match cell:
        case float() if cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        case float():  # pad 1.234 to 1.2340, or the mark could be read as a thousands separator
            return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(cell))
        case datetime():
            return _remove_drift(cell).isoformat() + zone_suffix
        case date() if is_utc:
            return f"{cell}T00:00:00Z"
        case time():
            timestamp = _remove_drift(datetime.combine(date.min, cell))
            return ("24:00" if timestamp.day > 1 else timestamp.time().isoformat()) + zone_suffix
        case timedelta():
            minutes, seconds = divmod(round(cell.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case str():
            return " ".join(cell.splitlines())  # keeps line numbers equal to row numbers
    return str(cell)


def _remove_drift(timestamp: datetime) -> datetime:
    """Round to a nearby whole second: a spreadsheet's fill-down stores 01:00 as 00:59:59.997."""
    rounded = (timestamp + MAX_TIMESTAMP_DRIFT).replace(microsecond=0)
    return rounded if timestamp - rounded <= MAX_TIMESTAMP_DRIFT else timestamp


def save_sheets_as_csv(path: Path, directory: Path, requested_sheet: str) -> list[str]:
    """Save `requested_sheet`, or each visible sheet if it is empty, under its index.

    Return the names of all worksheets.
    """
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    for index, sheet in enumerate(sheets):
        if requested_sheet:
            is_selected = sheet.name.strip().casefold() == requested_sheet.strip().casefold()
        else:
            is_selected = sheet.visible == SheetVisibleEnum.Visible
        if is_selected:
            cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            is_utc = sheet.name.endswith(UTC_SHEET_SUFFIX)
            with (directory / str(index)).open("w", encoding="utf-8", newline="") as csv_file:
                rows = cells.iter_rows() if cells.height else ()
                lines = ([format_cell(cell, is_utc) for cell in row] for row in rows)
                csv.writer(csv_file, lineterminator="\n").writerows(lines)
    return [sheet.name for sheet in sheets]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_BYTES, MAX_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(json.dumps(save_sheets_as_csv(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])))
