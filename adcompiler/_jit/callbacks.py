"""Derivatives of the library calls that typed code makes, which the tape supplies."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from adcompiler import _suspicions as suspicions
from adcompiler import _tape
from adcompiler._compiler.infer.boundary import runtime

Function = Callable[..., Any]


def pullback_of(function: Function, count: int, wanted: tuple[int, ...]) -> Function:
    """Takes the `count` operands and a cotangent for each result."""
    return functools.partial(_pull_back, function, count, wanted)


def pushforward_of(function: Function, count: int, moving: tuple[int, ...]) -> Function:
    """Takes the `count` operands and a tangent for each that is `moving`."""
    return functools.partial(_push_forward, function, count, moving)


def results_of(function: Function, positions: tuple[int, ...]) -> Function:
    """Leaves out the results that are not used, which a cotangent of zeros would not show."""
    return functools.partial(_some_results, function, positions)


def _some_results(function: Function, positions: tuple[int, ...], *operands: Any) -> Any:
    results = function(*operands)
    return _unpacked(tuple([results[position] for position in positions]))


def _pull_back(function: Function, count: int, wanted: tuple[int, ...], *operands: Any) -> Any:
    _, back = _tape.vjp(function, operands[:count], {}, wanted, outlives_writes=False)
    return _unpacked(back.unreviewed(_unpacked(operands[count:])))


def _push_forward(function: Function, count: int, moving: tuple[int, ...], *operands: Any) -> Any:
    value, back = _tape.vjp(function, operands[:count], {}, moving, outlives_writes=False)
    # A trace sends its NaNs backwards, so it cannot tell how these tangents are used.
    with suspicions.Review(can_trace=False) if suspicions.current() else contextlib.nullcontext():
        (tangent,) = _tape.transposed(back, value, reviews=False)(operands[count:])
    if type(value) is tuple:
        return tuple(0 * y if dy is None else dy for y, dy in zip(value, tangent, strict=True))
    return tangent


def _unpacked(items: tuple[Any, ...]) -> Any:
    return items if len(items) > 1 else items[0]


NAMESPACE = dict(
    runtime.NAMESPACE,
    pullback_of=pullback_of,
    pushforward_of=pushforward_of,
    results_of=results_of,
)


def __getattr__(name: str) -> Any:
    """Dumped source imports all that it names from here."""
    if name not in NAMESPACE:
        raise AttributeError(name)
    return NAMESPACE[name]
