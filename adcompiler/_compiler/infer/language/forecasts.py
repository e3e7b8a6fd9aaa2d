"""Tells from a loop's source what it will probably carry, so that one pass may type its body."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import gast

from adcompiler._compiler.infer.language.syntax import assigned_names, own_nodes
from adcompiler._compiler.infer.language.variables import DONE, STOP
from adcompiler._compiler.infer.merging import State
from adcompiler._compiler.infer.values import Abstract, Arr, Frame, Num
from adcompiler._compiler.ir.nodes import BOOL, F64, FALSE, I64, Block, Value

_LOOPS = gast.For, gast.While


class _Changes(NamedTuple):
    assigned: set[str]  # in every trip, by `=`
    updated: set[str]  # in every trip, by `*=` and its kin, which leave an array in place
    counters: set[str]  # those that go up or down by a whole number, and the loop's own flags
    totals: set[str]  # those that are read only in order to add to them


def likely_changes(loop: Any, frame: Frame, entry: State, body: Block) -> State:
    """Stand-ins for what a trip will leave. A total may cease to be Python's own float."""
    if not isinstance(loop, _LOOPS):
        return {}

    def changed(name: str, x: Abstract) -> Abstract | None:
        if isinstance(x, Arr) and name in changes.assigned:
            return replace(x, value=unknown(x.value))
        if not isinstance(x, Num) or x.zero_d:
            return None
        if name in changes.totals and x.value.dtype == F64 and x.python is not FALSE:
            return replace(x, value=unknown(x.value), python=unknown(x.python))
        if x.value.is_float:
            is_likely = any(name in names for names in changes)
        else:  # typing needs many integers as constants
            is_likely = name in changes.counters and x.value.dtype in (I64, BOOL)
        return replace(x, value=unknown(x.value)) if is_likely else None

    def unknown(like: Value) -> Value:
        return body.own(Value(like.dtype, like.shape))

    changes = _changes_in(loop)
    keys = ((frame, name) for name in sorted(set().union(*changes)))
    return {key: new for key in keys if key in entry and (new := changed(key[1], entry[key]))}


@functools.lru_cache(4096)
def _changes_in(loop: Any) -> _Changes:
    found = _Changes(set(), set(), set(), _totals_in(loop))
    for node in _unconditional(loop.body):
        match node:
            case gast.Assign():
                found.assigned.update(assigned_names(node.targets))
            case gast.AugAssign(target=gast.Name(id=name)):
                found.updated.add(name)
                if _is_sum(node) and type(getattr(node.value, "value", None)) is int:
                    found.counters.add(name)
    if breaks := _breaks(loop.body):
        found.counters.add(STOP)
    if isinstance(loop, gast.While) and (breaks or not isinstance(loop.test, gast.Constant)):
        found.counters.add(DONE)
    return found


def _unconditional(statements: list[Any]) -> Iterator[Any]:
    for node in statements:
        yield from _unconditional(node.body) if isinstance(node, _LOOPS) else [node]


def _breaks(statements: list[Any]) -> bool:
    branches = (node for node in statements if isinstance(node, gast.If))
    return any(isinstance(node, gast.Break) for node in statements) or any(
        _breaks(node.body + node.orelse) for node in branches
    )


def _is_sum(node: Any) -> bool:
    return isinstance(getattr(node, "op", None), gast.Add | gast.Sub)


def _totals_in(loop: Any) -> set[str]:
    mentions, in_sums = Counter[str](), Counter[str]()
    for node in own_nodes([loop]):
        match node:
            case gast.Name():
                mentions[node.id] += 1
            case gast.AugAssign(target=gast.Name(id=name)) if _is_sum(node):
                in_sums[name] += 1
            case gast.Assign(targets=[gast.Name(id=name)], value=first):
                while isinstance(first, gast.BinOp) and _is_sum(first):
                    first = first.left
                in_sums[name] += 2 * (getattr(first, "id", None) == name)
    return {name for name in in_sums if in_sums[name] == mentions[name]}
