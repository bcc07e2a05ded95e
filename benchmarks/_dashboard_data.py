"""Networks for the dashboard benchmark. Import this module after Django's setup."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

from analytics.core.assessment import Assessment, Band, Episode, FaultKind, Flag, Level
from analytics.core.series import Key, Site
from stations.formats.records import Record, TimeBasis
from stations.models import Network, Series
from stations.services import configuration
from stations.services.ingestion import importer
from stations.services.processing import results
from stations.services.publication import published_series

BAND_HALF_WIDTHS = {
    "horizontal": 0.3,
    "longitudinal": 0.05,
    "statistical": 0.1,
    "network": 0.08,
}


def create_session_cookie(url: str) -> dict[str, str]:
    client, name = Client(), settings.SESSION_COOKIE_NAME
    client.force_login(User.objects.create_superuser(f"timer-{os.getpid()}"))
    return {"name": name, "value": client.cookies[name].value, "url": url}


def import_and_check_case(case: Path) -> None:
    files = [case / "observations.csv.gz", "--stations", case / "stations.csv"]
    command = [sys.executable, "-m", "qcportal", "import", *files, "--network", "Rhine", "--wait"]
    subprocess.run(command, check=True, capture_output=True)


def create_long_series(value_count: int) -> None:
    """Store one series of levels at one-minute steps, with a spike every 20,000 values."""
    rng = np.random.default_rng(0)
    values = (
        3 + np.sin(np.arange(value_count) / 80_000) + rng.normal(0, 0.001, value_count).cumsum()
    )
    values += rng.normal(0, 0.02, value_count)
    _store_assessed_network(
        "Long", {"L": values}, {"L": Site("Long", 50, 7)}, spike_count=value_count // 20_000
    )


def create_many_stations(station_count: int) -> None:
    """Store `station_count` stations that each have an open fault."""
    rng = np.random.default_rng(0)
    sites = {
        f"S{index}": Site("", rng.uniform(44, 54), rng.uniform(0, 20))
        for index in range(station_count)
    }
    _store_assessed_network(
        "Many", {code: rng.normal(3, 0.02, 50) for code in sites}, sites, spike_count=1
    )


def _store_assessed_network(
    name: str, levels: dict[str, np.ndarray], sites: dict[str, Site], spike_count: int
) -> None:
    records, assessments = [], {}
    for code, true_values in levels.items():
        times = np.datetime64("2015-01-01", "us") + np.arange(len(true_values)) * np.timedelta64(
            1, "m"
        )
        assessment = assessments[code] = _build_assessment(times, true_values.round(3), spike_count)
        key = Key(code, "water_level")
        records.append(
            Record(key, times, assessment.value, np.zeros(len(times), bool), TimeBasis.UTC, "m")
        )
    network: Network = configuration.get_or_create_network(name, simulated=True)
    importer.import_records(None, network, records, sites=sites)
    network.runs.all().delete()
    snapshot = results.NetworkSnapshot.from_network(network)
    stored_series = list(Series.objects.filter(station__network=network).select_related("station"))
    results.ResultWriter(
        [
            results.SeriesResult(series, record, {0: assessments[series.station.code]}, snapshot)
            for series, record in zip(
                stored_series, published_series.iterate_published_series(stored_series), strict=True
            )
        ],
        snapshot,
    ).save_results()


def _build_assessment(times: np.ndarray, true_values: np.ndarray, spike_count: int) -> Assessment:
    """Return a synthetic assessment with evenly spaced spikes of 1 m."""
    spike_indices = np.linspace(0, len(times), spike_count + 2).astype(int)[1:-1]
    is_spike = np.isin(np.arange(len(times)), spike_indices)
    suggested = np.where(is_spike, true_values, np.nan)
    kind_level_and_flag = (FaultKind.SPIKE, Level.RATE, Flag.SUSPECT)
    return Assessment(
        times,
        true_values + is_spike,
        level=(is_spike * Level.RATE).astype(np.int8),
        flag=np.where(is_spike, Flag.SUSPECT, Flag.PASS).astype(np.int8),
        kind=(is_spike * FaultKind.SPIKE).astype(np.int8),
        probability=0.9 * is_spike,
        suggested=suggested,
        lower=suggested - 0.05,
        upper=suggested + 0.05,
        bands={
            name: Band(true_values, true_values - half_width, true_values + half_width)
            for name, half_width in BAND_HALF_WIDTHS.items()
        },
        episodes=[
            Episode(time, time, 1, *kind_level_and_flag, 0.9, 1, 1, "A spike.")
            for time in times[spike_indices]
        ],
    )
