"""Merges the values of two paths into a template, whose holes are what a region passes on."""

import enum
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._advice import Advice
from adcompiler._compiler.infer import padding
from adcompiler._compiler.infer.context import Context, Grows, Restart
from adcompiler._compiler.infer.values import (
    NONE,
    UNBOUND,
    Abstract,
    Arr,
    Bound,
    Boxed,
    Choice,
    Closure,
    Column,
    Compound,
    Either,
    Fields,
    Frame,
    Gathered,
    Handle,
    Hole,
    Intrinsic,
    Mark,
    Maybe,
    Mixed,
    Num,
    Opaque,
    Padded,
    Record,
    Ref,
    Site,
    Static,
    Tup,
    Unread,
    describe,
    is_emulated,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import F32, F64, FALSE, I64, TRUE, Block, Kind, Value, const
from adcompiler._library.python import emulated

State = dict[Any, Abstract]
RETURNED = "%returned"
_FEW_ITEMS = 8  # a list that gains no more than this keeps each item as a variable
_OTHER_OBJECT = "is not the same object on every path or iteration"
_DIFFERENCES = {
    Arr: "does not have the same shape on every path or iteration",
    Tup: "does not have the same length on every path or iteration",
    Fields: "does not have the same keys or attributes on every path or iteration",
}
_UNEVEN = "the size of a list's items is known on one path alone"
_MOST_OPTIONS = 16


def fill(template: Abstract, values: Iterator[Value]) -> Abstract:
    """The template with the next of `values` in each hole."""

    def leaf(value: Value) -> Value:
        return next(values) if isinstance(value, Hole) else value

    match template:
        case Num() if holes(template):  # without, it keeps its identity, by which its cell is found
            return replace(template, value=leaf(template.value), python=leaf(template.python))
        case Arr():
            return replace(template, value=leaf(template.value))
        case Padded():
            return Padded(leaf(template.padded), tuple(map(leaf, template.lengths)), template.spots)
        case Choice():
            return Choice(template.options, next(values))
        case Boxed():
            return replace(template, handle=leaf(template.handle))
        case Either():
            which = leaf(template.which)
            return Either(tuple(fill(option, values) for option in template.options), which)
        case Maybe():
            return Maybe(fill(template.value, values), leaf(template.present), template.optional)
        case Compound():
            return replace(template, items=tuple(fill(item, values) for item in template.items))
    return template


def holes(template: Abstract) -> list[Value]:
    match template:
        case Num():
            return [leaf for leaf in (template.value, template.python) if isinstance(leaf, Hole)]
        case Arr():
            return [template.value] * isinstance(template.value, Hole)
        case Padded():
            return [x for x in (template.padded, *template.lengths) if isinstance(x, Hole)]
        case Choice():
            return [template.which]
        case Boxed():
            return [template.handle] * isinstance(template.handle, Hole)
        case Either():
            inner = [hole for option in template.options for hole in holes(option)]
            return [template.which] * isinstance(template.which, Hole) + inner
        case Maybe():
            return holes(template.value) + [template.present] * isinstance(template.present, Hole)
        case Compound():
            return [hole for item in template.items for hole in holes(item)]
    return []


def _common_dtype(first: Num, second: Num) -> np.dtype | None:
    if first.value.dtype == second.value.dtype:
        return first.value.dtype
    for narrow, wide in ((first, second), (second, first)):
        number, pair = narrow.value.const, (narrow.value.dtype, wide.value.dtype)
        if pair == (I64, F64):
            return F64
        if pair in ((I64, F32), (F64, F32)) and narrow.python is TRUE and number is not None:
            return F32 if const(number, F32).const == number else None
    return None


def _unwrapped(x: Abstract, optional: bool) -> tuple[Abstract | None, Value]:
    if isinstance(x, Maybe) and x.optional == optional:
        return x.value, x.present
    return (None, FALSE) if x is (NONE if optional else UNBOUND) else (x, TRUE)


class Merger:
    """None stands for a path on which the value does not matter.

    `join` gives back its first operand itself whenever that already covers the second.
    """

    def __init__(self, cx: Context, outer: Block, site: Site | None, repeats: bool) -> None:
        self.cx, self.outer, self.site, self.repeats = cx, outer, site, repeats
        self.states: tuple[State, State] = cx.state, cx.state
        self.open_containers: set[Abstract] = set()  # those that are being joined
        self.subject = "a value"
        self.condition: Value | None = None  # if the paths are the sides of a branch
        is_look_up = hasattr(cx, "frame") and cx.frame.function.obj is emulated.Dict.get
        self.merge = cx.site if cx.in_users_code or is_look_up else None
        is_declared = hasattr(cx, "frame") and hasattr(cx.frame.function.obj, "gives_union")
        self.unites = is_declared or cx.site in cx.decisions.unions

    def is_inner(self, block: Block | None) -> bool:
        return block is not None and block.depth > self.outer.depth

    def entry(self, state: State, key: Any) -> Abstract | None:
        owner = key[0] if type(key) is tuple else key
        if isinstance(owner, Frame) and not key[1].startswith("%"):
            returned = state.get((owner, RETURNED))
            if returned is None or (getattr(returned, "value", 0) is TRUE and not owner.captured):
                return None
            return state.get(key, UNBOUND)
        if key not in state and owner.path is not None:
            return self.cx.inputs.initial(key)
        return state.get(key)

    def join_states(self, first: State, second: State) -> State:
        """Templates for the entries that differ."""
        self.states, joined = (first, second), {}
        for key in {**first, **second}:
            owner = key[0] if type(key) is tuple else key
            if first.get(key) is second.get(key) or (self.repeats and self.is_inner(owner.born)):
                continue
            pair = self.entry(first, key), self.entry(second, key)
            if isinstance(key, Ref) and key.growth and self.is_inner(key.born):
                pair = pair if self.hoisted(key) else (Mixed(_UNEVEN), None)
            elif isinstance(key, Ref) and key.cls.obj is list:
                self.expect_one_length(key, *pair)
            elif isinstance(key, Ref) and all(isinstance(x, Fields) for x in pair):
                pair = self.with_same_keys(key, *pair)
            named = type(key) is tuple and not key[1].startswith("%")
            self.subject = f"`{key[1]}`" if named else "a value"
            if pair != (None, None):
                joined[key] = self.join(*pair)
                held = getattr(joined[key], "value", None)
                if (
                    named
                    and isinstance(held, Hole)
                    and isinstance(owner, Frame)
                    and owner.function.path
                ):
                    held.name = key[1]
        return joined

    def changes(self, assumed: State, found: State) -> State:
        """Templates for the entries of which `assumed` does not cover what was found."""
        joined = self.join_states(assumed, found)
        return {key: x for key, x in joined.items() if x is not self.entry(assumed, key)}

    def hoisted(self, ref: Any) -> bool:
        """Moves the buffers of a list out of the side of a branch, which the list outlives."""
        if any(self.is_inner(dim.block) for x in ref.growth.buffers for dim in x.shape):
            return False
        for buffer in ref.growth.buffers:
            buffer.block.ops.remove(buffer.op)
            self.outer.ops.append(buffer.op)
            buffer.block = self.outer
        ref.born = self.outer
        return True

    def with_same_keys(self, ref: Ref, first: Any, second: Any) -> tuple[Abstract, Abstract]:
        """An attribute that one path has not set is like a variable that it has not bound."""
        if first.keys == second.keys:
            return first, second
        if ref.cls.obj is dict:
            self.settle_condition()
            return first, second
        keys = tuple(dict.fromkeys((*first.keys, *second.keys)))
        return _with_keys(first, keys), _with_keys(second, keys)

    def settle_condition(self) -> None:
        """If the caller's integers decide the branch, starts again with them as constants."""
        pending = [self.condition] if self.condition else []
        while pending:
            if self.cx.inputs.specialise(value := pending.pop()):
                raise Restart
            if value.kind is Kind.MAP and not any(x.is_float for x in value.operands):
                pending += value.operands

    def expect_one_length(self, ref: Ref, first: Abstract | None, second: Abstract | None) -> None:
        if isinstance(first, Tup) and isinstance(second, Tup):
            if len(first.items) != len(second.items) and ref.site not in self.cx.decisions.growing:
                if not all(isinstance(x, Num) for x in (*first.items, *second.items)):
                    self.settle_condition()
                loops = self.cx.loops_within(ref.born)
                spans = [self.cx.b.subtract(loop.stop, loop.start).const for loop in loops]
                if loops and None not in spans and abs(math.prod(spans)) <= _FEW_ITEMS:
                    self.cx.unroll(loops[0], "the length of a list")
                if ref.path is None or ref.appended_only:
                    self.cx.decisions.growing[ref.site] = None
                    raise Grows(ref)

    def leaf(self, first: Value, second: Value | None, dtype: np.dtype | None = None) -> Value:
        dtype = first.dtype if dtype is None else dtype
        if first.dtype == dtype:
            if isinstance(first, Hole) or (
                second in (first, None) and not self.is_inner(first.block)
            ):
                return first
        return Hole(dtype, first.shape, first.name or (second.name if second else ""))

    def mixed(self, first: Abstract, second: Abstract | None) -> Abstract:
        if self.unites and second is not None and _variety(first) != _variety(second):
            return self.join_options(first, second)
        if isinstance(first, Arr) and isinstance(second, Arr) and self.merge and self.condition:
            if self.cx.inputs.compares_integers(self.condition):
                self.cx.decisions.size_tests.setdefault(self.merge, False)
        kinds = describe(first), describe(second or first)
        reason = f"{self.subject} may be {kinds[0]} or {kinds[1]}"
        if kinds[0] == kinds[1]:
            reason = f"{self.subject} ({kinds[0]}) {_DIFFERENCES.get(type(first), _OTHER_OBJECT)}"
        advice = Advice.TWO_TYPES if kinds[0] != kinds[1] or type(first) in _DIFFERENCES else ""
        is_pair = second and all(isinstance(x, Ref | Record) for x in (first, second))
        origins = (first, second) if second and is_pair and _one_class(first, second) else ()
        return Mixed(reason, self.site, merge=self.merge, advice=advice, origins=origins)

    def join_options(self, first: Abstract, second: Abstract | None) -> Abstract:
        theirs = {_variety(x): x for x in _alternatives(second)} if second else {}
        options = [self.join(x, theirs.pop(_variety(x), None)) for x in _alternatives(first)]
        options += [self.join(None, x) for x in theirs.values()]
        if len(options) > _MOST_OPTIONS:
            return Mixed(f"{self.subject} may have over {_MOST_OPTIONS} types")
        if failed := [x for x in options if isinstance(x, Mixed)]:
            return failed[0]
        if isinstance(first, Either) and tuple(options) == first.options:
            if isinstance(first.which, Hole):
                return first
        return Either(tuple(options), Hole(I64))

    def fit_options(self, template: Either, x: Abstract, state: State) -> list[Value]:
        b, which = self.cx.b, const(0)
        places = [_variety(option) for option in template.options]
        given = {_variety(option): option for option in _alternatives(x)}
        for own, variety in enumerate(given):
            chosen = b.map("equal", x.which, const(own)) if isinstance(x, Either) else TRUE
            which = b.map("where", chosen, const(places.index(variety)), which)
        pairs = zip(template.options, places, strict=True)
        return [which, *(v for option, at in pairs for v in self.fit(option, given.get(at), state))]

    def join(self, first: Abstract | None, second: Abstract | None) -> Abstract:
        if first is None:
            assert second is not None
            self.states = self.states[::-1]
            try:
                return self.join(second, None)
            finally:
                self.states = self.states[::-1]
        if first is second or isinstance(first, Mixed):
            return first
        if cell := self.cx.cells.of.get(first):
            is_same = second is None or self.cx.cells.of.get(second) is cell
            if is_same and not self.is_inner(cell.born):
                return first
        first, second = self.as_number(first), second and self.as_number(second)
        if second is not None:
            if isinstance(first, Unread) or isinstance(second, Unread):
                loaded = self.read(first)
                joined = self.join(loaded, self.read(second))
                return first if joined is loaded else joined
            if isinstance(second, Mixed):
                return second
        for optional in (False, True):
            if self.is_absent(first, second, optional) or (
                second is not None and self.is_absent(second, first, optional)
            ):
                return self.join_maybe(first, second, optional)
        if isinstance(first, Either) or isinstance(second, Either):
            return self.join_options(first, second)
        if isinstance(first, Ref | Record) and not any(
            isinstance(x, Gathered | Handle) for x in (first, second)
        ):
            return self.join_containers(first, second)
        if all(map(options_of, (first, second or first))):
            return self.join_names(first, second or first)
        if Padded in (type(first), type(second)):
            return padding.join(self, first, second)
        if second is not None and type(first) is not type(second):
            return self.mixed(first, second)
        return self.join_alike(first, second)

    def as_number(self, x: Any) -> Abstract:
        """An array of no dimensions that meets another goes on as a number, which `fit` reads."""
        if self.cx.cells.is_in_cell(x):
            return Num(Hole(x.value.dtype), zero_d=True)
        return self.cx.cells.detached(x)

    def read(self, x: Abstract) -> Abstract:
        return self.cx.inputs.load(x.path) if isinstance(x, Unread) else x

    def is_absent(self, x: Abstract, other: Abstract | None, optional: bool) -> bool:
        if isinstance(x, Maybe):
            return x.optional == optional
        # What is None only on a loop's first trip is better served by peeling that trip.
        peels = optional and self.repeats and self.site is not None and not self.unites
        return x is (NONE if optional else UNBOUND) and other is not None and not peels

    def join_maybe(self, first: Abstract, second: Abstract | None, optional: bool) -> Abstract:
        mine, present = _unwrapped(first, optional)
        theirs, also_present = (None, None) if second is None else _unwrapped(second, optional)
        value, flag = self.join(mine, theirs), self.leaf(present, also_present)
        if isinstance(value, Mixed):
            return value
        return first if value is mine and flag is present else Maybe(value, flag, optional)

    def join_containers(self, first: Ref | Record, second: Abstract | None) -> Abstract:
        if isinstance(first, Ref) and second is None:
            if not (self.repeats and self.is_inner(first.born)):
                return first
        if second is not None and not (
            isinstance(second, Ref | Record) and second.cls.obj is first.cls.obj
        ):
            return self.mixed(first, second)
        both = [x for x in (first, second) if isinstance(x, Ref)]
        if any(
            ref.growth or ref.appended_only or ref.has_moved or is_emulated(ref) for ref in both
        ):
            failure: Any = self.mixed(first, second)
            is_mixed = isinstance(failure, Mixed)
            return replace(failure, origins=(first, second or first)) if is_mixed else failure
        for ref in both:
            ref.frozen = True
        if self.site:
            self.cx.freezing.add(self.site)
        if first in self.open_containers:
            return Mixed(f"{self.subject} holds itself", self.site)
        mine = self.contents(first, self.states[0])
        self.open_containers.add(first)
        theirs = second and self.contents(second, self.states[1])
        if (
            isinstance(mine, Tup)
            and isinstance(theirs, Tup)
            and len(mine.items) != len(theirs.items)
        ):
            joined: Abstract = Mixed(
                f"{self.subject} (list) {_DIFFERENCES[Tup]}",
                self.site,
                merge=self.merge,
                advice=Advice.TWO_TYPES,
            )
        else:
            if self.repeats and second and theirs and self.holds_its_kind(second.cls.obj, theirs):
                self.cx.heap.admit([first, second])  # each trip would make its type deeper
            joined = self.join(mine, theirs)
        self.open_containers.remove(first)
        if joined is mine and isinstance(first, Record):
            return first
        origins = first, second or first
        if isinstance(joined, Mixed) and first.cls.obj is list:
            joined = replace(joined, origins=origins)
        return Record((joined,), first.cls, origins=origins)

    def holds_its_kind(self, cls: type, x: Abstract) -> bool:
        """Whether an object's contents have another of its class."""
        if isinstance(x, Ref | Record):
            return x.cls.obj is cls and cls not in (list, dict)
        parts = [x.value] if isinstance(x, Maybe) else getattr(x, "options", ())
        parts = x.items if isinstance(x, Tup | Fields) else parts
        return any(self.holds_its_kind(cls, part) for part in parts)

    def contents(self, container: Any, state: State) -> Abstract | None:
        return container.items[0] if isinstance(container, Record) else self.entry(state, container)

    def join_alike(self, first: Abstract, second: Any) -> Abstract:
        match first:
            case Num():
                return self.join_numbers(first, second)
            case Arr():
                return self.join_arrays(first, second)
            case Boxed():
                handle = self.leaf(first.handle, second and second.handle)
                return first if handle is first.handle else Boxed(handle, first.obstacle)
            case Closure() if self.repeats and self.is_inner(first.frame.born):
                pass
            case Compound():
                others = [None] * len(first.items) if second is None else second.items
                if second is None or (first.tag, len(first.items)) == (second.tag, len(others)):
                    items = tuple(map(self.join, first.items, others))
                    return first if items == first.items else replace(first, items=items)
            case Static() if second is None or _same_constant(first, second):
                return first
            case Opaque() if second is None and not self.is_inner(first.born):
                return first
            case Column() | Unread() | Intrinsic() | Mark() if second is None:
                return first
        return self.mixed(first, second)

    def join_numbers(self, first: Num, second: Num | None) -> Abstract:
        other = second or first
        if (dtype := _common_dtype(first, other)) is None:
            return self.mixed(first, second)
        value = self.leaf(first.value, second.value if second else None, dtype)
        python = self.leaf(first.python, second.python if second else None)
        loose = first.loose or other.loose or first.value.is_float != other.value.is_float
        joined = Num(value, python, loose, first.zero_d or other.zero_d)
        if second and self.site and (python, loose) != (first.python, first.loose):
            self.cx.unstable.add(self.site)
        return first if vars(joined) == vars(first) else joined

    def join_arrays(self, first: Arr, second: Arr | None) -> Abstract:
        mine, theirs = first.value, (second or first).value
        if (mine.dtype, len(mine.shape)) != (theirs.dtype, len(theirs.shape)) or not all(
            not self.is_inner(dim.block) and self.cx.agree(dim, other)
            for dim, other in zip(mine.shape, theirs.shape, strict=True)
        ):
            if padding.may_pad(self, mine, theirs):
                return padding.join(self, first, second)
            return self.mixed(first, second)
        value = self.leaf(mine, theirs if second else None)
        if value is mine and not isinstance(mine, Hole):
            return first
        ordered = all(x.ordered and x.value.dense for x in (first, second or first))
        return first if value is mine and ordered == first.ordered else Arr(value, ordered)

    def join_names(self, first: Abstract, second: Abstract) -> Abstract:
        mine = options_of(first)
        new = [x for x in options_of(second) if not any(_same_constant(x, own) for own in mine)]
        if not new and (isinstance(first, Static) or isinstance(first.which, Hole)):  # type: ignore[attr-defined]
            return first
        return Choice((*mine, *new), Hole(I64))

    def fit_name(self, template: Choice, x: Abstract) -> Value:
        b, which = self.cx.b, const(0)
        for own, option in enumerate(options_of(x)):
            place = const([_same_constant(option, other) for other in template.options].index(True))
            chosen = b.map("equal", x.which, const(own)) if isinstance(x, Choice) else TRUE
            which = b.map("where", chosen, place, which)
        return which

    def fit(self, template: Abstract, x: Any, state: State) -> list[Value]:
        """What `x` puts in each hole, computed where the builder is."""
        wanted = holes(template)
        if x is None or not wanted:
            return [self.cx.b.zeros(hole) for hole in wanted]
        x = self.read(x)
        match template:
            case Num():
                x = self.cx.cells.detached(x)
                pairs = (template.value, x.value), (template.python, x.python)
                return [self.convert(v, hole.dtype) for hole, v in pairs if isinstance(hole, Hole)]
            case Arr():
                return [x.value]
            case Choice():
                return [self.fit_name(template, x)]
            case Boxed():
                return [x.handle]
            case Either():
                return self.fit_options(template, x, state)
            case Padded():
                return padding.fit(self, template, x)
            case Maybe():
                value, present = _unwrapped(x, template.optional)
                flags = [present] * isinstance(template.present, Hole)
                return self.fit(template.value, value, state) + flags
        assert isinstance(template, Compound)
        if isinstance(template, Fields):
            x = _with_keys(x, template.keys)
        items = [self.contents(x, state)] if type(template) is Record else x.items
        pairs_ = zip(template.items, items, strict=True)
        return [value for part, item in pairs_ for value in self.fit(part, item, state)]

    def convert(self, value: Value, dtype: np.dtype) -> Value:
        b = self.cx.b
        if value.dtype == I64 != dtype and linear.magnitude(value) > 2**53:
            exact = b.map("less", b.map("absolute", b.cast(value, F64)), const(2.0**53, F64))
            b.check(exact, "an int is too large to be held as a float")
        return b.cast(value, dtype)

    def fit_state(self, templates: State, state: State) -> list[Value]:
        return [
            value
            for key, template in templates.items()
            for value in self.fit(template, self.entry(state, key), state)
        ]


def _with_keys(x: Fields, keys: tuple[Any, ...]) -> Fields:
    entries = x.entries
    return x if x.keys == keys else Fields.of({key: entries.get(key, UNBOUND) for key in keys})


def _one_class(first: Any, second: Any) -> bool:
    return first.cls.obj is second.cls.obj


def _alternatives(x: Abstract) -> tuple[Abstract, ...]:
    return x.options if isinstance(x, Either) else (x,)


def _variety(x: Abstract) -> Any:
    """Equal for the values that one option of a tagged union can hold."""
    if options_of(x):
        return Choice
    match x:
        case Num():
            return Num, F64 if x.value.dtype == I64 else x.value.dtype
        case Arr():
            return Arr, x.value.dtype, tuple(dim.const for dim in x.value.shape)
        case Gathered():
            return x.tag
        case Ref() | Record():
            return Record, x.cls.obj
        case Static():
            return Static, id(x.obj), x.path if hasattr(x.obj, "__code__") else None
        case Bound():
            return Bound, _variety(x.items[0])
        case Compound():
            return type(x), x.tag, len(x.items)
    return Boxed if isinstance(x, Boxed) else x


def options_of(x: Abstract) -> tuple[Static, ...]:
    if isinstance(x, Static) and isinstance(x.obj, str | enum.Enum) and x is not UNBOUND:
        return (x,)
    return x.options if isinstance(x, Choice) else ()


def _same_constant(first: Static, second: Static) -> bool:
    if isinstance(first.obj, str | bytes | np.dtype):
        return type(first.obj) is type(second.obj) and first.obj == second.obj
    # A user's function is guarded by its code alone, so two paths may lead to different ones.
    is_closure = hasattr(first.obj, "__code__") and first.path is not second.path
    return first.obj is second.obj and not is_closure
