"""The derivatives of complex functions for which the table of real partials does not serve.

A cotangent is dL/dRe + 1j * dL/dIm, so in reverse a linear map becomes its conjugate transpose.
"""

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import Value, const

PARTS = frozenset({"real", "imag", "complex", "conjugate"})


def through_parts(b: Builder, name: str, position: int, weight: Value, in_reverse: bool) -> Value:
    """A tangent or cotangent passes through one of `PARTS`."""
    if name == "conjugate":
        return b.map(name, weight)
    is_imaginary = name == "imag" or (name, position) == ("complex", 1)
    if (name == "complex") == in_reverse:
        return b.map("imag" if is_imaginary else "real", weight)
    zero = const(0, weight.dtype)
    return b.map("complex", *((zero, weight) if is_imaginary else (weight, zero)))


def slope(b: Builder, name: str, z: Value) -> Value | None:
    """The parts of `1 - z` are worked out one by one, so that on a branch cut the sign of a zero
    picks the side from which the value was taken.
    """
    if name not in ("arcsin", "arccos", "arcsinh", "arccosh", "arctan", "tan"):
        return None
    x, y = b.map("real", z), b.map("imag", z)
    if name in ("arcsinh", "arctan", "tan"):  # each is its twin at 1j * z
        x, y = b.map("negative", y), x
    if name == "tan":
        return b.map("sech2", b.map("complex", x, y))
    one = const(1, x.dtype)
    above = b.map("complex", b.add(x, one), y)
    if name == "arccosh":
        below = b.map("complex", b.subtract(x, one), y)
    else:
        below = b.map("complex", b.subtract(one, x), b.map("negative", y))
    if name != "arctan":
        above, below = b.map("sqrt", above), b.map("sqrt", below)
    top = const(-1 if name == "arccos" else 1, z.dtype)
    return b.map("divide", b.map("divide", top, below), above)
