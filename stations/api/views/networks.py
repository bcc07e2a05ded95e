"""Endpoints for networks, stations, and the links between stations."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from stations.api import filters
from stations.api.serializers import models, reports, requests
from stations.api.serializers.requests import validate_parameters
from stations.api.views.base import BaseViewSet, JsonObject, build_geojson_response
from stations.models import Link, Station
from stations.services import configuration, permissions
from stations.services.approval import calendar
from stations.services.publication import overview, queries
from stations.services.review import qualifiers


class NetworkViewSet(BaseViewSet):
    """The networks of which you are a member."""

    serializer_class = models.NetworkSerializer

    def get_queryset(self) -> QuerySet:
        return permissions.list_accessible_networks(self.request.user)

    @extend_schema(parameters=[requests.PeriodParameters], responses=reports.OverviewSerializer)
    @action(detail=True, url_path="overview", url_name="overview")
    def get_overview(self, request: Request, pk: str) -> Response:
        """Return completeness, stale series, levels by day, backlog and dismissed alarms."""
        network = self.get_object()
        period = validate_parameters(requests.PeriodParameters, request.query_params)
        network_overview = overview.build_network_overview(self.user, network, **period)
        return Response(reports.OverviewSerializer(network_overview).data)

    @extend_schema(responses=models.QualifierSerializer(many=True))
    @action(detail=True, url_path="qualifiers", url_name="qualifiers")
    def list_qualifiers(self, request: Request, pk: str) -> Response:
        """The codes with which ranges may be qualified."""
        page = self.paginate_queryset(
            [*qualifiers.get_qualifiers_by_code(self.get_object()).values()]
        )
        return self.get_paginated_response(models.QualifierSerializer(page, many=True).data)


class StationViewSet(BaseViewSet):
    """Stations, each with the worst level of its open faults."""

    serializer_class = models.StationSerializer
    filterset_class = filters.StationFilterSet

    def get_queryset(self) -> QuerySet:
        return queries.list_stations_with_episode_counts(self.request.user)

    @extend_schema(parameters=[requests.ListFormatParameters])
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return build_geojson_response(self, _build_point_geometry) or super().list(request)

    @extend_schema(parameters=[requests.CalendarParameters], responses=reports.CalendarSerializer)
    @action(detail=True, url_path="calendar", url_name="calendar")
    def get_calendar(self, request: Request, pk: str) -> Response:
        """Which days, months or years are open, complete, reviewed or approved."""
        station = self.get_object()
        parameters = validate_parameters(requests.CalendarParameters, request.query_params)
        cells = calendar.build_calendar(
            self.user, [station], parameters["start"], parameters["end"], unit=parameters["by"]
        )[station.pk]
        return Response(reports.CalendarSerializer({"results": cells}).data)

    @extend_schema(request=requests.NeighbourExclusionParameters, responses={204: None})
    @action(detail=True, methods=["post"], url_path="exclude", url_name="exclude")
    def set_neighbour_exclusion(self, request: Request, pk: str) -> Response:
        """Exclude a neighbour from this station's predictors, or allow it again."""
        station = self.get_object()
        parameters = validate_parameters(requests.NeighbourExclusionParameters, request.data)
        neighbour = station.network.stations.filter(code=parameters["neighbour"]).first()
        if neighbour is None:
            raise ValidationError({"neighbour": ["The network has no station of this code."]})
        configuration.set_neighbour_exclusion(self.user, station, neighbour, parameters["excluded"])
        return Response(status=204)


class LinkViewSet(ListModelMixin, GenericViewSet):
    """The station-weight graph: `source` helps to estimate `target`."""

    serializer_class = models.LinkSerializer
    filterset_class = filters.LinkFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_links(self.request.user)

    @extend_schema(parameters=[requests.ListFormatParameters])
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return build_geojson_response(self, _build_line_geometry) or super().list(request)


class ExclusionViewSet(ListModelMixin, GenericViewSet):
    """Neighbours that an administrator has excluded as predictors."""

    serializer_class = models.ExclusionSerializer
    filterset_class = filters.ExclusionFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_exclusions(self.request.user)


def _build_point_geometry(station: Station) -> JsonObject | None:
    return {"type": "Point", "coordinates": station.location.coords} if station.location else None


def _build_line_geometry(link: Link) -> JsonObject | None:
    """Return the line from source to target, split at the date line as RFC 7946 requires."""
    source, target = link.source.station.location, link.target.station.location
    if not (source and target):
        return None
    (x1, y1), (x2, y2) = source.coords, target.coords
    if abs(x2 - x1) <= 180:
        return {"type": "LineString", "coordinates": [[x1, y1], [x2, y2]]}
    date_line = 180 if x1 > 0 else -180
    crossing_latitude = y1 + (y2 - y1) * (date_line - x1) / (x2 + 2 * date_line - x1 or 1)
    halves = [
        [[x1, y1], [date_line, crossing_latitude]],
        [[-date_line, crossing_latitude], [x2, y2]],
    ]
    return {"type": "MultiLineString", "coordinates": halves}
