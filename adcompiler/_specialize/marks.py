"""The typed forms of this package's own public functions, which carry a `typed_as` mark."""

from dataclasses import replace
from functools import partial
from typing import Any

from adcompiler._specialize import control, isolation
from adcompiler._specialize.context import Context
from adcompiler._specialize.values import (
    Abstract,
    Arr,
    CheckpointedRange,
    Intrinsic,
    Mark,
    Num,
    Static,
    Tup,
    bind,
    literal,
)

_FIRST = literal(0)


def _stop_gradient(cx: Context, x: Abstract) -> Abstract:
    x = cx.force(x)
    if isinstance(x, Tup):
        return replace(x, items=tuple(_stop_gradient(cx, item) for item in x.items))
    if not isinstance(x, Num | Arr):
        cx.refuse("stop_gradient of a container has no native form")
    if not x.value.is_float or x.value.const is not None:
        return x
    if isinstance(x, Num):
        return replace(x, value=cx.b.map("stop_gradient", x.value))
    # An array with no gradient is itself, and one that has is copied, so neither may be written.
    stopped = cx.b.map("stop_gradient", cx.b.like("borrow", x.value))
    return Arr(cx.b.like("borrow", stopped), x.ordered)


def _call_checkpointed(cx: Context, function: Abstract, /, *args: Any, **kwargs: Any) -> Abstract:
    return control.checkpointed(cx, lambda: cx.call(function, args, kwargs))


def _checkpointed_range(cx: Context, *bounds: Abstract) -> Abstract:
    return CheckpointedRange(cx.call(Static(range), bounds, {}).items)  # type: ignore[attr-defined]


def _gradient(
    with_value: bool, cx: Context, f: Abstract, argnums: Abstract = _FIRST, *, backend: Any = None
) -> Abstract:
    return bind(Mark("gradient_call"), f, argnums, literal(with_value))


MARKED: dict[str, Any] = {
    "grad": partial(_gradient, False),
    "value_and_grad": partial(_gradient, True),
    "gradient_call": isolation.call_gradient,
    "stop_gradient": _stop_gradient,
    "checkpoint": lambda cx, f: bind(Intrinsic(_call_checkpointed), f),
    "checkpointed_call": _call_checkpointed,
    "checkpointed_range": _checkpointed_range,
    "plain_call": lambda cx, function, /, *args, **kwargs: cx.call(function, args, kwargs),
}
