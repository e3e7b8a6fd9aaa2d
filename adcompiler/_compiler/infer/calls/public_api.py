"""The typed forms of this package's own public functions, which carry a `typed_as` mark."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls import inner_derivatives, mapping
from adcompiler._compiler.infer.context import Context, Dead
from adcompiler._compiler.infer.language import containers, regions
from adcompiler._compiler.infer.numeric import arithmetic, conversion, integers
from adcompiler._compiler.infer.values import (
    NONE,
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
from adcompiler._compiler.ir.nodes import ZERO, Kind

_FIRST, _NO, _AUTO = literal(0), literal(False), Static("auto")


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


def _flatten(cx: Context, params: Abstract) -> Abstract:
    parts: list[Abstract] = []

    def gathered(x: Abstract) -> Abstract:
        parts.append(x)
        return x

    template = containers.map_floats(cx, params, gathered, frozen=True)
    vector = cx.call(Static(np.concatenate), [Tup(tuple(parts)), NONE], {})
    return Tup((vector, bind(Mark("unflatten"), template)))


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
    with_value: bool,
    cx: Context,
    f: Abstract,
    argnums: Abstract = _FIRST,
    *,
    has_aux: Abstract = _NO,
    holomorphic: Abstract = _NO,
    backend: Any = None,
) -> Abstract:
    return bind(Mark("gradient_call"), f, Tup((argnums, has_aux, literal(with_value), holomorphic)))


def _jacobian(
    with_value: bool,
    cx: Context,
    f: Abstract,
    argnums: Abstract = _FIRST,
    *,
    has_aux: Abstract = _NO,
    mode: Abstract = _AUTO,
    holomorphic: Abstract = _NO,
    backend: Any = None,
) -> Abstract:
    if containers.known(cx, mode, "an option") not in ("auto", "forward", "reverse"):
        raise Dead("a Jacobian's mode is unknown")
    options = argnums, has_aux, literal(with_value), holomorphic, mode
    return bind(Mark("jacobian_call"), f, Tup(options))


def _hessian(
    cx: Context,
    f: Abstract,
    argnums: Abstract = _FIRST,
    *,
    has_aux: Abstract = _NO,
    backend: Any = None,
) -> Abstract:
    slope = _gradient(False, cx, f, argnums, has_aux=has_aux)
    return _jacobian(False, cx, slope, argnums, has_aux=has_aux)


def _hvp(cx: Context, f: Abstract, argnums: Abstract = _FIRST, *, backend: Any = None) -> Abstract:
    return bind(Mark("hvp_call"), f, argnums)


def _elementwise_grad(
    cx: Context, f: Abstract, argnums: Abstract = _FIRST, *, backend: Any = None
) -> Abstract:
    return _gradient(False, cx, bind(Mark("summed_call"), f), argnums)


def _call_summed(cx: Context, function: Abstract, /, *args: Any, **kwargs: Any) -> Abstract:
    result = cx.force(cx.call(function, args, kwargs))
    if not isinstance(result, Num | Arr):
        cx.refuse("the result that is summed is not an array")
    return cx.call(Static(np.sum), [result], {})


def _call_pulled(
    cx: Context, function: Abstract, cotangent: Abstract, /, *args: Any, **kwargs: Any
) -> Abstract:
    value, back = inner_derivatives.pullback(cx, function, *args, **kwargs).items
    return Tup((value, cx.call(back, [cotangent], {})))


def _vmap(
    cx: Context,
    f: Abstract,
    in_axes: Abstract = _FIRST,
    out_axes: Abstract = _FIRST,
    *,
    backend: Any = None,
) -> Abstract:
    return bind(Mark("mapped_call"), f, Tup((in_axes, out_axes)))


MARKED: dict[str, Any] = {
    "flatten": _flatten,
    "unflatten": _unflatten,
    "grad": partial(_gradient, False),
    "value_and_grad": partial(_gradient, True),
    "gradient_call": inner_derivatives.gradient,
    "jacobian": partial(_jacobian, False),
    "value_and_jacobian": partial(_jacobian, True),
    "hessian": _hessian,
    "jacobian_call": inner_derivatives.jacobian,
    "hvp": _hvp,
    "hvp_call": inner_derivatives.hessian_product,
    "jvp": inner_derivatives.jvp,
    "pullback": inner_derivatives.pullback,
    "elementwise_grad": _elementwise_grad,
    "summed_call": _call_summed,
    "pulled_call": _call_pulled,
    "vmap": _vmap,
    "mapped_call": mapping.call_mapped,
    "jit": lambda cx, f, *, backend=None: f,
    "stop_gradient": _stop_gradient,
    "checkpoint": lambda cx, f: bind(Intrinsic(_call_checkpointed), f),
    "checkpointed_call": _call_checkpointed,
    "checkpointed_range": _checkpointed_range,
    "plain_call": lambda cx, function, /, *args, **kwargs: cx.call(function, args, kwargs),
}
