"""The methods that typed code uses for SciPy's sparse classes. Any other one runs in Python."""

from typing import Any

import numpy as np
from scipy import sparse

from adcompiler._library.engine import decline, same_length
from adcompiler._library.registry import typed_methods_of
from adcompiler._library.scipy.sparse.products import transposed
from adcompiler._library.scipy.sparse.typed import arithmetic, indexing
from adcompiler._library.scipy.sparse.typed.storage import (
    CLASSES,
    class_after,
    converted,
    entries,
    format_of,
    from_entries,
    held,
    in_format,
    values_of,
    with_values,
    without_duplicates,
)


def _is_number(x: Any) -> bool:
    return not sparse.issparse(x) and np.ndim(x) == 0


def _stored(a: Any, array: Any, *layouts: str) -> Any:
    if not (a._is_exact and a._layout in layouts):
        decline("the storage of this sparse matrix is not what SciPy's would be")
    return array


def _pattern(a: Any, array: Any, *layouts: str) -> Any:
    """Matrices share their patterns, so this cannot be written."""
    return np.broadcast_to(_stored(a, array, *layouts), array.shape)


def _mapped(a: Any, function: Any) -> Any:
    """A function that keeps 0, and that must see each entry whole."""
    rows, columns, values = entries(without_duplicates(a))
    return from_entries(class_after("__abs__", type(a)), a._size, rows, columns, function(values))


def _mapping(function: Any) -> Any:
    return lambda self: _mapped(self, function)


