"""Tests of the traces and the layout of the series chart."""

import numpy as np
import pytest

from analytics.core.variables import get_variable
from qcportal.dashboard.figures.chart_data import (
    ClosedTimeRange,
    OverlaySeries,
    PreviewValues,
    RangeAnnotation,
)
from qcportal.dashboard.figures.range_slider import build_range_slider_figure
from tests.qcportal.dashboard.figures.helpers import (
    NAN,
    build_chart_data,
    build_constant_band,
    render_chart,
)


@pytest.fixture
def banded_data():
    """Four values, which are outside zero, one, two and three bands."""
    bands = {
        "horizontal": build_constant_band(0.0, 1.5, 4),
        "longitudinal": build_constant_band(0.0, 3.5, 4),
        "statistical": build_constant_band(0.0, 2.5, 4),
    }
    return build_chart_data([1, 2, 3, 4], bands=bands, level=[0, 1, 2, 3], flag=[1, 1, 3, 3])


def test_number_of_marked_band_lanes_equals_level(banded_data):
    traces, _ = render_chart(banded_data)
    lanes = [traces[f"outside {name}"]["x"] for name in banded_data.bands]
    marked_lane_counts = [
        sum(start <= time <= end for start, end, _ in lanes) for time in traces["hover"]["x"]
    ]
    assert marked_lane_counts == [0, 1, 2, 3]


def test_hover_label_shows_position_in_each_band(banded_data):
    label = render_chart(banded_data)[0]["hover"]["text"][2]
    for expected_text in (
        "2024-03-01 02:00 UTC",
        "<b>3 m</b>",
        "Level <b>2</b>",
        "inside longitudinal",
    ):
        assert expected_text in label
    assert "<b>outside</b> horizontal" in label
    assert "<b>outside</b> statistical" in label


def test_bands_have_distinct_dash_patterns(banded_data):
    traces, _ = render_chart(banded_data)
    assert len({traces[f"{name} band"]["line"]["dash"] for name in banded_data.bands}) == 3


def test_hidden_band_keeps_its_status_lane(banded_data):
    traces, _ = render_chart(banded_data, hidden_bands={"horizontal"})
    assert "horizontal band" not in traces
    assert "outside horizontal" in traces


def test_wide_band_does_not_extend_the_axis():
    bands = {
        "horizontal": build_constant_band(0.9, 2.1, 2),
        "longitudinal": build_constant_band(-500.0, 500.0, 2),
    }
    for visible_bands in (bands, {"longitudinal": bands["longitudinal"]}):
        _, layout = render_chart(build_chart_data([1, 2], bands=visible_bands))
        assert layout["yaxis"]["range"] == pytest.approx([1, 2], abs=0.25)
        assert layout["annotations"][-1]["text"] == "longitudinal band is wider than the chart"


def test_fits_axis_to_bands_includes_a_wide_band():
    _, layout = render_chart(
        build_chart_data([1, 2], bands={"wide": build_constant_band(-500.0, 500.0, 2)}),
        fits_axis_to_bands=True,
    )
    assert layout["yaxis"]["range"] == pytest.approx([-500, 500], rel=0.2)


def test_preview_shows_new_and_removed_values():
    chart_data = build_chart_data([1, 2, 3])
    traces, layout = render_chart(
        chart_data, preview=PreviewValues(chart_data.times, chart_data.raw, np.array([8, 9, NAN]))
    )
    assert traces["preview"]["y"].tolist() == [8, 9]
    assert traces["preview, removed"]["y"].tolist() == [3]
    assert layout["yaxis"]["range"][1] > 9


def test_other_variable_gets_a_subplot_below_with_the_same_times():
    chart_data = build_chart_data([1, 3])
    flow = OverlaySeries(
        "Flow", get_variable("discharge"), chart_data.times, np.array([500.0, 900.0])
    )
    traces, layout = render_chart(chart_data, other_variables=[flow])
    assert traces["Flow"]["y"].tolist() == [500, 900]
    assert traces["Flow"]["x"] == traces["measured"]["x"]
    flow_axis = layout[traces["Flow"]["yaxis"].replace("y", "yaxis")]
    assert flow_axis["domain"][1] < layout["yaxis"]["domain"][0]


def test_band_without_bounds_has_no_traces_or_hover_text():
    traces, _ = render_chart(
        build_chart_data([1, 2], bands={"kriging": build_constant_band(NAN, NAN, 2)})
    )
    assert not any("kriging" in name for name in traces)
    assert "kriging" not in traces["hover"]["text"][0]


