"""Table layouts of agencies and loggers, loaded from layouts.toml, and rule lookup."""

import re
from functools import cache
from pathlib import Path

import msgspec


class ColumnRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The role of a column and how to interpret its cells."""

    role: str = "value"
    # For a flag, the name of its value column. May reference groups of the column name pattern.
    variable: str = ""
    unit: str = ""  # the default if the file states none
    missing_codes: tuple[float, ...] = ()
    trace_codes: tuple[float, ...] = ()  # codes for an amount too small to measure, read as 0
    # If set, the column fills the empty cells of the variable's main column, with this flag.
    fallback_flag: str = ""
    substitution: tuple[str, str] | None = None  # a pattern and its replacement, for each cell


class TableLayout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The table format of one agency or logger.

    A column pattern must match the whole name, without case, spaces, punctuation and unit.
    """

    name: str
    required_columns: tuple[str, ...] = ()  # patterns that must each match a column
    signature_pattern: str = ""  # must also occur in the header line or the first line
    columns: dict[str, ColumnRule] = {}  # by pattern; for one role or variable, the first wins
    ignores_unlisted_columns: bool = False  # the generic rules do not apply
    unit_choices: str = ""  # the possible units, for messages, if the files do not state theirs
    has_statistics_row: bool = False  # the units row is followed by a row of Min, Max, Avg, ...
    has_leading_flags: bool = False  # a flag column applies to the value columns on its right
    has_sections: bool = False  # each station has its own comments and header
    missing_codes: tuple[float, ...] = ()
    missing_markers: tuple[str, ...] = ()  # texts that replace a value, and become its flag
    variable_cell_pattern: str = ""  # extracts station, variable and unit from the variable cell
    variable_aliases: dict[str, str] = {}  # catalogue names, by pattern for the variable cell
    metadata_patterns: tuple[str, ...] = ()  # for the preamble; group names are the metadata keys
    file_station_pattern: str = ""  # extracts the station code from the file name
    timezone: str = ""
    previous_timezone: tuple[str, str] | None = None  # a date, and the UTC offset before that date
    uses_standard_time: bool = False  # an abbreviation such as PST means that offset all year
    dayfirst: bool | None = None
    century: int = 0  # of two-digit years
    # Without a time zone, timestamps that are all at midnight are read as dates.
    treats_midnight_as_date: bool = False
    decimal: str = ""  # the decimal mark


class _LayoutFile(msgspec.Struct):
    """The schema of layouts.toml."""

    generic: TableLayout
    layout: list[TableLayout]


_LAYOUT_FILE = msgspec.toml.decode(
    Path(__file__).with_suffix(".toml").read_bytes(), type=_LayoutFile
)
GENERIC_LAYOUT = _LAYOUT_FILE.generic
_AGENCY_LAYOUTS = _LAYOUT_FILE.layout
_compile_pattern = cache(re.compile)
_MAX_PREAMBLE_LINE_CHARACTERS = 500


def find_agency_layout(normalised_names: list[str], signature_text: str) -> TableLayout | None:
    """Return the first layout that matches the column names and `signature_text`, if any."""
    for layout in _AGENCY_LAYOUTS:
        has_columns = all(
            any(map(_compile_pattern(pattern).fullmatch, normalised_names))
            for pattern in layout.required_columns
        )
        if has_columns and re.search(layout.signature_pattern, signature_text, re.IGNORECASE):
            return layout
    return None


def find_column_rule(normalised_name: str, layout: TableLayout) -> tuple[int, ColumnRule] | None:
    """Return the rank and the rule of the first pattern that matches a column name, if any."""
    for rank, (pattern, rule) in enumerate(layout.columns.items()):
        if match := _compile_pattern(pattern).fullmatch(normalised_name):
            return rank, msgspec.structs.replace(rule, variable=match.expand(rule.variable))
    return None


def extract_preamble_metadata(preamble: list[str], layout: TableLayout) -> dict[str, str]:
    """Extract metadata such as station, time zone, variable and unit from the preamble lines."""
    text = "\n".join(line[:_MAX_PREAMBLE_LINE_CHARACTERS].replace('"', "") for line in preamble)
    matches = (
        re.search(pattern, text, re.IGNORECASE | re.MULTILINE)
        for pattern in layout.metadata_patterns
    )
    groups = (match.groupdict("") for match in matches if match)
    return {name: value.strip(" ,;\t|") for group in groups for name, value in group.items()}
