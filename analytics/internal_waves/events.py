"""Internal-wave events: their types, and their extraction from per-step detections."""

from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.internal_waves import isotherms
from analytics.internal_waves.classifier import WINDOW_STEPS, InternalWaveClassifier
from analytics.internal_waves.profiles import MIN_DEPTH_COUNT, ChainProfiles

MIN_DETECTION_PROBABILITY = 0.95  # the paper's threshold P for reporting a wave
MIN_CONTINUATION_PROBABILITY = 0.5  # a reported wave extends over the steps above this


class InternalWave(NamedTuple):
    """One detected wave, or packet of waves."""

    start: np.datetime64
    end: np.datetime64
    detected_at: np.datetime64  # the first time at which the values up to then triggered detection
    amplitude: float  # m; the largest isotherm displacement
    probability: float


class WaveLabel(NamedTuple):
    """A period labelled as a wave or as none, by a reviewer or from the isotherms."""

    start: np.datetime64
    end: np.datetime64
    is_wave: bool


def detect_waves_by_classifier(
    classifier: InternalWaveClassifier,
    chain: ChainProfiles,
    min_probability: float = MIN_DETECTION_PROBABILITY,
) -> list[InternalWave]:
    """Return the waves whose probability reaches `min_probability` at some step."""
    probabilities = classifier.predict_step_probabilities(chain)
    return _build_waves(
        chain,
        is_candidate=probabilities >= min(MIN_CONTINUATION_PROBABILITY, min_probability),
        is_detected=probabilities >= min_probability,
        probabilities=probabilities,
    )


def detect_waves_by_threshold(chain: ChainProfiles, min_range_degc: float) -> list[InternalWave]:
    """Apply the paper's baseline: some depth's range over 30 steps reaches `min_range_degc`."""
    rows = np.arange(len(chain.times))
    minima = maxima = chain.temperatures
    for lag in range(1, WINDOW_STEPS):
        lagged = chain.temperatures[np.maximum(rows - lag, chain.segment_starts)]
        minima = np.minimum(minima, lagged)
        maxima = np.maximum(maxima, lagged)
    exceeds_range = (maxima - minima).max(axis=1) >= min_range_degc
    return _build_waves(
        chain,
        is_candidate=exceeds_range,
        is_detected=exceeds_range,
        probabilities=exceeds_range.astype(float),
    )


def _build_waves(
    chain: ChainProfiles, is_candidate: Mask, is_detected: Mask, probabilities: Floats
) -> list[InternalWave]:
    """Return a wave for each packet of candidate steps that contains a detection."""
    is_detected = is_detected & ((~chain.is_imputed).sum(axis=1) >= MIN_DEPTH_COUNT)
    packets = [
        (start, stop)
        for start, stop in isotherms.find_wave_packets(is_candidate, chain)
        if is_detected[start:stop].any()
    ]
    if not packets:
        return []
    displacement = np.abs(isotherms.compute_median_displacement(chain))
    waves = []
    previous_stop = 0
    for start, stop in packets:
        detection_row = start + is_detected[start:stop].argmax()
        # Extend the start back to the wave's edge. The displacement lags by one step, so the first
        # row below the threshold is included.
        edge_threshold = isotherms.WAVE_EDGE_FRACTION * displacement[start:stop].max()
        min_start = max(
            start - isotherms.MAX_PACKET_GAP_STEPS // 2, chain.segment_starts[start], previous_stop
        )
        while start > min_start and displacement[start] >= edge_threshold:
            start -= 1
        waves.append(
            InternalWave(
                start=chain.times[start],
                end=chain.times[stop - 1],
                detected_at=chain.times[detection_row],
                amplitude=round(isotherms.compute_wave_amplitude(chain, start, stop), 2),
                probability=round(float(probabilities[start:stop].max()), 4),
            )
        )
        previous_stop = stop
    return waves
