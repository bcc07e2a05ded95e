"""Endpoints that approve and reopen periods."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import django_filters
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils.dateparse import parse_date
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.core.variables import get_variable
from stations.api import filters
from stations.api.serializers import requests
from stations.api.serializers.requests import validate_parameters
from stations.api.views.base import BaseViewSet, JsonObject
from stations.models import Approval, Network, Series
from stations.services import permissions
from stations.services.approval import approvals
from stations.services.errors import ConflictError, InvalidRequestError, NotFoundError
from stations.services.review.decision_log import MAX_COMMENT_CHARACTERS


class ApprovalFilterSet(filters.SeriesPeriodFilterSet):
    reopened = django_filters.BooleanFilter(
        lookup_expr="isnull", exclude=True, help_text="False lists the active approvals."
    )
    batch = django_filters.UUIDFilter()


class LocalEndTimestampField(requests.LocalTimestampField):
    def to_internal_value(self, value: Any) -> datetime:
        timestamp = super().to_internal_value(value)
        return datetime.combine(timestamp, time.max) if parse_date(value) else timestamp


@extend_schema_serializer(component_name="Choice")
class ApprovalSelectionParameters(serializers.Serializer):
    network = serializers.CharField(
        required=False, help_text="Its name, unless `series` are given."
    )
    stations = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Codes; by default, all."
    )
    variable = serializers.CharField(required=False, help_text="By default, all.")
    series = serializers.ListField(child=requests.IdField(), required=False)
    start = requests.LocalTimestampField()
    end = LocalEndTimestampField(
        help_text="Included. A date means all that day, in the network's zone."
    )

    def validate(self, attrs: JsonObject) -> JsonObject:
        """Reject unknown parameters, because a misspelt `stations` would approve all stations."""
        if unknown := sorted(set(self.initial_data) - set(self.fields)):
            raise serializers.ValidationError({name: ["No such parameter."] for name in unknown})
        return attrs


@extend_schema_serializer(component_name="NewApproval")
class ApprovalParameters(ApprovalSelectionParameters, requests.CommentParameters):
    version = serializers.CharField(help_text="The preview's. The response is 409 if it is stale.")


@extend_schema_serializer(component_name="Reason")
class ReasonParameters(serializers.Serializer):
    reason = serializers.CharField(max_length=MAX_COMMENT_CHARACTERS)


@extend_schema_serializer(component_name="Reopening")
class ReopenParameters(ApprovalSelectionParameters, ReasonParameters):
    pass


class ApprovalSerializer(serializers.ModelSerializer):
    station = serializers.CharField(source="series.station.code")
    variable = serializers.CharField(source="series.variable")
    user = serializers.CharField(source="user.username")
    reopened_by = serializers.CharField(source="reopened_by.username", allow_null=True)

    class Meta:
        model = Approval
        fields = [
            "id",
            "station",
            "variable",
            "series",
            "start",
            "end",
            "user",
            "created",
            "batch",
            "comment",
            "summary",
            "reopened",
            "reopened_by",
            "reason",
            "remainder_of",
        ]


@extend_schema_serializer(component_name="Approvals")
class ApprovalListSerializer(serializers.Serializer):
    results = ApprovalSerializer(many=True)


@extend_schema_serializer(component_name="Reopened")
class ReopenResultSerializer(serializers.Serializer):
    results = ApprovalSerializer(source="approvals", many=True)
    released = serializers.SerializerMethodField(
        help_text="The uploads that the held values became."
    )

    def get_released(self, reopened: approvals.ReopenResult) -> list[int]:
        return [upload.pk for upload in reopened.released_uploads]


@extend_schema_serializer(component_name="Seen")
class ApprovalSummarySerializer(serializers.Serializer):
    series = serializers.IntegerField(source="series.pk")
    station = serializers.CharField(source="series.station.code")
    variable = serializers.CharField(source="series.variable")
    values = serializers.IntegerField(source="value_count")
    missing = serializers.IntegerField(source="missing_count")
    unchecked = serializers.IntegerField(
        source="unchecked_count", help_text="Values that await their check."
    )
    open_faults = serializers.IntegerField(source="open_fault_count")
    open_gaps = serializers.IntegerField(source="open_gap_count")
    disagreeing = serializers.IntegerField(source="discrepancy_count", help_text="Visits.")
    held = serializers.IntegerField(
        source="held_count", help_text="Late values held by an earlier approval."
    )
    minimum = serializers.FloatField(allow_null=True)
    minimum_time = serializers.DateTimeField(allow_null=True)
    maximum = serializers.FloatField(allow_null=True)
    maximum_time = serializers.DateTimeField(allow_null=True)
    approved = serializers.BooleanField(
        source="is_approved", help_text="All of the period is, already."
    )


@extend_schema_serializer(component_name="Signing")
class ApprovalPreviewSerializer(serializers.Serializer):
    version = serializers.CharField(help_text="Send it with the approval.")
    series = ApprovalSummarySerializer(source="summaries", many=True)


class ApprovalViewSet(BaseViewSet):
    """Current and reopened approvals, newest first."""

    serializer_class = ApprovalSerializer
    filterset_class = ApprovalFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_approvals(self.request.user)

    @extend_schema(request=ApprovalSelectionParameters, responses=ApprovalPreviewSerializer)
    @action(detail=False, methods=["post"], url_path="preview", url_name="preview")
    def preview_approval(self, request: Request) -> Response:
        """Return the open items and the extremes of a period, without changing anything."""
        preview = approvals.preview_approval(
            self.user, **self._parse_selection(ApprovalSelectionParameters)
        )
        return Response(ApprovalPreviewSerializer(preview).data)

    @extend_schema(request=ApprovalParameters, responses={201: ApprovalListSerializer})
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Approve and lock the period as the preview showed it."""
        created = approvals.approve_period(self.user, **self._parse_selection(ApprovalParameters))
        return Response(ApprovalListSerializer({"results": created}).data, 201)

    @extend_schema(
        operation_id="approvals_reopen_period",
        request=ReopenParameters,
        responses=ReopenResultSerializer,
    )
    @action(detail=False, methods=["post"], url_path="reopen", url_name="reopen-period")
    def reopen_period(self, request: Request) -> Response:
        """Reopen any part of an approved period. Its held values are imported."""
        reopened = approvals.reopen_period(self.user, **self._parse_selection(ReopenParameters))
        return Response(ReopenResultSerializer(reopened).data)

    @extend_schema(request=ReasonParameters, responses=ReopenResultSerializer)
    @action(detail=True, methods=["post"], url_path="reopen", url_name="reopen")
    def reopen_approval(self, request: Request, pk: str) -> Response:
        """Reopen the whole period of this approval."""
        approval = self.get_object()
        reason = validate_parameters(ReasonParameters, request.data)["reason"]
        if approval.reopened:
            raise ConflictError(f"{approval.reopened_by} has already reopened this approval.")
        reopened = approvals.reopen_period(
            self.user, [approval.series], approval.start, approval.end, reason
        )
        return Response(ReopenResultSerializer(reopened).data)

    def _parse_selection(self, serializer_class: type[ApprovalSelectionParameters]) -> JsonObject:
        """Return the keyword arguments of an approval service for the request's body."""
        parameters = dict(validate_parameters(serializer_class, self.request.data))
        selector_names = ("network", "stations", "variable", "series")
        series = self._select_series(
            **{name: parameters.pop(name) for name in selector_names if name in parameters}
        )
        network: Network = series[0].station.network
        period = {
            name: requests.localise_timestamp(parameters[name], network, default_to_utc=True)
            for name in ("start", "end")
        }
        return parameters | period | {"all_series": series}

    def _select_series(self, **selectors: Any) -> Sequence[Series]:
        queryset = permissions.list_visible_series(self.user)
        if "network" in selectors:
            network = get_object_or_404(
                permissions.list_accessible_networks(self.user), name=selectors["network"]
            )
            queryset = queryset.filter(station__network=network)
        elif "series" not in selectors:
            raise InvalidRequestError("Give `series`, or a `network`.")
        if "variable" in selectors:
            queryset = queryset.filter(variable=get_variable(selectors["variable"]).name)
        for name, column in (("stations", "station__code"), ("series", "pk")):
            if name in selectors:
                queryset = queryset.filter(**{f"{column}__in": selectors[name]})
                if missing := set(selectors[name]) - set(queryset.values_list(column, flat=True)):
                    raise NotFoundError(f"No series matches {min(missing)} of `{name}`.")
        if not queryset:
            raise InvalidRequestError("No series matches.")
        return list(queryset)
