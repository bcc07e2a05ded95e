"""Checks that prevent any change to the published values of an approved period.

Their results are valid only while the caller holds `locks.lock_network`.

A published value depends on the raw values and the decisions at its time, and at any time from
which a clock shift has moved a value to it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import Max, Min, QuerySet

from analytics.core.series import Key
from analytics.family import FamilyName, get_family_name
from stations.models import Action, Approval, Decision, Network, Series, SeriesLayout, Upload
from stations.models.series import IS_ANCILLARY
from stations.services.errors import PeriodLockedError
from stations.storage import arrow_codec, column_ops, time_ranges
from stations.storage.column_ops import IndexRows
from stations.storage.time_ranges import TimeRange


def get_approved_periods(all_series: Iterable[Series]) -> dict[int, list[TimeRange]]:
    """Return the merged ranges of the active approvals, as a `defaultdict` by series id."""
    series_ids = [series.pk for series in all_series]
    approvals = Approval.objects.filter_active().filter(series__in=series_ids)
    ranges_by_series: dict[int, list[TimeRange]] = defaultdict(list)
    for series_id, start, end in approvals.values_list("series", "start", "end"):
        ranges_by_series[series_id].append(TimeRange.from_inclusive(start, end))
    for series_id, ranges in ranges_by_series.items():
        ranges_by_series[series_id] = time_ranges.merge_ranges(ranges)
    return ranges_by_series


def get_locked_raw_periods(all_series: Iterable[Series]) -> dict[int, list[TimeRange]]:
    """Return the ranges in which no raw value may be added or removed, by series id.

    A grid's ancillary series, such as GDOP, are locked wherever one of its components is.
    """
    all_series = list(all_series)
    grid_series = [series for series in all_series if series.layout == SeriesLayout.CELLS]
    components = []
    if grid_series:
        station_ids = {series.station_id for series in grid_series}
        station_series = Series.objects.filter(station__in=station_ids, layout=SeriesLayout.CELLS)
        components = list(station_series.exclude(IS_ANCILLARY))
    locked_by_series = get_approved_periods([*all_series, *components])
    for series_id, shifts in get_clock_shifts(list(locked_by_series)).items():
        locked_by_series[series_id] = add_shift_sources(locked_by_series[series_id], shifts)
    for series in grid_series:
        if series not in components:
            locked_by_series[series.pk] = time_ranges.merge_ranges(
                locked_range
                for component in components
                if component.station_id == series.station_id
                for locked_range in locked_by_series[component.pk]
            )
    return locked_by_series


def get_clock_shifts(series_ids: Sequence[int]) -> dict[int, list[Decision]]:
    """Return the active clock shifts in replay order, as a `defaultdict` by series id."""
    shifts_by_series: dict[int, list[Decision]] = defaultdict(list)
    if not series_ids:
        return shifts_by_series
    shifts = Decision.objects.filter(series__in=series_ids, action=Action.SHIFT)
    for shift in shifts.list_effective():
        shifts_by_series[shift.series_id].append(shift)
    return shifts_by_series


def add_shift_sources(ranges: list[TimeRange], shifts: Sequence[Decision]) -> list[TimeRange]:
    """Add the times from which the clock `shifts`, applied in order, move values into `ranges`."""
    for decision in reversed(shifts):
        sources = time_ranges.shift_ranges(ranges, -decision.shift)
        sources = time_ranges.clip_ranges(sources, decision.time_range)
        ranges = time_ranges.merge_ranges(ranges + sources)
    return ranges


def add_shift_targets(ranges: list[TimeRange], shifts: Sequence[Decision]) -> list[TimeRange]:
    """Add the times to which the clock `shifts`, applied in order, move the values of `ranges`."""
    for decision in shifts:
        sources = time_ranges.clip_ranges(ranges, decision.time_range)
        targets = time_ranges.shift_ranges(sources, decision.shift)
        ranges = time_ranges.merge_ranges(ranges + targets)
    return ranges


def require_unlocked(decisions: Sequence[Decision]) -> None:
    """Raise `PeriodLockedError` if adding or undoing any of `decisions` affects approved values."""
    approved_by_series = get_approved_periods({decision.series for decision in decisions})
    shifts_by_series = get_clock_shifts(list(approved_by_series))
    for requested in decisions:
        approved_ranges = approved_by_series[requested.series_id]
        if not approved_ranges:
            continue
        decision = requested.undoes or requested
        # Decisions are replayed by id, and an ending takes effect with the decision that it ends.
        # Any other unsaved decision is replayed last, so no shift follows it.
        replay_id = decision.parameters.get("ends") or decision.pk
        shifts = [
            shift
            for shift in shifts_by_series[decision.series_id]
            if replay_id and shift.pk > replay_id
        ]
        if decision.action == Action.SHIFT:
            shifts.insert(0, decision)
        affected_ranges = add_shift_targets([_get_effective_range(decision)], shifts)
        _require_no_overlap(decision.series, affected_ranges, approved_ranges)


def require_withdrawable(upload: Upload) -> None:
    """Raise `PeriodLockedError` if approved values depend on a raw value of `upload`."""
    series_by_id = Series.objects.filter(pk__in=upload.chunks.values("series")).in_bulk()
    for series_id, locked_ranges in get_locked_raw_periods(series_by_id.values()).items():
        chunks = upload.chunks.filter(series=series_id)
        for start, end, data in chunks.values_list("start", "end", "data"):
            if not TimeRange.from_inclusive(start, end).overlaps_any(locked_ranges):
                continue
            times = arrow_codec.deserialize_columns(data, IndexRows)["times"]
            locked_times = times[time_ranges.is_in_ranges(times, locked_ranges)]
            if len(locked_times):
                raise PeriodLockedError(
                    f"This import has values that an approved period of {series_by_id[series_id]} "
                    f"depends on, from {column_ops.to_datetime(locked_times[0]):%Y-%m-%d %H:%M} "
                    "UTC. An approver can reopen it."
                )


def require_same_day_boundaries(before: Network, after: Network) -> None:
    """Raise `PeriodLockedError` if a new time zone or rain day would change approved aggregates.

    Imported approvals, which have no summary, are exempt: they cover rows, not this portal's days.
    """
    approvals = Approval.objects.filter_active().filter(series__station__network=before)
    approvals = approvals.filter(series__clock="utc").exclude(summary={})
    series_keys = approvals.values_list("series__station__code", "series__variable").distinct()
    rainfall_variables = {
        variable
        for station_code, variable in series_keys
        if get_family_name(Key(station_code, variable)) is FamilyName.RAINFALL
    }
    if (before.timezone or "UTC") != (after.timezone or "UTC"):
        _require_no_approvals(
            approvals.exclude(series__variable__in=rainfall_variables), "time zone"
        )
    if before.effective_settings.rain.day_starts != after.effective_settings.rain.day_starts:
        _require_no_approvals(approvals.filter(series__variable__in=rainfall_variables), "rain day")


def _require_no_approvals(approvals: QuerySet[Approval], setting_name: str) -> None:
    if approvals.exists():
        start, end = approvals.aggregate(Min("start"), Max("end")).values()
        raise PeriodLockedError(
            f"Another {setting_name} would change the daily and monthly figures that are approved "
            f"between {start:%Y-%m-%d %H:%M} and {end:%Y-%m-%d %H:%M} UTC. "
            "An approver can reopen them."
        )


def _get_effective_range(decision: Decision) -> TimeRange:
    """Return the range of `decision`, truncated where a later decision has ended it."""
    if decision.end is None and decision.pk:
        endings = decision.series.decisions.filter_active().filter(parameters__ends=decision.pk)
        if ending := endings.order_by("start").first():
            return TimeRange(decision.start, ending.start)
    return decision.time_range


def _require_no_overlap(
    series: Series, affected_ranges: list[TimeRange], approved_ranges: list[TimeRange]
) -> None:
    for time_range in affected_ranges:
        if time_range.overlaps_any(approved_ranges):
            approval = (
                series.approvals.filter_active()
                .filter_overlapping_range(time_range)
                .earliest("start")
            )
            raise PeriodLockedError(
                f"{approval.user} has approved {series} from {approval.start:%Y-%m-%d %H:%M} to "
                f"{approval.end:%Y-%m-%d %H:%M} UTC, which locks it. An approver can reopen it."
            )
