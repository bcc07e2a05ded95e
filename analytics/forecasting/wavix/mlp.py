"""The multilayer perceptron (MLP) of one wave series: its training and its linearisation.

    output = [x, tanh(x W)] V

x holds the z-score of each scalar input, the sine and cosine of each direction, and a constant. A
scalar target has one output, its z-score. A direction has two, its sine and cosine.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from analytics.core.arrays import Floats, Ints, Mask
from analytics.forecasting.base import EstimatorInput, Weights
from analytics.forecasting.temporal.autoregression import subsample_evenly
from analytics.forecasting.temporal.recurrent import optimise_parameters

HIDDEN_UNITS = 12
# The loss has a term for the error itself (lag 0), and for its change over each other lag in rows.
DIFFERENCE_LAGS = np.array([0, 1, 3, 9, 32])
LOSS_TERM_WEIGHTS = np.array([0.1, 2, 1, 1, 1], np.float32)[:, None]
ROWS_PER_TRAINING_STEP = 50
MIN_TRAINING_STEPS = 20
MAX_TRAINING_STEPS = 120
MINIBATCH_ROWS = 256
LEARNING_RATE = 0.005
WEIGHT_DECAY = 300.0  # towards the initial parameters; divided by the number of rows
RIDGE_PRIOR_ROWS = 120.0  # the strength of the linear initialisation's prior, in rows of data
_MAX_INITIALISATION_ROWS = 4000


class Linearisation(NamedTuple):
    """The MLP's estimate for each row, and its derivatives by the inputs."""

    estimate: Floats
    slopes: Floats  # (rows, columns)


def linearise_mlp(weights: Weights, inputs: Floats) -> Linearisation:
    """Evaluate and differentiate the MLP at `inputs` (rows, columns), in double precision."""
    input_tensor = torch.tensor(inputs, requires_grad=True)
    parameters = torch.tensor(weights["parameters"], dtype=torch.float64)
    estimate = _run_forward_pass(weights, parameters, _encode_features(weights, input_tensor))
    [slopes] = torch.autograd.grad(estimate.sum(), input_tensor)
    return Linearisation(estimate.detach().numpy(), slopes.numpy())


def fit_mlp(record: EstimatorInput, inputs: Floats, is_circular: Mask) -> Weights:
    """Train the MLP on `inputs` (rows, columns), whose direction columns `is_circular` marks.

    The loss mostly measures changes of the error, because the estimator corrects a constant error
    with the residuals of adjacent rows.
    """
    rng = np.random.default_rng(0)
    values = np.where(record.is_valid, record.values, 0)
    mean = values[record.is_valid].mean()
    deviation = values[record.is_valid].std() + record.error_floor
    weights = {
        "is_circular": is_circular,
        "means": inputs.mean(axis=0),
        "input_scales": inputs.std(axis=0) + 1e-9,
        "scaling": np.array([] if record.is_circular else [mean, deviation]),
    }
    features = _encode_features(weights, torch.tensor(inputs)).float()
    if record.is_circular:
        outputs = np.column_stack([np.sin(np.radians(values)), np.cos(np.radians(values))])
    else:
        outputs = ((values - mean) / deviation)[:, None]
    lagged_rows = (np.flatnonzero(record.is_valid) - DIFFERENCE_LAGS[:, None]).clip(0)
    row_count = lagged_rows.shape[1]
    sampled_rows = lagged_rows[:, subsample_evenly(np.arange(row_count), _MAX_INITIALISATION_ROWS)]

    linear_weights = _fit_linear_weights(features.numpy(), outputs, sampled_rows, record.is_valid)
    feature_count = len(linear_weights)
    hidden_weights = rng.normal(0, feature_count**-0.5, (feature_count, HIDDEN_UNITS))
    hidden_readout = np.zeros(HIDDEN_UNITS * outputs.shape[1])
    initial_parameters = torch.tensor(
        np.r_[hidden_weights.ravel(), linear_weights.ravel(), hidden_readout]
    ).float()
    targets = torch.tensor(record.wrap_difference(values)).float()

    def compute_errors(parameters: Tensor, rows: Ints) -> Tensor:
        """Return the error and its changes for `rows` (lags, examples); 0 at invalid rows."""
        errors = targets[rows] - _run_forward_pass(weights, parameters, features[rows])
        errors = torch.cat([errors[:1], errors[:1] - errors[1:]])
        if record.is_circular:
            errors = (errors + 180) % 360 - 180
        return errors * torch.tensor(record.is_valid[rows])

    initial_errors = compute_errors(initial_parameters, sampled_rows)
    error_scales = initial_errors.abs().mean(dim=1, keepdim=True) + record.error_floor

    def compute_loss(update: Tensor) -> Tensor:
        rows = lagged_rows[:, rng.integers(row_count, size=MINIBATCH_ROWS)]
        errors = compute_errors(initial_parameters + update, rows)
        smooth_l1 = ((errors / error_scales) ** 2 + 0.25).sqrt()
        return (torch.tensor(LOSS_TERM_WEIGHTS) * smooth_l1).mean()

    step_count = np.clip(
        row_count // ROWS_PER_TRAINING_STEP, MIN_TRAINING_STEPS, MAX_TRAINING_STEPS
    )
    update = optimise_parameters(
        torch.zeros_like(initial_parameters),
        compute_loss,
        int(step_count),
        LEARNING_RATE,
        WEIGHT_DECAY / row_count,
    )
    return weights | {"parameters": (initial_parameters + update).numpy()}


