"""A multiple integral of a smooth function, by one rule over a box that is mapped onto its region.

It is one flat loop, so it compiles quickly. Nested adaptive rules, which serve for the rest, stay
on the tape, since each level multiplies the time that typing takes.
"""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import (
    constant,
    derivative_order,
    may_jump,
    recomputed,
    stop_gradient,
    unrecorded,
)
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate.quadrature import GAUSS_WEIGHTS, NODES, WEIGHTS, Tolerance
from adcompiler._library.solvers.measuring import probe_seeds, probed

_MOST_POINTS = 5_000_000


def smooth_integral(function: Function, ranges: Any, args: Any, tolerance: Tolerance) -> Any:
    """The integral, or NaN where this rule is not accurate. The last range is the outermost."""
    f, count = partial(_mapped, function, ranges, args), len(ranges)
    middle = np.full(count, 0.5)
    if may_jump(lambda _, u: f(u), np.float64(0.0), middle, derivative_order() > 1):
        return np.float64(np.nan)
    level, is_accurate = unrecorded(_least_level, f, count, tolerance, probe_seeds())
    return _sums(f, count, level)[0] if is_accurate else np.float64(np.nan)


def _mapped(function: Function, ranges: Any, args: Any, u: np.ndarray) -> Any:
    """The integrand times the map's Jacobian, at a point of the unit box."""
    outer, volume = tuple(args), np.float64(1.0)
    for k, limits in enumerate(ranges[::-1]):
        a, b = limits(*outer) if callable(limits) else limits
        x, slope = _in_range(np.float64(a), np.float64(b), u[k])
        outer, volume = (float(x), *outer), volume * slope
    return np.sum(function(*outer)) * volume


def _in_range(a: Any, b: Any, u: Any) -> tuple[Any, Any]:
    if np.isfinite(b - a):
        return a + (b - a) * u, b - a
    first, last = stop_gradient((np.sign(a), np.sign(b)))
    if np.isfinite(a):
        return a + last * u / (1 - u), last / (1 - u) ** 2
    if np.isfinite(b):
        return b + first * u / (1 - u), -first / (1 - u) ** 2
    return 1 / (1 - u) - 1 / u, (last - first) / 2 * (1 / (1 - u) ** 2 + 1 / u**2)


def _rule(level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in (0, 1), with Kronrod's weights and Gauss's.

    Level 0 is one plain cell. The others have 1, 2, 4 and so on, and crowd towards the ends, which
    makes smooth a square root there, as at the edge of a disc.
    """
    cells = 1 << max(level - 1, 0)
    places = np.arange(21 * cells)
    u = (places // 21 + (np.array(NODES)[places % 21] + 1) / 2) / cells
    scale = np.where(level > 0, 6 * u * (1 - u), 1.0) / (2 * cells)
    weights, gauss = np.array(WEIGHTS)[places % 21], np.array(GAUSS_WEIGHTS)[places % 21]
    return np.where(level > 0, u * u * (3 - 2 * u), u), weights * scale, gauss * scale


def _sums(f: Function, count: int, level: int) -> np.ndarray:
    """By Kronrod's rule and by Gauss's. A moment follows, which gives a scale if those are 0."""
    rule, total = _rule(level), np.zeros(3)
    for row in range(len(rule[0]) ** (count - 1)):
        total = total + recomputed(_row, f, count, rule, row)
    return total


def _row(f: Function, count: int, rule: Any, row: int) -> np.ndarray:
    (points, weights, gauss), u, total = rule, np.zeros(count), np.zeros(3)
    weight, other = np.float64(1.0), np.float64(1.0)
    for k in range(count - 1):
        row, place = divmod(row, len(points))
        u[k], weight, other = points[place], weight * weights[place], other * gauss[place]
    for place in range(len(points)):
        u[count - 1] = points[place]
        own = weight * weights[place]
        moment = own * (u[0] + 2 * u[-1]) ** 2 / 9
        total = total + f(u.copy()) * np.array([own, other * gauss[place], moment])
    return total


def _least_level(f: Function, count: int, tolerance: Tolerance, seeds: Any) -> tuple[int, bool]:
    level, is_accurate = 0, False
    while not is_accurate and (21 << max(level - 1, 0)) ** count <= _MOST_POINTS:
        sums = partial(_sums, f, count, stop_gradient(level))
        rows = constant(probed(lambda _: sums(), np.zeros((2 ** len(seeds), 1)), seeds))  # noqa: B023
        sizes = np.maximum(np.abs(rows[:, 0]), np.abs(rows[:, 2]))
        errors = np.abs(rows[:, 0] - rows[:, 1])
        errors = errors * np.sqrt(np.minimum(200 * errors / (sizes + 1e-300), 1.0))
        allowed = np.maximum(
            tolerance.relative * sizes, np.minimum(tolerance.absolute, 1e-8 * sizes)
        )
        allowed = allowed + 1e-14 * np.max(sizes)
        is_accurate, level = bool(np.all(errors <= allowed)), level + 1
    return level - 1, is_accurate
