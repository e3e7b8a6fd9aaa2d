"""Writes abstract values as templates that rebuild them from the program's results."""

import enum
import math
from typing import Any

import numpy as np

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.identities import TABLE, Identities
from adcompiler._compiler.infer.boundary.kinds import is_key
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.context import Context, Structure, Unsuitable
from adcompiler._compiler.infer.language import elements
from adcompiler._compiler.infer.merging import fill
from adcompiler._compiler.infer.phrases import with_article
from adcompiler._compiler.infer.values import (
    HELD,
    UNBOUND,
    Abstract,
    Arr,
    Boxed,
    Choice,
    Column,
    Either,
    Gathered,
    Handle,
    Maybe,
    Num,
    Opaque,
    Ragged,
    Range,
    Record,
    Ref,
    Slice,
    Static,
    Text,
    Thrown,
    Tup,
    Unread,
    Variables,
    describe,
    describe_one,
    has_typed_methods,
    is_emulated,
)
from adcompiler._compiler.ir.nodes import AT, FALSE, I64, NEW, TRUE, VIEWS, ZERO, Kind, Value
from adcompiler._compiler.ir.templates import (
    NP,
    Display,
    Literal,
    Name,
    Slot,
    Template,
    call,
    dict_of,
    list_of,
    syntax,
    tuple_of,
)
from adcompiler._library.engine import StandIn

_PYTHON_NAMES = {"b": "bool", "i": "int", "f": "float", "c": "complex"}
BOXED = Name("boxed")  # the objects that stay in Python, by their handles
EITHER, _ROW = "({} if {} else {})", Name("_row_")
_HEAP, _UNSET = Name("_heap_"), Name("NotImplemented")  # as in `rebuilding.py`


def scalar_type(dtype: np.dtype, python: bool) -> Template:
    return Name(_PYTHON_NAMES[dtype.kind]) if python else NP.attribute(dtype.name)


def zero_d_array(dtype: np.dtype, number: Template) -> Template:
    return NP.attribute("array").call(number, scalar_type(dtype, False))


def sequence(x: Column, array: Template) -> Template:
    return call(x.cls.obj.__name__, array.attribute("tolist").call() if x.python is TRUE else array)


