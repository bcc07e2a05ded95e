"""Endpoints for series: their values, and decisions on any time range."""

from collections.abc import Iterator
from datetime import UTC
from difflib import get_close_matches
from typing import Any

import pyarrow as pa
from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from stations.api import filters, posted_values
from stations.api.downloads import JSONErrorNegotiation, build_download_response
from stations.api.serializers import models, reports, requests
from stations.api.serializers.requests import validate_parameters
from stations.api.views.base import BaseViewSet, JsonObject
from stations.api.views.uploads import PostedValuesReportSerializer
from stations.formats.writers import CONTENT_TYPES, SELF_DESCRIBING_FORMATS
from stations.models import Series
from stations.services import permissions
from stations.services.errors import InvalidRequestError
from stations.services.ingestion import importer
from stations.services.publication import change_feed, channels, export_tables
from stations.services.review import decision_log, range_decisions
from stations.storage.selection import SeriesSelection

CURSOR_HEADER = "Changes-Cursor"
_FILE_RESPONSES = {
    (200, content_type): OpenApiTypes.BINARY for content_type in CONTENT_TYPES.values()
}


class SeriesViewSet(BaseViewSet):
    """A series is one variable at one station."""

    serializer_class = models.SeriesSerializer
    filterset_class = filters.SeriesFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_series(self.request.user)

    @extend_schema(parameters=[requests.ChangedSinceParameters])
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        cursor = _get_cursor()
        parameters = validate_parameters(requests.ChangedSinceParameters, request.query_params)
        queryset = _filter_changed(self.filter_queryset(self.get_queryset()), parameters)
        serializer = self.get_serializer(self.paginate_queryset(queryset), many=True)
        response = self.get_paginated_response(serializer.data)
        response[CURSOR_HEADER] = cursor
        return response

    @extend_schema(parameters=[requests.DownloadParameters], responses=_FILE_RESPONSES)
    @action(
        detail=True,
        content_negotiation_class=JSONErrorNegotiation,
        url_path="values",
        url_name="values",
    )
    def download_values(self, request: Request, pk: str) -> HttpResponseBase:
        """Download the published values, with the raw values and their QC results."""
        cursor = _get_cursor()
        series = self.get_object()
        parameters = self._parse_download_parameters(requests.DownloadParameters)
        format = parameters["format"]
        paired_series = decision_log.find_paired_series(series) if format == "nc" else None
        options = _build_export_options(parameters, self.resolve_channel_id(series, parameters))
        tables = export_tables.build_export_tables(
            self.user, [series, paired_series] if paired_series else [series], options
        )
        if format not in SELF_DESCRIBING_FORMATS:
            tables = (table.drop_columns(["station", "variable"]) for table in tables)
        name = f"{series.station.code}-{'currents' if paired_series else series.variable}"
        return _build_values_response(tables, parameters, name, cursor)

    @extend_schema(
        request=requests.SeriesValuesParameters, responses={201: PostedValuesReportSerializer}
    )
    @download_values.mapping.post
    def add_values(self, request: Request, pk: str) -> Response:
        """Add values in the series' unit. The body may be a bare list of rows."""
        # faster than get_object, which builds the filters
        series = get_object_or_404(self.get_queryset(), pk=pk)
        parameters = validate_parameters(
            requests.SeriesValuesParameters, posted_values.normalise_values_body(request.data)
        )
        rows = posted_values.parse_posted_rows(series, parameters["values"])
        channel = self.resolve_channel_id(series, parameters)
        upload = importer.add_values(self.user, series, rows, channel, parameters["replace"])
        return Response(PostedValuesReportSerializer(upload).data, 201)

    @extend_schema(
        operation_id="series_values_of_many",
        parameters=[requests.MultiSeriesDownloadParameters],
        responses=_FILE_RESPONSES,
        filters=True,
    )
    @action(
        detail=False,
        url_path="values",
        content_negotiation_class=JSONErrorNegotiation,
        url_name="many",
    )
    def download_multi_series_values(self, request: Request) -> HttpResponseBase:
        """Download the values of all series that match the filters, as one file."""
        cursor = _get_cursor()
        parameters = self._parse_download_parameters(requests.MultiSeriesDownloadParameters)
        queryset = self.filter_queryset(self.get_queryset())
        series = list(queryset)
        if len({member.station.network_id for member in series}) > 1:
            raise InvalidRequestError(
                "These series lie in several networks. Name one with `network`."
            )
        if "changed_since" in parameters:  # keep one series, so that an empty result has columns
            series = list(_filter_changed(queryset, parameters)) or series[:1]
        tables = export_tables.build_export_tables(
            self.user, series, _build_export_options(parameters, None)
        )
        return _build_values_response(tables, parameters, series[0].station.network.name, cursor)

    @extend_schema(
        operation_id="series_add_values_of_many",
        request=requests.MultiSeriesValuesParameters,
        responses={201: PostedValuesReportSerializer},
    )
    @download_multi_series_values.mapping.post
    def add_multi_series_values(self, request: Request) -> Response:
        """Add values to several series of a network, atomically. The body may be a bare list."""
        parameters = validate_parameters(
            requests.MultiSeriesValuesParameters, posted_values.normalise_values_body(request.data)
        )
        network, records = posted_values.build_posted_records(
            self, parameters["values"], parameters.get("network")
        )
        upload = importer.import_records(self.user, network, records, replace=parameters["replace"])
        return Response(PostedValuesReportSerializer(upload).data, 201)

    @extend_schema(responses=models.ChannelSerializer(many=True), filters=False)
    @action(detail=True, url_path="channels", url_name="channels")
    def list_channels(self, request: Request, pk: str) -> Response:
        """A chain's depths, or a grid's cells."""
        page = self.paginate_queryset(channels.list_channels(self.user, self.get_object()))
        return self.get_paginated_response(models.ChannelSerializer(page, many=True).data)

    @extend_schema(request=requests.EditParameters, responses=reports.EditPreviewSerializer)
    @action(detail=True, methods=["post"], url_path="preview", url_name="preview")
    def preview_edit(self, request: Request, pk: str) -> Response:
        """Return what `decide` would do with the same request, without changing anything."""
        series, edit, _ = self._parse_edit()
        return Response(
            reports.EditPreviewSerializer(
                range_decisions.preview_edit(self.user, series, edit)
            ).data
        )

    @extend_schema(request=requests.EditParameters, responses=models.DecisionSerializer)
    @action(detail=True, methods=["post"], url_path="decide", url_name="decide")
    def apply_edit(self, request: Request, pk: str) -> Response:
        """Accept, keep, reject, set, offset, correct a drift, shift the clock or qualify."""
        series, edit, decision_options = self._parse_edit()
        decision = range_decisions.apply_edit(self.user, series, edit, **decision_options)
        return Response(models.DecisionSerializer(decision).data)

    def _parse_download_parameters(
        self, serializer_class: type[requests.PeriodParameters]
    ) -> JsonObject:
        """Validate the query. A misspelt `approved` or `start` must not silently select other
        values.
        """
        query = self.request.query_params
        valid_names = {
            *serializer_class().fields,
            *self.filterset_class.base_filters,
            *requests.PaginationParameters().fields,
        }
        for name in sorted(query.keys() - valid_names):
            if close_matches := get_close_matches(name.lower(), valid_names, 1, 0.75):
                raise ValidationError({name: [f"No such parameter. Is it {close_matches[0]}?"]})
        return validate_parameters(serializer_class, query)

    def _parse_edit(self) -> tuple[Series, range_decisions.RangeEdit, JsonObject]:
        series = self.get_object()
        parameters = validate_parameters(requests.EditParameters, self.request.data)
        decision_options: JsonObject = {
            name: parameters.pop(name) for name in ("version", "comment") if name in parameters
        }
        edit = range_decisions.RangeEdit(
            action=parameters["action"],
            start=parameters["start"],
            end=parameters.get("end"),
            channels=parameters.get("channels", ()),
            offset=parameters.get("offset", 0),
            end_offset=parameters.get("end_offset", 0),
            seconds=parameters.get("seconds", 0),
            times=parameters.get("times", ()),
            values=parameters.get("values", ()),
            code=parameters.get("code", ""),
        )
        return series, edit, decision_options


