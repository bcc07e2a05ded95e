"""Fitting the weights that combine two imputations, on gaps simulated in the whole network."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

import numpy as np

from analytics.continuous.imputation import ensemble
from analytics.continuous.model import NetworkEstimator
from analytics.continuous.network_state import NetworkState, build_estimator_inputs
from analytics.continuous.training.interval_calibration import generate_states_with_gaps
from analytics.core.arrays import Floats
from analytics.core.series import Key
from analytics.forecasting import bands

_MAX_COPY_COUNT = 3  # of the network


def fit_ensemble_weights_by_series(
    network: NetworkState,
    estimators: Mapping[Key, NetworkEstimator],
    band_weights: bands.BandWeights,
) -> dict[Key, Floats]:
    """Return each series' weights. A variable's series share them, because each has few gaps."""
    if not any(map(bands.can_impute, band_weights.values())):
        return {}
    examples = defaultdict(list)
    for gapped_network in islice(generate_states_with_gaps(network, estimators), _MAX_COPY_COUNT):
        inputs = build_estimator_inputs(gapped_network)
        for key, imputation in bands.impute_with_estimators(band_weights, inputs).items():
            true_values = network[key].valid_values + network[key].prepared.tide
            rows, linear_fill, terms = ensemble.build_ensemble_terms(inputs[key], imputation)
            targets = inputs[key].wrap_difference(true_values[rows] - linear_fill)
            examples[key.variable].append(np.column_stack([terms, targets])[np.isfinite(targets)])

    weights = {}
    for variable, batches in examples.items():
        table = np.vstack(batches)
        weights[variable] = ensemble.fit_ensemble_weights(table[:, :-1], table[:, -1])
    return {key: weights[key.variable] for key in band_weights if key.variable in weights}
