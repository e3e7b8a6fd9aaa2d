"""The order of a Bessel function, and the inverse functions of cmath."""

import cmath

from scipy import special


def matern_smoothness(order):
    return special.kv(order, 2.0)


def order_of_the_first_kind(order):
    return special.iv(order, 2.0)


def complex_arcsine(x):
    return cmath.asin(x).real


def complex_area_tangent(x):
    return cmath.atanh(x).real


CASES = [
    {"fn": matern_smoothness, "args": lambda: (1.0,), "grad": (special.k0(2.0) / 2,)},
    {"fn": order_of_the_first_kind, "args": lambda: (0.0,), "grad": (-special.k0(2.0),)},
    {"fn": complex_arcsine, "args": lambda: (0.6,), "grad": (1.25,)},
    {"fn": complex_area_tangent, "args": lambda: (0.5,), "grad": (4 / 3,)},
]
