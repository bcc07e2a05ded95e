"""Evaluation cases: copies of series with seeded faults and gaps, independent of any model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.augmentation import augment_series
from analytics.continuous.training.baseline import fit_initial_baseline
from analytics.core.arrays import Floats, Ints, Mask, find_runs
from analytics.core.assessment import FaultKind
from analytics.core.channels import CURRENT_COMPONENTS
from analytics.core.series import Series
from analytics.core.timeline import estimate_sampling_step
from analytics.currents.grid import Grid, group_grid_series, parse_cell_coordinates
from analytics.currents.lattice import Lattice
from analytics.currents.model import CONTEXT_STEPS
from analytics.currents.rules import GridScales
from analytics.numerics import rolling
from analytics.numerics.sampling import create_seeded_rng
from analytics.rainfall.preprocessing.gauge_record import assign_rain_days
from analytics.simulation.faults.continuous import generate_gap_mask
from analytics.simulation.faults.currents import inject_currents_faults
from analytics.simulation.faults.rainfall import inject_rainfall_faults

_SEED_NAME = "probe"  # part of every seed; another string gives other cases
_SPACING_ROWS = 150  # between the faults of a continuous series, and between its gaps
_RAIN_SPACING_DAYS = 50  # between a rain gauge's faults
_RAIN_GAP_FRACTION = 0.04  # of the days
_MIN_RAIN_ERROR_MM = 2  # per day, for a fault to be significant
_MAX_CELL_COUNT = 150  # of a grid
_MAX_ALARM_SPACING_ROWS = 3  # within one run of alarms


class EvaluationCase(NamedTuple):
    """A series with injected faults, and its ground truth. The arrays have the series' rows."""

    series: Series
    true_values: Floats  # the correct imputation of a gap; not used within faults
    fault_ids: Ints  # distinct for each fault; 0 on valid rows
    is_significant: Mask  # the error is large enough that a detector should flag the row

    @classmethod
    def from_series(cls, series: Series) -> EvaluationCase:
        """Return a case without faults."""
        row_count = len(series.times)
        return cls(series, series.values, np.zeros(row_count, np.int8), np.zeros(row_count, bool))

    def compute_fault_hits(self, alarms: Mask) -> Mask:
        """Return, for each fault, whether at least half of its significant rows have an alarm."""
        _, fault_indices = np.unique(self.fault_ids[self.is_significant], return_inverse=True)
        alarm_counts = np.bincount(fault_indices, alarms[self.is_significant])
        return alarm_counts >= np.bincount(fault_indices) / 2

    def compute_false_alarm_lengths(self, alarms: Mask) -> Ints:
        """Return the number of alarms in each run of alarms that lies mostly outside the faults."""
        distances = rolling.count_rows_since(alarms, _MAX_ALARM_SPACING_ROWS)
        starts, ends = find_runs(distances < _MAX_ALARM_SPACING_ROWS)
        all_counts = np.r_[0, np.cumsum(alarms)]
        true_counts = np.r_[0, np.cumsum(alarms & (self.fault_ids > 0))]
        lengths = all_counts[ends] - all_counts[starts]
        return lengths[true_counts[ends] - true_counts[starts] < lengths / 2]


def build_case_from_state(
    state: SeriesState, rng: Generator, spacing_rows: float
) -> tuple[EvaluationCase, Ints]:
    """Inject faults and gaps into a continuous series. Also return each row's `FaultKind`.

    The case has a row for each step of the timeline. Masked rows become gaps.
    """
    prepared = state.prepared
    rows = ~prepared.timeline.is_padding
    injected, is_negligible = augment_series(state, rng, spacing_rows)
    is_fault = injected.fault_ids > 0
    is_gap = generate_gap_mask(len(rows), rng, spacing_rows) & ~is_fault
    values = injected.values % 360 if prepared.properties.is_circular else injected.values
    values = np.where(is_gap, np.nan, values)
    series = replace(
        _build_unreviewed_series(prepared.series, values[rows]), times=prepared.timeline.times[rows]
    )
    # After a lasting step, the correct imputation of a gap is the shifted value.
    true_values = np.where(is_fault, np.nan, injected.values)
    is_significant = is_fault & ~is_negligible & np.isfinite(values)
    case = EvaluationCase(series, true_values[rows], injected.fault_ids[rows], is_significant[rows])
    return case, injected.kinds[rows]


def generate_continuous_cases(
    window: Sequence[Series], count: int
) -> Iterator[list[EvaluationCase]]:
    """Yield `count` copies of `window`. A series that gets only rule checks gets no faults."""
    states = [
        SeriesState.from_prepared(
            prepare_series(series, fit_initial_baseline(series), is_live=False)
        )
        for series in window
    ]

    def build_case(state: SeriesState, copy_index: int) -> EvaluationCase:
        if not state.prepared.baseline.change_scale:
            return EvaluationCase.from_series(state.prepared.series)
        rng = create_seeded_rng(_SEED_NAME, state.key, copy_index)
        return build_case_from_state(state, rng, _SPACING_ROWS)[0]

    for copy_index in range(count):
        yield [build_case(state, copy_index) for state in states]


