"""Grouping of a grid's faulty vectors into episodes (one cell) and incidents (many cells).

Arrays "by fault" have one entry per faulty vector, sorted by cell and then by step, so that each
episode is a contiguous range.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from analytics.core.arrays import Ints, Mask, Times
from analytics.core.assessment import Episode, FaultKind, Flag, Level
from analytics.core.channels import CURRENT_COMPONENTS
from analytics.core.series import Key, Series
from analytics.core.settings import Currents
from analytics.currents.grid import Grid
from analytics.currents.results import GridAssessment
from analytics.currents.rules import MIN_MAP_VECTORS
from analytics.currents.vector_field import (
    CurrentMaps,
    build_neighbourhood_offsets,
    gather_neighbours,
    split_components,
)
from analytics.detection.limit_violations import (
    LimitViolation,
    find_range_violation,
    find_rate_violation,
)

# Between two consecutive faulty vectors of one episode:
_MAX_VALID_VECTORS = 1
_MAX_SPACING_STEPS = 12
_MIN_BAD_MAP_FRACTION = 0.25  # of faulty vectors, at which all faults of a map are one incident
# In units of change_scale. The default applies to a vector without a suggestion.
_DEFAULT_RELATIVE_ERROR = 10
_MAX_RELATIVE_ERROR = 100


class GridEpisodeContext(NamedTuple):
    """The data that episodes are described with, aligned with the axes of a `GridAssessment`."""

    grid: Grid  # may start before `times`
    times: Times
    maps: CurrentMaps
    settings: Currents
    change_scale: float


def generate_fault_episodes(
    assessment: GridAssessment, flags: Ints, levels: Ints, context: GridEpisodeContext
) -> Iterator[tuple[int, list[Episode]]]:
    """Yield each episode's cell index, and its eastward and northward `Episode`.

    `flags` and `levels` have shape (cells, steps).
    """
    # By fault.
    cells, steps = np.nonzero(assessment.kinds > FaultKind.GAP)
    if not len(cells):
        return
    is_start = _find_episode_starts(assessment.kinds, cells, steps)
    episode_ids = np.cumsum(is_start) - 1
    suggested = assessment.suggestion[0][:, cells, steps].T
    errors = np.nan_to_num(split_components(context.maps.values[steps, cells]) - suggested)
    magnitudes = np.hypot(*errors.T)
    relative_errors = np.where(
        magnitudes, magnitudes / context.change_scale, _DEFAULT_RELATIVE_ERROR
    ).clip(max=_MAX_RELATIVE_ERROR)

    # By episode.
    first_faults = np.flatnonzero(is_start)
    counts = np.bincount(episode_ids)
    largest_faults = np.lexsort((magnitudes, episode_ids))[first_faults + counts - 1]
    error_sums = np.add.reduceat(relative_errors, first_faults)
    max_probabilities, max_flags, max_levels = (
        np.maximum.reduceat(column[cells, steps], first_faults)
        for column in (assessment.probability, flags, levels)
    )
    max_probabilities = max_probabilities.astype(float).round(4)
    incident_ids, is_bad_map = _group_incidents(
        assessment, context.maps.neighbour_index, cells, steps, episode_ids
    )
    labels, cell_counts = _describe_incidents(
        incident_ids, cells[first_faults], steps[first_faults], context
    )

    for index, count in enumerate(counts.tolist()):
        first, largest, incident = first_faults[index], largest_faults[index], incident_ids[index]
        cell = cells[first]
        kind = FaultKind(assessment.kinds[cell, steps[largest]])
        episode_steps = steps[first : first + count]
        kind_steps = episode_steps[assessment.kinds[cell, episode_steps] == kind]
        extent = "one value" if count == 1 else f"{count:,} values"
        if description := _describe_failed_rule(kind, context, kind_steps, cell):
            if len(kind_steps) < count:
                extent = f"{len(kind_steps):,} of {count:,} flagged values"
        else:
            description = _describe_deviation(kind, magnitudes[largest])
        reason = f"The current at {context.grid.cells[cell]} {description}, for {extent}."
        if cell_counts[incident] > 1:
            incident_type = "bad map" if is_bad_map[index] else "patch"
            reason += f" It is one of {cell_counts[incident]:,} cells of a {incident_type}."
        episodes = [
            Episode(
                start=context.times[steps[first]],
                end=context.times[steps[first + count - 1]],
                count=count,
                kind=kind,
                level=Level(max_levels[index]),
                flag=Flag(max_flags[index]),
                probability=max_probabilities[index].item(),
                error=round(component_error, 3),
                severity=float(max_probabilities[index] * error_sums[index] / count**0.5),
                reason=reason,
                incident=labels[incident],
            )
            for component_error in errors[largest].tolist()
        ]
        yield cell, episodes


def build_gap_episode(
    cell_name: str, start: np.datetime64, end: np.datetime64, count: int
) -> Episode:
    """Return the episode of `count` missing vectors. Gaps with equal `start` share an incident."""
    subject = "1 vector is" if count == 1 else f"{count:,} vectors are"
    return Episode(
        start=start,
        end=end,
        count=count,
        kind=FaultKind.GAP,
        level=Level.MISSING,
        flag=Flag.MISSING,
        probability=1,
        error=0,
        severity=float(count),
        reason=f"At {cell_name}, {subject} missing.",
        incident=f"gap {start}",
    )


def _find_episode_starts(kinds: Ints, cells: Ints, steps: Ints) -> Mask:
    """Mark the faults that start an episode. Geometry faults never share one with other kinds."""
    valid_counts = np.cumsum(kinds == FaultKind.NONE, axis=1, dtype=np.int32)[cells, steps]
    is_break = (
        (np.diff(cells) != 0)
        | (np.diff(valid_counts) > _MAX_VALID_VECTORS)
        | (np.diff(steps) > _MAX_SPACING_STEPS)
        | np.diff(kinds[cells, steps] == FaultKind.GEOMETRY)
    )
    return np.r_[True, is_break]


def _group_incidents(
    assessment: GridAssessment, neighbour_index: Ints, cells: Ints, steps: Ints, episode_ids: Ints
) -> tuple[Ints, Mask]:
    """Return each episode's incident id, and whether that incident is a bad map.

    Incidents are the connected components of a graph with a node per episode and per map. Edges
    join episodes that are adjacent within a map, and join a bad map to its episodes.
    """
    episode_count, step_count = episode_ids[-1] + 1, assessment.kinds.shape[1]
    is_geometry = assessment.kinds[cells, steps] == FaultKind.GEOMETRY
    fault_indices = np.full((step_count, len(neighbour_index) + 1), -1, np.int32)
    fault_indices[steps, cells] = np.arange(len(cells))
    adjacent_faults = gather_neighbours(
        fault_indices, neighbour_index, steps, cells, build_neighbourhood_offsets(2)
    )
    is_linked = (adjacent_faults >= 0) & (is_geometry[adjacent_faults] == is_geometry[:, None])
    linked_faults, linked_offsets = np.nonzero(is_linked)

    present_counts = (assessment.kinds != FaultKind.GAP).sum(axis=0)
    fault_counts = np.bincount(steps[~is_geometry], minlength=step_count)
    min_fault_counts = np.maximum(_MIN_BAD_MAP_FRACTION * present_counts, MIN_MAP_VECTORS)
    is_bad_map = assessment.is_map_fault | (fault_counts >= min_fault_counts)
    is_in_bad_map = is_bad_map[steps] & ~is_geometry

    sources = np.r_[episode_ids[linked_faults], episode_ids[is_in_bad_map]]
    targets = np.r_[
        episode_ids[adjacent_faults[linked_faults, linked_offsets]],
        episode_count + steps[is_in_bad_map],
    ]
    node_count = episode_count + step_count
    graph = coo_array(
        (np.ones(len(sources), bool), (sources, targets)), shape=(node_count, node_count)
    )
    _, components = connected_components(graph, directed=False)
    episode_components, map_components = components[:episode_count], components[episode_count:]
    _, incident_ids = np.unique(episode_components, return_inverse=True)
    return incident_ids, np.isin(episode_components, map_components[is_bad_map])


def _describe_incidents(
    incident_ids: Ints, cells: Ints, start_steps: Ints, context: GridEpisodeContext
) -> tuple[list[str], Ints]:
    """Return each incident's label and number of cells, given arrays by episode.

    The label is the start time and the cell of the incident's earliest episode.
    """
    order = np.lexsort((cells, start_steps))
    earliest_episodes = order[np.unique(incident_ids[order], return_index=True)[1]]
    timestamps = np.datetime_as_string(context.times, "s")
    labels = [
        f"{timestamps[start_steps[episode]]} {context.grid.cells[cells[episode]]}"
        for episode in earliest_episodes
    ]
    cell_count = len(context.grid.cells)
    incident_cell_pairs = np.unique(incident_ids * cell_count + cells)
    return labels, np.bincount(incident_cell_pairs // cell_count)


def _describe_failed_rule(
    kind: FaultKind, context: GridEpisodeContext, steps: Ints, cell: int
) -> str:
    """Return the predicate for the rule that `cell` fails at `steps`, or else an empty string."""
    settings, times = context.settings, context.times[steps]
    speed = float(np.abs(context.maps.values[steps, cell]).max())
    gdops, radial_counts = context.maps.geometry[:, steps, cell]
    up_to = "up to " if len(steps) > 1 else ""
    match kind:
        case FaultKind.MALFORMED:
            return "is unreadable, contradictory or lacks a component"
        case FaultKind.LIMIT if speed > settings.top_speed:
            clause = LimitViolation(speed, settings.top_speed).format_clause(
                " m/s", is_measured=False
            )
            return f"runs at {up_to}{clause} m/s"
        case FaultKind.LIMIT | FaultKind.RATE:
            return _describe_component_violation(kind, _list_components(context, cell), times)
        case FaultKind.GEOMETRY if (gdops > settings.most_gdop).any():
            violation = LimitViolation(float(np.nanmax(gdops)), settings.most_gdop)
            return f"has a GDOP of {up_to}{violation.format_clause('', is_measured=False)}"
        case FaultKind.GEOMETRY:
            violation = LimitViolation(float(np.nanmin(radial_counts)), settings.fewest_radials)
            return f"has a radial count of {violation.format_clause('')}"
        case FaultKind.STUCK if all(
            _is_repeated(series, times) for series in _list_components(context, cell)
        ):
            return "repeats the previous vector"
        case _:
            return ""


def _describe_component_violation(kind: FaultKind, components: list[Series], times: Times) -> str:
    """Quote the first component that violates its range or, for the `kind` RATE, its rate."""
    for series in components:
        label = series.variable.label
        if kind == FaultKind.LIMIT and (violation := find_range_violation(series, times)):
            return f"has its {label} at {violation.format_clause(' m/s')}"
        if kind == FaultKind.RATE and (violation := find_rate_violation(series, times)):
            rate = violation.format_clause(" m/s an hour", is_measured=False)
            return f"changes its {label} by {rate}"
    return ""


def _describe_deviation(kind: FaultKind, error: float) -> str:
    """Return the predicate for an episode whose largest `error` is in m/s; 0 means unknown."""
    if not error:
        return f"shows a likely {kind.label}"
    return f"is up to {error:.2f} m/s from what the cells and steps around it imply"


def _list_components(context: GridEpisodeContext, cell: int) -> list[Series]:
    grid = context.grid
    keys = (Key(grid.station, name, grid.cells[cell]) for name in CURRENT_COMPONENTS)
    return [grid.series_by_key[key] for key in keys if key in grid.series_by_key]


def _is_repeated(series: Series, times: Times) -> bool:
    """Test whether the value at each of `times` equals that of the previous row."""
    rows = np.searchsorted(series.times, times)
    return bool(rows.all() and (series.values[rows] == series.values[rows - 1]).all())
