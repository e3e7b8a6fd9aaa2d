"""Typed forms for the six bases of `numpy.polynomial`, each known by its recurrence.

NumPy drops trailing zeros from a series, which changes its length. That is left to the tape.
Evaluation, derivatives, integrals and the classes are typed through NumPy's own source.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import (
    chebyshev,
    hermite,
    hermite_e,
    laguerre,
    legendre,
    polynomial,
    polyutils,
)

from adcompiler._library.engine import is_less, reshaped, same_length
from adcompiler._library.numpy.axes import axes_of, inexact
from adcompiler._library.numpy.polynomials.descending import fitted
from adcompiler._library.numpy.products.inner import finite
from adcompiler._library.registry import declare, typed

# x * P[n] = a * P[n + 1] + b * P[n] + c * P[n - 1]
_BASES = {
    "poly": (polynomial, lambda n: (1.0, 0.0, 0.0)),
    "cheb": (chebyshev, lambda n: (0.5 + 0.5 * (n == 0), 0.0, 0.5)),
    "leg": (legendre, lambda n: ((n + 1) / (2 * n + 1), 0.0, n / (2 * n + 1))),
    "lag": (laguerre, lambda n: (-1.0 - n, 2.0 * n + 1, -1.0 * n)),
    "herm": (hermite, lambda n: (0.5, 0.0, 1.0 * n)),
    "herme": (hermite_e, lambda n: (1.0, 0.0, 1.0 * n)),
}
_POWERS = _BASES["poly"][1]


@typed(polyutils.trimseq)
def _whole(seq: Any) -> Any:
    if len(seq) > 1 and seq[-1] == 0:
        raise ArithmeticError
    return seq


@typed(polyutils.as_series)
def _series(alist: Any, trim: bool = True) -> list[Any]:
    found = [finite(inexact(np.atleast_1d(c))) for c in tuple(alist)]
    if any([c.ndim != 1 or len(c) == 0 for c in found]):
        raise ValueError
    return [(_whole(c) if trim else c).astype(np.result_type(*found)) for c in found]


@typed(polyutils.trimcoef)
def _trimcoef(c: Any, tol: Any = 0) -> Any:
    (c,) = _series([c])
    if not abs(c[-1]) > tol >= 0:
        raise ArithmeticError
    return c


@typed(polyutils.getdomain)
def _getdomain(x: Any) -> Any:
    (x,) = _series([x], trim=False)
    if x.dtype.kind != "f":
        raise NotImplementedError
    return np.array([x.min(), x.max()])


def _padded(c: Any, length: int) -> Any:
    return np.pad(c, (0, length - len(c)))


def _sum(c1: Any, c2: Any, sign: int) -> Any:
    c1, c2 = _series([c1, c2])
    length = len(c2) if is_less(len(c1), len(c2)) else len(c1)
    return _whole(_padded(c1, length) + sign * _padded(c2, length))


def _times_x(basis: Any, c: Any) -> Any:
    """Of the same length, so the last coefficient must be zero."""
    product = np.zeros_like(c)
    for n in range(len(c) - 1):
        up, level, down = basis(n)
        product[n + 1] += up * c[n]
        product[n] += level * c[n]
        if n > 0:
            product[n - 1] += down * c[n]
    return product


def _multiples(basis: Any, count: int, factor: Any, target: Any) -> Any:
    """A row for each of the first polynomials of `basis`: its product with a series in `target`."""
    rows = np.zeros((count + 1, count + len(factor) - 1), factor.dtype)
    rows[1, : len(factor)] = factor
    for n in range(count - 1):
        up, level, down = basis(n)
        rows[n + 2] = (_times_x(target, rows[n + 1]) - level * rows[n + 1] - down * rows[n]) / up
    return rows[1:]


def _mul(basis: Any, c1: Any, c2: Any) -> Any:
    c1, c2 = _series([c1, c2])
    if basis is _POWERS:
        return _whole(np.convolve(c1, c2))
    c1, c2 = (c2, c1) if is_less(len(c2), len(c1)) else (c1, c2)
    return _whole(c1 @ _multiples(basis, len(c1), c2, basis))


def _mulx(basis: Any, c: Any) -> Any:
    (c,) = _series([c])
    return _whole(_times_x(basis, _padded(c, len(c) + 1)))


def _div(basis: Any, c1: Any, c2: Any) -> Any:
    rest, divisor = _series([c1, c2])
    if is_less(len(rest), len(divisor)) or is_less(len(divisor), 2):
        raise NotImplementedError
    quotient, degree = np.zeros(len(rest) - len(divisor) + 1, rest.dtype), len(divisor) - 1
    rows = _multiples(basis, len(quotient), divisor, basis)
    for n in range(len(quotient) - 1, -1, -1):
        quotient[n] = rest[n + degree] / rows[n, n + degree]
        rest -= quotient[n] * rows[n]
    return quotient, _whole(rest[:degree])


def _pow(basis: Any, c: Any, pow: int, maxpower: Any = 16) -> Any:
    (c,) = _series([c])
    if pow < 0 or (maxpower is not None and pow > maxpower):
        raise ValueError
    product = np.ones(1, c.dtype)
    for _ in tuple(range(pow)):
        product = _mul(basis, product, c)
    return product


def _fromroots(basis: Any, roots: Any) -> Any:
    (roots,) = _series([roots], trim=False)
    product = _padded(np.ones(1, roots.dtype), len(roots) + 1)
    for root in roots:
        product = _times_x(basis, product) - root * product
    return product


def _line(basis: Any, off: Any, scl: Any) -> Any:
    if np.result_type(off, scl).kind != "f":
        raise NotImplementedError
    up, level, _ = basis(0)
    return _whole(np.array([off + level * scl if level else off, up * scl]))


def _companion(basis: Any, c: Any) -> Any:
    """For an orthogonal basis, NumPy scales it to be symmetric but for its last column."""
    (c,) = _series([c])
    if len(c) < 2:
        raise ValueError
    matrix, scales = np.zeros((len(c) - 1, len(c) - 1), c.dtype), np.ones(len(c) - 1)
    for n in range(len(matrix)):
        up, matrix[n, n], _ = basis(n)
        if n + 1 < len(matrix):
            ratio = 1.0 if basis is _POWERS else math.sqrt(basis(n + 1)[2] / up)
            matrix[n + 1, n], matrix[n, n + 1] = up * ratio, basis(n + 1)[2] / ratio
            scales[n + 1] = scales[n] * ratio
    matrix[:, -1] -= c[:-1] / c[-1] * (scales / scales[-1]) * basis(len(matrix) - 1)[0]
    return matrix


def _converter(basis: Any, target: Any) -> Any:
    def convert(c: Any) -> Any:
        (c,) = _series([c])
        return c @ _multiples(basis, len(c), np.ones(1, c.dtype), target)

    return convert


def _in_basis(form: Any, basis: Any) -> Any:
    return lambda *args, **options: form(basis, *args, **options)


def _fit(
    vander: Any, x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None
) -> Any:
    if np.ndim(x) != 1 or np.ndim(deg) or rcond is not None or full:
        raise NotImplementedError
    return fitted(vander(x, deg), y, w)[0]


def _at_points(evaluate: Any, *args: Any) -> Any:
    (x, *others), c = [np.asarray(x) for x in args[:-1]], args[-1]
    c = evaluate(x, c)
    for y in others:
        for own, length in zip(y.shape, x.shape, strict=True):
            same_length(own, length)
        c = evaluate(y, c, tensor=False)
    return c


def _products(vander: Any, *args: Any) -> Any:
    points, degrees = np.array(args[:-1]) + 0.0, args[-1]
    same_length(len(points), len(degrees))
    if points.size == 0:
        raise ValueError
    table = vander(points[0], degrees[0])
    for k in axes_of(len(args) - 1, None)[1:]:
        pairs = table[..., None] * vander(points[k], degrees[k])[..., None, :]
        table = reshaped(pairs, (*table.shape[:-1], math.prod(pairs.shape[-2:])))
    return table


for _stem, (_module, _basis) in _BASES.items():
    _value, _vander = getattr(_module, f"{_stem}val"), getattr(_module, f"{_stem}vander")
    _forms = {
        "add": lambda c1, c2: _sum(c1, c2, 1),
        "sub": lambda c1, c2: _sum(c1, c2, -1),
        "fit": _in_basis(_fit, _vander),
        **dict.fromkeys(["val2d", "val3d"], _in_basis(_at_points, _value)),
        **dict.fromkeys(["vander2d", "vander3d"], _in_basis(_products, _vander)),
    }
    for _form in (_mul, _mulx, _div, _pow, _fromroots, _line, _companion):
        _forms[_form.__name__.lstrip("_")] = _in_basis(_form, _basis)
    for _name, _typed in _forms.items():
        declare(getattr(_module, _stem + _name), typed=_typed)
    if _basis is not _POWERS:
        declare(getattr(_module, f"{_stem}2poly"), typed=_converter(_basis, _POWERS))
        declare(getattr(_module, f"poly2{_stem}"), typed=_converter(_POWERS, _basis))
