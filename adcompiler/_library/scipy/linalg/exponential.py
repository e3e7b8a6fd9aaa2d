"""The exponential of a matrix in typed code, by scaling and squaring a Padé approximant.

SciPy's own routine has no C entry. Differentiating these steps reuses their products and factors.
The choice of the scale follows Al-Mohy and Higham (2009).
"""

import math
from typing import Any

import numpy as np

from adcompiler._library.engine import constant
from adcompiler._library.numpy.linalg.matrices import diagonal, identity_like
from adcompiler._library.numpy.linalg.typed import as_type, each, result_type, squares

_DEGREE = 13
_TERMS = tuple(math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1))
_REACH = 4.25  # the norm up to which the approximant is exact in double precision
# The first term of its error, in units of the rounding.
_ERROR = 2.0**53 / (math.comb(2 * _DEGREE, _DEGREE) * math.factorial(2 * _DEGREE + 1))


def _norm(a: Any) -> Any:
    return np.max(np.sum(np.abs(a), axis=0))


def _halvings(excess: Any) -> int:
    return math.ceil(np.log2(excess)) if excess > 1 else 0


def _squarings(a: Any) -> int:
    """Each costs accuracy, and a matrix that is far from normal needs fewer than its norm says."""
    most = _halvings(_norm(a) / _REACH)
    if most < 4:
        return most
    unit = a / _norm(a)
    square = unit @ unit
    fourth = square @ square
    growth = max(_norm(fourth) ** (1 / 4), _norm(fourth @ square) ** (1 / 6))
    count = _halvings(_norm(a) * growth / _REACH)
    sizes, sums = np.abs(a) * 0.5**count, np.ones(len(a), a.real.dtype)
    for _ in range(2 * _DEGREE + 1):
        sums = sums @ sizes
    error = min(_ERROR * np.max(sums) / _norm(sizes), 1e300)
    return min(count + _halvings(error ** (0.5 / _DEGREE)), most)


def _mended(power: Any, exponent: Any) -> Any:
    """The exponential of a triangular matrix, with the value of what is known exactly put back.

    Otherwise squaring would lose the slow rates of a stiff system, such as a chain of decays.
    """
    is_free = np.tril(np.ones(power.shape, bool), -1)
    is_free = is_free if np.any(np.tril(exponent, -1) != 0) else is_free.T.copy()
    exact = identity_like(power) * np.exp(diagonal(exponent))
    return np.where(is_free, power, exact + (power - constant(power)))


def _exponential(a: Any) -> tuple[Any]:
    count, c, one = (
        _squarings(constant(a).astype(np.promote_types(a.dtype, float))),
        _TERMS,
        identity_like(a),
    )
    a = a * 0.5**count
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    odd = a6 @ (c[13] * a6 + c[11] * a4 + c[9] * a2) + c[7] * a6 + c[5] * a4 + c[3] * a2
    even = a6 @ (c[12] * a6 + c[10] * a4 + c[8] * a2) + c[6] * a6 + c[4] * a4 + c[2] * a2 + one
    odd = a @ (odd + c[1] * one)
    power = np.linalg.solve(even - odd, even + odd)
    is_triangular = count > 0 and not (np.any(np.tril(a, -1) != 0) and np.any(np.triu(a, 1) != 0))
    for done in range(count):
        if is_triangular:
            power = _mended(power, constant(a) * 2.0**done)
        power = power @ power
    return (power,)


def expm(A: Any) -> Any:
    if np.ndim(A) < 2:
        raise NotImplementedError
    a = squares(A)
    a = as_type(a, result_type(a))
    return each(_exponential, a.shape[:-2], [(a.shape[-2:], a.dtype)], a)[0]
