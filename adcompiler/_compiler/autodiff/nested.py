"""Operations that hold a program of their own: a user's rule, and a gradient taken inside another.

Reverse mode never runs on its own output. The pullback of a gradient is forward mode over it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from adcompiler._compiler.autodiff.forward import Forward
from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.failures import CheckFailed, NanFound
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.modes import Care
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.squared_sizes import smooth_squared_sizes
from adcompiler._errors import Untypable

Cotangents = dict[int, Value]  # by the position of the argument


def check_for_nan(
    b: Builder, derivatives: Sequence[Value], error: type[CheckFailed] = NanFound
) -> None:
    for value in derivatives:
        if value.const is None:
            total = b.reduce("add", value, range(len(value.shape)))
            b.check(b.negate(b.map("isnan", total)), "a derivative is NaN", error)


def joined(forward: Block, backward: Block) -> Block:
    """One program, which gives the results of both."""
    drop_dead(forward, backward)
    rewriter = Rewriter()
    program = rewriter.program(forward)
    program.results += rewriter.inline(backward)
    return program


def _spliced(rewriter: Rewriter, program: Block, args: Sequence[Value]) -> list[Value]:
    where = rewriter.b.where
    rewriter.new.update(zip(program.params, args, strict=True))
    results = rewriter.inline(program)
    rewriter.b.where = where
    return results


@dataclass(eq=False)
class InnerRule:
    """Gives its last argument. `program` takes the others, with a cotangent in place of one."""

    name: str
    program: Block
    seed: int
    inputs: list[int]  # the arguments whose cotangents it gives
    captured: list[int]  # those for which it cannot

    def evaluate(self, b: Builder, args: list[Value], products: Products) -> list[Value]:
        return args[-1:]

    def pull_back(
        self,
        b: Builder,
        args: list[Value],
        seeds: Sequence[Value | None],
        wanted: list[int],
        products: Products,
    ) -> Cotangents:
        if set(wanted) & set(self.captured):
            raise Untypable(f"the rule for {self.name} depends on more than its arguments", b.where)
        given = [seeds[0] if k == self.seed else arg for k, arg in enumerate(args[:-1])]
        return dict(zip(self.inputs, _spliced(Rewriter(b), self.program, given), strict=True))  # type: ignore[arg-type]


@dataclass(eq=False)
class InnerGradient:
    """Gives the one result of `program`, and its gradient for each parameter in `wrt`."""

    program: Block
    wrt: list[int]

    def differentiated(self, wrt: Sequence[int], products: Products) -> Block:
        forward = smooth_squared_sizes(Rewriter().program(self.program))
        (value,) = forward.results
        seeds = [(value, const(1, value.dtype))]
        backward = backward_pass(forward, [forward.params[k] for k in wrt], seeds, products)
        return expanded(joined(forward, backward), products)

    def evaluate(self, b: Builder, args: list[Value], products: Products) -> list[Value]:
        results = _spliced(Rewriter(b), self.differentiated(self.wrt, products), args)
        if products.care < Care.FULL:  # only the tape can trace a gradient inside a function
            check_for_nan(b, results[1:], CheckFailed if products.care else NanFound)
        return results

    def pull_back(
        self,
        b: Builder,
        args: list[Value],
        seeds: Sequence[Value | None],
        wanted: list[int],
        products: Products,
    ) -> Cotangents:
        expect_no_rule(self.program)
        program = self.differentiated(wanted, products.inner)
        moving = {
            program.params[k]: seed for k, seed in zip(self.wrt, seeds[1:], strict=True) if seed
        }
        forward = Forward(b, program, list(moving), 1, products)
        forward.tangents = {param: [seed] for param, seed in moving.items()}
        _, *gradients = _spliced(forward, program, args)
        found = {}
        for k, gradient, own in zip(wanted, gradients, program.results[1:], strict=True):
            terms = [forward.of(own)[0]]
            if seeds[0] is not None:
                terms.append(
                    forward.partials.times(b.cast(seeds[0], gradient.dtype), gradient, True)
                )
            if (total := forward.total(terms)) is not None:
                found[k] = total
        return found


def expect_no_rule(program: Block) -> None:
    """A rule's own code is typed as plain arithmetic, which serves for first order alone."""
    for op in program.walk():
        if isinstance(op.attr, InnerRule):
            raise Untypable(
                f"the rule for {op.attr.name} is native in reverse mode alone", op.where
            )
        if isinstance(op.attr, InnerGradient):
            expect_no_rule(op.nested.program)


class Expansion(Rewriter):
    """Replaces each such operation by what it computes."""

    def __init__(self, products: Products) -> None:
        super().__init__()
        self.products = products

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is not Kind.NESTED:
            return super().rebuild(op)
        return op.nested.evaluate(self.b, self.values(op.args), self.products)


def expanded(program: Block, products: Products) -> Block:
    is_needed = any(op.kind is Kind.NESTED for op in program.walk())
    return Expansion(products).program(program) if is_needed else program
