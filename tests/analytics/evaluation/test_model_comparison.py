"""Tests of the comparison that decides whether a refitted model replaces the old one."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.evaluation import cases, metrics, model_comparison
from analytics.pipeline import fit_model
from analytics.simulation.datasets.rivers import simulate_rivers
from tests.analytics.helpers import DAY, END, HOUR, START, build_series

HOLDOUT_START = END - 15 * DAY


def test_holdout_has_latest_values_and_none_from_old_fit():
    levels = [build_series(np.arange(5000.0)), build_series(np.arange(900.0), station="Closed")]
    assert model_comparison.find_holdout_start(levels, START + 1000 * HOUR) == START + 4280 * HOUR
    assert model_comparison.find_holdout_start(levels, START + 4800 * HOUR) == START + 4800 * HOUR
    assert model_comparison.find_holdout_start(levels, START + 4900 * HOUR) is None
    assert (
        model_comparison.find_holdout_start([build_series(np.arange(399.0))], START)
        == START + 299 * HOUR
    )


def test_rainfall_holdout_is_counted_in_days_at_any_step():
    hourly = build_series(np.zeros(24 * 1000), "rainfall")
    daily = build_series(np.zeros(1000), "rainfall", START + np.arange(1000) * DAY)
    assert (
        model_comparison.find_holdout_start([hourly], START)
        == model_comparison.find_holdout_start([daily], START)
        == START + 880 * DAY
    )


@pytest.fixture
def reduced_copy_count(monkeypatch):
    monkeypatch.setattr(model_comparison, "_MAX_COPY_COUNT", 4)


@pytest.fixture(scope="module")
def river():
    return [
        series
        for series in simulate_rivers(END, 60, include_faults=False).series
        if series.key.station in ("R2", "R3")
    ]


@pytest.fixture(scope="module")
def old_model(river):
    return fit_model([series.select_time_range(None, HOLDOUT_START - DAY) for series in river])


@pytest.mark.usefixtures("reduced_copy_count")
def test_equivalent_model_is_accepted(river, old_model):
    new_model = fit_model([series.select_time_range(None, HOLDOUT_START) for series in river])
    comparison = model_comparison.compare_models(old_model, new_model, river, HOLDOUT_START)
    assert comparison.is_accepted
    assert comparison.message.startswith("The new model is no worse. On values since 2024-04-16 it")


def test_model_fitted_on_noisy_values_is_rejected(river, old_model):
    rng = np.random.default_rng(0)
    noisy_series = [
        replace(series, values=series.values + rng.normal(0, 0.3, len(series.values)))
        for series in river
    ]
    comparison = model_comparison.compare_models(
        old_model,
        fit_model([series.select_time_range(None, HOLDOUT_START) for series in noisy_series]),
        river,
        HOLDOUT_START,
    )
    assert not comparison.is_accepted
    assert "the old one stays" in comparison.message


def test_missed_corrections_and_flagged_confirmations_count_as_errors(river, old_model):
    first, second = river
    is_corrected = np.isin(
        np.arange(len(first.times)), [5, 1200, 1300]
    )  # row 5 precedes the holdout
    corrected = replace(first, replaced_values=np.where(is_corrected, first.values + 0.5, np.nan))
    is_confirmed = np.roll(is_corrected, 20)
    confirmed_spikes = np.where(is_confirmed, second.values + 0.5, second.values)
    confirmed = replace(second, values=confirmed_spikes, is_confirmed=is_confirmed)
    rules_only_model = fit_model([series.select_rows(slice(1)) for series in river])
    correction_score = metrics.score_reviewed_values(
        (old_model, rules_only_model), [corrected, second], HOLDOUT_START
    )
    assert correction_score.error_counts.tolist() == [0, 2]
    confirmation_score = metrics.score_reviewed_values(
        (old_model, rules_only_model), [first, confirmed], HOLDOUT_START
    )
    assert confirmation_score.error_counts.tolist() == [2, 0]


def test_rainfall_cases_are_deterministic_and_preserve_days_without_faults():
    gauge = build_series(np.tile(np.r_[np.zeros(90), np.full(6, 2.0)], 60), "rainfall")
    [[case]] = cases.generate_rainfall_cases([gauge], 1)
    is_unmodified = (case.fault_ids == 0) & np.isfinite(case.series.values)
    assert case.is_significant.any()
    np.testing.assert_array_equal(
        case.fault_ids, next(cases.generate_rainfall_cases([gauge], 1))[0].fault_ids
    )
    np.testing.assert_array_equal(case.series.values[is_unmodified], gauge.values[is_unmodified])
