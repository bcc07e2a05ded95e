"""Fit jobs and the loading of models. Only workers import this module: it loads the analytics."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from django.db.models import Max
from django.utils import timezone

from analytics import partitioned_pipeline, pipeline
from analytics.core.series import Series as AnalyticsSeries
from analytics.evaluation import model_comparison
from analytics.family import FamilyName, get_family_name
from analytics.model import NetworkModel
from stations.models import FittedModel, Group, Link, RunTask, Series, Summary
from stations.services import locks
from stations.services.processing import loading
from stations.services.review import wave_events
from stations.services.scheduling import runs
from stations.services.scheduling.job_builder import JobBuilder
from stations.services.scheduling.jobs import JobClaim
from stations.services.scheduling.series_extents import (
    MAX_PARTITION_ROWS,
    ONE_DAY,
    SeriesExtents,
    select_latest_end,
)
from stations.storage import column_ops
from stations.storage.time_ranges import TimeRange

MAX_CACHED_MODELS = 4  # per worker process
# The margins of a model of yearly values would overflow `datetime`.
_MAX_MARGIN = timedelta(days=300 * 365)


def load_model(fitted: FittedModel) -> NetworkModel:
    """Deserialise `fitted`, or return it from the cache. Raises ValueError if it is corrupt."""
    return _load_cached_model(fitted.pk, fitted.created)


def run_fit_job(claim: JobClaim) -> None:
    """Fit and install a model for the claimed group, and enqueue the assessment of its record.

    A scheduled refit holds out the newest values, and is installed only if it is no worse on them
    than the current model.
    """
    group = claim.group
    network = claim.run.network
    progress = runs.make_progress_recorder(claim.run)
    members = loading.list_group_series(group)
    history = loading.load_training_sample(members, progress)
    has_same_config = group.model and group.model.config_hash == group.config_hash
    previous_model = _try_load_model(group.model) if has_same_config else None

    holdout_start = None
    is_scheduled = all(job.run.task == RunTask.REFIT for job in claim.jobs)
    if previous_model and group.model and is_scheduled:
        training_end = column_ops.to_datetime64(group.model.training_end or group.model.created)
        holdout_start = model_comparison.find_holdout_start(history, training_end)
        if holdout_start is None:
            _keep_current_model(claim, members, model_comparison.INSUFFICIENT_DATA_MESSAGE)
            return
    before_holdout = (series.select_time_range(None, holdout_start) for series in history)
    training_series = [series for series in before_holdout if len(series.times)]
    target_keys = partitioned_pipeline.select_target_keys(
        history, [series.key for series in members if series.pk in group.target_series_ids]
    )
    model = pipeline.fit_model(
        training_series,
        network.effective_settings,
        progress,
        include_live=True,
        previous=previous_model,
        wave_labels=wave_events.load_wave_labels(network),
        base_model=_try_load_model(group.base_group.model) if group.base_group else None,
        targets=target_keys,
    )
    message = ""
    if previous_model and holdout_start is not None:
        progress("Testing the new model against the old", 0, 1)
        comparison = model_comparison.compare_models(previous_model, model, history, holdout_start)
        message = comparison.message
        if not comparison.is_accepted:
            _keep_current_model(claim, members, message)
            return

    fitted = _build_fitted_model(model, training_series, members)
    fitted.network = network
    fitted.config_hash = group.config_hash
    with locks.lock_network(network):
        _install_model(claim, fitted, _build_links(members, model))
        for text in filter(None, [message, *model.review_messages]):
            claim.append_message(_prefix_group_label(claim, members, text))
        claim.complete_jobs(model=fitted, refitted=True)


def replace_corrupt_model(claim: JobClaim, error: ValueError) -> None:
    """Detach the group's model, enqueue a fit, and postpone the claimed jobs until it is done."""
    with locks.lock_network(claim.run.network):
        group = claim.group
        if Group.objects.filter(pk=group.pk, model=group.model).update(model=None):
            claim.append_message(
                f"Refitted, because {group.model} of the model did not load ({error})."
            )
            builder = JobBuilder(claim.run, SeriesExtents.from_groups([group]))
            builder.add_fit_job(group)
            builder.append_to_run()
        claim.postpone_jobs()


@lru_cache(MAX_CACHED_MODELS)
def _load_cached_model(pk: int, created: datetime) -> NetworkModel:
    """Load a model. `created` is in the cache key because ids are reused after a restore."""
    return NetworkModel.from_bytes(bytes(FittedModel.objects.only("data").get(pk=pk).data))


