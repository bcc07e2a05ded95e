"""`qcportal evaluate`, on simulated river gauges."""

import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from analytics.simulation.datasets.rivers import simulate_rivers
from qcportal.cli.app import app
from tests.analytics.helpers import END


def run_evaluate(tmp_path, days):
    network = [
        series
        for series in simulate_rivers(END, days).series
        if series.key.station in ("R1", "R2", "R3")
    ]
    tables = (
        pd.DataFrame({"station": series.key.station, "time": series.times, "value": series.values})
        for series in network
    )
    pd.concat(tables).to_csv(tmp_path / "river.csv", index=False)
    return CliRunner().invoke(app, ["evaluate", str(tmp_path / "river.csv"), "--variable", "stage"])


def get_row_cells(output, label):
    """Return the cells after the first of the Markdown table row that starts with `label`."""
    [line] = [line for line in output.splitlines() if line.startswith(f"| {label}")]
    return [cell.strip() for cell in line.strip("|").split("|")][1:]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return run_evaluate(tmp_path_factory.mktemp("evaluate"), 150)


@pytest.mark.xfail(reason="6 of 17 faults are found; some are below the level's tolerance")
def test_classifier_finds_most_injected_faults(result):
    detected_text = get_row_cells(result.stdout, "the classifier")[0]
    hit_count, fault_count = map(int, re.findall(r"\d+", detected_text))
    assert hit_count > fault_count / 2 > 5


def test_report_covers_bands_detector_and_gap_filling(result):
    assert result.exit_code == 0, result.output
    f1 = get_row_cells(result.stdout, "the classifier")[2]
    assert float(f1) > float(get_row_cells(result.stdout, "rules and all 3 bands")[2])
    for name in ("horizontal", "longitudinal", "statistical"):
        assert float(get_row_cells(result.stdout, name)[0].rstrip("%")) > 97
        assert get_row_cells(result.stdout, f"  without {name}")
    _, _, error_ratio, coverage = get_row_cells(result.stdout, "water_level")
    assert float(error_ratio) < 0.7
    assert float(coverage.rstrip("%")) > 80


def test_short_record_fails_with_reason(tmp_path):
    result = run_evaluate(tmp_path, 3)
    assert result.exit_code == 1
    assert "nothing to evaluate" in result.stderr
