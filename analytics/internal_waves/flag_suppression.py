"""Selection of the values that an internal wave explains, and that must not be flagged."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from analytics.core.arrays import Floats, Mask
from analytics.internal_waves.classifier import InternalWaveClassifier
from analytics.internal_waves.events import MIN_CONTINUATION_PROBABILITY
from analytics.internal_waves.isotherms import MAX_PACKET_GAP_STEPS
from analytics.internal_waves.profiles import WATER_TEMPERATURE, ChainProfiles
from analytics.numerics import rolling

_CORRELATION_HALF_WINDOW_STEPS = 12
_MIN_CORRELATION = 0.4  # between the temperature changes at adjacent depths
_MAX_SENSORS_PER_STEP = 2  # that water can move past vertically


def find_wave_affected_rows(
    classifier: InternalWaveClassifier, chain: ChainProfiles, is_live: bool
) -> Mask:
    """Return the mask (steps, depths) of the values that meet three conditions.

    1. A probable wave is within MAX_PACKET_GAP_STEPS.
    2. The changes correlate with those at an adjacent depth. A noisy sensor fails this.
    3. The value is within the range of the nearby sensors one step earlier. A corrupt logger record
       fails this.
    """
    is_probable = classifier.predict_step_probabilities(chain) >= MIN_CONTINUATION_PROBABILITY
    is_near_wave = rolling.dilate_mask(
        is_probable, MAX_PACKET_GAP_STEPS, 0 if is_live else MAX_PACKET_GAP_STEPS
    )

    temperatures = chain.temperatures
    previous = temperatures[np.maximum(np.arange(len(temperatures)) - 1, chain.segment_starts)]
    steps_after = 0 if is_live else _CORRELATION_HALF_WINDOW_STEPS
    is_pair_correlated = np.array(
        [
            _compute_rolling_correlation(upper, lower, steps_after) >= _MIN_CORRELATION
            for upper, lower in pairwise((temperatures - previous).T)
        ]
    )
    is_correlated_above = np.pad(is_pair_correlated, [(1, 0), (0, 0)])
    is_correlated_below = np.pad(is_pair_correlated, [(0, 1), (0, 0)])

    sensor_count = 2 * _MAX_SENSORS_PER_STEP + 1
    tolerance = WATER_TEMPERATURE.tolerance.absolute
    lower_bound = minimum_filter1d(previous, sensor_count, axis=1) - tolerance
    upper_bound = maximum_filter1d(previous, sensor_count, axis=1) + tolerance
    is_in_range = (temperatures >= lower_bound) & (temperatures <= upper_bound)
    return is_near_wave[:, None] & (is_correlated_above | is_correlated_below).T & is_in_range


def _compute_rolling_correlation(first: Floats, second: Floats, steps_after: int) -> Floats:
    """Return the uncentred correlation in a window around each step."""
    covariance, first_variance, second_variance = (
        rolling.compute_rolling_mean(product, _CORRELATION_HALF_WINDOW_STEPS, steps_after)
        for product in (first * second, first**2, second**2)
    )
    return covariance / np.sqrt((first_variance + 1e-6) * (second_variance + 1e-6))
