"""Selection of a table's value columns, and of the variable, unit and station of each."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from analytics.core.variables import VARIABLE_CATALOGUE, find_stated_unit_variable, get_variable
from stations.formats.errors import FormatError, quote_value
from stations.formats.options import ParseOptions
from stations.formats.parsing.column_names import normalise_name
from stations.formats.parsing.depths import GENERIC_TEMPERATURE_NAMES, WATER_TEMPERATURE
from stations.formats.parsing.numbers import BLANK_PATTERN
from stations.formats.parsing.units import find_unit_conversion, is_unit
from stations.formats.parsing.variable_names import find_catalogue_name
from stations.formats.records import ParseResult
from stations.formats.tabular.columns import TableColumn, format_column_pair, select_best_ranked
from stations.formats.tabular.companion_columns import (
    COMPANION_ROLES,
    PAIRED_VALUE_ROLES,
    find_companion_columns,
)
from stations.formats.tabular.header import DATE_PATTERN, NUMBER_PATTERN, TableHeader
from stations.formats.tabular.layouts import TableLayout
from stations.formats.tabular.plan import TablePlan, ValueColumn

_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d.*")
# Group 1 is the depth in m, and group 2 the unit of the values.
_DEPTH_COLUMN_PATTERN = re.compile(
    r"(?i)(?:t|(?:water.?)?temp\w*?|depth)?[ _(-]*(\d+(?:[.,]\d+)?) ?m\b\)?(.*)"
)


def select_value_columns(
    plan: TablePlan, columns: list[TableColumn], options: ParseOptions, result: ParseResult
) -> list[ValueColumn]:
    """Return the value columns among `columns`, each with its flag and companion columns.

    Raise `FormatError` if there is none, or if the selection is ambiguous.
    """
    assigned_indices = {column.index for group in plan.columns_by_role.values() for column in group}
    unassigned = [column for column in columns if column.index not in assigned_indices]
    selector = _ValueColumnSelector(
        plan,
        options,
        result,
        requested_variable=find_catalogue_name(options.variable) or options.variable,
        recognised_columns=[column for column in unassigned if column.rule.role == "value"],
        unknown_columns=[
            column
            for column in unassigned
            if not column.rule.role and _is_numeric(column, plan.header)
        ],
    )
    value_columns = selector.select_columns()
    for value_column in value_columns:
        value_column.flag_columns = _find_flag_columns(value_column.column, columns, plan.layout)

    primary_columns = [value_column.column for value_column in value_columns]
    all_companions = [column for column in columns if column.rule.role in COMPANION_ROLES]
    used_companions: list[TableColumn] = []
    for value_column in value_columns:
        companions = find_companion_columns(value_column.column, primary_columns, all_companions)
        paired = [companions[role] for role in PAIRED_VALUE_ROLES if role in companions]
        if len(paired) > 1:
            name = quote_value(value_column.column.column_name)
            raise result.build_row_error(
                plan.header.row_number,
                f"{format_column_pair(paired)} are both paired with {name}: "
                "say which to ignore with --column",
            )
        if options.reviewed:
            value_column.companion_columns = companions
            used_companions += companions.values()
        elif paired:
            result.report_omitted_column(paired[0].column_name, paired[0].rule.role)
    result.unused_columns += [
        column.column_name for column in all_companions if column not in used_companions
    ]
    return value_columns


@dataclass
class _ValueColumnSelector:
    """Decides which columns hold values, in a long table or a wide table."""

    plan: TablePlan
    options: ParseOptions
    result: ParseResult
    requested_variable: str  # from --variable
    recognised_columns: list[TableColumn]  # with the role "value"
    unknown_columns: list[TableColumn]  # numeric, but without a role

    def select_columns(self) -> list[ValueColumn]:
        """Return one value column with a usable unit for each series."""
        candidates = self._select_long_columns() or self._select_wide_columns()
        return self._filter_by_unit(self._resolve_duplicates(candidates))

    def _select_long_columns(self) -> list[ValueColumn]:
        """Select the column named "value", or the only one that accompanies a variable column."""
        mapped = [column for column in self.recognised_columns if column.is_user_mapped]
        has_variable_column = "variable" in self.plan.columns_by_role
        generic = select_best_ranked(
            [column for column in self.recognised_columns if not column.rule.variable]
        )
        if not (generic or mapped) and has_variable_column:
            generic = self.recognised_columns or self.unknown_columns
        if not generic:
            return []
        if len(generic) > 1 and not mapped:
            pair = format_column_pair(generic)
            raise self._build_error(
                f"{pair} could each be the value column: say which with --column"
            )
        file_variable = self.plan.metadata.get("variable", "")
        variable = find_catalogue_name(file_variable) or file_variable or self.requested_variable
        if not (variable or has_variable_column):
            raise self._build_error(
                "the file does not say which variable it holds: give --variable"
            )
        return [
            self._build_value_column(column, column.rule.variable or variable)
            for column in mapped or generic
        ]

    def _select_wide_columns(self) -> list[ValueColumn]:
        """Select a column for each variable, or else for each depth or station."""
        selected = [
            self._build_value_column(column, column.rule.variable)
            for column in self.recognised_columns
        ]
        if "depth" in self.plan.columns_by_role:
            selected += [
                self._build_value_column(column, WATER_TEMPERATURE)
                for column in self.unknown_columns
                if column.normalised_name in GENERIC_TEMPERATURE_NAMES
            ]
        if self.requested_variable == WATER_TEMPERATURE:
            selected += self._select_depth_columns()
        variables = {value_column.variable for value_column in selected}
        if self.requested_variable and self.requested_variable not in variables:
            selected += self._select_requested_columns(is_only_variable=not selected)

        indices = {value_column.column.index for value_column in selected}
        remaining = [column for column in self.unknown_columns if column.index not in indices]
        stated_unit_columns = _select_stated_unit_columns(remaining, selected)
        if not (selected or stated_unit_columns) and any(
            not column.unit or is_unit(column.unit) for column in remaining
        ):
            name = quote_value(self._find_most_varied_column(remaining).column_name)
            raise self._build_error(
                f"the file does not say which variable {name} is: "
                "give --variable, or --column for each column"
            )
        selected += [
            self._build_value_column(column, column.base_name)
            for column in remaining
            if column.unit
        ]
        selected += [candidate for candidate in stated_unit_columns if not candidate.column.unit]
        if not selected:
            raise self.plan.header.build_missing_column_error(
                self.result, "value", hint=": name it with --column"
            )
        return selected

    def _resolve_duplicates(self, candidates: list[ValueColumn]) -> list[ValueColumn]:
        """Keep the best-ranked column of each series, so that two columns are never merged.

        Columns that tie become separate variables, or raise `FormatError` if that is not possible.
        """
        groups = defaultdict(list)
        for candidate in candidates:
            groups[candidate.station, candidate.variable, candidate.column.depth].append(candidate)
        selected = []
        for group in groups.values():
            best, *alternatives = sorted(group, key=lambda candidate: candidate.column.rank)
            best.fallback_column = next(
                (other.column for other in alternatives if other.column.rule.fallback_flag), None
            )
            tied = [
                best,
                *(other for other in alternatives if other.column.rank == best.column.rank),
            ]
            selected += tied
            if len(tied) == 1:
                continue
            tied_columns = [candidate.column for candidate in tied]
            cause = f"{format_column_pair(tied_columns)} could each be {best.variable}"
            has_duplicate_names = len({column.column_name for column in tied_columns}) < len(tied)
            if len(groups) == 1 or has_duplicate_names or best.column.is_user_mapped:
                raise self._build_error(f"{cause}: say which with --column")
            self.result.add_note(f"{cause}, so they keep their headings; --column says which")
            for candidate in tied:
                candidate.variable = f"column {candidate.column.column_name}"
        return selected

    def _filter_by_unit(self, candidates: list[ValueColumn]) -> list[ValueColumn]:
        """Drop columns with an unknown unit. Raise if no catalogue variable would remain."""
        errors = [self._get_unit_error(candidate) for candidate in candidates]
        valid = [
            candidate for candidate, error in zip(candidates, errors, strict=True) if not error
        ]
        if any(errors) and not any(candidate.variable in VARIABLE_CATALOGUE for candidate in valid):
            raise self._build_error(next(filter(None, errors)))
        for error in filter(None, errors):
            self.result.add_note(f"a column is not used, as {error}")
        return valid

    def _select_depth_columns(self) -> list[ValueColumn]:
        """Select the columns of a thermistor chain, named like `0.5 m` or `Temp 0.5m (°C)`."""
        selected = []
        for column in self.unknown_columns:
            if match := _DEPTH_COLUMN_PATTERN.fullmatch(column.column_name):
                column.depth = float(match[1].replace(",", "."))
                column.annotation = (
                    match[2].strip(" ,_()[]")
                    or column.cell_suffix
                    or self.plan.header.get_unit(column.index)
                )
                selected.append(self._build_value_column(column, WATER_TEMPERATURE))
        return selected

    def _find_most_varied_column(self, columns: list[TableColumn]) -> TableColumn:
        """Return the column with the most unique cells, which is the least likely to hold codes."""
        header = self.plan.header
        return max(columns, key=lambda column: len(set(header.get_sample_cells(column.index))))

    def _select_requested_columns(self, is_only_variable: bool) -> list[ValueColumn]:
        """Select the columns that --variable refers to. If there are several, each is a station.

        `is_only_variable` means that no other value column was selected.
        """
        variable = self.requested_variable
        columns = self._find_requested_columns(is_only_variable)
        if is_only_variable and not columns:
            columns = self.unknown_columns
            if not columns and "depth" in self.plan.columns_by_role:
                # The only numbers are depths, so they are water depths, not sensor depths.
                columns = self.plan.columns_by_role.pop("depth")
        elif len(columns) > 1:
            has_station = self.options.station or "station" in self.plan.columns_by_role
            if has_station or not is_only_variable:
                pair = format_column_pair(columns)
                raise self._build_error(f"{pair} could each be {variable}: say which with --column")
            self._assign_stations(columns)
        return [self._build_value_column(column, variable) for column in columns]

    def _find_requested_columns(self, is_only_variable: bool) -> list[TableColumn]:
        """Return the unknown columns that match --variable by name, or else by unit."""
        name = normalise_name(self.requested_variable)
        by_name = [column for column in self.unknown_columns if column.normalised_name == name]
        if by_name:
            return by_name
        variable = get_variable(self.requested_variable)
        by_unit = [
            column
            for column in self.unknown_columns
            if column.unit and find_unit_conversion(column.unit, variable)
        ]
        if len(by_unit) == 1 or not is_only_variable:
            return by_unit
        without_unit = [column for column in self.unknown_columns if not is_unit(column.unit)]
        return list({column.index: column for column in by_unit + without_unit}.values())

    def _assign_stations(self, columns: list[TableColumn]) -> None:
        """Set each column's station from its name."""
        if all(_TIME_OF_DAY_PATTERN.fullmatch(column.column_name) for column in columns):
            raise self._build_error(
                "each time of day has a column: save the table with a row for each"
            )
        self.result.add_note("each column is read as the station that heads it")
        for column in columns:
            is_shared = column.annotation == columns[0].annotation == columns[-1].annotation
            if is_shared or is_unit(column.annotation):
                column.station = column.base_name
            else:  # the annotation is part of the station's name, as in "Bonn (Rhein)"
                column.station = column.column_name
                column.annotation = ""

    def _build_value_column(self, column: TableColumn, variable: str) -> ValueColumn:
        """Build a value column. Its unit defaults to that of the preamble or of --unit."""
        unit = column.unit
        for default_unit in filter(None, [self.plan.metadata.get("unit"), self.options.unit]):
            if not unit and (
                find_unit_conversion(default_unit, get_variable(variable))
                or len(self.recognised_columns) < 2
            ):
                unit = default_unit
        return ValueColumn(column, variable, unit, column.station)

    def _get_unit_error(self, value_column: ValueColumn) -> str:
        """Return why the column's unit is invalid or missing; empty if it is usable."""
        column, variable = value_column.column, get_variable(value_column.variable)
        name = quote_value(column.column_name)
        if value_column.unit:
            if find_unit_conversion(value_column.unit, variable) is not None:
                return ""
            cause = f"{quote_value(value_column.unit)} is not a known unit of {variable.name}"
            return f"{cause}, such as {variable.unit}: give the unit of {name} with --column"
        is_unit_implied = not variable.unit or variable.canonical_unit.is_implied
        if is_unit_implied or "unit" in self.plan.columns_by_role:
            return ""
        # A column named "value", or exactly as in the catalogue, implies the canonical unit.
        has_standard_name = not column.rule.variable or (
            column.normalised_name == normalise_name(variable.name)
        )
        unit_choices = self.plan.layout.unit_choices
        if has_standard_name and not (value_column.station or unit_choices):
            return ""
        if self.options.unit:
            option = "--column"
        else:
            option = f"--unit ({unit_choices})" if unit_choices else "--unit"
        return f"the file does not say which unit {name} is in: give {option}"

    def _build_error(self, cause: str) -> FormatError:
        return self.result.build_row_error(self.plan.header.row_number, cause)


