"""Spells Python 3.15's unpacking in comprehensions as the loops that it stands for."""

import ast
from typing import Any

from adcompiler._source.nesting import TEMPORARY, Node, copied

_KEY, _ITEM = f"{TEMPORARY}key", f"{TEMPORARY}item"


def without_unpacking(function: Node) -> Node:
    """`[*row for row in rows]` becomes `[item for row in rows for item in row]`, in a copy."""
    if not any(map(_unpacked, ast.walk(function))):
        return function
    function = copied(function)
    node: Any
    for node in list(ast.walk(function)):
        if (unpacked := _unpacked(node)) is None:
            continue
        if isinstance(node, ast.DictComp):
            loops = _parsed(f"{{{_KEY}: {_ITEM} for {_KEY}, {_ITEM} in {{**_}}.items()}}", unpacked)
            loops.generators[0].iter.func.value.values = [unpacked]
            node.key, node.value = loops.key, loops.value
        else:
            loops = _parsed(f"[{_ITEM} for {_ITEM} in _]", unpacked)
            loops.generators[0].iter, node.elt = unpacked, loops.elt
        node.generators += loops.generators
    return function


def _unpacked(node: ast.AST) -> ast.expr | None:
    match node:
        case (
            ast.ListComp(ast.Starred(value))
            | ast.SetComp(ast.Starred(value))
            | ast.GeneratorExp(ast.Starred(value))
            | ast.DictComp(value, None)
        ):
            # Python forbids an assignment expression in what a comprehension goes over.
            return None if any(type(part) is ast.NamedExpr for part in ast.walk(value)) else value
    return None


def _parsed(text: str, at: ast.AST) -> Any:
    expression = ast.parse(text, mode="eval").body
    for part in ast.walk(expression):
        ast.copy_location(part, at)
    return expression
