"""`qcportal check`, on simulated tide gauges."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from analytics.simulation.datasets.rivers import simulate_rivers
from qcportal.cli.app import app
from stations.formats.export.result_tables import build_values_table
from stations.formats.export.tabular import stream_csv
from stations.formats.records import TimeBasis

NUMERIC_COLUMNS = ["value", "level", "flag", "probability", "suggested", "lower", "upper"]
COLUMNS = [
    "station",
    "variable",
    "time",
    "value",
    "level",
    "flag",
    "kind",
    "probability",
    "suggested",
    "lower",
    "upper",
]
NETWORK = simulate_rivers(np.datetime64("2024-05-01T00"), days=60)
TIDE_SERIES = [series for series in NETWORK.series if series.key.station.startswith("T")]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("check")
    (directory / "tides.csv").write_bytes(
        b"".join(stream_csv(build_values_table(series, TimeBasis.UTC) for series in TIDE_SERIES))
    )
    (directory / "stations.csv").write_text("station,name\nT1,North Pier\nT2,River Mouth\n")
    (directory / "daily.csv").write_text(
        "station,variable,time,value\n007,stage,2024-04-01,1234.5678\n007,stage,2024-04-02,ice\n"
    )
    (directory / "local.csv").write_text(
        "station,variable,time,value\nL,stage,2024-04-01 12:00,1\n"
    )
    (directory / "damaged").mkdir()
    (directory / "damaged/model.qcportal").write_text("half a model")
    return directory


@pytest.fixture(scope="module")
def run_check(directory):
    def invoke_command(arguments):
        with contextlib.chdir(directory):
            return CliRunner().invoke(app, f"check {arguments}", catch_exceptions=False)

    return invoke_command


@pytest.fixture(scope="module")
def check_result(run_check):
    return run_check("tides.csv --stations stations.csv --out result.csv --save-model model")


@pytest.fixture(scope="module")
def result_table(check_result, directory):
    return pd.read_csv(directory / "result.csv", parse_dates=["time"])


def test_result_preserves_values_and_has_row_for_each_missing_step(result_table):
    assert list(result_table) == COLUMNS
    assert len(result_table) == 3 * 60 * 24
    assert result_table["value"].dropna().tolist() == [
        value for series in TIDE_SERIES for value in series.values
    ]
    gap_rows = result_table[result_table["value"].isna()]
    gap_labels = gap_rows[["level", "flag", "kind"]].drop_duplicates()
    assert gap_labels.to_numpy().tolist() == [[6, 9, "gap"]]
    assert gap_rows["suggested"].between(gap_rows["lower"], gap_rows["upper"]).all()


def test_injected_faults_are_flagged_and_summarised(check_result, result_table):
    flagged = result_table[result_table["flag"].isin([3, 4])]
    for fault in NETWORK.faults:
        if fault.key.station in ("T1", "T2"):
            times = flagged.loc[flagged["station"] == fault.key.station, "time"]
            assert fault.end in times.dt.tz_localize(None).to_numpy()
    assert f"4,290 values: {len(flagged)} flagged" in check_result.stdout
    assert "River Mouth" in check_result.stdout
    assert "not in the list: T3" in check_result.stdout


def test_saved_model_reproduces_result_and_adds_bands(run_check, directory, result_table):
    run_check("tides.csv --model model --out again.parquet --bands")
    repeated_table = pd.read_parquet(directory / "again.parquet")
    np.testing.assert_array_equal(repeated_table[NUMERIC_COLUMNS], result_table[NUMERIC_COLUMNS])
    assert (repeated_table["time"] == result_table["time"]).all()
    lower, upper = repeated_table["network_lower"], repeated_table["network_upper"]
    assert repeated_table["value"].between(lower, upper).mean() > 0.9


@pytest.mark.usefixtures("check_result")
def test_live_results_do_not_depend_on_later_values(run_check, directory, result_table):
    early_rows = result_table[result_table["time"] <= "2024-04-19T14:00Z"].dropna(subset="value")
    early_rows[["station", "variable", "time", "value"]].to_csv(
        directory / "early.csv", index=False
    )
    for name in ("tides", "early"):
        run_check(f"{name}.csv --model model --live-from 2024-04-10 --out {name}.parquet")
    full_table, early_table = (
        pd.read_parquet(directory / f"{name}.parquet") for name in ("tides", "early")
    )
    common_rows = early_table[early_table["time"] >= "2024-04-10T00:00Z"].merge(
        full_table, on=["station", "time"]
    )
    assert len(common_rows) > 600
    assert common_rows["probability_x"].equals(common_rows["probability_y"])


@pytest.mark.usefixtures("check_result")
def test_daily_values_keep_dates_when_mixed_with_hourly_values(run_check, directory):
    output = run_check("tides.csv daily.csv --model model --out both.csv").stdout
    assert "only limits are checked: 007 water_level" in output
    lines = (directory / "both.csv").read_text().splitlines()
    assert lines[1].startswith("007,water_level,2024-04-01,1234.5678,")
    assert lines[2].startswith("007,water_level,2024-04-02,,6,4,malformed,")
    assert lines[3].startswith("T1,water_level,2024-03-02T01:00:00Z,")


def test_single_naive_timestamp_is_not_evaluated_and_stays_naive(run_check, directory):
    run_check("local.csv --out one.csv")
    row = (directory / "one.csv").read_text().splitlines()[1]
    assert row.startswith("L,water_level,2024-04-01T12:00:00,1,0,2,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out result.txt", "must end in one of .csv"),
        ("--out absent/result.csv", "there is no directory absent"),
        ("--out tides.csv", "is also an input"),
        ("--stations stations.csv --out stations.csv", "is also an input"),
        ("--out no.csv --save-model tides.csv", "tides.csv"),
        ("--out no.csv --model absent", "absent holds no model"),
        ("--out no.csv --model damaged", "damaged/model.qcportal: "),
        ("--out no.csv --model a --save-model b", "not both"),
    ],
)
def test_invalid_output_or_model_fails_before_reading_input(run_check, arguments, message):
    result = run_check(f"tides.csv {arguments}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--live-from soon", "'soon' is not a time"),
        ("--live-from 2020-01-01", "nothing to fit on"),
        ("--live-from 2030-01-01", "after the last value"),
        ("local.csv", "give --timezone"),
    ],
)
def test_inconsistent_times_are_rejected(run_check, directory, arguments, message):
    result = run_check(f"tides.csv {arguments} --out no.csv")
    assert (result.exit_code, (directory / "no.csv").exists()) == (1, False)
    assert message in result.stderr
