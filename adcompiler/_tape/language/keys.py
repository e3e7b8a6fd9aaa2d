"""The operations that make a key from an active value, or look for one, as `caches` needs them."""

import functools
from collections import OrderedDict
from typing import Any

import numpy as np

from adcompiler._library import registry
from adcompiler._stand_ins import hashes_by_identity, original
from adcompiler._tape import caches
from adcompiler._tape.calls.dispatch import by_rule, direct, handles
from adcompiler._tape.calls.reach import reachable
from adcompiler._tape.calls.watching import watched
from adcompiler._tape.recording import is_active, state


def _reading(method: Any) -> Any:
    @functools.wraps(method)
    def read(table: Any, key: Any, /, *args: Any, **kwargs: Any) -> Any:
        caches.check_lookup(table, key)
        if method.__name__ == "setdefault" and not dict.__contains__(table, key):
            caches.note_store(table, key)
        return method(table, key, *args, **kwargs)

    return read


_method: Any
for _method in (dict.get, dict.pop, dict.setdefault, OrderedDict.pop, OrderedDict.setdefault):
    handles(_method)(_reading(_method))


@handles(hash)
def _hash(value: Any, /) -> int:
    result = hash(watched(value))
    if origins := caches.origins_of(value):
        caches.note_key(result, origins)
    return result


@direct
def table_key(key: Any) -> Any:
    """A key for a table that its reader also fills. There an object or an id may stand for floats.

    In any other table, such as the charges of bodies, what an object leads to is a constant.
    """
    for part in key if type(key) is tuple else (key,):
        if type(part) is int and state.tapes and part in state.tapes[0].ids_asked:
            caches.note_key(part, [state.tapes[0].ids_asked[part]])
        elif original(part) is not part and hashes_by_identity(type(part)):
            caches.note_key(part, [part])
    return key


@direct
def compared_key(first: Any, second: Any) -> Any:
    """One of the two is the key of the last result, which is used again if they are equal."""
    pair = first, second
    origins = [list(filter(is_active, reachable([key]))) for key in pair]
    is_derived = not any(origins) and first is not second and caches.origins_of(first)
    if (any(origins) or is_derived) and _are_equal(first, second):
        if is_derived:
            caches.doubt_cache()
        else:
            caches.check_origins(*origins)
    return second


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(_are_equal, first, second))
    return np.array_equal(first, second)


def _round(function: Any, a: Any, decimals: int = 0, *args: Any, **kwargs: Any) -> Any:
    rule = registry.lookup(function)
    assert rule is not None
    rounded = by_rule(rule, function)(a, decimals, *args, **kwargs)
    caches.note_rounding(a, decimals, rounded)
    return rounded


for _method in (np.round, np.around, np.ndarray.round):
    handles(_method)(functools.partial(_round, _method))
