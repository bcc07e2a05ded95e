"""Validating, storing and withdrawing field visits."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from analytics.core.variables import get_variable
from stations.models import Network, Role, Series, Visit, VisitKind
from stations.models.visit import MEASUREMENT_KINDS
from stations.services import locks, permissions
from stations.services.errors import ConflictError, InvalidRequestError, NotFoundError
from stations.services.review.decision_log import validate_comment
from stations.services.visits import discrepancies
from stations.storage.selection import VALID_YEARS

MAX_VISITS_PER_REQUEST = 100_000
MAX_CLOCK_SKEW = timedelta(days=1)  # by which a visit's time may be ahead of the server's clock
# Visits that are equal in these fields are duplicates.
_IDENTITY_FIELDS = (
    "station_id",
    "series_id",
    "channel_id",
    "kind",
    "time",
    "since",
    "value",
    "note",
)


def add_visits(
    user: User | None, network: Network, visits: Sequence[Visit], from_table: bool = False
) -> list[Visit]:
    """Store the unsaved `visits` atomically, skipping duplicates, and return the new ones.

    With `from_table`, a withdrawn visit also counts as a duplicate: a field book is imported again
    as it grows, and that must not restore the visit.
    """
    permissions.require_role(user, network, Role.REVIEWER)
    if len(visits) > MAX_VISITS_PER_REQUEST:
        raise InvalidRequestError(f"Add at most {MAX_VISITS_PER_REQUEST:,} visits at once.")
    for visit in visits:
        if visit.station.network_id != network.pk:
            raise NotFoundError("Not found.")
        validate_visit(visit)
    with locks.lock_network(network):
        stored_visits = Visit.objects.filter(station__in={visit.station_id for visit in visits})
        if not from_table:
            stored_visits = stored_visits.filter_active()
        existing_identities = set(stored_visits.values_list(*_IDENTITY_FIELDS))
        new_visits = []
        author = permissions.get_author(user)
        for visit in visits:
            identity = tuple(getattr(visit, name) for name in _IDENTITY_FIELDS)
            if identity not in existing_identities:
                existing_identities.add(identity)
                visit.user = author
                new_visits.append(visit)
        _refresh_discrepancies(Visit.objects.bulk_create(new_visits, batch_size=2000))
    return new_visits


def find_duplicate_visit(visit: Visit) -> Visit:
    """Return the oldest active stored visit that duplicates the unsaved `visit`."""
    identity = {name: getattr(visit, name) for name in _IDENTITY_FIELDS}
    return permissions.list_visible_visits(None).filter_active().filter(**identity).earliest("pk")


def withdraw_visit(user: User, visit: Visit, reason: str = "") -> None:
    """Mark `visit` as withdrawn. It stays stored, but is no longer compared with the sensor."""
    permissions.require_role(user, visit.station.network, Role.REVIEWER)
    validate_comment(reason)
    with locks.lock_network(visit.station.network):
        visit.refresh_from_db()
        if visit.withdrawn:
            raise ConflictError(f"{visit.withdrawn_by} has already withdrawn this visit.")
        if decision := visit.decisions.filter_active().first():
            raise ConflictError(f"Decision {decision.pk} is based on this visit. Undo it first.")
        visit.withdrawn = timezone.now()
        visit.withdrawn_by = user
        visit.reason = reason
        visit.save(update_fields=["withdrawn", "withdrawn_by", "reason"])
        _refresh_discrepancies([visit])


def validate_visit(visit: Visit) -> None:
    """Raise `InvalidRequestError` if the fields of `visit` are invalid or inconsistent."""
    series = visit.series
    if visit.kind not in VisitKind.values:
        raise InvalidRequestError(f"A visit is one of: {', '.join(VisitKind.values)}.")
    if any(time.year not in VALID_YEARS for time in (visit.time, visit.since or visit.time)):
        raise InvalidRequestError(
            f"A visit lies between the years {VALID_YEARS[0]} and {VALID_YEARS[-1]}."
        )
    if visit.time > timezone.now() + MAX_CLOCK_SKEW:
        raise InvalidRequestError("This visit lies in the future.")
    if visit.since and (visit.kind != VisitKind.TOTAL or visit.since >= visit.time):
        raise InvalidRequestError("Only a total has a start, and that lies before the visit.")
    if not all(math.isfinite(number or 0) for number in (visit.value, visit.tolerance)):
        raise InvalidRequestError("A visit's value and tolerance are finite numbers.")
    if (visit.tolerance or 0) < 0:
        raise InvalidRequestError("A tolerance is not negative.")
    if any(
        related and related.station_id != visit.station_id for related in (series, visit.channel)
    ):
        raise InvalidRequestError(f"{visit.station} has no such series, depth or cell.")
    if visit.channel and not (series and series.is_multichannel):
        raise InvalidRequestError("Only a visit to a chain or a grid names a depth or a cell.")
    if visit.kind == VisitKind.NOTE and not visit.note.strip():
        raise InvalidRequestError("A note needs a text.")
    validate_comment(visit.note)
    if visit.kind in MEASUREMENT_KINDS:
        if series is None or visit.value is None:
            raise InvalidRequestError(f"A {visit.kind} needs a variable and a value.")
        _validate_measurement(visit, series, visit.value)


def _validate_measurement(visit: Visit, series: Series, value: float) -> None:
    variable = get_variable(series.variable)
    expected_kind = VisitKind.TOTAL if variable.value_type == "total" else VisitKind.READING
    if visit.kind != expected_kind:
        raise InvalidRequestError(
            f"In the field, {variable.label} is checked by a {expected_kind}."
        )
    if series.is_multichannel and not visit.channel:
        raise InvalidRequestError("Name the depth or the cell of this reading.")
    if value < variable.minimum or (
        value > variable.maximum and expected_kind == VisitKind.READING
    ):
        raise InvalidRequestError(
            f"This visit has {value:g} {variable.unit}, "
            f"but {variable.label} lies between {variable.minimum:g} and {variable.maximum:g}."
        )


def _refresh_discrepancies(visits: Sequence[Visit]) -> None:
    """Compare all visits to these stations again, from the earliest of `visits` onwards.

    A sensor swap or a total also affects the comparison of later visits.
    """
    start_by_station: dict[int, datetime] = {}
    for visit in sorted(visits, key=lambda visit: visit.time):
        start_by_station.setdefault(visit.station_id, visit.time)
    id_pairs = Series.objects.filter(station__in=start_by_station).values_list("pk", "station")
    discrepancies.sync_discrepancies(
        {series_id: start_by_station[station_id] for series_id, station_id in id_pairs}
    )
