"""The simulated site of a release fixture: a model of each family, and a record of each kind."""

from datetime import timedelta

import numpy as np

from analytics.simulation.datasets import buoys, currents, rainfall, rivers, thermistor_chain
from qcportal.accounts import get_or_create_user
from qcportal.demo import add_demo_review_data, store_simulated_network
from stations.models import Episode, Run, RunState
from stations.services import configuration
from stations.services.approval import approvals
from stations.services.ingestion import importer, uploads
from stations.services.review import episode_decisions
from stations.services.review.range_decisions import RangeEdit, apply_edit
from stations.storage.column_ops import to_datetime
from tests.stations.worker import process_pending_runs

END = np.datetime64("2024-05-01T00", "us")


def populate_site(temporary_directory):
    """Create, check and review the networks. Input files are written to `temporary_directory`."""
    user = get_or_create_user("hydrologist", grant_admin=True)
    river_simulation = rivers.simulate_rivers(END, days=75)
    river_series = _select_stations(river_simulation.series, "R2", "R3")
    river_network = store_simulated_network("river", river_series)
    add_demo_review_data(river_network, river_simulation)
    rain_simulation = rainfall.simulate_rainfall(END, days=400, gauge_count=5, include_faults=False)
    store_simulated_network("rain", rain_simulation.series)
    store_simulated_network("buoy", buoys.simulate_buoys(END, days=10).series[:1])
    wave_series = buoys.simulate_waves(END, days=20).series
    store_simulated_network("waves", _select_stations(wave_series, wave_series[0].key.station))
    store_simulated_network("radar", currents.simulate_currents(4, 4, 48, end=END).series)
    depths = thermistor_chain.DEFAULT_DEPTHS[::3]
    chain_simulation = thermistor_chain.simulate_chain(hours=8, end=END, depths=depths)
    store_simulated_network("chain", chain_simulation.series)
    check_all_networks()

    gauge = configuration.list_network_series(river_network)[0]
    _add_decisions(user, river_network, gauge)
    check_all_networks()
    start, end = _get_time(-22), _get_time(-10)
    preview = approvals.preview_approval(user, [gauge], start, end)
    approvals.approve_period(user, [gauge], start, end, preview.version)
    _add_uploads(user, river_network, gauge, temporary_directory)
    check_all_networks()


def check_all_networks():
    """Process all pending runs, and assert that they succeeded."""
    process_pending_runs()
    assert not Run.objects.exclude(state=RunState.DONE).exists()


def _select_stations(all_series, *stations):
    return [series for series in all_series if series.key.station in stations]


def _get_time(days):
    """Return `END` plus `days`, as a datetime."""
    return to_datetime(END) + timedelta(days=days)


def _add_decisions(user, network, gauge):
    """Accept one episode, apply one range edit of each kind to `gauge`, and undo another."""
    open_episodes = Episode.objects.filter(series__station__network=network).filter_open()
    episode_decisions.accept_episode(user, open_episodes.filter_faults()[0])
    for edit in [
        RangeEdit("keep", _get_time(-20), _get_time(-19)),
        RangeEdit("offset", _get_time(-18), _get_time(-17), offset=0.01),
        RangeEdit("drift", _get_time(-16), _get_time(-15), end_offset=0.02),
        RangeEdit("shift", _get_time(-14), _get_time(-13), seconds=3600),
        RangeEdit("set", _get_time(-12), _get_time(-12), values=[1.2345678]),
        RangeEdit("reject", _get_time(-11), _get_time(-10.9)),
    ]:
        apply_edit(user, gauge, edit, comment=f"A simulated {edit.action}")
    decision = apply_edit(user, gauge, RangeEdit("reject", _get_time(-3), _get_time(-2)))
    episode_decisions.undo_decision(user, decision)


def _add_uploads(user, network, gauge, temporary_directory):
    """Import single values: one in the approved period, one replacing, one withdrawn, one live."""

    def import_value(filename, time, *, replace=False):
        path = temporary_directory / filename
        row = f"{gauge.station.code},{time.isoformat()},1.5"
        path.write_text(f"station,time,water_level (m)\n{row}\n")
        return importer.import_files(user, network, [path], replace=replace).upload

    import_value("held.csv", _get_time(-21), replace=True)
    import_value("replacing.csv", _get_time(-1), replace=True)
    upload = import_value("withdrawn.csv", _get_time(-2), replace=True)
    uploads.withdraw_upload(user, upload, "Simulated")
    import_value("live.csv", _get_time(1 / 24))
