"""Simulated networks of weather buoys and of wave buoys, with injected faults."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import TIME_DTYPE, Floats, Times
from analytics.core.assessment import FaultKind
from analytics.core.durations import HOUR, MINUTE
from analytics.core.series import Key, Series, Site
from analytics.core.variables import get_variable
from analytics.simulation.datasets.common import (
    EPOCH,
    FaultSpec,
    SimulatedFault,
    SimulatedNetwork,
    build_forcing_hours,
    build_series,
    generate_red_noise,
    inject_fault,
)


class Buoy(NamedTuple):
    """A buoy's reporting schedule and its exposure to the simulated weather."""

    site: Site
    step_minutes: int
    offset_minutes: int  # of its reports from the full hour
    delay_hours: float  # after which the weather reaches it
    exposure: float = 1  # scales wind speed and wave height


class _Signal(NamedTuple):
    """A variable's exact values, and the properties of the sensor that measures it."""

    values: Floats
    noise_sigma: Floats | float
    decimals: int


# fmt: off
WEATHER_BUOYS = {
    "M1": Buoy(Site("Inner Bank (Sample Buoys)", 53.45, 0.75), 30, 0, 0),
    "M2": Buoy(Site("Outer Bank (Sample Buoys)", 53.62, 1.35), 30, 20, 1.5, 1.15),
}
WEATHER_FAULTS = (
    ("air_temperature", FaultSpec("M1", FaultKind.SPIKE, 0.22, 1, 5)),
    ("wind_speed", FaultSpec("M2", FaultKind.STUCK, 0.38, 12)),
    ("air_pressure", FaultSpec("M1", FaultKind.GAP, 0.50, 10)),
    ("wind_direction", FaultSpec("M2", FaultKind.OFFSET, 0.63, 8, 110)),
    ("water_temperature", FaultSpec("M2", FaultKind.NOISE, 0.74, 12, 0.9)),
    ("air_pressure", FaultSpec("M2", FaultKind.OFFSET, 0.88, 14, 6)),
)
WAVE_BUOYS = {
    "W1": Buoy(Site("Far Shoal (Sample Waves)", 53.85, 1.05), 60, 0, 0, 1.25),
    "W2": Buoy(Site("Middle Ground (Sample Waves)", 53.68, 0.72), 60, 40, 1, 1.1),
    "W3": Buoy(Site("Fairway (Sample Waves)", 53.52, 0.45), 30, 0, 2),
    "W4": Buoy(Site("Sand Spit (Sample Waves)", 53.28, 0.62), 60, 0, 3, 0.8),
}
WAVE_FAULTS = (
    ("wave_height", FaultSpec("W1", FaultKind.SPIKE, 0.20, 1, 2.5)),
    ("wave_period", FaultSpec("W4", FaultKind.STUCK, 0.35, 20)),
    # These two gaps overlap, and each series is a predictor of the other.
    ("wave_height", FaultSpec("W2", FaultKind.GAP, 0.50, 24)),
    ("wave_height", FaultSpec("W3", FaultKind.GAP, 0.505, 24)),
    ("wave_direction", FaultSpec("W4", FaultKind.GAP, 0.62, 14)),
    ("wave_direction", FaultSpec("W2", FaultKind.OFFSET, 0.75, 18, 90)),
    ("wave_height", FaultSpec("W4", FaultKind.OFFSET, 0.89, 22, 1.1)),
)
# fmt: on


def simulate_buoys(
    end: np.datetime64, days: int = 30, seed: int = 0, include_faults: bool = True
) -> SimulatedNetwork:
    """Simulate air and water temperature, air pressure and wind for `days` up to `end`."""
    rng = np.random.default_rng(seed)
    forcing_hours = _build_forcing_hours_until(end, days)
    pressure_anomaly = generate_red_noise(forcing_hours, 40, rng)
    wind_anomaly = generate_red_noise(forcing_hours, 10, rng)
    direction_anomaly = generate_red_noise(forcing_hours, 24, rng)
    air_anomaly = generate_red_noise(forcing_hours, 30, rng)
    water_anomaly = generate_red_noise(forcing_hours, 200, rng)
    network = []
    for station, buoy in WEATHER_BUOYS.items():
        times, hours = _build_report_times(buoy, end, days)
        delayed_hours = hours - buoy.delay_hours
        wind_noise, water_noise, pressure_noise, air_noise, direction_noise = (
            generate_red_noise(forcing_hours, 3, rng)(hours) for _ in range(5)
        )
        diurnal_cycle = np.cos(2 * np.pi * (hours - 14) / 24)
        atmospheric_tide = 0.4 * np.cos(2 * np.pi * (hours - 10) / 12)
        storminess = wind_anomaly(delayed_hours) - pressure_anomaly(delayed_hours)
        wind_speed = 7 * buoy.exposure * np.exp(0.25 * storminess + 0.04 * wind_noise)
        direction = 320 + 60 * direction_anomaly(delayed_hours) + 4 * direction_noise
        pressure = (
            1013 + 9 * pressure_anomaly(delayed_hours) + atmospheric_tide + 0.1 * pressure_noise
        )
        water = 11 + 0.8 * water_anomaly(delayed_hours) + 0.15 * diurnal_cycle + 0.05 * water_noise
        air = water + 1.6 * air_anomaly(delayed_hours) + 0.7 * diurnal_cycle + 0.15 * air_noise
        signals = {
            "air_pressure": _Signal(pressure, noise_sigma=0.05, decimals=1),
            "air_temperature": _Signal(air, noise_sigma=0.06, decimals=1),
            "water_temperature": _Signal(water, noise_sigma=0.02, decimals=2),
            "wind_speed": _Signal(wind_speed, noise_sigma=0.04 * wind_speed, decimals=1),
            "wind_direction": _Signal(direction, noise_sigma=4, decimals=0),
        }
        network += _measure_signals(station, buoy, times, signals, rng)
    return _inject_faults(network, WEATHER_FAULTS if include_faults else ())


