"""Which products with a Jacobian give all the entries of its pattern, and where each one lands."""

import copy
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from adcompiler._api.linear import LinearMap
from adcompiler._api.sparse.colouring import (
    densest_rows,
    fewest_colours,
    from_counts,
    only_rows,
    rows_of,
    star_colours,
)

MOST_DIRECTIONS = 16  # in one pass
_DIRECTION_COST = 0.25  # of one more in a forward pass, over that of a whole reverse pass
_NONE = np.zeros(0, int)


@dataclass(eq=False)
class Plan:
    """The forward products, and then the reverse ones, are laid end to end in one vector."""

    pattern: csr_array
    columns: np.ndarray  # the colour of each, or empty if no product is forward
    rows: np.ndarray  # likewise for reverse products; -1 for a row that is in none
    places: np.ndarray  # of each entry, in that vector

    @functools.cached_property
    def forward_count(self) -> int:
        return int(self.columns.max(initial=-1)) + 1

    @functools.cached_property
    def reverse_count(self) -> int:
        return int(self.rows.max(initial=-1)) + 1

    @functools.cached_property
    def spot_check(self) -> np.ndarray:
        """A vector whose product with the Jacobian shows an entry that the pattern lacks."""
        rng, size = np.random.default_rng(0), self.pattern.shape[bool(self.forward_count)]
        return (rng.uniform(1, 2, size) * rng.choice([-1, 1], size)).astype(np.float32)

    def directions(self, is_checked: bool, first: int, stop: int) -> np.ndarray:
        """That of each colour, then the spot check, and then zeros."""
        found = (self.columns == np.arange(first, stop)[:, None]).astype(np.float32)
        if is_checked and first <= self.forward_count < stop:
            found[self.forward_count - first] = self.spot_check
        return found

    def evaluate(self, linear: LinearMap, is_checked: bool) -> tuple[csr_array, bool]:
        """The matrix, and whether it has passed the check, if there is one."""
        parts, check = [], None
        if self.forward_count:
            count = self.forward_count + is_checked
            step = min(count, MOST_DIRECTIONS)
            starts = range(0, count, step)
            images = [linear.forward(self.directions(is_checked, k, k + step)) for k in starts]
            whole = images[0] if len(images) == 1 else np.vstack(images)
            parts.append(whole[: self.forward_count])
            check = whole[self.forward_count] if is_checked else None
        elif is_checked and all(linear.shape):
            check = linear.reverse(self.spot_check[None])[0]
        parts += [linear.reverse((self.rows == k)[None]) for k in range(self.reverse_count)]
        products = parts[0] if len(parts) == 1 else np.concatenate(parts or [[]], axis=None)  # type: ignore[list-item]
        matrix = self.matrix(products.take(self.places, mode="clip"), linear.dtype)
        return matrix, check is None or self.agrees(matrix, check)

    def matrix(self, data: np.ndarray, dtype: Any) -> csr_array:
        """The pattern is known to be in order, so SciPy's constructor need not look at it."""
        made, pattern = csr_array.__new__(csr_array), self.pattern
        vars(made).update(vars(pattern))
        made.data = data.astype(dtype, copy=False)
        made.indices, made.indptr = pattern.indices.copy(), pattern.indptr.copy()
        return made

    def agrees(self, matrix: csr_array, product: np.ndarray) -> bool:
        """Whether `product` is that of the matrix with the spot check, up to rounding."""
        oriented = matrix if self.forward_count else matrix.T
        sizes, eps = copy.copy(oriented), max(np.finfo(x.dtype).eps for x in (matrix, product))
        sizes.data = np.abs(sizes.data)
        with np.errstate(all="ignore"):
            error = np.abs(oriented @ self.spot_check - product)
            return bool(np.all(error <= eps**0.75 * (sizes @ np.ones(sizes.shape[1]))))


def _in_order(pattern: csr_array) -> csr_array:
    """Sorted, and with the narrowest indices, which every result has to copy."""
    pattern.sum_duplicates()
    narrow = from_counts(np.diff(pattern.indptr), pattern.indices, pattern.shape[1])
    narrow.has_canonical_format = True
    return narrow


def jacobian_plan(pattern: csr_array, goes_forward: bool) -> Plan:
    """Dense rows come from reverse mode, and the others from forward mode."""
    pattern = _in_order(pattern)
    height, width = pattern.shape
    backward = densest_rows(pattern, _DIRECTION_COST) if goes_forward else np.ones(height, bool)
    counts = np.diff(pattern.indptr)
    if goes_forward and np.bincount(pattern.indices, minlength=1).max() * 2 < min(
        counts.max(initial=0), np.count_nonzero(backward) + counts[~backward].max(initial=0)
    ):
        backward[:] = True  # every column is short, though many rows are long
    ahead, behind = only_rows(pattern, ~backward), only_rows(pattern, backward)
    columns = fewest_colours(ahead) if ahead.nnz else _NONE
    rows = np.where(backward, fewest_colours(csr_array(behind.T)), -1) if behind.nnz else _NONE
    i, j = rows_of(pattern), pattern.indices
    places, is_behind = np.empty(pattern.nnz, np.intp), backward[i]
    places[~is_behind] = columns[j[~is_behind]] * height + i[~is_behind]
    first = (columns.max(initial=-1) + 1) * height
    places[is_behind] = first + rows[i[is_behind]] * width + j[is_behind]
    return Plan(pattern, columns, rows, places)


def hessian_plan(pattern: csr_array) -> Plan:
    """An entry is read from its own row or its mirror image's. A dense column is coloured alone."""
    pattern = _in_order(csr_array(pattern + pattern.T))
    if not pattern.nnz:
        return Plan(pattern, _NONE, _NONE, _NONE)
    size, dense = pattern.shape[0], densest_rows(pattern)
    rest = only_rows(csr_array(only_rows(pattern, ~dense).T), ~dense)
    colours = star_colours(rest)
    colours[dense] = colours[~dense].max(initial=-1) + 1 + np.arange(np.count_nonzero(dense))
    i, j = rows_of(pattern), pattern.indices
    own, mirrored = colours[j] * size + i, colours[i] * size + j
    is_alone = np.bincount(own)[own] == 1
    return Plan(pattern, colours, _NONE, np.where(is_alone, own, mirrored))
