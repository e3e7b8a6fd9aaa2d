"""Determinants, whose derivatives hold at singular matrices too, and their logarithms."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_known
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.linalg import small
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    diagonal,
    identity_like,
    spared,
    unless,
)
from adcompiler._library.numpy.linalg.systems import factor, regular_factors, solved
from adcompiler._library.numpy.linalg.typed import (
    as_type,
    each,
    in_double,
    is_small,
    real_type,
    result_type,
    squares,
)
from adcompiler._library.registry import declare, inert, joint, primitive

_SlogdetResult = type(np.linalg.slogdet([[1.0]]))
_MODERATE = 1e37  # eight factors within this range of 1 neither overflow nor underflow


def _products_without(s: Any, left_out: Any) -> Any:
    return np.prod(np.where(left_out, 1, s), axis=-1)


def cofactors(a: Any, *factors: Any) -> Any:
    """The derivative of the determinant, at singular matrices too.

    Typed code passes what `factor` gave, so that it is not found again.
    """
    determinant = np.linalg.det(a)[..., None, None]
    is_singular = abs(determinant) < np.finfo(determinant.dtype).tiny
    found = determinant * np.linalg.inv(np.where(is_singular, identity_like(a), a)).mT
    if is_singular.any():
        chosen = is_singular[..., 0, 0] & np.isfinite(a).all(axis=(-2, -1))
        u, s, vh = np.linalg.svd(a[chosen])
        others = _products_without(s[:, None, :], np.eye(s.shape[-1], dtype=bool))
        phase = np.linalg.det(u @ vh)[:, None, None]
        found[chosen] = phase * np.conj((u * others[:, None, :]) @ vh)
    return found


def _is_well_conditioned(a: Any) -> bool:
    finite = a[np.isfinite(a).all(axis=(-2, -1))]
    return not finite.size or bool(np.all(np.linalg.cond(finite) < np.finfo(a.dtype).eps ** -0.25))


inert(_is_well_conditioned)


def _cofactors_vjp(g: Any, y: Any, a: Any, *factors: Any) -> Any:
    """The determinant's second derivative is symmetric, so it is its own transpose."""
    if _is_well_conditioned(a):
        inverse, y = adjoint(np.linalg.inv(a)), np.conj(y)
        return spared(y * np.sum(inverse * g, (-2, -1), keepdims=True) - y @ g.mT @ inverse, g)
    # The difference above would cancel. In the singular vectors' bases nothing is divided.
    u, s, vh = np.linalg.svd(a)
    eye = np.eye(s.shape[-1], dtype=bool)
    pairs = np.where(eye, 0, _products_without(s[..., None, None, :], eye[:, None] | eye))
    turned = u.mT @ g @ vh.mT
    diagonal = pairs @ np.diagonal(turned, 0, -2, -1)[..., None]
    phase = np.conj(np.linalg.det(u @ vh))[..., None, None]
    return phase * (u @ (diagonal * eye - pairs * turned.mT) @ vh)


def _adjoint_inverse(a: Any, lu: Any, order: Any, *others: Any) -> Any:
    """Solving with the adjoint would overflow at other scales than `np.linalg.inv` does."""
    return adjoint(solved(a, np.eye(len(a), dtype=a.dtype), lu, order, False))


def _typed_cofactors_vjp(g: Any, y: Any, a: Any, *factors: Any) -> Any:
    inverse, y = _adjoint_inverse(a, *factors), np.conj(y)
    condition = np.sum(np.abs(a) ** 2) * np.sum(np.abs(inverse) ** 2)
    is_ill = ~(condition < len(a) ** 2 * np.finfo(a.dtype).eps ** -0.5)
    return unless(is_ill, y * np.sum(inverse * g) - y @ g.T @ inverse)


def _typed_cofactors(a: Any, *factors: Any) -> Any:
    if not factors:
        raise NotImplementedError
    return small.cofactors(a) if is_known(len(a)) and len(a) <= 3 else cofactors(a, *factors)


