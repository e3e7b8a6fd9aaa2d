"""One call of a compiled function. Nothing shows until `finish`, so it can be dropped or rerun."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.boundary.runtime import Draws
from adcompiler._compiler.ir.failures import CheckFailed, NanFound, SliceClamped
from adcompiler._compiler.ir.templates import evaluate
from adcompiler._compiler.modes import Mode
from adcompiler._errors import ADError, Location, UnsupportedError, Untypable
from adcompiler._jit import catalog
from adcompiler._jit.callbacks import NAMESPACE
from adcompiler._jit.executables import Scope
from adcompiler._jit.variants import Variant
from adcompiler._tape.diagnosis import debugs_nans
from adcompiler._tape.recording import recording

T = TypeVar("T")
INTERPRETER = "interpreter"  # for debugging: the run-time path alone
_QUIET = "ignore", "warn"


def resolve_backend(backend: str) -> str:
    chosen = os.environ.get("ADCOMPILER_BACKEND") or "auto" if backend == "auto" else backend
    if chosen not in (choices := ("auto", "numpy", "native", INTERPRETER)):
        raise ValueError(f"ADCOMPILER_BACKEND must be one of {choices}, not {chosen!r}")
    return INTERPRETER if debugs_nans() else chosen


def traps_float_errors() -> bool:
    return any(mode not in _QUIET for mode in np.geterr().values())


class Invocation:
    def __init__(self, variant: Variant, scope: Scope) -> None:
        assert variant.interface is not None
        self.variant, self.interface = variant, variant.interface
        self.scope = {**NAMESPACE, **scope, "output": self._defer}
        self.params = [scope.get(name) for name in self.interface.inputs]
        self.generators = [evaluate(x, self.scope) for x in self.interface.generators]
        self.entry_states = Draws(self.generators).states()
        self.has_run = False
        self.outputs: list[tuple[Any, ...]] = []

    def _defer(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        if not self.has_run:
            self.outputs.append((function, args, kwargs))

    def mode(self, kind: str, **options: Any) -> Mode:
        return Mode(kind, tuple(self.interface.wrt), tuple(self.interface.outputs), **options)

    def run(self, mode: Mode, extra: Sequence[Any] = ()) -> tuple[Any, ...]:
        """Raises CheckFailed or Untypable. A later run draws what the first did."""
        variant, careful = self.variant, mode._replace(careful=True)
        if mode not in variant.needs_care:
            with contextlib.suppress(NanFound):
                return self._run(mode, extra)
        results = self._run(careful, extra)
        if not any(np.isnan(result).any() for result in results):
            variant.needs_care.add(mode)
        return results

    def _run(self, mode: Mode, extra: Sequence[Any]) -> tuple[Any, ...]:
        executable = self.variant.executable(mode)
        inputs = [*(self.params[k] for k in self.interface.passed), *extra]
        draws = self.scope["draws"] = Draws(self.generators)
        states, keeps_draws = draws.states(), False
        draws.restore(self.entry_states)
        try:
            with recording(()):
                results = executable(inputs, self.scope)
            draws.finish()
            keeps_draws, self.has_run = not self.has_run, True
            return results
        except (CheckFailed, MemoryError):
            raise
        except Exception as error:  # from a callback; the plain call's own is raised later
            raise CheckFailed(f"{type(error).__name__} is raised") from error
        finally:
            if not self.has_run:
                self.outputs.clear()
            if not keeps_draws:
                draws.restore(states)

    def run_backward(self, mode: Mode, extra: Sequence[Any]) -> tuple[Any, ...]:
        """Once the call has had its effects, there is no other path to take."""
        try:
            return self.run(mode, extra)
        except Untypable as error:
            raise _refusal(error, "Call ad.pullback inside the differentiated function.") from None
        except CheckFailed as failure:
            raise failure.__cause__ or ADError(f"the backward pass failed: {failure}") from None

    def keep_inputs(self, keep: Callable[[np.ndarray], Any] = np.copy) -> None:
        """For runs that come after the arguments may have changed."""
        self.params = [keep(x) if isinstance(x, np.ndarray) else x for x in self.params]

    def flush(self) -> None:
        for function, args, kwargs in self.outputs:
            function(*args, **kwargs)
        self.outputs.clear()

    def finish(self, results: Sequence[Any]) -> Any:
        """Makes the function's effects real, and gives its value."""
        self.flush()
        scope = {**self.scope, "_r_": results}
        exec(self.variant.finishing, scope)
        return scope["_value_"]

    def mirrored(self, gradients: Sequence[Any]) -> list[Any]:
        return eval(self.variant.mirroring, {**self.scope, "_g_": gradients})  # type: ignore[no-any-return]


def _catalog(request: Request, backend: str) -> catalog.Catalog:
    return catalog.catalog_for(request, "numpy" if backend == "numpy" else "native")


def find_variant(request: Request, backend: str) -> tuple[Variant, Scope]:
    """The typed code for a call, and the objects that its guards found. Raises Untypable."""
    found = _catalog(request, backend).find(request)
    if found is None:
        raise Untypable(f"it has over {catalog.MOST_VARIANTS} kinds of call")
    if obstacle := found[0].typing.obstacle:
        raise Untypable(*obstacle)
    return found


def attempt(request: Request, backend: str, use: Callable[[Invocation], T]) -> T | Untypable | None:
    """What `use` makes of the compiled call, or why it cannot, or None if the settings forbid it.

    `use` may raise CheckFailed or Untypable until it has called `finish`.
    """
    if backend == INTERPRETER or traps_float_errors():
        return None
    try:
        variant, scope = find_variant(request, backend)
    except Untypable as error:
        return _untyped(error, backend)
    assert variant.interface is not None
    if backend == "native" and variant.interface.interpreted:
        name, filename, line = variant.interface.interpreted[0]
        _untyped(Untypable(f"{name} has no native form", Location(filename, line, "")), backend)
    invocation = Invocation(variant, scope)
    try:
        return use(invocation)
    except Untypable as error:
        Draws.restore(invocation.entry_states)
        return _untyped(error, backend)
    except CheckFailed as failure:
        Draws.restore(invocation.entry_states)
        if variant.typing.clamps_slices or not isinstance(failure, SliceClamped):
            return Untypable(f"native code gave up where {failure}", failure.where)
    _catalog(request, backend).clamp_slices(variant, request)
    return attempt(request, backend, use)


def _untyped(error: Untypable, backend: str) -> Untypable:
    if backend == "native":
        raise _refusal(error, 'With backend="auto", the interpreter runs what is not native.')
    return error


def _refusal(error: Untypable, advice: str) -> ADError:
    calls = [error.where] if error.where else []
    return UnsupportedError.at(calls, f"cannot compile to native code: {error.reason}", advice)
