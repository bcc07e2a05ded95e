"""Speed beside ioos_qc and SaQC, on the values of river-rhine and in the same run.

The peers are optional dependencies: pip install -c constraints.txt -e '.[peers]'
"""

import gzip
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from analytics import partitioned_pipeline
from analytics.core.series import Series
from analytics.core.timeline import Timeline
from analytics.core.variables import get_variable
from analytics.evaluation.report import ReportTable
from analytics.partitioned_pipeline import PartitionedModel
from benchmarks.harness import measure_check_command, measure_process
from qcportal.cli import input_files
from qcportal.cli.commands.check import MODEL_FILENAME
from stations.formats.options import ParseOptions

COLUMN_NAMES = [
    "Work",
    "Peer",
    "Peer's s",
    "Our s",
    "Times as fast",
    "Target",
    "The same by CPU time",
]
REPETITIONS = 3
SECONDS_PER_HOUR = 3600

Timer = Callable[[], tuple[float, float]]  # runs an operation and returns wall and CPU seconds


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    case = data_directory / "cases" / "river-rhine"
    with TemporaryDirectory() as name:
        directory, stations = Path(name), case / "stations.csv"
        values = directory / "observations.csv"
        values.write_bytes(gzip.decompress((case / "observations.csv.gz").read_bytes()))
        measure_check_command(case, directory / "fit.parquet", "--save-model", directory)
        model = PartitionedModel.from_bytes((directory / MODEL_FILENAME).read_bytes())
        network = input_files.build_series_with_sites(
            *input_files.read_input_files([values], ParseOptions()), stations
        )
        rows = [
            *_compare_rule_checks(model, network),
            *_compare_full_checks(model, network, values, stations),
        ]
    count = sum(len(series.times) for series in network)
    return [
        ReportTable(
            f"Beside the peers, on {count:,} values; medians of alternating runs",
            COLUMN_NAMES,
            rows,
        )
    ]


def _compare_rule_checks(model: PartitionedModel, network: list[Series]) -> list[list[str]]:
    """Time the threshold checks. Both sides get arrays in memory and fixed thresholds."""
    from ioos_qc import qartod

    times = [series.times.astype("M8[ns]") for series in network]
    timelines, water_level = (
        [Timeline.from_series(series) for series in network],
        get_variable("water_level"),
    )
    baselines = {
        key: baseline
        for group_model in model.models
        for key, baseline in group_model.continuous.baselines.items()
    }

    def run_ioos_qc() -> None:
        for series, series_times in zip(network, times, strict=True):
            qartod.gross_range_test(series.values, fail_span=(-1, 15), suspect_span=(0, 10))
            qartod.spike_test(series.values, suspect_threshold=0.1, fail_threshold=0.3)
            qartod.rate_of_change_test(
                series.values, series_times, threshold=0.3 / SECONDS_PER_HOUR
            )
            qartod.flat_line_test(
                series.values,
                series_times,
                12 * SECONDS_PER_HOUR,
                24 * SECONDS_PER_HOUR,
                tolerance=0.001,
            )

    def run_qcportal(timelines: list[Timeline]) -> None:
        for series, timeline in zip(network, timelines, strict=True):
            baselines[series.key].thresholds.check_timeline(
                timeline, water_level, series.limits, is_live=False
            )

    peer, operation = f"ioos_qc {version('ioos_qc')}", "Range, spike, rate and flat line"
    with_gaps = _make_timer(
        lambda: run_qcportal([Timeline.from_series(series) for series in network])
    )
    return [
        _build_row(
            operation,
            peer,
            _make_timer(run_ioos_qc),
            _make_timer(lambda: run_qcportal(timelines)),
            "10",
            5 * REPETITIONS,
        ),
        _build_row(
            "The same; we also find the missing steps",
            peer,
            _make_timer(run_ioos_qc),
            with_gaps,
            "",
        ),
    ]


def _compare_full_checks(
    model: PartitionedModel, network: list[Series], values_path: Path, stations_path: Path
) -> list[list[str]]:
    """Time whole checks. SaQC runs five tests; qcportal also predicts four bands and suggests
    values.
    """
    from benchmarks import _saqc

    peer, levels, output_path = (
        f"SaQC {version('saqc')}",
        _saqc.read_water_levels(values_path),
        values_path.with_name("out.csv"),
    )
    peer_process = _make_process_timer(_saqc.__file__, values_path, output_path)
    files = [values_path, "--stations", stations_path, "--out", output_path]
    qcportal_process = _make_process_timer(
        "-m", "qcportal", "check", *files, "--model", values_path.parent
    )
    in_memory_timers = (
        _make_timer(lambda: _saqc.run_saqc_checks(levels)),
        _make_timer(lambda: partitioned_pipeline.assess_partitioned(model, network)),
    )
    return [
        _build_row(
            "A whole process, CSV to CSV, with a saved model",
            peer,
            peer_process,
            qcportal_process,
            "1",
        ),
        _build_row("The checking alone", peer, *in_memory_timers, "2"),
    ]


def _build_row(
    operation: str,
    peer: str,
    peer_timer: Timer,
    qcportal_timer: Timer,
    target: str,
    repetitions: int = REPETITIONS,
) -> list[str]:
    """Run the two timers alternately, discarding a first run that warms the caches."""
    timings = [(peer_timer(), qcportal_timer()) for _ in range(1 + repetitions)]
    (peer_wall, peer_cpu), (qcportal_wall, qcportal_cpu) = np.median(timings[1:], axis=0)
    cpu_cell = f"{peer_cpu:.3g} s, {qcportal_cpu:.3g} s: {peer_cpu / qcportal_cpu:.2f}"
    wall_cells = f"{peer_wall:.3g}", f"{qcportal_wall:.3g}", f"{peer_wall / qcportal_wall:.2f}"
    return [operation, peer, *wall_cells, target, cpu_cell]


def _make_timer(operation: Callable[[], object]) -> Timer:
    def measure_operation() -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        operation()
        return time.perf_counter() - wall, time.process_time() - cpu

    return measure_operation


def _make_process_timer(*command: object) -> Timer:
    return lambda: ((usage := measure_process(*command)).wall_seconds, usage.cpu_seconds)
