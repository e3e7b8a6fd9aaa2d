"""Compiles in the exceptions that a `try` statement has been seen to catch.

A statement that may raise one first finds out whether it will, and by which way. It then takes that
way as far as the `raise`, and leaves the body of the `try` as `return` leaves a function.
"""

from contextlib import suppress
from dataclasses import field
from functools import partial
from typing import TYPE_CHECKING, Any

import gast

from adcompiler._compiler.infer.context import Dead, Raised
from adcompiler._compiler.infer.escapes import speculation
from adcompiler._compiler.infer.language import handlers
from adcompiler._compiler.infer.language.regions import one_of
from adcompiler._compiler.infer.language.variables import SKIP, STOP
from adcompiler._compiler.infer.merging import RETURNED
from adcompiler._compiler.infer.trails import Trail, Way
from adcompiler._compiler.infer.values import Abstract, Frame, Num, Site
from adcompiler._compiler.ir.nodes import FALSE, TRUE, ZERO, const
from adcompiler._dataclasses import dataclass

if TYPE_CHECKING:
    from adcompiler._compiler.infer.language.statements import Statements

_MOST_WAYS = 6  # each is another copy of the statement
_SETTERS = (
    (RETURNED, [gast.Return]),
    (STOP, [gast.Return, gast.Break]),
    (SKIP, [gast.Return, gast.Break, gast.Continue]),
)


@dataclass(eq=False)
class Catcher:
    """A `try` statement whose body is being typed."""

    frame: Frame
    site: Site
    spot: str  # what a failed check teaches, if its exception could be compiled in
    is_compiled: bool
    could_help: bool = False  # its body has a check whose exception could be compiled in
    classes: list[type] = field(default_factory=list)  # those that its body may raise

    @property
    def key(self) -> tuple[Frame, str]:
        """Of the variable that says which class was raised, counting from 1."""
        return self.frame, f"%raised {self.spot}"

    def key_of(self, error: type) -> tuple[Frame, str]:
        """Of the variable that holds the exception, if it is of this class."""
        return self.frame, f"%exception {self.classes.index(error)} {self.spot}"


def run_statement(cx: "Statements", catcher: Catcher, node: Any) -> None:
    site, questions, escapes = cx.site, cx.questions, len(cx.escapes)
    trail = Trail(cx.b.child())

    def rehearse() -> None:
        with cx.following(trail), suppress(Dead):
            handlers.attempt(cx, lambda: cx.typed(node))

    block, cx.questions = speculation.rehearsed(cx, rehearse), questions
    checks = list(trail.found)[:_MOST_WAYS] if len(cx.escapes) == escapes else []
    which = speculation.first_failure(cx, block, checks) or ZERO
    ways = [trail.found[check] for check in checks if which is not ZERO]

    def along(way: Way) -> None:
        with cx.following(Trail(cx.b.block, way) if way else None):
            if raised := handlers.attempt(cx, lambda: cx.typed(node)):
                _leave(cx, catcher, raised)

    cx.site = (*site, "raises")
    one_of(cx, which, [partial(along, way) for way in ((), *ways)], is_expected=True)


def _leave(cx: "Statements", catcher: Catcher, raised: Raised) -> None:
    if raised.error not in catcher.classes:
        catcher.classes.append(raised.error)
    cx.state[catcher.key] = Num(const(1 + catcher.classes.index(raised.error)))
    cx.state[catcher.key_of(raised.error)] = raised.instance or handlers.UNKNOWN_EXCEPTION
    cx.set_flags(TRUE, SKIP, STOP, RETURNED)


def run_clauses(cx: "Statements", catcher: Catcher, node: Any) -> None:
    """After the body and the `else` clause, which is skipped if there was an exception."""
    which: Any = cx.state.pop(catcher.key)
    kinds = {type(part) for each in (*node.body, *node.orelse) for part in gast.walk(each)}

    def go_on() -> None:
        """Only a statement of the user's can have set a flag on this way."""
        cx.set_flags(FALSE, *(flag for flag, setters in _SETTERS if kinds.isdisjoint(setters)))

    def handle(error: type, instance: Abstract | None) -> None:
        cx.set_flags(FALSE, SKIP, STOP, RETURNED)
        raised = Raised(f"{error.__name__} is raised", error, instance, cx.b.block, None)
        if left := handlers.attempt(cx, lambda: handlers.run_clause(cx, node.handlers, raised)):
            if not (cx.catcher and cx.catcher.is_compiled and cx.catcher.frame is cx.frame):
                raise left
            _leave(cx, cx.catcher, left)

    cx.site = (*catcher.site, "clauses")
    clauses = [partial(handle, x, cx.state.pop(catcher.key_of(x), None)) for x in catcher.classes]
    one_of(cx, which.value, [go_on, *clauses], is_expected=True)
