"""`qcportal check --history`."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from qcportal.cli import history_files, input_files
from qcportal.cli.app import app
from stations.formats.options import ParseOptions

HEADER = "station,variable,time,value"


def run_check(directory, arguments):
    with contextlib.chdir(directory):
        return CliRunner().invoke(app, f"check {arguments}", catch_exceptions=False)


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "new.csv").write_text(
        f"{HEADER}\nA,stage,2024-01-01T03:00Z,8\nA,stage,2024-01-01T04:00Z,4\n"
    )
    (tmp_path / "old.csv").write_text(
        f"{HEADER},corrected\nA,stage,2024-01-01T01:00Z,1,1\nA,stage,2024-01-01T02:00Z,9,\n"
        "A,stage,2024-01-01T03:00Z,8,3\n"
    )
    (tmp_path / "local.csv").write_text(f"{HEADER},corrected\nA,stage,2024-01-01 01:00,1,1\n")
    (tmp_path / "flow.csv").write_text(f"{HEADER},corrected\nA,discharge,2024-01-01T01:00Z,1,1\n")
    return tmp_path


def test_history_labels_only_its_own_rows(directory):
    records, sites = input_files.read_input_files([directory / "new.csv"], ParseOptions())
    network = input_files.build_series_with_sites(records, sites, None)
    history, _ = history_files.read_history_files([directory / "old.csv"], ParseOptions(), records)
    [series] = history_files.merge_history(network, history, {"A": network[0].site})
    np.testing.assert_array_equal(series.values, [1, np.nan, 3, 4])
    np.testing.assert_array_equal(series.replaced_values, [np.nan, 9, 8, np.nan])
    assert series.is_confirmed.tolist() == [True, False, False, False]


def test_history_keeps_the_unit_of_a_variable_with_several_units(directory):
    for path in (directory / "new.csv", directory / "old.csv"):
        path.write_text(path.read_text().replace("stage", "turbidity"))
    result = run_check(directory, "new.csv --history old.csv --out result.csv")
    assert result.exit_code == 0, result.output


def test_history_is_not_in_the_result(directory):
    assert run_check(directory, "new.csv --history old.csv --out result.csv").exit_code == 0
    assert pd.read_csv(directory / "result.csv")["value"].tolist() == [8, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--history local.csv --out result.csv", "give --timezone"),
        ("--history flow.csv --out result.csv", "none of the variables"),
        ("--history old.csv --model model --out result.csv", "--model or --history"),
        ("--history old.csv --out old.csv", "old.csv"),
    ],
)
def test_unusable_history_is_rejected(directory, arguments, message):
    result = run_check(directory, f"new.csv {arguments}")
    assert result.exit_code == 1
    assert message in result.output


def test_saved_model_flags_what_reviewers_rejected(tmp_path):
    """The reviewers reject every smooth low water, which passes without their history."""
    rows = np.arange(3000)
    values = (2 + np.sin(rows / 17) + np.random.default_rng(0).normal(0, 0.01, 3000)).round(2)
    times = pd.date_range("2024-01-01", periods=3000, freq="h", tz="UTC")
    table = pd.DataFrame({"station": "A", "variable": "stage", "time": times, "value": values})
    is_fault = table["value"] < 1.2
    table.to_csv(tmp_path / "all.csv", index=False)
    history = table.assign(corrected=table["value"].mask(is_fault))[:2000]
    history.to_csv(tmp_path / "old.csv", index=False)

    output = run_check(tmp_path, "all.csv --history old.csv --out a.csv --save-model model").output
    assert "History of water level: learning from" in output
    run_check(tmp_path, "all.csv --model model --out b.csv")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    run_check(tmp_path, "all.csv --model model --live-from 2024-03-24 --out live.csv")
    for name in ("a.csv", "live.csv"):
        result = pd.read_csv(tmp_path / name)[2000:]
        is_flagged = result["flag"].isin([3, 4])
        assert (is_flagged == is_fault[2000:]).mean() > 0.95
        assert result["suggested"][is_flagged].notna().all()
