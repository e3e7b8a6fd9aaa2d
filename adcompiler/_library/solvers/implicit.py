"""`ad.implicit`: a user's own solver, differentiated through the equation that it solves."""

import functools
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from adcompiler._containers import is_inexact, leaves, map_leaves
from adcompiler._library.engine import (
    constant,
    derivative_order,
    is_less,
    reaches_active,
    run_solver,
)
from adcompiler._library.registry import Function, declare, inert
from adcompiler._library.solvers import roots

F = TypeVar("F", bound=Function)


def implicit(residual: Function) -> Callable[[F], F]:
    """Marks `solve(*params)` as returning a root of `residual(solution, *params)`.

    Its derivatives, of any order, come from `residual` alone, so `solve` may be any code. The
    solution is a float, an array or a container of them, with as many elements as the residual.

    Examples:
        >>> @ad.implicit(lambda x, a: x * x - a)
        ... def root(a):
        ...     x = a
        ...     for _ in range(20):
        ...         x = (x + a / x) / 2
        ...     return x
        >>> round(ad.grad(root)(4.0), 9)
        0.25
    """
    if not callable(residual):
        raise TypeError(f"a residual must be a function, not a {type(residual).__name__}")

    def mark(solve: F) -> F:
        if not callable(solve):
            raise TypeError(f"a solver must be a function, not a {type(solve).__name__}")

        @functools.wraps(solve)
        def solver(*params: Any, **named: Any) -> Any:
            return _solution(solve, residual, params, named)

        solver.__code__ = solver.__code__.replace()  # type: ignore[attr-defined]  # compiled variants are filed by their code
        return cast(F, solver)

    return mark


def _solution(solve: Function, residual: Function, params: Any, named: dict[str, Any]) -> Any:
    if not reaches_active(solve, residual, params, named):
        return solve(*params, **named)
    found = run_solver(partial(solve, *params, **named))
    params, named = _for_residual(solve, residual, params, named)
    function = partial(residual, **named) if named else residual
    if is_inexact(found):
        return roots.as_root(found, function, params, False)
    flat = roots.as_root(_flattened(found), partial(_of_parts, function, found), params, False)
    return _unflattened(found, flat)


def _for_residual(solve: Function, residual: Function, params: Any, named: Any) -> Any:
    """The arguments that the residual takes, by position, with the solver's defaults filled in."""
    try:
        call, wanted = inspect.signature(solve).bind(*params, **named), inspect.signature(residual)
    except ValueError:  # compiled code may have no signature
        return params, named
    call.apply_defaults()
    kinds = [parameter.kind for parameter in wanted.parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return params, named
    count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds
    kept = {key: x for key, x in call.kwargs.items() if takes_any or key in wanted.parameters}
    return call.args[:count], kept


inert(_for_residual)


def _flattened(value: Any) -> np.ndarray:
    parts = [np.ravel(leaf) for _, leaf in leaves(value) if is_inexact(leaf)]
    if not parts:
        raise TypeError(f"@ad.implicit needs floats, but there are none in {value!r}")
    return np.concatenate(parts)


def _unflattened(like: Any, flat: np.ndarray) -> Any:
    parts, start = {}, 0
    for path, leaf in leaves(like):
        if is_inexact(leaf):
            part = flat[start : start + np.size(leaf)].reshape(np.shape(leaf))
            part = part if np.iscomplexobj(leaf) else part.real
            is_array = isinstance(leaf, np.ndarray)
            parts[path] = part.astype(leaf.dtype) if is_array else type(leaf)(part)
            start += np.size(leaf)
    return _filled(like, parts)


def _filled(like: Any, parts: dict[Any, Any]) -> Any:
    return map_leaves(lambda path, leaf: parts.get(path, leaf), like)


inert(_filled, leaves)


def _of_parts(residual: Function, like: Any, flat: np.ndarray, *params: Any) -> np.ndarray:
    return _flattened(residual(_unflattened(like, flat), *params))


def _typed_solution(solve: Function, residual: Function, params: Any, named: Any) -> Any:
    if not derivative_order():
        return solve(*params, **named)
    if named:
        raise NotImplementedError
    found = solve(*params)
    if not isinstance(found, (float, np.ndarray)):
        raise NotImplementedError
    point = constant(found)
    function = partial(roots.equations, residual, params, point.shape)
    if not point.ndim:
        x = roots.expect_regular(roots.elementwise_root(point[()], function))
        return x if isinstance(found, np.floating) else float(x)
    if is_less(roots.LARGEST_DENSE, point.size):
        raise NotImplementedError
    return roots.expect_regular(roots.dense_root(point.ravel(), function)).reshape(point.shape)


declare(_solution, typed=_typed_solution)
