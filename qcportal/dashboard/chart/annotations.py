"""The chart's review status layers: decisions, qualifiers, approvals, held and live values."""

import numpy as np

from qcportal.dashboard.chart.context import MAX_CHART_MARKERS, ChartContext, to_closed_range
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.chart_data import ClosedTimeRange, OverlaySeries, RangeAnnotation
from qcportal.dashboard.panels.history import describe_decision
from stations.models import Action, Approval, Decision
from stations.services.ingestion.held_values import read_held_rows
from stations.storage import column_ops
from stations.storage.selection import SeriesSelection


def build_range_annotations(chart: ChartContext) -> list[RangeAnnotation]:
    """Return the decisions, qualifiers and approvals that overlap the chart's window."""
    context = chart.dashboard
    decisions = _list_window_decisions(chart)
    qualifiers = [decision for decision in decisions if decision.action == Action.QUALIFY]
    corrections = [decision for decision in decisions if decision.action != Action.QUALIFY]
    annotations = [
        RangeAnnotation(_get_axis_range(chart, decision), describe_decision(context, decision))
        for decision in corrections[-MAX_CHART_MARKERS:]
    ]
    annotations += [
        RangeAnnotation(
            _get_axis_range(chart, decision),
            describe_decision(context, decision),
            lane="qualified",
            label=decision.code,
        )
        for decision in qualifiers[-MAX_CHART_MARKERS:]
    ]
    if context.url_state.as_of:
        return annotations
    approvals = context.all_approvals.filter_active().filter(series=chart.series)
    return annotations + [
        RangeAnnotation(
            _get_axis_range(chart, approval),
            _describe_approval(context, approval),
            lane="approved",
            label=f"locked by {approval.user}",
        )
        for approval in approvals.filter_overlapping(*chart.window_bounds)[:MAX_CHART_MARKERS]
    ]


def get_live_start(chart: ChartContext) -> np.datetime64 | None:
    """Return the axis time from which the series' results are provisional, or None."""
    groups = chart.dashboard.network.groups.filter(target_series_ids__contains=[chart.series.pk])
    live_start = groups.exclude(live_received_at=None).values_list("live_start", flat=True).first()
    if live_start is None or chart.dashboard.url_state.as_of:
        return None
    start = column_ops.to_datetime64(live_start)
    if start > chart.series_range.end:
        return None
    return start + chart.time_axis.utc_offset_timedelta64


def load_held_overlay(chart: ChartContext) -> OverlaySeries | None:
    """Return the window's values that are held back because their period is approved, or None."""
    start, end = chart.window_bounds
    channels = [chart.channel] if chart.channel else ()
    rows = read_held_rows(chart.series, SeriesSelection(start, end, channels))
    if not len(rows["times"]):
        return None
    axis_times = rows["times"] + chart.time_axis.utc_offset_timedelta64
    return OverlaySeries("held", chart.variable, axis_times, rows["values"])


def _list_window_decisions(chart: ChartContext) -> list[Decision]:
    """Return the effective decisions on the chart's window and channel."""
    context = chart.dashboard
    start, end = chart.window_bounds
    decisions = context.all_decisions.filter(series=chart.series).filter_overlapping(start, end)
    return [
        decision
        for decision in decisions.list_effective(as_of=context.url_state.as_of)
        if (decision.end or end) >= start
        and (not decision.channels or chart.channel in decision.channels)
    ]


def _get_axis_range(chart: ChartContext, record: Decision | Approval) -> ClosedTimeRange:
    """Return the record's range in axis time. An open end extends to the end of the window."""
    end = record.end or chart.window_bounds[1]
    return chart.time_axis.to_axis_range(to_closed_range(record.start, end))


def _describe_approval(context: DashboardContext, approval: Approval) -> str:
    created = context.get_time_formatter().format_timestamp(approval.created)
    return f"Approved by {approval.user}, {created}"
