"""Resolves the URL to the episode or series on the chart, and to its position in the queue."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from qcportal.dashboard.components import paginate_rows
from qcportal.dashboard.context import QUEUE_PAGE_SIZE, DashboardContext
from qcportal.dashboard.url_state import UrlChanges
from stations.models import Episode, Series, Visit


@dataclass(frozen=True)
class Selection:
    """What the chart shows. The item ids are those of episodes in the queue, which wraps round."""

    series: Series | None = None
    episode: Episode | None = None
    visit: Visit | None = None
    url_changes: UrlChanges = field(default_factory=dict)  # make the URL name this selection
    queue_item_id: int | None = None  # the episode itself, or the one that represents its incident
    next_item_id: int | None = None
    previous_item_id: int | None = None


def resolve_selection(context: DashboardContext) -> Selection:
    """Return what the URL selects; by default, the first item of the queue's current page."""
    url_state = context.url_state
    episode, series = _find_requested_selection(context)
    tab = url_state.tab
    status = url_state.status
    if episode:
        tab = "gaps" if episode.is_gap else "faults"
        if url_state.station_id:
            status = "open"
    items = list(context.get_queue_items(tab, status).values_list("pk", "incident"))
    item_ids = [item_id for item_id, _ in items]
    _, page_rows = paginate_rows(url_state.page, len(items), QUEUE_PAGE_SIZE)
    first_item_id = item_ids[page_rows.start] if items else None
    has_selection = url_state.episode_id or url_state.series_id or url_state.station_id
    if first_item_id and not has_selection:
        episode = context.all_episodes.get(pk=first_item_id)
    if episode is None:
        return _select_series(context, series, first_item_id)

    url_changes = {
        "episode": episode.pk,
        "series": None,
        "station": None,
        "tab": tab,
        "status": status,
    }
    index = _find_queue_index(items, episode)
    if index is None:
        return Selection(
            episode.series, episode, url_changes=url_changes, next_item_id=first_item_id
        )
    other_ids = [*item_ids[index + 1 :], *item_ids[:index]]
    return Selection(
        episode.series,
        episode,
        url_changes={**url_changes, "page": index // QUEUE_PAGE_SIZE + 1},
        queue_item_id=item_ids[index],
        next_item_id=other_ids[0] if other_ids else None,
        previous_item_id=other_ids[-1] if other_ids else None,
    )


def _find_requested_selection(context: DashboardContext) -> tuple[Episode | None, Series | None]:
    """Look up the URL's episode or series; for a station, its worst open episode and a series."""
    url_state = context.url_state
    if url_state.episode_id:
        return context.all_episodes.filter(pk=url_state.episode_id).first(), None
    if url_state.series_id:
        return None, context.all_series.filter(pk=url_state.series_id).first()
    if station_id := url_state.station_id:
        episodes = context.filtered_episodes.filter_open().filter(series__station=station_id)
        station_series = context.all_series.filter(station=station_id).order_by("variable")
        series = station_series.filter(variable=url_state.variable).first()
        return episodes.order_by_priority().first(), series or station_series.first()
    return None, None


def _select_series(
    context: DashboardContext, series: Series | None, next_item_id: int | None
) -> Selection:
    """Return a selection without an episode."""
    if series is None:
        return Selection(next_item_id=next_item_id)
    visits = context.all_visits.filter_by_series(series)
    return Selection(
        series,
        visit=visits.filter(pk=context.url_state.visit_id or 0).first(),
        url_changes={"series": series.pk, "station": None},
        next_item_id=next_item_id,
    )


def _find_queue_index(items: Sequence[tuple[int, int | None]], episode: Episode) -> int | None:
    """Return the index of the (episode id, incident id) item that represents `episode`."""
    for index, (item_id, incident_id) in enumerate(items):
        if item_id == episode.pk or (incident_id and incident_id == episode.incident_id):
            return index
    return None
