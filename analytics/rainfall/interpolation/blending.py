"""Blending the IDW, kriging and SVM estimates into the network estimator's suggestions.

The blend is a weighted mean of square roots. Mappings are keyed by band name, and the network
estimator has the weight that the others leave.
"""

from collections.abc import Mapping

import numpy as np

from analytics.core.arrays import Floats
from analytics.rainfall.distribution import SQRT_TRACE_MM

_SHARE_COUNT = 20  # weights are multiples of 1 / _SHARE_COUNT
_MIN_GAIN_Z_SCORE = 2  # of the mean reduction in absolute error


def blend_estimates(
    network_estimates: Floats, estimates: Mapping[str, Floats], weights: Mapping[str, float]
) -> Floats:
    """Return the blended totals in mm. A missing estimate leaves its weight to the network's."""
    if not weights:
        return network_estimates
    sqrt_network = np.sqrt(network_estimates)
    blended = sqrt_network + sum(
        weight * np.nan_to_num(np.sqrt(estimates[name]) - sqrt_network)
        for name, weight in weights.items()
        if name in estimates
    )
    return np.where(blended < SQRT_TRACE_MM, 0, blended**2)


def fit_blend_weights(
    network_estimates: Floats, estimates: Mapping[str, Floats], totals: Floats
) -> dict[str, float]:
    """Return non-negative weights that reduce the mean absolute error on held-out `totals` (mm).

    Weight moves from the network estimator to the others, one share at a time, while the error
    falls. The result is empty unless the gain over `network_estimates` is significant.
    """
    is_usable = np.isfinite(network_estimates + totals)
    if not estimates or not is_usable.any():
        return {}
    network_estimates, totals = network_estimates[is_usable], totals[is_usable]
    estimates = {name: values[is_usable] for name, values in estimates.items()}

    def compute_errors(weights: Mapping[str, float]) -> Floats:
        return np.abs(blend_estimates(network_estimates, estimates, weights) - totals)

    weights: dict[str, float] = {}
    for _ in range(_SHARE_COUNT):
        candidates = [
            weights | {name: weights.get(name, 0) + 1 / _SHARE_COUNT} for name in estimates
        ]
        best = min([weights, *candidates], key=lambda candidate: compute_errors(candidate).mean())
        if best is weights:
            break
        weights = best
    gains = compute_errors({}) - compute_errors(weights)
    is_significant = gains.mean() > _MIN_GAIN_Z_SCORE * gains.std() / np.sqrt(len(gains))
    return weights if is_significant else {}
