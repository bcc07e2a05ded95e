"""Views for rain gauges: the catch pane, and the raster of a day's rainfall for the map.

The analytics modules are imported lazily, because they load numba and PyKrige, which a network
without rain gauges never needs.
"""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
from dash import html

from analytics.core.settings import ALL_YEAR_SEASON
from qcportal.dashboard.components import build_empty_state, build_graph_component
from qcportal.dashboard.context import DashboardContext
from stations.models import Series
from stations.services import permissions
from stations.services.publication import published_series
from stations.storage import column_ops

# Only blues and greens, because the warm colours denote QC levels.
COLOURS_BY_LOWER_BOUND_MM = {
    0.2: "#e4f3d9",
    2: "#bfe5c4",
    5: "#8fd3c2",
    10: "#58b8d0",
    20: "#2f8cc1",
    40: "#1a5da6",
    80: "#0b2f6b",
}
VARIOGRAM_HALF_WINDOW = timedelta(days=10)  # days on each side that are pooled for the variogram


def render_catch_pane(context: DashboardContext, series: Series) -> list[Any]:
    """Render the gauge's double-mass curve and monthly catch ratios against its neighbours."""
    from analytics.rainfall import double_mass
    from qcportal.dashboard.figures.double_mass import (
        build_catch_ratio_figure,
        build_double_mass_figure,
    )

    visible_links = permissions.list_visible_links(context.user)
    links = list(visible_links.filter(target=series, season=ALL_YEAR_SEASON))
    gauges = published_series.read_history(context.user, [series, *(link.source for link in links)])
    day_start_hour = context.network.effective_settings.rain.day_starts
    daily_totals = double_mass.compute_daily_totals(gauges, day_start_hour)
    weights = [link.weight for link in links]
    curve = double_mass.compute_double_mass(daily_totals, weights)
    if not len(curve.days):
        advice = "This series shares no day with a linked gauge."
        return [build_empty_state("Nothing to compare with", advice)]
    ratio_title = "Monthly catch ratio"
    if curve.slope > 0:
        ratio_title += f": usually {curve.slope:.2f}, shaded ±{double_mass.MAX_CATCH_DEVIATION:.0%}"
    catch_ratios = double_mass.compute_catch_ratios(daily_totals, weights)
    return [
        html.H2("Double mass: a bend is a change of catch"),
        build_graph_component("double-mass", build_double_mass_figure(curve)),
        html.H2(ratio_title),
        build_graph_component("catch-ratios", build_catch_ratio_figure(catch_ratios)),
    ]


def build_rainfall_raster(
    context: DashboardContext, series: Series, day: datetime
) -> dict[str, Any]:
    """Interpolate the totals of `day`, and return the `raster` and `legend` for time_slices.js.

    The raster's `classes` are rows from north to south. Class 0 is dry or far from any gauge, and
    class n has the nth colour. There is no raster if too few gauges reported.
    """
    from analytics.rainfall import double_mass
    from analytics.rainfall.interpolation.raster import interpolate_raster

    variable_series = context.all_series.filter(variable=series.variable)
    gauges = published_series.read_history(
        context.user,
        list(variable_series.exclude(station__location=None)),
        day - VARIOGRAM_HALF_WINDOW,
        day + VARIOGRAM_HALF_WINDOW,
    )
    day_start_hour = context.network.effective_settings.rain.day_starts
    daily_totals = double_mass.compute_daily_totals(gauges, day_start_hour)
    sites = [gauge.site for gauge in gauges]
    raster = interpolate_raster(sites, daily_totals, column_ops.to_datetime64(day))
    if raster is None:
        return {"legend": [{"text": "Fewer than three gauges reported"}]}
    classes = np.digitize(np.nan_to_num(raster.totals[::-1]), list(COLOURS_BY_LOWER_BOUND_MM))
    legend = [
        {"text": f"{lower_bound:g}", "colour": colour}
        for lower_bound, colour in COLOURS_BY_LOWER_BOUND_MM.items()
    ]
    return {
        "raster": {
            "classes": classes.tolist(),
            "colours": list(COLOURS_BY_LOWER_BOUND_MM.values()),
            "bounds": raster.bounds,
        },
        "legend": [*legend, {"text": "mm"}],
    }
