"""Tests for reading CF NetCDF grids and chains, and for writing results as NetCDF."""

import netCDF4
import numpy as np
import pytest

from analytics.core.assessment import Assessment, FaultKind
from analytics.core.channels import (
    EASTWARD_CURRENT,
    NORTHWARD_CURRENT,
    format_cell_name,
    list_coordinate_columns,
)
from analytics.core.progress import ignore_progress
from analytics.core.series import Key
from stations.formats.errors import FormatError
from stations.formats.export.result_tables import append_position_columns, build_result_table
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file, parse_file_keeping_grids
from stations.formats.records import TimeBasis, combine_records
from stations.formats.writers import WRITERS

TIME_ATTRIBUTES = {"units": "hours since 2024-01-01 02:00 +02:00"}
MIDNIGHT = np.datetime64("2024-01-01T00:00", "us")
HOUR = np.timedelta64(1, "h")


@pytest.fixture
def write_netcdf(tmp_path):
    """A function that writes a temporary NetCDF file and returns its path."""

    def write_dataset(name="data.nc", global_attributes=None, **variables):
        """Write `variables`, each a tuple of dimension names, stored values and attributes."""
        with netCDF4.Dataset(tmp_path / name, "w") as dataset:
            dataset.setncatts(global_attributes or {})
            for variable_name, (dimensions, values, attributes) in variables.items():
                values, attributes = np.asarray(values), dict(attributes)
                for dimension, size in zip(dimensions.split(), values.shape, strict=True):
                    if dimension not in dataset.dimensions:
                        dataset.createDimension(dimension, size)
                fill_value = attributes.pop("_FillValue", None)
                variable = dataset.createVariable(
                    variable_name, values.dtype, dimensions.split(), fill_value=fill_value
                )
                variable[...] = values
                variable.setncatts(attributes)
        return tmp_path / name

    return write_dataset


def build_grid_variables(hour=0.0):
    """Return a 2 x 2 radar grid at one time, with values in two cells."""
    attributes = {
        "_FillValue": -99,
        "scale_factor": np.float32(0.1),
        "units": "cm s-1",
        "valid_max": 500,
    }
    stored = np.array([[[123, -99], [-99, 999]]], np.int16)
    return {
        "time": ("time", [hour], TIME_ATTRIBUTES),
        "lat": ("lat", np.float32([36.1, 36.2]), {}),
        "lon": ("lon", [238.0, 238.1], {}),
        "u": ("time lat lon", stored, attributes),
        "v": ("time lat lon", np.where(stored > 0, -stored, stored), attributes),
        "hdop": ("time lat lon", np.float32([[[0.7, np.nan], [np.nan, 2.5]]]), {}),
        "QCflag": (
            "time lat lon",
            np.int8([[[1, -1], [-1, 4]]]),
            {"_FillValue": -1, "flag_values": [1, 4]},
        ),
    }


def get_values_by_series(records):
    return {record.key[1:]: record.values.tolist() for record in records}


def test_regular_grid_yields_non_empty_cells_with_ancillary_variables(write_netcdf):
    result = parse_file(write_netcdf(**build_grid_variables()), ParseOptions(station="bay"))
    first_cell, second_cell = "36.10000,-122.00000", "36.20000,-121.90000"
    assert get_values_by_series(result.records) == {
        (EASTWARD_CURRENT, first_cell): [0.123],
        (EASTWARD_CURRENT, second_cell): [0.999],
        (NORTHWARD_CURRENT, first_cell): [-0.123],
        (NORTHWARD_CURRENT, second_cell): [-0.999],
        ("gdop", first_cell): [0.7],
        ("gdop", second_cell): [2.5],
        ("provider_flag", first_cell): [1],
        ("provider_flag", second_cell): [4],
    }
    assert result.records[0].times == [MIDNIGHT]
    assert result.sites["bay"].latitude == 36.15


def test_hourly_grid_files_combine_in_time_order(write_netcdf):
    files = [write_netcdf(f"{hour}.nc", **build_grid_variables(hour)) for hour in (2.0, 0.0, 1.0)]
    records = combine_records(
        parse_file_keeping_grids(file, ParseOptions(), ignore_progress) for file in files
    )
    assert len(records) == 8
    assert (records[0].times == MIDNIGHT + np.arange(3) * HOUR).all()


def test_grid_without_vectors_returns_no_records(write_netcdf):
    empty_variables = {
        name: ("time lat lon", np.full((1, 2, 2), np.nan), {})
        for name in ("u", "v", "hdop", "QCflag")
    }
    assert parse_file(write_netcdf(**build_grid_variables() | empty_variables)).records == []


