"""Particle swarm optimisation (Kennedy and Eberhart), batched over independent swarms."""

from collections.abc import Callable

import numpy as np

from analytics.core.arrays import Floats

# Clerc's constriction coefficients, with which a swarm converges.
INERTIA = 0.73
ACCELERATION = 1.5


def run_particle_swarm(
    compute_cost: Callable[[Floats], Floats],
    shape: tuple[int, int, int],
    round_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return each particle's best position in [-1, 1], sorted by cost within each swarm.

        v <- INERTIA v + ACCELERATION (r1 (particle's best - x) + r2 (swarm's best - x))
        x <- x + v

    r1 and r2 are uniform in [0, 1). Positions have the `shape` (swarms, particles, dimensions),
    which `compute_cost` maps to (swarms, particles).
    """
    positions = rng.uniform(-1, 1, shape)
    velocities = np.zeros(shape)
    best_positions = positions.copy()
    best_costs = compute_cost(positions)
    for _ in range(round_count):
        best_particles = best_costs.argmin(axis=1)[:, None, None]
        swarm_best = np.take_along_axis(best_positions, best_particles, axis=1)
        cognitive_factors, social_factors = ACCELERATION * rng.random((2, *shape))
        velocities = (
            INERTIA * velocities
            + cognitive_factors * (best_positions - positions)
            + social_factors * (swarm_best - positions)
        )
        positions = np.clip(positions + velocities, -1, 1)
        # Without this reflection, a whole swarm can stay on a boundary.
        velocities[np.abs(positions) == 1] *= -0.5
        costs = compute_cost(positions)
        is_improved = costs < best_costs
        best_positions[is_improved] = positions[is_improved]
        best_costs[is_improved] = costs[is_improved]
    order = best_costs.argsort(axis=1, kind="stable")
    return np.take_along_axis(best_positions, order[..., None], axis=1)
