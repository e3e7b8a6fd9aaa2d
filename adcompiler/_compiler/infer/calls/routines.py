"""Types the calls of C routines that a kernel's machine form makes."""

import importlib
import re
from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.numeric import conversion, integers, ufuncs
from adcompiler._compiler.infer.values import Abstract, Num, Static, Tup, wrap
from adcompiler._compiler.ir.nodes import I64, SORTS, Kind, Routine, Value, const
from adcompiler._library import engine

_I32 = np.dtype("i4")


@handles(engine.run_gufunc)
def _run_gufunc(
    cx: Context, module: Any, name: Any, loop: Any, inputs: Any, likes: Any, axis: Any = None
) -> Abstract:
    ufunc: Any = getattr(importlib.import_module(module.obj), name.obj, None)
    if loop.obj not in getattr(ufunc, "types", ()):
        cx.refuse(f"this version of NumPy has no loop {loop.obj} for {name.obj}")
    groups = re.findall(r"\((.*?)\)", ufunc.signature)
    axes = tuple(tuple(re.findall(r"\w+", group)) for group in groups)
    operands, outs = (
        [conversion.array(cx, x) for x in containers.members(cx, each)] for each in (inputs, likes)
    )
    along = containers.known_axis(cx, axis) if axis else -1
    return _emit(cx, Routine(module.obj, name.obj, (), loop.obj, axes, along), operands, outs)


@handles(engine.run_loop)
def _run_loop(cx: Context, ufunc: Any, *args: Abstract) -> Abstract:
    return ufuncs.in_parts(cx, ufunc.obj, [conversion.numeric(cx, x) for x in args])


@handles(engine.run_fortran)
def _run_fortran(cx: Context, module: Any, name: Any, *args: Abstract) -> Abstract:
    written = tuple(k for k, x in enumerate(args) if containers.is_a(x, list))
    bare = [containers.members(cx, x)[0] if k in written else x for k, x in enumerate(args)]
    operands = [_argument(cx, cx.force(x)) for x in bare]
    return _emit(cx, Routine(module.obj, name.obj, written), operands, [])


@handles(engine.run_argsort)
def _run_argsort(cx: Context, rows: Abstract, is_stable: Abstract) -> Abstract:
    keys = conversion.array(cx, rows)
    steps = conversion.array(cx, cx.call(Static(np.arange), [Num(keys.shape[1])], {}))
    kind = "stable" if containers.known(cx, is_stable, "a kind of sort") else "quick"
    routine = Routine(SORTS, f"{kind}_{keys.dtype.name}", written=(1,))
    orders = cx.b.broadcast(cx.b.reshape(steps, keys.shape[1:]), keys.shape)
    return containers.members(cx, _emit(cx, routine, [keys, orders], []))[0]


def _argument(cx: Context, x: Abstract) -> Value:
    if isinstance(x, Static):
        return const(ord(x.obj), np.dtype("u1"))
    if isinstance(x, Num) and x.value.dtype == I64:
        fits = integers.compare(cx.b, "less_equal", x.value, const(np.iinfo(_I32).max))
        cx.check(fits, "a matrix is too large for LAPACK")
        return cx.b.cast(x.value, _I32)
    return conversion.array(cx, x)


def _emit(cx: Context, routine: Routine, operands: list[Value], likes: list[Value]) -> Abstract:
    outs = [Value(x.dtype, x.shape) for x in (*(operands[k] for k in routine.written), *likes)]
    return Tup(tuple(map(wrap, cx.b.emit(Kind.FOREIGN, operands, outs, routine))))
