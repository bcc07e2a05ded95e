"""Random distributions of the sizes and lengths of simulated faults and events."""

import numpy as np
from numpy.random import Generator

MIN_FAULT_SIZE = 3.0  # in units of the series' change scale, its typical step-to-step change


def sample_fault_size(change_scale: float, rng: Generator) -> float:
    """Sample a size of either sign. Half are under 7 times `change_scale`, and 1% are over 80."""
    sign = rng.choice([-1, 1])
    return float(change_scale * MIN_FAULT_SIZE * sign * np.exp(rng.gamma(2, 0.5)))


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Sample a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
