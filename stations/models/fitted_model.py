"""Groups of series, their fitted models, and the models' station-weight graphs."""

from datetime import timedelta

from django.contrib.postgres.fields import ArrayField
from django.db import models

from stations.models.network import Network
from stations.models.series import Series


class FittedModel(models.Model):
    """The serialised model of one fit of a group. `version` counts the network's fits."""

    network = models.ForeignKey(Network, models.PROTECT, related_name="fitted_models")
    version = models.PositiveIntegerField()
    data = models.BinaryField()  # NetworkModel.to_bytes; emptied when the model is replaced
    config_hash = models.CharField(max_length=64)  # digest of the settings, series and positions
    counts = models.JSONField()  # rows imported until then, by series id
    notes = models.JSONField(default=list)  # which estimators could not run, and why
    training_end = models.DateTimeField(null=True)  # it was fitted on values before this
    # Copied from the model, so that the planner need not load it:
    step = models.DurationField(default=timedelta)  # the typical sampling step of its series
    context_margin = models.DurationField(default=timedelta)
    warm_up = models.DurationField(default=timedelta)
    # The duration that one job assesses; null means the whole record.
    partition_length = models.DurationField(null=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_model_per_version", fields=["network", "version"])
        ]

    def __str__(self) -> str:
        return f"version {self.version}"


class Group(models.Model):
    """Series that share a model, as `analytics.partitioning` splits a network."""

    network = models.ForeignKey(Network, models.PROTECT, related_name="groups")
    target_series_ids = ArrayField(models.BigIntegerField())  # the series that it assesses
    halo_series_ids = ArrayField(models.BigIntegerField())  # the series that are only predictors
    config_hash = models.CharField(max_length=64)  # the model is current if its hash equals this
    base_group = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    model = models.ForeignKey(FittedModel, models.PROTECT, null=True, related_name="+")
    live_start = models.DateTimeField(null=True)  # rows from this time on have live results
    # When a live row last arrived; null if there are none.
    live_received_at = models.DateTimeField(null=True)
    refit_queued_at = models.DateTimeField(null=True)  # when a scheduled refit was last queued
    results_updated_at = models.DateTimeField(null=True)  # when its results last changed

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"group {self.pk}"

    @property
    def member_series_ids(self) -> list[int]:
        return self.target_series_ids + self.halo_series_ids


class Link(models.Model):
    """An edge of the current model's station-weight graph: `source` helps to estimate `target`."""

    target = models.ForeignKey(Series, models.CASCADE, related_name="links")
    source = models.ForeignKey(Series, models.CASCADE, related_name="+")
    season = models.CharField(max_length=20)
    weight = models.FloatField()
    correlation = models.FloatField()
    lag_seconds = models.FloatField(help_text="Positive where the source moves first.")
    distance_km = models.FloatField(null=True)
    height_m = models.FloatField(null=True, help_text="Of the source above the target.")

    class Meta:
        ordering = ["target_id", "season", "-weight", "pk"]
        constraints = [
            models.UniqueConstraint(name="one_link_a_season", fields=["target", "source", "season"])
        ]

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}"
