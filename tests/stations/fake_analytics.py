"""A fast fake of the analytics pipeline, for tests of how jobs are partitioned and stored.

A value is a spike if it is far above the values of all stations at nearby times. So a result
depends on earlier values, on neighbours and, in delayed mode, on later values.
"""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from analytics import pipeline
from analytics.core.arrays import TIME_DTYPE
from analytics.core.assessment import FaultKind
from analytics.core.timeline import MAX_GAP_STEPS
from stations.models import AssessmentChunk, Episode, Series, Summary
from stations.services.processing import fit, summaries
from stations.services.publication import published_series
from tests.stations.helpers import HOUR, START, build_fake_assessment

HALF_WINDOW = 3 * HOUR


@dataclass
class FakeModel:
    """The attributes of `NetworkModel` that the services read."""

    context_margin: np.timedelta64 = (MAX_GAP_STEPS + 100) * HOUR
    warm_up: np.timedelta64 = 24 * HOUR
    diagnostics: list = field(default_factory=list)
    review_messages: list = field(default_factory=list)
    links: list = field(default_factory=list)

    def to_bytes(self):
        return b"model"


class PipelineCall(NamedTuple):
    """A recorded call of the fake pipeline, with the extent of its input."""

    kind: str  # "fit", "delayed" or "live"
    stations: str  # the one-letter station codes, concatenated
    first_hour: int | None
    last_hour: int | None


def install_fake_pipeline(monkeypatch, **model_fields):
    """Replace fitting and assessment with fakes, and return the list that records their calls."""
    calls = []

    def record_call(kind, window):
        times = np.concatenate([np.empty(0, TIME_DTYPE), *(series.times for series in window)])
        hours = ((times - START) // HOUR).tolist()
        stations = "".join(series.key.station for series in window)
        calls.append(
            PipelineCall(kind, stations, min(hours, default=None), max(hours, default=None))
        )

    def fit_model(history, *args, **kwargs):
        record_call("fit", history)
        return FakeModel(**model_fields)

    def assess_window(model, window, targets, progress=None):
        record_call("delayed", window)
        return _assess_targets(window, targets, live_start=None)

    def assess_live_window(model, window, start, targets):
        record_call("live", window)
        return _assess_targets(window, targets, live_start=start)

    for function in (fit_model, assess_window, assess_live_window):
        monkeypatch.setattr(pipeline, function.__name__, function)
    monkeypatch.setattr(fit, "load_model", lambda fitted: FakeModel(**model_fields))
    return calls


def _assess_targets(window, targets, live_start):
    return {
        series.key: _assess_series(series, window, live_start)
        for series in window
        if series.key in targets
    }


def _assess_series(series, window, live_start):
    """Flag values far above the local mean. With `live_start`, return only the rows from it on."""
    rows = SimpleNamespace(times=series.times, value=series.values, channel=np.zeros(1))
    times = build_fake_assessment(rows, suggestion=0, spike_threshold=0).times  # with gap rows
    local_mean = _compute_local_mean(window, times, is_live=live_start is not None)
    assessment = build_fake_assessment(rows, local_mean, spike_threshold=40 + 2 * local_mean)
    if live_start is None:
        return assessment
    episodes = [
        replace(episode, start=max(episode.start, live_start + (episode.start - live_start) % HOUR))
        for episode in assessment.episodes
        if episode.end >= live_start
    ]
    gaps_first = sorted(episodes, key=lambda episode: episode.kind != FaultKind.GAP)
    return replace(assessment.select_rows(times >= live_start), episodes=gaps_first)


def _compute_local_mean(window, times, is_live):
    """Return the mean of all series within `HALF_WINDOW` of `times`, causally if `is_live`."""
    total, count = np.zeros((2, len(times)))
    window_ends = times if is_live else times + HALF_WINDOW
    for series in window:
        starts = series.times.searchsorted(times - HALF_WINDOW)
        stops = series.times.searchsorted(window_ends, "right")
        # Integers keep the sums exact, so that they do not depend on where the window starts.
        cumulative_total = np.r_[0, np.nancumsum(series.values.clip(0, 10).round())]
        cumulative_count = np.r_[0, np.cumsum(np.isfinite(series.values))]
        total += cumulative_total[stops] - cumulative_total[starts]
        count += cumulative_count[stops] - cumulative_count[starts]
    return total / np.maximum(count, 1)


def snapshot_check_results(network):
    """Return all stored results by series key, independent of ids and chunk boundaries."""
    snapshot = {}
    for series in Series.objects.filter(station__network=network):
        chunk_ranges = AssessmentChunk.objects.filter(series=series).values_list("start", "end")
        bounds = [time for chunk_range in sorted(chunk_ranges) for time in chunk_range]
        assert bounds == sorted(bounds), "chunks overlap"
        rows = published_series.read_assessed_rows(series)
        summary = Summary.objects.get(series=series)
        level_counts = summaries.read_level_counts(summary)
        episodes = series.episodes.filter_undecided().order_by("start", "kind")
        snapshot[series.key] = {
            "rows": {name: column.astype(str).tolist() for name, column in rows.items()},
            "level_counts": {name: column.tolist() for name, column in level_counts.items()},
            "last_value_time": summary.last_value,
            "episodes": [_describe_episode(episode) for episode in episodes],
        }
    return snapshot


def _describe_episode(episode):
    fields = ("start", "end", "kind", "count", "live", "peak", "reason")
    incident_members = Episode.objects.filter_undecided().filter(incident=episode.incident_id or 0)
    return {name: getattr(episode, name) for name in fields} | {
        "incident_members": sorted(incident_members.values_list("series", "start"))
    }


def clear_check_results(network):
    """Remove the stored results, so that the next check has only the models and `live_start`."""
    AssessmentChunk.objects.filter(series__station__network=network).delete()
    Summary.objects.filter(series__station__network=network).update(
        levels=b"", live_levels=None, last_value=None
    )
    Episode.objects.filter(series__station__network=network).filter_undecided().update(
        cleared=True, incident=None
    )
