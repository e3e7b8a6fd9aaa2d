"""Holds the objects, dicts and lists that the program makes many of, and then changes.

A container is usually taken apart into variables, which needs typing to know which container each
name refers to. Where it cannot, as in a long list of particles or a table of rows, typing starts
again with such containers in the heap. Each is then a `Handle`: a number in a pool, which has a
column for each attribute or key. The items of a pool's lists lie in one column, end to end.

Nothing in the heap is freed before the call ends, since the backward pass reads it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NoReturn

from adcompiler._compiler.infer import ragged
from adcompiler._compiler.infer.boundary.kinds import is_plain_class
from adcompiler._compiler.infer.boundary.rebuilding import CAPACITY, ITEMS, LENGTH, START
from adcompiler._compiler.infer.context import Context, Restart, Structure, Unsuitable
from adcompiler._compiler.infer.language import elements
from adcompiler._compiler.infer.language.regions import Loop, branch, nothing
from adcompiler._compiler.infer.merging import Merger, holes
from adcompiler._compiler.infer.values import (
    LIST,
    UNBOUND,
    Abstract,
    Arr,
    Choice,
    Column,
    Either,
    Fields,
    Gathered,
    Growth,
    Handle,
    Hole,
    Maybe,
    Mixed,
    Num,
    Opaque,
    Ragged,
    Record,
    Ref,
    Static,
    Tup,
    describe_one,
    has_typed_methods,
    is_emulated,
    python_number,
)
from adcompiler._compiler.ir.nodes import (
    BOOL,
    FALSE,
    I64,
    LONGEST_AXIS,
    ONE,
    ZERO,
    Kind,
    Value,
)
from adcompiler._library.engine import StandIn
from adcompiler._library.python.emulated import Deque, Dict, Set


class _Column(Growth):
    """A buffer for each part of its values that is not always the same."""

    def __init__(self, heap: "Heap", key: tuple[Any, Any]) -> None:
        super().__init__()
        self.heap, self.cx, self.b, self.key = heap, heap.cx, heap.cx.b, key

    def _general(self, x: Abstract) -> Abstract:
        """Numbers nearly always vary, so they get holes at once."""
        cx, x = self.cx, self.cx.loaded(x)
        match x:
            case Num(zero_d=False):
                python = x.python if x.python.const is not None else Hole(BOOL)
                return replace(x, value=Hole(x.value.dtype), python=python)
            case Arr() if self.key in cx.decisions.heap.varied:
                return Arr(Hole(x.value.dtype, x.value.shape), x.ordered and x.value.dense)
            case Tup() | Handle() | Gathered():
                return replace(x, items=tuple(map(self._general, x.items)))
            case Ragged():
                return ragged.with_holes(x)
            case Maybe():
                return Maybe(self._general(x.value), Hole(BOOL), x.optional)
            case Either():
                return Either(tuple(map(self._general, x.options)), Hole(I64))
            case Choice():
                return replace(x, which=Hole(I64))
            case Ref() | Opaque() if x.path is not None or x.born is cx.inputs.top:
                return x
            case Arr() | Static() | Column():
                return x
            case Mixed():
                cx.force(x)
        self.heap.admit([x])
        self.heap.give_up()

    def packed(self, x: Abstract) -> Abstract:
        """What has to be stored in the place of `x`."""
        return ragged.packed(self.cx, x) if self.key in self.cx.decisions.heap.ragged else x

    def prepare(self, x: Abstract) -> Merger:
        """Makes the buffers, or starts again if they cannot hold `x` too."""
        cx, plan = self.cx, self.cx.decisions.heap
        merger = Merger(cx, cx.inputs.top, None, repeats=False)
        merger.unites = True
        offered = self._general(x)
        if self.element is None:
            element = merger.join(offered, elements.guarded_again(cx, plan.elements.get(self.key)))
        else:
            element = merger.join(self.element, offered)
        for part in elements.parts_of(element):
            if isinstance(part, Mixed) or type(part) is Record:
                self.heap.admit([part])
                ragged.try_for(cx, self.key, x)
                self.heap.give_up()
        dims = [dim for hole in holes(element) for dim in hole.shape]
        if any(merger.is_inner(dim.block) for dim in dims):
            ragged.try_for(cx, self.key, x)
            self.heap.give_up()
        if self.element is None:
            elements.make_buffers(cx, self, element, cx.inputs.top)
        elif element is not self.element:
            # This attempt's containers would mean nothing to the next.
            parts = elements.parts_of(element)
            if shared := [x for x in parts if isinstance(x, Ref | Opaque | Column)]:
                self.heap.admit(shared)
                self.heap.give_up()
            plan.elements[self.key] = elements.kinds_of(cx, element)
            plan.varied.update([self.key] * bool(dims))
            raise Restart
        return merger

    def reserve(self, length: Value) -> None:
        for buffer in self.buffers:
            self.b.emit(Kind.RESERVE, [buffer, length])

    def store(self, index: Value, x: Abstract) -> None:
        b, merger = self.b, self.prepare(x := self.packed(x))
        assert self.element is not None
        values = merger.fit(self.element, x, self.cx.state)
        for buffer, value in zip(self.buffers, values, strict=True):
            b.write(buffer, [index], b.like(Kind.BORROW, value) if value.shape else value)

    def load(self, index: Value) -> Abstract:
        return elements.load_element(self.cx, self, index)


class Heap:
    def __init__(self, cx: Context) -> None:
        self.cx, self.b, self.plan = cx, cx.b, cx.decisions.heap
        self.columns: dict[tuple[Any, Any], _Column] = {}
        self.counters: dict[tuple[Any, Any], Value] = {}
        self.pools_in_use: set[Any] = set()
        self.loaded: dict[Abstract, tuple[Any, ...]] = {}  # where each was read, and when

    # What goes in the heap

    def give_up(self) -> NoReturn:
        raise Unsuitable(Structure.HEAP)

    def admit(self, given: Iterable[Abstract]) -> None:
        """Starts again with these containers in the heap, if that changes anything."""
        found = _origins(given)
        refs = [x for x in found if isinstance(x, Ref)]
        is_allowed = Structure.HEAP in self.cx.decisions.structures and not self.is_out_of_reach
        if not (is_allowed and all(map(_may_move, refs))):
            return
        new = set(map(_origin_key, refs)) - self.plan.members
        self.plan.members |= new
        lists = [x for x in found if x.cls.obj is list]
        pools = list(
            dict.fromkeys(
                x.pool if isinstance(x, Handle) else self._list_pool(x.site) for x in lists
            )
        )
        self.plan.merged_pools.update((pool, pools[0]) for pool in pools[1:])
        if new or len(pools) > 1:
            self.plan.elements.clear()
            self.cx.decisions.growing = dict.fromkeys(self.cx.decisions.growing)
            raise Restart

    @property
    def is_out_of_reach(self) -> bool:
        """A nested program cannot use the buffers of the one around it."""
        return bool(self.cx.isolated or self.cx.inner_derivatives)

    def placed(self, ref: Ref) -> Ref | Handle:
        """A finished object or dict, in the heap if it belongs there."""
        return self._moved(ref) if self.wants(_origin_key(ref)) else ref

    def wants(self, key: Any) -> bool:
        return key in self.plan.members and not self.is_out_of_reach

    def _list_pool(self, site: Any) -> Any:
        while site in self.plan.merged_pools:
            site = self.plan.merged_pools[site]
        return site

    def column(self, pool: Any, name: Any) -> _Column:
        if self.is_out_of_reach:
            self.cx.refuse("an object from a long list is used inside a nested function")
        if (pool, name) not in self.columns:
            self.columns[pool, name] = _Column(self, (pool, name))
        return self.columns[pool, name]

    def number_of(self, pool: Any) -> int:
        return [owner for owner, name in self.counters].index(pool)

    def _counter(self, pool: Any, name: Any) -> Value:
        if (pool, name) not in self.counters:
            with self.b.inside(self.cx.inputs.top):
                self.counters[pool, name] = self.b.copy(self.b.broadcast(ZERO, [ONE]))
        return self.counters[pool, name]

    def _allocate(self, cls: Static, pool: Any, entries: dict[Any, Abstract]) -> Handle:
        b, counter = self.b, self._counter(pool, None)
        self.cx.may_use(Structure.HEAP)
        self.cx.writes += 1
        number = b.load(counter, [ZERO])
        b.write(counter, [ZERO], count := b.add(number, ONE))
        for name, value in entries.items():
            column = self.column(pool, name)
            column.prepare(value := column.packed(value))
            column.reserve(count)
            column.store(number, value)
        return Handle((python_number(number),), cls, pool)

    def contents(self, pool: Any) -> Iterator[tuple[Any, Abstract, list[Value], Value]]:
        """Of each column: its name, its template, its buffers, and how far they are filled."""
        for (owner, name), column in self.columns.items():
            if owner == pool and column.element is not None:
                counter = self._counter(pool, ITEMS if name == ITEMS else None)
                count = self.b.load(counter, [ZERO])
                count.low, count.high = ZERO, LONGEST_AXIS
                yield name, column.element, column.buffers, count

    # Objects and dicts

    def _moved(self, ref: Ref) -> Handle:
        if ref.frozen:  # its constructor has put a copy somewhere
            self.give_up()
        entries = self.cx.contents(ref).entries
        pool = (dict, *entries) if ref.cls.obj is dict else _origin_key(ref)
        names = self._names(pool, entries)
        self.pools_in_use.add(pool)
        ref.has_moved = True
        del self.cx.state[ref]
        return self._allocate(ref.cls, pool, {name: entries.get(name, UNBOUND) for name in names})

    def _names(self, pool: Any, wanted: Iterable[Any]) -> dict[Any, None]:
        """Every object of a pool has room for the attributes that any of them gets."""
        names = self.plan.names.setdefault(pool, {})
        if new := [name for name in wanted if name not in names]:
            names.update(dict.fromkeys(new))
            if pool in self.pools_in_use:
                raise Restart
        return names

    def fields(self, x: Handle) -> Fields:
        if x.cls.obj is list:
            self.cx.refuse(f"{describe_one(x)} of unknown length is needed as a whole")
        entries = {name: self._load(x, name) for name in self.plan.names[x.pool]}
        for name, value in entries.items():
            self.loaded[value] = x, name, self.cx.writes
        return Fields.of({name: value for name, value in entries.items() if value is not UNBOUND})

    def update(self, x: Handle, contents: Any) -> None:
        if x.cls.obj is list or (x.cls.obj is dict and (dict, *contents.keys) != x.pool):
            self.give_up()
        now, entries = self.cx.writes, contents.entries
        self.cx.writes += 1
        for name in self._names(x.pool, entries):
            value = entries.get(name, UNBOUND)
            if self.loaded.get(value) != (x, name, now):
                self._store(x, name, value)

    def _load(self, x: Handle, name: Any) -> Abstract:
        return self.column(x.pool, name).load(x.number)

    def _store(self, x: Handle, name: Any, value: Abstract) -> None:
        self.column(x.pool, name).store(x.number, value)

    # Lists

    def new_list(self, site: Any) -> Handle:
        pool = self._list_pool(site)
        end = self.b.load(self._counter(pool, ITEMS), [ZERO])
        header = {START: end, LENGTH: ZERO, CAPACITY: ZERO}
        return self._allocate(LIST, pool, {key: python_number(x) for key, x in header.items()})

    def _size(self, x: Handle, name: str) -> Value:
        size: Value = self._load(x, name).value  # type: ignore[attr-defined]
        size.low, size.high = ZERO, LONGEST_AXIS
        return size

    def length(self, x: Handle) -> Value:
        return self._size(x, LENGTH)

    def element(self, x: Handle) -> Abstract | None:
        """The template of a list's items, if one has been seen."""
        return self.column(x.pool, ITEMS).element

    def item(self, x: Handle, index: Value) -> Abstract:
        return self.column(x.pool, ITEMS).load(self.b.add(self._size(x, START), index))

    def set_item(self, x: Handle, index: Value, item: Abstract) -> None:
        self.cx.writes += 1
        self.column(x.pool, ITEMS).store(self.b.add(self._size(x, START), index), item)

    def set_length(self, x: Handle, length: Value) -> None:
        self.cx.writes += 1
        self._store(x, LENGTH, python_number(length))

    def append(self, x: Handle, item: Abstract) -> None:
        cx, b, length = self.cx, self.b, self.length(x)
        column = self.column(x.pool, ITEMS)
        column.prepare(item := column.packed(item))
        site, is_full = cx.site, b.map("equal", length, self._size(x, CAPACITY))
        cx.site = (*site, "full")
        branch(cx, is_full, lambda: self._make_room(x, length), nothing)
        cx.site = site
        self.set_item(x, length, item)
        self.set_length(x, b.add(length, ONE))

    def _make_room(self, x: Handle, length: Value) -> None:
        """The last list in the column grows where it is. Another moves there, and doubles."""
        b, items, counter = self.b, self.column(x.pool, ITEMS), self._counter(x.pool, ITEMS)
        old, end = self._size(x, START), b.load(counter, [ZERO])
        is_last = b.map("equal", b.add(old, length), end)
        start, to_move = b.map("where", is_last, old, end), b.map("where", is_last, ZERO, length)
        capacity = b.add(b.add(length, to_move), ONE)
        b.write(counter, [ZERO], end := b.add(start, capacity))
        items.reserve(end)
        self._store(x, START, python_number(start))
        self._store(x, CAPACITY, python_number(capacity))

        def move(k: Value) -> None:
            items.store(b.add(start, k), items.load(b.add(old, k)))

        Loop(self.cx, (ZERO, to_move, 1), move, lambda: FALSE).run()


def _origins(given: Iterable[Abstract]) -> list[Ref | Handle]:
    """The containers that these values are, or were merged from."""
    seen, pending = dict[Abstract, None](), list(given)
    while pending:
        if (x := pending.pop()) not in seen:
            seen[x] = None
            pending += x.origins if isinstance(x, Record | Mixed) else ()
    return [x for x in seen if isinstance(x, Ref | Handle)]


def _origin_key(ref: Ref) -> Any:
    return ref.site if ref.cls.obj in (list, dict) or is_emulated(ref) else ref.cls.obj


def _may_move(ref: Ref) -> bool:
    cls = ref.cls.obj
    is_ours = is_emulated(ref) or has_typed_methods(ref) or issubclass(cls, StandIn)
    is_plain = cls in (list, dict, SimpleNamespace) or (is_plain_class(cls) and not is_ours)
    return ref.path is None and (is_plain or issubclass(cls, Deque | Dict | Set))
