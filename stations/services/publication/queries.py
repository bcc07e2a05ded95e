"""Read-only queries about stations, episodes and runs, shared by the dashboard and the API."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Aggregate, Count, Max, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from analytics.core.settings import ALL_YEAR_SEASON
from stations.models import Episode, Network, Run, RunState, RunTask, Series, Station
from stations.models.episode import EpisodeQuerySet
from stations.services import permissions


def list_stations_with_episode_counts(
    user: permissions.Actor, episodes: EpisodeQuerySet | None = None
) -> QuerySet[Station]:
    """Return the visible stations, annotated with `worst_level`, `open_faults` and `open_gaps`.

    The annotations cover the open ones of `episodes`, or of all episodes by default.
    """
    if episodes is None:
        episodes = Episode.objects.all()
    open_episodes = episodes.filter_open().filter(series__station=OuterRef("pk")).order_by()

    def build_subquery(queryset: EpisodeQuerySet, aggregate: Aggregate) -> Subquery:
        return Subquery(
            queryset.values("series__station").annotate(total=aggregate).values("total")
        )

    return permissions.list_visible_stations(user).annotate(
        worst_level=build_subquery(open_episodes.filter_faults(), Max("level")),
        open_faults=Coalesce(build_subquery(open_episodes.filter_faults(), Count("pk")), 0),
        open_gaps=Coalesce(build_subquery(open_episodes.filter_gaps(), Count("pk")), 0),
    )


def list_pending_episodes(all_series: Sequence[Series]) -> EpisodeQuerySet:
    """Return the episodes that are open or snoozed."""
    episodes = Episode.objects.filter(series__in=all_series)
    return episodes.filter_open() | episodes.filter_snoozed()


def list_incident_episodes(user: permissions.Actor, episode: Episode) -> list[Episode]:
    """Return the episodes with the same incident and status as `episode`, in priority order."""
    if episode.incident_id is None:
        return [episode]
    incident_episodes = permissions.list_visible_episodes(user).filter(incident=episode.incident_id)
    return list(incident_episodes.filter_by_status(episode.status).order_by_priority())


def list_link_seasons(network: Network) -> list[str]:
    """Return the season names that a link between two stations may have, in order."""
    return [ALL_YEAR_SEASON, *dict.fromkeys(network.effective_settings.rain.season_by_month)]


def find_latest_run(user: permissions.Actor, network: Network) -> Run | None:
    """Return the run in progress, or else the newest run."""
    runs = permissions.list_visible_runs(user).filter(network=network)
    return runs.filter(state=RunState.RUNNING).first() or runs.first()


def get_last_check_time(user: permissions.Actor, network: Network) -> datetime | None:
    """Return the time at which the last successful check finished."""
    finished_runs = permissions.list_visible_runs(user).filter(
        network=network, state=RunState.DONE, task=RunTask.CHECK
    )
    return finished_runs.values_list("finished", flat=True).first()
