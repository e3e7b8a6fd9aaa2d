"""The compiler's meaning of what the rules for solvers ask of an engine."""

from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._compiler.autodiff.measured_tangents import MeasuredTangent
from adcompiler._compiler.autodiff.switches import Switches, switches_in
from adcompiler._compiler.infer.calls import nested
from adcompiler._compiler.infer.calls.public_api import MARKED
from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.numeric import arithmetic, conversion, ufuncs
from adcompiler._compiler.infer.values import Abstract, Tup, literal, wrap
from adcompiler._compiler.ir.failures import TrapHit
from adcompiler._compiler.ir.nodes import F64, Kind, Value
from adcompiler._library import engine

handles(engine.natively)(MARKED["plain_call"])
handles(engine.recomputed)(MARKED["checkpointed_call"])


@handles(engine.unrecorded)
def _unrecorded(cx: Context, function: Abstract, /, *args: Abstract) -> Abstract:
    def stopped(x: Any) -> Abstract:
        return replace(x, value=cx.b.map("stop_gradient", x.value))  # type: ignore[no-any-return]

    return containers.map_floats(cx, cx.call(function, args, {}), stopped)


@handles(engine.derivative_order)
def _derivative_order(cx: Context) -> Abstract:
    return literal((not cx.decisions.is_plain) + cx.decisions.has_tangents + cx.inner_derivatives)


@handles(engine.gradient)
def _gradient(cx: Context, function: Abstract, x: Abstract) -> Abstract:
    return cx.call(MARKED["grad"](cx, function), [x], {})


@handles(engine.tangent)
def _tangent(cx: Context, function: Abstract, x: Any, dx: Abstract, seed: Any = None) -> Abstract:
    def run(stand_in: nested.StandIn) -> list[Value]:
        y = cx.call(function, [replace(x, value=stand_in(x.value))], {})
        return [conversion.numeric(cx, y).value]

    own = arithmetic.conformed(cx, conversion.numeric(cx, dx).value, x.value.shape)
    program, operands, wrt = nested.isolated(cx, "a solver's function", run, orders=0)
    (result,) = program.results
    outside = dict(zip(program.params, operands, strict=True))
    if not result.is_float or any(n.const is None and n not in outside for n in result.shape):
        cx.refuse("a solver's function does not give floats in a known shape")
    shape = [outside.get(length, length) for length in result.shape]
    probe = MeasuredTangent(program, wrt, containers.known(cx, seed, "a seed") if seed else 0)
    blanks = [Value(result.dtype, shape), Value(result.dtype, shape)]
    outs = cx.b.emit(Kind.NESTED, [*operands, cx.b.cast(own, x.value.dtype)], blanks, probe)
    return Tup(tuple(map(wrap, outs)))


def _of_time_and_state(
    cx: Context, function: Abstract, t: Any, y: Any, has_kinks: Abstract
) -> tuple[Switches, list[Value]]:
    def run(stand_in: nested.StandIn) -> list[Value]:
        given = [replace(x, value=stand_in(x.value)) for x in (t, y)]
        return [conversion.numeric(cx, cx.call(function, given, {})).value]

    program, operands, (time, state) = nested.isolated(cx, "a solver's function", run, orders=0)
    return Switches(program, time, state, containers.known(cx, has_kinks, "an option")), operands


@handles(engine.may_jump)
def _may_jump(cx: Context, *args: Any) -> Abstract:
    own = _of_time_and_state(cx, *args)[0]
    return literal(bool(switches_in(own.program, [own.time, own.state], own.has_kinks)))


@handles(engine.switches)
def _switches(cx: Context, *args: Any) -> Abstract:
    own, operands = _of_time_and_state(cx, *args)
    outs = cx.b.emit(Kind.NESTED, operands, [Value(F64) for _ in range(4)], own)
    return Tup(tuple(map(wrap, outs)))


@handles(engine.seldom)
def _seldom(cx: Context, condition: Abstract, reason: Abstract) -> Abstract:
    spot = containers.known(cx, reason, "a reason")
    if spot in cx.decisions.lessons.taken or not cx.decisions.traps:
        return condition
    cx.questions += 1
    cx.b.check(cx.b.negate(conversion.numeric(cx, condition).value), spot, TrapHit, (spot,))
    return literal(False)


@handles(engine.c_power)
def _c_power(cx: Context, *args: Abstract) -> Abstract:
    operands = [conversion.numeric(cx, MARKED["stop_gradient"](cx, x)) for x in args]
    return ufuncs.through_inner_loop(cx, np.float_power, operands)
