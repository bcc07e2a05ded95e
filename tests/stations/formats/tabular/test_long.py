"""Tests for long tables, which have a row for each value."""

import gzip
import unicodedata

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stations.formats.containers import text
from stations.formats.errors import FormatError
from stations.formats.records import TimeBasis

HEADER = "station,variable,time,value\n"
ROWS = """\
007,water_level,2024-01-13T00:00:00Z,1234.5678
Köln Süd,discharge,2024-01-13T00:00:00Z,-0.5
007,water_level,2024-01-13T01:00:00Z,2
"""
STANDARD_CSV = HEADER + ROWS
EXPECTED_ROWS = [
    ("007", "water_level", "2024-01-13T00:00", 1234.5678),
    ("007", "water_level", "2024-01-13T01:00", 2),
    ("Köln Süd", "discharge", "2024-01-13T00:00", -0.5),
]


def list_rows(result):
    return [
        (*record.key[:2], str(time.astype("datetime64[m]")), value)
        for record in result.records
        for time, value in zip(record.times, record.values, strict=True)
    ]


def get_causes_by_row(result):
    return {problem.row_number: problem.cause for problem in result.problems}


def transform_lines(transform):
    return "".join(transform(line) + "\n" for line in STANDARD_CSV.splitlines())


CSV_VARIANTS = {
    "clean": STANDARD_CSV,
    "gzipped": gzip.compress(STANDARD_CSV.encode()),
    **{name: STANDARD_CSV.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "separate accents": unicodedata.normalize("NFD", STANDARD_CSV),
    "no-break space": STANDARD_CSV.replace(" ", "\xa0"),
    "crlf": STANDARD_CSV.replace("\n", "\r\n"),
    "cr": STANDARD_CSV.replace("\n", "\r"),
    "no last line end": STANDARD_CSV.strip(),
    "tabs": STANDARD_CSV.replace(",", "\t"),
    "semicolons and decimal commas": STANDARD_CSV.replace(",", ";").replace(".", ","),
    "typographic minus": STANDARD_CSV.replace("-0.5", "\N{MINUS SIGN}0.5"),
    "spaces": STANDARD_CSV.replace(",", " , "),
    "quotes": transform_lines(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separator": transform_lines(lambda line: line + ","),
    "trailing separator below the header only": HEADER + ROWS.replace("\n", ",\n"),
    "reversed columns": transform_lines(lambda line: ",".join(line.split(",")[::-1])),
    "empty rows": STANDARD_CSV.replace("\n", "\n\n,,,\n  \n"),
    "preamble": "sep=,\nGauges of the river, 2024\nStation,007\nDate,2024-02-01\n\n" + STANDARD_CSV,
    "other column names": "Site ID, PARAMETER ,Date/Time,Reading\n" + ROWS,
    "other variable names": STANDARD_CSV.replace("water_level", "Gauge Height").replace(
        "discharge", "FLOW"
    ),
    "separate date and time": STANDARD_CSV.replace("time", "date,time").replace("13T", "13,"),
    "zone in the column name": STANDARD_CSV.replace("time", "time (UTC)").replace("Z", ""),
}


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_csv_variants_parse_to_identical_rows(parse_content, name):
    result = parse_content(CSV_VARIANTS[name])
    assert list_rows(result) == EXPECTED_ROWS
    assert (result.row_count, result.problems) == (3, [])
    assert {record.time_basis for record in result.records} == {TimeBasis.UTC}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv: the file is empty"),
        (" \n\n", "data.csv: the file is empty"),
        (HEADER, "data.csv: there are no rows below the header"),
        ("station,variable,value\nA,rain,1\n", "data.csv, row 1: there is no time column"),
        ("Pegel;Wann;Wert\n", "no time column among 'Pegel', 'Wann', 'Wert'"),
        (ROWS, "row 1: there is no time column"),
        ("title\nstation,time\n", "row 2: there is no value column"),
        ("time,station,value\n", "which variable it holds: give --variable"),
        ("station,time,stage,flow\n", "which unit 'stage' is in: give --unit"),
        ("station,time,value,Value\n", "'value' and 'Value' could each be the value column"),
        (HEADER + "A,rain,soon,1\n", "row 2: 'soon' is not a time .* No row"),
        ("Levels in cm\n" + STANDARD_CSV, "row 1: the title mentions 'cm'.* give --unit"),
        (b"\x01\x02\x00\x00\x08\x00", "not a text table"),
        (b"\x89PNG\r\n\x81\x8d\x00", "not text"),
        (gzip.compress(STANDARD_CSV.encode())[:-12], "damaged or cut short"),
    ],
)
def test_unusable_file_raises_error_with_cause(parse_content, content, message):
    with pytest.raises(FormatError, match=message):
        parse_content(content)


