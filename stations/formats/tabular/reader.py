"""The reader of delimited tables, which converts the rows to records according to a plan."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.series import Site
from analytics.core.variables import VARIABLE_CATALOGUE
from stations.formats.containers.text import EMPTY_BLOCK, TextBlock, split_sections
from stations.formats.errors import FormatError, quote_value
from stations.formats.options import ColumnMapping, ParseOptions
from stations.formats.parsing.identifiers import MAX_IDENTIFIER_LENGTH
from stations.formats.parsing.numbers import parse_numbers
from stations.formats.parsing.timestamps import TimestampKind
from stations.formats.parsing.units import IDENTITY_CONVERSION, find_unit_conversion
from stations.formats.record_builder import ParsedRows, RecordBuilder
from stations.formats.records import ParseResult, Record, StringArray
from stations.formats.tabular.cells import read_cells
from stations.formats.tabular.columns import TableColumn
from stations.formats.tabular.companion_columns import REVIEW_METADATA_ROLES
from stations.formats.tabular.layouts import GENERIC_LAYOUT
from stations.formats.tabular.plan import TablePlan, ValueColumn
from stations.formats.tabular.planning import build_table_plan, detect_header_and_layout
from stations.formats.tabular.reviewed_history import ReviewColumnReader
from stations.formats.tabular.series_keys import MAX_SERIES, build_series_labels, factorise_columns
from stations.formats.tabular.timestamps import TIMESTAMP_ROLES, read_timestamps

_LABEL_ROLES = ("station", "variable", "unit")
_MAX_CONFLICT_PERCENTAGE = 1  # of a series' rows; more suggests that several series were merged


def read_table(blocks: Iterator[TextBlock], options: ParseOptions, result: ParseResult) -> None:
    """Parse a delimited table into `result`. Raise `FormatError` if no row can be used."""
    first_block = next(blocks, EMPTY_BLOCK)
    header, layout = detect_header_and_layout(first_block, options, result)
    blocks = chain([first_block], blocks)
    if layout.has_sections:
        for section in split_sections(blocks):
            header, section_layout = detect_header_and_layout(section[0], options, result)
            last_line = section[0].text.rstrip().rpartition("\n")[2]
            if section_layout is layout:
                plan = build_table_plan(header, layout, options, result)
                _read_rows(iter(section), plan, options, result)
            elif "\t" in last_line:  # data in another layout, not only comments
                raise header.build_missing_column_error(result, "time")
        result.merge_records()
    else:
        _read_rows(blocks, build_table_plan(header, layout, options, result), options, result)
    if not result.records:
        raise result.build_no_rows_error()


def _read_rows(
    blocks: Iterator[TextBlock], plan: TablePlan, options: ParseOptions, result: ParseResult
) -> None:
    """Read the rows below the header, and add their records to `result`."""
    table = read_cells(blocks, plan.header, _list_required_columns(plan), result)
    if len(table.row_numbers):
        decimal = options.decimal or _detect_decimal_mark(plan)
        _TableParser(plan, options, result, decimal, table.row_numbers, table.cells).add_records()


def _list_required_columns(plan: TablePlan) -> dict[int, bool]:
    """Map the index of each column to read to whether it is categorical."""
    is_categorical: dict[int, bool] = {}
    for value_column in plan.value_columns:
        for column in value_column.flag_columns:
            is_categorical[column.index] = True
        for role, column in value_column.companion_columns.items():
            is_categorical[column.index] = role in REVIEW_METADATA_ROLES
        for column in filter(None, [value_column.column, value_column.fallback_column]):
            is_categorical[column.index] = False
    for role, columns in plan.columns_by_role.items():
        for column in columns:
            is_categorical[column.index] = role in _LABEL_ROLES and not column.rule.substitution
    return is_categorical


@dataclass
class _TableParser:
    """Converts the cells of one table to records."""

    plan: TablePlan
    options: ParseOptions
    result: ParseResult
    decimal: str  # the decimal mark; empty to detect it for each column
    row_numbers: Ints
    cells: dict[int, pa.ChunkedArray]  # by column index; parsed columns are removed to free memory

    def add_records(self) -> None:
        """Parse all columns, and add a record to the result for each series."""
        plan, result, row_numbers = self.plan, self.result, self.row_numbers
        is_wide_table = len(plan.value_columns) > 1
        self._check_single_table()
        result.rejected_row_numbers = row_numbers[:0] if is_wide_table else None
        timestamp_cells = {
            role: self._pop_cells(plan.columns_by_role[role][0])
            for role in plan.columns_by_role.keys() & TIMESTAMP_ROLES
        }
        times, timestamp_kinds, timezone = read_timestamps(
            plan, timestamp_cells, row_numbers, self.options, result
        )
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse memory in Arrow's pool
        has_time = timestamp_kinds != TimestampKind.UNREADABLE
        label_texts, label_indices = self._factorise_labels()
        self._report_unused_options()
        default_station = self._resolve_default_station()
        depths = self._parse_depths()

        records = []
        for value_column in plan.value_columns:
            column = value_column.column
            values, is_malformed, flags = self._parse_values(value_column, has_time)
            parse_companion = partial(self._parse_companion_values, has_time=has_time)
            review_reader = ReviewColumnReader(value_column, self.cells, parse_companion, result)
            review = None
            if self.options.reviewed:
                values, is_malformed, review = review_reader.read_review(values, is_malformed)
            pa.default_memory_pool().release_unused()
            defaults = ColumnMapping(
                variable=value_column.variable,
                unit=review_reader.raw_unit,
                station=value_column.station or default_station,
            )
            builder = RecordBuilder(
                build_series_labels(label_texts, defaults, plan.layout, depths is not None),
                timezone,
                result,
                missing_codes=plan.layout.missing_codes + column.rule.missing_codes,
                is_wide_table=is_wide_table,
                missing_markers=plan.layout.missing_markers,
                corrected_unit=review_reader.corrected_unit,
            )
            rows = ParsedRows(
                row_numbers,
                label_indices,
                times,
                timestamp_kinds,
                values,
                is_malformed,
                depths=depths if column.depth is None else np.full(len(values), column.depth),
                flags=flags,
                review=review,
            )
            column_records = list(builder.build_records(rows))
            if is_wide_table and not column_records:
                result.unused_columns.append(column.column_name)
            records += column_records
        result.records += records
        self._check_assumed_units(records)
        self._check_single_station(records)

    def _factorise_labels(self) -> tuple[list[dict[str, str]], Ints]:
        """Return the unique combinations of station, variable and unit, and each row's index."""
        plan, result = self.plan, self.result
        columns = (
            (role, self._pop_cells(column))
            for role in _LABEL_ROLES
            for column in plan.columns_by_role.get(role, [])
        )
        label_texts, label_indices = factorise_columns(columns, len(self.row_numbers), result)
        if len(label_texts) * len(plan.value_columns) > MAX_SERIES:
            raise FormatError(f"{result.file_name}: over {MAX_SERIES:,} series; split the file")
        if "station" in plan.columns_by_role and not any(texts["station"] for texts in label_texts):
            del plan.columns_by_role["station"]  # ERDDAP leaves it empty for a single station
        return label_texts, label_indices

    def _pop_cells(self, column: TableColumn) -> pa.ChunkedArray:
        """Remove and return a column's cells, without unit suffix and after any substitution."""
        cells = self.cells.pop(column.index)
        if column.cell_suffix:
            cells = pc.replace_substring_regex(cells, rf"\Q{column.cell_suffix}\E$", "")
            cells = pc.utf8_rtrim_whitespace(cells)
        if column.rule.substitution:
            pattern, replacement = column.rule.substitution
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        return cells

    def _parse_numbers(self, cells: pa.ChunkedArray) -> tuple[Floats, Mask]:
        separator = self.plan.header.separator
        return parse_numbers(cells, self.row_numbers, self.result, separator, self.decimal)

    def _parse_values(
        self, value_column: ValueColumn, has_time: Mask
    ) -> tuple[Floats, Mask, StringArray | None]:
        """Return a column's values, its mask of malformed cells and its provider flags."""
        cells = self._pop_cells(value_column.column)
        flag_cells = [self.cells[column.index] for column in value_column.flag_columns]
        if fallback := value_column.fallback_column:
            fallback_cells = self._pop_cells(fallback)
            uses_fallback = pc.and_not(
                pc.match_substring_regex(fallback_cells, r"\d"),
                pc.match_substring_regex(cells, r"\d"),
            )
            cells = pc.if_else(uses_fallback, fallback_cells, cells)
            flag_cells.append(pc.if_else(uses_fallback, fallback.rule.fallback_flag, ""))
        if self.plan.layout.missing_markers:
            is_marker = pc.is_in(cells, pa.array(self.plan.layout.missing_markers))
            flag_cells.append(pc.if_else(is_marker, cells, ""))
            cells = pc.if_else(is_marker, "", cells)
        if not has_time.all():
            cells = pc.if_else(has_time, cells, "")  # these rows are already reported
        values, is_malformed = self._parse_numbers(cells)
        if value_column.column.rule.trace_codes:
            values[np.isin(values, value_column.column.rule.trace_codes)] = 0
        if not flag_cells:
            return values, is_malformed, None
        combinations, indices = factorise_columns(
            (("flag", column) for column in flag_cells), len(values), self.result
        )
        flags = np.array([texts["flag"] for texts in combinations], object)[indices]
        return values, is_malformed, flags

    def _parse_companion_values(self, column: TableColumn, has_time: Mask) -> tuple[Floats, Mask]:
        return self._parse_values(ValueColumn(column, variable="", unit=""), has_time)[:2]

    def _parse_depths(self) -> Floats | None:
        """Return each row's depth in m, or None if the table has no depth column."""
        if "depth" not in self.plan.columns_by_role:
            return None
        [column] = self.plan.columns_by_role["depth"]
        if not (to_metres := find_unit_conversion(column.unit, VARIABLE_CATALOGUE["water_level"])):
            cause = f"{quote_value(column.unit)} is not a known unit of depth"
            raise self.result.build_row_error(self.plan.header.row_number, cause)
        depths, is_malformed = self._parse_numbers(self._pop_cells(column))
        if is_malformed.any() and np.isnan(depths).all():
            row_number = self.row_numbers[is_malformed.argmax()]
            raise self.result.build_row_error(row_number, "no depth is a plain number")
        return to_metres(depths)

    def _report_unused_options(self) -> None:
        """Add a note if the file overrides --variable or --unit."""
        plan, options = self.plan, self.options
        note = "--{0} applies only to values for which the file gives no {0}"
        if options.variable and "variable" in plan.columns_by_role:
            self.result.add_note(note.format("variable"))
        has_other_unit = any(column.unit != options.unit for column in plan.value_columns)
        if options.unit and ("unit" in plan.columns_by_role or has_other_unit):
            self.result.add_note(note.format("unit"))

    def _resolve_default_station(self) -> str:
        """Return the station of rows that name none, and record its site from the preamble."""
        plan, options, result = self.plan, self.options, self.result
        if (
            "station" in plan.columns_by_role
            or plan.layout.variable_cell_pattern
            or all(column.station for column in plan.value_columns)
        ):
            if options.station:
                result.add_note(
                    "--station applies only to rows for which the file gives no station"
                )
            return options.station
        file_station = plan.metadata.get("station", "")
        if plan.layout is GENERIC_LAYOUT and options.station:
            file_station = ""  # a generic preamble is less reliable than the option
        pattern = plan.layout.file_station_pattern
        match = re.search(pattern, result.file_name, re.IGNORECASE) if pattern else None
        default = match[1].upper() if match else plan.metadata.get("name", "")
        if not default:
            may_be_temperature = plan.value_columns[0].variable in ("", "water_temperature")
            is_chain = "depth" in plan.columns_by_role and may_be_temperature
            default = "chain" if is_chain else result.file_stem
        station = result.resolve_station_code(file_station, options, default)
        if (site := _build_site(plan.metadata)) != Site():
            result.sites[station] = site
        return station

    def _check_assumed_units(self, records: list[Record]) -> None:
        """Report where the canonical unit is assumed. Raise if the preamble mentions another."""
        names = {record.key.variable for record in records if not record.unit}
        for name in sorted(names & VARIABLE_CATALOGUE.keys()):
            variable = VARIABLE_CATALOGUE[name]
            self.result.add_note(
                f"no unit is given for {name}, so it is taken to be {variable.unit}"
            )
            for row_number, line in enumerate(self.plan.header.preamble, 1):
                for word in re.findall(r"[\w°/^]{2,}", line):
                    if word.lower() == "in":  # more likely the preposition than inches
                        continue
                    if find_unit_conversion(word, variable) not in (None, IDENTITY_CONVERSION):
                        cause = f"the title mentions {quote_value(word)}, but no column does"
                        raise self.result.build_row_error(row_number, f"{cause}: give --unit")

    def _check_single_table(self) -> None:
        """Raise if a second table starts in the data rows.

        An identical repeated header is allowed, because concatenated files have one.
        """
        header, roles = self.plan.header, self.plan.columns_by_role
        time_column = next(roles[role][0] for role in ("date", "time", "year") if role in roles)
        is_header = pc.equal(self.cells[time_column.index], time_column.column_name)
        if not (time_column.column_name and pc.any(is_header).as_py()):
            return
        # Each table may have a preamble that names a different station.
        may_be_other_station = (
            self.plan.layout is GENERIC_LAYOUT
            and any(line.strip(" ,;\t") for line in header.preamble)
            and not ("station" in roles or self.options.station)
        )
        starts_table = np.full(len(self.row_numbers), may_be_other_station)
        for index, cells in self.cells.items():
            starts_table |= np.asarray(pc.not_equal(cells, header.column_names[index]))
        starts_table &= np.asarray(is_header)
        if starts_table.any():
            hint = ". If all are of one station, give --station" if may_be_other_station else ""
            cause = f"another table begins here: save each as a file of its own{hint}"
            raise self.result.build_row_error(self.row_numbers[starts_table.argmax()], cause)

    def _check_single_station(self, records: list[Record]) -> None:
        """Raise if conflicting duplicates suggest an unrecognised station or variable column."""
        if (
            self.plan.layout is not GENERIC_LAYOUT
            or "station" in self.plan.columns_by_role
            or self.options.station
        ):
            return
        if not any(
            record.conflict_count > max(len(record.times) * _MAX_CONFLICT_PERCENTAGE / 100, 1)
            for record in records
        ):
            return
        for column in self.result.columns:
            if column.mapping.role == "ignore":
                raise self.result.build_row_error(
                    self.plan.header.row_number,
                    f"times repeat with other values. If {quote_value(column.key)} names the "
                    "station, say so with --column; if there is only one, give --station",
                )


