"""Rewrites a generator's body as one that runs from one `yield` to the next.

A generator is usually inlined around the loop that consumes it. That cannot serve `next`, `send` or
`zip`, so there its variables stay in a frame, and each step runs this body on them. A step skips
ahead to where the last one stopped, which `_SEEK` says until it is there.
"""

import functools
import itertools
from typing import Any

import gast

from adcompiler._compiler.infer.language.syntax import body_of, own_nodes, yields

# The number of the `yield` at which it waits, with 0 before the start and -1 after the end.
PLACE = "_ad_place"
SENT, ITEM, LENGTH, EXPECT = "_ad_sent", "_ad_item", "_ad_length", "_ad_expect"
_SEEK = "_ad_seek"
_START = f"""
{_SEEK}, {PLACE} = {PLACE}, -1
if {_SEEK} < 0: return
{EXPECT}({_SEEK} != 0 or {SENT} is None)
"""
_YIELD = f"""
if {_SEEK} == 0:
    {ITEM} = value
    {PLACE} = number
    return
if {_SEEK} == number:
    {_SEEK} = 0
    assignment
"""
_ENTERS = f"(first <= {_SEEK} and {_SEEK} <= last) or ({_SEEK} == 0 and test)"


class _NotResumable(Exception):
    """A `yield` is inside an expression, a `try` or the like."""


@functools.lru_cache(256)
def resumable(function: Any) -> tuple[Any, frozenset[str]] | None:
    """A function's node with the new body, and the variables that this adds."""
    rewriter = _Rewriter()
    try:
        body = [*rewriter.parsed(_START), *rewriter.block(body_of(function))]
    except _NotResumable:
        return None
    node = gast.FunctionDef(**{**{x: getattr(function, x) for x in function._fields}, "body": body})
    return gast.copy_location(node, function), frozenset(rewriter.names)


class _Rewriter:
    def __init__(self) -> None:
        self.count = 0  # of the yields so far
        self.names = {PLACE, SENT, ITEM, LENGTH, EXPECT, _SEEK}
        self.columns = itertools.count()

    def parsed(self, source: str, **parts: Any) -> list[Any]:
        """With each part in the place of its name. New nodes have no line, so none escapes."""

        def filled(node: Any) -> Any:
            if isinstance(node, list):
                return [x for each in map(filled, node) for x in _as_list(each)]
            named = node.value if isinstance(node, gast.Expr) else node
            if isinstance(named, gast.Name) and named.id in parts:
                part = parts[named.id]
                return filled(gast.Constant(part, None)) if type(part) is int else part
            if isinstance(node, gast.AST):
                for name, child in gast.iter_fields(node):
                    setattr(node, name, filled(child))
                node.lineno = node.end_lineno = 0
                node.col_offset = node.end_col_offset = next(self.columns)
            return node

        return filled(gast.parse(source).body)  # type: ignore[no-any-return]

    def block(self, statements: list[Any]) -> list[Any]:
        found = []
        for has_yield, group in itertools.groupby(statements, yields):
            if has_yield:
                found += [new for statement in group for new in self.statement(statement)]
            else:
                found += self.parsed(f"if {_SEEK} == 0: body", body=list(group))
        return found

    def statement(self, node: Any) -> list[Any]:
        match node:
            case gast.Expr(value=gast.Yield(value=value)):
                return self.stop(value, [])
            case gast.Assign(targets=[target], value=gast.Yield(value=value)) if not yields(target):
                return self.stop(value, self.parsed(f"target = {SENT}", target=target))
            case gast.Expr(value=gast.YieldFrom(value=items)) if not yields(items):
                (item,), no_value = self.expression(ITEM), self.parsed(f"{EXPECT}({SENT} is None)")
                return self.loop(items, ITEM, lambda: self.stop(item, no_value), [])
            case gast.For(iter=items, target=target) if not yields(items):
                return self.loop(items, target, lambda: self.block(node.body), node.orelse)
            case gast.If(test=test) | gast.While(test=test) if not yields(test):
                first, body = self.count + 1, self.block(node.body)
                return self.region(type(node).__name__.lower(), test, first, body, node.orelse)
        raise _NotResumable

    def expression(self, source: str) -> list[Any]:
        return [statement.value for statement in self.parsed(source)]

    def stop(self, value: Any, assignment: list[Any]) -> list[Any]:
        if value and any(isinstance(x, gast.Yield | gast.YieldFrom) for x in own_nodes([value])):
            raise _NotResumable
        self.count += 1
        value = value or self.expression("None")[0]
        return self.parsed(_YIELD, value=value, number=self.count, assignment=assignment)

    def region(self, word: str, test: Any, first: int, body: Any, orelse: Any) -> list[Any]:
        parts = {"test": test, "first": first, "last": self.count, "body": body}
        return self.parsed(
            f"{word} {_ENTERS}: body\nelse: other", **parts, other=self.block(orelse)
        )

    def loop(self, items: Any, target: Any, body: Any, orelse: list[Any]) -> list[Any]:
        """By position, as Python goes over a list. `LENGTH` refuses what is not gone over so."""
        held, position = (f"_ad_{word}_{len(self.names)}" for word in ("items", "position"))
        self.names |= {held, position}
        start = self.parsed(f"if {_SEEK} == 0: {held}, {position} = items, 0", items=items)
        name, parts = (target, {}) if isinstance(target, str) else ("target", {"target": target})
        take = f"if {_SEEK} == 0: {name}, {position} = {held}[{position}], {position} + 1"
        first, trip = self.count + 1, [*self.parsed(take, **parts), *body()]
        (test,) = self.expression(f"{position} < {LENGTH}({held})")
        return [*start, *self.region("while", test, first, trip, orelse)]


def _as_list(x: Any) -> list[Any]:
    return x if isinstance(x, list) else [x]
