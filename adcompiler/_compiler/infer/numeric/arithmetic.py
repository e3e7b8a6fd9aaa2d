"""Element-wise operations on numbers and arrays, with Python's errors and NumPy's promotion."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._advice import Advice, advice_about
from adcompiler._compiler.infer.context import Context, Dead, Restart
from adcompiler._compiler.infer.numeric import integers
from adcompiler._compiler.infer.values import Arr, Num, is_supported, wrap
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.failures import INT_OVERFLOW
from adcompiler._compiler.ir.functions import COMPARISONS, OF_COMPLEX, evaluator
from adcompiler._compiler.ir.nodes import (
    ALL,
    BOOL,
    F64,
    FALSE,
    I64,
    ONE,
    TRUE,
    ZERO,
    Kind,
    Value,
    const,
)

Numeric = Num | Arr
_ON_BOOLS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "fmax": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
    "fmin": "bitwise_and",
}
_WHOLE_ALREADY = frozenset({"floor", "ceil", "trunc", "rint"})
_KEEP_BOOLS = frozenset({*COMPARISONS, "bitwise_and", "bitwise_or", "bitwise_xor"})


def require_equal(cx: Context, first: Value, second: Value) -> bool:
    """Whether it is certain. If not, it is checked."""
    if cx.agree(first, second):
        return True
    cx.check(integers.compare(cx.b, "equal", first, second), "the shapes do not match")
    return False


def conformed(cx: Context, array: Value, shape: Sequence[Value], stretches: bool = True) -> Value:
    """The array, once its last axes are known to match `shape` or, with `stretches`, to be 1."""
    dims = list(array.shape)
    for axis in range(1, min(len(dims), len(shape)) + 1):
        if stretches:
            _fix_ones(cx, [dims[-axis]], [shape[-axis]])
        if not (stretches and dims[-axis] is ONE) and not require_equal(
            cx, dims[-axis], shape[-axis]
        ):
            dims[-axis] = shape[-axis]
    if tuple(dims) == array.shape or array.dense:
        return cx.b.reshape(array, dims)
    spec = [ALL if mine is dim else 1 for mine, dim in zip(array.shape, dims, strict=True)]
    return cx.b.view(array, spec, [ZERO] * spec.count(1), dims)


def _fix_ones(cx: Context, dims: Sequence[Value], others: Sequence[Value]) -> None:
    """Starts again with a length as the constant 1, if in this call it is 1 and is stretched."""
    for dim in dims:
        if dim.const is None and cx.inputs.present_value(linear.terms(dim)) == 1:
            if any(cx.inputs.present_value(linear.terms(other)) != 1 for other in others):
                if cx.agree(dim, ONE):
                    raise Restart


def common_shape(cx: Context, shapes: Sequence[Sequence[Value]]) -> list[Value]:
    """Of the lengths on each axis, the one that is known earliest."""
    columns = list(itertools.zip_longest(*map(reversed, shapes), fillvalue=ONE))
    for column in columns:
        _fix_ones(cx, column, column)
    return [min(column, key=_preference) for column in columns][::-1]


def _preference(dim: Value) -> tuple[bool, int, bool]:
    return dim is ONE, dim.block.depth if dim.block else -1, dim.kind not in (None, Kind.MAP)


def together(cx: Context, values: Sequence[Value]) -> list[Value]:
    if not any(value.shape for value in values):
        return list(values)
    shape = common_shape(cx, [value.shape for value in values])
    return [conformed(cx, value, shape) for value in values]


def kinds_of(x: Numeric) -> list[Any]:
    """What NumPy may see, with how the value is held first."""
    dtype = x.value.dtype
    if isinstance(x, Arr) or dtype == BOOL:
        return [dtype]
    held = [dtype] + [I64] * x.loose
    weak = [{"f": float, "c": complex}.get(dtype.kind, int)] + [int] * x.loose
    return weak if x.python is TRUE else held if x.python is FALSE else held + weak


@functools.lru_cache(4096, typed=True)  # a dtype equals the Python type that it stands for
def _resolve(name: str, *kinds: Any) -> np.dtype | None:
    name = "multiply" if name == "mulz" and "c" in (np.dtype(k).kind for k in kinds) else name
    if name == "where":
        return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    if all(isinstance(kind, type) for kind in kinds):
        kinds = tuple(map(np.dtype, kinds))
    ufunc: Any = evaluator(name) or (np.exp if len(kinds) == 1 else np.arctan2)
    try:
        *inputs, _ = ufunc.resolve_dtypes((*kinds, None))
    except TypeError:
        return None
    return inputs[0] if len(set(inputs)) == 1 else np.dtype(object)  # type: ignore[no-any-return]


def promote(
    cx: Context, name: str, operands: Sequence[Numeric], by_operator: bool = False
) -> tuple[np.dtype, bool]:
    """The dtype to compute in, and whether Python might have used an integer instead."""
    held, *others = itertools.product(*map(kinds_of, operands))
    dtype, loose = _resolve(name, *held), False
    if dtype is None:
        raise Dead(f"{name} does not take these types")
    if not is_supported(dtype):
        cx.refuse(
            f"{name} computes in {dtype} here, which has no native form", advice=advice_about(dtype)
        )
    for kinds in others:
        other = _resolve(name, *kinds)
        if other is not None and other.kind == "i" and dtype.kind == "f":
            loose = True
            if name in COMPARISONS or not any(x.value.shape for x in operands):
                if other == I64 and name not in ("power", "floor_divide", "remainder"):
                    continue
        elif other == dtype or (by_operator and all(isinstance(kind, type) for kind in kinds)):
            continue
        cx.conflict("the dtype of a result depends on the path that was taken")
    return dtype, loose and name not in COMPARISONS


def converted(cx: Context, x: Numeric, dtype: np.dtype) -> Value:
    """Python's ints must fit, where NumPy's wrap."""
    value = x.value
    if isinstance(x, Num) and x.python is not FALSE and value.dtype == I64 != dtype:
        whole = value.operands[0] if value.made_by("cast") else value
        if whole.dtype == dtype and any(map(whole.made_by, _WHOLE_ALREADY)):
            return cx.b.add(whole, const(0, dtype))  # an int has no -0
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            for low, high in ((const(limits.min), value), (value, const(min(limits.max, 2**62)))):
                cx.check(integers.compare(cx.b, "less_equal", low, high), "an int is out of range")
    return cx.b.cast(value, dtype)


def elementwise(
    cx: Context, name: str, operands: Sequence[Numeric], by_operator: bool = False
) -> Numeric:
    b, python = cx.b, TRUE if by_operator else FALSE
    for x in operands:
        python = b.map("bitwise_and", python, x.python if isinstance(x, Num) else FALSE)
    if python is not FALSE and all(x.value.dtype == BOOL for x in operands):
        if name not in _KEEP_BOOLS:
            if python is not TRUE:
                cx.conflict("a bool may be Python's or NumPy's")
            operands = [Num(b.cast(x.value, I64), TRUE) for x in operands]
    if any(x.value.is_complex for x in operands):
        if name == "absolute":
            return _modulus(cx, operands[0], python)
        if name not in OF_COMPLEX:
            cx.refuse(f"{name} of complex numbers has no native form", advice=Advice.COMPLEX)
    if name == "power":
        operands = _power_operands(cx, operands, python)
    dtype, loose = promote(cx, name, operands, by_operator)
    values = together(cx, [converted(cx, x, dtype) for x in operands])
    if name in COMPARISONS and python is not FALSE and dtype == F64:
        _expect_exact(cx, operands)
    if python is not FALSE and name in ("divide", "floor_divide", "remainder"):
        divisor = operands[1].value
        is_nonzero = _compare(cx, "not_equal", divisor, const(0, divisor.dtype))
        if python is TRUE:
            cx.require(is_nonzero, ZeroDivisionError, "a divisor is zero")
        else:
            check_if(cx, python, is_nonzero, "a divisor is zero")
    if dtype == I64 and not any(value.shape for value in values):
        result = _on_integer_scalars(cx, name, values)
    else:
        result = _on_values(cx, name, values)
    if name == "power" and result.is_float and python is not FALSE:
        check_if(cx, python, b.map("isfinite", result), "a power is complex or too large")
    if result.shape:
        return wrap(result, all(x.ordered for x in operands if isinstance(x, Arr)))
    if loose:
        limit = const(2.0 ** (np.finfo(dtype).nmant + 1), dtype)
        cx.check(b.map("less", b.map("absolute", result), limit), "an int is too large for a float")
    return Num(result, python, loose)


def _modulus(cx: Context, z: Numeric, python: Value) -> Numeric:
    b = cx.b
    size = b.map("hypot", b.map("real", z.value), b.map("imag", z.value))
    if isinstance(z, Arr):
        return Arr(size, z.ordered)
    check_if(cx, python, b.map("isfinite", size), "a modulus is too large")
    return Num(size, python)


def check_if(cx: Context, applies: Value, condition: Value, reason: str) -> None:
    cx.check(cx.b.map("bitwise_or", cx.b.negate(applies), condition), reason)


def _compare(cx: Context, name: str, first: Value, second: Value) -> Value:
    if first.dtype == I64:
        return integers.compare(cx.b, name, first, second)
    return cx.b.map(name, first, second)


def _expect_exact(cx: Context, operands: Sequence[Numeric]) -> None:
    """Python compares an int with a float exactly."""
    for x in operands:
        if x.value.dtype == I64:
            for low, high in ((const(-(2**53)), x.value), (x.value, const(2**53))):
                cx.check(_compare(cx, "less_equal", low, high), "an int is too large for a float")


def _power_operands(cx: Context, operands: Sequence[Numeric], python: Value) -> Sequence[Numeric]:
    base, exponent = operands
    if cx.inputs.specialise(exponent.value, most=cx.decisions.small):
        raise Restart
    are_ints = base.value.dtype == exponent.value.dtype == I64
    if python is TRUE and are_ints and linear.at_most(exponent.value, ZERO, gap=1):
        return [Num(cx.b.cast(base.value, F64), TRUE), exponent]
    if isinstance(base, Num) and base.loose and (exponent.value.const or 0) > 0:
        return [Num(base.value, base.python), exponent]
    return operands


def _on_values(cx: Context, name: str, values: Sequence[Value]) -> Value:
    b, first = cx.b, values[0]
    if name == "conjugate" and not first.is_complex:
        return b.copy(first) if first.shape else first
    if first.dtype == BOOL:
        name = _ON_BOOLS.get(name, "copy" if name == "absolute" else name)
    if not first.is_float:
        if name in ("isnan", "isinf", "isfinite"):
            return b.broadcast(const(name == "isfinite", BOOL), first.shape)
        if name in _WHOLE_ALREADY or name == "copy":
            return b.copy(first) if first.shape else first
        if name == "power":
            lowest = b.reduce("minimum", values[1], range(len(values[1].shape)))
            cx.check(
                _compare(cx, "greater_equal", lowest, const(0, first.dtype)),
                "an int has a negative exponent",
            )
    elif name == "power" and values[1].const == 0.5:
        return b.map("sqrt", first)
    return b.map(name, *values)


def _on_integer_scalars(cx: Context, name: str, values: Sequence[Value]) -> Value:
    b, first, last = cx.b, values[0], values[-1]
    if name in COMPARISONS:
        return integers.compare(b, name, first, last)
    if name in ("add", "subtract", "multiply", "square"):
        return integers.checked(b, name.replace("square", "multiply"), first, last)
    if name in ("negative", "absolute"):
        flipped = integers.checked(b, "subtract", ZERO, first)
        return flipped if name == "negative" else integers.larger(b, flipped, first)
    if name in ("maximum", "minimum"):
        return (integers.larger if name == "maximum" else integers.smaller)(b, first, last)
    if name in ("floor_divide", "remainder"):
        cx.check(integers.compare(b, "not_equal", last, ZERO), "a divisor is zero")
        if name == "floor_divide" and last.const in (None, -1):
            integers.checked(b, "subtract", ZERO, first)
        return integers.divided(b, name, first, last)
    if name == "power" and last.const is not None and 0 <= last.const <= 4:
        result = ONE
        for _ in range(last.const):
            result = integers.checked(b, "multiply", result, first)
        return result
    if name == "power":
        size = b.map("power", b.map("absolute", b.cast(first, F64)), b.cast(last, F64))
        cx.check(b.map("less", size, const(2.0**62, F64)), INT_OVERFLOW)
    if name in ("left_shift", "right_shift"):
        for low, high in ((ZERO, last), (last, const(62))):
            cx.check(integers.compare(b, "less_equal", low, high), "a shift is out of range")
        if name == "left_shift":
            return integers.checked(b, "multiply", first, b.map(name, ONE, last))
    return _on_values(cx, name, values)


def select(cx: Context, condition: Numeric, first: Numeric, second: Numeric) -> Numeric:
    """`np.where`"""
    dtype, loose = promote(cx, "where", [first, second])
    if loose:
        cx.conflict("the dtype of a result depends on the path that was taken")
    sides = [converted(cx, x, dtype) for x in (first, second)]
    result = cx.b.map("where", *together(cx, [truth_of(cx, condition.value), *sides]))
    ordered = all(x.ordered for x in (condition, first, second) if isinstance(x, Arr))
    return wrap(result, ordered) if result.shape else Num(result, zero_d=True)


def truth_of(cx: Context, value: Value) -> Value:
    if value.dtype == BOOL:
        return value
    if value.shape:
        return cx.b.map("not_equal", value, const(0, value.dtype))
    return _compare(cx, "not_equal", value, const(0, value.dtype))


def matmul(cx: Context, left: Numeric, right: Numeric) -> Numeric:
    b = cx.b
    if not left.value.shape or not right.value.shape:
        raise Dead("a scalar has no matrix product")
    dtype = np.result_type(left.value.dtype, right.value.dtype)
    if dtype == BOOL:
        cx.refuse("a product of two bool matrices has no native form")
    first, second = b.cast(left.value, dtype), b.cast(right.value, dtype)
    inner = second.shape[max(len(second.shape) - 2, 0)]
    first = conformed(cx, first, [inner], stretches=False)
    return wrap(_product(cx, first, second))


def _product(cx: Context, first: Value, second: Value) -> Value:
    b, ranks = cx.b, (len(first.shape), len(second.shape))
    if max(ranks) <= 2 and (first.is_float or max(ranks) == 1):
        return b.matmul(first, second)
    if max(ranks) <= 2:
        spread = b.expand(first, [ranks[0]]) if ranks[1] == 2 else first
        return b.reduce("add", b.multiply(spread, second), [ranks[0] - 1])
    if ranks[1] <= 2:
        rows = ONE
        for dim in first.shape[:-1]:
            rows = integers.checked(b, "multiply", rows, dim)
        flat = _product(cx, b.reshape(first, [rows, first.shape[-1]]), second)
        return b.reshape(flat, [*first.shape[:-1], *second.shape[1:]])
    batch = common_shape(cx, [first.shape[:-2], second.shape[:-2]])
    first, second = (conformed(cx, x, [*batch, *x.shape[-2:]]) for x in (first, second))
    out = b.broadcast(const(0, first.dtype), [*batch, *first.shape[-2:-1], second.shape[-1]])
    with b.each(batch) as index:
        parts = [b.row(x, broadcast_index(index, x.shape[:-2])) for x in (first, second)]
        b.write(out, index, _product(cx, *parts))
    return out


def broadcast_index(index: Sequence[Value], shape: Sequence[Value]) -> list[Value]:
    """The index into an operand of this shape, for an index into the broadcast result."""
    own = index[len(index) - len(shape) :]
    return [ZERO if dim is ONE else k for k, dim in zip(own, shape, strict=True)]
