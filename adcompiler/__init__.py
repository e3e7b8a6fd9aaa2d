"""Compiles the gradient of ordinary Python and NumPy code."""

import importlib
from typing import Any

from adcompiler import _library  # noqa: F401  (it registers rules)
from adcompiler._api.checkpoints import checkpoint, checkpointed_range
from adcompiler._api.extending import definition, forward_rule, rule
from adcompiler._api.flattening import flatten
from adcompiler._api.gradients import differentiable, grad, pullback, value_and_grad
from adcompiler._api.higher import hessian, hvp, jacobian, jvp
from adcompiler._compiler.backends.llvm.threads import get_num_threads, set_num_threads
from adcompiler._errors import (
    ADError,
    GradientWarning,
    PerformanceWarning,
    SourceError,
    UnsupportedError,
)
from adcompiler._tape import stop_gradient

__version__ = "0.1.0"
__all__ = [
    "ADError",
    "GradientWarning",
    "PerformanceWarning",
    "SourceError",
    "UnsupportedError",
    "checkpoint",
    "checkpointed_range",
    "definition",
    "differentiable",
    "flatten",
    "forward_rule",
    "get_num_threads",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "pullback",
    "rule",
    "set_num_threads",
    "stop_gradient",
    "value_and_grad",
]


def __getattr__(name: str) -> Any:
    if name in ("nn", "testing"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
