"""The log of a period's approvals and reopenings, shown below the approval summary."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from dash import html

from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.time_format import format_date_range
from stations.models import Approval, Series
from stations.services.approval import calendar
from stations.storage.time_ranges import TimeRange

MAX_LISTED_EVENTS = 8
DAYLIGHT_SAVING_TOLERANCE = timedelta(hours=2)


def find_overlapping_approvals(
    context: DashboardContext, series_list: list[Series], period: TimeRange
) -> list[Approval]:
    """Return the approvals, active or reopened, that overlap the network's days in `period`.

    The period is aligned per series, because daily values and rain days have other day bounds.
    """
    series_by_period = defaultdict(list)
    for series in series_list:
        series_by_period[calendar.align_to_series_days(series, period)].append(series)
    approvals = context.all_approvals.defer("summary")
    return [
        approval
        for day_range, members in series_by_period.items()
        for approval in approvals.filter(series__in=members).filter_overlapping_range(day_range)
    ]


def render_approval_history(
    context: DashboardContext, approvals: list[Approval], period: TimeRange
) -> list[Any]:
    """Render a line per approval and reopening, the latest first, merged across series."""
    events: set[tuple[datetime, str, str]] = set()
    for approval in approvals:
        # A remainder is what a partial reopening leaves approved, and no action of a user.
        if approval.remainder_of_id is None:
            days = _format_approved_days(context, approval, period)
            events.add((approval.created, f"{approval.user} approved {days}", approval.comment))
        if approval.reopened:
            events.add((approval.reopened, f"{approval.reopened_by} reopened", approval.reason))
    formatter = context.get_time_formatter()
    lines = [
        f"{formatter.format_timestamp(time)}: {action}" + (f" (“{comment}”)" if comment else "")
        for time, action, comment in sorted(events, reverse=True)
    ]
    if not lines:
        return []
    unique_lines = list(dict.fromkeys(lines))[:MAX_LISTED_EVENTS]
    paragraphs = [html.P(line, className="approval-event") for line in unique_lines]
    return [html.H2("Approval history"), *paragraphs]


def _format_approved_days(context: DashboardContext, approval: Approval, period: TimeRange) -> str:
    """Format the approval's range as days of the network.

    The offset between the series' days and the network's is measured at the start of `period`.
    It may differ in another season, so both bounds are moved inwards by a tolerance.
    """
    day_offset = calendar.align_to_series_days(approval.series, period).start - period.start
    tolerance = DAYLIGHT_SAVING_TOLERANCE if day_offset else timedelta(0)
    bounds = (approval.start - day_offset + tolerance, approval.end - day_offset - tolerance)
    days = [context.network_time_formatter.to_local(time).date() for time in bounds]
    return format_date_range(min(days), max(days))
