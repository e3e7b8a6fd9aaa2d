"""What a dumped module imports. Later releases keep these names, so that it goes on working."""

from typing import Any

from adcompiler._api.tiers import Tiers as _Tiers
from adcompiler._compiler.backends.python import runtime as _backend
from adcompiler._compiler.backends.python.runtime import (
    CheckFailed,
    Stack,
    checked,
    matmulz,
    mulz,
    require,
)
from adcompiler._compiler.infer.boundary.interface import Request as _Request
from adcompiler._doubts import Reporting as _Reporting
from adcompiler._jit import callbacks as _callbacks
from adcompiler._jit.dump.python_lines import Python, Shared
from adcompiler._source.fragments import MISSING

__all__ = [
    "MISSING",
    "CheckFailed",
    "Python",
    "Shared",
    "Stack",
    "checked",
    "matmulz",
    "mulz",
    "pullback",
    "require",
]


def pullback(
    function: Any,
    /,
    *args: Any,
    argnums: tuple[int | str, ...] | None = None,
    has_aux: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Call a function on the tape, and return its value and `back`.

    `back(dy)` gives a cotangent for each of `argnums`, which are all the positional arguments
    unless they are given.

    Examples:
        >>> from adcompiler.runtime import pullback
        >>> y, back = pullback(np.polyval, np.array([1.0, 0.0, 0.0]), 3.0, argnums=(1,))
        >>> float(y), back(1.0)
        (9.0, (6.0,))
    """
    active = range(len(args)) if argnums is None else argnums
    with _Reporting(function):
        request = _Request(function, args, kwargs, list(active))
        value, pull = _Tiers("auto").on_tape(request, 1, outlives_writes=True)

    def back(dy: Any) -> tuple[Any, ...]:
        with _Reporting(function):
            return tuple(pull((dy, None) if has_aux else dy))

    return value, back


def __getattr__(name: str) -> Any:
    """The types of scalars, such as `f64`, and the helpers that few modules need."""
    if not name.startswith("_"):
        if name in _callbacks.NAMESPACE:
            return _callbacks.NAMESPACE[name]
        if hasattr(_backend, name):
            return getattr(_backend, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
