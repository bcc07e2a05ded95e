"""Tests of the Bi-LSTM that predicts a vector from its cell's adjacent steps."""

import numpy as np

from analytics.currents.bilstm import BiLstm, impute_short_gaps
from analytics.currents.rules import GridScales
from analytics.currents.vector_field import MISSING_VECTOR


def test_impute_short_gaps_fills_five_steps_but_not_six():
    field = np.arange(14, dtype=np.complex64)[:, None]
    field[1:6] = field[7:13] = MISSING_VECTOR
    imputed = impute_short_gaps(field, is_live=False)
    np.testing.assert_allclose(imputed.real[:, 0], [*range(7), *[np.nan] * 6, 13])


def test_prediction_is_more_accurate_than_linear_interpolation(clean_maps, estimators):
    values = clean_maps.values
    predicted = estimators.bilstm.predict_field(values, replacement_rounds=0)
    interpolated = (values[2:-4] + values[4:-2]) / 2
    prediction_error = np.nanmean(np.abs(predicted - values)[3:-3])
    assert prediction_error < np.nanmean(np.abs(interpolated - values[3:-3]))


def test_prediction_is_independent_of_the_predicted_vector(clean_maps, estimators):
    corrupted = clean_maps.values.copy()
    corrupted[50] += 1
    expected = estimators.bilstm.predict_field(clean_maps.values, replacement_rounds=0)
    actual = estimators.bilstm.predict_field(corrupted, replacement_rounds=0)
    np.testing.assert_allclose(actual[50], expected[50], atol=1e-6)


def test_replacement_rounds_increase_the_residuals_of_consecutive_faults(clean_maps):
    # Anomaly injection has a similar effect, of a size that depends on the seed, so it is disabled.
    change_scale = GridScales.from_maps(clean_maps).change_scale
    rng = np.random.default_rng(0)
    bilstm = BiLstm.fit(clean_maps.values, change_scale, rng, is_live=False, inject_anomalies=False)
    corrupted = clean_maps.values.copy()
    corrupted[50:52] += 0.8

    def compute_mean_residual(replacement_rounds):
        predicted = bilstm.predict_field(corrupted, replacement_rounds)
        return np.nanmean(np.abs(corrupted - predicted)[50:52])

    assert compute_mean_residual(2) > compute_mean_residual(0) + 0.05
