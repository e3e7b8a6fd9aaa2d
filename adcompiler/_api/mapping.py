"""`vmap`: a function called for each item along an axis."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._api.argnums import check_options, describe
from adcompiler._api.compiled import CompiledValue
from adcompiler._api.derived import Function, typed_as
from adcompiler._api.signatures import Backend, CompiledFunction
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._containers import (
    is_foreign_array,
    is_inexact,
    is_integer,
    is_sparse,
    leaves,
    map_leaves,
    member_name,
)
from adcompiler._tape.calls.dispatch import call

Axes = int | None | Sequence[int | None]


class Mapped(CompiledValue):
    transformation = "mapped_call"

    def __init__(self, f: Function, in_axes: Axes, out_axes: Axes, backend: str) -> None:
        check_options(f, backend)
        self.in_axes = _checked(in_axes, "in_axes", "an axis or None")
        self.out_axes = _checked(out_axes, "out_axes", "an axis")
        super().__init__(f, self.in_axes, self.out_axes, backend)
        self.backend, self.typed_options = backend, (self.in_axes, self.out_axes)

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        self._count(args)
        return Request(self, args, kwargs)

    def _axes(self, args: tuple[Any, ...]) -> Sequence[int | None]:
        if not isinstance(self.in_axes, tuple):
            return [self.in_axes] * len(args)
        if len(self.in_axes) != len(args):
            raise ValueError(
                f"in_axes has {len(self.in_axes)} entries, "
                f"but there are {len(args)} positional arguments"
            )
        return self.in_axes

    def _count(self, args: tuple[Any, ...]) -> int:
        lengths: dict[int, str] = {}
        for position, (arg, axis) in enumerate(zip(args, self._axes(args), strict=True)):
            for path, x in () if axis is None else [((), arg)] if is_sparse(arg) else leaves(arg):
                name = member_name(f"argument {position}", path)
                if isinstance(x, np.ndarray) and -x.ndim <= axis < x.ndim:  # type: ignore[operator]
                    lengths.setdefault(x.shape[axis], name)  # type: ignore[index]
                elif is_inexact(x) or is_integer(x):
                    raise ValueError(
                        f"{name} has shape {np.shape(x)}, and so no axis {axis}. "
                        "Pass an array, or give None in in_axes."
                    )
                elif is_sparse(x) or is_foreign_array(x):
                    raise TypeError(f"ad.vmap takes items of arrays, but {name} is {describe(x)}")
        if not lengths:
            raise ValueError(
                "ad.vmap has no array to take items from among the positional arguments"
            )
        (count, first), *others = lengths.items()
        for other, name in others:
            raise ValueError(
                f"the lengths differ: {first} has {count} items, but {name} has {other}"
            )
        if not count:
            raise ValueError(f"{first} has no items, so the shape of the result is unknown")
        return count

    def _in_python(self, /, *args: Any, **kwargs: Any) -> Any:
        pairs, results = list(zip(args, self._axes(args), strict=True)), []
        for index in range(self._count(args)):
            items = [arg if axis is None else _item(arg, axis, index) for arg, axis in pairs]
            # The next call may overwrite an array that this one has returned.
            results.append(map_leaves(_copied, call(self.function, *items, **kwargs)))
        return _stacked(results, self.out_axes)


def _checked(axes: Any, name: str, allowed: str) -> Any:
    def checked(axis: Any) -> int | None:
        if axis is None and name == "in_axes":
            return None
        if isinstance(axis, bool) or not isinstance(axis, int | np.integer):
            raise TypeError(f"each entry of {name} must be {allowed}, not {axis!r}")
        return int(axis)

    return tuple(map(checked, axes)) if isinstance(axes, tuple | list) else checked(axes)


def _item(arg: Any, axis: int, index: int) -> Any:
    def part(_: Any, x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        return call(operator.getitem, x, (*[slice(None)] * (axis % x.ndim), index))

    return map_leaves(part, arg)


def _copied(path: Any, x: Any) -> Any:
    if x is not None and not (is_inexact(x) or is_integer(x)):
        raise TypeError(
            f"ad.vmap stacks numbers, but {member_name('a result', path)} is {describe(x)}"
        )
    return call(np.copy, x) if isinstance(x, np.ndarray) else x


def _stacked(results: list[Any], out_axes: Any) -> Any:
    first, members = results[0], [dict(leaves(result)) for result in results]
    shapes = [{at: None if x is None else np.shape(x) for at, x in m.items()} for m in members]
    for index, own in enumerate(shapes):
        if own.keys() != shapes[0].keys():
            raise ValueError(f"the results for items 0 and {index} differ in their members")
        for path in (path for path in own if own[path] != shapes[0][path]):
            raise ValueError(
                f"{member_name('the result', path)} has shape {shapes[0][path]} for item 0, "
                f"but {own[path]} for item {index}"
            )
    is_each = isinstance(out_axes, tuple)
    if is_each and not (isinstance(first, tuple | list) and len(first) == len(out_axes)):
        raise ValueError(f"out_axes has {len(out_axes)} entries, so the result must have as many")

    def stacked(path: Any, x: Any) -> Any:
        axis = out_axes[path[0]] if is_each else out_axes
        return x if x is None else call(np.stack, [m[path] for m in members], axis)

    return map_leaves(stacked, first)


@typed_as("vmap")
def vmap(
    f: Function, in_axes: Axes = 0, out_axes: Axes = 0, *, backend: Backend = "auto"
) -> CompiledFunction[..., Any]:
    """`f`, called for each item along an axis, with the results stacked.

    `in_axes` has an axis or None for each positional argument, or one for all of them. Arguments
    that are passed by keyword are not mapped.

    Examples:
        >>> slopes = ad.vmap(ad.grad(lambda w, x: (w * x) ** 2), in_axes=(None, 0))
        >>> slopes(1.0, np.array([1.0, 2.0]))
        array([2., 8.])
    """
    return Mapped(f, in_axes, out_axes, backend)
