"""The one table of element-wise partials, for scalars and arrays, both modes and both backends."""

import math
import operator

import numpy as np

from adcompiler._library.numpy.elementwise.kernels import (
    digamma,
    gap,
    log_sum,
    logistic,
    mulz,
    norm_root,
    polygamma,
    sech2,
    trigamma,
)
from adcompiler._library.registry import elementwise

LN2, LN10 = math.log(2), math.log(10)
TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)

elementwise(np.add, lambda a, b, y: 1, lambda a, b, y: 1, also=(operator.add,))
elementwise(np.subtract, lambda a, b, y: 1, lambda a, b, y: -1, also=(operator.sub,))
elementwise(np.multiply, lambda a, b, y: b, lambda a, b, y: a, also=(operator.mul,))
elementwise(mulz, lambda a, b, y: b, lambda a, b, y: a)
elementwise(np.divide, lambda a, b, y: 1 / b, lambda a, b, y: -y / b, also=(operator.truediv,))
elementwise(np.negative, lambda a, y: -1, also=(operator.neg,))
elementwise(np.positive, lambda a, y: 1, also=(operator.pos,), typed=lambda a: +np.asarray(a)[()])
elementwise(np.square, lambda a, y: 2 * a)
# x**0 is flat in x even at 0, and 0**b is flat in b.
elementwise(
    np.power,
    lambda a, b, y: mulz(b, a ** (b - 1)),
    lambda a, b, y: mulz(y, np.log(np.where(a == 0, 1, a))),
    also=(operator.pow, math.pow),
)
elementwise(np.remainder, lambda a, b, y: 1, lambda a, b, y: -(a // b), also=(operator.mod,))
elementwise(np.fmod, lambda a, b, y: 1, lambda a, b, y: np.rint((y - a) / b), also=(math.fmod,))


def _nearest_remainder(x: float, y: float, /) -> float:
    """Each step is exact. A tie goes to the even quotient."""
    size = abs(float(y))
    rest = math.fmod(x, 2 * size)
    sign = -1.0 if np.signbit(x) else 1.0
    rest = sign * rest
    if 2 * rest > size:
        rest = rest - size
        if 2 * rest >= size:
            rest = rest - size
    return sign * rest


elementwise(
    math.remainder,
    lambda a, b, y: 1,
    lambda a, b, y: np.rint((y - a) / b),
    name="ieee_remainder",
    typed=_nearest_remainder,
)
# Adding 0 turns -0.0 into 0.0, where the slopes of a root and of a logarithm are +inf.
elementwise(np.sqrt, lambda a, y: 0.5 / (y + 0), also=(math.sqrt,))
elementwise(norm_root, lambda a, y: np.where(y == 0, 0, 0.5 / y))
elementwise(np.cbrt, lambda a, y: 1 / (3 * y * y), also=(math.cbrt,))

elementwise(np.exp, lambda a, y: y, also=(math.exp,))
elementwise(np.exp2, lambda a, y: LN2 * y, also=(math.exp2,))
elementwise(np.expm1, lambda a, y: np.exp(a), also=(math.expm1,))
elementwise(np.log, lambda a, y: 1 / (a + 0), also=(math.log,))
elementwise(np.log2, lambda a, y: 1 / (LN2 * a + 0), also=(math.log2,))
elementwise(np.log10, lambda a, y: 1 / (LN10 * a + 0), also=(math.log10,))
elementwise(np.log1p, lambda a, y: 1 / (1 + a), also=(math.log1p,))
# The result has lost the digits of the gap between large arguments, so the partials avoid it.
elementwise(
    np.logaddexp,
    lambda a, b, y: logistic(gap(a, b)),
    lambda a, b, y: logistic(gap(b, a)),
    typed=log_sum,
)
elementwise(
    np.logaddexp2,
    lambda a, b, y: logistic(LN2 * gap(a, b)),
    lambda a, b, y: logistic(LN2 * gap(b, a)),
    typed=lambda a, b: log_sum(a, b, LN2),
)
elementwise(logistic, lambda a, y: 0.25 * sech2(0.5 * a), name="expit")

elementwise(np.sin, lambda a, y: np.cos(a), also=(math.sin,))
elementwise(np.cos, lambda a, y: -np.sin(a), also=(math.cos,))
elementwise(np.tan, lambda a, y: 1 + y * y, also=(math.tan,))
elementwise(np.arcsin, lambda a, y: 1 / np.sqrt((1 - a) * (1 + a)), also=(math.asin,))
elementwise(np.arccos, lambda a, y: -1 / np.sqrt((1 - a) * (1 + a)), also=(math.acos,))
elementwise(np.arctan, lambda a, y: 1 / (1 + a * a), also=(math.atan,))
elementwise(
    np.arctan2,
    lambda a, b, y: b / np.hypot(a, b) / np.hypot(a, b),
    lambda a, b, y: -a / np.hypot(a, b) / np.hypot(a, b),
    also=(math.atan2,),
)
elementwise(np.hypot, lambda a, b, y: a / (y + (y == 0)), lambda a, b, y: b / (y + (y == 0)))
elementwise(np.sinh, lambda a, y: np.cosh(a), also=(math.sinh,))
elementwise(np.cosh, lambda a, y: np.sinh(a), also=(math.cosh,))
elementwise(np.tanh, lambda a, y: sech2(a), also=(math.tanh,))
elementwise(sech2, lambda a, y: -2 * y * np.tanh(a))
elementwise(np.arcsinh, lambda a, y: 1 / np.hypot(a, 1), also=(math.asinh,))
elementwise(np.arccosh, lambda a, y: 1 / np.sqrt(a - 1) / np.sqrt(a + 1), also=(math.acosh,))
elementwise(np.arctanh, lambda a, y: 1 / ((1 - a) * (1 + a)), also=(math.atanh,))

elementwise(np.absolute, lambda a, y: np.sign(a), also=(abs, operator.abs, math.fabs))
elementwise(np.copysign, lambda a, b, y: np.sign(a) * np.sign(y), None, also=(math.copysign,))
# Ties share evenly.
elementwise(
    np.maximum,
    lambda a, b, y: np.where(a == b, 0.5, a > b),
    lambda a, b, y: np.where(a == b, 0.5, b > a),
)
elementwise(
    np.minimum,
    lambda a, b, y: np.where(a == b, 0.5, a < b),
    lambda a, b, y: np.where(a == b, 0.5, b < a),
)
for _nan_skipping in (np.fmax, np.fmin):
    elementwise(
        _nan_skipping,
        lambda a, b, y: np.where(a == b, 0.5, a == y),
        lambda a, b, y: np.where(a == b, 0.5, b == y),
    )

elementwise(math.erf, lambda a, y: TWO_OVER_ROOT_PI * np.exp(-a * a))
elementwise(math.erfc, lambda a, y: -TWO_OVER_ROOT_PI * np.exp(-a * a))
elementwise(math.lgamma, lambda a, y: digamma(a), name="gammaln")
elementwise(math.gamma, lambda a, y: y * digamma(a))
elementwise(digamma, lambda a, y: trigamma(a))
elementwise(trigamma, lambda a, y: polygamma(2, a))
elementwise(polygamma, None, lambda n, a, y: polygamma(n + 1, a))
