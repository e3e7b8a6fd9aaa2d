"""Reads the caller's long lists and linked objects from the columns of `boundary/columns.py`.

Guards look at the types in a column and not at its length, so another list or tree of the same
types runs the same code. Only attributes can be changed, by `row_writes.py`.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from adcompiler._advice import Advice, advice_about
from adcompiler._compiler.infer.boundary import columns
from adcompiler._compiler.infer.boundary.guards import PARENT, Path
from adcompiler._compiler.infer.boundary.kinds import MOST_MEMBERS, is_key, is_node
from adcompiler._compiler.infer.boundary.parameters import has_many_parts
from adcompiler._compiler.infer.context import (
    PADDED,
    Context,
    Dead,
    Restart,
    Structure,
    Unsuitable,
)
from adcompiler._compiler.infer.language import row_writes
from adcompiler._compiler.infer.language.regions import one_of
from adcompiler._compiler.infer.phrases import with_article
from adcompiler._compiler.infer.values import (
    DICT,
    LIST,
    NONE,
    UNBOUND,
    Abstract,
    Arr,
    Fields,
    Lazy,
    Mixed,
    Num,
    Record,
    Ref,
    Row,
    Span,
    Tup,
    is_supported,
    python_number,
)
from adcompiler._compiler.ir.nodes import FALSE, LONGEST_AXIS, ONE, TRUE, WRITES, ZERO, Value
from adcompiler._compiler.ir.templates import Name, Slot, Template, call, tuple_of
from adcompiler._errors import UnsupportedError

_COLUMNS = Name("columns")
MOST_GROUPS = 16
_DEEPEST = 4  # of tuples and dicts in each other
_LONGEST_TUPLE = 8  # whose items keep their own types
_LARGEST_ARRAY = 4096  # to be copied at each call, where each could be an input of its own


def items(cx: Context, span: Span) -> Lazy:
    start, length = (x.value for x in span.items)  # type: ignore[attr-defined]
    site = cx.site

    def item(k: Value) -> Abstract:
        return _Reader(cx, span.graph, site).value(span.population, cx.b.add(start, k))

    return Lazy(length, item)


def own_attribute(cx: Context, row: Row, name: str) -> Abstract | None:
    """None if no object of the class holds it."""
    reader = _Reader(cx, row.graph, cx.site)
    population = reader.derived("own_values", row.table, name)
    links = cx.decisions.links
    if name not in links and columns.has_links(population.obj):
        links.add(name)
        cx.decisions.growing = dict.fromkeys(cx.decisions.growing)  # they name the old tables
        raise Restart
    found = row_writes.read(cx, row, name, partial(reader.value, population, row.number))
    return None if found is UNBOUND else found


def item_of(cx: Context, population: Path, position: Value) -> Abstract:
    """Of a list that guards make."""
    if Structure.GATHERED not in cx.decisions.structures or cx.inputs.links is None:
        cx.refuse(f"`{population.text}` has no native form here")
    return _Reader(cx, cx.inputs.graph_of(population), cx.site).value(population, position)


def is_large_table(cx: Context, x: Abstract, least: int) -> bool:
    """Whether it is a dict of the caller's, with so many entries, that is only read."""
    if not (isinstance(x, Ref) and x.cls.obj is dict and x.path and cx.inputs.links is not None):
        return False
    if x in cx.state or x in cx.differentiated or len(x.path.obj) < least:
        return False
    # Names are of more use as constants, while there is room for them.
    return len(x.path.obj) > MOST_MEMBERS or not any(type(key) is str for key in x.path.obj)


def of_table(cx: Context, table: Path, part: str) -> Span:
    """A dict's "keys" or its "values"."""
    cx.guards.revisit(table)
    cx.guards.same_type(table)
    population = cx.guards.step(table, call("list", PARENT.attribute(part).call()), table.label)
    length = cx.inputs.follow(table, call("len", PARENT))
    return Span((python_number(ZERO), length), LIST, cx.inputs.graph_of(table), population)


def is_differentiated_in_columns(cx: Context, argument: Any) -> bool:
    """Forward mode needs a tangent for each input, which it finds by that input's own route."""
    is_possible = Structure.GATHERED in cx.decisions.structures and not cx.decisions.has_tangents
    return is_possible and has_many_parts(argument)


