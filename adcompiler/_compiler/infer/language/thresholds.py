"""Leaves typed code where a library's source tests a value that sits exactly on the threshold.

The tape then runs the call, and decides whether to warn. So these checks cover at least the ties
that `_tape/calls/thresholds.py` notices. `autodiff/thresholds.py` drops inactive ones.
"""

import ast
import functools
from types import FunctionType
from typing import Any

import gast
import numpy as np

from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.language import operators, syntax
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Static, literal
from adcompiler._compiler.ir.failures import ON_THRESHOLD
from adcompiler._source.source import function_ast
from adcompiler._source.thresholds import (
    LARGEST_TOLERANCE,
    Test,
    is_magnitude,
    is_watched,
    tested_operands,
)


def mark_tests(function: FunctionType) -> None:
    """Gives the attribute `tested` to each operand that the function or an inner one tests."""
    if is_watched(function):
        _mark(function_ast(function))


@functools.lru_cache(1024)
def _mark(tree: ast.AST) -> None:
    found = {
        _position(operand): (test, is_magnitude(operand))
        for scope in ast.walk(tree)
        if isinstance(scope, ast.FunctionDef | ast.Lambda)
        for operand, test in tested_operands(scope).items()
    }
    for node in gast.walk(syntax.converted(tree)):
        if isinstance(node, gast.expr) and _position(node) in found:
            node.tested, node.is_magnitude = found[_position(node)]


def _position(node: Any) -> tuple[Any, ...]:
    names = "lineno", "col_offset", "end_lineno", "end_col_offset"
    return tuple(getattr(node, name, None) for name in names)


def is_tested(node: Any, test: Test) -> bool:
    return getattr(node, "tested", None) is test


def check_truth(cx: Context, x: Abstract) -> Abstract:
    if _may_be_active(cx, x):
        _leave_if_any(cx, operators.binary(cx, "equal", cx.force(x), literal(0)))
    return x


def check_comparison(
    cx: Context, node: Any, op: Any, left: Abstract, right: Abstract, result: Abstract
) -> None:
    if not (_may_be_active(cx, left) or _may_be_active(cx, right)):
        return
    left, right = cx.force(left), cx.force(right)
    if isinstance(op, gast.Eq | gast.NotEq | gast.In | gast.NotIn):
        return _leave_if_equal(cx, result, isinstance(op, gast.NotEq | gast.NotIn))
    if node.left.is_magnitude:
        is_within = operators.binary(cx, "less_equal", left, right)
        is_tolerance = operators.binary(cx, "less_equal", right, literal(LARGEST_TOLERANCE))
        _leave_if_any(cx, cx.call(Static(np.logical_and), [is_within, is_tolerance], {}))
    if not (isinstance(left, Arr) and isinstance(right, Num) and right.value.const):
        _leave_if_any(cx, operators.binary(cx, "equal", left, right))


def check_equality(cx: Context, test: Abstract, result: Abstract) -> None:
    _leave_if_equal(cx, result, getattr(test, "obj", None) is np.not_equal)


def _leave_if_equal(cx: Context, result: Abstract, is_negated: bool) -> None:
    """`result` is that of a test for equality, or of its opposite."""
    _leave_if_any(cx, cx.call(Static(np.logical_not), [result], {}) if is_negated else result)


def _may_be_active(cx: Context, x: Abstract) -> bool:
    x = cx.force(x)
    return isinstance(x, Num | Arr) and x.value.is_float and x.value.const is None


def _leave_if_any(cx: Context, is_tied: Abstract) -> None:
    holds = operators.truth(cx, cx.call(Static(np.any), [is_tied], {}))
    if holds.const is None:
        cx.b.check(cx.b.negate(holds), *ON_THRESHOLD)
