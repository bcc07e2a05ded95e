"""Imports, their original files, and their withdrawals."""

from django.conf import settings
from django.db import models

from stations.models.network import Network


class Upload(models.Model):
    """One import: an immutable batch of raw values.

    Where batches conflict the earliest wins, unless a later one was imported with `replace`.
    """

    network = models.ForeignKey(Network, models.PROTECT, related_name="uploads")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, blank=True, related_name="uploads"
    )
    created = models.DateTimeField(auto_now_add=True)
    replace = models.BooleanField("replaces conflicting values", default=False)
    options = models.JSONField("read with", default=dict, blank=True)
    new = models.PositiveBigIntegerField()
    repeated = models.PositiveBigIntegerField()
    conflicting = models.PositiveBigIntegerField()
    rejected = models.PositiveBigIntegerField()
    held = models.PositiveBigIntegerField(default=0)  # rows held because their period is approved
    releases = models.ForeignKey("self", models.PROTECT, null=True, related_name="released")
    problems = models.JSONField(default=list, blank=True)
    notes = models.JSONField(default=list, blank=True)

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["network", "-id"])]

    def __str__(self) -> str:
        return f"upload {self.pk}"


class Withdrawal(models.Model):
    """Excludes an upload's values from the published series. They stay stored."""

    upload = models.OneToOneField(Upload, models.PROTECT, related_name="withdrawal")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    reason = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"withdrawal of {self.upload}"


class Original(models.Model):
    """The bytes of an imported file as a Zstandard frame, deduplicated by SHA-256."""

    sha256 = models.CharField(max_length=64, primary_key=True)
    size = models.PositiveBigIntegerField()
    content = models.BinaryField()

    def __str__(self) -> str:
        return self.sha256


class UploadFile(models.Model):
    upload = models.ForeignKey(Upload, models.PROTECT, related_name="files")
    name = models.TextField()
    lists_stations = models.BooleanField(default=False)
    original = models.ForeignKey(Original, models.PROTECT, related_name="+")
    # the byte offset of `original` in a growing file
    offset = models.PositiveBigIntegerField(default=0)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name
