"""`functools.lru_cache` on active values. What it held before the call has no gradient."""

import functools
from collections.abc import Callable
from typing import Any

from adcompiler._stand_ins import hashes_by_identity
from adcompiler._tape.calls import opaque
from adcompiler._tape.calls.reach import SCALARS, reachable
from adcompiler._tape.recording import is_active, state

CachedFunction: Any = type(functools.cache(len))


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
    origins = tuple(id(x) for x in reachable(by_value) if type(x) in SCALARS and is_active(x))
    origins += tuple(id(key) for key in keys if hashes_by_identity(type(key)))
    return lru_caches[cached](origins, *args, **kwargs)


def clear(cached: Any) -> None:
    cached.cache_clear()
    for tape in state.tapes:
        tape.lru_caches.pop(cached, None)
