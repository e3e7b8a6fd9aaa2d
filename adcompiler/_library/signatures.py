"""The parameters of library functions, as both engines need them to read a call."""

import contextlib
import functools
import inspect
import sys
from typing import Any, NamedTuple

import numpy as np

from adcompiler._library.registry import Function

_UFUNC_METHODS = {
    "reduce": ("array", "axis", "dtype", "out", "keepdims", "initial", "where"),
    "accumulate": ("array", "axis", "dtype", "out"),
    "reduceat": ("array", "indices", "axis", "dtype", "out"),
}
signature_of = functools.lru_cache(1024)(inspect.signature)


class Parameters(NamedTuple):
    positional: tuple[str, ...]
    keywords: frozenset[str] | None  # None where any is taken
    takes_more: bool


@functools.cache
def parameters(function: Function, skip: int = 0) -> Parameters:
    found = list(inspect.signature(function).parameters.values())[skip:]
    kinds = {parameter.kind for parameter in found}
    return Parameters(
        tuple(p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD),
        None if inspect.Parameter.VAR_KEYWORD in kinds else frozenset(p.name for p in found),
        inspect.Parameter.VAR_POSITIONAL in kinds,
    )


@functools.lru_cache(4096)
def accepts(function: Function, count: int, keywords: tuple[str, ...]) -> bool:
    """Whether it can be called with this many positional arguments, and these keywords."""
    try:
        signature_of(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


@functools.lru_cache(1024)
def _parameters_if_known(function: Function) -> Parameters | None:
    """To find that a built-in function has no signature takes as long as to read one."""
    try:
        return parameters(function)
    except ValueError:
        return None


def positional_names(target: Any) -> tuple[str, ...]:
    name = getattr(target, "__name__", "")
    if isinstance(getattr(target, "__self__", None), np.ufunc):
        return _UFUNC_METHODS.get(name, ())
    if getattr(target, "__objclass__", None) is np.ufunc:
        return ("self", *_UFUNC_METHODS.get(name, ()))
    # Before NumPy 2.4 methods have no signature, but they follow the function of the same name.
    is_method = getattr(target, "__objclass__", None) is np.ndarray
    for candidate in (target, *([getattr(np, name, None)] if is_method else [])):
        with contextlib.suppress(TypeError):
            if found := _parameters_if_known(candidate):
                return found.positional
    return ("a", "b", "out") if name == "dot" else ()


def out_position(target: Any) -> int | None:
    if isinstance(target, np.ufunc):
        return target.nin
    if target is np.ndarray.choose:  # every positional argument is a choice
        return sys.maxsize
    names = positional_names(target)
    return names.index("out") if "out" in names else None
