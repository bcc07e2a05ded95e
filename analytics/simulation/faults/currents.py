"""Injection of faults and gaps into maps of surface currents.

A `field` holds vectors as east + i north, with the shape (steps, cells) and NaN where there is
none. `neighbour_index` (cells, side, side) holds the indices of the cells in a square around each.
"""

from enum import Enum, auto

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from analytics.core.arrays import Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.simulation.faults.distributions import sample_log_uniform

type _Vectors = NDArray[np.complexfloating]

MIN_FAULT_SIZE = 2.0  # in units of the change scale, the typical step-to-step change
_GAPS_PER_THOUSAND_VECTORS = 0.3


class _Pattern(Enum):
    SPIKE = auto()
    RUN = auto()  # an offset or noise over a few steps
    DRIFT = auto()
    NOISE = auto()
    STUCK = auto()
    PATCH = auto()  # the only pattern that covers several cells


_FAULTS_PER_THOUSAND_VECTORS = {
    _Pattern.SPIKE: 12,
    _Pattern.RUN: 2.5,
    _Pattern.DRIFT: 0.15,
    _Pattern.NOISE: 0.2,
    _Pattern.STUCK: 0.2,
    _Pattern.PATCH: 1.0,
}


def inject_currents_faults(
    field: _Vectors, neighbour_index: Ints, change_scale: float, rng: Generator
) -> tuple[_Vectors, Ints]:
    """Return a copy of `field` with faults and gaps, and each vector's `FaultKind`.

    The kind is -1 where the injected error is too small to count as a fault.
    """
    corrupted = field.copy()
    kinds = np.zeros(field.shape, np.int8)
    positions = np.argwhere(np.isfinite(field))
    for pattern, rate in _FAULTS_PER_THOUSAND_VECTORS.items():
        for step, cell in rng.choice(positions, rng.poisson(rate * len(positions) / 1000)):
            if pattern is _Pattern.PATCH:
                cells = _sample_patch(neighbour_index[cell], rng)
            else:
                cells = np.array([cell])
            region = (slice(step, step + _sample_step_count(pattern, rng)), cells)
            if pattern is _Pattern.STUCK:
                corrupted[region] = field[step, cell]
                kinds[region] = FaultKind.STUCK
                kinds[step, cell] = FaultKind.NONE
            else:
                errors, kind = _sample_errors(pattern, field[region].shape, change_scale, rng)
                corrupted[region] = field[region] + errors
                kinds[region] = kind
    is_negligible = np.abs(corrupted - field) < 0.75 * MIN_FAULT_SIZE * change_scale
    kinds[is_negligible & (kinds > 0) & (kinds != FaultKind.STUCK)] = -1
    is_gap = generate_grid_gap_mask(field, neighbour_index, rng, _GAPS_PER_THOUSAND_VECTORS)
    corrupted[is_gap | np.isnan(field)] = complex(np.nan, np.nan)
    return corrupted, np.where(np.isfinite(corrupted), kinds, 0)


def generate_grid_gap_mask(
    field: _Vectors, neighbour_index: Ints, rng: Generator, rate: float
) -> Mask:
    """Return `rate` gaps per 1,000 vectors: single cells, patches and occasionally whole maps."""
    is_gap = np.zeros(field.shape, bool)
    positions = np.argwhere(np.isfinite(field))
    for step, cell in rng.choice(positions, int(rate * len(positions) / 1000) + 1):
        cells = _sample_patch(neighbour_index[cell], rng) if rng.random() < 0.5 else [cell]
        is_gap[step : step + int(sample_log_uniform(rng, 1, 10)), cells] = True
    is_gap[rng.random(len(field)) < rate / 200] = True
    return is_gap


def _sample_step_count(pattern: _Pattern, rng: Generator) -> int:
    match pattern:
        case _Pattern.SPIKE:
            return 1
        case _Pattern.RUN:
            max_step_count = 3 if rng.random() < 0.5 else 16
            return 1 + int(sample_log_uniform(rng, 1, max_step_count))
        case _Pattern.PATCH:
            return 1 if rng.random() < 0.7 else int(sample_log_uniform(rng, 2, 6))
        case _:
            return int(sample_log_uniform(rng, 5, 24))


def _sample_patch(neighbours: Ints, rng: Generator) -> Ints:
    """Select a rectangle or a rotated ellipse of 2 to about 30 cells from `neighbours`."""
    row_offsets, column_offsets = np.indices(neighbours.shape) - len(neighbours) // 2
    row_offsets = row_offsets + rng.choice([0, 0, 0.5])
    column_offsets = column_offsets + rng.choice([0, 0, 0.5])
    radius = sample_log_uniform(rng, 1, 2.5)
    elongation = sample_log_uniform(rng, 1, 2) ** rng.choice([-1, 0, 0, 1])
    rotated = (row_offsets + 1j * column_offsets) * np.exp(1j * np.pi * rng.random())
    if rng.random() < 0.5:
        distances = np.maximum(abs(row_offsets) * elongation, abs(column_offsets) / elongation)
        return neighbours[distances <= radius]
    return neighbours[
        np.hypot(rotated.real * elongation, rotated.imag / elongation) <= radius + 0.2
    ]


def _sample_errors(
    pattern: _Pattern, shape: tuple[int, ...], change_scale: float, rng: Generator
) -> tuple[_Vectors, FaultKind]:
    """Return additive errors of `shape` (steps, cells), and the kind of fault that they are."""
    size = MIN_FAULT_SIZE * change_scale * np.exp(rng.gamma(4, 0.25))
    offset = np.full(shape, size * np.exp(2j * np.pi * rng.random()))
    noise = size * (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2**0.5
    noisy_offset = offset + noise * rng.choice([0, 0, 0.15, 0.4])
    match pattern:
        case _Pattern.SPIKE:
            return offset, FaultKind.SPIKE
        case _Pattern.RUN if rng.random() < 0.8:
            return noisy_offset, FaultKind.OFFSET
        case _Pattern.DRIFT:
            step_count = shape[0]
            return offset * np.arange(1, step_count + 1)[:, None] / step_count, FaultKind.DRIFT
        case _Pattern.PATCH:
            return (noisy_offset if rng.random() < 0.85 else noise), FaultKind.PATCH
        case _:
            return noise, FaultKind.NOISE
