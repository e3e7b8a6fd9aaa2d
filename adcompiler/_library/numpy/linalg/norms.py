"""Norms of vectors and matrices, whose gradient at zero is zero."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adcompiler._library.numpy.axes import axes_of, inexact
from adcompiler._library.numpy.elementwise.kernels import mulz, norm_root
from adcompiler._library.registry import composite, declare, primitive
from adcompiler._library.results import blank, float_type
from adcompiler._library.shortcuts import is_differentiated


def squared_size(x: Any) -> Any:
    """abs(x)**2, with no kink at zero."""
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def length(x: Any) -> Any:
    """The Euclidean norm of all the elements, as one step."""
    return np.linalg.norm(x)


primitive(
    length, lambda g, y, x: mulz(g, x * 0 if y == 0 else x / y), typed=lambda x: np.linalg.norm(x)
)


@composite(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = inexact(x)
    if ord is None and axis is None:
        return norm_root(np.sum(squared_size(x), keepdims=keepdims))
    if axis is None:
        axes = tuple(range(x.ndim))
    else:
        axes = axis if isinstance(axis, tuple) else (axis,)
    if len(axes) == 1:
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) == 2:
        return _matrix_norm(x, ord, normalize_axis_tuple(axes, x.ndim), keepdims)
    raise ValueError("a norm is taken over one axis or two")


def _typed_cond(x: Any, p: Any = None) -> Any:
    if not (p is None or p in (2, -2)):
        x = inexact(x)
        found = norm(x, p, (-2, -1)) * norm(np.linalg.inv(x), p, (-2, -1))
        if not np.all(np.isfinite(found)):
            raise ArithmeticError
        return found
    values = np.linalg.svdvals(x)
    values = np.moveaxis(values, -1, 0)
    if not np.all(values[-1] > 0):
        raise ZeroDivisionError
    return values[-1] / values[0] if p == -2 else values[0] / values[-1]


declare(
    np.linalg.cond,
    typed=_typed_cond,
    result=lambda x, p=None: blank(np.shape(x)[:-2], np.finfo(float_type(x)).dtype),
)


@composite(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return _vector_norm(inexact(x), ord, axes_of(np.ndim(x), axis), keepdims)


def _vector_norm(x: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    if is_differentiated(ord) and np.isfinite(ord) and ord != 0:
        return _power_norm(np.abs(x), ord, axes, keepdims)
    if ord is None or ord == 2:
        return norm_root(np.sum(squared_size(x), axes, keepdims=keepdims))
    if isinstance(ord, str):
        raise ValueError(f"vectors have no norm of order {ord!r}")
    sizes = np.abs(x)
    if ord == 1:
        return np.sum(sizes, axes, keepdims=keepdims)
    if ord == np.inf:
        return np.max(sizes, axes, keepdims=keepdims) if x.size else np.sum(sizes, axes)
    if ord == -np.inf:
        return np.min(sizes, axes, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(sizes.dtype), axes, keepdims=keepdims)
    return _power_norm(sizes, ord, axes, keepdims)


def _power_norm(sizes: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    ord = np.asarray(ord, sizes.dtype)
    total = np.sum(np.where(sizes == 0, 0, sizes) ** ord, axes, keepdims=keepdims)
    return np.where(total == 0, 0, total) ** (1 / ord)


def _matrix_norm(x: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    if ord in (None, "fro", "f"):
        return norm_root(np.sum(squared_size(x), axes, keepdims=keepdims))
    if ord in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        values = np.where(values == 0, 0, values)
        if ord == "nuc":
            found = np.sum(values, -1)
        else:
            found = np.max(values, -1) if ord == 2 else np.min(values, -1)
        return np.expand_dims(found, axes) if keepdims else found
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"matrices have no norm of order {ord!r}")
    if abs(ord) == 1:
        return _extreme(np.sum(np.abs(x), axes[0], keepdims=True), ord > 0, axes, keepdims)
    return _extreme(np.sum(np.abs(x), axes[1], keepdims=True), ord > 0, axes, keepdims)


def _extreme(sums: Any, is_largest: bool, axes: Any, keepdims: bool) -> Any:
    if is_largest:
        return np.max(sums, axes, keepdims=keepdims)
    return np.min(sums, axes, keepdims=keepdims)
