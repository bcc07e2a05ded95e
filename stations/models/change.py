"""The change feed behind the API's `changed_since`."""

from django.db import models
from django.db.models.functions import Now

from stations.models.constraints import build_choices_constraint, build_period_constraint
from stations.models.series import Series


class ChangeCause(models.TextChoices):
    IMPORT = "import"
    WITHDRAWAL = "withdrawal"
    DECISION = "decision"
    APPROVAL = "approval"
    CHECK = "check"


class Change(models.Model):
    """A period in which a download of the series may differ from what it was before."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="changes", db_index=False)
    start = models.DateTimeField()
    end = models.DateTimeField(null=True)  # null means open-ended
    cause = models.CharField(max_length=10, choices=ChangeCause)
    created = models.DateTimeField(db_default=Now())  # on the database's clock, like the cursor

    class Meta:
        indexes = [models.Index(fields=["series", "created"])]
        constraints = [build_choices_constraint("cause", ChangeCause), build_period_constraint()]

    def __str__(self) -> str:
        return f"{self.cause} in {self.series} from {self.start}"
