"""Hands the values that a library's source tests to `_tape/calls/thresholds.py`."""

import ast
from typing import Any

from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._source.thresholds import Test, called_name, is_magnitude, tested_operands


def tests_in_a_loop(function: ast.AST) -> bool:
    """Such a loop must stay on the tape, which sees its tests."""
    tested = tested_operands(function).keys()
    loops = ast.For, ast.While, ast.ListComp, ast.GeneratorExp
    return any(isinstance(n, loops) and tested & {*ast.walk(n)} for n in ast.walk(function))


def mark_thresholds(function: ast.AST) -> None:
    _Watcher(tested_operands(function)).visit(function)


def _runtime_call(name: str, at: ast.AST, *args: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(RUNTIME_NAME, ast.Load()), name, ast.Load())
    call = ast.Call(ast.copy_location(function, at), list(args), [])
    return ast.fix_missing_locations(ast.copy_location(call, at))


class _Watcher(ast.NodeTransformer):
    def __init__(self, tested: dict[ast.expr, Test]) -> None:
        self.tested = tested

    def visit(self, node: Any) -> Any:
        kind = self.tested.get(node)
        is_pair_test = (
            called_name(node) and node.args and self.tested.get(node.args[0]) is Test.PAIRED
        )
        self.generic_visit(node)
        if is_pair_test:
            node.args.insert(0, node.func)
            node.func = _runtime_call("tested_pair", node).func  # type: ignore[attr-defined]
        if kind is None or kind is Test.PAIRED:
            return node
        if kind is not Test.COMPARED:
            return _runtime_call("tested_truth", node, node)
        if is_magnitude(node):
            return _runtime_call("tested_magnitude", node, node.func, *node.args)
        return _runtime_call("tested_operand", node, node)
