"""Types a part of the function, such as a user's rule, as a program of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adcompiler._compiler.autodiff.nested import InnerRule
from adcompiler._compiler.infer.context import Context, Kwargs
from adcompiler._compiler.infer.language.containers import is_float
from adcompiler._compiler.infer.values import Abstract, Arr, Column, Num, Record, Ref, Tup, is_none
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import WRITES, Block, Kind, Value, all_reads
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.buffers import separate_buffers
from adcompiler._compiler.passes.dead_code import drop_dead

StandIn = Callable[[Value], Value]


def isolated(
    cx: Context, subject: str, run: Callable[[StandIn], list[Value]], orders: int = 1
) -> tuple[Block, list[Value], list[int]]:
    """A pure program, the arguments for it, and where the stand-ins are among its parameters."""
    b, before, originals = cx.b, cx.state, dict[Value, Value]()

    def stand_in(value: Value) -> Value:
        originals[own := block.own(Value(value.dtype, value.shape, value.name))] = value
        own.dense = value.dense
        return own

    cx.state = dict(before)
    cx.isolated += 1
    cx.inner_derivatives += orders
    try:
        with b.inside(b.child()) as block:
            block.results = run(stand_in)
    finally:
        after, cx.state = cx.state, before
        cx.isolated -= 1
        cx.inner_derivatives -= orders
    owners = (
        key[0] if type(key) is tuple else key
        for key, x in after.items()
        if x is not before.get(key)
    )
    has_effects = any(owner.born is None or owner.born.depth < block.depth for owner in owners)
    reads = [*block.results, *(value for op in block.ops for value in all_reads(op))]
    reads += [dim for value in (*originals, *reads) for dim in value.shape]
    outer = [v for v in dict.fromkeys(reads) if v.const is None and linear.depth(v) < block.depth]
    for op in block.walk():
        has_effects |= op.kind is Kind.CALL and op.has_effect
        has_effects |= op.kind in WRITES and op.args[0].root in (
            *outer,
            *originals,
            *(v.root for v in outer),
        )
    if has_effects or any(value.root.kind is Kind.GROWABLE for value in outer):
        cx.refuse(f"{subject} has effects, or reads a list of unknown length")
    params = sorted([*originals, *outer], key=lambda value: bool(value.shape))
    program = Rewriter(Builder(pure=False)).program(replace(block, params=params))
    drop_dead(program, keep_writes=True)
    program = separate_buffers(program)
    drop_dead(program)
    return program, [originals.get(p, p) for p in params], list(map(params.index, originals))


def call_with_rule(
    cx: Context, name: str, rule: Abstract, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    args = [cx.force(arg) for arg in args]
    if any(isinstance(arg, Tup | Ref | Record | Column) for arg in args):
        cx.refuse(f"{name} has a rule of its own and takes a container")

    def answer(given: Sequence[Abstract]) -> tuple[Any, Abstract]:
        cx.rules += 1
        try:
            pair = cx.force(cx.call(rule, given, kwargs))
        finally:
            cx.rules -= 1
        if (
            not isinstance(pair, Tup)
            or len(pair.items) != 2
            or not is_float(y := cx.force(pair.items[0]))
        ):
            cx.refuse(f"the rule for {name} does not give one float or one array of floats")
        return y, pair.items[1]

    def pull_back(seed: Abstract, given: Sequence[Abstract]) -> Abstract:
        back = answer(given)[1]
        cx.rules += 1
        try:
            return cx.call(back, [seed], {})
        finally:
            cx.rules -= 1

    return attached(cx, name, answer(args)[0], args, pull_back)


def attached(cx: Context, name: str, y: Any, args: Sequence[Any], pull_back: Any) -> Abstract:
    """`y`, with `pull_back(cotangent, args)` as its only link to the arguments."""

    def backward(stand_in: StandIn) -> list[Value]:
        seed = replace(y, value=stand_in(y.value))
        given = [replace(x, value=stand_in(x.value)) if is_float(x) else x for x in args]
        found = cx.force(pull_back(seed, given))
        parts = found.items if isinstance(found, Tup) else [found]
        if len(parts) != len(args):
            cx.refuse(f"the rule for {name} does not give one cotangent per argument")
        pairs = zip(parts, given, strict=True)
        return [_cotangent(cx, name, cx.force(part), x.value) for part, x in pairs if is_float(x)]

    back, operands, (seed, *inputs) = isolated(cx, f"the rule for {name}", backward)
    value = operands[seed] = cx.b.map("stop_gradient", y.value)
    captured = [k for k in range(len(operands)) if k != seed and k not in inputs]
    inner = InnerRule(name, back, seed, inputs, captured)
    return replace(
        y, value=cx.b.make(Kind.NESTED, [*operands, value], value.dtype, value.shape, inner)
    )  # type: ignore[no-any-return]


def _cotangent(cx: Context, name: str, part: Abstract, like: Value) -> Value:
    if is_none(part):
        return cx.b.zeros(like)
    if not isinstance(part, Num | Arr) or len(part.value.shape) != len(like.shape):
        cx.refuse(f"the rule for {name} gives a cotangent of another shape")
    if not all(map(cx.agree, part.value.shape, like.shape)):
        cx.refuse(f"the rule for {name} may give a cotangent of another shape")
    return cx.b.cast(part.value, like.dtype)
