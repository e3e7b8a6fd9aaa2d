"""Reads and writes the items, the lines and the blocks of a typed sparse matrix."""

import operator
from typing import Any

import numpy as np
from scipy import sparse

from adcompiler._library.engine import decline, is_known, same_length
from adcompiler._library.scipy.sparse.products import expanded, ranges
from adcompiler._library.scipy.sparse.typed.kernels import compressed
from adcompiler._library.scipy.sparse.typed.storage import format_of, held

_UNTYPED = "this index of a sparse matrix has no native form"


def _is_integer(key: Any) -> bool:
    return isinstance(key, (int, np.integer))


def _is_whole(key: Any) -> bool:
    return isinstance(key, slice) and key.start is None and key.stop is None and key.step is None


def _position(key: Any, length: int) -> int:
    key = operator.index(key)
    if not -length <= key < length:
        raise IndexError
    return int(key + length if key < 0 else key)


def _positions(key: Any, length: int) -> Any:
    """An array of indices that are in range and not negative."""
    if isinstance(key, slice):
        return np.arange(length)[key]
    if key is None or key is Ellipsis or sparse.issparse(key):
        decline(_UNTYPED)
    key = np.asarray([key] if _is_integer(key) else key)
    if key.dtype.kind == "b" and key.ndim == 1:
        same_length(len(key), length)
        return np.flatnonzero(key)
    if key.dtype.kind not in "iu":
        decline(_UNTYPED)
    if np.any((key < -length) | (key >= length)):
        raise IndexError
    return np.where(key < 0, key.astype(np.int64) + length, key.astype(np.int64))


def _pair(key: Any) -> tuple[Any, Any]:
    if isinstance(key, tuple) and len(key) != 2:
        decline(_UNTYPED)
    return key if isinstance(key, tuple) else (key, slice(None))  # type: ignore[return-value]


def _are_points(i: Any, j: Any) -> bool:
    return not (isinstance(i, slice) or isinstance(j, slice)) and np.ndim(i) == np.ndim(j) == 1


def _block(a: Any, i: Any, j: Any) -> tuple[Any, Any]:
    """The rows and the columns whose crossings an index picks."""
    rows, columns = _positions(i, a._size[0]), _positions(j, a._size[1])
    if rows.ndim == 2 and columns.ndim <= 2 and not isinstance(j, slice):  # as from `np.ix_`
        if rows.shape[1] != 1 or columns.size != columns.shape[-1]:
            raise IndexError
        return rows[:, 0], columns if columns.ndim == 1 else columns[0]
    if rows.ndim != 1 or columns.ndim != 1:
        decline(_UNTYPED)
    return rows, columns


def _item(a: Any, i: int, j: int) -> Any:
    if a._layout == "table":
        return a._values.get(i, j)
    (line, index), total = (i, j) if a._layout == "csr" else (j, i), a._values.dtype.type(0)
    for k in range(a._first[line], a._first[line + 1]):
        if a._second[k] == index:
            total += a._values[k]
    return total


def _offsets(counts: Any) -> Any:
    return np.concatenate((np.zeros(1, np.int64), np.cumsum(counts)))


def take_lines(indptr: Any, lines: Any) -> tuple[Any, Any]:
    """The new `indptr`, and the old place of each new entry."""
    starts = indptr[lines].astype(np.int64)
    counts = indptr[lines + 1] - starts
    return _offsets(counts), ranges(starts, counts)


def _compressed_block(a: Any, keys: Any, chosen: Any) -> Any:
    major, minor = (0, 1) if a._layout == "csr" else (1, 0)
    indptr, indices, values = a._first, a._second, a._values.copy()
    if not _is_whole(keys[major]):
        indptr, places = take_lines(indptr, chosen[major])
        indices, values = indices[places], values[places]
    if not _is_whole(keys[minor]):
        count = len(chosen[minor])  # an index may be chosen several times
        starts, targets, _ = compressed(chosen[minor], np.arange(count), a._size[minor], count)
        offsets, places = take_lines(starts, indices)
        indptr, indices, values = offsets[indptr], targets[places], values[expanded(offsets)]
    return held(type(a), (len(chosen[0]), len(chosen[1])), a._layout, (indptr, indices, values))


