"""Notices where a library's source tests an active value that sits exactly on the threshold."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._errors import Location
from adcompiler._library import shortcuts
from adcompiler._library.registry import Function
from adcompiler._source.frames import RUNTIME_NAME, locations, user_frame
from adcompiler._source.source import PACKAGE_DIRECTORY
from adcompiler._source.thresholds import LARGEST_TOLERANCE
from adcompiler._tape.calls.dispatch import call, direct, handles
from adcompiler._tape.calls.reach import SCALARS, reaches_active
from adcompiler._tape.doubts_if_moving import DoubtIfMoving, doubt_if_moving
from adcompiler._tape.language.operators import OPERATORS
from adcompiler._tape.recording import fresh, is_active, recording
from adcompiler._tape.steps import record_step


class _Avoidance(threading.local):
    """While `is_on`, no active value equals anything in a library's source."""

    is_on = False
    has_met_a_tie = False


avoidance = _Avoidance()


@contextlib.contextmanager
def avoiding_shortcuts(is_on: bool = True) -> Iterator[None]:
    before = avoidance.is_on
    avoidance.is_on, avoidance.has_met_a_tie = is_on, before and avoidance.has_met_a_tie
    try:
        yield
    finally:
        avoidance.is_on = before


def unrecorded(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with recording(()):
        return function(*args, **kwargs)


def with_derivatives_of(value: Any, equivalent: Any) -> Any:
    """A copy of `value`, which `equivalent` equals up to rounding."""
    if isinstance(value, tuple):
        return tuple(map(with_derivatives_of, value, equivalent))
    if not is_inexact(value):
        return value
    value = value.copy() if isinstance(value, np.ndarray) else fresh(value)
    record_step([equivalent], [value], lambda sweep, cotangents, wanted: cotangents)
    return value


@handles(shortcuts.without_shortcuts)
def _without_shortcuts(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with avoiding_shortcuts():
        general = call(function, *args, **kwargs)
    if not avoidance.has_met_a_tie:
        return general
    return with_derivatives_of(unrecorded(function, *args, **kwargs), general)


handles(shortcuts.is_differentiated)(is_active)


def users_line() -> Location | None:
    return next(iter(locations(user_frame())), None)


def _testing_function() -> str:
    frame: Any = sys._getframe(1)
    while (code := frame.f_code).co_filename.startswith(PACKAGE_DIRECTORY) or (
        RUNTIME_NAME not in code.co_freevars
    ):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}.{code.co_qualname}"


def _gaps(a: Any, b: Any, is_tied: Any) -> Any:
    a, b = np.broadcast_to(a, is_tied.shape), np.broadcast_to(b, is_tied.shape)
    return np.ravel(a)[is_tied.ravel()] - np.ravel(b)[is_tied.ravel()]


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fciub"
    return isinstance(value, int | float | complex)


def _note_ties(a: Any, b: Any, is_tied: Any) -> None:
    is_tied = np.asarray(is_tied) & np.isfinite(np.asarray(a))
    if is_tied.any():
        reason = (
            f"{_testing_function()} chooses its formula by a value that is exactly on the "
            "threshold, and that formula may not have the function's derivative"
        )
        advice = "Start from a nearby point, or give the function a pullback with @ad.rule."
        gaps = call(_gaps, *(x if is_active(x) else np.asarray(x) for x in (a, b)), is_tied)
        doubt_if_moving(gaps, DoubtIfMoving(reason, advice, users_line()))


class _Operand:
    """One side of a comparison. `signed` is x where the side is `abs(x)`."""

    __slots__ = ("value", "signed")
    __array_ufunc__ = None

    def __init__(self, value: Any, signed: Any = None) -> None:
        self.value, self.signed = value, signed


def _comparison(name: str) -> Function:
    compare = OPERATORS[name]

    def apply(left: _Operand, right: Any) -> Any:
        right = right if type(right) is _Operand else _Operand(right)
        a, b = left.value, right.value
        result = compare(a, b)
        if not ((is_active(a) or is_active(b)) and _is_number(a) and _is_number(b)):
            return result
        is_tied, is_ordering = np.asarray(a) == np.asarray(b), name not in ("eq", "ne")
        if avoidance.is_on:
            if is_ordering or not np.any(is_tied & np.isfinite(np.asarray(a))):
                return result
            avoidance.has_met_a_tie = True
            return np.full(is_tied.shape, name == "ne")[()]
        if left.signed is not None and np.all(np.asarray(b) <= LARGEST_TOLERANCE):
            _note_ties(left.signed, 0, np.asarray(a) <= np.asarray(b))
        elif not is_ordering or not is_tied.ndim or not np.any(b):
            # Any other mask parts a function into pieces, and each piece includes its ends.
            _note_ties(a, b, is_tied)
        return result

    return apply


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(_Operand, f"__{_name}__", _comparison(_name))


@direct
def tested_operand(value: Any) -> _Operand:
    return _Operand(value)


@direct
def tested_magnitude(magnitude: Function, value: Any) -> _Operand:
    return _Operand(call(magnitude, value), value if _is_number(value) else None)


@direct
def tested_truth(value: Any) -> Any:
    if type(value) in SCALARS or isinstance(value, np.ndarray):
        if is_active(value) and not avoidance.is_on:
            _note_ties(value, 0, np.asarray(value) == 0)
    return value


@direct
def tested_pair(test: Function, a: Any, b: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `isclose`, `array_equal` and their kin."""
    result = call(test, a, b, *args, **kwargs)
    if not (reaches_active(a, b) and _is_number(a) and _is_number(b)):
        return result
    is_tied = np.asarray(result) != (test is np.not_equal)
    if avoidance.is_on and is_tied.any():
        avoidance.has_met_a_tie = True
        return np.full(is_tied.shape, test is np.not_equal)[()]
    if is_tied.any():
        _note_ties(a, b, np.broadcast_to(is_tied, np.broadcast_shapes(np.shape(a), np.shape(b))))
    return result
