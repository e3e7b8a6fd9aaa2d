"""The operation behind `engine.tangent`, by which a solver's rule measures a derivative.

It comes with the activity of the values that it reads, which is not known while code is typed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import Any

from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.autodiff.forward import Forward
from adcompiler._compiler.autodiff.nested import expanded, expect_no_rule
from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.autodiff.switches import Switches, irregular
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import F64, Block, Kind, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.modes import Care
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Untypable


@dataclass(eq=False)
class MeasuredTangent:
    """Gives the result of `program` and its tangent. The last argument is that of `wrt`."""

    program: Block
    wrt: list[int]  # one parameter
    seed: int
    active: set[int] = field(default_factory=set)  # the parameters that move if there is a seed

    def evaluate(self, b: Builder, args: list[Value], products: Products) -> list[Value]:
        expect_no_rule(self.program)
        program = expanded(Rewriter().program(self.program), products)
        moving = sorted(self.active.difference(self.wrt)) if self.seed else []
        tangents = {program.params[k]: _direction(b, args[k], 31 * self.seed + k) for k in moving}
        tangents[program.params[self.wrt[0]]] = args[-1]
        forward = Forward(b, program, list(tangents), 1, Products(Care.FULL))
        forward.tangents = {param: [tangent] for param, tangent in tangents.items()}
        forward.new.update(zip(program.params, args[:-1], strict=True))
        where = b.where
        (result,) = forward.inline(program)
        b.where = where
        return [result, *forward.filled(program.results[0])]

    def pull_back(self, b: Builder, *_: Any) -> dict[int, Value]:
        raise Untypable("a solver's choice of steps is differentiated again", b.where)


def _direction(b: Builder, value: Value, position: int) -> Value:
    """Irregular weights from 0.5 to 1.5, times the value's size where that is over 1."""

    def weight(index: Sequence[Value]) -> Value:
        count = const(position + 0.3, F64)
        for k in index:
            count = b.add(b.multiply(count, const(1.7, F64)), b.cast(k, F64))
        return b.cast(irregular(b, count), value.dtype)

    size = b.map("maximum", b.map("absolute", value), const(1, value.dtype))
    size = b.map("stop_gradient", size)
    if not value.shape:
        return b.multiply(size, weight(()))
    weights = b.like(Kind.BUFFER, b.zeros(value))
    with b.each(value.shape) as index:
        b.write(weights, index, weight(index))
    return b.multiply(size, b.like(Kind.FREEZE, weights))


def mark_measured_tangents(program: Block, wrt: Iterable[int]) -> Block:
    """Tells each probe, at any depth, which of its arguments depend on these parameters."""
    if nested := [op for op in program.walk() if op.kind is Kind.NESTED]:
        active = active_set(program, [program.params[k] for k in wrt], None)
        for op in nested:
            inner = op.nested
            own = {k for k, arg in enumerate(op.args[: len(inner.program.params)]) if arg in active}
            if isinstance(inner, MeasuredTangent | Switches):
                inner.active |= own
            mark_measured_tangents(inner.program, own.union(getattr(inner, "wrt", ())))
    return program
