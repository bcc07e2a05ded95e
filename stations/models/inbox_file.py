"""The import state of the files in the watched directory."""

from django.db import models

from stations.models.network import Network
from stations.models.staged_upload import StagedUpload


class InboxFile(models.Model):
    """A file in the watched directory. If a path has several rows, the newest is current."""

    path = models.TextField()  # relative to the watched directory
    network = models.ForeignKey(Network, models.CASCADE, null=True, related_name="inbox_files")
    scanned_at = models.DateTimeField()
    # hash of the file's state and mapping when last processed
    signature = models.TextField(blank=True)
    # imports that started but did not finish
    attempts = models.PositiveSmallIntegerField(default=0)
    # The length and hash of the prefix that has been imported.
    size = models.PositiveBigIntegerField(default=0)
    sha256 = models.CharField(max_length=64, blank=True)
    # Why the file is quarantined, and a copy that can be imported from the upload page.
    error = models.TextField(blank=True)
    staged_upload = models.OneToOneField(
        StagedUpload, models.SET_NULL, null=True, related_name="inbox_file"
    )

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["path"])]

    def __str__(self) -> str:
        return self.path
