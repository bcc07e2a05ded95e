"""Conversion of the series in an exchange format (WaterML, FEWS, ZRXP) to records."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.series import Site
from analytics.core.timeline import estimate_sampling_step
from analytics.core.variables import VARIABLE_CATALOGUE, get_variable
from stations.formats.errors import FormatError, quote_value
from stations.formats.options import ColumnMapping, ParseOptions
from stations.formats.parsing.identifiers import MAX_IDENTIFIER_LENGTH
from stations.formats.parsing.numbers import parse_numbers
from stations.formats.parsing.timestamps import TimestampKind, parse_timestamps
from stations.formats.parsing.timezones import parse_timezone
from stations.formats.parsing.units import find_unit_conversion
from stations.formats.parsing.variable_names import find_catalogue_name
from stations.formats.record_builder import ParsedRows, RecordBuilder
from stations.formats.records import (
    MAX_SAMPLE_CELLS,
    ColumnDescription,
    ParseResult,
    Record,
    TimeBasis,
)
from stations.formats.tabular.series_keys import MAX_SERIES, build_series_label

# Suffixes that still denote the measured variable, as in H.meting and P.radar.h. Q.sim and H.max
# are different series.
_MEASURED_SUFFIX_PATTERN = (
    r"(?:[._ -](?:m|[gb]|obs(?:erved)?|meas(?:ured)?|met(?:ing)?|gemeten|radar|mean|raw"
    r"|[hd]|uur|dag|\d+(?:min|[mhd])?))*"
)
_BATCH_ROWS = 100_000


@dataclass
class PointBuffer:
    """Collects the cells of one series, converting them to Arrow in batches to save memory."""

    row_numbers: list[int] = field(default_factory=list)
    times: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    batches: list[pa.Table] = field(default_factory=list)

    def append_point(self, row_number: int, time: str, value: str, flag: str) -> None:
        """Append the unparsed cells of one point."""
        self.row_numbers.append(row_number)
        self.times.append(time)
        self.values.append(value)
        self.flags.append(flag)
        if len(self.row_numbers) == _BATCH_ROWS:
            self.to_table()

    def to_table(self) -> pa.Table:
        """Return all points as a table with the columns row, time, value and flag."""
        texts = (pa.array(cells, pa.string()) for cells in (self.times, self.values, self.flags))
        names = ["row", "time", "value", "flag"]
        self.batches.append(pa.table([pa.array(self.row_numbers, pa.int32()), *texts], names))
        self.row_numbers, self.times, self.values, self.flags = [], [], [], []
        return pa.concat_tables(self.batches)


@dataclass
class SeriesPart:
    """One series, or a part of one, with its header fields and unparsed points."""

    station: str
    parameter: str  # unique among the station's series
    variable_names: Sequence[str]  # candidates for identifying the variable, best first
    unit: str
    points: pa.Table  # from `PointBuffer.to_table`
    timezone: tzinfo | None = None
    missing_codes: Sequence[float] = ()
    site: Site = field(default_factory=Site)
    has_start_timestamps: bool = False  # totals are timestamped at the start of their period


def add_series_parts(
    series_parts: Iterable[SeriesPart], options: ParseOptions, result: ParseResult
) -> None:
    """Add the records of `series_parts` to `result`. Raise `FormatError` if there is none."""
    parts = []
    for part in series_parts:
        parts.append(part)
        if len(parts) > MAX_SERIES:
            raise FormatError(f"{result.file_name}: over {MAX_SERIES:,} series; split the file")
    parts = [part for part in parts if len(part.points)]
    for part, mapping in zip(parts, _resolve_mappings(parts, options, result), strict=True):
        samples = part.points["value"][:MAX_SAMPLE_CELLS].to_pylist()
        result.add_column_descriptions(
            [ColumnDescription(part.parameter, part.parameter, mapping, samples)]
        )
        if mapping.role == "value":
            _add_records(part, mapping, options, result)
    result.merge_records()
    if not result.records:
        raise result.build_no_rows_error()


def _resolve_mappings(
    parts: list[SeriesPart], options: ParseOptions, result: ParseResult
) -> list[ColumnMapping]:
    """Return each part's mapping. Two parameters share a series only if the user maps them."""
    user_mappings = {key.casefold(): mapping for key, mapping in options.columns.items()}
    names = [_detect_variable(part, options) for part in parts]
    if options.variable and len({part.parameter for part in parts}) == 1:
        names = [name if get_variable(name).unit else options.variable for name in names]
    parameters_by_series: dict[tuple[str, str], set[str]] = defaultdict(set)
    for part, name in zip(parts, names, strict=True):
        if part.parameter.casefold() not in user_mappings:
            parameters_by_series[part.station, name].add(part.parameter)
    mappings = []
    for part, name in zip(parts, names, strict=True):
        mapping = user_mappings.get(part.parameter.casefold())
        parameters = sorted(parameters_by_series[part.station, name]) if mapping is None else []
        if len(parameters) > 1:
            cause = f"{' and '.join(map(quote_value, parameters[:2]))} could each be {name}"
            result.add_note(f"{cause}, so they keep their own names; --column says which")
            name = f"parameter {part.parameter}"
        mapping = mapping or ColumnMapping()
        unit = mapping.unit or part.unit or options.unit
        mappings.append(
            ColumnMapping(mapping.role, mapping.variable or name, unit, mapping.station)
        )
    return mappings


