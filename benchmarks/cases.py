"""Scores, time and memory of `qcportal check` on each case."""

from pathlib import Path
from tempfile import TemporaryDirectory

from analytics.evaluation.report import ReportTable
from benchmarks.harness import format_metric, measure_check_command, score_result

METRIC_DIGITS = {
    "episode_f1": 3,
    "point_f1": 3,
    "mean_f1": 3,
    "sound_flagged": 4,
    "extremes_flagged": 3,
    "pieces_per_fault": 2,
    "repair_error": 2,
    "fill_error": 3,
    "coverage": 3,
    "interval_score": 1,
}
COLUMN_NAMES = ["case", *(name.replace("_", " ") for name in METRIC_DIGITS), "s", "GB"]


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    cases = sorted(file.parents[0] for file in data_directory.glob("cases/*/observations.csv.gz"))
    cases += [file.parent for file in data_directory.glob("cases/*/currents.nc")]
    return [
        ReportTable(
            "The cases, with default settings", COLUMN_NAMES, [measure_case(case) for case in cases]
        )
    ]


def measure_case(case: Path, *check_options: object, score_from: str = "") -> list[str]:
    """Return the table row of the case in directory `case`, scored from the date `score_from`."""
    with TemporaryDirectory() as directory:
        result_path = Path(directory, "result.parquet")
        usage = measure_check_command(case, result_path, *check_options)
        metrics = score_result(case, result_path, *(["--from", score_from] if score_from else []))
    cells = (format_metric(metrics.get(name), digits) for name, digits in METRIC_DIGITS.items())
    name = f"{case.name} from {score_from}" if score_from else case.name
    return [
        name,
        *cells,
        format_metric(usage.wall_seconds, 0),
        format_metric(usage.peak_memory_gb, 1),
    ]
