"""The review calendar (each station's review state per period), and day boundaries.

A network's days start at midnight in its time zone. A series of dates uses UTC days instead, and
sub-daily rainfall uses the rain day, which starts at the hour `rain.day_starts` in UTC.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import StrEnum
from itertools import pairwise
from typing import Literal

import numpy as np
from django.db.models import QuerySet

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Times
from analytics.core.assessment import Level
from analytics.core.settings import Settings
from analytics.core.variables import get_variable
from stations.formats.parsing.timezones import parse_timezone
from stations.models import Action, Approval, Decision, Network, Role, Series, Station, Summary
from stations.models.period import filter_overlapping_range
from stations.services import permissions
from stations.services.approval import guards
from stations.services.errors import InvalidRequestError
from stations.services.ingestion import held_values
from stations.services.processing import summaries
from stations.services.publication import queries
from stations.storage import column_ops, time_ranges
from stations.storage.selection import VALID_YEARS
from stations.storage.time_ranges import MAX_TIME, TimeRange

CALENDAR_UNITS: dict[str, Literal["D", "M", "Y"]] = {"day": "D", "month": "M", "year": "Y"}
MAX_PERIODS = 1000
_MAX_DAY_OFFSET = timedelta(days=2)  # between a series' day boundaries and the network's

type _RangesBySeries = dict[int, list[TimeRange]]


class ReviewState(StrEnum):
    """The progress of a period. A station has the first state that any non-empty series has."""

    EMPTY = "empty"
    OPEN = "open"  # there are undecided episodes
    UNCHECKED = "unchecked"
    REVIEWED = "reviewed"  # there are decisions, and no undecided episodes
    COMPLETE = "complete"  # checked, and there was nothing to decide
    APPROVED = "approved"


@dataclass(frozen=True)
class CalendarCell:
    """The review state of a station or a series, from `start` to `end` inclusive."""

    start: datetime
    end: datetime
    state: ReviewState
    open_count: int  # undecided episodes
    present_count: int  # values, counted by UTC day and as of the last check
    expected_count: int
    has_held_values: bool  # imported values are withheld until the period is reopened
    is_partly_approved: bool


@dataclass(frozen=True, eq=False)
class _CalendarPeriods:
    """The columns of a network's calendar."""

    network_ranges: list[TimeRange]  # in the network's time zone
    utc_ranges: list[TimeRange]  # the same dates in UTC
    utc_edges: Times  # the boundaries of `utc_ranges`


@dataclass(frozen=True, eq=False)
class _ReviewRecords:
    """The stored data from which a network's cells are computed, by series id."""

    review_start: datetime | None  # earlier periods count as reviewed
    pending_episodes: _RangesBySeries
    decisions: _RangesBySeries
    held_values: _RangesBySeries
    approvals: _RangesBySeries
    imported_approvals: _RangesBySeries
    summaries: dict[int, Summary]


def get_network_timezone(network: Network) -> tzinfo:
    """Return the time zone of `network`, which is UTC by default."""
    return parse_timezone(network.timezone) if network.timezone else UTC


def get_day_bounds(network: Network, first: date, last: date) -> tuple[datetime, datetime]:
    """Return `get_day_range` as the inclusive `start` and `end` that the approval services take."""
    time_range = get_day_range(network, first, last)
    return time_range.start, time_range.last


def get_day_range(network: Network, first: date, last: date) -> TimeRange:
    """Return the days from `first` to `last` inclusive, in the network's time zone."""
    _validate_dates(first, last)
    return TimeRange(
        _get_midnight(network, first), _get_midnight(network, last + timedelta(days=1))
    )


def align_to_series_days(series: Series, time_range: TimeRange) -> TimeRange:
    """Convert complete network days to the days of `series`. Return any other range unchanged."""
    if _uses_network_days(series):
        return time_range
    network_timezone = get_network_timezone(series.station.network)
    start = time_range.start.astimezone(network_timezone)
    end = time_range.end.astimezone(network_timezone)
    if not start.time() == end.time() == time.min:
        return time_range
    utc_days = TimeRange(start.replace(tzinfo=UTC), end.replace(tzinfo=UTC))
    return _align_utc_days(series, [utc_days])[0]


def build_calendar(
    user: permissions.Actor,
    stations: Sequence[Station],
    start: date,
    end: date,
    unit: str = "month",
) -> dict[int, list[CalendarCell]]:
    """Return a cell for each day, month or year from `start` to `end`, by station id.

    The number of queries per network is constant.
    """
    if unit not in CALENDAR_UNITS:
        raise InvalidRequestError("A calendar's unit is day, month or year.")
    cells_by_station: dict[int, list[CalendarCell]] = {}
    for network in {station.network for station in stations}:
        permissions.require_role(user, network, Role.VIEWER)
        periods = _build_periods(network, start, end, unit)
        network_stations = [station for station in stations if station.network_id == network.pk]
        all_series = list(
            permissions.list_visible_series(user).filter(station__in=network_stations)
        )
        records = _load_review_records(network, all_series, periods)
        series_by_station = defaultdict(list)
        for series in all_series:
            series_by_station[series.station_id].append(series)
        for station in network_stations:
            cells_by_station[station.pk] = _build_station_cells(
                series_by_station[station.pk], periods, records
            )
    return cells_by_station


