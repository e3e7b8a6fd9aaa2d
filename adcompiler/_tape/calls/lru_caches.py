"""`functools.lru_cache` on active values. What it held before the call has no gradient."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._doubts import doubt
from adcompiler._stand_ins import hashes_by_identity
from adcompiler._tape.calls import opaque
from adcompiler._tape.calls.reach import SCALARS, reachable
from adcompiler._tape.recording import Tape, is_active, state

CachedFunction: Any = type(functools.cache(len))
_RECENT_STEPS = 32  # among which the arithmetic that made a key is looked for
_MOST_SLOPES = 8


def call_cached(call: Callable[..., Any], cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Uses a cache of the tape's own, in which equal floats with other origins are distinct."""
    lru_caches = state.tapes[-1].lru_caches
    if cached not in lru_caches:
        exposed = list(reachable([cached.__wrapped__, *args, *kwargs.values()]))
        if not any(map(is_active, exposed)):
            return opaque.run_unrecorded(cached, args, kwargs, exposed)

        def compute(_: Any, /, *args: Any, **kwargs: Any) -> Any:
            return call(cached.__wrapped__, *args, **kwargs)

        lru_caches[cached] = functools.lru_cache(**cached.cache_parameters())(compute)
    # An object that hashes by identity hits the cache whatever it holds, as in the plain call.
    keys = (*args, *kwargs.values())
    by_value = [key for key in keys if not hashes_by_identity(type(key))]
    origins = tuple(_origin(x) for x in reachable(by_value) if type(x) in SCALARS and is_active(x))
    origins += tuple(id(key) for key in keys if hashes_by_identity(type(key)))
    result = lru_caches[cached](origins, *args, **kwargs)
    if origins and isinstance(result, list | dict | np.ndarray):
        _expect_alike(cached, (args, *kwargs.items()), result)
    return result


def _expect_alike(cached: Any, key: Any, result: Any) -> None:
    """Python has one result for equal keys, so a change to it would show under each of them."""
    first = state.tapes[-1].first_results.setdefault((cached, key), result)
    if first is not result:
        mine, theirs = ([x for x in reachable([own]) if is_inexact(x)] for own in (first, result))
        if len(mine) != len(theirs) or not all(map(_are_equal, mine, theirs)):
            doubt("a result that lru_cache holds has been changed", "Change a copy of it.")


def _are_equal(first: Any, second: Any) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def _origin(scalar: Any) -> Any:
    """Equal for two active scalars only if they are certain to have the same derivatives.

    A recursion that passes `1 - p` makes a new float at each call, and must still hit the cache.
    """
    tape = state.only  # With one tape, only first derivatives are wanted.
    if tape is None or (slot := tape.slots.get(id(scalar))) is None:
        return id(scalar)
    if slot not in tape.key_slopes:
        recent = {step[0]: step for step in tape.steps[-_RECENT_STEPS:] if type(step) is tuple}
        _slopes(tape, slot, recent)
    return frozenset(tape.key_slopes[slot].items())


def _slopes(tape: Tape, slot: int, recent: dict[int, Any]) -> dict[int, float]:
    """A scalar's derivative, as a sum of multiples of those of earlier slots."""
    if slot not in tape.key_slopes:
        total: dict[int, float] = {}
        if step := recent.get(slot):
            for operand, partial in step[1:3], step[3:5]:
                slopes = {} if operand is None else _slopes(tape, operand, recent)
                for source, slope in slopes.items():
                    total[source] = total.get(source, 0.0) + partial * slope
        is_known = 0 < len(total) <= _MOST_SLOPES and all(map(math.isfinite, total.values()))
        tape.key_slopes[slot] = total if is_known else {slot: 1.0}
    return tape.key_slopes[slot]  # type: ignore[no-any-return]


def clear(cached: Any) -> None:
    cached.cache_clear()
    for tape in state.tapes:
        tape.lru_caches.pop(cached, None)
