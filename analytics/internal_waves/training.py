"""Training of the internal-wave classifier on a chain's record, with simulated waves and faults."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import Floats, Ints
from analytics.internal_waves.classifier import (
    FEATURE_COUNT,
    HIDDEN_UNITS,
    INPUT_STEPS,
    KERNEL_COUNT,
    KERNEL_WIDTH,
    STRIDE,
    InternalWaveClassifier,
)
from analytics.internal_waves.events import WaveLabel
from analytics.internal_waves.isotherms import MAX_PACKET_GAP_STEPS, compute_median_displacement
from analytics.internal_waves.labelling import build_wave_labels, estimate_min_amplitude
from analytics.internal_waves.profiles import ChainProfiles

# The classification targets. Unlabelled windows are excluded from training.
_NO_WAVE = 0
_WAVE = 1
_UNLABELLED = -1

_MAX_WINDOWS = 12_000  # without a wave, and again as many for simulated waves
_MAX_OVERSAMPLING = 40
_UNLABELLED_STEPS_BEFORE_WAVE = 4
_FAULT_PROBABILITY = 0.25
_WINDOWS_PER_TRAINING_STEP = 12
_MAX_TRAINING_STEPS = 1200
_MINIBATCH_WINDOWS = 256
_LEARNING_RATE = 0.015
_WEIGHT_DECAY = 0.05


def fit_wave_classifier(
    chain: ChainProfiles, reviewer_labels: Sequence[WaveLabel], rng: Generator
) -> InternalWaveClassifier:
    """Train a classifier on labels from the isotherms, which `reviewer_labels` override."""
    displacement = compute_median_displacement(chain)
    min_amplitude = estimate_min_amplitude(chain, displacement)
    isotherm_labels = build_wave_labels(chain, displacement, min_amplitude)
    row_targets = _build_targets(chain, [*isotherm_labels, *reviewer_labels])

    no_wave_rows = np.flatnonzero(row_targets == _NO_WAVE)
    wave_rows = np.flatnonzero(row_targets == _WAVE)
    reviewed_periods = [label._replace(is_wave=True) for label in reviewer_labels]
    reviewed_rows = np.flatnonzero(_build_targets(chain, reviewed_periods) == _WAVE)
    window_count = min(_MAX_WINDOWS, 4 * len(row_targets))
    # Reviewed rows are oversampled, because they may be minutes in a record of weeks.
    strata = [
        (no_wave_rows, window_count),
        (wave_rows, window_count // 6),
        (reviewed_rows, window_count // 6),
    ]
    sampled_rows = np.concatenate(
        [rng.choice(rows, min(count, _MAX_OVERSAMPLING * len(rows))) for rows, count in strata]
    )
    background_rows = rng.choice(no_wave_rows, window_count if len(no_wave_rows) else 0)
    simulated_windows, simulated_targets = _inject_waves(
        _select_windows(chain, background_rows), chain.depths, min_amplitude, rng
    )
    windows = np.concatenate([_select_windows(chain, sampled_rows), simulated_windows])
    targets = np.r_[row_targets[sampled_rows], simulated_targets]

    step_seconds = chain.step / np.timedelta64(1, "s")
    untrained = InternalWaveClassifier(chain.depths, step_seconds, min_amplitude, layers=[])
    inputs = untrained.build_inputs(_inject_sensor_faults(windows, rng))
    is_labelled = targets != _UNLABELLED
    return replace(untrained, layers=_train_layers(inputs[is_labelled], targets[is_labelled], rng))


def _select_windows(chain: ChainProfiles, rows: Ints) -> Floats:
    return chain.cleaned_temperatures[chain.build_window_indices(rows, INPUT_STEPS)]


def _build_targets(chain: ChainProfiles, labels: Sequence[WaveLabel]) -> Ints:
    """Return each step's target. A later label overrides an earlier one.

    Steps next to a label that have the other target become unlabelled.
    """
    targets = np.full(len(chain.times), _NO_WAVE, np.int64)
    for label in labels:
        target = _WAVE if label.is_wave else _NO_WAVE
        first_row, last_row = np.searchsorted(chain.times, [label.start, label.end])
        margin_start = max(first_row - _UNLABELLED_STEPS_BEFORE_WAVE, 0)
        nearby_targets = targets[margin_start : last_row + MAX_PACKET_GAP_STEPS]
        nearby_targets[nearby_targets != target] = _UNLABELLED
        targets[first_row : last_row + 1] = target
    return targets


def _inject_waves(
    windows: Floats, depths: Floats, min_amplitude: float, rng: Generator
) -> tuple[Floats, Ints]:
    """Displace `windows` by solitary waves and wave trains. Return them with their targets.

    Each window's stratification is also stretched vertically, and a fifth get no wave.
    """
    shape = (len(windows), 1)
    steps = np.arange(1 - INPUT_STEPS, 1)

    def sample_log_uniform(low: float, high: float) -> Floats:
        return np.exp(rng.uniform(np.log(low), np.log(high), shape))

    amplitude = min_amplitude * sample_log_uniform(1.2, 14)
    width_steps = sample_log_uniform(1.5, 9)
    is_train = rng.random(shape) < 0.25
    amplitude = np.where(is_train, min_amplitude * sample_log_uniform(0.8, 5), amplitude)
    width_steps = np.where(is_train, 3 * width_steps, width_steps)
    phase = steps / width_steps + rng.uniform(-3.5, 2, shape)
    has_wave = rng.random(shape) < 0.8
    envelope = amplitude / np.cosh(phase) ** 2 * has_wave
    carrier = np.sin(2 * np.pi * (steps / sample_log_uniform(4, 20) + rng.random(shape)))
    displacement = envelope * np.where(is_train, carrier, rng.choice([1, 1, 1, -1], shape))
    displacement += min_amplitude * rng.normal(0, 0.02, shape) * steps  # the internal tide's trend
    mode_angle = np.pi * (0.1 + 0.8 * (depths - depths[0]) / np.ptp(depths))
    vertical_mode = np.sin(mode_angle) ** sample_log_uniform(0.3, 1)
    stretched_depths = depths * sample_log_uniform(0.7, 1.4)
    source_depths = stretched_depths[:, None] - displacement[..., None] * vertical_mode[:, None]

    # Each sensor reads the temperature that the undisturbed window has at its source depth.
    positions = np.interp(source_depths, depths, np.arange(len(depths)))
    upper_indices = np.minimum(positions.astype(int), len(depths) - 2)
    above = np.take_along_axis(windows, upper_indices, axis=2)
    below = np.take_along_axis(windows, upper_indices + 1, axis=2)
    relative_amplitude = envelope[:, -2] / min_amplitude  # the median filter lags by one step
    is_before_crest = phase[:, -1] < 0
    targets = np.select(
        [relative_amplitude >= 0.7, (relative_amplitude < 0.3) & is_before_crest],
        [_WAVE, _NO_WAVE],
        _UNLABELLED,
    )
    return above + (positions - upper_indices) * (below - above), targets


def _inject_sensor_faults(windows: Floats, rng: Generator) -> Floats:
    """Add an offset, noise or a drift to one sensor of some windows, in place."""
    indices = np.flatnonzero(rng.random(len(windows)) < _FAULT_PROBABILITY)
    fault_count = len(indices)
    onsets = rng.integers(-INPUT_STEPS, INPUT_STEPS, (fault_count, 1))
    steps_since_onset = np.arange(INPUT_STEPS) - onsets
    offset = np.ones_like(steps_since_onset)
    noise = rng.normal(size=steps_since_onset.shape)
    drift = steps_since_onset / INPUT_STEPS
    sizes = np.ptp(windows[indices, 0], axis=1) * rng.normal(0, 0.25, fault_count)
    kinds = rng.integers(3, size=fault_count)
    errors = np.stack([offset, noise, drift])[kinds, np.arange(fault_count)]
    sensors = rng.integers(windows.shape[2], size=fault_count)
    windows[indices, :, sensors] += errors * (steps_since_onset >= 0) * sizes[:, None]
    return windows


def _initialise_layers(depth_count: int, rng: Generator) -> list[Floats]:
    # A kernel starts equal at all depths, since a wave moves them together. The signs alternate.
    signs = (-1) ** np.arange(KERNEL_COUNT)[:, None, None]
    kernels = rng.normal(0, 0.3, (KERNEL_COUNT, 1, KERNEL_WIDTH)) + signs
    return [
        np.repeat(kernels, depth_count, axis=1) / depth_count,
        np.full(KERNEL_COUNT, 0.5),
        rng.normal(0, FEATURE_COUNT**-0.5, (HIDDEN_UNITS, FEATURE_COUNT)),
        np.zeros(HIDDEN_UNITS),
        rng.normal(0, HIDDEN_UNITS**-0.5, (2, HIDDEN_UNITS)),
        np.zeros(2),
    ]


def _train_layers(inputs: Floats, targets: Ints, rng: Generator) -> list[Floats]:
    """Minimise the cross entropy by AdamW, with a linearly decreasing learning rate."""
    # Imported here, because detection needs no torch.
    import torch
    from torch.nn.functional import conv1d, cross_entropy, linear

    from analytics.numerics.torch_utils import use_single_thread

    layers = [
        torch.tensor(layer, dtype=torch.float32, requires_grad=True)
        for layer in _initialise_layers(inputs.shape[1], rng)
    ]
    kernels, kernel_bias, hidden_weights, hidden_bias, output_weights, output_bias = layers
    input_tensor = torch.from_numpy(np.ascontiguousarray(inputs))
    target_tensor = torch.from_numpy(targets)
    optimiser = torch.optim.AdamW(layers, weight_decay=_WEIGHT_DECAY, fused=True)
    step_count = min(_MAX_TRAINING_STEPS, len(targets) // _WINDOWS_PER_TRAINING_STEP)
    with use_single_thread():
        for step in range(step_count):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / step_count)
            batch = torch.from_numpy(rng.integers(len(targets), size=_MINIBATCH_WINDOWS))
            convolved = conv1d(input_tensor[batch], kernels, kernel_bias, stride=STRIDE, padding=1)
            hidden = linear(convolved.relu().flatten(1), hidden_weights, hidden_bias).relu()
            logits = linear(hidden, output_weights, output_bias)
            optimiser.zero_grad()
            cross_entropy(logits, target_tensor[batch]).backward()
            optimiser.step()
    return [layer.detach().numpy() for layer in layers]
