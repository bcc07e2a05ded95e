"""Parsing of UTC offsets, time zone abbreviations and IANA time zone names."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from stations.formats.errors import FormatError, quote_value

_OFFSET_PATTERN = re.compile(
    r"(?:Z|UTC|GMT)? ?(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?", re.IGNORECASE
)
# Hours east of UTC. An abbreviation in the second table is also commonly used for a zone that
# observes summer time.
_UNAMBIGUOUS_OFFSET_HOURS = {
    "MESZ": 2, "CEST": 2, "EEST": 3, "WEST": 1, "UTC0": 0, "GMT0": 0, "NDT": -2.5, "ADT": -3,
    "EDT": -4, "CDT": -5, "MDT": -6, "PDT": -7, "AKDT": -8, "HST": -10, "AEDT": 11, "NZDT": 13,
}  # fmt: skip
_STANDARD_TIME_OFFSET_HOURS = {
    "WET": 0, "MEZ": 1, "CET": 1, "MET": 1, "EET": 2, "BST": 1, "NST": -3.5, "AST": -4, "EST": -5,
    "CST": -6, "MST": -7, "PST": -8, "AKST": -9, "SST": -11, "CHST": 10, "AEST": 10, "NZST": 12,
}  # fmt: skip


def parse_utc_offset(text: str) -> timedelta | None:
    """Parse an offset such as `Z`, `UTC`, `+01:00` or `GMT-5`. Return None for other text."""
    if not text.strip() or not (match := _OFFSET_PATTERN.fullmatch(text.strip())):
        return None
    sign, hours, minutes = match.groups("0")
    return timedelta(hours=int(sign + hours), minutes=int(sign + minutes))


def parse_named_offset(name: str, assume_standard_time: bool = True) -> timedelta | None:
    """Parse an offset or an abbreviation. One such as CET requires `assume_standard_time`."""
    hours = (
        _UNAMBIGUOUS_OFFSET_HOURS | _STANDARD_TIME_OFFSET_HOURS
        if assume_standard_time
        else _UNAMBIGUOUS_OFFSET_HOURS
    ).get(name.strip().upper())
    return parse_utc_offset(name) if hours is None else timedelta(hours=hours)


def parse_timezone(name: str) -> tzinfo:
    """Parse a fixed offset or an IANA name in any letter case. Raise `FormatError` otherwise."""
    if (offset := parse_utc_offset(name)) is not None:
        return timezone(offset)
    if iana_name := _load_iana_names().get(name.strip().lower()):
        return ZoneInfo(iana_name)
    hint = "give a name like Europe/Madrid or an offset like +01:00"
    raise FormatError(f"{quote_value(name)} is not a time zone: {hint}")


def is_unambiguous_timezone(name: str) -> bool:
    """Return whether `name` is an offset or an IANA name of the form Area/Location.

    CET is ambiguous: it is used both for +01:00 and for a zone with summer time.
    """
    return parse_utc_offset(name) is not None or (
        "/" in name and name.lower() in _load_iana_names()
    )


@cache
def _load_iana_names() -> dict[str, str]:
    """Map each lower-case IANA name to its exact spelling."""
    return {name.lower(): name for name in available_timezones()}
