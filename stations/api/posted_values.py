"""Conversion of the values in a request body to records for import."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.db.models import Q

from analytics.core.variables import get_variable
from stations.api.serializers.requests import localise_timestamp
from stations.formats.records import Record, TimeBasis
from stations.models import Network, Series
from stations.services import permissions
from stations.services.errors import InvalidRequestError, NotFoundError
from stations.services.ingestion import importer

if TYPE_CHECKING:
    from stations.api.views.base import BaseViewSet

type PostedRow = dict[str, Any]


def normalise_values_body(body: Any) -> Any:
    """Wrap a bare list of rows in the object that the serializers expect."""
    return {"values": body} if isinstance(body, list) else body


def parse_posted_rows(
    series: Series, rows: Sequence[PostedRow]
) -> list[tuple[datetime, float | None]]:
    """Return each row's time, with its zone, and its value."""
    network, is_daily = series.station.network, series.clock == TimeBasis.DATE
    return [(localise_timestamp(row["time"], network, is_daily), row["value"]) for row in rows]


def build_posted_records(
    view: BaseViewSet, rows: Sequence[PostedRow], network_name: str | None
) -> tuple[Network, list[Record]]:
    """Return the network of `rows`, and one record for each series and channel that they name."""
    rows_by_identifier = defaultdict(list)
    for row in rows:
        channel_selector = tuple((field, row[field]) for field in ("depth", "cell") if field in row)
        rows_by_identifier[_get_series_identifier(row, network_name), channel_selector].append(row)
    series_by_identifier = _find_series(
        view.user, {identifier for identifier, _ in rows_by_identifier}, network_name
    )
    rows_by_channel: dict[tuple[Series, int | None], list[PostedRow]] = defaultdict(list)
    for (identifier, channel_selector), series_rows in rows_by_identifier.items():
        if identifier not in series_by_identifier:
            raise NotFoundError(f"There is no series {identifier}. A new series comes with a file.")
        rows_by_channel[
            series_by_identifier[identifier],
            view.resolve_channel_id(series_by_identifier[identifier], dict(channel_selector)),
        ] += series_rows
    series_network, *other_networks = {series.station.network for series, _ in rows_by_channel}
    if other_networks:
        raise InvalidRequestError("These series lie in several networks.")
    return series_network, [
        importer.build_record(series, parse_posted_rows(series, series_rows), channel)
        for (series, channel), series_rows in rows_by_channel.items()
    ]


def _get_series_identifier(row: PostedRow, network_name: str | None) -> int | tuple[str, str]:
    """Return the row's series id, or its station code and variable."""
    if "series" in row:
        return row["series"]
    if not (network_name and "station" in row and "variable" in row):
        raise InvalidRequestError(
            "Each row needs a `series`, or with `network` a `station` and a `variable`."
        )
    return row["station"], get_variable(row["variable"]).name


def _find_series(
    user: permissions.Actor, identifiers: set[Any], network_name: str | None
) -> dict[Any, Series]:
    """Return the matching visible series, keyed both by id and by (station code, variable)."""
    ids = {identifier for identifier in identifiers if isinstance(identifier, int)}
    candidates = permissions.list_visible_series(user).filter(
        Q(pk__in=ids) | Q(station__code__in={identifier[0] for identifier in identifiers - ids})
    )
    candidates = (
        candidates.filter(station__network__name=network_name) if network_name else candidates
    )
    return {
        identifier: series for series in candidates for identifier in (series.pk, series.key[:2])
    }
