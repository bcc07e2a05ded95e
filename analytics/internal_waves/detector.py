"""Fitting and applying the internal-wave classifiers of all chains in a network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from analytics.core.arrays import Times
from analytics.core.assessment import Assessment, FaultKind
from analytics.core.channels import is_depth
from analytics.core.durations import MINUTE
from analytics.core.progress import ProgressCallback
from analytics.core.series import Key, Series
from analytics.internal_waves.classifier import InternalWaveClassifier
from analytics.internal_waves.events import InternalWave, WaveLabel, detect_waves_by_classifier
from analytics.internal_waves.flag_suppression import find_wave_affected_rows
from analytics.internal_waves.profiles import (
    MIN_DEPTH_COUNT,
    ChainProfiles,
    get_depth,
    group_chain_series,
)
from analytics.internal_waves.training import fit_wave_classifier
from analytics.numerics.sampling import create_seeded_rng

MIN_STEP_COUNT = 120
MAX_STEP = 15 * MINUTE
_TRAINING_STAGE = "Training the internal-wave classifier"


def fit_wave_classifiers(
    history: Sequence[Series],
    labels: Mapping[str, Sequence[WaveLabel]] | None,
    progress: ProgressCallback,
) -> tuple[dict[str, InternalWaveClassifier], list[str]]:
    """Return a classifier for each chain by station, and a message for each unsupported chain.

    `labels` holds the reviewers' labels by station.
    """
    classifiers = {}
    diagnostics = []
    for station, chain_series in group_chain_series(history).items():
        chain = ChainProfiles.from_series(chain_series)
        if reason := get_unsupported_reason(chain):
            diagnostics.append(f"{station} has {reason}, so no internal waves are detected.")
            continue
        progress(_TRAINING_STAGE, 0, 1)
        classifiers[station] = fit_wave_classifier(
            chain, (labels or {}).get(station, ()), create_seeded_rng("internal waves")
        )
        progress(_TRAINING_STAGE, 1, 1)
    return classifiers, diagnostics


def detect_internal_waves(
    classifiers: Mapping[str, InternalWaveClassifier], window: Sequence[Series]
) -> dict[str, list[InternalWave]]:
    """Return the waves of each chain that has a classifier, by station and in order of time."""
    waves_by_station = {}
    for station, chain_series in group_chain_series(window).items():
        if classifier := classifiers.get(station):
            chain = _build_profiles(chain_series, classifier)
            waves_by_station[station] = detect_waves_by_classifier(classifier, chain)
    return waves_by_station


def find_wave_affected_times(
    classifiers: Mapping[str, InternalWaveClassifier], window: Sequence[Series], is_live: bool
) -> dict[Key, Times]:
    """Return, by series, the times at which a wave explains apparent noise, spikes or humps."""
    times_by_key = {}
    for station, chain_series in group_chain_series(window).items():
        classifier = classifiers.get(station)
        if not classifier:
            continue
        chain = _build_profiles(chain_series, classifier)
        is_affected = find_wave_affected_rows(classifier, chain, is_live)
        masks_by_depth = dict(zip(classifier.depths, is_affected.T, strict=True))
        for series in chain_series:
            mask = masks_by_depth.get(get_depth(series))
            if mask is None:
                continue
            # A value belongs to the step that ends at or after it. In live mode that step may be
            # incomplete, so the last complete one is used.
            lookup_times = series.times
            if not is_live:
                lookup_times = series.times + classifier.step - np.timedelta64(1, "us")
            step_counts = np.searchsorted(chain.times, lookup_times, "right")
            times_by_key[series.key] = series.times[np.r_[False, mask][step_counts]]
    return times_by_key


def assign_chain_incidents(key: Key, assessment: Assessment) -> Assessment:
    """Give a chain's episodes an incident label that depends only on their start.

    Faults that start together at several depths come from the logger, and so form one incident. So
    do gaps. Other series' assessments are returned unchanged.
    """
    if not is_depth(key):
        return assessment
    episodes = []
    for episode in assessment.episodes:
        category = "gap" if episode.kind == FaultKind.GAP else "fault"
        episodes.append(replace(episode, incident=f"{category} {episode.start}"))
    return replace(assessment, episodes=episodes)


def get_unsupported_reason(chain: ChainProfiles) -> str:
    """Return why no waves can be detected in `chain`, or "" if they can."""
    if len(chain.depths) < MIN_DEPTH_COUNT:
        return f"under {MIN_DEPTH_COUNT} depths with values"
    if len(chain.times) < MIN_STEP_COUNT:
        return f"under {MIN_STEP_COUNT} steps"
    if chain.step > MAX_STEP:
        return f"over {MAX_STEP / MINUTE:g} minutes between values"
    return ""


def _build_profiles(
    chain_series: Sequence[Series], classifier: InternalWaveClassifier
) -> ChainProfiles:
    return ChainProfiles.from_series_at_depths(chain_series, classifier.step, classifier.depths)
