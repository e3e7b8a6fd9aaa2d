"""Bottleneck's reductions, which are quicker forms of NumPy's."""

from typing import Any

import bottleneck
import numpy as np

from adcompiler._library.registry import composite, inert


def _as_returned(result: Any) -> Any:
    """Over all axes, it gives one of Python's numbers."""
    return result.item() if np.ndim(result) == 0 else result


def _like(function: Any) -> Any:
    return lambda a, axis=None: _as_returned(function(np.asarray(a), axis))


def _with_ddof(function: Any) -> Any:
    return lambda a, axis=None, ddof=0: _as_returned(function(np.asarray(a), axis, ddof=ddof))


for _name in "nansum nanmean nanmin nanmax nanmedian median".split():
    composite(getattr(bottleneck, _name))(_like(getattr(np, _name)))
for _name in "nanstd", "nanvar":
    composite(getattr(bottleneck, _name))(_with_ddof(getattr(np, _name)))
composite(bottleneck.ss)(_like(lambda a, axis: np.sum(a * a, axis)))
for _name in "nanargmin", "nanargmax":
    inert(getattr(bottleneck, _name), typed=_like(getattr(np, _name)))
inert(bottleneck.anynan, typed=_like(lambda a, axis: np.any(np.isnan(a), axis)))
inert(bottleneck.allnan, typed=_like(lambda a, axis: np.all(np.isnan(a), axis)))
