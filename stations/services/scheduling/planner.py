"""Conversion of a network's check requests into the jobs that update its results."""

import logging
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from stations.models import (
    Action,
    CheckRequest,
    Decision,
    Group,
    Job,
    JobKind,
    Network,
    RequestKind,
    Run,
    RunTask,
    SeriesLayout,
)
from stations.models.run import IS_PENDING, IS_SCHEDULED_FIT
from stations.services import locks
from stations.services.scheduling import runs
from stations.services.scheduling.groups import sync_groups
from stations.services.scheduling.job_builder import JobBuilder
from stations.services.scheduling.series_extents import SeriesExtents
from stations.storage import time_ranges
from stations.storage.time_ranges import TimeRange

# A burst is at least `MIN_BURST_CHANGES` changes within `BURST_WINDOW`.
MIN_BURST_CHANGES = 5
BURST_WINDOW = timedelta(seconds=0.4)
MAX_DEBOUNCE_DELAY = timedelta(seconds=20)

logger = logging.getLogger(__name__)


def plan_runs(debounce: bool = False) -> bool:
    """Create the jobs of every pending run that has none.

    With `debounce`, defer a run during a burst of changes. Returns whether any was deferred.
    """
    unplanned_runs = Run.objects.filter(IS_PENDING, jobs=None).select_related("network")
    has_deferred_runs = False
    for candidate in unplanned_runs.order_by("pk"):
        if debounce and _is_in_burst(candidate):
            has_deferred_runs = True
            continue
        # The lock waits for any import that is adding its requests to this run.
        with suppress(locks.LockTimeoutError), locks.lock_network(candidate.network):
            if run := unplanned_runs.filter(pk=candidate.pk).first():
                _plan_run(run)
    return has_deferred_runs


def list_groups(network: Network) -> list[Group]:
    """Return the groups of `network` with their models, without the models' large fields."""
    return list(network.groups.select_related("model").defer("model__data", "model__notes"))


def _is_in_burst(run: Run) -> bool:
    """Return whether to defer `run`. A check would slow the burst and have to be repeated."""
    now = timezone.now()
    recent = CheckRequest.objects.filter(network=run.network, created__gt=now - BURST_WINDOW)
    changes = recent.values("created").distinct()  # one change may request a thousand series
    return (
        now - run.created < MAX_DEBOUNCE_DELAY
        and changes[:MIN_BURST_CHANGES].count() == MIN_BURST_CHANGES
    )


def _plan_run(run: Run) -> None:
    """Create the jobs of `run` and start it, or mark it as failed."""
    try:
        with transaction.atomic():  # a failure rolls back the deletion of the requests
            builder = _plan_tuning(run) if run.task == RunTask.TUNE else _plan_check(run)
            builder.start_run()
    except InterfaceError, OperationalError:
        raise
    except Exception as error:
        logger.exception("A run of %s failed", run.network)
        run.refresh_from_db()
        runs.finish_run(run, f"{type(error).__name__}: {error}")


def _plan_tuning(run: Run) -> JobBuilder:
    builder = JobBuilder(run, SeriesExtents({}))
    builder.add_tuning_job()
    return builder


def _plan_check(run: Run) -> JobBuilder:
    """Consume the network's check requests, and return the unsaved jobs that satisfy them."""
    network = run.network
    stored_requests = CheckRequest.objects.filter(network=network)
    default_kind = RequestKind.FIT if run.refit else RequestKind.CHECK
    requests = list(stored_requests) or [CheckRequest(kind=default_kind)]
    stored_requests.delete()
    changed_ranges = _collect_changed_ranges(requests)
    # In `changed_ranges` and here, the series id None means all series.
    refit_series_ids = {
        request.series_id for request in requests if request.kind == RequestKind.FIT
    }

    def is_affected(group: Group) -> bool:
        return None in changed_ranges or bool(changed_ranges.keys() & group.member_series_ids)

    groups = [group for group in list_groups(network) if is_affected(group)]
    extents = SeriesExtents.from_groups(groups)
    reconfigured_ids: set[int] = set()
    if _may_change_groups(requests, extents):
        reconfigured_ids = {group.pk for group in sync_groups(network)}
        groups = [
            group
            for group in list_groups(network)
            if is_affected(group) or group.pk in reconfigured_ids
        ]
        extents = SeriesExtents.from_groups(groups)

    builder = JobBuilder(run, extents)
    jobs = Job.objects.filter(group__in=groups).exclude(IS_SCHEDULED_FIT)
    existing_jobs = list(jobs.exclude(kind=JobKind.LIVE, error=""))
    for group in groups:
        group_jobs = [job for job in existing_jobs if job.group_id == group.pk]
        series_ids = (None, *group.member_series_ids)
        refit = group.pk in reconfigured_ids or not refit_series_ids.isdisjoint(series_ids)
        if not any(job.kind == JobKind.FIT for job in group_jobs):
            refit = refit or not _is_model_current(group, extents)
        changes = [change for pk in series_ids for change in changed_ranges.get(pk, [])]
        failed_jobs = [job for job in group_jobs if job.error]
        _add_group_jobs(builder, group, changes, refit, failed_jobs)
    return builder


