"""Elliptic integrals and functions.

Their derivatives are written with Carlson's symmetric integrals, which unlike Legendre's forms do
not divide zero by zero at a parameter of 0 or at equal arguments.
"""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import elliprd

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.series import coefficients, polynomial, steps
from adcompiler._library.scipy.special.records import real_only, several_results, special_function


def _k_term(k: int) -> float:
    """Of the power series of K."""
    return math.pi / 2 * (math.comb(2 * k, k) / 4**k) ** 2


_K_SLOPE = coefficients(14, lambda k: (k + 1) * _k_term(k + 1))
_E_SLOPE = coefficients(14, lambda k: -(k + 1) * _k_term(k + 1) / (2 * k + 1))


def _k_slope(m: Any, complement: Any, k: Any) -> Any:
    far = (special.ellipe(m) / complement - k) / (2 * m)
    return np.where(np.abs(m) < 0.05, polynomial(m, _K_SLOPE), far)


def _e_slope(m: Any, e: Any) -> Any:
    return np.where(np.abs(m) < 0.05, polynomial(m, _E_SLOPE), (e - special.ellipk(m)) / (2 * m))


def _delta_squared(angle: Any, m: Any) -> Any:
    return np.square(np.cos(angle)) + (1 - m) * np.square(np.sin(angle))


def _half_turns(angle: Any) -> tuple[Any, Any, Any]:
    """Their number, and the cubed sine and squared cosine of the angle that remains."""
    turns = np.rint(angle / math.pi)
    rest = angle - math.pi * turns
    return turns, np.sin(rest) ** 3, np.square(np.cos(rest))


def _first_kind_slope(angle: Any, m: Any) -> Any:
    turns, cube, square = _half_turns(angle)
    whole = mulz(2 * turns, _k_slope(m, 1 - m, special.ellipk(m)))
    return whole + cube / 6 * elliprd(square, 1.0, _delta_squared(angle, m))


def _second_kind_slope(angle: Any, m: Any) -> Any:
    turns, cube, square = _half_turns(angle)
    whole = mulz(2 * turns, _e_slope(m, special.ellipe(m)))
    return whole - cube / 6 * elliprd(square, _delta_squared(angle, m), 1.0)


special_function(special.ellipk, lambda m, y: _k_slope(m, 1 - m, y))
special_function(
    special.ellipkm1,
    lambda p, y: np.where(p < 1e-8, 0.25 * y - 0.375 - 0.5 / p, -_k_slope(1 - p, p, y)),
)
special_function(special.ellipe, _e_slope)
special_function(
    special.ellipkinc,
    lambda angle, m, y: 1 / np.sqrt(_delta_squared(angle, m)),
    lambda angle, m, y: _first_kind_slope(angle, m),
)
special_function(
    special.ellipeinc,
    lambda angle, m, y: np.sqrt(_delta_squared(angle, m)),
    lambda angle, m, y: _second_kind_slope(angle, m),
)


def _agm_slope(a: Any, b: Any) -> Any:
    """Of two numbers whose mean is 1."""
    return 2 / (3 * math.pi) * a * elliprd(0.0, b * b, a * a)


special_function(
    special.agm, lambda a, b, y: _agm_slope(a / y, b / y), lambda a, b, y: _agm_slope(b / y, a / y)
)


def _jacobi_slopes(u: Any, m: Any) -> tuple[Any, Any]:
    """Those of sn, cn, dn and the amplitude: in u, and then in m."""
    sn, cn, dn, amplitude = special.ellipj(u, m)
    turn = -dn * _first_kind_slope(amplitude, m)
    in_m = cn * turn, -sn * turn, -sn * (0.5 * sn + m * cn * turn) / dn, turn
    return (cn * dn, -sn * dn, -m * sn * cn, dn), in_m


def _jacobi_row(k: int) -> list[Any]:
    return [
        lambda u, m, y: _jacobi_slopes(u, m)[0][k],
        lambda u, m, y: _jacobi_slopes(u, m)[1][k],
    ]


several_results(special.ellipj, *map(_jacobi_row, range(4)))


def _carlson(x: Any, y: Any, z: Any, p: Any, q: Any) -> Any:
    """The integral of 1 / ((t + p) (t + q) sqrt((t + x) (t + y) (t + z))) over t > 0.

    It is taken by the trapezoidal rule in log(t). A principal value, with p < 0, is refused.
    """
    least, most = np.where(q > 0, q, np.inf), q
    for each in (x, y, z, p):
        least, most = np.where(each > 0, np.minimum(least, each), least), np.maximum(most, each)
    top = np.ceil(np.log(most)) + 16
    span = top - np.log(least) + np.where(x * y * z == 0, 80, 40)
    total = 0.0
    for n in steps(
        np.where((p < 0) & (z >= 0) & (y >= 0), np.inf, np.where(np.isfinite(span), 2.5 * span, 0))
    ):
        t = np.exp(np.maximum(top - 0.4 * n, -740))
        total = total + t / (t + p) / (t + q) / np.sqrt(t + x) / np.sqrt(t + y) / np.sqrt(t + z)
    return np.where(
        (x < 0) | (y < 0) | (z < 0) | np.isnan(span), np.nan, np.where(q == 0, np.inf, 0.4 * total)
    )


def _rc_slopes(x: Any, y: Any, value: Any) -> tuple[Any, Any]:
    principal = (1 / np.sqrt(x) - value) / (2 * (x - y))
    return (
        np.where(y < 0, principal, -elliprd(y, y, x) / 6),
        np.where(y < 0, -(0.5 * value + x * principal) / y, -elliprd(x, y, y) / 3),
    )


def _rg_slope(x: Any, y: Any, z: Any) -> Any:
    return special.elliprf(x, y, z) / 4 - mulz(z, elliprd(x, y, z)) / 12


special_function(
    special.elliprc,
    lambda x, y, value: _rc_slopes(x, y, value)[0],
    lambda x, y, value: _rc_slopes(x, y, value)[1],
)
special_function(
    special.elliprf,
    lambda x, y, z, _: -elliprd(y, z, x) / 6,
    lambda x, y, z, _: -elliprd(z, x, y) / 6,
    lambda x, y, z, _: -elliprd(x, y, z) / 6,
)
special_function(
    special.elliprg,
    lambda x, y, z, _: _rg_slope(y, z, x),
    lambda x, y, z, _: _rg_slope(z, x, y),
    lambda x, y, z, _: _rg_slope(x, y, z),
)
special_function(
    elliprd,
    lambda x, y, z, _: -0.75 * _carlson(x, y, z, z, x),
    lambda x, y, z, _: -0.75 * _carlson(x, y, z, z, y),
    lambda x, y, z, _: -2.25 * _carlson(x, y, z, z, z),
)
special_function(
    special.elliprj,
    lambda x, y, z, p, _: -0.75 * _carlson(x, y, z, p, x),
    lambda x, y, z, p, _: -0.75 * _carlson(x, y, z, p, y),
    lambda x, y, z, p, _: -0.75 * _carlson(x, y, z, p, z),
    lambda x, y, z, p, _: -1.5 * _carlson(x, y, z, p, p),
)
real_only(special.elliprc, elliprd, special.elliprf, special.elliprg, special.elliprj)
