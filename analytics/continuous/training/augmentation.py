"""Copies of a cleaned series with simulated natural events and faults."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from analytics.continuous.matched_filters import MAX_SEGMENT_ROWS
from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.series_state import SeriesState
from analytics.core.arrays import Floats, Mask, find_runs
from analytics.core.assessment import FaultKind
from analytics.core.series_properties import SeriesProperties
from analytics.numerics import rolling
from analytics.numerics.sampling import create_seeded_rng
from analytics.rules.checks import count_preceding_repeats
from analytics.simulation.faults.continuous import (
    INJECTABLE_KINDS,
    InjectedFaults,
    inject_continuous_faults,
)
from analytics.simulation.faults.natural_events import generate_natural_events

FAULT_SPACING_ROWS = 200  # valid rows between simulated faults
_MAX_COPY_COUNT = 120
_MAX_SPIKE_ROWS = 6  # of a reviewed fault that is labelled as a spike
_STEP_PROBABILITY_WITHOUT_DATUM = 0.15  # that a copy of such a variable may get steps


def plan_augmented_copies(
    states: Sequence[SeriesState], row_count: int, *seed_names: str | int
) -> list[tuple[SeriesState, Generator]]:
    """Cycle through `states` up to `row_count` valid rows, pairing each with a seeded generator."""
    order = create_seeded_rng(*seed_names).permutation(len(states))
    copies: list[tuple[SeriesState, Generator]] = []
    while row_count > 0 and len(copies) < _MAX_COPY_COUNT:
        state = states[order[len(copies) % len(order)]]
        copies.append((state, create_seeded_rng(*seed_names, state.key, len(copies))))
        row_count -= np.isfinite(state.valid_values).sum()
    return copies


def augment_series(
    state: SeriesState,
    rng: Generator,
    spacing_rows: float = FAULT_SPACING_ROWS,
    event_rate: float = 0,
    include_reviewed_faults: bool = False,
) -> tuple[InjectedFaults, Mask]:
    """Inject faults into the series' valid values, in the variable's unit.

    Also return the faulty rows whose error is too small to count. `event_rate` is the number of
    simulated natural events per row. `include_reviewed_faults` restores the raw values that
    reviewers corrected or rejected, as further faults.
    """
    prepared = state.prepared
    properties, change_scale = prepared.properties, prepared.baseline.change_scale
    valid_values = np.where(state.detection.is_masked, np.nan, prepared.measured_values)
    true_values = properties.transform(valid_values)
    if event_rate:
        value_range = prepared.baseline.quantiles[2] - prepared.baseline.quantiles[0]
        true_values = true_values + generate_natural_events(
            len(valid_values),
            change_scale,
            value_range,
            rng,
            1 / event_rate,
            prepared.variable.allows_steps,
        )
    # Live, a lasting step cannot be distinguished from an offset that will end. A sensor without
    # a datum rarely has steps: its jumps are the ends of drifts.
    has_steps = not prepared.is_live and (
        prepared.variable.has_datum or rng.random() < _STEP_PROBABILITY_WITHOUT_DATUM
    )
    kinds = INJECTABLE_KINDS if has_steps else INJECTABLE_KINDS - {FaultKind.STEP}
    injected = inject_continuous_faults(true_values, change_scale, rng, spacing_rows, kinds)
    injected = injected._replace(
        values=_round_to_resolution(injected.values, valid_values, properties)
    )
    replaced_values = prepared.series.replaced_values
    if include_reviewed_faults and replaced_values is not None:
        injected = _add_reviewed_faults(injected, prepared, replaced_values)
        imputed_values = state.imputed_values + prepared.tide
        true_values = np.where(np.isnan(true_values), imputed_values, true_values)

    differences = properties.compute_difference(properties.transform(injected.values), true_values)
    errors = np.nan_to_num(np.abs(differences)) / change_scale
    return injected, _find_negligible_rows(injected, errors, prepared.is_live)


def _round_to_resolution(
    transformed_values: Floats, original_values: Floats, properties: SeriesProperties
) -> Floats:
    """Invert the transform and round as the sensor would, keeping equal values equal."""
    exact = properties.inverse_transform(transformed_values)
    increments = np.rint((exact - original_values) / properties.resolution)
    rounded = original_values + increments * properties.resolution
    has_changed = np.r_[True, exact[1:] != exact[:-1]]
    return rounded[np.arange(len(exact)) - rolling.count_rows_since(has_changed, len(exact))]


def _find_negligible_rows(injected: InjectedFaults, errors: Floats, is_live: bool) -> Mask:
    """Mark the faulty rows that no detector could find. `errors` are in units of change_scale."""
    fault_ids = injected.fault_ids
    is_detectable_fault = np.bincount(fault_ids, errors > 1.5) > 0.2 * np.bincount(fault_ids)
    # Live, a small drift cannot be distinguished from a flood that is estimated badly.
    min_gradual_error = 10 if is_live else 2
    is_gradual = np.isin(injected.kinds, [FaultKind.DRIFT, FaultKind.HUMP])
    is_too_early = is_gradual & (errors < min_gradual_error)
    if is_live:
        is_short_run = count_preceding_repeats(injected.values) < 6
        is_too_early |= (injected.kinds == FaultKind.STUCK) & is_short_run & (errors < 4)
    return (fault_ids > 0) & (~is_detectable_fault[fault_ids] | is_too_early)


def _add_reviewed_faults(
    injected: InjectedFaults, prepared: PreparedSeries, replaced_values: Floats
) -> InjectedFaults:
    """Add each run of `replaced_values` as a fault, unless it overlaps a simulated one."""
    values, kinds = injected.values.copy(), injected.kinds.copy()
    fault_ids = injected.fault_ids.copy()
    timeline_rows = np.searchsorted(prepared.timeline.times, prepared.series.times)
    for start, end in zip(*find_runs(np.isfinite(replaced_values)), strict=True):
        rows, raw_values = timeline_rows[start:end], replaced_values[start:end]
        # A longer correction is a change of datum, which cannot be detected in any single row.
        if len(rows) <= MAX_SEGMENT_ROWS and not fault_ids[rows].any():
            long_kind = FaultKind.OFFSET if np.ptp(raw_values) else FaultKind.STUCK
            values[rows] = raw_values
            fault_ids[rows] = fault_ids.max() + 1
            kinds[rows] = FaultKind.SPIKE if len(rows) <= _MAX_SPIKE_ROWS else long_kind
    return injected._replace(values=values, kinds=kinds, fault_ids=fault_ids)
