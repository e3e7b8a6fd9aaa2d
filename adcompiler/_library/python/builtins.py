"""Python's built-in functions and standard library."""

import bisect
import collections
import dataclasses
import functools
import heapq
import itertools
import math
import operator
import sys
import time
import types
import typing
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler._doubts import doubt
from adcompiler._library.registry import (
    composite,
    converts,
    inert,
    moves,
    primitive,
    special_case,
    structural,
)

_NOTHING = object()
_FIRST, _SECOND, _REST, _ALL = slice(1), slice(1, 2), slice(1, None), slice(None)

inert(len, range, slice, int, bool, round, print, id, hash, type, callable, isinstance, issubclass)
inert(sys.getsizeof, sys.getrefcount, object, ord, chr)
inert(math.ulp, time.time, time.perf_counter, time.monotonic)
inert(math.floor, math.ceil, math.trunc, math.isnan, math.isinf, math.isfinite)
inert(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne, operator.is_)
inert(operator.is_not, operator.not_, operator.truth, operator.index)
inert(operator.floordiv, bisect.bisect_left, bisect.bisect_right, dataclasses.fields)
inert(dataclasses.is_dataclass)
inert(math.perm, folds=True)
converts(float, complex)

moves(list, tuple, set, frozenset, enumerate, collections.deque, iterables=_FIRST)
moves(itertools.tee, iterables=_FIRST)
moves(itertools.combinations_with_replacement, iterables=_FIRST)
moves(collections._count_elements, iterables=_SECOND)  # type: ignore[attr-defined]
moves(itertools.compress, iterables=_FIRST)
moves(zip, iterables=_ALL)
moves(dict.fromkeys, iterables=_FIRST)
moves(collections.OrderedDict.fromkeys, collections.defaultdict.fromkeys, iterables=_FIRST)
for _set in (set, frozenset):
    moves(_set.union, _set.intersection, _set.symmetric_difference, iterables=_REST)
moves(set.update, set.intersection_update, set.symmetric_difference_update, iterables=_REST)
moves(list.extend, list.__iadd__, list.__init__, set.__init__, str.join, iterables=_SECOND)
moves(tuple.__new__, frozenset.__new__, collections.deque.__init__, iterables=_SECOND)
moves(collections.deque.extend, collections.deque.extendleft, iterables=_SECOND)
moves(map, iterables=_REST, callbacks=(0,))
moves(itertools.filterfalse, iterables=_SECOND, callbacks=(0,))
moves(itertools.takewhile, itertools.dropwhile, iterables=_SECOND, callbacks=(0,))
moves(sorted, iterables=_FIRST, callbacks=(1, "key"))
moves(list.sort, bisect.insort_left, bisect.insort_right, callbacks=("key",))
moves(*[f for name, f in vars(heapq).items() if name.lstrip("_").startswith("heap")])
moves(weakref.ref, weakref.proxy, type(functools.cache(len)))
moves(functools.cmp_to_key, callbacks=(0, "mycmp"))
moves(functools.partial, itertools.repeat, types.SimpleNamespace, types.MappingProxyType)
moves(types.MethodType, property, staticmethod, classmethod, typing.cast, delattr)
moves(dict, collections.OrderedDict, iterables=_FIRST, takes_pairs=True)
moves(dict.update, dict.__init__, collections.defaultdict, iterables=_SECOND, takes_pairs=True)
for _method in (collections.OrderedDict.update, collections.OrderedDict.__init__, dict.__ior__):
    moves(_method, iterables=_SECOND, takes_pairs=True)
moves(collections.defaultdict.__init__, iterables=slice(2, 3), takes_pairs=True)
moves(operator.concat, operator.delitem, functools.update_wrapper)
if hasattr(itertools, "batched"):
    moves(itertools.batched, iterables=_FIRST)


@structural(sum)
def sum_(values: Any, /, start: Any = 0) -> Any:
    for value in values:
        start = start + value
    return start


@structural(math.prod)
def prod(values: Any, /, *, start: Any = 1) -> Any:
    for value in values:
        start = start * value
    return start


def _compensated_sum(values: Any, /) -> float:
    total = lost = 0.0
    for value in values:
        term = float(value)
        rounded = total + term
        share = rounded - total
        lost += (total - (rounded - share)) + (term - share)
        total = rounded
    if not math.isfinite(total):
        raise OverflowError
    return total + lost


@structural(math.fsum, typed=_compensated_sum)
def fsum(values: Any, /) -> float:
    return float(exact_sum(np.array([float(value) for value in values])))


def exact_sum(values: np.ndarray) -> float:
    return math.fsum(values)


primitive(exact_sum, lambda g, y, values: g, needs_values=False)


@structural(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = _NOTHING if initial is None else initial
    if initial is not None:
        yield total
    for value in iterable:
        total = value if total is _NOTHING else (func or operator.add)(total, value)
        yield total


@structural(itertools.starmap)
def starmap(function: Any, rows: Any, /) -> Iterator[Any]:
    return (function(*row) for row in rows)


@structural(itertools.chain.from_iterable)
def from_iterable(rows: Any, /) -> Iterator[Any]:
    return (value for row in rows for value in row)


@structural(operator.call)
def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


@composite(itertools.count)
def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@special_case(math.log, when=lambda *args: len(args) == 2)
def log_to_base(x: Any, base: Any, /) -> float:
    return math.log(x) / math.log(base)


@special_case(complex, when=lambda *args, **kwargs: len(args) != 1 or bool(kwargs))
def complex_from_parts(real: Any = 0.0, imag: Any = 0.0) -> complex:
    return join_parts(real, imag)


def join_parts(real: Any, imag: Any) -> complex:
    """Unlike `real + 1j * imag`, this keeps the signs of zeros, and infinities."""
    return complex(real, imag)


primitive(
    join_parts,
    lambda g, y, real, imag: g,
    lambda g, y, real, imag: -1j * g if np.iscomplexobj(imag) else np.imag(g),
    needs_values=False,
)
primitive(math.nextafter, lambda g, y, x, towards, steps=None: g, None, needs_values=False)


@composite(math.hypot)
def hypot(*coordinates: Any) -> float:
    length = abs(float(coordinates[0])) if coordinates else 0.0
    for coordinate in coordinates[1:]:
        length = float(np.hypot(length, float(coordinate)))
    return length


@composite(math.dist)
def dist(p: Any, q: Any, /) -> float:
    return math.hypot(*[a - b for a, b in zip(p, q, strict=True)])


@composite(math.modf)
def modf(x: Any, /) -> tuple[float, float]:
    return math.fmod(x, 1.0), float(np.trunc(x))


@composite(math.ldexp)
def ldexp(x: Any, i: int, /) -> float:
    return float(x) * 2.0 ** (i // 2) * 2.0 ** (i - i // 2)


@composite(math.frexp)
def frexp(x: Any, /) -> tuple[float, int]:
    mantissa, exponent = np.frexp(float(x))
    return float(mantissa), int(exponent)


inert(doubt)
