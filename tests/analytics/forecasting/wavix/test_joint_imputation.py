"""Tests of the joint imputation of a wave network's gaps."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from analytics.core.series import find_rows_between
from analytics.core.settings import Settings
from analytics.forecasting.wavix import estimator
from analytics.forecasting.wavix.input_selection import BLOCK_STEPS, MARGIN_STEPS
from benchmarks.waves import impute_sequentially, link_predictors
from tests.analytics.helpers import END, HOUR
from tests.analytics.sea_fixtures import mask_rows


def build_gap_mask(record, offset_hours):
    """Return a gap of 30 hours every five days, in the half of `record` that was not fitted."""
    elapsed_hours = (record.times - END) // HOUR + 24 * 115
    is_in_test_period = (elapsed_hours >= 0) & (elapsed_hours < 24 * 110)
    return is_in_test_period & ((elapsed_hours - offset_hours) % 120 < 30)


def build_overlapping_gaps(records):
    """Return the records with gaps that start 10 hours apart, and the masks of these gaps."""
    gaps = [build_gap_mask(record, 10 * index) for index, record in enumerate(records)]
    return [mask_rows(record, gap) for record, gap in zip(records, gaps, strict=True)], gaps


def link_cyclically(first, second, third):
    """Make `first` and `second` each other's predictor, and `second` that of `third`."""
    return [
        replace(first, predictors=(second,)),
        replace(second, predictors=(first,)),
        replace(third, predictors=(second,)),
    ]


def test_joint_imputation_of_cyclic_predictors_has_lower_error_than_sequential(heights):
    first, second, _, third = heights
    training_records = [
        record.select_rows(slice(2880)) for record in link_cyclically(first, second, third)
    ]
    fits = estimator.fit(training_records, [], Settings())
    gaps = [build_gap_mask(first, 10), build_gap_mask(second, 20)]
    records = link_cyclically(mask_rows(first, gaps[0]), mask_rows(second, gaps[1]), third)

    def compute_error(impute_gaps, series_count):
        imputed = impute_gaps(fits[:series_count], records[:series_count])
        return np.mean(
            [
                np.abs(values - record.values)[gap].mean()
                for values, record, gap in zip(imputed[:2], (first, second), gaps, strict=True)
            ]
        )

    assert compute_error(estimator.impute_gaps, 2) < 0.9 * compute_error(impute_sequentially, 2)
    # The third series' residuals constrain both gaps, although it is no predictor of either.
    assert compute_error(estimator.impute_gaps, 3) < 0.5 * compute_error(impute_sequentially, 3)


def test_imputation_is_continuous_at_edges_and_has_lower_error_than_interpolation(heights, fits):
    masked_records, gaps = build_overlapping_gaps(heights)
    imputed = estimator.impute_gaps(fits, link_predictors(masked_records))
    for values, record, gap in zip(imputed, heights, gaps, strict=True):
        assert_array_equal(np.isfinite(values), gap)
        errors = np.abs(values - record.values)
        interpolated = np.interp(np.arange(len(gap)), np.flatnonzero(~gap), record.values[~gap])
        assert errors[gap].mean() < 0.5 * np.abs(interpolated - record.values)[gap].mean()
        is_edge = gap & ~(np.roll(gap, 1) & np.roll(gap, -1))
        assert errors[is_edge].mean() < np.abs(np.diff(record.values, 2)).mean()


def test_slice_with_context_margin_gives_same_imputation(heights, fits):
    records, _ = build_overlapping_gaps(heights)
    start = END - 24 * 50 * HOUR
    context_start = start - (BLOCK_STEPS + MARGIN_STEPS) * HOUR
    slices = [find_rows_between(record.times, context_start, None) for record in records]
    sliced_records = [
        record.select_rows(rows) for record, rows in zip(records, slices, strict=True)
    ]
    full_results = estimator.impute_gaps(fits, link_predictors(records))
    sliced_results = estimator.impute_gaps(fits, link_predictors(sliced_records))
    for expected, actual, record, rows in zip(
        full_results, sliced_results, sliced_records, slices, strict=True
    ):
        assert rows.start > 0
        is_compared = record.times >= start
        assert_allclose(actual[is_compared], expected[rows][is_compared], atol=1e-9)


def test_series_is_imputed_when_all_predictors_are_missing(heights, fits):
    record = replace(mask_rows(heights[0], slice(4000, 4003)), predictors=())
    [imputed] = estimator.impute_gaps(fits[:1], [record])
    assert_allclose(imputed[4000:4003], heights[0].values[4000:4003], atol=0.2)
