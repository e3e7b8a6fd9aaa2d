"""Sends a call to typed code if it can be typed, and otherwise to the tape."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from adcompiler import _tape
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._errors import Untypable
from adcompiler._jit import budget
from adcompiler._jit.attempts import INTERPRETER, attempt, resolve_backend
from adcompiler._jit.catalog import owner_of
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.outlining import compiling_loops
from adcompiler._tape.replay import Log


class Tiers:
    """The tries that one call makes. Each has only the effects that those before it have not."""

    def __init__(self, backend: str) -> None:
        self.backend, self.log = resolve_backend(backend), Log()
        self._account = budget.Account()

    def typed(self, request: Request, use: Callable[[Invocation], Any]) -> Any:
        """None if it has to be the tape, as it does inside a differentiated function."""
        if _tape.state.tapes:
            return None
        log = self.log
        try:
            # The loops are those that escapes hold.
            with self._account.charged(owner_of(request.function)), self._compiling_loops(1):
                outcome = attempt(request, self.backend, use, log)
        except BaseException:
            self._close()
            raise
        if outcome is None or isinstance(outcome, Untypable):
            return None
        log.finish()
        self._close()
        return outcome

    def typed_with_tangents(self, request: Request, use: Callable[[Invocation], Any]) -> Any:
        return self.typed(dataclasses.replace(request, has_tangents=True), use)

    def on_tape(
        self,
        request: Request,
        orders: int | None,
        is_kept: bool = False,
        outlives_writes: bool = False,
    ) -> tuple[Any, Any]:
        """The value and the pullback, with loops native where they can be.

        `orders` is how often the caller will differentiate, or None if that is not known. With
        `is_kept`, the pullback goes to the user, who may call it after the arguments have changed.
        With `outlives_writes` it may be called as late, but integer arguments count as floats.
        """
        log = self.log
        replaying = self._replaying() if log.pending else _NOTHING
        with (
            self._account.charged(owner_of(request.function)),
            self._compiling_loops(orders),
            replaying,
        ):
            found = _tape.vjp(
                request.function,
                request.args,
                request.kwargs,
                request.active,
                converts_integers=not is_kept,
                outlives_writes=is_kept or outlives_writes,
                tape=log.tape,
            )
        self.note_success()
        return found

    def replayed(self, request: Request) -> tuple[Any] | None:
        """The value of a call with no derivative, or None if it has had no effect yet.

        Only code on the tape can skip the effects that the log holds.
        """
        if self.log.pending:
            return self.on_tape(request, None)[:1]
        self._close()
        return None

    def note_success(self) -> None:
        """Once Python has got through a call that native code gave up."""
        if self.log.on_success:
            self.log.on_success()

    def _compiling_loops(self, orders: int | None) -> Any:
        backend = "numpy" if self.backend == "numpy" else "auto"
        return compiling_loops(None if self.backend == INTERPRETER else orders, backend)

    @contextlib.contextmanager
    def _replaying(self) -> Iterator[None]:
        try:
            with self.log.consulted():
                yield
            self.log.finish()
        finally:
            self.log.close()

    def _close(self) -> None:
        self.log.close()
        if self.log.tape:
            self.log.tape.close()


_NOTHING = contextlib.nullcontext()
