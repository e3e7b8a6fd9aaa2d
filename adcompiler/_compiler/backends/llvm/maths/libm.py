"""Calls to the C library, one lane at a time."""

from adcompiler._compiler.backends.llvm.builder import Reg
from adcompiler._compiler.backends.llvm.maths.primitives import Kernel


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
    like, f = arguments[0], arguments[0].function
    if like.bits == 32 and name in ("lgamma", "tgamma"):  # the float versions lose several bits
        return _call(name, like.to_width(64)).to_width(32)
    if name == "lgamma":  # the plain version writes the sign to a global
        name, arguments = "lgamma_r", (like, f.alloca("i32"))
    name += "f" if like.bits == 32 else ""
    callee = f.module.declare(name, like.element, (x.type for x in arguments))
    # Without nobuiltin, LLVM rewrites some calls into others that round differently.
    return f.call_address(like.element, callee, *arguments, traits="nobuiltin")
