"""Runs a loop as a typed unit, where the function around it is on the run-time path."""

import contextlib
import functools
import linecache
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from adcompiler import _dynamic
from adcompiler._dynamic.dispatch import RUNTIME, transformed
from adcompiler._dynamic.tape import fresh
from adcompiler._errors import LIBRARY_WORK, PerformanceWarning, UnsupportedError, Untypable
from adcompiler._frontend.loops import COLLECTED, ITEMS, TRIPS, OutlinedLoop, outlined_loops
from adcompiler._frontend.origin import is_library
from adcompiler._specialize.guards import STEP
from adcompiler._specialize.interface import Request
from adcompiler._units import storage
from adcompiler._units.callbacks import NAMESPACE
from adcompiler._units.derivatives import as_seed
from adcompiler._units.executables import filled
from adcompiler._units.fingerprints import digest
from adcompiler._units.invocation import Invocation, attempt
from adcompiler._units.modes import PULLBACK, VALUE, Mode
from adcompiler._units.variants import VARIABLE, Variant

# Shorter loops are not worth compiling. A library's are rarely the hot ones.
_SHORT, _SHORT_COMPREHENSION, _SHORT_IN_A_LIBRARY = 8, 64, 256
# A unit copies its arrays whole. This many elements cost as much as one interpreted trip.
_ELEMENTS_PER_TRIP = 4000
_INPUTS = "%inputs"
_MOST_FAILURES = 3  # of one loop in one call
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

    failures: Counter[OutlinedLoop] = field(default_factory=Counter)
    slow: dict[OutlinedLoop, tuple[Untypable, Any, int]] = field(default_factory=dict)


class _Setting(threading.local):
    call: _Call | None = None
    collected: list[Any] | None = None


_setting = _Setting()


@contextlib.contextmanager
def compiling_loops(enabled: bool) -> Iterator[None]:
    """Only for a first-order backward pass, since a unit's own is not recorded."""
    before, call = _setting.call, _Call()
    _setting.call = call if enabled else None
    try:
        yield
    finally:
        _setting.call = before
    # Only now, so that a warning never takes the place of an error.
    for loop, (error, steps, first) in call.slow.items():
        if not loop.has_warned and len(steps) - first > _FEW_STEPS:
            loop.has_warned = True
            _warn(loop, error)


def outline(number: int, scope: FunctionType, items: Any = None) -> dict[str, Any] | None:
    """The variables that the loop leaves, or None if the interpreter has to run it.

    `scope` is a function made beside the loop, which holds its globals and its cells.
    """
    loop = outlined_loops[number]
    if not _is_worth_trying(loop, items, _SHORT):
        return None
    found = sys._getframe(1).f_locals
    return _try(loop, scope, items, {name: found[name] for name in loop.reads if name in found})


def outline_comprehension(number: int, scope: FunctionType, items: Any, consumer: Any) -> Any:
    """What the interpreter still has to go over. `consumer` is None, or what `sum` names there."""
    loop = outlined_loops[number]
    is_known = consumer is None or consumer is sum
    if not is_known or not _is_worth_trying(loop, items, _SHORT_COMPREHENSION):
        return items
    if (left := _try(loop, scope, items, {COLLECTED: 0 if consumer else []})) is None:
        return items
    _setting.collected = [left[COLLECTED]] if consumer else left[COLLECTED]
    return ()


def collected(interpreted: Any) -> Any:
    """A comprehension's result. If a unit has made it, no other code has run since."""
    found, _setting.collected = _setting.collected, None
    return interpreted if found is None else found


def _is_worth_trying(loop: OutlinedLoop, items: Any, short: int) -> bool:
    call = _setting.call
    if call is None or len(_dynamic.state.tapes) != 1 or call.failures[loop] >= _MOST_FAILURES:
        return False
    is_sized = type(items) in _SIZED or (type(items) is np.ndarray and items.ndim > 0)
    if is_sized and len(items) < short:
        return False
    return not is_library(loop.where.filename) or (is_sized and len(items) >= _SHORT_IN_A_LIBRARY)


