"""The relatives of the error function.

The slope of the Faddeeva function and its kin is a difference that cancels for large arguments,
where the asymptotic series takes over.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from adcompiler._errors import Refusal
from adcompiler._library import results
from adcompiler._library.inner_loops import SPECIAL, InnerLoop, join_parts
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.partials import TWO_OVER_ROOT_PI
from adcompiler._library.numpy.elementwise.series import coefficients, polynomial
from adcompiler._library.registry import composite, elementwise
from adcompiler._library.scipy.special.records import special_function

ROOT_TWO_PI, ROOT_HALF = math.sqrt(2 * math.pi), math.sqrt(0.5)
_FAR = 10  # from here on, the terms below give full precision
_ODD_FACTORIALS = coefficients(15, lambda k: float(math.prod(range(1, 2 * k + 2, 2))))
_TIMES_EVEN = coefficients(15, lambda k: (2 * k + 2) * _ODD_FACTORIALS[-1 - k])

Pair = tuple[Any, Any]  # the parts of a complex number


def _tail(t: Any) -> Any:
    return t * polynomial(t, _ODD_FACTORIALS)


def _erfcx_slope(a: Any, y: Any) -> Any:
    is_far = (np.abs(a) > _FAR) & (np.real(a) >= 0)
    return np.where(is_far, TWO_OVER_ROOT_PI * _tail(-0.5 / a / a), 2 * a * y - TWO_OVER_ROOT_PI)


special_function(special.erfcx, _erfcx_slope)
special_function(special.wofz, lambda a, y: -1j * _erfcx_slope(-1j * a, y))
special_function(
    special.dawsn,
    lambda a, y: np.where(np.real(a * a) > _FAR * _FAR, -_tail(0.5 / a / a), 1 - 2 * a * y),
)
special_function(special.erfi, lambda a, y: TWO_OVER_ROOT_PI * np.exp(a * a))
special_function(special.erfinv, lambda a, y: np.exp(y * y) / TWO_OVER_ROOT_PI)
special_function(special.erfcinv, lambda a, y: -np.exp(y * y) / TWO_OVER_ROOT_PI)
special_function(special.ndtri, lambda a, y: ROOT_TWO_PI * np.exp(0.5 * y * y))
special_function(
    special.log_ndtr,
    lambda a, y: (
        np.where(
            (np.real(a) > 0) & (np.real(a * a) > 100),
            np.exp(-0.5 * a * a),
            2 / special.erfcx(-ROOT_HALF * a),
        )
        / ROOT_TWO_PI
    ),
)
special_function(special.ndtri_exp, lambda a, y: 0.5 * ROOT_TWO_PI * special.erfcx(-ROOT_HALF * y))
special_function(
    special.owens_t,
    lambda h, a, y: -0.5 / ROOT_TWO_PI * np.exp(-0.5 * h * h) * special.erf(ROOT_HALF * a * h),
    lambda h, a, y: np.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
)
special_function(
    special.nrdtrimn,
    lambda p, scale, x, y: -scale * ROOT_TWO_PI * np.exp(0.5 * np.square(special.ndtri(p))),
    lambda p, scale, x, y: -special.ndtri(p),
    lambda p, scale, x, y: 1,
)
special_function(
    special.nrdtrisd,
    lambda mean, p, x, y: -1 / special.ndtri(p),
    lambda mean, p, x, y: (
        -y / special.ndtri(p) * ROOT_TWO_PI * np.exp(0.5 * np.square(special.ndtri(p)))
    ),
    lambda mean, p, x, y: 1 / special.ndtri(p),
)


def faddeeva_real(x: Any, y: Any) -> Any:
    return special.wofz(join_parts(x, y)).real


def faddeeva_imag(x: Any, y: Any) -> Any:
    return special.wofz(join_parts(x, y)).imag


def _times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _faddeeva_slope(x: Any, y: Any) -> Pair:
    real, imag = _times((x, y), (faddeeva_real(x, y), faddeeva_imag(x, y)))
    return -2 * real, TWO_OVER_ROOT_PI - 2 * imag


elementwise(
    faddeeva_real,
    lambda x, y, _: _faddeeva_slope(x, y)[0],
    lambda x, y, _: -_faddeeva_slope(x, y)[1],
    name="wofz[0]",
    loop=InnerLoop(SPECIAL, "wofz", "D->D", 0),
)
elementwise(
    faddeeva_imag,
    lambda x, y, _: _faddeeva_slope(x, y)[1],
    lambda x, y, _: _faddeeva_slope(x, y)[0],
    name="wofz[1]",
    loop=InnerLoop(SPECIAL, "wofz", "D->D", 1),
)


def _series(t: Pair, terms: tuple[float, ...]) -> Pair:
    real, imag = 0.0, 0.0
    for term in terms:
        real, imag = _times((real, imag), t)
        real = real + term
    return real, imag


def _voigt_slopes(x: Any, sigma: Any, gamma: Any) -> tuple[Any, Any, Any]:
    """The profile is the real part of a holomorphic function of x + i gamma."""
    radius = np.hypot(x, gamma)
    is_far = ROOT_HALF * radius > _FAR * sigma
    inverse = x / radius / radius, -gamma / radius / radius
    square = _times(inverse, inverse)
    t = sigma * sigma * square[0], sigma * sigma * square[1]
    first = _times(square, _series(t, _ODD_FACTORIALS))
    second = _times(_times(inverse, square), _series(t, _TIMES_EVEN))
    # Far out but close to the real axis, the series lacks the Gaussian.
    width = np.where(sigma == 0, 1, sigma)
    z = ROOT_HALF * x / width, ROOT_HALF * gamma / width
    height = np.where(gamma < sigma, np.exp(z[1] * z[1] - z[0] * z[0]), 0)
    real = np.where(is_far, height * np.cos(2 * z[0] * z[1]), faddeeva_real(z[0], z[1]))
    imag = np.where(is_far, -height * np.sin(2 * z[0] * z[1]), faddeeva_imag(z[0], z[1]))
    product = _times(z, (real, imag))
    slope = -2 * product[0], np.where(is_far, 0, TWO_OVER_ROOT_PI) - 2 * product[1]
    scale = 1 / (ROOT_TWO_PI * width * width)
    return (
        np.where(is_far, first[1] / math.pi, 0) + mulz(ROOT_HALF * slope[0], scale),
        np.where(is_far, -sigma * second[1] / math.pi, 0) - mulz(real + _times(z, slope)[0], scale),
        np.where(is_far, first[0] / math.pi, 0) - mulz(ROOT_HALF * slope[1], scale),
    )


special_function(
    special.voigt_profile,
    lambda x, sigma, gamma, y: _voigt_slopes(x, sigma, gamma)[0],
    lambda x, sigma, gamma, y: _voigt_slopes(x, sigma, gamma)[1],
    lambda x, sigma, gamma, y: _voigt_slopes(x, sigma, gamma)[2],
)


def _modified_fresnel(ufunc: Any, turn: complex) -> None:
    """The integral of exp(turn t**2) beyond x, and that over its integrand at x and a constant."""
    ray = complex(np.exp(turn * math.pi / 4))

    @composite(ufunc)
    def definition(x: Any, /) -> tuple[Any, Any]:
        points = np.asarray(x, np.float64)
        if np.any(points < 0):  # where SciPy's imaginary part is not that of the integral
            raise Refusal("cannot differentiate a modified Fresnel integral where x is negative")
        kernel = 0.5 * special.wofz(1j / ray * points)
        integral = math.sqrt(math.pi) * ray * np.exp(turn * points * points) * kernel
        dtype = np.result_type(results.float_type(x), 1j)
        return integral.astype(dtype), kernel.astype(dtype)


_modified_fresnel(special.modfresnelp, 1j)
_modified_fresnel(special.modfresnelm, -1j)
