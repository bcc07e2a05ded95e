"""Tests of the depth section of a thermistor chain."""

import numpy as np

from analytics.core.variables import get_variable
from qcportal.dashboard.figures.chart_data import ClosedTimeRange
from qcportal.dashboard.figures.depth_section import (
    DepthSectionData,
    WaveAnnotation,
    build_depth_section_subplot,
)
from tests.qcportal.dashboard.figures.helpers import build_chart_data, render_chart


def test_section_marks_faults_excludes_them_from_isotherms_and_outlines_waves():
    chart_data = build_chart_data([20, 20, 20], "water_temperature")
    values = np.array([[20.0, 20, 20], [10, 85, 10]])
    flag, level = np.where(values > 50, 4, 1), np.where(values > 50, 5, 0)
    section = DepthSectionData(
        get_variable("water_temperature"), chart_data.times, np.array([2.0, 8]), values, flag, level
    )
    wave = WaveAnnotation(ClosedTimeRange(*chart_data.times[1:]), "confirmed")
    traces, layout = render_chart(
        chart_data, top_subplot=build_depth_section_subplot(section, 2, [wave])
    )
    assert np.nanmax(traces["isotherms"]["z"]) == traces["depths"]["zmax"] == 20
    assert traces["faulty depths"]["x"] == ["2024-03-01T01:00:00.000"]
    assert traces["faulty depths"]["y"] == [8]
    assert traces["confirmed waves"]["x"][:2] == traces["measured"]["x"][1:]
    bottom, top = layout["yaxis3"]["range"]
    assert top < 2 < 8 < bottom
