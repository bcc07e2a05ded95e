"""Tests of the batched recurrent modules and their optimiser."""

import torch

from analytics.forecasting.temporal.recurrent import (
    OUTPUT_GAIN,
    WEIGHT_GAIN,
    Elman,
    Lstm,
    optimise_parameters,
)


def sample_normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_batched_lstm_matches_torch_lstm():
    lstm = Lstm(feature_count=3, unit_count=4, output_count=1)
    parameter_sets, inputs = sample_normal(2, lstm.parameter_count), sample_normal(9, 1, 3, 5)
    for parameters, outputs in zip(parameter_sets, lstm(parameter_sets, inputs)[0], strict=True):
        input_gate, forget_gate, output_gate, candidate = WEIGHT_GAIN * parameters[:-4].view(
            4, 4, 7
        )
        weights = torch.cat([input_gate, forget_gate, candidate / 2, output_gate])
        reference = torch.nn.LSTM(3, 4, bias=False)
        reference.load_state_dict({"weight_ih_l0": weights[:, :3], "weight_hh_l0": weights[:, 3:]})
        states, _ = reference(inputs[:, 0].mT)
        torch.testing.assert_close(outputs, OUTPUT_GAIN * states @ parameters[-4:])


def test_modules_in_one_batch_learn_separate_targets():
    elman = Elman(feature_count=1, unit_count=4)
    inputs = 0.3 * sample_normal(3, 2, 1, 200)
    targets = torch.stack([inputs[-1, 0, 0], -inputs[-2, 1, 0]])  # the second requires state

    def compute_loss(parameters):
        return ((elman(parameters, inputs) - targets) ** 2).mean(dim=1)

    trained = optimise_parameters(
        sample_normal(2, elman.parameter_count),
        compute_loss,
        step_count=200,
        learning_rate=0.2,
        weight_decay=0,
    )
    assert (compute_loss(trained) < 0.05 * targets.var(dim=1)).all()
