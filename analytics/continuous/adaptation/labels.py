"""The training labels that follow from reviewers' corrections and confirmations."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from analytics.continuous.prepared_series import PreparedSeries
from analytics.core.arrays import Ints, Mask, find_runs
from analytics.core.series import Series
from analytics.core.series_properties import SeriesProperties

_MIN_RECALIBRATION_ROWS = 200
_LINEARITY_LAG_ROWS = 10
_MAX_CURVATURE_RESOLUTIONS = 2.5  # rounding alone gives a second difference of up to 2


class Label(IntEnum):
    NONE = 0  # not reviewed
    VALID = 1
    FAULT = 2


def find_reviewed_rows(series: Series) -> Mask:
    """Mark the values that a reviewer confirmed, corrected or rejected."""
    return _find_confirmed_rows(series) | _find_replaced_rows(series)


def restore_reviewed_faults(series: Series, properties: SeriesProperties) -> tuple[Series, Ints]:
    """Return `series` with the raw values of its reviewed faults, and each row's `Label`.

    A recalibration keeps its corrected values and gets no label: it applies to every row of a
    period, so it says nothing about which rows look faulty.
    """
    is_replaced = _find_replaced_rows(series)
    labels = np.where(_find_confirmed_rows(series) & ~is_replaced, Label.VALID, Label.NONE)
    values = series.values
    if series.replaced_values is not None:
        is_fault = is_replaced & ~_find_recalibrated_rows(series, properties)
        labels[is_fault] = Label.FAULT
        values = np.where(is_fault, series.replaced_values, values)
    return replace(series, values=values, is_confirmed=None, replaced_values=None), labels


def align_labels(labels: Ints, prepared: PreparedSeries) -> Ints:
    """Move a series' `labels` to its timeline. A value that a rule rejects gets no label."""
    times = prepared.timeline.times
    aligned = np.zeros(len(times), np.int8)
    aligned[np.searchsorted(times, prepared.series.times)] = labels
    aligned[np.isnan(prepared.values)] = Label.NONE
    return aligned


def _find_confirmed_rows(series: Series) -> Mask:
    return np.zeros(len(series.times), bool) if series.is_confirmed is None else series.is_confirmed


def _find_replaced_rows(series: Series) -> Mask:
    if series.replaced_values is None:
        return np.zeros(len(series.times), bool)
    return np.isfinite(series.replaced_values)


def _find_recalibrated_rows(series: Series, properties: SeriesProperties) -> Mask:
    """Mark the long runs of corrections that are piecewise linear in time: datums and drifts."""
    assert series.replaced_values is not None
    lag = _LINEARITY_LAG_ROWS
    corrections = properties.compute_difference(series.values, series.replaced_values)
    rows = np.flatnonzero(np.isfinite(series.values))  # a rejected value does not end a run
    is_recalibrated = np.zeros(len(series.times), bool)
    for start, end in zip(*find_runs(np.isfinite(corrections[rows])), strict=True):
        if end - start >= _MIN_RECALIBRATION_ROWS:
            run = corrections[rows[start:end]]
            curvature = np.abs(run[2 * lag :] - 2 * run[lag:-lag] + run[: -2 * lag])
            max_curvature = _MAX_CURVATURE_RESOLUTIONS * properties.resolution
            is_recalibrated[rows[start:end]] = np.quantile(curvature, 0.9) <= max_curvature
    return is_recalibrated
