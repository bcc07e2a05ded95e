"""The output of the readers: a `Record` for each series, in a `ParseResult` for each file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from analytics.core.arrays import Floats, Mask, Times
from analytics.core.channels import is_depth, parse_channel_position
from analytics.core.series import Key, Series, Site
from analytics.core.variables import get_variable
from stations.formats.errors import FormatError, quote_value
from stations.formats.exchange.grid_vectors import MAX_CELLS, GridValues, split_by_cell
from stations.formats.options import ColumnMapping, ParseOptions
from stations.formats.parse_report import ParseReport
from stations.formats.parsing.identifiers import (
    MAX_IDENTIFIER_LENGTH,
    get_identifier_error,
    sanitise_text,
)
from stations.formats.review_columns import ReviewArray, build_default_review

MAX_SAMPLE_CELLS = 5  # in a `ColumnDescription`

type StringArray = NDArray[np.object_]


class TimeBasis(StrEnum):
    """How the timestamps of a series are to be interpreted."""

    DATE = "date"  # dates without a time of day, stored as midnight and never shifted
    LOCAL = "local"  # as in the file, in an unspecified time zone
    UTC = "utc"

    @property
    def label(self) -> str:
        """The description used in messages and in the `clock` attribute of NetCDF files."""
        return {"date": "plain dates", "local": "times without a zone", "utc": "UTC times"}[self]


@dataclass(frozen=True, eq=False)
class Record:
    """The rows of one series, sorted by time. Rows with duplicate times stay in file order."""

    key: Key
    times: Times
    values: Floats  # in the canonical unit; NaN where missing or malformed
    is_malformed: Mask
    time_basis: TimeBasis
    unit: str  # the unit in the source file
    flags: StringArray | None = None  # the provider's flag for each value, or an empty string
    review: ReviewArray | None = None  # only where the file is read as reviewed history

    @classmethod
    def from_unsorted(
        cls,
        key: Key,
        times: Times,
        values: Floats,
        is_malformed: Mask,
        time_basis: TimeBasis,
        unit: str,
        flags: StringArray | None = None,
        review: ReviewArray | None = None,
    ) -> Self:
        """Create a record from parallel arrays, which are stably sorted by time."""
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            times, values, is_malformed = times[order], values[order], is_malformed[order]
            flags = None if flags is None else flags[order]
            review = None if review is None else review[order]
        return cls(key, times, values, is_malformed, time_basis, unit, flags, review)

    def get_review_or_default(self) -> ReviewArray:
        """Return `review`, or a review that publishes every value unchanged."""
        return build_default_review(self.values) if self.review is None else self.review

    def get_flags_or_default(self) -> StringArray:
        """Return `flags`, or an empty string for each row."""
        return np.full(len(self.times), "", object) if self.flags is None else self.flags

    def to_series(self) -> Series:
        """Convert to a `Series`, which merges rows with duplicate times."""
        series = Series.from_unsorted(self.key, self.times, self.values, self.is_malformed)
        has_fixed_unit = bool(get_variable(self.key.variable).unit)
        return series if has_fixed_unit else replace(series, stated_unit=self.unit)

    @cached_property
    def duplicate_count(self) -> int:
        """The number of rows that have the same time as an earlier row."""
        return int((self.times[1:] == self.times[:-1]).sum())

    @cached_property
    def conflict_count(self) -> int:
        """The number of times whose duplicate rows have different values."""
        if not self.duplicate_count:
            return 0
        return int(Series.from_unsorted(self.key, self.times, self.values).is_malformed.sum())


class ColumnDescription(NamedTuple):
    """A column of a table, or a parameter of an exchange format."""

    column_name: str
    key: str  # identifies the column in `ParseOptions.columns`
    mapping: ColumnMapping
    samples: list[str]


@dataclass
class ParseResult(ParseReport):
    """The records and the structure of a file, with its parse report."""

    format: str = ""
    columns: list[ColumnDescription] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)  # of a workbook
    is_partial: bool = False  # only the start of the file was read
    has_paired_values: bool = False  # the file has both raw and corrected values
    records: list[Record] = field(default_factory=list)
    grids: list[GridValues] = field(default_factory=list)  # not yet split by cell
    sites: dict[str, Site] = field(default_factory=dict)  # by station code

    def add_column_descriptions(self, columns: Iterable[ColumnDescription]) -> None:
        """Append the columns with new keys, and list the ignored ones as unused."""
        existing_keys = {column.key for column in self.columns}
        new_columns = [column for column in columns if column.key not in existing_keys]
        self.columns += new_columns
        self.unused_columns += [
            column.column_name or column.key
            for column in new_columns
            if column.mapping.role == "ignore"
        ]

    def merge_result(self, other: ParseResult) -> None:
        """Add the contents of `other`, such as the result for one member of an archive."""
        self.format = other.format or self.format
        self.sheets = other.sheets or self.sheets
        self.row_count += other.row_count
        self.rejected_count += other.rejected_count
        self.problems += other.problems[: self.remaining_problem_capacity]
        self.add_column_descriptions(other.columns)
        self.unused_columns = list(dict.fromkeys(self.unused_columns + other.unused_columns))
        self.records += other.records
        self.grids += other.grids
        self.is_partial |= other.is_partial
        self.has_paired_values |= other.has_paired_values
        self.sites |= other.sites
        for note in other.notes:
            self.add_note(note)

    def report_omitted_column(self, column_name: str, role: str) -> None:
        """Add, as the first note, that the raw or corrected column of a pair is not read."""
        self.has_paired_values = True
        kind = "raw" if role == "raw" else "corrected"
        text = (
            f"the {kind} values in {quote_value(column_name)} are left out: import with --reviewed"
        )
        self.notes = list(dict.fromkeys([text, *self.notes]))

    def merge_records(self) -> None:
        """Concatenate the records that have the same key."""
        self.records = combine_records([ParseResult(self.file_name, records=self.records)])

    def resolve_station_code(
        self, file_station: str, options: ParseOptions, default: str = ""
    ) -> str:
        """Return the first non-empty code of `file_station`, `options.station` and `default`."""
        if file_station and options.station:
            self.add_note("--station applies only to files that name no station")
        name = sanitise_text(file_station) or sanitise_text(options.station)
        if not name and default:
            self.add_note(
                f"the file names no station, so it is called {default}; --station names it"
            )
        if cause := get_identifier_error(name or default, "station"):
            raise FormatError(f"{self.file_name}: {cause}{'' if name else ': give --station'}")
        return name or default

    @property
    def file_stem(self) -> str:
        """The file name without its extension, which is the default station code."""
        return Path(self.file_name.removesuffix(".gz")).stem[:MAX_IDENTIFIER_LENGTH]

    @property
    def malformed_count(self) -> int:
        return sum(int(record.is_malformed.sum()) for record in self.records)

    @property
    def duplicate_count(self) -> int:
        return sum(record.duplicate_count for record in self.records)

    @property
    def conflict_count(self) -> int:
        return sum(record.conflict_count for record in self.records)


def combine_records(results: Iterable[ParseResult]) -> list[Record]:
    """Return one record for each series in `results`, including the cells of their grids."""
    records_by_key: dict[Key, list[tuple[str, Record]]] = defaultdict(list)
    grids = []
    for result in results:
        grids += result.grids
        for record in result.records:
            records_by_key[record.key].append((result.file_name, record))
    for record in split_grids_into_records(grids):
        records_by_key[record.key].append(("a grid", record))
    return [
        _concatenate_records(records_by_key[key])
        for key in sorted(records_by_key, key=_get_sort_key)
    ]


def _get_sort_key(key: Key) -> tuple[str, str, float | None, Key]:
    """Order by station and variable, then by numeric depth, so that 2 m precedes 10 m."""
    depth = parse_channel_position(key.channel).depth if is_depth(key) else 0
    return key.station, key.variable, depth, key


def split_grids_into_records(grids: Iterable[GridValues]) -> Iterator[Record]:
    """Yield a record for each cell and variable that has values."""
    grids_by_key = defaultdict(list)
    for grid in grids:
        grids_by_key[grid.station, grid.variable].append(grid)
    for (station, variable), matching_grids in grids_by_key.items():
        unit = ", ".join(sorted({grid.unit for grid in matching_grids} - {""}))
        for count, (cell, times, values) in enumerate(split_by_cell(matching_grids)):
            if count == MAX_CELLS:
                raise FormatError(f"{station} has over {MAX_CELLS:,} cells; split the grid")
            yield Record(
                Key(station, variable, cell), times, values, np.isnan(values), TimeBasis.UTC, unit
            )


def _concatenate_records(file_records: list[tuple[str, Record]]) -> Record:
    """Concatenate (file name, record) pairs of one series. Raise if they are incompatible."""
    (first_file_name, first), *remaining = file_records
    if not remaining:
        return first
    name = f"{first.key.station} {first.key.variable}"
    for file_name, record in remaining:
        if record.time_basis is not first.time_basis:
            has_dates = TimeBasis.DATE in (record.time_basis, first.time_basis)
            hint = "" if has_dates else ": give --timezone"
            raise FormatError(
                f"{name} has {first.time_basis.label} in {first_file_name} "
                f"but {record.time_basis.label} in {file_name}{hint}"
            )
        if record.unit != first.unit and not get_variable(first.key.variable).unit:
            raise FormatError(
                f"{name} has the unit {first.unit!r} in {first_file_name} but {record.unit!r} in "
                f"{file_name}, and only variables of the catalogue are converted"
            )
    records = [record for _, record in file_records]
    flags = review = None
    if any(record.flags is not None for record in records):
        flags = np.concatenate([record.get_flags_or_default() for record in records])
    if any(record.review is not None for record in records):
        review = np.concatenate([record.get_review_or_default() for record in records])
    return Record.from_unsorted(
        first.key,
        np.concatenate([record.times for record in records]),
        np.concatenate([record.values for record in records]),
        np.concatenate([record.is_malformed for record in records]),
        first.time_basis,
        ", ".join(sorted({record.unit for record in records} - {""})),
        flags,
        review,
    )
