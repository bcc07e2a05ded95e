"""The reader of CF NetCDF files: radar grids, thermistor chains and station series."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast

import netCDF4
import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.channels import CURRENT_COMPONENTS, EASTWARD_CURRENT
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.series import Key
from analytics.core.variables import get_variable
from stations.formats.errors import FormatError, quote_value
from stations.formats.exchange.grid_vectors import (
    EMPTY_GRID_NOTE,
    GridValues,
    compute_grid_centre,
    encode_cell_ids,
    is_valid_position,
)
from stations.formats.netcdf.coordinates import Coordinate, CoordinateResolver
from stations.formats.netcdf.decoding import (
    decode_flag_meanings,
    get_text_attribute,
    is_numeric_variable,
)
from stations.formats.netcdf.reviewed_history import build_review_array, read_review_variables
from stations.formats.netcdf.variable_names import (
    find_ancillary_variables,
    find_canonical_name,
    find_quality_variable,
)
from stations.formats.options import ParseOptions
from stations.formats.parsing.depths import split_by_depth
from stations.formats.parsing.identifiers import get_identifier_error, sanitise_text
from stations.formats.parsing.missing_codes import find_missing_codes
from stations.formats.parsing.units import find_unit_conversion
from stations.formats.records import ParseResult, Record, TimeBasis

MAX_VARIABLE_ELEMENTS = 4_000_000_000  # including fill values
MAX_FILE_VALUES = 100_000_000
_STATION_ATTRIBUTES = ("platform_code", "station_id", "station_name", "station", "site_code")
_TIME_BASES_BY_LABEL = {time_basis.label: time_basis for time_basis in TimeBasis}
_MISSING_COORDINATE = Coordinate((), np.array(np.nan))


class _Columns(TypedDict, total=False):
    """Parallel arrays: always "value" and "time", and the coordinates that were requested."""

    value: Floats
    time: Times
    latitude: Floats
    longitude: Floats
    depth: Floats
    station: Ints  # the index among the sorted station names
    flag: Floats
    # The review variables of qcportal's own exports:
    raw: Floats
    origin: np.ndarray
    approved: np.ndarray
    qualifier: np.ndarray


def read_netcdf(path: Path, options: ParseOptions, progress: ProgressCallback) -> ParseResult:
    """Parse a NetCDF file. A radar grid goes to the result's `grids`, other data to `records`."""
    result = ParseResult(path.name)
    if not path.is_file():
        raise FormatError(f"{path.name}: there is no such file")
    try:
        with netCDF4.Dataset(path.resolve()) as dataset:
            dataset.set_auto_maskandscale(False)
            dataset.set_auto_chartostring(False)
            _DatasetReader(dataset, CoordinateResolver(dataset), options, result).read_variables(
                progress
            )
    except FormatError as error:
        cause = str(error).removeprefix(f"{path.name}: ")
        raise FormatError(f"{path.name}: {cause}") from error
    except (OSError, RuntimeError, ValueError, LookupError) as error:
        raise FormatError(f"{path.name}: this is not a NetCDF file, or it is damaged") from error
    return result


