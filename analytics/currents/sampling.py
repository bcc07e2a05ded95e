"""Bounded sampling of a grid, so that fitting time depends on neither its area nor its duration."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from analytics.core.channels import CURRENT_COMPONENTS, parse_channel_position
from analytics.core.series import Series
from analytics.core.timeline import estimate_sampling_step
from analytics.currents.grid import parse_cell_coordinates
from analytics.currents.vector_field import MISSING_VECTOR, CurrentMaps

_MAX_SAMPLE_VECTORS = 120_000
_SUBGRID_COUNT = 8
_MAX_SUBGRID_CELLS = 320


def sample_subgrids(history: Sequence[Series], rng: Generator) -> list[list[Series]]:
    """Return the series of several subgrids, or of the entire grid if it is small.

    A subgrid is a compact area and a short period, centred on a randomly drawn vector.
    """
    components = [series for series in history if series.key.variable in CURRENT_COMPONENTS]
    row_counts = np.array([len(series.times) for series in components])
    if row_counts.sum() <= len(CURRENT_COMPONENTS) * _MAX_SAMPLE_VECTORS:
        return [list(history)]
    cell_names = sorted({series.key.channel for series in components})
    tree = KDTree(parse_cell_coordinates(cell_names))
    cell_count = min(len(cell_names), _MAX_SUBGRID_CELLS)
    step = estimate_sampling_step(components[row_counts.argmax()].times)
    half_duration = step * (_MAX_SAMPLE_VECTORS // _SUBGRID_COUNT // cell_count // 2)
    subgrids = []
    for index in rng.choice(len(components), _SUBGRID_COUNT, p=row_counts / row_counts.sum()):
        centre_time = rng.choice(components[index].times)
        centre_position = parse_channel_position(components[index].key.channel)[:2]
        _, nearest_cells = tree.query(centre_position, range(1, cell_count + 1))
        selected_names = {cell_names[cell] for cell in nearest_cells}
        subgrids.append(
            [
                series.select_time_range(centre_time - half_duration, centre_time + half_duration)
                for series in history
                if series.key.channel in selected_names
            ]
        )
    return subgrids


def concatenate_maps(subgrids: Sequence[CurrentMaps]) -> CurrentMaps:
    """Join `subgrids` along the cell axis. Cells of different subgrids are never neighbours."""
    step_count = max(len(subgrid.values) for subgrid in subgrids)
    padding_cell = sum(len(subgrid.neighbour_index) for subgrid in subgrids)
    values = np.full((step_count, padding_cell + 1), MISSING_VECTOR)
    geometry = np.full((2, *values.shape), np.nan, np.float32)
    neighbour_indices = []
    first_cell = 0
    for subgrid in subgrids:
        cell_count = len(subgrid.neighbour_index)
        steps, cells = slice(len(subgrid.values)), slice(first_cell, first_cell + cell_count)
        values[steps, cells] = subgrid.values[:, :-1]
        geometry[:, steps, cells] = subgrid.geometry[..., :-1]
        has_neighbour = subgrid.neighbour_index < cell_count
        neighbour_indices.append(
            np.where(has_neighbour, subgrid.neighbour_index + first_cell, padding_cell)
        )
        first_cell += cell_count
    return CurrentMaps(values, geometry, np.concatenate(neighbour_indices).astype(np.int32))
