"""Each kind of derivative, from a compiled function. Each may raise CheckFailed or Untypable."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler import _tape
from adcompiler._compiler.infer.boundary.interface import Route
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.modes import GRADIENT, VALUE
from adcompiler._containers import is_integer, map_leaves, member_at
from adcompiler._errors import UnsupportedError, Untypable
from adcompiler._jit.invocation import InColumns, Invocation, after_effects
from adcompiler._jit.pullbacks import Pullbacks
from adcompiler._suspicions import reviewed
from adcompiler._tape.driver import cotangent_part


def expect(condition: Any) -> None:
    """Leaves an odd call to the tape, which has the error messages."""
    if not condition:
        raise CheckFailed("the call is not of the usual kind")


def gradient(call: Invocation) -> tuple[Any, list[Any]]:
    expect(call.interface.is_scalar)
    results = call.run(call.mode(GRADIENT))
    gradients = call.mirrored(results[call.interface.results :])
    return call.finish(results), gradients


def without_memory(result: Any) -> Any:
    """Its type and shape, which are all that `as_seed` needs."""
    is_array = isinstance(result, np.ndarray)
    return np.broadcast_to(result.dtype.type(0), result.shape) if is_array else result


def _number(x: Any, like: Any) -> complex:
    return (complex if np.iscomplexobj(like) else float)(0 if x is None else x)


def as_seed(cotangent: Any, like: Any) -> Any:
    """In the form that a pullback's program takes."""
    if type(cotangent) is type(like) is float:
        return cotangent
    if cotangent is not None and not np.iscomplexobj(like):
        cotangent = np.real(cotangent)
    if not isinstance(like, np.ndarray):
        return _number(cotangent, like)
    flat = np.zeros(max(like.size, 2), like.dtype)
    if cotangent is not None:
        flat[: like.size].reshape(like.shape)[...] = cotangent
    return flat


def as_tangent(tangent: Any, like: Any) -> Any:
    if type(tangent) is type(like) is np.ndarray and tangent.flags.carray:
        if tangent.shape == like.shape and tangent.dtype == like.dtype:
            return tangent
    if tangent is not None:
        tangent = np.asarray(tangent)
        kinds = "cfiub" if np.iscomplexobj(like) else "fiub"
        expect(tangent.dtype.kind in kinds and tangent.shape == np.shape(like))
    if not isinstance(like, np.ndarray):
        return _number(tangent, like)
    if tangent is None:
        return np.zeros(like.shape, like.dtype)
    return np.require(tangent, like.dtype, ["C", "A"])


def _tangents(call: Invocation, given: Sequence[Any]) -> list[Any]:
    try:
        parts = [member_at(given, place) for place in call.interface.places]
    except (LookupError, AttributeError, TypeError):
        raise CheckFailed("the tangents do not mirror the arguments") from None
    return list(map(as_tangent, parts, inputs_of(call)))


def inputs_of(call: Invocation) -> list[Any]:
    if not call.interface.has_places:
        raise InColumns("a differentiated argument has too many parts for more than a gradient")
    return [call.params[k] for k in call.interface.wrt]


def routes_of(call: Invocation) -> list[Route]:
    if call.interface.routes is None:
        raise Untypable("the result holds a list of unknown length")
    return call.interface.routes


def _like(value: Any, parts: dict[Route, Any]) -> Any:
    def part(route: Route, leaf: Any) -> Any:
        if route not in parts or isinstance(parts[route], np.ndarray):
            return parts.get(route)
        return (
            np.array(parts[route], leaf.dtype)
            if type(leaf) is np.ndarray
            else type(leaf)(parts[route])
        )

    return map_leaves(part, value)


class Back:
    def __init__(self, pullbacks: Pullbacks, outputs: Sequence[Any]) -> None:
        self._pullbacks, self._call = pullbacks, pullbacks.call
        inputs_of(self._call)  # which a recorded `back` needs
        self._routes = routes_of(self._call)
        self._likes = list(map(without_memory, outputs))

    @_tape.direct
    def __call__(self, cotangent: Any) -> list[Any]:
        call, pairs = self._call, zip(self._routes, self._likes, strict=True)
        parts = [cotangent_part(cotangent, route, np.shape(like)) for route, like in pairs]
        run = functools.partial(after_effects, self._pullbacks.backward)
        gradients = reviewed(run, list(map(as_seed, parts, self._likes)))
        mirrored = call.mirrored(gradients)
        if any(map(_tape.is_active, parts)):
            leaves = [member_at(mirrored, place) for place in call.interface.places]
            _tape.record_step(parts, leaves, self._transposed)
        return mirrored

    def _transposed(self, sweep: Any, cotangents: list[Any], wanted: list[bool]) -> Sequence[Any]:
        if sweep.is_recorded:
            raise UnsupportedError("call ad.pullback inside the function that is differentiated")
        call = self._call
        tangents = list(map(as_tangent, cotangents, inputs_of(call)))
        return call.run_backward(call.mode(VALUE, directions=1), tangents)[-len(self._likes) :]


def pullback(call: Invocation) -> tuple[Any, Back]:
    expect(call.interface.repeatable)
    routes_of(call)
    call.copy_inputs()
    results = (pullbacks := Pullbacks(call)).forward()
    call.keep_escapes()
    back = Back(pullbacks, [results[k] for k in call.interface.outputs])
    return call.finish(results), back


def jvp(call: Invocation, given: Sequence[Any]) -> tuple[Any, Any]:
    routes = routes_of(call)
    results = call.run(call.mode(VALUE, directions=1), _tangents(call, given))
    return with_tangent(routes, call.finish(results), results)


def with_tangent(routes: list[Route], value: Any, results: Sequence[Any]) -> tuple[Any, Any]:
    """The value, and its tangent, whose leaves are the last of the results."""
    if routes == [()] and type(value) is type(results[-1]):
        return value, results[-1]
    if is_integer(value) and not np.ndim(value):
        return value, 0.0
    parts = dict(zip(routes, results[len(results) - len(routes) :], strict=True))
    return value, _like(value, parts)


def hessian_product(call: Invocation, vectors: Sequence[Any]) -> list[Any]:
    expect(call.interface.is_scalar)
    results = call.run(call.mode(GRADIENT, directions=1), _tangents(call, vectors))
    call.finish(results)
    return call.mirrored(results[len(results) - len(call.interface.wrt) :])
