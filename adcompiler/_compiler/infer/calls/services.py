"""The compiler's meaning of what rules ask of an engine."""

from adcompiler._compiler.infer.calls import callbacks, routines  # noqa: F401
from adcompiler._compiler.infer.calls.public_api import MARKED
from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, Dead
from adcompiler._compiler.infer.language import containers, elements
from adcompiler._compiler.infer.numeric import arithmetic, arrays, conversion, integers
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Fields,
    Lazy,
    Mixed,
    Num,
    Ragged,
    Ref,
    Static,
    Stream,
    describe,
    has_typed_methods,
    is_long_list,
    literal,
    wrap,
)
from adcompiler._compiler.ir.templates import Name
from adcompiler._containers import is_sparse
from adcompiler._doubts import doubt
from adcompiler._library import engine, shortcuts

handles(engine.stop_gradient)(MARKED["stop_gradient"])


@handles(engine.constant)
def _constant(cx: Context, a: Abstract) -> Abstract:
    value = conversion.array(cx, a)
    value = cx.b.map("stop_gradient", value) if value.is_float else cx.b.copy(value)
    return Arr(value) if value.shape else Num(value, zero_d=True)


@handles(engine.decline)
def _decline(cx: Context, reason: Abstract) -> Abstract:
    cx.refuse(containers.known(cx, reason, "a reason"), is_cheap=True)


@handles(engine.computed)
def _computed(cx: Context, function: Static, /, *args: Abstract) -> Abstract:
    constants = [containers.known(cx, x, "an option") for x in args]
    try:
        return containers.adopt(cx, function.obj(*constants))
    except (TypeError, ValueError) as error:
        raise Dead(f"{type(error).__name__} is raised") from None


@handles(engine.new_instance)
def _new_instance(cx: Context, cls: Static) -> Abstract:
    instance = Ref(Static(cls.obj), cx.b.block, cx.site)
    cx.state[instance] = Fields.of({})
    return instance


@handles(engine.keep)
def _keep(cx: Context, make: Static, /, *args: Abstract) -> Abstract:
    keeper = Name("draws").attribute("keep")
    return callbacks.call_back(cx, describe(make), keeper, [make, *args], {}, literal(0))


handles(is_sparse)(lambda cx, x: literal(has_typed_methods(x)))


@handles(engine.same_length)
def _same_length(cx: Context, first: Abstract, second: Abstract) -> Abstract:
    arithmetic.require_equal(cx, containers.integer(cx, first), containers.integer(cx, second))
    return NONE


@handles(engine.is_modest)
def _is_modest(cx: Context, length: Abstract, most: Abstract | None = None) -> Abstract:
    value = containers.integer(cx, length)
    limit = containers.known(cx, most, "a limit") if most else engine.LARGEST_MODEST_ORDER
    if value.const is not None:
        return literal(engine.is_modest(value.const, limit))
    return literal(cx.inputs.assume_within(value, 1, limit))


@handles(engine.is_known)
def _is_known(cx: Context, number: Abstract) -> Abstract:
    return literal(isinstance(number, Num) and number.value.const is not None)


@handles(engine.is_uniform)
def _is_uniform(cx: Context, items: Abstract) -> Abstract:
    return literal(isinstance(items, Arr) or (is_long_list(items) and not _holds_ragged(cx, items)))


def _holds_ragged(cx: Context, items: Abstract) -> bool:
    return isinstance(elements.element_of(cx, items), Ragged)


handles(engine.is_iterator)(lambda cx, items: literal(isinstance(items, Lazy | Stream)))
handles(engine.is_ragged)(lambda cx, items: literal(_holds_ragged(cx, items)))


@handles(engine.is_active)
def _is_active(cx: Context, value: Abstract) -> Abstract:
    if conversion.numeric(cx, value).value.const is None:
        cx.refuse("a library's rule must know which values need a gradient")
    return literal(False)


@handles(shortcuts.is_differentiated)
def _is_differentiated(cx: Context, option: Abstract) -> Abstract:
    return literal(isinstance(option, Num) and option.value.is_float and option.value.const is None)


@handles(engine.is_less)
def _is_less(cx: Context, first: Abstract, second: Abstract) -> Abstract:
    small, large = containers.integer(cx, first), containers.integer(cx, second)
    holds = integers.compare(cx.b, "less", small, large)
    if holds.const is not None:
        return literal(bool(holds.const))
    is_less = cx.inputs.assume_within(cx.b.subtract(large, small), 1, 2**62)
    cx.check(holds if is_less else cx.b.negate(holds), "a length is less than another")
    return literal(is_less)


@handles(engine.reshaped)
def _reshaped(cx: Context, a: Abstract, shape: Abstract) -> Abstract:
    value = conversion.array(cx, a)
    dims = [containers.integer(cx, length) for length in containers.members(cx, shape)]
    arithmetic.require_equal(cx, *(conversion.size_of(cx, own) for own in (value.shape, dims)))
    return wrap(cx.b.reshape(value, dims)) if dims else Num(arrays.only_element(cx, value))


@handles(engine.shorter)
def _shorter(cx: Context, first: Abstract, second: Abstract) -> Abstract:
    if cx.agree(containers.integer(cx, first), containers.integer(cx, second)):
        return first
    return first if containers.known(cx, _is_less(cx, first, second), "an order") else second


@handles(engine.is_same)
def _is_same(cx: Context, first: Abstract, second: Abstract) -> Abstract:
    return literal(containers.integer(cx, first) is containers.integer(cx, second))


@handles(doubt)
def _doubt(cx: Context, *message: Abstract) -> Abstract:
    raise Dead("a derivative is in doubt")  # the tape then gives the warning


@handles(engine.unavailable)
def _unavailable(cx: Context) -> Abstract:
    return Mixed("this part of a library's object has no native form")
