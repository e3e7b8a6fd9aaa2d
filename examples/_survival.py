"""The model and data of `sharded_likelihood.py`, in a module that can be sent to workers."""

import numpy as np

NAMES = "log shape", "intercept", "load", "temperature", "vibration"
TRUTH = np.array([0.4, 1.0, -0.5, -0.3, 0.2])
STUDY_LENGTH = 4.0


def negative_log_likelihood(theta, shard):
    """Weibull lifetimes. A part that outlasts the study only says that it survived so long."""
    conditions, times, failed = shard
    shape, total = np.exp(theta[0]), 0.0
    for i in range(len(times)):
        z = shape * (np.log(times[i]) - theta[1] - conditions[i] @ theta[2:])
        total += np.exp(z)
        if failed[i]:
            total -= theta[0] + z - np.log(times[i])
    return total


def make_shard(seed, rows):
    rng = np.random.default_rng(seed)
    conditions = rng.standard_normal((rows, 3))
    lifetimes = np.exp(TRUTH[1] + conditions @ TRUTH[2:]) * rng.weibull(np.exp(TRUTH[0]), rows)
    return conditions, np.minimum(lifetimes, STUDY_LENGTH), lifetimes < STUDY_LENGTH
