"""Operations that hold a program of their own: a user's rule, and a derivative inside another.

Reverse mode never runs on its own output. A derivative's pullback is forward mode over reverse.
"""

from collections.abc import Iterable, Sequence

from adcompiler._compiler.autodiff.forward import Forward
from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.failures import CheckFailed, NanFound
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.modes import Care
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.squared_sizes import smooth_squared_sizes
from adcompiler._dataclasses import dataclass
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


def spliced(rewriter: Rewriter, program: Block, args: Sequence[Value]) -> list[Value]:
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
        return dict(zip(self.inputs, spliced(Rewriter(b), self.program, given), strict=True))  # type: ignore[arg-type]


def _with_pullback(
    program: Block, wrt: Sequence[int], seeded: Sequence[int], products: Products
) -> Block:
    """Also takes a cotangent for each result in `seeded`, and also gives those of `wrt`."""
    forward = smooth_squared_sizes(Rewriter().program(program))
    outputs = [forward.results[k] for k in seeded]
    seeds = [(y, forward.add_param(Value(y.dtype, y.shape))) for y in outputs]
    backward = backward_pass(forward, [forward.params[k] for k in wrt], seeds, products)
    return expanded(joined(forward, backward), products)


def _pushed(
    b: Builder, program: Block, args: Sequence[Value], moving: Cotangents, products: Products
) -> tuple[list[Value], list[Value | None]]:
    """The results, and their tangents where the parameters in `moving` have those."""
    forward = Forward(b, program, [program.params[k] for k in moving], 1, products)
    forward.tangents = {program.params[k]: [tangent] for k, tangent in moving.items()}
    return spliced(forward, program, args), [forward.of(y)[0] for y in program.results]


def _second_order(
    b: Builder,
    program: Block,
    args: list[Value],
    wanted: list[int],
    weights: Cotangents,
    moving: Cotangents,
    seeds: Cotangents,
    products: Products,
) -> tuple[Cotangents, Cotangents, list[Value | None]]:
    """What the pullback of either kind of inner derivative is made of. `J` is the Jacobian.

    Gives `weights @ J`; its tangent along `moving`, plus `seeds @ J`; and `J @ moving`.
    """
    if not moving:  # which is first order, and so may hold a rule
        derived = _with_pullback(program, wanted, list(seeds), products)
        found = spliced(Rewriter(b), derived, [*args, *seeds.values()])[len(program.results) :]
        return {}, dict(zip(wanted, found, strict=True)), [None] * len(program.results)
    expect_no_rule(program)
    seeded, count = list({**weights, **seeds}), len(program.results)
    derived = _with_pullback(program, wanted, seeded, products.inner)
    given = [weights.get(k) or b.zeros(seeds[k]) for k in seeded]
    moving = moving | {len(args) + seeded.index(k): seed for k, seed in seeds.items()}
    values, tangents = _pushed(b, derived, [*args, *given], moving, products)
    curved = {k: t for k, t in zip(wanted, tangents[count:], strict=True) if t is not None}
    return dict(zip(wanted, values[count:], strict=True)), curved, tangents[:count]


def _given(keys: Iterable[int], values: Iterable[Value | None]) -> Cotangents:
    return {k: value for k, value in zip(keys, values, strict=False) if value is not None}


def _check_inner(b: Builder, derivatives: Sequence[Value], products: Products) -> None:
    if products.care < Care.FULL:  # only the tape can trace a derivative inside a function
        check_for_nan(b, derivatives, CheckFailed if products.care else NanFound)


@dataclass(eq=False)
class InnerPullback:
    """Gives the results of `program`, and a cotangent for each parameter in `wrt`.

    Its last arguments are the cotangents of the results in `seeded`.
    """

    program: Block
    wrt: list[int]
    seeded: list[int]

    def evaluate(self, b: Builder, args: list[Value], products: Products) -> list[Value]:
        derived = _with_pullback(self.program, self.wrt, self.seeded, products)
        results = spliced(Rewriter(b), derived, args)
        _check_inner(b, results[len(self.program.results) :], products)
        return results

    def pull_back(
        self,
        b: Builder,
        args: list[Value],
        seeds: Sequence[Value | None],
        wanted: list[int],
        products: Products,
    ) -> Cotangents:
        own, count = len(self.program.params), len(self.program.results)
        _, found, tangents = _second_order(
            b,
            self.program,
            args[:own],
            [k for k in wanted if k < own],
            _given(self.seeded, args[own:]),
            _given(self.wrt, seeds[count:]),
            _given(range(count), seeds),
            products,
        )
        return found | _given(range(own, len(args)), [tangents[k] for k in self.seeded])


@dataclass(eq=False)
class InnerTangent:
    """Gives the results of `program`, and a tangent for each float among them.

    Its last arguments are the tangents of the parameters in `wrt`.
    """

    program: Block
    wrt: list[int]

    @property
    def floats(self) -> list[int]:
        return [k for k, y in enumerate(self.program.results) if y.is_float]

    def evaluate(self, b: Builder, args: list[Value], products: Products) -> list[Value]:
        own, program = len(self.program.params), expanded(self.program, products)
        values, tangents = _pushed(b, program, args[:own], _given(self.wrt, args[own:]), products)
        _check_inner(b, list(filter(None, tangents)), products)
        return values + [tangents[k] or b.zeros(values[k]) for k in self.floats]

    def pull_back(
        self,
        b: Builder,
        args: list[Value],
        seeds: Sequence[Value | None],
        wanted: list[int],
        products: Products,
    ) -> Cotangents:
        own, count = len(self.program.params), len(self.program.results)
        weights = _given(self.floats, seeds[count:])
        moving = _given(self.wrt, args[own:]) if weights else {}
        needed = sorted({k if k < own else self.wrt[k - own] for k in wanted})
        plain = _given(range(count), seeds)
        gradients, found, _ = _second_order(
            b, self.program, args[:own], needed, weights, moving, plain, products
        )
        return found | _given(range(own, len(args)), map(gradients.get, self.wrt))


def first_rule(program: Block) -> Op | None:
    for op in program.walk():
        if isinstance(op.attr, InnerRule):
            return op
        if isinstance(op.attr, InnerPullback | InnerTangent):
            if found := first_rule(op.nested.program):
                return found
    return None


def expect_no_rule(program: Block) -> None:
    """A rule's own code is typed as plain arithmetic, which serves for first order alone."""
    if op := first_rule(program):
        assert isinstance(op.attr, InnerRule)
        raise Untypable(f"the rule for {op.attr.name} is native in reverse mode alone", op.where)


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
