"""Planning and storage of live and delayed jobs, with the fake analytics pipeline."""

import random
from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from analytics import partitioning, pipeline
from analytics.core.series import Site
from stations import tasks
from stations.models import AssessmentChunk, Change, ChangeCause, Episode, Job, JobKind, Role
from stations.services import configuration, permissions
from stations.services.errors import ConflictError
from stations.services.ingestion import importer, uploads
from stations.services.processing import assess, fit, loading
from stations.services.review import episode_decisions
from stations.services.scheduling import jobs, maintenance, planner, series_extents
from stations.storage import column_ops
from tests.stations import fake_analytics
from tests.stations.helpers import (
    HOUR,
    create_member,
    get_time_at_hour,
    import_series,
    make_record,
    read_published_columns,
)
from tests.stations.worker import process_pending_runs

TOMORROW = timezone.now() + timedelta(days=1)


@pytest.fixture
def calls(monkeypatch):
    """The fake pipeline's calls, with groups of two targets and one halo series, and small jobs."""
    monkeypatch.setattr(partitioning, "CONTINUOUS_SERIES_PER_GROUP", 2)
    monkeypatch.setattr(partitioning, "_MAX_HALO_WEIGHTS", {"continuous": 0.5})
    for module in (fit, series_extents):
        monkeypatch.setattr(module, "MAX_PARTITION_ROWS", 1)
    monkeypatch.setattr(loading, "GAP_BOUNDARY_ROWS", 8)
    monkeypatch.setattr(column_ops, "CHUNK_ROWS", 50)
    return fake_analytics.install_fake_pipeline(monkeypatch, context_margin=48 * HOUR)


def import_and_check_stations(network, hour_count=400, stations="ABCD"):
    """Import and check constant values at stations along 50 N, at 7.0, 7.1, ... E."""
    sites = {code: Site(code, 50, 7 + index / 10) for index, code in enumerate(stations)}
    importer.import_records(
        None, network, [make_record(np.ones(hour_count), station=code) for code in stations], sites
    )
    process_all_runs(network)


def process_all_runs(network):
    """Execute all pending work, and assert that every run has succeeded."""
    process_pending_runs()
    assert not Job.objects.exists()
    assert set(network.runs.values_list("state", "error")) == {("done", "")}


def process_one_job(kinds):
    planner.plan_runs()
    jobs.process_next_job(kinds, tasks.execute_job)


@pytest.fixture
def long_burst_window(monkeypatch):
    monkeypatch.setattr(planner, "BURST_WINDOW", timedelta(hours=1))
    monkeypatch.setattr(planner, "MAX_DEBOUNCE_DELAY", timedelta(hours=1))


def test_large_import_is_fitted_per_group_and_assessed_newest_first(network, calls):
    import_and_check_stations(network)
    assert [(call.kind, call.stations) for call in calls[:4]] == [
        ("fit", "BCD"),
        ("delayed", "BCD"),
        ("fit", "ABC"),
        ("delayed", "ABC"),
    ]
    delayed_calls = [call for call in calls if call.kind == "delayed"]
    ends = [call.last_hour for call in delayed_calls]
    assert ends == sorted(ends, reverse=True)
    assert max(call.last_hour - call.first_hour for call in delayed_calls) < 300
    run = network.runs.get()
    assert run.completed_weight == pytest.approx(run.total_weight)


def test_new_value_is_assessed_live_from_warm_up_window(network, calls):
    import_and_check_stations(network)
    old_chunk_ids = set(AssessmentChunk.objects.values_list("pk", flat=True))
    calls.clear()
    series = import_series(network, [99], [400])
    process_all_runs(network)
    assert calls == [("live", "ABC", 376, 400)]
    assert read_published_columns(series, get_time_at_hour(399))["flag"] == [1, 3]
    assert (series.episodes.get().live, network.runs.first().live) == (True, True)
    assert len(set(AssessmentChunk.objects.values_list("pk", flat=True)) ^ old_chunk_ids) == 1


def test_late_value_is_reassessed_locally_in_every_group_that_reads_it(network, calls):
    import_and_check_stations(network)
    calls.clear()
    last_change_id = Change.objects.order_by("pk").last().pk
    import_series(network, [99], [200], station="B", replace=True)
    process_all_runs(network)
    assert {call.stations for call in calls} == {"ABC", "BCD"}
    assert 80 < min(call.first_hour for call in calls) < max(call.last_hour for call in calls) < 320
    changed = Change.objects.filter(pk__gt=last_change_id, cause=ChangeCause.CHECK)
    assert list(changed.values_list("series__station__code", "start", "end")) == [
        ("B", get_time_at_hour(200), get_time_at_hour(200))
    ]


