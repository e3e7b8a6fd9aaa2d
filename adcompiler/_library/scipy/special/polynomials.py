"""The orthogonal polynomials, and the associated Legendre functions.

For a degree that is a float, SciPy defines each as a multiple of a hypergeometric function. So that
degree has a derivative too.
"""

from typing import Any

import numpy as np
from scipy import special

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.series import is_integer, parity, steps
from adcompiler._library.scipy.special.gamma import binom_slopes, rgamma_parts
from adcompiler._library.scipy.special.hypergeometric import gauss_slope, kummer_slope
from adcompiler._library.scipy.special.records import special_function


def _ways(top: Any, n: Any, d_top: Any, dn: Any) -> tuple[Any, Any]:
    """A binomial coefficient and its slope."""
    ways = special.binom(top, n)
    in_top, in_n = binom_slopes(top, n, ways)
    return ways, mulz(d_top, in_top) + mulz(dn, in_n)


def _scaled_slope(scale: Any, n: Any, a: Any, b: Any, x: Any, dn: Any, da: Any, db: Any) -> Any:
    """Of a multiple of the Jacobi function that is 1 at 1. `scale` is the factor and its slope."""
    point = -1.0 * n, n + a + b + 1, a + 1, 0.5 * (1 - x)
    return scale[0] * gauss_slope(*point, -dn, dn + da + db, da) + scale[1] * special.hyp2f1(*point)


def _rise(n: Any, a: Any, b: Any, x: Any) -> Any:
    """The slope in x of that Jacobi function."""
    raised = special.hyp2f1(1 - n, n + a + b + 2, a + 2, 0.5 * (1 - x))
    return mulz(0.5 * n * (n + a + b + 1) / (a + 1), raised)


def _side(n: Any, x: Any) -> tuple[Any, Any]:
    """A polynomial is mirrored away from -1, a singular point of its equation, by this sign."""
    if is_integer(n):
        return x < 0, np.where(n < 0, 0, np.where(x < 0, parity(n), 1))
    return False, 1


def _jacobi_slope(n: Any, a: Any, b: Any, x: Any, dn: Any, da: Any, db: Any) -> Any:
    flips, sign = _side(n, x)
    a, b, x = np.where(flips, b, a), np.where(flips, a, b), np.where(flips, -x, x)
    da, db = np.where(flips, db, da), np.where(flips, da, db)
    return sign * _scaled_slope(_ways(n + a, n, dn + da, dn), n, a, b, x, dn, da, db)


def _jacobi_rise(n: Any, a: Any, b: Any, x: Any) -> Any:
    if is_integer(n):
        raised = special.eval_jacobi(np.abs(n - 1), a + 1, b + 1, x)
        return np.where(n > 0, 0.5 * (n + a + b + 1) * raised, 0)
    return special.binom(n + a, n) * _rise(n, a, b, x)


def _shifted_slope(n: Any, p: Any, q: Any, x: Any, y: Any, dn: int, dp: int, dq: int) -> Any:
    ways, slope = _ways(2 * n + p - 1, n, 2 * dn + dp, dn)
    return (_jacobi_slope(n, p - q, q - 1, 2 * x - 1, dn, dp - dq, dq) - y * slope) / ways


def _gegenbauer_slope(n: Any, alpha: Any, x: Any, dn: int, d_alpha: int) -> Any:
    (flips, sign), a = _side(n, x), alpha - 0.5
    scale = _ways(n + 2 * a, n, dn + 2 * d_alpha, dn)
    return sign * _scaled_slope(scale, n, a, a, np.where(flips, -x, x), dn, d_alpha, d_alpha)


def _gegenbauer_rise(n: Any, alpha: Any, x: Any) -> Any:
    if is_integer(n):
        return np.where(n == 0, 0, 2 * alpha * special.eval_gegenbauer(n - 1, alpha + 1, x))
    return special.binom(n + 2 * alpha - 1, n) * _rise(n, alpha - 0.5, alpha - 0.5, x)


def _legendre_rise(n: Any, x: Any) -> Any:
    """The degrees n and -n - 1 give the same function."""
    if is_integer(n):
        mirrored = _gegenbauer_rise(np.abs(n + 1), 0.5, x)
        return np.where(n < 0, mirrored, _gegenbauer_rise(n, 0.5, x))
    return _rise(n, 0, 0, x)


def _second_kind_rise(n: Any, x: Any) -> Any:
    """The degrees n and -n - 2 give opposite functions."""
    if is_integer(n):
        return np.sign(n + 1) * _gegenbauer_rise(np.abs(n + 1) - 1, 1.0, x)
    return (n + 1) * _rise(n, 0.5, 0.5, x)


def _laguerre_slope(n: Any, alpha: Any, x: Any, dn: int, d_alpha: int) -> Any:
    if is_integer(n):  # it is the sum of L(k) / (n - k) over the lower degrees
        total, k, own, lower = 0.0, 0.0, 1.0, 0.0
        for _ in steps(n):
            total = total + np.where(k < n, own / np.maximum(n - k, 1), 0)  # type: ignore[assignment]
            own, lower = ((2 * k + 1 + alpha - x) * own - (k + alpha) * lower) / (k + 1), own
            k = k + 1
        return total
    ways, slope = _ways(n + alpha, n, dn + d_alpha, dn)
    moved = kummer_slope(-n, alpha + 1, x, -dn, d_alpha)
    return ways * moved + slope * special.hyp1f1(-n, alpha + 1, x)


