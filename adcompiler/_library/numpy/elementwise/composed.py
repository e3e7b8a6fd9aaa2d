"""Element-wise functions that the table of partials cannot express."""

import math
from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.linalg.matrices import constant
from adcompiler._library.registry import composite, primitive

_SINC_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8)))


@composite(np.sinc)
def sinc(x: Any) -> Any:
    # Near zero the quotient's derivatives cancel, so the series takes over.
    angle = np.pi * np.asarray(x)
    is_near = np.abs(angle) < 0.5
    square, series = angle * angle, 0.0
    for coefficient in _SINC_SERIES:
        series = series * np.where(is_near, square, 0) + coefficient
    far = np.where(is_near, 1, angle)
    return np.positive(np.where(is_near, series, np.sin(far) / far))


def bessel_i(x: Any, order: int) -> Any:
    from scipy import special

    return special.iv(order, x).astype(np.result_type(x))


def _bessel_i_vjp(g: Any, y: Any, x: Any, order: int = 0) -> Any:
    return mulz(g, (bessel_i(x, abs(order - 1)) + bessel_i(x, order + 1)) / 2)


primitive(np.i0, _bessel_i_vjp, also=(bessel_i,))
primitive(np.ldexp, lambda g, y, x1, x2: np.ldexp(g, x2), needs_values=False)
primitive(np.nextafter, lambda g, y, x1, x2: g, None, needs_values=False)
primitive(np.heaviside, None, lambda g, y, x1, x2: np.where(x1 == 0, g, 0))


@composite(np.frexp)
def frexp(x: Any, /) -> tuple[Any, Any]:
    exponent = np.frexp(constant(x))[1]
    return np.ldexp(x, -exponent), exponent


@composite(np.modf)
def modf(x: Any, /) -> tuple[Any, Any]:
    return np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)


@composite(np.divmod)
def divmod_(x1: Any, x2: Any, /) -> tuple[Any, Any]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)
