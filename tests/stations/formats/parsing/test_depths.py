"""Tests for splitting a table with a depth column into the channels of a thermistor chain."""

import pytest

from stations.formats.records import combine_records

ROWS = "2024-01-01T00:00Z,{0},20\n2024-01-01T00:00Z,{1},15\n2024-01-01T00:01Z,{1},15.5\n"


def get_values_by_series(result):
    return {record.key[1:]: record.values.tolist() for record in result.records}


@pytest.mark.parametrize(
    ("column_name", "depths"),
    [
        ("depth", ("0.5 m", "10m")),
        ("depth", ("50 cm", "1000 cm")),
        ("depth", ("0.5", "10")),
        ("Depth (cm)", ("50", "1000.0")),
        ("depth", ("-0.5", "-10")),
    ],
)
def test_depth_column_yields_one_channel_per_depth(parse_content, column_name, depths):
    result = parse_content(f"time,{column_name},temperature\n" + ROWS.format(*depths))
    assert get_values_by_series(result) == {
        ("water_temperature", "0.5 m"): [20],
        ("water_temperature", "10 m"): [15, 15.5],
    }


def test_channels_are_sorted_by_numeric_depth(parse_content):
    records = combine_records([parse_content("time,depth,temperature\n" + ROWS.format(10, 2))])
    assert [record.key.channel for record in records] == ["2 m", "10 m"]


def test_chain_row_without_depth_is_rejected(parse_content):
    result = parse_content(
        "time,depth,temperature\n" + ROWS.format(1, 2) + "2024-01-01T00:01Z,,9\n"
    )
    assert [(problem.row_number, problem.is_rejected) for problem in result.problems] == [(5, True)]


def test_single_sensor_with_varying_depth_stays_one_series(parse_content):
    rows = "".join(f"2024-01-01T0{hour}:00Z,1.{hour},9\n" for hour in range(5))
    assert get_values_by_series(parse_content("time,depth,temperature\n" + rows)) == {
        ("water_temperature", ""): [9] * 5
    }
