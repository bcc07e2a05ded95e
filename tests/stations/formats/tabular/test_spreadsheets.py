"""Tests for conventions and artefacts of tables saved from spreadsheets."""

from datetime import date

import pytest

from stations.formats.errors import FormatError
from stations.formats.options import parse_column_mappings


def format_times(result):
    return [str(time) for time in result.records[0].times.astype("M8[ms]").tolist()]


@pytest.mark.parametrize(
    ("unit", "cell", "expected"),
    [
        ("excel", "45322.5416666667", "2024-01-31T13:00"),
        ("excel", "45322", "2024-01-31"),
        ("excel1904", "43860,5", "2024-01-31T12:00"),
        ("unix", "1706706000", "2024-01-31T13:00Z"),
        ("unix ms", "1706706000000", "2024-01-31T13:00Z"),
    ],
)
def test_serial_time_requires_unit_mapping(parse_cells, summarise_records, unit, cell, expected):
    with pytest.raises(FormatError, match="is a number, not a time") as error_info:
        parse_cells([cell])
    assert error_info.value.required_option == "columns"
    result = parse_cells([cell], columns=parse_column_mappings([f"time=time ({unit})"]))
    assert summarise_records(result) == {"A water_level": (expected, [0])}


def test_two_digit_years_require_dayfirst_and_use_last_100_years(parse_cells):
    with pytest.raises(FormatError, match="--dayfirst or --monthfirst"):
        parse_cells(["1/30/24"])
    assert format_times(parse_cells(["12/31/99", "1/1/00"], dayfirst=False)) == [
        "1999-12-31 00:00:00",
        "2000-01-01 00:00:00",
    ]
    assert format_times(parse_cells(["30-Jan-24 13:00"], dayfirst=True)) == ["2024-01-30 13:00:00"]
    with pytest.raises(FormatError, match="may have the year first"):
        parse_cells(["24/01/30", "24/01/31"], dayfirst=True)
    year = date.today().year
    with pytest.raises(FormatError, match="may reach back before"):
        parse_cells([f"31/12/{year % 100:02}", f"01/01/{(year + 1) % 100:02}"], dayfirst=True)


@pytest.mark.parametrize("column_name", ["time", "hour"])
@pytest.mark.parametrize(
    "time_cells",
    [("15", "100", "2345"), ("1899-12-30 00:15", "1899-12-30 01:00", "1899-12-30 23:45")],
)
def test_time_of_day_column_combines_with_date_column(parse_content, column_name, time_cells):
    rows = "".join(f"2024-01-13,{time},1\n" for time in time_cells)
    assert format_times(parse_content(f"date,{column_name},water_level\n{rows}")) == [
        f"2024-01-13 {time}:00" for time in ("00:15", "01:00", "23:45")
    ]


def test_time_overflowing_into_1900_rejects_row(parse_content):
    result = parse_content("date,time,water_level\n2024-01-13,23:00,1\n2024-01-13,1900-01-01,2\n")
    assert (format_times(result), result.rejected_count) == (["2024-01-13 23:00:00"], 1)


def test_drifted_date_cells_round_to_whole_seconds(parse_content, build_workbook):
    cells = {"A1": "time", "B1": "water_level", "A2": (45292.04166663,), "B2": 1}
    cells |= {"A3": (45292.5 + 0.25 / 86_400,), "B3": 2}
    assert format_times(parse_content(build_workbook(Data=cells))) == [
        "2024-01-01 01:00:00",
        "2024-01-01 12:00:00.250000",
    ]


def test_unit_suffix_in_cells_is_applied(parse_content, summarise_records):
    result = parse_content("date,stage\n2024-01-13,120 cm\n2024-01-14,0\n2024-01-15,130cm\n")
    assert summarise_records(result) == {"data water_level": ("2024-01-13", [1.2, 0, 1.3])}
    assert summarise_records(parse_content("date,stage (m)\n2024-01-13,120 cm\n"))[
        "data water_level"
    ][1] == [None]
    assert parse_content("date,well,water_level\n2024-01-13,12C,1\n").unused_columns == ["well"]


@pytest.mark.parametrize(
    "column_names", ["0.5 m,2 m", "Temp 0.5m (°C),Temp 2m (°C)", "T_0.5m,T_2m"]
)
def test_depth_columns_become_chain_channels(parse_content, column_names):
    result = parse_content(f"date,{column_names}\n2024-01-13,9,8\n", variable="water_temperature")
    assert {record.key.channel: record.values[0] for record in result.records} == {
        "0.5 m": 9,
        "2 m": 8,
    }


def test_time_of_day_columns_raise_error(parse_content):
    with pytest.raises(FormatError, match="each time of day has a column"):
        parse_content("date,00:00,01:00\n2024-01-13,0,1\n", variable="rainfall", unit="mm")


def test_repeated_header_is_allowed_but_second_table_raises_error(parse_content):
    table = "date,stage ({})\n2024-01-{},1\n"
    first, second = table.format("m", 13), table.format("m", 14)
    assert parse_content(first + second).records[0].values.tolist() == [1, 1]
    long_table = "station,date,water_level\nA,2024-01-13,1\n"
    assert parse_content(long_table + long_table.replace("13", "14")).records[
        0
    ].values.tolist() == [1, 1]
    for content in (first + table.format("cm", 14), f"Mill\n{first}Ford\n{second}"):
        with pytest.raises(FormatError, match="another table begins here"):
            parse_content(content)


def test_trailing_missing_marker_is_kept_in_wide_table(parse_content):
    result = parse_content(
        "agency_cd\tsite_no\tdatetime\t1_00060_00003\t2_00010_00003\n5s\t15s\t20d\t14n\t14n\n"
        "USGS\t01\t2024-01-13\t5\t1\nUSGS\t01\t2024-01-14\tIce\t0\n"
    )
    assert result.records[0].flags.tolist() == ["", "Ice"]