def _validate_dates(first: date, last: date) -> None:
    if first.year not in VALID_YEARS or last.year not in VALID_YEARS or last < first:
        raise InvalidRequestError(
            f"A period runs forwards, between the years {VALID_YEARS[0]} and {VALID_YEARS[-1]}."
        )


def _get_midnight(network: Network, day: date) -> datetime:
    """Return the start of `day` in the network's time zone, converted to UTC."""
    return datetime.combine(day, time.min, get_network_timezone(network)).astimezone(UTC)


def _is_subdaily_total(series: Series) -> bool:
    return series.clock != "date" and get_variable(series.variable).value_type == "total"


def _uses_network_days(series: Series) -> bool:
    """Return whether a day of `series` starts at midnight in the network's time zone."""
    return series.clock != "date" and not _is_subdaily_total(series)


def _align_utc_days(series: Series, utc_days: list[TimeRange]) -> list[TimeRange]:
    """Convert ranges of complete UTC days for a series that does not use the network's days."""
    if not _is_subdaily_total(series):
        return utc_days
    rain_settings = Settings.model_validate(series.station.network.settings).rain
    offset = timedelta(hours=rain_settings.day_starts)
    # The timestamp of a total is the end of its interval.
    return [
        TimeRange.from_exclusive_start(days.start + offset, days.end + offset) for days in utc_days
    ]


def _build_periods(network: Network, start: date, end: date, unit: str) -> _CalendarPeriods:
    """Return the periods from the one that contains `start` to the one that contains `end`."""
    _validate_dates(start, end)
    first, last = np.array([start, end], f"M8[{CALENDAR_UNITS[unit]}]")
    # The last edge is the start of the period after `last`, and `arange` excludes its stop.
    edge_days = np.arange(first, last + np.timedelta64(2, CALENDAR_UNITS[unit])).astype("M8[D]")
    if len(edge_days) > MAX_PERIODS + 1:
        raise InvalidRequestError(f"A calendar has at most {MAX_PERIODS:,} periods.")
    network_edges = [_get_midnight(network, day) for day in edge_days.tolist()]
    utc_edges = edge_days.astype(TIME_DTYPE)
    return _CalendarPeriods(
        network_ranges=[TimeRange(*edges) for edges in pairwise(network_edges)],
        utc_ranges=[
            TimeRange(*edges) for edges in pairwise(map(column_ops.to_datetime, utc_edges))
        ],
        utc_edges=utc_edges,
    )


def _load_review_records(
    network: Network, all_series: list[Series], periods: _CalendarPeriods
) -> _ReviewRecords:
    calendar_range = periods.network_ranges[0].enclose_range(periods.network_ranges[-1])
    query_range = calendar_range.add_margin(_MAX_DAY_OFFSET)

    def load_ranges(queryset: QuerySet) -> _RangesBySeries:
        ranges_by_series = defaultdict(list)
        overlapping = filter_overlapping_range(queryset, query_range)
        for series_id, start, end in overlapping.values_list("series", "start", "end"):
            # The values after the start of an open-ended decision have not been reviewed.
            ranges_by_series[series_id].append(TimeRange.from_inclusive(start, end or start))
        return ranges_by_series

    decisions = Decision.objects.filter(series__in=all_series).filter_active()
    # An approval that was imported from another system has no summary.
    imported_approvals = Approval.objects.filter(series__in=all_series, summary={}).filter_active()
    return _ReviewRecords(
        review_start=network.review_start,
        pending_episodes=load_ranges(queries.list_pending_episodes(all_series)),
        decisions=load_ranges(decisions.exclude(action__in=[Action.QUALIFY, Action.END])),
        held_values=load_ranges(held_values.list_held_chunks(all_series)),
        approvals=guards.get_approved_periods(all_series),
        imported_approvals=load_ranges(imported_approvals),
        summaries=Summary.objects.filter(series__in=all_series).defer("normal_ranges").in_bulk(),
    )


def _build_station_cells(
    station_series: list[Series], periods: _CalendarPeriods, records: _ReviewRecords
) -> list[CalendarCell]:
    cells_per_series = [_build_series_cells(series, periods, records) for series in station_series]
    return [
        _merge_cells(period, [cells[index] for cells in cells_per_series])
        for index, period in enumerate(periods.network_ranges)
    ]