class Differentiated:
    """An argument that is gathered, and whose columns of floats are what is differentiated."""

    def __init__(self, cx: Context, path: Path) -> None:
        self.cx = cx
        try:
            self.copy = cx.guards.step(path, call("Parameters", PARENT), path.label)
        except UnsupportedError:
            raise Unsuitable(Structure.GATHERED) from None
        if not cx.guards.fact(self.copy.var.attribute("is_ordinary")):
            raise Unsuitable(Structure.GATHERED)
        roots = cx.guards.step(self.copy, PARENT.attribute("roots"), path.label)
        self.graph = cx.inputs.graph_of(roots)
        cx.inputs.differentiated_graphs.add(self.graph)
        self.value = _Reader(cx, self.graph, (path,)).value(roots, ZERO)

    def mirror(self, wrt: list[Value]) -> Template:
        """An expression for its gradient. The columns that have been read are added to `wrt`."""
        pairs = []
        for column, (graph, population) in self.cx.inputs.gathered.items():
            if graph is self.graph and column.is_float:
                pairs.append(tuple_of([population.var, Slot(len(wrt))]))
                wrt.append(column)
        return self.copy.var.attribute("gradient").call(*pairs)


class _Reader:
    def __init__(self, cx: Context, graph: Path, site: Any) -> None:
        self.cx, self.b, self.guards, self.graph, self.site = cx, cx.b, cx.guards, graph, site
        self.least = max(cx.decisions.small + 1, 2)

    def applied(self, function: str, population: Path, *args: Any) -> Template:
        return _COLUMNS.attribute(function).call(self.guards.revisit(population), *args)

    def derived(self, function: str, population: Path, *args: Any) -> Path:
        return self.guards.root(self.applied(function, population, *args), population.label)

    def column(self, population: Path, function: str = "column") -> Value:
        cx, inputs = self.cx, self.cx.inputs
        loaded = cx.force(inputs.load(self.derived(function, population, self.least)))
        assert isinstance(loaded, Arr)
        inputs.gathered[loaded.value.root] = self.graph, population
        if self.graph in inputs.differentiated_graphs and loaded.value.is_float:
            cx.differentiated.add(loaded.value.root)
        return loaded.value

    def number(self, population: Path, index: Value) -> Value:
        return self.b.load(self.column(population), [index])

    def value(self, population: Path, index: Value, depth: int = 0) -> Abstract:
        cx, guards = self.cx, self.guards
        partition = self.derived("Partition", population)
        if len(partition.obj.groups) > MOST_GROUPS or depth > _DEEPEST:
            return Mixed(f"`{population.text}` holds too many kinds of value")
        groups = PARENT.attribute("groups")
        count = guards.fact(call("len", partition.var.attribute("groups")))
        paths = [guards.step(partition, groups.item(k), population.label) for k in range(count)]
        if not paths:
            raise Dead("an index is out of range")
        if count == 1:
            return self.alike(paths[0], index, depth)
        which, place = (
            self.number(guards.step(partition, PARENT.attribute(name).call()), index)
            for name in ("numbers", "places")
        )
        sides: list[Callable[[], Abstract]] = [partial(self.alike, x, place, depth) for x in paths]
        outer, cx.site = cx.site, (*self.site, "kind")
        found = one_of(cx, which, sides, unites=True)
        cx.site = outer
        return found

    def alike(self, group: Path, index: Value, depth: int) -> Abstract:
        inputs, first = self.cx.inputs, self.guards.step(group, PARENT.item(0), group.label)
        sample, cls = first.obj, type(first.obj)
        if isinstance(sample, columns.NAMED):
            return inputs.load(first)
        kind = inputs.class_of(first)
        if sample is None or sample is columns.ABSENT:
            return NONE if sample is None else UNBOUND
        if cls is int and not self.guards.fact(self.applied("fits_64_bits", group)):
            return Mixed("an int needs over 64 bits", advice=Advice.HUGE_INTEGER)
        if cls in (float, int, bool, complex):
            return Num(self.number(group, index), TRUE)
        if isinstance(sample, np.generic) and is_supported(sample.dtype):
            return Num(self.number(group, index), FALSE)
        if cls is np.ndarray:
            return self.array(group, first, index)

        def part(key: Any) -> Abstract:
            return self.value(self.derived("at_key", group, key), index, depth + 1)

        if cls is dict and len(sample) <= MOST_GROUPS and all(map(is_key, sample)):
            keys = self.guards.fact(call("tuple", first.var))
            return Record((Fields(tuple(map(part, keys)), keys),), DICT)
        is_named = isinstance(sample, tuple) and hasattr(cls, "_fields")
        if cls in (list, tuple) or is_named:
            most = MOST_MEMBERS if is_named else _LONGEST_TUPLE
            if (length := self.guards.fact(self.applied("common_length", group, most))) >= 0:
                parts = tuple(map(part, range(length)))
                return Record((Tup(parts),), LIST) if cls is list else Tup(parts, kind)
            if not is_named:
                bounds = self.bounds(self.derived("starts", group), index)
                joined = self.derived("joined", group)
                return Span(tuple(map(python_number, bounds)), kind, self.graph, joined)
        if is_node(sample):
            row = inputs.row_of(self.graph, cls, ZERO)
            rows = self.derived("rows_in", row.table, group.var)
            return inputs.row_of(self.graph, cls, self.number(rows, index))
        return Mixed(
            f"`{group.text}` holds {with_article(cls.__name__)}, which has no native form there",
            advice=advice_about(cls),
        )

    def bounds(self, starts: Path, index: Value) -> tuple[Value, Value]:
        start, stop = (self.number(starts, k) for k in (index, self.b.add(index, ONE)))
        return start, self.b.map("maximum", self.b.subtract(stop, start), ZERO)

    def array(self, group: Path, first: Path, index: Value) -> Abstract:
        b, guards, inputs, arrays = self.b, self.guards, self.cx.inputs, group.obj
        if not (arrays[0].ndim and guards.fact(self.applied("are_dense", group))):
            return Mixed(f"`{group.text}` holds arrays that have no native form there")
        if len(arrays) <= MOST_MEMBERS and max(x.size for x in arrays) > _LARGEST_ARRAY:
            raise Unsuitable(Structure.GATHERED)
        inputs.gathered_arrays[group] = None
        uneven = guards.fact(self.applied("uneven_axes", group))
        if not uneven:
            return Arr(b.row(self.column(group), [index]))
        shape = []
        for axis in range(guards.fact(first.var.attribute("ndim"))):
            if axis in uneven:
                length = self.number(self.derived("lengths_along", group, axis), index)
                length.low, length.high = ONE, LONGEST_AXIS
            else:
                length = inputs.length_of(first, axis)
            shape.append(length)
        whole = self.column(group, "flattened")
        start = self.number(self.derived("flat_starts", group), index)
        size = reduce(b.multiply, shape)
        return Arr(b.reshape(b.view(whole, [1], [start], [size]), shape))


