"""Configuration of networks, stations and series. A change that affects results queues a check."""

from collections.abc import Collection, Mapping
from datetime import date

from django.contrib.gis.geos import Point
from django.core.exceptions import ValidationError

from analytics.core.channels import parse_channel_position
from analytics.core.series import Key, Site
from analytics.core.variables import is_tunable_variable
from stations.models import Channel, Network, Role, Run, RunTask, Series, Station
from stations.models.series import DETECTION_FIELDS, LIMIT_FIELDS
from stations.services import locks, permissions
from stations.services.approval import guards
from stations.services.errors import ForbiddenError, InvalidRequestError
from stations.services.scheduling import runs


def get_or_create_network(name: str, simulated: bool = False) -> Network:
    """Return the network called `name`, creating it if needed. It checks no role."""
    try:
        Network(name=name.strip()).clean_fields()
    except ValidationError as error:
        raise InvalidRequestError(
            f"The network's name is invalid. {' '.join(error.messages)}"
        ) from error
    return Network.objects.get_or_create(name=name.strip(), defaults={"simulated": simulated})[0]


def set_review_start(user: permissions.Actor, network: Network, day: date) -> None:
    """Set the `day` from which the episodes of `network` need review."""
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    network.review_from = day
    network.save(update_fields=["review_from"])


def save_network(user: permissions.Actor, network: Network) -> None:
    """Create or update `network`, and queue a check if its settings have changed."""
    if network.pk is None:
        if not permissions.is_operator(user):
            raise ForbiddenError("Only a superuser adds networks.")
        network.save()
        return
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    with locks.lock_network(network):
        previous = Network.objects.get(pk=network.pk)
        guards.require_same_day_boundaries(previous, network)
        network.save()
        if network.settings != previous.settings:
            runs.enqueue_configuration_check(network)


def save_station(user: permissions.Actor, station: Station) -> None:
    """Save `station`, and queue a check if its code or site has changed."""
    permissions.require_role(user, station.network, Role.ADMINISTRATOR)
    with locks.lock_network(station.network):
        previous = Station.objects.filter(pk=station.pk).first()
        station.save()
        if previous and (previous.code, previous.site) != (station.code, station.site):
            runs.enqueue_configuration_check(station.network)


def set_neighbour_exclusion(
    user: permissions.Actor, target: Station, source: Station, is_excluded: bool = True
) -> None:
    """Exclude `source` from the predictors of `target`, or allow it again; queue a refit."""
    network = target.network
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    if source.network_id != network.pk or source == target:
        raise InvalidRequestError("A neighbour is another station of the same network.")
    with locks.lock_network(network):
        if is_excluded:
            target.exclusions.get_or_create(source=source)
        else:
            target.exclusions.filter(source=source).delete()
        runs.enqueue_configuration_check(network)


def save_series(user: permissions.Actor, series: Series) -> None:
    """Save the limits, datum and step of `series`, and queue a check of all its values."""
    network = series.station.network
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    with locks.lock_network(network):
        previous, settings = (
            Series.objects.get(pk=series.pk).detection_settings,
            series.detection_settings,
        )
        series.save(update_fields=[*LIMIT_FIELDS, *DETECTION_FIELDS, "datum", "step"])
        # The fitted change scale depends on the tolerance, and on whether steps are masked.
        refit = (
            previous.tolerance != settings.tolerance
            or previous.is_regulated != settings.is_regulated
        )
        runs.enqueue_run(network, refit=refit, changed_ranges=[runs.ChangedRange(series.pk)])


def request_recheck(user: permissions.Actor, network: Network, refit: bool = False) -> Run | None:
    """Queue a check of the whole `network`, with new models if `refit` is set."""
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    with locks.lock_network(network):
        return runs.enqueue_run(network, refit=refit)


def request_tuning(user: permissions.Actor, network: Network) -> Run | None:
    """Queue a hyperparameter search for the buoy transformer, followed by a refit."""
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    scalar_series = (
        series for series in list_network_series(network) if not series.is_multichannel
    )
    if not any(is_tunable_variable(series.variable) for series in scalar_series):
        raise InvalidRequestError(
            "There is no temperature, wind or pressure whose model could be tuned."
        )
    with locks.lock_network(network):
        return runs.enqueue_run(network, RunTask.TUNE)


def list_network_series(network: Network) -> list[Series]:
    """Return all series of `network`, including the ancillary ones."""
    queryset = Series.objects.filter(station__network=network)
    return list(queryset.select_related("station__network").prefetch_related("seasons"))


def upsert_stations(network: Network, sites: Mapping[str, Site]) -> bool:
    """Insert or update stations, ignoring blank fields. Return whether any changed."""
    stations_by_code = {station.code: station for station in network.stations.all()}
    changed = []
    for code, site in sites.items():
        station = stations_by_code.get(code) or Station(network=network, code=code)
        previous = station.site if station.pk else None
        station.name = site.name or station.name
        if site.latitude is not None and site.longitude is not None:
            station.location = Point(site.longitude, site.latitude, srid=4326)
        if site.elevation is not None:
            station.elevation = site.elevation
        if station.site != previous:
            changed.append(station)
    Station.objects.bulk_create(
        changed,
        update_conflicts=True,
        unique_fields=["network", "code"],
        update_fields=["name", "location", "elevation"],
    )
    return bool(changed)


def upsert_series(network: Network, keys: Collection[Key]) -> dict[Key, Series]:
    """Return the series of `keys`, which name no channel, creating missing series and stations."""
    codes = {key.station for key in keys}
    queryset = Series.objects.filter(station__network=network, station__code__in=codes)
    series_by_key = {series.key: series for series in queryset.select_related("station").order_by()}
    if missing_keys := [key for key in dict.fromkeys(keys) if key not in series_by_key]:
        upsert_stations(network, {key.station: Site() for key in missing_keys})
        stations = {station.code: station for station in network.stations.filter(code__in=codes)}
        new_series = {
            key: Series(station=stations[key.station], variable=key.variable)
            for key in missing_keys
        }
        Series.objects.bulk_create(new_series.values())
        series_by_key |= new_series
    for series in series_by_key.values():
        series.station.network = network
    return series_by_key


def upsert_channels(network: Network, keys: Collection[Key]) -> dict[tuple[str, str], int]:
    """Return the channel ids of `keys` by (station code, name), creating missing channels."""
    requested = {(key.station, key.channel) for key in keys if key.channel}
    if not requested:
        return {}
    stations = dict(network.stations.values_list("code", "pk"))
    existing_channels = Channel.objects.filter(
        station__in={stations[code] for code, _ in requested}
    )
    ids = {
        (code, name): pk
        for code, name, pk in existing_channels.values_list("station__code", "name", "pk")
    }
    new_channels = {}
    # Sorted by position, so that the channels of a block are adjacent.
    for code, name in sorted(requested - ids.keys(), key=_get_position_key):
        latitude, longitude, depth = parse_channel_position(name)
        location = None if latitude is None else Point(longitude, latitude, srid=4326)
        new_channels[code, name] = Channel(
            station_id=stations[code], name=name, depth=depth, location=location
        )
    Channel.objects.bulk_create(new_channels.values(), batch_size=2000)
    return ids | {pair: channel.pk for pair, channel in new_channels.items()}


def _get_position_key(channel: tuple[str, str]) -> tuple[str, list[float]]:
    code, name = channel
    return code, [coordinate or 0 for coordinate in parse_channel_position(name)]
