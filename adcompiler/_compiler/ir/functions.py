"""The element-wise functions of the IR, and how each is computed on constants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
OVERFLOWS = frozenset({"add_overflows", "subtract_overflows", "multiply_overflows"})
PREDICATES = frozenset({*COMPARISONS, *OVERFLOWS, "isnan", "isinf", "isfinite", "signbit"})
# One or two instructions each.
CHEAP = PREDICATES | frozenset(
    "add subtract multiply mulz negative square absolute maximum minimum fmax fmin sign copysign "
    "floor ceil trunc rint where cast copy broadcast stop_gradient "
    "real imag complex conjugate "
    "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift".split()
)
DIVISIONS = frozenset({"divide", "sqrt", "norm_root", "floor_divide", "remainder"})
TRANSCENDENTAL = frozenset(
    "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh "
    "arccosh arctanh cbrt erf erfc gammaln gamma digamma trigamma sech2 expit power arctan2 hypot "
    "fmod".split()
)
FUNCTIONS = CHEAP | DIVISIONS | TRANSCENDENTAL
# Those that take complex numbers too. `real`, `imag` and `absolute` give reals.
OF_COMPLEX = frozenset(
    "real imag conjugate absolute equal not_equal isnan isinf isfinite where stop_gradient rint "
    "negative add subtract multiply mulz square divide power sqrt exp exp2 expm1 log log2 log10 "
    "log1p sin cos tan sinh cosh tanh sech2 arcsin arccos arctan arcsinh arccosh arctanh".split()
)


def evaluator(name: str) -> Callable[..., Any] | None:
    """NumPy's own function of that name, if it has one."""
    function = vars(np).get(name)
    return function if isinstance(function, np.ufunc) else None


def identity(reduction: str, dtype: np.dtype) -> Any:
    if reduction == "add" or dtype.kind == "b":
        return reduction == "minimum"
    if dtype.kind == "f":
        return math.inf if reduction == "minimum" else -math.inf
    return np.iinfo(dtype).max if reduction == "minimum" else np.iinfo(dtype).min
