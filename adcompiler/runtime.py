"""What a dumped module imports. Later releases keep these names, so that it goes on working."""

from typing import Any

from adcompiler._api.fallbacks import draws_from, falls_back_on, pullback
from adcompiler._api.higher import jvp
from adcompiler._compiler.backends.python import runtime as _backend
from adcompiler._compiler.backends.python.runtime import (
    CheckFailed,
    Stack,
    checked,
    matmulz,
    mulz,
    require,
)
from adcompiler._jit import callbacks as _callbacks
from adcompiler._jit.dump.python_lines import Python, Shared
from adcompiler._jit.dump.references import named
from adcompiler._source.fragments import MISSING

__all__ = [
    "MISSING",
    "CheckFailed",
    "Python",
    "Shared",
    "Stack",
    "checked",
    "draws_from",
    "falls_back_on",
    "jvp",
    "matmulz",
    "mulz",
    "named",
    "pullback",
    "require",
]


def __getattr__(name: str) -> Any:
    """The types of scalars, such as `f64`, and the helpers that few modules need."""
    if not name.startswith("_"):
        if name in _callbacks.NAMESPACE:
            return _callbacks.NAMESPACE[name]
        if hasattr(_backend, name):
            return getattr(_backend, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
