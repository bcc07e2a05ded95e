"""Tests of the horizontal estimator."""

from copy import deepcopy

import numpy as np
import pytest

from analytics.core.settings import Settings
from analytics.forecasting.temporal import horizontal


@pytest.fixture(scope="module")
def hour_dependent_record(record_factory):
    """700 days whose daily changes have an autocorrelation of 0.9 at midnight and -0.9 at noon."""
    rng = np.random.default_rng(0)
    autocorrelation_by_hour = 0.9 * np.cos(np.arange(24) * 2 * np.pi / 24)
    changes = rng.normal(0, 0.1, (700, 24))
    for day in range(1, len(changes)):
        changes[day] += autocorrelation_by_hour * changes[day - 1]
    return record_factory(changes.cumsum(axis=0).ravel())


@pytest.fixture(scope="module")
def fits(hour_dependent_record):
    return horizontal.fit([hour_dependent_record.select_rows(slice(500 * 24))], [None], Settings())


def test_each_hour_learns_separate_autocorrelation(hour_dependent_record, fits):
    [(centre, _)] = horizontal.predict(fits, [hour_dependent_record])
    values_by_day = hour_dependent_record.values.reshape(-1, 24)
    previous_changes = values_by_day[499:-1] - values_by_day[498:-2]
    predicted_changes = centre.reshape(-1, 24)[500:] - values_by_day[499:-1]
    assert np.corrcoef(previous_changes[:, 0], predicted_changes[:, 0])[0, 1] > 0.6
    assert np.corrcoef(previous_changes[:, 12], predicted_changes[:, 12])[0, 1] < -0.6


def test_every_learner_has_positive_weight_in_every_hour(fits):
    learner_weights = fits[0]["learner_weights"]
    assert learner_weights.shape == (1 + horizontal.MODULE_COUNT, 24)
    assert learner_weights.min() > 0.05


def test_forecast_does_not_depend_on_last_24_hours(hour_dependent_record, fits):
    complete = hour_dependent_record.select_rows(slice(1000))
    truncated = deepcopy(complete)
    truncated.values[-24:] = np.nan
    first, second = horizontal.predict(fits * 2, [complete, truncated])
    np.testing.assert_array_equal(first, second)


def test_forecast_has_lower_error_than_value_of_previous_day(gauge_factory):
    records = gauge_factory("R2", "T1", days=600)
    fits = horizontal.fit(
        [record.select_rows(slice(9600)) for record in records], [None, None], Settings()
    )
    for record, (centre, _) in zip(records, horizontal.predict(fits, records), strict=True):
        actual, yesterday = record.values[9600:], record.values[9576:-24]
        assert np.abs(actual - centre[9600:]).mean() < 0.9 * np.abs(actual - yesterday).mean()