def test_queued_live_jobs_of_one_group_are_executed_together(network, calls):
    import_and_check_stations(network)
    calls.clear()
    for hour in (400, 401, 402):
        import_series(network, [1], [hour])
        planner.plan_runs()
    process_all_runs(network)
    assert calls == [("live", "ABC", 376, 402)]


def test_planning_is_deferred_during_burst_up_to_max_delay(network, calls, long_burst_window):
    import_and_check_stations(network, 10, "A")
    import_series(network, [1], [10])
    assert not planner.plan_runs(debounce=True)
    for hour in range(planner.MIN_BURST_CHANGES):
        import_series(network, [1], [11 + hour])
    assert planner.plan_runs(debounce=True)
    network.runs.update(created=timezone.now() - timedelta(hours=2))
    assert (planner.plan_runs(debounce=True), Job.objects.count()) == (False, 2)


def test_one_import_of_many_series_is_not_a_burst(network, calls, long_burst_window):
    importer.import_records(None, network, [make_record([1], station=code) for code in "ABCDEFGH"])
    assert not planner.plan_runs(debounce=True)


def test_batch_worker_runs_live_jobs_only_above_backlog_threshold(network, calls):
    import_and_check_stations(network, 10, "ABCDEFGHIJ")
    importer.import_records(None, network, [make_record([1], [10], code) for code in "ABCDEFGHIJ"])
    planner.plan_runs()
    assert Job.objects.count() > jobs.LIVE_BACKLOG_THRESHOLD
    while jobs.process_next_job(JobKind.values, assess.run_assessment_job, is_batch_worker=True):
        pass
    assert Job.objects.count() == jobs.LIVE_BACKLOG_THRESHOLD


def test_live_results_are_revised_when_range_is_long_or_group_is_idle(network, calls):
    import_and_check_stations(network, stations="A")
    series = import_series(network, [1] * 10 + [99] * 10, range(400, 420))
    process_all_runs(network)
    maintenance.revise_live_results()
    assert not Job.objects.exists()

    import_series(network, [99] * 10, range(420, 430))
    process_all_runs(network)
    fault = series.episodes.get()
    maintenance.revise_live_results()
    process_all_runs(network)
    parts = series.episodes.filter_open().order_by("start").values_list("start", "end", "live")
    assert list(parts) == [
        (get_time_at_hour(410), get_time_at_hour(423), False),
        (get_time_at_hour(424), get_time_at_hour(429), True),
    ]
    assert [
        item.members
        for item in permissions.list_visible_episodes(None).filter_open().select_queue_items()
    ] == [2]

    maintenance.revise_live_results(TOMORROW)
    process_all_runs(network)
    assert list(parts.all()) == [(get_time_at_hour(410), get_time_at_hour(429), False)]
    assert series.episodes.filter_open().values_list("pk", "incident").get() == (fault.pk, None)
    assert network.groups.get().live_received_at is None


def test_future_timestamp_does_not_move_live_start_past_now(network, calls):
    import_and_check_stations(network, stations="AB")
    import_series(network, [1] * 30, range(400, 430))
    import_series(network, [1], [445], station="B")
    process_all_runs(network)
    network.groups.update(live_received_at=get_time_at_hour(430))
    maintenance.revise_live_results(get_time_at_hour(430))
    assert network.groups.get().live_start == get_time_at_hour(424)


def test_persistent_error_does_not_accumulate_failed_jobs(network, calls, monkeypatch):
    import_and_check_stations(network, stations="A")
    for name in ("assess_window", "assess_live_window"):
        monkeypatch.setattr(pipeline, name, lambda *arguments: 1 / 0)
    failed_counts = []
    for hour in range(3):
        import_series(network, [2 + hour, 1], [399, 400 + hour], replace=True)
        process_pending_runs()
        failed_counts.append(Job.objects.exclude(error="").count())
    assert failed_counts[0] == failed_counts[-1] > 1


def test_bulk_import_is_assessed_in_delayed_mode_only(network, calls):
    import_and_check_stations(network, stations="A")
    series = import_series(network, [1] * 89 + [99], range(400, 490))
    process_all_runs(network)
    assert "live" not in [call.kind for call in calls]
    assert not series.episodes.get().live


def test_live_values_are_assessed_during_fit(network, calls, monkeypatch):
    import_and_check_stations(network, stations="A")
    fit_model = pipeline.fit_model
    flags = []

    def fit_after_live_job(*args, **kwargs):
        series = import_series(network, [99], [400])
        planner.plan_runs()
        jobs.process_next_job([JobKind.LIVE], assess.run_assessment_job)
        flags.extend(read_published_columns(series, get_time_at_hour(400))["flag"])
        return fit_model(*args, **kwargs)

    monkeypatch.setattr(pipeline, "fit_model", fit_after_live_job)
    configuration.request_recheck(None, network, refit=True)
    process_all_runs(network)
    assert flags == [3]


