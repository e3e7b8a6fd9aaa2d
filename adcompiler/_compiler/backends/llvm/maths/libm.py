"""Calls to the C library, one lane at a time."""

import math

from adcompiler import _platform
from adcompiler._compiler.backends.llvm.builder import Reg
from adcompiler._compiler.backends.llvm.maths.primitives import Kernel, copysign, where


def libm(name: str) -> Kernel:
    """The kernel that calls the C function whose double version is `name`."""

    def kernel(*arguments: Reg) -> Reg:
        like, f = arguments[0], arguments[0].function
        if like.lanes == 1:
            return _call(name, *arguments)
        # A loop, so that compile time does not grow with the number of lanes.
        with f.loop(0, like.lanes, carried=[like]) as (lane, result):
            scalars = (f.op(x.element, 1, f"extractelement {x}, {lane}") for x in arguments)
            insertion = f"insertelement {result.values[0]}, {_call(name, *scalars)}, {lane}"
            result.updated = [f.op(like.element, like.lanes, insertion)]
        return result.values[0]

    return kernel


def _call(name: str, *arguments: Reg) -> Reg:
    like = arguments[0]
    if like.bits == 32 and name in ("lgamma", "tgamma"):  # the float versions lose several bits
        return _call(name, like.to_width(64)).to_width(32)
    if name in ("lgamma", "tgamma") and not _platform.HAS_ACCURATE_GAMMA:
        return _reflected_gamma(name, like)
    return _call_as_it_is(name, *arguments)


def _reflected_gamma(name: str, x: Reg) -> Reg:
    """gamma(x) = -pi / (x sin(pi x) gamma(-x)), where the sine's argument is reduced exactly."""
    call, whole = _call_as_it_is, x.intrinsic("rint")
    reflects = (x < -20) & ~x.equals(whole)
    with x.function.when(reflects, call(name, x)) as result:
        sine, half = call("sin", (x - whole) * math.pi), whole * 0.5
        factor = -math.pi / (x * where(half.intrinsic("rint").equals(half), sine, -sine))
        value = call("log", abs(factor)) - call("lgamma", -x)
        if name == "tgamma":  # whose reflection overflows before it underflows itself
            tiny = copysign(call("exp", value), factor)
            value = where(x < -171, tiny, factor / call("tgamma", -x))
        result.updated = [value]
    return result.values[0]


def _call_as_it_is(name: str, *arguments: Reg) -> Reg:
    like, f = arguments[0], arguments[0].function
    if name == "lgamma":  # the plain version writes the sign to a global
        name, arguments = "lgamma_r", (like, f.alloca("i32"))
    name += "f" if like.bits == 32 else ""
    callee = f.module.declare(name, like.element, (x.type for x in arguments))
    # Without nobuiltin, LLVM rewrites some calls into others that round differently.
    return f.call_address(like.element, callee, *arguments, traits="nobuiltin")
