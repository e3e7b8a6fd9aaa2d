"""The typed forms of this package's own public functions, which carry a `typed_as` mark."""

from dataclasses import replace
from functools import partial
from typing import Any

from adcompiler._compiler.infer.calls import nested
from adcompiler._compiler.infer.context import Context, Dead
from adcompiler._compiler.infer.language import containers, regions
from adcompiler._compiler.infer.numeric import arithmetic, conversion, integers
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    CheckpointedRange,
    Intrinsic,
    Mark,
    Num,
    Static,
    bind,
    literal,
)
from adcompiler._compiler.ir.nodes import ZERO, Kind

_FIRST = literal(0)


def _stop_gradient(cx: Context, x: Abstract) -> Abstract:
    return containers.map_floats(cx, x, partial(_stopped, cx), frozen=True)


def _stopped(cx: Context, x: Num | Arr) -> Abstract:
    if x.value.const is not None:
        return x
    if isinstance(x, Num):
        return replace(x, value=cx.b.map("stop_gradient", x.value))
    # An array with no gradient is itself, and one that has is copied, so neither may be written.
    stopped = cx.b.map("stop_gradient", cx.b.like(Kind.BORROW, x.value))
    return Arr(cx.b.like(Kind.BORROW, stopped), x.ordered)


def _unflatten(cx: Context, template: Abstract, vector: Abstract) -> Abstract:
    b, start, flat = cx.b, ZERO, conversion.array(cx, vector)
    if len(flat.shape) != 1:
        raise Dead("a vector has the wrong shape")

    def member(like: Num | Arr) -> Abstract:
        nonlocal start
        first, size = start, conversion.size_of(cx, like.value.shape)
        start = b.add(first, size)
        cx.check(integers.compare(b, "less_equal", start, flat.shape[0]), "a vector is too short")
        if isinstance(like, Num):
            return replace(like, value=b.cast(b.load(flat, [first]), like.value.dtype))
        part = b.cast(b.view(flat, [1], [first], [size]), like.value.dtype)
        return Arr(b.reshape(b.copy(part), like.value.shape))

    made = containers.map_floats(cx, template, member)
    arithmetic.require_equal(cx, start, flat.shape[0])
    return made


def _call_checkpointed(cx: Context, function: Abstract, /, *args: Any, **kwargs: Any) -> Abstract:
    return regions.checkpointed(cx, lambda: cx.call(function, args, kwargs))


def _checkpointed_range(cx: Context, *bounds: Abstract) -> Abstract:
    return CheckpointedRange(cx.call(Static(range), bounds, {}).items)  # type: ignore[attr-defined]


def _gradient(
    with_value: bool, cx: Context, f: Abstract, argnums: Abstract = _FIRST, *, backend: Any = None
) -> Abstract:
    return bind(Mark("gradient_call"), f, argnums, literal(with_value))


MARKED: dict[str, Any] = {
    "unflatten": _unflatten,
    "grad": partial(_gradient, False),
    "value_and_grad": partial(_gradient, True),
    "gradient_call": nested.call_gradient,
    "stop_gradient": _stop_gradient,
    "checkpoint": lambda cx, f: bind(Intrinsic(_call_checkpointed), f),
    "checkpointed_call": _call_checkpointed,
    "checkpointed_range": _checkpointed_range,
    "plain_call": lambda cx, function, /, *args, **kwargs: cx.call(function, args, kwargs),
}
