"""Tests for the CSV, JSON and Parquet writers."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from analytics.core.series import Key, Series
from stations.formats import writers
from stations.formats.export import arrow_utils
from stations.formats.export.result_tables import build_values_table
from stations.formats.records import TimeBasis


def build_table(values, station="007", time_basis=TimeBasis.UTC, step="h"):
    times = np.datetime64("2024-01-01T00") + np.arange(len(values)).astype(f"timedelta64[{step}]")
    return build_values_table(
        Series.from_unsorted(Key(station, "x"), times, np.array(values)), time_basis
    )


def export_tables(extension, *tables):
    return b"".join(writers.WRITERS[extension](tables))


def test_csv_preserves_values_and_writes_one_header():
    assert export_tables(
        "csv", build_table([]), build_table([1234.5678, -0.5]), build_table([np.nan], "B")
    ).decode() == (
        "station,variable,time,value\n"
        "007,x,2024-01-01T00:00:00Z,1234.5678\n"
        "007,x,2024-01-01T01:00:00Z,-0.5\n"
        "B,x,2024-01-01T00:00:00Z,\n"
    )


@pytest.mark.parametrize(
    ("time_basis", "step", "time"),
    [
        (TimeBasis.DATE, "D", "2024-01-02"),
        (TimeBasis.LOCAL, "h", "2024-01-01T01:00:00"),
        (TimeBasis.UTC, "ms", "2024-01-01T00:00:00.001000Z"),
    ],
)
def test_time_format_matches_time_basis_and_precision(time_basis, step, time):
    values = build_table([1, np.nan], time_basis=time_basis, step=step)
    assert export_tables("csv", values).decode().endswith(f",{time},\n")
    expected_row = {"station": "007", "variable": "x", "time": time, "value": None}
    assert (
        json.loads(export_tables("json", build_table([], time_basis=time_basis), values, values))[3]
        == expected_row
    )


def test_parquet_batches_form_one_table(monkeypatch):
    monkeypatch.setattr(arrow_utils, "BATCH_ROWS", 2)
    data = export_tables(
        "parquet", build_table([]), build_table([1, 2, np.nan]), build_table([4], "=B")
    )
    columns = pyarrow.parquet.read_table(pa.BufferReader(data)).to_pydict()
    assert (columns["value"], columns["station"][2:]) == ([1, 2, None, 4], ["007", "=B"])


@pytest.mark.parametrize("station", ["=1+1", "@SUM(A1)", "-1+A1", '+"a",b', "'=1"])
def test_csv_escapes_formulas_and_reader_unescapes_them(parse_content, station):
    content = export_tables("csv", build_table([-1], station))
    [_, row] = csv.reader(io.StringIO(content.decode()))
    assert (row[0], row[3]) == ("'" + station, "-1")
    assert parse_content(content).records[0].key.station == station


@settings(max_examples=50, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.floats(-900, 1e30), min_size=1), st.sampled_from(["007", "a;b", 'a"b', "-3"]))
def test_csv_round_trip_preserves_values_exactly(parse_content, values, station):
    [record] = parse_content(export_tables("csv", build_table(values, station))).records
    assert (record.key.station, record.values.tolist()) == (station, values)
