"""Endpoints for episodes, decisions and internal waves."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from stations.api import filters
from stations.api.serializers import models, reports, requests
from stations.api.serializers.requests import validate_parameters
from stations.api.views.base import BaseViewSet
from stations.models import Decision, EventStatus
from stations.services import permissions
from stations.services.review import episode_decisions, range_decisions, undo

_review_schema = extend_schema(
    request=requests.ReviewParameters, responses=models.DecisionSerializer
)


class EpisodeViewSet(BaseViewSet):
    """Faults and gaps: worst first, and faults before gaps."""

    serializer_class = models.EpisodeSerializer
    filterset_class = filters.EpisodeFilterSet

    def get_queryset(self) -> QuerySet:
        episodes = permissions.list_visible_episodes(self.request.user).order_by_priority()
        if self.detail or self.request.query_params.get("status"):
            return episodes
        return episodes.filter(cleared=False)

    @extend_schema(responses=models.QueueItemSerializer(many=True), filters=True)
    @action(detail=False, url_path="queue", url_name="queue")
    def list_queue(self, request: Request) -> Response:
        """The open episodes as the dashboard lists them: one for each incident."""
        episodes = self._get_filtered_episodes()
        if not request.query_params.get("status"):
            episodes = episodes.filter_open()
        page = self.paginate_queryset(episodes.select_queue_items())
        return self.get_paginated_response(models.QueueItemSerializer(page, many=True).data)

    @extend_schema(responses=reports.BulkPreviewSerializer, filters=True)
    @action(detail=False, url_path="bulk", url_name="bulk")
    def preview_bulk_accept(self, request: Request) -> Response:
        """List the episodes that can be accepted in bulk. Send `versions` to `episodes/decide/`."""
        bulk = episode_decisions.preview_bulk_accept(self.user, self._get_filtered_episodes())
        return Response(
            {
                "versions": bulk.versions,
                "values": bulk.value_count,
                "left_out": bulk.excluded_counts,
            }
        )

    @extend_schema(request=requests.BatchReviewParameters, responses=reports.DecisionListSerializer)
    @action(detail=False, methods=["post"], url_path="decide", url_name="decide")
    def decide_episodes(self, request: Request) -> Response:
        """Accept, keep or reject many episodes, such as an incident's: all of them or none."""
        decisions = episode_decisions.decide_episodes(
            self.user, **validate_parameters(requests.BatchReviewParameters, request.data)
        )
        batch_decisions = (
            permissions.list_visible_decisions(self.user)
            .filter(batch=decisions[0].batch)
            .order_by("pk")
        )
        return Response(reports.DecisionListSerializer({"results": batch_decisions}).data)

    @_review_schema
    @action(detail=True, methods=["post"], url_path="accept", url_name="accept")
    def accept_episode(self, request: Request, pk: str) -> Response:
        """Publish the suggested values."""
        return self._apply_decision(episode_decisions.accept_episode)

    @_review_schema
    @action(detail=True, methods=["post"], url_path="keep", url_name="keep")
    def keep_episode(self, request: Request, pk: str) -> Response:
        """Confirm the measured values as valid, or leave the gap unfilled."""
        return self._apply_decision(episode_decisions.keep_episode)

    @_review_schema
    @action(detail=True, methods=["post"], url_path="reject", url_name="reject")
    def reject_episode(self, request: Request, pk: str) -> Response:
        """Publish no values for the episode's period."""
        return self._apply_decision(episode_decisions.reject_episode)

    @extend_schema(request=requests.SnoozeParameters)
    @action(detail=True, methods=["post"], url_path="snooze", url_name="snooze")
    def snooze_episode(self, request: Request, pk: str) -> Response:
        """Remove the episode from the queue until a given time."""
        episode_decisions.snooze_episodes(
            self.user,
            [self.get_object()],
            **validate_parameters(requests.SnoozeParameters, request.data),
        )
        return self.retrieve(request)

    def _get_filtered_episodes(self) -> Any:
        return self.filter_queryset(self.get_queryset())

    def _apply_decision(self, decide_episode: Callable[..., Decision]) -> Response:
        decision = decide_episode(
            self.user, self.get_object(), **self.parse_post_parameters(requests.ReviewParameters)
        )
        return Response(models.DecisionSerializer(decision).data)


class DecisionViewSet(BaseViewSet):
    """Reviewers' decisions, newest first."""

    serializer_class = models.DecisionSerializer
    filterset_class = filters.DecisionFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_decisions(self.request.user)

    @extend_schema(responses=reports.EditPreviewSerializer)
    @action(detail=True, url_path="undo-preview", url_name="undo-preview")
    def preview_undo(self, request: Request, pk: str) -> Response:
        """Return what an undo would change, and the later decisions that overlap this one."""
        preview = undo.preview_undo(self.user, self.get_object())
        return Response(reports.EditPreviewSerializer(preview).data)

    @extend_schema(request=requests.CommentParameters)
    @action(detail=True, methods=["post"], url_path="undo", url_name="undo")
    def undo_decision(self, request: Request, pk: str) -> Response:
        """Undo this decision, and return the new decision that records the undo."""
        undo_decision = episode_decisions.undo_decision(
            self.user, self.get_object(), **self.parse_post_parameters(requests.CommentParameters)
        )
        return Response(self.get_serializer(undo_decision).data)

    @extend_schema(request=requests.CommentParameters, responses=reports.DecisionListSerializer)
    @action(detail=True, methods=["post"], url_path="undo-batch", url_name="undo-batch")
    def undo_batch(self, request: Request, pk: str) -> Response:
        """Undo all decisions of this decision's batch."""
        decisions = episode_decisions.undo_batch(
            self.user, self.get_object(), **self.parse_post_parameters(requests.CommentParameters)
        )
        batch_decisions = self.get_queryset().filter(batch=decisions[0].batch).order_by("pk")
        return Response(reports.DecisionListSerializer({"results": batch_decisions}).data)

    @extend_schema(request=requests.EndDecisionParameters)
    @action(detail=True, methods=["post"], url_path="end", url_name="end")
    def end_decision(self, request: Request, pk: str) -> Response:
        """End an open-ended decision at a time, and return the decision that records that."""
        end_decision = range_decisions.end_decision(
            self.user,
            self.get_object(),
            **validate_parameters(requests.EndDecisionParameters, request.data),
        )
        return Response(self.get_serializer(end_decision).data)


class EventViewSet(BaseViewSet):
    """Internal waves at chains, in order of time."""

    serializer_class = models.EventSerializer
    filterset_class = filters.EventFilterSet

    def get_queryset(self) -> QuerySet:
        return permissions.list_visible_events(self.request.user)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="confirm", url_name="confirm")
    def confirm_event(self, request: Request, pk: str) -> Response:
        """Label the event as an internal wave."""
        return self._label_event(EventStatus.CONFIRMED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="dismiss", url_name="dismiss")
    def dismiss_event(self, request: Request, pk: str) -> Response:
        """Label the event as a false detection."""
        return self._label_event(EventStatus.DISMISSED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="undo", url_name="undo")
    def clear_event_label(self, request: Request, pk: str) -> Response:
        """Remove the event's label."""
        return self._label_event(EventStatus.DETECTED)

    def _label_event(self, status: str) -> Response:
        event = episode_decisions.label_event(self.user, self.get_object(), status)
        return Response(self.get_serializer(event).data)
