"""Finding the series that may serve as another's predictors."""

from collections.abc import Mapping

import numpy as np
import scipy  # imports its submodules on first use; assessing with a saved model needs none

from analytics.core.arrays import Floats
from analytics.core.predictor import MIN_OVERLAP_ROWS
from analytics.core.series import Key, Site
from analytics.numerics.distance import compute_distances_km

_CANDIDATE_COUNT = 24
_OTHER_VARIABLE_DISTANCE_FACTOR = 4  # prefers the target's variable to nearer series of others
_MAX_DERIVED_DISAGREEMENT = 0.01  # fraction of the changes
_MIN_DERIVED_RANK_CORRELATION = 0.7


def find_nearest_series(target: Key, sites: Mapping[Key, Site]) -> list[Key]:
    """Return candidates: those at the target's station, the nearest, then those without a position.

    Series without a distance displace at most half of the _CANDIDATE_COUNT nearest ones.
    """
    keys = sorted(sites.keys() - {target}, key=lambda key: (key.variable != target.variable, key))
    same_station = [key for key in keys if key.station == target.station]
    remote = [key for key in keys if key.station != target.station]
    [distances_km] = compute_distances_km([sites[target]], [sites[key] for key in remote])
    distances = {
        key: distance * (1 if key.variable == target.variable else _OTHER_VARIABLE_DISTANCE_FACTOR)
        for key, distance in zip(remote, distances_km, strict=True)
    }
    unlocated = [key for key in remote if np.isnan(distances[key])]
    located = [key for key in remote if not np.isnan(distances[key])]
    located.sort(key=lambda key: distances[key])
    nearest = located[: max(_CANDIDATE_COUNT // 2, _CANDIDATE_COUNT - len(unlocated))]
    return (
        same_station[:_CANDIDATE_COUNT] + nearest + unlocated[: 2 * _CANDIDATE_COUNT - len(nearest)]
    )


def is_derived(target: Floats, source: Floats) -> bool:
    """Test whether one series is computed from the other, as discharge from level by a rating.

    Two instruments sometimes change in opposite directions, or one changes while the other does
    not. A computed series never does, even when its rating curve is replaced.
    """
    target_changes, source_changes = np.diff(target), np.diff(source)
    has_change = np.isfinite(target_changes * source_changes) & (
        (target_changes != 0) | (source_changes != 0)
    )
    if has_change.sum() < MIN_OVERLAP_ROWS // 3:
        return False
    target_changes, source_changes = target_changes[has_change], source_changes[has_change]
    opposite_fraction = np.mean(target_changes * source_changes < 0)
    one_sided_fraction = min(np.mean(target_changes == 0), np.mean(source_changes == 0))
    if opposite_fraction + one_sided_fraction >= _MAX_DERIVED_DISAGREEMENT:
        return False
    correlation = scipy.stats.spearmanr(target_changes, source_changes).statistic
    return bool(correlation > _MIN_DERIVED_RANK_CORRELATION)
