"""Episodes for field visits that disagree with the published values.

Such a visit has exactly one episode: a fault that a check detected and that explains the
difference, or else an episode of kind `VISIT_KIND`, which this module maintains.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from django.db.models import Q

from analytics.core.assessment import FaultKind, Flag, Level
from stations.models import Action, Episode, Series, Visit, VisitKind
from stations.models.episode import STALE_KIND, VISIT_KIND
from stations.models.visit import MEASUREMENT_KINDS
from stations.services import permissions
from stations.services.approval import guards
from stations.services.publication import published_series
from stations.services.review.shifts import sync_unsettled_periods
from stations.services.visits.comparison import VISIT_MARGIN, VisitComparison, compare_visits
from stations.storage import arrow_codec, column_ops, time_ranges
from stations.storage.selection import SeriesSelection

# The error of these faults may persist after their episode ends.
_PERSISTENT_FAULT_KINDS = [FaultKind.STEP.label, FaultKind.OFFSET.label, FaultKind.DRIFT.label]
_MAX_SEARCHED_READINGS = 50  # in `find_last_agreement_time`
_MAX_SEARCHED_VISITS = 3  # in `find_episode_visit`
# On the checks' scale, where a large and certain error in one value has a severity of 100.
_SEVERITY_PER_TOLERANCE = 10
_MAX_SEVERITY = 100
_UPDATED_FIELDS = (
    "start",
    "end",
    "count",
    "error",
    "severity",
    "reason",
    "rows",
    "cleared",
    "version",
)


def sync_discrepancies(start_by_series: Mapping[int, datetime | None]) -> None:
    """Create, update or clear the episodes of visits. Call within `locks.lock_network`.

    `start_by_series` maps a series id to the time from which its visits are compared again, or
    to None for all its visits.
    """
    sync_unsettled_periods(list(start_by_series))  # a check or a visit may change them too
    visits = _list_affected_visits(start_by_series)
    if not visits:
        return
    approved_by_series = guards.get_approved_periods(
        {visit.series for visit in visits if visit.series}
    )
    episodes_by_cause = defaultdict(list)
    stored_episodes = Episode.objects.filter(series__in=start_by_series, kind=VISIT_KIND)
    for episode in stored_episodes.select_related("decision").order_by("cleared", "pk"):
        episodes_by_cause[episode.cause].append(episode)
    for comparison in compare_visits(visits):
        episodes = episodes_by_cause[_format_cause(comparison.visit)]
        undecided = [episode for episode in episodes if not episode.decision]
        is_dismissed = any(
            episode.decision and episode.decision.action == Action.KEEP for episode in episodes
        )
        approved_periods = approved_by_series[comparison.visit.series_id or 0]
        if (
            comparison.has_discrepancy
            and not is_dismissed
            and not time_ranges.is_in_ranges(comparison.times, approved_periods).all()
            and not find_explaining_episode(comparison)
        ):
            _upsert_episode(_build_episode(comparison), undecided.pop(0) if undecided else None)
        if obsolete_ids := [episode.pk for episode in undecided if not episode.cleared]:
            Episode.objects.filter(pk__in=obsolete_ids).update(cleared=True)


def find_explaining_episode(comparison: VisitComparison) -> Episode | None:
    """Return the undecided fault, detected by a check, that explains the visit's difference.

    For a total, that is an overlapping fault whose error is within a factor of 2 of the difference.
    For a reading, it is any overlapping fault, or else an earlier persistent fault of such a size
    after which no reading has agreed with the sensor.
    """
    visit = comparison.visit
    if visit.series is None or not len(comparison.times):
        return None
    faults = (
        visit.series.episodes.filter_undecided()
        .filter_faults()
        .exclude(kind__in=[STALE_KIND, VISIT_KIND])
    )
    if visit.channel_id:
        faults = faults.filter(channels__contains=[visit.channel_id])
    faults = faults.defer("rows").order_by("-start")
    start, end = map(column_ops.to_datetime, comparison.times[[0, -1]])
    size = abs(comparison.difference or 0)
    similar_size = Q(error__range=(size / 2, size * 2)) | Q(error__range=(-size * 2, -size / 2))
    if visit.kind == VisitKind.TOTAL:
        return faults.filter_overlapping(start, end).filter(similar_size).first()
    if overlapping := faults.filter_overlapping(start, end).first():
        return overlapping
    earlier = faults.filter(similar_size, kind__in=_PERSISTENT_FAULT_KINDS, start__lte=end).first()
    return None if earlier is None or find_last_agreement_time(visit, earlier.end) else earlier


def find_last_agreement_time(
    visit: Visit, after: datetime = time_ranges.MIN_TIME
) -> datetime | None:
    """Return the time of the last reading between `after` and `visit` that matches the sensor."""
    readings = (
        permissions.list_visible_visits(None)
        .filter_active()
        .filter(series=visit.series, channel=visit.channel)
        .filter(kind=VisitKind.READING, time__gt=after, time__lt=visit.time)
    )
    for comparison in compare_visits(readings.reverse()[:_MAX_SEARCHED_READINGS]):
        if comparison.sensor_value is not None and not comparison.has_discrepancy:
            return comparison.visit.time
    return None


def find_episode_visit(episode: Episode) -> Visit | None:
    """Return the visit that created `episode`, or else the first whose discrepancy it explains."""
    visits = permissions.list_visible_visits(None).filter(series=episode.series_id)
    if episode.kind == VISIT_KIND:
        visit_id = episode.cause.split()[-1]  # see `_format_cause`
        return visits.filter(pk=visit_id).first()
    visits = visits.filter_active().filter(kind__in=MEASUREMENT_KINDS, time__gte=episode.start)
    for comparison in compare_visits(visits[:_MAX_SEARCHED_VISITS]):
        if comparison.has_discrepancy and find_explaining_episode(comparison) == episode:
            return comparison.visit
    return None


def _list_affected_visits(start_by_series: Mapping[int, datetime | None]) -> list[Visit]:
    """Return the measurements, even withdrawn ones, from `VISIT_MARGIN` before each start."""
    if not start_by_series:
        return []
    visits = permissions.list_visible_visits(None).filter(
        series__in=start_by_series, kind__in=MEASUREMENT_KINDS
    )
    starts = [start for start in start_by_series.values() if start]
    if len(starts) == len(start_by_series):
        visits = visits.filter(time__gte=min(starts) - VISIT_MARGIN)
    return [
        visit
        for visit in visits
        if visit.time + VISIT_MARGIN >= (start_by_series[visit.series_id or 0] or visit.time)
    ]


def _format_cause(visit: Visit) -> str:
    """Return the `Episode.cause` that links an episode to `visit`."""
    return f"visit {visit.pk}"


def _build_episode(comparison: VisitComparison) -> Episode:
    """Build an unsaved episode that covers the compared values."""
    visit = comparison.visit
    assert visit.series
    error = comparison.difference or 0
    channels = [visit.channel_id] if visit.channel_id else []
    start, end = map(column_ops.to_datetime, comparison.times[[0, -1]])
    rows = published_series.build_unassessed_rows(
        published_series.read_published_series(visit.series, SeriesSelection(start, end, channels))
    )
    severity = _SEVERITY_PER_TOLERANCE * abs(error) / (comparison.tolerance or abs(error))
    return Episode(
        series=visit.series,
        channels=channels,
        cause=_format_cause(visit),
        start=start,
        end=end,
        count=len(comparison.times),
        kind=VISIT_KIND,
        level=Level.ONE_BAND,
        flag=Flag.SUSPECT,
        error=error,
        severity=min(severity, _MAX_SEVERITY),
        reason=_describe_discrepancy(visit.series, comparison),
        rows=arrow_codec.serialize_columns(rows),
        suggestions=0,
    )


def _describe_discrepancy(series: Series, comparison: VisitComparison) -> str:
    visit = comparison.visit
    error = comparison.difference or 0
    is_total = visit.kind == VisitKind.TOTAL
    verb = "sums to" if is_total else "reads"
    measurement = "check gauge's total" if is_total else "reading"
    direction = "above" if error > 0 else "below"
    return (
        f"{series.station.label} {verb} {abs(error):.3g} {series.unit} {direction} "
        f"the {measurement} of {visit.value:g} {series.unit} on {visit.time:%Y-%m-%d}."
    )


def _upsert_episode(new: Episode, stored: Episode | None) -> None:
    """Save `new`, or copy it into `stored`, whose version rises if its range or error changes."""
    if stored is None:
        new.save()
        return
    is_changed = (stored.start, stored.end, stored.error) != (new.start, new.end, new.error)
    if is_changed or stored.cleared or bytes(stored.rows) != new.rows:
        new.version = stored.version + 1 if is_changed else stored.version
        fields = {name: getattr(new, name) for name in _UPDATED_FIELDS}
        Episode.objects.filter(pk=stored.pk).update(**fields)
