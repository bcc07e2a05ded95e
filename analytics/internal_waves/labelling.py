"""Automatic training labels for internal waves, from the amplitude and slope of the isotherms.

`displacement` is the result of `compute_median_displacement`: one value per step, in m.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from analytics.core.arrays import Floats
from analytics.internal_waves.events import WaveLabel
from analytics.internal_waves.isotherms import WAVE_EDGE_FRACTION, find_wave_packets
from analytics.internal_waves.profiles import ChainProfiles

_MAX_RISE_STEPS = 10  # a wave reaches its amplitude within this; a tide or seiche is slower
_MIN_AMPLITUDE_TO_BACKGROUND_RATIO = 3.5
_MIN_AMPLITUDE_TO_LENGTH_RATIO = 0.012  # of the chain; a lower bound for very calm water


def estimate_min_amplitude(chain: ChainProfiles, displacement: Floats) -> float:
    """Return the smallest amplitude, in m, that counts as a wave against the background motion."""
    ranges = _compute_rolling_range(displacement)
    median_range = np.median(ranges[ranges > 0]) if ranges.any() else 0
    return float(
        max(
            _MIN_AMPLITUDE_TO_BACKGROUND_RATIO * median_range,
            _MIN_AMPLITUDE_TO_LENGTH_RATIO * np.ptp(chain.depths),
        )
    )


def build_wave_labels(
    chain: ChainProfiles, displacement: Floats, min_amplitude: float
) -> list[WaveLabel]:
    """Label the periods in which the isotherms move by `min_amplitude` within ten steps."""
    labels = []
    is_wave = _compute_rolling_range(displacement) >= min_amplitude
    for start, stop in find_wave_packets(is_wave, chain):
        magnitudes = np.abs(displacement[start:stop])
        rows = start + np.flatnonzero(magnitudes >= WAVE_EDGE_FRACTION * magnitudes.max())
        # The median filter delays the displacement by one step.
        first_row, last_row = np.maximum(rows[[0, -1]] - 1, chain.segment_starts[start])
        labels.append(WaveLabel(chain.times[first_row], chain.times[last_row], is_wave=True))
    return labels


def _compute_rolling_range(displacement: Floats) -> Floats:
    window_size = _MAX_RISE_STEPS + 1
    return maximum_filter1d(displacement, window_size) - minimum_filter1d(displacement, window_size)