def expect_unchanged(cx: Context) -> None:
    """The columns are copies, so nothing may write to them or to what they were made from."""
    inputs, guards = cx.inputs, cx.guards
    if not inputs.graphs:
        return
    roots = {op.args[0].root for op in cx.b.block.walk() if op.kind in WRITES}
    escapes = [escape for _, escape in cx.escapes.values() if not escape.is_output]
    # What is small enough to be taken apart may need no escape then.
    is_large = any(len(graph.obj.seen) > MOST_MEMBERS for graph in inputs.graphs)
    holds = roots.isdisjoint(inputs.gathered) and all(x.is_closed and is_large for x in escapes)
    # A loop that guesses that its arrays only shrink would be wrong about the layers of a network.
    holds &= not (inputs.gathered_arrays and PADDED in cx.decisions.loops.values())
    if changed := [path.var for path, *_ in cx.changes()]:
        holds &= not inputs.differentiated_graphs
        holds &= all(guards.fact(x.var.attribute("lacks").call(*changed)) for x in inputs.graphs)
    if holds and (written := [path.var for x, path in inputs.parameters.items() if x in roots]):
        for group in inputs.gathered_arrays:
            holds &= guards.fact(call("separate", tuple_of(written), group.var))
    if not holds:
        raise Unsuitable(Structure.GATHERED)
