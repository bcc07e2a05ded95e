"""Lookup of the time, position and station of a variable's values, in any CF representation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import netCDF4
import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.variables import VARIABLE_CATALOGUE
from stations.formats.errors import FormatError, quote_value
from stations.formats.netcdf import decoding
from stations.formats.netcdf.decoding import get_text_attribute
from stations.formats.parsing.units import find_unit_conversion

MAX_SLAB_ELEMENTS = 50_000_000  # in a coordinate, or per index of a variable's first dimension
_TARGET_SLAB_ELEMENTS = 2_000_000
# By role: the CF standard names, and the variable names that apply without a standard name.
_NAMES_BY_ROLE = {
    "time": ({"time"}, {"time", "datetime", "date"}),
    "latitude": ({"latitude"}, {"latitude", "lat"}),
    "longitude": ({"longitude"}, {"longitude", "lon"}),
    "depth": ({"depth"}, {"depth", "deph", "z"}),
}
_AUXILIARY_ATTRIBUTES = {"sample_dimension", "instance_dimension", "flag_values", "flag_masks"}
_ROLES_BY_UNIT = {"degrees_north": "latitude", "degrees_east": "longitude"}

type DimensionIndices = dict[str, Ints]  # by dimension name, the index of each value


class Coordinate(NamedTuple):
    """The decoded values of a NetCDF variable, with the names of its dimensions."""

    dimensions: tuple[str, ...]
    values: np.ndarray

    def select_values(self, indices: DimensionIndices) -> np.ndarray:
        """Return the coordinate's value for each data value that `indices` locates."""
        values = self.values[tuple(indices[name] for name in self.dimensions)]
        return np.broadcast_to(values, len(next(iter(indices.values()))))


