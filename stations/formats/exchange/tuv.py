"""The reader of CODAR total vector files (`.tuv`): one current map with a `%Key: value` header."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from analytics.core.arrays import TIME_DTYPE, Floats, Ints
from analytics.core.channels import (
    EASTWARD_CURRENT,
    GDOP,
    NORTHWARD_CURRENT,
    PROVIDER_FLAG,
    RADIALS,
)
from analytics.core.progress import ProgressCallback
from stations.formats.containers.text import read_text_blocks
from stations.formats.errors import FormatError, quote_value
from stations.formats.exchange import grid_vectors
from stations.formats.options import ParseOptions
from stations.formats.parsing.numbers import parse_numbers
from stations.formats.parsing.units import UnitConversion
from stations.formats.records import ParseResult

_REQUIRED_COLUMNS = ("LOND", "LATD", "VELU", "VELV")
_RADIAL_COUNT_COLUMN_PATTERN = r"S\d+CN"  # the number of radials from one site
_MISSING_GDOP_CODE = 999  # the code for a GDOP that could not be calculated
_CENTIMETRES_TO_METRES = UnitConversion(0.01)


def read_tuv(path: Path, options: ParseOptions, progress: ProgressCallback) -> ParseResult:
    """Parse a total vector file. The values are in the result's `grids`."""
    result = ParseResult(path.name)
    header, cells_by_row = _read_first_table(path, progress)
    names = header.get("tablecolumntypes", "").upper().split()
    if "rdls" in header.get("filetype", "") or "RDL" in header.get("tabletype", ""):
        raise FormatError(f"{path.name}: these are one site's radials; give the total vectors")
    if missing_columns := [name for name in _REQUIRED_COLUMNS if name not in names]:
        raise FormatError(f"{path.name}: %TableColumnTypes lacks {', '.join(missing_columns)}")
    time = _parse_time(header, result)
    if header.get("tablerows", "").isdecimal() and int(header["tablerows"]) != len(cells_by_row):
        if "tableend" not in header:
            raise FormatError(
                f"{path.name}: the file is cut short after {len(cells_by_row):,} vectors"
            )
        result.add_note(
            f"the header announces {header['tablerows']} vectors, not {len(cells_by_row)}"
        )

    if not cells_by_row and "tableend" in header:
        result.add_note(grid_vectors.EMPTY_GRID_NOTE)
        return result
    row_numbers, columns = _parse_columns(cells_by_row, names, result)
    has_position = grid_vectors.is_valid_position(columns["LATD"], columns["LOND"])
    result.add_problems(
        row_numbers[~has_position], ["the position is not in degrees"] * int((~has_position).sum())
    )
    if not has_position.any():
        raise result.build_no_rows_error()
    columns = {name: column[has_position] for name, column in columns.items()}
    cell_ids = grid_vectors.encode_cell_ids(columns["LATD"], columns["LOND"])
    site_match = re.match(r'[^\s"]*', header.get("site", ""))
    station = result.resolve_station_code(site_match[0] if site_match else "", options, "grid")
    result.sites[station] = grid_vectors.compute_grid_centre(cell_ids)

    times = np.full(len(cell_ids), time)
    for name, column in ((EASTWARD_CURRENT, "VELU"), (NORTHWARD_CURRENT, "VELV")):
        values = _CENTIMETRES_TO_METRES(columns[column])
        result.grids.append(grid_vectors.GridValues(station, name, "cm/s", cell_ids, times, values))
    for name, values in _extract_ancillary_values(columns).items():
        is_finite = np.isfinite(values)
        if is_finite.any():
            grid = grid_vectors.GridValues(
                station, name, "", cell_ids[is_finite], times[is_finite], values[is_finite]
            )
            result.grids.append(grid)
    return result


def _read_first_table(
    path: Path, progress: ProgressCallback
) -> tuple[dict[str, str], dict[int, list[str]]]:
    """Return the header by lower-case key, and the cells by row number.

    Later tables, which list the radar sites, are not read.
    """
    header: dict[str, str] = {}
    cells_by_row = {}
    for first_row_number, text in read_text_blocks(path, progress):
        for row_number, line in enumerate(map(str.strip, text.split("\n")), first_row_number):
            if match := re.match(r"%(\w+)\s*:(.*)", line):
                header.setdefault(match[1].lower(), match[2].strip())
            elif line and not line.startswith("%") and "tablestart" in header:
                cells_by_row[row_number] = line.split()
            if "tableend" in header:
                return header, cells_by_row
            if len(cells_by_row) > grid_vectors.MAX_CELLS:
                raise FormatError(f"{path.name}: over {grid_vectors.MAX_CELLS:,} cells")
    return header, cells_by_row


def _parse_time(header: dict[str, str], result: ParseResult) -> np.datetime64:
    """Return the map's time in UTC. %TimeZone has a name, an offset in hours and a DST flag."""
    timestamp = header.get("timestamp", "")
    zone_match = re.match(
        r'(?:"[^"]*"|\S+)\s+([+-]?\d{1,2}(?:\.\d*)?)(\s|$)', header.get("timezone", "")
    )
    if not zone_match:
        raise FormatError(f"{result.file_name}: there is no %TimeZone with an offset from UTC")
    try:
        local_time = datetime.strptime(" ".join(timestamp.split()), "%Y %m %d %H %M %S")
        return np.datetime64(local_time - timedelta(hours=float(zone_match[1]))).astype(TIME_DTYPE)
    except (ValueError, OverflowError) as error:
        cause = f"the %TimeStamp {quote_value(timestamp)} is not like 2024 07 01 13 00 00"
        raise FormatError(f"{result.file_name}: {cause}") from error


def _parse_columns(
    cells_by_row: dict[int, list[str]], names: list[str], result: ParseResult
) -> tuple[Ints, dict[str, Floats]]:
    """Return the valid rows' numbers and the used columns by name, rejecting other rows."""
    result.row_count = len(cells_by_row)
    invalid_rows = [
        row_number for row_number, cells in cells_by_row.items() if len(cells) != len(names)
    ]
    causes = [
        f"the row has {len(cells_by_row.pop(row_number))} cells, not {len(names)}"
        for row_number in invalid_rows
    ]
    result.add_problems(np.array(invalid_rows, int), causes)
    if not cells_by_row:
        raise result.build_no_rows_error()
    row_numbers = np.array(list(cells_by_row))
    columns = {}
    for name, cells in zip(names, zip(*cells_by_row.values(), strict=True), strict=True):
        if name in (*_REQUIRED_COLUMNS, "GDOP", "VFLG") or re.fullmatch(
            _RADIAL_COUNT_COLUMN_PATTERN, name
        ):
            columns[name] = parse_numbers(
                pa.chunked_array([cells]), row_numbers, result, separator=" ", decimal="."
            )[0]
        else:
            result.unused_columns.append(name)
    return row_numbers, columns


def _extract_ancillary_values(columns: dict[str, Floats]) -> dict[str, Floats]:
    """Return the GDOP, the total radial count and the provider flag, where present."""
    values_by_variable = {}
    if "GDOP" in columns:
        values_by_variable[GDOP] = np.where(
            columns["GDOP"] == _MISSING_GDOP_CODE, np.nan, columns["GDOP"]
        )
    if counts := [
        column
        for name, column in columns.items()
        if re.fullmatch(_RADIAL_COUNT_COLUMN_PATTERN, name)
    ]:
        values_by_variable[RADIALS] = np.sum(counts, axis=0)
    if "VFLG" in columns:
        values_by_variable[PROVIDER_FLAG] = columns["VFLG"]
    return values_by_variable
