"""A network's overview statistics, computed from the summaries that its checks store."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Q

from analytics.core.arrays import Ints, Times
from analytics.core.assessment import Level
from stations.models import Action, Network, Role, Series, Summary
from stations.models.episode import STALE_KIND
from stations.services import permissions
from stations.services.processing import summaries
from stations.services.processing.summaries import DAY_DTYPE
from stations.storage import column_ops

# A series is stale if it lags behind the network's newest value by more than both of these.
STALE_LAG_STEPS = 3
MIN_STALE_LAG = timedelta(hours=3)


@dataclass(frozen=True)
class SeriesHealth:
    """The completeness and timeliness of one series."""

    series: Series
    expected_count: int
    present_count: int
    is_stale: bool
    last_value_time: datetime | None


@dataclass(frozen=True, eq=False)
class NetworkOverview:
    """Daily counts of values by level, the health of each series, and counts of episodes."""

    days: Times
    level_counts: Ints  # rows, with shape (days, levels)
    series_health: list[SeriesHealth]
    open_counts_by_kind: dict[str, int]  # of episodes
    dismissed_counts_by_kind: dict[str, tuple[int, int]]  # faults: (kept as valid, all decided)


def build_network_overview(
    user: permissions.Actor,
    network: Network,
    start: datetime | None = None,
    end: datetime | None = None,
) -> NetworkOverview:
    """Summarise `network`. Values are counted by complete UTC days, as of the last check."""
    permissions.require_role(user, network, Role.VIEWER)
    series_by_id = permissions.list_visible_series(user).filter(station__network=network).in_bulk()
    summaries_by_series = (
        Summary.objects.filter(series__station__network=network).defer("normal_ranges").in_bulk()
    )
    newest_time = max(
        (summary.last_value for summary in summaries_by_series.values() if summary.last_value),
        default=None,
    )
    first_day = start and column_ops.to_datetime(column_ops.to_datetime64(start).astype(DAY_DTYPE))
    daily_counts_by_series = {
        series_id: column_ops.clip_rows(summaries.read_level_counts(summary), first_day, end)
        for series_id, summary in summaries_by_series.items()
    }
    episodes = permissions.list_visible_episodes(user).filter(series__station__network=network)
    stale_series_ids = set(
        episodes.filter_undecided().filter(kind=STALE_KIND).values_list("series", flat=True)
    )
    series_health = []
    for series_id, series in series_by_id.items():
        if summary := summaries_by_series.get(series_id):
            level_counts = summaries.stack_level_counts(daily_counts_by_series[series_id]).sum(0)
            series_health.append(
                SeriesHealth(
                    series=series,
                    expected_count=int(level_counts.sum()),
                    present_count=int(level_counts[: Level.MISSING].sum()),
                    is_stale=series_id in stale_series_ids or is_series_stale(summary, newest_time),
                    last_value_time=summary.last_value,
                )
            )
    daily_totals = summaries.sum_by_day(list(daily_counts_by_series.values()))

    episodes = episodes.filter_overlapping(start, end)
    open_counts = (
        episodes.filter_open().values_list("kind").annotate(size=Count("pk")).order_by("-size")
    )
    decided_counts = (
        episodes.filter_faults()
        .filter_decided()
        .values_list("kind")
        .annotate(
            dismissed_count=Count("pk", filter=Q(decision__action=Action.KEEP)), size=Count("pk")
        )
    )
    return NetworkOverview(
        days=daily_totals["times"].astype(DAY_DTYPE),
        level_counts=summaries.stack_level_counts(daily_totals),
        series_health=series_health,
        open_counts_by_kind=dict(open_counts),
        dismissed_counts_by_kind={
            kind: (dismissed_count, decided_count)
            for kind, dismissed_count, decided_count in decided_counts.order_by("-size")
        },
    )


def is_series_stale(summary: Summary, newest_time: datetime | None) -> bool:
    """Return whether a series lags too far behind `newest_time`, the network's newest value."""
    if summary.last_value is None or newest_time is None:
        return True
    return newest_time - summary.last_value > max(STALE_LAG_STEPS * summary.step, MIN_STALE_LAG)
