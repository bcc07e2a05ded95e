"""Suppression of alarms that resemble several which reviewers kept as valid.

Trees need examples of faults as well. This needs only the false alarms of one series.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from analytics.continuous.adaptation.labels import Label
from analytics.continuous.adaptation.model import MAX_RUN_ROWS, Alarm
from analytics.continuous.series_state import SeriesState
from analytics.core.arrays import Floats, Ints, Mask, find_runs
from analytics.core.assessment import FaultKind
from analytics.numerics import rolling

MIN_KEPT_COUNT = 3
_MAX_STORED_ALARMS = 200  # of one series, the newest
_MAX_SIZE_RATIO = 1.5  # between similar alarms
_MAX_LENGTH_RATIO = 2
_LENGTH_TOLERANCE_ROWS = 2


def learn_kept_alarms(state: SeriesState, labels: Ints) -> list[Alarm]:
    """Return the alarms that reviewers kept, except those that resemble an alarm on a fault."""
    kept, faults = [], []
    for rows, sizes in _iterate_alarms(state):
        alarm = Alarm(float(sizes[-1]), len(sizes))
        if (labels[rows] == Label.FAULT).any():
            faults.append(alarm)
        elif np.mean(labels[rows] == Label.VALID) >= 0.5:
            kept.append(alarm)
    kept = kept[-_MAX_STORED_ALARMS:]
    fault_sizes, fault_lengths = np.reshape(faults, (-1, 2)).T
    is_ambiguous = _match_alarms(fault_sizes, fault_lengths, kept, state.prepared.is_live).any(0)
    kept = [alarm for alarm, is_dropped in zip(kept, is_ambiguous, strict=True) if not is_dropped]
    return kept if len(kept) >= MIN_KEPT_COUNT else []


def find_recurring_alarms(state: SeriesState, kept_alarms: Sequence[Alarm]) -> Mask:
    """Mark the flagged rows whose alarm resembles at least MIN_KEPT_COUNT of `kept_alarms`.

    In live mode, each row is compared by the part of its alarm up to that row.
    """
    is_live = state.prepared.is_live
    is_recurring = np.zeros(len(state.prepared.values), bool)
    for rows, sizes in _iterate_alarms(state) if kept_alarms else ():
        lengths = np.arange(1.0, len(sizes) + 1)
        if not is_live:
            sizes, lengths = sizes[-1:], lengths[-1:]
        match_counts = _match_alarms(sizes, lengths, kept_alarms, is_live).sum(1)
        is_recurring[rows] = match_counts >= MIN_KEPT_COUNT
    return is_recurring


def _iterate_alarms(state: SeriesState) -> Iterator[tuple[slice, Floats]]:
    """Yield the rows of each flagged run, and its largest departure up to each of them.

    A departure is the change of the residual since the last value before the run.
    """
    prepared, kinds = state.prepared, state.detection.kinds
    residual = prepared.values - state.estimate.values
    previous, _ = rolling.find_previous_values(residual, MAX_RUN_ROWS)
    for start, end in zip(*find_runs(kinds > 0), strict=True):
        if end - start > MAX_RUN_ROWS and not prepared.is_live:
            continue
        rows = slice(start, min(end, start + MAX_RUN_ROWS))
        departures = prepared.properties.compute_difference(residual[rows], previous[start])
        departures = np.where(kinds[rows] == FaultKind.STUCK, 0, departures)
        highest, lowest = np.fmax.accumulate(departures), np.fmin.accumulate(departures)
        yield rows, np.where(highest >= -lowest, highest, lowest) / prepared.baseline.change_scale


def _match_alarms(sizes: Floats, lengths: Floats, kept: Sequence[Alarm], is_live: bool) -> Mask:
    """Return an (alarms, `kept`) mask of similar pairs. A live alarm may still become longer."""
    kept_sizes, kept_lengths = np.reshape(kept, (-1, 2)).T
    sizes, lengths = sizes[:, None], lengths[:, None]
    return np.asarray(
        (np.sign(sizes) == np.sign(kept_sizes))
        & (np.abs(sizes) <= _MAX_SIZE_RATIO * np.abs(kept_sizes))
        & (np.abs(kept_sizes) <= _MAX_SIZE_RATIO * np.abs(sizes))
        & (lengths <= _MAX_LENGTH_RATIO * kept_lengths + _LENGTH_TOLERANCE_ROWS)
        & (is_live | (kept_lengths <= _MAX_LENGTH_RATIO * lengths + _LENGTH_TOLERANCE_ROWS))
    )
