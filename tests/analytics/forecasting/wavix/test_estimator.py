"""Tests of the Wavix estimator and of its input settings."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError

from analytics.core.progress import ignore_progress
from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.forecasting.bands import fit_bands
from analytics.forecasting.base import decode_predictor_keys
from analytics.forecasting.wavix import estimator, input_matrix, input_selection, mlp
from analytics.numerics import circular, rolling
from tests.analytics.sea_fixtures import mask_rows

W1, W2, W3, W4 = (Key(f"W{number}", "wave_height") for number in range(1, 5))


def configure_w4_inputs(*stations):
    """Return settings fields that make the wave heights at `stations` the inputs of W4."""
    inputs = [
        {"station": station, "variable": "wave_height", "shifts": [-1, 2]} for station in stations
    ]
    return {"waves": [{"station": "W4", "variable": "wave_height", "inputs": inputs}]}


def test_prediction_from_unaligned_predictors_has_lower_error_than_interpolation(heights, fits):
    for record, (centre, _) in zip(heights, estimator.predict(fits, heights), strict=True):
        test_rows = slice(len(centre) // 2, -1)
        interpolated = (
            rolling.shift_values(record.values, 1) + rolling.shift_values(record.values, -1)
        ) / 2
        errors = np.abs(record.values - [centre, interpolated])[:, test_rows].mean(axis=1)
        assert errors[0] < 0.95 * errors[1]


def test_slopes_match_finite_differences(heights, fits):
    record = heights[0].select_rows(slice(100, 110))
    inputs = input_matrix.build_input_matrix(fits[0], record, record.predictors)
    estimate, slopes = mlp.linearise_mlp(fits[0], inputs)
    perturbation = np.random.default_rng(0).normal(0, 1e-5, inputs.shape)
    estimate_change = mlp.linearise_mlp(fits[0], inputs + perturbation).estimate - estimate
    assert_allclose(estimate_change, (slopes * perturbation).sum(axis=1), atol=1e-9)


def test_spread_increases_with_number_of_missing_predictors(heights, fits):
    record = heights[3]
    spreads = []
    for missing_count in range(4):
        missing_predictors = [
            mask_rows(predictor, slice(None)) for predictor in record.predictors[:missing_count]
        ]
        degraded = replace(
            record, predictors=(*missing_predictors, *record.predictors[missing_count:])
        )
        spreads.append(estimator.predict(fits[3:], [degraded])[0].spread[4000])
    assert spreads == sorted(set(spreads))
    assert spreads[3] > 3 * spreads[0]


def test_imputed_direction_is_accurate_across_north(directions):
    record = directions[3].select_rows(slice(2000))
    weights = estimator.fit([record.select_rows(slice(1500))], [], Settings())
    gap_rows = np.arange(1510, 1990)[np.arange(480) % 40 < 24]
    [imputed] = estimator.impute_gaps(weights, [mask_rows(record, gap_rows)])
    assert 0.2 < np.mean(record.values[gap_rows] % 360 > 180) < 0.8
    assert np.abs(circular.wrap_angle_difference(imputed - record.values))[gap_rows].max() < 20


def test_uncorrelated_predictor_gets_low_importance(heights):
    record = heights[3].select_rows(slice(2000))
    uncorrelated = replace(heights[0], key=Key("X", "wave_height"), values=heights[0].values[::-1])
    [weights] = estimator.fit(
        [replace(record, predictors=(heights[2], uncorrelated))], [], Settings()
    )
    (first, first_importance), (second, second_importance) = input_selection.list_predictor_weights(
        {input_selection.WAVIX: weights}
    )
    assert (first.key, first.lag, second.key) == (W3, 1, uncorrelated.key)
    assert first_importance > 0.8
    assert first_importance + second_importance == pytest.approx(1)


def test_settings_override_inputs_and_shifts_of_one_series(heights):
    records = [record.select_rows(slice(400)) for record in heights]
    candidates = {W3: [W1], W4: [W3]}
    band_weights, skip_reasons = fit_bands(
        records,
        Settings(**configure_w4_inputs("W1", "W2")),
        ignore_progress,
        predictor_keys=candidates,
    )
    assert decode_predictor_keys(band_weights[W4]["wavix"]) == [W1, W2]
    assert band_weights[W4]["wavix"]["shifts"].tolist() == [-1, 2, -1, 2]
    assert decode_predictor_keys(band_weights[W3]["wavix"]) == [W1]
    assert skip_reasons == {key: {"wavix": "no related series"} for key in (W1, W2)}


def test_skip_reason_names_missing_configured_input():
    keys, skip_reason = estimator.select_predictors(
        W4, [W3], Settings(**configure_w4_inputs("W9")), {W3, W4}
    )
    assert not keys
    assert "W9 wave_height" in skip_reason


def test_inputs_configured_for_missing_series_are_reported():
    settings = Settings(**configure_w4_inputs("W3"))
    assert input_selection.describe_unused_inputs(settings, {W3, W4}) == []
    assert (
        "W4 wave height are not used" in input_selection.describe_unused_inputs(settings, {W3})[0]
    )


def test_excluded_neighbour_is_removed_from_configured_inputs():
    settings = Settings(**configure_w4_inputs("W1", "W2"), excluded=[("W4", "W1")])
    assert estimator.select_predictors(W4, [W3], settings, {W1, W2, W3, W4}) == ([W2], "")


def test_target_cannot_be_its_own_input_even_under_alias():
    with pytest.raises(ValidationError):
        Settings(**configure_w4_inputs("W4"))
    alias = {"station": "W4", "variable": "hm0"}
    settings = Settings(waves=[{"station": "W4", "variable": "wave_height", "inputs": [alias]}])
    assert estimator.select_predictors(W4, [W3], settings, {W3, W4}) == ([W3], "")