@dataclass
class CoordinateResolver:
    """Finds, decodes and caches the coordinates of the variables in one dataset."""

    dataset: netCDF4.Dataset
    _decoded: dict[str, Coordinate] = field(default_factory=dict, init=False)  # by variable name

    def find_coordinate(self, variable: netCDF4.Variable, role: str) -> Coordinate | None:
        """Return the coordinate for `role`: time, latitude, longitude, depth or station.

        Prefer one that the variable declares, and then the one with the most dimensions.
        """
        dimensions = set(variable.dimensions)
        dimensions |= {
            station_dimension
            for sample_dimension, (station_dimension, _) in self._ragged_dimensions.items()
            if sample_dimension in dimensions
        }
        candidates = [
            candidate
            for candidate in self.dataset.variables.values()
            if get_coordinate_role(candidate) == role
            and dimensions.issuperset(_get_value_dimensions(candidate))
        ]
        if not candidates:
            return None
        declared_names = {
            *variable.dimensions,
            *get_text_attribute(variable, "coordinates").split(),
        }
        selected = max(
            candidates, key=lambda candidate: (candidate.name in declared_names, candidate.ndim)
        )
        if selected.name not in self._decoded:
            self._decoded[selected.name] = Coordinate(
                _get_value_dimensions(selected), _decode_coordinate(selected, role)
            )
        return self._decoded[selected.name]

    def find_period_ends(self, variable: netCDF4.Variable) -> Coordinate | None:
        """Return the upper time bounds, if any. CF allows a timestamp anywhere in a period."""
        time = self.find_coordinate(variable, "time")
        for candidate in self.dataset.variables.values():
            bounds = self.dataset.variables.get(get_text_attribute(candidate, "bounds"))
            is_time_variable = time and self._decoded.get(candidate.name) is time
            if is_time_variable and bounds is not None and bounds.shape == (*candidate.shape, 2):
                ends = np.asarray(decoding.decode_numbers(bounds).max(axis=-1))
                return Coordinate(candidate.dimensions, decoding.decode_times(candidate, ends))
        return None

    def read_flags(self, variable: netCDF4.Variable | None) -> Coordinate | None:
        """Decode a flag variable. Return None if it is absent or too large."""
        if variable is None or variable.size > MAX_SLAB_ELEMENTS:
            return None
        return Coordinate(variable.dimensions, decoding.decode_numbers(variable))

    def iterate_slabs(
        self, variable: netCDF4.Variable, include_missing: bool
    ) -> Iterator[tuple[DimensionIndices, Floats]]:
        """Yield the indices and the values of `variable`, a few million elements at a time."""
        elements_per_row = math.prod(variable.shape[1:])
        _check_element_count(variable, elements_per_row)
        rows_per_slab = max(_TARGET_SLAB_ELEMENTS // max(elements_per_row, 1), 1)
        for start in range(0, len(variable), rows_per_slab):
            values = decoding.decode_numbers(variable, slice(start, start + rows_per_slab))
            is_included = np.isfinite(values) | include_missing
            indices: DimensionIndices = dict(
                zip(variable.dimensions, np.nonzero(is_included), strict=True)
            )
            indices[variable.dimensions[0]] += start
            for dimension, (station_dimension, station_indices) in self._ragged_dimensions.items():
                if dimension in indices:
                    indices[station_dimension] = station_indices[indices[dimension]]
            yield indices, values[is_included]

    @cached_property
    def auxiliary_names(self) -> set[str]:
        """The names of the variables that only describe others, such as coordinates and flags."""
        names = set(self.dataset.dimensions)
        for variable in self.dataset.variables.values():
            for attribute in ("coordinates", "bounds", "ancillary_variables"):
                names.update(get_text_attribute(variable, attribute).split())
            if get_coordinate_role(variable) or _AUXILIARY_ATTRIBUTES & set(variable.ncattrs()):
                names.add(variable.name)
        return names

    @cached_property
    def _ragged_dimensions(self) -> dict[str, tuple[str, Ints]]:
        """By sample dimension of a ragged array: the station dimension and station indices."""
        dimensions: dict[str, tuple[str, Ints]] = {}
        for variable in self.dataset.variables.values():
            if sample_dimension := get_text_attribute(variable, "sample_dimension"):
                counts = np.asarray(variable[:]).clip(0)
                sample_count = int(counts.sum())
                _check_element_count(variable, sample_count)
                if sample_count != len(self.dataset.dimensions[sample_dimension]):
                    raise FormatError(
                        f"{quote_value(variable.name)} does not add up to the samples"
                    )
                dimensions[sample_dimension] = (
                    variable.dimensions[0],
                    np.repeat(np.arange(len(counts)), counts),
                )
            elif station_dimension := get_text_attribute(variable, "instance_dimension"):
                _check_element_count(variable, variable.size)
                dimensions[variable.dimensions[0]] = station_dimension, np.asarray(variable[:])
        return dimensions


def get_coordinate_role(variable: netCDF4.Variable) -> str:
    """Return the role of a coordinate variable, or an empty string for any other variable."""
    standard_name = get_text_attribute(variable, "standard_name")
    units = get_text_attribute(variable, "units")
    if get_text_attribute(variable, "cf_role") == "timeseries_id":
        return "station"
    if not decoding.is_numeric_variable(variable):
        return "station" if variable.name.lower() in ("station", "station_id") else ""
    for role, (standard_names, variable_names) in _NAMES_BY_ROLE.items():
        if standard_name in standard_names or (
            not standard_name and variable.name.lower() in variable_names
        ):
            return role
    if " since " in units and (
        get_text_attribute(variable, "axis") == "T" or variable.name in variable.dimensions
    ):
        return "time"
    return _ROLES_BY_UNIT.get(units, "") if not standard_name else ""


def _get_value_dimensions(variable: netCDF4.Variable) -> tuple[str, ...]:
    """Return the dimensions, without the string length of a character array."""
    return variable.dimensions[:-1] if variable.dtype == "S1" else variable.dimensions


def _decode_coordinate(variable: netCDF4.Variable, role: str) -> np.ndarray:
    """Decode a coordinate. Depths are returned in m, positive downwards."""
    _check_element_count(variable, variable.size)
    if role == "time":
        return decoding.decode_times(variable)
    if role == "station":
        return decoding.decode_strings(variable)
    values = decoding.decode_numbers(variable)
    if role != "depth":
        return values
    units = get_text_attribute(variable, "units")
    if not (to_metres := find_unit_conversion(units, VARIABLE_CATALOGUE["water_level"])):
        raise FormatError(f"{quote_value(units)} is not a known unit of depth")
    is_height = get_text_attribute(variable, "positive").lower() == "up"
    return to_metres(values) * (-1 if is_height else 1)


def _check_element_count(variable: netCDF4.Variable, size: int) -> None:
    if size > MAX_SLAB_ELEMENTS:
        raise FormatError(
            f"{quote_value(variable.name)} has over {MAX_SLAB_ELEMENTS:,} values at once"
        )
