"""The functions behind the pickles and dumps in this folder."""

import numpy as np

import adcompiler as ad


def energy(x, k=2.0):
    total = 0.0
    for v in x:
        total += k * v**3 if v > 1 else np.sin(v)
    return total


def residuals(x):
    return np.cumsum(x * x)


def solved(x):
    terms = []
    for i in range(len(x)):
        terms.append(np.where(x > x[i], x, 0.0).sum() * x[i])
    return np.linalg.solve(np.eye(3) + np.outer(x[:3], x[:3]), x[:3]).sum() + np.sort(terms)[-1]


@ad.differentiable
def decorated(x):
    return np.sum(x**2)


class Spring:
    def __init__(self, k):
        self.k = k

    @ad.differentiable
    def energy(self, x):
        return self.k * np.sum(x**2)
