"""Points at which a function is smooth, though the usual formula for its slope gives NaN."""

import numpy as np
from scipy import special


def rising_factorial(x):
    """x * (x + 1) * (x + 2)."""
    return np.sum(special.poch(x, 3.0))


def binomial_left_of_its_row(k):
    return special.binom(5.0, k)


def thick_layer(z):
    return np.tanh(z).real + z.imag


CASES = [
    {
        "fn": rising_factorial,
        "args": lambda: (np.array([0.0, -1.0, -5.0]),),
        "grad": (np.array([2.0, -1.0, 47.0]),),
    },
    {"fn": binomial_left_of_its_row, "args": lambda: (-1.0,), "grad": (1 / 6,)},
    {"fn": thick_layer, "args": lambda: (800 + 1j,), "grad": (1j,)},
]