def _encode_features(weights: Weights, inputs: Tensor) -> Tensor:
    """Return x of the module docstring for each row."""
    is_circular = torch.tensor(weights["is_circular"])
    z_scores = (inputs - torch.tensor(weights["means"])) / torch.tensor(weights["input_scales"])
    angles = torch.deg2rad(inputs[:, is_circular])
    constant = inputs.new_ones(len(inputs), 1)
    return torch.cat([z_scores[:, ~is_circular], angles.sin(), angles.cos(), constant], dim=1)


def _run_forward_pass(weights: Weights, parameters: Tensor, features: Tensor) -> Tensor:
    """Return the estimate in the target's units. `parameters` holds W, then V, flattened."""
    width = features.shape[-1]
    hidden = (features @ parameters[: width * HIDDEN_UNITS].view(width, HIDDEN_UNITS)).tanh()
    readout = parameters[width * HIDDEN_UNITS :].view(width + HIDDEN_UNITS, -1)
    output = features @ readout[:width] + hidden @ readout[width:]
    if not len(weights["scaling"]):  # the target is a direction
        return torch.rad2deg(torch.atan2(output[..., 0], output[..., 1]))
    mean, deviation = weights["scaling"].tolist()
    return mean + deviation * output[..., 0]


def _fit_linear_weights(
    features: Floats, outputs: Floats, lagged_rows: Ints, is_valid: Mask
) -> Floats:
    """Initialise the linear path by a ridge regression with the same terms as the training loss."""
    terms = np.hstack([features, outputs])[lagged_rows]  # (lags, examples, features + outputs)
    terms[1:] = terms[0] - terms[1:]
    terms *= is_valid[lagged_rows][..., None]
    term_scales = np.abs(terms[..., -outputs.shape[1] :]).mean(axis=(1, 2)) + 1e-3
    weighted_terms = terms * (np.sqrt(LOSS_TERM_WEIGHTS) / term_scales[:, None])[..., None]
    design = np.vstack(list(weighted_terms))
    gram = design.T @ design
    width = features.shape[1]
    ridge = np.diag(RIDGE_PRIOR_ROWS / is_valid.sum() * gram.diagonal()[:width] + 1e-6)
    return np.linalg.solve(gram[:width, :width] + ridge, gram[:width, width:])