@typed_methods_of(*CLASSES)
class Matrix:
    _size: tuple[int, int]
    _layout: str
    _first: Any
    _second: Any
    _values: Any
    _is_exact: bool

    ndim = 2
    shape = property(lambda self: self._size)
    dtype = property(lambda self: self._values.dtype)
    format = property(lambda self: format_of(type(self)))
    T = property(lambda self: self.transpose())
    nnz = property(lambda self: len(self.data))
    indptr = property(lambda self: _pattern(self, self._first, "csr", "csc"))
    indices = property(lambda self: _pattern(self, self._second, "csr", "csc"))
    row = property(lambda self: _pattern(self, self._first, "coo"))
    col = property(lambda self: _pattern(self, self._second, "coo"))

    @property
    def data(self) -> Any:
        return _stored(self, self._values, "csr", "csc", "coo")

    @data.setter
    def data(self, values: Any) -> None:
        if not isinstance(values, np.ndarray) or values.ndim != 1:
            decline("the data of a sparse matrix is set to something other than a vector")
        same_length(len(values), len(self.data))
        self._values = values

    def __getattr__(self, name: str) -> Any:
        decline(f"the attribute `{name}` of a sparse matrix has no native form")

    def __getitem__(self, key: Any) -> Any:
        return indexing.get(self, key)

    def __setitem__(self, key: Any, x: Any) -> None:
        indexing.put(self, key, x)

    # Conversions

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        cls = in_format(type(self), format)
        return self if cls is type(self) and not copy else converted(self, cls)

    def tocsr(self, copy: bool = False) -> Any:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        return self.asformat("csc", copy)

    def tocoo(self, copy: Any = None) -> Any:
        made = self.asformat("coo", bool(copy))
        if made is not self and copy is not None and not copy:  # SciPy may share the values
            made._values = np.broadcast_to(entries(self)[2], made._values.shape)
        return made

    def tolil(self, copy: bool = False) -> Any:
        return self.asformat("lil", copy)

    def todok(self, copy: bool = False) -> Any:
        return self.asformat("dok", copy)

    def copy(self) -> Any:
        return converted(self, type(self))

    def toarray(self) -> Any:
        return arithmetic.dense(self)

    def todense(self) -> Any:
        found = arithmetic.dense(self)
        return found if isinstance(self, sparse.sparray) else np.asmatrix(found)

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy()
        if np.dtype(dtype).kind not in "fc":
            decline("a cast of a sparse matrix to integers has no native form")
        made = with_values(self, values_of(self).astype(dtype))
        made._is_exact = False  # SciPy sums any duplicates
        return made

    def transpose(self) -> Any:
        cls, shape = class_after("transpose", type(self)), self._size[::-1]
        if self._layout in ("csr", "csc", "coo"):
            layout, first, second = transposed(self._layout, self._first, self._second)
            return held(cls, shape, layout, (first, second, self._values), self._is_exact)
        rows, columns, values = entries(self)
        return from_entries(cls, shape, columns, rows, values)

    def reshape(self, *shape: Any) -> Any:
        height, width = shape[0] if len(shape) == 1 else shape
        size = self._size[0] * self._size[1]
        height, width = (
            size // width if height < 0 else height,
            size // height if width < 0 else width,
        )
        if height * width != size or (height, width) == self._size:
            raise ValueError  # for its own shape, SciPy gives the matrix itself
        rows, columns, values = entries(self)
        places = rows.astype(np.int64) * self._size[1] + columns
        if self.format not in ("csr", "csc", "coo"):
            decline(f"reshaping a matrix in {self.format} format has no native form")
        shared = np.broadcast_to(values, values.shape)  # SciPy may share the values
        cls = in_format(type(self), "coo")
        return from_entries(cls, (height, width), places // width, places % width, shared)

    def conjugate(self) -> Any:
        return with_values(self, np.conjugate(values_of(self)))

    conj = conjugate

    # Arithmetic

    def __neg__(self) -> Any:
        return with_values(self, -values_of(self))

    def __abs__(self) -> Any:
        return _mapped(self, np.absolute)

    def power(self, n: Any) -> Any:
        if not n > 0:
            raise ValueError
        return _mapped(self, lambda values: values**n)

    def __pow__(self, n: Any) -> Any:
        if not isinstance(self, sparse.sparray):
            decline("a power of a sparse matrix has no native form")
        return self.power(n)

    sqrt, sin, tanh = _mapping(np.sqrt), _mapping(np.sin), _mapping(np.tanh)
    expm1, log1p, arctan = _mapping(np.expm1), _mapping(np.log1p), _mapping(np.arctan)

    def __add__(self, other: Any) -> Any:
        return arithmetic.plus(self, other, 1)

    def __sub__(self, other: Any) -> Any:
        return arithmetic.plus(self, other, -1)

    __radd__ = __add__

    def __rsub__(self, other: Any) -> Any:
        return arithmetic.plus(-self, other, 1)

    def __iadd__(self, other: Any) -> Any:
        return _added_in_place(self, other, 1)

    def __isub__(self, other: Any) -> Any:
        return _added_in_place(self, other, -1)

    def __imul__(self, other: Any) -> Any:
        if not _is_number(other) or self.format not in ("csr", "csc", "coo"):
            decline("this product in place with a sparse matrix has no native form")
        np.multiply(self._values, other, out=self._values)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other)

    def multiply(self, other: Any) -> Any:
        return arithmetic.elementwise_product(self, other)

    def __mul__(self, other: Any) -> Any:
        is_elementwise = isinstance(self, sparse.sparray) or _is_number(other)
        return self.multiply(other) if is_elementwise else self @ other

    def __rmul__(self, other: Any) -> Any:
        is_elementwise = isinstance(self, sparse.sparray) or _is_number(other)
        return self.multiply(other) if is_elementwise else self.__rmatmul__(other)

    def __truediv__(self, other: Any) -> Any:
        if not _is_number(other) or self.dtype.char not in "dD":
            decline("this quotient of a sparse matrix has no native form")
        return arithmetic.scaled(self, 1 / other)

    def __matmul__(self, other: Any) -> Any:
        return arithmetic.times(self, other)

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return arithmetic.times_dense(self.T, np.transpose(other)).T

    def sum(self, axis: Any = None) -> Any:
        if axis is None:
            return np.sum(entries(self)[2] if self._layout == "dia" else values_of(self))
        if axis not in (0, 1, -1, -2):
            decline("this sum of a sparse matrix has no native form")
        sums = arithmetic.line_sums(self, axis)
        if isinstance(self, sparse.sparray):
            return sums
        return np.asmatrix(sums[:, None] if axis in (1, -1) else sums[None])

    def mean(self, axis: Any = None) -> Any:
        count = self._size[0] * self._size[1] if axis is None else self._size[axis]
        return arithmetic.scaled(self, 1 / count).sum(axis)

    def maximum(self, other: Any) -> Any:
        return arithmetic.paired(self, other, "maximum", np.maximum)

    def minimum(self, other: Any) -> Any:
        return arithmetic.paired(self, other, "minimum", np.minimum)

    def setdiag(self, values: Any, k: int = 0) -> None:
        count = min(self._size[0] + min(k, 0), self._size[1] - max(k, 0))
        if count < 1:
            raise ValueError
        places = np.arange(count if np.ndim(values) == 0 else min(count, len(values)))
        values = values if np.ndim(values) == 0 else np.asarray(values)[: len(places)]
        self[places + max(-k, 0), places + max(k, 0)] = values

    def diagonal(self, k: int = 0) -> Any:
        return arithmetic.diagonal(self, k)

    def trace(self, offset: int = 0) -> Any:
        return np.sum(self.diagonal(offset))


def _added_in_place(a: Any, other: Any, sign: int) -> Any:
    """Only a matrix in LIL format changes. For the others, `a += b` is `a = a + b`."""
    if a.format != "lil":
        return arithmetic.plus(a, other, sign)
    if a._layout == "table" or sparse.issparse(other) or np.ndim(other) == 0:
        decline("adding in place to a whole matrix in LIL format has no native form")
    total = arithmetic.dense(a) + sign * np.broadcast_to(other, a._size)
    places, width = np.arange(total.size), a._size[1]
    a._first, a._second, a._values = places // width, places % width, total.astype(a.dtype).ravel()
    return a
