"""For a dump, finds the expressions behind which there is code that nobody should have to read.

That is a solver's own loops, a kernel, or a private attribute of a library's object. Where such an
expression cannot be shown as one call of the library, the dump is typed again with it as an escape.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import gast

from adcompiler._compiler.infer.language.variables import Operation
from adcompiler._compiler.infer.lessons import Escaping, Lessons, spot_of
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value
from adcompiler._compiler.ir.templates import Attribute
from adcompiler._errors import Obstacle

if TYPE_CHECKING:
    from adcompiler._compiler.infer.escapes.recovery import Recovery

_LONG = 100  # operations
_SIMPLE = gast.expr, gast.Assign, gast.AugAssign


def is_private(dotted: str) -> bool:
    """Whether a later release of a library, or of this package, may not have it."""
    package, *parts = dotted.split(".")
    is_hidden = any(x.startswith("_") and not x.endswith("__") for x in parts)
    return is_hidden and package in ("adcompiler", "numpy", "scipy")


def is_private_member(owner: object, name: str) -> bool:
    return is_private(f"{type(owner).__module__.partition('.')[0]}.{name}")


class Machinery:
    def __init__(self, cx: "Recovery") -> None:
        self.cx, self.seen = cx, set[Op]()
        self.found: list[tuple[tuple[gast.AST, ...], Escaping, list[Op]]] = []

    def note(self, own: Operation) -> None:
        """After one of the user's nodes is typed. It owns what no node inside it has made."""
        cx, (_, block, first, _) = self.cx, own.start
        ops = [op for op in with_nested(block.ops[first:]) if op not in self.seen]
        self.seen.update(ops)
        if isinstance(own.node, _SIMPLE) and self.is_unreadable(ops):
            obstacle = Obstacle("a library does its work", cx.b.where, is_cheap=True)
            escaping = Escaping(cx.first_form(own, None), obstacle)
            self.found.append(((*cx.frame.site, own.node), escaping, ops))

    def is_unreadable(self, ops: list[Op]) -> bool:
        if len(ops) > _LONG and any(op.kind is Kind.LOOP for op in ops):
            return True
        return any(_is_private_call(op) or any(map(self.is_private_input, op.args)) for op in ops)

    def is_private_input(self, value: Value) -> bool:
        path = self.cx.inputs.parameters.get(value.root)
        for part in path.label.walk() if path else ():
            if isinstance(part, Attribute) and part.name.startswith("_"):
                owners = (x.obj for x in self.cx.guards.paths if x.label == part.owner)
                if any(is_private_member(owner, part.name) for owner in owners):
                    return True
        return False

    def lessons(self, blocks: list[Block]) -> Lessons:
        """The escapes that would hide what is still in these blocks."""
        present, lessons = set(with_nested(op for x in blocks for op in x.ops)), Lessons()
        for site, escaping, ops in self.found:
            if self.is_unreadable([op for op in ops if op in present]):
                lessons.escaping[spot_of(site)] = escaping
                lessons.lines.add(site[-1].lineno)
        return lessons


def with_nested(ops: Iterable[Op]) -> Iterator[Op]:
    for op in Block(ops=list(ops)).walk():
        yield op
        if op.kind is Kind.NESTED:
            yield from with_nested(op.nested.program.ops)


def _is_private_call(op: Op) -> bool:
    if op.kind is Kind.CALL:
        return op.callback.function is not None
    return op.inner_loop is not None and op.inner_loop.name.startswith("_")