def _collect_changed_ranges(requests: list[CheckRequest]) -> dict[int | None, list[TimeRange]]:
    """Return the requested ranges by series id, with the key None for all series.

    Each range is extended by the sum of its series' clock shifts, which move values in time.
    """
    series_ids = {request.series_id for request in requests} - {None}
    margins: dict[int | None, timedelta] = defaultdict(timedelta)
    for decision in Decision.objects.filter(series__in=series_ids, action=Action.SHIFT):
        margins[decision.series_id] += abs(decision.shift)
    changed_ranges = defaultdict(list)
    for request in requests:
        if request.kind != RequestKind.REGROUP:
            time_range = request.time_range.add_margin(margins[request.series_id])
            changed_ranges[request.series_id].append(time_range)
    return dict(changed_ranges)


def _may_change_groups(requests: list[CheckRequest], extents: SeriesExtents) -> bool:
    """Return False if `requests` only concern values that can add neither a series nor a depth."""
    for request in requests:
        series = extents.series_by_id.get(request.series_id or 0)
        if request.kind != RequestKind.CHECK or not series or series.layout == SeriesLayout.DEPTHS:
            return True
    return False


def _is_model_current(group: Group, extents: SeriesExtents) -> bool:
    model = group.model
    return (
        model is not None
        and model.config_hash == group.config_hash
        and not extents.needs_refit(group, model)
    )


def _add_group_jobs(
    builder: JobBuilder, group: Group, changes: list[TimeRange], refit: bool, failed_jobs: list[Job]
) -> None:
    """Add the fit, live and delayed jobs of one group.

    A fit adds delayed jobs for the whole record when it completes. Live jobs do not wait for it.
    """
    first_job_index = len(builder.jobs)
    if refit:
        builder.add_fit_job(group)
    if group.model and group.live_start:
        delayed_changes = _add_live_jobs(
            builder, group, group.live_start, group.model.warm_up, changes
        )
        if not refit:
            for time_range in _merge_nearby_ranges(delayed_changes, 2 * group.model.context_margin):
                builder.add_delayed_jobs_with_margin(group, time_range)
    elif not refit:
        # These jobs wait for the first fit, which may have started before the changes.
        builder.add_delayed_jobs(group)
    # Failed batch jobs are retried only along with other batch work, so that a persistent error
    # does not recur with every live value.
    new_jobs = builder.jobs[first_job_index:]
    has_batch_work = not group.model or any(job.kind != JobKind.LIVE for job in new_jobs)
    for job in failed_jobs:
        if has_batch_work or job.kind == JobKind.LIVE:
            builder.requeue_failed_job(job)


def _add_live_jobs(
    builder: JobBuilder,
    group: Group,
    live_start: datetime,
    warm_up: timedelta,
    changes: list[TimeRange],
) -> list[TimeRange]:
    """Add a live job if `changes` affect live results. Return the ranges for delayed jobs."""
    data_end = builder.extents.get_exclusive_end(group)
    delayed_changes = [change for change in changes if change.start < live_start]
    if data_end and builder.extents.has_bulk_backlog(group):
        builder.set_live_start(group, data_end)
        return [*delayed_changes, TimeRange(live_start)]
    if data_end and data_end > live_start and len(delayed_changes) < len(changes):
        group.live_received_at = timezone.now()
        group.save(update_fields=["live_received_at"])
    # Existing live results depend on the warm-up period. Without any, only a change after
    # `live_start` needs a live job.
    context_start = live_start - warm_up if group.live_received_at else live_start
    if any(change.end > context_start for change in changes):
        builder.add_live_job(group)
    return delayed_changes


def _merge_nearby_ranges(ranges: list[TimeRange], max_gap: timedelta) -> list[TimeRange]:
    """Merge the `ranges` that are at most `max_gap` apart."""
    extended_ranges = time_ranges.merge_ranges(
        time_range.shift_bounds(timedelta(), max_gap) for time_range in ranges
    )
    return [time_range.shift_bounds(timedelta(), -max_gap) for time_range in extended_ranges]
