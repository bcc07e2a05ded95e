"""Builders of small hourly series, and a fake check with predictable results."""

from datetime import UTC, datetime, timedelta

import numpy as np
from django.contrib.auth.models import User

from analytics.core.arrays import TIME_DTYPE, find_runs
from analytics.core.assessment import Assessment, Band, FaultKind, Flag, Level
from analytics.core.assessment import Episode as AnalyticsEpisode
from analytics.core.channels import CURRENT_COMPONENTS, format_cell_name, format_depth_name
from analytics.core.series import Key, Site
from analytics.core.timeline import MAX_GAP_STEPS
from stations.formats.records import Record, TimeBasis
from stations.models import Role, Series, Visit
from stations.services.approval import approvals
from stations.services.ingestion import importer
from stations.services.processing.results import NetworkSnapshot, ResultWriter, SeriesResult
from stations.services.publication import published_series
from stations.services.publication.replay import Origin, PublishedSeries
from stations.services.visits import discrepancies
from stations.services.visits.records import add_visits
from stations.storage import column_ops

START = np.datetime64("2024-01-01T00", "us")
HOUR = np.timedelta64(1, "h")
NAN = np.nan


def get_time_at_hour(hour):
    """Return the time `hour` hours after `START`."""
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour)


def create_member(network, role):
    """Create a staff user with `role` in `network`."""
    user = User.objects.create(username=f"{role.label} of {network}", is_staff=True)
    network.memberships.create(user=user, role=role)
    return user


def make_record(
    values, hours=None, station="A", clock=TimeBasis.UTC, variable="water_level", channel=""
):
    """Build a record of `values` at `hours` after `START`, by default consecutive ones."""
    times = START + np.array(range(len(values)) if hours is None else hours) * HOUR.astype("m8[s]")
    key = Key(station, variable, channel)
    is_malformed = np.zeros(len(values), bool)
    return Record.from_unsorted(
        key, times.astype(TIME_DTYPE), np.array(values, float), is_malformed, clock, "m"
    )


def import_series(
    network,
    values,
    hours=None,
    station="A",
    replace=False,
    clock=TimeBasis.UTC,
    variable="water_level",
):
    """Import `values` at `hours` after `START`, and return their series."""
    importer.import_records(
        None, network, [make_record(values, hours, station, clock, variable)], replace=replace
    )
    return Series.objects.get(station__network=network, station__code=station, variable=variable)


def import_grid(network, east, north=None, station="G"):
    """Import currents of shape (cells, hours), and return the series of both components."""
    records = [
        make_record(
            values,
            None,
            station,
            variable=name,
            channel=format_cell_name(*get_cell_coordinates(cell)),
        )
        for name, cell_values in zip(
            CURRENT_COMPONENTS, (east, east if north is None else north), strict=True
        )
        for cell, values in enumerate(cell_values)
    ]
    importer.import_records(
        None, network, records, sites={station: Site("", *get_cell_coordinates(0))}
    )
    return tuple(Series.objects.filter(station__network=network, station__code=station))


def get_cell_coordinates(cell):
    """Return the latitude and longitude of a cell. Cells lie in rows of four from 36.5 N, 122 W."""
    return 36.5 + cell // 4 * 0.02, -122 + cell % 4 * 0.02


def import_chain(network, values, station="C"):
    """Import temperatures of shape (depths, hours), at depths of 2, 4, 6, ... m."""
    records = [
        make_record(
            depth_values,
            None,
            station,
            variable="water_temperature",
            channel=format_depth_name(2 + 2 * index),
        )
        for index, depth_values in enumerate(values)
    ]
    importer.import_records(None, network, records)
    return Series.objects.get(station__network=network, station__code=station)


def run_fake_check(series, suggestion=5.0, spike_threshold=50):
    """Store the results of `build_fake_assessment`, and return the open episodes by start time."""
    series.refresh_from_db()
    snapshot = NetworkSnapshot.from_network(series.station.network)
    published = published_series.read_published_series(series)
    rows_by_channel = column_ops.group_by_channel(
        column_ops.take_rows(published.columns, ~published.is_vacated)
    )
    assessments = {
        channel: build_fake_assessment(
            PublishedSeries.from_columns(rows), suggestion, spike_threshold
        )
        for channel, rows in rows_by_channel.items()
    }
    ResultWriter([SeriesResult(series, published, assessments, snapshot)], snapshot).save_results()
    discrepancies.sync_discrepancies({series.pk: None})
    return list(series.episodes.filter_open().order_by("start"))


