"""State of the stale-series alerts and the e-mail digests."""

from datetime import timedelta
from statistics import median_low

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models

from stations.models.series import Series


class DeliveryStatus(models.Model):
    """The intervals at which a series' values arrive, as observed by the scheduler."""

    series = models.OneToOneField(Series, models.CASCADE, primary_key=True, related_name="+")
    last_value = models.DateTimeField()
    # For each of the latest live deliveries: the age of the previous value when it arrived.
    delivery_intervals = ArrayField(models.DurationField(), default=list)
    # the current outage needs no further evaluation
    is_alert_evaluated = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"delivery status of {self.series}"

    @property
    def median_delivery_interval(self) -> timedelta | None:
        """The median interval, or None unless the series receives live values."""
        return median_low(self.delivery_intervals) if len(self.delivery_intervals) > 1 else None


class Subscription(models.Model):
    """A user's e-mail digest settings, and the ids of the `episodes` and `runs` already sent."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    address = models.EmailField("e-mail address")
    hours = models.PositiveSmallIntegerField(
        "how often",
        choices=[
            (1, "At most once an hour"),
            (6, "At most every six hours"),
            (24, "At most daily"),
        ],
        default=1,
    )
    created = models.DateTimeField(auto_now_add=True)
    after_episode = models.PositiveBigIntegerField(default=0)  # the highest episode id at `created`
    episodes = ArrayField(models.BigIntegerField(), default=list)
    runs = ArrayField(models.BigIntegerField(), default=list)
    sent = models.DateTimeField(null=True)
    error = models.TextField(blank=True)  # why the last attempt failed

    def __str__(self) -> str:
        return f"digest for {self.user}"
