"""Approved periods."""

import uuid
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from stations.models.constraints import build_period_constraint
from stations.models.period import PeriodModel, PeriodQuerySet
from stations.models.series import Series


class ApprovalQuerySet(PeriodQuerySet["Approval"]):
    def filter_active(self) -> Self:
        return self.filter(reopened=None)


class Approval(PeriodModel):
    """An approved, locked period of a series. An approver can reopen it, giving a reason."""

    series = models.ForeignKey(Series, models.PROTECT, related_name="approvals")
    start = models.DateTimeField()
    end = models.DateTimeField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="approvals")
    created = models.DateTimeField(default=timezone.now)
    batch = models.UUIDField(default=uuid.uuid4)  # shared by the approvals of one request
    comment = models.TextField(blank=True, default="")
    summary = models.JSONField(default=dict, blank=True)  # the approver's preview
    # serialised FlagRows: the rows with a flag above 1 at approval
    flags = models.BinaryField(null=True)
    # Reopening part of a period creates remainders, which keep the original approver and time.
    remainder_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="remainders")
    reopened = models.DateTimeField(null=True)
    reopened_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    reason = models.TextField(blank=True)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        constraints = [
            build_period_constraint(),
            models.CheckConstraint(
                name="reopening_has_user_and_reason",
                condition=Q(reopened=None, reopened_by=None)
                | (Q(reopened__isnull=False, reopened_by__isnull=False) & ~Q(reason="")),
            ),
        ]

    def __str__(self) -> str:
        return f"approval of {self.series} from {self.start} to {self.end}"
