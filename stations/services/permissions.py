"""Visibility and role checks. Roles are enforced only here."""

from django.contrib.auth.models import AnonymousUser, User
from django.db.models import QuerySet

from stations.models import (
    Approval,
    Decision,
    Episode,
    Event,
    Exclusion,
    Link,
    Membership,
    Network,
    Role,
    Run,
    Series,
    StagedUpload,
    Station,
    Upload,
    Visit,
)
from stations.models.approval import ApprovalQuerySet
from stations.models.decision import DecisionQuerySet
from stations.models.episode import EpisodeQuerySet
from stations.models.series import IS_ANCILLARY
from stations.models.visit import VisitQuerySet
from stations.services.errors import ForbiddenError, NotFoundError

Actor = User | AnonymousUser | None  # None is the operator at the server's command line
COMMAND_LINE = "command line"  # the space makes it an invalid username


def is_operator(user: Actor) -> bool:
    """Return whether `user` is an active superuser, or None (the command line)."""
    return user is None or (user.is_active and user.is_superuser)


def get_author(user: User | None) -> User:
    """Return the user to record as the author: for None, the inactive command-line account."""
    return user or User.objects.get_or_create(username=COMMAND_LINE, is_active=False)[0]


def list_accessible_networks(user: Actor, role: Role = Role.VIEWER) -> QuerySet[Network]:
    """Return the networks in which `user` has at least `role`."""
    if is_operator(user):
        return Network.objects.all()
    if not isinstance(user, User) or not user.is_active:
        return Network.objects.none()
    return Network.objects.filter(memberships__user=user, memberships__role__gte=role)


def has_role(user: Actor, network: Network, role: Role) -> bool:
    """Return whether `user` has at least `role` in `network`. An operator has every role."""
    if not (isinstance(user, User) and user.is_active) or user.is_superuser:
        return is_operator(user)
    return Membership.objects.filter(network=network.pk, user=user.pk, role__gte=role).exists()


def require_role(user: Actor, network: Network, role: Role) -> None:
    """Raise ForbiddenError if the user's role is too low, or NotFoundError for a non-member."""
    if has_role(user, network, role):
        return
    if has_role(user, network, Role.VIEWER):
        raise ForbiddenError(f"This takes the role of {role.label} in {network}.")
    raise NotFoundError("Not found.")


def list_visible_stations(user: Actor) -> QuerySet[Station]:
    """Return the stations of the networks that `user` may view."""
    return Station.objects.filter(network__in=list_accessible_networks(user)).select_related(
        "network"
    )


def list_visible_series(user: Actor) -> QuerySet[Series]:
    """Return the series of the networks that `user` may view, except the ancillary ones."""
    visible = Series.objects.filter(station__network__in=list_accessible_networks(user)).exclude(
        IS_ANCILLARY
    )
    return visible.select_related("station__network")


def list_visible_episodes(user: Actor) -> EpisodeQuerySet:
    """Return the episodes of the networks that `user` may view."""
    return (
        Episode.objects.filter(series__station__network__in=list_accessible_networks(user))
        .select_related("series__station__network", "decision__user")
        .defer("rows", "decision__rows")
    )


def list_visible_decisions(user: Actor) -> DecisionQuerySet:
    """Return the decisions of the networks that `user` may view."""
    return (
        Decision.objects.filter(series__station__network__in=list_accessible_networks(user))
        .select_related("series__station__network", "user", "undone_by")
        .defer("rows")
    )


def list_visible_links(user: Actor) -> QuerySet[Link]:
    """Return the links of the networks that `user` may view."""
    visible = Link.objects.filter(target__station__network__in=list_accessible_networks(user))
    return visible.select_related("target__station__network", "source__station")


def list_visible_exclusions(user: Actor) -> QuerySet[Exclusion]:
    """Return the neighbour exclusions of the networks that `user` may view."""
    visible = Exclusion.objects.filter(target__network__in=list_accessible_networks(user))
    return visible.select_related("target__network", "source")


def list_visible_events(user: Actor) -> QuerySet[Event]:
    """Return the internal wave events of the networks that `user` may view."""
    visible = Event.objects.filter(series__station__network__in=list_accessible_networks(user))
    return visible.select_related("series__station__network", "user")


def list_visible_approvals(user: Actor) -> ApprovalQuerySet:
    """Return the approvals of the networks that `user` may view, newest first."""
    visible = Approval.objects.filter(series__station__network__in=list_accessible_networks(user))
    related = visible.select_related("series__station__network", "user", "reopened_by")
    return related.defer("flags").order_by("-pk")


def list_visible_visits(user: Actor) -> VisitQuerySet:
    """Return the field visits of the networks that `user` may view."""
    visible = Visit.objects.filter(station__network__in=list_accessible_networks(user))
    return visible.select_related(
        "station__network", "series__station__network", "user", "withdrawn_by"
    )


def list_visible_staged_uploads(user: Actor) -> QuerySet[StagedUpload]:
    """Return the staged uploads of the networks that `user` administers."""
    return StagedUpload.objects.filter(
        network__in=list_accessible_networks(user, Role.ADMINISTRATOR)
    )


def list_visible_runs(user: Actor) -> QuerySet[Run]:
    """Return the runs of the networks that `user` may view."""
    visible = Run.objects.filter(network__in=list_accessible_networks(user))
    return visible.select_related("network", "model").defer("model__data")


def list_visible_uploads(user: Actor) -> QuerySet[Upload]:
    """Return the uploads of the networks that `user` may view."""
    visible = Upload.objects.filter(network__in=list_accessible_networks(user))
    return visible.select_related("network", "user", "withdrawal__user").prefetch_related("files")
