"""Greedy colourings of a sparsity pattern. Their loops are compiled by `jit`."""

import numpy as np
from scipy.sparse import csr_array

from adcompiler._api.compiled import jit

_FEW_ENTRIES = 2000  # for which Python is done before the compiler would be


def _distance_two(
    starts: np.ndarray, rows: np.ndarray, row_starts: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    count = len(starts) - 1
    colours = np.full(count, count)  # which stands for none yet
    barred = np.full(count + 1, -1)  # for each colour, the last column that may not have it
    for j in range(count):
        for p in range(starts[j], starts[j + 1]):
            for q in range(row_starts[rows[p]], row_starts[rows[p] + 1]):
                barred[colours[columns[q]]] = j
        colour = 0
        while barred[colour] == j:
            colour += 1
        colours[j] = colour
    return colours


def _star(starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    count = len(starts) - 1
    colours = np.full(count, count)
    barred = np.full(count + 1, -1)
    for v in range(count):
        for p in range(starts[v], starts[v + 1]):
            between = colours[neighbours[p]]
            barred[between] = v
            for q in range(starts[neighbours[p]], starts[neighbours[p] + 1]):
                # Two vertices may share a colour only if the one between them has a lower one.
                if colours[neighbours[q]] < between:
                    barred[colours[neighbours[q]]] = v
        colour = 0
        while barred[colour] == v:
            colour += 1
        colours[v] = colour
    return colours


_COMPILED = {loops: jit(loops) for loops in (_distance_two, _star)}


def _run(loops: object, *patterns: csr_array) -> np.ndarray:
    arrays = [a.astype(np.int64) for pattern in patterns for a in (pattern.indptr, pattern.indices)]
    compiled = _COMPILED[loops]  # type: ignore[index]
    return (compiled if patterns[0].nnz > _FEW_ENTRIES else compiled.function)(*arrays)  # type: ignore[no-any-return]


def column_colours(pattern: csr_array) -> np.ndarray:
    """Columns of one colour share no row, so the sum of their entries shows each of them."""
    count = pattern.shape[1]
    if np.diff(pattern.indptr).max(initial=0) == count:  # a full row, whose cost is its square
        return np.arange(count)
    return _run(_distance_two, csr_array(pattern.T), pattern)


def star_colours(pattern: csr_array) -> np.ndarray:
    """For a symmetric pattern. Each entry shows alone in its own row or in its mirror image's."""
    return _run(_star, pattern)


def densest_rows(pattern: csr_array, weight: float = 1) -> np.ndarray:
    """The mask of the rows that are best found one by one, in the other mode.

    The rest need at least as many colours as the fullest of them has entries, each at `weight`.
    """
    counts = np.diff(pattern.indptr)
    longer = len(counts) - np.cumsum(np.bincount(counts, minlength=1))  # than each count
    costs = longer + weight * np.arange(len(longer))
    return counts > np.flatnonzero(costs == costs.min())[-1]  # type: ignore[no-any-return]


def only_rows(pattern: csr_array, mask: np.ndarray) -> csr_array:
    """The same shape, with the other rows empty."""
    counts = np.diff(pattern.indptr)
    indices = pattern.indices[np.repeat(mask, counts)]
    return from_counts(counts * mask, indices, pattern.shape[1])


def from_counts(counts: np.ndarray, indices: np.ndarray, width: int) -> csr_array:
    """From the number of entries in each row, and their columns in order."""
    starts = np.concatenate([[0], np.cumsum(counts)])
    kind = np.int32 if max(len(indices), width) < 2**31 else np.int64
    parts = np.ones(len(indices), bool), indices.astype(kind, copy=False), starts.astype(kind)
    return csr_array(parts, shape=(len(counts), width))


def rows_of(pattern: csr_array) -> np.ndarray:
    """The row of each entry."""
    return np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
