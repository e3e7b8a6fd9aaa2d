"""Strings. Those made of constants are worked out now, and the rest are left for a print."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adcompiler._compiler.infer.calls.table import handles, method
from adcompiler._compiler.infer.context import Context, Dead
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Compound,
    Num,
    Record,
    Ref,
    Static,
    Text,
    Tup,
    describe,
)
from adcompiler._compiler.ir.templates import Call, Name, Template, infix
from adcompiler._errors import pass_on_interruption

_CONVERSIONS = {-1: "", ord("s"): "str", ord("r"): "repr", ord("a"): "ascii"}


def frozen(cx: Context, x: Abstract) -> Abstract:
    """A value as it is now, whatever is written later."""
    x = cx.force(x)
    if isinstance(x, Arr):
        return Arr(cx.b.copy(x.value))
    if isinstance(x, Ref | Record):
        if x.cls.obj not in (list, dict) or getattr(x, "growth", None):
            cx.refuse(f"a {describe(x)} is formatted")
        return Record((frozen(cx, cx.contents(x)),), x.cls)
    if isinstance(x, Compound):
        return replace(x, items=tuple(frozen(cx, item) for item in x.items))
    if isinstance(x, Num) and x.loose:
        cx.conflict("a number that is printed may be an int or a float")
    return x


def _is_constant(x: Abstract) -> bool:
    if isinstance(x, Num):
        return x.value.const is not None and x.python.const is not None and not x.zero_d
    return isinstance(x, Static) or (isinstance(x, Tup) and all(map(_is_constant, x.items)))


def made(
    cx: Context,
    function: Callable[..., str],
    form: Callable[..., Template],
    parts: Sequence[Abstract],
) -> Abstract:
    """`function` of the parts, for which `form` writes an expression."""
    parts = [frozen(cx, part) for part in parts]
    if not all(map(_is_constant, parts)):
        return Text(tuple(parts), form)
    constants = [containers.known(cx, part, "") for part in parts]
    try:
        return Static(function(*constants))
    except Exception as error:
        pass_on_interruption(error)
        raise Dead("a string cannot be formatted") from None


def combine(cx: Context, stem: str, left: Abstract, right: Abstract) -> Abstract:
    sign = "+" if stem == "add" else "%"
    return made(cx, getattr(operator, stem), lambda a, b: infix(sign, a, b), [left, right])


def joined(cx: Context, parts: Sequence[Abstract]) -> Abstract:
    return made(cx, lambda *ps: "".join(ps), lambda *ps: infix("+", *ps), parts)


def formatted(cx: Context, x: Abstract, conversion: int, spec: Abstract) -> Abstract:
    if name := _CONVERSIONS[conversion]:
        x = cx.call(Static({"str": str, "repr": repr, "ascii": ascii}[name]), [x], {})
    return _format(cx, x, spec)


@handles(format)
def _format(cx: Context, x: Abstract, spec: Abstract = Static("")) -> Abstract:  # noqa: B008
    return made(cx, format, Name("format").call, [x, spec])


def _converter(function: Any) -> None:
    handles(function)(lambda cx, x: made(cx, function, Name(function.__name__).call, [x]))


for _function in (str, repr, ascii):
    _converter(_function)


@method(str, "format")
def _format_method(
    cx: Context, pattern: Abstract, /, *args: Abstract, **named: Abstract
) -> Abstract:
    count = len(args)

    def function(text: str, *parts: Any) -> str:
        return text.format(*parts[:count], **dict(zip(named, parts[count:], strict=True)))

    def form(text: Template, *parts: Template) -> Template:
        return Call(text.attribute("format"), parts, tuple(named))

    return made(cx, function, form, [pattern, *args, *named.values()])
