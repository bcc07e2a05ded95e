"""The review queue: a paginated list of faults or gaps, the worst first, one item per incident."""

from typing import Any

from dash import Output, html

from analytics.core.formatting import format_count
from qcportal.dashboard.callbacks import ChangeKind, PanelDependencies, register_panel
from qcportal.dashboard.components import (
    build_action_button,
    build_data_attributes,
    build_empty_state,
    build_level_badge,
    build_navigation_button,
    build_pagination,
    paginate_rows,
)
from qcportal.dashboard.context import QUEUE_PAGE_SIZE, DashboardContext
from qcportal.dashboard.figures.time_format import format_date_range
from qcportal.dashboard.url_state import (
    QUEUE_PARAMETERS,
    RESET_FILTERS,
    RESET_QUEUE_POSITION,
    RESET_SELECTION,
    RESET_TO_CHART,
    format_day_range,
)
from stations.services.publication import queries

TABS = ("faults", "gaps")
CHANNEL_NOUNS_BY_LAYOUT = {"cells": "cell", "depths": "depth"}


def build_queue_layout(filters: html.Div) -> html.Nav:
    """Return the queue's containers, with `filters` between its tabs and its items."""
    placeholder = build_empty_state("Loading the queue…", "")
    items = html.Div(placeholder, id="queue-items", className="rows")
    return html.Nav(
        [html.Div(id="queue-tabs"), filters, items, html.Footer(id="queue-footer")], id="queue"
    )


@register_panel(
    "queue",
    Output("queue-tabs", "children"),
    Output("queue-items", "children"),
    Output("queue-footer", "children"),
    dependencies=PanelDependencies(
        url_parameters=QUEUE_PARAMETERS, change_kinds=[ChangeKind.REVIEW, ChangeKind.QUEUE]
    ),
)
def render_queue_panel(context: DashboardContext) -> tuple[Any, ...]:
    """Render the queue's tabs, the items of its current page, and its footer."""
    url_state = context.url_state
    counts_by_tab = {tab: context.get_queue_items(tab, url_state.status).count() for tab in TABS}
    item_count = counts_by_tab[url_state.tab]
    page, page_rows = paginate_rows(url_state.page, item_count, QUEUE_PAGE_SIZE)
    tab_buttons = [
        build_navigation_button(
            [tab.capitalize(), html.Span(f"{count:,}", className="count")],
            RESET_QUEUE_POSITION | {"tab": tab, "kind": None},
            "page-tab",
            is_pressed=tab == url_state.tab,
            shortcut=None if tab == url_state.tab else "g",
            title=f"List the {tab}",
        )
        for tab, count in counts_by_tab.items()
    ]
    episodes = context.get_queue_items(url_state.tab, url_state.status)[page_rows]
    items = [_render_item(context, episode) for episode in episodes]
    footer = _render_footer(context, page, item_count)
    return tab_buttons, items or _render_empty_queue(context, counts_by_tab), footer


def _render_footer(context: DashboardContext, page: int, item_count: int) -> list[Any]:
    url_state = context.url_state
    bulk_accept_button = build_action_button(
        "Fill all…" if url_state.tab == "gaps" else "Accept all…",
        "bulk-accept",
        "link",
        shortcut="b",
        title="Preview accepting every suggestion in this list (B)",
        hidden=not (context.can_review and item_count and url_state.status == "open"),
    )
    decided_episodes = context.get_tab_episodes(url_state.tab, "done")
    decided_today = decided_episodes.filter(decision__created__gte=context.today_start)
    return [
        bulk_accept_button,
        html.Span(f"{decided_today.select_queue_items().count():,} done today", className="muted"),
        build_pagination(
            page, item_count, QUEUE_PAGE_SIZE, parameter="page", other_changes=RESET_SELECTION
        ),
    ]


def _render_item(context: DashboardContext, episode: Any) -> html.Button:
    """Render an episode from `select_queue_items`, which annotates its incident's member count."""
    series = episode.series
    formatter = context.get_time_formatter(series)
    if series.is_multichannel:  # all episodes of a grid or chain share their station and variable
        details = [
            formatter.format_timestamp(episode.start),
            format_count(len(episode.channels), CHANNEL_NOUNS_BY_LAYOUT[series.layout]),
        ]
    else:
        size = (
            format_count(episode.members, "episode")
            if episode.members > 1
            else format_count(episode.count, "value")
        )
        details = [series.label, formatter.format_date(episode.start), size]
    if episode.live:
        details.append("live")
    tag = episode.kind if episode.status == "open" else episode.status
    return build_navigation_button(
        [
            build_level_badge(episode.level),
            html.Strong(series.station.label),
            html.Span(tag, className="tag"),
            html.Small(" · ".join(details)),
        ],
        RESET_TO_CHART | {"episode": episode.pk},
        "row episode",
        title=episode.reason,
        **build_data_attributes(queue_item=episode.pk, map_station=series.station_id),
    )


def _render_empty_queue(context: DashboardContext, counts_by_tab: dict[str, int]) -> html.Div:
    url_state = context.url_state
    if url_state.has_filters:
        clear_button = build_navigation_button("Clear the filters", RESET_FILTERS, "link")
        next_button = _build_next_step_button(context, counts_by_tab)
        buttons = [next_button, clear_button] if next_button is not None else [clear_button]
        return build_empty_state(f"No {url_state.tab} match", buttons)
    if url_state.status != "open":
        open_items_button = build_navigation_button(
            f"Show the open {url_state.tab}", RESET_QUEUE_POSITION | {"status": None}, "link"
        )
        return build_empty_state(f"No {url_state.tab} have this status", open_items_button)
    if queries.get_last_check_time(context.user, context.network) is None:
        return build_empty_state(
            "Not checked yet", "The queue fills by itself when the first check ends."
        )
    return build_empty_state(
        f"No open {url_state.tab}", "Look at the other tab, or pick a station to browse."
    )


def _build_next_step_button(
    context: DashboardContext, counts_by_tab: dict[str, int]
) -> html.Button | None:
    """Return a link to the tab that still has items, or else to the filtered days' approval."""
    url_state = context.url_state
    for tab, count in counts_by_tab.items():
        if count:
            return build_navigation_button(
                f"Go on to the {tab}", RESET_QUEUE_POSITION | {"tab": tab}, "link"
            )
    if url_state.status != "open" or not isinstance(url_state.period, tuple):
        return None
    first_day, last_day = sorted(url_state.period)
    url_changes = {
        "screen": "approval",
        "calendar": None,
        "older": None,
        "year": last_day.year,
        "sign": "all",
        "days": format_day_range(first_day, last_day),
    }
    label = f"Go on to approve {format_date_range(first_day, last_day)}"
    return build_navigation_button(label, url_changes, "link", shortcut="enter")
