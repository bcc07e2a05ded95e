"""Small recurrent neural modules, batched over many parameter sets, and their optimiser.

`parameters` has the shape (modules, parameter_count): one flat vector per module, which a
population-based search can treat as a position. `inputs` has the shape (steps, modules or 1,
features, sequences), and includes a constant feature in place of biases.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

WEIGHT_GAIN = 0.5  # scales the search range [-1, 1] to weights that do not saturate a unit
OUTPUT_GAIN = 0.2


@dataclass(frozen=True)
class Elman:
    """An Elman architecture, h <- tanh(W [x, h]), with one linear output after the last step."""

    feature_count: int
    unit_count: int

    @property
    def parameter_count(self) -> int:
        return self.unit_count * (self.feature_count + self.unit_count + 1)

    def __call__(self, parameters: Tensor, inputs: Tensor) -> Tensor:
        """Return the outputs: (modules, sequences)."""
        weights, readout = _split_parameters(parameters, self.feature_count, self.unit_count, 1)
        hidden = inputs.new_zeros(len(parameters), self.unit_count, inputs.shape[-1])
        for step_inputs in inputs:
            hidden = torch.bmm(weights, torch.cat([step_inputs, hidden], dim=1)).tanh()
        return torch.bmm(readout, hidden)[:, 0]


@dataclass(frozen=True)
class Lstm:
    """A long short-term memory architecture with linear outputs at every step."""

    feature_count: int
    unit_count: int
    output_count: int

    @property
    def parameter_count(self) -> int:
        return self.unit_count * (4 * (self.feature_count + self.unit_count) + self.output_count)

    def __call__(self, parameters: Tensor, inputs: Tensor) -> Tensor:
        """Return the outputs: (outputs, modules, steps, sequences)."""
        weights, readout = _split_parameters(
            parameters, self.feature_count, self.unit_count, self.output_count
        )
        hidden = cell = inputs.new_zeros(len(parameters), self.unit_count, inputs.shape[-1])
        hidden_states = []
        for step_inputs in inputs.expand(-1, len(parameters), -1, -1):
            gates = torch.bmm(weights, torch.cat([step_inputs, hidden], dim=1)).sigmoid()
            input_gate, forget_gate, output_gate, candidate = gates.chunk(4, dim=1)
            # 2 sigmoid(x) - 1 = tanh(x / 2), so one sigmoid call covers the candidate too.
            cell = torch.addcmul(forget_gate * cell, input_gate, 2 * candidate - 1)
            hidden = output_gate * cell.tanh()
            hidden_states.append(hidden)
        return torch.einsum("nou,nusb->onsb", readout, torch.stack(hidden_states, dim=2))


def _split_parameters(
    parameters: Tensor, feature_count: int, unit_count: int, output_count: int
) -> tuple[Tensor, Tensor]:
    """Return the scaled weight matrices of the recurrent layer and of the output layer."""
    module_count = len(parameters)
    readout_size = output_count * unit_count
    weights = parameters[:, :-readout_size].reshape(module_count, -1, feature_count + unit_count)
    readout = parameters[:, -readout_size:].reshape(module_count, output_count, unit_count)
    return WEIGHT_GAIN * weights, OUTPUT_GAIN * readout


def optimise_parameters(
    parameters: Tensor,
    compute_loss: Callable[[Tensor], Tensor],
    step_count: int,
    learning_rate: float,
    weight_decay: float,
) -> Tensor:
    """Minimise each module's loss plus `weight_decay` times its squared parameters.

    This is Adam with betas (0.9, 0.99) and a linearly decreasing learning rate. It avoids
    torch.optim, whose import of the compiler takes longer than a small fit.
    """
    parameters = parameters.clone().requires_grad_()
    first_moment = torch.zeros_like(parameters)
    second_moment = torch.zeros_like(parameters)
    for step in range(1, step_count + 1):
        objective = compute_loss(parameters).sum() + weight_decay * (parameters**2).sum()
        [gradient] = torch.autograd.grad(objective, parameters)
        first_moment.lerp_(gradient, 0.1)
        second_moment.lerp_(gradient**2, 0.01)
        denominator = (second_moment / (1 - 0.99**step)).sqrt() + 1e-8
        update = first_moment / (1 - 0.9**step) / denominator
        parameters.data -= learning_rate * (1 - (step - 1) / step_count) * update
    return parameters.detach()
