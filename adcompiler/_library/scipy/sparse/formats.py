"""The methods of sparse matrices that cannot be differentiated as SciPy wrote them.

Most would drop a zero that has a derivative. The rest serve the formats other than CSR, CSC and
COO, by conversion.
"""

import bisect
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _csparsetools as lists

from adcompiler._errors import Refusal
from adcompiler._library.engine import may_hold_kept_zeros, note_zeros
from adcompiler._library.helpers import is_active, plainly, present, replaces, through_source
from adcompiler._library.registry import composite, inert, moves, mutates, special_case
from adcompiler._library.scipy.sparse.products import diagonal_entries, product

_CSR, _CSC, _COO = sparse.csr_array, sparse.csc_array, sparse.coo_array
_DIA, _BSR, _DOK = sparse.dia_array, sparse.bsr_array, sparse.dok_array

# Said to write nothing, these leave a constant matrix uncopied however often a loop calls them.
through_source(_CSR.T.fget, _CSR.transpose, _CSC.transpose, _COO.transpose)
through_source(_CSR.__matmul__, _COO.__init__)
inert(_CSR.shape.fget, sparse.csr_matrix.shape.fget, _CSR.ndim.fget, _CSR.format.fget)
inert(_CSR.dtype.fget, _CSR.nnz.fget, sparse.issparse, may_hold_kept_zeros)


def _is_usual_product(self: Any, other: Any) -> bool:
    if type(other) is not np.ndarray or self.format not in ("csr", "csc") or self.ndim != 2:
        return False
    is_real = self.dtype.char in "fd" and other.dtype.char in "fd"
    return is_real and other.ndim in (1, 2) and len(other) == self.shape[1] > 0


@special_case(_CSR.__matmul__, when=_is_usual_product)
def _usual_product(self: Any, other: np.ndarray) -> np.ndarray:
    """Skips several layers of SciPy's Python, which matters in a loop."""
    rows, columns = self.shape[0], other if other.ndim == 2 else other[:, None]
    data = self.data[: self.indptr[-1]]
    y = product(data, columns, self.format, self.indptr, self.indices, rows, False)
    return y if other.ndim == 2 else y[:, 0]


def _is_dense_with_zeros(self: Any, arg1: Any, *args: Any, **kwargs: Any) -> bool:
    return not (isinstance(arg1, tuple) or sparse.issparse(arg1) or np.all(arg1))


@special_case(_COO.__init__, when=_is_dense_with_zeros)
def _from_dense(self: Any, arg1: Any, *args: Any, **kwargs: Any) -> None:
    dense = np.asarray(arg1)
    _COO.__init__(self, np.ones(dense.shape, dense.dtype), *args, **kwargs)
    self.data = dense.ravel().astype(self.data.dtype)
    note_zeros(dense)


@composite(_CSR.eliminate_zeros, _COO.eliminate_zeros, _BSR.eliminate_zeros)
def eliminate_zeros(self: Any) -> None:
    note_zeros(self.data)


mutates(_CSR.eliminate_zeros, _COO.eliminate_zeros, _BSR.eliminate_zeros, argument=(0, "self"))


@composite(_CSR.power)
def power(self: Any, n: Any, dtype: Any = None) -> Any:
    if not np.isscalar(n) or not n:
        raise NotImplementedError("a sparse matrix takes only scalar powers other than 0")
    if np.real(n) < 0 and may_hold_kept_zeros(self):
        raise Refusal("cannot take a negative power of zeros that were kept for their gradient")
    data = self._deduped_data()
    return self._with_data((data if dtype is None else data.astype(dtype)) ** n)


mutates(_CSR.power, argument=(0, "self"))


def _diagonals_to_coo(self: Any, copy: bool = False) -> Any:
    return self.tocsr().tocoo()


@composite(_DIA.tocsr)
def _diagonals_to_csr(self: Any, copy: bool = False) -> Any:
    rows, columns, places = diagonal_entries(self.shape, self.offsets, self.data.shape[1])
    values = self.data.ravel()[places]
    note_zeros(values)
    return self._coo_container((values, (rows, columns)), shape=self.shape).tocsr()


# Older versions convert to COO first.
if "tocoo" in vars(_DIA.__base__):
    composite(_DIA.tocoo)(_diagonals_to_coo)


@composite(_DIA._matmul_sparse, _BSR._matmul_sparse)
def _product_in_own_format(self: Any, other: Any) -> Any:
    result = self.tocsr()._matmul_sparse(other)
    keeps_format = self.format == "bsr" or self.format == other.format == "dia"
    return result.asformat(self.format) if keeps_format else result


@composite(_BSR._matmul_vector, _BSR._matmul_multivector)
def _block_product(self: Any, other: Any) -> Any:
    return self.tocsr() @ other


@composite(_BSR._binopt)
def _block_operation(self: Any, other: Any, op: str, **shapes: Any) -> Any:
    return self.tocsr()._binopt(other.tocsr(), op).tobsr(self.blocksize)


@composite(_BSR.diagonal)
def _block_diagonal(self: Any, k: int = 0) -> Any:
    return self.tocsr().diagonal(k)


@composite(_DOK._set_intXint)
def _set_key(self: Any, row: int, col: int, x: Any) -> None:
    if x or is_active(x):
        self._dict[row, col] = x
        note_zeros(x)
    else:
        self._dict.pop((row, col), None)


_BY_ARRAYS = present(
    _DOK, "_get_array _get_columnXarray _get_arrayXarray _set_int _set_array _set_arrayXarray"
)
inert(*_BY_ARRAYS)


@special_case(*_BY_ARRAYS, when=lambda *args: True)
def _several_keys(self: Any, *args: Any) -> None:
    raise Refusal(
        "cannot differentiate this indexing of a matrix in DOK format",
        "Index one entry at a time, or convert it with .tolil() or .tocsr().",
    )


# A LIL matrix is lists of Python's floats, which these only hand on.
moves(*present(lists, "lil_get1 lil_get_row_ranges lil_get_lengths"))


@replaces(lists, "lil_insert")
def _insert(m: int, n: int, rows: Any, values: Any, i: int, j: int, x: Any) -> None:
    if not (x or is_active(x)) or not (-m <= i < m and -n <= j < n):
        return plainly(lists.lil_insert, m, n, rows, values, i, j, x)
    note_zeros(x)
    row, j = rows[i], int(j) % n
    place = bisect.bisect_left(row, j)
    if row[place : place + 1] == [j]:
        values[i][place] = x
    else:
        row.insert(place, j)
        values[i].insert(place, x)


@replaces(lists, "lil_fancy_set")
def _insert_many(m: int, n: int, rows: Any, values: Any, i: Any, j: Any, x: Any) -> None:
    for index in np.ndindex(i.shape):
        _insert(m, n, rows, values, i[index], j[index], x[index])


@replaces(lists, "lil_fancy_get")
def _select(m: int, n: int, rows: Any, values: Any, *rest: Any) -> None:
    new_rows, new_values, i, j = rest
    for row in range(len(i)):
        found = [
            lists.lil_get1(m, n, rows, values, *key) for key in zip(i[row], j[row], strict=True)
        ]
        new_rows[row] = [column for column, x in enumerate(found) if x or is_active(x)]
        new_values[row] = [found[column] for column in new_rows[row]]


@replaces(lists, "lil_flatten_to_array")
def _flatten(rows: Any, out: np.ndarray) -> None:
    out[...] = [value for row in rows for value in row]
