"""Parsing of dates and times in ISO 8601 and in common regional formats."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.arrays import TIME_DTYPE, Ints, Times
from stations.formats.containers.text import factorise_cells
from stations.formats.errors import quote_value
from stations.formats.parse_report import ParseReport
from stations.formats.parsing.timezones import parse_utc_offset


class TimestampKind(IntEnum):
    """What a timestamp cell specifies."""

    UNREADABLE = 0
    DATE = 1  # no time of day
    LOCAL = 2  # a time of day without an offset
    UTC = 3  # a time of day with an offset, converted to UTC


_MIN_TIME = np.datetime64("1600-01-01")
_MAX_TIME = np.datetime64("2200-01-01")  # exclusive
_MAX_YEAR_STEP = 50  # a larger step between two-digit years suggests a wrong century
_ARROW_TYPES_BY_KIND = {
    TimestampKind.UTC: pa.timestamp("us", "UTC"),
    TimestampKind.DATE: pa.date32(),
    TimestampKind.LOCAL: pa.timestamp("us"),
}
_MONTH_NAMES = (  # English and German
    ("january", "januar"),
    ("february", "februar"),
    ("march", "märz"),
    ("april", "april"),
    ("may", "mai"),
    ("june", "juni"),
    ("july", "juli"),
    ("august", "august"),
    ("september", "september"),
    ("october", "oktober"),
    ("november", "november"),
    ("december", "dezember"),
)
_MONTH_NUMBERS = {
    spelling: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names
    for spelling in (name, name[:3], name[:4])
}
# Where the time of day starts: after a separator, or after a compact date. In RE2 syntax.
_TIME_START_PATTERN = r"[Tt\s\x{a0},_]+(\d\d?:\d\d)|^(\d{8})[Tt ]?(\d{4})"
_TIME_OF_DAY_PATTERN = re.compile(
    r"(?P<hour>\d\d?):?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<meridiem>[ap])\.?m\.?)?(?P<zone>.*)",
    re.IGNORECASE,
)
_YEAR_FIRST_PATTERN = re.compile(r"(\d{4})[-/. ]+(\w+)[-/. ]+(\d\d?)|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST_PATTERN = re.compile(r"(\w+)[-/. ]+(\w+)[-/., ]+(\d{4})")
_TWO_DIGIT_YEAR_PATTERN = re.compile(
    r"(?P<first>\d\d?)[-/. ](?P<middle>\d\d?|[^\W\d]{3,9})[-/. ](?P<last>\d\d)"
)
_WEEKDAY_PATTERN = re.compile(
    r"^(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?,? ", re.IGNORECASE
)


def parse_timestamps(
    cells: pa.ChunkedArray,
    row_numbers: Ints,
    report: ParseReport,
    dayfirst: bool | None = None,
    century: int = 0,
) -> tuple[Times, Ints]:
    """Return each cell's time (in UTC if it has an offset) and its `TimestampKind`.

    Unreadable rows are rejected in `report`. `dayfirst` is inferred from the cells if it is None.
    `century`, such as 1900, applies to two-digit years.
    """
    parsed = _parse_iso_timestamps(cells)
    times, kinds = parsed or _parse_general_timestamps(
        cells, row_numbers, report, dayfirst, century
    )
    kinds[~((times >= _MIN_TIME) & (times < _MAX_TIME))] = TimestampKind.UNREADABLE
    is_unreadable = kinds == TimestampKind.UNREADABLE
    report.add_problems(row_numbers[is_unreadable], _describe_errors(cells.filter(is_unreadable)))
    return times, kinds


def _parse_iso_timestamps(cells: pa.ChunkedArray) -> tuple[Times, Ints] | None:
    """Parse with Arrow's fast cast. Return None unless all cells are ISO 8601 of one kind."""
    for kind, arrow_type in _ARROW_TYPES_BY_KIND.items():
        times = np.empty(len(cells), TIME_DTYPE)
        kinds = np.full(len(cells), kind, np.int8)
        start = 0
        try:
            for chunk in cells.chunks:
                rows = slice(start, start + len(chunk))
                times[rows] = chunk.cast(arrow_type).to_numpy(zero_copy_only=False)
                is_date = np.asarray(pc.binary_length(chunk)) == len("yyyy-mm-dd")
                kinds[rows][is_date] = TimestampKind.DATE
                start = rows.stop
        except pa.ArrowInvalid:
            continue
        return times, kinds
    return None


