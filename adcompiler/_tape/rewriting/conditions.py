"""Rewrites the user's tests of truth, of identity and of caches, which carry no gradient."""

import ast
from typing import Any

from adcompiler._source import cache_patterns
from adcompiler._source.frames import RUNTIME_NAME

_KEY = f"{RUNTIME_NAME}key_"
_COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne", "is_in", "not_in"}


def _call(name: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(RUNTIME_NAME, ast.Load()), name, ast.Load())
    call = ast.copy_location(ast.Call(function, list(args), []), at)
    for part in function, function.value:
        ast.copy_location(part, at)
    return call


def mark_caches(definition: ast.FunctionDef) -> None:
    """Before the other rewriting, shows the runtime each key that a cache is asked for."""
    comparisons = cache_patterns.last_key_tests(definition)
    for node in cache_patterns.table_lookups(definition):
        if isinstance(node, ast.Compare):
            node.left = _call("table_key", node, node.left)
        elif isinstance(node, ast.Call):
            node.args[0] = _call("table_key", node, node.args[0])
        elif isinstance(node.slice, ast.Name | ast.Call):
            node.slice = _call("table_key", node, node.slice)
    for node in comparisons:
        is_call = isinstance(node, ast.Call)
        first, second = node.args[:2] if is_call else (node.left, *node.comparators)
        first = ast.copy_location(ast.NamedExpr(ast.Name(_KEY, ast.Store()), first), node)
        second = _call("compared_key", node, ast.Name(_KEY, ast.Load()), second)
        if is_call:
            node.args[:2] = first, second
        else:
            node.left, node.comparators = first, [second]


def expose_tests(definition: ast.FunctionDef) -> None:
    """Makes `is` see through stand-ins, and passes the subject of each truth test to `watched`.

    A library is left alone: its `if y is x` is a shortcut, which would merge two partials.
    """
    pending: list[Any] = list(definition.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            continue
        pending += ast.iter_child_nodes(node)
        match node:
            case ast.If() | ast.While() | ast.IfExp() | ast.Assert():
                node.test = _tested(node.test)
            case ast.match_case(guard=ast.expr() as guard):
                node.guard = _tested(guard)
            case ast.comprehension():
                node.ifs = list(map(_tested, node.ifs))
            case ast.BoolOp():
                node.values = list(map(_tested, node.values))
            case ast.UnaryOp(ast.Not()):
                node.operand = _tested(node.operand)
            case ast.Compare() if all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
                operands = [node.left, *node.comparators]
                if len(operands) > 2 or not any(isinstance(x, ast.Constant) for x in operands):
                    node.left = _call("original", node.left, node.left)
                    node.comparators = [_call("original", x, x) for x in node.comparators]


def _tested(test: ast.expr) -> ast.expr:
    match test:
        case ast.Call(ast.Attribute(ast.Name(), name)) if name in _COMPARISONS:
            return test
        case ast.Compare() | ast.Constant() | ast.UnaryOp():
            return test
        case ast.Name(name) if name == RUNTIME_NAME:
            return test
    return _call("watched", test, test)
