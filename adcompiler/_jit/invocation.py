"""One call of a compiled function. Nothing shows until `finish`, so it can be dropped or rerun."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from adcompiler import _suspicions as suspicions
from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.interface import copy_of
from adcompiler._compiler.infer.boundary.runtime import Draws
from adcompiler._compiler.ir.failures import CheckFailed, LanesStalled, NanFound, StackFull
from adcompiler._compiler.ir.templates import evaluate
from adcompiler._compiler.modes import GRADIENT, VALUE, Care, Mode
from adcompiler._doubts import doubt
from adcompiler._errors import (
    ADError,
    UnsupportedError,
    Untypable,
    pass_on_interruption,
    unexpected,
)
from adcompiler._jit.callbacks import NAMESPACE
from adcompiler._jit.escapes.runner import Escapes, is_own_fault
from adcompiler._jit.executables import Executable, Native, Scope
from adcompiler._jit.generators import Generators
from adcompiler._jit.variants import Variant
from adcompiler._tape.recording import recording
from adcompiler._tape.replay import Log

T = TypeVar("T")


class InColumns(Untypable):
    """A large argument has been gathered into columns, which serves only its gradient."""


class Invocation:
    def __init__(self, variant: Variant, scope: Scope, log: Log) -> None:
        assert variant.interface is not None
        self.variant, self.interface = variant, variant.interface
        self.found = scope  # by the guards
        self.scope = {**NAMESPACE, **scope, "output": self._defer}
        self.params = [scope.get(name) for name in self.interface.inputs]
        self.generators = Generators([evaluate(x, self.scope) for x in self.interface.generators])
        self.copies = {name: scope[name].copy() for name in self.interface.patched}
        self.escapes = None
        if self.interface.escapes or self.interface.boxed:
            is_native = variant.kind is Native
            self.escapes = Escapes(self.interface, variant.sites, self.scope, log, is_native)
        self.has_run = False
        self.outputs: list[tuple[Any, ...]] = []

    def _defer(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        if not self.has_run:
            self.outputs.append((function, args, kwargs))

    def mode(self, kind: str, **options: Any) -> Mode:
        return Mode(kind, tuple(self.interface.wrt), tuple(self.interface.outputs), **options)

    def run(self, mode: Mode, extra: Sequence[Any] = ()) -> tuple[Any, ...]:
        """Raises CheckFailed or Untypable. A later run draws what the first did."""
        variant, is_derivative = self.variant, mode.kind != VALUE or mode.directions
        if mode.care is Care.PATTERN:
            return self._run(mode, extra)
        if is_derivative and (trace := suspicions.current_trace()):
            trace.lines |= variant.lines
            inputs = [*extra, trace.trusted, trace.last_rank]
            return self._run(mode._replace(care=Care.TRACE), inputs)
        was_at_pole = mode in variant.at_poles
        if not was_at_pole and mode not in variant.needs_care:
            with contextlib.suppress(NanFound, LanesStalled):
                return self._run(mode, extra)
        try:
            results = self._run(mode._replace(care=Care.WATCHFUL), extra)
        except NanFound:
            variant.at_poles.add(mode)
            return self._run_at_pole(mode, extra)
        variant.at_poles.discard(mode)
        if not was_at_pole:
            variant.needs_care.add(mode)
        return results

    def _run_at_pole(self, mode: Mode, extra: Sequence[Any]) -> tuple[Any, ...]:
        if self.escapes and self.escapes.has_gradients:  # which only the tape can trace
            if not self.has_run:
                raise CheckFailed("an infinite slope is met")
            doubt(*suspicions.POLE)
            return self._run(mode._replace(care=Care.FULL), extra)
        results = self._run(mode._replace(care=Care.FULL), extra)
        if suspicions.current():  # this is one step of a larger derivative, which is traced whole
            suspicions.suspect_pole()
            return results
        if mode.kind == GRADIENT and mode.directions:  # a doubt of the gradient is one of these too
            self.run(self.mode(GRADIENT))
        count = len(mode.outputs if mode.kind == VALUE else mode.wrt)
        matters = suspicions.weights(results[len(results) - count :], suspicions.is_bounded)
        seeds = suspicions.weights(extra, np.asarray)
        suspicions.investigate(
            lambda: self.run(mode, seeds)[len(results) - count :], matters, {suspicions.POLE}
        )
        return results

    def _run(self, mode: Mode, extra: Sequence[Any]) -> tuple[Any, ...]:
        if mode not in self.variant.over_budget:
            with contextlib.suppress(StackFull):
                return self._run_once(mode, extra)
            self.variant.over_budget.add(mode)
        return self._run_once(mode._replace(checkpoints=True), extra)

    def _run_once(self, mode: Mode, extra: Sequence[Any]) -> tuple[Any, ...]:
        return self.execute(self.variant.executable(mode), [*self.inputs(), *extra])

    def inputs(self) -> list[Any]:
        names = self.interface.inputs
        return [self.copies.get(names[k], self.params[k]) for k in self.interface.passed]

    def execute(self, executable: Executable, inputs: list[Any]) -> tuple[Any, ...]:
        if not self.has_run:
            self.outputs.clear()
        try:
            if self.escapes:
                self.escapes.begin()
            with recording(()):
                results = self._with_draws(executable, inputs)
            if self.escapes and not self.has_run:
                self.escapes.verify()
        except (CheckFailed, MemoryError):
            raise
        except Exception as error:  # from a callback; the plain call's own is raised later
            pass_on_interruption(error)
            if self.escapes and is_own_fault(error):
                raise unexpected(error) from error
            raise CheckFailed(f"{type(error).__name__} is raised") from error
        self.has_run = True
        return results

    def _with_draws(self, executable: Executable, inputs: list[Any]) -> tuple[Any, ...]:
        if not (stand_ins := self.generators.stand_ins):
            return executable(inputs, {**self.scope, "draws": Draws()})
        scope = {name: stand_ins.get(id(x), x) for name, x in self.scope.items()}
        with self.generators.run(is_repeat=self.has_run) as scope["draws"]:
            return executable(inputs, scope)

    def run_backward(self, mode: Mode, extra: Sequence[Any]) -> tuple[Any, ...]:
        return after_effects(self.run, mode, extra)

    def copy_inputs(self) -> None:
        """For runs that come after the arguments may have changed."""
        self.params = [np.copy(x) if isinstance(x, np.ndarray) else x for x in self.params]

    def keep_escapes(self) -> None:
        """Likewise, after the first run."""
        if self.escapes:
            self.escapes.keep()

    def flush(self) -> None:
        outputs, self.outputs = self.outputs, []
        for function, args, kwargs in outputs:
            function(*args, **kwargs)

    def finishing_scope(self) -> Scope:
        """What the statements that write back need. It can be had once."""
        copies, self.copies = self.copies, {}
        return {**self.scope, **{copy_of(name).name: copy for name, copy in copies.items()}}

    def finish(self, results: Sequence[Any]) -> Any:
        """Makes the function's effects real, and gives its value."""
        self.flush()
        if self.escapes:
            self.escapes.finish()
            self.variant.has_completed = True
        scope = self.finishing_scope()
        scope["_r_"] = results
        exec(self.variant.finishing, scope)
        return scope["_value_"]

    def serve(self, use: Callable[["Invocation"], T]) -> T:
        """A call that is abandoned leaves no trace. One that is interrupted keeps its prints."""
        with self.generators.locked() if self.generators.all else contextlib.nullcontext():
            try:
                return use(self)
            except (Untypable, CheckFailed):
                self.generators.give_back()
                raise
            except BaseException:
                self.flush()
                raise

    def mirrored(self, gradients: Sequence[Any]) -> list[Any]:
        return eval(self.variant.mirroring, {**self.scope, "_g_": gradients})  # type: ignore[no-any-return]


def after_effects(run: Callable[..., T], *args: Any) -> T:
    """Once the call has had its effects, there is no other path to take."""
    try:
        return run(*args)
    except Untypable as error:
        raise refusal(error, "Call ad.pullback inside the differentiated function.") from None
    except CheckFailed as failure:
        raise failure.__cause__ or ADError(f"the backward pass failed: {failure}") from None


def refusal(error: Untypable, advice: str) -> ADError:
    calls = [error.where] if error.where else []
    reason = f"cannot compile to native code: {error.reason}"
    own = error.obstacle.advice if isinstance(error.obstacle.advice, Advice) else ""
    return UnsupportedError.at(calls, reason, f"{own} {advice}".strip())
