"""Creation of a run's jobs, each with a rank (priority) and a weight (estimated cost)."""

from datetime import datetime
from operator import attrgetter

from django.db.models import F
from django.utils import timezone

from analytics.numerics.sampling import MAX_SAMPLE_VALUES
from stations.models import Group, Job, JobKind, Run, RunState, RunTask
from stations.services.scheduling import runs
from stations.services.scheduling.series_extents import SeriesExtents
from stations.storage.time_ranges import ALL_TIME, MAX_TIME, TimeRange

# The job with the lowest rank runs first. A live job has rank 0. Any other job's rank is the sum
# of its run's rank and one of the offsets below.
_RUN_RANKS: dict[str, int] = {
    RunTask.CHECK: 1,
    RunTask.REVISE: 5,
    RunTask.TUNE: 5,
    RunTask.REFIT: 100_000,
}
_CHANGED_RANGE_RANK = 0  # the newest partition of a changed range
_NEWEST_PARTITION_RANK = 1  # the newest partition of the whole record
_FIT_RANK = 2
_BACKFILL_RANK = 10  # older partitions; their index is added

# A job's weight estimates its duration, in assessed rows.
_JOB_OVERHEAD_WEIGHT = 20_000
_FIT_WEIGHT_PER_ROW = 5
_PRETRAINED_FIT_WEIGHT_PER_ROW = 2  # for a group that reuses its base group's weights
_MULTICHANNEL_SAMPLE_FACTOR = 25  # a chain or grid has a larger training sample


class JobBuilder:
    """Collects and saves the jobs of a run. Use it within `locks.lock_network`."""

    def __init__(self, run: Run, extents: SeriesExtents) -> None:
        self.run = run
        self.extents = extents
        self.jobs: list[Job] = []

    def add_fit_job(self, group: Group) -> None:
        """Add a fit job. Its weight includes the assessment of the record that follows it."""
        sample_size = 0
        for series in self.extents.list_members(group):
            factor = _MULTICHANNEL_SAMPLE_FACTOR if series.layout else 1
            sample_size += min(series.count, MAX_SAMPLE_VALUES * factor)
        is_pretrained = group.base_group_id is not None
        weight_per_row = _PRETRAINED_FIT_WEIGHT_PER_ROW if is_pretrained else _FIT_WEIGHT_PER_ROW
        fit_weight = weight_per_row * (sample_size + _JOB_OVERHEAD_WEIGHT)
        weight = fit_weight + self.extents.estimate_row_count(group)
        self._add_job(group, JobKind.FIT, _FIT_RANK, weight)

    def add_delayed_jobs(self, group: Group, time_range: TimeRange = ALL_TIME) -> None:
        """Add a delayed job for each partition of `time_range`, newest first."""
        for index, partition in enumerate(self.extents.partition_range(group, time_range)):
            if index:
                rank = _BACKFILL_RANK + index
            elif time_range == ALL_TIME:
                rank = _NEWEST_PARTITION_RANK
            else:
                rank = _CHANGED_RANGE_RANK
            row_count = self.extents.estimate_row_count(group, partition)
            self._add_job(group, JobKind.DELAYED, rank, row_count, partition)

    def add_delayed_jobs_with_margin(self, group: Group, time_range: TimeRange) -> None:
        """Add jobs for all delayed results that depend on the values in `time_range`."""
        assert group.model
        affected = time_range.add_margin(group.model.context_margin)
        # Without its last instant, so that a margin that ends at midnight adds no further day.
        self.add_delayed_jobs(group, TimeRange(affected.start, affected.last_or_none or MAX_TIME))

    def add_live_job(self, group: Group) -> None:
        """Add a job that assesses the rows from `group.live_start` on."""
        job = Job(run=self.run, group=group, kind=JobKind.LIVE, weight=_JOB_OVERHEAD_WEIGHT)
        self.jobs.append(job)

    def requeue_failed_job(self, failed_job: Job) -> None:
        """Delete `failed_job`, and add a copy unless an equal job has been added.

        Duplicates would accumulate for as long as the error persists.
        """
        get_identity = attrgetter("group_id", "kind", "start", "end")
        failed_job.delete()
        if get_identity(failed_job) not in map(get_identity, self.jobs):
            job = Job(run=self.run, rank=failed_job.rank, weight=failed_job.weight)
            job.group_id, job.kind, job.start, job.end = get_identity(failed_job)
            self.jobs.append(job)

    def add_tuning_job(self) -> None:
        """Add a job that tunes the hyperparameters for the whole network."""
        self._add_job(None, JobKind.TUNE, _FIT_RANK, weight=0)

    def set_live_start(self, group: Group, live_start: datetime) -> None:
        """Save `group.live_start` and add a live job. The caller adds the delayed jobs."""
        data_end = self.extents.get_exclusive_end(group)
        group.live_start = live_start
        if data_end and data_end > live_start:
            group.live_received_at = group.live_received_at or timezone.now()
        else:
            group.live_received_at = None
        group.save(update_fields=["live_start", "live_received_at"])
        self.add_live_job(group)

    def start_run(self) -> None:
        """Save the jobs and mark the run as running, or as done if there are no jobs."""
        run = self.run
        run.state = RunState.RUNNING
        run.started = timezone.now()
        run.live = {job.kind for job in self.jobs} == {JobKind.LIVE}
        run.total_weight = sum(job.weight for job in self.jobs)
        run.save()
        self._save_jobs()
        if not self.jobs:
            runs.finish_run(run)

    def append_to_run(self) -> None:
        """Save the jobs as successors of the run's current job.

        That job's weight already includes theirs, so it is subtracted from `completed_weight`.
        """
        weight = sum(job.weight for job in self.jobs)
        Run.objects.filter(pk=self.run.pk).update(completed_weight=F("completed_weight") - weight)
        self._save_jobs()

    def _add_job(
        self,
        group: Group | None,
        kind: JobKind,
        rank_offset: int,
        weight: float,
        time_range: TimeRange = ALL_TIME,
    ) -> None:
        job = Job(
            run=self.run,
            group=group,
            kind=kind,
            start=time_range.start_or_none,
            end=time_range.end_or_none,
            rank=_RUN_RANKS[self.run.task] + rank_offset,
            weight=weight + _JOB_OVERHEAD_WEIGHT,
        )
        self.jobs.append(job)

    def _save_jobs(self) -> None:
        Job.objects.bulk_create(self.jobs, batch_size=2000)
        for is_live in {job.kind == JobKind.LIVE for job in self.jobs}:
            runs.notify_worker(live=is_live)
