"""Endpoints for field visits and the corrections derived from them."""

from typing import Any

import django_filters
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.core.variables import get_variable
from stations.api import filters
from stations.api.serializers import models, reports, requests
from stations.api.serializers.requests import validate_parameters
from stations.api.views.base import BaseViewSet, JsonObject
from stations.models import Visit, VisitKind
from stations.services import permissions
from stations.services.errors import InvalidRequestError
from stations.services.review import range_decisions
from stations.services.review.decision_log import MAX_COMMENT_CHARACTERS
from stations.services.visits import comparison, corrections, records

MAX_POSTED_VISITS = 1000


class VisitFilterSet(filters.SeriesPeriodFilterSet):
    network = filters.NetworkFilter("station__network")
    station = django_filters.CharFilter("station__code", help_text="A station's code.")
    kind = django_filters.ChoiceFilter(choices=VisitKind.choices)
    withdrawn = django_filters.BooleanFilter(
        lookup_expr="isnull", exclude=True, help_text="True lists the withdrawn ones instead."
    )

    def filter_by_period(self, queryset: QuerySet, name: str, value: str) -> QuerySet:
        lookup = "time__gte" if name == "start" else "time__lte"
        return queryset.filter(
            **{lookup: validate_parameters(requests.PeriodParameters, self.data)[name]}
        )


@extend_schema_serializer(component_name="NewVisit")
class VisitParameters(requests.ChannelParameters, requests.SeriesLookupParameters):
    network = serializers.CharField(required=False, help_text="Its name, unless `series` is given.")
    kind = serializers.ChoiceField(VisitKind.choices)
    time = requests.LocalTimestampField()
    since = requests.LocalTimestampField(required=False, allow_null=True)
    value = serializers.FloatField(
        required=False, allow_null=True, help_text="In the series' unit."
    )
    tolerance = serializers.FloatField(required=False, allow_null=True)
    note = serializers.CharField(default="", allow_blank=True, max_length=MAX_COMMENT_CHARACTERS)


@extend_schema_serializer(component_name="Correction")
class CorrectionParameters(requests.CommentParameters):
    how = serializers.ChoiceField(corrections.CORRECTION_METHODS)
    start = requests.TimestampField(required=False, help_text="Overrules the proposed start.")
    version = serializers.CharField(required=False, help_text="The preview's.")


class VisitSerializer(serializers.ModelSerializer):
    network = serializers.CharField(source="station.network.name")
    station = serializers.CharField(source="station.code")
    variable = serializers.CharField(source="series.variable", allow_null=True)
    user = serializers.CharField(source="user.username")
    withdrawn_by = serializers.CharField(source="withdrawn_by.username", allow_null=True)
    sensor = serializers.FloatField(
        source="comparison.sensor_value", allow_null=True, help_text="As published."
    )
    raw = serializers.FloatField(source="comparison.raw_value", allow_null=True)
    difference = serializers.FloatField(source="comparison.difference", allow_null=True)
    disagrees = serializers.BooleanField(source="comparison.has_discrepancy")
    actions = serializers.ListField(
        source="comparison.correction_methods", child=serializers.CharField()
    )

    class Meta:
        model = Visit
        fields = [
            "id",
            "network",
            "station",
            "variable",
            "series",
            "channel",
            "kind",
            "time",
            "since",
            "value",
            "tolerance",
            "note",
            "sensor",
            "raw",
            "difference",
            "disagrees",
            "actions",
            "user",
            "created",
            "withdrawn",
            "withdrawn_by",
            "reason",
        ]


@extend_schema_serializer(component_name="CorrectionPreview")
class CorrectionPreviewSerializer(reports.EditPreviewSerializer):
    action = serializers.CharField()
    start = serializers.DateTimeField()
    end = serializers.DateTimeField(allow_null=True)
    offset = serializers.FloatField()
    end_offset = serializers.FloatField()


