"""Uploads that await their import, and saved parse options."""

from django.conf import settings
from django.db import models

from stations.models.network import Network
from stations.models.upload import Upload


class Source(models.Model):
    """Saved parse options for the files of one logger or agency."""

    network = models.ForeignKey(Network, models.CASCADE, related_name="sources")
    name = models.CharField(max_length=100)
    options = models.JSONField()  # ParseOptions.to_json

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(name="one_source_per_name", fields=["network", "name"])
        ]

    def __str__(self) -> str:
        return self.name


class StagedUpload(models.Model):
    """Files from the upload page, stored until a worker has imported them."""

    network = models.ForeignKey(Network, models.CASCADE, related_name="staged_uploads")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    created = models.DateTimeField(auto_now_add=True)
    options = models.JSONField(default=dict)
    replace = models.BooleanField(default=False)
    is_queued = models.BooleanField(default=False)  # the import is requested; reset if it fails
    attempts = models.PositiveSmallIntegerField(default=0)
    stage = models.TextField(blank=True)
    done = models.PositiveBigIntegerField(default=0)
    total = models.PositiveBigIntegerField(default=0)
    error = models.TextField(blank=True)
    upload = models.OneToOneField(Upload, models.PROTECT, null=True, related_name="+")

    def __str__(self) -> str:
        return f"staged upload {self.pk}"


class StagedFile(models.Model):
    staged_upload = models.ForeignKey(StagedUpload, models.CASCADE, related_name="files")
    name = models.TextField()
    lists_stations = models.BooleanField(default=False)
    content = models.BinaryField()  # a Zstandard frame

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name