def _laguerre_rise(n: Any, alpha: Any, x: Any) -> Any:
    if is_integer(n):
        return np.where(n == 0, 0, -special.eval_genlaguerre(n - 1, alpha + 1, x))
    factor = -n / (alpha + 1) * special.binom(n + alpha, n)
    return mulz(factor, special.hyp1f1(1 - n, alpha + 2, x))


def _associated_rise(m: Any, v: Any, x: Any, y: Any) -> Any:
    """For a whole degree it is a power of 1 - x**2 times a polynomial, which serves at the ends."""
    span, is_whole = (1 - x) * (1 + x), (v == np.floor(v)) & (m >= 0) & (v >= m)
    general = ((v + m) * special.lpmv(m, v - 1, x) - v * x * y) / span
    scale = parity(m) * 2**m * special.poch(0.5, m)
    of_power = mulz(m, -x * span ** (0.5 * m - 1)) * special.eval_gegenbauer(v - m, m + 0.5, x)
    at_ends = scale * (of_power + span ** (0.5 * m) * _gegenbauer_rise(v - m, m + 0.5, x))
    return np.where(is_whole & (v * v * span < 1), at_ends, general)


def _associated_slope(m: Any, v: Any, x: Any, y: Any) -> Any:
    """A positive order has the further factors -(v + k) (v + 1 - k), for each k up to it."""
    order, product, slope = np.abs(m), 1.0, 0.0
    for k in steps(m):
        factor, rate = np.where(k <= m, (v + k) * (k - 1 - v), 1), np.where(k <= m, -2 * v - 1, 0)
        product, slope = product * factor, slope * factor + product * rate  # type: ignore[assignment]
    size = (0.25 * (1 - x) * (1 + x)) ** (0.5 * order) * np.exp(rgamma_parts(order + 1.0)[0])
    return size * _scaled_slope((product, slope), v - order, order, order, x, 1, 0, 0)


def _of_one_kind(ufunc: Any, a: float, rise: Any, factor: int, stretch: float, shift: int) -> None:
    """A Legendre or Chebyshev function of `stretch * x + shift`. The second kind is n + 1 at 1."""
    grows = float(a > 0)

    def in_degree(n: Any, x: Any, y: Any) -> Any:
        return factor * _scaled_slope((1 + grows * n, grows), n, a, a, stretch * x + shift, 1, 0, 0)

    special_function(
        ufunc, in_degree, lambda n, x, y: factor * stretch * rise(n, stretch * x + shift)
    )


def _first_kind_rise(n: Any, x: Any) -> Any:
    return n * special.eval_chebyu(n - 1, x)


_of_one_kind(special.eval_legendre, 0.0, _legendre_rise, 1, 1, 0)
_of_one_kind(special.eval_sh_legendre, 0.0, _legendre_rise, 1, 2, -1)
_of_one_kind(special.eval_chebyt, -0.5, _first_kind_rise, 1, 1, 0)
_of_one_kind(special.eval_sh_chebyt, -0.5, _first_kind_rise, 1, 2, -1)
_of_one_kind(special.eval_chebyc, -0.5, _first_kind_rise, 2, 0.5, 0)
_of_one_kind(special.eval_chebyu, 0.5, _second_kind_rise, 1, 1, 0)
_of_one_kind(special.eval_sh_chebyu, 0.5, _second_kind_rise, 1, 2, -1)
_of_one_kind(special.eval_chebys, 0.5, _second_kind_rise, 1, 0.5, 0)
special_function(
    special.eval_gegenbauer,
    lambda n, alpha, x, y: _gegenbauer_slope(n, alpha, x, 1, 0),
    lambda n, alpha, x, y: _gegenbauer_slope(n, alpha, x, 0, 1),
    lambda n, alpha, x, y: _gegenbauer_rise(n, alpha, x),
)
special_function(
    special.eval_jacobi,
    lambda n, a, b, x, y: _jacobi_slope(n, a, b, x, 1, 0, 0),
    lambda n, a, b, x, y: _jacobi_slope(n, a, b, x, 0, 1, 0),
    lambda n, a, b, x, y: _jacobi_slope(n, a, b, x, 0, 0, 1),
    lambda n, a, b, x, y: _jacobi_rise(n, a, b, x),
)
special_function(
    special.eval_sh_jacobi,
    lambda n, p, q, x, y: _shifted_slope(n, p, q, x, y, 1, 0, 0),
    lambda n, p, q, x, y: _shifted_slope(n, p, q, x, y, 0, 1, 0),
    lambda n, p, q, x, y: _shifted_slope(n, p, q, x, y, 0, 0, 1),
    lambda n, p, q, x, y: (
        2 * _jacobi_rise(n, p - q, q - 1, 2 * x - 1) / special.binom(2 * n + p - 1, n)
    ),
)
special_function(
    special.eval_laguerre,
    lambda n, x, y: _laguerre_slope(n, 0.0, x, 1, 0),
    lambda n, x, y: _laguerre_rise(n, 0.0, x),
)
special_function(
    special.eval_genlaguerre,
    lambda n, alpha, x, y: _laguerre_slope(n, alpha, x, 1, 0),
    lambda n, alpha, x, y: _laguerre_slope(n, alpha, x, 0, 1),
    lambda n, alpha, x, y: _laguerre_rise(n, alpha, x),
)
special_function(
    special.eval_hermite, lambda n, x, y: 2 * n * special.eval_hermite(np.abs(n - 1), x)
)
special_function(
    special.eval_hermitenorm, lambda n, x, y: n * special.eval_hermitenorm(np.abs(n - 1), x)
)
special_function(special.lpmv, _associated_slope, _associated_rise)
