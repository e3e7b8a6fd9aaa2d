"""The compiled routines under `scipy.sparse` that move, merge or select stored values.

With these and the products, SciPy's own Python is differentiated as it stands, so every result has
the class, format and dtype of the plain call's.
"""

from typing import Any

import numpy as np
from scipy.sparse import _sparsetools as tools

from adcompiler._library.engine import note_zeros
from adcompiler._library.helpers import plainly, present, replaces
from adcompiler._library.numpy.indexing import scatter
from adcompiler._library.registry import Function, inert
from adcompiler._library.scipy.sparse.products import expanded, ranges, slots_in, writes_last

inert(*present(tools, "csr_ne_csr csr_lt_csr csr_gt_csr csr_le_csr csr_ge_csr"))


def _moving(routine: Function, position: int) -> Function:
    """For a routine that copies from one argument to its last: it is run on the places instead."""

    def move(*args: Any) -> None:
        given, source, out = list(args), args[position], args[-1]
        given[position] = np.arange(source.size).reshape(source.shape)
        given[-1] = places = np.zeros(out.shape, np.intp)
        routine(*given)
        out[...] = source.ravel()[places]

    return move


for _name, _position in {
    "coo_tocsr": 5,
    "csr_tocsc": 4,
    "csr_row_index": 4,
    "csr_row_slice": 5,
    "csr_column_index2": 4,
    "csr_hstack": 5,
    "bsr_tocsr": 6,
    "bsr_transpose": 6,
}.items():
    writes_last(_name)(_moving(getattr(tools, _name, plainly), _position))


@replaces(tools, "get_csr_submatrix")
def submatrix(
    m: int, n: int, indptr: Any, indices: Any, data: Any, *bounds: int
) -> tuple[Any, ...]:
    *pattern, places = tools.get_csr_submatrix(m, n, indptr, indices, np.arange(len(data)), *bounds)
    return *pattern, data[places]


@writes_last("csr_sort_indices")
def sort_indices(rows: int, indptr: Any, indices: Any, data: Any) -> None:
    columns, places = indices.copy(), np.arange(len(data))
    tools.csr_sort_indices(rows, indptr, columns, places)
    indices[...], data[...] = columns, data[places]


@writes_last("csr_sum_duplicates")
def sum_duplicates(rows: int, columns: int, indptr: Any, indices: Any, data: Any) -> None:
    keys = expanded(indptr) * columns + indices[: indptr[-1]]
    is_first = np.diff(keys, prepend=-1) != 0
    before = np.concatenate([[0], np.cumsum(is_first)])
    count = int(before[-1])
    if count < len(keys):
        data[:count] = scatter(data[: len(keys)], before[1:] - 1, count)
        indices[:count] = indices[: len(keys)][is_first]
        indptr[...] = before[indptr]


def _add_to_dense(out: np.ndarray, places: np.ndarray, data: np.ndarray) -> None:
    out += scatter(data[: len(places)], places, out.size).reshape(out.shape)


@writes_last("csr_todense")
def csr_todense(rows: int, columns: int, indptr: Any, indices: Any, data: Any, out: Any) -> None:
    _add_to_dense(out, expanded(indptr) * columns + indices[: indptr[-1]], data)


@writes_last("coo_todense", -2)
def coo_todense(
    m: int, n: int, count: int, i: Any, j: Any, data: Any, out: Any, by_column: int
) -> None:
    _add_to_dense(out, np.ravel_multi_index((i, j), (m, n), order="F" if by_column else "C"), data)


@writes_last("coo_todense_nd", -2)
def coo_todense_nd(
    strides: Any, count: int, rank: int, coords: Any, data: Any, out: Any, _: int
) -> None:
    _add_to_dense(out, strides.astype(np.intp) @ coords.reshape(rank, -1), data)


@writes_last("csr_diagonal")
def diagonal(k: int, m: int, n: int, indptr: Any, indices: Any, data: Any, out: Any) -> None:
    rows = expanded(indptr)
    places = np.flatnonzero(indices[: len(rows)] - rows == k)
    out[...] = scatter(data[places], rows[places] - max(-k, 0), len(out))


@writes_last("csr_sample_values")
def sample_values(m: int, n: int, indptr: Any, indices: Any, data: Any, *samples: Any) -> None:
    count, i, j, out = samples
    keys = expanded(indptr) * n + indices[: indptr[-1]]
    order = np.argsort(keys, kind="stable")
    wanted = i.astype(np.intp) % m * n + j % n
    starts, stops = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    owners = np.repeat(np.arange(count), stops - starts)
    out[...] = scatter(data[order[ranges(starts, stops - starts)]], owners, count)


@writes_last("csr_tobsr")
def to_blocks(m: int, n: int, height: int, width: int, *arrays: Any) -> None:
    indptr, indices, data, block_indptr, block_indices, out = arrays
    blocks = block_indptr, block_indices, np.zeros(out.shape)
    tools.csr_tobsr(m, n, height, width, indptr, indices, np.ones(len(data)), *blocks)
    i, j = expanded(indptr), indices[: indptr[-1]]
    block = slots_in(block_indptr, block_indices, n)(i // height, j // width)
    _add_to_dense(out, (block * height + i % height) * width + j % width, data)


def _combining(operation: Function) -> Function:
    def combine(rows: int, columns: int, *arrays: Any) -> None:
        indptr, indices, out = arrays[6:]
        operands = arrays[:3], arrays[3:6]
        ones = [part for p, j, data in operands for part in (p, j, np.ones(len(data)))]
        tools.csr_plus_csr(rows, columns, *ones, indptr, indices, np.empty(len(out)))
        slot, count = slots_in(indptr, indices, columns), int(indptr[-1])
        places = [slot(expanded(p), j[: p[-1]]) for p, j, _ in operands]
        a, b = (
            scatter(data[: len(own)], own, count).astype(out.dtype, copy=False)
            for (_, _, data), own in zip(operands, places, strict=True)
        )
        with np.errstate(all="ignore"):
            values = operation(a, b)
        if operation is np.multiply:
            # Where a factor is absent the product is zero for good, unless the other is infinite.
            in_a, in_b = (np.bincount(own, minlength=count) > 0 for own in places)
            is_kept = (in_a & in_b) | (values != 0)
            values = values[is_kept]
            indices[: len(values)] = indices[:count][is_kept]
            indptr[...] = np.concatenate([[0], np.cumsum(is_kept)])[indptr]
        out[: len(values)] = values
        note_zeros(values)

    return combine


for _name, _operation in {
    "plus": np.add,
    "minus": np.subtract,
    "elmul": np.multiply,
    "eldiv": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
}.items():
    writes_last(f"csr_{_name}_csr")(_combining(_operation))
