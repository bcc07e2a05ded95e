"""Tests of the AdaBoost.R2 weights."""

import pytest
import torch

from analytics.forecasting.temporal.adaboost import (
    build_uniform_sample_weights,
    normalise_learner_weights,
    run_boosting_round,
)


def build_errors(wrong_count):
    """Return one ensemble's errors on 100 examples: 1 for the first `wrong_count`, else 0."""
    return (torch.arange(100.0) < wrong_count)[None].float()


def test_boosting_upweights_mispredicted_examples_and_downweights_worse_learner():
    uniform_weights = build_uniform_sample_weights(torch.zeros(1, 100))
    first_weight, sample_weights = run_boosting_round(build_errors(10), uniform_weights)
    assert sample_weights[0, 0] > 2 * sample_weights[0, -1]
    second_weight, _ = run_boosting_round(build_errors(30), sample_weights)
    first, second = normalise_learner_weights([first_weight, second_weight])[:, 0].tolist()
    assert first > second > 0
    assert first + second == pytest.approx(1)
