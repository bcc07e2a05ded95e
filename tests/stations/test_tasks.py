"""End-to-end tests with a real Celery worker and the real analytics. Several share one fit."""

import io
import random

import numpy as np
import pandas as pd
import psutil
import pyarrow.csv
import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from analytics import pipeline
from analytics.model import NetworkModel
from analytics.simulation.datasets import currents, thermistor_chain
from analytics.simulation.datasets.rainfall import simulate_rainfall
from analytics.simulation.datasets.rivers import simulate_rivers
from qcportal import demo
from stations import tasks
from stations.formats.export.result_tables import build_values_table
from stations.formats.export.tabular import stream_csv
from stations.formats.records import Record, TimeBasis
from stations.models import Episode, Event, FittedModel, Link, Network, Run, Series
from stations.models.period import filter_overlapping
from stations.services import configuration, locks, permissions
from stations.services.ingestion import importer, uploads
from stations.services.publication import channels, published_series, queries
from stations.services.review import episode_decisions
from stations.services.scheduling import runs
from stations.storage import arrow_codec, column_ops
from stations.storage.column_ops import IndexRows
from tests.portal import Portal, wait_until
from tests.stations.helpers import import_series, read_published_columns

END = np.datetime64("2024-05-01T00", "us")


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory with `values.csv` and `stations.csv` of three simulated river stations."""
    directory = tmp_path_factory.mktemp("files")
    river_series = [
        series
        for series in simulate_rivers(END, days=60).series
        if series.key.station in ("R2", "R3", "R4")
    ]
    tables = [build_values_table(series, TimeBasis.UTC) for series in river_series]
    (directory / "values.csv").write_bytes(b"".join(stream_csv(tables)))
    sites = {
        series.key.station: {"station": series.key.station, **vars(series.site)}
        for series in river_series
    }
    pyarrow.csv.write_csv(
        pyarrow.Table.from_pylist(list(sites.values())), directory / "stations.csv"
    )
    return directory


@pytest.fixture(scope="module")
def network(committed_db, worker, data_directory):
    network = configuration.get_or_create_network("Simulated", simulated=True)
    importer.import_files(
        None,
        network,
        [data_directory / "values.csv"],
        station_list_path=data_directory / "stations.csv",
    )
    assert wait_for_check(network).refitted
    return network


@pytest.fixture(scope="module")
def user(committed_db):
    return User.objects.create_superuser("hydrologist")


def wait_for_check(network):
    """Wait until no run is pending, assert that the last one succeeded, and return it."""
    wait_until(lambda: not runs.find_pending_run(network))
    run = network.runs.first()
    assert (run.state, run.error) == ("done", "")
    return run


def get_top_priority_episode(network):
    return (
        Episode.objects.filter(series__station__network=network)
        .filter_open()
        .order_by_priority()[0]
    )


def test_portal_results_equal_check_command_output(network, user, data_directory):
    process = Portal(data_directory).run_command(
        "check",
        data_directory / "values.csv",
        "--stations",
        data_directory / "stations.csv",
        "--out",
        data_directory / "out.csv",
    )
    assert process.returncode == 0, process.stderr
    expected = (
        pd.read_csv(data_directory / "out.csv").set_index(["station", "variable"]).sort_index()
    )
    assert (expected.flag >= 3).any()
    client = Client()
    client.force_login(user)
    for series in Series.objects.filter(station__network=network):
        body = client.get(f"/api/v1/series/{series.pk}/values/?format=csv").getvalue()
        download = pd.read_csv(io.BytesIO(body))[expected.columns]
        expected_rows = expected.loc[series.key[:2]].reset_index(drop=True)
        pd.testing.assert_frame_equal(download, expected_rows, check_dtype=False, check_exact=True)
    assert Link.objects.filter(target__station__network=network).exists()


def test_accepted_fault_passes_recheck_and_undo_restores_it(network, user):
    fault = get_top_priority_episode(network)
    before = read_published_columns(fault.series)
    decision = episode_decisions.accept_episode(user, fault, fault.version)
    assert not wait_for_check(network).refitted
    corrected = read_published_columns(fault.series, fault.start, fault.end)
    assert (set(corrected["origin"]), set(corrected["flag"])) == ({"corrected"}, {1})
    assert Episode.objects.get(pk=fault.pk).status == "accepted"

    episode_decisions.undo_decision(user, decision)
    wait_for_check(network)
    assert read_published_columns(fault.series) == before
    assert (get_top_priority_episode(network), get_top_priority_episode(network).version) == (
        fault,
        fault.version,
    )


def test_shuffled_live_values_match_single_live_assessment(network):
    all_series = list(Series.objects.filter(station__network=network))
    last_values = {
        series: published_series.read_published_series(series).value[-1] for series in all_series
    }
    step = np.timedelta64(all_series[0].summary.step)
    group = network.groups.get()
    live_start = column_ops.to_datetime64(group.live_start)
    rows = [(series, step_number) for series in all_series for step_number in range(1, 4)] + [
        (all_series[0], 6)
    ]
    for series, step_number in random.Random(0).sample(rows, len(rows)):
        time = column_ops.to_datetime(live_start - np.timedelta64(1, "us") + step_number * step)
        importer.add_values(
            None, series, [(time, 1e6 if step_number == 6 else last_values[series])]
        )
        if step_number == 2:
            wait_for_check(network)
    assert not wait_for_check(network).refitted

    model = NetworkModel.from_bytes(group.model.data)
    expected = pipeline.assess_window(
        model, published_series.read_history(None, all_series), live_start=live_start
    )
    for series in all_series:
        stored = arrow_codec.to_assessment_rows(
            published_series.read_published_window(None, series).assessment
        )
        np.testing.assert_equal(stored, arrow_codec.to_assessment_rows(expected[series.key]))
        assert series.episodes.filter_undecided().count() == len(expected[series.key].episodes)
    assert all_series[0].episodes.filter_faults().filter(live=True).exists()


def test_new_value_and_limit_are_assessed_without_refit(network):
    series = Series.objects.get(station__network=network, station__code="R2")
    last_value = published_series.read_published_series(series).value[-1:]
    new_record = Record(
        series.key, END + np.array([12], "m8[h]"), last_value, np.zeros(1, bool), TimeBasis.UTC, "m"
    )
    series.maximum = float(last_value[0]) - 0.001
    with locks.lock_network(network):
        importer.import_records(None, network, [new_record])
        configuration.save_series(None, series)
    assert not wait_for_check(network).refitted
    assert read_published_columns(series, column_ops.to_datetime(new_record.times[0]))["flag"] == [
        4
    ]


def test_rain_gauges_get_seasonal_links_without_excluded_neighbour(committed_db, worker):
    network = demo.store_simulated_network(
        "Rain", simulate_rainfall(END, days=400, gauge_count=6, include_faults=False).series
    )
    wait_for_check(network)
    links = Link.objects.filter(target__station__network=network)
    assert set(links.values_list("season", flat=True)) == set(queries.list_link_seasons(network))
    link = links.filter(season="year").first()
    assert link.distance_km > 0
    assert link.height_m == pytest.approx(
        link.source.station.elevation - link.target.station.elevation
    )
    configuration.set_neighbour_exclusion(None, link.target.station, link.source.station)
    assert wait_for_check(network).refitted
    assert not links.filter(target=link.target, source=link.source).exists()


def test_faulty_grid_hour_is_one_queue_item_corrected_by_one_decision(committed_db, worker, user):
    network = demo.store_simulated_network(
        "Radar", currents.simulate_currents(row_count=6, column_count=7, hours=48).series
    )
    wait_for_check(network)
    faults = (
        permissions.list_visible_episodes(user)
        .filter(series__station__network=network)
        .filter_faults()
        .filter_open()
    )
    largest = max(faults.select_queue_items(), key=lambda episode: len(episode.channels))
    assert largest.members == 2
    assert len(largest.channels) > 20
    episode_decisions.accept_episode(user, largest, largest.version)
    assert not wait_for_check(network).refitted
    hours, cell_counts = np.unique(
        arrow_codec.deserialize_columns(largest.rows, IndexRows)["times"], return_counts=True
    )
    frame = channels.read_time_slice(
        user, largest.series, column_ops.to_datetime(hours[cell_counts.argmax()])
    )
    for component in (frame.east, frame.north):
        assert component.origin.sum() > 20
        assert (component.assessment.flag[component.origin > 0] == 1).mean() > 0.9


def test_internal_waves_of_chain_are_stored_as_events(committed_db, worker):
    simulated = thermistor_chain.simulate_chain(
        hours=10, depths=thermistor_chain.DEFAULT_DEPTHS[::3]
    )
    network = demo.store_simulated_network("Chain", simulated.series)
    wait_for_check(network)
    events = Event.objects.filter(series__station__network=network)
    largest = max(simulated.waves, key=lambda wave: wave.amplitude)
    assert filter_overlapping(
        events, *map(column_ops.to_datetime, (largest.start, largest.end))
    ).exists()


def test_new_station_settings_data_growth_and_request_each_trigger_refit(committed_db, worker):
    network = configuration.get_or_create_network("Growing")
    import_series(network, [1, 2, 3])
    assert wait_for_check(network).model.version == 1
    import_series(network, [1, 2, 3], station="B")
    assert wait_for_check(network).model.version == 2
    network.settings = {"relatives": 2}
    configuration.save_network(None, network)
    assert wait_for_check(network).model.version == 3
    import_series(network, np.full(110, np.nan), range(3, 113))
    assert wait_for_check(network).model.version == 4
    configuration.request_recheck(None, network, refit=True)
    assert wait_for_check(network).model.version == 5


def test_withdrawing_all_values_clears_their_episodes(committed_db, worker, user):
    network = configuration.get_or_create_network("Withdrawn")
    series = import_series(network, [1, 2, 1e6])
    wait_for_check(network)
    assert series.episodes.filter_open().exists()
    uploads.withdraw_upload(user, network.uploads.get())
    wait_for_check(network)
    assert not series.episodes.filter_open().exists()
    assert read_published_columns(series)["value"] == []


def test_corrupt_model_is_refitted_with_message(committed_db, worker):
    network = configuration.get_or_create_network("Damaged")
    import_series(network, [1, 2, 3])
    wait_for_check(network)
    FittedModel.objects.filter(network=network).update(data=b"damaged", created=timezone.now())
    series = import_series(network, [4], [3])
    assert "did not load" in wait_for_check(network).outcome[0]
    assert series.summary.last_value.hour == 3


def test_crashed_check_fails_run_and_leaves_values_not_evaluated(committed_db, worker):
    network = Network.objects.create(name="Misspelt", settings={"relativs": 1})
    series = import_series(network, [1, 2, 3])
    run = runs.wait_for_run(network.runs.get())
    assert run.state == "failed"
    assert "relativs" in run.error
    assert read_published_columns(series)["flag"] == [2, 2, 2]


def test_tuning_on_short_record_fails_with_reason(committed_db, worker):
    network = configuration.get_or_create_network("Short")
    import_series(network, [1, 2, 3], variable="air_temperature")
    assert (
        "no weather series with"
        in runs.wait_for_run(configuration.request_tuning(None, network)).error
    )


def test_resume_task_completes_run_after_worker_is_killed(committed_db, worker):
    network = configuration.get_or_create_network("Killed")
    import_series(network, [1, 2, 3])
    wait_for_check(network)
    run = Run.objects.create(network=network)  # as if the broker had lost its message
    with transaction.atomic():
        connection.cursor().execute("LOCK stations_rawchunk")  # blocks the job after it is claimed
        tasks.resume_runs.delay()
        wait_until(lambda: Run.objects.get(pk=run.pk).attempts)
        for child in psutil.Process(worker._child.pid).children():
            child.kill()
    wait_until(lambda: tasks.resume_runs.delay() and not runs.find_pending_run(network))
    run.refresh_from_db()
    assert (run.state, run.attempts) == ("done", 2)
