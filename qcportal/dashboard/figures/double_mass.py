"""Figures that compare a rain gauge's catch with its neighbours', to reveal a biased gauge."""

import numpy as np

from analytics.rainfall.double_mass import MAX_CATCH_DEVIATION, DoubleMassCurve, MonthlyCatch
from qcportal.dashboard.figures.bars import VALID_BAR_COLOUR
from qcportal.dashboard.figures.style import (
    FAINT_COLOUR,
    GRID_COLOUR,
    LEVEL_COLOURS,
    TEXT_COLOUR,
    Figure,
    build_figure_layout,
    build_value_axis,
)

_MARGIN = {"l": 82, "r": 16, "t": 6, "b": 40}
_MAX_CURVE_POINTS = 1500
_MID_MONTH_OFFSET = np.timedelta64(14, "D")


def build_double_mass_figure(curve: DoubleMassCurve) -> Figure:
    """Plot the cumulative totals against each other. A change of slope is a change of catch."""
    rows = np.unique(np.linspace(0, len(curve.days) - 1, _MAX_CURVE_POINTS).astype(int))
    reference_x = np.array([0, curve.neighbour_totals[-1]])
    reference_line = {
        "name": "median catch",
        "x": reference_x,
        "y": reference_x * curve.slope,
        "mode": "lines",
        "line": {"color": FAINT_COLOUR, "width": 1.2, "dash": "dash"},
        "hoverinfo": "skip",
    }
    curve_line = {
        "name": "double mass",
        "x": curve.neighbour_totals[rows],
        "y": curve.gauge_totals[rows],
        "text": np.datetime_as_string(curve.days[rows], unit="D").tolist(),
        "mode": "lines",
        "line": {"color": TEXT_COLOUR, "width": 1.8},
        "hovertemplate": "%{text}: %{y:,.0f} mm beside %{x:,.0f} mm<extra></extra>",
    }
    layout = build_figure_layout(
        margin=_MARGIN,
        xaxis=build_value_axis("Neighbours, cumulative (mm)", rangemode="tozero"),
        yaxis=build_value_axis("This gauge, cumulative (mm)", rangemode="tozero"),
    )
    return {"data": [reference_line, curve_line], "layout": layout}


def build_catch_ratio_figure(catch: MonthlyCatch) -> Figure:
    """Plot monthly ratios as bars from the median, highlighted outside the shaded normal range."""
    is_outlier = abs(catch.ratios - catch.median_ratio) > MAX_CATCH_DEVIATION * catch.median_ratio
    bars = {
        "name": "catch ratio",
        "type": "bar",
        "x": np.datetime_as_string(catch.months.astype("M8[D]") + _MID_MONTH_OFFSET).tolist(),
        "y": catch.ratios - catch.median_ratio,
        "base": catch.median_ratio,
        "marker": {"color": np.where(is_outlier, LEVEL_COLOURS[3], VALID_BAR_COLOUR).tolist()},
        "hovertext": [
            f"{month}: {gauge_total:.0f} mm beside {neighbour_total:.0f} mm, ratio {ratio:.2f}"
            for month, gauge_total, neighbour_total, ratio in zip(
                catch.months, catch.gauge_totals, catch.neighbour_totals, catch.ratios, strict=True
            )
        ],
        "hoverinfo": "text",
    }
    normal_range = {
        "type": "rect",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "layer": "below",
        "fillcolor": GRID_COLOUR,
        "line": {"width": 0},
        "y0": catch.median_ratio * (1 - MAX_CATCH_DEVIATION),
        "y1": catch.median_ratio * (1 + MAX_CATCH_DEVIATION),
    }
    layout = build_figure_layout(
        margin=_MARGIN,
        hovermode="x",
        xaxis=build_value_axis(type="date"),
        yaxis=build_value_axis("This gauge / neighbours"),
        shapes=[normal_range] if catch.median_ratio > 0 else [],
    )
    return {"data": [bars], "layout": layout}
