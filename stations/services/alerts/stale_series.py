"""Alerts for series that stop reporting. The scheduler polls, because no check would run."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
from django.db.models import F, OuterRef, Subquery
from django.utils import timezone

from analytics.core.assessment import Flag, Level
from analytics.core.series import Series as AnalyticsSeries
from analytics.family import FamilyName, get_family_name
from analytics.rainfall.preprocessing.tip_logs import is_tip_log
from stations.models import DeliveryStatus, Episode, Network, Series, Summary
from stations.models.episode import STALE_KIND
from stations.models.run import IS_PENDING
from stations.services import locks
from stations.services.alerts import rising_water
from stations.services.alerts.rising_water import StaleSeries
from stations.services.processing.incidents import MIN_OUTAGE_STATIONS
from stations.services.publication.overview import is_series_stale
from stations.storage import arrow_codec, column_ops, raw_values
from stations.storage.arrow_codec import SuggestionRows
from stations.storage.selection import SeriesSelection

# A value that arrives later than this plus one step is archive data, not live.
MAX_LIVE_DELAY = timedelta(days=2)
MAX_DELIVERY_INTERVALS = 5  # stored per series
STALE_FACTOR = 2  # a live series is stale after this many median delivery intervals

STALE_SEVERITY = 100  # comparable to a large fault
# Above nearly every fault, because an unmeasured flood cannot be corrected.
RISING_WATER_SEVERITY = 1e4


def detect_stale_series(now: datetime | None = None) -> None:
    """Open an episode for each stale series, and clear those of series that report again."""
    for network in Network.objects.all():
        with suppress(locks.LockTimeoutError):
            _update_stale_episodes(network, now or timezone.now())


def clear_stale_episodes(series: Collection[Series]) -> None:
    """Clear the stale episodes of those of `series` that have later values."""
    last_value_time = Summary.objects.filter(series=OuterRef("series")).values("last_value")
    stale_episodes = Episode.objects.filter_undecided().filter(kind=STALE_KIND, series__in=series)
    stale_episodes.filter(start__lte=Subquery(last_value_time)).update(cleared=True)


def _update_stale_episodes(network: Network, now: datetime) -> None:
    """Open, extend and clear the stale episodes of `network`. All mappings are by series id."""
    queryset = Summary.objects.filter(series__station__network=network, last_value__lte=now)
    summaries = queryset.select_related("series__station__network").defer("levels").in_bulk()
    statuses = _update_delivery_statuses(summaries, now)
    current_times = _compute_current_times(statuses, now)
    stale_by_id = {
        pk: StaleSeries(summaries[pk].series, status.last_value, summaries[pk].step)
        for pk, status in statuses.items()
        if _is_overdue(summaries[pk], status, current_times[pk])
    }
    candidates = _select_alert_candidates(network, stale_by_id, statuses)
    rising_gauges = rising_water.find_rising_gauges(candidates.values())
    episodes = [
        _build_episode(stale, current_times[pk], rising_gauges.get(stale.series))
        for pk, stale in candidates.items()
        if stale.series in rising_gauges or (_is_live(statuses[pk]) and not _is_tip_log(stale))
    ]
    expired_ids = [
        pk
        for pk, stale in candidates.items()
        if current_times[pk] - stale.last_value_time > rising_water.RISE_WINDOW
    ]
    with locks.lock_network(network):
        _store_episodes(network, episodes)
        clear_stale_episodes([summary.series for summary in summaries.values()])
        _extend_open_episodes(stale_by_id, current_times)
        DeliveryStatus.objects.filter(pk__in=expired_ids).update(is_alert_evaluated=True)


def _is_live(status: DeliveryStatus) -> bool:
    """Return whether the series is delivered live, and not as archive data."""
    return bool(status.median_delivery_interval)


def _compute_current_times(
    statuses: dict[int, DeliveryStatus], now: datetime
) -> dict[int, datetime]:
    """Return `now` for a live series, and the network's last value time for an archive series."""
    network_last_time = max((status.last_value for status in statuses.values()), default=now)
    return {pk: now if _is_live(status) else network_last_time for pk, status in statuses.items()}


def _is_overdue(summary: Summary, status: DeliveryStatus, current_time: datetime) -> bool:
    """Return whether the series is stale by both its step and its delivery interval."""
    max_delay = STALE_FACTOR * (status.median_delivery_interval or timedelta())
    return is_series_stale(summary, current_time) and current_time - status.last_value > max_delay


def _select_alert_candidates(
    network: Network, stale_by_id: dict[int, StaleSeries], statuses: dict[int, DeliveryStatus]
) -> dict[int, StaleSeries]:
    """Return the stale series for which an alert must still be evaluated."""
    # While a run is pending, the check of an archive series may be incomplete.
    is_idle = not network.runs.filter(IS_PENDING).exists()
    return {
        pk: stale
        for pk, stale in stale_by_id.items()
        if not statuses[pk].is_alert_evaluated
        and (_is_live(statuses[pk]) or is_idle)
        and not _has_later_values(stale)
    }


