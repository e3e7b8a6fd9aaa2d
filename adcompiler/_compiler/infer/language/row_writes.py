"""Sets attributes of the caller's objects that are read from columns.

What the program sets goes in a column of the heap, with a flag for each object, and is put in the
objects once the run has succeeded.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from adcompiler._compiler.infer.boundary import purity
from adcompiler._compiler.infer.boundary.evaluation import Evaluation
from adcompiler._compiler.infer.boundary.guards import PARENT, Path
from adcompiler._compiler.infer.context import Context, Restart, Structure, Unsuitable
from adcompiler._compiler.infer.language.regions import one_of
from adcompiler._compiler.infer.values import Abstract, Row
from adcompiler._compiler.ir.nodes import FALSE, I64, TRUE, Value
from adcompiler._compiler.ir.templates import Name, Template, call, list_of, syntax

if TYPE_CHECKING:
    from adcompiler._compiler.infer.boundary.outputs import Renderer

_OBJECT, _IS_SET = Name("_object_"), Name("_is_set_")


class Written(NamedTuple):
    graph: Path
    is_set: Value  # for each object of the table


def _flags(cx: Context, row: Row, name: str) -> Value:
    if (row.table, name) not in cx.row_writes:
        with cx.b.inside(cx.inputs.top):
            count = cx.force(cx.inputs.follow(row.table, call("len", PARENT))).value  # type: ignore[attr-defined]
            cx.row_writes[row.table, name] = Written(
                row.graph, cx.b.copy(cx.b.broadcast(FALSE, [count]))
            )
    return cx.row_writes[row.table, name].is_set


def read(cx: Context, row: Row, name: str, original: Callable[[], Abstract]) -> Abstract:
    if (row.table, name) not in cx.decisions.heap.row_writes:
        return original()
    number, column, site = row.number, cx.heap.column(row.table, name), cx.site
    is_set = cx.b.cast(cx.b.load(_flags(cx, row, name), [number]), I64)
    cx.site = (*site, "set")
    found = one_of(cx, is_set, [original, lambda: column.load(number)], True, is_expected=True)
    cx.site = site
    return found


def write(cx: Context, row: Row, name: str, value: Abstract) -> None:
    decisions = cx.decisions
    is_possible = decisions.escapes and not decisions.keeps_calls and not cx.heap.is_out_of_reach
    if not (is_possible and cx.may_use(Structure.HEAP)) or cx.inputs.differentiated_graphs:
        raise Unsuitable(Structure.GATHERED)
    if (row.table, name) not in decisions.heap.row_writes:
        decisions.heap.row_writes.add((row.table, name))
        raise Restart  # earlier trips of a loop may have read it
    flags, column = _flags(cx, row, name), cx.heap.column(row.table, name)
    is_new = column.element is None
    column.prepare(value := column.packed(value))
    if is_new:
        with cx.b.inside(cx.inputs.top):
            column.reserve(flags.shape[0])
    column.store(row.number, value)
    cx.b.write(flags, [row.number], TRUE)
    cx.writes += 1


def statements(cx: Context, renderer: "Renderer") -> list[Template]:
    """Those that make the writes real."""
    lines: list[Template] = []
    for (table, name), (graph, flags) in cx.row_writes.items():
        if (column := cx.heap.column(table, name)).element is not None:
            _expect_no_other_way(cx, graph, table)
            is_set = cx.b.copy(flags)
            value, row, columns = renderer.rows(
                column.element, column.buffers, flags.shape[0], is_set
            )
            store = Name("object").attribute("__setattr__").call(_OBJECT, name, value)
            rows = call("zip", table.var, renderer.slot(is_set), *columns)
            form = "[{} for {}, {}, *{} in {} if {}]"
            lines.append(syntax(form, store, _OBJECT, _IS_SET, row, rows, _IS_SET))
    return lines


def _expect_no_other_way(cx: Context, graph: Path, table: Path) -> None:
    """What reached one of the objects by another way would not see the writes."""
    inputs, cls = cx.inputs, type(table.obj[0])
    alike = [x.path.var for x in inputs.objects.values() if x.path and type(x.path.obj) is cls]
    reached = [other.var.attribute("seen") for other in inputs.graphs if other is not graph]
    reached += [x.var.attribute("reached") for x in cx.guards.paths if type(x.obj) is Evaluation]
    is_apart = (
        Name("columns").attribute("is_apart").call(table.var, list_of(alike), list_of(reached))
    )
    is_memoised = any(type(path.obj) is purity.MEMOISED for path in inputs.looked_into)
    if is_memoised or ((alike or reached) and not cx.guards.fact(is_apart)):
        raise Unsuitable(Structure.GATHERED)
