"""The reader of field visit tables: one row per visit, with one or more columns of values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.arrays import Floats, Ints, Times
from analytics.core.progress import ignore_progress
from stations.formats.containers.archives import extract_archive
from stations.formats.containers.text import EMPTY_BLOCK, TextBlock, read_text_blocks
from stations.formats.errors import FormatError, quote_value
from stations.formats.options import ParseOptions
from stations.formats.parsing.column_names import normalise_name
from stations.formats.parsing.identifiers import sanitise_text
from stations.formats.parsing.numbers import parse_numbers
from stations.formats.parsing.time_basis import resolve_time_basis
from stations.formats.parsing.timestamps import TimestampKind, parse_timestamps
from stations.formats.parsing.variable_names import find_catalogue_name
from stations.formats.readers import convert_to_text_file
from stations.formats.records import ParseResult
from stations.formats.tabular.cells import read_cells
from stations.formats.tabular.columns import TableColumn, classify_columns, format_column_pair
from stations.formats.tabular.layouts import GENERIC_LAYOUT, ColumnRule, extract_preamble_metadata
from stations.formats.tabular.plan import TablePlan
from stations.formats.tabular.planning import (
    detect_column_units,
    detect_header_and_layout,
    group_columns_by_role,
)
from stations.formats.tabular.timestamps import TIMESTAMP_ROLES, read_timestamps

MAX_ROWS = 100_000
# The patterns of both tables are matched against the output of `normalise_name`.
_RULES_BY_COLUMN_PATTERN = {
    "kind|type|visit(kind|type)|activity|action|event|art": ColumnRule("kind"),
    "since|start(time|date)?|from|(last|previous)(emptied|visit)|seit|von": ColumnRule("since"),
    "(visit|reading)(date)?time|end(time)?|until|to|bis": ColumnRule("time"),
    "visitdate|dateofvisit|enddate": ColumnRule("date"),
    "tolerance|uncertainty|accuracy|toleranz": ColumnRule("tolerance"),
    "notes?|comments?|remarks?|description|bemerkung(en)?|notiz": ColumnRule("note"),
    "observer|technician|party|(visited)?by|beobachter": ColumnRule("observer"),
    "(staff|outside|reference)(ga[u]?ge|plate)?(reading|height|level)?|ga[u]?ge(height|reading)"
    "|latte(npegel)?": ColumnRule(variable="water_level"),
    "checkga[u]?ge(total|reading)?|catch|(rain)?total": ColumnRule(variable="rainfall"),
}
_PATTERNS_BY_VISIT_KIND = {
    "reading": r"(staff|reference|manual|check)?(ga[u]?ge)?reading|staff(ga[u]?ge)?|ablesung",
    "total": r"(checkga[u]?ge)?total|checkga[u]?ge|summe",
    "swap": r"(sensor|logger)?(swap(ped)?|change|replace(d|ment))|newsensor|sensor(tausch|wechsel)",
    "datum": r"(new)?datum(change|shift)?",
    "note": r"notes?|comment|remark|inspection|maintenance|notiz|bemerkung",
}
_VISIT_ROLES = ("kind", "since", "tolerance", "note", "observer")  # only in visit tables


class VisitRow(NamedTuple):
    """One visit. Values stay in `unit`, because the variable may depend on the network."""

    row_number: int
    station: str
    variable: str
    kind: str  # empty if it must be inferred from the value
    time: np.datetime64
    is_date_only: bool  # `time` has no time of day
    since: np.datetime64  # the start of a total's period; NaT if unspecified
    value: float
    unit: str
    tolerance: float
    tolerance_unit: str
    depth: float  # in m
    note: str


@dataclass
class VisitList(ParseResult):
    """The visits of a file, with its parse report."""

    visits: list[VisitRow] = field(default_factory=list)

    def reject_row(self, row_number: int, cause: str) -> None:
        """Report one row as rejected."""
        self.add_problems(np.array([row_number]), [cause])


def read_visits(path: Path, options: ParseOptions) -> VisitList:
    """Read a table of visits. A row with any invalid cell is rejected."""
    result = VisitList(path.name, rejected_row_numbers=np.empty(0, int))
    with extract_archive(path) as files:
        if len(files) != 1:
            raise FormatError(f"{path.name}: the archive must hold one table of visits")
        with convert_to_text_file(files[0], options, result) as text_file:
            _read_table(read_text_blocks(text_file, ignore_progress), options, result)
    if not result.visits:
        raise result.build_no_rows_error()
    return result


def _read_table(blocks: Iterator[TextBlock], options: ParseOptions, result: VisitList) -> None:
    """Add the visits of a delimited table to `result`."""
    first_block = next(blocks, EMPTY_BLOCK)
    header, _ = detect_header_and_layout(first_block, options, result)
    columns = classify_columns(header.column_names, GENERIC_LAYOUT, options)
    for column in columns:
        column.rule = _find_visit_rule(column)
    detect_column_units(header, GENERIC_LAYOUT, columns)

    # Unlike the other roles, "note" may have several columns.
    note_columns = [column for column in columns if column.rule.role == "note"]
    other_columns = [column for column in columns if column.rule.role != "note"]
    columns_by_role = group_columns_by_role(header, other_columns, result)
    if note_columns:
        columns_by_role["note"] = note_columns
    metadata = extract_preamble_metadata(header.preamble, GENERIC_LAYOUT)
    plan = TablePlan(header, GENERIC_LAYOUT, metadata, columns_by_role)
    value_columns = [column for column in columns if column.rule.role == "value"]
    _validate_value_columns(plan, value_columns, result)

    used_indices = [column.index for column in chain(value_columns, *columns_by_role.values())]
    result.unused_columns = [
        column.column_name
        for column in columns
        if column.column_name and column.index not in used_indices
    ]
    table = read_cells(
        chain([first_block], blocks), header, dict.fromkeys(used_indices, False), result
    )
    if len(table.row_numbers) > MAX_ROWS:
        raise FormatError(f"{result.file_name}: over {MAX_ROWS:,} visits; split the file")
    if len(table.row_numbers):
        parser = _VisitTableParser(
            plan, value_columns, table.row_numbers, table.cells, options, result
        )
        parser.add_visits()


def _find_visit_rule(column: TableColumn) -> ColumnRule:
    """Return the column's rule in a visit table, or its generic rule if none applies."""
    if column.is_user_mapped:
        # `--column NAME=kind` is parsed as a variable, because "kind" is not a generic role.
        has_visit_role = column.rule.variable in _VISIT_ROLES
        return ColumnRule(column.rule.variable) if has_visit_role else column.rule
    for pattern, rule in _RULES_BY_COLUMN_PATTERN.items():
        if re.fullmatch(pattern, column.normalised_name):
            return rule
    return column.rule


