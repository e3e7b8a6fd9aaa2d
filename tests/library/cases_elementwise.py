"""Functions of one element at a time, from NumPy, `math`, `cmath` and `operator`."""

import cmath
import math
import operator

import numpy as np
from rule_table import CALLED_BACK, NATIVE, Case, Const, Draw, positive, unit

from adcompiler._library.numpy import complex_numbers
from adcompiler._library.numpy.elementwise import composed, kernels
from adcompiler._library.python import builtins, recent_math

DOUBLE = (np.float64,)
MASK = np.array([True, False, True])
INF, NAN = np.inf, np.nan

ENTIRE = [np.negative, np.positive, np.square, np.exp, np.exp2, np.expm1, np.sin, np.cos, np.sinh]
ENTIRE += [np.cosh, np.tanh, np.arctan, np.arcsinh, np.absolute, np.conjugate, np.sinc]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]


def into(f, a, b, out, **options):
    out = out * 2
    f(a, b, out=out, **options)
    return out


def with_gaps(f, a, **options):
    return f(np.where(MASK, a, np.array([0, NAN, 0], a.dtype)), **options)


CASES = [
    Case([*ENTIRE, kernels.sech2, np.tan], Draw((2, 3), -1.2, 1.2), complex=True, tier=NATIVE),
    Case(kernels.norm_root, Draw((2, 3), 0.2, 1.2), tier=NATIVE),
    Case(
        [np.real, np.imag, np.angle, np.sign],
        (2, 3),
        dtypes=(np.complex128, np.complex64),
        tier=NATIVE,
    ),
    Case(np.angle, (3,), deg=True, dtypes=(np.complex128,), tier=NATIVE),
    Case([operator.neg, operator.pos, abs, operator.abs], (3,), complex=True, tier=NATIVE),
    Case(
        [np.ndarray.conj, np.ndarray.conjugate, np.real_if_close],
        (3,),
        complex=True,
        tier=NATIVE,
    ),
    Case(
        [np.cbrt, np.fabs, np.deg2rad, np.radians, np.rad2deg, np.degrees, np.i0],
        (2, 3),
        tier=NATIVE,
    ),
    Case(complex_numbers.COMPLEX_FORMS, unit(3), dtypes=(np.complex128,), tier=CALLED_BACK),
    Case(kernels.logistic, (3,), tier=NATIVE),
    Case(
        [np.reciprocal, np.sqrt, np.log, np.log2, np.log10, np.log1p],
        positive(3),
        complex=True,
        tier=NATIVE,
    ),
    Case([np.arcsin, np.arccos, np.arctanh], unit(3), complex=True, tier=NATIVE),
    Case(np.arccosh, Draw((3,), 1.2, 3), complex=True, tier=NATIVE),
    Case(
        [np.add, np.subtract, np.multiply, np.divide],
        (2, 1, 3),
        positive(4, 1),
        complex=True,
        tier=NATIVE,
    ),
    Case(
        [np.power, np.float_power, *OPERATORS, kernels.mulz],
        positive(2, 3),
        (3,),
        complex=True,
        tier=NATIVE,
    ),
    Case([np.power, np.multiply, np.maximum], (2, 3), 3, tier=NATIVE),
    Case(np.power, 2.5, (3,), complex=True, tier=NATIVE),
    Case(
        [np.logaddexp, np.logaddexp2, np.arctan2, np.hypot, np.copysign],
        (2, 3),
        (3,),
        tier=NATIVE,
    ),
    Case([np.maximum, np.minimum, np.fmax, np.fmin], (2, 3), (3,), tier=NATIVE),
    Case(
        [np.remainder, np.fmod, operator.mod, np.divmod],
        Draw((2, 3), -5, 5),
        positive(3),
        tier=NATIVE,
    ),
    Case([np.frexp, np.modf], Draw((5,), -5, 5), covers=[composed.mantissa], tier=NATIVE),
    Case(np.ldexp, (2, 3), np.array([-1, 0, 3]), tier=NATIVE),
    Case(np.nextafter, (3,), 9.0, tier=NATIVE),
    Case(np.heaviside, np.array([-1.0, 0.0, 2.0]), (2, 1), tier=NATIVE),
    Case([np.clip, np.ndarray.clip], (2, 3), Draw((3,), -1, -0.2), positive(), tier=NATIVE),
    Case(np.clip, (6,), None, 0.3, tier=NATIVE),
    Case(np.where, MASK, (2, 3), (), complex=True, tier=NATIVE),
    Case(np.nan_to_num, (3,), call=with_gaps, nan=[0.0, 2.0], complex=True, tier=NATIVE),
    Case(np.unwrap, Draw((2, 5), -9, 9), axis=[-1, 0], tier=NATIVE),
    Case(np.unwrap, Draw((5,), -9, 9), period=4, tier=NATIVE),
    Case([np.multiply, np.hypot], (2, 3), (3,), (2, 3), call=into, where=[True, MASK], tier=NATIVE),
    Case(np.multiply, (3,), (3,), dtype=np.float64, tier=NATIVE),
    Case([np.emath.sqrt, np.emath.log, np.emath.log2, np.emath.log10], (4,)),
    Case([np.emath.sqrt, np.emath.log], (4,), call=lambda f, x: f(x) + f(x * x) * 1j, tier=NATIVE),
    Case([np.emath.arcsin, np.emath.arccos, np.emath.arctanh], unit(4)),
    Case([np.emath.power, np.emath.logn], positive(3), positive(3)),
    Case([kernels.digamma, kernels.trigamma], positive(3), tier=NATIVE),
    Case(kernels.polygamma, 2, positive(3), tier=CALLED_BACK),
    # Python's own numbers
    Case(
        [math.sqrt, math.cbrt, math.exp, math.exp2, math.expm1, math.fabs],
        unit(),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        [math.log, math.log2, math.log10, math.log1p, math.modf], unit(), dtypes=DOUBLE, tier=NATIVE
    ),
    Case(
        [math.sin, math.cos, math.tan, math.asin, math.acos, math.atan],
        unit(),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        [math.sinh, math.cosh, math.tanh, math.asinh, math.atanh],
        unit(),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case([math.erf, math.erfc, math.lgamma, math.gamma], unit(), dtypes=DOUBLE, tier=NATIVE),
    Case([math.radians, math.degrees, math.acosh], Draw((), 2, 3), dtypes=DOUBLE, tier=NATIVE),
    Case(
        [math.pow, math.fmod, math.atan2, math.copysign],
        positive(),
        unit(),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        [math.hypot, math.log, cmath.rect, complex],
        positive(),
        unit(),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        [math.remainder, math.nextafter],
        Draw((), 4, 5),
        unit(),
        dtypes=DOUBLE,
        tier={CALLED_BACK: 1},
    ),
    Case(builtins.join_parts, (), (), dtypes=DOUBLE, complex=True),
    Case(math.frexp, Draw((), 4, 5), dtypes=DOUBLE, tier=NATIVE),
    Case(math.ldexp, (), 3, dtypes=DOUBLE, tier=NATIVE),
    *(
        Case(getattr(math, name), *shapes, dtypes=DOUBLE, **options)
        for name, shapes, options in [
            ("sumprod", [(3,), (3,)], {"covers": [recent_math.exact_dot], "tier": NATIVE}),
            ("fma", [(), (), ()], {}),
            ("fmax", [(), ()], {"tier": NATIVE}),
            ("fmin", [(), ()], {"tier": NATIVE}),
        ]
        if hasattr(math, name)
    ),
    Case(math.dist, (3,), (3,), dtypes=DOUBLE, tier=NATIVE),
    Case(math.fsum, (4,), covers=[builtins.exact_sum], dtypes=DOUBLE, tier=NATIVE),
    Case(
        [cmath.exp, cmath.log, cmath.log10, cmath.sqrt],
        unit(),
        dtypes=(np.complex128,),
        tier=NATIVE,
    ),
    Case(
        [cmath.sin, cmath.cos, cmath.tan, cmath.phase], unit(), dtypes=(np.complex128,), tier=NATIVE
    ),
    Case(
        [cmath.sinh, cmath.cosh, cmath.tanh, cmath.polar],
        unit(),
        dtypes=(np.complex128,),
        tier=NATIVE,
    ),
    Case([cmath.asin, cmath.acos, cmath.atan], unit(), dtypes=(np.complex128,), tier=NATIVE),
    Case([cmath.asinh, cmath.acosh, cmath.atanh], unit(), dtypes=(np.complex128,), tier=NATIVE),
    Case(cmath.log, unit(), Draw((), 2, 3), dtypes=DOUBLE, complex=True, tier=NATIVE),
    # Kinks and limits
    Case(np.absolute, at=[[-2.0, 0.0, 3.0]], gradient=[[-1, 0, 1]], tier=NATIVE),
    Case(np.absolute, at=[[0j, 3 + 4j]], gradient=[[0, 0.6 + 0.8j]], tier=NATIVE),
    Case(np.hypot, at=[[0.0, 3.0], [0.0, 4.0]], gradient=[[0, 0.6], [0, 0.8]], tier=NATIVE),
    Case(np.sqrt, at=[[0.0, -0.0, 4.0]], gradient=[[INF, INF, 0.25]], tier=NATIVE),
    Case(np.power, at=[[0.0, 0.0], [0.0, 2.0]], gradient=[[0, 0], [0, 0]], tier=NATIVE),
    Case(np.maximum, at=[[1.0, 2.0], [1.0, 0.0]], gradient=[[0.5, 1], [0.5, 0]], tier=NATIVE),
    Case(np.fmin, at=[[1.0, NAN], [1.0, 3.0]], gradient=[[0.5, 0], [0.5, 1]], tier=NATIVE),
    Case(np.clip, 0, 1, at=[[0.0, 0.5, 1.0, 2.0]], gradient=[[0.5, 1, 0.5, 0]], tier=NATIVE),
    Case(np.sinc, at=[[0.0, 1e-9]], gradient=[[0, -1e-9 * np.pi**2 / 3]], tier=NATIVE),
    Case(
        [np.sinc, np.i0],
        Draw((2,), then=lambda x: x * [0, 0.1]),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(np.nan_to_num, at=[[1.0, NAN, -INF]], gradient=[[1, 0, 0]], tier=NATIVE),
    Case(
        np.where,
        at=[[-1.0, 4.0]],
        call=lambda f, x: f(x > 0, x**0.5, 0),
        gradient=[[0, 0.25]],
        tier=NATIVE,
    ),
    Case(np.arctan2, Const(1.0), (3,), tier=NATIVE),
]
