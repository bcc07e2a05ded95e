"""Compatibility of the current code with the model files that each release saved."""

import struct
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from analytics.model import NetworkModel
from analytics.partitioned_pipeline import PartitionedModel
from tests.portal import Portal

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/saved-model"))
assert RELEASES

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def read_site_models(release):
    """Return the model files in the backup's binary COPY, where a length precedes each value."""
    with zipfile.ZipFile(release / "site.zip") as archive:
        table = archive.read("stations_fittedmodel")
    files = []
    start = 0
    while (start := table.find(b"qcportal model ", start)) > 0:
        (length,) = struct.unpack_from(">i", table, start - 4)
        files.append(table[start : start + length])
        start += length
    return files


def test_check_with_saved_model_reproduces_release_results(release, tmp_path):
    directory, output_path = release / "saved-model", tmp_path / "result.parquet"
    options = ["--model", directory / "model", "--out", output_path]
    process = Portal(tmp_path / "home").run_command(
        "check", directory / "observations.csv.gz", *options
    )
    assert process.returncode == 0, process.stderr
    actual, expected = pd.read_parquet(output_path), pd.read_parquet(directory / "result.parquet")
    assert {1, 3, 4, 9} <= set(expected.flag)
    columns = ["time", "station", "flag", "level", "kind", "suggested", "lower", "upper"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=1e-3)


def test_models_of_every_family_migrate(release):
    models = [NetworkModel.from_bytes(data) for data in read_site_models(release)]
    fits = {
        name for model in models for fits in model.continuous.band_weights.values() for name in fits
    }
    assert fits >= {"horizontal", "longitudinal", "statistical", "transformer", "wavix"}
    assert any(model.rainfall and model.rainfall.delayed_detector for model in models)
    assert any(grid.delayed_detector for model in models for grid in model.grids.values())
    assert any(model.wave_classifiers for model in models)


def test_migrated_models_round_trip_in_the_current_format(release):
    files = [(NetworkModel, data) for data in read_site_models(release)]
    files.append((PartitionedModel, (release / "saved-model/model/model.qcportal").read_bytes()))
    for model_type, data in files:
        migrated = model_type.from_bytes(data).to_bytes()
        assert model_type.from_bytes(migrated).to_bytes() == migrated
