"""`try`, `with` and `import`, where it is known while typing whether an exception is raised."""

import importlib.util
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import field
from typing import TYPE_CHECKING, Any

import gast
import numpy as np

from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, Dead, Raised, Restart
from adcompiler._compiler.infer.language import (
    constants,
    containers,
    iteration,
    operators,
    reflection,
)
from adcompiler._compiler.infer.language.known import Writer
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Mixed,
    Num,
    Static,
    Stream,
    Text,
    Thrown,
    is_none,
)
from adcompiler._compiler.ir.nodes import Block, Kind
from adcompiler._compiler.ir.templates import call
from adcompiler._compiler.modes import FLOAT_ERRORS
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Untypable

if TYPE_CHECKING:
    from adcompiler._compiler.infer.language.statements import Statements

_ERRORS = {"all", *FLOAT_ERRORS}
_WARNED = frozenset(FLOAT_ERRORS) - {"under"}  # by NumPy, unless it is told otherwise
_ANY = Static(Warning)
UNKNOWN_EXCEPTION = Mixed("an exception that was caught is used")


def attempt(cx: "Statements", body: Callable[[], Any]) -> Raised | None:
    """What the body is certain to raise, if typing can go on from there."""
    block, frame = cx.b.block, cx.frame
    cx.open_handlers += 1
    try:
        body()
    except Raised as raised:
        if raised.block is not block or raised.definition not in (None, frame):
            raise
        return raised
    finally:
        cx.open_handlers -= 1
    return None


@contextmanager
def handling(cx: "Statements", raised: Raised) -> Iterator[None]:
    """In a branch, a handler that cannot be typed leaves a check that the branch is not taken."""
    outer, cx.handled, block = cx.handled, raised, cx.b.block
    try:
        yield
    except Untypable:
        if block is cx.inputs.top:
            raise
        raise Dead(str(raised)) from None
    finally:
        cx.handled = outer


def run_clause(cx: "Statements", clauses: list[Any], raised: Raised) -> None:
    """Runs the first `except` clause that catches the exception."""
    with handling(cx, raised):
        for clause in clauses:
            caught = clause.type and reflection.alternatives(cx, cx.passed(clause.type))
            if caught is None or any(cls.obj in raised.error.__mro__ for cls in caught):
                if clause.name:
                    cx.write(clause.name.id, raised.instance or UNKNOWN_EXCEPTION)
                cx.run(clause.body)
                if clause.name:
                    cx.state.pop(cx.key_of(clause.name.id), None)
                return
    raise raised


def leave_with_exception(cx: "Statements", manager: Abstract, raised: Raised) -> None:
    """Calls `__exit__`, which may swallow the exception."""
    with handling(cx, raised):
        cls = cx.inputs.named(raised.error)
        details = [cls, raised.instance or UNKNOWN_EXCEPTION, Mixed("a traceback is used")]
        swallows = operators.truth(cx, cx.call(cx.attribute(manager, "__exit__"), details, {}))
    if swallows.const is None:
        cx.check(swallows, str(raised))
    elif not swallows.const:
        raise raised


def raise_exactly(cx: "Statements", node: Any) -> None:
    """Raises `Raised` for a `raise` statement that a handler may catch, if its class is known."""
    if node.exc is None and cx.handled is not None:
        cx.raise_(cx.handled.error, instance=cx.handled.instance)
    if node.exc is None or not cx.open_handlers:
        return
    is_call = isinstance(node.exc, gast.Call)
    try:
        cls = cx.evaluate(node.exc.func if is_call else node.exc)
        args = cx.spread(node.exc.args) if is_call else []
    except Untypable:
        return
    if not (isinstance(cls, Static) and isinstance(cls.obj, type)) or getattr(
        node.exc, "keywords", None
    ):
        return
    is_plain = all(
        "__init__" not in vars(base) or base.__module__ == "builtins" for base in cls.obj.__mro__
    )
    if (
        issubclass(cls.obj, Exception)
        and is_plain
        and isinstance(node.cause, gast.Name | gast.Constant | None)
    ):
        made = constants.evaluated(cx, constants.call_form(), [cls, *args], Writer(cx, False))
        is_shown = all(isinstance(x, Static | Text | Num) for x in args) and not node.cause
        cx.raise_(cls.obj, instance=made or (Thrown((cls, *args)) if is_shown else None))


