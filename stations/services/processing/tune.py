"""Hyperparameter tuning for weather series. Only workers import this module: it loads torch."""

from analytics.continuous.training import tuning
from analytics.core.variables import is_tunable_variable
from stations.services import configuration, locks
from stations.services.processing import loading
from stations.services.scheduling import runs
from stations.services.scheduling.jobs import JobClaim


def run_tuning_job(claim: JobClaim) -> None:
    """Store the best hyperparameters in the setting `buoys.nets`, which enqueues a refit."""
    network = claim.run.network
    progress = runs.make_progress_recorder(claim.run)
    weather_series = [
        series
        for series in configuration.list_network_series(network)
        if not series.is_multichannel and is_tunable_variable(series.variable)
    ]
    history = loading.load_training_sample(weather_series, progress)
    tuned_settings = tuning.tune_hyperparameters(
        history, network.effective_settings, progress, tuning.DEFAULT_TRIAL_COUNT
    )
    with locks.lock_network(network):
        network.refresh_from_db()  # the other settings may have changed meanwhile
        hyperparameters = tuned_settings.buoys.model_dump(mode="json", by_alias=True)["nets"]
        network.settings |= {"buoys": network.settings.get("buoys", {}) | {"nets": hyperparameters}}
        configuration.save_network(None, network)
        claim.complete_jobs()
