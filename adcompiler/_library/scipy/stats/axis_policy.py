"""Typed forms of the statistics that SciPy's decorator gives `axis`, `nan_policy` and `keepdims`.

A sample that is too small, or is not finite, is left to the tape. Any other goes straight to the
source of the decorated function.
"""

from typing import Any

import numpy as np
from scipy import stats
from scipy.stats import _morestats

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.axes import flat, inexact, reduced_shape
from adcompiler._library.registry import Function, declare, lookup
from adcompiler._library.scipy.stats import descriptive  # noqa: F401  (its forms come first)


def _samples(given: list[Any], axis: Any, are_paired: bool) -> list[Any]:
    """With the observations along the last axis."""
    arrays = [inexact(x) for x in given]
    if any([x.dtype != np.float64 or x.ndim != arrays[0].ndim or x.ndim == 0 for x in arrays]):
        raise NotImplementedError
    arrays = [flat(x) if axis is None else np.moveaxis(x, axis, -1) for x in arrays]
    for x in arrays:
        for k in range(x.ndim if are_paired else x.ndim - 1):
            same_length(x.shape[k], arrays[0].shape[k])
        if x.size == 0 or not np.isfinite(np.sum(x)):
            raise ValueError
    return arrays


def _undecorated(settings: dict[str, Any]) -> Function:
    """`settings` are the variables that the decorator's wrapper encloses."""
    function, count = settings["hypotest_fun_in"], settings["n_samples"]
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    optional, usual_axis = tuple(settings["kwd_samples"]), settings["default_axis"]
    is_too_small, are_paired = settings["is_too_small"], settings["paired"]

    def form(
        *args: Any, nan_policy: str = "propagate", keepdims: bool = False, **named: Any
    ) -> Any:
        is_repeated = any([name in named for name in names[: len(args)]])
        if len(args) > len(names) or is_repeated:
            raise NotImplementedError
        given = {**dict(zip(names, args, strict=False)), **named}
        if given.get("nan_policy", nan_policy) not in ("propagate", "omit", "raise"):
            raise ValueError
        axis = given.get("axis", usual_axis)
        keys = [*names[:count], *[name for name in optional if given.get(name) is not None]]
        samples = _samples([given[key] for key in keys], axis, are_paired)
        others = {key: x for key, x in given.items() if key not in keys and key != "axis"}
        if is_too_small(samples, others):
            raise ValueError
        found = function(**dict(zip(keys, samples, strict=True)), **others, axis=-1)
        shape = reduced_shape(given[names[0]], axis, keepdims)
        return np.reshape(found, shape).copy() if shape else np.asarray(found)[()]

    return form


def _untyped() -> Any:
    """It fits no call. The wrapper's own source would take long to type, and then fail."""
    raise NotImplementedError


def _is_vectorised(settings: dict[str, Any]) -> bool:
    """It must also give one array: the results of tests are objects that cannot be typed."""
    code = getattr(settings.get("hypotest_fun_in"), "__code__", None)
    if code is None or type(settings.get("n_samples")) is not int or settings["n_outputs"] != 1:
        return False
    has_axis = "axis" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return has_axis and not settings["override"]["vectorization"]


for _function in (*vars(stats).values(), *vars(_morestats).values()):
    _code = getattr(_function, "__code__", None)
    if _code is stats.skew.__code__ and _code.co_freevars and lookup(_function) is None:
        _cells = [cell.cell_contents for cell in _function.__closure__]
        _settings = dict(zip(_code.co_freevars, _cells, strict=True))
        declare(_function, typed=_undecorated(_settings) if _is_vectorised(_settings) else _untyped)