def imported(cx: "Statements", name: str, level: int = 0) -> Abstract:
    if level:
        package = containers.known(cx, cx.read("__package__"), "the package")
        if not package:
            cx.raise_(ImportError)
        name = importlib.util.resolve_name("." * level + name, package)
    return constants.outcome(cx, cx.guards.root(call("imported", name)))


def imported_from(cx: "Statements", module: Abstract, name: str) -> Abstract:
    module = cx.force(module)
    if reflection.has_attribute(cx, module, name):
        return cx.attribute(module, name)
    if not hasattr(module.obj, "__path__"):  # type: ignore[attr-defined]
        cx.raise_(ImportError)
    cx.refuse(f"`{name}` is imported for the first time")


@dataclass(eq=False)
class WarningsCaught(Abstract):
    """A `catch_warnings`, inside which filters may hide warnings. Typed code itself issues none."""

    call: Any  # its key in `failed_forms`
    block: Block
    hidden: list[type] = field(default_factory=list)
    is_watching: bool = False  # warnings are recorded or raised, so each has to be seen


@handles(warnings.catch_warnings)
def _catch_warnings(
    cx: Context, *, record: Abstract = NONE, action: Abstract = NONE, category: Abstract = _ANY
) -> Abstract:
    manager = WarningsCaught((cx.site, id(warnings.catch_warnings)), cx.b.block)
    is_recorded = containers.known(cx, record, "an option")
    manager.is_watching = bool(is_recorded) or manager.call in cx.decisions.strict_filters
    if not is_none(action):
        _hide(cx, manager, action, category)
    return manager


def catching_warnings(cx: Context, manager: WarningsCaught, body: Callable[[], Any]) -> None:
    """If the body calls into Python, the filters have to be real ones."""
    outer, cx.warning_filters, ops = cx.warning_filters, manager, cx.b.block.ops
    first = len(ops)
    manager.hidden += outer.hidden if outer else ()
    try:
        with cx.trapping(cx.b.trapped | _WARNED) if manager.is_watching else nullcontext():
            body()
    finally:
        cx.warning_filters = outer
        for op in Block(ops=ops[first:]).walk():
            if op.kind is Kind.CALL and op.callback.effect not in ("output", "draw"):
                cx.decisions.failed_forms[manager.call] = 1
                raise Restart


def _hide(cx: Context, manager: Any, action: Abstract, category: Abstract | None) -> Abstract:
    if manager is None:
        cx.refuse("the filters of warnings are changed")
    if containers.known(cx, action, "an action") != "ignore":
        manager.hidden.clear()
        if not manager.is_watching:
            cx.decisions.strict_filters.add(manager.call)
            raise Restart
    elif category is not None and cx.b.block is manager.block:
        manager.hidden.append(containers.known(cx, category, "a category"))
    return NONE


@handles(warnings.simplefilter)
def _simplefilter(cx: Context, action: Abstract, category: Abstract = _ANY) -> Abstract:
    return _hide(cx, cx.warning_filters, action, category)


@handles(warnings.filterwarnings)
def _filterwarnings(
    cx: Context, action: Abstract, message: Any = NONE, category: Any = _ANY, module: Any = NONE
) -> Abstract:
    return _hide(cx, cx.warning_filters, action, category if message is module is NONE else None)


@dataclass(eq=False)
class Managing(Abstract):
    """What a function with `contextlib.contextmanager` gives."""

    generator: Stream


def managed(cx: Context, manager: Managing, body: Callable[[Abstract], None]) -> None:
    """The body is typed in place of the `yield`, so the generator's handlers are around it."""
    generator, blocks = manager.generator, []
    if generator.used or generator.born is not cx.b.block:
        cx.refuse("a context manager may be used more than once")
    generator.used = True

    def visit(entered: Abstract) -> None:
        blocks.append(cx.b.block)
        body(entered)

    generator.run(visit, iteration.never)
    if blocks != [generator.born]:
        cx.refuse("a context manager may not yield exactly once")


@dataclass(eq=False)
class ErrorState(Abstract):
    """An `np.errstate`."""

    modes: dict[str, str]


@handles(np.errstate)
def errstate(cx: Context, **modes: Abstract) -> ErrorState:
    known = {name: containers.known(cx, mode, "a mode") for name, mode in modes.items()}
    if not set(known.values()) <= {"ignore", "warn", "raise", None} or not known.keys() <= _ERRORS:
        cx.refuse("floating-point errors are sent to a handler")
    return ErrorState(known)
