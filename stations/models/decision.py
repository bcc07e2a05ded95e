"""Reviewers' decisions, which are replayed over the raw values to give the published series."""

import copy
import uuid
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from stations.models.constraints import build_choices_constraint, build_period_constraint
from stations.models.period import PeriodQuerySet, SeriesPeriodModel
from stations.storage.time_ranges import TimeRange


class Action(models.TextChoices):
    ACCEPT = "accept"
    KEEP = "keep"
    REJECT = "reject"
    SET = "set"
    OFFSET = "offset"
    DRIFT = "drift"
    SHIFT = "shift"
    QUALIFY = "qualify"
    IMPORT = "import"
    END = "end"
    UNDO = "undo"


OPEN_ENDED_ACTIONS = (Action.REJECT, Action.OFFSET, Action.QUALIFY)

_SUMMARY_TEMPLATES: dict[str, str] = {
    Action.ACCEPT: "Accepted",
    Action.KEEP: "Kept",
    Action.REJECT: "Rejected",
    Action.SET: "Set by hand",
    Action.OFFSET: "Offset by {offset:+g} {unit}",
    Action.DRIFT: "Drift corrected by {offset:+g} to {end_offset:+g} {unit}",
    Action.SHIFT: "Clock shifted by {shift}",
    Action.QUALIFY: "Qualified as {code}",
    Action.IMPORT: "Imported as reviewed",
    Action.END: "Ended decision {ends}",
    Action.UNDO: "Undid decision {undoes}",
}
_SECONDS_BY_UNIT = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


class DecisionQuerySet(PeriodQuerySet["Decision"]):
    def filter_active(self) -> Self:
        """Keep the decisions that are neither undone nor themselves an undo."""
        return self.filter(undoes=None, undone_by=None)

    def list_effective(
        self, condition: Q | None = None, as_of: datetime | None = None
    ) -> list[Decision]:
        """Return the decisions active now or at `as_of`, in order, with END decisions applied."""
        decisions = self if condition is None else self.filter(condition | Q(action=Action.END))
        if as_of is None:
            return _apply_end_decisions(decisions.filter_active().order_by("pk"))
        is_not_undone = Q(undone_by=None) | Q(undone_by__created__gt=as_of)
        return _apply_end_decisions(
            decisions.filter(is_not_undone, undoes=None, created__lte=as_of).order_by("pk")
        )


class Decision(SeriesPeriodModel):
    """A reviewer's action on a time range. A database trigger prevents updates and deletes."""

    # shared by the decisions of one request
    batch = models.UUIDField(default=uuid.uuid4, db_index=True)
    episode = models.ForeignKey("Episode", models.PROTECT, null=True, related_name="decisions")
    visit = models.ForeignKey("Visit", models.PROTECT, null=True, related_name="decisions")
    action = models.CharField(max_length=10, choices=Action)
    end = models.DateTimeField(null=True)  # null means open-ended: it applies to future values too
    count = models.PositiveBigIntegerField()
    # serialised DecisionRows: the values that the reviewer saw
    rows = models.BinaryField(null=True)
    parameters = models.JSONField(default=dict, blank=True)  # of an action that is replayed
    undoes = models.OneToOneField("self", models.PROTECT, null=True, related_name="undone_by")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="decisions")
    comment = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)

    objects = DecisionQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [
            build_choices_constraint("action", Action),
            build_period_constraint(),
            models.CheckConstraint(
                name="open_ended_action_is_allowed",
                condition=Q(end__isnull=False)
                | Q(action__in=[*OPEN_ENDED_ACTIONS, Action.END, Action.UNDO]),
            ),
            models.CheckConstraint(
                name="only_an_undo_undoes",
                condition=Q(action=Action.UNDO, undoes__isnull=False)
                | (~Q(action=Action.UNDO) & Q(undoes__isnull=True)),
            ),
            models.CheckConstraint(
                name="decision_snapshot_is_stored",
                condition=~Q(action__in=[Action.ACCEPT, Action.KEEP, Action.SET, Action.IMPORT])
                | Q(rows__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"decision {self.pk} ({self.action})"

    @property
    def shift(self) -> timedelta:
        return timedelta(seconds=self.parameters.get("seconds", 0))

    @property
    def code(self) -> str:
        return self.parameters.get("code", "")

    @property
    def summary(self) -> str:
        if estimator := self.parameters.get("estimator"):
            return f"Set to the {estimator} estimates"
        seconds = self.shift.total_seconds()
        exact_units = ((name, size) for name, size in _SECONDS_BY_UNIT if seconds % size == 0)
        name, size = next(exact_units, _SECONDS_BY_UNIT[-1])
        fields = {"unit": self.series.unit, "shift": f"{seconds / size:+g} {name}"}
        text = _SUMMARY_TEMPLATES[self.action].format(
            undoes=self.undoes_id, **fields, **self.parameters
        )
        is_open_ended = self.end is None and self.action in OPEN_ENDED_ACTIONS
        return text.strip() + (" until further notice" if is_open_ended else "")


def _apply_end_decisions(decisions: Iterable[Decision]) -> list[Decision]:
    """Drop the END decisions, and replace each one that they end by a copy with that `end`."""
    decisions = list(decisions)
    end_decisions = [decision for decision in decisions if decision.action == Action.END]
    end_decisions.sort(
        key=lambda decision: decision.start, reverse=True
    )  # so that the earliest counts
    end_times_by_id = {
        decision.parameters["ends"]: TimeRange(end=decision.start).last
        for decision in end_decisions
    }
    effective = [decision for decision in decisions if decision.action != Action.END]
    for index, decision in enumerate(effective):
        if decision.pk in end_times_by_id:
            effective[index] = copy.copy(decision)
            effective[index].end = end_times_by_id[decision.pk]
    return effective
