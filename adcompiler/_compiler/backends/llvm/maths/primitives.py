"""What the elementary functions are written with. One text serves any width and lane count."""

from collections.abc import Callable, Sequence

from adcompiler._compiler.backends.llvm.builder import Function, Operand, Reg, symbol

INLINE = "alwaysinline"
SHARED = "noinline"
COLD = "cold noinline"

Kernel = Callable[..., Reg]


def fma(a: Reg, b: Operand, c: Operand) -> Reg:
    """`a*b + c`, rounded once. `llvm.fmuladd` would let scalars and vectors differ."""
    return a.intrinsic("fma", b, c)


def where(mask: Reg, chosen: Operand, other: Reg) -> Reg:
    return mask.function.select(mask, other.like(chosen), other)


def copysign(magnitude: Reg, sign: Reg) -> Reg:
    return magnitude.intrinsic("copysign", sign)


def sqrt(x: Reg) -> Reg:
    return x.intrinsic("sqrt")


def polynomial(x: Reg, coefficients: Sequence[Operand]) -> Reg:
    """Lowest power first. Estrin's scheme, whose latency is logarithmic in the degree."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while True:
        pairs = [fma(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        if len(terms) == 1:
            return terms[0]
        x = x * x


def call_kernel(
    f: Function, name: str, kernel: Kernel, placement: str, *arguments: Reg, traits: str = ""
) -> Reg:
    """Calls `kernel` as a pure function of its own, which is defined on its first use."""
    like = arguments[0]
    name = f"maths.{name}.{like.suffix}"
    if name not in f.module.definitions:
        inner = Function(f.module, [like.type] * len(arguments))
        inner.ret(kernel(*(Reg(like.element, like.lanes, x.name, inner) for x in inner.arguments)))
        inner.define(name, f"internal {like.type}", f"{placement} willreturn memory(none)")
    return f.call_address(like.element, symbol(name), *arguments, lanes=like.lanes, traits=traits)


def patched(fast: Reg, valid: Reg, name: str, general: Kernel, *arguments: Reg) -> Reg:
    """`fast` in the `valid` lanes, and `general(*arguments)`, out of line, in the rare others."""
    f, all_valid = fast.function, valid
    if valid.lanes > 1:
        all_valid = f.call("i1", f"llvm.vector.reduce.and.{valid.suffix}", valid)
    with f.when(~all_valid, fast) as result:
        result.updated = [
            where(valid, fast, call_kernel(f, f"{name}.rare", general, COLD, *arguments))
        ]
    return result.values[0]


def shortcut(name: str, general: Kernel, fast: Kernel, valid: Kernel, x: Reg) -> Reg:
    """`general(x)`, given that `fast(x)` has the same bits where `valid(x)`.

    Vectors stay free of branches. A scalar takes a predicted branch instead, which keeps the
    special cases off its dependency chain.
    """
    if x.lanes > 1:
        return general(x)
    return patched(fast(x), valid(x), name, general, x)
