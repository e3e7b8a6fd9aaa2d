"""The element-wise functions of `scipy.special` that have derivatives in closed form."""

import math
from typing import Any

import numpy as np
from scipy import special

from adcompiler._errors import Refusal
from adcompiler._library import registry, results
from adcompiler._library.helpers import is_active, plainly, with_value
from adcompiler._library.numpy.elementwise.kernels import digamma, mulz, polygamma
from adcompiler._library.registry import composite, elementwise, inert, primitive

TWO_OVER_ROOT_PI, ROOT_TWO_PI = 2 / math.sqrt(math.pi), math.sqrt(2 * math.pi)
LN10, ROOT_HALF = math.log(10), math.sqrt(0.5)

for _name in "erf erfc gammaln gamma digamma log1p expm1 exp2 cbrt expit".split():
    _known = registry.elementwise_named(_name)
    assert _known is not None
    registry.register(registry.Elementwise(getattr(special, _name), _name, _known.partials))

inert(special.gammasgn, special.factorial2, special.round, special.errstate)

elementwise(special.exp10, lambda a, y: LN10 * y)
elementwise(special.cosm1, lambda a, y: -np.sin(a))
elementwise(special.loggamma, lambda a, y: digamma(a))
elementwise(special.rgamma, lambda a, y: _rgamma_slope(a, y))
elementwise(special.erfcx, lambda a, y: _erfcx_slope(a, y))
elementwise(special.erfi, lambda a, y: TWO_OVER_ROOT_PI * np.exp(a * a))
elementwise(special.dawsn, lambda a, y: 1 - 2 * a * y)
elementwise(special.wofz, lambda a, y: 1j * TWO_OVER_ROOT_PI - 2 * a * y)
elementwise(special.erfinv, lambda a, y: np.exp(y * y) / TWO_OVER_ROOT_PI)
elementwise(special.erfcinv, lambda a, y: -np.exp(y * y) / TWO_OVER_ROOT_PI)
elementwise(special.ndtri, lambda a, y: ROOT_TWO_PI * np.exp(0.5 * y * y))
elementwise(special.log_ndtr, lambda a, y: 2 / ROOT_TWO_PI / special.erfcx(-ROOT_HALF * a))
elementwise(special.ndtri_exp, lambda a, y: 0.5 * ROOT_TWO_PI * special.erfcx(-ROOT_HALF * y))
elementwise(special.exp1, lambda a, y: -np.exp(-a) / a)
elementwise(special.expi, lambda a, y: np.exp(a) / a)
elementwise(special.exprel, lambda a, y: 0.5 * special.hyp1f1(2, 3, a))
elementwise(special.ellipk, lambda m, y: math.pi / 8 * special.hyp2f1(1.5, 1.5, 2, m))
elementwise(special.ellipe, lambda m, y: -math.pi / 8 * special.hyp2f1(0.5, 1.5, 2, m))
elementwise(special.wrightomega, lambda a, y: y / (1 + y))
elementwise(
    special.owens_t,
    lambda h, a, y: -0.5 / ROOT_TWO_PI * np.exp(-0.5 * h * h) * special.erf(ROOT_HALF * a * h),
    lambda h, a, y: np.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
)
elementwise(
    special.poch,
    lambda a, m, y: y * (digamma(a + m) - digamma(a)),
    lambda a, m, y: y * digamma(a + m),
)
elementwise(
    special.beta,
    lambda a, b, y: y * (digamma(a) - digamma(a + b)),
    lambda a, b, y: y * (digamma(b) - digamma(a + b)),
)
elementwise(
    special.binom,
    lambda n, k, y: _binom_slope(n, k, y, digamma(n + 1), 1),
    lambda n, k, y: _binom_slope(n, k, y, digamma(k + 1), -1),
)
elementwise(special.powm1, lambda a, b, y: b * a ** (b - 1), lambda a, b, y: special.xlogy(a**b, a))
elementwise(special.entr, lambda a, y: -1 - np.log(a))
elementwise(
    special.rel_entr,
    lambda a, b, y: np.log(a / b) + 1,
    lambda a, b, y: mulz(a, -1 / b),
)
elementwise(special.kl_div, lambda a, b, y: np.log(a / b), lambda a, b, y: 1 - mulz(a, 1 / b))
elementwise(
    special.huber,
    lambda delta, r, y: np.where(np.abs(r) <= delta, 0, np.abs(r) - delta),
    lambda delta, r, y: np.where(np.abs(r) <= delta, r, delta * np.sign(r)),
)
elementwise(
    special.pseudo_huber,
    lambda delta, r, y: y * y / (delta * delta * np.hypot(delta, r)),
    lambda delta, r, y: r * delta / np.hypot(delta, r),
)
elementwise(
    special.boxcox,
    lambda x, power, y: x ** (power - 1),
    lambda x, power, y: _boxcox_slope(np.log(x), power),
)
elementwise(
    special.boxcox1p,
    lambda x, power, y: (1 + x) ** (power - 1),
    lambda x, power, y: _boxcox_slope(np.log1p(x), power),
)
elementwise(
    special.inv_boxcox,
    lambda x, power, y: y ** (1 - power),
    lambda x, power, y: -(y ** (1 - power)) * _boxcox_slope(np.log(y), power),
)

