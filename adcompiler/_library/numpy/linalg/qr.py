"""The QR factorisation."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from adcompiler._errors import Refusal
from adcompiler._library.engine import is_same, shorter
from adcompiler._library.numpy.linalg import lapack, ties
from adcompiler._library.numpy.linalg.factorizations import without_complement
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    diagonal,
    from_lower,
    identity_like,
    refused_where,
    spared,
)
from adcompiler._library.numpy.linalg.triangles import triangular
from adcompiler._library.numpy.linalg.typed import (
    as_type,
    each,
    in_double,
    matrices,
    result_type,
)
from adcompiler._library.registry import joint, special_case

_DEFICIENT = (
    "cannot differentiate this factor of a matrix that does not have full rank",
    "The matrix does not determine it. Use np.linalg.pinv, or only the leading singular vectors.",
)


def _qr_vjp(g: Any, y: Any, a: Any, mode: str = "reduced", *, is_wide: Any = None) -> tuple[Any]:
    is_wide = a.shape[-2] < a.shape[-1] if is_wide is None else is_wide
    count = a.shape[-2] if is_wide else a.shape[-1]
    r = y[1][..., :count, :count]
    is_singular = np.any(diagonal(r) == 0, axis=-1, keepdims=True)[..., None]
    r = np.where(is_singular, identity_like(r), r)
    gq = refused_where(g[0], is_singular, *_DEFICIENT)
    q, gq = without_complement(y[0], gq, count, ties.are_zero(*g))
    gr = np.triu(refused_where(g[1], is_singular, *_DEFICIENT)[..., :count, :])
    if is_wide:  # its further columns are only multiplied by Q'
        gq = gq + a[..., count:] @ adjoint(gr[..., count:])
    mixed = from_lower(r @ adjoint(gr[..., :count]) - adjoint(gq) @ q)
    leading = adjoint(triangular(r, adjoint(gq + q @ mixed), False, False))
    whole = np.concatenate([leading, q @ gr[..., count:]], axis=-1) if is_wide else leading
    return (spared(whole, *g),)


def orthogonal_factors(a: Any, mode: str, *, is_wide: bool) -> Any:
    """`np.linalg.qr`. Its `vjp` is typed for any lengths, so it is told which is the longer."""
    return tuple(np.linalg.qr(a, mode))  # type: ignore[call-overload]


def _qr_result(a: Any, mode: str, *, is_wide: bool) -> Any:
    stack, (rows, columns) = a.shape[:-2], a.shape[-2:]
    count = rows if is_wide or mode == "complete" else columns
    return np.zeros((*stack, rows, count), a.dtype), np.zeros((*stack, count, columns), a.dtype)


def _run_qr(y: Any, a: Any, mode: str, *, is_wide: bool, used: Any) -> Any:
    def one(a: Any) -> Any:
        flipped, scales = lapack.reflections(a, len(a) if is_wide else a.shape[1])
        r = np.triu(flipped.T[: y[1].shape[-2]])
        return (lapack.basis(flipped, scales, y[0].shape[-1]), r) if used[0] else (r,)

    likes = [(x.shape[-2:], a.dtype) for x in (y if used[0] else y[1:])]
    found = each(one, a.shape[:-2], likes, a)
    return found[0] if used[0] else None, found[-1]


def _typed_qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise NotImplementedError
    a = matrices(a)
    is_wide = not is_same(shorter(*a.shape[-2:]), a.shape[-1])
    q, r = orthogonal_factors(in_double(a), "reduced" if mode == "r" else mode, is_wide=is_wide)
    q, r = as_type(q, result_type(a)), as_type(r, result_type(a))
    return r if mode == "r" else QRResult(q, r)


joint(orthogonal_factors, _qr_vjp, result=_qr_result, machine=_run_qr)
joint(np.linalg.qr, _qr_vjp, typed=_typed_qr)


@special_case(np.linalg.qr, when=lambda a, mode="reduced": mode not in ("reduced", "complete"))
def _other_qr(a: Any, mode: str) -> Any:
    if mode == "r":
        return np.linalg.qr(a)[1]
    np.linalg.qr(np.eye(1), mode)  # type: ignore[call-overload]  # raises if there is no such mode
    raise Refusal(f"cannot differentiate np.linalg.qr with mode={mode!r}", "Use mode='reduced'.")