def _validate_value_columns(
    plan: TablePlan, value_columns: list[TableColumn], result: VisitList
) -> None:
    """Raise `FormatError` if the table has no content, or its value columns are ambiguous."""
    if not (value_columns or plan.columns_by_role.keys() & {"kind", "note"}):
        raise plan.header.build_missing_column_error(
            result, "value, kind or note", hint=": name it with --column"
        )
    variables = [column.rule.variable for column in value_columns]
    if len(set(variables)) < len(variables) or (len(variables) > 1 and "" in variables):
        pair = format_column_pair(value_columns)
        cause = f"{pair} could each be the value: say which with --column"
        raise result.build_row_error(plan.header.row_number, cause)


@dataclass
class _VisitTableParser:
    """Parses the cells of a visit table."""

    plan: TablePlan
    value_columns: list[TableColumn]
    row_numbers: Ints
    cells: dict[int, pa.ChunkedArray]  # by column index
    options: ParseOptions
    result: VisitList

    def add_visits(self) -> None:
        """Add a visit for each value of each valid row, or one for a row without values."""
        plan, result, row_numbers = self.plan, self.result, self.row_numbers
        timestamp_cells = {
            role: self._get_cells(plan.columns_by_role[role][0])
            for role in plan.columns_by_role.keys() & TIMESTAMP_ROLES
        }
        times, timestamp_kinds, timezone = read_timestamps(
            plan, timestamp_cells, row_numbers, self.options, result
        )
        times = self._convert_to_utc(times, timestamp_kinds, row_numbers, timezone)
        start_times = self._parse_start_times(timezone)
        values_by_column = [self._parse_numbers(column) for column in self.value_columns]
        tolerances = self._parse_optional_numbers("tolerance")
        depths = self._parse_optional_numbers("depth")
        text_roles = ("station", "variable", "unit", "kind", "note", "observer")
        texts = {role: self._get_texts(role) for role in text_roles}
        default_station = self.options.station or plan.metadata.get("station", "")
        if not (default_station or "station" in plan.columns_by_role):
            raise plan.header.build_missing_column_error(result, "station", hint=": give --station")
        visit_kinds = [
            self._parse_visit_kind(row_number, text)
            for row_number, text in zip(row_numbers, texts["kind"], strict=True)
        ]
        is_rejected = np.isin(row_numbers, np.asarray(result.rejected_row_numbers))
        for index in np.flatnonzero(~is_rejected):
            variable = texts["variable"][index] or self.options.variable
            note, observer = texts["note"][index], texts["observer"][index]
            visit = VisitRow(
                row_number=int(row_numbers[index]),
                station=texts["station"][index] or default_station,
                variable=find_catalogue_name(variable) or variable,
                kind=visit_kinds[index],
                time=times[index],
                is_date_only=timestamp_kinds[index] == TimestampKind.DATE,
                since=start_times[index],
                value=np.nan,
                unit=texts["unit"][index],
                tolerance=tolerances[index],
                tolerance_unit=plan.get_annotation("tolerance"),
                depth=depths[index],
                note=f"{note} ({observer})".strip() if observer else note,
            )
            visits_with_values = [
                self._attach_value(visit, column, values[index])
                for column, values in zip(self.value_columns, values_by_column, strict=True)
                if not np.isnan(values[index])
            ]
            result.visits += visits_with_values or [visit]

    def _attach_value(self, visit: VisitRow, column: TableColumn, value: float) -> VisitRow:
        """Return a copy of `visit` with `value` and the variable and unit of `column`."""
        variable = visit.variable
        unit = visit.unit or column.unit or self.plan.metadata.get("unit") or self.options.unit
        if column.rule.variable and "variable" not in self.plan.columns_by_role:
            variable = column.rule.variable
            # Only a column with the catalogue's own name implies the canonical unit.
            if not unit and column.normalised_name != normalise_name(variable):
                name = quote_value(column.column_name)
                cause = f"the file does not say which unit {name} is in: give --unit"
                raise self.result.build_row_error(self.plan.header.row_number, cause)
        return visit._replace(variable=variable, value=float(value), unit=unit)

    def _get_cells(self, column: TableColumn) -> pa.ChunkedArray:
        """Return the column's cells without their unit suffix."""
        suffix_pattern = rf"\s*\Q{column.cell_suffix}\E$"
        return pc.replace_substring_regex(self.cells[column.index], suffix_pattern, "")

    def _get_texts(self, role: str) -> list[str]:
        """Return each row's text for `role`, joining several columns with semicolons."""
        if role not in self.plan.columns_by_role:
            return [""] * len(self.row_numbers)
        columns = (
            map(sanitise_text, self._get_cells(column).to_pylist())
            for column in self.plan.columns_by_role[role]
        )
        return ["; ".join(filter(None, texts)) for texts in zip(*columns, strict=True)]

    def _parse_optional_numbers(self, role: str) -> Floats:
        if role not in self.plan.columns_by_role:
            return np.full(len(self.row_numbers), np.nan)
        return self._parse_numbers(self.plan.columns_by_role[role][0])

    def _parse_numbers(self, column: TableColumn) -> Floats:
        """Parse a numeric column, rejecting the rows whose cell is malformed."""
        header = self.plan.header
        if column.rule.role == "depth" and column.unit not in ("", "m"):
            cause = "the depth of a visit is given in m"
            raise self.result.build_row_error(header.row_number, cause)
        cells = self._get_cells(column)
        # `parse_numbers` would report malformed cells without rejecting their rows.
        discarded_report = ParseResult(self.result.file_name)
        numbers, is_malformed = parse_numbers(
            cells, self.row_numbers, discarded_report, header.separator, self.options.decimal
        )
        texts = cells.filter(is_malformed).to_pylist()
        causes = (f"{quote_value(text)} is not a number" for text in texts)
        self.result.add_problems(self.row_numbers[is_malformed], causes)
        return numbers

    def _parse_visit_kind(self, row_number: int, text: str) -> str:
        """Return the kind that `text` names, or an empty string. Reject an unknown kind."""
        name = normalise_name(text)
        for kind, pattern in _PATTERNS_BY_VISIT_KIND.items():
            if re.fullmatch(pattern, name):
                return kind
        if name:
            cause = f"{quote_value(text)} is not one of {', '.join(_PATTERNS_BY_VISIT_KIND)}"
            self.result.reject_row(row_number, cause)
        return ""

    def _parse_start_times(self, timezone: tzinfo | None) -> Times:
        """Parse the "since" column, with NaT for empty cells."""
        start_times = np.full(len(self.row_numbers), np.datetime64("NaT", "us"))
        cells = pa.chunked_array([self._get_texts("since")], pa.string())
        has_text = np.asarray(pc.not_equal(cells, ""))
        if has_text.any():
            row_numbers = self.row_numbers[has_text]
            times, kinds = parse_timestamps(
                cells.filter(has_text), row_numbers, self.result, self.options.dayfirst
            )
            start_times[has_text] = self._convert_to_utc(times, kinds, row_numbers, timezone)
        return start_times

    def _convert_to_utc(
        self, times: Times, kinds: Ints, row_numbers: Ints, timezone: tzinfo | None
    ) -> Times:
        """Convert `times` to UTC in place. Dates without a time of day are not shifted."""
        if timezone is None and (kinds == TimestampKind.LOCAL).any():
            raise FormatError(f"{self.result.file_name}: the times state no zone: give --timezone")
        has_time = np.isin(kinds, [TimestampKind.LOCAL, TimestampKind.UTC])
        if has_time.any():
            times[has_time], _ = resolve_time_basis(
                times[has_time], kinds[has_time], row_numbers[has_time], timezone, self.result
            )
        return times
