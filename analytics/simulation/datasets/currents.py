"""A simulated HF-radar grid with a tide, wind drift and eddies, and with injected faults."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Times, find_runs
from analytics.core.assessment import FaultKind
from analytics.core.channels import CURRENT_COMPONENTS, GDOP, format_cell_name
from analytics.core.durations import HOUR
from analytics.core.series import Key, Site
from analytics.simulation.datasets.common import SimulatedFault, SimulatedNetwork, build_series

RADAR_STATION = "RADAR"
_LATITUDE = 53.5
_LONGITUDE = 0.9
SITE = Site("Sample Bight radar", _LATITUDE, _LONGITUDE)
# Cells are 3 km apart.
_LATITUDE_SPACING = 0.027
_LONGITUDE_SPACING = 0.0454
_MARGIN_CELLS = 4  # simulated on each side and then cropped, because the filters wrap around
_TIDAL_PERIOD_HOURS = 12.42
_DEFAULT_END = np.datetime64("2024-06-01T00:00")


class _GridFaultSpec(NamedTuple):
    kind: FaultKind
    vectors_per_fault: int
    max_hours: int
    width_cells: int


_FAULT_SPECS = (
    _GridFaultSpec(FaultKind.SPIKE, 600, 1, 1),
    _GridFaultSpec(FaultKind.OFFSET, 3000, 5, 1),
    _GridFaultSpec(FaultKind.PATCH, 9000, 2, 3),
    _GridFaultSpec(FaultKind.GAP, 400, 4, 1),
    _GridFaultSpec(FaultKind.GAP, 4000, 3, 3),
)


def simulate_currents(
    row_count: int = 10,
    column_count: int = 12,
    hours: int = 96,
    seed: int = 0,
    end: np.datetime64 | None = None,
) -> SimulatedNetwork:
    """Simulate hourly maps up to `end`, with spikes, offsets, patches, gaps and one noisy map."""
    rng = np.random.default_rng(seed)
    last_hour = (_DEFAULT_END if end is None else end).astype("M8[h]")
    times = (last_hour + np.arange(1 - hours, 1) * HOUR).astype(TIME_DTYPE)
    gdop = np.broadcast_to(
        np.linspace(0.5, 1.4, column_count).round(2), (hours, row_count, column_count)
    )
    flow = _simulate_flow(times, row_count, column_count, rng)
    true_values = (flow + 0.012 * gdop * rng.standard_normal(flow.shape, np.float32)).round(2)
    measured_values, kinds = _inject_faults(true_values, rng)

    measured_series, true_series, faults = [], {}, []
    for row, column in np.ndindex(row_count, column_count):
        cell = format_cell_name(
            _LATITUDE + (row - row_count // 2) * _LATITUDE_SPACING,
            _LONGITUDE + (column - column_count // 2) * _LONGITUDE_SPACING,
        )
        cell_kinds = kinds[:, row, column]
        is_present = cell_kinds != FaultKind.GAP
        present_times = times[is_present]
        periods = [
            (FaultKind(kind), times[start], times[stop - 1])
            for kind in np.unique(cell_kinds[cell_kinds > 0])
            for start, stop in zip(*find_runs(cell_kinds == kind), strict=True)
        ]
        for component, variable in enumerate(CURRENT_COMPONENTS):
            key = Key(RADAR_STATION, variable, cell)
            true_series[key] = build_series(
                key, SITE, times, true_values[component, :, row, column]
            )
            values = measured_values[component, is_present, row, column]
            measured_series.append(build_series(key, SITE, present_times, values))
            faults += [SimulatedFault(key, *period) for period in periods]
        key = Key(RADAR_STATION, GDOP, cell)
        measured_series.append(
            build_series(key, SITE, present_times, gdop[is_present, row, column])
        )
    return SimulatedNetwork(measured_series, true_series, faults)


def _simulate_flow(times: Times, row_count: int, column_count: int, rng: Generator) -> Floats:
    """Return the east and north velocities in m/s: (2, hours, rows, columns)."""
    shape = (len(times), row_count + 2 * _MARGIN_CELLS, column_count + 2 * _MARGIN_CELLS)

    def generate_smooth_field(sigma_hours: float, sigma_cells: float) -> Floats:
        noise = rng.standard_normal(shape, np.float32)
        sigmas = (sigma_hours, sigma_cells, sigma_cells)
        field = gaussian_filter(noise, sigmas, mode="wrap", truncate=3)
        return field / field.std()

    tidal_cycles = (times - _DEFAULT_END) / HOUR / _TIDAL_PERIOD_HOURS
    phase = 2 * np.pi * tidal_cycles[:, None, None] + np.arange(shape[1])[:, None] / 40
    # The eddies are the curl of a random stream function.
    north_gradient, east_gradient = np.gradient(generate_smooth_field(8, 2.5), axis=(1, 2))
    wind = gaussian_filter(rng.standard_normal((2, len(times), 1, 1)), (0, 6, 0, 0)) * 0.35
    east_turbulence = 0.02 * generate_smooth_field(0.7, 1)
    north_turbulence = 0.02 * generate_smooth_field(0.7, 1)
    east = 0.10 * np.cos(phase) - 0.35 * north_gradient + wind[0] + east_turbulence
    north = 0.28 * np.sin(phase) + 0.35 * east_gradient + wind[1] + north_turbulence
    interior = slice(_MARGIN_CELLS, -_MARGIN_CELLS)
    return np.stack([east, north])[:, :, interior, interior]


def _inject_faults(true_values: Floats, rng: Generator) -> tuple[Floats, Ints]:
    """Return the corrupted values, and each vector's `FaultKind`: (hours, rows, columns)."""
    values = true_values.copy()
    kinds = np.zeros(true_values.shape[1:], np.int8)
    for spec in _FAULT_SPECS:
        for _ in range(kinds.size // spec.vectors_per_fault + 1):
            hours = rng.integers(min(2, spec.max_hours), spec.max_hours + 1)
            sizes = np.array([hours, spec.width_cells, spec.width_cells])
            starts = rng.integers(np.maximum(kinds.shape - sizes, 1))
            region = tuple(
                slice(start, start + size) for start, size in zip(starts, sizes, strict=True)
            )
            if not kinds[region].any():
                error = rng.uniform(0.3, 0.8) * np.exp(2j * np.pi * rng.random())
                values[0][region] += error.real
                values[1][region] += error.imag
                kinds[region] = spec.kind
    noisy_hour = 2 * len(kinds) // 3  # radio interference affects a whole map
    is_present = kinds[noisy_hour] != FaultKind.GAP
    noise = rng.normal(0, 0.4, (2, is_present.sum()))
    values[:, noisy_hour, is_present] = true_values[:, noisy_hour, is_present] + noise
    kinds[noisy_hour, is_present] = FaultKind.NOISE
    return values.round(2), kinds
