"""The reader of station lists: codes with optional name, latitude, longitude and elevation."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.progress import ignore_progress
from analytics.core.series import Site
from analytics.core.variables import VARIABLE_CATALOGUE
from stations.formats import geodata
from stations.formats.containers import workbook
from stations.formats.containers.archives import extract_archive, read_file_prefix
from stations.formats.containers.text import (
    EMPTY_BLOCK,
    TextBlock,
    factorise_cells,
    read_text_blocks,
)
from stations.formats.errors import FormatError, quote_value
from stations.formats.parse_report import ParseReport
from stations.formats.parsing.column_names import normalise_name
from stations.formats.parsing.identifiers import get_identifier_error, sanitise_text
from stations.formats.parsing.missing_codes import find_missing_codes
from stations.formats.parsing.numbers import parse_numbers
from stations.formats.parsing.units import find_unit_conversion
from stations.formats.tabular.cells import read_cells
from stations.formats.tabular.columns import MAX_SCORED_COLUMNS, split_column_name
from stations.formats.tabular.header import MAX_COLUMNS, TableHeader, find_header

# Patterns for normalised column names, best first. Shapefiles truncate names to ten characters.
COLUMN_PATTERNS_BY_ROLE = {
    "station": [
        *(f"(station|site|gauge)s?{suffix}" for suffix in ("id", "code?", "(nu(mber|m)?|no|nr)")),
        *("station", "site", "gauge", "stn", "location(id|code)?", "code", "id", "featureid"),
    ],
    "name": ["name", "(station|site)s?(name|na|nm)"],
    "latitude": ["lat(itude)?(dd|deg)?|declatva|(geo)?breite"],
    "longitude": ["(lon|long|lng|longitude)(dd|deg)?|declongva|(geo)?l(ä|ae)nge"],
    "elevation": ["elevation", "altitude", "elev|alt|(stations)?h(ö|oe)he"],
    "easting": ["easting|x|ostwert|rechtswert"],
    "northing": ["northing|y|nordwert|hochwert"],
    "crs": ["epsg|crs|srid"],
}
_PROJECTED_ROLES = {"easting", "northing", "crs"}
# An elevation has the same units and missing-value codes as a water level.
_ELEVATION_VARIABLE = VARIABLE_CATALOGUE["water_level"]
# Degrees, minutes, optional seconds and hemisphere, as in 8°59'30"E.
_DMS_PATTERN = r"(\d+) ?° ?([\d.]+) ?['\u2032]? ?(?:([\d.]+) ?(?:\"|''|\u2033))? ?([NSEW])"
_JSON_OBJECT_PREFIX = rb"(\xef\xbb\xbf)?\s*\{"  # with an optional byte order mark


@dataclass
class StationList(ParseReport):
    """The stations of a file, with its parse report."""

    sites: dict[str, Site] = field(default_factory=dict)  # by station code


def read_stations(path: Path) -> StationList:
    """Read a station list from a table, workbook, GeoJSON file or shapefile.

    A station with an invalid position is reported, and kept without a position.
    """
    result = StationList(path.name)
    with extract_archive(path) as files:
        files = [file for file in files if file.suffix.lower() == ".shp"] or files
        if len(files) != 1:
            raise FormatError(f"{path.name}: the archive must hold one list or one shapefile")
        [file] = files
        prefix = read_file_prefix(file)
        if prefix.startswith(geodata.SHAPEFILE_MAGIC):
            _read_table(_convert_features_to_csv(geodata.read_shapefile(file)), result)
        elif re.match(_JSON_OBJECT_PREFIX, prefix):
            _read_table(_convert_features_to_csv(geodata.read_geojson(file)), result)
        elif prefix.startswith(workbook.WORKBOOK_MAGIC):
            with workbook.convert_sheet_to_csv(file, "", _is_station_list, []) as sheet:
                _read_table(read_text_blocks(sheet, ignore_progress), result)
        else:
            _read_table(read_text_blocks(file, ignore_progress), result)
    if not result.sites:
        raise result.build_no_rows_error()
    result.problems.sort()
    return result


def _classify_column(column_name: str) -> tuple[str, int]:
    """Return the column's role (empty if unknown) and the rank of the pattern that matched."""
    name = normalise_name(split_column_name(column_name)[0])
    for role, patterns in COLUMN_PATTERNS_BY_ROLE.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, name):
                return role, rank
    return "", 0


def _find_roles(column_names: list[str]) -> set[str]:
    return {_classify_column(name)[0] for name in column_names} - {""}


