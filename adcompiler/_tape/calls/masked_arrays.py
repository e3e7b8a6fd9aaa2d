"""Applies rules, which are written for plain arrays, to masked ones.

A masked array is a view of its data, so it is active as they are, and `numpy.ma` is differentiated
through its source. What is left is a call that has a rule and is given a masked array.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._library import registry
from adcompiler._library.helpers import with_value
from adcompiler._library.registry import Function, Rule
from adcompiler._tape.recording import recording
from adcompiler._tape.refusals import name_of, refuse

# These do to the data what they do to a plain array, and hand back the array's own class.
_ONLY_MOVE = registry.View, registry.Converts, registry.Rearranges, registry.Inert


def is_masked(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def data_of(value: Any) -> Any:
    return np.asarray(value) if is_masked(value) else value


def needs_masks(rule: Rule, values: Iterable[Any]) -> bool:
    return not isinstance(rule, _ONLY_MOVE) and any(map(is_masked, values))


def call_with_masks(
    rule: Rule,
    on_data: Callable[[Sequence[Any], dict[str, Any]], Any],
    transformed: Callable[[Any], Function],
    function: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    source = getattr(function, "__wrapped__", None)
    if type(function) is type(np.sum) and type(source) is FunctionType:
        return transformed(source)(*args, **kwargs)  # it says whether the mask counts
    data = list(map(data_of, args)), {name: data_of(x) for name, x in kwargs.items()}
    if rule.writes:
        return on_data(*data)
    with recording(()):
        plain = function(*args, **kwargs)
    with np.errstate(all="ignore"):
        found = on_data(*data)
    return transformed(_like)(plain, found, name_of(function))


def _like(plain: Any, found: Any, name: str) -> Any:
    """The plain call's result, with the derivatives of what the data alone give."""
    if isinstance(plain, tuple):
        return tuple([_like(part, found[k], name) for k, part in enumerate(plain)])
    if plain is np.ma.masked or not is_inexact(plain):
        return plain
    data = np.asarray(plain)
    agrees = _agreement(data, np.asarray(found), np.ma.getmaskarray(plain), name)
    # Outside a function's domain, a masked element holds a constant.
    result = with_value(data, np.where(agrees, found, 0))
    if is_masked(plain):
        return np.ma.MaskedArray(result, plain.mask, fill_value=plain._fill_value)
    return result if isinstance(plain, np.ndarray) else type(plain)(result)


def _agreement(plain: np.ndarray, found: np.ndarray, mask: np.ndarray, name: str) -> Any:
    if plain.shape == found.shape:
        rtol = 1000 * np.finfo(plain.dtype).eps
        agrees = np.isclose(plain, found, rtol, 0, equal_nan=True)
        if np.all(agrees | mask):
            return agrees
    raise refuse(
        f"cannot differentiate {name} of a masked array",
        "Pass it the array's compressed() or filled().",
    )
