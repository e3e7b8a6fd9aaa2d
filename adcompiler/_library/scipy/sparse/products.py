"""Products of sparse matrices, at the level of the compiled routines under `scipy.sparse`.

A matrix is its stored values and a pattern: a format and two index arrays, `(indptr, indices)` or
for "coo" `(rows, columns)`. Each routine adds to its last argument.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _sparsetools as tools

from adcompiler._library.engine import note_zeros
from adcompiler._library.helpers import replaces
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.products.bilinear import zero_proof
from adcompiler._library.registry import Function, inert, primitive

# Gathered rows are multiplied this many elements at a time, so that they stay in cache.
_CHUNK = 1 << 16


def writes_last(names: str, position: int = -1) -> Any:
    """Defines compiled routines that store their result in an argument."""
    return replaces(tools, names, writes=(position, ""))


def expanded(indptr: np.ndarray) -> np.ndarray:
    """The row of each entry of a compressed matrix."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Runs of consecutive integers, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)


def product(
    data: np.ndarray,
    x: np.ndarray,
    format: str,
    first: np.ndarray,
    second: np.ndarray,
    rows: int,
    is_derivative: bool = True,
) -> np.ndarray:
    """A matrix of that many rows, times the columns of `x`."""

    def multiply(data: np.ndarray, x: np.ndarray) -> np.ndarray:
        (columns, width), x = x.shape, x.ravel()
        y = np.zeros((rows, width), np.result_type(data, x, np.float32))
        if format == "coo" and width == 1:
            tools.coo_matvec(len(data), first, second, data, x, y.ravel())
        elif format == "coo":
            y += sparse.coo_array((data, (first, second)), (rows, columns)) @ x.reshape(-1, width)
        elif width == 1:
            getattr(tools, f"{format}_matvec")(rows, columns, first, second, data, x, y.ravel())
        else:
            routine = getattr(tools, f"{format}_matvecs")
            routine(rows, columns, width, first, second, data, x, y.ravel())
        return y

    return zero_proof(multiply, data, x) if is_derivative else multiply(data, x)


