"""Tests of the lagged regression and the tide model."""

import numpy as np
import pytest

from analytics.continuous.regression import lagged
from analytics.continuous.regression.tides import TideModel
from analytics.core.predictor import find_best_lag
from analytics.core.series import Key
from tests.analytics.helpers import HOUR, START

ROW_COUNT = 4000


@pytest.fixture(scope="module")
def problem():
    """True values, sources, and a regression fitted to a target with spikes and an offset.

    The target depends on the sources "upper" and "side", but not on "unrelated".
    """
    rng = np.random.default_rng(0)
    upper, side, unrelated = rng.normal(size=(3, ROW_COUNT)).cumsum(axis=1)
    true_values = 0.8 * np.roll(upper, 7) + 0.3 * side
    target = true_values + rng.normal(0, 0.05, ROW_COUNT) + 50 * (rng.random(ROW_COUNT) < 0.01)
    target[2000:2100] += 30
    sources = {"upper": upper, "side": side, "unrelated": unrelated}
    lag_results = [
        (find_best_lag(Key(name, "x"), target, source), source) for name, source in sources.items()
    ]
    candidates = [pair for pair in lag_results if pair[0]]
    return (
        true_values,
        sources,
        lagged.fit_lagged_regression(target, candidates, 6, 0.01, is_live=False),
    )


def test_regression_recovers_lags_and_weights_despite_faults(problem):
    true_values, sources, regression = problem
    assert [(predictor.key.station, predictor.lag) for predictor in regression.predictors] == [
        ("upper", 7),
        ("side", 0),
    ]
    assert regression.weights == pytest.approx([0.73, 0.27], abs=0.06)
    estimate = regression.predict(ROW_COUNT, [sources["upper"], sources["side"]])
    assert np.diff(estimate - true_values)[100:].std() < 0.1


def test_missing_predictor_widens_spread_and_leaves_no_step(problem):
    true_values, sources, regression = problem
    side = np.where(np.arange(ROW_COUNT) // 500 == 3, np.nan, sources["side"] + 1000)
    estimate = regression.predict(ROW_COUNT, [sources["upper"], side])
    spread = regression.predict_spread(ROW_COUNT, [sources["upper"], side])
    assert np.abs(np.diff(estimate - true_values))[100:].max() < 1.5
    assert spread[1700] > 2 * spread[1000]


def test_tide_model_extrapolates_and_ignores_daily_cycle():
    hours = np.arange(2 * ROW_COUNT)
    times = START + hours * HOUR
    tide = np.cos(2 * np.pi * hours / 12.4206012) + 0.4 * np.sin(2 * np.pi * hours / 23.9344697)
    tide_model = TideModel.fit(times[:ROW_COUNT], tide[:ROW_COUNT].round(2) + 3, 1, 0.01)
    assert np.abs(tide_model.predict(times) - tide).max() < 0.02
    assert not len(TideModel.fit(times, np.cos(2 * np.pi * hours / 24), 1, 0.01).speeds)
