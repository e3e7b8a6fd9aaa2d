"""Strings. Those made of constants are worked out now, and the rest are left for a print."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from adcompiler._compiler.infer.calls.table import handles, method, takes_foreign
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.language import constants, containers
from adcompiler._compiler.infer.language.known import Form, Writer
from adcompiler._compiler.infer.language.regions import one_of
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Choice,
    Compound,
    Fields,
    Num,
    Record,
    Ref,
    Static,
    Text,
    Tup,
    describe_one,
    is_foreign,
    literal,
)
from adcompiler._compiler.ir.nodes import TRUE, ZERO, Value
from adcompiler._compiler.ir.templates import Call, Name, Slot, Template, infix, tuple_of

_GIVE_STRINGS = "format upper lower title capitalize strip lstrip rstrip replace ljust rjust center"
_MOST_STRINGS = 16
_CONVERSIONS = {-1: "", ord("s"): "str", ord("r"): "repr", ord("a"): "ascii"}


def frozen(cx: Context, x: Abstract) -> Abstract:
    """A value as it is now, whatever is written later."""
    x = cx.force(x)
    if isinstance(x, Arr):
        return Arr(cx.b.copy(x.value))
    if isinstance(x, Ref | Record):
        if x.cls.obj not in (list, dict) or getattr(x, "growth", None):
            cx.refuse(f"{describe_one(x)} is formatted")
        return Record((frozen(cx, cx.contents(x)),), x.cls)
    if isinstance(x, Compound):
        return replace(x, items=tuple(frozen(cx, item) for item in x.items))
    if isinstance(x, Num) and x.loose:
        cx.conflict("a number that is printed may be an int or a float")
    return x


def _is_constant(x: Abstract) -> bool:
    if isinstance(x, Num):
        return x.value.const is not None and x.python.const is not None and not x.zero_d
    if isinstance(x, Tup | Record | Fields):
        return all(map(_is_constant, x.items))
    return isinstance(x, Static) or is_foreign(x)


def made(cx: Context, function: Any, form: Form, parts: Sequence[Abstract]) -> Abstract:
    """`form` writes the operation, with `function` as its first operand if there is one."""
    parts = [cx.admit(part) for part in parts]
    first = [Static(function)] if function else []
    if all(type(getattr(part, "obj", 0)) is str for part in parts) and form is _joined:
        return Static("".join(part.obj for part in parts))  # type: ignore[attr-defined]
    if chosen := _for_each_value(cx, parts, partial(made, cx, function, form)):
        return chosen
    kept = [part if is_foreign(part) else frozen(cx, part) for part in parts]
    if all(map(_is_constant, kept)):
        if result := constants.evaluated(cx, form, [*first, *parts], Writer(cx, unrolls=False)):
            return result
    slots = map(Slot, range(len(parts)))
    template = form(Name(function.__name__), *slots) if function else form(*slots)
    return Text(tuple(map(cx.force, kept)), template)


def _few_values(x: Abstract) -> tuple[Value, Sequence[Abstract]] | None:
    """Which of a few constants it is."""
    if isinstance(x, Choice):
        return x.which, x.options
    if isinstance(x, Num) and x.python is TRUE and x.value.low is ZERO and x.value.high:
        count = x.value.high.const
        if x.value.const is None and count is not None and count < _MOST_STRINGS:
            return x.value, [literal(k) for k in range(count + 1)]
    return None


def _for_each_value(
    cx: Context, parts: list[Abstract], make: Callable[[list[Abstract]], Abstract]
) -> Abstract | None:
    """A string that is one of only a few is made for each, so that it can be a key or a name."""
    varying = {k: _few_values(x) for k, x in enumerate(parts) if not _is_constant(x)}
    known = [(k, *found) for k, found in varying.items() if found]
    count = math.prod(len(values) for _, _, values in known)
    if not known or len(known) < len(varying) or count > _MOST_STRINGS:
        return None
    k, which, values = known[0]
    sides = [partial(make, [*parts[:k], value, *parts[k + 1 :]]) for value in values]
    return one_of(cx, which, sides)


def _joined(*parts: Template) -> Template:
    return infix("+", *parts)


def combine(cx: Context, stem: str, left: Abstract, right: Abstract) -> Abstract:
    return made(cx, None, _joined if stem == "add" else partial(infix, "%"), [left, right])


def joined(cx: Context, parts: Sequence[Abstract]) -> Abstract:
    return made(cx, None, _joined, parts)


def formatted(cx: Context, x: Abstract, conversion: int, spec: Abstract) -> Abstract:
    if name := _CONVERSIONS[conversion]:
        x = cx.call(Static({"str": str, "repr": repr, "ascii": ascii}[name]), [x], {})
    return _format(cx, x, spec)


@handles(format)
@takes_foreign
def _format(cx: Context, x: Abstract, spec: Abstract = Static("")) -> Abstract:  # noqa: B008
    return made(cx, format, Template.call, [x, spec])


def _converter(function: Any) -> None:
    handles(function)(takes_foreign(lambda cx, x: made(cx, function, Template.call, [x])))


for _function in (str, repr, ascii):
    _converter(_function)


def _method(name: str, cx: Context, /, *args: Abstract, **named: Abstract) -> Abstract:
    def form(text: Template, *parts: Template) -> Template:
        return Call(text.attribute(name), parts, tuple(named))

    return made(cx, None, form, [*args, *named.values()])


for _name in _GIVE_STRINGS.split():
    method(str, _name)(
        lambda cx, /, *args, _name=_name, **named: _method(_name, cx, *args, **named)
    )


@method(str, "join")
def _join(cx: Context, separator: Abstract, items: Abstract) -> Abstract:
    def form(separator: Template, *parts: Template) -> Template:
        return separator.attribute("join").call(tuple_of(parts))

    return made(cx, None, form, [separator, *containers.members(cx, items)])
