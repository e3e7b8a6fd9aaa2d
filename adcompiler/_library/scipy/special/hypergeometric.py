"""Hypergeometric functions, orthogonal polynomials and other solutions of the classical equations.

Each is differentiated in its last argument alone.
"""

from typing import Any

import numpy as np
from scipy import special

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.series import parity
from adcompiler._library.registry import Function
from adcompiler._library.scipy.special.elementary import DEGREE
from adcompiler._library.scipy.special.records import several_results, special_function


def _gegenbauer_slope(n: Any, alpha: Any, x: Any) -> Any:
    return np.where(n == 0, 0, 2 * alpha * special.eval_gegenbauer(n - 1, alpha + 1, x))


def _legendre_slope(n: Any, x: Any) -> Any:
    """The degrees n and -n - 1 give the same function."""
    return np.where(n < 0, _gegenbauer_slope(np.abs(n + 1), 0.5, x), _gegenbauer_slope(n, 0.5, x))


def _second_kind_slope(n: Any, x: Any) -> Any:
    """The degrees n and -n - 2 give opposite functions."""
    return np.sign(n + 1) * _gegenbauer_slope(np.abs(n + 1) - 1, 1.0, x)


def _laguerre_slope(n: Any, alpha: Any, x: Any) -> Any:
    return np.where(n == 0, 0, -special.eval_genlaguerre(n - 1, alpha + 1, x))


def _associated_slope(m: Any, v: Any, x: Any, y: Any) -> Any:
    """For a whole degree it is a power of 1 - x**2 times a polynomial, which serves at the ends."""
    span, is_whole = (1 - x) * (1 + x), (v == np.floor(v)) & (m >= 0) & (v >= m)
    general = ((v + m) * special.lpmv(m, v - 1, x) - v * x * y) / span
    scale = parity(m) * 2**m * special.poch(0.5, m)
    of_power = mulz(m, -x * span ** (0.5 * m - 1)) * special.eval_gegenbauer(v - m, m + 0.5, x)
    at_ends = scale * (of_power + span ** (0.5 * m) * _gegenbauer_slope(v - m, m + 0.5, x))
    return np.where(is_whole & (v * v * span < 1), at_ends, general)


_SLOPES: dict[Any, Function] = {
    special.hyp0f1: lambda b, x, y: special.hyp0f1(b + 1, x) / b,
    special.hyp1f1: lambda a, b, x, y: mulz(a / b, special.hyp1f1(a + 1, b + 1, x)),
    special.hyperu: lambda a, b, x, y: mulz(-a, special.hyperu(a + 1, b + 1, x)),
    special.hyp2f1: lambda a, b, c, x, y: mulz(a * b / c, special.hyp2f1(a + 1, b + 1, c + 1, x)),
    special.eval_legendre: lambda n, x, y: _legendre_slope(n, x),
    special.eval_sh_legendre: lambda n, x, y: 2 * _legendre_slope(n, 2 * x - 1),
    special.eval_chebyt: lambda n, x, y: n * special.eval_chebyu(n - 1, x),
    special.eval_sh_chebyt: lambda n, x, y: 2 * n * special.eval_sh_chebyu(n - 1, x),
    special.eval_chebyc: lambda n, x, y: n * special.eval_chebys(n - 1, x),
    special.eval_chebyu: lambda n, x, y: _second_kind_slope(n, x),
    special.eval_sh_chebyu: lambda n, x, y: 2 * _second_kind_slope(n, 2 * x - 1),
    special.eval_chebys: lambda n, x, y: 0.5 * _second_kind_slope(n, 0.5 * x),
    special.eval_gegenbauer: lambda n, alpha, x, y: _gegenbauer_slope(n, alpha, x),
    special.eval_hermite: lambda n, x, y: 2 * n * special.eval_hermite(np.abs(n - 1), x),
    special.eval_hermitenorm: lambda n, x, y: n * special.eval_hermitenorm(np.abs(n - 1), x),
    special.eval_laguerre: lambda n, x, y: _laguerre_slope(n, 0.0, x),
    special.eval_genlaguerre: lambda n, alpha, x, y: _laguerre_slope(n, alpha, x),
    special.eval_jacobi: lambda n, a, b, x, y: np.where(
        n == 0, 0, 0.5 * (n + a + b + 1) * special.eval_jacobi(n - 1, a + 1, b + 1, x)
    ),
    special.eval_sh_jacobi: lambda n, p, q, x, y: mulz(
        n, special.eval_sh_jacobi(n - 1, p + 2, q + 1, x)
    ),
    special.lpmv: _associated_slope,
}
for _function, _slope in _SLOPES.items():
    special_function(_function, _slope)


def _cylinder(ufunc: Any, potential: Function) -> None:
    """It gives a solution of y'' = potential(v, x) y, and its slope."""
    several_results(
        ufunc,
        [lambda v, x, y: ufunc(v, x)[1]],
        [lambda v, x, y: potential(v, x) * ufunc(v, x)[0]],
    )


_cylinder(special.pbdv, lambda v, x: 0.25 * x * x - v - 0.5)
_cylinder(special.pbvv, lambda v, x: 0.25 * x * x - v - 0.5)
_cylinder(special.pbwa, lambda a, x: a - 0.25 * x * x)


def _mathieu(ufunc: Any, characteristic: Any, is_modified: bool) -> None:
    """An angle is in degrees, though the slope that comes with the value is per radian."""
    unit, sign, cosine = (1, 1, np.cosh) if is_modified else (DEGREE, -1, np.cos)

    def curvature(m: Any, q: Any, x: Any, y: Any) -> Any:
        potential = sign * (characteristic(m, q) - 2 * q * cosine(2 * unit * x))
        return unit * potential * ufunc(m, q, x)[0]

    several_results(ufunc, [lambda m, q, x, y: unit * ufunc(m, q, x)[1]], [curvature])


for _name in ("cem", "sem", "modcem1", "modcem2", "modsem1", "modsem2"):
    _mathieu(
        getattr(special, f"mathieu_{_name}"),
        special.mathieu_a if "cem" in _name else special.mathieu_b,
        _name.startswith("mod"),
    )


def _spheroidal(name: str) -> None:
    """It gives a solution of the spheroidal wave equation, and its slope."""
    ufunc, characteristic = getattr(special, name), getattr(special, f"{name[:3]}_cv")
    # An oblate angle makes c imaginary, and an oblate radius makes x imaginary too.
    c_sign = 1 if name.startswith("pro") or "rad" in name else -1
    x_sign = -1 if name.startswith("obl_rad") else 1

    def curvature(m: Any, c: Any, value: Any, x: Any, pair: Any) -> Any:
        span = x * x - x_sign
        potential = value - c_sign * c * c * x * x + x_sign * m * m / span
        return (potential * pair[0] - 2 * x * pair[1]) / span

    several_results(
        ufunc,
        [lambda m, n, c, x, y: ufunc(m, n, c, x)[1]],
        [lambda m, n, c, x, y: curvature(m, c, characteristic(m, n, c), x, ufunc(m, n, c, x))],
    )


for _name in ("pro_ang1", "obl_ang1", "pro_rad1", "obl_rad1", "pro_rad2", "obl_rad2"):
    _spheroidal(_name)
