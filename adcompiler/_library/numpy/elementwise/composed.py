"""Element-wise functions that the table of partials cannot express."""

import math
from typing import Any

import numpy as np

from adcompiler._library import results
from adcompiler._library.engine import constant
from adcompiler._library.numpy.axes import inexact
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import composite, elementwise, primitive

_SINC_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8)))


def _scaling(factor: float, kind: Any) -> Any:
    return lambda x, /: kind(x) * factor


for _factor, _of_arrays, _of_numbers in (
    (math.pi / 180, (np.deg2rad, np.radians), math.radians),
    (180 / math.pi, (np.rad2deg, np.degrees), math.degrees),
):
    composite(*_of_arrays)(_scaling(_factor, np.asarray))
    composite(_of_numbers)(_scaling(_factor, float))


@composite(np.reciprocal)
def reciprocal(x: Any, /) -> Any:
    if np.asarray(x).dtype.kind not in "fc":
        raise NotImplementedError
    return np.divide(1.0, x)


@composite(np.fabs)
def fabs(x: Any, /) -> Any:
    return np.absolute(np.copysign(x, 1) if np.asarray(x).dtype.kind != "f" else x)


@composite(np.float_power)
def float_power(x1: Any, x2: Any, /) -> Any:
    x1, x2 = np.asarray(x1), np.asarray(x2)
    return np.power(x1.astype(np.result_type(x1, x2, np.float64)), x2)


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


def _typed_i0(x: Any) -> Any:
    from scipy import special

    return special.i0(x)


def _i0_vjp(g: Any, y: Any, x: Any) -> Any:
    from scipy import special

    return mulz(g, special.i1(x))


def mantissa(x: Any) -> Any:
    return np.frexp(x)[0]


primitive(
    np.i0,
    _i0_vjp,
    typed=_typed_i0,
    result=lambda x, order=0: results.blank(np.shape(x), inexact(x).dtype),
)
elementwise(np.ldexp, lambda a, b, y: np.exp2(b), None, is_special=True)
elementwise(np.nextafter, lambda a, b, y: 1, None)
elementwise(mantissa, lambda a, y: np.exp2(-1.0 * np.frexp(a)[1]), name="frexp[0]")


@composite(np.heaviside)
def heaviside(x1: Any, x2: Any, /) -> Any:
    step = np.asarray(np.maximum(np.sign(x1), 0), results.float_type(x1, x2))
    return np.where(np.equal(x1, 0), x2, step).astype(step.dtype)[()]


@composite(np.frexp)
def frexp(x: Any, /) -> tuple[Any, Any]:
    return mantissa(x), np.frexp(constant(x))[1]


@composite(np.modf)
def modf(x: Any, /) -> tuple[Any, Any]:
    return np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)


@composite(np.divmod)
def divmod_(x1: Any, x2: Any, /) -> tuple[Any, Any]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)
