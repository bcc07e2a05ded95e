"""Injection of faults and gaps into a continuous series."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.simulation.faults.distributions import sample_fault_size, sample_log_uniform

STEP_FAULT_ROWS = 3  # only the first rows of a permanent step are labelled as faulty
# A step's offset decays too slowly to be detected, so that successive steps do not accumulate.
_STEP_DECAY = np.interp(range(3000), [500, 3000], [1, 0])
_MIN_SPACING_ROWS = 4

# Maps the true values of a fault's rows, and its signed size, to the corrupted values.
type _FaultFunction = Callable[[Floats, float, Generator], Floats]


class InjectedFaults(NamedTuple):
    """A corrupted copy of a series, with the ground truth for each row."""

    values: Floats
    kinds: Ints  # `FaultKind` values
    fault_ids: Ints  # numbered from 1; 0 in rows without a fault


def _add_spike(values: Floats, size: float, rng: Generator) -> Floats:
    signs = rng.choice([-1, 1], len(values)) if rng.random() < 0.2 else 1
    return values + size * signs * rng.uniform(0.7, 1.3, len(values))


def _add_dip(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate a sensor that is lifted out for cleaning."""
    depth = rng.uniform(0.4, 1, len(values)) if rng.random() < 0.5 else 1
    return values - abs(size) * sample_log_uniform(rng, 2, 30) * depth


def _hold_first_value(values: Floats, size: float, rng: Generator) -> Floats:
    return np.full(len(values), values[0])


