"""Base classes and query helpers for models with a `start` and an inclusive `end`."""

from datetime import datetime
from typing import Any, Self

from django.contrib.postgres.fields import ArrayField
from django.db import models

from stations.models.series import Series
from stations.storage.time_ranges import TimeRange


def filter_overlapping[QuerySetT: models.QuerySet](
    queryset: QuerySetT, start: datetime | None, end: datetime | None
) -> QuerySetT:
    """Keep the rows that overlap `start` to `end` inclusive. None means unbounded."""
    return queryset.filter(build_overlap_condition(start, end)) if start or end else queryset


def filter_overlapping_range[QuerySetT: models.QuerySet](
    queryset: QuerySetT, time_range: TimeRange
) -> QuerySetT:
    """Keep the rows that overlap `time_range`."""
    return filter_overlapping(queryset, time_range.start_or_none, time_range.last_or_none)


def build_overlap_condition(start: datetime | None, end: datetime | None) -> models.Q:
    """Build the condition of `filter_overlapping`."""
    has_started = models.Q(start__lte=end) if end else models.Q(start__isnull=False)
    # Negated, so that rows with a null `end` match.
    return has_started & ~models.Q(end__lt=start) if start else has_started


def list_time_ranges(queryset: models.QuerySet) -> list[TimeRange]:
    """Return the time range of each row, without loading its other fields."""
    bounds = queryset.values_list("start", "end")
    return [TimeRange.from_inclusive(start, end) for start, end in bounds]


class PeriodModel(models.Model):
    """A model with the fields `start` and `end`. Both are inclusive; null means unbounded."""

    start: Any
    end: Any

    class Meta:
        abstract = True

    @property
    def time_range(self) -> TimeRange:
        return TimeRange.from_inclusive(self.start, self.end)


class SeriesPeriodModel(PeriodModel):
    """A period of a series, or of some of its channels."""

    series = models.ForeignKey(Series, models.PROTECT, related_name="%(class)ss")
    channels = ArrayField(models.BigIntegerField(), default=list, blank=True)  # empty means all
    start = models.DateTimeField()

    class Meta:
        abstract = True


class PeriodQuerySet[ModelT: models.Model](models.QuerySet[ModelT]):
    def filter_overlapping(self, start: datetime | None, end: datetime | None) -> Self:
        return filter_overlapping(self, start, end)

    def filter_overlapping_range(self, time_range: TimeRange) -> Self:
        return filter_overlapping_range(self, time_range)