def sampled(
    left: np.ndarray, right: np.ndarray, format: str, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The elements of `left @ right.T` that lie in a pattern."""
    if format != "coo":
        first, second = (expanded(first), second[: first[-1]])[:: 1 if format == "csr" else -1]

    def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        values = np.empty(len(first), np.result_type(left, right))
        step = max(_CHUNK // max(left.shape[1], 1), 1)
        for start in range(0, len(first), step):
            part = slice(start, start + step)
            gathered = left.take(first[part], 0), right.take(second[part], 0)
            np.einsum("ij,ij->i", *gathered, out=values[part])
        return values

    return zero_proof(multiply, left, right)


def transposed(format: str, first: np.ndarray, second: np.ndarray) -> tuple[str, Any, Any]:
    if format == "coo":
        return format, second, first
    return "csc" if format == "csr" else "csr", first, second


inert(expanded, ranges, note_zeros)
primitive(
    product,
    lambda g, y, data, x, format, first, second, rows, is_derivative=True: sampled(
        g, x.conj(), format, first, second
    ),
    lambda g, y, data, x, format, first, second, rows, is_derivative=True: product(
        data.conj(), g, *transposed(format, first, second), len(x)
    ),
)
primitive(
    sampled,
    lambda g, y, left, right, format, first, second: product(
        g, right.conj(), format, first, second, len(left)
    ),
    lambda g, y, left, right, format, first, second: product(
        g, left.conj(), *transposed(format, first, second), len(right)
    ),
)


def _add_product(y: np.ndarray, data: np.ndarray, x: np.ndarray, width: int, *pattern: Any) -> None:
    if y.size and x.size:
        columns = x.reshape(-1, width)
        format, first, second = pattern
        y += product(data, columns, format, first, second, y.size // width, False).reshape(y.shape)


def _compressed(format: str) -> Function:
    def multiply(rows: int, columns: int, *rest: Any) -> None:
        indptr, indices, data, x, y = rest[-5:]
        width = rest[0] if len(rest) == 6 else 1
        _add_product(y, data[: indptr[-1]], x, width, format, indptr, indices)

    return multiply


writes_last("csr_matvec csr_matvecs")(_compressed("csr"))
writes_last("csc_matvec csc_matvecs")(_compressed("csc"))


@writes_last("coo_matvec")
def coo_matvec(count: int, rows: Any, columns: Any, data: Any, x: Any, y: Any) -> None:
    _add_product(y, data, x, 1, "coo", rows, columns)


@writes_last("coo_matmat_dense")
def coo_matmat(count: int, width: int, rows: Any, columns: Any, data: Any, x: Any, y: Any) -> None:
    _add_product(y, data, x, width, "coo", rows, columns)


def diagonal_entries(shape: tuple[int, int], offsets: Any, length: int) -> tuple[np.ndarray, ...]:
    """The rows and columns of a DIA matrix's entries, and their places in its flat data."""
    rows = np.arange(length) - offsets[:, None].astype(np.intp)
    places = np.flatnonzero((rows >= 0) & (rows < shape[0]) & (np.arange(length) < shape[1]))
    return rows.ravel()[places], places % max(length, 1), places


@writes_last("dia_matvec dia_matvecs")
def dia_matvec(
    m: int, n: int, count: int, length: int, offsets: Any, data: Any, *rest: Any
) -> None:
    rows, columns, places = diagonal_entries((m, n), offsets, length)
    width = rest[0] if len(rest) == 3 else 1
    _add_product(rest[-1], data.ravel()[places], rest[-2], width, "coo", rows, columns)


def slots_in(indptr: np.ndarray, indices: np.ndarray, columns: int) -> Function:
    """A map from rows and columns to their places in a pattern that has them all, once each."""
    keys = expanded(indptr) * columns + indices[: indptr[-1]]
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    return lambda i, j: order[np.searchsorted(keys, i * columns + j)]


def _terms(columns: int, *patterns: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For A @ B = C, the places in A, B and C of each term, a bounded number at a time."""
    a_indptr, a_indices, b_indptr, b_indices, c_indptr, c_indices = patterns
    rows, inner = expanded(a_indptr), a_indices[: a_indptr[-1]]
    slot = slots_in(c_indptr, c_indices, columns)
    counts = np.diff(b_indptr).astype(np.intp)[inner]
    cuts = np.searchsorted(np.cumsum(counts), np.arange(0, counts.sum(), 4 * _CHUNK))
    for start, stop in itertools.pairwise([*cuts, len(inner)]):
        in_a = np.repeat(np.arange(start, stop), counts[start:stop])
        in_b = ranges(b_indptr[inner[start:stop]], counts[start:stop])
        yield in_a, in_b, slot(rows[in_a], b_indices[in_b])


def contracted(
    u: np.ndarray, v: np.ndarray, roles: str, columns: int, *patterns: np.ndarray
) -> np.ndarray:
    """Sums the terms of A @ B = C. With the roles "cba", `u` is C's, `v` B's and the result A's."""
    of_u, of_v, of_result = map("abc".index, roles)
    result = np.zeros(patterns[2 * of_result][-1], np.result_type(u, v))
    multiply = np.multiply if roles == "abc" else mulz
    for places in _terms(columns, *patterns):
        np.add.at(result, places[of_result], multiply(u[places[of_u]], v[places[of_v]]))
    return result


primitive(
    contracted,
    lambda g, y, u, v, roles, *rest: contracted(g, v.conj(), roles[::-1], *rest),
    lambda g, y, u, v, roles, *rest: contracted(g, u.conj(), roles[2] + roles[:2], *rest),
)


@writes_last("csr_matmat")
def csr_matmat(rows: int, columns: int, *arrays: np.ndarray) -> None:
    a_indptr, a_indices, a, b_indptr, b_indices, b, indptr, indices, c = arrays
    # Ones cannot cancel, so this finds every entry that could have a derivative.
    ones = a_indptr, a_indices, np.ones(len(a)), b_indptr, b_indices, np.ones(len(b))
    tools.csr_matmat(rows, columns, *ones, indptr, indices, np.empty(len(c)))
    patterns = a_indptr, a_indices, b_indptr, b_indices, indptr, indices
    values = contracted(a[: a_indptr[-1]], b[: b_indptr[-1]], "abc", columns, *patterns)
    c[: indptr[-1]] = values
    note_zeros(values)


inert(diagonal_entries, slots_in, tools.csr_matmat_maxnnz)
