"""The Bessel functions, and the Airy and Kelvin functions."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adcompiler._errors import Refusal
from adcompiler._library.helpers import plainly, with_value
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.series import coefficients, parity, polynomial
from adcompiler._library.registry import Function, composite, primitive, special_case
from adcompiler._library.scipy.special.bessel_orders import j_and_y_slopes, k_rate, scaled_i_slope
from adcompiler._library.scipy.special.records import (
    has_complex,
    real_only,
    several_results,
    special_function,
)

# In powers of x**2 / 4, or of its negative for J.
_I1_OVER_X = coefficients(7, lambda k: 0.5 / (math.factorial(k) * math.factorial(k + 1)))
_I0_LESS_ONE = coefficients(7, lambda k: 0.25 / math.factorial(k + 1) ** 2)


def _order_one_over_x(x: Any, y: Any, sign: int, scale: Any = 1) -> Any:
    return np.where(np.abs(x) < 0.3, scale * polynomial(0.25 * sign * x * x, _I1_OVER_X), y / x)


def _order_zero_less_one(x: Any, y: Any, sign: int) -> Any:
    """(1 - J0) / x for a sign of -1, and (I0 - 1) / x for 1."""
    near = x * polynomial(0.25 * sign * x * x, _I0_LESS_ONE)
    return np.where(np.abs(x) < 0.3, near, sign * (y - 1) / x)


def _scaled_slope(v: Any, x: Any, y: Any, sign: Any, closed_form: Any) -> Any:
    """For large x the closed form cancels. The series is that of K, or of I at -|x|."""
    term, total, weighted = 1.0, 1.0, 0.0
    for k in range(1, 7):
        term = term * (4 * v * v - (2 * k - 1) ** 2) * sign / (8 * k * x)
        total, weighted = total + term, weighted + k * term
    is_far = np.abs(np.real(x)) > 200 * (1 + v * v)
    return np.where(is_far, -y * (0.5 + weighted / total) / x, closed_form)


def _ive_slope(v: Any, x: Any, y: Any, unscaled_slope: Any) -> Any:
    return _scaled_slope(v, x, y, -np.sign(x), unscaled_slope - np.sign(x) * y)


def _falling(lower: Any, v: Any, x: Any, y: Any) -> Any:
    """The slope of Y, K or H, from the function of the next lower order."""
    return lower - mulz(v, y / x)


def _regular_slope(function: Any, sign: int, v: Any, x: Any, y: Any) -> Any:
    """That of J for a sign of -1, and of I for 1. Only a small x needs the costly lower order."""
    is_small, upper = np.abs(x) < 0.01, sign * function(v + 1, x)
    lower = function(np.where(is_small, v - 1, np.nan), x)
    return np.where(is_small, 0.5 * (lower + upper), upper + v * y / x)


def _k_slope(function: Any, v: Any, x: Any, y: Any) -> Any:
    order = np.where(v < 0, -v, v)
    return _falling(-function(order - 1, x), order, x, y)


special_function(special.j0, lambda a, y: -special.j1(a))
special_function(special.j1, lambda a, y: special.j0(a) - _order_one_over_x(a, y, -1))
special_function(special.y0, lambda a, y: -special.y1(a))
special_function(special.y1, lambda a, y: special.y0(a) - y / a)
special_function(special.i0, lambda a, y: special.i1(a))
special_function(special.i1, lambda a, y: special.i0(a) - _order_one_over_x(a, y, 1))
special_function(special.k0, lambda a, y: -special.k1(a))
special_function(special.k1, lambda a, y: -special.k0(a) - y / a)
special_function(special.i0e, lambda a, y: _ive_slope(0, a, y, special.i1e(a)))
special_function(
    special.i1e,
    lambda a, y: _ive_slope(
        1, a, y, special.i0e(a) - _order_one_over_x(a, y, 1, np.exp(-np.abs(a)))
    ),
)
special_function(special.k0e, lambda a, y: _scaled_slope(0, a, y, 1, y - special.k1e(a)))
special_function(special.k1e, lambda a, y: _scaled_slope(1, a, y, 1, y - special.k0e(a) - y / a))

for _j in (special.jv, special.jve):
    special_function(
        _j,
        lambda v, x, y: j_and_y_slopes(v, x)[0],
        lambda v, x, y: _regular_slope(special.jv, -1, v, x, y),
    )
for _y in (special.yv, special.yve):
    special_function(
        _y,
        lambda v, x, y: j_and_y_slopes(v, x)[1],
        lambda v, x, y: 0.5 * (special.yv(v - 1, x) - special.yv(v + 1, x)),
    )
special_function(special.yn, lambda n, x, y: 0.5 * (special.yn(n - 1, x) - special.yn(n + 1, x)))
special_function(special.kn, lambda n, x, y: -0.5 * (special.kn(n - 1, x) + special.kn(n + 1, x)))
special_function(
    special.iv,
    lambda v, x, y: np.exp(x) * scaled_i_slope(v, x),
    lambda v, x, y: _regular_slope(special.iv, 1, v, x, y),
)
special_function(
    special.ive,
    lambda v, x, y: scaled_i_slope(v, x),
    lambda v, x, y: _ive_slope(v, x, y, _regular_slope(special.ive, 1, v, x, y)),
)
special_function(
    special.kv,
    lambda v, x, y: y * k_rate(v, x),
    lambda v, x, y: _k_slope(special.kv, v, x, y),
)
special_function(
    special.kve,
    lambda v, x, y: y * k_rate(v, x),
    lambda v, x, y: _scaled_slope(v, x, y, 1, y + _k_slope(special.kve, v, x, y)),
)


def _hankel(ufunc: Any, sign: int, is_scaled: bool) -> None:
    turn = -1j * sign * is_scaled  # the scale is exp(turn * x)

    def in_order(v: Any, x: Any, y: Any) -> Any:
        of_j, of_y = j_and_y_slopes(v, x)
        return np.where(x > 0, (of_j + 1j * sign * of_y) * np.exp(turn * x), np.nan)

    special_function(ufunc, in_order, lambda v, x, y: _falling(ufunc(v - 1, x), v, x, y) + turn * y)


_hankel(special.hankel1, 1, False)
_hankel(special.hankel2, -1, False)
_hankel(special.hankel1e, 1, True)
_hankel(special.hankel2e, -1, True)


def complex_ive(x: Any, order: Any) -> Any:
    return special.ive(order, x)


def _complex_ive_vjp(g: Any, y: Any, x: Any, order: Any) -> Any:
    slope = 0.5 * (special.ive(order - 1, x) + special.ive(order + 1, x))
    # The scale, exp(-|Re x|), is not holomorphic.
    return mulz(g, np.conjugate(slope)) - np.sign(np.real(x)) * np.real(mulz(g, np.conjugate(y)))


primitive(complex_ive, _complex_ive_vjp)
special_case(special.ive, when=has_complex)(lambda v, x, /: complex_ive(x, v))
real_only(special.jve, special.yve)


def _derivative(function: Function, of: Function, lower_sign: int, upper_sign: int) -> None:
    """The nth derivative is a binomial sum over the orders from v - n to v + n."""

    @composite(function)
    def definition(v: Any, z: Any, n: int = 1) -> Any:
        if n < 0:
            raise ValueError("n must be non-negative")
        total, weight = 0.0, (0.5 * lower_sign) ** n
        for k in range(n + 1):
            total = total + weight * of(v - n + 2 * k, z)
            weight = weight * lower_sign * upper_sign * (n - k) / (k + 1)
        return total


_derivative(special.jvp, special.jv, 1, -1)
_derivative(special.yvp, special.yv, 1, -1)
_derivative(special.ivp, special.iv, 1, 1)
_derivative(special.kvp, special.kv, -1, -1)


def _spherical(kind: str, lower_sign: int, upper_sign: int, sign_if_even: int | None) -> None:
    """The slope at order n is a weighted mean of the functions of orders n - 1 and n + 1."""
    function, ufunc = getattr(special, f"spherical_{kind}"), getattr(_ufuncs, f"_spherical_{kind}")

    def slope(n: Any, z: Any, y: Any) -> Any:
        lower, upper = mulz(n, ufunc(np.abs(n - 1), z)), (n + 1) * ufunc(n + 1, z)
        return (lower_sign * lower + upper_sign * upper) / (2 * n + 1)

    def direct(n: Any, z: Any, derivative: bool) -> Any:
        return slope(n, z, None) if derivative else ufunc(n, z)

    def of_reals(n: Any, z: Any, derivative: bool = False) -> Any:
        n, z = np.asarray(n).astype(np.int64), np.asarray(z)
        if sign_if_even is None:
            if np.any(z < 0):
                raise ValueError  # which leaves it to the definition
            return direct(n, z, derivative)
        sign = (-sign_if_even if derivative else sign_if_even) * parity(n)
        return direct(n, np.where(z < 0, -z, z), derivative) * np.where(z < 0, sign, 1)

    def typed_form(n: Any, z: Any, derivative: bool = False) -> Any:
        if not np.iscomplexobj(z):
            return of_reals(n, z, derivative)
        found = direct(np.asarray(n).astype(np.int64), np.asarray(z), derivative)
        if not np.all(np.isfinite(found) & (np.asarray(n) >= 0) & (np.real(z) > 0)):
            raise ValueError  # SciPy reflects the others
        return found

    @composite(function, typed=typed_form, takes_complex=True)
    def definition(n: Any, z: Any, derivative: bool = False) -> Any:
        value = plainly(function, n, z, derivative)
        if np.iscomplexobj(z) or (sign_if_even is None and np.any(np.less(z, 0))):
            found = direct(np.asarray(n).astype(np.int64), np.asarray(z) + 0j, derivative)
            return with_value(value, found if np.iscomplexobj(z) else np.real(found))
        return with_value(value, of_reals(n, z, derivative))

    special_function(ufunc, slope)


_spherical("jn", 1, -1, 1)
_spherical("yn", 1, -1, -1)
_spherical("in", 1, 1, 1)
_spherical("kn", -1, -1, None)

several_results(
    special.airy,
    [lambda x, y: special.airy(x)[1]],
    [lambda x, y: x * special.airy(x)[0]],
    [lambda x, y: special.airy(x)[3]],
    [lambda x, y: x * special.airy(x)[2]],
)
several_results(
    special.airye,
    [lambda x, y: special.airye(x)[1] + np.sqrt(x) * y],
    [lambda x, y: x * special.airye(x)[0] + np.sqrt(x) * y],
    [lambda x, y: special.airye(x)[3] - np.where(x > 0, np.sqrt(x), 0) * y],
    [lambda x, y: x * special.airye(x)[2] - np.where(x > 0, np.sqrt(x), 0) * y],
)
real_only(special.airye)
several_results(
    special.itairy,
    [lambda x, y: special.airy(x)[0]],
    [lambda x, y: special.airy(x)[2]],
    [lambda x, y: special.airy(-x)[0]],
    [lambda x, y: special.airy(-x)[2]],
)
several_results(special.itj0y0, [lambda x, y: special.j0(x)], [lambda x, y: special.y0(x)])
several_results(special.iti0k0, [lambda x, y: special.i0(x)], [lambda x, y: special.k0(x)])
several_results(
    special.it2j0y0,
    [lambda x, y: _order_zero_less_one(x, special.j0(x), -1)],
    [lambda x, y: -special.y0(x) / x],
)
several_results(
    special.it2i0k0,
    [lambda x, y: _order_zero_less_one(x, special.i0(x), 1)],
    [lambda x, y: -special.k0(x) / x],
)

special_function(special.ber, lambda x, y: special.berp(x))
special_function(special.bei, lambda x, y: special.beip(x))
special_function(special.ker, lambda x, y: special.kerp(x))
special_function(special.kei, lambda x, y: special.keip(x))
special_function(special.berp, lambda x, y: -special.bei(x) - np.where(x == 0, 0, y / x))
special_function(special.beip, lambda x, y: special.ber(x) - np.where(np.abs(x) < 1e-5, 0.5, y / x))
special_function(special.kerp, lambda x, y: -special.kei(x) - y / x)
special_function(special.keip, lambda x, y: special.ker(x) - y / x)


@composite(special.kelvin)
def kelvin(x: Any, /) -> tuple[Any, ...]:
    if np.any(np.less_equal(x, 0)):
        raise Refusal("cannot differentiate kelvin where x is not positive", "Use ber and bei.")
    first = special.ber(x) + 1j * special.bei(x), special.ker(x) + 1j * special.kei(x)
    return *first, special.berp(x) + 1j * special.beip(x), special.kerp(x) + 1j * special.keip(x)
