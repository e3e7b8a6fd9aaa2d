"""The base of the callables that go straight to machine code, and `jit`."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, overload

from adcompiler import _doubts as doubts
from adcompiler._api.argnums import check_options, signature_of
from adcompiler._api.derived import Derived, Function, typed_as
from adcompiler._api.signatures import Backend, CompiledFunction, JitDecorator, P, R
from adcompiler._api.tiers import Tiers
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.modes import VALUE, Mode
from adcompiler._jit.attempts import resolve_backend
from adcompiler._jit.catalog import named
from adcompiler._jit.entry_point import FastPaths, Recipe, share_errstate
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.outlining import makes_machine_code
from adcompiler._jit.report import Report
from adcompiler._library import engine
from adcompiler._library.solvers.measuring import apply
from adcompiler._tape.calls.dispatch import call


class Compiled(Derived, functools.partial):  # type: ignore[type-arg]
    """It is a `partial` only so that a call can reach machine code without a Python frame."""

    works_with_tapes = True

    def __new__(cls, f: Function, *options: Any) -> Any:
        return super().__new__(cls, callable)

    def __init__(self, f: Function, *options: Any) -> None:
        super().__init__(f, *options)
        self._fast_paths = FastPaths(self._general)
        self._send_calls_to(self._general)

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes any call, at some cost."""
        raise NotImplementedError

    @property
    def func(self) -> Function:  # type: ignore[override]
        return self._general

    @functools.cached_property
    def __signature__(self) -> inspect.Signature | None:
        return signature_of(self.function)

    def _send_calls_to(self, target: Function) -> None:
        functools.partial.__setstate__(self, (target, (), None, vars(self)))  # type: ignore[attr-defined]

    def _use_fast_path(
        self, call: Invocation, mode: Mode, recipe: Callable[[], Recipe | None], kind: Any = None
    ) -> None:
        self._send_calls_to(self._fast_paths.after(call, mode, recipe, kind))


class Usual:
    """The fast path of a public function that is given the user's function at each call."""

    def __init__(self) -> None:
        self.call: Function = _unserved
        self._fast_paths = FastPaths(_unserved)

    def note(self, call: Invocation, mode: Mode, recipe: Callable[[], Recipe | None]) -> None:
        self.call = self._fast_paths.after(call, mode, recipe)


def _unserved(*call: Any) -> None:
    return None


def last_usual(f: Function, backend: str, *kind: Any) -> Usual:
    """A fast path guards the function too, so an id that is used again does no harm."""
    return _usual(id(getattr(f, "__code__", f)), resolve_backend(backend), *kind)


@functools.lru_cache(256)
def _usual(*key: Any) -> Usual:
    return Usual()


def for_readers(request: Request) -> Request:
    """With its arguments checked and named, for `source` and `explain`."""
    with contextlib.suppress(ValueError):  # compiled functions may have no signature
        inspect.signature(request.function, follow_wrapped=False).bind(
            *request.args, **request.kwargs
        )
    return named(request)


class CompiledValue(Compiled):
    """Computes a value and no derivative. Where that cannot be typed, Python computes it."""

    backend: str

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        raise NotImplementedError

    def _in_python(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        def compiled(call: Invocation) -> tuple[Any]:
            mode = call.mode(VALUE)
            value = call.finish(call.run(mode))
            self._use_fast_path(call, mode, lambda: Recipe(call.interface.result))
            return (value,)

        request, tiers = self._request(args, kwargs), Tiers(self.backend)
        with doubts.Reporting(self.function):
            if found := tiers.typed(request, compiled) or tiers.replayed(request):
                return found[0]
        value = self._in_python(*args, **kwargs)
        tiers.note_success()
        return value

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The generated Python for arguments of these types, as a module. `f` is not called."""
        from adcompiler._jit.dump.modules import value_source

        return value_source(for_readers(self._request(args, kwargs)))

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """What is native for arguments of these types. `f` is not called."""
        from adcompiler._jit.explain import explain

        request = for_readers(self._request(args, kwargs))
        return explain(request, self.backend, lambda call: call.mode(VALUE))


class Jitted(CompiledValue):
    typed_as = "plain_call"

    def __init__(self, f: Function, backend: str) -> None:
        super().__init__(f, backend)
        check_options(f, backend)
        self.backend, self.__doc__ = backend, f.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        bound = Jitted(MethodType(self.function, instance), self.backend)
        bound._send_calls_to(MethodType(self, instance))  # whose fast path lasts
        return bound

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        return Request(self.function, args, kwargs)

    def _in_python(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self.function, *args, **kwargs)


@overload
def jit(f: Callable[P, R], *, backend: Backend = "auto") -> CompiledFunction[P, R]: ...
@overload
def jit(f: None = None, *, backend: Backend = "auto") -> JitDecorator: ...
@typed_as("jit")
def jit(f: Function | None = None, *, backend: str = "auto") -> Any:
    """`f`, compiled: the same results, effects and exceptions. It is differentiated as `f`.

    Examples:
        >>> @ad.jit
        ... def halvings(x):
        ...     count = 0
        ...     while x > 1:
        ...         x, count = x / 2, count + 1
        ...     return count
        >>> halvings(1000.0)
        10
    """
    if f is None:
        return functools.partial(jit, backend=backend)
    return Jitted(f, backend)


class _Callback(Jitted):
    """A function that a solver calls. Once typing fails, Python gets all its calls."""

    def _in_python(self, /, *args: Any, **kwargs: Any) -> Any:
        self._send_calls_to(self.function)
        return self.function(*args, **kwargs)

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        return Request(self.function, args, kwargs, callbacks=())  # which allows no escapes


@functools.lru_cache(256)
def _caller(code: Any) -> _Callback:
    """One for all closures of the same code, so that its fast path lasts from solve to solve."""
    own = FunctionType(apply.__code__.replace(), apply.__globals__)
    return _Callback(own, "auto")


def _compiled(f: Function) -> Function:
    code: Any = getattr(getattr(f, "__func__", f), "__code__", type(f))
    if not makes_machine_code():
        return f
    share_errstate()
    return functools.partial(_caller(code), f)


engine.on_tape[engine.compiled] = _compiled
