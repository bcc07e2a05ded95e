"""Detected internal waves."""

from django.conf import settings
from django.db import models

from stations.models.constraints import build_choices_constraint, build_period_constraint
from stations.models.period import PeriodModel
from stations.models.series import Series


class EventStatus(models.TextChoices):
    DETECTED = "detected"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"


class Event(PeriodModel):
    """An internal wave at a chain. Checks do not change one that a reviewer has labelled."""

    series = models.ForeignKey(Series, models.PROTECT, related_name="events")
    start = models.DateTimeField()
    end = models.DateTimeField()
    detected_at = models.DateTimeField(help_text="When the values so far first showed it.")
    amplitude = models.FloatField(help_text="The isotherms' largest excursion, in metres.")
    probability = models.FloatField()
    status = models.CharField(max_length=10, choices=EventStatus, default=EventStatus.DETECTED)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    labelled = models.DateTimeField(null=True)

    class Meta:
        ordering = ["start", "pk"]
        constraints = [build_choices_constraint("status", EventStatus), build_period_constraint()]

    def __str__(self) -> str:
        return f"event {self.pk}"
