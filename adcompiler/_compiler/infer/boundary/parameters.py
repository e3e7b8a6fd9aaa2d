"""A differentiated argument with many parts, whose gradient comes back in columns."""

import enum
import itertools
import types
from typing import Any

import numpy as np

from adcompiler import _containers

_MANY = 100  # containers and arrays, past which an input for each takes too long to compile
_FLOATS = frozenset({float, np.float64, np.float32})
_CONSTANTS = (int, str, bytes, type(None), np.integer, np.bool_, enum.Enum, type)


def has_many_parts(root: Any) -> bool:
    pending, seen = [root], {id(root)}
    for x in pending:  # which grows
        for member in (_containers.members(x) or {}).values():
            is_new = id(member) not in seen or isinstance(member, tuple)  # each is taken apart
            if is_new and not isinstance(member, (float, np.generic, *_CONSTANTS)):
                seen.add(id(member))
                pending.append(member)
        if len(pending) > _MANY:
            return True
    return False


class Parameters:
    """`roots` has a copy of the argument, in which an object's identity tells each float apart."""

    def __init__(self, root: Any) -> None:
        self.is_ordinary = True  # whether it has no leaf that only the tape differentiates
        self.roots = [_containers.map_values(self._renewed, root)]

    def _renewed(self, leaf: Any) -> Any:
        if type(leaf) in _FLOATS:
            return leaf * 1.0
        if type(leaf) is np.ndarray and leaf.dtype.kind in "biuf":
            return leaf.view()
        self.is_ordinary &= isinstance(leaf, (*_CONSTANTS, types.FunctionType, np.ufunc))
        return leaf

    def gradient(self, *columns: tuple[list[Any], np.ndarray]) -> Any:
        """Given the leaves of each column that the program has read, and its gradient."""
        found: dict[int, Any] = {}
        for leaves, column in columns:
            for leaf, part in zip(leaves, _parts(leaves, column), strict=False):
                found[id(leaf)] = found[id(leaf)] + part if id(leaf) in found else part

        def mirrored(leaf: Any) -> Any:
            if type(leaf) in _FLOATS:
                return type(leaf)(found.get(id(leaf), 0.0))
            if type(leaf) is not np.ndarray or leaf.dtype.kind != "f":
                return None
            return found[id(leaf)].copy() if id(leaf) in found else np.zeros_like(leaf)

        return _containers.map_values(mirrored, self.roots[0])


def _parts(leaves: list[Any], column: np.ndarray) -> Any:
    if type(leaves[0]) is not np.ndarray:
        return column.tolist()
    if column.ndim > 1:
        return column
    stops = itertools.accumulate(x.size for x in leaves)
    pairs = zip(leaves, stops, strict=True)
    return [column[stop - x.size : stop].reshape(x.shape) for x, stop in pairs]
