"""The typed forms of SciPy's sparse classes, and of its functions that build matrices."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from adcompiler._library.engine import decline, is_known, same_length
from adcompiler._library.helpers import present
from adcompiler._library.registry import declare, primitive, typed
from adcompiler._library.scipy.sparse.typed.storage import (
    CLASSES,
    checked_indices,
    checked_shape,
    converted,
    editable,
    entries,
    format_of,
    from_entries,
    held,
    in_format,
    of_classes,
)

typed(sparse.issparse)(lambda x: isinstance(x, (sparse.sparray, sparse.spmatrix)))


def _data(values: Any, dtype: Any, copy: bool) -> Any:
    values = np.array(values, dtype) if copy else np.asarray(values, dtype)
    if values.ndim != 1 or values.dtype.kind == "b":
        decline("this data of a sparse matrix has no native form")
    return values


def _from_triplets(cls: type, values: Any, rows: Any, columns: Any, shape: Any) -> Any:
    size = checked_shape((np.max(rows) + 1, np.max(columns) + 1) if shape is None else shape)
    rows, columns = checked_indices(rows, size[0]), checked_indices(columns, size[1])
    same_length(len(rows), len(values))
    same_length(len(columns), len(values))
    return from_entries(cls, size, rows, columns, values, is_exact=True)


def _from_pattern(cls: type, values: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    step = 1 if format_of(cls) == "csr" else -1
    size = checked_shape((len(indptr) - 1, np.max(indices) + 1)[::step] if shape is None else shape)
    indptr = checked_indices(indptr, len(values) + 1)
    indices = checked_indices(indices, size[::step][1])
    same_length(len(indptr), size[::step][0] + 1)
    same_length(len(indices), len(values))
    if indptr[0] != 0 or indptr[-1] != len(values) or np.any(indptr[1:] < indptr[:-1]):
        raise ValueError
    return held(cls, size, format_of(cls), (indptr, indices, values), is_exact=True)


def _from_matrix(cls: type, a: Any, dtype: Any, copy: bool) -> Any:
    if dtype is not None and np.dtype(dtype) != a.dtype:
        return converted(a.astype(dtype), cls)
    if copy or format_of(cls) != a.format:
        return converted(a, cls)
    if a._layout == "table":
        decline("two matrices that share their lists have no native form")
    return held(cls, a._size, a._layout, (a._first, a._second, a._values), a._is_exact)


def held_fixed(dense: Any) -> Any:
    """A copy that typed code cannot differentiate. Only the tape knows which zeros to keep."""
    return dense.copy()


primitive(
    held_fixed,
    lambda g, y, dense: _passed_on(g),
    result=lambda dense: dense,
    machine=lambda y, dense: dense,
)


def _passed_on(g: Any) -> Any:
    return g


typed(_passed_on)(
    lambda g: decline("a sparse matrix is made from a dense one that is differentiated")
)


def _from_dense(cls: type, dense: Any) -> Any:
    if dense.ndim != 2 or dense.dtype.kind not in "fci":
        decline("this way to make a sparse matrix has no native form")
    rows, columns = np.nonzero(dense)
    values = held_fixed(dense)[rows, columns]
    return from_entries(cls, checked_shape(dense.shape), rows, columns, values, is_exact=True)


def _construct(cls: type, arg1: Any, shape: Any, dtype: Any, copy: bool) -> Any:
    format = format_of(cls)
    if sparse.issparse(arg1) and shape is None:
        return _from_matrix(cls, arg1, dtype, copy)
    if not isinstance(arg1, tuple):
        if shape is not None or format not in ("csr", "csc", "coo"):
            decline("this way to make a sparse matrix has no native form")
        return _from_dense(cls, np.asarray(arg1, dtype))
    if len(arg1) == 2 and np.isscalar(arg1[0]) and shape is None:
        size, dtype = checked_shape(arg1), float if dtype is None else dtype
        if format in ("lil", "dok"):
            return editable(cls, size, dtype)
        return from_entries(cls, size, np.zeros(0, int), np.zeros(0, int), np.zeros(0, dtype))
    if len(arg1) == 2 and format in ("csr", "csc", "coo") and len(arg1[1]) == 2:
        return _from_triplets(cls, _data(arg1[0], dtype, copy), arg1[1][0], arg1[1][1], shape)
    if len(arg1) == 3 and format in ("csr", "csc"):
        return _from_pattern(cls, _data(arg1[0], dtype, copy), arg1[1], arg1[2], shape)
    return decline("this way to make a sparse matrix has no native form")


def _constructor(cls: type) -> Any:
    return lambda arg1, shape=None, dtype=None, copy=False: _construct(
        cls, arg1, shape, dtype, copy
    )


for _cls in CLASSES:
    declare(_cls, typed=_constructor(_cls))


def _built(cls: type, format: Any, shape: Any, rows: Any, columns: Any, values: Any) -> Any:
    if format in ("lil", "dok"):
        return from_entries(cls, shape, rows, columns, values).asformat(format)
    return from_entries(in_format(cls, format), shape, rows, columns, values)


def _joined(pieces: Any) -> Any:
    return [np.concatenate([piece[k] for piece in pieces]) for k in (0, 1, 2)]


def _diagonal_entries(values: Any, offset: int, shape: Any) -> Any:
    length = min(shape[0] + offset, shape[1] - offset, *shape)
    if length < 0:
        raise ValueError
    if is_known(len(values)) and len(values) == 1:
        values = np.full(length, values[0])
    same_length(len(values), length)
    return np.arange(length) + max(-offset, 0), np.arange(length) + max(offset, 0), values


@of_classes
def _dtype_of_integer_diagonals(dtype: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # SciPy says that it will change
        return sparse.diags(np.ones(2, dtype)).dtype


def _diags(cls: type, diagonals: Any, offsets: Any, shape: Any, format: Any, dtype: Any) -> Any:
    if np.isscalar(offsets):
        diagonals, offsets = [diagonals] if np.isscalar(diagonals[0]) else diagonals, [offsets]
    lines, offsets = [np.atleast_1d(line) for line in diagonals], [int(k) for k in offsets]
    if dtype is None and all([line.dtype.kind not in "fc" for line in lines]):
        dtype = _dtype_of_integer_diagonals(lines[0].dtype)
    if any([k == other for at, k in enumerate(offsets) for other in offsets[:at]]):
        raise ValueError
    size = checked_shape((len(lines[0]) + abs(offsets[0]),) * 2 if shape is None else shape)
    pieces = [_diagonal_entries(*pair, size) for pair in zip(lines, offsets, strict=True)]
    rows, columns, values = _joined(pieces)
    return _built(cls, format, size, rows, columns, np.asarray(values, dtype))


@typed(sparse.diags)
def _diags_matrix(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _diags(sparse.dia_matrix, diagonals, offsets, shape, format, dtype)


@typed(*present(sparse, "diags_array"))
def _diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _diags(sparse.dia_array, diagonals, offsets, shape, format, dtype)


def _eye(cls: type) -> Any:
    def eye(m: int, n: Any = None, k: int = 0, dtype: Any = float, format: Any = None) -> Any:
        size = checked_shape((m, m if n is None else n))
        return _built(cls, format, size, *_diagonal_entries(np.ones(1, dtype), k, size))

    return eye


declare(sparse.eye, typed=_eye(sparse.dia_matrix))
declare(*present(sparse, "eye_array"), typed=_eye(sparse.dia_array))
typed(sparse.identity)(lambda n, dtype="d", format=None: sparse.eye(n, n, 0, dtype, format))


def _sparse(block: Any) -> Any:
    return block if sparse.issparse(block) else _from_dense(sparse.coo_matrix, np.asarray(block))


def _expect_sparse(*blocks: Any) -> None:
    if not all([sparse.issparse(block) for block in blocks]):
        decline("a dense block of a sparse matrix has no native form")


@of_classes
def _class_built(function: Any, nesting: Any, *classes: Any) -> type:
    """That of a function's result. With `nesting`, it takes a list or a grid of that width."""
    blocks = [cls and cls(np.eye(4)) for cls in classes]
    grid = [blocks[k : k + nesting] for k in range(0, len(blocks), nesting)] if nesting else blocks
    return type(function(*blocks) if nesting is None else function(grid))


