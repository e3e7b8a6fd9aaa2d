"""Emits the call of a fragment, and takes its result back into typed code."""

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gast

from adcompiler._compiler.infer.boundary.interface import Escape
from adcompiler._compiler.infer.boundary.observed import Items, Number, Observed, Plain
from adcompiler._compiler.infer.context import Dead, NeedsOriginals
from adcompiler._compiler.infer.escapes.operands import Operands
from adcompiler._compiler.infer.escapes.results import Results
from adcompiler._compiler.infer.language.regions import branch, nothing
from adcompiler._compiler.infer.lessons import local_spot, spot_of
from adcompiler._compiler.infer.numeric import indexing
from adcompiler._compiler.infer.values import (
    NONE,
    UNBOUND,
    Abstract,
    Arr,
    Frame,
    Maybe,
    Tup,
)
from adcompiler._compiler.ir.nodes import I64, Callback, Kind, Value, const
from adcompiler._compiler.ir.templates import Name, Slot, tuple_of
from adcompiler._errors import Obstacle, Untypable
from adcompiler._source import fragments
from adcompiler._source.fragments import Cut, Exit, Form, Span

if TYPE_CHECKING:
    from adcompiler._compiler.infer.escapes.recovery import Recovery

ESCAPES = Name("escapes")  # the run's `_jit.escapes.Escapes`
_SEES_FRAME = frozenset(
    "breakpoint currentframe dir eval exec globals locals set_trace super vars _getframe".split()
)
_SEES_MEMORY = frozenset(
    "as_strided base byte_bounds ctypes flags getbuffer id may_share_memory memoryview nditer "
    "shares_memory strides __array_interface__ __dict__ asfortranarray isfortran setflags".split()
)
_LAYOUT = "shape", "dtype"  # if a copy's is set, the original's stays
_ORDERS = "A", "K", "a", "k"
_FIRST_GUESSES: dict[Form, Observed] = {Form.TRUTH: (Number(bool),), Form.ITER: (Plain.OBJECT,)}


def run_in_python(
    cx: "Recovery",
    node: Any,
    form: Form,
    operands: Sequence[tuple[Any, Abstract]],
    obstacle: Obstacle,
    is_used: bool = True,
    temporaries: frozenset[int] = frozenset(),
) -> Abstract | None:
    """`operands` are the nodes that `fragments.operands` gives, with their values."""
    lessons, function, b = cx.decisions.lessons, cx.frame.function, cx.b
    spot = spot_of((*cx.frame.site, node, form.name))
    shell, cut = _cut(cx, node, form, obstacle)
    values = [x for _, x in operands] + [_variable(cx, name) for name in cut.reads]
    given = Operands(cx, shell, form, operands, values, obstacle, spot in lessons.keeping)
    if given.has_values:
        _expect_blind([*ast.walk(shell), *_head(node)] if form <= Form.WHOLE else [], obstacle)
        if any(_sees_memory(getattr(cx.loaded(x), "obj", None)) for x in values):
            raise NeedsOriginals(*obstacle)
    is_statement = isinstance(shell, ast.stmt)
    is_used, writes = is_used or is_statement, lessons.writes.get(spot, frozenset())
    is_output = given.is_reader and not is_used
    if cx.checkpoints and not is_output:
        raise Untypable(*obstacle)
    roots = [x.root for x in given.values if x.shape]
    if writes and len(set(roots)) < len(roots):
        raise Untypable(*obstacle)  # the copies would not overlap, as these may
    local = local_spot((node, form.name, function.obj.__code__.co_filename, is_used))
    observed = lessons.results.get(spot) or lessons.results.get(local)
    observed = observed or _first_guess(cx, shell, cut, obstacle, is_used)
    escape = Escape(
        spot=spot,
        local_spot=local,
        obstacle=obstacle,
        where=b.where,
        function=function.path.var,
        cut=cut,
        inputs=tuple_of(given.templates),
        has_copies=given.has_copies,
        temporaries=temporaries,
        is_output=is_output,
        is_closed=given.is_closed,
        is_used=is_used,
        handler=b.handler,
        result=observed,
        writes=writes,
        keeps=spot in lessons.keeping,
    )
    number, results = len(cx.escapes), Results(cx, values, obstacle)
    result = results.abstract(observed) if observed else NONE
    written = {k: results.like(cx.force(values[k]), obstacle) for k in sorted(writes)}
    template = ESCAPES.attribute("run").call(number, *map(Slot, range(len(given.values))))
    cx.writes += 1
    if is_output:
        cx.escapes[callback := Callback(template, "output")] = number, escape
        b.emit(Kind.CALL, given.values, [], callback)
        return None
    callback = Callback(template, "escape", backward=ESCAPES.attribute("back"))
    cx.escapes[callback] = number, escape
    entry, *_ = b.emit(Kind.CALL, given.values, [Value(I64), *results.scalars], callback)
    if observed is None:
        cx.questions += 1
        raise Dead("an escape has yet to show what it gives")
    if results.arrays:
        lengths = [entry, *(dim for array in results.arrays for dim in array.shape)]
        fetch = ESCAPES.attribute("arrays").call(*map(Slot, range(len(lengths))))
        callback = Callback(fetch, "escape", backward=ESCAPES.attribute("back_arrays"))
        b.emit(Kind.CALL, lengths, [Value(I64), *results.arrays], callback)
    for position, contents in written.items():
        array: Any = cx.force(values[position])
        indexing.write(cx, indexing.Selection(array.value, [], [], 0), Arr(contents))
    if is_statement:
        assert isinstance(result, Tup)
        _finish_statement(cx, shell, cut, result)
        return None
    return result