def _parse_general_timestamps(
    cells: pa.ChunkedArray,
    row_numbers: Ints,
    report: ParseReport,
    dayfirst: bool | None,
    century: int,
) -> tuple[Times, Ints]:
    """Parse any supported format. Each unique date and time of day is parsed only once."""
    split_chunks = [_split_date_and_time(chunk) for chunk in cells.chunks if len(chunk)]
    dates, date_indices = factorise_cells(pa.chunked_array([pair[0] for pair in split_chunks]))
    time_texts, time_indices = factorise_cells(pa.chunked_array([pair[1] for pair in split_chunks]))
    del split_chunks
    dates = [_WEEKDAY_PATTERN.sub("", " ".join(text.split())) for text in dates]
    if century or dayfirst is not None:
        dates = _expand_two_digit_years(dates, century, int(row_numbers[0]), report, dayfirst)
    dayfirst = _resolve_dayfirst(dates, date_indices, row_numbers, report, dayfirst)
    offsets, kinds = zip(*map(_parse_time_of_day, time_texts), strict=True)
    times = np.array([_parse_date(text, dayfirst) for text in dates], TIME_DTYPE)[date_indices]
    times += np.array(offsets, "timedelta64[us]")[time_indices]
    return times, np.array(kinds, np.int8)[time_indices]


