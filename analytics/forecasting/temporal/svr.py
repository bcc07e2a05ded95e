"""Support vector regression with a Gaussian kernel, batched over many regressors.

    minimise  b' K b / 2 + C sum max(0, |y - f(x)| - epsilon),    f(x) = sum b_j k(x, x_j)

The caller selects a few support vectors x_j (Lee and Mangasarian's reduced SVM), so the fit's time
is linear in the number of rows and a fitted regressor is small.
"""

from typing import NamedTuple

import torch
from torch import Tensor

REWEIGHTING_ROUNDS = 8


class SupportVectorRegressor(NamedTuple):
    """A batch of fitted regressors that share their support vectors."""

    support: Tensor  # (support vectors, features): x_j
    hyperparameters: Tensor  # (regressors or 1, 3): C, gamma and epsilon
    coefficients: Tensor  # (regressors, support vectors): b

    def __call__(self, features: Tensor) -> Tensor:
        """Predict (regressors, rows) from `features` ([regressors,] rows, features)."""
        gamma = self.hyperparameters[:, 1, None, None]
        design = _compute_kernel(features.double(), self.support.double(), gamma)
        return (design @ self.coefficients.double()[..., None])[..., 0].float()


def _compute_kernel(features: Tensor, support: Tensor, gamma: Tensor) -> Tensor:
    """Return exp(-gamma |x - x_j|^2) + 1, where the 1 acts as an intercept: (..., rows, j)."""
    squared_distances = features @ (-2 * support.T)
    squared_distances.add_((features**2).sum(-1, keepdim=True)).add_((support**2).sum(-1))
    return (-gamma * squared_distances).exp_().add_(1)


def fit_svr(
    features: Tensor, targets: Tensor, support: Tensor, hyperparameters: Tensor
) -> SupportVectorRegressor:
    """Fit a regressor for each batch of `features`, or for each row of `hyperparameters`.

    `features` is ([regressors,] rows, features) and `targets` ([regressors,] rows). The loss of an
    error e equals (|e - epsilon| + |e + epsilon|) / 2 - epsilon, which every round of iteratively
    reweighted least squares reduces.
    """
    penalty, gamma, epsilon = hyperparameters.T[..., None, None].double()
    support = support.double()
    targets = targets.double()[..., None]
    design = _compute_kernel(features.double(), support, gamma)
    jitter = 1e-6 * torch.eye(len(support), device=support.device)  # support vectors may coincide
    regulariser = (_compute_kernel(support, support, gamma) + jitter) / penalty
    errors = targets
    for _ in range(REWEIGHTING_ROUNDS):
        upper_weights = 0.5 / (errors - epsilon).abs().clamp(min=0.01)
        lower_weights = 0.5 / (errors + epsilon).abs().clamp(min=0.01)
        weighted_targets = upper_weights * (targets - epsilon) + lower_weights * (targets + epsilon)
        normal_matrix = regulariser + design.mT @ ((upper_weights + lower_weights) * design)
        coefficients = torch.linalg.solve(normal_matrix, design.mT @ weighted_targets)
        errors = targets - design @ coefficients
    return SupportVectorRegressor(support.float(), hyperparameters, coefficients[..., 0].float())
