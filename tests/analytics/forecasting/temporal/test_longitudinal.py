"""Tests of the longitudinal estimator."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from analytics.core.settings import Settings
from analytics.forecasting.temporal import longitudinal


@pytest.fixture(scope="module")
def records(gauge_factory):
    return gauge_factory("R2", "T1")


@pytest.fixture(scope="module")
def history(records):
    return [record.select_rows(slice(2400)) for record in records]


@pytest.fixture(scope="module")
def fits(history):
    return longitudinal.fit(history, [None, None], Settings())


def compute_test_error(weights, record):
    """Return the mean absolute error after the training period."""
    [(centre, _)] = longitudinal.predict([weights], [record])
    return np.abs(record.values - centre)[2400:].mean()


def test_forecast_has_lower_error_than_previous_value(records, fits):
    for record, weights in zip(records, fits, strict=True):
        assert (
            compute_test_error(weights, record)
            < 0.85 * np.abs(np.diff(record.values))[2399:].mean()
        )


def test_ensemble_reduces_error_of_autoregression(records, fits):
    autoregression_only = fits[0] | {"members": np.zeros_like(fits[0]["members"])}
    assert compute_test_error(fits[0], records[0]) < 0.97 * compute_test_error(
        autoregression_only, records[0]
    )


def test_spread_is_wider_after_gap_until_lags_are_complete(records, fits):
    values = records[1].values.copy()
    values[1000:1100] = np.nan
    record_with_gap = replace(records[1], values=values, is_valid=~np.isnan(values))
    [(centre, spread)] = longitudinal.predict(fits[1:], [record_with_gap])
    assert (np.abs(values - centre) < 6 * spread)[1101:1140].all()
    assert spread[1101] > 5 * spread[1200]


def test_refit_replaces_only_worst_member(history, fits):
    members = fits[0]["members"].copy()
    members[1] = 3  # saturates the units, which makes this member the worst
    [refitted, _] = longitudinal.fit(history, [fits[0] | {"members": members}, None], Settings())
    assert_array_equal(refitted["members"][:2], members[[0, 2]])
    assert not (refitted["members"][2] == members).all(axis=1).any()


def test_refit_keeps_ensemble_if_new_member_is_worse(history, fits, monkeypatch):
    monkeypatch.setattr(longitudinal, "LEARNING_RATE", 0)  # the new member learns nothing
    [refitted, _] = longitudinal.fit(history, fits, Settings())
    assert_array_equal(refitted["members"], fits[0]["members"])


def test_member_with_larger_error_gets_smaller_weight(history, fits):
    members = np.full_like(fits[0]["members"], 3)
    [refitted, _] = longitudinal.fit(history, [fits[0] | {"members": members}, None], Settings())
    assert refitted["member_weights"][2] > 2 * refitted["member_weights"][0]
    assert refitted["member_weights"].sum() == pytest.approx(1)
