"""Writes abstract values as Python expressions that rebuild them from the program's results."""

import enum
import math
import re
import sys
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.identities import TABLE, Identities
from adcompiler._compiler.infer.boundary.inputs import is_key
from adcompiler._compiler.infer.boundary.runtime import library_name
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.merging import fill
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Choice,
    Column,
    Maybe,
    Num,
    Opaque,
    Range,
    Record,
    Ref,
    Slice,
    Static,
    Text,
    Tup,
    Unread,
    Variables,
    describe,
)
from adcompiler._compiler.ir.nodes import FALSE, I64, TRUE, ZERO, Value

_PYTHON_NAMES = {"b": "bool", "i": "int", "f": "float"}


def template(expression: str) -> str:
    """For `str.format`. Until now, NULs marked the values, as no `repr` holds one."""
    escaped = expression.replace("{", "{{").replace("}", "}}")
    return re.sub("\0([0-9]+)\0", r"{\1}", escaped)


def tuple_of(parts: list[str]) -> str:
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def scalar(dtype: np.dtype, python: bool, expression: str) -> str:
    return f"{_PYTHON_NAMES[dtype.kind] if python else 'np.' + dtype.name}({expression})"


def name_of(obj: Any) -> str | None:
    """An expression for a library's function or class."""
    name, owner = getattr(obj, "__name__", ""), library_name(getattr(obj, "__self__", None))
    if owner and owner.startswith("stats."):
        return f"module('scipy').{owner}.{name}"
    for home in ("builtins", "numpy", getattr(obj, "__module__", None), "scipy.special"):
        if getattr(sys.modules.get(home or ""), name, None) is obj:
            return {"builtins": name, "numpy": f"np.{name}"}.get(
                home or "", f"module({home!r}).{name}"
            )
    return None


