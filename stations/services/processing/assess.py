"""Live and delayed assessment jobs. Only workers import this module: it loads the analytics."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from threading import Event

from django.db.models import Q
from django.utils import timezone

from analytics import partitioned_pipeline, pipeline
from analytics.core.assessment import Assessment
from analytics.core.channels import ANCILLARY_VARIABLES
from analytics.core.series import Key
from analytics.core.series import Series as AnalyticsSeries
from analytics.internal_waves.detector import detect_internal_waves
from analytics.model import NetworkModel
from stations.models import CheckRequest, Group, JobKind, Series, SeriesLayout, Summary
from stations.models.run import IS_SCHEDULED_FIT
from stations.services import configuration, locks
from stations.services.alerts import stale_series
from stations.services.errors import InvalidRequestError
from stations.services.processing import fit, loading
from stations.services.processing.episode_builder import is_outage
from stations.services.processing.results import NetworkSnapshot, ResultWriter, SeriesResult
from stations.services.publication.replay import PublishedSeries
from stations.services.review import wave_events
from stations.services.scheduling import runs
from stations.services.scheduling.job_builder import JobBuilder
from stations.services.scheduling.job_range import JobRange
from stations.services.scheduling.jobs import JobClaim
from stations.services.scheduling.series_extents import SeriesExtents
from stations.services.visits import discrepancies
from stations.storage import column_ops
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

# Both are fractions of the model's context margin.
EXTRA_MARGIN_FRACTION = 1 / 16  # assessed beyond a job's range, to complete episodes at its ends
_EPISODE_END_FRACTION = 1 / 64  # a fault has certainly ended after so long without a flag
_MARGIN_GROWTH_FACTOR = 4

_warm_up_started = Event()


@dataclass(frozen=True)
class AssessedWindow:
    """The values that a job has read, in both representations, and their assessments."""

    published_by_series: dict[Series, PublishedSeries]
    window: list[AnalyticsSeries]
    assessments: dict[Key, Assessment]


def run_assessment_job(claim: JobClaim) -> None:
    """Assess the claimed range without a lock, then store the results under the network's lock."""
    group = claim.group
    network = claim.run.network
    is_live = claim.kind == JobKind.LIVE
    if not (group.model and group.live_start):
        raise InvalidRequestError("The group has no fitted model.")
    try:
        model = fit.load_model(group.model)
    except ValueError as error:
        fit.replace_corrupt_model(claim, error)
        return
    if not is_live and _replace_obsolete_jobs(claim, group.live_start):
        return

    if is_live:
        time_range = TimeRange(group.live_start)
    else:
        time_range = claim.time_range.intersect_range(TimeRange(end=group.live_start))
    job_range = JobRange(time_range, group.live_start)
    members = loading.list_group_series(group)
    targets = [series for series in members if series.pk in group.target_series_ids]
    snapshot = NetworkSnapshot.from_network(network, targets)
    if is_live:
        assessed = _assess_live(group, model, members, group.live_start)
    else:
        assessed = _assess_delayed(claim, model, members, job_range)
    results = _build_results(targets, assessed, snapshot, job_range)
    writer = ResultWriter(results, snapshot, job_range)
    writer.prepare_updates()
    thermistor_chains = [
        series
        for series in targets
        if series.layout == SeriesLayout.DEPTHS and series.variable == "water_temperature"
    ]
    waves = (
        detect_internal_waves(model.wave_classifiers, assessed.window) if thermistor_chains else {}
    )

    with locks.lock_network(network):
        if _has_group_changed(group, is_live):
            claim.postpone_jobs()
            return
        writer.save_results(is_up_to_date=not _has_other_pending_work(claim))
        for chain in thermistor_chains:
            wave_events.sync_wave_events(chain, waves.get(chain.station.code, []), job_range)
        stale_series.clear_stale_episodes(targets)
        discrepancies.sync_discrepancies(
            dict.fromkeys(group.target_series_ids, time_range.start_or_none)
        )
        network.groups.filter(pk=group.pk).update(results_updated_at=timezone.now())
        claim.complete_jobs(model=group.model)


