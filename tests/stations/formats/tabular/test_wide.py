"""Tests for wide tables, which have a column for each variable or station."""

import pytest

from stations.formats.errors import FormatError
from stations.formats.options import ColumnMapping, ParseOptions, parse_column_mappings

START = "2024-01-13T00:00Z"
EXPECTED_SUMMARY = {"data water_level": (START, [1.74, 1.8]), "data discharge": (START, [12.5, 13])}


@pytest.mark.parametrize(
    "content",
    [
        "time,Stage (cm),Flow [m3/s]\n2024-01-13T00:00Z,174,12.5\n2024-01-13T01:00Z,180,13",
        "time,level,flow\nUTC,cm,m3 s-1\n2024-01-13 00:00,174,12.5\n2024-01-13 01:00,180,13",
        "time_utc,level_cm,flow_m3_s\n2024-01-13 00:00,174,12.5\n2024-01-13 01:00,180,13",
        "Zeitzone: UTC+1\nDatum;Uhrzeit;Wasserstand in cm;Abfluss (m³/s)\n"
        "13.01.2024;01:00;174;12,500\n13.01.2024;02:00;180;13,0",
        "year,month,day,hour UTC,water_level,discharge\n2024,1,12,24,1.74,12.5\n2024,1,13,1,1.8,13",
        "date time(UTC) water_level discharge\n2024-01-13  0:00 1,74 12,5\n2024-01-13 01:00 1,8 13",
        "when,tz_cd,water_level,discharge\n2024-01-13 00:00,UTC,1.74,12.5\n"
        "# a visit\n2024-01-13 02:00,CET,1.8,13",
        "Datum,station,time,water_level,discharge\nNAP,,2024-01-13T00:00Z,1.74,12.5\n"
        "NAP,,2024-01-13T01:00Z,1.8,13",
        "date,time (UTC),water_level,discharge\n2024-01-13 00:00:00,00:00,1.74,12.5\n"
        "2024-01-13 00:00:00,01:00,1.8,13",
        "timestamp,time,water_level,discharge\n1705104000,2024-01-13T00:00Z,1.74,12.5\n"
        "1705107600,2024-01-13T01:00Z,1.8,13",
    ],
)
def test_variable_columns_are_parsed_in_all_header_styles(
    parse_content, summarise_records, content
):
    result = parse_content(content)
    assert (summarise_records(result), result.row_count, result.problems) == (
        EXPECTED_SUMMARY,
        2,
        [],
    )
    assert str(result.records[0].times[1]).startswith("2024-01-13T01:00")


def test_station_columns_require_variable_and_unit_options(parse_content, summarise_records):
    content = "Gauges\n;007;Site C;Bonn (Rhein)\n13 Jan 2024;1;;3\n14 Jan 2024;2;5;4\nTotal;3;5;7"
    for options, expected_option in (({}, "variable"), ({"variable": "rain"}, "unit")):
        with pytest.raises(FormatError) as error_info:
            parse_content(content, **options)
        assert error_info.value.required_option == expected_option
    result = parse_content(content, variable="rain", unit="cm")
    assert summarise_records(result) == {
        "007 rainfall": ("2024-01-13", [10, 20]),
        "Site C rainfall": ("2024-01-14", [50]),
        "Bonn (Rhein) rainfall": ("2024-01-13", [30, 40]),
    }
    assert (result.row_count, result.rejected_count) == (3, 1)


def test_unknown_columns_are_imported_only_with_a_unit(parse_content):
    result = parse_content("date,stage (m),Turbidity (NTU),count,flow,z (m)\n2024-01-13,1,2,3,4,5")
    assert [record.key.variable for record in result.records] == ["water_level", "Turbidity"]
    assert result.unused_columns == ["count", "flow", "z (m)"]
    assert any("which unit 'flow' is in" in note for note in result.notes)


def test_variable_option_selects_column_with_compatible_unit(parse_content, summarise_records):
    result = parse_content("Date,Event mm,Visit\n13/04/2012 09:40,0.2,\n", variable="rainfall")
    assert summarise_records(result) == {"data rainfall": ("2012-04-13T09:40", [0.2])}


def test_ambiguous_columns_require_column_mapping(parse_content, summarise_records):
    content = "Wann,Ort,Level (cm),Stage (m),W\n2024-01-13,A,174,9,3"
    with pytest.raises(FormatError, match=r"could each be water_level: .*--column"):
        parse_content(content)
    columns = parse_column_mappings(["ort=station", "Stage (m)=ignore", "#5=flow (l/s)"])
    assert summarise_records(parse_content(content, columns=columns)) == {
        "A water_level": ("2024-01-13", [1.74]),
        "A discharge": ("2024-01-13", [0.003]),
    }


def test_unrecognised_station_column_raises_error(parse_content):
    rows = "".join(f"{name},2024-01-1{day},{ord(name)}\n" for name in "AB" for day in range(3))
    with pytest.raises(FormatError, match="If 'Ort' names the station"):
        parse_content("Ort,date,rainfall\n" + rows)


def test_column_with_longer_sampling_step_has_no_missing_values(parse_content):
    rows = (f"2024-01-{day:02} 00:00,1,\n2024-01-{day:02} 12:00,1,2\n" for day in range(1, 21))
    level, flow = parse_content("time,water_level,discharge\n" + "".join(rows)).records
    assert (len(level.times), flow.values.tolist()) == (40, [2] * 20)


def test_rejected_row_with_several_values_is_counted_once(parse_content):
    content = "time,water_level,discharge\n2024-03-31 01:30,1,2\n2024-03-31 02:30,1,2\n"
    result = parse_content(content, timezone="Europe/Madrid")
    assert result.rejected_count == 1
    assert [problem.row_number for problem in result.problems] == [3]


def test_non_numeric_depths_raise_error(parse_content):
    with pytest.raises(FormatError, match="row 2: no depth is a plain number"):
        parse_content("time,depth,temperature\n2024-01-13,top,9\n2024-01-13,bottom,8\n")


def test_options_round_trip_through_json_and_are_validated():
    options = ParseOptions(
        timezone="+01:00", dayfirst=True, columns={"W": ColumnMapping("value", "stage", "cm")}
    )
    assert ParseOptions.from_json(options.to_json()) == options
    for invalid_json in ({"zone": "UTC"}, {"dayfirst": "yes"}, {"columns": {"W": {"role": "x"}}}):
        with pytest.raises(FormatError):
            ParseOptions.from_json(invalid_json)
