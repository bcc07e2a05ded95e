"""Tests of combining two imputations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from analytics.continuous.imputation import ensemble
from tests.analytics.helpers import build_series
from tests.analytics.sea_fixtures import build_record, mask_rows


def test_weights_favour_accurate_estimator_at_each_distance():
    rng = np.random.default_rng(0)
    rows = np.arange(30_000)
    complete = build_record(build_series(rng.normal(size=len(rows)).cumsum()))
    is_gap = (rows % 100 >= 10) & (rows % 100 < 90)
    is_near_edge = np.minimum(rows % 100 - 9, 90 - rows % 100) <= 4
    # The network estimator is exact near a gap's edges, and the band estimator elsewhere.
    network_values = complete.values + np.where(is_near_edge, 0, 9 * rng.normal(size=len(rows)))
    band_values = complete.values + np.where(is_near_edge, 9 * rng.normal(size=len(rows)), 0)
    record = replace(
        complete, values=np.where(is_gap, network_values, complete.values), is_valid=~is_gap
    )
    imputation = np.where(is_gap, band_values, np.nan)

    gap_rows, linear_fill, terms = ensemble.build_ensemble_terms(record, imputation)
    weights = ensemble.fit_ensemble_weights(terms, complete.values[gap_rows] - linear_fill)
    assert_allclose(weights[[0, 3, 4, 7]], [1, 0, 0, 1], atol=0.25)
    [result] = ensemble.combine_imputations(
        {complete.key: record}, {complete.key: imputation}, {complete.key: weights}
    ).values()
    assert_array_equal(result.values[~is_gap], complete.values[~is_gap])
    errors = [
        np.abs(values - complete.values)[is_gap].mean()
        for values in (result.values, (network_values + band_values) / 2)
    ]
    assert errors[0] < errors[1] / 2


def test_directions_are_combined_along_shorter_arc():
    record = mask_rows(build_record(build_series([350, 0, 10], "wave_direction")), 1)
    record.values[1] = 358
    imputation = np.array([np.nan, 6, np.nan])
    [result] = ensemble.combine_imputations(
        {record.key: record}, {record.key: imputation}, {record.key: ensemble.EQUAL_WEIGHTS}
    ).values()
    assert result.values[1] % 360 == pytest.approx(2)


def test_weights_are_equal_without_examples():
    assert_array_equal(
        ensemble.fit_ensemble_weights(np.zeros((0, 8)), np.zeros(0)), ensemble.EQUAL_WEIGHTS
    )
