"""Writes an operation on values that are known while typing as a lambda and its operands."""

import math
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import purity
from adcompiler._compiler.infer.boundary.guards import Path, is_length
from adcompiler._compiler.infer.boundary.kinds import is_key
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.values import (
    Abstract,
    Bound,
    Choice,
    Fields,
    Method,
    Num,
    Range,
    Ref,
    Slice,
    Static,
    Text,
    Tup,
    Unread,
    is_foreign,
    python_number,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import BOOL, F64, I64, TRUE, const
from adcompiler._compiler.ir.templates import (
    NP,
    Display,
    Literal,
    Name,
    Template,
    call,
    dict_of,
    list_of,
    syntax,
    tuple_of,
)

Form = Callable[..., Template]  # writes the operation, given an expression for each operand
_TYPES = {x: name for name, x in vars(types).items() if isinstance(x, type)}


class Unknown(Exception):
    """An operand is not known before the call."""


def may_be_known(x: Abstract) -> bool:
    """A quick test, which assumes nothing and so adds no guard."""
    match x:
        case Num():
            return x.value.const is not None or x.value.dtype == I64
        case Unread():
            return not isinstance(x.path.obj, float | complex | np.ndarray | np.inexact)
        case Tup() | Text() | Slice() | Range():
            return all(map(may_be_known, x.items))
    return isinstance(x, Static | Ref | Choice | Bound) or is_foreign(x)


def expression_for(cx: Context, x: Static) -> Template | None:
    """How a guard finds the object."""
    obj = x.obj
    if isinstance(obj, np.dtype) and not obj.fields:
        return NP.attribute("dtype").call(obj.str)
    if x.path is not None:
        return x.path.var
    if id(obj) in cx.inputs.origins:
        return cx.inputs.origins[id(obj)][1]
    if isinstance(obj, types.ModuleType):
        return call("module", obj.__name__)
    if isinstance(obj, types.MethodDescriptorType) and (owner := name_of(obj.__objclass__)):
        return owner.attribute(obj.__name__)
    if isinstance(obj, type) and obj in _TYPES:
        return call("module", "types").attribute(_TYPES[obj])
    return name_of(obj)


class Writer:
    """With `unrolls`, a loop may be unrolled to make its index known.

    The caller's integers stay variables, so another value of one compiles nothing. With
    `lengths_only`, an integer that is not a length is unknown, since it may change at each call.
    """

    def __init__(self, cx: Context, unrolls: bool, lengths_only: bool = False) -> None:
        self.cx, self.unrolls, self.lengths_only = cx, unrolls, lengths_only
        self.operands: list[Template] = []
        self.containers: dict[Any, tuple[Name, Template]] = {}  # those that the lambda makes
        self.is_fixed = True  # guards that exist already keep every operand the same
        self.has_sets = False  # of several members, whose order differs between processes
        self.keeps_order = True  # each of those is made just as the program makes it

    def source(self, form: Form, values: Sequence[Abstract]) -> str:
        body = form(*map(self.write, values))
        if self.containers:
            pairs = [tuple_of([name, _afresh(first)]) for name, first in self.containers.values()]
            body = call("intact", body, *pairs)
        return f"lambda {', '.join(f'a{k}' for k in range(len(self.operands)))}: {body}"

    def operand(self, expression: Template | None) -> Template:
        if expression is None:
            raise Unknown
        if expression not in self.operands:
            self.operands.append(expression)
        return Name(f"a{self.operands.index(expression)}")

    def outside(self, path: Path) -> Template:
        self.is_fixed = False
        return self.operand(path.var)

    def write(self, x: Abstract) -> Template:
        cx = self.cx
        x = cx.inputs.load(x.path) if isinstance(x, Unread) else x
        match x:
            case Num():
                return self.number(x)
            case Static() if is_key(x.obj) or x.obj is Ellipsis:
                return Literal(x.obj)
            case Static(obj=set() | frozenset()):
                return self.set_of(x)
            case Static():
                if x.path is not None and type(x.obj) is types.FunctionType:
                    if not purity.is_pure(x.obj):
                        return self.outside(x.path)
                    cx.guards.fact(x.path.var)
                return self.operand(expression_for(cx, x))
            case Text():
                return x.form.filled(lambda k: self.write(x.items[k]))
            case Slice() | Range():
                return self.made(slice if isinstance(x, Slice) else range, *x.items)
            case Tup() if x.cls.obj is tuple:
                return tuple_of(map(self.write, x.items))
            case Tup():
                return self.write(x.cls).call(*map(self.write, x.items))
            case Method():
                return self.made(types.MethodType, x.items[0], *x.items[1].items)  # type: ignore[attr-defined]
            case Ref() if x.path is None:
                return self.container(x)
        if isinstance(x, Ref | Bound) or is_foreign(x):
            for path, loaded in cx.inputs.loaded.items():
                if loaded is x:
                    return self.outside(path)
        raise Unknown

    def made(self, cls: type, *parts: Abstract) -> Template:
        return self.write(Static(cls)).call(*map(self.write, parts))

    def number(self, x: Num) -> Template:
        cx, value = self.cx, x.value
        if x.loose or x.zero_d or x.python.const is None:
            raise Unknown
        if value.const is None:
            if value.dtype != I64:
                raise Unknown
            if x.python is TRUE and (total := cx.inputs.expression_for(value)):
                paths = [cx.inputs.symbols[symbol] for symbol in linear.terms(value) if symbol]
                if self.lengths_only and not all(is_length(path.source) for path in paths):
                    raise Unknown
                self.is_fixed = False
                return self.operand(total)
            if not self.unrolls:
                raise Unknown
        if value.is_complex:
            parts = (
                self.write(python_number(const(p, F64)))
                for p in (value.const.real, value.const.imag)
            )
            kind = complex if x.python is TRUE else value.dtype.type
            return self.write(Static(kind)).call(self.write(Static(complex)).call(*parts))
        number = containers.known(cx, x, "a number")
        plain = number if type(number) in (bool, int, float) else number.item()
        literal: Template = syntax("({})", plain) if value.dtype != BOOL else Literal(plain)
        if not math.isfinite(plain):
            literal = self.made(float, Static(str(plain)))
        return literal if plain is number else self.write(Static(type(number))).call(literal)

    def set_of(self, x: Static) -> Template:
        """The order of its members depends on how it was made, so that is done again if known."""
        self.has_sets |= len(x.obj) > 1
        if recipe := self.cx.set_recipes.get(x):
            made = recipe.form(*map(self.write, recipe.operands))
        else:
            self.keeps_order &= len(x.obj) < 2
            made = self.made(type(x.obj), containers.adopt(self.cx, tuple(x.obj)))
        return self.kept(x, made) if type(x.obj) is set else made

    def container(self, x: Ref) -> Template:
        if x in self.containers:
            return self.containers[x][0]
        contents = self.cx.state.get(x)
        if x.cls.obj is list and isinstance(contents, Tup):
            return self.kept(x, list_of(map(self.write, contents.items)))
        if x.cls.obj is not dict or not isinstance(contents, Fields):
            raise Unknown
        keys = [self.write(containers.adopt(self.cx, key)) for key in contents.keys]
        return self.kept(x, dict_of(zip(keys, map(self.write, contents.items), strict=True)))

    def kept(self, x: Abstract, display: Template) -> Template:
        name = Name(f"c{len(self.containers)}")
        self.containers[x] = name, display
        return syntax(_NAMED, name, display)


_NAMED = "({} := {})"


def _afresh(display: Template) -> Template:
    """The same container again, with none of its parts named."""
    return display.rewritten(
        lambda x: _afresh(x.parts[1]) if getattr(x, "form", None) == _NAMED else None  # type: ignore[attr-defined]
    )


class DirectWriter(Writer):
    """For a call that guards make themselves. It may be given the caller's floats too."""

    def __init__(self, cx: Context) -> None:
        super().__init__(cx, unrolls=True)
        self.given: list[Path] = []

    def operand(self, expression: Template | None) -> Template:
        if expression is None:
            raise Unknown
        return expression

    def outside(self, path: Path) -> Template:
        if self.cx.inputs.loaded[path] in self.cx.differentiated:
            raise Unknown
        self.given.append(path)
        return path.var

    def number(self, x: Num) -> Template:
        path = self.cx.inputs.parameters.get(x.value)
        if path is None or not x.value.is_float or self.cx.inputs.loaded.get(path) is not x:
            return super().number(x)
        if x.value in self.cx.differentiated:
            raise Unknown
        self.given.append(path)
        return path.var

    def kept(self, x: Abstract, display: Template) -> Display:
        raise Unknown