class Renderer:
    """With `escapes`, what is rebuilt outlives the call, so identities must come out right."""

    def __init__(self, cx: Context, identities: Identities | None = None) -> None:
        self.cx, self.identities, self.escapes = cx, identities, identities is not None
        self.values: list[Value] = []
        self.built: set[Ref] = set()
        self.shows_types = True
        self.zero_d = 0  # how many such arrays escape
        self.row_tags: dict[Value, Value] = {}
        self.pools: list[Handle] = []  # one from each pool of the heap that has to be rebuilt

    def slot(self, value: Value) -> Slot:
        if value not in self.values:
            self.values.append(value)
        return Slot(self.values.index(value))

    def render(self, x: Abstract) -> Template:
        cx = self.cx
        match x:
            case Boxed():
                return self.boxed(x)
            case Either():
                options = list(map(self.render, x.options))
                for k in reversed(range(len(options) - 1)):
                    is_chosen = syntax("{} == {}", self.slot(x.which), k)
                    options[k] = syntax(EITHER, options[k], is_chosen, options[k + 1])
                return options[0]
            case Unread() | Ref() | Static() if x.path is not None and self.is_by_path(x):
                return x.path.var
            case Maybe() if x.optional:
                return syntax(EITHER, self.render(x.value), self.slot(x.present), None)
            case Num():
                return self.number(x)
            case Arr():
                return self.array(x.value)
            case Static():
                return self.constant(x.obj)
            case Choice():
                return tuple_of(map(self.render, x.options)).item(self.slot(x.which))
            case Text():
                return x.form.filled([*map(self.render, x.items)].__getitem__)
            case Thrown() if not self.escapes:
                return Template.call(*map(self.render, x.items))
            case Opaque():
                return x.expression
            case Column() if x.value in cx.inputs.parameters and self.escapes:
                cx.refuse("a long list of the caller's is stored or returned")
            case Column():
                return sequence(x, self.slot(x.value))
            case Slice() | Range():
                name = "slice" if isinstance(x, Slice) else "range"
                return call(name, *map(self.render, x.items))
            case Tup():
                return self.assemble(x.cls, list(map(self.render, x.items)))
            case Ref() | Record() if not issubclass(x.cls.obj, StandIn):
                return self.container(x)
            case Variables():
                return Display("{}", tuple(map(self.variable, x.keys, x.items)))
            case Unread():
                return self.render(cx.inputs.load(x.path))
        forced = cx.force(x)
        if forced is x:
            cx.refuse(f"{describe(x)} cannot be returned or stored by native code")
        return self.render(forced)

    def boxed(self, x: Boxed) -> Template:
        if x.path:
            return x.path.var
        if not self.cx.decisions.escapes:
            self.cx.force(x)
        self.cx.uses_handles = True
        return BOXED.item(self.slot(x.handle))

    def variable(self, name: str, x: Abstract) -> Template:
        if isinstance(x, Maybe) and not x.optional:
            entry = dict_of([(name, self.render(x.value))])
            return syntax("**" + EITHER, entry, self.slot(x.present), dict_of([]))
        return syntax("{}: {}", name, self.render(x))

    def is_by_path(self, x: Abstract) -> bool:
        if isinstance(x, Static):
            return not isinstance(x.obj, str | np.dtype)
        # While the program runs, the caller's object does not yet show what was written to it.
        return self.escapes

    def number(self, x: Num) -> Template:
        x = self.cx.cells.current(x) if self.escapes else self.cx.cells.detached(x)
        value = x.value
        self.zero_d += x.zero_d and self.escapes
        if self.zero_d > 1:
            self.cx.refuse(
                "two arrays of no dimensions, which may be one, are stored or returned",
                advice=Advice.NO_DIMENSIONS,
            )
        if x.loose and self.shows_types:
            self.expect_float(value, x.python)
        if value.const is not None and x.python is TRUE and not x.zero_d:
            return self.constant(value.const)
        slot = self.slot(value) if value.const is None else self.constant(value.const)
        if x.zero_d:
            return zero_d_array(value.dtype, slot)
        if x.python.const is not None:
            return scalar_type(value.dtype, x.python is not FALSE).call(slot)
        python, numpy = (scalar_type(value.dtype, own).call(slot) for own in (True, False))
        return syntax(EITHER, python, self.slot(x.python), numpy)

    def expect_float(self, value: Value, is_python: Value) -> None:
        """A whole number might be an int, which would show."""
        b = self.cx.b
        is_fraction = b.map("not_equal", b.map("floor", value), value)
        holds = b.map("bitwise_or", b.negate(is_python), is_fraction)
        if holds.shape:
            holds = b.map("equal", b.reduce("add", b.cast(b.negate(holds), I64), [0]), ZERO)
        b.check(holds, "a number may be an int")

    def array(self, value: Value) -> Template:
        if self.escapes:
            source = self.cx.inputs.parameters.get(value.root)
            is_whole = source is not None and self.cx.inputs.loaded[source].value is value  # type: ignore[attr-defined]
            if self.cx.decisions.is_plain and value.kind in VIEWS and not is_whole:
                return self.view(value)
            if source in self.cx.inputs.copies:
                self.cx.refuse("an array that is not aligned is stored or returned")
            if source is not None and is_whole:
                return source.var
            has_views = any(v.root is value.root and v is not value for v in self.values)
            if source is not None or (has_views and not self.cx.decisions.is_plain):
                self.cx.refuse("a view of another array is stored or returned")
        tag = self.tag_of(value)
        if tag is None:
            return self.slot(value)
        number = self.slot(tag) if tag.const is None else tag.const
        return TABLE.attribute("setdefault").call(number, self.slot(value))

    def view(self, value: Value) -> Template:
        """Of an array that has another name, it is taken again in Python. Else it is a copy."""
        assert self.identities and value.op
        if not self.identities.is_shared(value):
            return self.slot(value)
        op, whole = value.op, self.array(value.operands[0])
        starts, lengths = (
            [self.slot(x) if x.const is None else Literal(x.const) for x in each]
            for each in (op.args[1:], value.shape)
        )
        if op.kind is Kind.TRANSPOSE:
            return whole.attribute("transpose").call(*op.order)
        if op.kind is Kind.RESHAPE:
            return whole.attribute("reshape").call(*lengths)
        entries: list[Template] = []
        for entry in op.subscripts:
            if isinstance(entry, int):
                entries.append(call("slice", starts.pop(0), None, entry))
            elif entry == AT:
                entries.append(starts.pop(0))
            else:
                entries.append(Literal(None) if entry == NEW else call("slice", None))
        return whole.item(tuple_of(entries)).item(tuple_of(call("slice", n) for n in lengths))

    def tag_of(self, value: Value) -> Value | None:
        if self.escapes and self.identities:
            return self.identities.tag_of(value)
        return self.row_tags.get(value)

    def constant(self, obj: Any) -> Template:
        if type(obj) is float:
            return Literal(obj) if math.isfinite(obj) else call("float", str(obj))
        if type(obj) is complex:
            return call("complex", self.constant(obj.real), self.constant(obj.imag))
        if is_key(obj) or obj is Ellipsis:
            return Literal(obj)
        if isinstance(obj, np.dtype):
            return NP.attribute("dtype").call(obj.str)
        if isinstance(obj, enum.Enum) and (member := self.cx.inputs.singletons.get(id(obj))):
            return member.path.var  # type: ignore[union-attr]
        if isinstance(obj, enum.Enum) or (name := name_of(obj)) is None:
            self.cx.refuse(
                f"{with_article(type(obj).__name__)} cannot be returned or stored by native code"
            )
        return name

    def container(self, x: Ref | Record) -> Template:
        if is_emulated(x):
            raise Unsuitable(Structure.EMULATED)
        if isinstance(x, Handle):
            return self.handle(x)
        if getattr(x, "has_moved", False):
            raise Unsuitable(Structure.HEAP)
        if has_typed_methods(x):
            self.cx.refuse(
                f"{describe_one(x)} cannot be returned or stored by native code", is_cheap=True
            )
        if self.escapes and (isinstance(x, Record) or x in self.built):
            self.cx.conflict(
                f"{describe_one(x)} with more than one name is stored or returned", advice=""
            )
        if isinstance(x, Ref):
            self.built.add(x)
        if x.cls.obj is list:
            return self.elements(x, self.cx.contents(x))
        contents = self.cx.contents(x)
        if HELD in contents.keys:
            raise Unsuitable(Structure.SUBCLASSES)
        return self.assemble(x.cls, list(map(self.render, contents.items)), contents.keys)

    def assemble(self, cls: Static, parts: list[Template], keys: Any = None) -> Template:
        """A container of these parts. A dict or an object has `keys`."""
        if keys is not None:
            entries = dict_of(zip(map(self.constant, keys), parts, strict=True))
            return entries if cls.obj is dict else call("build", self.render(cls), entries)
        if cls.obj in (list, tuple):
            return (list_of if cls.obj is list else tuple_of)(parts)
        return self.render(cls).attribute("_make").call(tuple_of(parts))

    def elements(self, x: Any, contents: Abstract) -> Template:
        if isinstance(contents, Tup):
            return list_of(map(self.render, contents.items))
        if x.growth.element is None:
            return list_of([])
        if elements.holds_records(x) or not x.growth.buffers:
            raise Unsuitable(Structure.RECORDS)
        length = (self.cx.state.get(x) or self.cx.inputs.initial(x)).value  # type: ignore[attr-defined]
        element, row, columns = self.rows(x.growth.element, x.growth.buffers, length)
        return syntax("[{} for {} in {}]", element, row, call("zip", *columns))

    def rows(
        self, element: Abstract, buffers: list[Value], length: Value, exact: Value = FALSE
    ) -> tuple[Template, Template, list[Template]]:
        """An expression for an element, the name in it for a row of the columns, and those.

        Where `exact` is true, an int that is held as a float fails a check.
        """
        b, inner = self.cx.b, _RowRenderer(self)
        columns = [elements.filled_part(self.cx, buffer, length) for buffer in buffers]
        parts = [Value(column.dtype, column.shape[1:]) for column in columns]
        inner.values = list(parts)
        for part, buffer in zip(parts, buffers, strict=True):
            if part.shape and (tags := self.tag_of(buffer)):
                columns.append(b.copy(b.view(tags, [1], [ZERO], [length])))
                inner.slot(inner.row_tags.setdefault(part, Value(I64)))
        element, whole = fill(element, iter(parts)), dict(zip(parts, columns, strict=False))
        for x in elements.parts_of(element) if exact is not FALSE else ():
            if isinstance(x, Num) and x.loose:
                is_python = b.map("bitwise_and", exact, whole.get(x.python, x.python))
                self.expect_float(whole.get(x.value, x.value), is_python)
        expression = inner.render(element)
        if len(inner.values) > len(columns):  # all the rows share an array that the program made
            raise Unsuitable(Structure.HEAP)
        return expression.filled(_ROW.item), _ROW, list(map(self.slot, columns))

    # The heap

    def handle(self, x: Handle) -> Template:
        return _HEAP.attribute("get").call(self.pool_number(x), self.slot(x.number))

    def pool_number(self, x: Handle) -> int:
        decisions = self.cx.decisions
        # Neither a step of the tape nor a result can have a gradient go through the heap.
        if not (self.escapes and decisions.escapes) or decisions.keeps_calls:
            raise Unsuitable(Structure.HEAP)
        if all(x.pool != other.pool for other in self.pools):
            self.pools.append(x)
        return [other.pool for other in self.pools].index(x.pool)

    def heap(self) -> list[Template]:
        """The statement that has to come first, if any object of the heap has been rendered."""
        pools = []
        for x in self.pools:  # which grows, as objects lead to others
            columns = {}
            for name, element, buffers, count in self.cx.heap.contents(x.pool):
                expression, row, slots = self.rows(element, buffers, count, TRUE)
                make = syntax("(lambda {}, {}: {})", _HEAP, row, expression)
                columns[self.constant(name)] = tuple_of([make, list_of(slots)])
            pools.append(tuple_of([self.render(x.cls), dict_of(columns.items())]))
        return [syntax("{} = {}", _HEAP, call("Rebuilder", list_of(pools)))] if pools else []


class _RowRenderer(Renderer):
    """For what one row of a list's or a heap's buffers holds."""

    def __init__(self, outer: Renderer) -> None:
        super().__init__(outer.cx)
        self.outer, self.shows_types = outer, False

    def render(self, x: Abstract) -> Template:
        if isinstance(x, Gathered):
            raise Unsuitable(Structure.GATHERED)
        if isinstance(x, Ragged):  # it may stand for a view, or for one array twice
            raise Unsuitable(Structure.HEAP)
        if x is UNBOUND:
            return _UNSET
        if isinstance(x, Maybe) and not x.optional:
            return syntax(EITHER, self.render(x.value), self.slot(x.present), _UNSET)
        if isinstance(x, Ref | Column | Opaque):  # which all the rows share
            if getattr(x, "path", None) is None:
                raise Unsuitable(Structure.HEAP)
            return x.path.var  # type: ignore[union-attr]
        if isinstance(x, Arr) and x.value in self.cx.inputs.parameters:
            return self.outer.array(x.value)
        return super().render(x)

    def pool_number(self, x: Handle) -> int:
        return self.outer.pool_number(x)
