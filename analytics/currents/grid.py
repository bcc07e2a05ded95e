"""Conversion of a station's per-cell series to arrays by step and cell."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Times
from analytics.core.channels import (
    CURRENT_COMPONENTS,
    GDOP,
    RADIALS,
    is_cell,
    parse_channel_position,
)
from analytics.core.series import Key, Series
from analytics.core.timeline import Timeline
from analytics.currents.lattice import Lattice
from analytics.currents.vector_field import MISSING_VECTOR, CurrentMaps
from analytics.numerics import rolling

MAX_GRID_VECTORS = 60_000_000  # cells times steps in one assessment; each takes about 300 bytes


def group_grid_series(all_series: Iterable[Series]) -> dict[str, list[Series]]:
    """Return the cell series of each station that has a grid of currents, by station."""
    series_by_station: dict[str, list[Series]] = {}
    for series in all_series:
        if is_cell(series.key):
            series_by_station.setdefault(series.key.station, []).append(series)
    return {
        station: station_series
        for station, station_series in sorted(series_by_station.items())
        if any(series.key.variable in CURRENT_COMPONENTS for series in station_series)
    }


def parse_cell_coordinates(cell_names: Sequence[str]) -> Floats:
    """Return the latitude and longitude in each name, with shape (cells, 2)."""
    return np.array([parse_channel_position(name)[:2] for name in cell_names], float)


@dataclass(frozen=True, eq=False)
class Grid:
    """One station's cell series on a common time axis."""

    station: str
    cells: list[str]  # sorted channel names
    series_by_key: dict[Key, Series]
    times: Times  # of every map, including missing ones
    # A long outage is truncated, and its last remaining step represents the omitted ones.
    step_counts: Ints  # the number of steps that each of `times` represents
    end_times: Times  # the last time that each of `times` represents

    @classmethod
    def from_series(
        cls, grid_series: Sequence[Series], outage_steps: int, is_live: bool = False
    ) -> Grid:
        """Build the time axis, keeping `outage_steps` of each outage that is too long for rows.

        Raise ValueError if the grid exceeds `MAX_GRID_VECTORS`.
        """
        components = [series for series in grid_series if series.key.variable in CURRENT_COMPONENTS]
        station = components[0].key.station
        cells = sorted({series.key.channel for series in components})
        map_times = _merge_times(series.times for series in components)
        placeholder = Series(
            components[0].key, map_times, np.zeros(len(map_times)), np.zeros(len(map_times), bool)
        )
        timeline = Timeline.from_series(placeholder, is_live)
        padding_depths = rolling.count_rows_since(~timeline.is_padding, outage_steps + 1)
        is_after_last_map = np.searchsorted(map_times, timeline.times) == len(map_times)
        times = timeline.times[(padding_depths <= outage_steps) & ~is_after_last_map]
        if len(cells) * len(times) > MAX_GRID_VECTORS:
            raise ValueError(
                f"{station} has {len(cells):,} cells and {len(times):,} steps, "
                f"over {MAX_GRID_VECTORS:,} together: check a shorter period or a smaller area"
            )
        step_counts, end_times = np.ones(len(times), int), times.copy()
        for _, outage_end, outage_length in timeline.outages:
            step = np.searchsorted(times, outage_end) - 1
            step_counts[step] = outage_length - outage_steps + 1
            end_times[step] = outage_end
        series_by_key = {series.key: series for series in grid_series}
        return cls(station, cells, series_by_key, times, step_counts, end_times)

    def build_maps(self, lattice: Lattice) -> CurrentMaps:
        """Return the vectors and their geometry. A vector with one missing component is missing."""
        values = np.empty((len(self.times), len(self.cells) + 1), np.complex64)
        values.real, values.imag = map(self.build_variable_array, CURRENT_COMPONENTS)
        values[np.isnan(values)] = MISSING_VECTOR
        geometry = np.array(
            [self.build_variable_array(GDOP), self.build_variable_array(RADIALS)], order="C"
        )
        neighbour_index = lattice.build_neighbour_index(parse_cell_coordinates(self.cells))
        return CurrentMaps(values, geometry, neighbour_index)

    def build_variable_array(self, variable: str) -> Floats:
        """Return the values of `variable` with shape (steps, cells + 1); NaN where missing."""
        values = np.full((len(self.cells) + 1, len(self.times)), np.nan, np.float32)
        for cell, series, steps in self.iterate_cell_series(variable):
            values[cell, steps] = series.values
        return values.T

    def iterate_cell_series(self, variable: str) -> Iterator[tuple[int, Series, Ints]]:
        """Yield the cell index, the series and its rows' step indices, for each cell's `variable`.

        Rows that are not on the time axis, such as a GDOP without any vector, are dropped.
        """
        grid_times_us = self.times.view(np.int64)
        for cell, name in enumerate(self.cells):
            series = self.series_by_key.get(Key(self.station, variable, name))
            if series and (len(grid_times_us) or not len(series.times)):
                times_us = series.times.astype(self.times.dtype, copy=False).view(np.int64)
                steps = np.searchsorted(grid_times_us, times_us).clip(max=len(grid_times_us) - 1)
                is_on_axis = grid_times_us[steps] == times_us
                if not is_on_axis.all():
                    series, steps = series.select_rows(is_on_axis), steps[is_on_axis]
                yield cell, series, steps


def _merge_times(time_arrays: Iterable[Times]) -> Times:
    """Return the sorted union. Cells share most times, so an array with no new time is skipped."""
    union = np.array([], np.int64)
    for times in time_arrays:
        times_us = times.astype(TIME_DTYPE, copy=False).view(np.int64)
        is_subset = len(union) > 0 and np.array_equal(
            union.take(np.searchsorted(union, times_us), mode="clip"), times_us
        )
        if not is_subset:
            union = np.union1d(union, times_us)
    return union.view(TIME_DTYPE)
