"""Colourings of a sparsity pattern, and the choice of the rows that are left out of them."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from adcompiler._api.compiled import jit
from adcompiler._greedy_colouring import by_saturation, distance_two, star

_MOST_BITS = 62
_FEW_STEPS = 1_000_000  # of the innermost loop: Python is done before the compiler would be


_COMPILED: dict[Any, Any] = {f: jit(f) for f in (distance_two, by_saturation, star)}


def _run(loops: Any, patterns: list[csr_array], *options: int) -> np.ndarray:
    arrays = [a for pattern in patterns for a in (pattern.indptr, pattern.indices)]
    if np.sum(np.diff(patterns[-1].indptr) ** 2.0) <= _FEW_STEPS:
        return loops(*(a.tolist() for a in arrays), *options)  # type: ignore[no-any-return]
    return _COMPILED[loops](*(a.astype(np.int64) for a in arrays), *options)  # type: ignore[no-any-return]


def column_colours(pattern: csr_array) -> np.ndarray:
    """Columns of one colour share no row, so the sum of their entries shows each of them."""
    count = pattern.shape[1]
    if np.diff(pattern.indptr).max(initial=0) == count:  # a full row, whose cost is its square
        return np.arange(count)
    return _run(distance_two, [csr_array(pattern.T), pattern])


def fewest_colours(pattern: csr_array) -> np.ndarray:
    """As `column_colours`, with a second and slower try for a colouring that will be used often."""
    colours = column_colours(pattern)
    if np.diff(pattern.indptr).max() <= (most := int(colours.max())) <= _MOST_BITS:
        transposed = csr_array(pattern.T)
        counts = np.diff(transposed.indptr)
        fullest = np.flatnonzero(counts == counts.max())
        # At the edge of a grid, the first choices would be too free to suit its inside.
        start = int(np.random.default_rng(0).choice(fullest))
        fewer = _run(by_saturation, [transposed, pattern], most, start)
        return fewer if fewer.min() >= 0 else colours
    return colours


def star_colours(pattern: csr_array) -> np.ndarray:
    """For a symmetric pattern. Each entry shows alone in its own row or in its mirror image's."""
    return _run(star, [pattern])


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
