"""Sums and products in which a typed sparse matrix is the first operand."""

from typing import Any

import numpy as np
from scipy import sparse

from adcompiler._library.engine import decline, same_length
from adcompiler._library.scipy.sparse.products import expanded, product
from adcompiler._library.scipy.sparse.typed.indexing import take_lines
from adcompiler._library.scipy.sparse.typed.kernels import compressed
from adcompiler._library.scipy.sparse.typed.storage import (
    as_compressed,
    class_after,
    converted,
    entries,
    from_entries,
    values_of,
    with_values,
)


def _same_shape(first: Any, second: Any) -> None:
    same_length(first[0], second[0])
    same_length(first[1], second[1])


def dense(a: Any) -> Any:
    rows, columns, values = entries(a)
    out = np.zeros(a._size, values.dtype)
    np.add.at(out, (rows, columns), values)
    return out.T.copy().T if a._layout == "csc" else out


def scaled(a: Any, factor: Any) -> Any:
    return with_values(a, values_of(a) * factor)


def plus(a: Any, other: Any, sign: int) -> Any:
    if not sparse.issparse(other):
        if not isinstance(a, sparse.sparray) or np.ndim(other) == 0:
            decline("this sum with a sparse matrix has no native form")
        other = np.broadcast_to(other, a._size)
        return dense(a) + other if sign > 0 else dense(a) - other
    _same_shape(a._size, other._size)
    (i, j, x), (p, q, y) = entries(a), entries(other)
    cls = class_after("__add__" if sign > 0 else "__sub__", type(a), type(other))
    values = np.concatenate((x, y if sign > 0 else -y.astype(np.result_type(x, y))))
    return from_entries(cls, a._size, np.concatenate((i, p)), np.concatenate((j, q)), values)


def _along_diagonals(a: Any, x: Any) -> Any:
    y = np.zeros((a._size[0], *x.shape[1:]), np.result_type(a._values, x))
    for k in range(len(a._first)):
        offset = int(a._first[k])
        start, stop = max(offset, 0), min(a._size[0] + offset, len(x), a._values.shape[1])
        if start < stop:
            weights = a._values[k, start:stop]
            terms = (weights if x.ndim == 1 else weights[:, None]) * x[start:stop]
            y[start - offset : stop - offset] += terms
    return y


def times_dense(a: Any, x: Any) -> Any:
    x = np.asarray(x)
    dtype = np.result_type(a.dtype, x)
    if x.ndim not in (1, 2) or dtype.kind not in "fc":
        decline("this product with a sparse matrix has no native form")
    same_length(a._size[1], len(x))
    if a._layout == "dia":
        return _along_diagonals(a, x)
    a = as_compressed(a) if a._layout == "table" else a
    values, columns = np.asarray(a._values, dtype), np.asarray(x, dtype)
    pattern = a._layout, a._first, a._second, a._size[0], False
    y = product(values, columns if x.ndim == 2 else columns[:, None], *pattern)
    return y if x.ndim == 2 else y[:, 0].copy()


def times(a: Any, other: Any) -> Any:
    if not sparse.issparse(other):
        return times_dense(a, other)
    same_length(a._size[1], other._size[0])
    (rows, inner, values), right = entries(a), converted(other, sparse.csr_array)
    offsets, places = take_lines(right._first, inner)
    owners, cls = expanded(offsets), class_after("__matmul__", type(a), type(other))
    terms = values[owners] * right._values[places]
    return from_entries(
        cls, (a._size[0], other._size[1]), rows[owners], right._second[places], terms
    )


def elementwise_product(a: Any, other: Any) -> Any:
    if not sparse.issparse(other) and np.ndim(other) == 0:
        return scaled(a, other)
    i, j, x = entries(a)
    if not sparse.issparse(other):
        cls = class_after("multiply", type(a), ((1.0,) * 4,) * 4)
        return from_entries(cls, a._size, i, j, x * np.broadcast_to(other, a._size)[i, j])
    _same_shape(a._size, other._size)
    p, q, y = entries(other)
    indptr, _, places = compressed(np.concatenate((i, p)), np.concatenate((j, q)), *a._size)
    spread = np.zeros(indptr[-1], y.dtype)
    np.add.at(spread, places[len(i) :], y)
    cls = class_after("multiply", type(a), type(other))
    return from_entries(cls, a._size, i, j, x * spread[places[: len(i)]])


def paired(a: Any, other: Any, method: str, function: Any) -> Any:
    """A function of two matrices' elements, which gives 0 where both are 0."""
    if not sparse.issparse(other):
        decline(f"the {method} of a sparse matrix and a dense one has no native form")
    _same_shape(a._size, other._size)
    (i, j, x), (p, q, y) = entries(a), entries(other)
    indptr, indices, places = compressed(np.concatenate((i, p)), np.concatenate((j, q)), *a._size)
    rows = expanded(indptr)
    first, second = np.zeros(len(rows), x.dtype), np.zeros(len(rows), y.dtype)
    np.add.at(first, places[: len(i)], x)
    np.add.at(second, places[len(i) :], y)
    cls = class_after(method, type(a), type(other))
    return from_entries(cls, a._size, rows, indices[: len(rows)], function(first, second))


def line_sums(a: Any, axis: int) -> Any:
    rows, columns, values = entries(a)
    keeps_rows = axis in (1, -1)
    sums = np.zeros(a._size[0 if keeps_rows else 1], np.sum(values[:0]).dtype)
    np.add.at(sums, rows if keeps_rows else columns, values)
    return sums


def diagonal(a: Any, k: int) -> Any:
    rows, columns, values = entries(a)
    out = np.zeros(max(min(a._size[0] + min(k, 0), a._size[1] - max(k, 0)), 0), values.dtype)
    places = np.flatnonzero(columns - rows == k)
    np.add.at(out, rows[places] + min(k, 0), values[places])
    return out
