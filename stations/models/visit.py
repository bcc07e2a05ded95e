"""Field visits."""

from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from stations.models.constraints import build_choices_constraint
from stations.models.series import Channel, Series
from stations.models.station import Station


class VisitKind(models.TextChoices):
    READING = "reading"
    TOTAL = "total"
    SWAP = "swap"
    DATUM = "datum"
    NOTE = "note"


MEASUREMENT_KINDS = (VisitKind.READING, VisitKind.TOTAL)
DISCONTINUITY_KINDS = (VisitKind.SWAP, VisitKind.DATUM)  # the record may step there


class VisitQuerySet(models.QuerySet["Visit"]):
    def filter_active(self) -> Self:
        return self.filter(withdrawn=None)

    def filter_by_series(self, series: Series) -> Self:
        """Keep the visits of `series`, and those of its whole station."""
        return self.filter(Q(series=series) | Q(series=None), station=series.station_id)


class Visit(models.Model):
    """A dated field record of a station, or of one of its series."""

    station = models.ForeignKey(Station, models.PROTECT, related_name="visits")
    series = models.ForeignKey(Series, models.PROTECT, null=True, related_name="visits")
    channel = models.ForeignKey(Channel, models.PROTECT, null=True, related_name="+")
    kind = models.CharField(max_length=10, choices=VisitKind)
    time = models.DateTimeField()
    since = models.DateTimeField(null=True)  # the start of a check gauge's total
    value = models.FloatField(null=True)
    tolerance = models.FloatField(null=True)  # null means the variable's default
    note = models.TextField(blank=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="visits")
    created = models.DateTimeField(auto_now_add=True)
    withdrawn = models.DateTimeField(null=True)
    withdrawn_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    reason = models.TextField(blank=True, default="")  # of the withdrawal

    objects = VisitQuerySet.as_manager()

    class Meta:
        ordering = ["time", "pk"]
        constraints = [
            build_choices_constraint("kind", VisitKind),
            models.CheckConstraint(
                name="a_measuring_visit_has_its_value",
                condition=~Q(kind__in=[VisitKind.READING, VisitKind.TOTAL])
                | Q(series__isnull=False, value__isnull=False),
            ),
            models.CheckConstraint(
                name="visit_total_starts_earlier", condition=Q(since__lt=models.F("time"))
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} at {self.station}, {self.time}"
