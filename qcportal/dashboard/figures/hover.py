"""The hover labels of the series chart."""

import math
from collections.abc import Sequence

import numpy as np

from analytics.core.assessment import Flag
from qcportal.dashboard.figures.axis_range import collect_finite_values
from qcportal.dashboard.figures.chart_data import ChartData, RangeAnnotation
from qcportal.dashboard.figures.style import (
    LEVEL_DESCRIPTIONS,
    MUTED_COLOUR,
    assign_band_styles,
    escape_label,
)

_DEFAULT_DECIMALS = 3
_MAX_DECIMALS = 8


def build_hover_texts(
    chart_data: ChartData, annotations: Sequence[RangeAnnotation], live_start: np.datetime64 | None
) -> list[str]:
    """Return an HTML label per row: time, values, level, flag, bands and `annotations`.

    Rows from `live_start` on are marked as provisional.
    """
    unit_suffix = f" {escape_label(chart_data.variable.unit_symbol)}".rstrip()
    decimals = _choose_decimals(chart_data)
    band_styles = assign_band_styles(list(chart_data.bands))
    is_outside_by_band = {name: chart_data.is_outside_band(name) for name in band_styles}
    is_changed = chart_data.is_changed
    annotation_masks = [
        (annotation.time_range.contains_times(chart_data.times), escape_label(annotation.text))
        for annotation in annotations
    ]

    def format_value(value: float) -> str:
        return "none" if math.isnan(value) else f"<b>{value:.10g}{unit_suffix}</b>"

    def format_interval(lower: float, upper: float) -> str:
        return f"{lower:.{decimals}f} to {upper:.{decimals}f}"

    def format_row(row: int, timestamp: str) -> str:
        lines = [
            _format_muted_text(_format_timestamp(timestamp, chart_data.zone)),
            f"Measured {format_value(chart_data.raw[row])}",
        ]
        suggested = chart_data.suggested[row]
        if is_changed[row]:
            lines.append(f"Published {format_value(chart_data.published[row])}")
        elif not math.isnan(suggested):
            interval = format_interval(chart_data.lower[row], chart_data.upper[row])
            lines.append(
                f"Suggested <b>{suggested:.{decimals}f}{unit_suffix}</b> (95%: {interval})"
            )
        is_live = live_start is not None and bool(chart_data.times[row] >= live_start)
        lines.append(
            _format_qc_result(int(chart_data.level[row]), Flag(chart_data.flag[row]), is_live)
        )
        for name, style in band_styles.items():
            lower, upper = chart_data.bands[name].lower[row], chart_data.bands[name].upper[row]
            if not math.isnan(lower + chart_data.published[row]):
                swatch = f'<span style="color:{style.colour}">■</span>'
                position = "<b>outside</b>" if is_outside_by_band[name][row] else "inside"
                interval = _format_muted_text(format_interval(lower, upper))
                lines.append(f"{swatch} {position} {escape_label(name)} {interval}")
        lines += [text for mask, text in annotation_masks if mask[row]]
        return "<br>".join(lines)

    timestamps = np.datetime_as_string(chart_data.times, unit="s").tolist()
    return [format_row(row, timestamp) for row, timestamp in enumerate(timestamps)]


def _format_timestamp(iso_timestamp: str, zone: str) -> str:
    """Return the date, followed by the time of day and `zone` unless `zone` is empty."""
    date, _, time = iso_timestamp.partition("T")
    return f"{date} {time.removesuffix(':00')} {zone}" if zone else date


def _format_qc_result(level: int, flag: Flag, is_live: bool) -> str:
    flag_text = f"flag {flag.value}, {flag.name.lower().replace('_', ' ')}"
    if is_live:
        flag_text += _format_muted_text(" (live: later values may revise it)")
    if not level:
        return flag_text.capitalize()
    return f"Level <b>{level}</b>: {LEVEL_DESCRIPTIONS[level]}; {flag_text}"


def _format_muted_text(text: str) -> str:
    return f'<span style="color:{MUTED_COLOUR}">{text}</span>'


def _choose_decimals(chart_data: ChartData) -> int:
    """Return the number of decimals that resolves a hundredth of the range of the values."""
    values = collect_finite_values(chart_data.raw, chart_data.lower, chart_data.upper)
    spread = np.ptp(values) if len(values) else 0
    if not spread:
        return _DEFAULT_DECIMALS
    return int(np.clip(2 - math.floor(math.log10(spread)), 0, _MAX_DECIMALS))
