"""The loops under typed sparse matrices: sorting a pattern, and products with dense arrays."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_known
from adcompiler._library.registry import declare, inert
from adcompiler._library.scipy.sparse.products import expanded, product, ranges, sampled

declare(expanded, typed=expanded)
declare(ranges, typed=ranges)


def compressed(major: Any, minor: Any, count: int, length: int) -> tuple[Any, Any, Any]:
    """`indptr` and `indices` for `count` lines of this `length`, and the place of each entry.

    Entries with the same coordinates share a place, so `indices` may have spare room at its end.
    """
    keys, places = np.unique(major.astype(np.int64) * length + minor, return_inverse=True)
    indptr, indices = np.zeros(count + 1, np.int32), np.zeros(len(major), np.int32)
    indptr[1:] = np.cumsum(np.bincount(keys // max(length, 1), minlength=count))
    indices[: len(keys)] = keys % max(length, 1)
    return indptr, indices, places


def _sorted_by(keys: Any, count: int, order: Any) -> tuple[Any, Any]:
    """A stable counting sort of the positions in `order`, and where each key's run ends."""
    ends, found = np.zeros(count + 1, np.int64), np.empty(len(keys), np.int64)
    for key in keys:
        ends[int(key) + 1] += 1
    for key in range(count):
        ends[key + 1] += ends[key]
    for position in order:
        found[ends[keys[position]]] = position
        ends[keys[position]] += 1
    return found, ends


def _run_compressed(y: Any, major: Any, minor: Any, count: int, length: int) -> Any:
    indptr, indices, places = y
    order, ends = _sorted_by(major, count, _sorted_by(minor, length, range(len(minor)))[0])
    start, size = 0, 0
    for line in range(count):
        last = -1
        for k in range(start, ends[line]):
            index = int(minor[order[k]])
            size += int(index != last)
            indices[size - 1], places[order[k]], last = index, size - 1, index
        indptr[line + 1], start = size, int(ends[line])
    return indptr, indices, places


def _pattern_type(major: Any, minor: Any, count: int, length: int) -> Any:
    size = len(major)
    return np.zeros(count + 1, np.int32), np.zeros(size, np.int32), np.zeros(size, np.int64)


inert(compressed, result=_pattern_type, machine=_run_compressed)


def _each_entry(format: str, first: Any, second: Any) -> Any:
    """The place, the row and the column of each."""
    if format == "coo":
        for k in range(len(first)):
            yield k, first[k], second[k]
    else:
        for line in range(len(first) - 1):
            for k in range(first[line], first[line + 1]):
                yield (k, line, second[k]) if format == "csr" else (k, second[k], line)


def _run_product(
    y: Any, data: Any, x: Any, format: str, first: Any, second: Any, *options: Any
) -> Any:
    if format != "csr" or not _is_column(x):
        for k, i, j in _each_entry(format, first, second):
            y[i] += data[k] * x[j]
        return y
    for i in range(len(y)):
        total = y.dtype.type(0)
        for k in range(first[i], first[i + 1]):
            total += data[k] * x[second[k], 0]
        y[i, 0] = total
    return y


def _is_column(x: Any) -> bool:
    return is_known(x.shape[1]) and x.shape[1] == 1


def _run_sampled(y: Any, left: Any, right: Any, format: str, first: Any, second: Any) -> Any:
    for k, i, j in _each_entry(format, first, second):
        y[k] = np.sum(left[i] * right[j])
    return y


def _product_type(
    data: Any, x: Any, format: str, first: Any, second: Any, rows: int, *options: Any
) -> Any:
    return np.zeros((rows, x.shape[1]), np.result_type(data, x, np.float32))


def _sampled_type(left: Any, right: Any, format: str, first: Any, second: Any) -> Any:
    return np.zeros(len(second), np.result_type(left, right))


declare(product, result=_product_type, machine=_run_product)
declare(sampled, result=_sampled_type, machine=_run_sampled)