def _detect_variable(part: SeriesPart, options: ParseOptions) -> str:
    """Return the part's catalogue variable, or else its name in the file."""
    unit = part.unit or options.unit
    for text in filter(None, part.variable_names):
        if name := find_catalogue_name(text):
            return name
        # A parameter code applies only with a compatible unit: P may be pressure or rainfall.
        for name, variable in VARIABLE_CATALOGUE.items():
            if not (variable.code_pattern and find_unit_conversion(unit, variable)):
                continue
            pattern = f"(?:{variable.code_pattern}){_MEASURED_SUFFIX_PATTERN}"
            if re.fullmatch(pattern, text, re.IGNORECASE):
                return name
    return next(filter(None, part.variable_names), part.parameter)


def _add_records(
    part: SeriesPart, mapping: ColumnMapping, options: ParseOptions, result: ParseResult
) -> None:
    """Parse the points of `part`, and add its record and site to `result`."""
    station = mapping.station or result.resolve_station_code(
        part.station, options, result.file_stem
    )
    label = build_series_label(ColumnMapping("value", mapping.variable, mapping.unit, station))
    if not label.key.variable:
        raise FormatError(f"{result.file_name}: a series names no variable: give --variable")
    if get_variable(label.key.variable).unit and not label.unit:
        cause = f"the file does not say which unit {quote_value(part.parameter)} is in: give --unit"
        raise FormatError(f"{result.file_name}: {cause}")
    row_numbers = part.points["row"].to_numpy()
    result.row_count += len(row_numbers)
    times, kinds = parse_timestamps(part.points["time"], row_numbers, result, options.dayfirst)
    cells = pc.if_else(kinds != TimestampKind.UNREADABLE, part.points["value"], "")
    values, is_malformed = parse_numbers(cells, row_numbers, result, " ", options.decimal)
    encoded_flags = part.points["flag"].dictionary_encode().combine_chunks()
    flags = np.array(encoded_flags.dictionary.to_pylist(), object)[encoded_flags.indices.to_numpy()]
    timezone = part.timezone or (parse_timezone(options.timezone) if options.timezone else None)
    rows = ParsedRows(
        row_numbers,
        np.zeros(len(row_numbers), np.int32),
        times,
        kinds,
        values,
        is_malformed,
        flags=flags,
    )
    for record in RecordBuilder([label], timezone, result, part.missing_codes).build_records(rows):
        result.records.append(
            _shift_to_period_ends(record, result) if part.has_start_timestamps else record
        )
    if part.site != Site():
        result.sites[label.key.station] = part.site


def _shift_to_period_ends(record: Record, result: ParseResult) -> Record:
    """Shift timestamps by one sampling step, from the start of each period to its end."""
    if record.time_basis is TimeBasis.DATE:
        return record
    if len(times := np.unique(record.times)) < 2:
        raise FormatError(
            f"{result.file_name}: a single total with a start timestamp has no known end"
        )
    result.add_note("totals with start timestamps are moved to the end of their period")
    return replace(record, times=record.times + estimate_sampling_step(times))


def parse_header_number(text: str | None) -> float | None:
    """Parse a number in a header field, without thousands separators. Return None if invalid."""
    text = (text or "").strip().replace(",", ".")
    return float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?", text) else None


def parse_site(
    name: str, latitude_text: str | None = None, longitude_text: str | None = None
) -> Site:
    """Build a site from header fields, omitting a position that is incomplete or invalid."""
    latitude, longitude = parse_header_number(latitude_text), parse_header_number(longitude_text)
    name = name[:MAX_IDENTIFIER_LENGTH]
    if latitude is None or longitude is None or abs(latitude) > 90 or abs(longitude) > 180:
        return Site(name)
    return Site(name, latitude, longitude)
