"""Tests of the adaptation stage, on detections that the tests construct."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.continuous.adaptation.features import compute_features
from analytics.continuous.adaptation.labels import Label
from analytics.continuous.adaptation.model import CONTEXT_ROWS
from analytics.continuous.adaptation.stage import adapt_detections
from analytics.continuous.adaptation.training import fit_adaptation
from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.baseline import fit_initial_baseline
from analytics.core.assessment import FaultKind
from analytics.core.series_settings import SeriesSettings
from tests.analytics.helpers import build_series

ROWS = np.arange(3000)
VALUES = (2 + np.sin(ROWS / 97) + np.random.default_rng(0).normal(0, 0.01, len(ROWS))).round(3)
SERIES = build_series(VALUES)
BAND_WEIGHTS = {SERIES.key: {}}


def build_network(values, flagged_rows=(), is_live=False, rows=slice(None), **fields):
    series = replace(SERIES, values=values, **fields).select_rows(rows)
    state = SeriesState.from_prepared(prepare_series(series, fit_initial_baseline(SERIES), is_live))
    is_flagged = np.isin(np.arange(len(state.prepared.values)), flagged_rows)
    detection = replace(
        state.detection,
        is_masked=is_flagged,
        kinds=is_flagged * np.int8(FaultKind.SPIKE),
        probability=0.9 * is_flagged,
    )
    return {SERIES.key: state.with_detection(detection)}


def fit_and_adapt(network, labels):
    adaptation = fit_adaptation(network, {SERIES.key: labels}, BAND_WEIGHTS)
    return adaptation, adapt_detections(network, adaptation, BAND_WEIGHTS)[SERIES.key].detection


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    ("review_labels", "is_suppressed"),
    [
        ([Label.VALID, Label.VALID, Label.VALID, Label.NONE], True),
        ([Label.VALID, Label.VALID, Label.NONE, Label.NONE], False),
        ([Label.VALID, Label.VALID, Label.VALID, Label.FAULT], False),
    ],
)
def test_alarm_kept_three_times_is_suppressed(review_labels, is_suppressed, is_live):
    rows = np.arange(1, 8) * 300
    values, labels = VALUES.copy(), np.zeros(len(ROWS), np.int8)
    values[rows] += [0.5, 0.55, 0.45, 0.5, 0.5, 2, -0.5]
    labels[rows[:4]] = review_labels
    _, detection = fit_and_adapt(build_network(values, rows, is_live), labels)
    assert (detection.kinds[rows[4:]] > 0).tolist() == [not is_suppressed, True, True]


@pytest.mark.parametrize("is_live", [False, True])
def test_reviewed_faults_are_flagged_in_the_unreviewed_period(is_live):
    is_fault = ROWS % 20 == 10
    labels = np.where(is_fault, Label.FAULT, Label.VALID) * (ROWS < 2000)
    network = build_network(VALUES - 0.3 * is_fault, is_live=is_live)
    adaptation, detection = fit_and_adapt(network, labels)
    is_learned = detection.kinds[ROWS] == FaultKind.LEARNED
    assert is_learned[is_fault & (ROWS >= 2000)].mean() >= 0.9
    assert is_learned[~is_fault].mean() < 0.005
    assert "100 reviewed faults raises the mean F1 from 0.00 to" in adaptation.messages[0]

    settings = SeriesSettings(muted_kinds=frozenset({"learned"}))
    muted = build_network(VALUES - 0.3 * is_fault, is_live=is_live, settings=settings)
    assert not adapt_detections(muted, adaptation, BAND_WEIGHTS)[SERIES.key].detection.kinds.any()


def compute_table(rows, is_live):
    network = build_network(VALUES, is_live=is_live, rows=rows)
    return compute_features(network[SERIES.key], network, {}, [])[1]


def test_live_features_ignore_later_values():
    np.testing.assert_array_equal(
        compute_table(slice(1500), is_live=True)[:1500],
        compute_table(slice(None), is_live=True)[:1500],
    )


def test_features_have_a_bounded_context():
    part = compute_table(slice(1400 - CONTEXT_ROWS, 1600 + CONTEXT_ROWS), is_live=False)
    whole = compute_table(slice(None), is_live=False)
    np.testing.assert_allclose(part[CONTEXT_ROWS:-CONTEXT_ROWS], whole[1400:1600], atol=2e-4)
