"""A simulated network of a river, its tributary and three tide gauges, with injected faults."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import TIME_DTYPE, Floats, Times
from analytics.core.assessment import FaultKind
from analytics.core.durations import HOUR
from analytics.core.series import Key, Series, Site
from analytics.simulation.datasets.common import (
    EPOCH,
    SPIN_UP_HOURS,
    FaultSpec,
    SimulatedFault,
    SimulatedNetwork,
    TimeFunction,
    build_forcing_hours,
    build_series,
    generate_red_noise,
    inject_fault,
)

# The period in hours and the amplitude in m of M2, S2, N2, K1 and O1.
TIDAL_CONSTITUENTS = (
    (12.4206, 1.9),
    (12.0, 0.6),
    (12.6583, 0.35),
    (23.9345, 0.14),
    (25.8193, 0.16),
)
DISCHARGE_STATION = "R4"  # reports discharge as well as stage
# The rating curve is: discharge = coefficient * (stage - _ZERO_FLOW_STAGE_M) ** _RATING_EXPONENT
_ZERO_FLOW_STAGE_M = 0.2
_RATING_EXPONENT = 1.7
_MEAN_HOURS_BETWEEN_STORMS = 130


class RiverGauge(NamedTuple):
    """A gauge whose discharge is the sum of its catchments' delayed runoff."""

    site: Site
    travel_hours: dict[str, float]  # from each upstream catchment
    rating_coefficient: float


class TideGauge(NamedTuple):
    """A gauge that measures the common tide and surge with a delay."""

    site: Site
    delay_hours: float
    gain: float  # of the tide's amplitude


# fmt: off
RIVER_GAUGES = {
    "R1": RiverGauge(Site("Upper Ford (Sample River)", 52.93, -0.92, 61), {"river": 0}, 19),
    "R2": RiverGauge(Site("Old Mill (Sample River)", 53.02, -0.71, 42), {"river": 3}, 15),
    "R3": RiverGauge(Site("Two Waters (Sample River)", 53.13, -0.43, 19),
                     {"river": 7, "brook": 4}, 24),
    "R4": RiverGauge(Site("Town Bridge (Sample River)", 53.17, -0.16, 11),
                     {"river": 10, "brook": 7}, 20),
    "R5": RiverGauge(Site("Last Lock (Sample River)", 53.27, 0.09, 4),
                     {"river": 14, "brook": 11}, 27),
    "B1": RiverGauge(Site("High Weir (Mock Brook)", 53.36, -0.66, 48), {"brook": 0}, 11),
    "B2": RiverGauge(Site("Low Meadow (Mock Brook)", 53.24, -0.56, 30), {"brook": 2}, 9),
}
TIDE_GAUGES = {
    "T1": TideGauge(Site("North Pier (Example Bay)", 53.57, -0.03), 0, 1.05),
    "T2": TideGauge(Site("River Mouth (Example Bay)", 53.34, 0.27), 0.3, 1),
    "T3": TideGauge(Site("South Harbour (Example Bay)", 53.14, 0.35), 0.7, 1.1),
}
RIVER_FAULTS = (
    FaultSpec("R2", FaultKind.SPIKE, 0.21, 1, 0.9),
    FaultSpec("T2", FaultKind.STUCK, 0.34, 14),
    FaultSpec("B2", FaultKind.GAP, 0.43, 9),
    FaultSpec("R5", FaultKind.DRIFT, 0.52, 96, -0.45),
    FaultSpec("T3", FaultKind.GAP, 0.63, 30),
    FaultSpec("B1", FaultKind.NOISE, 0.72, 24, 0.12),
    FaultSpec("T1", FaultKind.SPIKE, 0.81, 1, -1.3),
    FaultSpec("R3", FaultKind.OFFSET, 0.90, 26, 0.4),
)
# fmt: on