def _detect_decimal_mark(plan: TablePlan) -> str:
    """Return the decimal mark for all value columns, or an empty string if it is undetermined.

    An unambiguous number in one column's sample cells determines it for the other columns.
    """
    cells = [
        cell
        for value_column in plan.value_columns
        for cell in plan.header.get_sample_cells(value_column.column.index)
    ]
    marks = {mark for cell in cells for mark in ".," if mark in cell}
    is_unambiguous = any(re.fullmatch(r"-?\d+[.,](\d\d?|\d{4,})", cell) for cell in cells)
    if len(plan.value_columns) > 1 and len(marks) == 1 and is_unambiguous:
        return marks.pop()
    return plan.layout.decimal if marks <= {plan.layout.decimal} else ""


def _build_site(metadata: dict[str, str]) -> Site:
    """Build a site from preamble metadata, omitting a position that is incomplete or invalid."""

    def parse_number(key: str) -> float | None:
        text = metadata.get(key, "")
        return float(text) if re.fullmatch(r"-?\d+\.?\d*", text) else None

    name = metadata.get("name", "")[:MAX_IDENTIFIER_LENGTH]
    site = Site(name, elevation=parse_number("elevation"))
    latitude = parse_number("latitude")
    degrees_west = parse_number("west")
    longitude = -degrees_west if degrees_west else parse_number("longitude")
    if latitude is None or longitude is None or abs(latitude) > 90 or abs(longitude) > 180:
        return site
    return replace(site, latitude=latitude, longitude=longitude)
