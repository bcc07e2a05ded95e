"""The preview of accepting all suggestions in the filtered queue. dialogs.js displays it."""

from typing import Any

from dash import Input, Output, dcc
from django.db.models import Q
from pydantic import BaseModel

from analytics.core.formatting import format_count
from qcportal.dashboard.callbacks import register_client_callback, register_panel
from qcportal.dashboard.context import DashboardContext
from stations.services.errors import InvalidRequestError
from stations.services.review import episode_decisions

register_client_callback("showBulkAcceptPreview", Input("bulk-accept-preview", "data"))


class BulkAcceptDialogState(BaseModel):
    """The content of the bulk accept dialog."""

    request_id: int  # makes a repeated preview differ from the last, so that Dash delivers it
    message: str
    exclusions: list[str] = []  # a line for each reason to leave episodes out
    episode_versions: dict[int, int] = {}  # of the episodes to accept, by id


def build_bulk_accept_layout() -> dcc.Store:
    """Return the store that receives the preview."""
    return dcc.Store(id="bulk-accept-preview")


@register_panel("bulk_accept", Output("bulk-accept-preview", "data"), dependencies=None)
def render_bulk_accept_preview(context: DashboardContext, request_id: int = 0) -> dict[str, Any]:
    """Return the `BulkAcceptDialogState` for the open episodes of the queue's current tab."""
    tab = context.url_state.tab
    try:
        episodes = context.get_tab_episodes(tab, "open")
        preview = episode_decisions.preview_bulk_accept(context.user, episodes)
    except InvalidRequestError as error:
        state = BulkAcceptDialogState(request_id=request_id, message=str(error))
        return state.model_dump(mode="json")
    noun = f"{tab.removesuffix('s')} episode"
    filter_clause = " that the filters let through" if context.url_state.has_filters else ""
    message = (
        f"Publishes {format_count(preview.value_count, 'suggested value')} in "
        f"{format_count(len(preview.versions), noun)}{filter_clause}."
    )
    if exceeding_count := _count_episodes_exceeding_period(context, list(preview.versions)):
        message += f" That includes what lies beyond the period in {exceeding_count:,} of them."
    state = BulkAcceptDialogState(
        request_id=request_id,
        message=message,
        exclusions=[
            f"{format_count(count, noun)}: {reason}"
            for reason, count in preview.excluded_counts.items()
        ],
        episode_versions=preview.versions,
    )
    return state.model_dump(mode="json")


def _count_episodes_exceeding_period(context: DashboardContext, episode_ids: list[int]) -> int:
    """Count the episodes that extend beyond the period filter; they are accepted in full."""
    start, end = context.filter_period
    if start is None:
        return 0
    exceeds_period = Q(start__lt=start) | Q(end__gt=end) if end else Q(start__lt=start)
    return context.all_episodes.filter(exceeds_period, pk__in=episode_ids).count()
