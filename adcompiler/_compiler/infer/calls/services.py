"""The compiler's meaning of what rules ask of an engine."""

from adcompiler._compiler.infer.calls import nested
from adcompiler._compiler.infer.calls.public_api import MARKED
from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, Dead
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.numeric import arithmetic, conversion
from adcompiler._compiler.infer.values import NONE, Abstract, Arr, Num, literal
from adcompiler._doubts import doubt
from adcompiler._library import engine

handles(engine.stop_gradient)(MARKED["stop_gradient"])


@handles(engine.constant)
def _constant(cx: Context, a: Abstract) -> Abstract:
    value = conversion.array(cx, a)
    value = cx.b.map("stop_gradient", value) if value.is_float else cx.b.copy(value)
    return Arr(value) if value.shape else Num(value, zero_d=True)


@handles(engine.same_length)
def _same_length(cx: Context, first: Abstract, second: Abstract) -> Abstract:
    arithmetic.require_equal(cx, containers.integer(cx, first), containers.integer(cx, second))
    return NONE


@handles(engine.is_modest)
def _is_modest(cx: Context, length: Abstract) -> Abstract:
    value = containers.integer(cx, length)
    if value.const is not None:
        return literal(engine.is_modest(value.const))
    return literal(cx.inputs.assume_within(value, 1, engine.LARGEST_MODEST_ORDER))


@handles(engine.with_pullback)
def _with_pullback(cx: Context, y: Abstract, back: Abstract, *inputs: Abstract) -> Abstract:
    if cx.decisions.has_tangents:
        cx.refuse("a large matrix is factorised natively in reverse mode alone")
    return nested.attached(cx, "a large matrix", y, inputs, lambda g, _: cx.call(back, [g], {}))


@handles(doubt)
def _doubt(cx: Context, *message: Abstract) -> Abstract:
    raise Dead("a derivative is in doubt")  # the tape then gives the warning
