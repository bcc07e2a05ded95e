"""Sun's mind evolutionary algorithm, which minimises a cost over [-1, 1] in each dimension.

Each round has two phases. In convergence, each subgroup searches locally around its centre. In
dissimilation, the best subgroups become the superior ones, and the others restart at random.
"""

from collections.abc import Callable

import numpy as np

from analytics.core.arrays import Floats

type CostFunction = Callable[[Floats], Floats]  # (individuals, dimensions) -> (individuals,)

TEMPORARY_SUBGROUP_COUNT = 2  # these explore, in addition to the superior subgroups
SUBGROUP_SIZE = 6  # individuals sampled around each centre
SUBGROUP_SIGMA = 0.25  # their standard deviation in each dimension
MAX_CONVERGENCE_ITERATIONS = 3  # in each round


def run_mind_evolution(
    compute_cost: CostFunction,
    initial_centres: Floats,
    superior_count: int,
    round_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return the best individual of each superior subgroup, best first.

    The result (superior_count, dimensions) is the algorithm's "bulletin board". `initial_centres`
    (0 or more, dimensions), such as an earlier result, are the centres of the first subgroups.
    """
    dimension_count = initial_centres.shape[1]
    subgroup_count = superior_count + TEMPORARY_SUBGROUP_COUNT
    population = rng.uniform(-1, 1, (subgroup_count * SUBGROUP_SIZE, dimension_count))
    ranked_population = population[np.argsort(compute_cost(population), kind="stable")]
    centres = np.concatenate([initial_centres, ranked_population])[:subgroup_count]
    for _ in range(round_count):
        centres, costs = _converge_subgroups(compute_cost, centres, rng)
        superior_centres = centres[np.argsort(costs, kind="stable")[:superior_count]]
        temporary_centres = rng.uniform(-1, 1, (TEMPORARY_SUBGROUP_COUNT, dimension_count))
        centres = np.concatenate([superior_centres, temporary_centres])
    return superior_centres


def _converge_subgroups(
    compute_cost: CostFunction, centres: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Move each centre to its subgroup's best individual until none improves on it.

    Return the new centres and their costs.
    """
    costs = compute_cost(centres)
    centres = centres.copy()
    active = np.arange(len(centres))
    for _ in range(MAX_CONVERGENCE_ITERATIONS):
        shape = (len(active), SUBGROUP_SIZE, centres.shape[1])
        candidates = np.clip(rng.normal(centres[active, None], SUBGROUP_SIGMA, shape), -1, 1)
        candidate_costs = compute_cost(candidates.reshape(-1, shape[2])).reshape(shape[:2])
        improved = np.flatnonzero(candidate_costs.min(axis=1) < costs[active])
        best_indices = candidate_costs.argmin(axis=1)[improved]
        active = active[improved]
        centres[active] = candidates[improved, best_indices]
        costs[active] = candidate_costs[improved, best_indices]
        if not len(active):
            break
    return centres, costs