@typed(sparse.kron)
def _kron(A: Any, B: Any, format: Any = None) -> Any:
    if not (sparse.issparse(A) or sparse.issparse(B)):
        raise NotImplementedError
    A, B = _sparse(A), _sparse(B)
    (i, j, x), (p, q, y), (m, n) = entries(A), entries(B), B._size
    rows = (i.astype(np.int64)[:, None] * m + p).flatten()
    columns = (j.astype(np.int64)[:, None] * n + q).flatten()
    cls, shape = _class_built(sparse.kron, None, type(A), type(B)), (A._size[0] * m, A._size[1] * n)
    return _built(cls, format, shape, rows, columns, (x[:, None] * y).flatten())


def _line_length(blocks: Any, axis: int) -> int:
    lengths = [block._size[axis] for block in blocks if block is not None]
    for length in lengths:
        same_length(length, lengths[0])
    return lengths[0]  # type: ignore[no-any-return]


def _tiled(function: Any, nesting: int, grid: Any, format: Any, dtype: Any) -> Any:
    blocks = [block for line in grid for block in line]
    _expect_sparse(*[block for block in blocks if block is not None])
    given = blocks if nesting else [block for block in blocks if block is not None]
    cls = _class_built(function, nesting, *[None if x is None else type(x) for x in given])
    heights = [_line_length(line, 0) for line in grid]
    widths = [_line_length([line[k] for line in grid], 1) for k in range(len(grid[0]))]
    pieces = []
    for p, line in enumerate(grid):
        same_length(len(line), len(widths))
        for q, block in enumerate(line):
            if block is not None:
                i, j, x = entries(block)
                pieces.append((i + np.int64(sum(heights[:p])), j + np.int64(sum(widths[:q])), x))
    rows, columns, values = _joined(pieces)
    shape = sum(heights), sum(widths)
    return _built(cls, format, shape, rows, columns, np.asarray(values, dtype))


