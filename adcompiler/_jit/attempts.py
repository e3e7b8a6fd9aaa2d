"""Runs a call in typed code, typing it again for as long as its failures teach something."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from adcompiler import _platform
from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.lessons import line_spot
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.modes import VALUE, trapped
from adcompiler._errors import Obstacle, PerformanceWarning, UnsupportedError, Untypable
from adcompiler._jit import budget, catalog
from adcompiler._jit.escapes.learning import revised
from adcompiler._jit.executables import Scope
from adcompiler._jit.invocation import InColumns, Invocation, refusal
from adcompiler._jit.variants import Variant
from adcompiler._tape.diagnosis import debugs_nans
from adcompiler._tape.replay import Log

T = TypeVar("T")
INTERPRETER = "interpreter"  # for debugging: the tape alone


def resolve_backend(backend: str) -> str:
    chosen = os.environ.get("ADCOMPILER_BACKEND") or "auto" if backend == "auto" else backend
    if chosen not in (choices := ("auto", "numpy", "native", INTERPRETER)):
        raise ValueError(f"ADCOMPILER_BACKEND must be one of {choices}, not {chosen!r}")
    if chosen in ("auto", "native") and (obstacle := _platform.native_obstacle()):
        if chosen == "native":
            raise UnsupportedError(f'{obstacle}\nWith backend="auto", NumPy runs the gradient.')
        chosen = _numpy_instead(obstacle)
    return INTERPRETER if debugs_nans() else chosen


@functools.cache
def _numpy_instead(obstacle: str) -> str:
    """Warns once in a process."""
    message = f'{obstacle}, so gradients run on the slower backend="numpy"'
    warnings.warn(message, PerformanceWarning, stacklevel=1)
    return "numpy"


def trapped_errors() -> frozenset[str]:
    return trapped(np.geterr())


def under_errstate(request: Request) -> Request:
    errors = trapped_errors()
    return dataclasses.replace(request, trapped=errors) if errors else request


def catalog_of(request: Request, backend: str) -> catalog.Catalog:
    return catalog.catalog_for(request, "numpy" if backend == "numpy" else "native")


def find_variant(request: Request, backend: str) -> tuple[Variant, Scope]:
    """The typed code for a call, and the objects that its guards found. Raises Untypable."""
    own = catalog_of(request, backend)
    found = own.find(request, allowance := functools.partial(budget.allowance, backend))
    if found and (shortfall := found[0].shortfall) and (more := shortfall.next_allowance(backend)):
        own.retype(found[0], request, found[0].typing.lessons, more)
        found = own.find(request, allowance)
    if found is None:
        raise Untypable(
            f"it has over {catalog.MOST_VARIANTS} kinds of call", advice=Advice.MANY_VARIANTS
        )
    if obstacle := found[0].typing.obstacle:
        raise Untypable(*obstacle)
    return found


def learn(variant: Variant, request: Request, backend: str, failure: CheckFailed) -> bool:
    """Replaces the variant, if another typing would get past its failure."""
    survived = {line_spot(*x.where[:2]) for x in variant.restarts if x.where}
    if (lessons := revised(variant.typing.lessons, failure, survived)) is None:
        return False
    catalog_of(request, backend).retype(variant, request, lessons, budget.allowance(backend))
    return True


def attempt(
    request: Request, backend: str, use: Callable[[Invocation], T], log: Log
) -> T | Untypable | None:
    """What `use` makes of the compiled call, or why it cannot, or None if the settings forbid it.

    `use` may raise CheckFailed or Untypable until it has called `finish`. The `log` then has the
    effects that the call has already had.
    """
    if backend == INTERPRETER:
        return None
    request = under_errstate(request)
    while True:
        try:
            variant, scope = find_variant(request, backend)
            interface = variant.interface
            assert interface is not None
            if backend == "native" and interface.fallbacks:
                raise Untypable(*interface.fallbacks[0])
            return Invocation(variant, scope, log).serve(
                run_partly if interface.is_partial else use
            )
        except Untypable as error:
            log.rewind()
            if backend == "native" and isinstance(error, InColumns):
                request = dataclasses.replace(request, has_tangents=True)  # an input for each part
                continue
            if backend == "native":
                advice = 'With backend="auto", Python runs what is not native.'
                raise refusal(error, advice) from None
            return error
        except CheckFailed as failure:
            log.rewind()
            if not learn(variant, request, backend, failure):
                restart = Obstacle(
                    f"native code gave up where {failure}", failure.where, advice=failure.advice
                )
                log.on_success = lambda: variant.restarts.update([restart])  # noqa: B023
                return Untypable(*restart)
            if backend != "native" and budget.is_spent():  # the next call goes on from here
                return Untypable("compiling it takes long", advice=Advice.MORE_TIME)


def run_partly(call: Invocation) -> T:  # type: ignore[type-var]
    call.run(call.mode(VALUE))
    raise AssertionError("a partial program ends in a check that fails")
