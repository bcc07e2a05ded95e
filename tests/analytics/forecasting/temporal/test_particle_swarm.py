"""Tests of particle swarm optimisation."""

import numpy as np

from analytics.forecasting.temporal.particle_swarm import run_particle_swarm


def test_each_swarm_converges_to_minimum_of_its_cost():
    minima = np.array([[[0.5, -0.3, 0.8]], [[-0.7, 0.1, 0]]])

    def compute_cost(positions):
        return ((positions - minima) ** 2).sum(axis=2)

    best_positions = run_particle_swarm(compute_cost, (2, 12, 3), 60, np.random.default_rng(0))
    np.testing.assert_allclose(best_positions[:, :1], minima, atol=0.01)
    assert (np.diff(compute_cost(best_positions)) >= 0).all()
