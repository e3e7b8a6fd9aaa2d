"""Typed forms of the helpers through which SciPy's Python source serves any library of arrays.

Typed code has only NumPy's. With these, much of that source can be typed as it is.
"""

from typing import Any

import numpy as np
from scipy._lib import _array_api, _util
from scipy._lib import array_api_extra as xpx
from scipy._lib.array_api_compat import numpy as namespace

from adcompiler._library.engine import StandIn
from adcompiler._library.helpers import typed_helper
from adcompiler._library.registry import Function

typed_helper(_array_api, "array_namespace")(lambda *arrays: namespace)
typed_helper(_array_api, "is_numpy")(lambda xp: True)
typed_helper(
    _array_api,
    "is_cupy is_torch is_jax is_dask is_marray is_array_api_strict is_lazy_array is_torch_array",
)(lambda x: False)
typed_helper(_array_api, "xp_size")(lambda x: np.size(x))
typed_helper(_array_api, "xp_device xp_result_device")(lambda *arrays: None)
typed_helper(_array_api, "xp_swapaxes")(
    lambda a, first, second, xp=None: np.swapaxes(a, first, second)
)
typed_helper(_array_api, "is_array_api_obj")(lambda x: isinstance(x, (np.ndarray, np.generic)))
typed_helper(xpx, "sinc")(lambda x, xp=None: np.sinc(x))
typed_helper(_array_api, "xp_default_dtype")(lambda xp: np.float64)


def _as_in_numpy(function: Function) -> Function:
    return lambda *args, device=None, **options: function(*args, **options)


_WRAPPED = """
    arange asarray astype clip count_nonzero cumulative_prod cumulative_sum empty empty_like eye
    finfo full full_like iinfo linspace matmul matrix_transpose nonzero ones ones_like permute_dims
    reshape std take_along_axis tensordot var zeros zeros_like
"""
for _name in _WRAPPED.split():
    if hasattr(np, _name) and getattr(namespace, _name) is not getattr(np, _name):
        typed_helper(namespace, _name)(_as_in_numpy(getattr(np, _name)))


@typed_helper(_array_api, "_asarray")
def _asarray(
    array: Any,
    dtype: Any = None,
    order: Any = None,
    copy: Any = None,
    *,
    xp: Any = None,
    check_finite: bool = False,
    subok: bool = False,
) -> Any:
    array = np.array(array, dtype, order=order) if copy else np.asarray(array, dtype, order)
    return np.asarray_chkfinite(array) if check_finite else array


@typed_helper(_util, "_asarray_validated")
def _validated(a: Any, check_finite: bool = True, *, as_inexact: bool = False) -> Any:
    a = np.asarray_chkfinite(a) if check_finite else np.asarray(a)
    return a.astype(float) if as_inexact and a.dtype.kind not in "fc" else a


@typed_helper(_array_api, "xp_result_type")
def _result_type(*args: Any, force_floating: bool = False, xp: Any = None) -> Any:
    given = [np.asarray(x) if isinstance(x, (list, tuple)) else x for x in args if x is not None]
    return np.result_type(*given, *[1.0] * force_floating)


@typed_helper(_array_api, "xp_promote")
def _promote(*args: Any, broadcast: bool = False, force_floating: bool = False, xp: Any) -> Any:
    dtype = _result_type(*args, force_floating=force_floating)
    arrays = [None if x is None else np.asarray(x, dtype) for x in args]
    if broadcast and len(arrays) > 1:
        shape = np.broadcast_shapes(*[x.shape for x in arrays if x is not None])
        arrays = [None if x is None else np.broadcast_to(x, shape) for x in arrays]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@typed_helper(xpx, "atleast_nd")
def _atleast_nd(x: Any, /, *, ndim: int, xp: Any = None) -> Any:
    return x if x.ndim >= ndim else x[(None,) * (ndim - x.ndim)]


@typed_helper(xpx, "apply_where")
def _apply_where(
    cond: Any, args: Any, f1: Function, f2: Any = None, /, *, fill_value: Any = None, xp: Any = None
) -> Any:
    """Each function sees only its own elements."""
    cond, *args = np.broadcast_arrays(cond, *(args if isinstance(args, tuple) else [args]))
    holds, lines = cond.flatten(), [x.flatten() for x in args]
    chosen = f1(*[line[holds] for line in lines])
    if f2 is None:
        others = np.broadcast_to(fill_value, cond.shape).flatten()[~holds]
        found = np.empty(len(holds), np.result_type(chosen, fill_value))
    else:
        others = f2(*[line[~holds] for line in lines])
        found = np.empty(len(holds), np.result_type(chosen, others))
    found[holds], found[~holds] = chosen, others
    return found.reshape(cond.shape).copy()


class _Update(StandIn):
    """`at(x)[index].set(y)` and its kin, which write in place unless they are told to copy."""

    def __init__(self, x: Any, index: Any = None) -> None:
        self._x, self._index = x, index

    def __getitem__(self, index: Any) -> "_Update":
        return _Update(self._x, index)

    def set(self, y: Any, /, copy: Any = None, xp: Any = None) -> Any:
        x = np.array(self._x) if copy or not isinstance(self._x, np.ndarray) else self._x
        x[self._index] = y
        return x

    def add(self, y: Any, /, **options: Any) -> Any:
        return self.set(self._x[self._index] + y, **options)

    def subtract(self, y: Any, /, **options: Any) -> Any:
        return self.set(self._x[self._index] - y, **options)

    def multiply(self, y: Any, /, **options: Any) -> Any:
        return self.set(self._x[self._index] * y, **options)

    def divide(self, y: Any, /, **options: Any) -> Any:
        return self.set(self._x[self._index] / y, **options)


typed_helper(xpx, "at")(lambda *args: _Update(*args))
