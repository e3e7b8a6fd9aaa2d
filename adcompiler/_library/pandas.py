"""The compiled helpers behind pandas' arithmetic. Its Python code is differentiated as it is."""

from typing import Any

import numpy as np
import pandas
from pandas._libs import algos, indexing, internals, lib, missing, ops_dispatch, properties

from adcompiler._errors import Refusal
from adcompiler._library.helpers import present, replaces
from adcompiler._library.registry import (
    Function,
    composite,
    inert,
    moves,
    mutates,
    structural,
    typed,
)

_TESTS = """
    is_np_dtype is_iterator is_scalar is_list_like is_bool is_integer is_float is_complex
    is_int_or_none is_pyarrow_array is_all_arraylike is_decimal is_interval infer_dtype
"""
inert(*present(lib, _TESTS), *present(missing, "checknull isnaobj is_matching_na"))

# These hold arrays, or views of them, and read no element.
moves(
    *present(internals, "Block BlockManager BlockValuesRefs"),
    *present(internals.Block, "__new__ slice_block_rows"),
    *present(internals.BlockManager, "__new__ __init__ get_slice _rebuild_blknos_and_blklocs"),
    *present(internals.BlockValuesRefs, "add_reference add_index_reference has_reference"),
    *present(properties.AxisProperty, "__get__ __set__"),
    *present(indexing, "NDFrameIndexerBase"),
    *present(indexing.NDFrameIndexerBase, "__new__ __init__"),
)


@typed(pandas.isna)
def _isna(obj: Any) -> Any:
    if obj is None or isinstance(obj, str):
        return obj is None
    if isinstance(obj, np.ndarray | list):
        return np.isnan(np.asarray(obj))
    if not isinstance(obj, float | int | np.number):
        raise NotImplementedError
    return bool(np.isnan(obj))


@typed(pandas.notna)
def _notna(obj: Any) -> Any:
    found = _isna(obj)
    return not found if isinstance(found, bool) else ~found


@structural(properties.CachedProperty.__get__)
def _cached(self: Any, instance: Any, owner: Any = None) -> Any:
    if instance is None:
        return self
    if getattr(instance, "_cache", None) is None:
        instance._cache = {}
    if self.name not in instance._cache:
        instance._cache[self.name] = self.fget(instance)
    return instance._cache[self.name]


def _taking(axis: int) -> Function:
    def take(values: Any, indexer: Any, out: Any, fill_value: Any = np.nan, **options: Any) -> None:
        is_missing = (indexer == -1) & options.get("allow_fill", True)
        out, values = np.moveaxis(out, axis, 0), np.moveaxis(values, axis, 0)
        out[~is_missing] = values[indexer[~is_missing]]
        out[is_missing] = fill_value

    return take


for _name, _axis in ("1d", 0), ("2d_axis0", 0), ("2d_axis1", 1):
    _takes = present(algos, f"take_{_name}_float64_float64")
    composite(*_takes)(_taking(_axis))
    mutates(*_takes, argument=(2, "out"))


@replaces(algos, "diff_2d")
def _differences(arr: Any, out: Any, periods: int, axis: int, datetimelike: bool = False) -> None:
    arr, out = np.moveaxis(arr, axis, 0), np.moveaxis(out, axis, 0)
    if periods < 0:
        arr, out, periods = arr[::-1], out[::-1], -periods
    out[periods:] = arr[periods:] - arr[: max(len(arr) - periods, 0)]


mutates(*present(algos, "diff_2d"), argument=(1, "out"))


def _doubles(items: list[Any]) -> np.ndarray:
    is_numeric = all([type(item) in (int, float, np.int64, np.float64) for item in items])
    if not is_numeric or not any([isinstance(item, float) for item in items]):
        raise Refusal("cannot differentiate a pandas object made of anything but float64 numbers")
    return np.array(items)


@replaces(lib, "maybe_convert_objects")
def _convert_objects(objects: Any, **options: Any) -> Any:
    if options.get("convert_to_nullable_dtype") or not options.get("convert_numeric", True):
        raise Refusal("cannot differentiate this conversion of objects by pandas")
    return _doubles([item for item in objects])


@replaces(lib, "map_infer")
def _map(arr: Any, f: Function, convert: bool = True) -> Any:
    if not convert:
        raise Refusal("cannot differentiate a pandas `map` that keeps objects")
    return _doubles([f(item) for item in arr])


@replaces(lib, "item_from_zerodim")
def _item_from_zerodim(val: Any) -> Any:
    return val[()] if isinstance(val, np.ndarray) and val.ndim == 0 else val


@replaces(ops_dispatch, "maybe_dispatch_ufunc_to_dunder_op")
def _ufunc_as_operator(self: Any, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    name = ops_dispatch.UFUNC_ALIASES.get(ufunc.__name__, ufunc.__name__)
    if kwargs or ufunc.nin > 2 or method != "__call__":
        return NotImplemented
    if name not in ops_dispatch.DISPATCHED_UFUNCS:
        return NotImplemented
    if inputs[0] is self:
        spelling, others = f"__{name}__", inputs[1:]
    elif len(inputs) == 2 and inputs[1] is self:
        spelling, others = ops_dispatch.REVERSED_NAMES.get(name, f"__r{name}__"), inputs[:1]
    else:
        return NotImplemented
    return getattr(self, spelling)(*others) if hasattr(self, spelling) else NotImplemented
