"""Each kind of derivative, from a compiled function. Each may raise CheckFailed or Untypable."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler import _tape
from adcompiler._compiler.infer.boundary.interface import Route
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.modes import GRADIENT, PULLBACK, VALUE
from adcompiler._containers import is_integer, map_leaves, member_at
from adcompiler._errors import UnsupportedError, Untypable
from adcompiler._jit.invocation import Invocation
from adcompiler._suspicions import reviewed
from adcompiler._tape.driver import cotangent_part

_MOST_DIRECTIONS = 32  # of a whole basis, in one pass
_BATCH = 8  # of a larger one
Blocks = dict[tuple[Route, Route], np.ndarray]


def _expect(condition: Any) -> None:
    """Leaves an odd call to the run-time path, which has the error messages."""
    if not condition:
        raise CheckFailed("the call is not of the usual kind")


def gradient(call: Invocation) -> tuple[Any, list[Any]]:
    _expect(call.interface.is_scalar)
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
    if cotangent is not None and not np.iscomplexobj(like):
        cotangent = np.real(cotangent)
    if not isinstance(like, np.ndarray):
        return _number(cotangent, like)
    flat = np.zeros(max(like.size, 2), like.dtype)
    if cotangent is not None:
        flat[: like.size].reshape(like.shape)[...] = cotangent
    return flat


def as_tangent(tangent: Any, like: Any) -> Any:
    if tangent is not None:
        tangent = np.asarray(tangent)
        kinds = "cfiub" if np.iscomplexobj(like) else "fiub"
        _expect(tangent.dtype.kind in kinds and tangent.shape == np.shape(like))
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
    return list(map(as_tangent, parts, _inputs(call)))


def _inputs(call: Invocation) -> list[Any]:
    return [call.params[k] for k in call.interface.wrt]


def _routes(call: Invocation) -> list[Route]:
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
    """Runs the function again, on copies of its inputs, together with its backward pass."""

    def __init__(self, call: Invocation, results: Sequence[Any]) -> None:
        self._call, self._routes = call, _routes(call)
        self._likes = [without_memory(results[k]) for k in call.interface.outputs]

    @_tape.direct
    def __call__(self, cotangent: Any) -> list[Any]:
        call, pairs = self._call, zip(self._routes, self._likes, strict=True)
        parts = [cotangent_part(cotangent, route, np.shape(like)) for route, like in pairs]
        run = functools.partial(call.run_backward, call.mode(PULLBACK))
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
        tangents = list(map(as_tangent, cotangents, _inputs(call)))
        return call.run_backward(call.mode(VALUE, directions=1), tangents)[-len(self._likes) :]


def pullback(call: Invocation) -> tuple[Any, Back]:
    _expect(call.interface.repeatable)
    _routes(call)
    call.variant.executable(call.mode(PULLBACK))  # a refusal must come before any effect
    results = call.run(call.mode(VALUE))
    call.keep_inputs()
    back = Back(call, results)
    return call.finish(results), back


def jvp(call: Invocation, given: Sequence[Any]) -> tuple[Any, Any]:
    routes = _routes(call)
    results = call.run(call.mode(VALUE, directions=1), _tangents(call, given))
    value = call.finish(results)
    if is_integer(value) and not np.ndim(value):
        return value, 0.0
    return value, _like(
        value, dict(zip(routes, results[len(results) - len(routes) :], strict=True))
    )


def hessian_product(call: Invocation, vector: Any) -> Any:
    _expect(call.interface.is_scalar)
    results = call.run(call.mode(GRADIENT, directions=1), _tangents(call, [vector]))
    call.finish(results)
    return call.mirrored(results[len(results) - len(call.interface.wrt) :])[0]


def jacobian(call: Invocation, of_gradient: bool) -> tuple[Any, list[Any], Blocks]:
    """The value (or the gradients), zero gradients, and a block for each pair of their leaves."""
    interface, inputs = call.interface, _inputs(call)
    _expect(inputs and not interface.copied and (interface.is_scalar or not of_gradient))
    _expect(not any(map(np.iscomplexobj, inputs)))
    kind, routes = (GRADIENT, interface.places) if of_gradient else (VALUE, _routes(call))
    count = sum(map(np.size, inputs))
    _expect(routes and (interface.repeatable or count <= _MOST_DIRECTIONS))
    if count <= _MOST_DIRECTIONS:
        basis = tuple(map(np.shape, inputs))
        results = call.run(call.mode(kind, directions=count, basis=basis))
        images = [np.asarray(x)[None] if count == 1 else x for x in results[-len(routes) :]]
        results = results[: -len(routes)]
    else:
        results = call.run(call.mode(kind))
        outputs = (
            results[-len(inputs) :] if of_gradient else [results[k] for k in interface.outputs]
        )
        if of_gradient or count <= 2 * sum(map(np.size, outputs)):
            images = _by_columns(call, kind, len(routes))
        else:
            images = _by_rows(call, outputs, count)
    _expect(not any(map(np.iscomplexobj, images)))
    blocks: Blocks = {}
    for route, image in zip(routes, images, strict=True):
        start = 0
        for place, x in zip(interface.places, inputs, strict=True):
            columns = np.moveaxis(image[start : (start := start + np.size(x))], 0, -1)
            block = columns.reshape(image.shape[1:] + np.shape(x))
            blocks[route, place] = block.astype(np.result_type(x), copy=False)
    zeros = call.mirrored([np.zeros_like(x) if np.ndim(x) else 0.0 for x in inputs])
    value = call.finish(results)
    return zeros if of_gradient else value, zeros, blocks


def _split(vector: np.ndarray, likes: Sequence[Any]) -> list[Any]:
    ends = np.cumsum([np.size(like) for like in likes])[:-1]
    return [p.reshape(np.shape(x)) for p, x in zip(np.split(vector, ends), likes, strict=True)]


def _by_columns(call: Invocation, kind: str, outputs: int) -> list[np.ndarray]:
    """For each output, its tangents along the whole basis, on a first axis."""
    inputs, batches = _inputs(call), []
    count = sum(map(np.size, inputs))
    for first in range(0, count, _BATCH):
        units = [_split(unit, inputs) for unit in np.eye(_BATCH, count, first)]
        tangents = [as_tangent(unit[k], x) for k, x in enumerate(inputs) for unit in units]
        batches.append(call.run(call.mode(kind, directions=_BATCH), tangents)[-outputs:])
    return [np.concatenate(parts)[:count] for parts in zip(*batches, strict=True)]


def _by_rows(call: Invocation, outputs: Sequence[Any], count: int) -> list[np.ndarray]:
    _expect(not any(map(np.iscomplexobj, outputs)))
    total = sum(map(np.size, outputs))
    matrix = np.empty((total, count))
    for row in range(total):
        seeds = list(map(as_seed, _split(np.eye(1, total, row)[0], outputs), outputs))
        matrix[row] = np.concatenate(call.run(call.mode(PULLBACK), seeds), axis=None)
    ends = np.cumsum([math.prod(np.shape(y)) for y in outputs])[:-1]
    pairs = zip(np.split(matrix, ends), outputs, strict=True)
    return [rows.T.reshape(count, *np.shape(y)) for rows, y in pairs]
