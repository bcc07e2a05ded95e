"""Scaling on a large simulated network, with real workers and with load through REST.

python -m benchmarks.scale --small 100 --large 1000 --days 365
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import psutil

from analytics.core.series import Series
from analytics.evaluation.report import ReportTable
from analytics.simulation.datasets.rivers import simulate_rivers
from benchmarks.harness import run_in_temporary_site

if TYPE_CHECKING:
    from qcportal.embedded.managed_process import ManagedProcess
    from stations.models import Network

SAMPLING_INTERVAL = np.timedelta64(15, "m")
END = np.datetime64("2025-01-01", "us")


class BenchmarkSizes(NamedTuple):
    small: int = 100  # series
    large: int = 1000
    days: int = 365
    reviewers: int = 10
    years: int = 2  # of the shortest record that is fitted; the others have 4 and 16 times as many


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    return [measure_scaling(BenchmarkSizes())]


def measure_scaling(sizes: BenchmarkSizes) -> ReportTable:
    """Run the benchmark, printing each figure to stderr as soon as it is measured."""
    rows = run_in_temporary_site(_collect_rows, sizes)
    return ReportTable("A large network (simulated)", ["What", "Measured"], rows)


def _collect_rows(sizes: BenchmarkSizes) -> list[list[str]]:
    rows = []
    for row in _measure_metrics(sizes):
        print(*row, sep=": ", file=sys.stderr, flush=True)
        rows.append(list(row))
    return rows


def _measure_metrics(sizes: BenchmarkSizes) -> Iterator[tuple[str, str]]:
    from benchmarks import _live_load

    large = yield from _measure_checks(sizes)
    yield from _live_load.measure_live_metrics(large, sizes.reviewers)
    if sizes.years:
        yield from _measure_fits(sizes.years)


def _measure_checks(sizes: BenchmarkSizes) -> Generator[tuple[str, str], None, Network]:
    from stations.models import AssessmentChunk, Episode, JobKind
    from stations.services import configuration, locks
    from stations.services.scheduling import planner, runs

    def request_full_recheck() -> None:
        for model in (AssessmentChunk, Episode):  # forces a full write, as in the large network
            model.objects.all().delete()
        configuration.request_recheck(None, small)

    with _start_single_core_worker(0) as first_worker:
        with _start_single_core_worker(
            1
        ) as second_worker:  # the first check also warms up both workers
            small = _store_network("Small", sizes.small, sizes.days)
            seconds, _ = _measure_runs(small, lambda: None, [first_worker])
            yield f"First fit and check of {sizes.small:,} series, two workers", f"{seconds:.0f} s"
            parallel_seconds, memory_gb = _measure_runs(
                small, request_full_recheck, [first_worker, second_worker]
            )
            yield (
                f"Check of {sizes.small:,} series, two single-core workers",
                f"{parallel_seconds:.1f} s, {memory_gb:.2f} GB a worker",
            )
        serial_seconds, _ = _measure_runs(small, request_full_recheck, [first_worker])
        yield (
            "The same with one",
            f"{serial_seconds:.1f} s; speed-up {serial_seconds / parallel_seconds:.2f}",
        )

        # Checks are held back until all is fitted, so that each is timed by itself.
        with _start_single_core_worker(1) as second_worker, ExitStack() as held_locks:
            with locks.lock_network(configuration.get_or_create_network("Large", simulated=True)):
                large = _store_network("Large", sizes.large, sizes.days)
                planner.plan_runs()
                for group in large.groups.all():
                    held_locks.enter_context(locks.try_advisory_lock(JobKind.DELAYED, group.pk))
            fit_jobs = large.runs.get().jobs.filter(kind=JobKind.FIT, error="")
            seconds, fit_memory_gb = _measure_until(
                lambda: not fit_jobs.exists(), [first_worker, second_worker]
            )
            yield (
                f"Fit of {sizes.large:,} series in {large.groups.count()} groups, two workers",
                f"{seconds:.0f} s, {fit_memory_gb:.2f} GB a worker",
            )
            held_locks.close()
            seconds, memory_gb = _measure_runs(
                large, lambda: runs.notify_worker(live=False), [first_worker, second_worker]
            )
            yield (
                f"Check of {sizes.large:,} series, two single-core workers",
                f"{seconds:.1f} s, {seconds / parallel_seconds:.1f}x; {memory_gb:.2f} GB each",
            )
    return large


def _measure_fits(years: int) -> Iterator[tuple[str, str]]:
    """Time fits of growing records, from reading the values to storing the model."""
    from stations.models import JobKind
    from stations.services.processing import fit
    from stations.services.scheduling import jobs, planner

    for days in (20, *(365 * years * factor for factor in (1, 4, 16))):
        network = _store_network(f"{days} days", 3, days)
        planner.plan_runs()
        start = time.process_time()
        jobs.process_next_job([JobKind.FIT], fit.run_fit_job)
        seconds = time.process_time() - start
        assert network.fitted_models.exists()
        if days >= 365:  # the first fit is a warm-up
            yield f"Fit of 3 series of {days // 365} years", f"{seconds:.1f} CPU s"


def _store_network(name: str, series_count: int, days: int) -> Network:
    from qcportal import demo

    return demo.store_simulated_network(
        name, list(islice(_generate_river_series(days), series_count))
    )


def _generate_river_series(days: int) -> Iterator[Series]:
    """Yield the series of adjacent simulated rivers and coasts, each with its own seed."""
    for index in count():
        for series in simulate_rivers(END, days, SAMPLING_INTERVAL, seed=index).series:
            assert series.site.latitude
            assert series.site.longitude
            north, east = (
                series.site.latitude - index // 10,
                series.site.longitude + 2 * (index % 10),
            )
            site = replace(series.site, latitude=north, longitude=east)
            yield replace(
                series, key=series.key._replace(station=f"{index}{series.key.station}"), site=site
            )


@contextmanager
def _start_single_core_worker(core: int) -> Iterator[ManagedProcess]:
    from qcportal.embedded.app_processes import Worker

    worker, cores = Worker(), os.sched_getaffinity(0)
    worker.name, worker.queues, worker.concurrency = f"worker {core}", "checks,live", 1
    with ExitStack() as stack:
        os.sched_setaffinity(0, [sorted(cores)[core]])  # the worker inherits the affinity
        stack.enter_context(worker)
        os.sched_setaffinity(0, cores)
        yield worker


def _measure_runs(
    network: Network, trigger: Callable[[], object], workers: list[ManagedProcess]
) -> tuple[float, float]:
    from stations.services.scheduling import runs

    trigger()
    measurement = _measure_until(lambda: not runs.find_pending_run(network), workers)
    assert not (errors := set(network.runs.values_list("error", flat=True)) - {""}), errors
    return measurement


def _measure_until(
    is_done: Callable[[], bool], workers: list[ManagedProcess]
) -> tuple[float, float]:
    """Return the seconds until `is_done()`, and the peak memory of a worker process in GB."""
    start, max_rss = time.perf_counter(), 0
    parents = [psutil.Process(int(worker.get_path(".pid").read_text())) for worker in workers]
    while not is_done():
        for worker in workers:
            worker.require_running()
        max_rss = max(
            [
                max_rss,
                *(child.memory_info().rss for parent in parents for child in parent.children()),
            ]
        )
        time.sleep(0.25)
    return time.perf_counter() - start, max_rss / 1024**3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in BenchmarkSizes()._asdict().items():
        parser.add_argument(f"--{option}", type=int, default=default)
    print(measure_scaling(BenchmarkSizes(**vars(parser.parse_args()))).to_markdown())
