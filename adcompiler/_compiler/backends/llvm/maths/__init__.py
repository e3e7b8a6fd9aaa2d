"""Elementary functions as LLVM text, with the same bits in scalars and in vectors of any length."""

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.builder import Function, Reg
from adcompiler._compiler.backends.llvm.maths import (
    exponential,
    logarithm,
    power,
    special,
    trigonometric,
)
from adcompiler._compiler.backends.llvm.maths.libm import libm
from adcompiler._compiler.backends.llvm.maths.primitives import INLINE, SHARED, Kernel, call_kernel

# name: our kernel, and the C function that serves where there is no kernel or no hardware FMA
_FUNCTIONS: dict[str, tuple[Kernel | None, str | None]] = {
    "exp": (exponential.exp, "exp"),
    "exp2": (exponential.exp2, "exp2"),
    "expm1": (exponential.expm1, "expm1"),
    "sinh": (exponential.sinh, "sinh"),
    "cosh": (exponential.cosh, "cosh"),
    "tanh": (exponential.tanh, "tanh"),
    "sech2": (exponential.sech2, None),
    "expit": (exponential.expit, None),
    "log": (logarithm.log, "log"),
    "log2": (logarithm.log2, "log2"),
    "log10": (logarithm.log10, "log10"),
    "log1p": (logarithm.log1p, "log1p"),
    "arcsinh": (logarithm.arcsinh, "asinh"),
    "arccosh": (logarithm.arccosh, "acosh"),
    "arctanh": (logarithm.arctanh, "atanh"),
    "sin": (trigonometric.sin, "sin"),
    "cos": (trigonometric.cos, "cos"),
    "tan": (trigonometric.tan, "tan"),
    "arcsin": (trigonometric.arcsin, "asin"),
    "arccos": (trigonometric.arccos, "acos"),
    "arctan": (trigonometric.arctan, "atan"),
    "arctan2": (trigonometric.arctan2, "atan2"),
    "hypot": (trigonometric.hypot, "hypot"),
    "power": (power.power, "pow"),
    "cbrt": (None, "cbrt"),
    "erf": (special.erf, "erf"),
    "erfc": (None, "erfc"),
    "gamma": (None, "tgamma"),
    "gammaln": (None, "lgamma"),
    "digamma": (special.digamma, None),
    "trigamma": (special.trigamma, None),
}
_TOO_LONG_TO_INLINE = frozenset({"digamma", "trigamma"})

NAMES = frozenset(_FUNCTIONS)


def call(f: Function, name: str, *arguments: Reg) -> Reg:
    """One of `NAMES`, of floats that have one type. It is added to the module on its first use."""
    kernel, c_name = _FUNCTIONS[name]
    placement = SHARED if name in _TOO_LONG_TO_INLINE else INLINE
    if c_name is not None and (kernel is None or not _has_fma()):
        kernel, placement = libm(c_name), SHARED
    assert kernel is not None
    traits = "" if f.inlines_maths else "noinline"
    return call_kernel(f, name, kernel, placement, *arguments, traits=traits)


def _has_fma() -> bool:
    return _platform.IS_ARM or "+fma" in machine.host_features().split(",")