def _stacking(function: Any, nest: Any) -> None:
    def stack(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
        nesting = 0 if nest else len(blocks[0])
        return _tiled(function, nesting, nest(blocks) if nest else blocks, format, dtype)

    declare(function, typed=stack)


_stacking(sparse.hstack, lambda blocks: [blocks])
_stacking(sparse.vstack, lambda blocks: [[block] for block in blocks])
for _function in present(sparse, "bmat block_array"):
    _stacking(_function, None)


@typed(sparse.block_diag)
def _block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Any:
    _expect_sparse(*mats)
    height, width, pieces = 0, 0, []
    for block in mats:
        i, j, x = entries(block)
        pieces.append((i + np.int64(height), j + np.int64(width), x))
        height, width = height + block._size[0], width + block._size[1]
    rows, columns, values = _joined(pieces)
    cls = _class_built(sparse.block_diag, 0, *[type(block) for block in mats])
    return _built(cls, format, (height, width), rows, columns, np.asarray(values, dtype))


@typed(sparse.kronsum)
def _kronsum(A: Any, B: Any, format: Any = None) -> Any:
    _expect_sparse(A, B)
    (i, j, x), (p, q, y), (m, n) = entries(A), entries(B), (A._size[0], B._size[0])
    same_length(m, A._size[1])
    same_length(n, B._size[1])
    blocks, within = m * np.arange(n)[:, None], np.arange(m)[:, None]
    first = blocks + i, blocks + j, np.tile(x, (n, 1))
    second = within + m * p.astype(np.int64), within + m * q.astype(np.int64), np.tile(y, (m, 1))
    rows, columns, values = _joined([[a.flatten() for a in piece] for piece in (first, second)])
    cls = _class_built(sparse.kronsum, None, type(A), type(B))
    return _built(cls, format, (m * n, m * n), rows, columns, values)


@typed(sparse.spdiags)
def _spdiags(data: Any, diags: Any, m: Any, n: Any = None, format: Any = None) -> Any:
    size, lines = checked_shape(m if n is None else (m, n)), np.atleast_2d(np.asarray(data))
    offsets = np.atleast_1d(np.asarray(diags))
    same_length(len(lines), len(offsets))
    if offsets.dtype.kind != "i" or np.sum(offsets[:, None] == offsets) != len(offsets):
        raise ValueError
    # SciPy keeps the caller's array, so it must not be written afterwards.
    arrays = offsets.copy(), None, np.broadcast_to(lines, lines.shape)
    return held(sparse.dia_matrix, size, "dia", arrays).asformat(format)


def _triangle(function: Any, sign: int) -> None:
    def triangle(A: Any, k: int = 0, format: Any = None) -> Any:
        _expect_sparse(A)
        rows, columns, values = entries(A)
        kept = np.flatnonzero(sign * (columns.astype(np.int64) - rows - k) >= 0)
        cls = _class_built(function, None, type(A))
        return _built(cls, format, A._size, rows[kept], columns[kept], values[kept])

    declare(function, typed=triangle)


_triangle(sparse.triu, 1)
_triangle(sparse.tril, -1)