def _cut(cx: "Recovery", node: Any, form: Form, obstacle: Obstacle) -> tuple[Any, Cut]:
    function, known = cx.frame.function.obj, cx.decisions.cuts
    if (node, form) not in known:
        visible, frame = set(function.__code__.co_freevars), cx.frame
        chain: list[Frame] = [frame]
        while chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        for outer in reversed(chain):
            visible = (visible | outer.names) - outer.global_names
        span = Span.of(node)
        shell = fragments.shell(function, span, form)
        cut = shell and fragments.cut_out(function, shell, span, form, visible, frame.names)
        known[node, form] = shell, cut
    shell, cut = known[node, form]
    if cut is None:
        raise Untypable(*obstacle)
    parts = list(ast.walk(shell))
    managers = [part.context_expr for part in parts if isinstance(part, ast.withitem)]
    if any(_sees_frames(part, part in managers) for part in parts):
        raise Untypable(*obstacle)
    if form < Form.WHOLE and any(_sees_frames(part, False) for part in _head(node)):
        raise Untypable(*obstacle)
    return shell, cut


def _head(node: Any) -> list[Any]:
    """The call and its function, whose name a shell no longer has."""
    return [node, node.func] if type(node) is gast.Call else []


def _name(node: Any) -> Any:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _sees_frames(node: Any, is_manager: bool) -> bool:
    """Whether it looks at its function's variables or callers, or sets a mode for them."""
    if type(node).__name__ != "Call":
        return False
    name = _name(node.func)
    levels = [keyword.value for keyword in node.keywords if keyword.arg == "stacklevel"]
    if levels and getattr(levels[0], "value", None) != 1:
        return True
    if name in ("errstate", "catch_warnings", "simplefilter", "filterwarnings"):
        # Typed arithmetic would not raise or warn, so all the code that these govern must escape.
        options = [*node.args, *(keyword.value for keyword in node.keywords)]
        is_silencing = all(getattr(x, "value", 0) not in ("error", "raise", True) for x in options)
        return not is_manager and (name == "errstate" or not is_silencing)
    return name in _SEES_FRAME and not (name == "vars" and node.args)


def _expect_blind(nodes: list[Any], obstacle: Obstacle) -> None:
    """Refuses code that could tell a copy of a number or an array from the original."""
    for part in nodes:
        compared = [part.left, *part.comparators] if isinstance(part, ast.Compare) else []
        tests_identity = any(isinstance(op, ast.Is | ast.IsNot) for op in getattr(part, "ops", ()))
        if tests_identity and not any(isinstance(x, ast.Constant) for x in compared):
            raise NeedsOriginals(*obstacle)
        if isinstance(part, ast.Attribute) and type(part.ctx) is ast.Store and part.attr in _LAYOUT:
            raise NeedsOriginals(*obstacle)
        is_order = isinstance(part, ast.Constant) and type(part.value) is str
        if _name(part) in _SEES_MEMORY or (is_order and part.value in _ORDERS):  # type: ignore[attr-defined]
            raise NeedsOriginals(*obstacle)


def _sees_memory(operand: Any) -> bool:
    """The same test for a function or an order that goes by another name in the source."""
    if type(operand) is str:
        return operand in _ORDERS
    return callable(operand) and getattr(operand, "__name__", None) in _SEES_MEMORY


def _variable(cx: "Recovery", name: str) -> Abstract:
    key = cx.key_of(name)
    assert key is not None
    cx.expect_unshared(key)
    return cx.state.get(key) or (UNBOUND if isinstance(key[0], Frame) else cx.inputs.initial(key))


def _first_guess(
    cx: "Recovery", shell: Any, cut: Cut, obstacle: Obstacle, is_used: bool
) -> Observed | None:
    """None if it has to run before anything after it can be typed."""
    if not is_used or cut.form is Form.EXIT:
        return (Plain.NONE,)
    if cut.form in _FIRST_GUESSES:
        return _FIRST_GUESSES[cut.form]
    if obstacle.is_effect:
        return (Number(float),)  # it is a clock
    is_statement = isinstance(shell, ast.stmt)
    is_plain = not (is_statement and (cut.leaves or Exit.RETURN in fragments.exits(shell)))
    if not cx.decisions.assumes_objects and not (is_statement and is_plain):
        return None
    anything = (Plain.OBJECT, Plain.MISSING)
    if not is_statement:
        return anything[: 1 + (cut.form is Form.NEXT)]
    returned = anything if Exit.RETURN in fragments.exits(shell) else anything[1:]
    return (Items(((Number(int),), returned, *[anything[:1]] * len(cut.leaves))),)


def _finish_statement(cx: Any, shell: Any, cut: Cut, result: Any) -> None:
    """Assigns the variables that the statement leaves, and leaves it as Python did."""
    way, returned, *left = result.items
    site = cx.site
    for name, value in zip(cut.leaves, left, strict=True):
        if isinstance(value, Maybe) and not value.optional:
            cx.site = (*site, name)
            branch(cx, value.present, lambda: cx.write(name, value.value), nothing)  # noqa: B023
        elif value is not UNBOUND:
            cx.write(name, value)
    is_maybe = isinstance(returned, Maybe) and not returned.optional
    exits = {
        Exit.BREAK: lambda: cx.run_Break(None),
        Exit.CONTINUE: lambda: cx.run_Continue(None),
        Exit.RETURN: lambda: cx.finish(getattr(returned, "value", 0) if is_maybe else returned),
    }
    for kind in sorted(fragments.exits(shell)):
        if kind is not Exit.RETURN or returned is not UNBOUND:
            cx.site = (*site, kind.name)
            branch(cx, cx.b.map("equal", way.value, const(kind.value)), exits[kind], nothing)
