"""Tests of the mind evolutionary algorithm."""

import numpy as np

from analytics.forecasting.temporal.mind_evolution import run_mind_evolution


def compute_cost(individuals):
    """Return a cost with a wide local minimum at -0.8 and a distant global minimum at 0.7."""
    local_basin = 1 + ((individuals + 0.8) ** 2).sum(axis=1)
    return np.minimum(local_basin, 8 * ((individuals - 0.7) ** 2).sum(axis=1))


def test_dissimilation_escapes_local_minimum():
    local_minimum = np.full((5, 2), -0.8)
    best_individuals = run_mind_evolution(
        compute_cost, local_minimum, 3, 20, np.random.default_rng(0)
    )
    np.testing.assert_allclose(best_individuals, 0.7, atol=0.1)
    assert (np.diff(compute_cost(best_individuals)) >= 0).all()


def test_optimal_initial_centre_is_preserved():
    best_individuals = run_mind_evolution(
        compute_cost, np.full((1, 6), 0.7), 3, 2, np.random.default_rng(0)
    )
    assert (best_individuals[0] == 0.7).all()
