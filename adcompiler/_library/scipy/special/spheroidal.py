"""The spheroidal functions and their characteristic values, from their Legendre coefficients."""

from typing import Any

import numpy as np
from scipy import special
from scipy.special import gammaln

from adcompiler._library.numpy.elementwise.series import parity, refuse_where, steps
from adcompiler._library.scipy.special import taylor
from adcompiler._library.scipy.special.expansions import expansion, matched, value_slope
from adcompiler._library.scipy.special.records import several_results, special_function

_MOST_CANCELLATION, _FAR = 1e7, 3.0


def _link(degree: Any, m: Any) -> Any:
    """The element of the product with x that joins this degree to the one below."""
    return np.sqrt((degree * degree - m * m) / (4 * degree * degree - 1))


def _rows(j: Any, shape: Any) -> tuple[Any, Any, Any]:
    """`shape` is the order and the lowest degree."""
    m, degree = shape[0], shape[1] + 2 * j
    below, above = _link(degree, m), _link(degree + 1, m)
    return degree * (degree + 1), below * below + above * above, above * _link(degree + 2, m)


def _problem(m: Any, n: Any, p: Any, value: Any) -> tuple[Any, ...]:
    """`p` is c**2 for a prolate spheroid, and its negative for an oblate one."""
    place = np.floor(0.5 * (n - m))
    return _rows, (m, n - 2 * place), p, value, place


def _weight(j: Any, problem: Any, power: int) -> tuple[Any, Any]:
    """The degree, and what normalises a Legendre function (power -1) or is its size at 1 (1)."""
    m, degree = problem[1][0], problem[1][1] + 2 * j
    log_ratio = gammaln(degree + m + 1) - gammaln(degree - m + 1)
    return degree, np.sqrt(2 * degree + 1) * np.exp(0.5 * power * log_ratio)


def _legendre(j: Any, problem: Any, x: Any) -> tuple[Any, Any, Any, Any]:
    m, (degree, weight) = problem[1][0], _weight(j, problem, -1)
    own, upper = special.lpmv(m, degree, x), special.lpmv(m, degree + 1, x)
    rise = ((degree + 1) * x * own - (degree - m + 1) * upper) / ((1 - x) * (1 + x))
    return weight * own, weight * rise, 0.0, 0.0


def _at_pole(j: Any, problem: Any, point: Any) -> tuple[Any, Any, Any, Any]:
    return _weight(j, problem, 1)[1], 0.0, 0.0, 0.0


def _spherical(j: Any, problem: Any, point: Any) -> tuple[Any, Any, Any, Any]:
    (c, x, bessel), p, (degree, weight) = point, problem[2], _weight(j, problem, 1)
    z = c * x
    scale = parity(j) * weight / np.sqrt(z)
    own = scale * bessel(degree + 0.5, z)
    rise = degree * own - z * scale * bessel(degree + 1.5, z)  # in log(z), as `bend` is
    bend = (degree * (degree + 1) - z * z) * own - rise
    return own, rise / x, 0.5 * rise / p, 0.5 * bend / (p * x)


def _angular_slopes(problem: Any, x: Any, pair: Any) -> tuple[Any, Any]:
    """SciPy fixes the value at 0, or the derivative of an odd function."""
    centre, size = expansion(problem, _legendre, 0.0), _legendre(problem[4], problem, 0.0)
    divisor = centre[0] + centre[1]
    refuse_where(np.abs(divisor) * _MOST_CANCELLATION < np.abs(size[0] + size[1]))
    return matched(expansion(problem, _legendre, x), (centre[2] + centre[3]) / divisor, pair)


def _inwards(problem: Any, sign: int, start: Any, x: Any, state: Any) -> tuple[Any, ...]:
    """Carries the radial function over (x**2 - sign)**(m / 2) from `start` to x."""
    (m, _), p, value = problem[1:4]
    (y, rise, dy, d_rise), z, d_value = state, start, value_slope(problem)
    waves = 0.5 * np.sqrt(np.abs(value) + m * (m + 1) + np.abs(p) * _FAR**2)
    nearness = 2 + np.maximum(-np.log(x - sign), 0)
    for _ in steps(np.where(x < start, 1.3 * ((3 + m) * nearness + 2 * waves) + 1, 0)):
        span = z * z - sign
        distance = np.where(sign > 0, z - 1, np.sqrt(span))  # to a singular point
        h, end = taylor.towards(x, z, 1 / ((3 + m) / distance + waves / np.sqrt(span)))
        a, b = (span, 2 * z, 1), (2 * (m + 1) * z, 2 * (m + 1))
        c = value - m * (m + 1) - sign * p * z * z, -2 * sign * p * z, -sign * p
        dc = d_value - sign * z * z, -2 * sign * z, -sign
        (y, rise, dy, d_rise), z = taylor.step(a, b, c, (0, 0), dc, h, (y, rise, dy, d_rise)), end
    return y, rise, dy, d_rise


