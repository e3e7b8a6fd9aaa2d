"""A dense Jacobian from a compiled function. It may raise CheckFailed or Untypable."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.interface import Route
from adcompiler._compiler.modes import GRADIENT, VALUE, Mode
from adcompiler._containers import member_at
from adcompiler._errors import Untypable
from adcompiler._jit.derivatives import as_seed, as_tangent, expect, inputs_of, routes_of
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.pullbacks import Pullbacks

_MOST_DIRECTIONS = 32  # of a whole basis, in one pass
_BATCH = 8  # of a larger one
Blocks = dict[tuple[Route, Route], np.ndarray]


def not_holomorphic() -> Untypable:
    return Untypable("a holomorphic Jacobian has no native form")


def expect_room(rows: int, columns: int) -> None:
    """Fails at once, where filling the matrix bit by bit would exhaust the machine."""
    try:
        np.empty((rows, columns))  # its pages are never touched
    except MemoryError:
        raise MemoryError(
            f"a dense Jacobian of {rows:,} by {columns:,} needs {rows * columns / 125e6:,.0f} GB. "
            "Use ad.sparse_jacobian or ad.sparse_hessian, or ad.linearize for its products."
        ) from None


def jacobian(
    call: Invocation, of_gradient: bool, way: str
) -> tuple[Any, list[Any], Blocks, Mode | None]:
    """The value, zero gradients, a block for each pair of their leaves, and the mode if one ran.

    With `of_gradient` the value is a pair: the function's own, and the gradients.
    """
    interface, inputs = call.interface, inputs_of(call)
    expect(inputs and (interface.is_scalar or not of_gradient))
    expect(not any(map(np.iscomplexobj, inputs)))
    kind, routes = (GRADIENT, interface.places) if of_gradient else (VALUE, routes_of(call))
    count, way = sum(map(np.size, inputs)), "forward" if of_gradient else way
    is_one_pass, mode = count <= _MOST_DIRECTIONS and way != "reverse", None
    expect(routes and (interface.repeatable or is_one_pass))
    if is_one_pass:
        mode = call.mode(kind, directions=count, basis=tuple(map(np.shape, inputs)))
        results = call.run(mode)
        images = [np.asarray(x)[None] if count == 1 else x for x in results[-len(routes) :]]
        results = results[: -len(routes)]
    else:
        results = call.run(call.mode(kind))
        outputs = outputs_of(call, results, of_gradient)
        expect(not any(map(np.iscomplexobj, outputs)))
        expect_room(total := sum(map(np.size, outputs)), count)
        if way == "forward" or (way == "auto" and count <= 2 * total):
            images = _by_columns(call, kind, outputs)
        else:
            images = _by_rows(call, outputs, count)
    expect(not any(map(np.iscomplexobj, images)))
    zeros = call.mirrored([np.zeros_like(x) if np.ndim(x) else 0.0 for x in inputs])
    blocks = _blocks(routes, images, interface.places, inputs)
    gradients = call.mirrored(results[interface.results :]) if of_gradient else None
    lists = {at for at in interface.places if isinstance(member_at(zeros, at), list | tuple)}
    if lists:
        blocks = _by_item(blocks, lists if of_gradient else set(), lists)
    value = call.finish(results)
    return (value, gradients) if of_gradient else value, zeros, blocks, mode


def outputs_of(call: Invocation, results: Sequence[Any], of_gradient: bool) -> Sequence[Any]:
    if of_gradient:
        return results[call.interface.results :][: len(call.interface.wrt)]
    return [results[k] for k in call.interface.outputs]


def _blocks(
    routes: list[Route], images: list[np.ndarray], places: list[Route], inputs: list[Any]
) -> Blocks:
    blocks: Blocks = {}
    for route, image in zip(routes, images, strict=True):
        start = 0
        for place, x in zip(places, inputs, strict=True):
            columns = np.moveaxis(image[start : (start := start + np.size(x))], 0, -1)
            block = columns.reshape(image.shape[1:] + np.shape(x))
            blocks[route, place] = block.astype(np.result_type(x), copy=False)
    return blocks


def _by_item(blocks: Blocks, outputs: set[Route], inputs: set[Route]) -> Blocks:
    """A long list of floats is one array to compiled code, but each of its items has a block."""
    found: Blocks = {}
    for (route, place), whole in blocks.items():
        rows = [(route, whole)]
        if route in outputs:
            rows = [((*route, k), whole[k, ...]) for k in range(len(whole))]
        for row, block in rows:
            if place in inputs:
                found.update(((row, (*place, k)), block[..., k]) for k in range(block.shape[-1]))
            else:
                found[row, place] = block
    return found


def split(vector: np.ndarray, likes: Sequence[Any]) -> list[Any]:
    """A part of the vector in the shape of each of `likes`."""
    parts, start = [], 0
    for like in likes:
        parts.append(vector[start : (start := start + np.size(like))].reshape(np.shape(like)))
    return parts


def pushed(call: Invocation, mode: Mode, directions: np.ndarray, count: int) -> Sequence[Any]:
    """The tangents of the last `count` results, with the rows of `directions` on a first axis."""
    inputs = inputs_of(call)
    units = [split(direction, inputs) for direction in directions]
    tangents = [as_tangent(unit[k], x) for k, x in enumerate(inputs) for unit in units]
    images = call.run(mode._replace(directions=len(units), has_values=False), tangents)[-count:]
    return [np.asarray(x)[None] for x in images] if len(units) == 1 else images


def pulled(
    backward: Callable[[list[Any]], Any], weights: np.ndarray, outputs: Sequence[Any]
) -> np.ndarray:
    """A vector over the outputs, times the Jacobian."""
    seeds = list(map(as_seed, split(weights, outputs), outputs))
    return np.concatenate(backward(seeds), axis=None)


def _by_columns(call: Invocation, kind: str, outputs: Sequence[Any]) -> list[np.ndarray]:
    """For each output, its tangents along the whole basis, on a first axis."""
    count = sum(map(np.size, inputs_of(call)))
    images = [np.empty((count, *np.shape(y)), np.result_type(y)) for y in outputs]
    for first in range(0, count, _BATCH):
        batch = pushed(call, call.mode(kind), np.eye(_BATCH, count, first), len(outputs))
        for image, part in zip(images, batch, strict=True):
            image[first : first + _BATCH] = part[: count - first]
    return images


def _by_rows(call: Invocation, outputs: Sequence[Any], count: int) -> list[np.ndarray]:
    total = sum(map(np.size, outputs))
    matrix, backward = np.empty((total, count)), Pullbacks(call).backward
    for row in range(total):
        matrix[row] = pulled(backward, np.eye(1, total, row)[0], outputs)
    pairs = zip(np.split(matrix, np.cumsum([*map(np.size, outputs)])[:-1]), outputs, strict=True)
    return [rows.T.reshape(count, *np.shape(y)) for rows, y in pairs]
