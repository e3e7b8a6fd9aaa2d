"""The implicit function theorem, which serves root finders, minimisers and `ad.implicit`.

Each step of the chord method from the root, `x - inverse(J) @ residual(x)` with `J` held constant,
leaves the value where it is and makes one more order of derivative exact.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adcompiler._doubts import doubt
from adcompiler._library.engine import derivative_order, natively, poisoned, refusal
from adcompiler._library.registry import Function, inert
from adcompiler._library.solvers.measuring import attach, jacobian, slopes

LARGEST_DENSE = 200  # the most unknowns for which the Jacobian is formed
# A Newton step longer than this, relative to 1 + |x|, shows that a point is no root.
FAR = 1e-2
# At a multiple root the Jacobian falls by half or more over a Newton step, however short that is.
_MOST_CHANGE = 0.25
_NEGLIGIBLE = 1e-12
_WORST_CONDITION = 1e13


class Root(NamedTuple):
    x: Any  # with its derivatives
    step: Any  # Newton's, which is subtracted
    is_singular: Any


def is_near(x: Any, step: Any, tolerance: float = FAR) -> Any:
    return np.all(np.abs(step) <= tolerance * (1 + np.abs(x)))


def elementwise_root(root: Any, residual: Function) -> Root:
    """For one equation in each element of a float or an array."""
    value, slope = slopes(residual, root)
    if not np.all(np.isfinite(slope) & (slope != 0)):
        return Root(root, value * 0, True)
    step, is_singular = value / slope, False
    if is_near(root, step):
        further = slopes(residual, root - step)[1]
        is_singular = bool(np.any(np.abs(further - slope) > _MOST_CHANGE * np.abs(slope)))
    x = root
    for _ in range(derivative_order()):
        x = attach(root, x - residual(x) / slope)
    return Root(x, step, is_singular)


def dense_root(root: np.ndarray, residual: Function) -> Root:
    value, matrix = jacobian(residual, root)
    inverse = _inverse(matrix)
    # This product, unlike a norm, does not change with the units of an unknown or an equation.
    if not np.sum(np.abs(inverse.T * matrix)) < _WORST_CONDITION:
        return Root(root.copy(), np.zeros_like(root), True)
    step, is_singular = inverse @ value, False
    if is_near(root, step) and np.max(np.abs(step)) > _NEGLIGIBLE * np.max(np.abs(root)):
        change = jacobian(residual, root - step)[1] - matrix
        is_singular = bool(np.abs(np.sum(inverse.T * change)) > _MOST_CHANGE)
    x = root
    for _ in range(derivative_order()):
        x = attach(root, x - inverse @ residual(x))
    return Root(x, step, is_singular)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


inert(_inverse, typed=lambda matrix: np.linalg.inv(matrix))


def vector_root(root: np.ndarray, residual: Function) -> Root:
    """On the tape, for any number of unknowns."""
    if len(root) <= LARGEST_DENSE:
        return natively(dense_root, root, residual)  # type: ignore[no-any-return]
    from adcompiler._library.solvers import large_systems

    system, step = large_systems.newton_system(residual, root)
    x = root
    for _ in range(derivative_order()):
        x = attach(root, x - large_systems.correction(system, residual(x)))
    return Root(x, step, system.is_singular)


def without_gradient(value: Any, what: str) -> Any:
    return poisoned(value, f"cannot differentiate {what}", "Pass it to ad.stop_gradient.")


inert(without_gradient)


def checked(root: Root, tolerance: float = FAR) -> Any:
    """The root on the tape, with a refusal or a warning where its derivative is not to be had."""
    if root.is_singular:
        return without_gradient(
            np.array(root.x)[()], "a solution at which the Jacobian is singular or not finite"
        )
    if not is_near(root.x, root.step, tolerance):
        doubt(
            "the solver did not converge, or its function is not smooth where it stopped, so the "
            "derivative is not that of a solution",
            "Let it run to a tighter tolerance.",
        )
    return root.x


def expect_regular(root: Root) -> Any:
    """`checked` for typed code, which leaves the refusal or the warning to the tape."""
    if root.is_singular or not is_near(root.x, root.step):
        raise ArithmeticError
    return root.x


def equations(function: Function, args: tuple[Any, ...], shape: tuple[int, ...], x: Any) -> Any:
    """`function(x, *args)` in the shape of `x`. It gets a copy of its own, in `shape`."""
    value = np.asarray(function(np.array(x).reshape(shape)[()], *args))
    if value.size != np.size(x):
        raise refusal(f"cannot differentiate {value.size} equations in {np.size(x)} unknowns")
    return value.reshape(np.shape(x))[()] * 1.0


def as_root(root: Any, function: Function, args: tuple[Any, ...], is_elementwise: bool) -> Any:
    """On the tape: `root`, with the derivatives that it has where `function(root, *args)` is 0."""
    point = np.array(root, np.result_type(root, 1.0))
    residual = partial(equations, function, args, point.shape)
    if not point.size:
        return root
    if is_elementwise or not point.ndim:
        x = checked(natively(elementwise_root, point[()], residual))
    else:
        x = checked(vector_root(point.ravel(), residual)).reshape(point.shape)
    if isinstance(root, np.ndarray):
        return np.asarray(x)
    return type(root)(x) if type(root) in (float, complex) else x
