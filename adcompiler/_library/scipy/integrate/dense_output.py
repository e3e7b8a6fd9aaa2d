"""A solution between the ends of its steps, as a polynomial through samples of each step."""

from typing import Any

import numpy as np

from adcompiler._library.engine import constant
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate.jumps import Jumps
from adcompiler._library.scipy.integrate.steppers import at_time, table

# Chebyshev's points, on [0, 1]. They are more than the degree of any method's own polynomial.
_POINTS = (1 - np.cos(np.pi * np.arange(9) / 8)) / 2
FRACTIONS = table(_POINTS)
_SCALES = table(1 / np.prod(_POINTS[:, None] - _POINTS + np.eye(len(_POINTS)), axis=1))


def sample_times(nodes: np.ndarray) -> np.ndarray:
    """A row for each step."""
    times = nodes[:-1, None] + np.diff(nodes)[:, None] * np.array(FRACTIONS)
    times[:, -1] = nodes[1:]
    return times  # type: ignore[no-any-return]


def without_jumps(f: Function, times: Any, samples: np.ndarray, jumps: Jumps | None) -> np.ndarray:
    """No polynomial fits a step with a jump. It is very short, so its start stands for it."""
    if jumps is None:
        return samples
    smooth = samples.copy()
    for k in np.flatnonzero(np.isin(times[:, -1], jumps.places[1:, 0])):
        for j in range(times.shape[1]):
            smooth[k, j] = at_time(f, times[k, 0], samples[k, 0].copy(), times[k, j])
    return smooth


def interpolated(nodes: np.ndarray, samples: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The state at each of `times`, by Lagrange's formula."""
    sign, points = np.sign(nodes[-1] - nodes[0]), np.array(FRACTIONS)
    steps = np.searchsorted(sign * nodes[1:], sign * constant(times))
    steps = np.minimum(steps, len(nodes) - 2)
    x = (times - nodes[steps]) / (nodes[steps + 1] - nodes[steps])
    first, scales = samples[steps, 0], np.array(_SCALES)
    total = first.copy()
    for k in range(1, len(points)):
        weight = np.full(len(x), scales[k])
        for other in range(len(points)):
            if other != k:
                weight = weight * (x - points[other])
        total = total + weight[:, None] * (samples[steps, k] - first)
    return total  # type: ignore[no-any-return]
