"""Differentiates a program whose calls have been kept, so that each call gives a derivative too."""

from dataclasses import replace

from adcompiler._compiler import pipeline
from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.ir.kept_calls import Helper, KeptCall
from adcompiler._compiler.ir.labels import describe, label_values
from adcompiler._compiler.ir.nodes import I64, Block, Kind, Label, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import (
    Call,
    Display,
    Literal,
    Name,
    Slot,
    Syntax,
    Template,
    syntax,
    tuple_of,
)
from adcompiler._compiler.modes import PULLBACK, VALUE, Care, Mode
from adcompiler._compiler.passes.dead_code import drop_dead

Halves = tuple[Block, Block]
_PULLING = "{} = {}"


def pulling(expression: Template, targets: Template) -> Template:
    """Stands for a callback's `backward`, until the backward pass has been written.

    `expression` is over the pullback and the cotangents of the float outputs, and `targets` over
    the cotangents of the operands that are varied.
    """
    return syntax(_PULLING, targets, expression)


def slots(count: int, first: int = 0) -> Template:
    """One slot, or a tuple of any other number."""
    return Slot(first) if count == 1 else tuple_of(map(Slot, range(first, first + count)))


class Differentiation:
    """A helper has one derivative, by each parameter that is active in any of its calls."""

    def __init__(self, program: Block, wrt: list[int], outputs: list[int]) -> None:
        self.wanted: dict[Helper, set[int]] = {}
        self.main = program, wrt, outputs
        while True:
            before = {helper: set(wanted) for helper, wanted in self.wanted.items()}
            for body, inputs, results in [self.main, *map(self.problem, before)]:
                for op, positions in _active_calls(body, inputs, results):
                    if helper := op.attr.helper:  # type: ignore[union-attr]
                        self.wanted.setdefault(helper, set()).update(positions)
            if before == self.wanted:
                break

    def problem(self, helper: Helper) -> tuple[Block, list[int], list[int]]:
        floats = [k for k, result in enumerate(helper.body.results) if result.is_float]
        return helper.body, [helper.passed[k] for k in sorted(self.wanted[helper])], floats

    def of_helper(self, helper: Helper, care: Care) -> Halves:
        body, wrt, outputs = self.problem(helper)
        return self.halves(Rewriter().program(body), wrt, outputs, care)

    def halves(self, program: Block, wrt: list[int], outputs: list[int], care: Care) -> Halves:
        label_values(program)
        for op, positions in _active_calls(program, wrt, outputs):
            kept = op.attr
            assert isinstance(kept, KeptCall)
            if kept.helper:
                varied = sorted(self.wanted[kept.helper])
                template: Template = syntax(f"{kept.helper.name}_pullback").call(
                    *map(Slot, range(len(op.args)))
                )
                targets: Template = tuple_of(map(Slot, range(len(varied))))
                cotangent = slots(sum(out.is_float for out in op.outs), first=1)
            else:
                template, varied, targets = _of_library(kept.template, op.args, positions)
                cotangent = _cotangent(kept.targets, op.outs)
            backward_call = pulling(Slot(0).call(cotangent), targets)
            _give_pullback(op, replace(kept, template=template), varied, backward_call)
        mode = Mode(PULLBACK, tuple(wrt), tuple(outputs), care=care)
        forward, backward = pipeline.derive_in_halves(program, mode)
        for op in backward.walk():
            match op.kind is Kind.CALL and op.callback.template:
                case Call(Syntax(form, (targets, expression))) if form == _PULLING:
                    op.attr = KeptCall(expression, "escape", targets=targets)
            _respell(op)
        drop_dead(forward, backward)
        label_values(forward, results_too=True)
        label_values(backward)
        return forward, backward

    def with_tangents(
        self, program: Block, wrt: list[int], outputs: list[int], care: Care
    ) -> Block:
        """Forward mode. The program takes and gives tangents after its own values."""
        program = Rewriter().program(program)
        label_values(program)
        for op, positions in _active_calls(program, wrt, outputs):
            kept, count = op.attr, len(op.args)
            assert isinstance(kept, KeptCall)
            floats = [k for k, out in enumerate(op.outs) if out.is_float]
            if kept.helper:
                positions = sorted(self.wanted[kept.helper])
                given = map(Slot, range(count + len(positions)))
                template: Template = syntax(f"{kept.helper.name}_jvp").call(*given)
                targets = slots(len(op.outs) + len(floats))
            else:
                template = _pushing(kept.template, {k: count + n for n, k in enumerate(positions)})
                places = {k: Slot(len(op.outs) + n) for n, k in enumerate(floats)}
                tangents = kept.targets.filled(lambda k: places.get(k, Name("_")))  # noqa: B023
                targets = tuple_of([kept.targets, tangents])
            call = replace(kept, template=template, targets=targets, varied=tuple(positions))
            op.attr = replace(kept, with_tangents=replace(call, helper=None))
        mode = Mode(VALUE, tuple(wrt), tuple(outputs), 1, care=care)
        program = pipeline.derive(program, mode, native=False, checks_for_nan=False)
        label_values(program)
        return program


