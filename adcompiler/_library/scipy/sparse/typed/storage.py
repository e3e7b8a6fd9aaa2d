"""How typed code holds a sparse matrix: as an object of SciPy's class, with attributes of ours.

- `_layout` is "csr", "csc" or "coo", for which `_first` and `_second` are a pattern as in
  `products.py` and `_values` is the data. For "dia" `_first` has the offsets. For "table",
  `_values` is a `Table`.
- `_is_exact` says that SciPy's own arrays would be these. They are not where SciPy drops zeros,
  which typed code keeps for their derivatives, or where it leaves the indices in another order.
"""

import operator
from typing import Any

import numpy as np
from scipy import sparse

from adcompiler._library.engine import computed, decline, new_instance, same_length
from adcompiler._library.registry import Function, declare
from adcompiler._library.scipy.sparse.products import expanded
from adcompiler._library.scipy.sparse.typed.kernels import compressed
from adcompiler._library.scipy.sparse.typed.table import Table

Shape = tuple[int, int]
CLASSES = [
    getattr(sparse, f"{format}_{kind}")
    for format in ("csr", "csc", "coo", "dia", "lil", "dok", "bsr")
    for kind in ("array", "matrix")
]


def of_classes(function: Function) -> Any:
    """Marks a question about SciPy's classes, which is answered while the code is typed."""
    declare(function, typed=lambda *args: computed(function, *args))
    return function


@of_classes
def format_of(cls: type) -> str:
    return cls.__name__[:3]


@of_classes
def in_format(cls: type, format: str | None) -> type:
    return getattr(sparse, f"{format or format_of(cls)}{cls.__name__[3:]}")  # type: ignore[no-any-return]


@of_classes
def class_after(method: str, cls: type, other: Any = None) -> type:
    """That of a method's result, which differs between versions. `other` is a class or a number."""
    operands = [other(np.eye(4)) if isinstance(other, type) else other] * (other is not None)
    return type(getattr(cls(np.eye(4)), method)(*operands))


def held(cls: type, shape: Shape, layout: str, arrays: Any, is_exact: bool = False) -> Any:
    matrix = new_instance(cls)
    matrix._size, matrix._layout, matrix._is_exact = shape, layout, is_exact
    matrix._first, matrix._second, matrix._values = arrays
    return matrix


def with_values(a: Any, values: Any) -> Any:
    if a._layout == "table":
        return from_entries(type(a), a._size, *entries(a)[:2], values)
    return held(type(a), a._size, a._layout, (a._first, a._second, values), a._is_exact)


def values_of(a: Any) -> Any:
    return a._values.entries()[2] if a._layout == "table" else a._values


def entries(a: Any) -> tuple[Any, Any, Any]:
    """Rows, columns and values. Where coordinates repeat, the values add up."""
    if a._layout == "table":
        return a._values.entries()  # type: ignore[no-any-return]
    if a._layout == "coo":
        return a._first, a._second, a._values
    if a._layout == "dia":
        rows = np.arange(a._values.shape[1]) - a._first[:, None]
        is_inside = (rows >= 0) & (rows < a._size[0]) & (np.arange(rows.shape[1]) < a._size[1])
        diagonals, columns = np.nonzero(is_inside)
        return rows[diagonals, columns], columns, a._values[diagonals, columns]
    lines = expanded(a._first)
    same_length(len(lines), len(a._second))
    return (lines, a._second, a._values) if a._layout == "csr" else (a._second, lines, a._values)


def from_entries(
    cls: type, shape: Shape, rows: Any, columns: Any, values: Any, is_exact: bool = False
) -> Any:
    """It takes the arrays over. In CSR and CSC format the entries are sorted and summed."""
    format = format_of(cls)
    if format not in ("csr", "csc"):
        return held(cls, shape, "coo", (rows, columns, values), is_exact and format == "coo")
    if max(len(values), *shape) >= 2**31:
        raise OverflowError
    lines = (rows, columns, *shape) if format == "csr" else (columns, rows, *shape[::-1])
    indptr, indices, places = compressed(*lines)
    data = np.zeros(indptr[-1], values.dtype)
    np.add.at(data, places, values)
    return held(cls, shape, format, (indptr, indices[: len(data)], data), is_exact)


def editable(cls: type, shape: Shape, dtype: Any) -> Any:
    return held(cls, shape, "table", (None, None, Table(shape[0], np.dtype(dtype))))


def converted(a: Any, cls: type) -> Any:
    """A copy, of another class."""
    format = format_of(cls)
    if format == a._layout:
        return held(cls, a._size, format, (a._first, a._second, a._values.copy()), a._is_exact)
    rows, columns, values = entries(a)
    if format not in ("lil", "dok"):
        # Between CSR and CSC, SciPy keeps any duplicates apart.
        is_exact = a._is_exact and "coo" in (format, a._layout)
        return from_entries(cls, a._size, rows, columns, values.copy(), is_exact)
    made = editable(cls, a._size, values.dtype)
    for k in range(len(values)):
        i, j = int(rows[k]), int(columns[k])
        made._values.put(i, j, made._values.get(i, j) + values[k])
    return made


def as_compressed(a: Any) -> Any:
    return a if a._layout in ("csr", "csc") else converted(a, sparse.csr_array)


def without_duplicates(a: Any) -> Any:
    return from_entries(sparse.csr_array, a._size, *entries(a))


def checked_shape(shape: Any) -> Shape:
    if len(shape) != 2:
        decline("a sparse array that is not two-dimensional has no native form")
    rows, columns = operator.index(shape[0]), operator.index(shape[1])
    if rows < 1 or columns < 1:
        raise ValueError
    return rows, columns


def checked_indices(indices: Any, length: int) -> Any:
    """SciPy may keep the caller's array or copy it, so it must not be written afterwards."""
    indices = np.asarray(indices)
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        decline("these indices of a sparse matrix have no native form")
    if np.any((indices < 0) | (indices >= length)):
        raise ValueError
    return np.broadcast_to(indices, indices.shape)
