"""Finds the classes whose special methods Python may be about to call from compiled code."""

from collections import deque
from typing import Any

import numpy as np

from adcompiler._tape.calls.reach import ATOMS, SCALARS
from adcompiler._tape.language import special_methods
from adcompiler._tape.recording import state

_COLLECTIONS = frozenset({list, tuple, set, frozenset, deque, dict, type({}.values())})
_BUILT_IN = ATOMS | SCALARS | {np.ndarray}
_SHORT = 32  # A longer collection is searched once in a call, since it may be used many times.


def watch_class(kind: type) -> None:
    """Until the call ends, the special methods of this class run on the tape."""
    if state.tapes and kind not in (classes := state.tapes[0].classes):
        classes[kind] = special_methods.watch(kind, call_on_tape)


def call_on_tape(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    from adcompiler._tape.calls.dispatch import call  # which imports this module

    return call(function, *args, **kwargs)


def watched(value: Any) -> Any:
    """Watches the class of a value, or an array class that is about to get an instance."""
    if type(value) not in _BUILT_IN:
        is_array_class = isinstance(value, type) and issubclass(value, np.ndarray)
        watch_class(value if is_array_class else type(value))
    return value


def watch_members(*values: Any) -> None:
    """Also watches what built-in collections hold, which comparing or hashing them reaches."""
    pending, seen = list(values), set[int]()
    while pending and state.tapes:
        value = pending.pop()
        if type(value) not in _COLLECTIONS:
            watched(value)
            continue
        searched = seen if len(value) <= _SHORT else state.tapes[0].searched
        if id(value) not in searched:
            searched.add(id(value))
            if not _BUILT_IN.issuperset(map(type, value)):
                pending += value