elementwise(
    special.inv_boxcox1p,
    lambda x, power, y: (1 + y) ** (1 - power),
    lambda x, power, y: -((1 + y) ** (1 - power)) * _boxcox_slope(np.log1p(y), power),
)

elementwise(special.j0, lambda a, y: -special.j1(a))
elementwise(special.j1, lambda a, y: 0.5 * (special.j0(a) - special.jv(2, a)))
elementwise(special.y0, lambda a, y: -special.y1(a))
elementwise(special.y1, lambda a, y: special.y0(a) - y / a)
elementwise(special.i0, lambda a, y: special.i1(a))
elementwise(special.i1, lambda a, y: 0.5 * (special.i0(a) + special.iv(2, a)))
elementwise(special.k0, lambda a, y: -special.k1(a))
elementwise(special.k1, lambda a, y: -special.k0(a) - y / a)
elementwise(special.i0e, lambda a, y: special.i1e(a) - np.sign(a) * y)
elementwise(special.i1e, lambda a, y: 0.5 * (special.i0e(a) + special.ive(2, a)) - np.sign(a) * y)
elementwise(special.k0e, lambda a, y: y - special.k1e(a))
elementwise(special.k1e, lambda a, y: y - special.k0e(a) - y / a)


def _rgamma_slope(a: Any, y: Any) -> Any:
    # Reflection turns the poles of gamma into zeros of a sine.
    left, right = np.where(np.real(a) < 0.5, a, 0), np.where(np.real(a) < 0.5, 1, a)
    turn = math.pi * left
    reflected = special.gamma(1 - left) * (
        np.cos(turn) - digamma(1 - left) * np.sin(turn) / math.pi
    )
    return np.where(np.real(a) < 0.5, reflected, -y * digamma(right))


def _erfcx_slope(a: Any, y: Any) -> Any:
    # Far out the closed form is all cancellation, and the asymptotic series is exact.
    is_far = np.real(a) > 50
    t = 0.5 / np.square(np.where(is_far, a, 50))
    series = -t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))))
    return np.where(is_far, TWO_OVER_ROOT_PI * series, 2 * a * y - TWO_OVER_ROOT_PI)


def _binom_slope(n: Any, k: Any, y: Any, of_own: Any, sign: int) -> Any:
    rest = n - k + 1
    is_beyond = rest < 0.5  # where y may be zero, and digamma infinite
    small = np.where(is_beyond, rest, 1)
    ratio = special.poch(np.where(is_beyond, k + 1, 1), np.where(is_beyond, n - k, 0))
    beyond = ratio * _rgamma_slope(small, special.rgamma(small))
    within = -y * digamma(np.where(is_beyond, 1, rest))
    return sign * (y * of_own + np.where(is_beyond, beyond, within))


def _boxcox_slope(log_x: Any, power: Any) -> Any:
    return 0.5 * log_x * log_x * special.hyp1f1(2, 3, power * log_x)


def _in_last_argument(function: Any, slope: Any) -> None:
    """For `function(*orders, x)` with `slope(*orders, x, y)`, and no derivative in its orders."""

    def refused(g: Any, y: Any, *args: Any) -> Any:
        raise Refusal(
            f"cannot differentiate scipy.special.{function.__name__} in any argument but its last",
            "Pass the others through ad.stop_gradient.",
        )

    def vjp(g: Any, y: Any, *args: Any) -> Any:
        return mulz(g, np.conjugate(slope(*args, y)))

    primitive(function, *[refused] * (function.nin - 1), vjp)


for _function, _slope in {
    special.jv: lambda v, x, y: 0.5 * (special.jv(v - 1, x) - special.jv(v + 1, x)),
    special.yv: lambda v, x, y: special.yv(v - 1, x) - v * y / x,
    special.yn: lambda v, x, y: special.yv(v - 1, x) - v * y / x,
    special.iv: lambda v, x, y: 0.5 * (special.iv(v - 1, x) + special.iv(v + 1, x)),
    special.kv: lambda v, x, y: -special.kv(v - 1, x) - v * y / x,
    special.kn: lambda v, x, y: -special.kv(v - 1, x) - v * y / x,
    special.kve: lambda v, x, y: y - special.kve(v - 1, x) - v * y / x,
    special.hankel1: lambda v, x, y: special.hankel1(v - 1, x) - v * y / x,
    special.hankel2: lambda v, x, y: special.hankel2(v - 1, x) - v * y / x,
    special.expn: lambda n, x, y: ((n - 1) * y - np.exp(-x)) / x,
    special.hyp0f1: lambda b, x, y: special.hyp0f1(b + 1, x) / b,
    special.hyp1f1: lambda a, b, x, y: mulz(a / b, special.hyp1f1(a + 1, b + 1, x)),
    special.hyperu: lambda a, b, x, y: -a * special.hyperu(a + 1, b + 1, x),
    special.hyp2f1: lambda a, b, c, x, y: mulz(a * b / c, special.hyp2f1(a + 1, b + 1, c + 1, x)),
    special.eval_legendre: lambda n, x, y: _gegenbauer_slope(n, 0.5, x),
    special.eval_chebyu: lambda n, x, y: _gegenbauer_slope(n, 1.0, x),
    special.eval_gegenbauer: lambda n, alpha, x, y: _gegenbauer_slope(n, alpha, x),
    special.eval_chebyt: lambda n, x, y: n * special.eval_chebyu(n - 1, x),
    special.eval_hermite: lambda n, x, y: 2 * n * special.eval_hermite(np.abs(n - 1), x),
    special.eval_hermitenorm: lambda n, x, y: n * special.eval_hermitenorm(np.abs(n - 1), x),
    special.eval_laguerre: lambda n, x, y: _laguerre_slope(n, 0.0, x),
    special.eval_genlaguerre: lambda n, alpha, x, y: _laguerre_slope(n, alpha, x),
}.items():
    _in_last_argument(_function, _slope)


