"""Stations, and exclusions between them."""

from django.contrib.gis.db import models
from django.core.validators import MaxValueValidator, MinValueValidator

from analytics.core.series import Site
from stations.models.network import Network


class Station(models.Model):
    network = models.ForeignKey(Network, models.PROTECT, related_name="stations")
    code = models.CharField(max_length=200, help_text="As the imported files spell it.")
    name = models.CharField(max_length=200, blank=True)
    location = models.PointField(null=True, blank=True)
    elevation = models.FloatField(null=True, blank=True, help_text="Metres above sea level.")
    importance = models.FloatField(
        default=1,
        validators=[MinValueValidator(0.01), MaxValueValidator(100)],
        help_text="Multiplies the rank of its episodes in the queue: 5 for a flood-warning gauge.",
    )

    class Meta:
        ordering = ["network_id", "code"]
        constraints = [
            models.UniqueConstraint(name="one_station_per_code", fields=["network", "code"]),
            models.CheckConstraint(name="station_has_a_code", condition=~models.Q(code="")),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return self.name or self.code

    @property
    def latitude(self) -> float | None:
        return self.location.y if self.location else None

    @property
    def longitude(self) -> float | None:
        return self.location.x if self.location else None

    @property
    def site(self) -> Site:
        return Site(self.name, self.latitude, self.longitude, self.elevation)


class Exclusion(models.Model):
    """An administrator's rule that `source` must not be a predictor of `target`."""

    target = models.ForeignKey(Station, models.CASCADE, related_name="exclusions")
    source = models.ForeignKey(Station, models.CASCADE, related_name="+", verbose_name="neighbour")

    class Meta:
        verbose_name = "excluded neighbour"
        ordering = ["target_id", "source_id"]
        constraints = [
            models.UniqueConstraint(name="one_exclusion_per_pair", fields=["target", "source"])
        ]

    def __str__(self) -> str:
        return f"{self.source} is no neighbour of {self.target}"
