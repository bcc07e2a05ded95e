"""Commands on series with channels: the cells of a radar grid, and the depths of a chain."""

import contextlib

import onnx
import pandas as pd
import pytest
from typer.testing import CliRunner

from analytics.core.channels import list_coordinate_columns
from analytics.simulation.datasets import currents, thermistor_chain
from qcportal.cli.app import app
from stations.formats.export.result_tables import append_position_columns, build_values_table
from stations.formats.records import TimeBasis
from stations.formats.writers import WRITERS

CHAIN = thermistor_chain.simulate_chain(12, seed=2, depths=(30, 50, 70, 90, 120))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("channels")
    files = {
        "grid.nc": currents.simulate_currents(3, 4, 30).series,
        "chain.csv": CHAIN.series,
        "short.csv": CHAIN.series[:2],
    }
    for name, network in files.items():
        coordinate_columns = list_coordinate_columns(series.key for series in network)
        tables = (
            append_position_columns(
                build_values_table(series, TimeBasis.UTC), series.key.channel, coordinate_columns
            )
            for series in network
        )
        (directory / name).write_bytes(b"".join(WRITERS[name.split(".")[1]](tables)))
    (directory / "strict.json").write_text('{"currents": {"most_gdop": 1.3}}')
    (directory / "misspelt.json").write_text('{"currents": {"top_sped": 1}}')
    return directory


@pytest.fixture(scope="module")
def run_cli(directory):
    def invoke_command(arguments):
        with contextlib.chdir(directory):
            return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return invoke_command


def test_grid_result_has_positions_and_gdop_and_applies_settings(run_cli, directory):
    result = run_cli("check grid.nc --out grid.csv --settings strict.json --report grid.html")
    assert result.exit_code == 0
    rows = pd.read_csv(directory / "grid.csv")
    assert rows.groupby(["variable", "latitude", "longitude"]).size().tolist() == [30] * 24
    assert ((rows["kind"] == "geometry") == (rows["gdop"] > 1.3)).all()
    assert "1 fault (1 geometry)" in result.output
    assert "GDOP of up to 1.4, above the limit of 1.3" in (directory / "grid.html").read_text()


def test_grid_over_size_limit_is_rejected(run_cli, monkeypatch):
    monkeypatch.setattr("analytics.currents.grid.MAX_GRID_VECTORS", 100)
    assert "12 cells and 30 steps" in run_cli("check grid.nc --out x.csv").output


def test_internal_waves_are_detected_without_labels(run_cli, directory):
    assert run_cli("internal-waves chain.csv --out waves.csv --onnx net.onnx").exit_code == 0
    waves = pd.read_csv(directory / "waves.csv")
    assert list(waves) == ["start", "end", "detected_at", "amplitude", "probability"]
    assert waves["amplitude"].tolist() == pytest.approx(
        [wave.amplitude for wave in CHAIN.waves], rel=0.35
    )
    assert waves["detected_at"].between(waves["start"], waves["end"]).all()
    onnx.checker.check_model(directory / "net.onnx", full_check=True)


def test_internal_waves_output_is_header_only_without_waves(run_cli, directory):
    assert run_cli("internal-waves chain.csv --out none.csv --threshold 50").exit_code == 0
    assert (directory / "none.csv").read_text() == "start,end,detected_at,amplitude,probability\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("internal-waves grid.nc --out x.csv", "no chain here"),
        ("internal-waves short.csv --out x.csv", "under 3 depths"),
        ("internal-waves chain.csv --out x.nc", "give a .csv"),
        ("internal-waves chain.csv --out x.csv --onnx chain.csv", "also an input"),
        ("internal-waves chain.csv --out x.csv --threshold 0", "above zero"),
        ("check grid.nc --out x.csv --settings misspelt.json", "currents.top_sped"),
        ("check grid.nc --out x.csv --report x.csv", "another output"),
    ],
)
def test_invalid_arguments_fail_with_message(run_cli, arguments, message):
    result = run_cli(arguments)
    assert result.exit_code == 1
    assert message in result.output
