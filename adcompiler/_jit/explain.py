"""Reports on the very code that a call would run, without running it."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from adcompiler import _platform
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Interface, Request
from adcompiler._compiler.ir.failures import CheckFailed, TrapHit
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.modes import GRADIENT, PULLBACK, VALUE, Mode
from adcompiler._errors import Obstacle, Untypable
from adcompiler._jit import serialisation
from adcompiler._jit.attempts import catalog_of, find_variant, learn, under_errstate
from adcompiler._jit.catalog import named, underlying
from adcompiler._jit.escapes.runner import DryRun
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.report import Fallback, Report, StackInfo
from adcompiler._jit.variants import Variant
from adcompiler._source.source import function_ast
from adcompiler._tape.replay import Log


def name_of(function: Any) -> str:
    function = underlying(function)
    name = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() else "function"


def expect_source(function: Any) -> None:
    """Raises SourceError."""
    if inspect.isfunction(inner := underlying(function)):
        if inner.__globals__.get("__name__", "").partition(".")[0] != "numpy":
            function_ast(inner)


def settled(request: Request, backend: str) -> Variant:
    """The variant that a call would come to, as far as that shows without any of its effects.

    Only a run tells whether a trap is hit, so the function's arithmetic may be done here.
    """
    while True:
        variant, scope = find_variant(request, backend)
        assert variant.interface is not None
        if not variant.interface.traps:
            return variant
        try:
            call = Invocation(variant, scope, Log())
            call.serve(_dry_run)
        except CheckFailed as failure:
            if not isinstance(failure, TrapHit) or not learn(variant, request, backend, failure):
                return variant


def _dry_run(call: Invocation) -> None:
    if call.escapes:
        call.escapes.is_dry = True
    call.run(call.mode(VALUE))
    raise DryRun


class Modes(NamedTuple):
    """Makes the modes of a call that has not begun, as an `Invocation` does of one that has."""

    interface: Interface

    def mode(self, kind: str, **options: Any) -> Mode:
        return Mode(kind, tuple(self.interface.wrt), tuple(self.interface.outputs), **options)


def _reverse_mode(call: Modes) -> Mode:
    return call.mode(GRADIENT if call.interface.is_scalar else PULLBACK)


def explain(
    request: Request, backend: str, choose: Callable[[Modes], Mode] = _reverse_mode
) -> Report:
    expect_source(request.function)
    name, has_tape = name_of(request.function), bool(request.active)
    request = under_errstate(request)
    if obstacle := _platform.native_obstacle():
        backend = "numpy"
    try:
        variant = settled(request, backend)
        interface, program = variant.interface, serialisation.load(variant.typing.program)
        assert interface is not None
        if any(escape.result is None for escape in interface.escapes.values()):
            # What follows an escape that has not run is typed as if that gave an object.
            small, lessons = catalog_of(request, backend).small, variant.typing.lessons
            typed = pipeline.type_call(named(request), backend != "numpy", small, lessons, True)
            if typed.interface is None or typed.program is None or typed.interface.is_partial:
                found = _listed(interface.fallbacks, request)
                return Report(name, False, False, [], found, has_tape, awaits_a_call=True)
            interface, program = typed.interface, typed.program
        if interface.is_partial:
            raise Untypable(*interface.traps[0])
        mode = choose(Modes(interface))
        if interface is variant.interface:
            variant.executable(mode)
    except Untypable as error:
        return Report(name, False, False, [], _listed([error.obstacle], request), has_tape)
    forward = program if mode.kind == VALUE else pipeline.derive_in_halves(program, mode)[0]
    stacks: dict[str, StackInfo] = {}
    for op in forward.walk():
        if op.kind is Kind.PUSH:
            labels = (op.stack.name, *(f"{op.stack.name}_{k}" for k in range(2, len(stacks) + 2)))
            label = next(label for label in labels if label not in stacks)
            stacks[label] = StackInfo(label, op.stack.type)
    runner = "the tape" if has_tape else "Python"
    restarts = [
        x._replace(
            reason=f"{x.reason}, and {runner} ran the call ({count} so far)",
            advice=x.advice
            or "Test for that case with an `if`, so that the line does not meet it.",
        )
        for x, count in variant.restarts.items()
    ]
    if obstacle:
        restarts.append(Obstacle(f"{obstacle}, so NumPy runs the gradient"))
    fallbacks = _listed([*interface.fallbacks, *restarts], request)
    untaken = _listed(interface.traps, request)
    return Report(name, True, not fallbacks, list(stacks.values()), fallbacks, untaken=untaken)


def _listed(obstacles: list[Obstacle], request: Request) -> list[Fallback]:
    """Those that follow from another are left out."""
    code = getattr(underlying(request.function), "__code__", None)
    start = (code.co_filename, code.co_firstlineno) if code else ("", 0)
    causes = {x.where for x in obstacles if x.cause is None}
    listed = [x for x in obstacles if x.cause not in causes or x.cause is None]
    found: dict[Fallback, None] = {}
    for obstacle in listed:
        filename, lineno = (obstacle.where or start)[:2]
        place = Fallback(filename, lineno, obstacle.reason)
        place.behind, place.advice = obstacle.behind, str(obstacle.advice)
        found.setdefault(place)
    return list(found)
