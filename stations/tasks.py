"""Celery tasks. The database holds the work queue, so a duplicate or lost message is harmless.

Most services are imported inside the tasks: the analytics and the file readers are slow to import,
and the analytics are unsafe to import before the worker forks.
"""

import gc
import time
from collections.abc import Collection

from celery import shared_task
from celery.signals import worker_ready

from stations import task_names
from stations.models import JobKind
from stations.services import locks
from stations.services.scheduling import jobs, maintenance, planner, runs

TIME_SLICE_SECONDS = 2  # after this time, a worker handles other messages before its next job
POLL_INTERVAL_SECONDS = 0.25  # while a run is deferred or its network is locked


@shared_task(name=task_names.PROCESS_LIVE_JOBS)
def process_live_jobs() -> None:
    """Plan new runs and execute live jobs. Its own worker keeps them from waiting for long jobs."""
    from stations.services.processing import assess

    with locks.use_lock_timeout():
        process_jobs([JobKind.LIVE], live=True)
    assess.warm_up_worker()


@shared_task(name=task_names.PROCESS_JOBS)
def process_batch_jobs() -> None:
    """Plan new runs and execute jobs of any kind."""
    # Imported in advance, so that no claimed live job waits for the slow import.
    from stations.services.processing import assess  # noqa: F401

    process_jobs(JobKind.values, live=False)


@shared_task(name=task_names.IMPORT_STAGED_UPLOAD)
def import_staged_upload(staged_upload_id: int) -> None:
    """Import files from the upload page."""
    from stations.services.ingestion import staged_uploads

    staged_uploads.process_staged_upload(staged_upload_id)


@shared_task(name=task_names.SCAN_INBOX)
def scan_inbox() -> None:
    """Import small files from the watched directory, and delegate the rest to `import_inbox`."""
    from stations.services.ingestion import inbox

    with locks.use_lock_timeout():  # this worker also runs the live jobs
        if inbox.scan_inbox(quick=True):
            import_inbox.apply_async(expires=60)


@shared_task(name=task_names.IMPORT_INBOX)
def import_inbox() -> None:
    """Import all new files from the watched directory."""
    from stations.services.ingestion import inbox

    inbox.scan_inbox()


@shared_task(name=task_names.RESUME_RUNS)
def resume_runs() -> None:
    """Resume unfinished runs, and start the revisions of live results that are due."""
    with locks.use_lock_timeout():
        runs.resume_unfinished_runs()
        maintenance.revise_live_results()


@shared_task(name=task_names.REFIT_OLD_MODELS)
def refit_old_models() -> None:
    """Enqueue the scheduled refits, and delete old live runs."""
    maintenance.refit_old_models()
    runs.prune_live_runs()


@shared_task(name=task_names.COMPACT_CHANGES)
def compact_changes() -> None:
    """Compact the change feed."""
    from stations.services.publication import change_feed

    change_feed.compact_changes()


@shared_task(name=task_names.DETECT_STALE_SERIES)
def detect_stale_series() -> None:
    """Create episodes for the series that have stopped reporting."""
    from stations.services.alerts import stale_series

    with locks.use_lock_timeout():
        stale_series.detect_stale_series()


@shared_task(name=task_names.SEND_DIGESTS)
def send_digests() -> None:
    """Send the email digests that are due."""
    from stations.services.alerts import digest

    digest.send_due_digests()


@worker_ready.connect
def _resume_on_start(**signal_arguments: object) -> None:
    resume_runs.delay()


def process_jobs(kinds: Collection[int], live: bool) -> None:
    """Plan runs and execute jobs of `kinds` until none is left or the time slice ends.

    At the end of the time slice, send a message to continue. A `live` worker also waits for
    deferred runs and locked networks.
    """
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    while time.monotonic() < deadline:
        has_deferred_runs = planner.plan_runs(debounce=True)
        if not jobs.process_next_job(kinds, execute_job, is_batch_worker=not live):
            if not (live and (has_deferred_runs or locks.get_locked_network_ids())):
                return
            time.sleep(POLL_INTERVAL_SECONDS)
    runs.notify_worker(live)


def execute_job(claim: jobs.JobClaim) -> None:
    """Execute the claimed jobs with the service for their kind."""
    if claim.kind == JobKind.TUNE:
        from stations.services.processing import tune

        tune.run_tuning_job(claim)
    elif claim.kind == JobKind.FIT:
        from stations.services.processing import fit

        fit.run_fit_job(claim)
    else:
        from stations.services.processing import assess

        assess.run_assessment_job(claim)
    if claim.kind != JobKind.LIVE:
        gc.collect()  # reference cycles would keep this job's arrays in memory during the next
