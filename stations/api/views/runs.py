"""Endpoints for the runs of background jobs."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from stations.api import filters
from stations.api.serializers import models
from stations.api.views.base import BaseViewSet
from stations.services import permissions
from stations.services.scheduling import runs


class RunViewSet(BaseViewSet):
    """Checks and tunings, newest first, with their progress or why they failed."""

    serializer_class = models.RunSerializer
    filterset_class = filters.RunFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_runs(self.request.user)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="retry", url_name="retry")
    def retry_run(self, request: Request, pk: str) -> Response:
        """Queue the unfinished work of this failed run, and return the new run."""
        return Response(self.get_serializer(runs.retry_run(self.user, self.get_object())).data)
