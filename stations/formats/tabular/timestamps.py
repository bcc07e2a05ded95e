"""Parsing of a table's timestamps, from one or several columns, and of their time zone."""

from datetime import timezone, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.arrays import Ints, Times
from analytics.core.durations import SECONDS_PER_DAY
from stations.formats.containers.text import factorise_cells
from stations.formats.errors import quote_value
from stations.formats.options import TIME_PARTS, ParseOptions
from stations.formats.parsing.column_names import normalise_name
from stations.formats.parsing.timestamps import TimestampKind, parse_timestamps
from stations.formats.parsing.timezones import (
    is_unambiguous_timezone,
    parse_named_offset,
    parse_timezone,
)
from stations.formats.records import ParseResult
from stations.formats.tabular.plan import TablePlan

TIMESTAMP_ROLES = ("time", "date", *TIME_PARTS, "zone")
_FIRST_VALID_EXCEL_DAY = 61  # Excel counts a 29 February 1900, which did not exist
_EPOCH_DATE_PREFIX_PATTERN = (  # the date that spreadsheets and databases prefix to a time of day
    r"^(1899-12-3[01]|1900-01-01|12/30/1899|30[./]12[./]1899)[ T]"
)

# The epoch and the seconds per unit of each serial time format, by normalised unit name.
_SERIAL_TIME_SCALES = {
    "excel": ("1899-12-30", SECONDS_PER_DAY),
    "excel1904": ("1904-01-01", SECONDS_PER_DAY),
    "unix": ("1970-01-01", 1),
    "unixms": ("1970-01-01", 0.001),
}
_SERIAL_NUMBER_PATTERN = r"^-?\d{1,13}([.,]\d+)?$"
_MAX_SERIAL_SECONDS = 1e11  # far beyond the supported years, and well within int64


def _is_serial_time_unit(unit: str) -> bool:
    return normalise_name(unit) in _SERIAL_TIME_SCALES


def _convert_serial_times(cells: pa.ChunkedArray, unit: str) -> pa.ChunkedArray:
    """Convert numeric cells to ISO 8601. Unix times are in UTC; Excel times have no zone."""
    epoch, seconds_per_unit = _SERIAL_TIME_SCALES[normalise_name(unit)]
    is_numeric = pc.match_substring_regex(cells, _SERIAL_NUMBER_PATTERN)
    digits = pc.replace_substring(pc.if_else(is_numeric, cells, "0"), ",", ".")
    counts = digits.cast(pa.float64()).to_numpy()
    is_excel = seconds_per_unit == SECONDS_PER_DAY
    seconds = np.clip(counts * seconds_per_unit, -_MAX_SERIAL_SECONDS, _MAX_SERIAL_SECONDS).round(
        0 if is_excel else 3
    )
    times = np.datetime64(epoch, "ms") + np.rint(seconds * 1000).astype("m8[ms]")
    if not is_excel:
        return pc.if_else(is_numeric, np.datetime_as_string(times, timezone="UTC"), cells)
    is_valid = (counts >= _FIRST_VALID_EXCEL_DAY) | ((counts >= 0) & (counts < 1))
    texts = np.datetime_as_string(times, "s" if (seconds % seconds_per_unit).any() else "D")
    return pc.if_else(np.asarray(is_numeric) & is_valid, texts, cells)


def read_timestamps(
    plan: TablePlan,
    cells: dict[str, pa.ChunkedArray],
    row_numbers: Ints,
    options: ParseOptions,
    result: ParseResult,
) -> tuple[Times, Ints, tzinfo | None]:
    """Return each row's time and `TimestampKind`, and the time zone of the local times.

    `cells` holds the timestamp columns by role, and is emptied to free memory.
    """
    layout = plan.layout
    zone_names, zone_indices = (
        factorise_cells(cells.pop("zone")) if "zone" in cells else ([], row_numbers[:0])
    )
    local_timezone = _resolve_timezone(
        plan, zone_names if len(zone_names) == 1 else [], options, result
    )
    for role in cells.keys() & {"time", "date"}:
        if _is_serial_time_unit(unit := plan.columns_by_role[role][0].unit):
            cells[role] = _convert_serial_times(cells[role], unit)
    text = _join_timestamp_columns(cells, layout.century)
    if len(zone_names) > 1:
        suffixes = pa.array([_format_zone_suffix(name) for name in zone_names]).take(zone_indices)
        text = pc.binary_join_element_wise(text, suffixes, "")
    dayfirst = layout.dayfirst if options.dayfirst is None else options.dayfirst
    times, kinds = parse_timestamps(text, row_numbers, result, dayfirst, layout.century)

    if layout.previous_timezone:
        change_date, previous_offset = layout.previous_timezone
        is_before_change = (kinds == TimestampKind.LOCAL) & (times < np.datetime64(change_date))
        times[is_before_change] -= np.timedelta64(
            parse_timezone(previous_offset).utcoffset(None), "us"
        )
        kinds[is_before_change] = TimestampKind.UTC
    if layout.treats_midnight_as_date and not local_timezone:
        local_times = times[kinds == TimestampKind.LOCAL]
        if len(local_times) > 1 and (local_times == local_times.astype("M8[D]")).all():
            kinds[kinds == TimestampKind.LOCAL] = TimestampKind.DATE
            result.add_note(
                "timestamps at midnight are read as their dates; each ends the day before"
            )
    return times, kinds, local_timezone


