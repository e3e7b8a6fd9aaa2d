"""Results that the user's code looks up in a dict, under a key that comes from an active value.

The result has the derivative of whatever it was computed from, which is the key that it was stored
under. That is right only if the two keys, besides being equal, have the same derivative. A key from
before the call has none, so its result is doubted at once. With two active keys it is doubted
if their difference moves with the arguments.
"""

import re
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._doubts import doubt
from adcompiler._source.frames import locations, user_frame
from adcompiler._stand_ins import hashes_by_identity
from adcompiler._tape.calls.reach import ATOMS, SCALARS, reachable
from adcompiler._tape.calls.watching import call_on_tape, watch_members
from adcompiler._tape.doubts_if_moving import DoubtIfMoving, doubt_if_moving
from adcompiler._tape.recording import is_active, state

_REASON = "a stored result is found by a value that is differentiated, and may lack its derivative"
_ADVICE = "Call the function behind the cache, or use functools.lru_cache."
_FEWEST_DECIMALS = 4  # A coarser rounding picks a row of a table, and is meant to be a step.
_TOLERANCE_SCALE = 1e-3  # Many equal keys may each have slopes that differ by rounding.
_LONGEST_KEY = 1024
NUMBER = re.compile(r"\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+", re.IGNORECASE)  # a float in a text


def note_key(key: Any, origins: list[Any] | None = None) -> None:
    """`key` has no derivative, but was made from active values, as a hash or a text is."""
    if state.tapes:
        state.tapes[0].derived_keys[type(key) is int, key] = origins


def note_text(text: str) -> None:
    """A key may be the whole text, or be put together from texts that hold its numbers."""
    for key in (text, *NUMBER.findall(text)):
        note_key(key)


def note_digest(args: Sequence[Any], result: Any) -> None:
    """Follows the text of an active value into one of `hashlib`'s objects, and out again."""
    if state.tapes and state.tapes[0].derived_keys:
        hashers = [x for x in (result, *args) if hasattr(type(x), "hexdigest")]
        texts = [x.decode("latin-1") for x in args if hashers and type(x) is bytes]
        if origins_of((*hashers, *texts)):
            for hasher in hashers:
                note_key(hasher, [hasher])
            if type(result) in (str, bytes):
                note_key(result)


def note_rounding(value: Any, decimals: Any, rounded: Any) -> None:
    if decimals is not None and decimals >= _FEWEST_DECIMALS and is_active(value):
        if not isinstance(rounded, np.ndarray):
            note_key(rounded, [value])
        elif rounded.size <= _LONGEST_KEY:
            for element in rounded.ravel().tolist():
                note_key(element)


def _origins_among(key: Any, derived: dict[Any, Any]) -> list[Any]:
    """The active values in a key or behind it. A part whose origins are lost stands for them."""
    kind = type(key)
    if isinstance(key, tuple | frozenset):
        return [origin for part in key for origin in _origins_among(part, derived)]
    if kind in SCALARS and is_active(key):
        return [key]
    if kind in SCALARS or kind in (int, str, bytes):
        if (kind is int, key) in derived:
            return derived[kind is int, key] or [key]
        has_numbers = kind is str and any((False, x) in derived for x in NUMBER.findall(key))
        return [key] if has_numbers else []
    if kind is weakref.ref:
        return _origins_among(key(), derived)
    if kind in ATOMS or kind.__hash__ is None:
        return []
    if hashes_by_identity(kind):
        return derived.get((False, key), [])
    return list(filter(is_active, reachable([key])))


def origins_of(key: Any) -> list[Any]:
    if not state.tapes:
        return []
    derived = state.tapes[0].derived_keys
    return _origins_among(key, derived) if derived or type(key) not in ATOMS else []


def note_store(table: dict[Any, Any], key: Any) -> None:
    """A dict keeps its first key when it is given an equal one, so the latest is kept here."""
    if type(key) not in ATOMS:
        watch_members(key)
    if origins := origins_of(key):
        state.tapes[0].stored_keys[id(table), key] = origins, table


def check_lookup(table: dict[Any, Any], key: Any) -> None:
    """To be called before a result is read from a dict, whether or not the key is in it."""
    if type(key) not in ATOMS:
        watch_members(key)
    elif not (tapes := state.tapes) or not tapes[0].derived_keys:
        return
    if not (origins := origins_of(key)) or type(dict.get(table, key)) in ATOMS:
        return
    if noted := state.tapes[0].stored_keys.get((id(table), key)):
        stored = noted[0]
    else:
        stored = _origins_among(_StoredKey(key).find_in(table), {})
    check_origins(origins, stored)


def check_origins(origins: list[Any], stored: list[Any]) -> None:
    """A result is wanted for a key with these origins, and was stored under an equal key."""
    if len(stored) != len(origins):
        return doubt_cache()
    for wanted, found in zip(origins, stored, strict=True):
        if wanted is not found:
            _expect_same_derivative(wanted, found)


def doubt_cache() -> None:
    doubt(_REASON, _ADVICE)


class _StoredKey:
    """Equals a key, and sees the dict's own key when the dict compares the two."""

    __array_ufunc__ = None  # so that a NumPy scalar leaves the comparison to this class

    def __init__(self, key: Any) -> None:
        self.key, self.found = key, None

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: Any) -> bool:
        if is_equal := other is self.key or bool(other == self.key):
            self.found = other
        return is_equal

    def find_in(self, table: dict[Any, Any]) -> Any:
        if isinstance(self.key, float | complex | np.generic | tuple | int | str) or (
            hashes_by_identity(type(self.key))
        ):
            dict.__contains__(table, self)
        else:  # The user's `__eq__` may expect an instance of its own class.
            any(self == other for other in dict.keys(table) if type(other) is type(self.key))
        return self.found


def _expect_same_derivative(first: Any, second: Any) -> None:
    if not (is_active(first) and is_active(second) and np.shape(first) == np.shape(second)):
        return doubt_cache()
    scale = _TOLERANCE_SCALE / (float(np.max(np.abs(first))) or 1.0)
    difference = call_on_tape(np.multiply, call_on_tape(np.subtract, first, second), scale)
    where = next(iter(locations(user_frame())), None)
    doubt_if_moving(difference, DoubtIfMoving(_REASON, _ADVICE, where))