@pytest.mark.parametrize(("lower", "upper"), [(350.0, 10.0), (-10.0, 10.0), (350.0, 370.0)])
def test_direction_band_wraps_at_north(lower, upper):
    chart_data = build_chart_data(
        [355, 5, 180, NAN], "wind_direction", bands={"net": build_constant_band(lower, upper, 4)}
    )
    assert chart_data.is_outside_band("net").tolist() == [False, False, True, False]


def test_overlapping_qualifier_labels_are_merged_and_escaped():
    chart_data = build_chart_data(np.ones(200))
    codes_by_row = {0: "ice", 1: "<b>", 2: "ice", 100: "dry"}
    annotations = [
        RangeAnnotation(ClosedTimeRange(*chart_data.times[[row, row]]), "", "qualified", code)
        for row, code in codes_by_row.items()
    ]
    traces, _ = render_chart(chart_data, annotations=annotations)
    assert traces["qualified, labels"]["text"] == [" ice, &lt;b&gt;", " dry"]


def test_downsampling_a_million_values_keeps_a_spike():
    values = np.sin(np.arange(1_000_000) / 5000)
    values[654_321] = 7.5
    chart_data = build_chart_data(values)
    extent = ClosedTimeRange(chart_data.times[0], chart_data.times[-1])
    slider_line = build_range_slider_figure(chart_data, extent)["data"][0]
    for line in (render_chart(chart_data)[0]["measured"], slider_line):
        assert len(line["y"]) < 3000
        assert max(line["y"]) == 7.5


def test_downsampling_keeps_a_fault_that_is_no_extreme():
    chart_data = build_chart_data(np.sin(np.arange(100_000)))
    chart_data.flag[50_008], chart_data.level[50_008] = 3, 2
    traces, _ = render_chart(chart_data)
    assert traces["flagged"]["y"].tolist() == [chart_data.raw[50_008]]
    assert traces["level"]["text"] == ["2"]


def test_downsampling_keeps_a_single_value_outside_a_band():
    chart_data = build_chart_data(
        np.sin(np.arange(100_000)), bands={"net": build_constant_band(-2.0, 2.0, 100_000)}
    )
    chart_data.bands["net"].upper[50_008] = -1.5
    start, end, _ = render_chart(chart_data)[0]["outside net"]["x"]
    assert np.datetime64(start) == np.datetime64(end) == chart_data.times[50_008]


def test_correction_shows_published_and_raw_values():
    traces, _ = render_chart(build_chart_data([1, 1, 9, 1, 1], published=[1, 1, 1.25, 1, 1]))
    np.testing.assert_equal(traces["published"]["y"], [1, 1.25, 1])
    np.testing.assert_equal(traces["measured, replaced"]["y"], [1, 9, 1])
    assert "Measured <b>9 m</b><br>Published <b>1.25 m</b>" in traces["hover"]["text"][2]


def test_isolated_value_gets_a_marker():
    measured = render_chart(build_chart_data([1, 1, NAN, 1234.5678, NAN]))[0]["measured"]
    assert "markers" in measured["mode"]
    assert (measured["marker"]["size"] > 0).tolist() == [False, False, False, True]


def test_axis_titles_show_unit_and_zone_except_for_dates():
    _, layout = render_chart(build_chart_data([1, 2], "discharge"))
    assert layout["yaxis"]["title"]["text"] == "Discharge (m³/s)"
    assert layout["annotations"][0]["text"] == "Time<br>(UTC)"
    assert "UTC" not in str(render_chart(build_chart_data([1, 2], "rainfall", zone="")))


def test_neighbour_is_rescaled_and_hover_shows_true_values():
    chart_data = build_chart_data([1, 3])
    upstream = OverlaySeries(
        "Upstream", chart_data.variable, chart_data.times, np.array([100, 100.5])
    )
    flow = OverlaySeries(
        "Flow", get_variable("discharge"), chart_data.times, np.array([500.0, 900.0])
    )
    traces, _ = render_chart(chart_data, neighbours=[upstream, flow])
    assert traces["Upstream"]["y"].tolist() == [1.75, 2.25]
    assert traces["Flow"]["y"].tolist() == [1, 3]
    assert traces["Flow"]["text"] == ["Flow 500 m³/s", "Flow 900 m³/s"]


def test_names_are_escaped():
    name = '<a href="/x">A & B</a>'
    chart_data = build_chart_data([1, 2], name, bands={name: build_constant_band(0.0, 3.0, 2)})
    neighbour = OverlaySeries(name, chart_data.variable, chart_data.times, chart_data.raw)
    figure_text = str(
        render_chart(
            chart_data,
            neighbours=[neighbour],
            other_variables=[neighbour],
            annotations=[RangeAnnotation(ClosedTimeRange(*chart_data.times), name)],
        )
    )
    assert "<a" not in figure_text
    assert "&lt;a" in figure_text
