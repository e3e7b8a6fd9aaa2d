"""Finds the variables that a loop assigns, and that need not pass from one trip to the next.

Each variable that a loop carries costs another typing of its body, and most are temporaries.
"""

import functools
from typing import Any

import gast

from adcompiler._compiler.infer.language.syntax import assigned_names, body_of

Names = frozenset[str]
_NOTHING: Names = frozenset()
_RUN_LATER = gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.ClassDef, gast.GeneratorExp


@functools.lru_cache(4096)
def temporaries_of_loops(function: Any) -> dict[Any, Names]:
    """By each loop's node. Loops inside `try`, `with` and `match` are left out."""
    liveness = _Liveness()
    liveness.before(body_of(function), _NOTHING, _NOTHING, records=True)
    return {
        loop: frozenset(assigned_names([loop]) - live - liveness.captured)
        for loop, live in liveness.between_trips.items()
    }


class _Liveness:
    """A variable is live where its value may yet be read."""

    def __init__(self) -> None:
        self.between_trips: dict[Any, Names] = {}
        self.captured: set[str] = set()  # by inner functions, which may run at any time
        self.known_reads: dict[Any, Names] = {}

    def before(self, statements: list[Any], live: Names, leaving: Names, records: bool) -> Names:
        """`live` is for their end, and `leaving` for a `break` or a `continue`."""
        for node in reversed(statements):
            match node:
                case gast.Assign():
                    live = live.difference(*map(_bound_by, node.targets)) | self.reads(node)
                case gast.If():
                    sides = (
                        self.before(x, live, leaving, records) for x in (node.body, node.orelse)
                    )
                    live = self.reads(node.test).union(*sides)
                case gast.For() | gast.While():
                    live |= self.before(node.orelse, live, leaving, records)
                    live = self.before_loop(node, live, records)
                case gast.AugAssign() | gast.Expr() | gast.Return() | gast.Raise() | gast.Assert():
                    live |= self.reads(node)
                case _:  # it may hold a `break`
                    live |= self.reads(node) | leaving
        return live

    def before_loop(self, loop: Any, live: Names, records: bool) -> Names:
        in_body = self.before(loop.body, _NOTHING, _NOTHING, records=False)
        if isinstance(loop, gast.For):
            live |= (in_body - _bound_by(loop.target)) | self.reads(loop.target)
        else:
            live |= in_body | self.reads(loop.test)
        if records:
            self.between_trips[loop] = live
            self.before(loop.body, live, live, records)
        return live | self.reads(loop.iter) if isinstance(loop, gast.For) else live

    def reads(self, node: Any) -> Names:
        if node not in self.known_reads:
            parts = list(gast.walk(node))
            self.known_reads[node] = frozenset(filter(None, map(_name_read_by, parts)))
            for inner in (part for part in parts if isinstance(part, _RUN_LATER)):
                self.captured.update(x.id for x in gast.walk(inner) if isinstance(x, gast.Name))
        return self.known_reads[node]


def _name_read_by(node: Any) -> str | None:
    if isinstance(node, gast.AugAssign):
        return getattr(node.target, "id", None)
    return node.id if isinstance(node, gast.Name) and not isinstance(node.ctx, gast.Store) else None


def _bound_by(target: Any) -> Names:
    if isinstance(target, gast.Tuple | gast.List):
        return _NOTHING.union(*map(_bound_by, target.elts))
    return frozenset([target.id]) if isinstance(target, gast.Name) else _NOTHING
