"""Sends a call to a typed unit if there is one, and otherwise to the run-time path."""

import dataclasses
from collections.abc import Callable
from typing import Any

from adcompiler import _tape
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._errors import Untypable
from adcompiler._jit.invocation import Invocation, attempt, resolve_backend
from adcompiler._jit.outlining import compiling_loops


def typed(request: Request, backend: str, use: Callable[[Invocation], Any]) -> Any:
    """None if it has to be the run-time path, as it does inside a differentiated function."""
    if _tape.state.tapes:
        return None
    outcome = attempt(request, resolve_backend(backend), use)
    return None if isinstance(outcome, Untypable) else outcome


def typed_with_tangents(request: Request, backend: str, use: Callable[[Invocation], Any]) -> Any:
    return typed(dataclasses.replace(request, has_tangents=True), backend, use)


def interpreted(
    request: Request, backend: str, orders: int | None, is_kept: bool = False
) -> tuple[Any, Any]:
    """The value and the pullback by the run-time path, with its loops native where they can be.

    `orders` is how often the caller will differentiate, or None if that is not known. With
    `is_kept`, the pullback goes to the user, who may call it after the arguments have changed.
    """
    with compiling_loops(orders if resolve_backend(backend) in ("auto", "native") else None):
        return _tape.vjp(
            request.function,
            request.args,
            request.kwargs,
            request.active,
            converts_integers=not is_kept,
            outlives_writes=is_kept,
        )
