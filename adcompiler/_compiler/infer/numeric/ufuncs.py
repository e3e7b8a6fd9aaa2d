"""Types a ufunc for which the IR has no function, as a call of its own inner loop."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._advice import advice_about
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.numeric.arithmetic import Numeric, converted, kinds_of, together
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Static, Tup, is_supported, wrap
from adcompiler._library.inner_loops import InnerLoop


def through_inner_loop(cx: Context, ufunc: np.ufunc, operands: Sequence[Numeric]) -> Abstract:
    loops = {_loop(cx, ufunc, kinds) for kinds in itertools.product(*map(kinds_of, operands))}
    if len(loops) > 1:
        cx.conflict("the dtype of a result depends on the path that was taken")
    (loop,) = loops
    for dtype in loop.inputs + loop.outputs:
        if not is_supported(dtype) or dtype.kind == "c":
            cx.refuse(
                f"{loop.name} computes in {dtype} here, which has no native form",
                advice=advice_about(dtype),
            )
    pairs = zip(operands, loop.inputs, strict=True)
    values = together(cx, [cx.b.cast(converted(cx, *pair), loop.carrier) for pair in pairs])
    ordered = all(x.ordered for x in operands if isinstance(x, Arr))
    results: list[Abstract] = []
    for position, dtype in enumerate(loop.outputs):
        function = InnerLoop(loop.module, loop.name, loop.types, position)
        value = cx.b.cast(cx.b.map(function, *values), dtype)
        results.append(wrap(value, ordered) if value.shape else Num(value))
    return results[0] if len(results) == 1 else Tup(tuple(results), Static(tuple))


def in_parts(cx: Context, ufunc: np.ufunc, operands: Sequence[Numeric]) -> Abstract:
    """A complex result, from operands that are taken apart. It cannot be differentiated."""
    loop, parts = _loop(cx, ufunc, [x.value.dtype for x in operands]), []
    for x, dtype in zip(operands, loop.inputs, strict=True):
        value = converted(cx, x, dtype)
        own = [cx.b.map(name, value) for name in ("real", "imag")] if value.is_complex else [value]
        parts += [cx.b.cast(part, loop.carrier) for part in own]
    values = together(cx, parts)
    real, imag = (
        cx.b.map(InnerLoop(loop.module, loop.name, loop.types, k), *values) for k in (0, 1)
    )
    return wrap(cx.b.map("complex", real, imag))


def _loop(cx: Context, ufunc: np.ufunc, kinds: Sequence[Any]) -> InnerLoop:
    if all(isinstance(kind, type) for kind in kinds):
        kinds = [np.dtype(kind) for kind in kinds]
    try:
        return InnerLoop.chosen(ufunc, kinds)
    except TypeError as error:
        cx.refuse(str(error))