def _pushing(call: Template, tangents: dict[int, int]) -> Template:
    """The call of `jvp` for one of a library. `tangents` has the slot for each active operand."""
    assert isinstance(call, Call)
    count, function = len(call.args) - len(call.keywords), call.function

    def tangent(x: Template) -> Template:
        if isinstance(x, Display):
            return replace(x, items=tuple(map(tangent, x.items)))
        is_active = isinstance(x, Slot) and x.position in tangents
        return Slot(tangents[x.position]) if is_active else Literal(None)  # type: ignore[attr-defined]

    if call.keywords:
        partial = Name("module").call("functools").attribute("partial")
        function = Call(partial, (function, *call.args[count:]), call.keywords)
    primals = call.args[:count]
    return Name("jvp").call(function, tuple_of(primals), tuple_of(map(tangent, primals)))


def _give_pullback(op: Op, kept: KeptCall, varied: list[int], backward: Template) -> None:
    """Makes the pullback the call's first output, as the backward pass expects of an escape."""
    subject = next((out.name for out in op.outs if out.name), describe(op, op.outs[0]))
    back = Value(I64, name=Label(f"back_{subject or 'call'}"))
    back.op, back.block = op, op.outs[0].block
    op.outs = [back, *op.outs]
    kept = kept.shifted(1)
    targets = tuple_of([kept.targets, Slot(0)])
    op.attr = replace(
        kept, targets=targets, backward=backward, varied=tuple(varied), has_pullback=True
    )


def _active_calls(body: Block, wrt: list[int], outputs: list[int]) -> list[tuple[Op, list[int]]]:
    """Each with the positions of its active operands."""
    active = active_set(body, [body.params[k] for k in wrt], [body.results[k] for k in outputs])
    calls = [op for op in body.walk() if isinstance(op.attr, KeptCall) and not op.attr.has_pullback]
    found = [(op, [k for k, arg in enumerate(op.args) if arg in active]) for op in calls]
    return [(op, positions) for op, positions in found if positions and active & set(op.outs)]


def _of_library(
    call: Template, operands: list[Value], active: list[int]
) -> tuple[Template, list[int], Template]:
    """The call that gives a pullback, the operands that this is by, and how it gives them."""
    assert isinstance(call, Call)
    count = len(call.args) - len(call.keywords)
    held = [[x.position for x in arg.walk() if isinstance(x, Slot)] for arg in call.args[:count]]
    argnums = tuple(k for k in range(count) if not set(active).isdisjoint(held[k]))
    varied = [k for argnum in argnums for k in held[argnum] if operands[k].is_float]

    def target(x: Template) -> Template:
        if items := getattr(x, "items", None):
            return tuple_of(map(target, items))
        is_varied = isinstance(x, Slot) and x.position in varied
        return Slot(varied.index(x.position)) if is_varied else Name("_")  # type: ignore[attr-defined]

    options = {} if len(argnums) == count else {"argnums": Literal(argnums)}
    named = dict(zip(call.keywords, call.args[count:], strict=True))
    template = Name("pullback").call(call.function, *call.args[:count], **named, **options)
    return template, varied, tuple_of(target(call.args[k]) for k in argnums)


def _cotangent(result: Template, outs: list[Value]) -> Template:
    floats = [k for k, out in enumerate(outs) if out.is_float]
    return result.filled(lambda k: Slot(1 + floats.index(k)) if k in floats else Literal(None))


def _respell(op: Op) -> None:
    """Writes a quotient, a double and a guarded product each as one operation."""
    if op.is_adjoint and op.maps("multiply") and op.args[1].made_by("divide"):
        if (reciprocal := op.args[1].operands)[0].const == 1:
            op.attr, op.args = "divide", [op.args[0], reciprocal[1]]
    if op.is_adjoint and op.maps("add") and op.args[0] is op.args[1] and not op.args[0].is_complex:
        op.attr, op.args = "multiply", [const(2, op.outs[0].dtype), op.args[0]]
    if op.is_adjoint and op.maps("where") and op.args[1].const == 0 and op.args[2].made_by("mulz"):
        condition, _, product = op.args
        if condition.made_by("bitwise_and") and condition.operands[1].made_by("isnan"):
            if condition.operands[1].operands == [product] and len(product.operands) == 2:
                op.attr, op.args = "mulz", [*product.operands, condition.operands[0]]