@pytest.mark.parametrize("block_characters", [text.BLOCK_CHARACTERS, 120])
def test_invalid_rows_are_reported_and_valid_rows_are_kept(
    parse_content, monkeypatch, block_characters
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    result = parse_content(
        "station,variable,time,value,unit,comment\n"
        "\n"
        'A,rain,2024-01-01,1,mm,"two\nlines"\n'
        "A,rain,2024-01-32,2,mm,\n"
        "A,rain,2024-01-03,3,furlong,\n"
        ",rain,2024-01-04,4,mm,\n"
        "A,rain,2024-01-05,5,5,mm,late\n"
        'A,rain,2024-01-06,6,mm,"never closed\n'
        "A,rain,2024-01-07,7,mm\n"
        "A,rain,2024-01-08,trace,mm,\n"
    )
    assert get_causes_by_row(result) == {
        5: "'2024-01-32' is not a time like 2024-01-31 or 2024-01-31 13:00+01:00",
        6: "'furlong' is not a known unit of rainfall, such as mm",
        7: "the station is empty",
        8: "the row has 7 cells but the header has 6",
        9: "a quotation mark is out of place",
        11: "'trace' is not a number",
    }
    assert (result.row_count, result.rejected_count) == (8, 5)
    assert result.unused_columns == ["comment"]
    [record] = result.records
    np.testing.assert_equal(record.values, [1, 7, np.nan])
    assert record.is_malformed.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("time,value\n2024-01-01,174.3", {"variable": "stage", "unit": "cm"}),
        ("time,value [cm]\n2024-01-01,174.3", {"variable": "stage", "unit": "ft"}),
        ("time,value\n,cm\n2024-01-01,174.3", {"variable": "stage"}),
        ("date,water_level_cm\n2024-01-01,174.3", {}),
        ("time,variable,value\n2024-01-01,Water level (cm),174.3", {}),
        ("time,variable,value,unit\n2024-01-01,stage,174.3,CM", {"variable": "rain"}),
    ],
)
def test_variable_and_unit_in_file_override_options(parse_content, table, options):
    result = parse_content(table, station="A", **options)
    assert list_rows(result) == [("A", "water_level", "2024-01-01T00:00", 1.743)]
    assert result.records[0].unit.lower() == "cm"


def test_empty_or_inconsistent_unit_rejects_row(parse_content):
    result = parse_content(
        "variable,time,value,unit\n"
        "stage,2024-01-01,120,cm\nstage,2024-01-02,1.3,m\nstage,2024-01-03,140,\n"
        "Nitrate,2024-01-01,2,mg/l\nNitrate,2024-01-02,2000,ug/l\n",
        station="A",
    )
    assert [
        (record.key.variable, record.values.tolist(), record.unit) for record in result.records
    ] == [
        ("Nitrate", [2], "mg/l"),
        ("water_level", [1.2, 1.3], "cm, m"),
    ]
    assert list(get_causes_by_row(result)) == [4, 6]


def test_problem_list_is_truncated_but_count_is_complete(parse_content):
    result = parse_content(STANDARD_CSV + "A,rain,never,1\n" * 3000)
    assert (result.rejected_count, len(result.problems)) == (3000, 1000)


@settings(
    max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(st.tuples(st.integers(0, len(STANDARD_CSV)), st.text(',;"\n\0 -.:/1eZ(ü', max_size=3)))
)
def test_corrupted_file_raises_error_or_accounts_for_every_row(parse_content, edits):
    content = STANDARD_CSV
    for index, replacement in edits:
        content = content[:index] + replacement + content[index + 1 :]
    try:
        result = parse_content(content)
    except FormatError:
        return
    assert (
        sum(len(record.times) for record in result.records) + result.rejected_count
        == result.row_count
    )


@pytest.mark.parametrize("block_characters", [1000, 4000])
def test_blocks_with_different_dictionary_sizes_concatenate(
    parse_content, monkeypatch, block_characters
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    result = parse_content(
        HEADER + "".join(f"{index},rain,2024-01-01,{index}\n" for index in range(250))
    )
    assert [float(record.key.station) - record.values[0] for record in result.records] == [0] * 250