class Renderer:
    """With `escapes`, what is rebuilt outlives the call, so identities must come out right."""

    def __init__(self, cx: Context, identities: Identities | None = None) -> None:
        self.cx, self.identities, self.escapes = cx, identities, identities is not None
        self.values: list[Value] = []
        self.built: set[Ref] = set()
        self.shows_types = True
        self.zero_d = 0  # how many such arrays escape
        self.row_tags: dict[Value, Value] = {}

    def slot(self, value: Value) -> str:
        if value not in self.values:
            self.values.append(value)
        return f"\0{self.values.index(value)}\0"

    def render(self, x: Abstract) -> str:
        cx = self.cx
        match x:
            case Unread() | Ref() | Static() if x.path is not None and self.is_by_path(x):
                return x.path.name
            case Maybe() if x.optional:
                return f"({self.render(x.value)} if {self.slot(x.present)} else None)"
            case Num():
                return self.number(x)
            case Arr():
                return self.array(x.value)
            case Static():
                return self.constant(x.obj)
            case Choice():
                return f"{tuple_of(list(map(self.render, x.options)))}[{self.slot(x.which)}]"
            case Text():
                return x.form(*map(self.render, x.items))
            case Opaque():
                return x.expression
            case Column() if x.value in cx.outside.inputs and self.escapes:
                cx.refuse("a long list from outside is stored or returned")
            case Column():
                items = self.slot(x.value) + ".tolist()" * (x.python is TRUE)
                return f"{x.cls.obj.__name__}({items})"
            case Slice() | Range():
                name = "slice" if isinstance(x, Slice) else "range"
                return f"{name}({', '.join(map(self.render, x.items))})"
            case Tup():
                items = tuple_of(list(map(self.render, x.items)))
                return items if x.cls.obj is tuple else f"{self.render(x.cls)}._make({items})"
            case Ref() | Record():
                return self.container(x)
            case Variables():
                return f"{{{', '.join(map(self.variable, x.keys, x.items))}}}"
        forced = cx.force(x)
        if forced is x:
            cx.refuse(f"{describe(x)} cannot leave native code")
        return self.render(forced)

    def variable(self, name: str, x: Abstract) -> str:
        if isinstance(x, Maybe) and not x.optional:
            return f"**({{{name!r}: {self.render(x.value)}}} if {self.slot(x.present)} else {{}})"
        return f"{name!r}: {self.render(x)}"

    def is_by_path(self, x: Abstract) -> bool:
        if isinstance(x, Static):
            return not isinstance(x.obj, str | np.dtype)
        # While the program runs, an outside object does not yet show what was written to it.
        return self.escapes

    def number(self, x: Num) -> str:
        value = x.value
        self.zero_d += x.zero_d and self.escapes
        if self.zero_d > 1:
            self.cx.refuse("two arrays of no dimensions, which may be one, are stored or returned")
        if x.loose and self.shows_types:
            self.expect_float(x)
        if value.const is not None and x.python is TRUE and not x.zero_d:
            return self.constant(value.const)
        slot = self.slot(value) if value.const is None else self.constant(value.const)
        if x.zero_d:
            return f"np.array({slot}, np.{value.dtype.name})"
        if x.python.const is not None:
            return scalar(value.dtype, x.python is not FALSE, slot)
        either = scalar(value.dtype, True, slot), scalar(value.dtype, False, slot)
        return f"({either[0]} if {self.slot(x.python)} else {either[1]})"

    def expect_float(self, x: Num) -> None:
        """A whole number might be an int, which would show."""
        b = self.cx.b
        is_fraction = b.map("not_equal", b.map("floor", x.value), x.value)
        b.check(b.map("bitwise_or", b.negate(x.python), is_fraction), "a number may be an int")

    def array(self, value: Value) -> str:
        if self.escapes:
            source = self.cx.outside.inputs.get(value.root)
            if source in self.cx.outside.copies:
                self.cx.refuse("an array that is not aligned is stored or returned")
            if source is not None and self.cx.outside.loaded[source].value is value:  # type: ignore[attr-defined]
                return source.name
            if source is not None or any(
                v.root is value.root and v is not value for v in self.values
            ):
                self.cx.refuse("a view of another array is stored or returned")
        tag = self.tag_of(value)
        if tag is None:
            return self.slot(value)
        number = self.slot(tag) if tag.const is None else tag.const
        return f"{TABLE}.setdefault({number}, {self.slot(value)})"

    def tag_of(self, value: Value) -> Value | None:
        if self.escapes and self.identities:
            return self.identities.tag_of(value)
        return self.row_tags.get(value)

    def constant(self, obj: Any) -> str:
        if type(obj) is float:
            return repr(obj) if math.isfinite(obj) else f"float('{obj}')"
        if is_key(obj) or obj is Ellipsis:
            return repr(obj)
        if isinstance(obj, np.dtype):
            return f"np.dtype({obj.str!r})"
        if isinstance(obj, enum.Enum) or (name := name_of(obj)) is None:
            self.cx.refuse(f"a {type(obj).__name__} cannot leave native code")
        return name

    def container(self, x: Ref | Record) -> str:
        if self.escapes and (isinstance(x, Record) or x in self.built):
            self.cx.conflict(f"a {describe(x)} with more than one name is stored or returned")
        if isinstance(x, Ref):
            self.built.add(x)
        if x.cls.obj is list:
            return self.elements(x, self.cx.contents(x))
        entries = self.cx.contents(x).entries.items()
        body = ", ".join(f"{self.constant(key)}: {self.render(value)}" for key, value in entries)
        return f"{{{body}}}" if x.cls.obj is dict else f"build({self.render(x.cls)}, {{{body}}})"

    def elements(self, x: Any, contents: Abstract) -> str:
        if isinstance(contents, Tup):
            return f"[{', '.join(map(self.render, contents.items))}]"
        if x.growth.element is None:
            return "[]"
        columns = containers.columns(self.cx, x)
        inner = Renderer(self.cx)
        inner.shows_types = False
        parts = [Value(column.dtype, column.shape[1:]) for column in columns]
        inner.values = list(parts)
        for part, buffer in zip(parts, x.growth.buffers, strict=True):
            if part.shape and (tags := self.tag_of(buffer)):
                columns.append(
                    self.cx.b.copy(self.cx.b.view(tags, [1], [ZERO], columns[0].shape[:1]))
                )
                inner.slot(inner.row_tags.setdefault(part, Value(I64)))
        element = inner.render(fill(x.growth.element, iter(parts)))
        element = re.sub("\0([0-9]+)\0", r"_row_[\1]", element)
        return f"[{element} for _row_ in zip({', '.join(map(self.slot, columns))})]"
