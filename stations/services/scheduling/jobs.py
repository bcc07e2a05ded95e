"""The job lifecycle: one worker claims a job, then completes, fails or postpones it."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from django.db import InterfaceError, OperationalError
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest
from django.utils import timezone

from stations.models import FittedModel, Group, Job, JobKind, Run
from stations.services import locks
from stations.services.scheduling import runs
from stations.services.scheduling.series_extents import SeriesExtents
from stations.storage.time_ranges import ALL_TIME, TimeRange

# A job that keeps crashing its worker is retried with exponential backoff.
INITIAL_BACKOFF = timedelta(seconds=15)
MAX_BACKOFF_DOUBLINGS = 12
LIVE_BACKLOG_THRESHOLD = 3  # batch workers run live jobs only if more groups than this have any

logger = logging.getLogger(__name__)


class _JobQueue(NamedTuple):
    """The jobs of one kind for one group. One worker at a time processes a queue."""

    kind: int
    group_id: int | None  # None for a job on the whole network
    network_id: int


@dataclass(frozen=True)
class JobClaim:
    """Jobs of one kind and group that are executed together. They may belong to several runs."""

    jobs: list[Job]
    time_range: TimeRange

    @property
    def kind(self) -> int:
        return self.jobs[0].kind

    @property
    def run(self) -> Run:
        """The run of the most urgent job."""
        return self.jobs[0].run

    @property
    def group(self) -> Group:
        """The group as it was when the jobs were claimed."""
        assert self.jobs[0].group
        return self.jobs[0].group

    @property
    def model(self) -> FittedModel:
        assert self.group.model
        return self.group.model

    def complete_jobs(self, **run_fields: object) -> None:
        """Delete the jobs, and update their runs with the progress and `run_fields`.

        Call it within `locks.lock_network`, in the transaction that stores the results.
        """
        weights_by_run: dict[int, float] = defaultdict(float)
        for job in self.jobs:
            weights_by_run[job.run_id] += job.weight
        _to_queryset(self.jobs).delete()
        for run_id, weight in weights_by_run.items():
            Run.objects.filter(pk=run_id).update(
                completed_weight=F("completed_weight") + weight, **run_fields
            )
        _finish_idle_runs(weights_by_run)

    def postpone_jobs(self) -> None:
        """Leave the jobs queued, without counting this attempt."""
        _to_queryset(self.jobs).update(attempts=F("attempts") - 1)

    def append_message(self, message: str) -> None:
        """Append `message` to the run's `outcome`. Call it within `locks.lock_network`."""
        self.run.refresh_from_db(fields=["outcome"])
        self.run.outcome.append(message)
        self.run.save(update_fields=["outcome"])


def process_next_job(
    kinds: Collection[int], execute: Callable[[JobClaim], None], is_batch_worker: bool = False
) -> bool:
    """Claim the most urgent unlocked job of `kinds`, `execute` it, and return whether one existed.

    A batch worker runs at low priority, so it leaves a small live backlog to the live worker.
    """
    queues = _list_ready_queues(kinds)
    live_queue_count = sum(queue.kind == JobKind.LIVE for queue in queues)
    if is_batch_worker and live_queue_count <= LIVE_BACKLOG_THRESHOLD:
        queues = [queue for queue in queues if queue.kind != JobKind.LIVE]
    for index, queue in enumerate(queues):
        with locks.try_advisory_lock(queue.kind, queue.group_id or queue.network_id) as is_acquired:
            if is_acquired and (jobs := _list_queued_jobs(queue)):
                _notify_other_workers(queue.kind, remaining_queue_count=len(queues) - index - 1)
                if claim := _claim_jobs(jobs):
                    _execute_claim(claim, execute)
                return True
    return False


def _notify_other_workers(kind: int, remaining_queue_count: int) -> None:
    if remaining_queue_count and kind == JobKind.LIVE:
        runs.notify_worker(live=True)
    if remaining_queue_count >= (LIVE_BACKLOG_THRESHOLD if kind == JobKind.LIVE else 1):
        runs.notify_worker(live=False)


