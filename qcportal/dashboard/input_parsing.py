"""Parsers for typed or pasted numbers and times. All raise `InvalidRequestError` on bad input."""

import math
import re
from datetime import datetime, tzinfo

from stations.formats.errors import quote_value
from stations.formats.parsing.numbers import AMBIGUOUS_DECIMAL_PATTERN, BLANK_PATTERN, MAX_MAGNITUDE
from stations.services.errors import InvalidRequestError
from stations.services.review.range_decisions import MAX_POSTED_VALUES

MIN_YEAR = 1000
MAX_YEAR = 8999

_TIMESTAMPED_LINE = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:\d\d)?)?)"
    r"(?:[\s;,]|$)(?P<value>.*)"
)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_VALUE_SEPARATOR = re.compile(r"[\t;]|,? +")
# A comma that cannot be a thousands separator.
_DECIMAL_COMMA = re.compile(r",(\d{1,2}|\d{4,})$|^[+-]?0,")


def parse_number(text: str, comma_is_decimal: bool = False) -> float:
    """Parse a number with a decimal point or comma. "1,234" needs `comma_is_decimal`."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
    if value is None or abs(value) > MAX_MAGNITUDE:
        raise InvalidRequestError(f"{quote_value(text)} is not a number.")
    if "," in text and re.match(AMBIGUOUS_DECIMAL_PATTERN, text) and not comma_is_decimal:
        raise InvalidRequestError(
            f"{quote_value(text)} may be {value} or {text.replace(',', '')}: write one of those."
        )
    return value


def parse_timestamp(text: str, zone: tzinfo) -> datetime:
    """Parse an ISO 8601 time, in `zone` unless the text has a UTC offset.

    A local time that a daylight saving change repeats or skips is rejected.
    """
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InvalidRequestError(
            f"{quote_value(text)} is not a time like 2024-03-01 14:00."
        ) from None
    if not MIN_YEAR <= time.year <= MAX_YEAR:
        raise InvalidRequestError(f"The year {time.year} is out of range.")
    if time.tzinfo:
        return time
    first_fold = time.replace(tzinfo=zone, fold=0)
    second_fold = time.replace(tzinfo=zone, fold=1)
    if first_fold.utcoffset() != second_fold.utcoffset():
        raise InvalidRequestError(
            f"The clocks changed around {quote_value(text)}. Write "
            f"{first_fold.isoformat(' ', 'minutes')} or {second_fold.isoformat(' ', 'minutes')}."
        )
    return first_fold


def parse_timestamp_with_time(text: str, zone: tzinfo) -> datetime:
    """Parse like `parse_timestamp`, but reject a bare date, which would be read as midnight."""
    time = parse_timestamp(text, zone)
    if ":" not in text:
        raise InvalidRequestError(f"Give the time of day as well, like {time:%Y-%m-%d} 14:00.")
    return time


def parse_pasted_values(text: str, zone: tzinfo) -> tuple[list[datetime], list[float]]:
    """Parse lines of a time and a value, or a row or a column of values.

    Returns the times, which are empty in the second case, and the values, with NaN for a blank.
    """
    lines = [line.strip() for line in text.splitlines()]
    if not any(lines):
        raise InvalidRequestError("Type or paste the values.")
    if len(lines) > MAX_POSTED_VALUES:
        raise InvalidRequestError(f"Paste at most {MAX_POSTED_VALUES:,} values at a time.")
    matches = [_TIMESTAMPED_LINE.fullmatch(line) for line in lines if line]
    times = [parse_timestamp(match["time"], zone) for match in matches if match]
    if times and len(times) < len(matches):
        raise InvalidRequestError("Give a time on every line, or on none.")
    if times:
        cells = [match["value"].strip() for match in matches if match]
    else:
        cells = _VALUE_SEPARATOR.split(lines[0]) if len(lines) == 1 else lines
    comma_is_decimal = any(_DECIMAL_COMMA.search(cell) for cell in cells)
    values = [
        math.nan if re.match(BLANK_PATTERN, cell.lower()) else parse_number(cell, comma_is_decimal)
        for cell in cells
    ]
    return times, values
