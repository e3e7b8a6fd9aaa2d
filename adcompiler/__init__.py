"""Compiles the gradient of ordinary Python and NumPy code."""

import importlib
from typing import TYPE_CHECKING, Any

from adcompiler import _library  # noqa: F401  (it registers rules)
from adcompiler._api.checkpoints import checkpoint, checkpointed_range
from adcompiler._api.compiled import jit
from adcompiler._api.extending import definition, forward_rule, rule
from adcompiler._api.flattening import flatten, tree_map
from adcompiler._api.gradients import (
    differentiable,
    elementwise_grad,
    grad,
    pullback,
    value_and_grad,
)
from adcompiler._api.higher import hessian, hvp, jacobian, jvp, value_and_jacobian
from adcompiler._api.linear import linearize
from adcompiler._api.mapping import vmap
from adcompiler._api.sparse import sparse_hessian, sparse_jacobian
from adcompiler._compiler.backends.llvm.threads import get_num_threads, set_num_threads
from adcompiler._errors import (
    ADError,
    GradientWarning,
    PerformanceWarning,
    SourceError,
    UnsupportedError,
)
from adcompiler._library.solvers.implicit import implicit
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
    "elementwise_grad",
    "flatten",
    "forward_rule",
    "get_num_threads",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "jacobian",
    "jit",
    "jvp",
    "linearize",
    "pullback",
    "rule",
    "set_num_threads",
    "sparse_hessian",
    "sparse_jacobian",
    "stop_gradient",
    "tree_map",
    "value_and_grad",
    "value_and_jacobian",
    "vmap",
]

if TYPE_CHECKING:
    from adcompiler import interop as interop
    from adcompiler import nn as nn
    from adcompiler import testing as testing
else:

    def __getattr__(name: str) -> Any:
        if name in ("interop", "nn", "testing"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
