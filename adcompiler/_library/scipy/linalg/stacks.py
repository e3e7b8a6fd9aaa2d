"""Stacks of matrices, for the functions whose definitions take one matrix at a time."""

import inspect
from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.helpers import plainly
from adcompiler._library.registry import Function, special_case

# The most axes that each operand has when it is not a stack. A pair stands for a tuple of two.
_RANKS: dict[Function, dict[str, Any]] = {
    linalg.cho_solve_banded: {"cb_and_lower": (2, 0), "b": 2},
    linalg.cholesky_banded: {"ab": 2},
    linalg.eig: {"a": 2, "b": 2},
    linalg.eig_banded: {"a_band": 2},
    linalg.eigh: {"a": 2, "b": 2},
    linalg.eigh_tridiagonal: {"d": 1, "e": 1},
    linalg.eigvalsh: {"a": 2, "b": 2},
    linalg.expm_frechet: {"A": 2, "E": 2},
    linalg.fractional_matrix_power: {"A": 2},
    linalg.funm: {"A": 2},
    linalg.logm: {"A": 2},
    linalg.lstsq: {"a": 2, "b": 2},
    linalg.lu: {"a": 2},
    linalg.lu_factor: {"a": 2},
    linalg.lu_solve: {"lu_and_piv": (2, 1), "b": 2},
    linalg.polar: {"a": 2},
    linalg.qr: {"a": 2},
    linalg.solve_banded: {"ab": 2, "b": 2},
    linalg.solve_continuous_are: {"a": 2, "b": 2, "q": 2, "r": 2},
    linalg.solve_discrete_are: {"a": 2, "b": 2, "q": 2, "r": 2},
    linalg.solve_sylvester: {"a": 2, "b": 2, "q": 2},
    linalg.solveh_banded: {"ab": 2, "b": 2},
}


def _stack_shape(operand: Any, rank: Any) -> tuple[int, ...]:
    if isinstance(rank, tuple):
        return np.broadcast_shapes(*map(_stack_shape, operand, rank))
    return np.shape(operand)[: max(np.ndim(operand) - rank, 0)]


def _member(operand: Any, rank: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> Any:
    if isinstance(rank, tuple):
        return tuple([_member(operand[k], rank[k], shape, index) for k in range(len(rank))])
    leading = len(_stack_shape(operand, rank))
    if not leading:
        return operand
    return np.broadcast_to(operand, shape + np.shape(operand)[leading:])[index]


def _stacked(members: list[Any], like: Any) -> Any:
    if isinstance(like, tuple | list):
        return type(like)([_stacked([m[k] for m in members], x) for k, x in enumerate(like)])
    if like is None or not like.size or like.dtype.kind not in "fc":
        return like
    return np.stack(members).reshape(like.shape)


def _one_at_a_time(function: Function, ranks: dict[str, Any]) -> None:
    names = list(inspect.signature(function).parameters)

    def by_name(args: Any, kwargs: Any) -> dict[str, Any]:
        return {**dict(zip(names, args, strict=False)), **kwargs}

    def with_names(given: dict[str, Any]) -> Any:
        # `solveh_banded` does not take its first argument by name.
        return function(given[names[0]], **{n: x for n, x in given.items() if n != names[0]})

    def stack_shape(*args: Any, **kwargs: Any) -> tuple[int, ...]:
        given = by_name(args, kwargs)
        return np.broadcast_shapes(*[_stack_shape(given[n], ranks[n]) for n in ranks if n in given])

    @special_case(function, when=stack_shape)
    def definition(*args: Any, **kwargs: Any) -> Any:
        given = {n: x for n, x in by_name(args, kwargs).items() if not n.startswith("overwrite")}
        like, shape = plainly(with_names, given), stack_shape(**given)
        members = []
        for index in np.ndindex(shape):
            operands = {n: _member(given[n], ranks[n], shape, index) for n in ranks if n in given}
            members.append(with_names({**given, **operands}))
        return _stacked(members, like)


for _function, _ranks in _RANKS.items():
    _one_at_a_time(_function, _ranks)
