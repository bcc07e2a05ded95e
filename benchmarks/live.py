"""Scores in live mode, fitted on the data before a date and scored from that date on."""

from pathlib import Path

from analytics.evaluation.report import ReportTable
from benchmarks.cases import COLUMN_NAMES, measure_case

LIVE_STARTS = {"river-rhine": "2018-01-01", "tide-salish": "2012-09-01"}


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    rows = [
        measure_case(data_directory / "cases" / name, "--live-from", start, score_from=start)
        for name, start in LIVE_STARTS.items()
    ]
    return [ReportTable("Live mode", COLUMN_NAMES, rows)]
