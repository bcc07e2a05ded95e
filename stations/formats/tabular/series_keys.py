"""Assignment of each table row to a series and a unit."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from analytics.core.arrays import Ints
from analytics.core.series import Key
from analytics.core.variables import get_variable
from stations.formats.containers.text import factorise_cells
from stations.formats.errors import FormatError, quote_value
from stations.formats.options import ColumnMapping
from stations.formats.parse_report import ParseReport
from stations.formats.parsing.column_names import split_bracketed_suffix
from stations.formats.parsing.depths import resolve_temperature_name
from stations.formats.parsing.identifiers import get_identifier_error, sanitise_text
from stations.formats.parsing.units import IDENTITY_CONVERSION, find_unit_conversion
from stations.formats.parsing.variable_names import find_catalogue_name
from stations.formats.record_builder import SeriesLabel
from stations.formats.tabular.layouts import TableLayout

MAX_SERIES = 100_000
_MAX_VARIABLE_CELL_CHARACTERS = 300


def factorise_columns(
    columns: Iterable[tuple[str, pa.ChunkedArray]], row_count: int, report: ParseReport
) -> tuple[list[dict[str, str]], Ints]:
    """Return the unique combinations of texts in `columns`, and each row's index into them.

    `columns` holds (role, cells) pairs. A combination maps each role to its text; the texts of
    several columns with the same role are joined with spaces.
    """
    indices: Ints = np.zeros(row_count, np.int32)
    combinations: list[dict[str, str]] = [{}]
    for role, column in columns:
        texts, text_indices = factorise_cells(column)
        encoded = pa.array(indices * np.int64(len(texts)) + text_indices).dictionary_encode()
        indices, pairs = encoded.indices.to_numpy(), encoded.dictionary.to_numpy()
        if len(pairs) > MAX_SERIES:
            raise FormatError(
                f"{report.file_name}: over {MAX_SERIES:,} series or flags; split the file"
            )
        decoded = ((combinations[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs)
        combinations = [
            combination | {role: f"{combination.get(role, '')} {text}".strip()}
            for combination, text in decoded
        ]
    return combinations, indices


def build_series_labels(
    combinations: list[dict[str, str]],
    defaults: ColumnMapping,
    layout: TableLayout,
    has_depths: bool,
) -> list[SeriesLabel]:
    """Return a label for each combination of station, variable and unit cells."""
    return _validate_series_units(
        [
            build_series_label(defaults, **_apply_layout_patterns(texts, layout, has_depths))
            for texts in combinations
        ]
    )


def build_series_label(
    defaults: ColumnMapping, station: str = "", variable: str = "", unit: str = ""
) -> SeriesLabel:
    """Build a label from a row's cells, with `defaults` for the empty ones."""
    name, suffix_unit = _parse_variable_cell(
        sanitise_text(variable) or sanitise_text(defaults.variable)
    )
    key = Key(sanitise_text(station) or sanitise_text(defaults.station), name)
    unit = sanitise_text(unit) or suffix_unit or sanitise_text(defaults.unit)
    error = (
        get_identifier_error(key.station, "station")
        or get_identifier_error(key.variable, "variable")
        or _get_unit_error(unit, key)
    )
    return SeriesLabel(key, unit, error)


def _apply_layout_patterns(
    cells: dict[str, str], layout: TableLayout, has_depths: bool
) -> dict[str, str]:
    """Return `cells` with the variable cell decoded by the layout's pattern and aliases."""
    if layout.variable_cell_pattern:
        text = cells.get("variable", "")[:_MAX_VARIABLE_CELL_CHARACTERS]
        if match := re.match(layout.variable_cell_pattern, text):
            cells = cells | match.groupdict("")
    name = cells.get("variable", "")
    for pattern, catalogue_name in layout.variable_aliases.items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            name = catalogue_name
            break
    return cells | {"variable": resolve_temperature_name(name) if has_depths else name}


def _parse_variable_cell(text: str) -> tuple[str, str]:
    """Split `Water level (cm)` into catalogue name and unit. Other variables are unchanged."""
    name, unit = split_bracketed_suffix(unicodedata.normalize("NFKC", text))
    catalogue_name = find_catalogue_name(name)
    return (catalogue_name, unit) if catalogue_name else (text, "")


def _get_unit_error(unit: str, key: Key) -> str:
    variable = get_variable(key.variable)
    if find_unit_conversion(unit, variable) is None:
        return (
            f"{quote_value(unit)} is not a known unit of {variable.name}, such as {variable.unit}"
        )
    return unit and get_identifier_error(unit, "unit")


def _validate_series_units(labels: list[SeriesLabel]) -> list[SeriesLabel]:
    """Set an error on each label whose unit is inconsistent with the others of its series."""
    units: dict[Key, list[str]] = defaultdict(list)
    for label in labels:
        if label.unit:
            units[label.key].append(label.unit)

    def get_error(label: SeriesLabel) -> str:
        variable, series_units = get_variable(label.key.variable), units[label.key]
        if not label.unit:
            for unit in series_units:
                if find_unit_conversion(unit, variable) != IDENTITY_CONVERSION:
                    cause = f"the unit is empty, but other rows are in {quote_value(unit)}"
                    return f"{cause}: give --unit"
        elif not variable.unit and label.unit != series_units[0]:
            first_unit = quote_value(series_units[0])
            return f"{quote_value(label.unit)} cannot be converted to this series' {first_unit}"
        return ""

    return [label._replace(error=label.error or get_error(label)) for label in labels]
