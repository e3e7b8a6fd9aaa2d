"""Turns the caller's long lists and linked objects into arrays. Guards do this at each call.

A *population* is a list of the values that one place can hold, such as the `left` of each node of
a tree. Typed code knows a value by its position in its population.
"""

import enum
import itertools
import types
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

ABSENT = NotImplemented  # as the value of an attribute that an object lacks
_LEAVES = frozenset(
    {float, int, bool, complex, str, np.ndarray, np.float64, np.int64, type(None), type(ABSENT)}
)
# Typed code needs each of these for itself, and not just its type.
NAMED = (str, enum.Enum, type, types.FunctionType, types.BuiltinFunctionType, np.ufunc)
_NOT_NODES = (*NAMED, np.generic, types.ModuleType)


def _slot(cls: type, name: str) -> Any:
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return member if type(member) is types.MemberDescriptorType else None


def _order(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def own_values(objects: Sequence[Any], name: str) -> list[Any]:
    """An attribute of objects of one class, if they hold it themselves."""
    if slot := _slot(type(objects[0]), name):
        return [_in_slot(slot, x) for x in objects]
    if not type(objects[0]).__dictoffset__:
        return [ABSENT] * len(objects)
    return [x.__dict__.get(name, ABSENT) for x in objects]


def _in_slot(slot: Any, x: Any) -> Any:
    try:
        return slot.__get__(x)
    except AttributeError:
        return ABSENT


class Graph:
    """The objects that a root leads to, through containers and the attributes named in `links`.

    `tables` has a population for each class, in which an object is once, however it is reached.
    """

    def __init__(self, root: Any, links: tuple[str, ...]) -> None:
        self.seen: set[int] = set()
        found: dict[type, list[Any]] = {}
        slots: dict[type, list[Any]] = {}
        pending, seen = [root], self.seen
        for x in pending:  # which grows
            if (cls := type(x)) in _LEAVES or id(x) in seen:
                continue
            seen.add(id(x))
            if cls not in found:
                if cls is list or cls is dict or isinstance(x, tuple):
                    pending += x.values() if cls is dict else x
                    continue
                if isinstance(x, _NOT_NODES):
                    continue
                found[cls] = []
                slots[cls] = [slot for name in links if (slot := _slot(cls, name))]
            found[cls].append(x)
            if links and cls.__dictoffset__:
                pending += map(x.__dict__.get, links)
            for slot in slots[cls]:
                pending.append(_in_slot(slot, x))
        self.tables = [found[cls] for cls in sorted(found, key=_order)]

    def lacks(self, *objects: Any) -> bool:
        return self.seen.isdisjoint(map(id, objects))


def is_apart(table: list[Any], others: list[Any], reached: list[Collection[int]]) -> bool:
    """Whether none of the objects is one of the others, or has its id in one of the collections."""
    ids = set(map(id, table))
    return ids.isdisjoint(map(id, others)) and all(map(ids.isdisjoint, reached))


def has_links(population: Sequence[Any]) -> bool:
    return not _LEAVES.issuperset(map(type, population))


def _variety(x: Any) -> Any:
    if isinstance(x, NAMED):
        return type(x), x if type(x) is str else id(x)
    if type(x) is np.ndarray:
        return np.ndarray, x.dtype.str, x.ndim
    return (dict, *x) if type(x) is dict else type(x)


def _variety_order(x: Any) -> tuple[Any, ...]:
    if isinstance(x, NAMED) and not isinstance(x, str):
        return *_order(type(x)), getattr(x, "__name__", None) or getattr(x, "_name_", "")
    return *_order(type(x)), str(_variety(x))


class Partition:
    """A population in `groups`, each of which has one type in typed code."""

    def __init__(self, population: list[Any]) -> None:
        self.population, self.groups = population, [population]
        kinds = set(map(type, population))
        if len(kinds) == 1 and _are_alike(population):
            return
        if kinds == {str}:
            self.varieties = population
        else:
            is_fine = any(issubclass(cls, (*NAMED, dict, np.ndarray)) for cls in kinds)
            self.varieties = list(map(_variety if is_fine else type, population))
        samples = dict(zip(self.varieties, population, strict=True))
        self.order = sorted(samples, key=lambda variety: _variety_order(samples[variety]))
        self.groups = self._split()

    def _split(self) -> list[list[Any]]:
        groups: dict[Any, list[Any]] = {variety: [] for variety in self.order}
        for variety, x in zip(self.varieties, self.population, strict=True):
            groups[variety].append(x)
        return list(groups.values())

    def numbers(self) -> list[int]:
        """Of each value's group."""
        numbers = dict(zip(self.order, itertools.count()))
        return list(map(numbers.__getitem__, self.varieties))

    def places(self) -> list[int]:
        """Of each value in its group."""
        counters = {variety: itertools.count() for variety in self.order}
        return list(map(next, map(counters.__getitem__, self.varieties)))


def _are_alike(values: list[Any]) -> bool:
    """A quick test, for values of one type."""
    if type(values[0]) is np.ndarray:
        return len(set(map(attrgetter("dtype", "ndim"), values))) == 1
    if type(values[0]) is dict:
        return len(set(map(tuple, values))) == 1
    return not isinstance(values[0], NAMED)


def column(values: Sequence[Any], least: int) -> np.ndarray:
    """With at least so many rows, since a shorter array has its length compiled in."""
    if len(values) < least:
        values = [*values, *[values[0]] * (least - len(values))]
    if type(values[0]) is np.ndarray:
        return np.array(values)
    return np.fromiter(values, type(values[0]), len(values))


def fits_64_bits(integers: list[int]) -> bool:
    return min(integers) >= -(2**63) and max(integers) < 2**63


def rows_in(table: list[Any], objects: list[Any]) -> list[int]:
    rows = dict(zip(map(id, table), itertools.count()))
    return list(map(rows.__getitem__, map(id, objects)))


def at_key(containers: list[Any], key: Any) -> list[Any]:
    return [x[key] for x in containers]


def joined(sequences: Any) -> list[Any]:
    return list(itertools.chain.from_iterable(sequences))


def common_length(sequences: list[Any], most: int) -> int:
    """The length that they all have, or -1 if there is none up to `most`."""
    lengths = set(map(len, sequences))
    return lengths.pop() if len(lengths) == 1 and max(lengths) <= most else -1


def starts(sequences: list[Any]) -> list[int]:
    """Where each begins once they are joined, and where the last ends."""
    return [0, *itertools.accumulate(map(len, sequences))]


def uneven_axes(arrays: list[np.ndarray]) -> tuple[int, ...]:
    shapes = {x.shape for x in arrays}
    lengths = [set(along) for along in zip(*shapes, strict=True)]
    return tuple(axis for axis, along in enumerate(lengths) if len(along) > 1)


def lengths_along(arrays: list[np.ndarray], axis: int) -> list[int]:
    return [x.shape[axis] for x in arrays]


def flattened(arrays: list[np.ndarray], least: int) -> np.ndarray:
    return np.concatenate([*arrays, np.zeros(least, arrays[0].dtype)], axis=None)


def flat_starts(arrays: list[np.ndarray]) -> list[int]:
    return [0, *itertools.accumulate(x.size for x in arrays)]


def are_dense(arrays: list[np.ndarray]) -> bool:
    """Otherwise a copy would hide how they are laid out, or that they are empty."""
    return all(x.size and (x.ndim == 1 or x.flags.c_contiguous) for x in arrays)


def holds_complex(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(holds_complex, x))
    return isinstance(x, complex | np.generic | np.ndarray) and np.iscomplexobj(x)