def test_new_station_refits_only_groups_that_contain_it(network, calls):
    import_and_check_stations(network, 60, "ABCDEFGH")
    old_target_ids = [group.target_series_ids for group in network.groups.all()]
    calls.clear()
    importer.import_records(
        None, network, [make_record(np.ones(60), station="Z")], {"Z": Site("Z", 50, 6.9)}
    )
    process_all_runs(network)
    assert [call.stations for call in calls if call.kind == "fit"] == ["ABCZ"]
    assert sum(group.target_series_ids in old_target_ids for group in network.groups.all()) == 3


def test_fault_and_outage_longer_than_context_margin_are_not_split(network, calls):
    values = np.r_[np.ones(100), np.full(300, 99), np.ones(200)]
    series = import_series(network, values, np.r_[0:500, 2700:2800])
    process_all_runs(network)
    episodes = series.episodes.values_list("start", "end", "cleared").order_by("start")
    assert list(episodes) == [
        (get_time_at_hour(100), get_time_at_hour(399), False),
        (get_time_at_hour(500), get_time_at_hour(2699), False),
    ]
    level_counts = fake_analytics.snapshot_check_results(network)[series.key]["level_counts"]
    assert sum(level_counts["MISSING"]) == 2200


def test_fit_reads_only_newest_rows(network, calls, monkeypatch):
    monkeypatch.setattr(partitioning, "MAX_SAMPLE_ROWS", 100)
    import_and_check_stations(network, stations="A")
    assert calls[0] == ("fit", "A", 300, 399)


@pytest.mark.parametrize("seed", range(3))
def test_random_order_of_imports_decisions_and_jobs_matches_full_recheck(
    network, reviewer, calls, seed
):
    rng = random.Random(seed)
    administrator = create_member(network, Role.ADMINISTRATOR)
    # (hour, station, value), with random spikes and gaps, two 7-hour faults and a 5-hour outage.
    rows = [
        (hour, code, 99 if rng.random() < 0.03 or hour // 7 in (14, 43) else rng.randrange(12))
        for hour in range(330)
        for code in "ABCD"
        if rng.random() > 0.02 and hour // 5 != 61
    ]

    def draw_delay():
        is_late = rng.random() < 0.02
        delay_hours = rng.randrange(300)
        return delay_hours if is_late else 0

    rows.sort(key=lambda row: row[0] + draw_delay())

    def import_next_rows(count):
        batch = sorted(rows.pop(0) for _ in range(min(count, len(rows))))
        values_by_station = {}
        for hour, code, value in batch:
            values_by_station.setdefault(code, {})[hour] = value
        records = [
            make_record(list(values_by_hour.values()), list(values_by_hour), code)
            for code, values_by_hour in values_by_station.items()
        ]
        sites = {code: Site(code, 50, ord(code) / 10) for code in values_by_station}
        return importer.import_records(None, network, records, sites)

    def decide_random_episode():
        if episodes := list(
            permissions.list_visible_episodes(None)
            .filter_open()
            .filter_faults()
            .order_by("series", "start")
        ):
            action = rng.choice(
                [
                    episode_decisions.accept_episode,
                    episode_decisions.keep_episode,
                    episode_decisions.reject_episode,
                ]
            )
            decision = action(reviewer, rng.choice(episodes))
            if rng.random() < 0.3:
                process_one_job(JobKind.values)
                episode_decisions.undo_decision(reviewer, decision)

    import_next_rows(1080)
    process_all_runs(network)
    while rows:
        upload = import_next_rows(rng.choice([1, 4, 20, 50]))
        for _ in range(rng.randrange(5)):
            process_one_job(rng.choice([[JobKind.LIVE], [JobKind.DELAYED], JobKind.values]))
        selector = rng.random()
        try:
            if selector < 0.3:
                decide_random_episode()
            elif selector < 0.35:
                uploads.withdraw_upload(administrator, upload)
            elif selector < 0.7:
                process_all_runs(network)
                maintenance.revise_live_results(rng.choice([None, None, TOMORROW]))
        except ConflictError:
            pass  # the episode awaits its check
    process_all_runs(network)
    incremental_results = fake_analytics.snapshot_check_results(network)
    group_states = list(network.groups.values_list("live_start", "model"))

    fake_analytics.clear_check_results(network)
    network.fitted_models.update(partition_length=None)
    configuration.request_recheck(None, network)
    process_all_runs(network)
    assert list(network.groups.values_list("live_start", "model")) == group_states
    np.testing.assert_equal(fake_analytics.snapshot_check_results(network), incremental_results)
    assert Episode.objects.filter_undecided().exists()
    assert "live" in [call.kind for call in calls]