def _list_ready_queues(kinds: Collection[int]) -> list[_JobQueue]:
    """Return the queues with a job that waits for no fit or network lock, most urgent first."""
    fit_jobs = Job.objects.filter(kind=JobKind.FIT, error="")
    group_fits = fit_jobs.filter(group=OuterRef("group"))
    base_group_fits = fit_jobs.filter(group=OuterRef("group__base_group")).filter(
        Q(run=OuterRef("run")) | Q(group__model=None)
    )
    awaits_first_fit = Q(Exists(group_fits), group__model=None) & ~Q(kind=JobKind.FIT)
    awaits_base_group_fit = Q(Exists(base_group_fits), kind=JobKind.FIT)
    ready_jobs = (
        Job.objects.filter(kind__in=kinds, error="")
        .exclude(awaits_first_fit)
        .exclude(awaits_base_group_fit)
        .exclude(run__network__in=locks.get_locked_network_ids())
    )
    unique_rows = dict.fromkeys(ready_jobs.values_list("kind", "group", "run__network"))
    return [_JobQueue(*row) for row in unique_rows]


def _list_queued_jobs(queue: _JobQueue) -> list[Job]:
    jobs = Job.objects.filter(
        kind=queue.kind, group=queue.group_id, run__network=queue.network_id, error=""
    )
    return list(jobs.select_related("run__network", "group__model").defer("group__model__data"))


def _claim_jobs(queued_jobs: list[Job]) -> JobClaim | None:
    """Claim the first job with those that can run with it, or fail it after `MAX_ATTEMPTS`.

    The caller holds the queue's lock, so the worker of any earlier attempt has died.
    """
    first_job = queued_jobs[0]
    if first_job.attempts >= runs.MAX_ATTEMPTS:
        backoff = INITIAL_BACKOFF * 2 ** min(first_job.pauses, MAX_BACKOFF_DOUBLINGS)
        _fail_jobs(
            [first_job],
            f"The worker stopped {first_job.attempts} times in this run. It may be out of memory.",
            pauses=first_job.pauses + 1,
            paused_until=timezone.now() + backoff,
        )
        return None
    if first_job.kind == JobKind.DELAYED:
        claim = _merge_overlapping_jobs(queued_jobs)
    else:
        claim = JobClaim(queued_jobs, ALL_TIME)
    _to_queryset(claim.jobs).update(attempts=F("attempts") + 1)
    max_attempts = Greatest("attempts", first_job.attempts + 1)
    Run.objects.filter(pk=first_job.run_id).update(attempts=max_attempts)
    return claim


def _merge_overlapping_jobs(queued_jobs: list[Job]) -> JobClaim:
    """Merge the first job with those that overlap it, as long as they fit in one partition."""
    first_job, *other_jobs = queued_jobs
    assert first_job.group
    extents = SeriesExtents.from_groups([first_job.group])
    jobs = [first_job]
    time_range = first_job.time_range
    for job in other_jobs:
        merged_range = time_range.enclose_range(job.time_range)
        is_overlapping = time_range.overlaps_range(job.time_range)
        if is_overlapping and len(extents.partition_range(first_job.group, merged_range)) == 1:
            jobs.append(job)
            time_range = merged_range
    return JobClaim(jobs, time_range)


def _execute_claim(claim: JobClaim, execute: Callable[[JobClaim], None]) -> None:
    """Call `execute`. A lock timeout postpones the jobs, and an error in them fails them."""
    try:
        execute(claim)
    except locks.LockTimeoutError:
        claim.postpone_jobs()
    except InterfaceError, OperationalError:
        raise  # the database is unavailable or full, which is not an error of the job
    except Exception as error:
        logger.exception("A run of %s failed", claim.run.network)
        _fail_jobs(claim.jobs, f"{type(error).__name__}: {error}")


def _fail_jobs(jobs: list[Job], error: str, **job_fields: object) -> None:
    with locks.lock_network(jobs[0].run.network):
        _to_queryset(jobs).update(error=error, **job_fields)
        _finish_idle_runs({job.run_id for job in jobs})


def _finish_idle_runs(run_ids: Iterable[int]) -> None:
    """Finish the runs that have no pending job, with the error of their first failed job."""
    pending_jobs = Job.objects.filter(run=OuterRef("pk"), error="")
    for run in Run.objects.filter(~Exists(pending_jobs), pk__in=run_ids):
        first_error = run.jobs.order_by("pk").values_list("error", flat=True).first()
        runs.finish_run(run, first_error or "")


def _to_queryset(jobs: list[Job]) -> QuerySet[Job]:
    return Job.objects.filter(pk__in=[job.pk for job in jobs])