def generate_rainfall_cases(window: Sequence[Series], count: int) -> Iterator[list[EvaluationCase]]:
    """Yield `count` copies of the rain gauges in `window`."""
    for copy_index in range(count):
        yield [
            _build_gauge_case(series, create_seeded_rng(_SEED_NAME, series.key, copy_index))
            for series in window
        ]


def _build_gauge_case(series: Series, rng: Generator) -> EvaluationCase:
    """Inject faults into the daily totals. They scale a wet day's rows, or split equally if dry."""
    days = assign_rain_days(series.times, estimate_sampling_step(series.times), day_start_hour=0)
    _, day_indices = np.unique(days, return_inverse=True)
    totals = np.bincount(day_indices, series.values).astype(float)
    corrupted_totals, kinds = inject_rainfall_faults(totals, rng, _RAIN_SPACING_DAYS)
    fractions = np.divide(
        series.values,
        totals[day_indices],
        out=1 / np.bincount(day_indices)[day_indices],
        where=totals[day_indices] > 0,
    )
    run_numbers = np.cumsum(np.diff(kinds, prepend=0) != 0)
    fault_ids = np.where(kinds == FaultKind.NONE, 0, run_numbers)[day_indices]
    is_fault = fault_ids > 0
    values = np.where(is_fault, (fractions * corrupted_totals[day_indices]).round(2), series.values)
    is_gap_day = rng.random(len(totals)) < _RAIN_GAP_FRACTION
    values[is_gap_day[day_indices] & ~is_fault] = np.nan
    is_large_error = np.abs(corrupted_totals - totals) >= _MIN_RAIN_ERROR_MM
    is_significant = is_large_error[day_indices] & (values != series.values) & is_fault
    return EvaluationCase(
        _build_unreviewed_series(series, values), series.values, fault_ids, is_significant
    )


def generate_currents_cases(window: Sequence[Series], count: int) -> Iterator[list[EvaluationCase]]:
    """Yield `count` copies of the centre of each grid. Ancillary series are included unchanged."""
    for grid_series in map(_select_central_cells, group_grid_series(window).values()):
        grid = Grid.from_series(grid_series, CONTEXT_STEPS)
        maps = grid.build_maps(Lattice.from_coordinates(parse_cell_coordinates(grid.cells)))
        change_scale = GridScales.from_maps(maps).change_scale
        for copy_index in range(count):
            rng = create_seeded_rng(_SEED_NAME, grid.station, copy_index)
            field, kinds = inject_currents_faults(
                maps.values, maps.neighbour_index, change_scale, rng
            )
            cases = [
                EvaluationCase.from_series(series)
                for series in grid_series
                if series.key.variable not in CURRENT_COMPONENTS
            ]
            for name, component in zip(CURRENT_COMPONENTS, (field.real, field.imag), strict=True):
                for cell, series, steps in grid.iterate_cell_series(name):
                    is_fault = kinds[steps, cell] > 0
                    corrupted = _build_unreviewed_series(series, component[steps, cell])
                    cases.append(
                        EvaluationCase(corrupted, series.values, _number_runs(is_fault), is_fault)
                    )
            yield cases


def _select_central_cells(grid_series: list[Series]) -> list[Series]:
    cells = sorted({series.key.channel for series in grid_series})
    coordinates = parse_cell_coordinates(cells)
    distances = np.hypot(*(coordinates - np.median(coordinates, axis=0)).T)
    selected = {cells[index] for index in np.argsort(distances, kind="stable")[:_MAX_CELL_COUNT]}
    return [series for series in grid_series if series.key.channel in selected]


def build_reviewed_case(series: Series) -> EvaluationCase:
    """Return a case whose faults are the raw values that reviewers corrected or rejected."""
    if series.replaced_values is None:
        return EvaluationCase.from_series(series)
    is_fault = np.isfinite(series.replaced_values)
    raw_series = _build_unreviewed_series(
        series, np.where(is_fault, series.replaced_values, series.values)
    )
    return EvaluationCase(raw_series, series.values, _number_runs(is_fault), is_fault)


def _number_runs(mask: Mask) -> Ints:
    """Return a distinct positive number for each run of true rows, and 0 elsewhere."""
    return np.where(mask, np.cumsum(np.diff(mask, prepend=False)), 0)


def _build_unreviewed_series(series: Series, values: Floats) -> Series:
    """Return `series` with `values`, and without malformed rows or reviewers' decisions."""
    return replace(
        series,
        values=values.astype(float),
        is_malformed=np.zeros(len(values), bool),
        is_confirmed=None,
        replaced_values=None,
    )
