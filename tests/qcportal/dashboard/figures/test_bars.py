"""Tests of the bar traces for rainfall totals."""

import numpy as np

from qcportal.dashboard.figures.chart_data import OverlaySeries
from tests.qcportal.dashboard.figures.helpers import NAN, build_chart_data, render_chart

HOUR_MS = 3_600_000


def test_rainfall_bars_cover_the_preceding_interval():
    traces, layout = render_chart(build_chart_data([12, 0, NAN, 1], "rainfall"))
    bars = traces["measured"]
    assert (bars["type"], bars["y"].tolist()) == ("bar", [12, 1])
    assert -HOUR_MS < bars["offset"] < bars["offset"] + bars["width"] < 0
    assert layout["yaxis"]["range"][0] <= 0


def test_suggested_totals_are_markers_with_error_bars():
    suggestions = {"suggested": [NAN, 3, 4], "lower": [NAN, 1, 1], "upper": [NAN, 9, 9]}
    suggested = render_chart(build_chart_data([2, NAN, NAN], "rainfall", **suggestions))[0][
        "suggested"
    ]
    assert suggested["mode"] == "markers"
    assert suggested["error_y"]["array"].tolist() == [6, 5]


def test_neighbour_subplots_share_a_scale_and_mark_missing_values():
    chart_data = build_chart_data([0, 0, 0], "rainfall")
    neighbours = [
        OverlaySeries(name, chart_data.variable, chart_data.times, np.array(values))
        for name, values in (("East", [20, 0, NAN]), ("West", [0, 2.0, 0]))
    ]
    traces, layout = render_chart(chart_data, neighbours=neighbours)
    assert [traces[name]["y"].tolist() for name in ("East", "West")] == [[20], [2]]
    assert traces["East, no value"]["x"] == ["2024-03-01T02:00:00.000"]
    assert layout["yaxis4"]["range"] == layout["yaxis5"]["range"] == [0, 21]
