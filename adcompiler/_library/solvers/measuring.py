"""Constant derivatives, by which the rules for solvers steer."""

from typing import Any

import numpy as np

from adcompiler._library.engine import (
    constant,
    derivative_order,
    stop_gradient,
    tangent,
    unrecorded,
    vjp,
)
from adcompiler._library.helpers import with_value
from adcompiler._library.registry import Function, declare, inert


def attach(value: Any, equivalent: Any) -> Any:
    """A solver's own value, with the derivatives of ours."""
    return with_value(value, equivalent)


def _typed_attach(value: Any, equivalent: Any) -> Any:
    if not np.isfinite(np.sum(equivalent)):
        raise ArithmeticError
    return constant(value) - (constant(equivalent) - equivalent)


def apply(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Makes the function an argument, so that one compiled call serves each of its closures."""
    return function(*args, **kwargs)


def jacobian(function: Function, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the matrix of partials, of a function from vectors to vectors."""
    return unrecorded(_by_rows, function, x)  # type: ignore[no-any-return]


def _by_rows(function: Function, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value, back = vjp(function, x.copy())
    rows = [back(seed) for seed in np.eye(value.size, dtype=value.dtype)]
    return value, np.conj(rows).reshape(value.size, x.size)


def _by_columns(function: Function, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value = constant(function(x.copy()))
    matrix = np.empty((len(value), len(x)))
    for k in range(len(x)):
        matrix[:, k] = tangent(function, x, np.where(np.arange(len(x)) == k, 1.0, 0.0))[1]
    return value, constant(matrix)


def slopes(function: Function, x: Any) -> tuple[Any, Any]:
    """The value and the derivative of an element-wise function."""
    return unrecorded(_slopes_backward, function, x)  # type: ignore[no-any-return]


def _slopes_backward(function: Function, x: Any) -> tuple[Any, Any]:
    value, back = vjp(function, np.array(x)[()])
    return value, np.conj(back(np.ones_like(value)))


def _slopes_forward(function: Function, x: Any) -> tuple[Any, Any]:
    value, slope = tangent(function, x, np.ones_like(x))
    return stop_gradient(value), stop_gradient(slope)


declare(attach, typed=_typed_attach)
inert(jacobian, typed=_by_columns)
inert(slopes, typed=_slopes_forward)


def probe_seeds() -> tuple[int, ...]:
    """One for each order of derivative whose error is controlled. Higher orders follow them."""
    return (1, 2) if derivative_order() > 1 else (1,)


def probed(function: Function, x: np.ndarray, seeds: tuple[int, ...]) -> np.ndarray:
    """A function's value and derivatives, as all that it reads moves in one direction per seed.

    `x` and the result each have `2 ** len(seeds)` rows: the value, its derivative along the last
    direction, and then the derivatives of those along the one before. An error that is small in
    every row is small in the derivative by any parameter, however many of those there are.
    """
    if not seeds:
        return function(x[0])[None]  # type: ignore[no-any-return]
    half = 2 ** (len(seeds) - 1)
    y, dy = tangent(lambda x: probed(function, x, seeds[1:]), x[:half], x[half:], seeds[0])
    return np.concatenate([y, np.where(np.isfinite(dy), dy, 0.0)])
