"""Tests of the series chart for compass directions."""

import numpy as np

from tests.qcportal.dashboard.figures.helpers import (
    NAN,
    build_chart_data,
    build_constant_band,
    render_chart,
)


def test_directions_across_north_are_adjacent_and_hover_shows_true_values():
    chart_data = build_chart_data(
        [358, 359, 1, 2], "wind_direction", bands={"net": build_constant_band(350.0, 10.0, 4)}
    )
    traces, layout = render_chart(chart_data)
    assert np.diff(traces["measured"]["y"]).tolist() == [1, 2, 1]
    assert np.ptp([y_value for y_value in traces["net band"]["y"] if y_value is not None]) == 20
    axis = layout["yaxis"]
    north = axis["tickvals"][axis["ticktext"].index("N 0°")]
    assert traces["measured"]["y"][1] == north - 1
    assert "Measured <b>1 °</b>" in traces["hover"]["text"][2]


def test_interval_across_north_contains_its_suggestion():
    suggestions = {"suggested": [NAN, 0, NAN], "lower": [NAN, 345, NAN], "upper": [NAN, 15, NAN]}
    traces, _ = render_chart(build_chart_data([350, NAN, 10], "wave_direction", **suggestions))
    [centre], (lower, upper, _) = traces["suggested"]["y"], traces["95% interval"]["y"]
    assert (centre - lower, upper - centre) == (15, 15)


def test_full_rotation_interrupts_the_line_at_the_axis_limits():
    traces, _ = render_chart(build_chart_data(np.arange(0, 1000, 20) % 360, "wind_direction"))
    assert np.nanmax(abs(np.diff(traces["measured"]["y"]))) == 20
    assert np.isfinite(traces["measured"]["y"]).sum() == 50


def test_downsampling_keeps_a_spike_among_values_across_north():
    values = np.tile([359.0, 1.0], 50_000)
    values[54_321] = 90
    assert 90 in build_chart_data(values, "wind_direction").downsample_rows().raw
