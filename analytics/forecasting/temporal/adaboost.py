"""AdaBoost for regression (Drucker's AdaBoost.R2), batched over independent ensembles."""

from collections.abc import Sequence

import torch
from torch import Tensor

_ERROR_SCALE_QUANTILE = 0.95
# A learner no better than chance has a mean loss of 0.5 or more, and gets a weight near zero.
_MEAN_LOSS_RANGE = (1e-3, 0.499)


def build_uniform_sample_weights(targets: Tensor) -> Tensor:
    """Return the first learner's sample weights for `targets` (ensembles, examples)."""
    return torch.full_like(targets, 1 / targets.shape[1])


def run_boosting_round(errors: Tensor, sample_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return a weak learner's weight in each ensemble, and the next learner's sample weights.

        L = 1 - exp(-|error| / D)           beta = mean L / (1 - mean L)
        learner weight = log(1 / beta)      sample weight <- sample weight * beta^(1 - L)

    `errors` and `sample_weights` have the shape (ensembles, examples). D is a high quantile of the
    absolute errors instead of their maximum, which a single undetected fault would determine.
    """
    absolute_errors = errors.abs()
    error_scale = absolute_errors.quantile(_ERROR_SCALE_QUANTILE, dim=1, keepdim=True)
    loss = 1 - (-absolute_errors / error_scale.clamp(min=1e-6)).exp()
    mean_loss = (sample_weights * loss).sum(dim=1, keepdim=True).clamp(*_MEAN_LOSS_RANGE)
    beta = mean_loss / (1 - mean_loss)
    next_weights = sample_weights * beta ** (1 - loss)
    return -beta[:, 0].log(), next_weights / next_weights.sum(dim=1, keepdim=True)


def normalise_learner_weights(learner_weights: Sequence[Tensor]) -> Tensor:
    """Stack the weights of all rounds to (learners, ensembles), so that each column sums to 1."""
    stacked_weights = torch.stack(list(learner_weights))
    return stacked_weights / stacked_weights.sum(dim=0)
