"""Each feature through each interface, on a small and a large simulated river and coast.

`peers` and `cases` time real records; `portal`, `dashboard` and `scale` test the limits.
"""

import csv
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from analytics.evaluation.report import ReportTable
from analytics.simulation.datasets.rivers import simulate_rivers
from benchmarks._portal_timing import BenchmarkPortal, Timing
from benchmarks.harness import ResourceUsage, measure_process
from stations.formats.export.result_tables import build_values_table
from stations.formats.records import TimeBasis
from stations.formats.writers import WRITERS

DAYS_BY_SIZE = {"small": 8, "large": 950}  # days of 11 series, every 15 minutes
SAMPLING_INTERVAL = np.timedelta64(15, "m")
SEED = 7  # differs from the seeds of the tests and the demo
MAX_EVALUATED_VALUES = 100_000  # `evaluate` fits twice, so it is not timed on larger inputs


def run_benchmark(
    data_directory: Path, sizes: Mapping[str, int] = DAYS_BY_SIZE
) -> list[ReportTable]:
    usages_by_operation: dict[tuple[str, str], dict[str, ResourceUsage]] = defaultdict(dict)
    counts, now = {}, np.datetime64("now", "h")
    environment = {name: text for name, text in os.environ.items() if not _is_site_variable(name)}
    with TemporaryDirectory(prefix="qcportal-") as name:
        directory = Path(name)
        with patch.dict(
            os.environ, environment | {"QCPORTAL_HOME": str(directory / "site")}, clear=True
        ):
            for size, days in sizes.items():
                counts[size] = _write_network(directory / size, now, days)
                for *operation, usage in _measure_commands(directory / size, counts[size]):
                    usages_by_operation[*operation][size] = usage
            with BenchmarkPortal(directory / "site") as site:
                startup_rows = [
                    _build_startup_row("`qcportal --help`", _measure_command("--help"), 0.3)
                ]
                small = directory / min(sizes, key=sizes.get) / "values.csv"
                startup_rows.append(
                    _build_startup_row(
                        "`qcportal read` of a small file", _measure_command("read", small), 1.5
                    )
                )
                startup_rows.append(
                    _build_startup_row(
                        "A second `qcportal serve`, until /healthz", site.measure_restart(), 10
                    )
                )
                for size in sizes:
                    for *operation, usage in site.measure_features(
                        directory / size, now + SAMPLING_INTERVAL
                    ):
                        usages_by_operation[*operation][size] = usage
            with BenchmarkPortal(directory / "demo") as site:
                startup_rows.append(
                    _build_startup_row(
                        "`qcportal demo`, until its first episodes", site.measure_demo_startup(), 60
                    )
                )
    column_names = [f"{counts[size]:,} values: {unit}" for size in sizes for unit in ("s", "GB")]
    rows = [
        [*operation, *(cell for size in sizes for cell in _format_usage_cells(usages.get(size)))]
        for operation, usages in sorted(usages_by_operation.items(), key=lambda item: item[0][0])
    ]
    return [
        ReportTable("Starting", ["Work", "s", "GB", "Target, s"], startup_rows),
        ReportTable("Each feature (simulated values)", ["Interface", "Work", *column_names], rows),
    ]


def _is_site_variable(variable: str) -> bool:
    return variable.startswith("QCPORTAL_") or variable in ("DATABASE_URL", "BROKER_URL")


def _write_network(directory: Path, end: np.datetime64, days: int) -> int:
    """Write a simulated network's values and station list, and return the value count."""
    network = simulate_rivers(end, days, SAMPLING_INTERVAL, SEED).series
    directory.mkdir()
    with (directory / "values.csv").open("wb") as file:
        file.writelines(
            WRITERS["csv"](build_values_table(series, TimeBasis.UTC) for series in network)
        )
    sites = {series.key.station: series.site for series in network}
    with (directory / "stations.csv").open("w", newline="") as file:
        station_rows = ([code, site.latitude, site.longitude] for code, site in sites.items())
        csv.writer(file).writerows([["station", "latitude", "longitude"], *station_rows])
    return sum(len(series.times) for series in network)


def _measure_commands(directory: Path, value_count: int) -> Iterator[Timing]:
    files = [directory / "values.csv", "--stations", directory / "stations.csv"]
    check_arguments, model_arguments = (
        ["check", *files, "--out", directory / "result.csv"],
        ["--model", directory],
    )
    commands = {
        "read": ["read", files[0]],
        "fit, also for live mode, and check": [*check_arguments, "--save-model", directory],
        "check with a saved model": [*check_arguments, *model_arguments],
        "the same, with a report": [
            *check_arguments,
            *model_arguments,
            "--report",
            directory / "report.html",
        ],
    }
    if value_count <= MAX_EVALUATED_VALUES:
        commands["evaluate"] = ["evaluate", *files]
    for operation, arguments in commands.items():
        yield "command line", operation, measure_process("-m", "qcportal", *arguments)


def _measure_command(*arguments: object) -> ResourceUsage:
    """Return the median resource usage of five runs."""
    return sorted(measure_process("-m", "qcportal", *arguments) for _ in range(5))[2]


def _build_startup_row(operation: str, usage: ResourceUsage, target_seconds: float) -> list[str]:
    return [operation, *_format_usage_cells(usage), f"{target_seconds:g}"]


def _format_usage_cells(usage: ResourceUsage | None) -> list[str]:
    return [f"{usage.wall_seconds:.2f}", f"{usage.peak_memory_gb:.2f}"] if usage else ["", ""]