def warm_up_worker() -> None:
    """Run and discard one live assessment per process, because the first takes seconds longer."""
    fitted_groups = Group.objects.exclude(model=None).select_related("model").defer("model__data")
    if _warm_up_started.is_set() or not (group := fitted_groups.last()):
        return
    _warm_up_started.set()
    runs.notify_worker(live=True)  # so that the worker's other process warms up too
    if group.model and group.live_start:
        with suppress(ValueError):  # a real job will replace a corrupt model
            model = fit.load_model(group.model)
            last_delayed_time = TimeRange(end=group.live_start).last
            _assess_live(group, model, loading.list_group_series(group), last_delayed_time)


def _replace_obsolete_jobs(claim: JobClaim, live_start: datetime) -> bool:
    """Complete delayed jobs whose range is no longer one partition, and return whether it did.

    If the record has grown, smaller jobs replace them. If a withdrawal has moved `live_start`
    before their range, nothing does.
    """
    extents = SeriesExtents.from_groups([claim.group])
    has_delayed_range = claim.time_range.start < live_start
    if has_delayed_range and len(extents.partition_range(claim.group, claim.time_range)) == 1:
        return False
    with locks.lock_network(claim.run.network):
        if has_delayed_range:
            builder = JobBuilder(claim.run, extents)
            builder.add_delayed_jobs(claim.group, claim.time_range)
            builder.append_to_run()
        claim.complete_jobs()
    return True


def _assess_live(
    group: Group, model: NetworkModel, members: list[Series], live_start: datetime
) -> AssessedWindow:
    """Assess all rows from `live_start` on, so that no result depends on the order of arrival."""
    assert group.model
    selection = SeriesSelection(live_start).add_margin(group.model.warm_up)
    published_by_series = loading.load_window(members, selection)
    window = loading.to_analytics_window(published_by_series)
    start = column_ops.to_datetime64(live_start)
    live_keys = [
        series.key
        for series, published in published_by_series.items()
        if series.pk in group.target_series_ids and (published.times[-1:] >= start).any()
    ]
    assessments = {}
    if live_keys:
        target_keys = partitioned_pipeline.select_target_keys(window, live_keys)
        assessments = pipeline.assess_live_window(model, window, start, target_keys)
    return AssessedWindow(published_by_series, window, assessments)


def _assess_delayed(
    claim: JobClaim, model: NetworkModel, members: list[Series], job_range: JobRange
) -> AssessedWindow:
    """Assess `job_range` with growing margins until no episode that overlaps it is truncated."""
    group = claim.group
    assert group.live_start
    progress = runs.make_progress_recorder(claim.run)
    context_margin = claim.model.context_margin
    last_delayed_time = TimeRange(end=group.live_start).last
    targets = [series for series in members if series.pk in group.target_series_ids]
    time_range = job_range.time_range
    # The range's end is exclusive and a selection's is inclusive, so a row exactly at the end of
    # the margin is read too. `SeriesSelection.from_range` would omit it and change the context.
    job_selection = SeriesSelection(time_range.start_or_none, time_range.end_or_none)
    extra_margin = EXTRA_MARGIN_FRACTION * context_margin
    while True:
        progress("Loading", 0, 1)
        # Results are exact only in `assessed_selection`. The other loaded rows are their context.
        assessed_selection = job_selection.add_margin(extra_margin)
        with_context = assessed_selection.add_margin(context_margin)
        loaded_end = min(with_context.end or last_delayed_time, last_delayed_time)
        loaded_selection = SeriesSelection(with_context.start, loaded_end)
        published_by_series = loading.load_window(members, loaded_selection)
        for series in targets:
            published_by_series[series] = loading.add_gap_boundary_rows(
                series,
                published_by_series[series],
                loaded_selection,
                assessed_selection,
                group.live_start,
            )
        window = loading.to_analytics_window(published_by_series)
        keys = partitioned_pipeline.select_target_keys(window, [series.key for series in targets])
        assessments = pipeline.assess_window(model, window, keys, progress) if keys else {}

        # No episode is truncated on a side where `loaded_selection` includes the record's end.
        has_earlier_rows = loaded_selection.start and any(
            series.start and series.start < loaded_selection.start for series in members
        )
        reliable_selection = SeriesSelection(
            assessed_selection.start if has_earlier_rows else None,
            None if loaded_selection.end == last_delayed_time else assessed_selection.end,
        )
        min_distance = _EPISODE_END_FRACTION * context_margin
        if not _has_truncated_episode(assessments, job_range, reliable_selection, min_distance):
            return AssessedWindow(published_by_series, window, assessments)
        del published_by_series, window, assessments  # free the memory before a larger load
        extra_margin = max(_MARGIN_GROWTH_FACTOR * extra_margin, context_margin)


