"""Builders of chart inputs for the tests of the figures."""

from dataclasses import replace

import numpy as np

from analytics.core.assessment import Band, Flag
from analytics.core.variables import get_variable
from qcportal.dashboard.figures.chart_data import ChartData, ClosedTimeRange
from qcportal.dashboard.figures.series_chart import ChartLayers, build_series_chart

NAN = np.nan


def build_chart_data(values, variable_name="water_level", **overrides):
    """Return valid hourly `values` from 2024-03-01. Lists in `overrides` become arrays."""
    values = np.array(values, float)
    row_count = len(values)
    no_values = np.full(row_count, NAN)
    chart_data = ChartData(
        variable=get_variable(variable_name),
        times=np.datetime64("2024-03-01", "us") + np.arange(row_count) * np.timedelta64(1, "h"),
        raw=values,
        published=values,
        level=np.zeros(row_count, np.int8),
        flag=np.full(row_count, Flag.PASS, np.int8),
        suggested=no_values,
        lower=no_values,
        upper=no_values,
        bands={},
    )
    fields = {
        name: np.array(value) if isinstance(value, list) else value
        for name, value in overrides.items()
    }
    return replace(chart_data, **fields)


def build_constant_band(lower, upper, row_count):
    """Return a band with the same bounds on every row."""
    return Band(*(np.full(row_count, value) for value in ((lower + upper) / 2, lower, upper)))


def render_chart(chart_data, **layers):
    """Return the traces by name and the layout of the chart of all rows."""
    window = ClosedTimeRange(chart_data.times[0], chart_data.times[-1])
    figure = build_series_chart(chart_data, window, ChartLayers(**layers))
    return {trace.get("name"): trace for trace in figure["data"]}, figure["layout"]