def _update_delivery_statuses(
    summaries: dict[int, Summary], now: datetime
) -> dict[int, DeliveryStatus]:
    stored, updated = DeliveryStatus.objects.in_bulk(summaries), {}
    for pk, summary in summaries.items():
        status = stored.get(pk)
        last_value_time = summary.last_value
        assert last_value_time
        if status and status.last_value == last_value_time:
            continue
        intervals = status.delivery_intervals if status else []
        if (
            status
            and status.last_value < last_value_time
            and now - last_value_time <= MAX_LIVE_DELAY + summary.step
        ):
            intervals = [*intervals, now - status.last_value][-MAX_DELIVERY_INTERVALS:]
        updated[pk] = DeliveryStatus(
            series_id=pk, last_value=last_value_time, delivery_intervals=intervals
        )
    DeliveryStatus.objects.bulk_create(
        updated.values(),
        update_conflicts=True,
        unique_fields=["series"],
        update_fields=["last_value", "delivery_intervals", "is_alert_evaluated"],
    )
    return stored | updated


def _has_later_values(stale: StaleSeries) -> bool:
    """Return whether later values are stored, which may be unchecked or rejected."""
    series, last_value_time, step = stale
    if not series.end or series.end <= last_value_time:
        return False
    [rows] = raw_values.read_raw_rows([series], SeriesSelection(last_value_time + step / 2))
    return bool(np.isfinite(rows["values"]).any())


def _is_tip_log(stale: StaleSeries) -> bool:
    """Return whether the series is a tip log, which reports nothing in dry weather."""
    if get_family_name(stale.series.key) is not FamilyName.RAINFALL:
        return False
    step = max(stale.step, timedelta(hours=1))
    history = rising_water.read_recent_history([stale.series], stale.last_value_time, step)
    return any(map(is_tip_log, history))


def _build_episode(
    stale: StaleSeries, end: datetime, rising_gauge: AnalyticsSeries | None
) -> Episode:
    series, last_value_time, step = stale
    since = f"{last_value_time:%Y-%m-%d %H:%M} UTC"
    reason = f"{series.station.label} has reported no {series.label} since {since}"
    if rising_gauge:
        reason += ", while the water was rising fast"
        reason += "" if rising_gauge.key == series.key else f" at {rising_gauge.name}"
    empty = np.empty(0)
    rows: SuggestionRows = {
        **column_ops.make_index_columns(empty.astype("M8[us]")),
        "value": empty,
        "suggested": empty,
    }
    return Episode(
        series=series,
        start=last_value_time + step,
        end=end,
        count=(end - last_value_time) // step,
        kind=STALE_KIND,
        level=Level.MISSING,
        flag=Flag.MISSING,
        error=0,
        severity=RISING_WATER_SEVERITY if rising_gauge else STALE_SEVERITY,
        reason=f"{reason}.",
        rows=arrow_codec.serialize_columns(rows),
        suggestions=0,
    )


def _store_episodes(network: Network, episodes: list[Episode]) -> None:
    """Store one episode per outage, even if a reviewer has already decided on it."""
    queryset = Episode.objects.filter(
        kind=STALE_KIND, series__in=[episode.series for episode in episodes]
    )
    current_episodes = queryset.filter(end__gt=F("series__summary__last_value"), cleared=False)
    existing_by_series = {episode.series_id: episode for episode in current_episodes.defer("rows")}
    new_episodes = []
    for episode in episodes:
        if not (existing := existing_by_series.get(episode.series_id)):
            new_episodes.append(episode)
        elif episode.severity > existing.severity and not existing.decision_id:
            existing.severity, existing.reason = episode.severity, episode.reason
            existing.save(update_fields=["severity", "reason"])
    _assign_incidents(network, new_episodes)
    Episode.objects.bulk_create(new_episodes, batch_size=1000)


def _assign_incidents(network: Network, episodes: list[Episode]) -> None:
    """Group the episodes by station, or all together if many stations stopped at once."""
    by_station = defaultdict(list)
    for episode in episodes:
        by_station[episode.series.station].append(episode)
    groups = {
        f"{station.label} has stopped reporting.": members
        for station, members in by_station.items()
    }
    if len(by_station) >= MIN_OUTAGE_STATIONS:
        groups = {f"{len(by_station)} stations have stopped reporting.": episodes}
    for reason, members in groups.items():
        if len(members) > 1:
            incident = network.incidents.create(reason=reason)
            for episode in members:
                episode.incident = incident


def _extend_open_episodes(
    stale_by_id: dict[int, StaleSeries], current_times: dict[int, datetime]
) -> None:
    """Extend the open stale episodes to the current time, in whole steps."""
    extended = []
    for episode in (
        Episode.objects.filter_undecided()
        .filter(kind=STALE_KIND, series__in=stale_by_id)
        .defer("rows")
    ):
        end = current_times[episode.series_id]
        step = stale_by_id[episode.series_id].step
        if (count := (end - episode.start) // step + 1) > episode.count:
            episode.end, episode.count = end, count
            extended.append(episode)
    Episode.objects.bulk_update(extended, ["end", "count"], batch_size=200)