def _has_truncated_episode(
    assessments: Mapping[Key, Assessment],
    job_range: JobRange,
    reliable_selection: SeriesSelection,
    min_distance: timedelta,
) -> bool:
    """Return whether an episode in `job_range` is near a bound of `reliable_selection`.

    Near means within `min_distance`. Outages are exempt, because the rows at both of their ends
    are loaded.
    """
    for assessment in assessments.values():
        for episode in assessment.episodes:
            start, end = map(column_ops.to_datetime, (episode.start, episode.end))
            is_near_start = (
                reliable_selection.start and start < reliable_selection.start + min_distance
            )
            is_near_end = reliable_selection.end and end > reliable_selection.end - min_distance
            if (
                (is_near_start or is_near_end)
                and job_range.time_range.overlaps_range(TimeRange.from_inclusive(start, end))
                and not is_outage(episode, assessment.times)
            ):
                return True
    return False


def _build_results(
    targets: list[Series], assessed: AssessedWindow, snapshot: NetworkSnapshot, job_range: JobRange
) -> list[SeriesResult]:
    """Group the assessments by series.

    A series without values in `job_range` also gets a result, which deletes its old results there.
    """
    channel_assessments: dict[Key, dict[int, Assessment]] = defaultdict(dict)
    channel_ids = configuration.upsert_channels(snapshot.network, assessed.assessments)
    for key, assessment in assessed.assessments.items():
        channel_id = channel_ids.get((key.station, key.channel), 0)
        channel_assessments[key._replace(channel="")][channel_id] = assessment
    summaries = Summary.objects.filter(series__in=targets)
    normal_ranges = dict(summaries.values_list("series", "normal_ranges"))
    return [
        SeriesResult(
            series,
            assessed.published_by_series[series],
            channel_assessments[series.key],
            snapshot,
            job_range,
            normal_ranges.get(series.pk),
        )
        for series in targets
        if not (series.layout == SeriesLayout.CELLS and series.variable in ANCILLARY_VARIABLES)
    ]


def _has_group_changed(group: Group, is_live: bool) -> bool:
    """Return whether a change to the stored group invalidates the job's results.

    Delayed results up to an older `live_start` remain valid.
    """
    current = Group.objects.get(pk=group.pk)
    return (
        (is_live and current.live_start != group.live_start)
        or current.model_id != group.model_id
        or current.target_series_ids != group.target_series_ids
    )


def _has_other_pending_work(claim: JobClaim) -> bool:
    """Return whether the group has check requests or other jobs, apart from scheduled refits."""
    group = claim.group
    requests = CheckRequest.objects.filter(
        Q(series=None) | Q(series__in=group.target_series_ids), network=group.network_id
    )
    other_jobs = group.jobs.exclude(pk__in=[job.pk for job in claim.jobs]).exclude(IS_SCHEDULED_FIT)
    return other_jobs.exists() or requests.exists()
