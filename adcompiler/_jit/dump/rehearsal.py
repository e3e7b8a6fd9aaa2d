"""Finds the typed program that a real call would run, without having any of the call's effects."""

import contextlib
import copy
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from adcompiler import _platform
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Interface, Request
from adcompiler._compiler.infer.calls.machinery import with_nested
from adcompiler._compiler.infer.entry import Typed
from adcompiler._compiler.infer.escapes.emission import ESCAPES
from adcompiler._compiler.infer.lessons import Lessons
from adcompiler._compiler.ir.failures import CheckFailed, SliceClamped
from adcompiler._compiler.ir.kept_calls import KeptCall
from adcompiler._compiler.ir.nodes import FOREVER, Block, Callback, Kind, Op
from adcompiler._compiler.modes import VALUE
from adcompiler._errors import Obstacle, Untypable
from adcompiler._jit.attempts import find_variant, learn
from adcompiler._jit.catalog import Catalog
from adcompiler._jit.dump.harmless import is_harmless
from adcompiler._jit.dump.wording import OneCall
from adcompiler._jit.escapes.learning import revised
from adcompiler._jit.escapes.runner import DryRun
from adcompiler._jit.executables import Scope
from adcompiler._jit.explain import expect_source
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.variants import Variant
from adcompiler._tape.replay import Log

_UNREADABLE = 2000  # operations


class NeedsACall(Untypable):
    """Only a real call can show what a line gives, since the line may have effects."""


class Candidate(NamedTuple):
    typed: Typed
    is_harmless: bool  # its escapes, other than those that print, are known to have no effects


def typings(request: Request) -> Iterator[Candidate]:
    """The best to read come first. Raises Untypable where the tape would run the call."""
    expect_source(request.function)
    typed = pipeline.type_call(request, False, lessons=Lessons(), keeps_calls=True)
    ops = list(all_ops(typed.program)) if typed.program else []
    failures = [op.failure for op in ops if op.kind is Kind.CHECK]
    has_escapes = typed.interface is None or bool(typed.interface.escapes)
    # The arguments may be made up, and then a `while` loop might never end.
    may_hang = any(op.kind is Kind.LOOP and op.args[1].const == FOREVER for op in ops)
    only_prints = typed.interface and all(x.is_output for x in typed.interface.escapes.values())
    if only_prints:
        yield from _tidier(request, typed, is_harmless=True)
    lessons, is_harmless = Lessons(), True
    if has_escapes or any(x.spots for x in failures):
        lessons, is_harmless = _rehearsed(request)
    elif any(x.error is SliceClamped for x in failures):
        lessons, is_harmless = _rehearsed(request, runs=not may_hang)
    if lessons.rounds:
        typed = pipeline.type_call(request, False, lessons=lessons, keeps_calls=True)
    if not only_prints or lessons.rounds:
        yield from _tidier(request, typed, is_harmless)
    yield Candidate(typed, is_harmless)
    for native in False, True:
        yield Candidate(pipeline.type_call(request, native, lessons=lessons), is_harmless)


def _tidier(request: Request, typed: Typed, is_harmless: bool) -> Iterator[Candidate]:
    """Raises OneCall if a solver's own code cannot be hidden."""
    if readable := _without_machinery(request, typed, is_harmless):
        yield Candidate(readable, is_harmless)
    if typed.program and typed.machinery and (hidden := list(typed.machinery.escaping.values())):
        if sum(1 for _ in with_nested(list(all_ops(typed.program)))) > _UNREADABLE:
            reason = "a library's code is too long to show, and cannot be parted from the rest"
            raise OneCall(reason, hidden[0].obstacle.where)


def _without_machinery(request: Request, typed: Typed, is_harmless: bool) -> Typed | None:
    """The function with escapes for a library's inner workings, if it has any and that works."""
    interface, more = typed.interface, typed.machinery
    if not (interface and typed.program and typed.lessons and more and more.escaping):
        return None
    lessons = copy.deepcopy(typed.lessons)
    lessons.escaping |= more.escaping
    lessons.lines |= more.lines
    calls = (
        op.callback for op in with_nested(list(all_ops(typed.program))) if op.kind is Kind.CALL
    )
    # A rehearsal skips an escape that only prints, but not a print in a function that it calls.
    prints = any(x.effect == "output" and not is_escape(x) for x in calls)
    is_pure = is_harmless and not (interface.is_partial or has_effects(interface) or prints)
    # No real call must find these typings, so they are kept out of the function's own catalog.
    catalog = Catalog(None, (), _backend())
    catalog.key = None
    with contextlib.suppress(Untypable), _new_log() as log:
        while lessons:
            variant = catalog.typed(request, lessons, math.inf)
            scope = variant.bind(request.function, request.args, request.kwargs)
            if variant.typing.obstacle or not scope:
                return None
            known = variant.typing.lessons
            failure = _try_out(variant, scope, log, set(), is_pure)
            if not (lessons := failure and revised(known, failure, ())):  # type: ignore[assignment]
                return pipeline.type_call(request, False, lessons=known, keeps_calls=True)
    return None


