"""Scores of the cases that have reviewed history, from the end of that history on."""

import json
from pathlib import Path

from analytics.evaluation.report import ReportTable
from benchmarks.cases import COLUMN_NAMES, measure_case


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    rows = []
    for history_path in sorted(data_directory.glob("cases/*/history.csv.gz")):
        split = json.loads(history_path.with_name("case.json").read_text())["split"]
        rows.append(measure_case(history_path.parent, "--history", history_path, score_from=split))
    return [ReportTable("With reviewed history", COLUMN_NAMES, rows)]