def simulate_waves(
    end: np.datetime64, days: int = 60, seed: int = 0, include_faults: bool = True
) -> SimulatedNetwork:
    """Simulate the height, period and direction of waves from the north, for `days` up to `end`."""
    rng = np.random.default_rng(seed)
    forcing_hours = _build_forcing_hours_until(end, days)
    storms = generate_red_noise(forcing_hours, 30, rng)
    squalls = generate_red_noise(forcing_hours, 5, rng)
    swell = generate_red_noise(forcing_hours, 12, rng)
    direction_anomaly = generate_red_noise(forcing_hours, 14, rng)
    network = []
    for station, buoy in WAVE_BUOYS.items():
        times, hours = _build_report_times(buoy, end, days)
        delayed_hours = hours - buoy.delay_hours
        height_noise, period_noise, direction_noise = (
            generate_red_noise(forcing_hours, 6, rng)(hours) for _ in range(3)
        )
        offshore_direction = 45 * direction_anomaly(delayed_hours)
        shelter = 1 - 0.25 / buoy.exposure * np.sin(np.radians(offshore_direction / 2)) ** 2
        sea_state = np.exp(
            0.45 * storms(delayed_hours) + 0.15 * squalls(delayed_hours) + 0.03 * height_noise
        )
        height = 1.2 * buoy.exposure * shelter * sea_state
        period = 5.5 * sea_state**0.3 * np.exp(0.1 * swell(delayed_hours) + 0.015 * period_noise)
        direction = offshore_direction * min(buoy.exposure, 1) + 3 * direction_noise
        signals = {
            "wave_height": _Signal(height, noise_sigma=0.025 * height, decimals=2),
            "wave_period": _Signal(period, noise_sigma=0.08, decimals=2),
            "wave_direction": _Signal(direction, noise_sigma=3, decimals=0),
        }
        network += _measure_signals(station, buoy, times, signals, rng)
    return _inject_faults(network, WAVE_FAULTS if include_faults else ())


def _build_forcing_hours_until(end: np.datetime64, days: int) -> Floats:
    last_hour = (end - EPOCH) / HOUR
    return build_forcing_hours(np.array([last_hour - 24 * days, last_hour]))


def _build_report_times(buoy: Buoy, end: np.datetime64, days: int) -> tuple[Times, Floats]:
    """Return the buoy's timestamps, and the same in hours since EPOCH."""
    step = buoy.step_minutes * MINUTE
    origin = EPOCH + buoy.offset_minutes * MINUTE
    step_numbers = np.arange(1 - 24 * days * HOUR // step, 1) + (end - origin) // step
    times = (origin + step_numbers * step).astype(TIME_DTYPE)
    return times, (times - EPOCH) / HOUR


def _measure_signals(
    station: str, buoy: Buoy, times: Times, signals: Mapping[str, _Signal], rng: Generator
) -> list[Series]:
    """Return a series for each variable's signal, with its sensor's noise and rounding."""
    station_series = []
    for variable, signal in signals.items():
        values = rng.normal(signal.values, signal.noise_sigma).round(signal.decimals)
        series = build_series(Key(station, variable), buoy.site, times, values)
        station_series.append(_wrap_directions(series))
    return station_series


def _wrap_directions(series: Series) -> Series:
    is_circular = get_variable(series.key.variable).value_type == "direction"
    return replace(series, values=series.values % 360) if is_circular else series


def _inject_faults(
    network: list[Series], specs: Sequence[tuple[str, FaultSpec]]
) -> SimulatedNetwork:
    """Inject each of `specs`, which are pairs of a variable and a fault."""
    rng = np.random.default_rng(0)
    true_series = {series.key: series for series in network}
    measured_series = dict(true_series)
    faults = []
    for variable, spec in specs:
        key = Key(spec.station, variable)
        times = true_series[key].times
        start = times[int(spec.start_fraction * len(times))]
        duration = MINUTE if spec.kind is FaultKind.SPIKE else spec.duration_hours * HOUR
        rows = np.flatnonzero((start <= times) & (times < start + duration))
        measured_series[key] = _wrap_directions(inject_fault(true_series[key], spec, rows, rng))
        faults.append(SimulatedFault(key, spec.kind, times[rows[0]], times[rows[-1]]))
    return SimulatedNetwork(list(measured_series.values()), true_series, faults)