def _radial_slopes(problem: Any, c: Any, x: Any, sign: int, is_second: bool, pair: Any) -> Any:
    """The series of spherical Bessel functions has the factor (1 - sign / x**2)**(m / 2).

    That of the second kind converges only as a series in 1 / x**2 does, so it is summed far out.
    """
    m, pole = problem[1][0], expansion(problem, _at_pole, 0.0)
    refuse_where(np.abs(pole[0]) * _MOST_CANCELLATION < _at_pole(problem[4], problem, 0.0)[0])
    x = np.where(np.isfinite(pair[0]), x, _FAR)
    start, bessel = x, special.jv
    if is_second:
        start, bessel = np.where(x < _FAR, _FAR, x), special.yv
    y, rise, dy, d_rise, _ = expansion(problem, _spherical, (c, start, bessel), 6 * is_second)
    rise, d_rise = rise - m / start * y, d_rise - m / start * dy
    if is_second:
        y, rise, dy, d_rise = _inwards(problem, sign, start, x, (y, rise, dy, d_rise))
    rate = m * x / (x * x - sign)
    return matched((y, rise + rate * y, dy, d_rise + rate * dy), pole[2] / pole[0], pair)


def _define(name: str) -> None:
    """It gives a solution of the spheroidal wave equation, and its slope."""
    ufunc, characteristic = getattr(special, name), getattr(special, f"{name[:3]}_cv")
    given, is_radial = getattr(special, f"{name}_cv"), "rad" in name
    p_sign, is_second = 1 if name.startswith("pro") else -1, name.endswith("2")
    first_kind = getattr(special, name.replace("2", "1"))
    # An oblate angle makes c imaginary, and an oblate radius makes x imaginary too.
    c_sign, x_sign = (1, p_sign) if is_radial else (p_sign, 1)

    def curvature(m: Any, c: Any, value: Any, x: Any, pair: Any) -> Any:
        span = x * x - x_sign
        potential = value - c_sign * c * c * x * x + x_sign * m * m / span
        return (potential * pair[0] - 2 * x * pair[1]) / span

    def in_c(m: Any, n: Any, c: Any, x: Any, result: int) -> Any:
        problem = _problem(m, n, p_sign * c * c, characteristic(m, n, c))
        if is_second:  # SciPy's are often far off, which their Wronskian with the first kind shows
            (y, rise), (other, other_rise) = first_kind(m, n, c, x), ufunc(m, n, c, x)
            wronskian = (y * other_rise - rise * other) * c * (x * x - x_sign)
            refuse_where(np.abs(wronskian - 1) > 1e-6)
        if is_radial:
            slopes = _radial_slopes(problem, c, x, x_sign, is_second, ufunc(m, n, c, x))
        else:
            slopes = _angular_slopes(problem, x, ufunc(m, n, c, x))
        return 2 * p_sign * c * slopes[result]

    several_results(
        ufunc,
        [lambda m, n, c, x, y: in_c(m, n, c, x, 0), lambda m, n, c, x, y: ufunc(m, n, c, x)[1]],
        [
            lambda m, n, c, x, y: in_c(m, n, c, x, 1),
            lambda m, n, c, x, y: curvature(m, c, characteristic(m, n, c), x, ufunc(m, n, c, x)),
        ],
    )
    # These mean nothing unless the characteristic value goes with c, so neither can move alone.
    several_results(
        given,
        [lambda m, n, c, value, x, y: given(m, n, c, value, x)[1]],
        [lambda m, n, c, value, x, y: curvature(m, c, value, x, given(m, n, c, value, x))],
    )


special_function(
    special.pro_cv,
    lambda m, n, c, y: 2 * c * value_slope(_problem(m, n, c * c, special.pro_cv(m, n, c))),
)
special_function(
    special.obl_cv,
    lambda m, n, c, y: -2 * c * value_slope(_problem(m, n, -c * c, special.obl_cv(m, n, c))),
)
for _name in ("pro_ang1", "obl_ang1", "pro_rad1", "obl_rad1", "pro_rad2", "obl_rad2"):
    _define(_name)
