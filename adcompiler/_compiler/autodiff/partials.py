"""The chain rule's products, for element-wise functions and matrix products."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adcompiler import _poles as poles
from adcompiler._compiler.autodiff import complex_partials
from adcompiler._compiler.autodiff.formulas import Formula
from adcompiler._compiler.ir.builder import Builder, broadcast_shape
from adcompiler._compiler.ir.nodes import BOOL, F64, Exposed, Kind, Value, const
from adcompiler._compiler.modes import Care
from adcompiler._errors import Untypable
from adcompiler._library import registry
from adcompiler._library.inner_loops import InnerLoop, reals

LINK = "link"  # an element-wise function that only the forward pass of a pattern meets


class Products(NamedTuple):
    """How weights are multiplied by partials."""

    care: Care
    trace_inputs: Sequence[Value] = ()  # the `trusted` and `last_rank` of a `Trace`
    is_only_try: bool = False  # a NaN is not followed by a run with more care
    # For the pattern of a Hessian. A weight is then `link(weight, partial)`: the same number, which
    # depends on what the partial depends on, unless it is 0 because a branch was not taken.
    links_partials: bool = False

    @property
    def inner(self) -> "Products":
        """For a derivative that is differentiated again. Only the outermost can be a trace."""
        return Products(Care.NONE if self.care is Care.PATTERN else min(self.care, Care.FULL))


class Partials:
    in_reverse = True  # where a complex factor is conjugated

    def __init__(self, builder: Builder, products: Products, counts_kinks: bool = False) -> None:
        self.b, self.products, self.counts_kinks = builder, products, counts_kinks
        self.masked: dict[Value, Value] = {}  # where a weight is known to be an exact zero

    @property
    def care(self) -> Care:
        return Care.FULL if self.exposed else self.products.care

    @property
    def exposed(self) -> Exposed | None:
        origin = getattr(self.b.where, "origin", None)
        return origin if isinstance(origin, Exposed) else None

    def scale(self, weight: Value, factor: Value) -> Value:
        return self.b.map("mulz" if self.care else "multiply", weight, factor)

    def chain(
        self, name: str, position: int, values: Sequence[Value], weight: Value, is_paired: bool
    ) -> Value | None:
        """A tangent or cotangent times one partial, or None where the partial is zero.

        `values` are the operands and the result. `is_paired` tells that another operand is active.
        """
        b, zero = self.b, const(0, weight.dtype)
        if name in ("cast", "copy", "broadcast"):
            return weight
        if self.care is Care.PATTERN:
            if name == LINK:
                is_reached = b.map("not_equal", values[0], zero)
                return b.map("where", is_reached, weight, zero) if position else weight
            if any(value.is_complex for value in values):
                raise Untypable(
                    "the sparsity pattern of complex arithmetic has no native form", b.where
                )
            if name == "where":  # both sides count, so that the pattern holds for any condition
                return weight
        if name in complex_partials.PARTS:
            if self.care is Care.TRACE:  # a weight says the same of both parts
                size = b.map("absolute", weight)
                return b.map("sign", size)
            return complex_partials.through_parts(b, name, position, weight, self.in_reverse)
        if name == "where":
            sides = (weight, zero) if position == 1 else (zero, weight)
            chosen = b.map("where", values[0], *sides)
            if self.care is Care.WATCHFUL:
                self.note_mask(chosen, b.map("where", values[0], *map(self.is_masked, sides)))
            return chosen
        rule = registry.elementwise_named(name.rule_name if isinstance(name, InnerLoop) else name)
        if rule is None:
            raise Untypable(f"the derivative of {name} has no native form", b.where)
        partial = rule.partials[position]
        if partial is None:
            return None
        if self.care is Care.PATTERN and not self.products.links_partials:
            return weight
        factor = self.conjugated(self.factor(name, rule, partial, values))
        if self.care is Care.PATTERN:
            return weight if factor.const is not None else b.map(LINK, weight, factor)
        apply = functools.partial(self.on_literals, factor.dtype)
        term = poles.Term(apply, rule.name, values, position, factor, is_paired, self.counts_kinks)
        return self.product(term, weight)

    def conjugated(self, factor: Value) -> Value:
        return self.b.map("conjugate", factor) if factor.is_complex and self.in_reverse else factor

    def factor(
        self, name: str, rule: registry.Elementwise, partial: Any, values: Sequence[Value]
    ) -> Value:
        b, (*args, result) = self.b, values
        if result.is_complex and (slope := complex_partials.slope(b, name, args[0])):
            return slope
        if isinstance(name, InnerLoop):  # an integer operand chooses the same loop again
            args = [b.cast(*pair) for pair in zip(args, reals(name.inputs), strict=True)]
        if rule.is_special:  # where the reciprocal of a divisor may well overflow
            formula = Formula(b, F64, self.exactly)
        else:
            formula = Formula(b, result.dtype, self.apply)
        return b.cast(formula.number(formula.inline(partial, [*args, result])), result.dtype)

    def product(self, term: poles.Term, weight: Value) -> Value:
        b, apply = self.b, term.apply
        if self.care is Care.TRACE:
            trusted, last_rank = self.products.trace_inputs
            counts = b.map("less_equal", const(poles.rank(b.where)), last_rank)
            return b.broadcast(
                term.weight(weight, trusted, counts),
                broadcast_shape(weight.shape, term.factor.shape),
            )
        product = self.scale(weight, term.factor)
        if self.care is Care.NONE:  # a pole makes its own NaN, but a kink does not
            is_kink = self.counts_kinks and term.name in poles.KINKS
            return apply("where", term.is_pole(), math.nan, product) if is_kink else product  # type: ignore[no-any-return]
        is_square = term.name == "multiply" and term.values[0] is term.values[1]
        if self.exposed and (is_square or not self.exposed.meets_infinite_weights):
            return product
        stops = term.stops_inf() if self.care is Care.FULL else term.is_exact_zero()
        if stops is not False and not term.factor.const:
            product = apply("where", term.both(stops, b.map("isnan", product)), 0, product)
        if self.care is Care.WATCHFUL:
            is_masked = self.is_masked(weight)
            product = apply(
                "where", term.both(term.is_pole(), b.negate(is_masked)), math.nan, product
            )
            if product is not term.factor and product is not weight:
                self.note_mask(product, term.either(is_masked, stops))
        return product

    def is_masked(self, weight: Value) -> Value:
        if weight in self.masked:
            return self.masked[weight]
        if weight.made_by("add") and all(x in self.masked for x in weight.operands):
            mask = self.b.map("bitwise_and", *map(self.is_masked, weight.operands))
            self.note_mask(weight, mask)
            return mask
        return const(weight.const == 0, BOOL)

    def note_mask(self, weight: Value, mask: Value) -> None:
        """A mask that is made in an inner block cannot be read wherever the weight can."""
        if weight.block is self.b.block:
            self.masked[weight] = mask

    def on_literals(self, dtype: np.dtype, name: str, *operands: Any) -> Value:
        """`map`, where a Python number takes the dtype of a value beside it, or else `dtype`."""
        beside = [x.dtype for x in operands if isinstance(x, Value) and x.dtype != BOOL]
        kinds = {bool: BOOL, int: (*beside, dtype)[0], float: dtype}
        return self.b.map(
            name, *(x if isinstance(x, Value) else const(x, kinds[type(x)]) for x in operands)
        )

    def exactly(self, name: str, operands: list[Value]) -> Value:
        return self.scale(*operands) if name == "mulz" else self.b.map(name, *operands)

    def apply(self, name: str, operands: list[Value]) -> Value:
        if name == "divide" and not self.care and operands[0].const is None:
            # The partials of one quotient then share a single division.
            inverse = self.b.map("divide", const(1, operands[1].dtype), operands[1])
            return self.b.multiply(operands[0], inverse)
        return self.exactly(name, operands)

    def times(self, weight: Value, factor: Value, is_paired: bool) -> Value:
        """One term of a matrix product."""
        if self.care is Care.PATTERN:
            return self.b.multiply(weight, self.links(factor, is_paired))
        factor = self.conjugated(factor)
        if self.care is not Care.TRACE:
            return self.scale(weight, factor)
        apply = functools.partial(self.on_literals, factor.dtype)
        term = poles.Term(
            apply, "mulz" if is_paired else "multiply", [factor] * 3, 0, factor, False
        )
        return self.product(term, weight)

    def matmul(self, left: Value, right: Value, weight_is_left: bool, is_paired: bool) -> Value:
        """A product, one of whose operands is a tangent or a cotangent."""
        b = self.b
        if self.care is Care.PATTERN and weight_is_left:
            return b.matmul(left, self.links(right, is_paired))
        if self.care is Care.PATTERN:
            return b.matmul(self.links(left, is_paired), right)
        if not self.care and weight_is_left:
            return b.matmul(left, self.conjugated(right))
        if not self.care:
            return b.matmul(self.conjugated(left), right)
        if self.exposed and weight_is_left:  # a dump has a function for this
            shape = *left.shape[:-1], *right.shape[1:]
            return b.make(Kind.MATMUL, [left, self.conjugated(right)], left.dtype, shape, "mulz")
        if self.exposed:
            flipped = [b.transpose(x) if len(x.shape) == 2 else x for x in (right, left)]
            product = self.matmul(flipped[0], flipped[1], True, is_paired)
            return b.transpose(product) if len(product.shape) == 2 else product
        inner = len(left.shape) - 1
        left = b.expand(left, [inner + 1]) if len(right.shape) == 2 else left
        weight, factor = (left, right) if weight_is_left else (right, left)
        return b.reduce("add", self.times(weight, factor, is_paired), [inner])

    def links(self, factor: Value, is_active: bool) -> Value:
        """For a pattern, 1 for each element of a matrix, other than the zeros of a constant one."""
        b = self.b
        if factor.is_complex:
            raise Untypable(
                "the sparsity pattern of complex arithmetic has no native form", b.where
            )
        if is_active:
            one = const(1, factor.dtype)
            if self.products.links_partials and factor.const is None:
                return b.map(LINK, one, factor)
            return b.broadcast(one, factor.shape)
        return b.cast(b.map("not_equal", factor, const(0, factor.dtype)), factor.dtype)

    def shares(self, array: Value, extreme: Value, axes: Sequence[int]) -> tuple[Value, Value]:
        """Where an array reaches its maximum or minimum, which any NaN is, and how many times."""
        b = self.b
        if self.care is Care.PATTERN:
            ones = b.broadcast(const(1, array.dtype), extreme.shape)
            return b.broadcast(const(True, BOOL), array.shape), ones
        spread = b.expand(extreme, axes) if extreme.shape else extreme
        hits = b.map("bitwise_or", b.map("equal", array, spread), b.map("isnan", array))
        return hits, b.reduce("add", b.cast(hits, array.dtype), axes)
