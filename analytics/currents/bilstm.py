"""The radar paper's Bi-LSTM, which predicts the masked centre of seven steps of one cell.

One LSTM reads the three earlier steps and another the three later ones, both towards the centre.
In live mode, the second also reads the earlier steps. Inputs are centred on their mean, so that
one set of weights serves every cell.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.schema import Stored
from analytics.currents.vector_field import MISSING_VECTOR, VectorField, map_in_batches
from analytics.numerics.rolling import jit_compile

if TYPE_CHECKING:
    from torch import Tensor

_HALF_WINDOW_STEPS = 3  # also the index of a window's centre
_MAX_IMPUTED_GAP_STEPS = 5
_REPLACEMENT_ROUNDS = 2
CONTEXT_STEPS = (
    _MAX_IMPUTED_GAP_STEPS + _HALF_WINDOW_STEPS * (_REPLACEMENT_ROUNDS + 1) + _REPLACEMENT_ROUNDS
)
_OUTLIER_THRESHOLD = 3.5  # of a residual, in units of change_scale; the paper uses 0.3 m/s
_HIDDEN_UNITS = 8
_BATCH_SIZE = 256
_MAX_UPDATES = 500
_MAX_TRAINING_WINDOWS = 400 * _BATCH_SIZE
_MIN_WINDOWS_PER_UPDATE = 40
_INITIAL_LEARNING_RATE = 0.03
# This fraction of the windows gets an anomaly at the centre, and the same fraction next to it.
_ANOMALY_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class BiLstm:
    """The fitted weights of the two LSTMs and of the linear output layer."""

    # Shape (2 directions, 4 gates * hidden units, 2 components + hidden units + 1 bias).
    gates: Annotated[Floats, Stored("gates")]
    readout: Annotated[Floats, Stored("readout")]  # (2 components, 2 directions * hidden units)
    # The median change between consecutive steps, in m/s.
    change_scale: Annotated[float, Stored("change_scale")]
    is_live: Annotated[bool, Stored("is_live")]

    @classmethod
    def fit(
        cls,
        field: VectorField,
        change_scale: float,
        rng: Generator,
        is_live: bool,
        inject_anomalies: bool = True,
    ) -> BiLstm:
        """Train on windows of `field`, with Gaussian anomalies in the inputs but not the target."""
        import torch

        steps, cells = rng.permutation(np.argwhere(np.isfinite(field)))[:_MAX_TRAINING_WINDOWS].T
        windows = _extract_windows(impute_short_gaps(field, is_live), steps, cells, is_live)
        windows = windows[np.isfinite(windows).all(axis=1)] / change_scale
        initial_gates = rng.normal(0, 0.3, (2, 4 * _HIDDEN_UNITS, _HIDDEN_UNITS + 3))
        gates = torch.tensor(initial_gates, dtype=torch.float32, requires_grad=True)
        readout = torch.zeros(2, 2 * _HIDDEN_UNITS, dtype=torch.float32, requires_grad=True)
        optimiser = torch.optim.Adam([gates, readout])
        update_count = min(_MAX_UPDATES, len(windows) // _MIN_WINDOWS_PER_UPDATE)
        for update in range(update_count):
            optimiser.param_groups[0]["lr"] = _INITIAL_LEARNING_RATE * (1 - update / update_count)
            batch = windows[rng.integers(len(windows), size=_BATCH_SIZE)]
            centres = batch[:, _HALF_WINDOW_STEPS].copy()
            if inject_anomalies:
                batch += _generate_anomalies(rng, is_live)
            inputs, means = _build_inputs(batch)
            targets = torch.from_numpy(_stack_components(centres - means))
            loss = torch.nn.functional.smooth_l1_loss(_run_lstm(gates, readout, inputs), targets)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return cls(gates.detach().numpy(), readout.detach().numpy(), change_scale, is_live)

    def predict(self, field: VectorField, steps: Ints, cells: Ints) -> VectorField:
        """Predict the vectors at `steps` and `cells`; NaN within three steps of a segment's end."""
        import torch

        gates, readout = torch.tensor(self.gates), torch.tensor(self.readout)

        def predict_batch(steps: Ints, cells: Ints) -> VectorField:
            windows = _extract_windows(field, steps, cells, self.is_live)
            inputs, means = _build_inputs(windows / self.change_scale)
            east, north = _run_lstm(gates, readout, inputs).numpy()
            return (means + east + 1j * north) * self.change_scale

        return np.concatenate(map_in_batches(predict_batch, steps, cells))

    def predict_field(
        self, field: VectorField, replacement_rounds: int = _REPLACEMENT_ROUNDS
    ) -> VectorField:
        """Predict every vector of `field`.

        Each replacement round substitutes the predictions for the outliers in the inputs, and
        repeats the predictions that used those inputs.
        """
        inputs = impute_short_gaps(field, self.is_live)
        predictions = np.full_like(field, MISSING_VECTOR)
        has_input = np.isfinite(inputs)
        predictions[has_input] = self.predict(inputs, *np.nonzero(has_input))
        is_replaced = np.zeros(field.shape, bool)
        for _ in range(replacement_rounds):
            errors = np.where(is_replaced, 0, np.abs(field - predictions))
            threshold = _OUTLIER_THRESHOLD * self.change_scale
            is_outlier, is_stale = _find_outliers(errors, threshold, self.is_live)
            inputs[is_outlier] = predictions[is_outlier]
            is_replaced |= is_outlier
            predictions[is_stale] = self.predict(inputs, *np.nonzero(is_stale))
        return predictions


