"""API tokens."""

from django.conf import settings
from django.db import models


class Token(models.Model):
    """An API token. Only its SHA-256 is stored, so a database leak exposes no credential."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"token {self.pk} of {self.user}"
