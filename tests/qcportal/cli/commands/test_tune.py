"""`qcportal tune`, on a simulated buoy."""

import contextlib

import numpy as np
import pytest
from typer.testing import CliRunner

from analytics.core.settings import Settings
from analytics.simulation.datasets.buoys import simulate_buoys
from qcportal.cli.app import app
from stations.formats.export.result_tables import build_values_table
from stations.formats.export.tabular import stream_csv
from stations.formats.records import TimeBasis


@pytest.fixture
def run_tune(tmp_path):
    pressure = simulate_buoys(np.datetime64("2024-05-01T00"), days=10).series[0]
    (tmp_path / "buoy.csv").write_bytes(
        b"".join(stream_csv([build_values_table(pressure, TimeBasis.UTC)]))
    )
    (tmp_path / "river.csv").write_text("station,variable,time,value\nA,stage,2024-04-01,1\n")
    (tmp_path / "initial.json").write_text('{"relatives": 2}')
    with contextlib.chdir(tmp_path):
        yield lambda arguments: CliRunner().invoke(app, f"tune {arguments}", catch_exceptions=False)


def test_tuned_hyperparameters_are_merged_into_initial_settings(run_tune, tmp_path):
    result = run_tune("buoy.csv --settings initial.json --trials 1 --out tuned.json")
    assert result.exit_code == 0, result.output
    tuned_settings = Settings.model_validate_json((tmp_path / "tuned.json").read_text())
    assert (tuned_settings.relatives, list(tuned_settings.buoys.nets)) == (2, ["air_pressure"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("river.csv --out tuned.json", "no weather series"), ("buoy.csv --out buoy.csv", ".json")],
)
def test_invalid_input_fails_with_message_and_writes_nothing(
    run_tune, tmp_path, arguments, message
):
    original_files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    result = run_tune(arguments)
    assert result.exit_code != 0
    assert message in result.output
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == original_files
