"""Colours, labels and layout defaults of all figures. base.css repeats the colours."""

import html
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from analytics.core.arrays import Times
from analytics.core.variables import Variable

# A Plotly figure, or a part of one, as JSON. Plotly's graph objects take longer to validate than
# the figure takes to build.
type Figure = dict[str, Any]

TEXT_COLOUR = "#1b2530"
MUTED_COLOUR = "#5d6b7a"
FAINT_COLOUR = "#aab4bf"
GRID_COLOUR = "#eceff3"
ACCENT_COLOUR = "#1d5fd1"
PREVIEW_COLOUR = "#00875a"
VISIT_COLOUR = "#b0238c"
HELD_COLOUR = "#b25e09"
NEIGHBOUR_COLOURS = ("#56b4e9", "#cc79a7", "#e69f00")
FONT_FAMILY = '-apple-system, "Segoe UI", Inter, Roboto, "Helvetica Neue", Arial, sans-serif'
SIDE_MARGINS = {"l": 82, "r": 16}  # panels.css aligns the range slider's selection with these
# "dtickrange" is the range of tick spacings, in milliseconds, to which a format applies.
DAY_TICK_FORMAT = {"dtickrange": [86_000_000, 2_000_000_000], "value": "%-d %b"}
TIME_AXIS_LAYOUT = {
    "type": "date",
    "tickangle": 0,
    "ticks": "",
    "tickformatstops": [  # Plotly shows the second line of a tick only where it changes
        {"dtickrange": [None, 59_000], "value": "%H:%M:%S\n%-d %b %Y"},
        {"dtickrange": [59_000, 86_000_000], "value": "%H:%M\n%-d %b %Y"},
        {"dtickrange": [86_000_000, 2_000_000_000], "value": "%-d %b\n%Y"},
    ],
}

# These three are indexed by level. Lightness decreases from level 1 to 5, so that the order is
# visible to colour-blind readers and in greyscale.
LEVEL_COLOURS = (FAINT_COLOUR, "#f8dd74", "#f7a844", "#cf4a22", "#99204f", "#431260", "#ffffff")
LEVEL_TEXT_COLOURS = (TEXT_COLOUR, TEXT_COLOUR, TEXT_COLOUR, "#fff", "#fff", "#fff", TEXT_COLOUR)
LEVEL_DESCRIPTIONS = (
    "valid",
    "outside one band",
    "outside two bands",
    "outside all bands",
    "too fast, a spike or stuck",
    "beyond the extremes",
    "missing or malformed",
)


class LineStyle(NamedTuple):
    """The appearance of a band in the chart and in its HTML legend."""

    colour: str
    border_style: str  # a value of the CSS property border-style


_NETWORK_BAND_STYLE = LineStyle("#64748b", "double")
_PROFILE_BAND_STYLES = (
    LineStyle("#0b8f7e", "solid"),
    LineStyle("#8257d6", "dashed"),
    LineStyle("#97741f", "dotted"),
)


def assign_band_styles(band_names: list[str]) -> dict[str, LineStyle]:
    """Return the style of each band, in display order: alphabetical, with "network" last."""
    profile_bands = sorted(name for name in band_names if name != "network")
    styles = dict(zip(profile_bands, cycle(_PROFILE_BAND_STYLES)))
    if "network" in band_names:
        styles["network"] = _NETWORK_BAND_STYLE
    return styles


def to_rgba(colour: str, opacity: float) -> str:
    """Convert a "#rrggbb" `colour` to a CSS colour with `opacity` from 0 to 1."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def escape_label(text: str) -> str:
    """Escape `text` for Plotly, which parses labels as HTML."""
    return html.escape(text, quote=False)


def format_plotly_times(times: Times | np.datetime64) -> Any:
    """Format `times` as ISO 8601 strings without a time zone; a list for an array.

    Plotly would convert numeric timestamps to the browser's time zone.
    """
    return np.datetime_as_string(times, unit="ms").tolist()


def format_axis_title(variable: Variable) -> str:
    """Return the label of `variable` with its unit, such as "Discharge (m³/s)"."""
    return variable.label.capitalize() + (f" ({variable.unit_symbol})" if variable.unit else "")


def build_value_axis(title: str = "", **overrides: Any) -> Figure:
    """Return the layout of a value axis, with `overrides` as further Plotly attributes."""
    return {
        "title": {"text": escape_label(title), "font": {"size": 12}, "standoff": 10},
        "gridcolor": GRID_COLOUR,
        "zeroline": False,
        "ticks": "",
        "exponentformat": "none",
        "ticklabelstandoff": 6,
        **overrides,
    }


def build_text_annotation(text: str, x: float | str, y: float, **overrides: Any) -> Figure:
    """Return an annotation with the escaped `text`, by default in paper coordinates (0 to 1)."""
    return {
        "text": escape_label(text),
        "xref": "paper",
        "yref": "paper",
        "x": x,
        "y": y,
        "xanchor": "left",
        "yanchor": "top",
        "showarrow": False,
        "bgcolor": "rgba(255,255,255,.8)",
        "borderpad": 0,
        **overrides,
    }


def build_figure_layout(**overrides: Any) -> Figure:
    """Return the default layout, with `overrides` as further Plotly attributes."""
    return {
        "font": {"family": FONT_FAMILY, "size": 11, "color": MUTED_COLOUR},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": False,
        "hoverlabel": {
            "bgcolor": "rgba(255,255,255,.96)",
            "bordercolor": FAINT_COLOUR,
            "align": "left",
            "font": {"family": FONT_FAMILY, "size": 12, "color": TEXT_COLOUR},
        },
        **overrides,
    }


def build_empty_figure() -> Figure:
    """Return a figure without traces or axes."""
    return {
        "data": [],
        "layout": build_figure_layout(xaxis={"visible": False}, yaxis={"visible": False}),
    }
