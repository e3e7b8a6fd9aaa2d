"""Arrays made from numbers that may be differentiated."""

from typing import Any

import numpy as np

from adcompiler._library.engine import constant
from adcompiler._library.registry import composite, mutates, structural, view


@composite(np.arange)
def arange(
    start: Any = None, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    if stop is None or start is None:
        start, stop = 0, start if stop is None else stop
    plain = np.arange(_number(start), _number(stop), _number(step), dtype=dtype)
    if plain.dtype.kind not in "fc":
        return plain
    # NumPy's own values, exactly, moved by terms that are zero but have the right slope.
    moved = (start - _number(start)) + (step - _number(step)) * np.arange(len(plain))
    return (plain + moved).astype(plain.dtype)


def _number(x: Any) -> Any:
    return constant(x)[()] if isinstance(x, np.generic | np.ndarray) else constant(x).item()


@structural(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    members = iter if count < 0 else (x for _, x in zip(range(count), iter, strict=False))
    found = [member for member in members]
    if len(found) < count:
        raise ValueError(f"the iterator gave {len(found)} items, not {count}")
    result = np.empty(len(found), dtype)
    if result.dtype.kind in "fc" and found:
        result[...] = np.array(found).reshape(result.shape)
    else:
        for position, member in enumerate(found):
            result[position] = member
    return result


@composite(np.ndarray.to_device)
def to_device(a: Any, device: Any, /, *, stream: Any = None) -> Any:
    np.empty(0).to_device(device, stream=stream)  # raises for any but the CPU
    return a


@composite(np.from_dlpack)
def from_dlpack(x: Any, /, *, copy: Any = None) -> Any:
    return x.copy(order="K") if copy else x.view()


@composite(np.ndarray.setfield)
def setfield(a: Any, val: Any, dtype: Any, offset: int = 0) -> None:
    a.getfield(dtype, offset)[...] = val


view(np.ndarray.getfield)
mutates(np.ndarray.setfield)
