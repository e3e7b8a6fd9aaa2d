"""Lays the result of an escape out as typed code expects it, or says how the guess must change."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adcompiler._compiler.infer.boundary.observed import (
    Alternative,
    Array,
    Items,
    Number,
    Observed,
    Plain,
    SameArray,
)
from adcompiler._source.fragments import MISSING
from adcompiler._tape.replay import Given, Owned, Whole
from adcompiler._tape.steps import protect

_LONGEST_TUPLE, _DEEPEST_TUPLE = 16, 4
_CODES = "?bhilqBHILQfdFD"
NUMBERS = frozenset({float, complex, int, bool} | {np.dtype(code).type for code in _CODES})
_EITHER_FLOAT = {Number(float), Number(np.float64)}


def note_arrays(holder: list[Any], key: int, inputs: Sequence[Any]) -> None:
    """Marks the arrays in `holder[key]` that typed code can take, as `Owned` or `Given`.

    It counts references, so nothing else may hold the result meanwhile.
    """
    if type(holder[key]) is tuple and len(holder[key]) <= _LONGEST_TUPLE:
        if any(type(part) in (tuple, np.ndarray) for part in holder[key]):
            holder[key] = list(holder[key])
            for position in range(len(holder[key])):
                if _is_deep(holder[key][position], _DEEPEST_TUPLE):
                    holder[key][position] = Whole(holder[key][position])
                note_arrays(holder[key], position, inputs)
            holder[key] = tuple(holder[key])
    elif type(holder[key]) is np.ndarray:
        for position in range(len(inputs)):
            if inputs[position] is holder[key]:
                holder[key] = Given(position)
                return
        protect(holder[key])  # which drops the tape's references
        if _is_typable(holder[key]) and sys.getrefcount(holder[key]) == _ALONE:
            if _owns_memory([holder[key].base]):
                holder[key] = Owned(holder[key])


def _is_deep(value: Any, levels: int) -> bool:
    """Whether it has more than so many levels of tuples, as a linked list does."""
    is_taken_apart = type(value) is tuple and len(value) <= _LONGEST_TUPLE
    return is_taken_apart and (not levels or any(_is_deep(part, levels - 1) for part in value))


_ALONE = 2  # the holder's reference, and that of `getrefcount`'s argument


def _is_typable(array: np.ndarray) -> bool:
    is_plain = array.dtype.char in _CODES and array.dtype.isnative
    return is_plain and array.ndim > 0 and array.flags.writeable


def _owns_memory(base: list[Any]) -> bool:
    if base[0] is None:
        return True
    is_alone = type(base[0]) is np.ndarray and sys.getrefcount(base[0]) == _ALONE + 1
    return is_alone and base[0].base is None


def _alternative(value: Any) -> Alternative:
    kind = type(value)
    if kind in NUMBERS and (kind is not int or abs(value) < 2**63):
        return Number(kind)
    if kind is Owned:
        return Array(value.array.dtype.str, value.array.shape)
    if kind is Given:
        return SameArray(value.position)
    if kind is tuple and len(value) <= _LONGEST_TUPLE:
        return Items(tuple((_alternative(part),) for part in value))
    return Plain.NONE if value is None else Plain.MISSING if value is MISSING else Plain.OBJECT


def _is_like(known: Alternative, found: Alternative) -> bool:
    match known, found:
        case Array(), Array():
            return (known.dtype, len(known.lengths)) == (found.dtype, len(found.lengths))
        case Items(), Items():
            return len(known.parts) == len(found.parts)
    return known == found


def is_value(result: Any) -> bool:
    """Whether it is made of numbers and arrays, so that an equal one would do as well."""
    if type(result) is tuple:
        return all(map(is_value, result))
    return type(result) in NUMBERS or type(result) in (Owned, Given)


def _holds_arrays(value: Any) -> bool:
    return type(value) in (Owned, Given) or (
        type(value) is tuple and any(map(_holds_arrays, value))
    )


def _place(observed: Observed, value: Any) -> int | None:
    found = _alternative(value)
    for position, known in enumerate(observed):
        if _is_like(known, found):
            return position
    if isinstance(found, Items) and Plain.OBJECT in observed and not _holds_arrays(value):
        return observed.index(Plain.OBJECT)
    return None


def widened(observed: Observed, value: Any) -> Observed:
    if (position := _place(observed, value)) is None:
        found = _alternative(value)
        others = tuple(x for x in observed if not isinstance(x, Items))
        if isinstance(found, Items) and others != observed and not _holds_arrays(value):
            return tuple(dict.fromkeys((*others, Plain.OBJECT)))  # its length varies
        return (*observed, found)
    match known := observed[position]:
        case Array(dtype, lengths):
            pairs = zip(lengths, value.array.shape, strict=True)
            known = Array(dtype, tuple(old if old == new else None for old, new in pairs))
        case Items(parts):
            known = Items(tuple(map(widened, parts, value)))
    return (*observed[:position], known, *observed[position + 1 :])


def mentions_inputs(observed: Observed) -> bool:
    parts = (part for x in observed if isinstance(x, Items) for part in x.parts)
    return any(isinstance(x, SameArray) for x in observed) or any(map(mentions_inputs, parts))


def without_lengths(observed: Observed) -> Observed:
    def free(x: Alternative) -> Alternative:
        if isinstance(x, Items):
            return Items(tuple(map(without_lengths, x.parts)))
        return Array(x.dtype, (None,) * len(x.lengths)) if isinstance(x, Array) else x

    return tuple(map(free, observed))


class Unexpected(Exception):
    """A result is of a type that has not been seen there."""


_BLANK: Any = object()  # in place of the value, for an alternative that is not the one at hand


class Absent(NamedTuple):
    """Stands for an array of such an alternative."""

    dtype: np.dtype
    ndim: int


class Flattened:
    """The outputs of the call, in the order in which `infer/escapes/results.py` lists them."""

    def __init__(self, boxed: dict[int, Any]) -> None:
        self.boxed = boxed
        self.scalars: list[Any] = []
        self.floats: list[Any] = []  # those of them that have cotangents
        self.arrays: list[np.ndarray | Absent] = []

    def add(self, observed: Observed, value: Any) -> None:
        for absent, sign in ((Plain.MISSING, MISSING), (Plain.NONE, None)):
            if absent in observed and len(observed) > 1:
                is_present = value is not sign and value is not _BLANK
                self.scalars.append(is_present)
                rest = tuple(x for x in observed if x is not absent)
                return self.add(rest, value if is_present else _BLANK)
        position = -1 if value is _BLANK else _place(observed, value)
        if position is None:
            raise Unexpected
        if len(observed) == 2 and set(observed) == _EITHER_FLOAT:
            self.scalars.append(type(value) is float)
            return self.add_one(Number(float), value)
        if len(observed) > 1:
            self.scalars.append(max(position, 0))
        for k, alternative in enumerate(observed):
            self.add_one(alternative, value if k == position else _BLANK)

    def add_one(self, alternative: Alternative, value: Any) -> None:
        is_blank = value is _BLANK
        match alternative:
            case Number(kind):
                self.scalars.append(kind(0) if is_blank else value)
                self.floats += self.scalars[-1:] * issubclass(kind, float | complex | np.inexact)
            case Array(dtype, lengths):
                self.scalars += (0,) * len(lengths) if is_blank else value.array.shape
                self.arrays.append(
                    Absent(np.dtype(dtype), len(lengths)) if is_blank else value.array
                )
            case Items(parts):
                for k, part in enumerate(parts):
                    self.add(part, _BLANK if is_blank else value[k])
            case Plain.OBJECT:
                value = value.parts if type(value) is Whole else value
                self.boxed[id(value)] = value
                self.scalars.append(id(value))
