"""Construction of a `TablePlan` from a table's header and first rows."""

import re
from collections import Counter, defaultdict

from stations.formats.containers.text import TextBlock
from stations.formats.options import COLUMN_ROLES, TIME_PARTS, ColumnMapping, ParseOptions
from stations.formats.parsing.units import is_same_unit
from stations.formats.records import MAX_SAMPLE_CELLS, ColumnDescription, ParseResult
from stations.formats.tabular.columns import (
    TableColumn,
    classify_columns,
    detect_table_layout,
    format_column_pair,
    score_header_line,
    select_best_ranked,
)
from stations.formats.tabular.companion_columns import COMPANION_ROLES, assign_companion_roles
from stations.formats.tabular.header import DATE_PATTERN, TableHeader, find_header
from stations.formats.tabular.layouts import (
    GENERIC_LAYOUT,
    ColumnRule,
    TableLayout,
    extract_preamble_metadata,
)
from stations.formats.tabular.plan import TablePlan
from stations.formats.tabular.value_columns import select_value_columns

_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d|\d{3,6}$")  # also a logger's 1330
_STRICT_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d(:\d\d)?$")
_DECIMAL_PATTERN = re.compile(r"[+-]?\d*[.,]\d")
_DIGIT_PATTERN = re.compile(r".*\d")
# Logger statistics that represent the variable itself: sample, average, total, wind vector.
_REPRESENTATIVE_STATISTICS = ("", "smp", "avg", "tot", "wvc")
_UNGROUPED_ROLES = ("", "value", "ignore", "flag", *COMPANION_ROLES)
_DATE_PARTS = TIME_PARTS[:3]
_TIME_OF_DAY_PARTS = TIME_PARTS[3:]
_MAX_SIGNATURE_CHARACTERS = 200


def detect_header_and_layout(
    block: TextBlock, options: ParseOptions, result: ParseResult
) -> tuple[TableHeader, TableLayout]:
    """Find the header in the first `block` of a table, and the layout that it matches."""
    first_line = block.text[:_MAX_SIGNATURE_CHARACTERS].split("\n")[0]
    header = find_header(
        block,
        lambda cells, line: score_header_line(cells, line, first_line, options),
        result,
        allow_space_separator=True,
    )
    signature_text = f"{first_line}\n{','.join(header.column_names)}"
    return header, detect_table_layout(header.column_names, signature_text)


def build_table_plan(
    header: TableHeader, layout: TableLayout, options: ParseOptions, result: ParseResult
) -> TablePlan:
    """Determine the role of each column. `result` gets column descriptions even if this raises."""
    result.format = layout.name
    columns = classify_columns(header.column_names, layout, options)
    detect_column_units(header, layout, columns)
    assign_companion_roles(columns, layout, options)
    plan = TablePlan(header, layout, extract_preamble_metadata(header.preamble, layout))
    try:
        plan.columns_by_role = group_columns_by_role(header, columns, result)
        plan.value_columns = select_value_columns(plan, columns, options, result)
    finally:
        result.add_column_descriptions(_describe_columns(plan, columns))
    mapped_count = sum(column.is_user_mapped for column in columns)
    if not layout.has_sections and mapped_count < len(options.columns):
        result.add_note("--column names a heading that this file does not have")
    if layout is GENERIC_LAYOUT and "".join(header.preamble).strip():
        result.add_note(f"the header is in row {header.row_number}; the rows above it are skipped")
    return plan


def detect_column_units(
    header: TableHeader, layout: TableLayout, columns: list[TableColumn]
) -> None:
    """Update `columns` with the units below the header or in the cells.

    Rows of units and of logger statistics are consumed from `header`. A column of another
    statistic, such as a maximum, is set to be ignored.
    """
    statistics = []
    if layout.has_statistics_row:
        header.units = header.consume_row()
        statistics = header.consume_row()
    elif not any(column.rule.role == "unit" for column in columns):
        text_roles = ("station", "variable", "flag")
        header.consume_units_row(
            [column.index for column in columns if column.rule.role not in text_roles]
        )
    for column, unit in zip(columns, header.units, strict=False):
        column.annotation = unit or column.annotation
    for column in columns:
        # A column without a role needs decimals to count as numeric: "12C" may be a code.
        is_numeric = column.rule.role in ("value", "depth") or (
            not column.rule.role and header.has_matching_cell(column.index, _DECIMAL_PATTERN)
        )
        unit = header.detect_cell_unit(column.index) if is_numeric else ""
        if unit and is_same_unit(unit, column.unit or unit):
            column.cell_suffix = unit
            column.annotation = column.annotation or unit
    for column, statistic in zip(columns, statistics, strict=False):
        is_representative = statistic.lower() in _REPRESENTATIVE_STATISTICS
        if column.rule.role == "value" and not (is_representative or column.is_user_mapped):
            column.rule = ColumnRule(role="ignore")


