"""Finds the typed program that a real call would run, without having any of the call's effects."""

from collections.abc import Iterator
from typing import Any

from adcompiler import _platform
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.entry import Typed
from adcompiler._compiler.infer.lessons import Lessons
from adcompiler._compiler.ir.failures import CheckFailed, SliceClamped
from adcompiler._compiler.ir.kept_calls import KeptCall
from adcompiler._compiler.ir.nodes import FOREVER, Block, Kind, Op
from adcompiler._compiler.modes import VALUE
from adcompiler._errors import Obstacle, Untypable
from adcompiler._jit.attempts import find_variant, learn
from adcompiler._jit.dump.harmless import is_harmless
from adcompiler._jit.escapes.runner import DryRun
from adcompiler._jit.explain import expect_source
from adcompiler._jit.invocation import Invocation
from adcompiler._tape.replay import Log


class NeedsACall(Untypable):
    """Only a real call can show what a line gives, since the line may have effects."""


def typings(request: Request) -> Iterator[Typed]:
    """The best to read come first. Raises Untypable where the tape would run the call."""
    expect_source(request.function)
    keeps_calls, lessons = not request.has_tangents, Lessons()
    first = pipeline.type_call(request, False, lessons=lessons, keeps_calls=keeps_calls)
    ops = list(all_ops(first.program)) if first.program else []
    failures = [op.failure for op in ops if op.kind is Kind.CHECK]
    may_give_up = any(
        op.maps("multiply_overflows") or getattr(op.attr, "checked", ()) for op in ops
    )
    if first.interface is None or first.interface.escapes or any(x.spots for x in failures):
        lessons = _rehearsed(request, may_give_up)
    elif may_give_up or any(x.error is SliceClamped for x in failures):
        # The arguments may be made up, and then a `while` loop might never end.
        may_hang = any(op.kind is Kind.LOOP and op.args[1].const == FOREVER for op in ops)
        lessons = _rehearsed(request, may_give_up, runs=not may_hang)
    if not lessons.rounds:
        yield first
    elif keeps_calls:
        yield pipeline.type_call(request, False, lessons=lessons, keeps_calls=True)
    yield pipeline.type_call(request, False, lessons=lessons)
    yield pipeline.type_call(request, True, lessons=lessons)


def all_ops(program: Block) -> Iterator[Op]:
    """With those of the helpers that it calls."""
    pending, seen = [program], {program}
    while pending:
        for op in pending.pop().walk():
            yield op
            if isinstance(op.attr, KeptCall) and op.attr.helper and op.attr.helper.body not in seen:
                seen.add(op.attr.helper.body)
                pending.append(op.attr.helper.body)


def _rehearsed(request: Request, may_give_up: bool, runs: bool = True) -> Lessons:
    """Runs the function's arithmetic, and those of its escapes that can have no effect.

    `may_give_up` says that the program has checks which fail where Python would go on.
    """
    backend = "numpy" if _platform.native_obstacle() else "auto"
    while True:
        variant, scope = find_variant(request, backend)
        if variant.has_completed or not runs:
            return variant.typing.lessons
        log = Log()
        try:
            Invocation(variant, scope, log).serve(_rehearse)
        except _Finished:
            return variant.typing.lessons
        except CheckFailed as failure:
            if not learn(variant, request, backend, failure):
                # Any other check fails where Python would raise, as it may for made-up arguments.
                if may_give_up or variant.restarts:
                    reason = f"native code gives up where {failure}"
                    raise Untypable(reason, failure.where, advice=failure.advice) from None
                return variant.typing.lessons
        finally:
            log.close()
            if log.tape:
                log.tape.close()


class _Finished(DryRun):
    pass


def _rehearse(call: Invocation) -> None:
    stopped_at: list[Obstacle] = []
    if escapes := call.escapes:
        run, outside = escapes.run, set(map(id, escapes.log.boxed.values()))

        def run_if_harmless(number: int, *slots: Any) -> Any:
            site, made = escapes.sites[number], set(map(id, escapes.log.boxed.values())) - outside
            escapes.is_dry = not is_harmless(site, site.build(*slots), made)
            stopped_at[:] = [site.escape.obstacle]
            return run(number, *slots)

        escapes.run = run_if_harmless  # type: ignore[method-assign]
    try:
        call.run(call.mode(VALUE))
    except DryRun:
        raise NeedsACall(*stopped_at[0]) from None
    raise _Finished
