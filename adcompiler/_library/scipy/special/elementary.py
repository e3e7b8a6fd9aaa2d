"""Elementary functions, losses, power transforms, and exponential and trigonometric integrals."""

import math
from typing import Any

import numpy as np
from scipy import special

from adcompiler._library import registry
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.partials import LN10
from adcompiler._library.numpy.elementwise.series import coefficients, polynomial
from adcompiler._library.registry import inert
from adcompiler._library.scipy.special.records import several_results, special_function

for _name in "erf erfc gammaln gamma digamma log1p expm1 exp2 cbrt expit".split():
    _known = registry.elementwise_named(_name)
    assert _known is not None
    registry.register(registry.Elementwise(getattr(special, _name), _name, _known.partials))

inert(special.gammasgn, special.factorial2, special.round, special.errstate)

DEGREE = math.pi / 180
_EXPREL_SLOPE = coefficients(14, lambda k: (k + 1) / math.factorial(k + 2))
_SINH_OVER_X = coefficients(6, lambda k: 1 / math.factorial(2 * k + 1))
_LOG1P_OVER_X = coefficients(9, lambda k: (-1) ** k / (k + 1))


def _boxcox_slope(log_x: Any, power: Any) -> Any:
    """In the power. At x = 0 the transform is -1 / power."""
    a = power * log_x
    far = (mulz(np.exp(a), a - 1) + 1) / (power * power)
    return np.where(np.abs(a) < 0.4, log_x * log_x * polynomial(a, _EXPREL_SLOPE), far)


def _over_x(numerator: Any, x: Any, sign: int) -> Any:
    """sin(x) / x for a sign of -1, and sinh(x) / x for 1."""
    return np.where(np.abs(x) < 0.1, polynomial(sign * x * x, _SINH_OVER_X), numerator / x)


def _log_ratio(a: Any, b: Any) -> Any:
    return np.where(np.abs(a - b) < 0.5 * b, np.log1p((a - b) / b), np.log(a) - np.log(b))


def _tukey_density(p: Any, power: Any) -> Any:
    return np.where((p > 0) & (p < 1), 1 / (p ** (power - 1) + (1 - p) ** (power - 1)), 0)


special_function(special.exp10, lambda a, y: LN10 * y)
special_function(special.cosm1, lambda a, y: -np.sin(a))
special_function(special.exprel, lambda a, y: _boxcox_slope(1, a))
special_function(special.sindg, lambda a, y: DEGREE * special.cosdg(a))
special_function(special.cosdg, lambda a, y: -DEGREE * special.sindg(a))
special_function(special.tandg, lambda a, y: DEGREE * (1 + y * y))
special_function(special.cotdg, lambda a, y: -DEGREE * (1 + y * y))
special_function(
    special.radian,
    lambda d, m, s, y: DEGREE,
    lambda d, m, s, y: DEGREE / 60,
    lambda d, m, s, y: DEGREE / 3600,
)
special_function(
    special.powm1,
    lambda a, b, y: mulz(b, a ** (b - 1)),
    lambda a, b, y: mulz(a**b, np.log(np.where(a == 0, 1, a))),
)
special_function(special.wrightomega, lambda a, y: y / (1 + y))
special_function(special._ufuncs._lambertw, lambda z, k, tol, y: np.exp(-y) / (1 + y), None, None)


@registry.composite(special.lambertw)
def lambertw(z: Any, k: Any = 0, tol: float = 1e-8) -> Any:
    return special._ufuncs._lambertw(z, np.asarray(k, np.dtype("long")), tol)


special_function(special.entr, lambda a, y: -1 - np.log(a))
special_function(
    special.rel_entr, lambda a, b, y: _log_ratio(a, b) + 1, lambda a, b, y: mulz(a, -1 / b)
)
special_function(
    special.kl_div, lambda a, b, y: _log_ratio(a, b), lambda a, b, y: 1 - mulz(a, 1 / b)
)
special_function(
    special.huber,
    lambda delta, r, y: np.where(np.abs(r) <= delta, 0, np.abs(r) - delta),
    lambda delta, r, y: np.where(np.abs(r) <= delta, r, delta * np.sign(r)),
)
special_function(
    special.pseudo_huber,
    lambda delta, r, y: np.square(r * r / (np.hypot(delta, r) + delta)) / np.hypot(delta, r),
    lambda delta, r, y: mulz(delta, r / np.hypot(delta, r)),
)
special_function(
    special.boxcox,
    lambda x, power, y: x ** (power - 1),
    lambda x, power, y: _boxcox_slope(np.log(x), power),
)
special_function(
    special.boxcox1p,
    lambda x, power, y: np.exp(mulz(power - 1, np.log1p(x))),
    lambda x, power, y: _boxcox_slope(np.log1p(x), power),
)
special_function(
    special.inv_boxcox,
    lambda x, power, y: y / (1 + power * x),
    lambda x, power, y: -y / (1 + power * x) * _boxcox_slope(_log_inverse(x, power), power),
)
special_function(
    special.inv_boxcox1p,
    lambda x, power, y: np.exp((1 - power) * _log_inverse(x, power)),
    lambda x, power, y: (
        -np.exp((1 - power) * _log_inverse(x, power)) * _boxcox_slope(_log_inverse(x, power), power)
    ),
)
special_function(
    special.tklmbda,
    lambda x, power, y: _tukey_density(y, power),
    lambda x, power, y: mulz(
        _tukey_density(y, power),
        _boxcox_slope(np.log1p(-y), power) - _boxcox_slope(np.log(y), power),
    ),
)


def log1p_over_x(x: Any) -> Any:
    return np.where(np.abs(x) < 0.01, polynomial(x, _LOG1P_OVER_X), np.log1p(x) / x)


def _log_inverse(x: Any, power: Any) -> Any:
    """The logarithm of `inv_boxcox`."""
    return x * log1p_over_x(power * x)


special_function(special.exp1, lambda a, y: -np.exp(-a) / a)
special_function(special.expi, lambda a, y: np.exp(a) / a)
special_function(
    special.expn,
    lambda n, x, y: np.where(n < 1, -y - y / x, -special.expn(np.abs(n - 1), x)),
)
special_function(
    special.spence,
    lambda a, y: np.where(np.abs(a - 1) < 0.5, -log1p_over_x(a - 1), np.log(a) / (1 - a)),
)
several_results(
    special.sici, [lambda x, y: _over_x(np.sin(x), x, -1)], [lambda x, y: np.cos(x) / x]
)
several_results(
    special.shichi, [lambda x, y: _over_x(np.sinh(x), x, 1)], [lambda x, y: np.cosh(x) / x]
)
several_results(
    special.fresnel,
    [lambda x, y: np.sin(math.pi / 2 * x * x)],
    [lambda x, y: np.cos(math.pi / 2 * x * x)],
)
