"""Classification of table columns by the user's mapping, an agency layout or the column name."""

import re
from dataclasses import dataclass

from stations.formats.errors import quote_value
from stations.formats.options import ColumnMapping, ParseOptions
from stations.formats.parsing.column_names import normalise_name, split_bracketed_suffix
from stations.formats.parsing.depths import GENERIC_TEMPERATURE_NAMES
from stations.formats.parsing.timezones import parse_utc_offset
from stations.formats.parsing.units import is_unit
from stations.formats.parsing.variable_names import find_catalogue_name
from stations.formats.tabular.layouts import (
    GENERIC_LAYOUT,
    ColumnRule,
    TableLayout,
    find_agency_layout,
    find_column_rule,
)

MAX_SCORED_COLUMNS = 100  # columns examined to recognise a header or a layout
_MAX_COLUMN_NAME_CHARACTERS = 200
# A lower rank takes precedence. The rules of an agency layout have the ranks from 0.
_USER_MAPPING_RANK = -1
_FIRST_GENERIC_RANK = 1000
_DEFAULT_RANK = 2000
_UNKNOWN_RULE = ColumnRule(role="")
_GENERIC_QUANTITY_NAMES = ("value", "depth", *GENERIC_TEMPERATURE_NAMES)


@dataclass
class TableColumn:
    """A column of a table and what is known about it."""

    index: int
    column_name: str  # as in the header
    base_name: str  # `column_name` without its annotation
    annotation: str  # a unit or a time zone, as the file states it
    rule: ColumnRule
    rank: int  # among columns with the same role, the lowest rank is used
    station: str = ""
    depth: float | None = None  # in m
    cell_suffix: str = ""  # the unit, if it follows the number in each cell

    @property
    def normalised_name(self) -> str:
        """`base_name` without letter case, spaces and punctuation."""
        return normalise_name(self.base_name)

    @property
    def is_user_mapped(self) -> bool:
        """Whether the rule comes from `ParseOptions.columns`."""
        return self.rank == _USER_MAPPING_RANK

    @property
    def unit(self) -> str:
        """The unit from the user's mapping, else from the file, else from the layout."""
        if self.is_user_mapped and self.rule.unit:
            return self.rule.unit
        return self.annotation or self.rule.unit


def classify_columns(
    column_names: list[str], layout: TableLayout, options: ParseOptions
) -> list[TableColumn]:
    """Return a `TableColumn` for each name, with the rule that applies to it."""
    mappings = {_normalise_key(key): mapping for key, mapping in options.columns.items()}
    return [
        _classify_column(index, column_name, layout, mappings)
        for index, column_name in enumerate(column_names)
    ]


def select_best_ranked(columns: list[TableColumn]) -> list[TableColumn]:
    """Return the columns that have the lowest rank."""
    best_rank = min((column.rank for column in columns), default=None)
    return [column for column in columns if column.rank == best_rank]


def format_column_pair(columns: list[TableColumn]) -> str:
    """Format the names of the first two columns for a message, as `'a' and 'b'`."""
    return " and ".join(quote_value(column.column_name) for column in columns[:2])


def score_header_line(
    cells: list[str], line: str, first_line: str, options: ParseOptions
) -> tuple[int, ...]:
    """Score `line`, split into `cells`, as a header. Higher is better.

    The criteria, in order: it matches an agency layout, it has a timestamp column and another
    column, and the number of different roles. `first_line` is the first line of the file.
    """
    layout = detect_table_layout(cells, f"{first_line}\n{line}")
    # Mappings by position would match every line.
    mappings = {key: mapping for key, mapping in options.columns.items() if key[:1] != "#"}
    columns = classify_columns(cells[:MAX_SCORED_COLUMNS], layout, ParseOptions(columns=mappings))
    roles = {column.rule.role for column in columns} - {"", "ignore"}
    has_timestamp = bool(roles & {"time", "date"}) or roles >= {"year", "month", "day"}
    return layout is not GENERIC_LAYOUT, has_timestamp and sum(map(bool, cells)) > 1, len(roles)


def detect_table_layout(column_names: list[str], signature_text: str) -> TableLayout:
    """Return the agency layout that matches the header, or `GENERIC_LAYOUT`."""
    normalised_names = [
        normalise_name(split_column_name(name)[0]) for name in column_names[:MAX_SCORED_COLUMNS]
    ]
    return find_agency_layout(normalised_names, signature_text) or GENERIC_LAYOUT


def split_column_name(column_name: str) -> tuple[str, str]:
    """Split a column name into its base name and its annotation (a unit or a time zone).

    Handles `Value (cm)`, `value_cm`, `time UTC` and HOBO's `Temp, °C (LGR S/N: ...)`.
    """
    text = re.sub(r"(?i)\W(?<![ ,])LGR\b.*", "", column_name[:_MAX_COLUMN_NAME_CHARACTERS])
    name, annotation = split_bracketed_suffix(text)
    if annotation:
        return name, annotation
    if match := re.fullmatch(r"([^,]*\w) ?, ?([^,]+)", name):
        return match[1], match[2]
    text = re.sub(r"_(m3?|l|km)_([sh])$", r"_\1/\2", name)  # flow_m3_s means flow_m3/s
    match = re.fullmatch(r"(.*[^ _])[ _]([^ _]+)", text)
    if match and (is_unit(match[2]) or parse_utc_offset(match[2]) is not None):
        stem = match[1].removesuffix(" in")
        is_quantity = find_catalogue_name(stem) or normalise_name(stem) in _GENERIC_QUANTITY_NAMES
        if len(match[2]) > 1 or is_quantity:  # the C of "Site C" is not a unit
            return stem, match[2]
    return name, ""


def _normalise_key(key: str) -> str:
    return " ".join(key.casefold().split())


def _classify_column(
    index: int, column_name: str, layout: TableLayout, mappings: dict[str, ColumnMapping]
) -> TableColumn:
    base_name, annotation = split_column_name(column_name)
    column = TableColumn(index, column_name, base_name, annotation, _UNKNOWN_RULE, _DEFAULT_RANK)
    name = column.normalised_name
    if layout is not GENERIC_LAYOUT and (ranked_rule := find_column_rule(name, layout)):
        column.rank, column.rule = ranked_rule
    elif layout.ignores_unlisted_columns:
        column.rule = ColumnRule(role="ignore")
    elif ranked_rule := find_column_rule(name, GENERIC_LAYOUT):
        rank, column.rule = ranked_rule
        column.rank = _FIRST_GENERIC_RANK + rank
    elif variable := find_catalogue_name(base_name):
        column.rule = ColumnRule(variable=variable)
    elif match := re.fullmatch(r"(?i)wtr_(\d+\.?\d*)", base_name):
        # Lake observatories name the columns of a thermistor chain wtr_<depth>.
        column.rule = ColumnRule(variable="water_temperature", unit="degC")
        column.depth = float(match[1])
    keys = (f"#{index + 1}", _normalise_key(column_name), _normalise_key(base_name))
    if mapping := next((mappings[key] for key in keys if key in mappings), None):
        detected = column.rule if column.rule.role == mapping.role else ColumnRule(mapping.role)
        column.rule = ColumnRule(
            role=mapping.role,
            variable=find_catalogue_name(mapping.variable) or mapping.variable or detected.variable,
            unit=mapping.unit or ("" if annotation else detected.unit),
            missing_codes=detected.missing_codes,
            trace_codes=detected.trace_codes,
            substitution=detected.substitution,
        )
        column.rank = _USER_MAPPING_RANK
        column.station = mapping.station
    return column
