"""Flags from adapted probabilities, and their agreement with reviewers' labels."""

import numpy as np

from analytics.continuous.adaptation.labels import Label
from analytics.continuous.adaptation.model import MAX_RUN_ROWS, FlagRule
from analytics.core.arrays import Floats, Ints, Mask
from analytics.numerics import rolling

_MAX_EPISODE_STEP_ROWS = 3  # marked rows at most this far apart form one episode
_HYSTERESIS_FRACTION = 0.5  # of `add_threshold`, down to which an added flag spreads


def apply_flag_rule(rule: FlagRule, probability: Floats, is_flagged: Mask, is_live: bool) -> Mask:
    """Return the rows that are flagged after adaptation. `probability` is NaN at missing rows.

    A run that the detector flagged is retained or removed as a whole.
    """
    has_value = np.isfinite(probability)
    is_retained = is_flagged & rolling.grow_from_seeds(
        is_flagged & ~(probability < rule.retain_threshold), ~is_flagged, is_live, MAX_RUN_ROWS
    )
    smoothed = rolling.compute_rolling_mean(
        probability, rule.smoothing_rows, 0 if is_live else rule.smoothing_rows
    )
    is_added = has_value & rolling.grow_from_seeds(
        has_value & (smoothed >= rule.add_threshold),
        ~(smoothed >= _HYSTERESIS_FRACTION * rule.add_threshold),
        is_live,
        MAX_RUN_ROWS,
    )
    return is_retained | is_added


def number_episodes(mask: Mask) -> Ints:
    """Return the episode number, from 0, of each true row of `mask`."""
    rows = np.flatnonzero(mask)
    return np.cumsum(np.diff(rows, prepend=rows[:1]) > _MAX_EPISODE_STEP_ROWS)


def count_outcomes(is_flagged: Mask, labels: Ints) -> Ints:
    """Count hits, false alarms and misses (columns) of episodes and of values (rows).

    Rows without a label are not counted. A fault is hit if any of its rows is flagged.
    """
    is_fault, is_flagged = labels == Label.FAULT, is_flagged & (labels != Label.NONE)
    is_hit = np.bincount(number_episodes(is_fault), is_flagged[is_fault]) > 0
    is_false_alarm = np.bincount(number_episodes(is_flagged), is_fault[is_flagged]) == 0
    value_outcomes = (is_flagged & is_fault, is_flagged & ~is_fault, ~is_flagged & is_fault)
    return np.array(
        [
            [is_hit.sum(), is_false_alarm.sum(), (~is_hit).sum()],
            [outcome.sum() for outcome in value_outcomes],
        ]
    )


def compute_mean_f1(counts: Ints) -> float:
    """Return the mean of the episode F1 and the point F1 for the result of `count_outcomes`."""
    hits, false_alarms, misses = counts.T
    return float(np.mean(2 * hits / np.maximum(2 * hits + false_alarms + misses, 1)))
