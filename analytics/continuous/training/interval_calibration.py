"""Fitting the suggestions' intervals, on gaps simulated in all series of a network at once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from analytics.continuous.imputation.intervals import IntervalModel
from analytics.continuous.model import NetworkEstimator
from analytics.continuous.network_state import (
    NetworkState,
    build_network_state,
    map_states,
    refine_estimates,
)
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.augmentation import FAULT_SPACING_ROWS
from analytics.core.arrays import Floats, Times, find_runs
from analytics.core.series import Key
from analytics.numerics.sampling import create_seeded_rng
from analytics.simulation.faults.continuous import generate_gap_mask

_MIN_TOTAL_ROWS = 300_000  # the network is copied until it has this many rows,
_MAX_COPY_COUNT = 10  # but no more often than this
_OUTAGE_PROBABILITY = 0.6  # that a shared outage affects a series
_ERROR_FLOOR = 1e-3  # keeps the errors positive for the gamma regression


def generate_states_with_gaps(
    network: NetworkState, estimators: Mapping[Key, NetworkEstimator]
) -> Iterator[NetworkState]:
    """Yield copies of `network` with simulated gaps and new estimates."""
    if not network:
        return
    times_by_series = [state.prepared.timeline.times for state in network.values()]
    copy_count = min(_MIN_TOTAL_ROWS // sum(map(len, times_by_series)) + 1, _MAX_COPY_COUNT)
    for copy_index in range(copy_count):
        outages = _generate_outages(max(times_by_series, key=len), copy_index)
        gapped_network = build_network_state(
            _inject_gaps(state, outages, copy_index) for state in network.values()
        )
        yield refine_estimates(gapped_network, estimators)


def fit_interval_models(
    network: NetworkState, estimators: Mapping[Key, NetworkEstimator]
) -> dict[str, IntervalModel]:
    """Return an interval model for each variable in `network`."""
    examples = defaultdict(list)
    for gapped_network in generate_states_with_gaps(network, estimators):
        for key, batch in map_states(partial(_measure_errors, network), gapped_network).items():
            examples[key.variable].append(batch)
    return {
        variable: IntervalModel.fit(*map(np.concatenate, zip(*batches, strict=True)))
        for variable, batches in examples.items()
    }


def _generate_outages(times: Times, copy_index: int) -> Times:
    """Return (start, end) of gaps that many series share, as when a radio link fails."""
    rng = create_seeded_rng("outages", copy_index)
    is_missing = generate_gap_mask(len(times), rng, 5 * FAULT_SPACING_ROWS)
    return times[np.column_stack(find_runs(is_missing))]


def _inject_gaps(state: SeriesState, outages: Times, copy_index: int) -> SeriesState:
    """Mask random gaps and some of the `outages`, and reset the estimate."""
    # Most real gaps affect all variables of a station, so every second copy is seeded by station.
    rng = create_seeded_rng("gaps", state.key if copy_index % 2 else state.key.station, copy_index)
    times = state.prepared.timeline.times
    is_missing = generate_gap_mask(len(times), rng, 2 * FAULT_SPACING_ROWS)
    selected_outages = outages[rng.random(len(outages)) < _OUTAGE_PROBABILITY]
    for start, end in np.searchsorted(times, selected_outages):
        is_missing[start:end] = True
    state = state.with_mask(state.detection.is_masked | is_missing)
    return replace(state, estimate=replace(state.estimate, values=np.zeros(len(times))))


def _measure_errors(complete_network: NetworkState, gapped: SeriesState) -> tuple[Floats, Floats]:
    """Return the imputed rows' features, and their errors over the residual's one-row change."""
    imputed_values, imputed_indices, features = gapped.compute_suggestion()
    true_values = complete_network[gapped.key].valid_values
    differences = gapped.prepared.properties.compute_difference(imputed_values, true_values)
    errors = np.abs(differences)[imputed_indices] / np.sqrt(gapped.estimate.residual_variogram[1])
    is_finite = np.isfinite(errors)
    return features[is_finite], errors[is_finite] + _ERROR_FLOOR
