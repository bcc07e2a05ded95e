"""Qualifier codes that a network defines."""

from django.core.validators import RegexValidator
from django.db import models

from stations.models.network import Network

QUALIFIER_CODE_PATTERN = r"\A[^\s,\x00-\x1f\x7f]([^,\x00-\x1f\x7f]{0,18}[^\s,\x00-\x1f\x7f])?\Z"


class Qualifier(models.Model):
    """A code that reviewers put on time ranges. A row may also redefine a built-in code."""

    network = models.ForeignKey(Network, models.CASCADE, related_name="qualifiers")
    code = models.CharField(
        max_length=20,
        validators=[
            RegexValidator(QUALIFIER_CODE_PATTERN, "A code has 1 to 20 characters, and no comma.")
        ],
        help_text="As it stands in downloads. Every network has ice, snow, estimated and dry.",
    )
    meaning = models.CharField(max_length=200, blank=True)
    representative = models.BooleanField(
        default=True, help_text="Untick it to keep the ranges that it marks out of fitting."
    )

    class Meta:
        ordering = ["network", "code"]
        constraints = [
            models.UniqueConstraint(name="one_meaning_per_code", fields=["network", "code"])
        ]

    def __str__(self) -> str:
        return self.code
