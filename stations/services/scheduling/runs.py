"""Enqueueing, monitoring and retrying runs. Workers split a run into jobs and execute those."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from celery import current_app
from django.db import transaction
from django.db.models import Count, Max, QuerySet, Sum
from django.utils import timezone
from kombu.exceptions import OperationalError as BrokerError

from analytics.core.progress import ProgressCallback, ignore_progress
from stations import task_names
from stations.models import (
    CheckRequest,
    Job,
    JobKind,
    Network,
    RequestKind,
    Role,
    Run,
    RunState,
    RunTask,
    StagedUpload,
)
from stations.models.run import IS_PENDING
from stations.services import locks, permissions
from stations.services.errors import InvalidRequestError
from stations.storage.time_ranges import ALL_TIME, TimeRange

MAX_ATTEMPTS = 5  # after so many worker crashes, a job is paused and an import fails
PROGRESS_INTERVAL_SECONDS = 0.25
LIVE_RUN_RETENTION = timedelta(days=2)  # of successful live runs, of which there are thousands

logger = logging.getLogger(__name__)


class ChangedRange(NamedTuple):
    """A time range in which a series has changed."""

    series_id: int
    time_range: TimeRange = ALL_TIME


def enqueue_configuration_check(network: Network) -> Run | None:
    """Request a check after a change of configuration only, within `locks.lock_network`."""
    return enqueue_run(network, changed_ranges=[])


def enqueue_run(
    network: Network,
    task: RunTask = RunTask.CHECK,
    refit: bool = False,
    changed_ranges: Iterable[ChangedRange] | None = None,
) -> Run | None:
    """Request a check within `locks.lock_network`. Requests share the queued run until it starts.

    `changed_ranges` of None requests all series and times; an empty one means that only the
    configuration has changed. Returns None if the network has no series.
    """
    kind = RequestKind.FIT if refit else RequestKind.CHECK
    now = timezone.now()
    requests = [
        CheckRequest(
            network=network,
            kind=kind,
            created=now,
            series_id=series_id,
            start=time_range.start_or_none,
            end=time_range.last_or_none,
        )
        for series_id, time_range in changed_ranges or ()
    ]
    if not requests:
        if not network.stations.filter(series__isnull=False).exists():
            return None
        requests = [
            CheckRequest(
                network=network, kind=kind if changed_ranges is None else RequestKind.REGROUP
            )
        ]
    if task == RunTask.CHECK:
        CheckRequest.objects.bulk_create(requests, batch_size=2000)
    run, is_created = Run.objects.get_or_create(network=network, state=RunState.QUEUED, task=task)
    if refit:
        run.refit = True
        run.save(update_fields=["refit"])
    if is_created:
        notify_worker(live=True)
    return run


def find_pending_run(network: Network) -> Run | None:
    """Return the newest unfinished run that was requested by a change or a user."""
    return network.runs.filter(IS_PENDING, task__in=[RunTask.CHECK, RunTask.TUNE]).first()


def wait_for_run(run: Run, progress: ProgressCallback = ignore_progress) -> Run:
    """Wait until the run is done or has failed."""
    while True:
        run.refresh_from_db()
        progress(run.stage or "Waiting for a worker", run.done, run.total)
        if run.finished:
            return run
        time.sleep(PROGRESS_INTERVAL_SECONDS)


def list_model_notes(network: Network) -> list[str]:
    """Return the distinct notes of the current models on which estimators cannot run, and why."""
    note_lists = network.groups.exclude(model=None).values_list("model__notes", flat=True)
    return list(dict.fromkeys(note for notes in note_lists for note in notes))


def compute_version_token(network: Network) -> str:
    """Return a token that changes with the values, decisions, results or progress of a run."""
    newest_run_id = network.runs.values_list("pk", flat=True).first()
    pending_totals = network.runs.filter(IS_PENDING).aggregate(
        Count("pk"), Count("started"), Sum("completed_weight")
    )
    last_update = network.groups.aggregate(Max("results_updated_at"))
    return " ".join(map(str, [newest_run_id, *pending_totals.values(), *last_update.values()]))


def retry_run(user: permissions.Actor, run: Run) -> Run:
    """Requeue the failed jobs of a failed run, or enqueue a new run if it has no jobs."""
    permissions.require_role(user, run.network, Role.ADMINISTRATOR)
    with locks.lock_network(run.network):
        run.refresh_from_db()
        if run.state != RunState.FAILED:
            raise InvalidRequestError("Only a failed run can be tried again.")
        if not run.jobs.exists():
            task = RunTask.TUNE if run.task == RunTask.TUNE else RunTask.CHECK
            return enqueue_run(run.network, task, run.refit) or run
        _requeue_jobs(run, run.jobs.all())
    run.refresh_from_db()
    return run


def resume_unfinished_runs() -> None:
    """Requeue jobs whose backoff has expired, and notify the workers of all unfinished work.

    This recovers from a lost message or a dead worker.
    """
    resumable_jobs = Job.objects.filter(paused_until__lte=timezone.now())
    for run in Run.objects.filter(pk__in=resumable_jobs.values("run")).select_related("network"):
        with suppress(locks.LockTimeoutError), locks.lock_network(run.network):
            _requeue_jobs(run, resumable_jobs.filter(run=run))
    notify_worker(live=True)
    if Job.objects.filter(error="").exclude(kind=JobKind.LIVE).exists():
        notify_worker(live=False)
    for pk in StagedUpload.objects.filter(is_queued=True).values_list("pk", flat=True):
        send_task(task_names.IMPORT_STAGED_UPLOAD, pk)


def prune_live_runs() -> None:
    """Delete successful live runs older than `LIVE_RUN_RETENTION`, except the last per network."""
    expired = Run.objects.filter(
        live=True, state=RunState.DONE, finished__lt=timezone.now() - LIVE_RUN_RETENTION
    )
    newest_ids = expired.values("network").annotate(last=Max("pk")).values("last")
    expired.exclude(pk__in=newest_ids).delete()


def finish_run(run: Run, error: str = "") -> None:
    """Mark `run` as done, or as failed if there is an `error`."""
    run.state = RunState.FAILED if error else RunState.DONE
    run.error = error
    run.finished = timezone.now()
    run.save()


def make_progress_recorder(run: Run | StagedUpload) -> ProgressCallback:
    """Return a callback that saves progress on `run`, rate-limited within each stage."""
    last_save_time = 0.0

    def record_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_save_time
        should_save = (
            stage != run.stage
            or done == total
            or time.monotonic() > last_save_time + PROGRESS_INTERVAL_SECONDS
        )
        run.stage, run.done, run.total = stage, done, total
        if should_save:
            run.save(update_fields=["stage", "done", "total"])
            last_save_time = time.monotonic()

    return record_progress


def notify_worker(live: bool) -> None:
    """Send a task to the live worker or to a batch worker when the transaction commits."""
    task_name = task_names.PROCESS_LIVE_JOBS if live else task_names.PROCESS_JOBS
    transaction.on_commit(partial(send_task, task_name))


def send_task(task_name: str, *arguments: int) -> None:
    """Send a Celery task. A broker error is only logged: the work stays queued in the database."""
    try:
        current_app.send_task(task_name, arguments, retry=False)
    except BrokerError as error:
        logger.warning("The work stays queued until the broker is available: %s", error)


def _requeue_jobs(run: Run, jobs: QuerySet[Job]) -> None:
    if jobs.update(error="", attempts=0, paused_until=None):
        Run.objects.filter(pk=run.pk).update(state=RunState.RUNNING, error="", finished=None)
        notify_worker(live=True)
        notify_worker(live=False)