def _select_stated_unit_columns(
    columns: list[TableColumn], selected: list[ValueColumn]
) -> list[ValueColumn]:
    """Select the columns that name one of `STATED_UNIT_VARIABLES` and a unit of it.

    The unit may be implied or lack brackets, as in `pH` and `ODO mg/L`. A variable that several
    columns name, or one of `selected`, is left out.
    """
    candidates_by_variable = defaultdict(list)
    for column in columns:
        name, unit = column.base_name, column.unit
        is_whole_name = unit or find_stated_unit_variable(name)
        if not is_whole_name and (match := re.fullmatch(r"(.+)[ _]([^ _]+)", name)):
            name, unit = match.groups()
        variable = find_stated_unit_variable(name)
        if not variable or not (unit or variable.canonical_unit.is_implied):
            continue
        if find_unit_conversion(unit, variable):
            candidates_by_variable[variable].append(ValueColumn(column, name, unit, column.station))
    selected_variables = {find_stated_unit_variable(other.variable) for other in selected}
    name_counts = Counter(column.base_name for column in columns)
    return [
        candidate
        for variable, (candidate, *others) in candidates_by_variable.items()
        if not others
        and variable not in selected_variables
        and name_counts[candidate.variable] == int(candidate.variable == candidate.column.base_name)
    ]


