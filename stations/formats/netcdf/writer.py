"""The writer of CF NetCDF.

A radar grid or a thermistor chain is stored as multidimensional arrays. Other data use CF's
contiguous ragged array representation of time series.
"""

import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.arrays import TIME_DTYPE, Ints, Mask, Times
from analytics.core.assessment import Level
from analytics.core.channels import ANCILLARY_VARIABLES, CURRENT_COMPONENTS
from analytics.core.timeline import estimate_sampling_step
from analytics.core.variables import get_variable
from stations.formats.errors import FormatError
from stations.formats.export.arrow_utils import SeriesMetadata, get_series_metadata
from stations.formats.export.flag_names import FLAG_NAMES
from stations.formats.records import TimeBasis

_GLOBAL_ATTRIBUTES = {
    "Conventions": "CF-1.8",
    "title": "Observations of a water or marine network",
    "source": "qcportal",
    "history": "Written by qcportal",
}
_POSITION_ATTRIBUTES = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
    "depth": {"standard_name": "depth", "units": "m", "positive": "down"},
}
_KEY_COLUMNS = ("station", "variable", "time", *_POSITION_ATTRIBUTES)
# Columns that have the same unit as the values.
_VALUE_UNIT_COLUMN_PATTERN = r"raw|suggested|minimum|maximum|(\w+_)?(lower|upper|centre)"
_FLAG_MEANINGS_BY_COLUMN = {
    "flag": {int(flag): name for flag, name in FLAG_NAMES.items()},
    "level": {int(level): level.label.lower() for level in Level},
    "approved": {0: "provisional", 1: "approved"},
}
_MAX_ELEMENTS_PER_ROW = 50  # beyond this, multidimensional arrays would be mostly fill values
_MAX_LATTICE_POINTS_PER_CELL = 4
_MAX_FLAG_MEANINGS = 99
_INTEGER_FILL_VALUE = -127
_CHUNK_BYTES = 1 << 22
_MICROSECONDS_PER_SECOND = 1e6


@dataclass
class _ArrayLayout:
    """How the rows of the table map to the elements of each data variable."""

    dimensions: tuple[str, ...]
    flat_indices: Ints  # each row's index in the flattened array
    coordinates: str  # the CF `coordinates` attribute


