"""The self-contained HTML page of `qcportal check --report`: a map, episodes and their charts."""

import base64
import gzip
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
from plotly.io.json import to_json_plotly

from analytics.core.assessment import Assessment, Episode, FaultKind, Level
from analytics.core.series import Key, Series
from analytics.core.variables import get_variable
from qcportal.dashboard.figures.chart_data import ChartData, ClosedTimeRange
from qcportal.dashboard.figures.series_chart import ChartLayers, build_series_chart
from qcportal.dashboard.figures.station_map import StaticMapMarker, build_station_map
from qcportal.dashboard.figures.style import FONT_FAMILY, LEVEL_COLOURS, Figure, assign_band_styles
from qcportal.dashboard.figures.time_format import TimeFormatter

MAX_ITEMS_BY_TAB = {"faults": 500, "gaps": 100}  # the result table has all values
_HIDDEN_BANDS = {"network"}
_MAX_SAMPLED_TIMES = 1000  # for the median step


class ReportItem(NamedTuple):
    """An entry of the report's list: an episode, or the most severe episode of an incident."""

    series: Series
    assessment: Assessment
    episode: Episode


def render_html_report(
    title: str,
    network: Sequence[Series],
    assessments: Mapping[Key, Assessment],
    is_date_only: bool = False,
) -> str:
    """Return an HTML page that works offline, without a server.

    `is_date_only` means that the times of `network` are dates without a time of day.
    """
    formatter = TimeFormatter(is_date_only=is_date_only)
    ranked_items = _rank_items(network, assessments)
    faults = [item for item in ranked_items if item.episode.kind != FaultKind.GAP]
    gaps = [item for item in ranked_items if item.episode.kind == FaultKind.GAP]
    items_by_tab = {"faults": faults, "gaps": gaps}
    listed_items = [
        (tab, item)
        for tab, items in items_by_tab.items()
        for item in items[: MAX_ITEMS_BY_TAB[tab]]
    ]
    figures = {
        "map": build_station_map(_build_map_markers(network, faults, gaps)),
        "charts": [_build_item_chart(item, is_date_only) for _, item in listed_items],
    }
    compressed_figures = gzip.compress(to_json_plotly(figures).encode(), compresslevel=3, mtime=0)
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True).render(
        title=title,
        value_count=sum(
            int(np.isfinite(assessment.value).sum()) for assessment in assessments.values()
        ),
        station_count=len({series.key.station for series in network}),
        item_counts={tab: len(items) for tab, items in items_by_tab.items()},
        max_items=MAX_ITEMS_BY_TAB,
        rows=[_build_row_context(tab, item, formatter) for tab, item in listed_items],
        font_family=FONT_FAMILY,
        level_colours=LEVEL_COLOURS,
        figures_base64=base64.b64encode(compressed_figures).decode(),
        plotly_script=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )


def _rank_items(
    network: Sequence[Series], assessments: Mapping[Key, Assessment]
) -> list[ReportItem]:
    """Return the episodes by descending severity, with one item for each incident.

    An incident is ranked by the sum of its episodes' severities.
    """
    items = [
        ReportItem(series, assessments[series.key], episode)
        for series in network
        if series.key in assessments
        for episode in assessments[series.key].episodes
    ]
    items.sort(key=lambda item: -item.episode.severity)
    groups: dict[tuple[str, str | int], list[ReportItem]] = {}
    for index, item in enumerate(items):
        group_key = (item.series.key.station, item.episode.incident or index)
        groups.setdefault(group_key, []).append(item)
    ranked_groups = sorted(
        groups.values(), key=lambda group: -sum(item.episode.severity for item in group)
    )
    return [group[0] for group in ranked_groups]


def _build_map_markers(
    network: Sequence[Series], faults: list[ReportItem], gaps: list[ReportItem]
) -> list[StaticMapMarker]:
    """Build a marker per station with coordinates, showing its highest fault level or else gaps."""
    levels: Counter[str] = Counter()
    for item in faults:
        code = item.series.key.station
        levels[code] = max(levels[code], item.episode.level)
    for item in gaps:
        code = item.series.key.station
        levels[code] = levels[code] or Level.MISSING
    sites = {series.key.station: series.site for series in network}
    return [
        StaticMapMarker(code, site.name or code, site.latitude, site.longitude, levels[code])
        for code, site in sites.items()
        if site.latitude is not None and site.longitude is not None
    ]


def _build_item_chart(item: ReportItem, is_date_only: bool) -> Figure:
    series, assessment, episode = item
    variable = series.variable
    episode_range = ClosedTimeRange(episode.start, episode.end)
    steps = np.diff(assessment.times[:_MAX_SAMPLED_TIMES])
    median_step = np.median(steps) if len(steps) else np.timedelta64(1, "h")
    window = episode_range.add_context_margin(median_step, variable)
    first_row, last_row = np.searchsorted(assessment.times, np.array(window))
    # One more row on each side extends the lines to the edges of the window.
    rows = assessment.select_rows(slice(max(first_row - 1, 0), last_row + 2))
    zone = "" if is_date_only else "UTC"
    chart_data = ChartData.from_assessment(variable, rows, raw=rows.value, zone=zone)
    layers = ChartLayers(episode_range=episode_range, hidden_bands=_HIDDEN_BANDS)
    return build_series_chart(chart_data, window, layers)


def _build_row_context(tab: str, item: ReportItem, formatter: TimeFormatter) -> dict[str, Any]:
    """Return the template variables for the list row and the chart heading of `item`."""
    series, assessment, episode = item
    start, end = _to_utc_datetime(episode.start), _to_utc_datetime(episode.end)
    band_names = [name for name in assessment.bands if name not in _HIDDEN_BANDS]
    return {
        "tab": tab,
        "station_code": series.key.station,
        "station_name": series.name,
        "variable": f"{get_variable(series.key.variable).label} {series.key.channel}".strip(),
        "date": formatter.format_date(start),
        "period": formatter.format_period(start, end),
        "level": int(episode.level),
        "kind": FaultKind(episode.kind).label,
        "value_count": int(episode.count),
        "reason": episode.reason,
        "band_styles": assign_band_styles(band_names),
    }


def _to_utc_datetime(time: np.datetime64) -> datetime:
    return datetime.fromisoformat(str(time.astype("M8[s]"))).replace(tzinfo=UTC)
