"""A simulated ocean thermistor chain: solitary waves on an internal tide, with injected faults."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from analytics.core.arrays import TIME_DTYPE, Floats, Times
from analytics.core.assessment import FaultKind
from analytics.core.channels import format_depth_name
from analytics.core.durations import MINUTE
from analytics.core.series import Key, Site
from analytics.simulation.datasets.common import (
    SimulatedFault,
    SimulatedNetwork,
    build_series,
    replace_values,
)
from analytics.simulation.faults.distributions import sample_log_uniform

CHAIN_STATION = "CHAIN"
SITE = Site("Sample Slope mooring", 53.9, 1.9)
DEFAULT_DEPTHS = (15, 20, 30, 40, 50, 60, 70, 80, 100, 120, 140, 160, 180, 200)
WAVE_EDGE_FRACTION = 0.1  # a wave lasts while the displacement exceeds this fraction of its peak
_DEFAULT_END = np.datetime64("2024-06-01T00:00")
_TIDAL_PERIOD_MINUTES = 745
_SPIN_UP_MINUTES = 200
_SENSOR_FAULT_INTERVAL_MINUTES = 300
_LOGGER_FAULT_INTERVAL_MINUTES = 1500
_SENSOR_FAULT_KINDS = (
    FaultKind.SPIKE,
    FaultKind.OFFSET,
    FaultKind.STUCK,
    FaultKind.NOISE,
    FaultKind.DRIFT,
    FaultKind.GAP,
)


class Stratification(NamedTuple):
    """Two layers of water with a thermocline between them, in m and degC."""

    thermocline_depth: float = 75
    thermocline_thickness: float = 40
    surface_temperature: float = 28.5
    temperature_difference: float = 14  # between the layers
    tide_amplitude: float = 10  # of the internal tide


class SimulatedWave(NamedTuple):
    """The ground truth of one wave or packet."""

    start: np.datetime64
    end: np.datetime64
    amplitude: float  # m


@dataclass(frozen=True)
class SimulatedChain(SimulatedNetwork):
    """A simulated chain, with the ground truth of its internal waves."""

    waves: list[SimulatedWave]


_DEFAULT_STRATIFICATION = Stratification()


def simulate_chain(
    hours: int = 48,
    seed: int = 0,
    end: np.datetime64 | None = None,
    stratification: Stratification = _DEFAULT_STRATIFICATION,
    depths: tuple[float, ...] = DEFAULT_DEPTHS,
) -> SimulatedChain:
    """Simulate one profile per minute up to `end`, with a wave or packet about every four hours."""
    rng = np.random.default_rng(seed)
    minutes = np.arange(hours * 60)
    last_minute = (_DEFAULT_END if end is None else end).astype("M8[m]")
    times = (last_minute + (minutes - minutes[-1]) * MINUTE).astype(TIME_DTYPE)
    wave_displacement, waves = _generate_solitary_waves(times, rng)
    tide_phase = 2 * np.pi * (minutes / _TIDAL_PERIOD_MINUTES + rng.random())
    tide = stratification.tide_amplitude * np.sin(tide_phase)
    background = 0.8 * _generate_background_waves(rng, len(times), 1)[:, 0]

    sensor_depths = np.array(depths, float)
    relative_depths = sensor_depths / stratification.thermocline_depth
    vertical_mode = (relative_depths * np.exp(1 - relative_depths)) ** 0.7  # 1 at the thermocline
    displacement = np.outer(wave_displacement + tide + background, vertical_mode)
    local_displacement = 0.4 * _generate_background_waves(rng, len(times), len(depths))
    # Each sensor reads the undisturbed temperature of the depth that its water came from.
    source_depths = sensor_depths - displacement - local_displacement
    temperatures = _compute_temperatures(source_depths, stratification)
    true_values = (temperatures + rng.normal(0, 0.02, temperatures.shape)).round(2)

    keys = [Key(CHAIN_STATION, "water_temperature", format_depth_name(depth)) for depth in depths]
    measured_values, faults = _inject_faults(true_values, times, keys, rng)
    true_series = {
        key: build_series(key, SITE, times, values)
        for key, values in zip(keys, true_values.T, strict=True)
    }
    measured_series = [
        replace_values(true_series[key], values)
        for key, values in zip(keys, measured_values.T, strict=True)
    ]
    return SimulatedChain(measured_series, true_series, faults, waves)


def _compute_temperatures(depths: Floats, stratification: Stratification) -> Floats:
    """Return the undisturbed profile at `depths`: a tanh thermocline plus a linear gradient."""
    transition = np.tanh(
        (depths - stratification.thermocline_depth) / stratification.thermocline_thickness
    )
    cooling = stratification.temperature_difference * (1 + transition) / 2
    return stratification.surface_temperature - cooling - 0.004 * depths


def _generate_solitary_waves(times: Times, rng: Generator) -> tuple[Floats, list[SimulatedWave]]:
    """Return the downward displacement in m by minute, and the waves that cause it.

    Each is a sech-squared depression of 8 to 60 m. A third lead a packet of smaller ones.
    """
    displacement = np.zeros(len(times))
    waves = []
    crest_minute = rng.uniform(90, 240)
    while crest_minute < len(times) - 120:
        amplitude = sample_log_uniform(rng, 8, 60)
        width_minutes = sample_log_uniform(rng, 2.5, 7)
        rows = np.arange(int(crest_minute) - 60, int(crest_minute) + 120)
        crest_count = rng.integers(2, 5) if rng.random() < 1 / 3 else 1
        crest_indices = np.arange(crest_count)[:, None]
        phase = (rows - crest_minute) / width_minutes - 4 * crest_indices
        packet = (amplitude * 0.7**crest_indices / np.cosh(phase) ** 2).sum(axis=0)
        displacement[rows] += packet
        wave_rows = rows[packet >= WAVE_EDGE_FRACTION * amplitude]
        waves.append(SimulatedWave(times[wave_rows[0]], times[wave_rows[-1]], amplitude))
        crest_minute += rng.uniform(150, 330)
    return displacement, waves


def _generate_background_waves(rng: Generator, row_count: int, column_count: int) -> Floats:
    """Return small internal waves as AR(2) noise of unit variance, correlated over half an hour."""
    white_noise = rng.normal(size=(row_count + _SPIN_UP_MINUTES, column_count))
    noise = lfilter([1], np.poly([0.97, 0.6]), white_noise, axis=0)[_SPIN_UP_MINUTES:]
    return noise / noise.std()


def _inject_faults(
    true_values: Floats, times: Times, keys: list[Key], rng: Generator
) -> tuple[Floats, list[SimulatedFault]]:
    """Inject a sensor fault every five hours, and a logger fault about once a day.

    In a logger fault, the deeper two thirds of the sensors report the top sensor's value.
    """
    values = true_values.copy()
    faults = []
    earliest_rows = range(100, len(times) - 250, _SENSOR_FAULT_INTERVAL_MINUTES)
    for index, earliest_row in enumerate(earliest_rows):
        kind = _SENSOR_FAULT_KINDS[index % len(_SENSOR_FAULT_KINDS)]
        sensor = rng.integers(len(keys))
        row_count = 1 if kind is FaultKind.SPIKE else rng.integers(20, 120)
        rows = earliest_row + rng.integers(100) + np.arange(row_count)
        size = sample_log_uniform(rng, 1, 6) * rng.choice([-1, 1])
        errors_by_kind = {
            FaultKind.STUCK: true_values[rows[0] - 1, sensor] - true_values[rows, sensor],
            FaultKind.NOISE: rng.normal(0, abs(size) / 2, row_count),
            FaultKind.DRIFT: size * np.arange(1, row_count + 1) / row_count,
            FaultKind.GAP: np.full(row_count, np.nan),
        }
        values[rows, sensor] += errors_by_kind.get(kind, size)
        faults.append(SimulatedFault(keys[sensor], kind, times[rows[0]], times[rows[-1]]))
    deep_sensors = slice(len(keys) // 3, None)
    for row in range(950, len(times), _LOGGER_FAULT_INTERVAL_MINUTES):
        values[row, deep_sensors] = true_values[row, 0]
        faults += [
            SimulatedFault(key, FaultKind.SPIKE, times[row], times[row])
            for key in keys[deep_sensors]
        ]
    return values.round(2), faults
