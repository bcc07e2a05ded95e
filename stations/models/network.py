"""Networks, and their members' roles."""

from datetime import UTC, datetime, time
from typing import Any

import pydantic
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models

from analytics.core.settings import Settings
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.models.constraints import build_choices_constraint


def validate_settings(value: Any) -> None:
    """Raise ValidationError, with a message per problem, unless `value` is valid `Settings`."""
    try:
        Settings.model_validate(value)
    except pydantic.ValidationError as error:
        raise ValidationError(
            [": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors()]
        ) from error


def validate_timezone(value: str) -> None:
    """Raise ValidationError unless `value` is a time zone that the file readers accept."""
    try:
        ParseOptions(timezone=value)
    except FormatError as error:
        raise ValidationError(str(error)) from error


class Network(models.Model):
    """Stations that are assessed together and share access rights."""

    name = models.CharField(max_length=100, unique=True)
    timezone = models.CharField(
        "time zone",
        max_length=64,
        blank=True,
        validators=[validate_timezone],
        help_text="For imported times that state no zone: Europe/Berlin, or +01:00 for loggers "
        "that ignore summer time. Stored values are not shifted.",
    )
    settings = models.JSONField(default=dict, blank=True, validators=[validate_settings])
    refit_days = models.PositiveSmallIntegerField(
        "days between fits",
        default=7,
        help_text="A model of this age is fitted anew, with its links, if values or decisions "
        "have come since. 0 turns that off.",
    )
    review_from = models.DateField(
        null=True,
        blank=True,
        help_text="Episodes that end before this day (UTC) stay out of the queue and the map. "
        "Their values are still checked and flagged.",
    )
    simulated = models.BooleanField(default=False, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(name="network_has_a_name", condition=~models.Q(name=""))
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def review_start(self) -> datetime | None:
        """Return midnight UTC on `review_from`, or None if that is not set."""
        return datetime.combine(self.review_from, time.min, UTC) if self.review_from else None

    @property
    def effective_settings(self) -> Settings:
        """The stored settings, with the stations' excluded neighbours."""
        stored_settings = Settings.model_validate(self.settings)
        pairs = self.stations.exclude(exclusions=None).values_list(
            "code", "exclusions__source__code"
        )
        return stored_settings.model_copy(
            update={"excluded": sorted({*stored_settings.excluded, *pairs})}
        )


class Role(models.IntegerChoices):
    """A member's access level. Each role includes the permissions of the lower ones."""

    VIEWER = 1, "viewer"
    REVIEWER = 2, "reviewer"
    APPROVER = 3, "approver"
    ADMINISTRATOR = 4, "administrator"


class Membership(models.Model):
    network = models.ForeignKey(Network, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role, default=Role.VIEWER)

    class Meta:
        verbose_name = "member"
        constraints = [
            models.UniqueConstraint(name="one_role_per_network", fields=["network", "user"]),
            build_choices_constraint("role", Role),
        ]

    def __str__(self) -> str:
        return f"{self.user}, {self.get_role_display()} of {self.network}"
