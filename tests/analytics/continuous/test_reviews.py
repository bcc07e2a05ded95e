"""Tests of how reviewers' decisions enter the training data."""

from dataclasses import replace

import numpy as np

from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training import augmentation, baseline
from analytics.numerics.sampling import create_seeded_rng
from analytics.pipeline import assess_window, fit_model
from tests.analytics.helpers import list_fault_episodes, modify_rows


def test_confirmed_events_pass_after_refit(model, river):
    """An upstream lock causes the same short surge repeatedly. The last five are not reviewed."""
    surge_rows = np.arange(150, 2800, 130)
    network = modify_rows(river[:3], "R3", surge_rows, lambda values: values + 0.3)
    is_confirmed = np.isin(np.arange(len(network[2].times)), surge_rows[:-5])
    assert len(list_fault_episodes(assess_window(model, network)[network[2].key])) >= len(
        surge_rows
    )
    refitted_model = fit_model([*network[:2], replace(network[2], is_confirmed=is_confirmed)])
    assert (
        assess_window(refitted_model, network)[network[2].key].kind[surge_rows[-5:]] == 0
    ).sum() >= 4


def test_corrected_values_become_fault_examples(river):
    raw_values = np.full(len(river[0].times), np.nan)
    raw_values[700:710] = river[0].values[700:710] - 0.7
    series = replace(river[0], replaced_values=raw_values)
    prepared = prepare_series(series, baseline.fit_initial_baseline(river[0]), is_live=False)
    state = SeriesState.from_prepared(prepared)
    injected, is_negligible = augmentation.augment_series(
        state, create_seeded_rng(), spacing_rows=1e9, include_reviewed_faults=True
    )
    assert np.flatnonzero((injected.kinds > 0) & ~is_negligible).tolist() == list(range(700, 710))
    np.testing.assert_array_equal(injected.values[700:710], raw_values[700:710])
