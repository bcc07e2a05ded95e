"""The internal-wave paper's convolutional classifier, for inference with NumPy.

It maps a window of 30 steps at all depths to the probability of a wave. Five kernels of three steps
at stride 4 give 40 features, followed by two dense layers and a softmax. Unlike in the paper, the
inputs are vertical displacements instead of temperatures T, so that the classifier generalises to
the stratification of another season:

    displacement = (T - mean T) * gradient / (gradient^2 + damping^2)

The mean and its vertical gradient are those of the window.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from analytics.core.arrays import Floats
from analytics.core.schema import Stored
from analytics.internal_waves.profiles import ChainProfiles, compute_median_of_three

WINDOW_STEPS = 30
# Each step is replaced with the median of three, which removes a single corrupt logger record.
INPUT_STEPS = WINDOW_STEPS + 2
KERNEL_COUNT = 5
KERNEL_WIDTH = 3
STRIDE = 4
FEATURE_COUNT = 40
HIDDEN_UNITS = 32
GRADIENT_DAMPING_FRACTION = 0.3  # of the mean gradient; a weaker one gives a noisy displacement
_MAX_BATCH_WINDOWS = 20_000


@dataclass(frozen=True, eq=False)
class InternalWaveClassifier:
    """The fitted classifier of one chain."""

    depths: Annotated[Floats, Stored("depths")]  # m
    step_seconds: Annotated[float, Stored("step_seconds")]
    # The smallest displacement, in m, that counts as a wave:
    min_amplitude: Annotated[float, Stored("min_amplitude")]
    layers: Annotated[list[Floats], Stored("layers")]  # each layer's weights, then its biases

    @property
    def step(self) -> np.timedelta64:
        return np.timedelta64(round(self.step_seconds * 1e6), "us")

    @property
    def parameter_count(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def gradient_matrix(self) -> Floats:
        """The matrix M for which `profile @ M` is the vertical gradient."""
        return np.array(np.gradient(np.eye(len(self.depths)), self.depths, axis=1), np.float32)

    @property
    def gradient_floor(self) -> float:
        """A gradient, in degC/m, that hardly exceeds the calibration errors between sensors."""
        return 0.5 / float(np.ptp(self.depths))

    @property
    def input_scale(self) -> float:
        """The factor, in 1/m, that makes a displacement dimensionless."""
        return 4 / self.min_amplitude

    @property
    def adjacent_depth_indices(self) -> tuple[list[int], list[int]]:
        """For each depth, the indices above and below it; at either end, the next two inward."""
        depth_count = len(self.depths)
        return [2, *range(depth_count - 1)], [*range(1, depth_count), depth_count - 3]

    def build_inputs(self, windows: Floats) -> Floats:
        """Convert degC (windows, INPUT_STEPS, depths) to inputs (windows, depths, WINDOW_STEPS)."""
        despiked = compute_median_of_three(windows[:, :-2], windows[:, 1:-1], windows[:, 2:])
        despiked = despiked.astype(np.float32)
        mean = despiked.mean(axis=1, keepdims=True)
        gradient = mean @ self.gradient_matrix
        mean_gradient = np.abs(gradient).mean(axis=2, keepdims=True)
        damping = GRADIENT_DAMPING_FRACTION * mean_gradient + self.gradient_floor
        displacements = (despiked - mean) * (gradient / (gradient**2 + damping**2))
        # The median over adjacent depths removes the error of a single sensor.
        above, below = self.adjacent_depth_indices
        median_displacements = compute_median_of_three(
            displacements[..., above], displacements, displacements[..., below]
        )
        return np.arcsinh(median_displacements * self.input_scale).transpose(0, 2, 1)

    def predict_window_probabilities(self, windows: Floats) -> Floats:
        """Return the probability of a wave for each of `windows` (windows, INPUT_STEPS, depths)."""
        kernels, kernel_bias, hidden_weights, hidden_bias, output_weights, output_bias = self.layers
        padded = np.pad(self.build_inputs(windows), [(0, 0), (0, 0), (1, 1)])
        patches = sliding_window_view(padded, KERNEL_WIDTH, axis=2)[:, :, ::STRIDE]
        convolved = np.einsum("ndsw,kdw->nks", patches, kernels, optimize=True)
        features = np.maximum(convolved + kernel_bias[:, None], 0).reshape(-1, FEATURE_COUNT)
        hidden = np.maximum(features @ hidden_weights.T + hidden_bias, 0)
        return softmax(hidden @ output_weights.T + output_bias, axis=1)[:, 1]

    def predict_step_probabilities(self, chain: ChainProfiles) -> Floats:
        """Return the probability of a wave at each step, from the window that ends there."""
        rows = np.arange(len(chain.times))
        probabilities = np.empty(len(rows))
        for start in range(0, len(rows), _MAX_BATCH_WINDOWS):
            batch = rows[start : start + _MAX_BATCH_WINDOWS]
            windows = chain.cleaned_temperatures[chain.build_window_indices(batch, INPUT_STEPS)]
            probabilities[batch] = self.predict_window_probabilities(windows)
        return probabilities
