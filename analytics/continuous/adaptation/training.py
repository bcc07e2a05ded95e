"""Fitting the adaptation stage on the detector's results for the reviewed raw values."""

from collections.abc import Mapping, Sequence

import numpy as np

from analytics.continuous.adaptation import cross_validation, labels
from analytics.continuous.adaptation.cross_validation import MIN_FAULT_COUNT, ReviewedSeries
from analytics.continuous.adaptation.kept_alarms import MIN_KEPT_COUNT, learn_kept_alarms
from analytics.continuous.adaptation.model import SMOOTHING_ROWS, Adaptation, Alarm, VariableAdapter
from analytics.continuous.adaptation.stage import BandWeights, compute_series_features
from analytics.continuous.model import ContinuousModel
from analytics.continuous.network_state import NetworkState
from analytics.core.arrays import Ints
from analytics.core.formatting import format_count
from analytics.core.series import Key, Series
from analytics.core.variables import get_variable
from analytics.numerics import rolling

_MAX_VARIABLE_ROWS = 600_000  # shared by a variable's series; bounds the memory of the features


def build_reviewed_window(
    history: Sequence[Series], model: ContinuousModel
) -> tuple[list[Series], dict[Key, Ints]]:
    """Return the reviewed period with its faults restored, and the labels of the target series.

    Both are empty if no target series has a review.
    """
    reviewed_times = [
        times
        for series in history
        if series.key in model.band_weights
        and len(times := series.times[labels.find_reviewed_rows(series)])
    ]
    if not reviewed_times:
        return [], {}
    start = min(times[0] for times in reviewed_times) - model.warm_up
    end = max(times[-1] for times in reviewed_times) + model.warm_up
    window, labels_by_key = [], {}
    for series in history:
        restored, series_labels = labels.restore_reviewed_faults(
            series.select_time_range(start, end), model.baselines[series.key].properties
        )
        if len(restored.times):
            window.append(restored)
        if series.key in model.band_weights and series_labels.any():
            labels_by_key[series.key] = series_labels
    return window, labels_by_key


def fit_adaptation(
    network: NetworkState, labels_by_key: Mapping[Key, Ints], band_weights: BandWeights
) -> Adaptation:
    """Fit on the detector's results in `network`, for the output of `build_reviewed_window`."""
    adapters, messages = {}, []
    kept_alarms: dict[Key, list[Alarm]] = {}
    for variable in sorted({key.variable for key in labels_by_key}):
        row_labels = {
            key: labels.align_labels(series_labels, network[key].prepared)
            for key, series_labels in labels_by_key.items()
            if key.variable == variable
        }
        adapter, message = _fit_adapter(network, row_labels, band_weights)
        if adapter:
            adapters[variable] = adapter
        alarms = {key: learn_kept_alarms(network[key], row_labels[key]) for key in row_labels}
        kept_alarms |= {key: kept for key, kept in alarms.items() if kept}
        if alarm_count := sum(map(len, alarms.values())):
            message += (
                f" An alarm that resembles {MIN_KEPT_COUNT} of the {alarm_count:,} "
                "kept false alarms is not raised."
            )
        messages.append(f"History of {get_variable(variable).label}: {message}")
    return Adaptation(adapters, kept_alarms, messages)


def _fit_adapter(
    network: NetworkState, row_labels: Mapping[Key, Ints], band_weights: BandWeights
) -> tuple[VariableAdapter | None, str]:
    """Return one variable's adapter if cross-validation shows a gain, and a message for users."""
    max_rows = _MAX_VARIABLE_ROWS // len(row_labels)
    rows_by_key = {key: _select_rows(row_labels[key], max_rows) for key in row_labels}
    fault_count = sum(
        cross_validation.count_faults(row_labels[key][rows]) for key, rows in rows_by_key.items()
    )
    faults = format_count(fault_count, "reviewed fault")
    if fault_count < MIN_FAULT_COUNT:
        return None, f"{faults}; learning from faults needs {MIN_FAULT_COUNT}."

    other_variables = sorted(
        {
            other.variable
            for other in network
            if other not in row_labels
            and any(other._replace(variable=key.variable) == key for key in row_labels)
        }
    )
    reviewed = []
    for key, rows in rows_by_key.items():
        state = network[key]
        names, table = compute_series_features(state, network, band_weights, other_variables)
        times, is_flagged = state.prepared.timeline.times, state.detection.kinds > 0
        reviewed.append(
            ReviewedSeries(times[rows], table[rows], row_labels[key][rows], is_flagged[rows])
        )
    validation = cross_validation.cross_validate(reviewed, state.prepared.is_live)
    ensemble = cross_validation.fit_ensemble(reviewed) if validation.has_gain else None
    if ensemble is None:
        return None, (
            f"learning from {faults} gives no reliable gain over the detector's "
            f"mean F1 of {validation.detector_f1:.2f} in cross-validation, so it is not used."
        )
    return VariableAdapter(ensemble, names, other_variables, validation.rule), (
        f"learning from {faults} raises the mean F1 from {validation.detector_f1:.2f} "
        f"to {validation.adapted_f1:.2f} in cross-validation."
    )


def _select_rows(row_labels: Ints, max_rows: int) -> Ints:
    """Return the newest labelled rows, with enough rows around them to separate their episodes."""
    margin = SMOOTHING_ROWS[-1]
    is_selected = rolling.dilate_mask(row_labels != labels.Label.NONE, margin, margin)
    return np.flatnonzero(is_selected)[-max_rows:]
