"""The run lifecycle: failures, retries, concurrency and scheduled refits, with fake analytics."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from django.conf import settings
from django.db import connection
from django.utils import timezone

from analytics import pipeline
from analytics.evaluation import model_comparison
from stations import tasks
from stations.models import Decision, Job, JobKind, Role, Run
from stations.services import configuration, locks
from stations.services.errors import ConflictError, ForbiddenError, InvalidRequestError
from stations.services.publication import queries
from stations.services.review import episode_decisions
from stations.services.scheduling import jobs, maintenance, planner, runs
from tests.stations import fake_analytics
from tests.stations.helpers import (
    create_member,
    import_series,
    read_published_columns,
    run_fake_check,
)
from tests.stations.worker import process_pending_runs


class WorkerKilled(BaseException):
    """Simulates the death of a worker: `except Exception` does not catch it."""

    pass


def complete_claim(claim):
    with locks.lock_network(claim.run.network):
        claim.complete_jobs()


def process_one_job(execute):
    planner.plan_runs()
    return jobs.process_next_job(JobKind.values, execute)


def submit_to_thread(function, *arguments):
    """Call `function` in a thread with its own database connection, and return the future."""

    def call_and_close():
        try:
            return function(*arguments)
        finally:
            connection.close()

    return ThreadPoolExecutor(1).submit(call_and_close)


@pytest.fixture
def network(transactional_db, monkeypatch):
    fake_analytics.install_fake_pipeline(monkeypatch)
    network = configuration.get_or_create_network("River")
    import_series(network, [99])
    return network


def test_job_exception_fails_run_until_retry(network):
    process_one_job(lambda claim: 1 / 0)
    run = queries.find_latest_run(None, network)
    assert (run.state, run.error) == ("failed", "ZeroDivisionError: division by zero")
    assert queries.get_last_check_time(None, network) is None
    with pytest.raises(ForbiddenError):
        runs.retry_run(create_member(network, Role.REVIEWER), run)

    version_token = runs.compute_version_token(network)
    assert runs.retry_run(None, run).state == "running"
    assert runs.compute_version_token(network) != version_token
    process_pending_runs()
    run.refresh_from_db()
    assert (run.state, run.error, run.model.version, run.completed_fraction) == ("done", "", 1, 1)
    with pytest.raises(InvalidRequestError):
        runs.retry_run(None, run)


def test_next_change_requeues_failed_jobs(network):
    process_one_job(tasks.execute_job)
    while process_one_job(lambda claim: 1 / 0):
        pass
    series = import_series(network, [1], [-9000])
    process_pending_runs()
    assert (read_published_columns(series)["flag"], Job.objects.count()) == ([1, 3], 0)


def test_running_job_shows_progress_and_excludes_second_worker(network):
    def execute_fit(claim):
        runs.make_progress_recorder(claim.run)("Fitting", 2, 5)
        import_series(network, [1], [1])
        assert not submit_to_thread(process_one_job, complete_claim).result()
        run_states = submit_to_thread(
            lambda: list(Run.objects.values_list("state", "stage", "done"))
        ).result()
        assert run_states == [("running", "", 0), ("running", "Fitting", 2)]
        complete_claim(claim)

    process_one_job(execute_fit)
    assert list(Run.objects.values_list("state", "error")) == [("running", ""), ("done", "")]


def test_remaining_time_is_extrapolated_from_completed_weight():
    run = Run(started=timezone.now() - timedelta(minutes=10), total_weight=400, state="running")
    assert run.remaining_time is None
    run.completed_weight = 100
    assert run.remaining_time / timedelta(minutes=1) == pytest.approx(30, abs=1)


def test_duplicate_message_executes_job_once(network):
    assert [process_one_job(complete_claim), process_one_job(complete_claim)] == [True, False]


def test_job_that_repeatedly_kills_worker_fails_and_resumes_after_backoff(network):
    def kill_worker(claim):
        raise WorkerKilled

    for _ in range(runs.MAX_ATTEMPTS):
        with pytest.raises(WorkerKilled):
            process_one_job(kill_worker)
    process_one_job(kill_worker)
    runs.resume_unfinished_runs()
    assert "stopped 5 times" in Run.objects.get(state="failed").error
    Job.objects.update(paused_until=timezone.now())
    runs.resume_unfinished_runs()
    process_pending_runs()
    assert Run.objects.get().state == "done"


def test_exactly_one_concurrent_decision_succeeds(network):
    reviewer = create_member(network, Role.REVIEWER)
    [spike] = run_fake_check(import_series(network, [99]))
    barrier = threading.Barrier(3)

    def decide_episode(action):
        barrier.wait()
        return action(reviewer, spike)

    futures = [
        submit_to_thread(decide_episode, action)
        for action in (
            episode_decisions.accept_episode,
            episode_decisions.keep_episode,
            episode_decisions.reject_episode,
        )
    ]
    assert sum(isinstance(future.exception(), ConflictError) for future in futures) == 2
    assert Decision.objects.count() == 1


def test_concurrent_identical_imports_store_values_once(network):
    for future in [
        submit_to_thread(import_series, network, range(5000), None, "B") for _ in range(3)
    ]:
        future.result()
    assert sorted(network.uploads.values_list("new", flat=True)) == [0, 0, 1, 5000]


def run_scheduled_refit(network, age_days):
    """Backdate the models by `age_days`, run the scheduled refit, and return all refit runs."""
    fit_time = timezone.now() - timedelta(days=age_days)
    network.fitted_models.update(created=fit_time)
    network.groups.exclude(refit_queued_at=None).update(refit_queued_at=fit_time)
    maintenance.refit_old_models()
    process_pending_runs()
    return Run.objects.filter(task="refit")


def test_old_model_is_refitted_only_with_new_training_data(network):
    process_pending_runs()
    assert not run_scheduled_refit(network, 8)
    import_series(network, [1], [1])
    assert not run_scheduled_refit(network, 6)
    assert run_scheduled_refit(network, 8).get().outcome == [
        model_comparison.INSUFFICIENT_DATA_MESSAGE
    ]
    maintenance.refit_old_models()
    assert not Job.objects.exists()
    assert "stations.tasks.refit_old_models" in str(settings.CELERY_BEAT_SCHEDULE)


@pytest.mark.parametrize(("loss", "version"), [(0, 2), (2, 1)])
def test_scheduled_refit_is_installed_only_if_no_worse_on_holdout(
    network, monkeypatch, loss, version
):
    import_series(network, np.ones(1000), range(1, 1001))
    process_pending_runs()
    import_series(network, np.ones(200), range(1001, 1201))
    process_pending_runs()
    fit_model = pipeline.fit_model
    training_series = []

    def record_and_fit(history, *args, **kwargs):
        training_series.extend(history)
        return fit_model(history)

    def compare_models(old, new, history, start):
        assert training_series[0].times[-1] < start <= history[0].times[-200]
        return model_comparison.ModelComparison(loss, "Comparison message.")

    monkeypatch.setattr(pipeline, "fit_model", record_and_fit)
    monkeypatch.setattr(model_comparison, "compare_models", compare_models)
    run = run_scheduled_refit(network, 8).get()
    assert (run.error, run.outcome, run.refitted) == ("", ["Comparison message."], version == 2)
    assert network.groups.get().model.version == version


def test_locked_network_does_not_block_live_jobs_of_other_networks(network, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_TIMEOUT_MS", 20)
    monkeypatch.setattr(tasks, "TIME_SLICE_SECONDS", 1)
    monkeypatch.setattr("stations.services.processing.assess.warm_up_worker", lambda: None)
    lake_network = configuration.get_or_create_network("Lake")
    import_series(lake_network, [99])
    process_pending_runs()
    river = import_series(network, [1], [1])
    planner.plan_runs()
    import_series(network, [1], [2])  # so one job is waiting, and one run is still queued
    lake = import_series(lake_network, [1], [1])

    def process_lake_jobs():
        while runs.find_pending_run(lake_network):
            tasks.process_live_jobs()

    with locks.lock_network(network):
        submit_to_thread(process_lake_jobs).result(60)
    assert read_published_columns(river)["flag"][1:] == [2, 2]
    assert read_published_columns(lake)["flag"][1:] == [1]
    tasks.process_live_jobs()
    assert read_published_columns(river)["flag"][1:] == [1, 1]


def test_lock_timeout_postpones_job_without_counting_attempt(network, monkeypatch):
    def process_jobs_twice():
        with locks.use_lock_timeout():
            return [jobs.process_next_job(JobKind.values, complete_claim) for _ in range(2)]

    monkeypatch.setattr(locks, "LOCK_TIMEOUT_MS", 20)
    planner.plan_runs()
    with locks.lock_network(network):
        assert submit_to_thread(process_jobs_twice).result(60) == [True, False]
    assert list(Job.objects.values_list("attempts", "error")) == [(0, "")]
    assert process_jobs_twice() == [True, False]
