"""Chooses the loops and the calls that are compiled, where the code around them is on the tape."""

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
from adcompiler._jit import budget
from adcompiler._jit.attempts import attempt
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.loop_steps import run_and_record
from adcompiler._library import engine, registry
from adcompiler._source.calls import OutlinedFunction, outlined_functions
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
# A compiled call costs as much as this many steps, and compiling it is worth this many in all.
_SHORT_CALL, _STEPS_PER_COMPILATION = 64, 5000
_ELEMENTS_PER_STEP = 1000
_INPUTS, _RESULT = "%inputs", "%result"
_MOST_FAILURES = 3  # of one loop or function in one call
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
    """What one differentiated call has learnt about its loops and functions."""

    tapes: int
    orders: int
    backend: str
    failures: Counter[OutlinedLoop | OutlinedFunction] = field(default_factory=Counter)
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


def entering(number: int) -> tuple[int, bool]:
    """How many steps have been recorded, and whether to offer this call of the function."""
    function, tapes = outlined_functions[number], _tape.state.tapes
    is_hot = (
        function.last_steps >= _SHORT_CALL
        and function.all_steps >= _STEPS_PER_COMPILATION * max(function.compilations, 1)
        and _may_try(function)
    )
    return len(tapes[-1].steps) if tapes else 0, is_hot


def returning(number: int, steps_before: int, value: Any) -> Any:
    if tapes := _tape.state.tapes:
        function = outlined_functions[number]
        function.last_steps = steps = len(tapes[-1].steps) - steps_before
        function.all_steps += steps
    return value


def outline_call(
    number: int, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any] | None:
    """What the function returns, or None if the tape has to run it."""
    record, call, before = outlined_functions[number], _setting.call, budget.clock.seconds
    assert call is not None
    # Typed code would use a function's rule, which has chosen to run the body.
    if registry.lookup(function) or (not record.compilations and budget.is_spent()):
        return None
    request = Request(function, args, kwargs, has_tangents=call.orders > 1, callbacks=())
    outcome = _attempt(request, call)
    record.compilations += budget.clock.seconds > before
    if not isinstance(outcome, dict):
        call.failures[record] += 1
        return None
    if _elements(outcome[_INPUTS]) > _ELEMENTS_PER_STEP * record.last_steps:
        call.failures[record] = _MOST_FAILURES
    return (outcome[_RESULT],)


def _elements(inputs: list[Any]) -> int:
    return sum(x.size for x in inputs if isinstance(x, np.ndarray))


def _may_try(code: OutlinedLoop | OutlinedFunction) -> bool:
    call = _setting.call
    return not (
        call is None
        or call.backend == "numpy"
        or call.failures[code] >= _MOST_FAILURES
        or len(_tape.state.tapes) != call.tapes
        or pending_log()
        or watched_sides()
    )


def _is_worth_trying(loop: OutlinedLoop, items: Any, short: int) -> bool:
    if not _may_try(loop):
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
        if _elements(outcome.pop(_INPUTS)) > _ELEMENTS_PER_TRIP * (outcome.pop(TRIPS) + _SHORT):
            call.failures[loop] = _MOST_FAILURES
        return outcome
    call.failures[loop] += 1
    is_over_objects = type(items) in (list, tuple) and not isinstance(items[0], float | int)
    if outcome and not (in_library or is_over_objects or outcome.obstacle.is_cheap):
        call.slow.setdefault(loop, (outcome, tapes[-1].steps, len(tapes[-1].steps)))
    return None


def _attempt(request: Request, call: _Call) -> dict[str, Any] | Untypable | None:
    """Keeps no generator alive, since one that the user drops must run its `finally` at once."""
    if any(map(_holds_a_generator, [*request.args, *request.kwargs.values()])):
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
    return {**(result if request.loop else {_RESULT: result}), _INPUTS: call.params}


@handles(engine.natively)
def _call_natively(function: FunctionType, /, *args: Any) -> Any:
    """A rule's own function, around the user's, is one compiled step if it can be typed."""
    call = _setting.call
    if call and len(_tape.state.tapes) == call.tapes and not pending_log():
        names = tuple(_users_functions(args))
        request = Request(function, args, {}, has_tangents=call.orders > 1, callbacks=names)
        if isinstance(outcome := _attempt(request, call), dict):
            return outcome[_RESULT]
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


for _hook in outline, outline_comprehension, collected, entering, returning, outline_call:
    setattr(RUNTIME, _hook.__name__, _hook)