def _gegenbauer_slope(n: Any, alpha: Any, x: Any) -> Any:
    return np.where(n == 0, 0, 2 * alpha * special.eval_gegenbauer(n - 1, alpha + 1, x))


def _laguerre_slope(n: Any, alpha: Any, x: Any) -> Any:
    return np.where(n == 0, 0, -special.eval_genlaguerre(n - 1, alpha + 1, x))


def _scaled_bessel_vjp(g: Any, y: Any, v: Any, x: Any) -> Any:
    slope = 0.5 * (special.ive(v - 1, x) + special.ive(v + 1, x))
    # The scale, exp(-|Re x|), is not holomorphic.
    return mulz(g, np.conjugate(slope)) - np.sign(np.real(x)) * np.real(mulz(g, np.conjugate(y)))


@composite(special.ive)
def ive(v: Any, x: Any, /) -> Any:
    return _scaled_bessel(x, v)


def _scaled_bessel(x: Any, order: Any) -> Any:
    return special.ive(order, x)


primitive(_scaled_bessel, lambda g, y, x, order: _scaled_bessel_vjp(g, y, order, x))


@composite(special.polygamma, result=results.broadcast)
def _polygamma(n: Any, x: Any) -> Any:
    if is_active(n):
        raise Refusal("cannot differentiate scipy.special.polygamma in its order")
    return with_value(plainly(special.polygamma, n, x), polygamma(n, x))


@composite(special.voigt_profile)
def voigt_profile(x: Any, sigma: Any, gamma: Any, /) -> Any:
    x, sigma, gamma = np.asarray(x), np.asarray(sigma), np.asarray(gamma)
    width = np.where(sigma == 0, 1, sigma)
    blurred = special.wofz((x + 1j * gamma) * ROOT_HALF / width).real / (ROOT_TWO_PI * width)
    profile = np.where(sigma == 0, gamma / (math.pi * (x * x + gamma * gamma)), blurred)
    return with_value(plainly(special.voigt_profile, x, sigma, gamma), profile[()])


@composite(special.zeta, result=results.broadcast)
def zeta(x: Any, q: Any = None) -> Any:
    if q is None or is_active(x):
        raise Refusal("cannot differentiate scipy.special.zeta in its first argument")
    return _hurwitz(q, x)


def _hurwitz(q: Any, x: Any) -> Any:
    return special.zeta(x, q)


primitive(_hurwitz, lambda g, y, q, x: mulz(g, np.negative(x) * _hurwitz(q, np.add(x, 1))))
primitive(
    special.lambertw,
    lambda g, y, z, k=0, tol=1e-8: mulz(g, np.conjugate(np.exp(-y) / (1 + y))),
)


def _spherical(function: Any, sign: int, neighbour_sign: int) -> None:
    """The slope at order n is a weighted mean of the functions of orders n - 1 and n + 1."""

    def slope(z: Any, n: Any) -> Any:
        below, above = function(np.abs(n - 1), z), function(n + 1, z)
        return sign * (n * below + neighbour_sign * (n + 1) * above) / (2 * n + 1)

    def vjp(g: Any, y: Any, n: Any, z: Any) -> Any:
        return mulz(g, np.conjugate(slope(z, np.asarray(n))))

    primitive(function, None, vjp, result=results.broadcast)


_spherical(special.spherical_jn, 1, -1)
_spherical(special.spherical_yn, 1, -1)
_spherical(special.spherical_in, 1, 1)
_spherical(special.spherical_kn, -1, 1)


def _pair(g: Any, first: Any, second: Any) -> Any:
    return mulz(g[0], np.conjugate(first)) + mulz(g[1], np.conjugate(second))


primitive(special.airy, lambda g, y, x: _pair(g, y[1], x * y[0]) + _pair(g[2:], y[3], x * y[2]))
primitive(special.sici, lambda g, y, x: _pair(g, np.sinc(x / math.pi), np.cos(x) / x))
primitive(
    special.fresnel,
    lambda g, y, x: _pair(g, np.sin(math.pi / 2 * x * x), np.cos(math.pi / 2 * x * x)),
)
