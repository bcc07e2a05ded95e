"""Joint fits for groups of series with the same variable and step.

A group shares its neural parameters, so the fit's time hardly grows with the number of series.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.series import Key
from analytics.forecasting.base import EstimatorInput, Weights
from analytics.numerics.torch_utils import use_single_thread

MAX_NORMALISED_TARGET = 20


class SharedFitMember(NamedTuple):
    """One series of a group."""

    estimator_input: EstimatorInput
    series_weights: Weights  # those that it does not share
    previous_weights: Weights | None


def fit_shared_weights(
    records: Sequence[EstimatorInput],
    previous: Sequence[Weights | None],
    fit_series: Callable[[EstimatorInput], Weights | None],
    fit_group: Callable[[Sequence[SharedFitMember], np.random.Generator], Weights],
) -> list[Weights | None]:
    """Return each record's weights from `fit_series`, merged with its group's from `fit_group`.

    A record for which `fit_series` returns None gets None. The weights do not depend on the order
    of `records`.
    """
    groups = defaultdict(list)
    pairs = sorted(zip(records, previous, strict=True), key=lambda pair: pair[0].key)
    for record, previous_weights in pairs:
        if series_weights := fit_series(record):
            step_seconds = record.step / np.timedelta64(1, "s")
            member = SharedFitMember(record, series_weights, previous_weights)
            groups[record.key.variable, step_seconds].append(member)
    weights_by_key: dict[Key, Weights] = {}
    with use_single_thread():
        for group in groups.values():
            shared_weights = fit_group(group, np.random.default_rng(0))
            for member in group:
                weights_by_key[member.estimator_input.key] = member.series_weights | shared_weights
    return [weights_by_key.get(record.key) for record in records]


def compute_normalised_targets(record: EstimatorInput, baseline: Floats, scale: Floats) -> Floats:
    """Return the dimensionless residuals `(values - baseline) / scale`; NaN in invalid rows."""
    residuals = (record.values - baseline) / scale
    targets = np.clip(residuals, -MAX_NORMALISED_TARGET, MAX_NORMALISED_TARGET)
    return np.where(record.is_valid, targets, np.nan)
