"""Inlines the source of a partial, and of the helpers that it calls, into the IR.

The registry's `Elementwise` says what such source may hold. What does not depend on an operand,
such as a table of coefficients, is computed here by Python.
"""

import ast
import operator
from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.ir.builder import Builder, broadcast_shape
from adcompiler._compiler.ir.functions import FUNCTIONS
from adcompiler._compiler.ir.nodes import BOOL, I64, TRUE, ZERO, Value, const
from adcompiler._errors import Untypable
from adcompiler._library import registry
from adcompiler._library.inner_loops import InnerLoop, home_of, reals
from adcompiler._library.numpy.elementwise.series import MOST_STEPS, is_integer, refuse_where, steps
from adcompiler._library.signatures import signature_of
from adcompiler._source.source import function_ast

Names = MutableMapping[str, Any]

_OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("remainder", operator.mod),
    ast.Pow: ("power", operator.pow),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.Invert: ("invert", operator.invert),
    ast.USub: ("negative", operator.neg),
}
_LOGICAL = frozenset({"bitwise_and", "bitwise_or", "invert"})
_KEEP_INTEGERS = frozenset({"add", "subtract", "absolute"})


class Formula:
    """Computes in `dtype`. `apply` makes one of the IR's functions from operands of that dtype."""

    def __init__(
        self, b: Builder, dtype: np.dtype, apply: Callable[[str, list[Value]], Value]
    ) -> None:
        self.b, self.dtype, self.apply = b, dtype, apply

    def number(self, x: Any) -> Value:
        return self.b.cast(x, self.dtype) if isinstance(x, Value) else const(x, self.dtype)

    def inline(self, function: Any, args: Sequence[Any]) -> Any:
        bound = signature_of(function).bind(*args)
        bound.apply_defaults()
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        captured = dict(zip(function.__code__.co_freevars, cells, strict=True))
        names = ChainMap(bound.arguments, captured, function.__globals__, function.__builtins__)
        tree = function_ast(function)
        if isinstance(tree, ast.Lambda):
            return self.evaluate(tree.body, names)
        return self.run(tree.body, names)

    def run(self, body: list[ast.stmt], names: Names) -> Any:
        """What the statements return."""
        for statement in body:
            match statement:
                case ast.Return(value) if value:
                    return self.evaluate(value, names)
                case ast.Assign([target], value):
                    _bind(target, self.evaluate(value, names), names)
                case ast.Expr(ast.Constant()):
                    pass
                case ast.Expr(value):
                    self.evaluate(value, names)
                case ast.ImportFrom(module, [alias]):
                    names[alias.name] = getattr(
                        __import__(str(module), fromlist=[alias.name]), alias.name
                    )
                case ast.If(test, then, otherwise):
                    found = self.run(then if self.evaluate(test, names) else otherwise, names)
                    if found is not None:
                        return found
                case ast.For(target, ast.Call(function, [count]), inner) if (
                    self.evaluate(function, names) is steps
                ):
                    self.loop(target, self.number(self.evaluate(count, names)), inner, names)
                case ast.For(target, items, inner):
                    for item in self.evaluate(items, names):
                        _bind(target, item, names)
                        self.run(inner, names)
                case _:
                    raise Untypable("a derivative has no native form", self.b.where)
        return None

    def loop(self, target: ast.expr, count: Value, body: list[ast.stmt], names: Names) -> None:
        """A loop over `steps`, which carries the variables that it rebinds."""
        b, zero = self.b, self.number(0)
        count = b.map("where", b.map("greater", count, zero), b.map("ceil", count), zero)
        count = b.reduce("maximum", count, range(len(count.shape)))
        b.check(b.map("less_equal", count, self.number(MOST_STEPS)), "a series is too long")
        count = b.map("maximum", count, zero)  # the maximum of no elements is -inf
        nodes = [node for line in body for node in ast.walk(line) if isinstance(node, ast.Name)]
        known = {node.id: names[node.id] for node in nodes if node.id in names}
        carried = sorted({node.id for node in nodes if type(node.ctx) is ast.Store} & set(known))
        shape = broadcast_shape((), *(x.shape for x in _values(tuple(known.values()))))
        initial = [b.broadcast(self.number(names[name]), shape) for name in carried]
        with b.inside(b.child(is_loop=True)) as block:
            index = block.add_param(Value(I64, name="k"))
            inside = ChainMap(
                {n: block.add_param(Value(self.dtype, shape, n)) for n in carried}, names
            )
            _bind(target, b.subtract(count, self.number(index)), inside)
            self.run(body, inside)
            block.results = [TRUE, *(b.broadcast(self.number(inside[n]), shape) for n in carried)]
        _, *finals = b.loop(ZERO, b.cast(count, I64), 1, TRUE, initial, block)
        names.update(zip(carried, finals, strict=True))

    def evaluate(self, node: ast.expr, names: Names) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return names[name]
            case ast.Attribute(owner, name):
                return getattr(self.evaluate(owner, names), name)
            case ast.Subscript(items, index):
                return self.evaluate(items, names)[self.evaluate(index, names)]
            case ast.Tuple(items):
                return self.evaluate_each(items, names)
            case ast.Slice(lower, upper, None):
                return slice(*(end and self.evaluate(end, names) for end in (lower, upper)))
            case ast.Call(function, operands):
                return self.call(*self.evaluate_each([function, *operands], names))
            case ast.UnaryOp(op, operand):
                return self.operate(op, self.evaluate(operand, names))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.operate(op, self.evaluate(left, names), self.evaluate(right, names))
        raise Untypable("a derivative has no native form", self.b.where)

    def evaluate_each(self, nodes: list[ast.expr], names: Names) -> tuple[Any, ...]:
        found: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += self.evaluate(node.value, names)
            else:
                found.append(self.evaluate(node, names))
        return tuple(found)

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        name, on_constants = _OPERATORS[type(op)]
        return self.map(name, operands) if _varies(operands) else on_constants(*operands)

    def map(self, name: str, operands: Sequence[Any]) -> Value:
        if name in _LOGICAL:
            return self.b.map(name, *map(_truth, operands))
        if name in _KEEP_INTEGERS and all(_dtype_of(x) == I64 for x in operands):
            return self.b.map(name, *(x if isinstance(x, Value) else const(x) for x in operands))
        return self.apply(name, [self.number(x) for x in operands])

    def call(self, function: Any, *args: Any) -> Any:
        if not _varies(args):
            with np.errstate(all="ignore"):
                return function(*args)
        if function is np.where:
            return self.b.map("where", _truth(args[0]), *map(self.number, args[1:]))
        if function is np.real:
            return args[0]
        if function is np.iscomplexobj:
            return False
        if function is is_integer:
            return _dtype_of(args[0]).kind in "iu"
        if function is refuse_where:
            is_lost = self.b.reduce("maximum", args[0], range(len(args[0].shape)))
            return self.b.check(self.b.negate(is_lost), "a derivative would lose its digits")
        rule = registry.lookup(function)
        name = rule.name if isinstance(rule, registry.Elementwise) else function.__name__
        if name in FUNCTIONS:
            return self.map(name, args)
        if isinstance(rule, registry.Elementwise) and rule.loop:
            return self.b.map(rule.loop, *map(self.number, args))
        if not home_of(function):
            return self.inline(function, args)
        loop = InnerLoop.chosen(
            function, [I64 if _dtype_of(x) == I64 else np.dtype(float) for x in args]
        )
        operands = [self.b.cast(self.number(x), loop.carrier) for x in args]
        if isinstance(rule, registry.Inert):
            operands = [self.b.map("stop_gradient", x) for x in operands]
        results = tuple(
            self.number(self.b.map(InnerLoop(loop.module, loop.name, loop.types, k), *operands))
            for k in range(len(reals(loop.outputs)))
        )
        return results if len(results) > 1 else results[0]


def _values(x: Any) -> list[Value]:
    if isinstance(x, tuple):
        return [value for item in x for value in _values(item)]
    return [x] if isinstance(x, Value) else []


def _varies(items: Sequence[Any]) -> bool:
    return bool(_values(tuple(items)))


def _dtype_of(x: Any) -> np.dtype:
    return x.dtype if isinstance(x, Value) else np.asarray(x).dtype


def _truth(x: Any) -> Value:
    return x if isinstance(x, Value) else const(bool(x), BOOL)


def _bind(target: ast.expr, value: Any, names: Names) -> None:
    if isinstance(target, ast.Tuple):
        for part, item in zip(target.elts, value, strict=True):
            _bind(part, item, names)
    else:
        assert isinstance(target, ast.Name)
        names[target.id] = value