@dataclass
class _DatasetReader:
    """Reads the measured variables of one open dataset into `result`."""

    dataset: netCDF4.Dataset
    resolver: CoordinateResolver
    options: ParseOptions
    result: ParseResult

    @property
    def _file_station(self) -> str:
        """The station code in the global attributes; empty if there is none."""
        codes = (get_text_attribute(self.dataset, name) for name in _STATION_ATTRIBUTES)
        return next(filter(None, codes), "")

    @property
    def _time_basis(self) -> TimeBasis:
        """UTC, unless qcportal's own `clock` attribute specifies another basis."""
        return _TIME_BASES_BY_LABEL.get(get_text_attribute(self.dataset, "clock"), TimeBasis.UTC)

    def read_variables(self, progress: ProgressCallback) -> None:
        """Read the dataset either as a grid of currents or as series."""
        result, variables = self.result, self._find_measured_variables()
        is_grid = EASTWARD_CURRENT in variables and self._is_grid(variables[EASTWARD_CURRENT])
        if is_grid:
            if not variables.keys() >= set(CURRENT_COMPONENTS):
                raise FormatError("the grid has an eastward current, but no northward one")
            selected = {name: variables[name] for name in CURRENT_COMPONENTS}
            selected |= find_ancillary_variables(self.dataset, variables[EASTWARD_CURRENT])
        else:
            selected = {
                name: variable for name, variable in variables.items() if self._is_series(variable)
            }
        used_names = {variable.name for variable in selected.values()}
        result.unused_columns = [
            variable.name for variable in variables.values() if variable.name not in used_names
        ]
        read_variable = self._read_grid if is_grid else self._read_series
        message = f"Reading {result.file_name}"
        for name, variable in iterate_with_progress(selected.items(), message, progress):
            read_variable(name, variable)
        if is_grid and not result.grids:
            result.add_note(EMPTY_GRID_NOTE)
        elif not (is_grid or result.records):
            raise FormatError("it holds no values of a station, a chain or a grid of currents")
        if self.options.timezone:
            result.add_note("--timezone is not used: times in CF NetCDF are UTC")

    def _find_measured_variables(self) -> dict[str, netCDF4.Variable]:
        """Return the numeric data variables with a time, by catalogue name or else their own."""
        variables: dict[str, netCDF4.Variable] = {}
        for netcdf_name, variable in self.dataset.variables.items():
            if netcdf_name in self.resolver.auxiliary_names:
                continue
            is_numeric_array = variable.ndim and is_numeric_variable(variable)
            if not (is_numeric_array and self.resolver.find_coordinate(variable, "time")):
                continue
            has_depth = bool(self.resolver.find_coordinate(variable, "depth"))
            name = find_canonical_name(variable, has_depth)
            if not name or name in variables:
                name = sanitise_text(get_text_attribute(variable, "original_name") or netcdf_name)
                if get_variable(name).unit or name in variables:
                    name = f"{name} (other)"
            variables[name] = variable
        return variables

    def _is_grid(self, variable: netCDF4.Variable) -> bool:
        """Return whether the variable has several positions per time, other than stations."""
        time, latitude, longitude, station = (
            self.resolver.find_coordinate(variable, role)
            for role in ("time", "latitude", "longitude", "station")
        )
        if not (time and latitude and longitude and latitude.dimensions):
            return False
        if station and not get_text_attribute(variable, "standard_name").startswith("surface_"):
            return False
        # A position for each row is a trajectory, unless several rows have the same time.
        has_position_per_row = latitude.dimensions == time.dimensions
        return not has_position_per_row or len(np.unique(time.values)) < time.values.size

    def _is_series(self, variable: netCDF4.Variable) -> bool:
        """Return whether the values vary only by time, depth and station, unlike a spectrum."""
        coordinates = (
            self.resolver.find_coordinate(variable, role) for role in ("time", "depth", "station")
        )
        dimensions = {
            name for coordinate in coordinates if coordinate for name in coordinate.dimensions
        }
        sizes = zip(variable.dimensions, variable.shape, strict=True)
        return all(name in dimensions or size == 1 for name, size in sizes)

    def _read_grid(self, name: str, variable: netCDF4.Variable) -> None:
        """Add one variable of a radar grid to the result's `grids`, under `name`."""
        depth = self.resolver.find_coordinate(variable, "depth")
        if depth and len(np.unique(depth.values)) > 1:
            raise FormatError("the grid has several depths, but a radar measures only the surface")
        station = self.result.resolve_station_code(self._file_station, self.options, "grid")
        unit = ""
        if name in CURRENT_COMPONENTS:
            unit = get_text_attribute(variable, "units") or self.options.unit
        coordinates = self._find_coordinates(variable, ("latitude", "longitude"))
        for columns in self._iterate_rows(variable, coordinates, include_missing=False):
            latitudes, longitudes = columns["latitude"], columns["longitude"]
            if not is_valid_position(latitudes, longitudes).all():
                raise FormatError("a cell's position is not a latitude and a longitude in degrees")
            values = self._convert_values(name, unit, columns["value"])
            is_finite = np.isfinite(values)
            if is_finite.any():
                cell_ids = encode_cell_ids(latitudes[is_finite], longitudes[is_finite])
                times = columns["time"][is_finite]
                self.result.sites.setdefault(station, compute_grid_centre(cell_ids))
                self.result.grids.append(
                    GridValues(station, name, unit, cell_ids, times, values[is_finite])
                )

    def _read_series(self, name: str, variable: netCDF4.Variable) -> None:
        """Add a record named `name` for each station and depth of one variable."""
        unit = (
            get_text_attribute(variable, "units")
            or get_text_attribute(variable, "original_units")
            or self.options.unit
        )
        review_variables = read_review_variables(self.dataset, variable, self.options, self.result)
        flag_variable = find_quality_variable(self.dataset, variable)
        coordinates = self._find_coordinates(
            variable, ("depth", "latitude", "longitude", "station")
        )
        coordinates |= review_variables
        coordinates["flag"] = self.resolver.read_flags(flag_variable) or _MISSING_COORDINATE
        columns = _concatenate_slabs(
            self._iterate_rows(variable, coordinates, include_missing=True)
        )
        if not columns or (np.isnan(columns["value"]).all() and not review_variables):
            return
        flags = None
        if flag_variable is not None:
            # An element with neither a value nor a flag belongs to another variable.
            is_used = np.isfinite(columns["value"]) | np.isfinite(columns["flag"])
            columns = _select_rows(columns, is_used)
            flags = decode_flag_meanings(flag_variable, columns["flag"])
        values = self._convert_values(name, unit, columns["value"])
        has_value = np.isfinite(values)
        review = None
        if review_variables:
            review_values = {suffix: _get_arrays(columns)[suffix] for suffix in review_variables}
            review = build_review_array(self.dataset, variable, values, review_values, flags)
            values = self._convert_values(name, unit, columns["raw"])
            has_value |= np.isfinite(values)
            flags = None  # they are qcportal's own, and now part of `review`

        times, depths, time_basis = columns["time"], columns["depth"], self._time_basis
        default_station = "chain" if np.isfinite(depths).any() else self.result.file_stem
        stations = self._split_by_station(variable, columns["station"], default_station)
        for station, station_rows in stations:
            self._add_site(
                station, columns["latitude"][station_rows], columns["longitude"][station_rows]
            )
            channels = split_by_depth(
                Key(station, name), times[station_rows], depths[station_rows], self.result
            )
            for key, channel_rows in channels:
                rows = station_rows[channel_rows]
                if not has_value[rows].any():
                    continue
                record = Record.from_unsorted(
                    key,
                    times[rows],
                    values[rows],
                    is_malformed=np.zeros(len(rows), bool),
                    time_basis=time_basis,
                    unit=unit,
                    flags=None if flags is None else flags[rows],
                    review=None if review is None else review[rows],
                )
                self.result.records.append(record)

    def _add_site(self, station: str, latitudes: Floats, longitudes: Floats) -> None:
        """Use the first valid position as the station's site, unless it already has one."""
        first_row = np.flatnonzero(is_valid_position(latitudes, longitudes))[:1]
        if first_row.size:
            cell_ids = encode_cell_ids(latitudes[first_row], longitudes[first_row])
            self.result.sites.setdefault(station, compute_grid_centre(cell_ids))

    def _split_by_station(
        self, variable: netCDF4.Variable, station_indices: Ints, default_station: str
    ) -> Iterator[tuple[str, Ints]]:
        """Yield the code and the row indices of each station."""
        coordinate = self.resolver.find_coordinate(variable, "station")
        if not coordinate:
            code = self.result.resolve_station_code(
                self._file_station, self.options, default_station
            )
            yield code, np.arange(len(station_indices))
            return
        names = np.unique(coordinate.values)
        order = np.argsort(station_indices, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(station_indices[order])) + 1):
            name = names[station_indices[rows[0]]]
            yield self.result.resolve_station_code(name, self.options, default_station), rows

    def _find_coordinates(
        self, variable: netCDF4.Variable, roles: tuple[str, ...]
    ) -> dict[str, Coordinate]:
        """Return the coordinates for "time" and `roles`, with NaN for one that is absent.

        A station is represented by its index among the sorted station names.
        """
        if variable.size > MAX_VARIABLE_ELEMENTS:
            name = quote_value(variable.name)
            raise FormatError(f"{name} has over {MAX_VARIABLE_ELEMENTS:,} numbers; split it")
        coordinates = {}
        for role in ("time", *roles):
            coordinate = self.resolver.find_coordinate(variable, role)
            if role == "time" and self._is_timed_total(variable):
                coordinate = self.resolver.find_period_ends(variable) or coordinate
            coordinate = coordinate or _MISSING_COORDINATE
            if role == "station":
                indices = np.unique(coordinate.values, return_inverse=True)[1]
                coordinate = coordinate._replace(values=indices.reshape(coordinate.values.shape))
            coordinates[role] = coordinate
        return coordinates

    def _iterate_rows(
        self, variable: netCDF4.Variable, coordinates: dict[str, Coordinate], include_missing: bool
    ) -> Iterator[_Columns]:
        """Yield each slab's values and `coordinates`, rejecting the rows that have no time."""
        for indices, values in self.resolver.iterate_slabs(variable, include_missing):
            columns = {"value": values} | {
                name: coordinate.select_values(indices) for name, coordinate in coordinates.items()
            }
            has_time = ~np.isnat(columns["time"])
            rejected_count = int(np.isfinite(values[~has_time]).sum())
            if rejected_count:
                self.result.rejected_count += rejected_count
                self.result.add_note(f"some values of {quote_value(variable.name)} have no time")
            self.result.row_count += int(has_time.sum()) + rejected_count
            if self.result.row_count > MAX_FILE_VALUES:
                raise FormatError(f"over {MAX_FILE_VALUES:,} values; split the file")
            yield _select_rows(cast(_Columns, columns), has_time)

    def _is_timed_total(self, variable: netCDF4.Variable) -> bool:
        """Return whether the variable is a total whose timestamps have a time of day."""
        catalogue_variable = get_variable(find_canonical_name(variable, has_depth=False))
        return catalogue_variable.value_type == "total" and self._time_basis is not TimeBasis.DATE

    def _convert_values(self, name: str, unit: str, source_values: Floats) -> Floats:
        """Convert from `unit` to the canonical unit, with NaN for missing-value codes."""
        variable = get_variable(name)
        if cause := get_identifier_error(name, "variable"):
            raise FormatError(cause)
        if not (conversion := find_unit_conversion(unit, variable)):
            raise FormatError(
                f"{quote_value(unit)} is not a known unit of {name}, such as {variable.unit}"
            )
        if variable.unit and not unit:
            self.result.add_note(
                f"no unit is given for {name}, so it is taken to be {variable.unit}"
            )
        values = conversion(source_values)
        return np.where(find_missing_codes(source_values, values, variable), np.nan, values)


def _get_arrays(columns: _Columns) -> dict[str, np.ndarray]:
    """Return `columns` typed as a plain dictionary, for access by a computed key."""
    return cast(dict[str, np.ndarray], columns)


def _select_rows(columns: _Columns, mask: Mask) -> _Columns:
    return cast(_Columns, {name: array[mask] for name, array in _get_arrays(columns).items()})


def _concatenate_slabs(slabs: Iterator[_Columns]) -> _Columns:
    """Concatenate the slabs column by column. The result is empty if there is no slab."""
    chunks = defaultdict(list)
    for slab in slabs:
        for name, column in _get_arrays(slab).items():
            chunks[name].append(column)
    return cast(_Columns, {name: np.concatenate(arrays) for name, arrays in chunks.items()})
