"""`qcportal read`, on a table with a malformed value and an invalid time."""

import pytest
from typer.testing import CliRunner

from qcportal.cli.app import app

CSV_CONTENT = "Zeit;Date;Value\na;01/02/2024 12:00;174,3\nb;02/02/2024 12:00;[red]ice\nc;later;1\n"
OPTIONS = "--station 007 --variable stage --unit cm --timezone +01:00 --dayfirst"


@pytest.fixture
def run_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gauge.csv").write_text(CSV_CONTENT)
    return lambda arguments: CliRunner().invoke(app, f"read {arguments}", catch_exceptions=False)


def test_read_prints_summary_and_writes_canonical_values(run_read, tmp_path):
    result = run_read(f"gauge.csv {OPTIONS} --out values.csv")
    assert result.exit_code == 0
    assert "gauge.csv: 3 rows of 1 series, 1 value malformed, 1 row rejected" in result.stdout
    assert "gauge.csv, row 3: '[red]ice' is not a number" in result.stdout
    assert "Columns not used: Zeit" in result.stdout
    assert "m (from cm)" in result.stdout
    assert (tmp_path / "values.csv").read_text().splitlines() == [
        "station,variable,time,value",
        "007,water_level,2024-02-01T11:00:00Z,1.743",
        "007,water_level,2024-02-02T11:00:00Z,",
    ]


def test_read_maps_columns_and_writes_provider_flags(run_read, tmp_path):
    result = run_read(
        f"gauge.csv {OPTIONS} --column Zeit=flag --column 'Value=flow (l/s)' --flags --out v.csv"
    )
    assert "The provider's flags: 'a' 1, 'b' 1" in result.stdout
    assert "007,discharge,2024-02-01T11:00:00Z,0.1743,a" in (tmp_path / "v.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gauge.csv", "give --variable"),
        ("absent.csv", "absent.csv: No such file"),
        (f"gauge.csv {OPTIONS} --unit furlong", "row 1: 'furlong' is not a known unit"),
        (f"gauge.csv {OPTIONS} --timezone Mars", "'Mars' is not a time zone"),
        (f"gauge.csv {OPTIONS} --out ./gauge.csv", "is also an input"),
    ],
)
def test_invalid_input_fails_with_message_and_changes_no_file(
    run_read, tmp_path, arguments, message
):
    result = run_read(arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [CSV_CONTENT]
