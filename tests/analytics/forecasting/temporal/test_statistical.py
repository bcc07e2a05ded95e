"""Tests of the statistical estimator."""

import numpy as np

from analytics.core.settings import Settings
from analytics.forecasting.temporal import statistical


def fit_record(record):
    return statistical.fit([record], [None], Settings())[0]


def test_window_with_lower_error_gets_larger_weight(record_factory):
    rng = np.random.default_rng(0)
    daily_cycle = record_factory(np.tile(rng.normal(size=24), 60) + rng.normal(0, 0.05, 1440))
    random_walk = record_factory(rng.normal(size=1440).cumsum())
    assert fit_record(daily_cycle)["window_weights"][0] > 0.9
    assert fit_record(random_walk)["window_weights"][1] > 0.8


def test_width_ratio_is_bounded_around_jump(record_factory):
    values = np.random.default_rng(0).normal(0, 0.02, 600)
    values[400:] += 1
    [(_, spread)] = statistical.predict(
        [fit_record(record_factory(values))], [record_factory(values)]
    )
    ratios = spread[301:] / spread[300:-1]
    assert ratios.max() <= statistical.MAX_WIDTH_RATIO + 1e-9
    assert ratios.min() >= statistical.MIN_WIDTH_RATIO - 1e-9
    assert spread[400:420].max() > 5 * spread[399]


def test_forecast_uses_earlier_days_if_latest_values_are_missing(record_factory):
    values = np.repeat(np.arange(30.0), 24)
    weights = fit_record(record_factory(values))
    values[-20:] = np.nan
    [(centre, _)] = statistical.predict([weights], [record_factory(values)])
    assert 26 < centre[-1] < 28