def get_or_create_approver(network):
    """Return a user with the approver role in `network`."""
    approvers = User.objects.filter(memberships__network=network, memberships__role=Role.APPROVER)
    return approvers.first() or create_member(network, Role.APPROVER)


def approve_hours(series, first, last):
    """Approve the hours from `first` to `last` inclusive of a checked series."""
    user = get_or_create_approver(series.station.network)
    start, end = get_time_at_hour(first), get_time_at_hour(last)
    preview = approvals.preview_approval(user, [series], start, end)
    return approvals.approve_period(user, [series], start, end, preview.version)


def reopen_hours(series, first, last):
    """Reopen the approved hours from `first` to `last` inclusive."""
    user = get_or_create_approver(series.station.network)
    return approvals.reopen_period(
        user, [series], get_time_at_hour(first), get_time_at_hour(last), "Late values"
    )


def create_visit(series, hour, value=None, kind="reading", **fields):
    """Store and return a field visit to `series` at `hour`."""
    visit = Visit(
        station=series.station,
        series=series,
        kind=kind,
        time=get_time_at_hour(hour),
        value=value,
        **fields,
    )
    [stored] = add_visits(None, series.station.network, [visit])
    return stored


def build_fake_assessment(published, suggestion, spike_threshold):
    """Assess values above `spike_threshold` as spikes, and missing hours as gaps.

    Both get `suggestion` as their suggested value. A gap of over `MAX_GAP_STEPS` has no rows. In a
    grid or a chain, episodes of one kind that start in the same hour have the same cause.
    """
    outage_rows = np.flatnonzero(np.diff(published.times) > (MAX_GAP_STEPS + 1) * HOUR)
    segments = np.split(published.times, outage_rows + 1)
    times = np.concatenate(
        [np.arange(segment[0], segment[-1] + HOUR, HOUR) for segment in segments]
    )
    value = np.full(len(times), NAN)
    value[np.searchsorted(times, published.times)] = published.value
    is_spike, is_gap = value > spike_threshold, np.isnan(value)

    def build_finding(start, end, kind, severity):
        level, flag = (
            (Level.MISSING, Flag.MISSING) if kind == FaultKind.GAP else (Level.RATE, Flag.SUSPECT)
        )
        count = (end - start) // HOUR + 1
        cause = f"{kind} {start}" if published.channel.any() else ""
        return AnalyticsEpisode(
            start, end, count, kind, level, flag, 0.9, 0.0, severity, "It looks wrong.", cause
        )

    findings = [
        build_finding(
            times[start_row], times[stop_row - 1], kind, np.nan_to_num(value[start_row], nan=1000)
        )
        for kind, mask in ((FaultKind.SPIKE, is_spike), (FaultKind.GAP, is_gap))
        for start_row, stop_row in zip(*find_runs(mask), strict=True)
    ] + [
        build_finding(
            published.times[row] + HOUR, published.times[row + 1] - HOUR, FaultKind.GAP, 1000
        )
        for row in outage_rows
    ]
    suggested = np.where(is_spike | is_gap, suggestion, NAN)
    centre = np.full(len(times), 5.0)
    return Assessment(
        times,
        value,
        level=np.select([is_spike, is_gap], [Level.RATE, Level.MISSING], Level.VALID),
        flag=np.select([is_spike, is_gap], [Flag.SUSPECT, Flag.MISSING], Flag.PASS),
        kind=np.select([is_spike, is_gap], [FaultKind.SPIKE, FaultKind.GAP], FaultKind.NONE),
        probability=np.where(is_spike, 0.9, 0),
        suggested=suggested,
        lower=suggested - 1,
        upper=suggested + 1,
        bands={"network": Band(centre, centre - 2, centre + 2)},
        episodes=findings,
    )


def get_episode_status(episode):
    """Reload `episode` and return its status."""
    episode.refresh_from_db()
    return episode.status


def read_published_columns(series, start=None, end=None, **options):
    """Return the columns of a download as lists, with None for NaN."""
    window = published_series.read_published_window(None, series, start, end, **options)
    assessment = window.assessment
    columns = {"raw": window.raw, "value": assessment.value, "suggested": assessment.suggested}
    float_lists = {
        name: [None if np.isnan(value) else value for value in column.tolist()]
        for name, column in columns.items()
    }
    return float_lists | {
        "hours": ((assessment.times - START) // HOUR).tolist(),
        "origin": [Origin(origin).label for origin in window.origin],
        "level": assessment.level.tolist(),
        "flag": assessment.flag.tolist(),
    }
