"""Along a branch cut the slope is that of the value's side, which a signed zero chooses."""

import numpy as np


def evanescent_angle(sine):
    """Past total reflection the angle is complex, with imaginary part arccosh(sine)."""
    return np.arcsin(sine + 0j).imag


def decay_per_cell(half_trace):
    return np.emath.arccos(half_trace).imag


def below_the_cut(x):
    return np.arccosh(np.conj(x + 0j)).real


def root_from_below(x):
    return np.sqrt(complex(x, -0.0)).imag


CASES = [
    {"fn": evanescent_angle, "args": lambda: (1.25,), "grad": (4 / 3,)},
    {"fn": decay_per_cell, "args": lambda: (1.25,), "grad": (-4 / 3,)},
    {"fn": below_the_cut, "args": lambda: (-1.25,), "grad": (-4 / 3,)},
    {"fn": root_from_below, "args": lambda: (-4.0,), "grad": (0.25,)},
]
