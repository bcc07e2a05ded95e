"""Chunks of serialised rows, and the per-series summary of the results."""

from django.db import models

from stations.models.constraints import build_period_constraint
from stations.models.period import PeriodModel
from stations.models.series import Series
from stations.models.upload import Upload


class Chunk(PeriodModel):
    """Consecutive rows of one series from `start` to `end`, encoded by `arrow_codec`."""

    series = models.ForeignKey(Series, models.PROTECT, related_name="+", db_index=False)
    block = models.PositiveIntegerField(default=0)  # channel id // CHANNELS_PER_BLOCK
    start = models.DateTimeField()
    end = models.DateTimeField()
    data = models.BinaryField()

    class Meta:
        abstract = True


class RawChunk(Chunk):
    """Values as imported. A database trigger prevents updates and deletes."""

    upload = models.ForeignKey(Upload, models.PROTECT, related_name="chunks")
    count = models.PositiveIntegerField()

    class Meta:
        indexes = [
            models.Index(fields=["series", "end"]),
            models.Index(fields=["series", "id"]),  # finds the chunks that are not compacted yet
            models.Index(
                name="large_raw_chunks", fields=["series", "end"], condition=models.Q(count__gt=256)
            ),
        ]
        constraints = [build_period_constraint()]

    def __str__(self) -> str:
        return f"raw values of {self.series} from {self.start}"


class RepeatChunk(Chunk):
    """The rows at which an upload repeated stored values, in case their upload is withdrawn."""

    upload = models.ForeignKey(Upload, models.PROTECT, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["series", "end"])]

    def __str__(self) -> str:
        return f"repeats in {self.series} from {self.start}"


class AssessmentChunk(Chunk):
    """The latest QC results, with the values that were assessed. They can be recomputed."""

    downsampled = models.BinaryField(null=True)  # min-max rows for charts of long periods
    sha256 = models.CharField(max_length=64)  # lets a re-check skip unchanged chunks

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_assessment_per_start", fields=["series", "start", "block"]
            ),
            build_period_constraint(),
        ]

    def __str__(self) -> str:
        return f"assessment of {self.series} from {self.start}"


class Summary(models.Model):
    """Aggregates of a series' latest results, small enough to load for a whole network."""

    series = models.OneToOneField(Series, models.CASCADE, primary_key=True)
    levels = models.BinaryField()  # serialised LevelCountRows: the row count by day and level
    live_levels = models.BinaryField(null=True)  # the same, for the rows with live results
    # By channel: the lowest valid value, and the value above which an episode is a peak.
    normal_ranges = models.JSONField(default=dict)
    step = models.DurationField()
    last_value = models.DateTimeField(null=True)
    # The highest upload and decision ids that the results reflect.
    last_upload = models.PositiveBigIntegerField()
    last_decision = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"summary of {self.series}"


MAX_SMALL_CHUNK_ROWS = 256  # raw chunks up to this size are compacted


class HeldChunk(Chunk):
    """Imported rows that fall in an approved period. Reopening moves them to a new upload."""

    upload = models.ForeignKey(Upload, models.PROTECT, related_name="held_chunks")
    count = models.PositiveIntegerField()

    class Meta:
        indexes = [models.Index(fields=["series", "end"])]

    def __str__(self) -> str:
        return f"held values of {self.series} from {self.start}"


class CompactedChunk(Chunk):
    """A copy of the rows of many small raw chunks, each row with the rank of its upload."""

    count = models.PositiveIntegerField()

    class Meta:
        indexes = [models.Index(fields=["series", "end"])]

    def __str__(self) -> str:
        return f"compacted chunk of {self.series} from {self.start}"
