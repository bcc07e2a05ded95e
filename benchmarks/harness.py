"""Helpers that run qcportal in a process of its own, measure it and score its results."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

# A child's peak memory starts at its parent's, so the command is started by a small process.
_TIMER_SCRIPT = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024**2, usage.ru_utime + usage.ru_stime)
sys.exit(status != 0)
"""


class ResourceUsage(NamedTuple):
    wall_seconds: float
    peak_memory_gb: float  # peak resident memory
    cpu_seconds: float


def measure_process(*command: object) -> ResourceUsage:
    """Run Python with the arguments `command`, and return the process's resource usage."""
    arguments = [sys.executable, "-S", "-c", _TIMER_SCRIPT, sys.executable, *map(str, command)]
    return ResourceUsage(*map(float, subprocess.check_output(arguments).split()))


def measure_check_command(directory: Path, result_path: Path, *options: object) -> ResourceUsage:
    """Run `qcportal check` on the case or record in `directory`, writing to `result_path`."""
    files = [directory / "observations.csv.gz", "--stations", directory / "stations.csv"]
    input_arguments = sorted(directory.glob("*.nc")) or files
    return measure_process(
        "-m", "qcportal", "check", *input_arguments, "--out", result_path, *options
    )


def score_result(case_directory: Path, result_path: Path, *options: str) -> dict[str, Any]:
    """Return the metrics that the cases' scorer computes for a result file."""
    command = [
        sys.executable,
        case_directory.parent / "score",
        case_directory,
        result_path,
        "--json",
        *options,
    ]
    return json.loads(subprocess.check_output(command))


def format_metric(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def run_in_temporary_site[T](function: Callable[..., T], *arguments: object) -> T:
    """Call `function` with an empty, running site, and return its result.

    The call runs in a new process, because Django cannot be configured twice.
    """
    with (
        TemporaryDirectory(prefix="qcportal-benchmark-") as home_directory,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        return pool.submit(_call_with_site, home_directory, function, *arguments).result()


def _call_with_site[T](home_directory: str, function: Callable[..., T], *arguments: object) -> T:
    from qcportal.embedded.bootstrap import open_site

    for name in ("DATABASE_URL", "BROKER_URL"):
        os.environ.pop(name, None)
    os.environ.update(
        QCPORTAL_HOME=home_directory,
        QCPORTAL_MAP_TILES="",
        DJANGO_ALLOW_ASYNC_UNSAFE="1",  # Playwright runs an event loop in the calling thread
    )
    with open_site():
        return function(*arguments)
