"""Tuning and refit jobs, run in this process so that the analytics can be patched."""

import numpy as np

from analytics import pipeline
from analytics.continuous.training import tuning
from stations.models import JobKind
from stations.services import configuration
from stations.services.processing import tune
from stations.services.scheduling import jobs, planner, runs
from tests.stations.helpers import import_series
from tests.stations.worker import process_pending_runs


def test_tuning_reports_progress_stores_hyperparameters_and_enqueues_refit(network, monkeypatch):
    monkeypatch.setattr(tuning, "DEFAULT_TRIAL_COUNT", 0)  # tests/analytics covers the search
    network.settings = {"buoys": {"cleaning": "paper", "nets": {"air_temperature": {"epochs": 1}}}}
    network.save()
    noise = np.random.default_rng(0).normal(0, 0.1, 600)
    import_series(
        network, (np.sin(np.arange(600) / 9) + noise).round(2), variable="air_temperature"
    )
    runs.finish_run(runs.find_pending_run(network))
    run = configuration.request_tuning(None, network)
    planner.plan_runs()
    jobs.process_next_job([JobKind.TUNE], tune.run_tuning_job)

    run.refresh_from_db()
    network.refresh_from_db()
    assert (run.state, run.error, run.stage) == ("done", "", "Tuning air temperature")
    buoys = network.settings["buoys"]
    assert (buoys["cleaning"], buoys["nets"]["air_temperature"]["heads"]) == ("paper", 2)
    assert runs.find_pending_run(network).task == "check"


def test_refit_receives_previous_model(network, monkeypatch):
    fit_model = pipeline.fit_model
    previous_models = []

    def record_and_fit(*args, previous, **kwargs):
        previous_models.append(previous)
        return fit_model(*args, previous=previous, **kwargs)

    monkeypatch.setattr(pipeline, "fit_model", record_and_fit)
    series = import_series(network, [1, 2, 3])
    for _ in range(2):
        configuration.request_recheck(None, network, refit=True)
        process_pending_runs()
    assert [model and model.keys for model in previous_models] == [None, {series.key}]
