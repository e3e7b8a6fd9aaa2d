"""betaln keeps its digits where one argument is huge, and three log-gammas would cancel."""

import numpy as np
from scipy import special


def count_model_near_its_poisson_limit(mean, size):
    """The negative binomial log-probability of 3 events, which cannot be positive."""
    ways = -special.betaln(size, 4.0) - np.log(size + 3)
    return ways - size * np.log1p(mean / size) + 3 * np.log(mean / (mean + size))


def beta_with_a_large_shape(log_shape):
    return special.betaln(np.exp(log_shape), 2.5)


CASES = [
    {"fn": count_model_near_its_poisson_limit, "args": lambda: (2.0, 1e15), "grad": (0.5,)},
    {"fn": beta_with_a_large_shape, "args": lambda: (30.0,), "grad": (-2.5,)},
]
