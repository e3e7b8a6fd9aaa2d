"""Chooses the loops that are compiled, where their function is on the tape."""

import contextlib
import functools
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import field
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from adcompiler import _tape
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._dataclasses import dataclass
from adcompiler._errors import PerformanceWarning, Untypable
from adcompiler._jit.attempts import attempt
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.loop_steps import run_and_record
from adcompiler._library import engine
from adcompiler._source.loops import COLLECTED, ITEMS, TRIPS, OutlinedLoop, outlined_loops
from adcompiler._source.origin import is_library, is_trusted
from adcompiler._tape.calls.dispatch import RUNTIME, handles
from adcompiler._tape.calls.reach import reachable
from adcompiler._tape.replay import Log, pending_log
from adcompiler._tape.switches import watched_sides

# Shorter loops are not worth compiling. A library's are rarely the hot ones.
_SHORT, _SHORT_COMPREHENSION, _SHORT_IN_A_LIBRARY = 8, 64, 256
# A compiled loop copies its arrays whole. This many elements cost as much as one trip on the tape.
_ELEMENTS_PER_TRIP = 4000
_INPUTS = "%inputs"
_MOST_FAILURES = 3  # of one loop in one call
_MOST_ORDERS = 2  # a step has a pullback, and that has one of its own
_FEW_STEPS = 8  # a loop that records no more than this costs too little to warn of
_SIZED: Any = (
    range,
    list,
    tuple,
    dict,
    set,
    str,
    type({}.items()),
    type({}.values()),
    type({}.keys()),
)


@dataclass
class _Call:
    """What one differentiated call has learnt about its loops."""

    tapes: int
    orders: int
    backend: str
    failures: Counter[OutlinedLoop] = field(default_factory=Counter)
    slow: dict[OutlinedLoop, tuple[Untypable, Any, int]] = field(default_factory=dict)


class _Setting(threading.local):
    call: _Call | None = None
    collected: list[Any] | None = None


_setting = _Setting()


@contextlib.contextmanager
def compiling_loops(orders: int | None, backend: str = "auto") -> Iterator[None]:
    """Around a call under a new tape, which adds this many `orders`. None compiles no loop.

    A backward pass is one order. Forward mode is two, since it differentiates a backward pass.
    The numpy backend compiles no loop, but does compile what rules ask it to.
    """
    before, outer = _setting.call, len(_tape.state.tapes)
    if outer and orders:
        orders = before.orders + orders if before and before.tapes == outer else None
    call = _Call(outer + 1, orders or 0, backend)
    _setting.call = call if 0 < call.orders <= _MOST_ORDERS else None
    try:
        yield
    finally:
        _setting.call = before
    # Only now, so that a warning never takes the place of an error.
    for loop, (error, steps, first) in call.slow.items():
        if not loop.has_warned and len(steps) - first > _FEW_STEPS:
            loop.has_warned = True
            _warn(loop, error)


def makes_machine_code() -> bool:
    """Whether the call that the tape is running has a backend that does."""
    return _setting.call is not None and _setting.call.backend != "numpy"


def outline(number: int, scope: FunctionType, items: Any = None) -> dict[str, Any] | None:
    """The variables that the loop leaves, or None if the tape has to run it.

    `scope` is a function made beside the loop, which holds its globals and its cells.
    """
    loop = outlined_loops[number]
    if not _is_worth_trying(loop, items, _SHORT):
        return None
    found = sys._getframe(1).f_locals
    variables = {name: found[name] for name in loop.reads if name in found}
    if type(found) is dict:  # Before Python 3.13 it is a snapshot, which keeps each value alive.
        found.clear()
    return _try(loop, scope, items, variables)


def outline_comprehension(number: int, scope: FunctionType, items: Any, consumer: Any) -> Any:
    """What the tape still has to go over. `consumer` is None, or what `sum` names there."""
    loop = outlined_loops[number]
    is_known = consumer is None or consumer is sum
    if not is_known or not _is_worth_trying(loop, items, _SHORT_COMPREHENSION):
        return items
    if (left := _try(loop, scope, items, {COLLECTED: 0 if consumer else []})) is None:
        return items
    _setting.collected = [left[COLLECTED]] if consumer else left[COLLECTED]
    return ()


def collected(interpreted: Any) -> Any:
    """A comprehension's result. If compiled code has made it, no other code has run since."""
    found, _setting.collected = _setting.collected, None
    return interpreted if found is None else found


