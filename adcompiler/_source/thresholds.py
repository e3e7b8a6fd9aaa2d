"""Finds where the source of NumPy and SciPy chooses a formula by testing a value.

A branch such as `if shape == 0` gives the right value, but its formula does not mention the shape,
so the derivative is lost. Tests that only validate an input choose no formula, and are left out.
"""

import ast
import enum
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

LARGEST_TOLERANCE = 1e-4  # `abs(x) < 1e-8` asks whether x is zero, and `abs(x) < 0.5` does not

# The beginnings of the names whose tests lose no derivative.
_TRUSTED = (
    *("scipy.optimize", "scipy.integrate._ivp", "scipy.integrate._bvp"),  # for convergence
    *("scipy.integrate._quad_vec", "scipy.integrate._cubature"),
    "scipy.integrate._tanhsinh._estimate_error",
    *("scipy.sparse", "numpy.ma."),  # for a pattern or a mask
    *("scipy.stats._distn_infra", "scipy.stats._distribution_infra"),  # for the support
    *("numpy.testing", "numpy._core.arrayprint"),
    "numpy.lib._function_base_impl.unwrap",  # for a sign that matters only at a jump
    # For the more accurate of two formulas that both hold everywhere.
    "numpy._core.function_base.linspace",
    "numpy.lib._function_base_impl._lerp",
    "scipy.stats._continuous_distns._log_gauss_mass",
    "scipy.stats._continuous_distns.truncnorm_gen",
    "scipy.stats._continuous_distns.beta_gen._entropy",
)
_VALIDATORS = "check valid support bounds __str__ __repr__ __format__ __eq__ __ne__".split()
_VALUE_COMPARISONS = ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE
_ZERO_TESTS = {"any", "all", "nonzero", "flatnonzero", "argwhere", "count_nonzero", "bool"}
_PAIR_TESTS = {"isclose", "allclose", "array_equal", "equal", "not_equal"}
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef


class Test(enum.Enum):
    COMPARED = enum.auto()  # by an operator
    PAIRED = enum.auto()  # by a function of two values
    TRUTH = enum.auto()  # against zero


def is_watched(function: FunctionType) -> bool:
    module, name = str(function.__globals__.get("__name__")), function.__code__.co_qualname
    if not f"{module}.".startswith(("numpy.", "scipy.")) or f"{module}.{name}".startswith(_TRUSTED):
        return False
    return not any(word in name for word in _VALIDATORS)


def tested_operands(function: ast.AST) -> dict[ast.expr, Test]:
    """The expressions whose values a function tests, apart from those of its inner functions."""
    nodes = list(_own_nodes(ast.iter_child_nodes(function)))
    harmless = _validation(nodes)
    return {
        operand: kind for node in nodes if node not in harmless for operand, kind in _tests(node)
    }


def called_name(node: ast.AST) -> str:
    """The last word of what a call calls, so that `xp.abs(x)` and `abs(x)` are alike."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return ""


def is_magnitude(node: Any) -> bool:
    return called_name(node) in ("abs", "absolute", "fabs") and len(node.args) == 1


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        if not isinstance(node, _SCOPES):
            yield node
            yield from _own_nodes(ast.iter_child_nodes(node))


def _tests(node: ast.AST) -> list[tuple[ast.expr, Test]]:
    match node:
        case ast.Compare(left, operators, others):
            if all(isinstance(operator, _VALUE_COMPARISONS) for operator in operators):
                is_nan_test = ast.dump(left) == ast.dump(others[0])
                return [] if is_nan_test else [(side, Test.COMPARED) for side in (left, *others)]
            if isinstance(operators[0], ast.In | ast.NotIn):
                is_listed = isinstance(others[0], ast.Tuple | ast.List)
                return [(left, Test.COMPARED)] if is_listed else []
        case ast.If(test) | ast.IfExp(test) | ast.UnaryOp(ast.Not(), test):
            return _truths([test])
        case ast.BoolOp(_, values):
            return _truths(values[:-1])
        case ast.Call(ast.Attribute(owner), []) if called_name(node) in _ZERO_TESTS:
            return _truths([owner])
        case ast.Call(_, [first, *_]) if called_name(node) in (*_ZERO_TESTS, "where"):
            return _truths([first])
        case ast.Call(_, [first, second, *_]) if called_name(node) in _PAIR_TESTS:
            if not any(isinstance(side, ast.Starred) for side in (first, second)):
                return [(first, Test.PAIRED), (second, Test.PAIRED)]
    return []


def _truths(nodes: list[ast.expr]) -> list[tuple[ast.expr, Test]]:
    found = []
    for node in nodes:
        if isinstance(node, ast.BoolOp):
            found += _truths(node.values)
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.BinOp | ast.Call):
            found.append((node, Test.TRUTH))
    return found


def _only_reports(statements: list[ast.stmt]) -> bool:
    """Whether a branch raises or warns, and so computes no result."""
    match statements:
        case [*_, ast.Raise()]:
            return True
        case [*before, ast.Expr(call)] if called_name(call) == "warn":
            return all(_is_message(statement) for statement in before)
    return False


def _is_message(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(_, ast.Constant(str()) | ast.JoinedStr()):
            return True
    return False


def _computes_nothing(node: ast.Assert | ast.While | ast.If) -> bool:
    """An iteration may stop when it has converged, but a loop that skips zeros takes a shortcut."""
    match node:
        case ast.While(test) | ast.If(test, [ast.Break()], []):
            parts = ast.walk(test)
            return not any(isinstance(n, ast.Eq) or called_name(n) in _PAIR_TESTS for n in parts)
        case ast.If(_, body, orelse):
            return _only_reports(body) or _only_reports(orelse)
    return True


def _validation(nodes: list[ast.AST]) -> set[ast.AST]:
    """The nodes that serve only to decide whether to raise, to warn or to stop."""
    found: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Assert | ast.While | ast.If) and _computes_nothing(node):
            found.update([node, *ast.walk(node.test)])
    names = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
    for node in reversed(nodes):
        match node:
            case ast.Assign([ast.Name(name)], value):
                uses = [use for use in names if use.id == name]
                if uses and found.issuperset(uses):
                    found.update(ast.walk(value))
    return found
