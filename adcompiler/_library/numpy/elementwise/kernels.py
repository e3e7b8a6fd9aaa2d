"""Element-wise functions that derivatives need and NumPy lacks."""

import operator
from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.series import steps

_quiet_product = np.errstate(invalid="ignore")(operator.mul)
_quiet_cosh = np.errstate(over="ignore")(np.cosh)


def has_nan(values: Any) -> bool:
    if type(values) is np.ndarray and values.size and values.flags.c_contiguous:
        values = values.item(values.argmax())  # which stops at a NaN, and is quicker than any()
    return values != values if isinstance(values, float) else bool(np.isnan(values).any())


def mulz(cotangent: Any, partial: Any) -> Any:
    """The product, in which a cotangent of exactly 0 gives 0 even against inf or NaN."""
    product = _quiet_product(cotangent, partial)
    if not has_nan(product):
        return product
    return np.where(cotangent == 0, np.zeros_like(product), product)[()]


def norm_root(total: Any) -> Any:
    """The square root of a sum of squares. Like `abs`, it passes no gradient at zero."""
    return np.sqrt(total)


def sech2(x: Any) -> Any:
    """1 / cosh(x)**2. Unlike 1 - tanh(x)**2, it keeps its digits in the tails."""
    if np.iscomplexobj(x):
        # One over a complex infinity is NaN, so stop where the result has already underflowed.
        limit = np.log(np.finfo(np.result_type(x)).max) - 1
        x = np.where(np.abs(np.real(x)) > limit, limit, x)
    return np.square(np.reciprocal(_quiet_cosh(x)))


def logistic(x: Any) -> Any:
    """`scipy.special.expit`, for the rules that must work without SciPy."""
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def log_sum(a: Any, b: Any, log_base: float = 1.0) -> Any:
    """`np.logaddexp`, with `where` so that it is smooth to every order where the two are equal."""
    a_leads = np.greater(a, b)
    top, other = np.where(a_leads, a, b), np.where(a_leads, b, a)
    are_same_infinity = np.isinf(top) & (top == other)
    rest = np.log1p(np.exp(np.where(are_same_infinity, 0.0, other - top) * log_base)) / log_base
    return np.where(are_same_infinity, 0.5 * (top + other), top) + rest


def gap(a: Any, b: Any) -> Any:
    """`a - b`, in which equal infinities are a tie."""
    return np.where(np.where(a == b, np.isinf(a), False), 0, a - b)


def digamma(x: Any) -> Any:
    from scipy import special

    return special.digamma(x)


def polygamma(order: Any, x: Any) -> Any:
    from scipy import special

    zeta = special._ufuncs._zeta
    if np.iscomplexobj(x):
        order, zeta = np.real(order), _complex_zeta
    higher = (-1.0) ** (order + 1) * special.gamma(order + 1.0) * zeta(order + 1.0, x)
    return np.where(order == 0, special.digamma(x), higher)


def _complex_zeta(s: Any, q: Any) -> Any:
    """Hurwitz's function, by the formula of Euler and Maclaurin. SciPy's takes only a real q."""
    from scipy import special

    terms = steps(20 + s - np.real(q))
    end = q + np.float64(len(terms))
    tail, rising = end / (s - 1) + 0.5, s / (2 * end)
    for k, number in enumerate(special.bernoulli(16)[2::2], 1):
        tail = tail + number * rising
        rising = rising * (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * end * end)
    return sum(((q + (k - 1)) ** -s for k in terms), tail * end**-s)


def trigamma(x: Any) -> Any:
    # SciPy takes a step for each unit left of zero, which the reflection formula saves.
    is_left = np.less(np.real(x), 0) & np.isreal(x)
    right = polygamma(1, np.where(is_left, np.subtract(1, x), x))
    with np.errstate(divide="ignore", invalid="ignore"):
        left = np.square(np.pi / np.sin(np.pi * (x - np.rint(np.real(x))))) - right
    return np.where(is_left, left, right).astype(np.result_type(x, 1.0))[()]