@jit_compile
def impute_short_gaps(field: VectorField, is_live: bool) -> VectorField:
    """Interpolate gaps of up to five steps linearly; in live mode, repeat the last vector."""
    imputed = field.copy()
    last_valid_steps = np.full(field.shape[1], -_MAX_IMPUTED_GAP_STEPS - 2)
    for step in range(len(field)):
        for cell in range(field.shape[1]):
            value = field[step, cell]
            distance = step - last_valid_steps[cell]
            if np.isnan(value.real):
                if is_live and distance <= _MAX_IMPUTED_GAP_STEPS:
                    imputed[step, cell] = field[last_valid_steps[cell], cell]
                continue
            if not is_live and distance <= _MAX_IMPUTED_GAP_STEPS + 1:
                for lag in range(1, distance):
                    difference = field[step - distance, cell] - value
                    imputed[step - lag, cell] = value + difference * lag / distance
            last_valid_steps[cell] = step
    return imputed


def _extract_windows(field: VectorField, steps: Ints, cells: Ints, is_live: bool) -> VectorField:
    """Return windows of shape (vectors, 7). In live mode, the later half mirrors the earlier."""
    lags = np.arange(-_HALF_WINDOW_STEPS, _HALF_WINDOW_STEPS + 1)
    window_steps = steps + (-np.abs(lags) if is_live else lags)[:, None]
    windows = field.take(window_steps * field.shape[1] + cells, mode="clip")
    windows[(window_steps < 0) | (window_steps >= len(field))] = MISSING_VECTOR
    return windows.T


def _find_outliers(errors: Floats, threshold: float, is_live: bool) -> tuple[Mask, Mask]:
    """Mark the local maxima in time above `threshold`, and the steps whose windows contain one."""
    is_outlier = errors > threshold
    is_outlier[1:] &= ~(errors[:-1] > errors[1:])
    if not is_live:
        is_outlier[:-1] &= ~(errors[1:] > errors[:-1])
    is_affected = np.zeros_like(is_outlier)
    for lag in range(1, _HALF_WINDOW_STEPS + 1):
        is_affected[lag:] |= is_outlier[:-lag]
        is_affected[:-lag] |= is_outlier[lag:]
    return is_outlier, is_affected


def _generate_anomalies(rng: Generator, is_live: bool) -> VectorField:
    """Return the errors to add to one batch of windows, in units of change_scale."""
    centre = _HALF_WINDOW_STEPS
    draws = rng.random(_BATCH_SIZE)
    rows = np.flatnonzero(draws < 2 * _ANOMALY_FRACTION)
    sides = -1 if is_live else rng.choice([-1, 1], len(rows))
    positions = np.where(draws[rows] < _ANOMALY_FRACTION, centre + sides, centre)
    east, north = rng.normal(size=len(rows)), rng.normal(size=len(rows))
    anomalies = np.zeros((_BATCH_SIZE, 2 * _HALF_WINDOW_STEPS + 1), np.complex64)
    anomalies[rows, positions] = _OUTLIER_THRESHOLD * (east + 1j * north)
    if is_live:  # the window is mirrored
        anomalies[:, centre + 1] = anomalies[:, centre - 1]
    return anomalies


def _stack_components(vectors: VectorField) -> Floats:
    return np.stack([vectors.real, vectors.imag], axis=-2).astype(np.float32, copy=False)


def _build_inputs(windows: VectorField) -> tuple[Tensor, VectorField]:
    """Return the centred inputs (steps, directions, components, windows) and the windows' means."""
    import torch

    forward, backward = windows.T[:_HALF_WINDOW_STEPS], windows.T[:_HALF_WINDOW_STEPS:-1]
    sequences = np.stack([forward, backward], axis=1)
    means = sequences.mean(axis=(0, 1))
    return torch.from_numpy(_stack_components(sequences - means)), means


def _run_lstm(gates: Tensor, readout: Tensor, inputs: Tensor) -> Tensor:
    """Return the predictions with shape (2 components, windows)."""
    import torch

    hidden_state = cell_state = inputs.new_zeros(2, _HIDDEN_UNITS, inputs.shape[-1])
    for step_inputs in inputs:
        gate_inputs = torch.cat([step_inputs / 3, hidden_state], dim=1)
        preactivations = torch.baddbmm(gates[..., -1:], gates[..., :-1], gate_inputs)
        forget_gate, input_gate, output_gate, candidate = preactivations.sigmoid().chunk(4, dim=1)
        # 2 sigmoid(x) - 1 equals tanh(x / 2), so one sigmoid serves all four gates.
        cell_state = forget_gate * cell_state + input_gate * (2 * candidate - 1)
        hidden_state = output_gate * cell_state.tanh()
    return 4 * readout @ hidden_state.flatten(0, 1)
