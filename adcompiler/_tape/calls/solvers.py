"""The tape's meaning of what the rules for solvers ask of an engine.

A solver calls the user's function many times, and those calls are not recorded. What they leave in
the user's objects has therefore lost its gradient, and is poisoned.
"""

import contextlib
import copy
import threading
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._doubts import doubt
from adcompiler._errors import UnsupportedError
from adcompiler._library import engine
from adcompiler._library.registry import Function
from adcompiler._tape import driver
from adcompiler._tape.calls import opaque
from adcompiler._tape.calls.dispatch import call, direct
from adcompiler._tape.calls.reach import reachable
from adcompiler._tape.recording import Ref, Tape, fresh, is_active, recording, state
from adcompiler._tape.steps import announce_write, protect, ref_of, tracked_copy
from adcompiler._tape.sweep import Sweep
from adcompiler._tape.switches import Sides

_CALLS_BEFORE_COMPILING = 100


class _Hidden(threading.local):
    active: Sequence[Any] = ()  # what is active on the tapes that `unrecorded` has set aside


_hidden = _Hidden()


class _Snapshot:
    """The floats and arrays of floats that some objects hold."""

    def __init__(self, roots: Any) -> None:
        self.roots = roots
        self.values = [value for value in reachable(roots) if is_inexact(value)]
        self.contents = {id(value): _checksum(value) for value in self.values}

    def changes(self) -> list[Any]:
        """What is new or has been written since the last time."""
        before, _alive = self.contents, self.values
        self.__init__(self.roots)  # type: ignore[misc]
        return [x for x in self.values if before.get(id(x)) != self.contents[id(x)]]

    def protect(self) -> None:
        for value in self.values:
            if isinstance(value, np.ndarray):
                protect(value)

    def poison_changes(self) -> None:
        changed = self.changes()
        for value in changed:
            if isinstance(value, np.ndarray):
                announce_write(value)
        opaque.poison(
            changed,
            "cannot differentiate a value that was stored while a solver ran",
            "Compute it again from the solver's result.",
        )


def _checksum(value: Any) -> int:
    if not isinstance(value, np.ndarray):
        return 0
    return zlib.crc32(np.asarray(value).ravel(order="K").view(np.uint8))  # type: ignore[arg-type]


def unrecorded(function: Function, /, *args: Any) -> Any:
    if not state.tapes:
        return function(*args)
    snapshot, before = _Snapshot([function, *args]), _hidden.active
    snapshot.protect()
    _hidden.active = list({id(x): x for x in snapshot.values if is_active(x)}.values())
    try:
        with recording(()), np.errstate(all="ignore"):
            result = function(*args)
    finally:
        _hidden.active = before
    snapshot.poison_changes()
    return driver.stop_gradient(result)


class _Followed:
    """A user's function, whose calls are recorded until one of them stores nothing.

    So a cache that its first call fills, or a history that each adds to, keeps its gradient.
    """

    def __init__(self, function: Function, snapshot: _Snapshot, compiles: bool) -> None:
        self._function, self._calls_left = function, _CALLS_BEFORE_COMPILING if compiles else -1
        self.__wrapped__, self._snapshot, self._tapes = function, snapshot, state.tapes

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._tapes:
            self._calls_left -= 1
            if not self._calls_left:
                self._function = engine.compiled(self._function)
            return self._function(*args, **kwargs)
        # The solver may write to the arrays that it passes and to the one that it gets back.
        own = [
            copy.copy(x) if isinstance(x, np.ndarray) and not self._holds(x) else x for x in args
        ]
        with recording(self._tapes):
            self._snapshot.poison_changes()
            result = driver.stop_gradient(call(self.__wrapped__, *own, **kwargs))
            stores = bool(self._snapshot.changes())
            self._snapshot.protect()
        if not stores:
            self._tapes = ()
        return result

    def _holds(self, array: np.ndarray) -> bool:
        return id(array) in self._snapshot.contents


def run_solver(compiles: bool, solver: Function, /, *args: Any, **options: Any) -> Any:
    snapshot = _Snapshot([solver, *args, *options.values()])
    snapshot.protect()

    def followed(value: Any) -> Any:
        is_function = callable(value) and not isinstance(value, type)
        is_scipys = type(value).__module__.startswith("scipy") or hasattr(value, "matvec")
        return _Followed(value, snapshot, compiles) if is_function and not is_scipys else value

    given, named = list(map(followed, args)), {key: followed(x) for key, x in options.items()}
    with recording(()):
        result = solver(*given, **named)
    snapshot.poison_changes()
    return driver.stop_gradient(result)


def gradient(function: Function, x: Any) -> Any:
    return driver.vjp(function, (x,), {}, (0,))[1](1.0)[0]


class _Pulled:
    """The map from a result's cotangent to those of some values on a tape."""

    def __init__(self, tape: Tape, result: Ref, sources: list[Ref]) -> None:
        self.tape, self.result, self.sources = tape, result, sources

    @direct
    def __call__(self, cotangent: Any) -> list[Any]:
        sweep = Sweep(self.tape, call, False)
        sweep.add(self.result, cotangent)
        sweep.run()
        return [
            sweep.take(ref) if isinstance(ref, int) else sweep.read(ref) for ref in self.sources
        ]


def tangent(function: Function, x: Any, dx: Any, seed: int = 0) -> tuple[Any, Any]:
    """The values that move are marked where they are, since the tape knows them by identity."""
    moving, x = _hidden.active if seed else (), tracked_copy(x)
    with _new_tape() as tape:
        sources = [tape.activate(value) for value in (x, *moving)]
        y = call(function, x)
        result = ref_of(tape, y)
    zeros = np.zeros_like(y)
    if result is None:
        return y, zeros
    rng = np.random.default_rng(seed)
    directions = [rng.uniform(0.5, 1.5, np.shape(v)) * np.maximum(np.abs(v), 1) for v in moving]
    try:
        _, transposed = driver.vjp(_Pulled(tape, result, sources), (zeros,), {}, (0,))
        return y, transposed.unreviewed([dx, *directions])[0]
    except UnsupportedError:
        doubt(
            "the error of this solver's derivative is not controlled, since a pullback in its "
            "function cannot be differentiated",
            "Write that pullback in NumPy.",
        )
        return y, zeros


def switches(function: Function, t: Any, y: np.ndarray, has_kinks: bool) -> tuple[Any, ...]:
    y, tape = np.array(y), Tape()
    tape.sides = Sides(has_kinks)
    with contextlib.closing(tape), recording((tape,)):
        state.only = None  # the fast paths note no switch
        for value in y, *_hidden.active:
            tape.activate(value)
        call(function, fresh(t), y)
    return tape.sides, 0.0, 0.0, 0.0


@contextlib.contextmanager
def _new_tape() -> Iterator[Tape]:
    tape = Tape()
    with contextlib.closing(tape), recording((*state.tapes, tape)):
        yield tape
