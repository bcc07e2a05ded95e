"""The neighbours from which a series is estimated: their weights, and correlations by season."""

from collections import defaultdict
from typing import Any

from dash import html

from analytics.core.settings import ALL_YEAR_SEASON
from analytics.family import FamilyName, get_family_name
from qcportal.dashboard.components import (
    build_command_button,
    build_empty_state,
    build_fraction_bar,
    build_html_table,
    build_list_view,
    build_navigation_button,
    capitalise_first,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.url_state import RESET_SELECTION
from stations.models import Link, Role, Series, Station
from stations.services import permissions
from stations.services.publication import queries

MAX_LISTED_WEIGHTS = 6  # beside the map; the table lists all

type LinksBySeason = dict[str, Link]


def build_neighbours_layout() -> html.Div:
    """Return the container of the weights beside the map."""
    return html.Div(id="neighbours")


def list_season_links(context: DashboardContext, series: Series) -> list[Link]:
    """Return the links of the URL's season, or else of the whole year, by descending weight."""
    season = context.url_state.season
    candidates = permissions.list_visible_links(context.user).filter(
        target=series, season__in=[season, ALL_YEAR_SEASON]
    )
    links = list(candidates.order_by("-weight"))
    return [link for link in links if link.season == season] or links


def format_source_name(link: Link) -> str:
    """Name the link's source by what distinguishes it from the target: station or variable."""
    source = link.source
    if source.station_id == link.target.station_id:
        return f"{source.label.capitalize()} here"
    if source.variable == link.target.variable:
        return source.station.label
    return f"{source.label.capitalize()} at {source.station.label}"


def render_link_weights(links: list[Link]) -> list[Any]:
    """Render a bar for the weight of each of the first links."""
    bars = []
    for link in links[:MAX_LISTED_WEIGHTS]:
        name = format_source_name(link)
        css_class = "" if link.source.variable == link.target.variable else "long-label"
        labels = [html.Span(name, className=css_class), html.Small(f"{link.weight:.0%}")]
        bars.append(build_fraction_bar(labels, link.weight, title=name))
    table_button = build_navigation_button(
        f"All {len(links)}", {"pane": "neighbours"}, "link", hidden=len(links) <= MAX_LISTED_WEIGHTS
    )
    empty_message = html.P(
        "No related series: it is checked against its own record only.", className="muted"
    )
    return [html.H2(["Estimated from", table_button]), html.Div(bars) if bars else empty_message]


def render_neighbour_table(context: DashboardContext, series: Series) -> list[Any]:
    """Render a row for each neighbour of any season, with its correlation in each season."""
    links = permissions.list_visible_links(context.user).filter(target=series)
    links_by_source: dict[Series, LinksBySeason] = defaultdict(dict)
    linked_seasons = set()
    for link in links.order_by("-correlation"):
        links_by_source[link.source][link.season] = link
        linked_seasons.add(link.season)
    network_seasons = queries.list_link_seasons(context.network)
    seasons = [season for season in network_seasons if season in linked_seasons]
    exclusions = permissions.list_visible_exclusions(context.user).filter(target=series.station)
    excluded_stations = [exclusion.source for exclusion in exclusions]
    is_administrator = context.has_role(Role.ADMINISTRATOR)

    body: list[Any] = []
    if links_by_source:
        excludable_stations = {source.station for source in links_by_source if is_administrator}
        excludable_stations -= {series.station, *excluded_stations}
        body.append(_build_table(context, series, links_by_source, seasons, excludable_stations))
    else:
        advice = "This series is checked against its own record only."
        body.append(build_empty_state("No related series", advice))
    if sparse_seasons := [
        season for season in seasons if _uses_all_year_correlations(links_by_source, season)
    ]:
        season_names = ", ".join(sparse_seasons)
        note = f"Too few totals in {season_names}: the whole year's correlations stand in."
        body.append(html.P(note, className="season-note"))
    for station in excluded_stations:
        allow_button = _build_exclusion_button("Allow", series, station, is_excluded=False)
        content = [f"{station.label} is excluded. ", allow_button if is_administrator else ""]
        body.append(html.P(content, className="excluded"))
    seasonal_title = "Correlation by season, and weight in the chosen one"
    return build_list_view(html.H2(seasonal_title if len(seasons) > 1 else "Estimated from"), body)


def _build_table(
    context: DashboardContext,
    series: Series,
    links_by_source: dict[Series, LinksBySeason],
    seasons: list[str],
    excludable_stations: set[Station],
) -> html.Table:
    """Return the table, sorted by the weight in the selected season."""
    requested_season = context.url_state.season
    selected_season = requested_season if requested_season in seasons else ALL_YEAR_SEASON
    shows_lag = get_family_name(series.key) is not FamilyName.RAINFALL

    def get_sort_key(source: Series) -> float:
        link = links_by_source[source].get(selected_season)
        return -link.weight if link else 1

    def render_row(source: Series) -> list[Any]:
        links = links_by_source[source]
        first_link = next(iter(links.values()))
        selected_link = links.get(selected_season)
        name = format_source_name(first_link)
        url_changes = RESET_SELECTION | {"series": source.pk}
        weight_bar: Any = ""
        if selected_link:
            weight_bar = build_fraction_bar(f"{selected_link.weight:.0%}", selected_link.weight)
        correlation_cells = [
            html.Td(
                f"{links[season].correlation:.2f}" if season in links else "",
                className="selected" if season == selected_season else "",
            )
            for season in seasons
        ]
        exclude_button: Any = ""
        if source.station in excludable_stations:
            exclude_button = _build_exclusion_button(
                "Exclude", series, source.station, is_excluded=True
            )
        return [
            build_navigation_button(name, url_changes, "name", title=name),
            weight_bar,
            *correlation_cells,
            *([f"{first_link.lag_seconds / 3600:.3g}"] if shows_lag else []),
            "" if first_link.distance_km is None else f"{first_link.distance_km:.1f}",
            "" if first_link.height_m is None else f"{first_link.height_m:+.0f}",
            exclude_button,
        ]

    season_buttons = [
        build_navigation_button(
            capitalise_first(season),
            {"season": season},
            "chip",
            is_pressed=season == selected_season,
        )
        for season in seasons
    ]
    headers = [
        "Neighbour",
        "Weight",
        *(season_buttons if len(seasons) > 1 else ["Correlation"]),
        *(["Leads by (h)"] if shows_lag else []),
        "Distance (km)",
        "Height (m)",
        "",
    ]
    rows = [render_row(source) for source in sorted(links_by_source, key=get_sort_key)]
    return build_html_table(headers, rows, "links")


def _uses_all_year_correlations(links_by_source: dict[Series, LinksBySeason], season: str) -> bool:
    """Return whether the fit, for lack of data, copied the whole year's links to `season`."""
    return season != ALL_YEAR_SEASON and all(
        ALL_YEAR_SEASON in links and links[ALL_YEAR_SEASON].correlation == links[season].correlation
        for links in links_by_source.values()
        if season in links
    )


def _build_exclusion_button(
    label: str, series: Series, source_station: Station, *, is_excluded: bool
) -> html.Button:
    command = {
        "action": "exclude_neighbour",
        "target_station_id": series.station_id,
        "source_station_id": source_station.pk,
        "is_excluded": is_excluded,
    }
    title = "Whether that station may help to estimate this one, from the next fit on"
    return build_command_button(label, command, title=title)
