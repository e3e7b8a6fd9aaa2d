"""Functions that a library's decorator has wrapped, which are known by the wrapper's code."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.context import Context, Kwargs
from adcompiler._compiler.infer.language import constants, handlers, objects
from adcompiler._compiler.infer.values import Abstract, Static, Stream, describe
from adcompiler._compiler.ir.templates import Template
from adcompiler._compiler.modes import FLOAT_ERRORS, trapped

Caller = Callable[[Context, Static, Sequence[Abstract], Kwargs], Abstract]


def caller_of(function: Any) -> Caller | None:
    return _CALLERS.get(id(getattr(function, "__code__", None)))


def _enclosed(function: Static, name: str) -> Template:
    position = function.obj.__code__.co_freevars.index(name)
    return PARENT.attribute("__closure__").item(position).attribute("cell_contents")


def _dispatch(cx: Context, function: Static, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    if not args:
        cx.raise_(TypeError)
    cls: Any = cx.call(Static(type), args[:1], {})
    return cx.call(constants.dispatched(cx, function, cls), args, kwargs)


def _manage(cx: Context, function: Static, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    made = cx.call(objects.reach(cx, function, _enclosed(function, "func")), args, kwargs)
    if not isinstance(made, Stream):
        cx.refuse(f"{describe(function)} has no native form")
    return handlers.Managing(made)


def _in_errstate(
    cx: Context, function: Static, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    state = _enclosed(function, "self")
    modes = {
        x: objects.reach(cx, function, state.attribute(f"_{x}")) for x in ("all", *FLOAT_ERRORS)
    }
    errors = trapped(handlers.errstate(cx, **modes).modes, cx.b.trapped)
    with cx.trapping(errors):
        return cx.call(objects.reach(cx, function, _enclosed(function, "func")), args, kwargs)


_CALLERS: dict[int, Caller] = {
    id(functools.singledispatch(len).__code__): _dispatch,  # type: ignore[attr-defined]
    id(contextlib.contextmanager(iter).__code__): _manage,
    id(np.errstate()(len).__code__): _in_errstate,
}
