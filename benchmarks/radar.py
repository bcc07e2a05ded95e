"""Radar grids: an ablation of the method, and the cost of a large simulated grid."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import netCDF4
import numpy as np
import pandas as pd

from analytics import pipeline
from analytics.core.arrays import Mask
from analytics.core.channels import CURRENT_COMPONENTS, EASTWARD_CURRENT, GDOP
from analytics.core.progress import ignore_progress
from analytics.core.series import Key
from analytics.currents import training
from analytics.currents.bilstm import BiLstm
from analytics.currents.grid import Grid, parse_cell_coordinates
from analytics.currents.grid_state import GridState
from analytics.currents.lattice import Lattice
from analytics.currents.rules import GridScales
from analytics.evaluation.report import ReportTable
from analytics.partitioned_pipeline import PartitionedModel
from analytics.simulation.datasets.currents import simulate_currents
from benchmarks import cases
from benchmarks.harness import format_metric, measure_process
from qcportal.cli.commands.check import MODEL_FILENAME
from stations.formats.readers import parse_file

ROWS, COLUMNS, HOURS = 50, 100, 90 * 24


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    with TemporaryDirectory() as directory:
        large = _measure_large_grid(Path(directory))
    case = data_directory / "cases/radar-monterey"
    scores = ReportTable(
        "radar-monterey, with default settings", cases.COLUMN_NAMES, [cases.measure_case(case)]
    )
    return [scores, _run_ablation(case), large]


def _run_ablation(case: Path) -> ReportTable:
    series = [record.to_series() for record in parse_file(case / "currents.nc").records]
    grid, rng = Grid.from_series(series, 0), np.random.default_rng(0)
    maps = grid.build_maps(Lattice.from_coordinates(parse_cell_coordinates(grid.cells)))
    change_scale = GridScales.from_maps(maps).change_scale
    clean_maps = training.clean_training_maps(maps, change_scale, rng, ignore_progress)
    baseline_bilstm = BiLstm.fit(
        clean_maps.values, change_scale, rng, is_live=False, inject_anomalies=False
    )
    estimators = training.fit_grid_estimators(clean_maps, change_scale, rng, is_live=False)
    residuals_by_method = {
        "Bi-LSTM": maps.values - baseline_bilstm.predict_field(maps.values, 0),
        "with injection": maps.values - estimators.bilstm.predict_field(maps.values, 0),
        "with injection and iteration": maps.values - estimators.bilstm.predict_field(maps.values),
        "surrounding cells and steps": GridState.from_maps(maps, estimators).residuals,
    }
    kinds, is_present = _read_fault_kinds(case, grid), np.isfinite(maps.values[:, :-1])
    rows = []
    for name, residuals in residuals_by_method.items():
        magnitudes = np.abs(residuals[:, :-1])
        best_threshold = max(
            np.arange(0.05, 0.6, 0.01),
            key=lambda threshold: _compute_f1(magnitudes > threshold, kinds != ""),
        )
        rows.append(
            [
                name,
                f"{best_threshold:.2f} m/s",
                *_format_metrics(
                    magnitudes > best_threshold, np.isfinite(magnitudes)[is_present], kinds
                ),
            ]
        )
    result = pipeline.assess_window(pipeline.fit_model(series), series)
    flags = np.column_stack(
        [result[Key(grid.station, EASTWARD_CURRENT, cell)].flag for cell in grid.cells]
    )
    rows.append(
        [
            "the classifier",
            "none",
            *_format_metrics(np.isin(flags, (3, 4)), flags[is_present] != 2, kinds),
        ]
    )
    column_names = ["residual of", "best threshold", "point F1", "vectors assessed"]
    return ReportTable(
        "What each part adds", [*column_names, "spikes found", "runs", "patches"], rows
    )


def _read_fault_kinds(case: Path, grid: Grid) -> np.ndarray:
    """Return the kind of injected fault by step and cell, or "" where there is none."""
    cells = pd.read_csv(case / "cells.csv").set_index("station")
    distances = np.abs(cells.to_numpy()[:, None] - parse_cell_coordinates(grid.cells)).sum(axis=2)
    column_by_station = dict(zip(cells.index, distances.argmin(axis=1), strict=True))
    faults = pd.read_csv(case / "truth.csv.gz").query("kind != 'gap'")
    times = pd.to_datetime(faults["time"], utc=True).dt.tz_localize(None).to_numpy(grid.times.dtype)
    kinds = np.full((len(grid.times), len(grid.cells)), "", object)
    kinds[np.searchsorted(grid.times, times), faults["station"].map(column_by_station)] = faults[
        "kind"
    ]
    return kinds


def _compute_f1(is_flagged: Mask, is_faulty: Mask) -> float:
    return float(2 * (is_flagged & is_faulty).sum() / (is_flagged.sum() + is_faulty.sum()))


def _format_metrics(is_flagged: Mask, is_assessed: Mask, kinds: np.ndarray) -> list[str]:
    recalls = (
        is_flagged[np.isin(kinds, kind_group)].mean()
        for kind_group in (["single"], ["pair", "long"], ["patch"])
    )
    return [
        format_metric(_compute_f1(is_flagged, kinds != "")),
        f"{is_assessed.mean():.1%}",
        *(f"{recall:.0%}" for recall in recalls),
    ]


def _measure_large_grid(directory: Path) -> ReportTable:
    season, week, model = directory / "season.nc", directory / "week.nc", directory / "model"
    for file, hours, seed in ((season, HOURS, 1), (week, 7 * 24, 2)):
        measure_process("-m", "benchmarks.radar", file, hours, seed)
    check_arguments = ("-m", "qcportal", "check", "--out", directory / "result.parquet")
    measure_process(*check_arguments, week, "--save-model", model)
    usage = measure_process(*check_arguments, season, "--model", model)

    [fitted] = PartitionedModel.from_bytes((model / MODEL_FILENAME).read_bytes()).models
    series = [record.to_series() for record in parse_file(week).records]
    keys, newest, seconds = (
        {cell_series.key for cell_series in series},
        max(cell_series.times[-1] for cell_series in series),
        [],
    )
    for _ in range(3):  # the median excludes the warm-up, as in a running worker
        start = time.perf_counter()
        pipeline.assess_live_window(fitted, series, newest, keys)
        seconds.append(time.perf_counter() - start)
    rows = [
        [
            "90 days, file to file",
            format_metric(usage.wall_seconds, 0),
            format_metric(usage.peak_memory_gb, 1),
        ],
        ["one new hour, in memory", format_metric(float(np.median(seconds)), 1), ""],
    ]
    return ReportTable(
        "A simulated grid of 5,000 cells, with a fitted model", ["", "s", "GB"], rows
    )


def _write_simulated_grid(path: str, hours: int, seed: int) -> None:
    network = simulate_currents(ROWS, COLUMNS, hours, seed)
    grid = Grid.from_series(network.series, 0)
    coordinates = parse_cell_coordinates(grid.cells)
    with netCDF4.Dataset(path, "w") as file:
        file.platform_code = grid.station
        file.createDimension("time", hours)
        file.createDimension("cell", len(coordinates))
        file.createVariable("time", "i8", "time").units = "seconds since 1970-01-01"
        file["time"][:] = grid.times.astype("M8[s]").astype(int)
        for name, degrees in zip(("latitude", "longitude"), coordinates.T, strict=True):
            file.createVariable(name, "f8", "cell")[:] = degrees
        for name in (*CURRENT_COMPONENTS, GDOP):
            variable = file.createVariable(name, "f4", ("time", "cell"))
            variable.units = "1" if name == GDOP else "m/s"
            variable[:] = grid.build_variable_array(name)[:, :-1]


if __name__ == "__main__":
    _write_simulated_grid(sys.argv[1], *map(int, sys.argv[2:]))