def _is_worth_trying(loop: OutlinedLoop, items: Any, short: int) -> bool:
    call = _setting.call
    if (
        call is None
        or call.backend == "numpy"
        or pending_log()
        or watched_sides()
        or len(_tape.state.tapes) != call.tapes
        or call.failures[loop] >= _MOST_FAILURES
    ):
        return False
    is_sized = type(items) in _SIZED or (type(items) is np.ndarray and items.ndim > 0)
    if is_sized and len(items) < short:
        return False
    return not is_trusted(loop.where.filename) or (is_sized and len(items) >= _SHORT_IN_A_LIBRARY)


def _try(
    loop: OutlinedLoop, scope: FunctionType, items: Any, variables: dict[str, Any]
) -> dict[str, Any] | None:
    call, tapes, in_library = _setting.call, _tape.state.tapes, is_library(loop.where.filename)
    assert call is not None
    if not loop.evaluates_items:
        variables[ITEMS] = items
    outcome = _attempt(Request(scope, (), variables, loop=loop, has_tangents=call.orders > 1), call)
    if isinstance(outcome, dict):
        elements = sum(x.size for x in outcome.pop(_INPUTS) if isinstance(x, np.ndarray))
        if elements > _ELEMENTS_PER_TRIP * (outcome.pop(TRIPS) + _SHORT):
            call.failures[loop] = _MOST_FAILURES
        return outcome
    call.failures[loop] += 1
    is_over_objects = type(items) in (list, tuple) and not isinstance(items[0], float | int)
    if outcome and not (in_library or is_over_objects or outcome.obstacle.is_cheap):
        call.slow.setdefault(loop, (outcome, tapes[-1].steps, len(tapes[-1].steps)))
    return None


def _attempt(request: Request, call: _Call) -> dict[str, Any] | Untypable | None:
    """Keeps no generator alive, since one that the user drops must run its `finally` at once."""
    if any(map(_holds_a_generator, request.kwargs.values())):
        return Untypable("it uses a generator that was made before it")
    outcome = attempt(request, call.backend, functools.partial(_run, request, call.orders), Log())
    if isinstance(outcome, Untypable):  # Its frames would hold the user's variables.
        outcome.__traceback__ = outcome.__context__ = None
    return outcome


def _holds_a_generator(value: Any) -> bool:
    if isinstance(value, Iterator) and type(value) is not GeneratorType:  # such as `enumerate`
        return any(type(held) is GeneratorType for held in reachable([value]))
    return type(value) is GeneratorType


def _warn(loop: OutlinedLoop, error: Untypable) -> None:
    line = f" ({error.where.filename}:{error.where.lineno})" if error.where else ""
    reason = error.reason.replace(ITEMS, "what it goes over")
    message = f"this loop runs on the tape, because {reason}{line}. {error.obstacle.advice}"
    warnings.warn_explicit(message.rstrip(), PerformanceWarning, *loop.where[:2])


def _run(request: Request, orders: int, call: Invocation) -> dict[str, Any]:
    with compiling_loops(None):  # the code that hands out the results has comprehensions too
        result = run_and_record(call, orders > 1)
    return {**result, _INPUTS: call.params} if request.loop else {"result": result}


@handles(engine.natively)
def _call_natively(function: FunctionType, /, *args: Any) -> Any:
    """A rule's own function, around the user's, is one compiled step if it can be typed."""
    call = _setting.call
    if call and len(_tape.state.tapes) == call.tapes and not pending_log():
        names = tuple(_users_functions(args))
        request = Request(function, args, {}, has_tangents=call.orders > 1, callbacks=names)
        if isinstance(outcome := _attempt(request, call), dict):
            return outcome["result"]
    return _tape.resolve(function)(*args)


def _users_functions(value: Any) -> Iterator[str]:
    """Each gets a catalog of its own, so that a program may have any number of models."""
    if isinstance(value, tuple):
        for member in value:
            yield from _users_functions(member)
    elif isinstance(value, functools.partial):
        yield from _users_functions((value.func, value.args))
    elif callable(value):
        function = getattr(value, "__func__", value)
        if (code := getattr(function, "__code__", None)) is None:
            yield type(value).__qualname__
        else:
            yield f"{code.co_filename}:{code.co_firstlineno}"


for _hook in outline, outline_comprehension, collected:
    setattr(RUNTIME, _hook.__name__, _hook)
