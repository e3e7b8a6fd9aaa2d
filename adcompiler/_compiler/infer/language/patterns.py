"""The patterns of `match`."""

from collections.abc import Iterable
from typing import Any

import gast

from adcompiler._compiler.infer.boundary.inputs import constant
from adcompiler._compiler.infer.language import containers, objects, operators
from adcompiler._compiler.infer.language.expressions import Expressions
from adcompiler._compiler.infer.language.regions import branch
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Static, Tup
from adcompiler._compiler.ir.nodes import FALSE, TRUE, Value


def match(cx: Expressions, pattern: Any, subject: Abstract) -> Value:
    """Whether it matches. Names are bound only by patterns whose outcome is then certain."""
    subject = cx.force(subject)
    if isinstance(pattern, gast.MatchValue):
        return operators.truth(
            cx, operators.binary(cx, "equal", subject, cx.evaluate(pattern.value))
        )
    if isinstance(pattern, gast.MatchSingleton):
        return operators.identical(cx, subject, constant(pattern.value))
    if isinstance(pattern, gast.MatchOr):
        matched = FALSE
        for option in pattern.patterns:
            either = branch(cx, matched, lambda: Num(TRUE), lambda: Num(match(cx, option, subject)))  # noqa: B023
            matched = operators.truth(cx, either)
        return matched
    parts = _parts(cx, pattern, subject)
    if parts is None:
        return FALSE
    before, matched = dict(cx.state), TRUE
    for part, item in parts:
        matched = cx.b.map("bitwise_and", matched, match(cx, part, item))
    if getattr(pattern, "name", None):
        cx.write(pattern.name, subject)
    if matched is FALSE:
        cx.state = before
    elif matched is not TRUE and any(before.get(key) is not x for key, x in cx.state.items()):
        cx.refuse("a pattern binds a name, and may or may not match")
    return matched


def _parts(cx: Expressions, pattern: Any, subject: Any) -> Iterable[tuple[Any, Abstract]] | None:
    """The subpatterns with their subjects, or None if the structure does not match."""
    if isinstance(pattern, gast.MatchAs):
        return [(pattern.pattern, subject)] if pattern.pattern else []
    if isinstance(pattern, gast.MatchSequence):
        if isinstance(subject, Num | Arr | Static) or containers.is_a(subject, dict):
            return None
        is_sequence = isinstance(subject, Tup) or containers.is_a(subject, list)
        if is_sequence and not any(isinstance(p, gast.MatchStar) for p in pattern.patterns):
            items = containers.members(cx, subject)
            fits = len(items) == len(pattern.patterns)
            return zip(pattern.patterns, items, strict=True) if fits else None
    if (
        isinstance(pattern, gast.MatchMapping)
        and containers.is_a(subject, dict)
        and not pattern.rest
    ):
        entries = cx.contents(subject).entries
        found = [entries.get(containers.key_of(cx, cx.evaluate(key))) for key in pattern.keys]
        return zip(pattern.patterns, found, strict=True) if all(found) else None
    if isinstance(pattern, gast.MatchClass):
        cls: Any = cx.evaluate(pattern.cls)
        if operators.truth(cx, cx.call(Static(isinstance), [subject, cls], {})) is FALSE:
            return None
        names = getattr(cls.obj, "__match_args__", ())[: len(pattern.patterns)]
        if len(names) == len(pattern.patterns):
            found = [objects.find(cx, subject, name) for name in (*names, *pattern.kwd_attrs)]
            subpatterns = [*pattern.patterns, *pattern.kwd_patterns]
            return zip(subpatterns, found, strict=True) if all(found) else None  # type: ignore[arg-type]
    cx.refuse("this pattern has no native form")
