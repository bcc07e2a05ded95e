"""The refit gate: it should accept equivalent models and reject those of corrupted data."""

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from analytics.core.series import Series
from analytics.evaluation import model_comparison
from analytics.evaluation.report import ReportTable
from analytics.model import NetworkModel
from analytics.numerics.sampling import create_seeded_rng
from analytics.pipeline import fit_model
from qcportal.cli import input_files
from stations.formats.options import ParseOptions

HISTORY_DAYS_BY_CASE = {  # counted back from the end of each case
    "river-rhine": 250,
    "tide-salish": 200,
    "rain-ireland": 1200,
    "radar-monterey": 6,
}


def _shift_clocks(history: list[Series]) -> list[Series]:
    shifts = create_seeded_rng("clocks").integers(10**6, size=len(history))
    return [
        replace(series, values=np.roll(series.values, shift))
        for series, shift in zip(history, shifts, strict=True)
    ]


def _swap_random_values(history: list[Series]) -> list[Series]:
    def swap_values(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.where(rng.random(len(values)) < 0.3, rng.permutation(values), values)

    return [
        replace(series, values=swap_values(series.values, create_seeded_rng(series.key)))
        for series in history
    ]


def _convert_one_station_to_feet(history: list[Series]) -> list[Series]:
    station = max(history, key=lambda series: len(series.times)).key.station
    return [
        replace(series, values=series.values / 0.3048) if series.key.station == station else series
        for series in history
    ]


CORRUPTIONS: dict[str, Callable[[list[Series]], list[Series]]] = {
    "shifted clocks": _shift_clocks,
    "30% of values swapped": _swap_random_values,
    "one station 3.28 times too high": _convert_one_station_to_feet,
}


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    rows = [
        _build_row(name, _load_history(data_directory / "cases" / name, days))
        for name, days in HISTORY_DAYS_BY_CASE.items()
    ]
    title = (
        "New models against the old: the loss as a fraction of the tolerance; over 1 is rejected"
    )
    return [
        ReportTable(
            title, ["Case", "Equal models passed", "their largest loss", *CORRUPTIONS], rows
        )
    ]


def _load_history(case: Path, days: int) -> list[Series]:
    files = sorted(case.glob("*.nc")) or [case / "observations.csv.gz"]
    network = input_files.build_series_with_sites(
        *input_files.read_input_files(files, ParseOptions()), None
    )
    start = max(series.times[-1] for series in network) - np.timedelta64(days, "D")
    return [
        part for series in network if len((part := series.select_time_range(start, None)).times)
    ]


def _build_row(name: str, history: list[Series]) -> list[str]:
    """Compare, in both directions, models fitted on records that begin 0, 1 and 2% later."""
    start = model_comparison.find_holdout_start(history, min(series.times[0] for series in history))
    assert start
    training_history = [
        part for series in history if len((part := series.select_time_range(None, start)).times)
    ]
    equivalent_models = [
        fit_model(
            [
                series.select_rows(slice(len(series.times) * percent // 100, None))
                for series in training_history
            ]
        )
        for percent in range(3)
    ]

    def compute_loss(old: NetworkModel, new: NetworkModel) -> float:
        return model_comparison.compare_models(old, new, history, start).loss

    losses = np.array([compute_loss(*pair) for pair in permutations(equivalent_models, 2)])
    corrupted_losses = (
        f"{compute_loss(equivalent_models[0], fit_model(corrupt(training_history))):.1f}"
        for corrupt in CORRUPTIONS.values()
    )
    return [
        name,
        f"{np.sum(losses <= 1)} of {len(losses)}",
        f"{losses.max():.2f}",
        *corrupted_losses,
    ]