def _try(
    loop: OutlinedLoop, scope: FunctionType, items: Any, variables: dict[str, Any]
) -> dict[str, Any] | None:
    call, tapes, in_library = _setting.call, _dynamic.state.tapes, is_library(loop.where.filename)
    assert call is not None
    if not loop.evaluates_items:
        variables[ITEMS] = items
    request = Request(scope, (), variables, loop=loop)
    outcome = attempt(request, "auto", functools.partial(_run, loop))
    if isinstance(outcome, dict):
        elements = sum(x.size for x in outcome.pop(_INPUTS) if isinstance(x, np.ndarray))
        if elements > _ELEMENTS_PER_TRIP * (outcome.pop(TRIPS) + _SHORT):
            call.failures[loop] = _MOST_FAILURES
        return outcome
    call.failures[loop] += 1
    is_over_objects = type(items) in (list, tuple) and not isinstance(items[0], float | int)
    if outcome and not (in_library or is_over_objects or outcome.reason.endswith(LIBRARY_WORK)):
        call.slow.setdefault(loop, (outcome, tapes[0].steps, len(tapes[0].steps)))
    return None


def _warn(loop: OutlinedLoop, error: Untypable) -> None:
    line = f" ({error.where.filename}:{error.where.lineno})" if error.where else ""
    reason = error.reason.replace(ITEMS, "what it goes over")
    message = f"this loop runs in the interpreter, because {reason}{line}"
    warnings.warn_explicit(message, PerformanceWarning, loop.where.filename, loop.where.lineno)


def _run(loop: OutlinedLoop, call: Invocation) -> dict[str, Any]:
    interface, (tape,) = call.interface, _dynamic.state.tapes
    wrt = tuple(k for k in interface.passed if _dynamic.is_active(call.params[k]))
    if any(_dynamic.reaches_active(call.scope[name]) for name in interface.copied):
        raise Untypable("values that need gradients are in a long list, or in an odd array")
    if any(tape.minds_writes(call.scope[name]) for name in interface.written):
        raise Untypable("it may write to an argument that holds integers or overlaps another")
    if wrt and not interface.repeatable:
        raise Untypable("it makes a random generator with no seed")
    mode = Mode(PULLBACK, wrt, _varied(call.variant, wrt))
    if mode.outputs:
        call.variant.executable(mode)
    results = [fresh(x) if isinstance(x, float) else x for x in call.run(Mode(VALUE))]
    if mode.outputs:
        inputs, outputs = [call.params[k] for k in wrt], [results[k] for k in mode.outputs]
        likes = [np.broadcast_to(y.dtype.type(0), y.shape) if np.ndim(y) else y for y in outputs]
        for position in interface.passed:
            _dynamic.keep(tape, call.params, position)
        _dynamic.record_step(inputs, outputs, functools.partial(_back, call, mode, likes))
    call.flush()
    finish, names = _finisher(call.variant)
    with compiling_loops(False):  # its own comprehensions only hand out the results
        variables = transformed(finish)(results, *(call.scope[name] for name in names))
    return {**variables, _INPUTS: call.params}


def _back(
    call: Invocation, mode: Mode, likes: list[Any], sweep: Any, cotangents: list[Any], wanted: Any
) -> Sequence[Any]:
    if sweep.is_recorded:
        raise UnsupportedError("call ad.pullback inside the function that is differentiated")
    return call.run_backward(mode, list(map(as_seed, cotangents, likes)))


@functools.lru_cache(1024)
def _varied(variant: Variant, wrt: tuple[int, ...]) -> tuple[int, ...]:
    """The results that depend on these parameters."""
    from adcompiler._autodiff.activity import active_set

    program = storage.load(variant.typing.program)
    varied = active_set(program, [program.params[k] for k in wrt], None)
    return tuple(k for k, result in enumerate(program.results) if result in varied)


@functools.lru_cache(1024)
def _finisher(variant: Variant) -> tuple[FunctionType, list[str]]:
    """A function with source, so that the run-time path sees where the results go."""
    assert variant.interface is not None
    lines = [*variant.interface.after, f"return {variant.interface.result}"]
    body = filled("".join(f"    {line}\n" for line in lines), "_r_")
    names = sorted(
        set(VARIABLE.findall(body)) & {line.expected for line in variant.lines if line.kind == STEP}
    )
    source = f"def finish({', '.join(['_r_', *names])}):\n{body}"
    filename = f"<adcompiler {digest(source)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    scope: dict[str, Any] = {**NAMESPACE, "__name__": "adcompiler._units"}
    exec(compile(source, filename, "exec"), scope)
    return scope["finish"], names


for _hook in outline, outline_comprehension, collected:
    setattr(RUNTIME, _hook.__name__, _hook)
