"""Runs a compiled loop or call, and records it as one step of the tape."""

import copy
import functools
import linecache
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

from adcompiler import _tape
from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary import runtime
from adcompiler._compiler.ir.templates import Variable, syntax
from adcompiler._compiler.modes import PULLBACK, VALUE, Mode
from adcompiler._containers import is_inexact
from adcompiler._errors import UnsupportedError, Untypable
from adcompiler._jit import serialisation
from adcompiler._jit.callbacks import NAMESPACE
from adcompiler._jit.derivatives import as_seed, as_tangent, without_memory
from adcompiler._jit.fingerprints import digest
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.variants import Variant
from adcompiler._stand_ins import original
from adcompiler._tape.calls.dispatch import handles, transformed
from adcompiler._tape.calls.items import write_elements
from adcompiler._tape.recording import fresh


def run_and_record(call: Invocation, is_backward_recorded: bool) -> Any:
    """The variables that a loop leaves, or a function's result."""
    interface, tapes = call.interface, _tape.state.tapes
    wrt = tuple(k for k in interface.passed if _tape.is_active(call.params[k]))
    if any(_tape.reaches_active(call.scope[name]) for name in interface.copied):
        raise Untypable(
            "values that need gradients are in a long list, or in an unusual kind of array"
        )
    if any(
        tape.is_sensitive_to_writes(call.scope[name])
        for name in interface.written
        for tape in tapes
    ):
        raise Untypable("it may write to an argument that holds integers or overlaps another")
    _check_stand_ins(call.found.values())
    if wrt and not interface.repeatable:
        raise Untypable("it makes a random generator with no seed")
    step = _Step(call, wrt)
    needed = [step.pullback, step.tangents, step.curvature][: len(tapes) + is_backward_recorded]
    for mode in needed if step.pullback.outputs else ():
        call.variant.executable(mode)  # a refusal must come before any effect
    results = _with_own_floats(call.run(Mode(VALUE, wrt)))
    if step.pullback.outputs:
        step.record([results[k] for k in step.pullback.outputs])
    call.flush()
    finish, names = _finisher(call.variant)
    scope = call.finishing_scope()
    return transformed(finish)(results, *(scope[name] for name in names))  # type: ignore[no-any-return]


def _check_stand_ins(values: Iterable[Any]) -> None:
    """Typed code takes a stand-in for an object like any other."""
    objects = {id(x): x for x in values if not is_inexact(x)}
    if len({id(original(x)) for x in objects.values()}) < len(objects):
        raise Untypable(
            "a differentiated container is reached in two ways", advice=Advice.SHARED_CONTAINER
        )
    if any(tape.cached_before.get(key) for tape in _tape.state.tapes for key in objects):
        raise Untypable("an object has a cached property from before the call")


def _with_own_floats(values: Sequence[Any]) -> list[Any]:
    return [fresh(x) if isinstance(x, float) else x for x in values]


class _Step:
    def __init__(self, call: Invocation, wrt: tuple[int, ...]) -> None:
        self.call, self.pullback = call, Mode(PULLBACK, wrt, _varied(call.variant, wrt))
        self.tangents = self.pullback._replace(kind=VALUE, directions=1)
        self.curvature = self.pullback._replace(directions=1)
        self.likes: list[Any] = []

    @property
    def inputs(self) -> list[Any]:
        return [self.call.params[k] for k in self.pullback.wrt]

    def record(self, outputs: list[Any]) -> None:
        self.likes = list(map(without_memory, outputs))
        inputs = self.inputs
        self.keep(self.call.params)
        _tape.record_step(inputs, outputs, self.back)

    def keep(self, params: list[Any]) -> None:
        for tape in _tape.state.tapes:
            for position in self.call.interface.passed:
                _tape.keep(tape, params, position)

    def back(self, sweep: Any, cotangents: list[Any], wanted: Any) -> Sequence[Any]:
        seeds = list(map(as_seed, cotangents, self.likes))
        gradients = _with_own_floats(self.call.run_backward(self.pullback, seeds))
        if sweep.is_recorded:
            self.keep(params := list(self.call.params))  # a checkpoint drops the step's own again
            again = functools.partial(self.back_again, params, seeds)
            _tape.record_step([*cotangents, *self.inputs], gradients, again)
        return gradients

    def back_again(
        self,
        params: list[Any],
        seeds: list[Any],
        sweep: Any,
        cotangents: list[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        """The pullback of `back` is two forward derivatives, since a Hessian is symmetric."""
        if sweep.is_recorded:
            raise UnsupportedError("call ad.pullback inside the function that is differentiated")
        call, count = copy.copy(self.call), len(seeds)
        call.params, run = params, call.run_backward
        direction = list(map(as_tangent, cotangents, [params[k] for k in self.pullback.wrt]))
        found: list[Any] = [None] * len(wanted)
        if any(wanted[:count]):
            found[:count] = run(self.tangents, direction)[-count:]
        if any(wanted[count:]):
            found[count:] = run(self.curvature, [*seeds, *direction])[-len(direction) :]
        return found


@functools.lru_cache(1024)
def _varied(variant: Variant, wrt: tuple[int, ...]) -> tuple[int, ...]:
    """The results that depend on these parameters."""
    from adcompiler._compiler.autodiff.activity import active_set

    program = serialisation.load(variant.typing.program)
    varied = active_set(program, [program.params[k] for k in wrt], None)
    return tuple(k for k, result in enumerate(program.results) if result in varied)


@handles(runtime.differs)
def _differs(old: Any, new: Any) -> bool:
    """Equal values may have different gradients."""
    return _tape.reaches_active(old) or _tape.reaches_active(new) or runtime.differs(old, new)


@handles(runtime.write_changes)
def _write_changes(target: Any, new: Any, old: Any) -> None:
    """The gradient is that of writing every element."""
    write_elements(target, ..., new, lambda *_: runtime.write_changes(target, new, old))


@functools.lru_cache(1024)
def _finisher(variant: Variant) -> tuple[FunctionType, list[str]]:
    """A function with source, so that the tape sees where the results go."""
    assert variant.interface is not None
    lines = [*variant.interface.after, syntax("return {}", variant.interface.result)]
    body = "".join(f"    {line.over('_r_')}\n" for line in lines)
    names = sorted({x.name for line in lines for x in line.walk() if isinstance(x, Variable)})
    source = f"def finish({', '.join(['_r_', *names])}):\n{body}"
    filename = f"<adcompiler {digest(source)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    scope: dict[str, Any] = {**NAMESPACE, "__name__": "adcompiler._jit"}
    exec(compile(source, filename, "exec"), scope)
    return scope["finish"], names
