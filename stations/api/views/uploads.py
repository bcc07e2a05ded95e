"""Endpoints for imports: of values, of visits, and from the watched directory."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from stations.api import filters
from stations.api.downloads import JSONErrorNegotiation, build_download_response
from stations.api.serializers import models, requests
from stations.api.serializers.requests import validate_parameters
from stations.api.views.base import BaseViewSet, JsonObject
from stations.formats.options import ParseOptions
from stations.models import InboxFile, Network
from stations.services import permissions
from stations.services.errors import InvalidRequestError, NotFoundError
from stations.services.ingestion import importer, inbox, uploads
from stations.services.ingestion.visits import import_visits
from stations.storage import original_files


class ImportParameters(serializers.Serializer):
    network = serializers.CharField(help_text="Its name.")
    source = serializers.CharField(  # type: ignore[assignment]
        required=False, help_text="A mapping saved on the upload page."
    )
    station = serializers.CharField(required=False)
    variable = serializers.CharField(required=False)
    unit = serializers.CharField(required=False)
    timezone = serializers.CharField(required=False)
    dayfirst = serializers.BooleanField(required=False, allow_null=True)
    decimal = serializers.CharField(required=False)
    sheet = serializers.CharField(required=False)


@extend_schema_serializer(component_name="NewUpload")
class UploadParameters(ImportParameters):
    files = serializers.ListField(child=serializers.FileField(), required=False)
    stations = serializers.FileField(required=False, help_text="A station list.")
    reviewed = serializers.BooleanField(
        required=False,
        allow_null=True,
        help_text="It is history: take over its corrections, qualifiers and approval.",
    )
    replace = serializers.BooleanField(default=False, help_text="Overrule conflicting values.")


@extend_schema_serializer(component_name="Posted")
class PostedValuesReportSerializer(serializers.Serializer):
    """The import report of posted values. Serializing it needs no database query."""

    id = serializers.IntegerField(help_text="The upload's.")
    created = serializers.DateTimeField()
    new = serializers.IntegerField()
    repeated = serializers.IntegerField()
    conflicting = serializers.IntegerField()
    held = serializers.IntegerField()
    problems = serializers.ListField(child=serializers.CharField())
    notes = serializers.ListField(child=serializers.CharField())


@extend_schema_serializer(component_name="VisitTable")
class VisitImportParameters(ImportParameters):
    file = serializers.FileField()


class VisitReportSerializer(serializers.Serializer):
    new = serializers.IntegerField(source="new_count")
    repeated = serializers.IntegerField(source="repeated_count")
    rejected = serializers.IntegerField(source="report.rejected_count")
    problems = serializers.ListField(source="report.problems", child=serializers.CharField())
    notes = serializers.ListField(source="report.notes", child=serializers.CharField())
    unused = serializers.ListField(source="report.unused_columns", child=serializers.CharField())


@extend_schema_serializer(component_name="Arrival")
class InboxFileSerializer(serializers.ModelSerializer):
    network = serializers.CharField(source="network.name", allow_null=True)
    looked = serializers.DateTimeField(source="scanned_at")

    class Meta:
        model = InboxFile
        fields = ["id", "network", "path", "looked", "error"]


class FileNameParameters(serializers.Serializer):
    name = serializers.CharField(required=False, help_text="By default, the first file.")


class UploadViewSet(BaseViewSet):
    """Imports, newest first, with their reports."""

    serializer_class = models.UploadSerializer
    filterset_class = filters.UploadFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_uploads(self.request.user)

    @extend_schema(
        request={"multipart/form-data": UploadParameters},
        responses={201: models.UploadSerializer},
    )
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Import files, all or nothing, and queue the check."""
        parameters = validate_parameters(UploadParameters, request.data)
        files = parameters.pop("files", [])
        station_list = parameters.pop("stations", None)
        should_replace = parameters.pop("replace")
        network, options = self._resolve_import_options(parameters)
        if not (files or station_list):
            raise InvalidRequestError("Send at least one file, as `files` or `stations`.")
        with ExitStack() as stack:
            paths = [
                stack.enter_context(original_files.open_temporary_copy(file.name, file))
                for file in files
            ]
            station_list_path = station_list and stack.enter_context(
                original_files.open_temporary_copy(station_list.name, station_list)
            )
            imported = importer.import_files(
                self.user, network, paths, options, station_list_path, should_replace
            )
        return Response(self.get_serializer(imported.upload).data, 201)

    @extend_schema(
        request={"multipart/form-data": VisitImportParameters},
        responses={201: VisitReportSerializer},
    )
    @action(detail=False, methods=["post"], url_path="visits", url_name="visits")
    def import_visits(self, request: Request) -> Response:
        """Import a table of field visits. Rows that cannot be used are reported."""
        parameters = validate_parameters(VisitImportParameters, request.data)
        file = parameters.pop("file")
        network, options = self._resolve_import_options(parameters)
        with original_files.open_temporary_copy(file.name, file) as path:
            imported = import_visits(self.user, network, path, options)
        return Response(VisitReportSerializer(imported).data, 201)

    @extend_schema(responses=InboxFileSerializer(many=True), filters=False)
    @action(detail=False, url_path="set-aside", url_name="set-aside")
    def list_quarantined_files(self, request: Request) -> Response:
        """List the watched directory's quarantined files. Only administrators see them."""
        page = self.paginate_queryset(inbox.list_quarantined_files(self.user))
        return self.get_paginated_response(InboxFileSerializer(page, many=True).data)

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.BINARY})
    @action(
        detail=True,
        content_negotiation_class=JSONErrorNegotiation,
        url_path="held",
        url_name="held",
    )
    def download_held_rows(self, request: Request, pk: str) -> HttpResponseBase:
        """Download the rows that are held by an approved period, with the published values."""
        return build_download_response(
            iter([uploads.build_held_table(self.user, self.get_object())]), "csv", f"held-{pk}"
        )

    @extend_schema(request=requests.CommentParameters)
    @action(detail=True, methods=["post"], url_path="withdraw", url_name="withdraw")
    def withdraw_upload(self, request: Request, pk: str) -> Response:
        """Remove the import from the published series. Its values and files stay stored."""
        reason = self.parse_post_parameters(requests.CommentParameters).get("comment", "")
        uploads.withdraw_upload(self.user, self.get_object(), reason)
        return self.retrieve(request)

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.BINARY})
    @action(
        detail=True,
        content_negotiation_class=JSONErrorNegotiation,
        url_path="rejected",
        url_name="rejected",
    )
    def download_rejected_rows(self, request: Request, pk: str) -> HttpResponseBase:
        """The rows that could not be read, each with its cause."""
        return build_download_response(
            uploads.list_rejected_rows(self.user, self.get_object()), "csv", f"rejected-{pk}"
        )

    @extend_schema(
        parameters=[FileNameParameters],
        responses={(200, "application/octet-stream"): OpenApiTypes.BINARY},
    )
    @action(
        detail=True,
        content_negotiation_class=JSONErrorNegotiation,
        url_path="original",
        url_name="original",
    )
    def download_original_file(self, request: Request, pk: str) -> StreamingHttpResponse:
        """One of its files, byte for byte."""
        name_filter = validate_parameters(FileNameParameters, request.query_params)
        if (file := self.get_object().files.filter(**name_filter).first()) is None:
            raise NotFoundError("This import has no such file.")
        blocks = iter(partial(uploads.open_original_file(self.user, file).read, 1 << 20), b"")
        disposition = content_disposition_header(True, file.name)
        return StreamingHttpResponse(
            blocks, "application/octet-stream", headers={"Content-Disposition": disposition}
        )

    def _resolve_import_options(self, parameters: JsonObject) -> tuple[Network, ParseOptions]:
        """Return the network, and the saved mapping's options overridden by the request's."""
        network = get_object_or_404(
            permissions.list_accessible_networks(self.user), name=parameters.pop("network")
        )
        source = parameters.pop("source", "")
        saved_options = get_object_or_404(network.sources, name=source).options if source else {}
        explicit_options = {name: value for name, value in parameters.items() if value is not None}
        return network, ParseOptions.from_json(saved_options | explicit_options)
