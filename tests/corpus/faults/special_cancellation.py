"""Slopes whose closed form cancels. The gradients are from mpmath or an asymptotic series."""

import numpy as np
from scipy import special


def nearly_lorentzian_line(sigma):
    return special.voigt_profile(2.0, sigma, 0.5)


def dawson_tail(log_x):
    return np.log(special.dawsn(np.exp(log_x)))


CASES = [
    {"fn": nearly_lorentzian_line, "args": lambda: (1e-4,), "grad": (4.8721563026952965e-6,)},
    {"fn": dawson_tail, "args": lambda: (20.0,), "grad": (-1.0,)},
]
