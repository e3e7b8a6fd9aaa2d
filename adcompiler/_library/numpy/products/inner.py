"""Inner products and convolutions."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_less, is_modest, same_length
from adcompiler._library.numpy.axes import flat
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import composite, primitive


@composite(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    b = np.asarray(b)
    return np.dot(a, b if b.ndim < 2 or np.ndim(a) == 0 else np.swapaxes(b, -1, -2))


@composite(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return np.matmul(flat(a).conj(), flat(b))


@composite(np.vecdot)
def vecdot(
    x1: Any, x2: Any, /, *, axis: int = -1, keepdims: bool = False, dtype: Any = None
) -> Any:
    a, b = (
        np.moveaxis(np.asarray(x1, dtype), axis, -1),
        np.moveaxis(np.asarray(x2, dtype), axis, -1),
    )
    same_length(a.shape[-1], b.shape[-1])
    total = np.sum(a.conj() * b, -1, np.result_type(a, b))
    return np.expand_dims(total, axis) if keepdims else total


def matvec(x1: Any, x2: Any, /, *, dtype: Any = None) -> Any:
    if np.ndim(x1) < 2 or np.ndim(x2) < 1:
        raise ValueError("matvec needs a matrix and a vector")
    return np.matmul(np.asarray(x1, dtype), np.asarray(x2, dtype)[..., None])[..., 0]


def vecmat(x1: Any, x2: Any, /, *, dtype: Any = None) -> Any:
    if np.ndim(x1) < 1 or np.ndim(x2) < 2:
        raise ValueError("vecmat needs a vector and a matrix")
    row = np.asarray(x1, dtype).conj()[..., None, :]
    return np.matmul(row, np.asarray(x2, dtype))[..., 0, :]


if hasattr(np, "matvec"):  # since NumPy 2.2
    composite(np.matvec)(matvec)
    composite(np.vecmat)(vecmat)


def correlatez(cotangent: np.ndarray, v: np.ndarray) -> np.ndarray:
    """A valid correlation with a `v` that is no longer, in which a zero cotangent gives zero."""
    is_finite = np.isfinite(v)
    total = np.correlate(cotangent, np.where(is_finite, v, 0))
    for k in np.flatnonzero(~is_finite):
        total += mulz(cotangent[k : k + len(total)], np.conjugate(v[k]))
    return total


def _as_full(g: np.ndarray, full_length: int) -> np.ndarray:
    """The shorter modes keep the middle of the full convolution."""
    before = (full_length - len(g)) // 2
    after = full_length - len(g) - before
    return np.concatenate([np.zeros(before, g.dtype), g, np.zeros(after, g.dtype)])


def _convolve_vjp(g: Any, a: Any, v: Any) -> Any:
    return correlatez(_as_full(g, np.size(a) + np.size(v) - 1), np.atleast_1d(v))


def correlation(a: Any, weights: Any) -> Any:
    """Of arrays of one rank, wherever the weights lie within `a`. It goes one weight at a time."""
    shape = tuple([n - m + 1 for n, m in zip(a.shape, weights.shape, strict=True)])
    total = np.zeros(shape, np.result_type(a, weights))
    for tap in np.ndindex(weights.shape):
        total += weights[tap] * a[tuple([slice(k, k + n) for k, n in zip(tap, shape, strict=True)])]
    return total


def finite(a: Any) -> Any:
    """For a typed form that multiplies by zeros which the library's own function never meets."""
    if not np.all(np.isfinite(a)):
        raise ArithmeticError
    return a


def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    if is_less(len(a), len(v)):
        a, v = v, a
    reach, half = len(v) - 1, len(v) // 2
    if a.ndim != 1 or reach < 0:
        raise ValueError
    margins = {"valid": (0, 0), "same": (half, reach - half), "full": (reach, reach)}[mode]
    if mode == "valid" or is_modest(len(v)):
        return correlation(np.pad(a, margins), finite(v)[::-1])
    # A long kernel would spend half its time on the padding.
    full, start = np.zeros(len(a) + reach, np.result_type(a, v)), reach - margins[0]
    for k in range(len(v)):
        full[k : k + len(a)] += v[k] * a
    return full if mode == "full" else full[start : start + len(a)].copy()


primitive(
    np.convolve,
    lambda g, y, a, v, mode="full": _convolve_vjp(g, a, v),
    lambda g, y, a, v, mode="full": _convolve_vjp(g, v, a),
    typed=_convolve,
)
primitive(
    correlatez,
    lambda g, y, cotangent, v: np.convolve(g, v),
    lambda g, y, cotangent, v: np.correlate(cotangent, g),
    result=lambda cotangent, v: cotangent[len(v) - 1 :] * v[0],
)


@composite(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v).conj()
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("correlate needs two vectors")
    # "same" rounds its window the other way when the second is the longer.
    if is_less(len(a), len(v)):
        return np.convolve(a[::-1], v, mode)[::-1]
    return np.convolve(a, v[::-1], mode)