def _table_block(a: Any, rows: Any, columns: Any) -> Any:
    """Every crossing is stored, which suits the small blocks that assembly adds to."""
    shape = len(rows), len(columns)
    block = np.empty(shape, a._values.dtype)
    for p, q in np.ndindex(shape):
        block[p, q] = a._values.get(int(rows[p]), int(columns[q]))
    places = np.arange(block.size)
    return held(type(a), shape, "coo", (places // shape[1], places % shape[1], block.ravel()))


def get(a: Any, key: Any) -> Any:
    if a._layout not in ("csr", "csc", "table"):
        decline(f"indexing a matrix in {format_of(type(a))} format has no native form")
    (i, j), is_array = _pair(key), isinstance(a, sparse.sparray)
    if _is_integer(i) and _is_integer(j):
        return _item(a, _position(i, a._size[0]), _position(j, a._size[1]))
    if _are_points(i, j) and is_array and a._layout != "table":
        points = zip(_positions(i, a._size[0]), _positions(j, a._size[1]), strict=True)
        return np.array([_item(a, int(p), int(q)) for p, q in points], a._values.dtype)
    has_integer = _is_integer(i) or _is_integer(j)
    has_slice = isinstance(i, slice) or isinstance(j, slice)
    if _are_points(i, j) or (has_integer and (is_array or not has_slice)):
        decline(_UNTYPED)
    if a._layout != "table":
        return _compressed_block(a, (i, j), _block(a, i, j))
    if has_slice:
        decline(_UNTYPED)
    return _table_block(a, *_block(a, i, j))


def _overwrite(a: Any, i: int, j: int, x: Any) -> None:
    """An entry of a compressed matrix. To add one is left to SciPy, which warns."""
    (line, index), count, place = (i, j) if a._layout == "csr" else (j, i), 0, 0
    for k in range(a._first[line], a._first[line + 1]):
        if a._second[k] == index:
            count, place = count + 1, k
    if count != 1:
        raise IndexError
    a._values[place] = x


def _put_compressed(a: Any, i: Any, j: Any, x: Any) -> None:
    if sparse.issparse(x) or a.dtype.kind not in "fc" or np.iscomplexobj(x) > (a.dtype.kind == "c"):
        decline(_UNTYPED)
    if _is_integer(i) and _is_integer(j) and np.ndim(x) == 0:
        _overwrite(a, _position(i, a._size[0]), _position(j, a._size[1]), x)
    elif _are_points(i, j):
        rows, columns = _positions(i, a._size[0]), _positions(j, a._size[1])
        for p, q, item in zip(rows, columns, np.full(len(rows), x), strict=True):
            _overwrite(a, int(p), int(q), item)
    else:
        decline(_UNTYPED)


def put(a: Any, key: Any, x: Any) -> None:
    if a._layout in ("csr", "csc"):
        return _put_compressed(a, *_pair(key), x)
    if a._layout != "table":
        decline(f"a write into a matrix in {format_of(type(a))} format has no native form")
    (i, j), table = _pair(key), a._values
    x = x.toarray() if sparse.issparse(x) else x
    if np.iscomplexobj(x) and table.dtype.kind != "c":
        raise TypeError
    # A constant zero has no derivative, so it need not be stored.
    clears = np.isscalar(x) and is_known(x) and bool(x == 0)
    if _is_integer(i) and _is_integer(j) and np.ndim(x) == 0:
        table.put(_position(i, a._size[0]), _position(j, a._size[1]), x, clears)
    elif _are_points(i, j):
        rows, columns = _positions(i, a._size[0]), _positions(j, a._size[1])
        for p, q, item in zip(rows, columns, np.broadcast_to(x, rows.shape), strict=True):
            table.put(int(p), int(q), item, clears)
    else:
        rows, columns = _block(a, i, j)
        x = np.asarray(x)[:, None] if _is_integer(j) and np.ndim(x) == 1 else x
        block = np.broadcast_to(x, (len(rows), len(columns)))
        for p, q in np.ndindex(block.shape):
            table.put(int(rows[p]), int(columns[q]), block[p, q], clears)
