"""Episodes and incidents: the items of the review queue."""

from typing import Self

from django.db import models
from django.db.models import Count, F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from analytics.core.assessment import FaultKind
from stations.models.constraints import build_period_constraint
from stations.models.decision import Action, Decision
from stations.models.network import Network
from stations.models.period import PeriodModel, PeriodQuerySet, SeriesPeriodModel
from stations.models.series import Series

STALE_KIND = "silent"  # the episode kind of a series that has stopped reporting
VISIT_KIND = "visit"  # that of a field reading that disagrees with the published value
EXTERNAL_KINDS = (STALE_KIND, VISIT_KIND)  # checks neither create nor clear these

_IS_GAP = Q(kind=FaultKind.GAP.label)
_RANK = F("severity") * F("series__station__importance")
_REVIEW_FROM = "series__station__network__review_from"
_IS_UNDER_REVIEW = Q(**{_REVIEW_FROM: None}) | Q(end__date__gte=F(_REVIEW_FROM))


class EpisodeStatus(models.TextChoices):
    OPEN = "open"
    SNOOZED = "snoozed"
    ACCEPTED = "accepted"
    KEPT = "kept"
    REJECTED = "rejected"
    CORRECTED = "corrected"
    CLEARED = "cleared"


_ACTIONS_BY_STATUS: dict[str, list[str]] = {
    EpisodeStatus.ACCEPTED: [Action.ACCEPT],
    EpisodeStatus.KEPT: [Action.KEEP],
    EpisodeStatus.REJECTED: [Action.REJECT],
    EpisodeStatus.CORRECTED: [Action.SET, Action.OFFSET, Action.DRIFT, Action.SHIFT],
}
_STATUS_BY_ACTION = {
    action: status for status, actions in _ACTIONS_BY_STATUS.items() for action in actions
}


class Incident(models.Model):
    """Episodes with one cause."""

    network = models.ForeignKey(Network, models.PROTECT, related_name="incidents")
    reason = models.TextField()

    def __str__(self) -> str:
        return f"incident {self.pk}"


class EpisodeQuerySet(PeriodQuerySet["Episode"]):
    def filter_by_status(self, status: str) -> Self:
        if status in _ACTIONS_BY_STATUS:
            return self.filter(decision__action__in=_ACTIONS_BY_STATUS[status])
        if status == EpisodeStatus.CLEARED:
            return self.filter(cleared=True)
        is_snoozed = Q(snoozed_until__gt=timezone.now())
        return self.filter_pending().filter(
            is_snoozed if status == EpisodeStatus.SNOOZED else ~is_snoozed
        )

    def filter_undecided(self) -> Self:
        return self.filter(decision=None, cleared=False)

    def filter_pending(self) -> Self:
        """Keep the episodes that are open or snoozed."""
        return self.filter_undecided().filter(_IS_UNDER_REVIEW)

    def filter_open(self) -> Self:
        return self.filter_by_status(EpisodeStatus.OPEN)

    def filter_snoozed(self) -> Self:
        return self.filter_by_status(EpisodeStatus.SNOOZED)

    def filter_decided(self) -> Self:
        return self.exclude(decision=None)

    def filter_faults(self) -> Self:
        return self.exclude(_IS_GAP)

    def filter_gaps(self) -> Self:
        return self.filter(_IS_GAP)

    def order_by_priority(self) -> Self:
        """Order faults before gaps, each by severity times the station's importance."""
        return self.alias(gap=_IS_GAP, rank=_RANK).order_by("gap", "-rank", "pk")

    def select_queue_items(self) -> Self:
        """Keep the top-ranked episode of each incident, annotated with its count of `members`."""
        grouped = self.exclude(incident=None).alias(rank=_RANK)
        top_ranked_ids = (
            grouped.order_by("incident", "-rank", "pk").distinct("incident").values("pk")
        )
        same_incident = self.filter(incident=OuterRef("incident")).order_by().values("incident")
        member_count = Subquery(same_incident.annotate(size=Count("pk")).values("size"))
        items = self.filter(Q(incident=None) | Q(pk__in=top_ranked_ids))
        return items.annotate(members=Coalesce(member_count, 1)).order_by_priority()


class Episode(SeriesPeriodModel):
    """One fault or gap of a series. A re-check keeps its id, and never changes a decided one."""

    incident = models.ForeignKey(Incident, models.SET_NULL, null=True, related_name="episodes")
    cause = models.CharField(max_length=100, blank=True)  # the assessment's label of its incident
    end = models.DateTimeField()
    count = models.PositiveBigIntegerField()
    kind = models.CharField(max_length=40)
    level = models.PositiveSmallIntegerField()
    flag = models.PositiveSmallIntegerField()
    probability = models.FloatField(null=True)
    error = models.FloatField()
    shift = models.FloatField(default=0, db_default=0)  # of a step: the error of all later values
    severity = models.FloatField()
    reason = models.TextField()
    peak = models.BooleanField(default=False)  # it overlaps a flood peak or an extreme value
    live = models.BooleanField(default=False)  # based on live results, which will be revised
    rows = models.BinaryField()  # its serialised assessment rows, which a decision refers to
    suggestions = models.PositiveBigIntegerField()  # the number of rows with a suggestion
    version = models.PositiveIntegerField(default=1)  # incremented when the rows change
    cleared = models.BooleanField(default=False)  # the last check no longer detected it
    snoozed_until = models.DateTimeField(null=True)
    decision = models.ForeignKey(Decision, models.PROTECT, null=True, related_name="+")

    objects = EpisodeQuerySet.as_manager()

    class Meta:
        constraints = [
            build_period_constraint(),
            models.CheckConstraint(name="episode_level_is_known", condition=Q(level__lte=6)),
            models.CheckConstraint(
                name="decided_episode_is_not_cleared", condition=Q(cleared=False) | Q(decision=None)
            ),
        ]

    def __str__(self) -> str:
        return f"episode {self.pk}"

    @property
    def is_gap(self) -> bool:
        return self.kind == FaultKind.GAP.label

    @property
    def status(self) -> str:
        if self.decision:
            return _STATUS_BY_ACTION[self.decision.action]
        if self.cleared:
            return EpisodeStatus.CLEARED
        is_snoozed = self.snoozed_until and self.snoozed_until > timezone.now()
        return EpisodeStatus.SNOOZED if is_snoozed else EpisodeStatus.OPEN


class UnsettledPeriod(PeriodModel):
    """A period after a pending shift, whose valid values are published with flag 2."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="unsettled_periods")
    start = models.DateTimeField()
    end = models.DateTimeField(null=True)  # null means open-ended

    class Meta:
        constraints = [build_period_constraint()]

    def __str__(self) -> str:
        return f"unsettled period {self.pk}"