def _find_list_header(block: TextBlock, report: ParseReport) -> TableHeader:
    def score_line(cells: list[str], _line: str) -> tuple[int]:
        return (len(_find_roles(cells[:MAX_SCORED_COLUMNS])),)

    return find_header(block, score_line, report)


def _is_station_list(sheet: Path) -> bool:
    block = next(read_text_blocks(sheet, ignore_progress), EMPTY_BLOCK)
    if not block.text.strip():
        return False
    roles = _find_roles(_find_list_header(block, ParseReport("")).column_names)
    return "station" in roles and len(roles) > 1


def _convert_features_to_csv(features: geodata.PointFeatures) -> Iterator[TextBlock]:
    """Return the features as one CSV block in which the first feature is row 1.

    Point geometries take precedence over attributes that hold a position.
    """
    names = list(dict.fromkeys(chain.from_iterable(features.attributes)))[:MAX_COLUMNS]
    has_points = bool(np.isfinite(features.latitudes).any())
    if has_points:
        other_roles = ("", "station", "name", "elevation")
        names = [name for name in names if _classify_column(name)[0] in other_roles]
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    column_names = [sanitise_text(name) for name in names]
    writer.writerow([*column_names, "latitude", "longitude"] if has_points else column_names)
    for attributes, latitude, longitude in zip(*features, strict=True):
        cells = [_format_attribute(attributes.get(name)) for name in names]
        writer.writerow([*cells, latitude, longitude] if has_points else cells)
    return iter([TextBlock(0, buffer.getvalue())])


def _format_attribute(value: object) -> str:
    """Format an attribute as a cell. A code stored as the float 216.0 becomes "216"."""
    return "" if value is None else re.sub(r"^(\d+)\.0$", r"\1", sanitise_text(str(value)))


def _read_table(blocks: Iterator[TextBlock], result: StationList) -> None:
    """Add the stations of a delimited table to `result`."""
    first_block = next(blocks, EMPTY_BLOCK)
    header = _find_list_header(first_block, result)
    column_indices = _select_columns(header, result)
    numeric_roles = column_indices.keys() - {"station", "name"}
    header.consume_units_row([column_indices[role] for role in numeric_roles])
    table = read_cells(
        chain([first_block], blocks), header, dict.fromkeys(column_indices.values(), False), result
    )
    if len(table.row_numbers) > geodata.MAX_FEATURES:
        raise FormatError(f"{result.file_name}: over {geodata.MAX_FEATURES:,} stations; split it")
    if len(table.row_numbers):
        cells = {role: table.cells[index] for role, index in column_indices.items()}
        _StationTableParser(header, column_indices, table.row_numbers, cells, result).add_sites()


def _select_columns(header: TableHeader, result: StationList) -> dict[str, int]:
    """Return the index of the best column for each role, and report the unused columns."""
    names = header.column_names
    candidates = sorted((*_classify_column(name), index) for index, name in enumerate(names))
    best: dict[str, tuple[int, int]] = {}
    for role, rank, index in candidates:
        best_rank, best_index = best.setdefault(role, (rank, index))
        if role and rank == best_rank and index != best_index:
            pair = f"{quote_value(names[best_index])} and {quote_value(names[index])}"
            cause = f"{pair} could each be the {role} column"
            raise result.build_row_error(header.row_number, cause)
    indices = {role: index for role, (_, index) in best.items() if role}
    if "station" not in indices:
        raise header.build_missing_column_error(result, "station")
    if "latitude" in indices or not indices.keys() >= _PROJECTED_ROLES:
        if "easting" in indices and "latitude" not in indices:
            result.add_note("eastings and northings need a column EPSG with their projection")
        indices = {role: index for role, index in indices.items() if role not in _PROJECTED_ROLES}
    result.unused_columns = [
        name for index, name in enumerate(names) if name and index not in indices.values()
    ]
    return indices


