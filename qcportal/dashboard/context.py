"""The per-request context of the panels and commands: a user, a URL state and their querysets."""

from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property

from django.contrib.auth.models import User
from django.db.models import Max, Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from qcportal.dashboard.figures.time_format import TimeFormatter
from qcportal.dashboard.url_state import UrlState
from stations.formats.parsing.timezones import parse_timezone
from stations.models import Episode, Network, Role, Series, Station
from stations.models.approval import ApprovalQuerySet
from stations.models.decision import DecisionQuerySet
from stations.models.episode import EpisodeQuerySet
from stations.models.series import IS_ANCILLARY
from stations.models.visit import VisitQuerySet
from stations.services import permissions

QUEUE_PAGE_SIZE = 20


class DashboardContext:
    """The data that a user may see at a URL.

    The `all_*` querysets are limited to the URL's network. The `filtered_*` querysets also apply
    the URL's filters.
    """

    def __init__(self, user: User, url_state: UrlState) -> None:
        self.user = user
        self.url_state = url_state

    @cached_property
    def network(self) -> Network:
        """The URL's network; raises `Http404` if the user has no access to it."""
        networks = permissions.list_accessible_networks(self.user)
        return get_object_or_404(networks, name=self.url_state.network)

    @cached_property
    def can_review(self) -> bool:
        """Whether to show a reviewer's controls. The services enforce the role themselves."""
        return self.has_role(Role.REVIEWER)

    def require_network_access(self) -> None:
        """Raise `Http404` unless the user has access to the URL's network."""
        _ = self.network

    def has_role(self, role: Role) -> bool:
        """Return whether the user has at least `role` in the network."""
        return permissions.has_role(self.user, self.network, role)

    def get_time_formatter(self, series: Series | None = None) -> TimeFormatter:
        """Return a formatter for the display zone; it prints only dates for a daily `series`."""
        zone = self.network_time_formatter.zone if self.url_state.uses_network_zone else UTC
        return TimeFormatter(zone, is_date_only=series is not None and series.clock == "date")

    @property
    def network_time_formatter(self) -> TimeFormatter:
        """A formatter for the network's zone, which visits and calendar days always use."""
        zone_name = self.network.timezone
        return TimeFormatter(parse_timezone(zone_name) if zone_name else UTC)

    @property
    def filter_period(self) -> tuple[datetime | None, datetime | None]:
        """The inclusive start and end of the period filter; None where it is unbounded."""
        period = self.url_state.period
        zone = self.get_time_formatter().zone
        if isinstance(period, tuple):
            first_day, last_day = sorted(period)
            start = datetime.combine(first_day, time.min, zone)
            return start, datetime.combine(last_day, time.max, zone)
        if period:
            return timezone.now() - timedelta(days=period), None
        return None, None

    @property
    def today_start(self) -> datetime:
        """The last midnight in the display zone."""
        formatter = self.get_time_formatter()
        today: date = formatter.to_local(timezone.now()).date()
        return datetime.combine(today, time.min, formatter.zone)

    @property
    def all_series(self) -> QuerySet[Series]:
        """The network's series, without a radar's quality measures, which are not reviewed."""
        visible_series = permissions.list_visible_series(self.user)
        return visible_series.filter(station__network=self.network).exclude(IS_ANCILLARY)

    @property
    def all_stations(self) -> QuerySet[Station]:
        return permissions.list_visible_stations(self.user).filter(network=self.network)

    @property
    def all_episodes(self) -> EpisodeQuerySet:
        episodes = permissions.list_visible_episodes(self.user)
        return episodes.filter(series__station__network=self.network)

    @property
    def all_decisions(self) -> DecisionQuerySet:
        decisions = permissions.list_visible_decisions(self.user)
        return decisions.filter(series__station__network=self.network)

    @property
    def all_visits(self) -> VisitQuerySet:
        return permissions.list_visible_visits(self.user).filter(station__network=self.network)

    @property
    def all_approvals(self) -> ApprovalQuerySet:
        approvals = permissions.list_visible_approvals(self.user)
        return approvals.filter(series__station__network=self.network)

    @property
    def last_decision_id(self) -> int:
        """The id of the network's latest decision, or 0."""
        return self.all_decisions.aggregate(last_id=Max("pk", default=0))["last_id"]

    @property
    def filtered_stations(self) -> QuerySet[Station]:
        """The stations that match the search text and measure the selected variable."""
        stations = self.all_stations
        if search := self.url_state.search.strip():
            stations = stations.filter(Q(name__icontains=search) | Q(code__icontains=search))
        if variable := self.url_state.variable:
            station_ids = self.all_series.filter(variable=variable).values("station")
            stations = stations.filter(pk__in=station_ids)
        return stations

    @property
    def filtered_episodes(self) -> EpisodeQuerySet:
        """The episodes that match all filters."""
        url_state = self.url_state
        episodes = self.all_episodes
        if url_state.search:
            episodes = episodes.filter(series__station__in=self.filtered_stations)
        if url_state.variable:
            episodes = episodes.filter(series__variable=url_state.variable)
        if url_state.kind:
            episodes = episodes.filter(kind=url_state.kind)
        if url_state.levels:
            episodes = episodes.filter(level__in=url_state.levels)
        if url_state.period:
            episodes = episodes.filter_overlapping(*self.filter_period)
        return episodes

    def get_tab_episodes(self, tab: str, status: str) -> EpisodeQuerySet:
        """Return the filtered episodes of a queue tab. The status "done" means any decision."""
        episodes = self.filtered_episodes
        episodes = episodes.filter_gaps() if tab == "gaps" else episodes.filter_faults()
        return episodes.filter_decided() if status == "done" else episodes.filter_by_status(status)

    def get_queue_items(self, tab: str, status: str) -> QuerySet[Episode]:
        """Return one episode per incident: the worst first, or the latest decision first."""
        items = self.get_tab_episodes(tab, status).select_queue_items()
        return items if status in ("open", "snoozed") else items.order_by("-decision", "pk")