def group_columns_by_role(
    header: TableHeader, columns: list[TableColumn], result: ParseResult
) -> dict[str, list[TableColumn]]:
    """Select the best column for each role, except for values, flags and their companions.

    Raise `FormatError` if two columns tie. A layout may combine several "variable" columns.
    """
    candidates: defaultdict[str, list[TableColumn]] = defaultdict(list)
    for column in columns:
        if column.rule.role not in _UNGROUPED_ROLES:
            candidates[column.rule.role].append(column)
    if len(candidates["month"]) == 2 and candidates["month"][1].normalised_name == "mm":
        candidates["minute"].append(candidates["month"].pop())  # as in "YY MM DD hh mm"
    _select_timestamp_columns(header, candidates, columns, result)

    columns_by_role = {}
    for role, role_columns in candidates.items():
        if not role_columns:
            continue
        best = select_best_ranked(role_columns)
        if role == "variable" and best[0].rule.substitution:
            best = sorted(role_columns, key=lambda column: column.rank)
        elif len(best) > 1:
            pair = format_column_pair(best)
            cause = f"{pair} could each be the {role} column: say which with --column"
            raise result.build_row_error(header.row_number, cause)
        columns_by_role[role] = best
    return columns_by_role


def _select_timestamp_columns(
    header: TableHeader,
    candidates: defaultdict[str, list[TableColumn]],
    columns: list[TableColumn],
    result: ParseResult,
) -> None:
    """Reduce the time-related `candidates`, in place, to the columns that form one timestamp.

    If no column name identifies the date or the time of day, the sample cells decide.
    """

    def has_dates(column: TableColumn) -> bool:
        return column.is_user_mapped or header.has_matching_cell(column.index, DATE_PATTERN)

    def has_date_candidate() -> bool:
        return any(map(has_dates, candidates["time"] + candidates["date"]))

    def filter_by_cells(pattern: re.Pattern[str], inputs: list[TableColumn]) -> list[TableColumn]:
        return [column for column in inputs if header.has_matching_cell(column.index, pattern)]

    for role in ("time", "date"):
        if has_date_candidate():
            # "Datum" is German for date, but a column without digits holds a vertical datum.
            candidates[role] = [
                column
                for column in candidates[role]
                if has_dates(column) or header.has_matching_cell(column.index, _DIGIT_PATTERN)
            ]
        plausible = list(filter(has_dates, candidates[role]))
        plausible = plausible or filter_by_cells(_TIME_OF_DAY_PATTERN, candidates[role])
        in_utc = [column for column in plausible if re.search("(?i)utc|gmt", column.column_name)]
        candidates[role] = in_utc if len(in_utc) == 1 else plausible or candidates[role]

    has_date_parts = all(candidates[part] for part in _DATE_PARTS)
    if not has_date_candidate():
        unnamed_dates = [
            column
            for column in columns
            if column.rule.role in ("", "ignore", "day")
            and has_dates(column)
            and not (column.is_user_mapped and column.rule.role == "ignore")
        ]
        if has_date_parts:
            candidates["date"] = []
        elif unnamed_dates and not any(map(DATE_PATTERN.match, header.column_names)):
            candidates["date"] = unnamed_dates
        elif not (candidates["time"] or candidates["date"]):
            hint = ": name it with --column HEADING=time"
            raise header.build_missing_column_error(result, "time", hint)

    date_includes_time = any(
        ":" in cell
        for column in candidates["date"]
        for cell in header.get_sample_cells(column.index)
    )
    if not (candidates["time"] or candidates["hour"] or date_includes_time):
        unassigned = [column for column in columns if not column.rule.role]
        candidates["time"] = filter_by_cells(_STRICT_TIME_OF_DAY_PATTERN, unassigned)

    # Columns for single parts (year, ..., second) are used only if nothing else supplies them.
    has_complete_date = candidates["date"] or any(map(has_dates, candidates["time"]))
    if has_complete_date or not has_date_parts:
        candidates.update({part: [] for part in _DATE_PARTS})
    if candidates["time"] or date_includes_time:
        candidates.update({part: [] for part in _TIME_OF_DAY_PARTS})


def _describe_columns(plan: TablePlan, columns: list[TableColumn]) -> list[ColumnDescription]:
    """Return the effective mapping and sample cells of each non-empty column."""
    mappings = {
        column.index: ColumnMapping(role, unit=column.rule.unit if column.is_user_mapped else "")
        for role, role_columns in plan.columns_by_role.items()
        for column in role_columns
    }
    # Companions get their role even without --reviewed, or the upload form would save "ignore".
    for column in columns:
        role = column.rule.role
        if role in COMPANION_ROLES:
            mappings[column.index] = ColumnMapping(role if role in COLUMN_ROLES else "flag")
    for value_column in plan.value_columns:
        mappings |= {column.index: ColumnMapping("flag") for column in value_column.flag_columns}
        for column in filter(None, [value_column.column, value_column.fallback_column]):
            mappings[column.index] = ColumnMapping(
                "value", value_column.variable, value_column.unit, value_column.station
            )
    name_counts = Counter(column.column_name.casefold() for column in columns)
    descriptions = []
    for column in columns:
        has_unique_name = column.column_name and name_counts[column.column_name.casefold()] == 1
        key = column.column_name if has_unique_name else f"#{column.index + 1}"
        mapping = mappings.get(column.index, ColumnMapping("ignore"))
        samples = plan.header.get_sample_cells(column.index)[:MAX_SAMPLE_CELLS]
        if column.column_name or samples:
            descriptions.append(ColumnDescription(column.column_name, key, mapping, samples))
    return descriptions