def _try_load_model(fitted: FittedModel | None) -> NetworkModel | None:
    """Load `fitted`, or return None if it is missing or corrupt."""
    try:
        return load_model(fitted) if fitted else None
    except ValueError:
        return None


def _keep_current_model(claim: JobClaim, members: list[Series], reason: str) -> None:
    """Complete the fit jobs without installing a model."""
    with locks.lock_network(claim.run.network):
        claim.append_message(_prefix_group_label(claim, members, reason))
        claim.complete_jobs(model=claim.group.model)


def _prefix_group_label(claim: JobClaim, members: list[Series], message: str) -> str:
    """Prefix `message` with the group's stations if the network has several groups."""
    if claim.run.network.groups.count() == 1:
        return message
    first_station, *other_stations = dict.fromkeys(
        series.station for series in members if series.pk in claim.group.target_series_ids
    )
    suffix = f" and {len(other_stations)} more" if other_stations else ""
    return f"{first_station.label}{suffix}: {message}"


def _build_fitted_model(
    model: NetworkModel, training_series: Sequence[AnalyticsSeries], members: list[Series]
) -> FittedModel:
    """Serialise `model`, with the metadata that scheduling needs without loading it."""
    steps = [loading.estimate_recent_step(series.times) for series in training_series] or [ONE_DAY]
    context_margin, warm_up = (
        min(duration.astype("m8[us]").item(), _MAX_MARGIN)
        for duration in (model.context_margin, model.warm_up)
    )
    rows_per_day = sum(ONE_DAY / step for step in steps)
    partition_length = max(MAX_PARTITION_ROWS / rows_per_day * ONE_DAY, 2 * context_margin, ONE_DAY)
    # A cell's gaps depend on all times of its grid, so partitioning would change the results.
    has_grid = any(get_family_name(series.key) == FamilyName.CURRENTS for series in training_series)
    ends = [TimeRange.from_times(series.times).end for series in training_series]
    return FittedModel(
        data=model.to_bytes(),
        counts={str(series.pk): series.count for series in members},
        notes=model.diagnostics,
        training_end=select_latest_end(ends),
        step=sorted(steps)[len(steps) // 2],
        context_margin=context_margin,
        warm_up=warm_up,
        partition_length=None if has_grid else partition_length,
    )


def _install_model(claim: JobClaim, fitted: FittedModel, links: list[Link]) -> None:
    """Save `fitted` as the group's model, and add jobs that assess the whole record with it."""
    network_models = fitted.network.fitted_models
    fitted.version = network_models.aggregate(last=Max("version", default=0))["last"] + 1
    fitted.save()
    group = Group.objects.get(pk=claim.group.pk)
    replaced_model_id = group.model_id
    group.model = fitted
    group.save(update_fields=["model"])
    if replaced_model_id and not Group.objects.filter(model=replaced_model_id).exists():
        network_models.filter(pk=replaced_model_id).update(data=b"")
    Link.objects.filter(target__in=group.target_series_ids).delete()
    Link.objects.bulk_create(
        [link for link in links if link.target_id in group.target_series_ids], batch_size=2000
    )
    Summary.objects.filter(series__in=group.target_series_ids).update(normal_ranges={})

    extents = SeriesExtents.from_groups([group])
    builder = JobBuilder(claim.run, extents)
    live_start = extents.get_exclusive_end(group) or timezone.now()
    if group.live_start and not extents.has_bulk_backlog(group):
        live_start = min(group.live_start, live_start)
    builder.set_live_start(group, live_start)
    builder.add_delayed_jobs(group)
    # The record may have grown during the fit.
    if fitted.config_hash == group.config_hash and extents.needs_refit(group, fitted):
        builder.add_fit_job(group)
    builder.append_to_run()


def _build_links(members: list[Series], model: NetworkModel) -> list[Link]:
    series_by_key = {series.key: series for series in members}
    return [
        Link(
            target=series_by_key[link.target],
            source=series_by_key[link.source],
            season=link.season,
            weight=link.weight,
            correlation=link.correlation,
            lag_seconds=link.lag_seconds,
            distance_km=link.distance_km,
            height_m=link.height_m,
        )
        for link in model.links
        if not (link.target.channel or link.source.channel)  # a chain's depths are one series
    ]
