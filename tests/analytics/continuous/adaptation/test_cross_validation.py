"""Tests of the decision whether to use the adaptation model."""

import numpy as np
import pytest

from analytics.continuous.adaptation.cross_validation import ReviewedSeries, cross_validate
from analytics.continuous.adaptation.flags import compute_mean_f1, count_outcomes
from analytics.continuous.adaptation.labels import Label
from tests.analytics.helpers import HOUR, START

ROWS = np.arange(2000)
IS_FAULT = ROWS % 100 < 5
IS_FALSE_ALARM = ROWS % 100 == 50
LABELS = np.where(IS_FAULT, Label.FAULT, Label.VALID)
NOISE = np.random.default_rng(0).normal(size=(len(ROWS), 4))
INFORMATIVE_FEATURES = NOISE + 10 * IS_FAULT[:, None]


def validate_series(features, labels, is_flagged):
    series = ReviewedSeries(START + HOUR * ROWS, features, labels, is_flagged)
    return cross_validate([series], is_live=False)


def test_outcomes_ignore_unreviewed_rows():
    labels = np.repeat([Label.FAULT, Label.VALID, Label.NONE, Label.FAULT], 5)
    counts = count_outcomes(np.isin(np.arange(20), [0, 7, 12]), labels)
    assert counts.tolist() == [[1, 1, 1], [1, 1, 9]]
    assert compute_mean_f1(counts) == pytest.approx((1 / 2 + 1 / 6) / 2)


def test_learnable_faults_give_a_gain():
    validation = validate_series(INFORMATIVE_FEATURES, LABELS, IS_FALSE_ALARM)
    assert (validation.detector_f1, validation.adapted_f1, validation.has_gain) == (0, 1, True)


def test_uninformative_features_give_no_gain():
    assert not validate_series(NOISE, LABELS, IS_FAULT & (ROWS % 200 < 100)).has_gain


def test_decisions_on_episodes_alone_only_remove_flags():
    is_flagged = IS_FALSE_ALARM | (IS_FAULT & (ROWS % 200 < 100))
    labels = np.where(IS_FAULT | IS_FALSE_ALARM, LABELS, Label.NONE)
    validation = validate_series(INFORMATIVE_FEATURES, labels, is_flagged)
    assert validation.has_gain
    assert validation.rule.add_threshold == np.inf
