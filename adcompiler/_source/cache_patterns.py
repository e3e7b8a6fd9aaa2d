"""Finds where a function asks whether it has already stored the result that it is about to compute.

The trees may be Python's own or gast's, so nodes are told apart by the names of their classes.
"""

import ast
import builtins
from collections.abc import Iterator
from typing import Any

_SCOPES = {"FunctionDef", "AsyncFunctionDef", "Lambda", "ClassDef"}
_LOOPS = {"For", "While", "ListComp", "SetComp", "DictComp", "GeneratorExp"}
_EQUALITIES = {"Eq", "NotEq", "Is", "IsNot"}
_EQUALITY_FUNCTIONS = {"array_equal", "array_equiv", "allclose", "isclose", "equal"}


def last_key_tests(function: Any) -> list[Any]:
    """The comparisons and calls that test a key against the one that is kept from the last call.

    An example is `if x != self.last`, in a function that also has `self.last = x` or goes on to
    `self.update(x)`. In a loop, this is a test of convergence instead.
    """
    nodes = list(_own_nodes([function], _LOOPS))
    outer = {name for n in nodes if _kind(n) in ("Global", "Nonlocal") for name in n.names}
    stores = [(_place(t), _names(v)) for t, v in _stores(nodes) if _outlives(t, outer)]
    updates = {n: node.body for node in nodes if _kind(node) == "If" for n in ast.walk(node.test)}
    found = []
    for node in nodes:
        if pair := _compared(node):
            for kept, key in (pair, pair[::-1]):
                is_stored = any(at == _place(kept) and names & _names(key) for at, names in stores)
                if is_stored or any(_is_update(s, kept, key) for s in updates.get(node, ())):
                    found.append(node)
                    break
    return found


def table_lookups(function: Any) -> list[Any]:
    """Where a table is asked for a key, by a function that computes entries for that table.

    Each is `key in table`, `table.get(key)`, or `table[key]` in a `try`.
    """
    nodes = list(_own_nodes([function], set()))
    tables = {
        _place(target.value)
        for target, value in _stores(nodes)
        if _kind(target) == "Subscript" and _is_computed(value)
    }
    found = []
    for node in nodes if tables else ():
        if _kind(node) == "Compare" and _kind(node.ops[0]) in ("In", "NotIn"):
            found += [node] * (_place(node.comparators[0]) in tables)
        elif _kind(node) == "Call" and getattr(node.func, "attr", "") == "get" and node.args:
            found += [node] * (_place(node.func.value) in tables)
        elif _kind(node) == "Try" and any(map(_catches_missing_key, node.handlers)):
            items = [n for n in _own_nodes(node.body, set()) if _kind(n) == "Subscript"]
            found += [item for item in items if _place(item.value) in tables]
    return found


def _catches_missing_key(handler: Any) -> bool:
    caught = getattr(handler.type, "elts", [handler.type])
    errors = [getattr(builtins, getattr(name, "id", ""), KeyError) for name in caught]
    return any(isinstance(error, type) and issubclass(KeyError, error) for error in errors)


def _kind(node: Any) -> str:
    return type(node).__name__


def _own_nodes(roots: list[Any], skipped: set[str]) -> Iterator[Any]:
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        for child in ast.iter_child_nodes(node):
            if _kind(child) not in _SCOPES and _kind(child) not in skipped:
                pending.append(child)


def _stores(nodes: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Each target of an assignment, with the value."""
    for node in nodes:
        for target in node.targets if _kind(node) == "Assign" else ():
            for part in getattr(target, "elts", [target]):
                yield part, node.value


def _is_update(statement: Any, kept: Any, key: Any) -> bool:
    """Whether it is like `self.update(x)`, after a test of `x` against an attribute of `self`."""
    if (_kind(statement), _kind(kept), _kind(key)) != ("Expr", "Attribute", "Name"):
        return False
    method = getattr(statement.value, "func", None)
    is_own = _kind(method) == "Attribute" and _place(method.value) == _place(kept.value)  # type: ignore[union-attr]
    return is_own and _place(key) in map(_place, statement.value.args)


def _is_computed(value: Any) -> bool:
    """Not a blank start for a running sum, such as `0.0` or `np.zeros(3)`."""
    is_zeros = getattr(getattr(value, "func", None), "attr", "") in ("zeros", "zeros_like")
    return bool(_names(value)) and not is_zeros


def _outlives(target: Any, outer: set[str]) -> bool:
    return _kind(target) != "Name" or target.id in outer


def _place(node: Any) -> tuple[Any, ...]:
    """Equal for two mentions of one variable, attribute or item. `last[:]` counts as `last`."""
    match _kind(node):
        case "Name":
            return (node.id,)
        case "Constant":
            return (repr(node.value),)
        case "Attribute":
            return (*_place(node.value), node.attr)
        case "Subscript":
            is_whole = _kind(node.slice) == "Slice" or getattr(node.slice, "value", 0) is ...
            return _place(node.value) + (() if is_whole else _place(node.slice))
        case "Call" if getattr(node.func, "attr", "") == "get" and node.args:
            return _place(node.func.value) + _place(node.args[0])
    return (node,)


def _names(node: Any) -> set[str]:
    return {vars(part)["id"] for part in ast.walk(node) if _kind(part) == "Name"}


def _compared(node: Any) -> list[Any]:
    if _kind(node) == "Compare" and len(node.ops) == 1 and _kind(node.ops[0]) in _EQUALITIES:
        return [node.left, *node.comparators]
    if _kind(node) == "Call" and len(node.args) > 1 and "Starred" not in map(_kind, node.args):
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        return node.args[:2] if name in _EQUALITY_FUNCTIONS else []
    return []
