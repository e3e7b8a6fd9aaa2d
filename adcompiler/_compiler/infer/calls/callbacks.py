"""Calls a library's function from typed code, with the result types that its record declares.

The types are checked at every call, so a wrong declaration costs time and nothing else.
"""

import types
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.outputs import Renderer, scalar_type
from adcompiler._compiler.infer.context import Context, Kwargs
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Tup
from adcompiler._compiler.ir.nodes import TRUE, Callback, Kind, Value
from adcompiler._compiler.ir.templates import Call, Name, Slot, Template, call
from adcompiler._library import registry, results


class _Arguments(Renderer):
    """Writes `Operand`s where the values go."""

    def number(self, x: Num) -> Template:
        if x.python.const is None or x.loose or x.zero_d:
            self.cx.conflict("the type of a number depends on the path that was taken")
        if x.value.const is not None:
            return super().number(x)
        converter = scalar_type(x.value.dtype, x.python is TRUE)
        return call("Operand", self.slot(x.value).position, converter)

    def array(self, value: Value) -> Template:
        return call("Operand", self.slot(value).position)

    def elements(self, x: Any, contents: Abstract) -> Template:
        return super().elements(x, Tup(tuple(containers.members(self.cx, x))))


def declared_result(function: Any, rule: registry.Rule | None) -> registry.Function | None:
    if rule and rule.result:
        return rule.result
    if isinstance(function, np.ufunc):
        return None if function.signature else results.of_ufunc(function)
    if isinstance(rule, registry.Elementwise):
        return results.number if function.__module__ == "math" else results.broadcast
    return None


def call_back(
    cx: Context,
    name: str,
    expression: Template,
    args: Sequence[Abstract],
    kwargs: Kwargs,
    like: Abstract,
    effect: str = "",
    may_alias: bool = False,
) -> Abstract:
    """The result has the type of `like`. The function must not write to its arguments."""
    if any(keyword.startswith("overwrite") for keyword in kwargs):
        cx.refuse(f"{name} writes to an argument")
    options = [getattr(cx.force(x), "obj", None) for x in (*args, *kwargs.values())]
    if any(option in ("A", "K", "a", "k") for option in options if isinstance(option, str)):
        cx.refuse(f"{name} may depend on how an array lies in memory")
    if any(isinstance(option, types.FunctionType) for option in options):
        # It might read what this run has changed, or a value that needs a gradient.
        cx.refuse(f"{name} is given a function")
    renderer = _Arguments(cx)
    parts = [renderer.render(cx.force(x)) for x in (*args, *kwargs.values())]
    if any(isinstance(node, Slot) for part in parts for node in part.walk()):
        cx.refuse(f"an option of {name} is not known before the call")
    applied, operands = Call(Name("applied"), (expression, *parts), tuple(kwargs)), renderer.values
    like = cx.force(like)
    is_many = not isinstance(like, Num | Arr)
    likes: list[Any] = [cx.force(x) for x in (containers.members(cx, like) if is_many else [like])]
    callback = Callback.applying(applied, len(operands))
    callback = replace(callback, effect=effect, function=None) if effect else callback
    cx.writes += bool(effect)
    cx.called_back[callback] = name
    sources = [cx.b.like(Kind.BORROW, v) if v.shape and may_alias else v for v in operands]
    values = cx.b.emit(
        Kind.CALL, sources, [Value(x.value.dtype, x.value.shape) for x in likes], callback
    )
    if may_alias:
        values = [cx.b.like(Kind.BORROW, value) if value.shape else value for value in values]
    items = [
        Arr(value, len(value.shape) == 1) if value.shape else replace(x, value=value)
        for value, x in zip(values, likes, strict=True)
    ]
    if isinstance(like, Tup):
        return replace(like, items=tuple(items))
    return containers.new_list(cx, items) if is_many else items[0]
