"""Background work. These rows are the queue; broker messages only wake the workers."""

from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from stations.models.constraints import build_choices_constraint
from stations.models.fitted_model import FittedModel, Group
from stations.models.network import Network
from stations.models.period import PeriodModel
from stations.models.series import Series
from stations.storage.time_ranges import MAX_TIME, MIN_TIME, TimeRange


class RunState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class RunTask(models.TextChoices):
    CHECK = "check"
    TUNE = "tune"
    REFIT = "refit"  # scheduled; the new model has to pass a test
    REVISE = "revise"  # reassesses live results in delayed mode


IS_PENDING = Q(state__in=[RunState.QUEUED, RunState.RUNNING])


class Run(models.Model):
    """The jobs of a network that a batch of changes, a request or the schedule triggered."""

    network = models.ForeignKey(Network, models.PROTECT, related_name="runs")
    task = models.CharField(max_length=10, choices=RunTask, default=RunTask.CHECK)
    refit = models.BooleanField(default=False)  # even if the stored model would do
    live = models.BooleanField(default=False)  # it only computes live results
    state = models.CharField(max_length=10, choices=RunState, default=RunState.QUEUED)
    stage = models.TextField(blank=True)  # the current stage, whose progress is `done` of `total`
    done = models.PositiveBigIntegerField(default=0)
    total = models.PositiveBigIntegerField(default=0)
    # The sum of the weights of its jobs, including those not created yet.
    total_weight = models.FloatField(default=0)
    completed_weight = models.FloatField(default=0)
    attempts = models.PositiveSmallIntegerField(default=0)  # the maximum over its jobs
    error = models.TextField(blank=True)
    outcome = models.JSONField(default=list)  # messages about its fits
    model = models.ForeignKey(FittedModel, models.PROTECT, null=True, related_name="runs")
    refitted = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True)
    started = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(name="pending_runs", fields=["network"], condition=IS_PENDING)]
        constraints = [
            build_choices_constraint("state", RunState),
            build_choices_constraint("task", RunTask),
            models.UniqueConstraint(
                name="one_queued_run",
                fields=["network", "task"],
                condition=Q(state=RunState.QUEUED),
            ),
            models.CheckConstraint(
                name="failed_run_has_error", condition=~Q(state=RunState.FAILED, error="")
            ),
        ]

    def __str__(self) -> str:
        return f"run {self.pk}"

    @property
    def completed_fraction(self) -> float:
        """The weighted fraction of its jobs that is done, from 0 to 1."""
        if self.state == RunState.DONE:
            return 1.0
        return min(self.completed_weight / self.total_weight, 0.99) if self.total_weight else 0.0

    @property
    def duration(self) -> timedelta | None:
        return (self.finished or timezone.now()) - self.started if self.started else None

    @property
    def remaining_time(self) -> timedelta | None:
        """An estimate from the rate so far; None until a job has finished."""
        if self.finished or not (self.completed_fraction and self.duration):
            return None
        return self.duration * (1 - self.completed_fraction) / self.completed_fraction


class RequestKind(models.TextChoices):
    CHECK = "check"
    FIT = "fit"
    REGROUP = "regroup"


class CheckRequest(PeriodModel):
    """A changed time range that a worker has yet to turn into jobs."""

    network = models.ForeignKey(Network, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=10, choices=RequestKind)
    # null means all
    series = models.ForeignKey(Series, models.CASCADE, null=True, related_name="+")
    start = models.DateTimeField(null=True)  # both ends are included, and may be open
    end = models.DateTimeField(null=True)
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [build_choices_constraint("kind", RequestKind)]

    def __str__(self) -> str:
        return f"check request {self.pk}"


class JobKind(models.IntegerChoices):
    """A group runs at most one job of each kind at a time; kinds do not block each other."""

    LIVE = 1
    DELAYED = 2
    FIT = 3
    TUNE = 4


IS_SCHEDULED_FIT = Q(kind=JobKind.FIT, run__task=RunTask.REFIT)  # no assessment waits for it


class Job(models.Model):
    """A part of a run that one worker does in bounded memory. It is deleted when done."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="jobs")
    group = models.ForeignKey(Group, models.CASCADE, null=True, related_name="jobs")
    kind = models.PositiveSmallIntegerField(choices=JobKind)
    start = models.DateTimeField(null=True)
    end = models.DateTimeField(null=True)  # exclusive; null means up to the group's `live_start`
    rank = models.PositiveIntegerField(default=0)  # lower ranks run first
    weight = models.FloatField(default=0)  # the number of values to assess
    attempts = models.PositiveSmallIntegerField(default=0)
    # how often it was paused for crashing a worker
    pauses = models.PositiveSmallIntegerField(default=0)
    paused_until = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["rank", "pk"]
        constraints = [build_choices_constraint("kind", JobKind)]

    def __str__(self) -> str:
        return f"job {self.pk}"

    @property
    def time_range(self) -> TimeRange:
        return TimeRange(self.start or MIN_TIME, self.end or MAX_TIME)