@pytest.mark.parametrize(
    "layout",
    [
        {"time": "time", "position": "cell", "value": "cell time", "shape": (2, 2)},
        {"time": "row", "position": "row", "value": "row", "shape": (4,)},
    ],
)
def test_cell_list_and_vector_list_are_read_as_grids(write_netcdf, layout):
    repeat_count = 2 if layout["time"] == "row" else 1
    currents = layout["value"], np.reshape([0.1, 0.2, 0.3, 0.4], layout["shape"]), {"units": "m/s"}
    path = write_netcdf(
        time=(layout["time"], [0, 1] * repeat_count, TIME_ATTRIBUTES),
        latitude=(layout["position"], np.repeat([50.0, 50.1], repeat_count), {}),
        longitude=(layout["position"], np.repeat([1.0, 1.0], repeat_count), {}),
        EWCT=currents,
        NSCT=currents,
    )
    values_by_series = get_values_by_series(parse_file(path).records)
    assert values_by_series[EASTWARD_CURRENT, format_cell_name(50.1, 1)] == [0.3, 0.4]


def test_chain_yields_one_record_per_depth(write_netcdf):
    path = write_netcdf(
        global_attributes={"platform_code": "007"},
        time=("time", [1 / 1440, 2 / 1440], {"units": "days since 2024-01-01"}),
        z=("z", [-50, -1000], {"units": "cm", "positive": "up"}),
        TEMP=("z time", np.float32([[294.73, np.nan], [283.15, 283.65]]), {"units": "K"}),
    )
    top, bottom = parse_file(path).records
    assert (top.key, bottom.key.channel) == (Key("007", "water_temperature", "0.5 m"), "10 m")
    np.testing.assert_array_equal(top.values, [21.58, np.nan])
    assert top.times[0] == np.datetime64("2024-01-01T00:01")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"time": ("time", [0], TIME_ATTRIBUTES | {"calendar": "360_day"})}, "calendar"),
        ({"time": ("time", [0], {"units": "moons"})}, "times cannot be read"),
        ({"lat": ("lat", [4e6, 4.1e6], {})}, "not a latitude"),
        ({"v": ("lat", [0, 0], {})}, "no northward"),
        ({"u": ("time lat lon", np.ones((1, 2, 2)), {"units": "furlongs"})}, "furlongs"),
    ],
)
def test_invalid_dataset_raises_error_with_cause(write_netcdf, overrides, cause):
    with pytest.raises(FormatError, match=cause):
        parse_file(write_netcdf(**build_grid_variables() | overrides))


def test_truncated_file_raises_error(write_netcdf):
    path = write_netcdf(**build_grid_variables())
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(FormatError, match="damaged"):
        parse_file(path)


LATTICE_CELLS = [
    format_cell_name(50 + row / 10, column / 10) for row in range(2) for column in range(2)
]
SCATTERED_CELLS = [format_cell_name(50 + index / 10, index / 7) for index in range(6)]


@pytest.mark.parametrize(
    ("keys", "dimensions"),
    [
        (
            [
                Key("R", name, cell)
                for name in (EASTWARD_CURRENT, NORTHWARD_CURRENT)
                for cell in LATTICE_CELLS
            ],
            "time latitude longitude",
        ),
        (
            [
                Key("R", name, cell)
                for name in (EASTWARD_CURRENT, NORTHWARD_CURRENT)
                for cell in SCATTERED_CELLS
            ],
            "cell time",
        ),
        ([Key("C", "water_temperature", depth) for depth in ("2 m", "10 m")], "time depth"),
        ([Key("007", "water_level"), Key("B", "water_level"), Key("B", "rainfall")], "sample"),
    ],
)
def test_exported_result_round_trips_with_flag_meanings(write_file, keys, dimensions):
    times = MIDNIGHT + np.arange(2) * HOUR
    tables = []
    expected = {}
    for index, key in enumerate(keys):
        expected[key] = [0.1234567891, index / 10]
        assessment = Assessment(
            times=times,
            value=np.array(expected[key]),
            level=np.int8([0, 4]),
            flag=np.int8([1, 3]),
            kind=np.int8([0, FaultKind.SPIKE]),
            probability=np.array([np.nan, 0.5]),
            suggested=np.array([np.nan, 0.5]),
            lower=np.array([np.nan, 0.5]),
            upper=np.array([np.nan, 0.5]),
        )
        tables.append(
            append_position_columns(
                build_result_table(key, assessment, TimeBasis.UTC),
                key.channel,
                list_coordinate_columns(keys),
            )
        )
    path = write_file(b"".join(WRITERS["nc"](tables)), "result.nc")
    assert {record.key: record.values.tolist() for record in parse_file(path).records} == expected

    with netCDF4.Dataset(path) as dataset:
        name = keys[0].variable
        flag, kind = dataset[f"{name}_flag"], dataset[f"{name}_kind"]
        assert " ".join(flag.dimensions) == dimensions
        assert flag.name in dataset[name].ancillary_variables.split()
        assert flag.flag_values.dtype == flag.dtype
        assert flag.flag_meanings == "pass not_evaluated suspect fail missing"
        assert set(dataset[f"{name}_suggested"][:][flag[:] == 3].compressed()) == {0.5}
        assert kind.flag_meanings.split()[kind[:][flag[:] == 3].compressed()[0]] == "spike"
