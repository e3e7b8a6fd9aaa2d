"""Builds the blocks of a Jacobian from a pullback, or from its transpose, one call at a time."""

import math
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler._api.derived import Function
from adcompiler._containers import is_inexact, leaves, map_leaves, member_at
from adcompiler._tape.calls.dispatch import call

Floats = list[tuple[Any, Any]]  # each with its path
Blocks = dict[tuple[Any, Any], Any]  # by the paths of an output and of an input


def floats_of(value: Any) -> Floats:
    return [(path, leaf) for path, leaf in leaves(value) if is_inexact(leaf)]


def size_of(floats: Floats) -> int:
    return sum(np.size(leaf) for _, leaf in floats)


def _images(linear: Function, like: Any, path: Any, leaf: Any, unit: complex = 1.0) -> list[Any]:
    """What a linear map makes of each basis vector of one leaf."""
    images = []
    for position in range(np.size(leaf)):
        basis = np.zeros(np.shape(leaf), np.result_type(leaf))
        basis.flat[position] = unit
        images.append(linear(map_leaves(lambda at, _, v=basis: v if at == path else None, like)))  # type: ignore[misc]
    return images


def _stacked(images: list[Any], path: Any, shape: tuple[int, ...], is_transposed: bool) -> Any:
    rows = call(np.array, [member_at(image, path) for image in images])
    rows = rows.reshape(len(images), math.prod(rows.shape[1:]))
    return call(np.array, rows.T if is_transposed else rows, order="C").reshape(shape)


def by_rows(back: Function, value: Any, inputs: Floats, holomorphic: bool = False) -> Blocks:
    blocks = {}
    if holomorphic and not all(np.iscomplexobj(x) for _, x in (*inputs, *floats_of(value))):
        raise TypeError(
            "holomorphic=True needs a complex function of complex arguments. "
            "Convert a real argument with x + 0j."
        )
    for output, y in floats_of(value):
        rows = _images(back, value, output, y)
        imaginary = _images(back, value, output, y, 1j) if np.iscomplexobj(y) else None
        for path, x in inputs if rows else ():
            shape = np.shape(y) + np.shape(x)
            block = _stacked(rows, path, shape, False)
            if imaginary:
                part = call(np.multiply, 1j, _stacked(imaginary, path, shape, False))
                block = _joined(block, part, np.iscomplexobj(x), holomorphic)
            blocks[output, path] = block
    return blocks


def _joined(of_real: Any, of_imaginary: Any, by_complex: bool, holomorphic: bool) -> Any:
    """From the gradient of the result's real part, and 1j times that of its imaginary part."""
    if not by_complex:
        return call(np.add, of_real, of_imaginary)
    if not holomorphic:
        raise TypeError(
            "a complex function of a complex argument has no single Jacobian. "
            "Pass holomorphic=True, return its real and imaginary parts, or use ad.jvp."
        )
    # These are the Cauchy-Riemann equations.
    slack = np.sqrt(np.finfo(of_real.dtype).eps) * np.max(np.abs(of_real), initial=0)
    if np.any(np.abs(of_real + of_imaginary) > slack):
        doubts.doubt(
            "holomorphic=True was given, but the function is not holomorphic at this point",
            "Look for abs, conj, real or imag of a differentiated value.",
        )
    return call(np.conj, of_real)


def by_columns(forward: Function, zeros: Any, outputs: Floats, prefix: tuple[int, ...]) -> Blocks:
    """`prefix` leads from what `forward` gives to the tangent of the value."""
    blocks = {}
    for path, x in floats_of(zeros):
        columns = _images(forward, zeros, path, x)
        for output, y in outputs if columns else ():
            block = _stacked(columns, (*prefix, *output), np.shape(y) + np.shape(x), True)
            dtype = np.result_type(x, 1j) if np.iscomplexobj(y) else np.result_type(x)
            blocks[output, path] = call(np.asarray, block, dtype)
    return blocks
