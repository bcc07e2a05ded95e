"""Tests for archives, workbooks, previews and the table of rejected rows."""

import gzip

import pytest

from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.preview import preview_file
from stations.formats.rejected_rows import read_rejected_rows

TABLE = "station,date,rainfall\n{},2024-01-13,2\n"
SHEET = {"B3": "date", "C3": "Stage (cm)", "B4": (45304.5,), "C4": 1.234, "B6": "=soon", "C6": 2}


def test_archive_reads_all_tables_and_reports_skipped_files(
    parse_content, build_zip, summarise_records
):
    files = {"a.csv": TABLE.format("A"), "../b/b.csv.gz": gzip.compress(TABLE.format("B").encode())}
    result = parse_content(
        build_zip(files | {"about.txt": "Id;From;To\n1;2;3\n", "__MACOSX/._a": "\0"})
    )
    assert list(summarise_records(result)) == ["A rainfall", "B rainfall"]
    assert result.notes[-1].endswith("are not read: about.txt")


def test_ambiguous_member_fails_whole_archive(parse_content, build_zip):
    ambiguous_table = TABLE.format("B").replace("2024-01-13", "01/02/2024")
    with pytest.raises(FormatError, match=r"b\.csv, row 2: .*--dayfirst"):
        parse_content(build_zip({"a.csv": TABLE.format("A"), "b.csv": ambiguous_table}))


@pytest.mark.parametrize("name", ["a.csv", "[Content_Types].xml"])
def test_zip_with_excessive_compression_ratio_raises_error(parse_content, build_zip, name):
    with pytest.raises(FormatError, match="over 300 times its size"):
        parse_content(build_zip({name: b"\n" * 5_000_000}))


def test_only_sheet_with_table_is_read_with_sheet_row_numbers(
    parse_content, build_workbook, summarise_records
):
    result = parse_content(
        build_workbook(Notes={"A1": "Read me"}, Empty={}, Data=SHEET), decimal=","
    )
    assert summarise_records(result) == {"data water_level": ("2024-01-13T12:00", [0.01234])}
    assert [problem.row_number for problem in result.problems] == [6]


def test_several_table_sheets_require_sheet_option(parse_content, write_file, build_workbook):
    content = build_workbook(Raw=SHEET, Final=SHEET | {"C4": 200})
    preview = preview_file(write_file(content))
    assert (preview.required_option, preview.sheets) == ("sheet", ["Raw", "Final"])
    assert parse_content(content, sheet="final").records[0].values.tolist() == [2]
    with pytest.raises(FormatError, match="no sheet is 'Old': give --sheet, of 'Raw', 'Final'"):
        parse_content(content, sheet="Old")


def test_oversized_sheet_hits_memory_limit(parse_content, build_workbook):
    with pytest.raises(FormatError, match="over 1 GB of memory"):
        parse_content(build_workbook(Data={"A1": 1, "XFD1048576": 2}))


def test_preview_lists_columns_when_parsing_fails(write_file):
    path = write_file("Wann,W,Note\n2024-01-13 10:00,174,dry\n")
    preview = preview_file(path)
    assert [(column.key, column.mapping.role, column.samples[0]) for column in preview.columns] == [
        ("Wann", "date", "2024-01-13 10:00"),
        ("W", "ignore", "174"),
        ("Note", "ignore", "dry"),
    ]
    assert (preview.required_option, preview.records) == ("variable", [])
    preview = preview_file(path, ParseOptions(variable="stage", unit="cm"))
    assert (preview.error, preview.required_option, preview.records[0].values[0]) == (
        "",
        "timezone",
        1.74,
    )


def test_preview_reads_only_first_block(write_file, monkeypatch):
    monkeypatch.setattr("stations.formats.containers.text.BLOCK_CHARACTERS", 100)
    preview = preview_file(write_file(TABLE.format("A") + "A,2024-01-14,3\n" * 100))
    assert preview.is_partial
    assert len(preview.records[0].times) < 10


def test_rejected_rows_include_their_source_text(write_file, build_zip, build_workbook):
    content = build_zip(
        {"a.csv": TABLE.format("A") + "A,never,1\n" * 1500, "b.xlsx": build_workbook(D=SHEET)}
    )
    rows = read_rejected_rows(write_file(content, "both.zip")).to_pylist()
    assert len(rows) == 1501
    assert [(row["file"], row["row"], row["text"].strip(",")) for row in rows[-2:]] == [
        ("a.csv", 1502, "A,never,1"),
        ("b.xlsx", 6, "=soon,2"),
    ]
    assert rows[0]["cause"].startswith("'never' is not a time")