@dataclass
class _StationTableParser:
    """Parses the cells of a station table."""

    header: TableHeader
    column_indices: dict[str, int]  # by role
    row_numbers: Ints
    cells: dict[str, pa.ChunkedArray]  # by role
    result: StationList

    def add_sites(self) -> None:
        """Add a site to the result for each valid row, and reject the other rows."""
        codes, names = self._get_texts("station"), self._get_texts("name")
        latitudes, longitudes = self._parse_positions()
        elevations = self._parse_elevations()
        rows = zip(self.row_numbers, codes, names, latitudes, longitudes, elevations, strict=True)
        for row_number, code, name, *numbers in rows:
            site = Site(name, *(None if np.isnan(number) else float(number) for number in numbers))
            cause = get_identifier_error(code, "station")
            if name and not cause:
                cause = get_identifier_error(name, "name")
            if normalise_name(code) in ("", "total") and not (cause or name or site.latitude):
                cause = f"{quote_value(code)} is not a station"
            if not cause and self.result.sites.setdefault(code, site) != site:
                cause = f"station {quote_value(code)} is listed above with other details"
            if cause:
                self.result.add_problems(np.array([row_number]), [cause])

    def _get_texts(self, role: str) -> list[str]:
        if role not in self.cells:
            return [""] * len(self.row_numbers)
        return [sanitise_text(text) for text in self.cells[role].to_pylist()]

    def _parse_numbers(self, cells: pa.ChunkedArray, decimal: str = "") -> Floats:
        separator = self.header.separator
        return parse_numbers(cells, self.row_numbers, self.result, separator, decimal)[0]

    def _parse_positions(self) -> tuple[Floats, Floats]:
        """Return WGS 84 latitudes and longitudes, with NaN for invalid positions."""
        latitudes, longitudes = self._parse_degrees("latitude"), self._parse_degrees("longitude")
        if "crs" in self.cells:
            eastings = self._parse_numbers(self.cells["easting"])
            northings = self._parse_numbers(self.cells["northing"])
            crs_names, crs_indices = factorise_cells(self.cells["crs"])
            for index, crs_name in enumerate(crs_names):
                if not crs_name:
                    continue
                has_crs = crs_indices == index
                crs = f"EPSG:{crs_name.rpartition(':')[2]}"
                latitudes[has_crs], longitudes[has_crs] = geodata.reproject_to_wgs84(
                    eastings[has_crs], northings[has_crs], crs, self.result.file_name
                )
        is_incomplete = np.isnan(latitudes) != np.isnan(longitudes)
        is_out_of_range = (np.abs(latitudes) > 90) | (longitudes < -180) | (longitudes > 360)
        self._report_rows(is_incomplete, "a position needs both a latitude and a longitude")
        self._report_rows(
            is_out_of_range & ~is_incomplete,
            "the position is not a latitude and a longitude in degrees",
        )
        is_invalid = is_incomplete | is_out_of_range
        latitudes, longitudes = np.where(is_invalid, np.nan, [latitudes, longitudes])
        return latitudes, np.where(longitudes > 180, np.round(longitudes - 360, 10), longitudes)

    def _report_rows(self, mask: Mask, cause: str) -> None:
        causes = [cause] * int(mask.sum())
        self.result.add_problems(self.row_numbers[mask], causes, is_rejected=False)

    def _parse_degrees(self, role: str) -> Floats:
        texts = [_convert_to_decimal_degrees(text) for text in self._get_texts(role)]
        return self._parse_numbers(pa.chunked_array([texts]), decimal=".")

    def _parse_elevations(self) -> Floats:
        """Return the elevations in m, with NaN where they are missing."""
        if "elevation" not in self.cells:
            return np.full(len(self.row_numbers), np.nan)
        header, index = self.header, self.column_indices["elevation"]
        unit = header.get_unit(index) or split_column_name(header.column_names[index])[1]
        if not (to_metres := find_unit_conversion(unit, _ELEVATION_VARIABLE)):
            cause = f"{quote_value(unit)} is not a known unit of elevation"
            raise self.result.build_row_error(header.row_number, cause)
        # The decimal mark of the latitudes disambiguates an elevation such as 1,204.
        latitudes = self.cells.get("latitude", pa.chunked_array([[""]]))
        marks = (mark for mark in ".," if pc.any(pc.match_substring(latitudes, mark)).as_py())
        source_values = self._parse_numbers(self.cells["elevation"], decimal=next(marks, ""))
        metres = to_metres(source_values)
        is_missing = find_missing_codes(source_values, metres, _ELEVATION_VARIABLE)
        return np.where(is_missing, np.nan, metres)


def _convert_to_decimal_degrees(text: str) -> str:
    """Rewrite a coordinate such as `6,963°W` or `8°59'30"E` as a signed decimal number."""
    text = text.replace(",", ".")  # degrees never have a thousands separator
    if (match := re.fullmatch(_DMS_PATTERN, text)) and text.count(".") < 2:
        degrees, minutes, seconds = (float(f"0{group}") for group in match.groups("")[:3])
        text = f"{degrees + minutes / 60 + seconds / 3600:.7f}{match[4]}"
    text = re.sub(r"^([\d.]+)[° ]*[SW]$", r"-\1", text)
    return re.sub(r"^([\d.]+)[° ]*[NE]$|°$", r"\1", text)
