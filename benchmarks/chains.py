"""Internal-wave detection on simulated ocean chains and on Lake Mendota."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from analytics.core.durations import MINUTE
from analytics.core.progress import ignore_progress
from analytics.evaluation.report import ReportTable
from analytics.internal_waves import detector
from analytics.internal_waves.events import (
    InternalWave,
    detect_waves_by_classifier,
    detect_waves_by_threshold,
)
from analytics.internal_waves.profiles import ChainProfiles
from analytics.simulation.datasets.thermistor_chain import (
    CHAIN_STATION,
    SimulatedWave,
    Stratification,
    simulate_chain,
)
from benchmarks.harness import measure_check_command, measure_process

TRAINING_DAYS, TEST_DAYS = 10, 40
# Test stratifications by seed. The training record has the default one: a thermocline at 75 m, 40 m
# thick, spanning 14 degC.
STRATIFICATIONS = {
    101: Stratification(95, 30, 27, 12, 13),
    102: Stratification(58, 52, 29.5, 16, 7),
    103: Stratification(110, 45, 26, 10, 11),
}


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    return [_score_simulated_chains(), _score_mendota(data_directory / "records/chain-mendota")]


def _score_simulated_chains() -> ReportTable:
    classifier = detector.fit_wave_classifiers(
        simulate_chain(24 * TRAINING_DAYS).series, None, ignore_progress
    )[0][CHAIN_STATION]
    records = [
        simulate_chain(24 * TEST_DAYS, seed, stratification=stratification)
        for seed, stratification in STRATIFICATIONS.items()
    ]
    chains, true_waves = (
        [ChainProfiles.from_series(record.series) for record in records],
        [record.waves for record in records],
    )
    waves_by_method = {"CNN": [detect_waves_by_classifier(classifier, chain) for chain in chains]}
    for degrees in (1, 1.5, 2.5, 5):
        waves_by_method[f"threshold of {degrees} degC"] = [
            detect_waves_by_threshold(chain, degrees) for chain in chains
        ]
    rows = [[name, *_compute_metrics(waves, true_waves)] for name, waves in waves_by_method.items()]
    title = (
        f"{sum(map(len, true_waves))} simulated waves, in three seas unlike the training record's"
    )
    return ReportTable(title, ["method", "recall", "precision", "delay, min"], rows)


def _compute_metrics(
    detected_waves: Sequence[Sequence[InternalWave]], true_waves: Sequence[Sequence[SimulatedWave]]
) -> list[str]:
    """Return recall, precision and mean delay, matching reports to waves one to one."""
    delays = []
    for reports, waves in zip(detected_waves, true_waves, strict=True):
        unmatched = list(reports)
        for wave in waves:
            if hits := [
                report
                for report in unmatched
                if report.start <= wave.end and report.end >= wave.start
            ]:
                unmatched.remove(hits[0])
                delays.append(max((hits[0].detected_at - wave.start) / MINUTE, 0))
    recall, precision = (
        len(delays) / sum(map(len, waves)) for waves in (true_waves, detected_waves)
    )
    return [f"{recall:.2%}", f"{precision:.2%}", f"{np.mean(delays):.2f}"]


def _score_mendota(directory: Path) -> ReportTable:
    with TemporaryDirectory() as output_directory:
        result, events = (
            Path(output_directory, "result.parquet"),
            Path(output_directory, "waves.parquet"),
        )
        measure_check_command(directory, result)
        measure_process("-m", "qcportal", "internal-waves", directory / "chain.nc", "--out", events)
        rows, waves = pd.read_parquet(result).dropna(subset="value"), pd.read_parquet(events)
    is_flagged, minutes = rows["flag"].isin([3, 4]), rows["time"].drop_duplicates()
    is_in_wave = (
        sum(minutes.between(*span) for span in zip(waves["start"], waves["end"], strict=True)) > 0
    )
    packet, fault = ("2009-07-24 15:10Z", "2009-07-24 16:20Z"), "2009-07-25 03:43Z"
    depths = sorted(rows["depth"][is_flagged & (rows["time"] == fault)])
    metrics = {
        "waves reported": f"{len(waves)}",
        "share of the week in them": f"{is_in_wave.mean():.1%}",
        "share of the 24 July packet in them": f"{is_in_wave[minutes.between(*packet)].mean():.0%}",
        "values flagged in that packet": f"{is_flagged[rows['time'].between(*packet)].mean():.2%}",
        "depths flagged at the logger fault of 25 July": ", ".join(
            f"{depth:g}" for depth in depths
        ),
        "that fault lies in a wave": "yes" if is_in_wave[minutes == fault].any() else "no",
        "values flagged in the week": f"{is_flagged.mean():.2%}",
    }
    return ReportTable("Lake Mendota", ["", "result"], [list(pair) for pair in metrics.items()])
