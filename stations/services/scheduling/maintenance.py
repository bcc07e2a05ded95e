"""Periodic runs: the revision of live results in delayed mode, and the refit of old models."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone

from stations.models import (
    CheckRequest,
    Decision,
    Group,
    Job,
    JobKind,
    Network,
    Run,
    RunState,
    RunTask,
)
from stations.services import locks
from stations.services.scheduling.job_builder import JobBuilder
from stations.services.scheduling.planner import list_groups
from stations.services.scheduling.series_extents import SeriesExtents, compute_live_duration
from stations.storage.time_ranges import TimeRange

# A group is idle once it has received no value for both this many sampling steps and this time.
MIN_IDLE_STEPS = 3
MIN_IDLE_TIME = timedelta(minutes=10)
# The fraction of the live duration that stays live in a revision, for stations that report late.
RETAINED_LIVE_FRACTION = 0.25


def revise_live_results(now: datetime | None = None) -> None:
    """Advance `live_start` in each group that is idle or whose live range is too long.

    Delayed jobs then replace the live results before the new `live_start`.
    """
    now = now or timezone.now()
    live_groups = Group.objects.filter(network=OuterRef("pk")).exclude(live_received_at=None)
    for network in Network.objects.filter(Exists(live_groups)):
        # Check without the lock first, because most calls find nothing to revise.
        _, live_starts = _compute_new_live_starts(network, now)
        if live_starts:
            with suppress(locks.LockTimeoutError), locks.lock_network(network):
                _start_revision(network, now)


def refit_old_models() -> None:
    """Enqueue a fit, which also renews the links, for each old model with new training data."""
    for network in Network.objects.filter(refit_days__gt=0):
        cutoff = timezone.now() - timedelta(days=network.refit_days)
        with locks.lock_network(network):
            busy_group_ids = _get_busy_group_ids(network, JobKind.FIT)
            # A failed or rejected fit is retried `refit_days` after it was queued.
            old_groups = [
                group
                for group in list_groups(network)
                if group.model
                and max(group.model.created, group.refit_queued_at or cutoff) <= cutoff
            ]
            extents = SeriesExtents.from_groups(old_groups)
            groups = [
                group
                for group in old_groups
                if group.pk not in busy_group_ids and _has_new_training_data(group, extents)
            ]
            if groups:
                builder = JobBuilder(_create_run(network, RunTask.REFIT), extents)
                for group in groups:
                    builder.add_fit_job(group)
                group_ids = [group.pk for group in groups]
                network.groups.filter(pk__in=group_ids).update(refit_queued_at=timezone.now())
                builder.start_run()


def _compute_new_live_starts(
    network: Network, now: datetime
) -> tuple[SeriesExtents, dict[Group, datetime]]:
    """Return the extents of the live groups, and the new `live_start` of those due for revision.

    A group is not idle while any of its values await their live results.
    """
    busy_group_ids = _get_busy_group_ids(network, JobKind.LIVE)
    requests = CheckRequest.objects.filter(network=network)
    requested_series_ids = set(requests.values_list("series", flat=True))
    groups = [group for group in list_groups(network) if group.live_received_at]
    extents = SeriesExtents.from_groups(groups)
    live_starts = {}
    for group in groups:
        if not (group.model and group.live_start and group.live_received_at):
            continue
        data_end = max(extents.get_exclusive_end(group) or group.live_start, group.live_start)
        is_idle = (
            now - group.live_received_at > max(MIN_IDLE_STEPS * group.model.step, MIN_IDLE_TIME)
            and group.pk not in busy_group_ids
            and requested_series_ids.isdisjoint(group.member_series_ids)
        )
        # Limited to `now`: one clock that is hours ahead must not move `live_start` past the next
        # values of the other series.
        live_end = min(data_end, now)
        live_duration = compute_live_duration(group.model)
        if is_idle:
            live_starts[group] = data_end
        elif live_end - group.live_start > live_duration:
            live_starts[group] = live_end - RETAINED_LIVE_FRACTION * live_duration
    return extents, live_starts


def _start_revision(network: Network, now: datetime) -> None:
    extents, live_starts = _compute_new_live_starts(network, now)
    if not live_starts:
        return
    builder = JobBuilder(_create_run(network, RunTask.REVISE), extents)
    for group, live_start in live_starts.items():
        previous_live_range = TimeRange.from_inclusive(group.live_start, None)
        builder.set_live_start(group, live_start)
        builder.add_delayed_jobs_with_margin(group, previous_live_range)
    builder.start_run()


def _get_busy_group_ids(network: Network, kind: JobKind) -> set[int]:
    """Return the ids of the groups that have a pending job of `kind`."""
    jobs = Job.objects.filter(run__network=network, kind=kind, error="")
    return set(jobs.values_list("group", flat=True))


def _has_new_training_data(group: Group, extents: SeriesExtents) -> bool:
    """Return whether row counts have changed or decisions were made since the group's fit."""
    assert group.model
    new_decisions = Decision.objects.filter(
        series__in=group.target_series_ids, created__gt=group.model.created
    )
    return extents.get_row_counts(group) != group.model.counts or new_decisions.exists()


def _create_run(network: Network, task: RunTask) -> Run:
    return network.runs.create(task=task, state=RunState.RUNNING, refit=task == RunTask.REFIT)