def _split_date_and_time(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the date and the time of day (possibly empty) of each cell, dictionary-encoded."""
    # Insert a NUL before the time, and append one so that every cell has at least two parts.
    texts = pc.replace_substring_regex(
        cells, _TIME_START_PATTERN, "\\2\0\\1\\3", max_replacements=1
    )
    parts = pc.split_pattern(pc.binary_join_element_wise(texts, "", "\0"), "\0", max_splits=2)
    dates, times = pc.list_element(parts, 0), pc.list_element(parts, 1)
    return dates.dictionary_encode(), times.dictionary_encode()


def _expand_two_digit_years(
    dates: list[str], century: int, row_number: int, report: ParseReport, dayfirst: bool | None
) -> list[str]:
    """Expand dates such as 17/07/26 to a year in `century`, or else in the last 100 years.

    The year must be the last field. Raise `FormatError` if that field has the most unique values,
    which suggests that it is the day.
    """
    matches = {text: match for text in dates if (match := _TWO_DIGIT_YEAR_PATTERN.fullmatch(text))}
    if not matches:
        return dates
    example = quote_value(next(iter(matches)))
    first_fields, middle_fields, last_fields = (
        {match[group] for match in matches.values()} for group in ("first", "middle", "last")
    )
    is_undecidable = len(matches) == 1 and dayfirst is None
    is_last_most_varied = len(last_fields) > max(len(first_fields), len(middle_fields))
    is_month_in_middle = all(
        field.isalpha() or int(field) <= 12 for field in middle_fields if field.isalnum()
    )
    if is_month_in_middle and (is_last_most_varied or is_undecidable):
        hint = (
            "give --dayfirst or --monthfirst if it is last" if is_undecidable else "save it in full"
        )
        raise report.build_row_error(row_number, f"{example} may have the year first: {hint}")
    first_year = century or date.today().year - 99
    years = [first_year + (int(match["last"]) - first_year) % 100 for match in matches.values()]
    if not century:
        if np.abs(np.diff(years)).max(initial=0) > _MAX_YEAR_STEP:
            cause = f"{example} and the other years may reach back before {first_year}"
            raise report.build_row_error(row_number, f"{cause}: save them with four digits")
        report.add_note(
            f"years of two digits are read as the latest possible: {example} as {years[0]}"
        )
    expanded = {text: f"{text[:-2]}{year}" for text, year in zip(matches, years, strict=True)}
    return [expanded.get(text, text) for text in dates]


def _resolve_dayfirst(
    dates: list[str],
    date_indices: Ints,
    row_numbers: Ints,
    report: ParseReport,
    dayfirst: bool | None,
) -> bool:
    """Return whether the day precedes the month, from `dayfirst` or else from unambiguous dates.

    Raise `FormatError` if the dates contradict `dayfirst` or each other, or are all ambiguous.
    Ambiguous dates with dots, such as 01.02.2024, have the day first.
    """
    # The index of the first date that is valid only day-first (True), only month-first (False),
    # or in both orders with different results (None).
    examples: dict[bool | None, int] = {}
    for index, text in enumerate(dates):
        day_first, month_first = _parse_date(text, dayfirst=True), _parse_date(text, dayfirst=False)
        if day_first != month_first:
            examples.setdefault(None if day_first and month_first else bool(day_first), index)

    def get_example(order: bool | None) -> tuple[int, str]:
        index = examples[order]
        return int(row_numbers[np.argmax(date_indices == index)]), quote_value(dates[index])

    if dayfirst is not None:
        if (not dayfirst) in examples and dayfirst not in examples:
            row_number, text = get_example(not dayfirst)
            cause = f"{text} does not have the {'day' if dayfirst else 'month'} first"
            raise report.build_row_error(row_number, cause)
        return dayfirst
    if True in examples and False in examples:
        row_number, text = get_example(True)
        other_row_number, other_text = get_example(False)
        raise report.build_row_error(
            row_number,
            f"{text} has the day first, but {other_text} in row {other_row_number} the month: "
            "give --dayfirst or --monthfirst",
        )
    if list(examples) == [None] and "." not in dates[examples[None]]:
        row_number, text = get_example(None)
        cause = f"{text} may have the day or the month first: give --dayfirst or --monthfirst"
        raise report.build_row_error(row_number, cause)
    return False not in examples


def _parse_date(text: str, dayfirst: bool) -> date | None:
    if match := _YEAR_FIRST_PATTERN.fullmatch(text):
        year, month, day = filter(None, match.groups())
    elif match := _YEAR_LAST_PATTERN.fullmatch(text):
        month, day, year = match.groups()
        if day.isalpha() or (dayfirst and not month.isalpha()):
            day, month = month, day
    else:
        return None
    try:
        return date(int(year), _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
    except ValueError, OverflowError:
        return None


def _parse_time_of_day(text: str) -> tuple[timedelta, TimestampKind]:
    """Return the time since midnight, less the UTC offset if `text` has one, and its kind."""
    if not text:
        return timedelta(), TimestampKind.DATE
    unreadable = timedelta(), TimestampKind.UNREADABLE
    if not (match := _TIME_OF_DAY_PATTERN.fullmatch(text)):
        return unreadable
    hour, meridiem, zone = int(match["hour"]), match["meridiem"], match["zone"]
    if meridiem:
        if hour > 12:
            return unreadable
        hour = hour % 12 + (12 if meridiem.lower() == "p" else 0)
    utc_offset = parse_utc_offset(zone) if zone else timedelta()
    seconds = float((match["second"] or "0").replace(",", "."))
    since_midnight = timedelta(hours=hour, minutes=int(match["minute"]), seconds=seconds)
    if utc_offset is None or since_midnight > timedelta(days=1):
        return unreadable
    return since_midnight - utc_offset, TimestampKind.UTC if zone else TimestampKind.LOCAL


def _describe_errors(cells: pa.ChunkedArray) -> Iterator[str]:
    """Yield the cause to report for each unreadable cell."""
    for cell in cells:
        text = cell.as_py()
        if not text:
            yield "the time is empty"
        elif re.fullmatch(r"[\d.,]+", text) and text.count(".") < 2:
            yield (
                f"{quote_value(text)} is a number, not a time. Save the column as dates, or set "
                "its unit to excel or unix: use --column 'HEADING=time (excel)'"
            )
        elif re.match(r"\d\d?[-/. ]\w+[-/. ]\d\d\b", text):
            yield (
                f"{quote_value(text)} needs a year of four digits, unless it is the last part and "
                "lies in the last 100 years: give --dayfirst or --monthfirst"
            )
        else:
            yield f"{quote_value(text)} is not a time like 2024-01-31 or 2024-01-31 13:00+01:00"
