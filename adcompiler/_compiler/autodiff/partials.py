"""Inlines the source of the element-wise partials into the IR."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.functions import FUNCTIONS
from adcompiler._compiler.ir.nodes import Value, const
from adcompiler._errors import Untypable
from adcompiler._library import registry
from adcompiler._source.source import function_ast

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Pow: "power",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}


class Partials:
    """With `careful` off, 0 * inf is left to be NaN, which makes the caller run again."""

    def __init__(self, builder: Builder, careful: bool) -> None:
        self.b, self.careful = builder, careful

    def scale(self, weight: Value, factor: Value) -> Value:
        return self.b.map("mulz" if self.careful else "multiply", weight, factor)

    def chain(
        self, name: str, position: int, args: Sequence[Value], result: Value, weight: Value
    ) -> Value | None:
        """A tangent or cotangent times one partial, or None where the partial is zero."""
        b, zero = self.b, const(0, weight.dtype)
        if name in ("cast", "copy", "broadcast"):
            return weight
        if name == "where":
            return b.map("where", args[0], *((weight, zero) if position == 1 else (zero, weight)))
        rule = registry.elementwise_named(name)
        assert rule is not None, name
        partial = rule.partials[position]
        if partial is None:
            return None
        return self.scale(weight, self.inline(partial, [*args, result], result.dtype))

    def inline(self, partial: Callable[..., Any], args: list[Value], dtype: np.dtype) -> Value:
        b, tree = self.b, function_ast(partial)
        assert isinstance(tree, ast.Lambda)
        names = {param.arg: arg for param, arg in zip(tree.args.args, args, strict=True)}

        def outside(node: ast.expr) -> Any:
            if isinstance(node, ast.Attribute):
                return getattr(outside(node.value), node.attr)
            assert isinstance(node, ast.Name)
            return partial.__globals__[node.id]

        def number(node: ast.expr) -> Value:
            return b.cast(evaluate(node), dtype)

        def evaluate(node: ast.expr) -> Value:
            match node:
                case ast.Constant(value):
                    return const(value, dtype)
                case ast.Name(name) if name in names:
                    return names[name]
                case ast.UnaryOp(ast.USub(), operand):
                    return b.map("negative", number(operand))
                case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                    return self.apply(OPERATORS[type(op)], [number(left), number(right)])
                case ast.Call(function, [condition, *sides]) if outside(function) is np.where:
                    return b.map("where", evaluate(condition), *map(number, sides))
                case ast.Call(function, operands):
                    target = outside(function)
                    name = getattr(registry.lookup(target), "name", target.__name__)
                    return self.apply(name, [number(operand) for operand in operands])
            return const(outside(node), dtype)

        return number(tree.body)

    def apply(self, name: str, operands: list[Value]) -> Value:
        if name == "mulz":
            return self.scale(*operands)
        if name not in FUNCTIONS:
            raise Untypable(f"a derivative needs {name}, which has no native form", self.b.where)
        if name == "divide" and not self.careful and operands[0].const is None:
            # The partials of one quotient then share a single division.
            inverse = self.b.map("divide", const(1, operands[1].dtype), operands[1])
            return self.b.multiply(operands[0], inverse)
        return self.b.map(name, *operands)

    def matmul(self, left: Value, right: Value, weight_is_left: bool) -> Value:
        """A product, one of whose operands is a tangent or a cotangent."""
        b = self.b
        if not self.careful:
            return b.matmul(left, right)
        inner = len(left.shape) - 1
        left = b.expand(left, [inner + 1]) if len(right.shape) == 2 else left
        terms = self.scale(left, right) if weight_is_left else self.scale(right, left)
        return b.reduce("add", terms, [inner])

    def shares(self, array: Value, extreme: Value, axes: Sequence[int]) -> tuple[Value, Value]:
        """Where an array reaches its maximum or minimum, and how many times."""
        b = self.b
        spread = b.expand(extreme, axes) if extreme.shape else extreme
        hits = b.map("equal", array, spread)
        return hits, b.reduce("add", b.cast(hits, array.dtype), axes)