def _set_error_code(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate an error code, or the constant output of a failed sensor."""
    code = 0 if rng.random() < 0.3 else values[0] + size * sample_log_uniform(rng, 2, 200)
    return np.full(len(values), code)


def _add_depression(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate a sensor in ice, silt or air: far too low and variable, with edges of any slope."""
    depth = np.interp(np.linspace(0, 3, len(values)), range(4), rng.uniform(0.5, 1, 4))
    depth[[0, -1]] *= rng.uniform(0.3, 1, 2)
    return values - abs(size) * sample_log_uniform(rng, 3, 20) * depth


def _add_step_after_flatline(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate a logger that repeats a value during servicing, and resumes at a new level."""
    return np.append(_hold_first_value(values, size, rng)[:-1], values[-1] + size)


def _add_step_after_dip(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate a sensor that is lifted out, and reinstalled at another depth."""
    return np.append(_add_dip(values + min(size, 0), size / 3, rng)[:-1], values[-1] + size)


def _add_offset(values: Floats, size: float, rng: Generator) -> Floats:
    return values + size


def _add_gain_error(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate a wrong scale factor, or a silted intake that damps the signal."""
    return values + size + (values - np.nanmean(values)) * rng.uniform(-0.8, 0.8)


def _add_drift(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate fouling that grows until the sensor is cleaned."""
    power = 1 if rng.random() < 0.6 else sample_log_uniform(rng, 0.5, 2.5)
    return values + 1.5 * size * np.linspace(0, 1, len(values)) ** power


def _add_decaying_offset(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate a sudden disturbance from which the sensor recovers gradually."""
    return values + 2 * size * np.linspace(1, 0, len(values)) ** rng.uniform(1, 3)


def _add_noise(values: Floats, size: float, rng: Generator) -> Floats:
    return values + 0.6 * size * rng.standard_normal(len(values))


def _add_intermittent_offset(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate a loose contact, with which correct and wrong values alternate."""
    is_affected = rng.random(len(values)) < rng.uniform(0.4, 0.9)
    return values + 2 * size * is_affected * rng.uniform(rng.random(), 1, len(values))


def _add_hump(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate ice or weed that builds up and then clears."""
    envelope = np.interp(np.linspace(0, 5, len(values)), range(6), [0, *rng.uniform(0.4, 1, 4), 0])
    return values + 3 * size * envelope


def _add_anchor_ice(values: Floats, size: float, rng: Generator) -> Floats:
    """Simulate anchor ice: a slow rise overnight and a fast fall, the reverse of a flood."""
    crest = rng.uniform(0.7, 0.93)
    envelope = np.interp(np.linspace(0, 1, len(values)), [0, crest, 1], [0, 1, 0])
    return values + abs(size) * sample_log_uniform(rng, 3, 30) * envelope ** rng.uniform(0.7, 2)


class _FaultTemplate(NamedTuple):
    kind: FaultKind
    corrupt_values: _FaultFunction
    min_rows: int
    max_rows: int
    sampling_weight: float


_FAULT_TEMPLATES = (
    _FaultTemplate(FaultKind.SPIKE, _add_spike, 1, 1, 24),
    _FaultTemplate(FaultKind.SPIKE, _add_spike, 2, 6, 13),
    _FaultTemplate(FaultKind.SPIKE, _add_dip, 1, 5, 5),
    _FaultTemplate(FaultKind.STUCK, _hold_first_value, 8, 120, 14),
    _FaultTemplate(FaultKind.STUCK, _hold_first_value, 120, 700, 0.5),
    _FaultTemplate(FaultKind.STUCK, _set_error_code, 1, 400, 2),
    _FaultTemplate(FaultKind.OFFSET, _add_offset, 6, 150, 14),
    _FaultTemplate(FaultKind.OFFSET, _add_offset, 150, 400, 1),
    _FaultTemplate(FaultKind.OFFSET, _add_depression, 3, 200, 2),
    _FaultTemplate(FaultKind.OFFSET, _add_gain_error, 12, 200, 2),
    _FaultTemplate(FaultKind.DRIFT, _add_drift, 40, 360, 9),
    _FaultTemplate(FaultKind.DRIFT, _add_decaying_offset, 6, 150, 1.5),
    _FaultTemplate(FaultKind.NOISE, _add_noise, 8, 100, 8),
    _FaultTemplate(FaultKind.NOISE, _add_intermittent_offset, 8, 150, 2),
    _FaultTemplate(FaultKind.HUMP, _add_hump, 50, 700, 0.5),
    _FaultTemplate(FaultKind.HUMP, _add_anchor_ice, 20, 200, 1),
    _FaultTemplate(FaultKind.STEP, _add_step_after_dip, 2, 6, 2),
    _FaultTemplate(FaultKind.STEP, _add_offset, STEP_FAULT_ROWS, STEP_FAULT_ROWS, 5),
    _FaultTemplate(FaultKind.STEP, _add_step_after_flatline, 4, 12, 1.5),
)
INJECTABLE_KINDS = frozenset(template.kind for template in _FAULT_TEMPLATES)


def inject_continuous_faults(
    values: Floats,
    change_scale: float,
    rng: Generator,
    spacing: float,
    kinds: Collection[FaultKind] = INJECTABLE_KINDS,
) -> InjectedFaults:
    """Inject faults of the given `kinds` into a copy of `values`. Missing values stay NaN.

    Faults are on average `spacing` rows apart. Their sizes are proportional to `change_scale`, the
    series' typical step-to-step change.
    """
    templates = [template for template in _FAULT_TEMPLATES if template.kind in kinds]
    cumulative_weights = np.cumsum([template.sampling_weight for template in templates])
    corrupted = values.copy()
    row_kinds = np.zeros(len(values), np.int8)
    fault_ids = np.zeros(len(values), np.int32)
    fault_count = 0
    start = int(rng.exponential(spacing))
    while start < len(values):
        index = np.searchsorted(cumulative_weights, rng.uniform(0, cumulative_weights[-1]))
        template = templates[index]
        row_count = int(sample_log_uniform(rng, template.min_rows, template.max_rows + 1))
        rows = slice(start, start + min(row_count, len(values) // 5 + 1))
        size = sample_fault_size(change_scale, rng)
        if template.kind == FaultKind.STEP:
            size *= sample_log_uniform(rng, 1, 10)
        if np.isfinite(values[start]):
            fault_count += 1
            fault_values = template.corrupt_values(corrupted[rows], size, rng)
            corrupted[rows] = np.where(np.isfinite(values[rows]), fault_values, np.nan)
            row_kinds[rows] = template.kind
            fault_ids[rows] = fault_count
            if template.kind == FaultKind.STEP:
                later_values = corrupted[rows.stop : rows.stop + len(_STEP_DECAY)]
                later_values += size * _STEP_DECAY[: len(later_values)]
        start = rows.stop + _MIN_SPACING_ROWS + int(rng.exponential(spacing))
    return InjectedFaults(corrupted, row_kinds, fault_ids)


def generate_gap_mask(row_count: int, rng: Generator, spacing: float) -> Mask:
    """Return gaps of 1 to 300 rows, mostly short, on average `spacing` rows apart.

    The first and the last row are never in a gap.
    """
    is_gap = np.zeros(row_count, bool)
    start = 1 + int(rng.exponential(spacing))
    while start < row_count:
        max_length = min(row_count / 10 + 2, 300 if rng.random() < 0.2 else 80)
        length = int(sample_log_uniform(rng, 1, max_length))
        is_gap[start : min(start + length, row_count - 1)] = True
        start += length + _MIN_SPACING_ROWS + int(rng.exponential(spacing))
    return is_gap
