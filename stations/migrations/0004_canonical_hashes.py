"""Replace 0.1.0's hashes of `repr` text by hashes of canonical JSON.

A hash is replaced only if it matches the current configuration. An outdated one stays outdated, so
its group is still refitted, or its file retried.

The classes are frozen copies from 0.1.0. Their names, fields and defaults are part of the hashed
text and must not change.
"""

import hashlib
import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from django.db import migrations
from pydantic import BaseModel


class RainSettings(BaseModel):
    day_starts: float = 0
    radius_km: float = 50
    correlation: float = 0.6
    most_links: int = 8
    grain: str = "month"
    seasons: dict[str, list[int]] = {
        "Jan-Mar": [1, 2, 3],
        "Apr-Jun": [4, 5, 6],
        "Jul-Sep": [7, 8, 9],
        "Oct-Dec": [10, 11, 12],
    }


class BuoyNet(BaseModel):
    context: int = 4
    width: int = 32
    heads: int = 2
    encoders: int = 1
    units: int = 32
    layers: int = 2
    bidirectional: bool = True
    dropout: float = 0
    batch: int = 128
    epochs: int = 12
    rate: float = 0.005
    step_size: int = 4
    gamma: float = 0.4


class BuoySettings(BaseModel):
    cleaning: str = "learned"
    sigmas: float | None = None
    nets: dict[str, BuoyNet] = {}


class WaveInput(BaseModel):
    station: str
    variable: str
    shifts: list[int] = [0]


class WaveNet(BaseModel):
    station: str
    variable: str
    inputs: list[WaveInput]


class Currents(BaseModel):
    top_speed: float = 3
    most_gdop: float = 2
    fewest_radials: int = 2


class Settings(BaseModel):
    band_coverage: float = 0.995
    relatives: int = 6
    suspect_from: float = 0.5
    excluded: list[tuple[str, str]] = []
    rain: RainSettings = RainSettings()
    buoys: BuoySettings = BuoySettings()
    waves: list[WaveNet] = []
    currents: Currents = Currents()


class Key(NamedTuple):
    station: str
    variable: str
    channel: str = ""


@dataclass
class Use:
    role: str = "value"
    variable: str = ""
    unit: str = ""
    station: str = ""


@dataclass
class Options:
    station: str = ""
    variable: str = ""
    unit: str = ""
    timezone: str = ""
    dayfirst: bool | None = None
    decimal: str = ""
    sheet: str = ""
    columns: dict[str, Use] = field(default_factory=dict)
    reviewed: bool = False


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def hash_json(data: object) -> str:
    return hash_text(json.dumps(data, sort_keys=True, separators=(",", ":")))


def rehash_groups(apps: Any, schema_editor: Any) -> None:
    for network in apps.get_model("stations", "Network").objects.all():
        settings = Settings.model_validate(network.settings)
        exclusions = network.stations.exclude(exclusions=None)
        pairs = {*settings.excluded, *exclusions.values_list("code", "exclusions__source__code")}
        members_by_id = load_members(apps, network)
        for group in network.groups.all():
            series_ids = group.own + group.borrowed
            members = [members_by_id[pk] for pk in series_ids if pk in members_by_id]
            stations = {key.station for key, _ in members}
            excluded = sorted(pair for pair in pairs if stations.issuperset(pair))
            group_settings = settings.model_copy(update={"excluded": excluded})
            old_hash = hash_text(repr((group_settings, members, len(group.own))))
            new_hash = hash_json(
                {
                    "settings": group_settings.model_dump(mode="json", exclude_defaults=True),
                    "members": [[key.station, key.variable, *site] for key, site in members],
                    "target_count": len(group.own),
                }
            )
            network.groups.filter(pk=group.pk, basis=old_hash).update(basis=new_hash)
            network.fitted_models.filter(basis=old_hash).update(basis=new_hash)


def load_members(apps: Any, network: Any) -> dict[int, tuple[Key, tuple]]:
    """Return each series' key, position and channels, by series id."""
    depths = defaultdict(list)
    channels = apps.get_model("stations", "Channel").objects.filter(station__network=network)
    for channel in channels.exclude(depth=None).select_related("station").order_by("name"):
        depths[channel.station.code].append(channel.name)
    members = {}
    all_series = apps.get_model("stations", "Series").objects.filter(station__network=network)
    for series in all_series.select_related("station"):
        station, names = series.station, depths[series.station.code]
        position = (station.location.y, station.location.x) if station.location else (None, None)
        first_channels = {"depths": names[0] if names else "", "cells": "0.00000,0.00000"}
        site = *position, station.elevation, first_channels.get(series.layout, ""), names
        members[series.pk] = Key(station.code, series.variable), site
    return members


def rehash_inbox_files(apps: Any, schema_editor: Any) -> None:
    files = apps.get_model("stations", "Arrival").objects.exclude(signature="")
    files_by_directory = defaultdict(list)
    for file in files.only("path", "signature"):
        files_by_directory[file.path.rpartition("/")[0]].append(file)
    for directory, directory_files in files_by_directory.items():
        old_hash, new_hash = hash_directory(apps, directory)
        current_files = [file for file in directory_files if file.signature.endswith(old_hash)]
        for file in current_files:
            file.signature = file.signature.removesuffix(old_hash) + new_hash
        files.bulk_update(current_files, ["signature"], batch_size=1000)


def hash_directory(apps: Any, directory: str) -> tuple[str, str]:
    """Return the old and the new hash of the import configuration of an inbox `directory`."""
    name, source_name, *_ = [*directory.split("/"), ""]
    network = apps.get_model("stations", "Network").objects.filter(name=name).first()
    options, overrides, error = None, None, ""
    if not network:
        cause = f"There is no network called {name}." if name else "It names no network."
        error = f"{cause} A file belongs in a folder with its network's name."
    elif not (source := network.sources.filter(name=source_name).first()) and source_name:
        error = f"{name} has no saved mapping called {source_name}."
    else:
        stored = source.options if source else {}
        columns = {key: Use(**use) for key, use in stored.get("columns", {}).items()}
        timezone = stored.get("timezone") or network.timezone
        options = Options(**stored | {"columns": columns, "timezone": timezone})
        defaults = asdict(Options())
        overrides = {key: value for key, value in asdict(options).items() if value != defaults[key]}
    network_text = f"<Network: {name}>" if network else None
    old_hash = hash_text(f"_Place(network={network_text}, options={options!r}, refusal={error!r})")
    new_hash = hash_json({"network": name if network else None, "options": overrides})
    return old_hash[:16], new_hash[:16]


class Migration(migrations.Migration):
    dependencies = [("stations", "0003_kept_history")]

    operations = [
        migrations.RunPython(rehash_groups, migrations.RunPython.noop),
        migrations.RunPython(rehash_inbox_files, migrations.RunPython.noop),
    ]