class VisitViewSet(BaseViewSet):
    """Readings, totals, sensor swaps, new datums and notes, in order of time."""

    serializer_class = VisitSerializer
    filterset_class = VisitFilterSet

    def get_queryset(self) -> QuerySet:
        visits = permissions.list_visible_visits(self.request.user)
        return (
            visits if self.detail or self.request.GET.get("withdrawn") else visits.filter_active()
        )

    def get_serializer(self, *args: Any, **kwargs: Any) -> Any:
        """Attach each visit's comparison with the sensor, computed for the whole page at once."""
        instances = args[0] if args and kwargs.get("many") else args[:1]
        for visit_comparison in comparison.compare_visits(
            instance for instance in instances if isinstance(instance, Visit)
        ):
            vars(visit_comparison.visit)["comparison"] = visit_comparison
        return super().get_serializer(*args, **kwargs)

    @extend_schema(request=VisitParameters, responses={201: VisitSerializer})
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Add a visit or a list of visits, atomically. Duplicates of stored visits are ignored."""
        is_list = isinstance(request.data, list)
        list_options: JsonObject = (
            {"many": True, "min_length": 1, "max_length": MAX_POSTED_VISITS} if is_list else {}
        )
        serializer = VisitParameters(data=request.data, **list_options)
        serializer.is_valid(raise_exception=True)
        posted_visits = serializer.validated_data if is_list else [serializer.validated_data]
        visits = [self._build_visit(fields) for fields in posted_visits]
        if len(networks := {visit.station.network for visit in visits}) > 1:
            raise InvalidRequestError("These visits belong to several networks.")
        records.add_visits(self.user, networks.pop(), visits)
        stored_visits = [
            visit if visit.pk else records.find_duplicate_visit(visit) for visit in visits
        ]
        return Response(
            self.get_serializer(stored_visits if is_list else stored_visits[0], many=is_list).data,
            201,
        )

    @extend_schema(request=requests.CommentParameters)
    @action(detail=True, methods=["post"], url_path="withdraw", url_name="withdraw")
    def withdraw_visit(self, request: Request, pk: str) -> Response:
        """Withdraw the visit. It stays in the record, but is no longer compared."""
        reason = self.parse_post_parameters(requests.CommentParameters).get("comment", "")
        records.withdraw_visit(self.user, self.get_object(), reason)
        return self.retrieve(request)

    @extend_schema(request=CorrectionParameters, responses=CorrectionPreviewSerializer)
    @action(detail=True, methods=["post"], url_path="preview", url_name="preview")
    def preview_correction(self, request: Request, pk: str) -> Response:
        """Return what `decide` would do with the same request, without changing anything."""
        visit, edit, _ = self._parse_correction()
        assert visit.series
        correction = {
            "action": edit.action,
            "start": edit.start,
            "end": edit.end,
            "offset": edit.offset,
            "end_offset": edit.end_offset,
        }
        preview = reports.EditPreviewSerializer(
            range_decisions.preview_edit(self.user, visit.series, edit)
        ).data
        return Response(correction | preview)

    @extend_schema(request=CorrectionParameters, responses=models.DecisionSerializer)
    @action(detail=True, methods=["post"], url_path="decide", url_name="decide")
    def apply_correction(self, request: Request, pk: str) -> Response:
        """Correct to this reading, spread the drift back to the last visit, or spread a total."""
        visit, edit, decision_options = self._parse_correction()
        assert visit.series
        decision = range_decisions.apply_edit(self.user, visit.series, edit, **decision_options)
        return Response(models.DecisionSerializer(decision).data)

    def _parse_correction(self) -> tuple[Visit, range_decisions.RangeEdit, JsonObject]:
        visit = self.get_object()
        parameters = dict(validate_parameters(CorrectionParameters, self.request.data))
        return (
            visit,
            corrections.build_correction_edit(
                visit, parameters.pop("how"), parameters.pop("start", None)
            ),
            parameters,
        )

    def _build_visit(self, parameters: JsonObject) -> Visit:
        series = None
        if "series" in parameters:
            series = get_object_or_404(
                permissions.list_visible_series(self.user), pk=parameters["series"]
            )
            station = series.station
        elif "network" in parameters and "station" in parameters:
            lookup = {"network__name": parameters["network"], "code": parameters["station"]}
            station = get_object_or_404(permissions.list_visible_stations(self.user), **lookup)
            if "variable" in parameters:
                series = get_object_or_404(
                    station.series, variable=get_variable(parameters["variable"]).name
                )
        else:
            raise InvalidRequestError("Give a `series`, or a `network` and a `station`.")
        is_daily = bool(
            series and series.clock == "date" and parameters["kind"] == VisitKind.READING
        )
        times = {
            name: requests.localise_timestamp(parameters[name], station.network, is_daily)
            for name in ("time", "since")
            if parameters.get(name)
        }
        fields = {
            name: parameters[name]
            for name in ("kind", "value", "tolerance", "note")
            if name in parameters
        }
        channel = self.resolve_channel_id(series, parameters) if series else None
        return Visit(station=station, series=series, channel_id=channel, **times, **fields)