def _run_cofactors(y: Any, a: Any, lu: Any, order: Any, sign: Any, is_regular: Any) -> Any:
    value = _product_of_pivots(lu, sign)
    is_lost = ~(is_regular & (np.finfo(a.dtype).tiny < np.abs(value)))
    return unless(is_lost, value) * np.conj(_adjoint_inverse(a, lu, order))


declare(_cofactors_vjp, typed=_typed_cofactors_vjp)
primitive(
    cofactors,
    _cofactors_vjp,
    typed=_typed_cofactors,
    result=lambda a, *factors: a,
    machine=_run_cofactors,
)


def _phase_and_log(lu: Any) -> tuple[Any, Any]:
    pivots = diagonal(lu)
    return np.prod(np.sign(pivots)), np.sum(np.log(np.abs(pivots)))


def _product_of_pivots(lu: Any, sign: Any) -> Any:
    """By way of logarithms, as in NumPy, where a part of the product might be out of range."""
    if is_small(lu):
        pivots = diagonal(lu)
        if np.all((1 / _MODERATE < np.abs(pivots)) & (np.abs(pivots) < _MODERATE)):
            return sign * np.prod(pivots)
    phase, total = _phase_and_log(lu)
    return sign * phase * np.exp(total)


def determinant(a: Any, *factors: Any) -> Any:
    return np.linalg.det(a)


def _det_vjp(g: Any, y: Any, a: Any, *factors: Any) -> Any:
    return mulz(np.reshape(g, (*np.shape(g), 1, 1)), np.conj(cofactors(a, *factors)))


def _typed_det(a: Any) -> Any:
    def one(a: Any) -> Any:
        return (as_type(determinant(double := in_double(a), *factor(double)), result_type(a)),)  # type: ignore[has-type]

    a = squares(a)
    return each(one, a.shape[:-2], [((), result_type(a))], a)[0]


primitive(
    determinant,
    _det_vjp,
    result=lambda a, *factors: a[0, 0],
    machine=lambda y, a, lu, order, sign, is_regular: _product_of_pivots(lu, sign),
)
primitive(np.linalg.det, _det_vjp, typed=_typed_det)


def _weight(g: Any, y: Any) -> Any:
    """Of the logarithm of the determinant, which is complex."""
    return g[1] + 1j * np.imag(np.conj(y[0]) * g[0]) if np.iscomplexobj(y[0]) else g[1]


def _slogdet_vjp(g: Any, y: Any, a: Any) -> tuple[Any]:
    is_singular = (y[0] == 0)[..., None, None]
    inverse = np.linalg.inv(np.where(is_singular, identity_like(a), a))
    return (mulz(_weight(g, y)[..., None, None], np.where(is_singular, np.nan, adjoint(inverse))),)


def phase_and_log(a: Any, lu: Any, order: Any) -> tuple[Any, Any]:
    """`slogdet` from constant factors, but for the sign of their order."""
    return _phase_and_log(lu)


def _phase_and_log_vjp(g: Any, y: Any, a: Any, lu: Any, order: Any) -> tuple[Any]:
    return (_weight(g, y) * _adjoint_inverse(a, lu, order),)


joint(
    phase_and_log,
    _phase_and_log_vjp,
    result=lambda a, lu, order: (a[0, 0], a[0, 0].real),
    machine=lambda y, a, lu, order: _phase_and_log(lu),
)


def _typed_slogdet(a: Any) -> Any:
    a = squares(a)
    dtype = result_type(a)

    def one(a: Any) -> Any:
        lu, order, sign = regular_factors(a := in_double(a))
        phase, total = phase_and_log(a, lu, order)
        return as_type(sign * phase, dtype), as_type(total, real_type(dtype))

    return _SlogdetResult(*each(one, a.shape[:-2], [((), dtype), ((), real_type(dtype))], a))


joint(np.linalg.slogdet, _slogdet_vjp, typed=_typed_slogdet)
