"""A simulated network of daily rain gauges, with injected faults."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from analytics.core.arrays import TIME_DTYPE, Floats
from analytics.core.assessment import FaultKind
from analytics.core.durations import DAY
from analytics.core.series import Key, Series, Site
from analytics.numerics.distance import compute_distances_km
from analytics.simulation.datasets.common import (
    SimulatedFault,
    SimulatedNetwork,
    build_series,
    replace_values,
)

SPACING_KM = 12
_KM_PER_DEGREE_LATITUDE = 111
_KM_PER_DEGREE_LONGITUDE = 67  # at this network's latitude
_SITE_NAMES = (
    "Alder Farm", "Beacon Hill", "Chalk Pit", "Dove Wood", "East Fen", "Fox Covert",
    "Glebe Field", "Heath End", "Ivy Lodge", "Juniper Top", "Kiln Lane", "Long Acre",
)  # fmt: skip
_MAX_FAULT_DELAY_DAYS = 50


class RainfallFaultSpec(NamedTuple):
    """A fault to inject. Its start is delayed to weather in which it is detectable."""

    gauge_index: int
    kind: FaultKind
    start_fraction: float  # of the record's length; the earliest start
    day_count: int


RAINFALL_FAULTS = (
    RainfallFaultSpec(1, FaultKind.BLOCKED, 0.15, 24),
    RainfallFaultSpec(6, FaultKind.FALSE_RAIN, 0.30, 1),
    RainfallFaultSpec(4, FaultKind.GAP, 0.42, 6),
    RainfallFaultSpec(9, FaultKind.SHIFTED, 0.52, 21),
    RainfallFaultSpec(2, FaultKind.UNIT, 0.66, 1),
    RainfallFaultSpec(5, FaultKind.MISSED_RAIN, 0.78, 1),
    RainfallFaultSpec(7, FaultKind.ACCUMULATED, 0.90, 3),
)


def simulate_rainfall(
    end: np.datetime64,
    days: int = 1100,
    gauge_count: int = 12,
    seed: int = 0,
    include_faults: bool = True,
) -> SimulatedNetwork:
    """Simulate daily totals in mm, timestamped at midnight, up to the day before `end`."""
    rng = np.random.default_rng(seed)
    times = (end.astype("M8[D]") - np.arange(days, 0, -1) * DAY).astype(TIME_DTYPE)
    sites = _generate_sites(gauge_count, rng)
    totals = _simulate_totals(sites, days, rng)
    network = [
        build_series(Key(f"P{index + 1:03}", "rainfall"), site, times, totals[index])
        for index, site in enumerate(sites)
    ]
    measured_series = list(network)
    faults = []
    for spec in RAINFALL_FAULTS if include_faults else ():
        index = spec.gauge_index % gauge_count
        series = measured_series[index]
        rows = _select_fault_rows(series.values, spec, int(spec.start_fraction * days))
        measured_series[index] = _inject_fault(series, spec.kind, rows)
        fault_times = series.times[rows]
        faults.append(SimulatedFault(series.key, spec.kind, fault_times[0], fault_times[-1]))
    return SimulatedNetwork(measured_series, {series.key: series for series in network}, faults)


def _generate_sites(count: int, rng: Generator) -> list[Site]:
    """Place the gauges on a jittered grid that extends south-west from the simulated river."""
    rows, columns = np.divmod(np.arange(count), int(np.ceil(count**0.5)))
    south_km = SPACING_KM * (rows + rng.uniform(-0.35, 0.35, count))
    west_km = SPACING_KM * (columns + rng.uniform(-0.35, 0.35, count))
    elevations = 60 + 45 * np.sin(west_km / 14) * np.cos(south_km / 19)
    latitudes = 53.2 - south_km / _KM_PER_DEGREE_LATITUDE
    longitudes = -0.35 - west_km / _KM_PER_DEGREE_LONGITUDE
    names = [*_SITE_NAMES, *(f"Gauge {index + 1}" for index in range(len(_SITE_NAMES), count))]
    return [
        Site(f"{name} (Sample Rain)", round(latitude, 3), round(longitude, 3), round(elevation))
        for name, latitude, longitude, elevation in zip(
            names[:count], latitudes.tolist(), longitudes.tolist(), elevations.tolist(), strict=True
        )
    ]


def _simulate_totals(sites: list[Site], days: int, rng: Generator) -> Floats:
    """Return totals (sites, days) from the sum of two Gaussian fields: fronts and local showers."""
    distances = compute_distances_km(sites, sites)

    def generate_field(correlation_km: float) -> Floats:
        covariance = np.exp(-((distances / correlation_km) ** 1.5)) + 1e-6 * np.eye(len(sites))
        return np.linalg.cholesky(covariance) @ rng.normal(size=(len(sites), days))

    fronts = generate_field(300)
    showers = generate_field(25)
    shower_weight = 0.2 + 0.08 * np.cos(2 * np.pi * np.arange(days) / 365.25)
    orographic_factor = 1 + np.array([[site.elevation] for site in sites], float) / 400
    totals = (fronts + shower_weight * showers + 0.1).clip(0) ** 1.8 * 5 * orographic_factor
    return np.round(totals * rng.lognormal(0, 0.06, totals.shape), 1)


def _select_fault_rows(totals: Floats, spec: RainfallFaultSpec, first_day: int) -> slice:
    """Return the wettest period from `first_day` on; for false rain, the driest."""
    candidate_totals = totals[first_day : first_day + _MAX_FAULT_DELAY_DAYS + spec.day_count]
    windows = sliding_window_view(candidate_totals, spec.day_count)
    if spec.kind == FaultKind.ACCUMULATED:
        windows = windows[:, :-1]  # rain on the last day would be reported correctly
    wetness = np.sqrt(windows).sum(axis=1)
    delay = wetness.argmin() if spec.kind == FaultKind.FALSE_RAIN else wetness.argmax()
    start = first_day + int(delay)
    return slice(start, start + spec.day_count)


def _inject_fault(series: Series, kind: FaultKind, rows: slice) -> Series:
    values = series.values.copy()
    match kind:
        case FaultKind.GAP:
            values[rows] = np.nan
        case FaultKind.FALSE_RAIN:
            values[rows] += 37.4
        case FaultKind.UNIT:
            values[rows] *= 10
        case FaultKind.SHIFTED:
            values[rows] = np.roll(values, 1)[rows]
        case FaultKind.ACCUMULATED:
            values[rows] = 0
            values[rows.stop - 1] = series.values[rows].sum()
        case _:
            values[rows] = 0
    return replace_values(series, values.round(1))