def _get_cursor() -> str:
    """Return the change cursor. Call this before reading any data, so that no change is missed."""
    return f"{change_feed.get_changes_cursor().astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def _build_values_response(
    tables: Iterator[pa.Table], parameters: JsonObject, name: str, cursor: str
) -> HttpResponseBase:
    response = build_download_response(
        tables, parameters["format"], name, allow_empty="changed_since" in parameters
    )
    response[CURSOR_HEADER] = cursor
    return response


def _filter_changed(series: QuerySet, parameters: JsonObject) -> QuerySet:
    since = parameters.get("changed_since")
    return change_feed.filter_changed_series(series, since) if since else series


def _build_export_options(
    parameters: JsonObject, channel: int | None
) -> export_tables.ExportOptions:
    if "changed_since" in parameters and (parameters.get("aggregate") or "as_of" in parameters):
        raise InvalidRequestError("`changed_since` goes with neither `aggregate` nor `as_of`.")
    selection = SeriesSelection(
        parameters.get("start"),
        parameters.get("end"),
        [channel] if channel else [],
        parameters.get("as_of"),
        parameters.get("changed_since"),
    )
    date_range = (
        (parameters["first_day"], parameters["last_day"]) if "first_day" in parameters else None
    )
    return export_tables.ExportOptions(
        selection,
        include_bands=parameters.get("bands", False),
        raw_only=parameters["raw"],
        approved_only=parameters["approved"],
        aggregation_period=parameters.get("aggregate") or None,
        date_range=date_range,
    )
