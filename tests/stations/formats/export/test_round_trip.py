"""Tests that exported files can be read back, and of format-specific metadata."""

import io
import zipfile

import netCDF4
import numpy as np
import pyarrow as pa
import pytest
from lxml import etree

from analytics.core.series import Key, Series, Site
from stations.formats.errors import FormatError
from stations.formats.export import arrow_utils, excel
from stations.formats.export.arrow_utils import attach_series_metadata
from stations.formats.export.result_tables import (
    append_position_columns,
    build_values_table,
)
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file
from stations.formats.records import TimeBasis
from stations.formats.writers import WRITERS

VALUES = [1234.5678, 0.1 + 0.2, np.nan, -777, 1.234, 1e-7]
KEYS = [Key("007", "discharge"), Key("007", "Nitrate N"), Key('=A1 <"é">', "discharge")]
SITE = Site("Old Mill", 53.02, -0.71)


def build_table(key=KEYS[0], time_basis=TimeBasis.UTC, start="2024-01-31", step="D"):
    times = np.datetime64(start, "us") + np.arange(6) * np.timedelta64(1, step)
    table = build_values_table(Series.from_unsorted(key, times, np.array(VALUES)), time_basis)
    table = table.append_column("flag", pa.array([1, 2, 9, 4, 3, 1], pa.int8()))
    table = table.append_column("qualifier", pa.array(["=1+1", None, "", "ice\n& snow", "", ""]))
    return attach_series_metadata(table, SITE, "mg/l")


def export_tables(extension, *tables):
    return b"".join(WRITERS[extension](tables))


@pytest.mark.parametrize("time_basis", TimeBasis)
@pytest.mark.parametrize("extension", [extension for extension in WRITERS if extension != "json"])
def test_export_round_trip_preserves_times_values_and_flags(
    write_file, monkeypatch, extension, time_basis
):
    monkeypatch.setattr(arrow_utils, "BATCH_ROWS", 4)
    step = "D" if time_basis is TimeBasis.DATE else "m"
    tables = [build_table(key, time_basis, step=step) for key in KEYS]
    result = parse_file(
        write_file(export_tables(extension, tables[0][:0], *tables), f"out.{extension}")
    )
    assert sorted(record.key for record in result.records) == sorted(KEYS)
    for record in result.records:
        np.testing.assert_array_equal(record.values, VALUES)
        np.testing.assert_array_equal(record.times, tables[0]["time"].to_numpy())
        assert record.time_basis is time_basis
        assert len(set(record.flags)) >= 5


@pytest.mark.parametrize("extension", ["nc", "xml", "zrx"])
def test_self_describing_export_includes_units_and_qualifiers(write_file, extension):
    path = write_file(export_tables(extension, build_table(KEYS[1])), f"out.{extension}")
    [record] = parse_file(path).records
    assert record.unit == "mg/l"
    if extension != "nc":
        assert record.flags[0].endswith(" qualifier:%3D1%2B1")
        return
    with netCDF4.Dataset(path) as dataset:
        assert (dataset["Nitrate_N_qualifier"][0], dataset["latitude"][0]) == ("=1+1", 53.02)


def test_netcdf_totals_have_time_bounds(write_file):
    with netCDF4.Dataset(
        write_file(export_tables("nc", build_table(Key("A", "rainfall"), step="h")))
    ) as dataset:
        assert dataset["rainfall"].cell_methods == "time: sum"
        assert (dataset["time_bounds"][0] - dataset["time"][0]).tolist() == [-3600, 0]


@pytest.mark.parametrize(("start", "step"), [("1899-12-29", "D"), ("2024-01-31", "ms")])
def test_workbook_preserves_times_that_date_cells_cannot_represent(write_file, start, step):
    table = build_table(start=start, step=step)
    [record] = parse_file(write_file(export_tables("xlsx", table))).records
    np.testing.assert_array_equal(record.times, table["time"].to_numpy())


def test_workbook_has_no_formulas_and_overflows_to_next_sheet(write_file, monkeypatch):
    monkeypatch.setattr(excel, "MAX_SHEET_ROWS", 4)
    content = export_tables("xlsx", build_table(KEYS[2]))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = [etree.fromstring(archive.read(name)) for name in archive.namelist()]
    assert not any(part.findall(".//{*}f") for part in parts)
    [record] = parse_file(write_file(content), ParseOptions(sheet="values 2 (UTC)")).records
    assert record.values.tolist() == VALUES[4:]


@pytest.mark.parametrize("extension", ["xml", "zrx"])
def test_scalar_formats_reject_chain_before_streaming(extension):
    with pytest.raises(FormatError, match="cannot represent cells or depths"):
        WRITERS[extension]([append_position_columns(build_table(), "2 m", ["depth"])])


def test_netcdf_export_rejects_duplicate_times():
    with pytest.raises(FormatError, match="repeated times"):
        export_tables("nc", build_table(), build_table())


@pytest.mark.parametrize("extension", ["xml", "nc"])
def test_totals_with_start_timestamps_are_shifted_to_period_end(write_file, extension):
    rain = build_table(Key("A", "rainfall"), step="h")
    path = write_file(
        export_tables(extension, rain).replace(b"TotalPrec", b"TotalSucc"), f"in.{extension}"
    )
    if extension == "nc":
        with netCDF4.Dataset(path, "a") as dataset:
            dataset["time"][:] = dataset["time_bounds"][:, 0]
    expected_shift = np.timedelta64(1 if extension == "xml" else 0, "h")
    np.testing.assert_array_equal(
        parse_file(path).records[0].times, rain["time"].to_numpy() + expected_shift
    )


@pytest.mark.parametrize(
    ("name", "method", "interpolation_type"),
    [("rainfall", "sum", b"TotalSucc"), ("discharge", "mean", b"AverageSucc")],
)
def test_monthly_aggregate_has_month_bounds_and_method(name, method, interpolation_type):
    months = np.array(["2024-01", "2024-02"], "M8[us]")
    table = build_values_table(
        Series.from_unsorted(Key("A", name), months, np.ones(2)), TimeBasis.DATE
    )
    table = attach_series_metadata(table, SITE, aggregation_period="month")
    assert interpolation_type in export_tables("xml", table)
    with netCDF4.Dataset("memory", memory=export_tables("nc", table)) as dataset:
        assert (np.diff(dataset["time_bounds"][:]).ravel() / 86_400).tolist() == [31, 29]
        assert dataset[name].cell_methods == f"time: {method}"


def test_netcdf_time_bounds_distinguish_totals_from_instantaneous_values(write_file):
    rain, level = (
        build_table(Key("A", "rainfall"), step="h"),
        build_table(Key("A", "water_level"), step="m"),
    )
    path = write_file(export_tables("nc", rain, level))
    with netCDF4.Dataset(path) as dataset:
        lengths, is_total = (
            np.diff(dataset["time_bounds"][:]).ravel(),
            ~dataset["rainfall_flag"][:].mask,
        )
    assert (set(lengths[is_total]), set(lengths[~is_total])) == ({3600}, {0})
    assert {record.key.variable: record.times[-1] for record in parse_file(path).records} == {
        table["variable"][0].as_py(): table["time"].to_numpy()[-1] for table in (rain, level)
    }