def _resolve_timezone(
    plan: TablePlan, zone_cells: list[str], options: ParseOptions, result: ParseResult
) -> tzinfo | None:
    """Return the time zone from the file, else from its layout, else from `options`."""
    columns = [
        column for role in ("time", "date", "hour") for column in plan.columns_by_role.get(role, [])
    ]
    zone_names = [
        *zone_cells,
        *(column.annotation for column in columns),
        plan.metadata.get("zone", ""),
    ]
    zone_names += [
        "UTC" for column in columns if normalise_name(column.base_name).endswith(("utc", "gmt"))
    ]
    for name in filter(None, zone_names):
        if is_unambiguous_timezone(name):
            return parse_timezone(name)
        if (offset := parse_named_offset(name, plan.layout.uses_standard_time)) is not None:
            return timezone(offset)
        if not (
            plan.layout.timezone or plan.layout.has_statistics_row or _is_serial_time_unit(name)
        ):
            result.add_note(
                f"the file's {quote_value(name)} is not used as a zone; --timezone sets one"
            )
    name = plan.layout.timezone or options.timezone
    return parse_timezone(name) if name else None


def _format_zone_suffix(name: str) -> str:
    """Format a row's zone cell as a timestamp suffix. EST, EDT and the like are fixed offsets."""
    offset = parse_named_offset(name)
    return f" {name if offset is None else timezone(offset)}".rstrip()


def _join_timestamp_columns(cells: dict[str, pa.ChunkedArray], century: int) -> pa.ChunkedArray:
    """Concatenate the date and time columns into one column of text, emptying `cells`."""
    time, date = cells.pop("time", None), cells.pop("date", None)
    if "year" in cells:
        year = cells.pop("year")
        if century:
            is_short = pc.equal(pc.utf8_length(year), 2)
            year = pc.if_else(is_short, _join_cells("", str(century // 100), year), year)
        date = _join_cells(
            "-", year, _pad_to_two_digits(cells.pop("month")), _pad_to_two_digits(cells.pop("day"))
        )
    if "hour" in cells:
        hour = _expand_hhmm(cells.pop("hour"))
        minute, second = cells.pop("minute", "00"), cells.pop("second", "00")
        is_whole_hour = pc.match_substring_regex(hour, r"^\d\d?$")
        time = pc.if_else(
            is_whole_hour, _join_cells(":", *map(_pad_to_two_digits, (hour, minute, second))), hour
        )
    if time is None or date is None:
        return date if time is None else time
    time = pc.replace_substring_regex(_expand_hhmm(time), _EPOCH_DATE_PREFIX_PATTERN, "")
    time = pc.replace_substring_regex(time, r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
    # Spreadsheets save a date with the time of midnight.
    date = pc.replace_substring_regex(date, r"[ T]0?0:00(:00)?$", "")
    joined = pc.utf8_rtrim_whitespace(_join_cells(" ", date, time))
    # A workbook stores a time past 24:00 as a day in 1900. Joining it makes the row invalid.
    needs_date = pc.match_substring_regex(time, r"^(\d\d?:|\d{4}$|$|1900-\d\d-)")
    return pc.if_else(needs_date, joined, time)


def _expand_hhmm(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert a logger's 15, 100, 2345 to 00:15, 01:00, 23:45, if all cells have that form."""
    is_hhmm = pc.all(pc.match_substring_regex(cells, r"^(\d?|[0-2]?\d?[0-5]\d)$")).as_py()
    if not (is_hhmm and pc.max(pc.binary_length(cells)).as_py() == len("hhmm")):
        return cells
    times = pc.utf8_replace_slice(pc.utf8_lpad(cells, 4, "0"), 2, 2, ":")
    return pc.if_else(pc.equal(cells, ""), "", times)


def _join_cells(separator: str, *parts: pa.ChunkedArray | str) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*parts, separator)


def _pad_to_two_digits(cells: pa.ChunkedArray | str) -> pa.ChunkedArray:
    """Pad with zeros. An empty cell becomes "?", which makes the timestamp invalid."""
    return pc.if_else(pc.equal(cells, ""), "?", pc.utf8_lpad(cells, 2, "0"))
