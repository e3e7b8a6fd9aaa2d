"""What a dumped function does where a real call would start again: it calls the original."""

import contextlib
import contextvars
import functools
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler._api.higher import jvp
from adcompiler._api.tiers import Tiers
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.boundary.runtime import Draws
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._containers import is_inexact, leaves, map_values
from adcompiler._doubts import Reporting
from adcompiler._errors import ADError
from adcompiler._jit.dump.references import named

Function = Callable[..., Any]
# A library's function raises one of the last three, and the original may have a handler for it.
_GIVING_UP = CheckFailed, ArithmeticError, LookupError, ValueError
_states: contextvars.ContextVar[list[tuple[Any, Any]]] = contextvars.ContextVar("states")


def pullback(
    function: Any,
    /,
    *args: Any,
    argnums: tuple[int | str, ...] | None = None,
    has_aux: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Call a function on the tape, and return its value and `back`.

    `back(dy)` gives a cotangent for each of `argnums`, which are all the positional arguments
    unless they are given.

    Examples:
        >>> from adcompiler.runtime import pullback
        >>> y, back = pullback(np.polyval, np.array([1.0, 0.0, 0.0]), 3.0, argnums=(1,))
        >>> float(y), back(1.0)
        (9.0, (6.0,))
    """
    active = range(len(args)) if argnums is None else argnums
    return _on_tape(Request(function, args, kwargs, list(active), has_aux))


def _on_tape(request: Request) -> tuple[Any, Any]:
    with Reporting(request.function):
        value, pull = Tiers("auto").on_tape(request, 1, outlives_writes=True)

    def back(dy: Any) -> tuple[Any, ...]:
        with Reporting(request.function):
            return tuple(pull((dy, None) if request.has_aux else dy))

    return value, back


def draws_from(*generators: Any) -> None:
    """Note the states of random generators, so that a fallback can draw the same numbers."""
    _states.get([]).extend(Draws([_GLOBAL.get(id(x), x) for x in generators]).states())


_GLOBAL = {id(np.random): np.random.mtrand._rand, id(random): random._inst}  # type: ignore[attr-defined]


def falls_back_on(
    reference: str,
    argnums: tuple[int | str, ...] = (),
    *,
    tangents: int = 0,
    keywords: Sequence[str] = (),
    has_aux: bool = False,
    has_effects: bool = False,
) -> Callable[[Function], Function]:
    """Make a dumped function ask the original where its own code is not enough.

    That is where a `require` fails, or where a derivative is NaN, which may be zero times inf.
    The original is imported only then. `__wrapped__` is the dumped function with no fallback.

    With `argnums` the dumped function is a pullback, unless its last positional parameters are
    `tangents`. `keywords` are the parameters that the original takes by name. With `has_effects`
    the original must not run once the dumped function has finished.

    Examples:
        >>> from adcompiler.runtime import falls_back_on, require
        >>> @falls_back_on("math:fabs")
        ... def fabs_value(x):
        ...     require(x >= 0, "x is negative")
        ...     return x
        >>> fabs_value(-2.0)
        2.0
    """

    def decorate(dumped: Function) -> Function:
        signature = inspect.signature(dumped)

        @functools.wraps(dumped)
        def run(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            call = _Call(reference, argnums, has_aux, bound, keywords, tangents)
            token = _states.set(call.states)
            try:
                result = dumped(*args, **kwargs)
            except _GIVING_UP as error:
                if (function := call.original()) is None:
                    error.add_note(f"A real call would go on in {reference}, which was not found.")
                    raise
            else:
                return result if has_effects or not argnums else call.reviewed(result)
            finally:
                _states.reset(token)
            Draws.restore(call.states)
            return call.ask(function)

        return run

    return decorate


class _Call:
    def __init__(
        self,
        reference: str,
        argnums: tuple[int | str, ...],
        has_aux: bool,
        bound: inspect.BoundArguments,
        keywords: Sequence[str],
        tangents: int,
    ) -> None:
        self.reference, self.argnums, self.has_aux = reference, argnums, has_aux
        self.kwargs = {name: bound.arguments[name] for name in keywords} | bound.kwargs
        count = len(bound.args) - tangents
        self.args, self.tangents = bound.args[: count - len(keywords)], bound.args[count:]
        self.states: list[tuple[Any, Any]] = []

    def original(self) -> Function | None:
        try:
            return named(self.reference)  # type: ignore[no-any-return]
        except (ADError, AttributeError, ImportError):
            return None

    def ask(self, function: Function) -> Any:
        """What the dumped function should have returned."""
        args, kwargs = self.args, self.kwargs
        if not self.argnums:
            return function(*args, **kwargs)
        if self.tangents:
            moving = [args[k] for k in self.argnums]  # type: ignore[index]
            given = dict(zip(self.argnums, _arranged(self.tangents, moving), strict=True))
            tangents = [given.get(k) for k in range(len(args))]
            return jvp(functools.partial(function, **kwargs), args, tangents)
        value, back = _on_tape(Request(function, args, kwargs, list(self.argnums), self.has_aux))
        return value, lambda dy: back(_arranged(dy, value[0] if self.has_aux else value))

    def reviewed(self, result: tuple[Any, Any]) -> tuple[Any, Any]:
        value, derivative = result
        if self.tangents:
            return value, self.unless_nan(derivative, value, lambda tangent: tangent)
        # `back` may be called when the caller has written to the arguments, or to the value.
        self.args, self.kwargs, first = map(_with_own_arrays, (self.args, self.kwargs, value))

        @functools.wraps(derivative)
        def back(dy: Any) -> Any:
            with np.errstate(all="ignore"):
                return self.unless_nan(derivative(dy), first, lambda pull: pull(dy))

        return value, back

    def unless_nan(self, found: Any, value: Any, use: Function) -> Any:
        if not any(np.isnan(x).any() for x in _floats(found)) or not (function := self.original()):
            return found
        with self.drawing_again():
            again, derivative = self.ask(function)
        # If the values differ, then a global has changed meanwhile, or the function itself has.
        pairs = zip(_floats(value), _floats(again), strict=False)
        is_same = all(np.allclose(*pair, rtol=1e-4, equal_nan=True) for pair in pairs)
        return use(derivative) if is_same else found

    @contextlib.contextmanager
    def drawing_again(self) -> Iterator[None]:
        now = Draws([generator for generator, _ in self.states]).states()
        Draws.restore(self.states)
        try:
            yield
        finally:
            Draws.restore(now)


def _floats(value: Any) -> list[Any]:
    return [x for _, x in leaves(value) if is_inexact(x)]


def _with_own_arrays(given: Any) -> Any:
    """Other objects stay themselves, since the function may tell them by their identity."""
    if type(given) in (tuple, list):
        return type(given)(map(_with_own_arrays, given))
    if type(given) is dict:
        return {key: _with_own_arrays(x) for key, x in given.items()}
    return given.copy() if isinstance(given, np.ndarray) else given


def _arranged(parts: Any, like: Any) -> Any:
    """One part for each float in `like`, in the containers that it has."""
    rest = (x for _, x in leaves(parts) if x is not None)
    if not _floats(like):  # integers count as floats where they are differentiated
        return map_values(lambda _: next(rest), like)
    return map_values(lambda x: next(rest) if is_inexact(x) else None, like)