def has_effects(interface: Interface) -> bool:
    """Whether its typed code writes or draws, as a second call would show."""
    return bool(interface.after or interface.generators)


def all_ops(program: Block) -> Iterator[Op]:
    """With those of the helpers that it calls."""
    pending, seen = [program], {program}
    while pending:
        for op in pending.pop().walk():
            yield op
            if isinstance(op.attr, KeptCall) and op.attr.helper and op.attr.helper.body not in seen:
                seen.add(op.attr.helper.body)
                pending.append(op.attr.helper.body)


def is_escape(callback: Callback) -> bool:
    return ESCAPES in callback.template.walk()


def _backend() -> str:
    return "numpy" if _platform.native_obstacle() else "auto"


def _rehearsed(request: Request, runs: bool = True) -> tuple[Lessons, bool]:
    """Runs the function's arithmetic, and those of its escapes that can have no effect.

    It also tells whether those were all of them.
    """
    backend = _backend()
    while True:
        variant, scope = find_variant(request, backend)
        lessons, interface, ran = variant.typing.lessons, variant.interface, set[int]()
        assert interface is not None
        if not runs:
            return lessons, not interface.escapes
        try:
            with _new_log() as log:
                failure = _try_out(variant, scope, log, ran)
        except NeedsACall:
            if variant.has_completed or _needs_no_results(variant, scope):
                return lessons, False
            raise
        if failure and not learn(variant, request, backend, failure):
            if variant.restarts or interface.is_partial:
                reason = f"native code gives up where {failure}"
                raise Untypable(reason, failure.where, advice=failure.advice)
            failure = None  # Python may well raise too, since the arguments may be made up
        if not failure:
            return lessons, all(k in ran or x.is_output for k, x in interface.escapes.items())


def _needs_no_results(variant: Variant, scope: Scope) -> bool:
    """Whether typed code is the same whatever its escapes do, as with `history.append(loss)`."""
    assert variant.interface is not None
    if variant.interface.is_partial:
        return False
    escapes = Invocation(variant, scope, Log()).escapes
    assert escapes is not None
    others = (x for x in variant.interface.escapes.values() if not x.is_output)
    return not escapes.watched and not any(x.has_copies for x in others)


class _Finished(DryRun):
    pass


@contextlib.contextmanager
def _new_log() -> Iterator[Log]:
    log = Log()
    try:
        yield log
    finally:
        log.close()
        if log.tape:
            log.tape.close()


def _try_out(
    variant: Variant, scope: Scope, log: Log, ran: set[int], is_pure: bool = False
) -> CheckFailed | None:
    """Raises NeedsACall at an escape that may have an effect, unless the function `is_pure`.

    `ran` gets the numbers of the escapes that it comes to.
    """
    try:
        Invocation(variant, scope, log).serve(
            functools.partial(_rehearse, ran=ran, is_pure=is_pure)
        )
    except CheckFailed as failure:
        log.rewind()
        return None if isinstance(failure, _Finished) else failure


def _rehearse(call: Invocation, ran: set[int], is_pure: bool) -> NoReturn:
    stopped_at: list[Obstacle] = []
    if escapes := call.escapes:
        run, outside = escapes.run, set(map(id, escapes.log.boxed.values()))

        def run_if_harmless(number: int, *slots: Any) -> Any:
            site, made = escapes.sites[number], set(map(id, escapes.log.boxed.values())) - outside
            may_run = is_pure or is_harmless(site, site.build(*slots), made)
            escapes.is_dry = site.escape.is_output or not may_run
            stopped_at[:] = [site.escape.obstacle]
            ran.add(number)
            return run(number, *slots)

        escapes.run = run_if_harmless  # type: ignore[method-assign]
    try:
        call.run(call.mode(VALUE))
    except DryRun:
        raise NeedsACall(*stopped_at[0]) from None
    raise _Finished