def simulate_rivers(
    end: np.datetime64,
    days: int = 120,
    step: np.timedelta64 = HOUR,
    seed: int = 0,
    include_faults: bool = True,
) -> SimulatedNetwork:
    """Simulate `days` of values up to `end`, which is rounded down to a multiple of `step`."""
    rng = np.random.default_rng(seed)
    step_numbers = np.arange(1 - np.timedelta64(days, "D") // step, 1) + (end - EPOCH) // step
    times = (EPOCH + step_numbers * step).astype(TIME_DTYPE)
    hours = (times - EPOCH) / HOUR
    network = [
        *_simulate_river_gauges(times, hours, rng),
        *_simulate_tide_gauges(times, hours, rng),
    ]
    true_series = {series.key: series for series in network}
    measured_series = dict(true_series)
    faults = []
    for spec in RIVER_FAULTS if include_faults else ():
        key = Key(spec.station, "water_level")
        start = int(spec.start_fraction * len(times))
        if spec.kind is FaultKind.SPIKE:
            row_count = 1
        else:
            row_count = max(int(spec.duration_hours * HOUR // step), 1)
        rows = np.arange(start, min(start + row_count, len(times)))
        measured_series[key] = inject_fault(true_series[key], spec, rows, rng)
        faults.append(SimulatedFault(key, spec.kind, times[rows[0]], times[rows[-1]]))
    return SimulatedNetwork(list(measured_series.values()), true_series, faults)


def _simulate_river_gauges(times: Times, hours: Floats, rng: Generator) -> list[Series]:
    forcing_hours = build_forcing_hours(hours)
    intensities = rng.exponential(1, len(forcing_hours))
    storms = intensities * (rng.random(len(forcing_hours)) < 1 / _MEAN_HOURS_BETWEEN_STORMS)
    runoff = {
        "river": _simulate_runoff(forcing_hours, storms, rng, baseflow=9, gain=26, peak_hours=16),
        "brook": _simulate_runoff(forcing_hours, storms, rng, baseflow=3, gain=11, peak_hours=9),
    }
    network = []
    for station, gauge in RIVER_GAUGES.items():
        inflows = [runoff[catchment](hours - lag) for catchment, lag in gauge.travel_hours.items()]
        flow = np.sum(inflows, axis=0)
        # Local inflow and abstraction:
        flow *= 1 + 0.01 * generate_red_noise(forcing_hours, 48, rng)(hours)
        depth = (flow / gauge.rating_coefficient) ** (1 / _RATING_EXPONENT)
        stage = _measure_level(_ZERO_FLOW_STAGE_M + depth, 0.002, rng)
        network.append(build_series(Key(station, "water_level"), gauge.site, times, stage))
        if station == DISCHARGE_STATION:
            discharge = gauge.rating_coefficient * (stage - _ZERO_FLOW_STAGE_M) ** _RATING_EXPONENT
            network.append(
                build_series(Key(station, "discharge"), gauge.site, times, discharge.round(1))
            )
    return network


def _simulate_tide_gauges(times: Times, hours: Floats, rng: Generator) -> list[Series]:
    forcing_hours = build_forcing_hours(hours)
    surge = generate_red_noise(forcing_hours, 30, rng)
    network = []
    for station, gauge in TIDE_GAUGES.items():
        delayed_hours = hours - gauge.delay_hours
        tide = sum(
            amplitude * np.cos(2 * np.pi * delayed_hours / period)
            for period, amplitude in TIDAL_CONSTITUENTS
        )
        local_noise = generate_red_noise(forcing_hours, 8, rng)(hours)
        weather = 0.16 * surge(delayed_hours) + 0.01 * local_noise
        level = _measure_level(3.8 + gauge.gain * tide + weather, 0.006, rng)
        network.append(build_series(Key(station, "water_level"), gauge.site, times, level))
    return network


def _simulate_runoff(
    forcing_hours: Floats,
    storms: Floats,
    rng: Generator,
    baseflow: float,
    gain: float,
    peak_hours: float,
) -> TimeFunction:
    """Return a catchment's discharge in m3/s. Each storm's flood peaks after `peak_hours`."""
    scaled_lags = np.arange(SPIN_UP_HOURS) / peak_hours
    quick_flow = (scaled_lags * np.exp(1 - scaled_lags)) ** 3
    slow_flow = 0.25 * np.exp(-scaled_lags / 9) * (1 - np.exp(-(scaled_lags**2)))
    rain = storms * rng.lognormal(0, 0.35, len(forcing_hours))
    flow = baseflow + gain * np.convolve(rain, quick_flow + slow_flow)[: len(forcing_hours)]
    return lambda hours: np.interp(hours, forcing_hours, flow)


def _measure_level(level: Floats, noise_sigma: float, rng: Generator) -> Floats:
    """Add sensor noise to `level`, in m, and round it to centimetres."""
    return np.round(level + rng.normal(0, noise_sigma, len(level)), 2)
