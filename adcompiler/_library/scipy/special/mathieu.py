"""Mathieu's functions and their characteristic values, from their Fourier coefficients."""

import math
from typing import Any

import numpy as np
from scipy import special

from adcompiler._library.numpy.elementwise.series import parity
from adcompiler._library.scipy.special.elementary import DEGREE
from adcompiler._library.scipy.special.expansions import expansion, matched, value_slope
from adcompiler._library.scipy.special.records import several_results, special_function

_ROOT_TWO = math.sqrt(2)


def _rows(j: Any, shape: Any) -> tuple[Any, Any, Any]:
    """`shape` is the lowest frequency, and 1 for cosines or -1 for sines."""
    k = shape[0] + 2 * j
    return k * k, np.where(k == 1, shape[1], 0), np.where(k == 0, _ROOT_TWO, 1)


def _problem(kind: int, m: Any, q: Any, value: Any) -> tuple[Any, ...]:
    lowest = np.where(parity(m) < 0, 1, 1 - kind)
    return _rows, (lowest, kind), q, value, np.maximum(0.5 * (m - lowest), 0)


def _harmonic(j: Any, problem: Any, x: Any) -> tuple[Any, Any, Any, Any]:
    lowest, kind = problem[1]
    k = lowest + 2 * j
    if kind > 0:
        return np.cos(k * x) / np.where(k == 0, _ROOT_TWO, 1), -k * np.sin(k * x), 0.0, 0.0
    return np.sin(k * x), k * np.cos(k * x), 0.0, 0.0


def _product(inner: Any, outer: Any, q: Any, x: Any, bessel: Any) -> tuple[Any, Any, Any, Any]:
    """Of Bessel functions of these orders, at sqrt(q) exp(-x) and sqrt(q) exp(x)."""
    u, w = np.sqrt(q) * np.exp(-x), np.sqrt(q) * np.exp(x)
    first, second = special.jv(inner, u), bessel(outer, w)
    both = first * second
    of_u = inner * both - u * special.jv(inner + 1, u) * second
    of_w = outer * both - w * first * bessel(outer + 1, w)
    mixed = (outer * outer - w * w - inner * inner + u * u) * both
    return both, of_w - of_u, 0.5 * (of_u + of_w) / q, 0.5 * mixed / q


def _radial(j: Any, problem: Any, point: Any) -> tuple[Any, Any, Any, Any]:
    (lowest, kind), q, place = problem[1], problem[2], problem[4]
    low, high = j - place, j + place + lowest
    a, b = _product(low, high, q, *point), _product(high, low, q, *point)
    own = parity(j) / np.where(lowest + j == 0, _ROOT_TWO, 1)
    other = own * kind
    y, rise = own * a[0] + other * b[0], own * a[1] + other * b[1]
    return y, rise, own * a[2] + other * b[2], own * a[3] + other * b[3]


def _define(name: str, kind: int, characteristic: Any) -> None:
    """An angle is in degrees, though the slope that comes with the value is per radian."""
    ufunc, is_modified = getattr(special, f"mathieu_{name}"), name.startswith("mod")
    unit, sign, cosine = (1, 1, np.cosh) if is_modified else (DEGREE, -1, np.cos)
    bessel = special.yv if name.endswith("2") else special.jv

    def curvature(m: Any, q: Any, x: Any, y: Any) -> Any:
        potential = sign * (characteristic(m, q) - 2 * q * cosine(2 * unit * x))
        return unit * potential * ufunc(m, q, x)[0]

    def in_q(m: Any, q: Any, x: Any) -> tuple[Any, Any]:
        order = np.where(m == 0, 0.5 * (1 - kind), m)  # SciPy gives 0 for the sine of order 0
        problem = _problem(kind, order, q, characteristic(order, q))
        if is_modified:
            return matched(expansion(problem, _radial, (x, bessel)), 0, ufunc(m, q, x))
        series = expansion(problem, _harmonic, unit * x)
        return matched(series, series[4], ufunc(m, q, x))

    several_results(
        ufunc,
        [lambda m, q, x, y: in_q(m, q, x)[0], lambda m, q, x, y: unit * ufunc(m, q, x)[1]],
        [lambda m, q, x, y: in_q(m, q, x)[1], curvature],
    )


special_function(special.mathieu_a, lambda m, q, y: _value_slope(1, m, q, special.mathieu_a(m, q)))
special_function(special.mathieu_b, lambda m, q, y: _value_slope(-1, m, q, special.mathieu_b(m, q)))


def _value_slope(kind: int, m: Any, q: Any, value: Any) -> Any:
    return value_slope(_problem(kind, m, q, value))


for _name in ("cem", "modcem1", "modcem2"):
    _define(_name, 1, special.mathieu_a)
    _define(_name.replace("cem", "sem"), -1, special.mathieu_b)
