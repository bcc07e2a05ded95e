"""Simulated local events that are real, which the fault classifier must learn not to flag.

Cleaning a training record also removes its most variable valid rows. Without these events in their
place, each training round would be more likely than the last to flag a flash flood as a fault.
"""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from analytics.core.arrays import Floats
from analytics.simulation.faults.distributions import sample_fault_size, sample_log_uniform

_KNOT_SPACING_ROWS = 100


def generate_natural_events(
    row_count: int,
    change_scale: float,
    value_range: float,
    rng: Generator,
    spacing: float,
    allows_steps: bool,
) -> Floats:
    """Return the signal to add to each row, with events on average `spacing` rows apart.

    An event can rise far beyond the series' typical `value_range`, but falls by at most half of it.
    Fronts are generated only if `allows_steps`.
    """
    signal = np.zeros(row_count)
    for start in rng.integers(0, row_count, rng.poisson(row_count / spacing)):
        if allows_steps and rng.random() < 0.4:
            waveform = _generate_front(rng)
        elif rng.random() < 0.7:
            waveform = _generate_pulse(rng)
        else:
            waveform = _generate_oscillation(rng)
        waveform = waveform[: row_count - start]
        max_size = 0.5 * value_range / np.maximum(-waveform.min(), 1e-9)
        size = min(abs(sample_fault_size(change_scale, rng)), max_size)
        signal[start : start + len(waveform)] += waveform * size
    return signal


def perturb_estimate(estimate: Floats, relative_error: float, rng: Generator) -> Floats:
    """Add slowly varying gain and timing errors to `estimate`.

    This simulates floods whose travel time and attenuation differ from those in the history.
    `relative_error` is the typical error as a fraction of each change.
    """
    rows = np.arange(len(estimate))
    knots = np.arange(0, len(estimate) + _KNOT_SPACING_ROWS, _KNOT_SPACING_ROWS)
    gain = np.interp(rows, knots, rng.normal(size=len(knots)))
    delay = np.interp(rows, knots, rng.normal(size=len(knots)))
    changes = gaussian_filter1d(np.diff(estimate, prepend=estimate[:1]), 3)
    return estimate + relative_error * (np.cumsum(gain * changes) + 4 * delay * changes)


def _generate_pulse(rng: Generator) -> Floats:
    """Generate a flash flood, surge or salt plume: 1 to 3 peaks that rise faster than they fall."""
    rise_rows = sample_log_uniform(rng, 1.5, 12)
    fall_rows = rise_rows * sample_log_uniform(rng, 0.8, 6)
    time = np.arange(int(8 * (rise_rows + fall_rows)) + 10.0)
    waveform = np.zeros(len(time))
    for peak in range(rng.integers(1, 4)):
        onset = rng.uniform(0, 1 + 2 * rise_rows * peak + peak * fall_rows)
        elapsed = (time - onset).clip(0)
        rising_limb = -np.expm1(-((elapsed / rise_rows) ** 2))
        waveform += sample_log_uniform(rng, 0.5, 2) * rising_limb * np.exp(-elapsed / fall_rows)
    if rng.random() < 0.5:  # a plume is poorly mixed, so its noise is proportional to its height
        eddies = _generate_smooth_noise(len(time), rng, min_sigma=0.4, max_sigma=2)
        gain = sample_log_uniform(rng, 1, 15)
        waveform *= gain * np.exp(sample_log_uniform(rng, 0.04, 0.3) * eddies / eddies.std())
    sign = rng.choice([1, -1], p=[0.7, 0.3])
    taper = np.linspace(6, 0, len(time)).clip(max=1)
    return 1.5 * waveform * sign * taper


def _generate_front(rng: Generator) -> Floats:
    """Generate a passing mass of water or air. Unlike a fault's, its edges are continuous."""
    length = sample_log_uniform(rng, 8, 200)
    edge_widths = sample_log_uniform(rng, 0.35, 2), sample_log_uniform(rng, 0.5, 8)
    leading_width, trailing_width = rng.permutation(edge_widths)
    time = np.arange(length + 6 * (leading_width + trailing_width))
    time = time - 6 * leading_width + rng.random()
    envelope = expit(time / leading_width) * expit((length - time) / trailing_width)
    eddies = _generate_smooth_noise(len(time), rng, min_sigma=0.7, max_sigma=6)
    amplitude = sample_log_uniform(rng, 1, 4) * rng.choice([1, -1])
    modulation = 1 + sample_log_uniform(rng, 0.03, 0.2) * eddies / eddies.std()
    return np.asarray(amplitude * envelope * modulation)


def _generate_oscillation(rng: Generator) -> Floats:
    """Generate seiches, gusts or gate operations: large but autocorrelated fluctuations."""
    row_count = int(sample_log_uniform(rng, 15, 150))
    noise = _generate_smooth_noise(row_count, rng, min_sigma=0.9, max_sigma=3)
    return 0.5 * noise / noise.std() * np.hanning(row_count)


def _generate_smooth_noise(
    row_count: int, rng: Generator, min_sigma: float, max_sigma: float
) -> Floats:
    """Smooth white noise with a Gaussian filter of a random width, in rows."""
    white_noise = rng.standard_normal(row_count)
    return gaussian_filter1d(white_noise, sample_log_uniform(rng, min_sigma, max_sigma))
