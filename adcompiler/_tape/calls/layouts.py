"""Gives a definition's result the memory order of the function that it stands for.

The order shows, since it decides whether `ravel` and `reshape` give a view or a copy. It follows
from the arguments' layouts and options, so the function itself is asked once for each of those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_MOST_KINDS = 1024
_OPTIONS = int, str, type, np.integer, np.dtype, type(None), type(...)
Order = tuple[int, ...]  # the axes, from the slowest in memory to the fastest


class _NotJustArrays(Exception):
    """An argument may have effects when it is used, as a callback or a generator does."""


def _kind(x: Any) -> Any:
    if type(x) is np.ndarray:
        return x.shape, x.strides
    if type(x) in (list, tuple):
        return tuple(map(_kind, x))
    if isinstance(x, _OPTIONS):
        return x
    if isinstance(x, float | complex | np.generic):
        return float
    raise _NotJustArrays


def _has_order(x: Any) -> bool:
    return type(x) is np.ndarray and x.ndim - x.shape.count(1) > 1


def _order(x: Any, arguments: Sequence[np.ndarray]) -> Order | None:
    """None for a view of an argument, and for an array with gaps."""
    if not _has_order(x) or any(np.may_share_memory(x, argument) for argument in arguments):
        return None
    order = tuple(sorted(range(x.ndim), key=lambda axis: -x.strides[axis]))
    return order if x.transpose(order).flags.c_contiguous else None


def _in_order(x: np.ndarray, order: Order, back: Order) -> np.ndarray:
    return np.transpose(np.transpose(x, order).copy(), back)


class Layouts:
    """Those of one function, which must be safe to call again."""

    def __init__(self, function: Callable[..., Any], transformed: Callable[[Any], Any]) -> None:
        self.function, self.transformed = function, transformed
        self.orders: dict[Any, list[Order | None]] = {}

    def applied(self, result: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        parts = result if type(result) in (list, tuple) else [result]
        if not any(map(_has_order, parts)):
            return result
        try:
            key = _kind([*args, *kwargs.items()])
        except _NotJustArrays:
            return result
        if (orders := self.orders.get(key)) is None:
            if len(self.orders) >= _MOST_KINDS:
                self.orders.clear()
            orders = self.orders[key] = self._asked(args, kwargs, parts is result)
        arranged = list(map(self._arranged, parts, orders))
        return type(result)(arranged) if parts is result else arranged[0]

    def _asked(self, args: Sequence[Any], kwargs: dict[str, Any], is_many: bool) -> list[Any]:
        with np.errstate(all="ignore"):
            own = self.function(*args, **kwargs)
        arrays = [x for x in (*args, *kwargs.values()) if type(x) is np.ndarray]
        return [_order(x, arrays) for x in (own if is_many else [own])]

    def _arranged(self, x: Any, order: Order | None) -> Any:
        if order is None or x.transpose(order).flags.c_contiguous:
            return x
        return self.transformed(_in_order)(x, order, tuple(map(order.index, range(x.ndim))))
