"""Series, their seasonal limits, and the channels of chains and grids."""

import calendar
from datetime import timedelta

from django.contrib.gis.db import models
from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator

from analytics.core import channels, variables
from analytics.core.series import Key
from analytics.core.series_settings import Sensitivity, SeriesSettings
from analytics.core.settings import Bounds, Limits
from stations.models.constraints import build_period_constraint
from stations.models.station import Station


def _build_limit_field(name: str) -> models.FloatField[float | None, float | None]:
    help_text = Limits.model_fields[name].description or ""
    return models.FloatField(null=True, blank=True, help_text=help_text)


LIMIT_FIELDS = ("minimum", "maximum", "rate")
DETECTION_FIELDS = ("tolerance", "relative_tolerance", "sensitivity", "muted_kinds", "regulated")


class SeriesLayout(models.TextChoices):
    SCALAR = "", "one value at a time"
    DEPTHS = "depths", "a value for each depth"
    CELLS = "cells", "a value for each cell"

    @classmethod
    def from_key(cls, key: Key) -> SeriesLayout:
        return cls.CELLS if channels.is_cell(key) else cls.DEPTHS if key.channel else cls.SCALAR


# Radar quality indicators, such as GDOP: stored as series, but neither assessed nor listed.
IS_ANCILLARY = models.Q(layout=SeriesLayout.CELLS, variable__in=channels.ANCILLARY_VARIABLES)


def _build_limits_constraint() -> models.CheckConstraint:
    return models.CheckConstraint(
        name="%(class)s_limits_are_possible",
        condition=models.Q(minimum__lt=models.F("maximum"), rate__gt=0),
        violation_error_message="The minimum must lie below the maximum, and the rate above zero.",
    )


class Series(models.Model):
    """One variable at one station over time, in the variable's canonical unit."""

    station = models.ForeignKey(Station, models.PROTECT, related_name="series")
    variable = models.CharField(max_length=200)
    clock = models.CharField(
        max_length=8, choices=[("utc", "times in UTC"), ("date", "plain dates")], default="utc"
    )
    layout = models.CharField(max_length=8, choices=SeriesLayout, blank=True, editable=False)
    # of a variable outside the catalogue
    stated_unit = models.TextField(blank=True, editable=False)
    has_flags = models.BooleanField(default=False, editable=False)  # it has provider quality flags
    datum = models.CharField(
        max_length=200, blank=True, help_text="What a level is measured from, such as NAVD88."
    )
    step = models.DurationField(
        null=True,
        blank=True,
        validators=[
            MinValueValidator(timedelta(seconds=1)),
            MaxValueValidator(timedelta(days=366)),
        ],
        help_text="How often it should report, as 00:15:00, or 1 00:00:00 for daily. It counts as "
        "silent after three such steps. Blank: as often as lately.",
    )
    minimum = _build_limit_field("minimum")
    maximum = _build_limit_field("maximum")
    rate = _build_limit_field("rate")
    tolerance = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="The smallest error worth a review, in the series' unit.",
    )
    relative_tolerance = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(1)],
        help_text="The same as a fraction of the value, such as 0.05. The larger of the two "
        "applies. With both blank, the variable's tolerance applies.",
    )
    sensitivity = models.CharField(
        max_length=8,
        blank=True,
        choices=[("", "normal"), ("low", "low"), ("high", "high")],
        help_text="Low flags only the more probable faults; high also flags less probable ones.",
    )
    muted_kinds = ArrayField(models.CharField(max_length=40), default=list, blank=True)
    regulated = models.BooleanField(
        null=True,
        blank=True,
        help_text="Steps are normal, as below a gate. Unknown: recognised from the record.",
    )
    start = models.DateTimeField("first time (UTC)", null=True, editable=False)
    end = models.DateTimeField("last time (UTC)", null=True, editable=False)
    count = models.PositiveBigIntegerField("raw values", default=0, editable=False)
    # The highest id of a compacted raw chunk.
    last_compacted_id = models.PositiveBigIntegerField(default=0, editable=False)
    # imports since the last compaction
    uncompacted_count = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        verbose_name_plural = "series"
        ordering = ["station__code", "variable", "pk"]
        constraints = [
            models.UniqueConstraint(name="one_series_per_variable", fields=["station", "variable"]),
            _build_limits_constraint(),
            build_period_constraint(),
        ]

    def __str__(self) -> str:
        return f"{self.station}, {self.label}"

    @property
    def key(self) -> Key:
        return Key(self.station.code, self.variable)

    @property
    def label(self) -> str:
        return variables.get_variable(self.variable).label

    @property
    def unit(self) -> str:
        return variables.get_variable(self.variable).unit or self.stated_unit

    @property
    def is_multichannel(self) -> bool:
        """Whether the series has a value for each depth or cell."""
        return self.layout != SeriesLayout.SCALAR

    @property
    def paired_variable(self) -> str | None:
        """The other component of this variable's vector, if it has one."""
        return {
            channels.EASTWARD_CURRENT: channels.NORTHWARD_CURRENT,
            channels.NORTHWARD_CURRENT: channels.EASTWARD_CURRENT,
        }.get(self.variable)

    @property
    def limits(self) -> Limits:
        seasons = {
            month: Bounds(minimum=season.minimum, maximum=season.maximum, rate=season.rate)
            for season in self.seasons.all()
            for month in season.months
        }
        return Limits(minimum=self.minimum, maximum=self.maximum, rate=self.rate, seasons=seasons)

    @property
    def detection_settings(self) -> SeriesSettings:
        has_tolerance = self.tolerance is not None or self.relative_tolerance is not None
        tolerance = variables.Tolerance(self.tolerance or 0, self.relative_tolerance or 0)
        return SeriesSettings(
            tolerance=tolerance if has_tolerance else None,
            sensitivity=Sensitivity(self.sensitivity or Sensitivity.NORMAL),
            muted_kinds=frozenset(self.muted_kinds),
            is_regulated=self.regulated,
        )


class Season(models.Model):
    """Limits that override those of the series in a range of months."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="seasons")
    first = models.PositiveSmallIntegerField(
        "from", choices=list(enumerate(calendar.month_name))[1:]
    )
    last = models.PositiveSmallIntegerField("to", choices=list(enumerate(calendar.month_name))[1:])
    minimum = _build_limit_field("minimum")
    maximum = _build_limit_field("maximum")
    rate = _build_limit_field("rate")

    class Meta:
        ordering = ["first"]
        constraints = [_build_limits_constraint()]

    def __str__(self) -> str:
        return f"{self.get_first_display()} to {self.get_last_display()}"

    @property
    def months(self) -> list[int]:
        return [
            (self.first + offset - 1) % 12 + 1
            for offset in range((self.last - self.first) % 12 + 1)
        ]


class Channel(models.Model):
    """A depth of a chain or a cell of a grid, shared by the station's variables."""

    station = models.ForeignKey(Station, models.PROTECT, related_name="channels")
    name = models.CharField(max_length=100)
    depth = models.FloatField(null=True, blank=True, help_text="Metres below the surface.")
    location = models.PointField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_channel_per_name", fields=["station", "name"]),
            models.CheckConstraint(
                name="channel_has_depth_or_location",
                condition=models.Q(depth__isnull=False) | models.Q(location__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.station}, {self.name}"