def stream_netcdf(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield one NetCDF file for tables with the columns station, variable, time and value.

    Any other column C becomes the variable `<variable>_C`.
    """
    encoded_tables = [_encode_text_columns(table) for table in tables]
    metadata = [get_series_metadata(table) for table in encoded_tables if len(table)]
    if not metadata:
        raise FormatError("there are no values to make a NetCDF file of")
    table = pa.concat_tables(encoded_tables).unify_dictionaries()
    del encoded_tables
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "result.nc")
        with netCDF4.Dataset(path, "w") as dataset:
            dataset.setncatts(_GLOBAL_ATTRIBUTES)
            _write_dataset(dataset, table, metadata)
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


def _encode_text_columns(table: pa.Table) -> pa.Table:
    """Dictionary-encode the string columns to save memory."""
    if pa.types.is_string(table["time"].type):
        raise FormatError("a NetCDF file has one clock, so it cannot mix dates, times and zones")
    columns = [
        column.dictionary_encode() if pa.types.is_string(column.type) else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names, metadata=table.schema.metadata)


def _write_dataset(
    dataset: netCDF4.Dataset, table: pa.Table, metadata: list[SeriesMetadata]
) -> None:
    """Write the coordinates, the time bounds and the data variables."""
    layout, times, sample_counts = _write_coordinates(dataset, table, metadata)
    names, name_indices = _factorise_column(table["variable"])
    is_total = np.array([get_variable(name).value_type == "total" for name in names])
    aggregation_period = metadata[0].aggregation_period
    period = aggregation_period
    if not period and pa.types.is_date(table["time"].type) and is_total.any():
        period = "day"
    if period and (period != "hour" or not is_total.any()):
        # The timestamps are the starts of the periods.
        ends = _compute_period_ends(times.view(TIME_DTYPE), period).view(np.int64)
        _write_time_bounds(dataset, times, ends)
    elif is_total.all():
        _write_time_bounds(dataset, _compute_period_starts(times, sample_counts), times)
    elif is_total.any() and not period and "sample" in dataset.dimensions:
        starts = _compute_mixed_period_starts(times, sample_counts, layout, is_total[name_indices])
        _write_time_bounds(dataset, starts, times)

    units = {series.variable: series.unit for series in metadata}
    for index, name in enumerate(names):
        rows = np.flatnonzero(name_indices == index)
        if np.bincount(layout.flat_indices[rows]).max() > 1:
            raise FormatError(f"{name} has repeated times, which NetCDF cannot represent")
        variable = _write_measured_variable(dataset, name, table, rows, layout)
        if not is_total[index]:
            variable.cell_methods = "time: mean" if aggregation_period else "time: point"
        if not get_variable(name).unit:  # a user-defined name or unit need not be valid in CF
            variable.setncatts({"original_name": name, "original_units": units.get(name, "")})
    for name in sorted(set(ANCILLARY_VARIABLES) & set(table.column_names)):
        variable = _write_column(dataset, name, table[name], layout.flat_indices, layout)
        variable.long_name = name.replace("_", " ")


def _write_coordinates(
    dataset: netCDF4.Dataset, table: pa.Table, metadata: list[SeriesMetadata]
) -> tuple[_ArrayLayout, Ints, Ints]:
    """Choose the array layout, and write its dimensions and coordinate variables.

    Return the layout, the values of the time coordinate in microseconds, and how many of them
    belong to each series (one total if the series share a time axis).
    """
    stations, station_indices = _factorise_column(table["station"])
    microseconds = table["time"].cast(pa.timestamp("us")).cast(pa.int64())
    times, time_indices = _factorise_column(microseconds)
    position_columns = {
        name: _factorise_column(table[name])
        for name in _POSITION_ATTRIBUTES
        if name in table.column_names
    }
    series_rows, series_indices = _factorise_combinations(
        [station_indices, *(indices for _, indices in position_columns.values())]
    )
    positions = {
        name: unique_values[indices[series_rows]]
        for name, (unique_values, indices) in position_columns.items()
    }
    has_positions = positions and all(np.isfinite(values).all() for values in positions.values())
    is_dense = len(times) * len(series_rows) <= _MAX_ELEMENTS_PER_ROW * len(table)
    if has_positions and len(stations) == 1 and is_dense:
        dataset.platform_code = stations[0]
        layout = _write_array_axes(dataset, len(times), time_indices, positions, series_indices)
        sample_counts = np.array([len(times)])
        time_dimension = "time"
    else:
        sample_rows, flat_indices = _factorise_combinations([series_indices, time_indices])
        times = times[time_indices[sample_rows]]
        station_codes = stations[station_indices[series_rows]]
        sample_counts = np.bincount(series_indices[sample_rows])
        positions = _get_station_positions(station_codes, metadata) | positions
        _write_ragged_axes(dataset, station_codes, positions, sample_counts)
        layout = _ArrayLayout(("sample",), flat_indices, " ".join(["time", "station", *positions]))
        time_dimension = "sample"
    _write_time(dataset, time_dimension, times, table["time"].type)
    return layout, times, sample_counts


def _write_array_axes(
    dataset: netCDF4.Dataset,
    time_count: int,
    time_indices: Ints,
    positions: dict[str, np.ndarray],
    series_indices: Ints,
) -> _ArrayLayout:
    """Write an axis for each coordinate if `positions` form a lattice, else one axis of cells."""
    dataset.createDimension("time", time_count)
    axes = {name: np.unique(values, return_inverse=True) for name, values in positions.items()}
    cell_count = int(series_indices.max()) + 1
    axis_sizes = [len(unique_values) for unique_values, _ in axes.values()]
    if np.prod(axis_sizes) > _MAX_LATTICE_POINTS_PER_CELL * cell_count:
        dataset.createDimension("cell", cell_count)
        for name, values in positions.items():
            _write_position(dataset, name, "cell", values)
        flat_indices = series_indices * time_count + time_indices
        return _ArrayLayout(("cell", "time"), flat_indices, " ".join(positions))
    for name, (unique_values, _) in axes.items():
        dataset.createDimension(name, len(unique_values))
        _write_position(dataset, name, name, unique_values)
    multi_index = (time_indices, *(indices[series_indices] for _, indices in axes.values()))
    flat_indices = np.ravel_multi_index(multi_index, (time_count, *axis_sizes))
    return _ArrayLayout(("time", *axes), flat_indices, coordinates="")


def _write_ragged_axes(
    dataset: netCDF4.Dataset,
    station_codes: np.ndarray,
    positions: dict[str, np.ndarray],
    sample_counts: Ints,
) -> None:
    """Write the dimensions and the per-series variables of a contiguous ragged array."""
    dataset.featureType = "timeSeries"
    dataset.createDimension("series", len(station_codes))
    dataset.createDimension("sample", int(sample_counts.sum()))
    station = dataset.createVariable("station", str, ("series",))
    station.setncatts({"cf_role": "timeseries_id", "long_name": "station code"})
    station[:] = station_codes.astype(object)
    row_size = dataset.createVariable("row_size", "i4", ("series",))
    row_size.setncatts({"sample_dimension": "sample", "long_name": "number of samples"})
    row_size[:] = sample_counts
    for name, values in positions.items():
        _write_position(dataset, name, "series", values)


def _get_station_positions(
    station_codes: np.ndarray, metadata: list[SeriesMetadata]
) -> dict[str, np.ndarray]:
    """Return the latitudes and longitudes that CF requires for time series; NaN if unknown."""
    sites_by_code = {series.station: series.site for series in metadata}
    sites = [sites_by_code.get(code) for code in station_codes]
    return {
        "latitude": np.array([site.latitude if site else None for site in sites], float),
        "longitude": np.array([site.longitude if site else None for site in sites], float),
    }


def _write_position(
    dataset: netCDF4.Dataset, name: str, dimension: str, values: np.ndarray
) -> None:
    fill_value = np.nan if np.isnan(values).any() else None
    variable = dataset.createVariable(name, "f8", (dimension,), fill_value=fill_value)
    variable.setncatts(_POSITION_ATTRIBUTES[name])
    variable[:] = values


def _write_time(
    dataset: netCDF4.Dataset, dimension: str, microseconds: Ints, time_type: pa.DataType
) -> None:
    """Write the time coordinate, and the `clock` attribute if the times are not in UTC."""
    variable = dataset.createVariable("time", "f8", (dimension,), zlib=True)
    variable.setncatts(
        {"standard_name": "time", "units": "seconds since 1970-01-01", "calendar": "standard"}
    )
    if pa.types.is_date(time_type):
        variable.comment = "Plain dates, each given as its midnight."
        dataset.clock = TimeBasis.DATE.label
    elif not time_type.tz:
        variable.comment = "As in the source, which names no zone."
        dataset.clock = TimeBasis.LOCAL.label
    variable[:] = microseconds / _MICROSECONDS_PER_SECOND


def _compute_period_ends(starts: Times, period: str) -> Times:
    if period == "month":
        return (starts.astype("M8[M]") + np.timedelta64(1, "M")).astype(TIME_DTYPE)
    return starts + np.timedelta64(1 if period == "hour" else 24, "h")


def _compute_period_starts(ends: Ints, sample_counts: Ints) -> np.ndarray:
    """Return the start of the period that each of `ends` closes, both in microseconds.

    A period lasts its series' sampling step, or less if the previous sample is nearer.
    """
    series_times = np.split(ends.view(TIME_DTYPE), np.cumsum(sample_counts)[:-1])
    series_steps = [
        estimate_sampling_step(times) / np.timedelta64(1, "s") for times in series_times
    ]
    step_seconds = np.repeat(series_steps, sample_counts)
    elapsed_seconds = np.diff(ends, prepend=ends[0]) / _MICROSECONDS_PER_SECOND
    is_shorter = (elapsed_seconds > 0) & (elapsed_seconds < step_seconds)
    return ends - _MICROSECONDS_PER_SECOND * np.where(is_shorter, elapsed_seconds, step_seconds)


def _compute_mixed_period_starts(
    times: Ints, sample_counts: Ints, layout: _ArrayLayout, is_total_row: Mask
) -> np.ndarray:
    """Return period starts where only some rows are totals. Other samples start at their time."""
    total_samples = np.unique(layout.flat_indices[is_total_row])
    series_indices = np.cumsum(sample_counts).searchsorted(total_samples, "right")
    total_counts = np.unique(series_indices, return_counts=True)[1]
    starts = times.astype(float)
    starts[total_samples] = _compute_period_starts(times[total_samples], total_counts)
    return starts


def _write_time_bounds(dataset: netCDF4.Dataset, starts: np.ndarray, ends: Ints) -> None:
    dataset.createDimension("ends", 2)
    dimensions = (*dataset["time"].dimensions, "ends")
    bounds = dataset.createVariable("time_bounds", "f8", dimensions, zlib=True)
    bounds[:] = np.c_[starts, ends] / _MICROSECONDS_PER_SECOND
    dataset["time"].bounds = bounds.name


def _write_measured_variable(
    dataset: netCDF4.Dataset, name: str, table: pa.Table, rows: Ints, layout: _ArrayLayout
) -> netCDF4.Variable:
    """Write the `rows` of one variable, with an ancillary variable for each other column."""
    catalogue_variable = get_variable(name)
    flat_indices = layout.flat_indices[rows]
    netcdf_name = _build_unique_name(dataset, name)
    unit_attributes = {}
    if catalogue_variable.unit:
        cf_unit = catalogue_variable.canonical_unit.cf_name
        unit_attributes["units"] = cf_unit or catalogue_variable.unit
    variable = _write_column(dataset, netcdf_name, table["value"].take(rows), flat_indices, layout)
    variable.setncatts({"long_name": catalogue_variable.label} | unit_attributes)
    if catalogue_variable.cf_name:
        is_radar_current = "latitude" in table.column_names and name in CURRENT_COMPONENTS
        prefix = "surface_" if is_radar_current else ""
        variable.standard_name = prefix + catalogue_variable.cf_name
    if catalogue_variable.value_type == "total":
        variable.cell_methods = "time: sum"
        variable.comment = "A total is stamped at its end, or with the date on which it begins."

    excluded_columns = (*_KEY_COLUMNS, *ANCILLARY_VARIABLES, "value")
    columns = [column for column in table.column_names if column not in excluded_columns]
    if columns:
        variable.ancillary_variables = " ".join(f"{netcdf_name}_{column}" for column in columns)
    for column in columns:
        ancillary = _write_column(
            dataset, f"{netcdf_name}_{column}", table[column].take(rows), flat_indices, layout
        )
        ancillary.long_name = f"{catalogue_variable.label}, {column.replace('_', ' ')}"
        if re.fullmatch(_VALUE_UNIT_COLUMN_PATTERN, column):
            ancillary.setncatts(unit_attributes)
        if column in _FLAG_MEANINGS_BY_COLUMN:
            _set_flag_meanings(ancillary, _FLAG_MEANINGS_BY_COLUMN[column])
        if column == "flag":
            ancillary.standard_name = "aggregate_quality_flag"
    return variable


def _build_unique_name(dataset: netCDF4.Dataset, name: str) -> str:
    """Return a valid CF name that cannot collide with an existing variable or its ancillaries."""
    candidate = re.sub(r"[^A-Za-z0-9_]", "_", name)
    while not candidate[0].isalpha() or any(
        f"{candidate}_".startswith(f"{existing}_") for existing in dataset.variables
    ):
        candidate = f"v{candidate}"
    return candidate


def _write_column(
    dataset: netCDF4.Dataset,
    name: str,
    column: pa.ChunkedArray,
    flat_indices: Ints,
    layout: _ArrayLayout,
) -> netCDF4.Variable:
    """Write `column` as a variable. Text with few, simple values is stored as CF flags."""
    meanings = None
    if not pa.types.is_dictionary(column.type):
        values = column.cast(pa.float64()).to_numpy()
        variable = _write_numbers(dataset, name, values, column.type, flat_indices, layout)
    else:
        texts, indices = _factorise_column(column)
        if _can_store_as_flags(texts, is_qualifier=name.endswith("_qualifier")):
            variable = _write_numbers(dataset, name, indices, column.type, flat_indices, layout)
            meanings = [text.replace(" ", "_").replace(",", "+") or "none" for text in texts]
        else:
            variable = dataset.createVariable(name, str, layout.dimensions)
            array = np.full(variable.shape, "", object)
            array.reshape(-1)[flat_indices] = texts[indices]
            variable[:] = array
    if layout.coordinates:
        variable.coordinates = layout.coordinates
    if meanings is not None:
        _set_flag_meanings(variable, dict(enumerate(meanings)))
    return variable


def _write_numbers(
    dataset: netCDF4.Dataset,
    name: str,
    values: np.ndarray,
    arrow_type: pa.DataType,
    flat_indices: Ints,
    layout: _ArrayLayout,
) -> netCDF4.Variable:
    """Write a compressed variable of the NetCDF type that suits `arrow_type`."""
    if pa.types.is_floating(arrow_type):
        dtype, fill_value = "f8", np.nan
    elif pa.types.is_integer(arrow_type) and arrow_type.bit_width > 8:
        dtype, fill_value = "i4", _INTEGER_FILL_VALUE
    else:
        dtype, fill_value = "i1", _INTEGER_FILL_VALUE
    variable = dataset.createVariable(
        name, dtype, layout.dimensions, zlib=True, complevel=1, fill_value=fill_value
    )
    array = np.full(variable.shape, fill_value, dtype)
    array.reshape(-1)[flat_indices] = np.where(np.isnan(values), fill_value, values)
    variable[:] = array
    return variable


def _can_store_as_flags(texts: np.ndarray, is_qualifier: bool) -> bool:
    """Return whether `texts` can be stored in `flag_meanings`, where "none" means empty."""
    pattern = r"(?!none$)[A-Za-z0-9_.,-]*" if is_qualifier else r"[a-z ]*"
    return len(texts) <= _MAX_FLAG_MEANINGS and all(re.fullmatch(pattern, text) for text in texts)


def _set_flag_meanings(variable: netCDF4.Variable, meanings: dict[int, str]) -> None:
    variable.flag_values = np.array(list(meanings), np.int8)
    variable.flag_meanings = " ".join(meanings.values())


def _factorise_column(column: pa.ChunkedArray) -> tuple[np.ndarray, Ints]:
    """Return the sorted unique values, and each row's index into them. Null text becomes ""."""
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column, null_encoding="encode")
    encoded = column.combine_chunks()
    dictionary = encoded.dictionary.to_numpy(zero_copy_only=False)
    if encoded.null_count:
        dictionary = np.append(dictionary, "")
    indices = encoded.indices.fill_null(len(dictionary) - 1).to_numpy()
    unique_values, sorted_indices = np.unique(dictionary, return_inverse=True)
    return unique_values, sorted_indices[indices]


def _factorise_combinations(index_columns: list[Ints]) -> tuple[Ints, Ints]:
    """Return the first row of each unique combination, sorted, and each row's combination index."""
    sizes = [int(indices.max(initial=0)) + 1 for indices in index_columns]
    combined = np.ravel_multi_index(index_columns, sizes)
    _, first_rows, combination_indices = np.unique(combined, return_index=True, return_inverse=True)
    return first_rows, combination_indices