def _is_numeric(column: TableColumn, header: TableHeader) -> bool:
    """Decide from the sample rows. Blank counts as numeric: a station may start later."""
    cells = header.get_sample_cells(column.index)
    if any(DATE_PATTERN.match(cell) and not cell.isdigit() for cell in cells):
        return False
    if column.cell_suffix or any(map(NUMBER_PATTERN.fullmatch, cells)):
        return True
    return all(re.match(BLANK_PATTERN, cell.lower()) for cell in cells)


def _find_flag_columns(
    column: TableColumn, columns: list[TableColumn], layout: TableLayout
) -> list[TableColumn]:
    """Return the flag column named after `column`, else the adjacent one, else the row's flags."""
    flags = [other for other in columns if other.rule.role == "flag"]
    if layout.has_leading_flags:
        return [flag for flag in flags if flag.index < column.index][-1:]
    if named_flags := [flag for flag in flags if flag.rule.variable == column.normalised_name]:
        return named_flags[:1]
    generic_flags = select_best_ranked([flag for flag in flags if not flag.rule.variable])
    has_duplicate_names = len({flag.normalised_name for flag in generic_flags}) < len(generic_flags)
    if has_duplicate_names:
        return [flag for flag in generic_flags if flag.index == column.index + 1]
    return generic_flags
