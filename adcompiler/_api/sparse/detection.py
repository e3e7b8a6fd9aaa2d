"""Finds a sparsity pattern from probes, each of which tells what depends on a set of columns.

The columns are cut into blocks, and each row keeps the blocks on which it may depend. At each
level the blocks are cut in four and dealt at random into a few groups, with one probe for each
group. A block goes from a row that its group does not reach. So no true entry is ever lost, and
the number of probes grows as the logarithm of the size. A last round, with groups from a
colouring, removes the false entries that luck has spared.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from adcompiler._api.linear import LinearMap
from adcompiler._api.sparse.colouring import (
    column_colours,
    densest_rows,
    from_counts,
    only_rows,
)

Probe = Callable[[np.ndarray], np.ndarray]
_PARTS = 4
_SHORT_ROW = 12  # such rows cost less to probe than the other mode costs to compile
_WORD = 32
_ROUNDS = 2  # of random groups at each level
_GROUPS_PER_ENTRY = 2  # of the fullest row


def pattern_of(linear: LinearMap) -> csr_array:
    height, width = linear.shape
    if not height or not width:
        return csr_array((height, width), dtype=bool)
    if not linear.goes_forward:
        return csr_array(_found(linear.reaching, np.ones(width, bool), height, False)[0].T)
    pattern, dense = _found(linear.reached, np.ones(height, bool), width, True)
    if dense.any():
        rows = np.flatnonzero(dense)

        def reaching(mask: np.ndarray) -> np.ndarray:
            whole = np.zeros(height, bool)
            whole[rows] = mask
            return linear.reaching(whole)

        rest = _found(reaching, np.ones(width, bool), len(rows), False)[0].tocoo()
        pattern = pattern + csr_array((rest.data, (rows[rest.col], rest.row)), shape=linear.shape)
    return pattern


def _found(
    probe: Probe, wanted: np.ndarray, width: int, skips_dense: bool
) -> tuple[csr_array, np.ndarray]:
    """The pattern of the `wanted` rows, and the mask of those that were left out as dense."""
    rng, dense = np.random.default_rng(0), np.zeros(len(wanted), bool)
    size = 1  # of a block
    while size * _PARTS < width:
        size *= _PARTS
    pattern = from_counts(wanted, np.zeros(np.count_nonzero(wanted), int), 1)
    while size:
        blocks = -(-width // size)
        most = _GROUPS_PER_ENTRY * int(np.diff(pattern.indptr).max())
        pattern = _cut(pattern, blocks)
        is_exact = blocks <= max(_ROUNDS * most, _PARTS)
        for _ in range(1 if is_exact else _ROUNDS):
            groups = np.arange(blocks) if is_exact else rng.permutation(blocks) % max(most, 1)
            pattern = _confirmed(probe, pattern, groups, size, width)
        if skips_dense and (is_long := np.diff(pattern.indptr) > _SHORT_ROW).any():
            found = is_long & densest_rows(pattern, _GROUPS_PER_ENTRY)
            pattern, dense = only_rows(pattern, ~found), dense | found
        size //= _PARTS
    if not is_exact:
        pattern = _confirmed(probe, pattern, column_colours(pattern), 1, width)
    return pattern, dense


def _cut(pattern: csr_array, blocks: int) -> csr_array:
    """With each entry replaced by its parts. The last block may have fewer than the others."""
    parts = (pattern.indices[:, None] * _PARTS + np.arange(_PARTS, dtype=np.int32)).ravel()
    whole = from_counts(np.diff(pattern.indptr) * _PARTS, parts, pattern.shape[1] * _PARTS)
    whole.resize((whole.shape[0], blocks))
    return whole


def _confirmed(
    probe: Probe, pattern: csr_array, groups: np.ndarray, size: int, width: int
) -> csr_array:
    """Without the entries whose row is not reached from their block's group."""
    if not pattern.nnz:
        return pattern
    of_column = np.repeat(groups.astype(np.int32), size)[:width]
    # Each row has a bit for each group, and takes them a word at a time.
    counts, kept = np.diff(pattern.indptr), np.zeros(pattern.nnz, bool)
    count = int(groups.max()) + 1
    for first in range(0, count, _WORD):
        hits = np.zeros(len(counts), np.uint32)
        for group in range(first, min(first + _WORD, count)):
            hits |= probe(of_column == group) * np.uint32(1 << (group - first))
        bits = np.where((groups - first) // _WORD == 0, 1 << groups % _WORD, 0).astype(np.uint32)
        kept |= np.repeat(hits, counts) & bits.take(pattern.indices) != 0
    pattern.data = kept
    pattern.eliminate_zeros()
    return pattern