def _build_series_cells(
    series: Series, periods: _CalendarPeriods, records: _ReviewRecords
) -> list[CalendarCell]:
    if _uses_network_days(series):
        series_periods = periods.network_ranges
    else:
        series_periods = _align_utc_days(series, periods.utc_ranges)
    open_counts = _count_overlaps(series_periods, records.pending_episodes[series.pk])
    decision_counts = _count_overlaps(series_periods, records.decisions[series.pk])
    held_counts = _count_overlaps(series_periods, records.held_values[series.pk])
    approval_counts = _count_overlaps(series_periods, records.approvals[series.pk])
    present_counts, expected_counts = _count_values(records.summaries.get(series.pk), periods)
    approved_ranges = records.approvals[series.pk] + _extend_imported_approvals(series, records)
    series_range = TimeRange.from_inclusive(series.start or MAX_TIME, series.end)
    cells = []
    for index, period in enumerate(series_periods):
        data_range = period.intersect_range(series_range)
        is_before_review = records.review_start is not None and period.end <= records.review_start
        if data_range.is_empty:
            state = ReviewState.EMPTY
        elif approval_counts[index] and time_ranges.is_range_covered(data_range, approved_ranges):
            state = ReviewState.APPROVED
        elif open_counts[index]:
            state = ReviewState.OPEN
        elif not expected_counts[index] and not decision_counts[index]:
            state = ReviewState.UNCHECKED
        elif decision_counts[index] or is_before_review:
            state = ReviewState.REVIEWED
        else:
            state = ReviewState.COMPLETE
        cells.append(
            CalendarCell(
                start=period.start,
                end=period.last,
                state=state,
                open_count=int(open_counts[index]),
                present_count=int(present_counts[index]),
                expected_count=int(expected_counts[index]),
                has_held_values=bool(held_counts[index]),
                is_partly_approved=bool(approval_counts[index]),
            )
        )
    return cells


def _extend_imported_approvals(series: Series, records: _ReviewRecords) -> list[TimeRange]:
    """Extend each imported approval, which ends exactly at a row, by that row's sampling step."""
    if series.pk not in records.summaries:
        return []
    step = records.summaries[series.pk].step
    approvals = records.imported_approvals[series.pk]
    if _is_subdaily_total(series):  # a row covers the step before its time
        return [
            TimeRange.from_exclusive_start(approval.start - step, approval.last)
            for approval in approvals
        ]
    return [TimeRange(approval.start, approval.last + step) for approval in approvals]


def _count_values(summary: Summary | None, periods: _CalendarPeriods) -> tuple[Ints, Ints]:
    """Return the number of present and of expected values in each of `periods.utc_ranges`."""
    if summary is None:
        return np.zeros(len(periods.utc_ranges), int), np.zeros(len(periods.utc_ranges), int)
    daily_rows = summaries.read_level_counts(summary)
    level_counts = summaries.stack_level_counts(daily_rows)
    edge_indices = daily_rows["times"].searchsorted(periods.utc_edges)

    def sum_by_period(daily_counts: Ints) -> Ints:
        return np.diff(np.r_[0, np.cumsum(daily_counts)][edge_indices])

    daily_expected = level_counts.sum(1)
    daily_present = daily_expected - level_counts[:, Level.MISSING]
    return sum_by_period(daily_present), sum_by_period(daily_expected)


def _count_overlaps(periods: Sequence[TimeRange], ranges: Iterable[TimeRange]) -> Ints:
    """Return the number of `ranges` that overlap each of `periods`."""
    starts, ends = np.sort(_to_timestamps(ranges), axis=0).T
    period_starts, period_ends = _to_timestamps(periods).T
    return starts.searchsorted(period_ends) - ends.searchsorted(period_starts, "right")


def _to_timestamps(ranges: Iterable[TimeRange]) -> Floats:
    """Return the POSIX start and end of each range, with shape (ranges, 2)."""
    bounds = [(time_range.start.timestamp(), time_range.end.timestamp()) for time_range in ranges]
    return np.array(bounds).reshape(-1, 2)


def _merge_cells(period: TimeRange, cells: Sequence[CalendarCell]) -> CalendarCell:
    """Combine the `cells` that a station's series have for one `period`."""
    states = {cell.state for cell in cells} - {ReviewState.EMPTY}
    state = next((state for state in ReviewState if state in states), ReviewState.EMPTY)
    has_approval = any(cell.is_partly_approved for cell in cells)
    return CalendarCell(
        start=period.start,
        end=period.last,
        state=state,
        open_count=sum(cell.open_count for cell in cells),
        present_count=sum(cell.present_count for cell in cells),
        expected_count=sum(cell.expected_count for cell in cells),
        has_held_values=any(cell.has_held_values for cell in cells),
        is_partly_approved=has_approval and state != ReviewState.APPROVED,
    )
