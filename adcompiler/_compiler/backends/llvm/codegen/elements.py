"""The IR's element-wise functions on scalars and vectors, with NumPy's meaning."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from adcompiler._compiler.backends.llvm import maths
from adcompiler._compiler.backends.llvm.builder import Function, Reg, element_of, literal
from adcompiler._compiler.backends.llvm.codegen import inner_loops
from adcompiler._compiler.ir.functions import OVERFLOWS
from adcompiler._compiler.ir.nodes import Kind, Op
from adcompiler._compiler.passes.reduction_order import in_pairs
from adcompiler._errors import Untypable
from adcompiler._library.inner_loops import InnerLoop, reals

_LONGEST_PRODUCT = 16  # the error of a power by multiplication grows with the exponent
_MOST_INLINED = 24
_ORDERS = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_FLOAT_OPCODES = {
    **{"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "fmod": "frem"},
    **{"equal": "fcmp oeq", "not_equal": "fcmp une"},
    **{name: f"fcmp o{order}" for name, order in _ORDERS.items()},
}
_FLOAT_INTRINSICS = {
    "absolute": "fabs",
    "norm_root": "sqrt",
    "multiply_add": "fmuladd",
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}
_INTEGER_OPCODES = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "mulz": "mul"},
    **{"equal": "icmp eq", "not_equal": "icmp ne", **_BITWISE},
}


def is_worth_inlining(ops: Iterable[Op]) -> bool:
    """Whether code that runs many times has few enough elementary functions to expand them all."""
    return sum(op.kind is Kind.MAP and op.function in maths.NAMES for op in ops) <= _MOST_INLINED


def evaluate(f: Function, op: Op, args: Sequence[Reg]) -> Reg:
    """A `map` operation, on operands that have one number of lanes."""
    dtype, exponent = op.args[-1].dtype, op.args[-1].const
    if op.function == "cast":
        return cast(f, args[0], dtype, op.outs[0].dtype)
    if isinstance(loop := op.function, InnerLoop):
        pairs = zip(args, reals(loop.inputs), strict=True)
        operands = [cast(f, arg, dtype, own) for arg, own in pairs]
        return cast(f, inner_loops.call(f, loop, operands), loop.dtype, dtype)
    if op.function == "power" and exponent is not None:
        if exponent == 0.5:
            return f.intrinsic("sqrt", args[0])
        if abs(exponent) <= _LONGEST_PRODUCT and exponent % 1 == 0.5:
            return _half_power(f, dtype, args[0], exponent)
        if abs(exponent) <= _LONGEST_PRODUCT and exponent == int(exponent):
            if exponent >= 0 or dtype.kind == "f":
                return _constant_power(f, dtype, args[0], int(exponent))
    try:
        return apply(f, op.function, dtype, *args)
    except Untypable as error:
        raise Untypable(error.reason, op.where) from None


def apply(f: Function, name: str, dtype: np.dtype, *args: Reg) -> Reg:
    if name in ("copy", "broadcast", "stop_gradient"):
        return args[0]
    if name == "where":
        return f.select(*args)
    if name == "square":
        return apply(f, "multiply", dtype, args[0], args[0])
    result = _float(f, name, dtype, *args) if dtype.kind == "f" else _integer(f, name, dtype, *args)
    if result is None:
        raise Untypable(f"{name} of {dtype} has no native form")
    return result


def fold(f: Function, name: str, dtype: np.dtype, parts: Sequence[Reg]) -> Reg:
    return in_pairs(parts, partial(apply, f, name, dtype))


def fold_lanes(f: Function, name: str, dtype: np.dtype, vector: Reg, width: int = 1) -> Reg:
    """Combines the consecutive groups of `width` lanes, by halves, as `reduction_order` does."""
    parts = []
    while (count := vector.lanes // width) > 1:
        half = count // 2 * width
        if count % 2:
            parts.append(f.pick(vector, range(2 * half, vector.lanes)))
        low, high = f.pick(vector, range(half)), f.pick(vector, range(half, 2 * half))
        vector = apply(f, name, dtype, low, high)
    return fold(f, name, dtype, [vector, *parts])


def add_in_order(f: Function, total: Reg, terms: Reg) -> Reg:
    return f.call(total.element, f"llvm.vector.reduce.fadd.{terms.suffix}", total, terms)


def cast(f: Function, value: Reg, source: np.dtype, target: np.dtype) -> Reg:
    element, widens = element_of(target), target.itemsize > source.itemsize
    if source == target:
        return value
    if target.kind == "b":
        return apply(f, "not_equal", source, value, value.constant(0))
    if target.kind == "f":
        opcode = {"f": "fpext" if widens else "fptrunc", "i": "sitofp"}.get(source.kind, "uitofp")
        return f.convert(opcode, value, element)
    if source.kind != "f":
        extension = "sext" if source.kind == "i" else "zext"
        return f.convert(extension if widens or source.kind == "b" else "trunc", value, element)
    whole = f.convert("fptosi", value, "i64")
    if target == np.uint64:
        whole = f.select(f.binary("fcmp olt", value, 0), whole, f.convert("fptoui", value, "i64"))
    return f.convert("trunc", f.op("i64", value.lanes, f"freeze {whole}"), element)


def _constant_power(f: Function, dtype: np.dtype, base: Reg, exponent: int) -> Reg:
    if exponent < 0:
        return f.binary("fdiv", base.constant(1), _constant_power(f, dtype, base, -exponent))
    if exponent < 2:
        return base if exponent else base.constant(1)
    square = apply(f, "square", dtype, _constant_power(f, dtype, base, exponent // 2))
    return apply(f, "multiply", dtype, square, base) if exponent % 2 else square


def _whole_power(f: Function, base: Reg, exponent: Reg) -> Reg:
    """By squaring, in the lanes whose exponent is from 0 to 15."""
    in_range = f.binary("fcmp oge", exponent, 0), f.binary("fcmp olt", exponent, _LONGEST_PRODUCT)
    is_short = f.binary("and", *in_range)
    bits = f.convert("fptosi", f.select(is_short, exponent, exponent.constant(0)), "i32")
    product, square = base.constant(1), base
    for place in range((_LONGEST_PRODUCT - 1).bit_length()):
        is_set = f.binary("icmp ne", f.binary("and", bits, 1 << place), 0)
        product = f.select(is_set, f.binary("fmul", product, square), product)
        square = f.binary("fmul", square, square)
    with f.when(fold_lanes(f, "add", np.dtype(bool), ~is_short), product) as result:
        result.updated = [f.select(is_short, product, maths.call(f, "power", base, exponent))]
    return result.values[0]


def _half_power(f: Function, dtype: np.dtype, base: Reg, exponent: float) -> Reg:
    size = f.intrinsic("fabs", base)
    # As in C's pow, -0 and -inf count as positive.
    is_end = f.binary(
        "or", f.binary("fcmp oeq", base, 0), f.binary("fcmp oeq", base, base.constant(-math.inf))
    )
    root = f.intrinsic("sqrt", f.select(is_end, size, base))
    power = f.binary("fmul", _constant_power(f, dtype, size, int(abs(exponent))), root)
    return power if exponent > 0 else f.binary("fdiv", base.constant(1), power)


def _float(f: Function, name: str, dtype: np.dtype, *args: Reg) -> Reg | None:
    x, y = args[0], args[-1]
    if name in _FLOAT_OPCODES:
        return f.binary(_FLOAT_OPCODES[name], x, y)
    if name in _FLOAT_INTRINSICS:
        return f.intrinsic(_FLOAT_INTRINSICS[name], *args)
    if name in maths.NAMES:
        return maths.call(f, name, *args)
    match name:
        case "negative":
            return f.op(x.element, x.lanes, f"fneg {x}")
        case "whole_power":
            return _whole_power(f, x, y)
        case "mulz":
            return f.select(f.binary("fcmp oeq", x, 0), x.constant(0), f.binary("fmul", x, y))
        case "maximum" | "minimum" | "fmax" | "fmin":
            beats = f.binary("fcmp ogt" if "max" in name else "fcmp olt", x, y)
            is_nan = f.binary("fcmp uno", y if name[0] == "f" else x, 0)
            return f.select(is_nan, x, f.select(beats, x, y))
        case "sign":
            unit = f.intrinsic("copysign", x.constant(1), x)
            return f.select(f.binary("fcmp one", x, 0), unit, f.intrinsic("fabs", x))
        case "isnan":
            return f.binary("fcmp uno", x, 0)
        case "isinf" | "isfinite":
            opcode = "fcmp oeq" if name == "isinf" else "fcmp olt"
            return f.binary(opcode, f.intrinsic("fabs", x), x.constant(math.inf))
        case "signbit":
            return f.binary("icmp slt", f.convert("bitcast", x, f"i{8 * dtype.itemsize}"), 0)
        case "floor_divide" | "remainder":
            return _float_division(f, name, x, y)
    return None


def _float_division(f: Function, name: str, x: Reg, y: Reg) -> Reg:
    zero, one, rest = x.constant(0), x.constant(1), f.binary("frem", x, y)
    signs_differ = f.binary("xor", f.binary("fcmp olt", y, 0), f.binary("fcmp olt", rest, 0))
    is_exact = f.binary("fcmp oeq", rest, 0)
    if name == "remainder":
        moved = f.select(signs_differ, f.binary("fadd", rest, y), rest)
        return f.select(is_exact, f.intrinsic("copysign", zero, y), moved)
    ratio, nearly = f.binary("fdiv", x, y), f.binary("fdiv", f.binary("fsub", x, rest), y)
    nearly = f.binary("fsub", nearly, f.select(is_exact, zero, f.select(signs_differ, one, zero)))
    whole = f.intrinsic("floor", nearly)
    fell_short = f.binary("fcmp ogt", f.binary("fsub", nearly, whole), x.constant(0.5))
    whole = f.select(fell_short, f.binary("fadd", whole, one), whole)
    whole = f.select(f.binary("fcmp oeq", nearly, 0), f.intrinsic("copysign", zero, ratio), whole)
    return f.select(f.binary("fcmp oeq", y, 0), ratio, whole)


def _integer(f: Function, name: str, dtype: np.dtype, *args: Reg) -> Reg | None:
    x, y, signed = args[0], args[-1], dtype.kind == "i"
    sign, zero = "s" if signed else "u", args[0].constant(0)
    if name == "add" and dtype.kind == "b":
        return f.binary("or", x, y)
    if name in _INTEGER_OPCODES:
        return f.binary(_INTEGER_OPCODES[name], x, y)
    if name in _ORDERS:
        return f.binary(f"icmp {sign}{_ORDERS[name]}", x, y)
    if name in OVERFLOWS:
        return f.with_overflow(sign + name[:3], x, y)[1]
    match name:
        case "floor" | "ceil" | "trunc" | "rint":
            return x
        case "isnan" | "isinf" | "isfinite":
            return literal("i1", name == "isfinite", x.lanes)
        case "multiply_add":
            return apply(f, "add", dtype, f.binary("mul", x, args[1]), y)
        case "signbit":
            return f.binary(f"icmp {sign}lt", x, 0)
        case "negative":
            return f.binary("sub", zero, x)
        case "invert":
            return f.binary("xor", x, -1)
        case "absolute":
            return f.intrinsic("smax", x, f.binary("sub", zero, x)) if signed else x
        case "sign":
            capped = f.intrinsic(f"{sign}min", x, x.constant(1))
            return f.intrinsic("smax", capped, x.constant(-1)) if signed else capped
        case "maximum" | "minimum" | "fmax" | "fmin":
            return f.intrinsic(sign + ("max" if "max" in name else "min"), x, y)
        case "left_shift" | "right_shift":
            bits = 8 * dtype.itemsize
            if name == "right_shift" and signed:
                return f.binary("ashr", x, f.intrinsic("umin", y, y.constant(bits - 1)))
            shifted = f.binary("shl" if name == "left_shift" else "lshr", x, y)
            return f.select(f.binary("icmp ult", y, bits), shifted, zero)
        case "floor_divide" | "remainder" | "fmod":
            return _integer_division(f, name, signed, x, y)
        case "power":
            return _integer_power(f, x, y)
    return None


def _integer_division(f: Function, name: str, signed: bool, x: Reg, y: Reg) -> Reg:
    # Divisors of 0 and -1 can trap. For both, the quotient is the product and nothing remains.
    traps = f.binary("icmp ule", f.binary("add", y, int(signed)), int(signed))
    divisor, sign = f.select(traps, y.constant(1), y), "s" if signed else "u"
    rest, rounded_up = f.binary(f"{sign}rem", x, divisor), literal("i1", False, x.lanes)
    if signed and name != "fmod":
        signs_differ = f.binary("icmp slt", f.binary("xor", rest, y), 0)
        rounded_up = f.binary("and", signs_differ, f.binary("icmp ne", rest, 0))
    if name != "floor_divide":
        return f.select(rounded_up, f.binary("add", rest, y), rest)
    excess = f.convert("zext", rounded_up, x.element)
    quotient = f.binary("sub", f.binary(f"{sign}div", x, divisor), excess)
    return f.select(traps, f.binary("mul", x, y), quotient)


def _integer_power(f: Function, x: Reg, y: Reg) -> Reg:
    total, base, exponent = (f.variable_from(value) for value in (x.constant(1), x, y))
    f.jump(again := f.label())
    f.start(again)
    is_odd = f.convert("trunc", exponent.get(), "i1")
    total.set(f.binary("mul", total.get(), f.select(is_odd, base.get(), x.constant(1))))
    base.set(f.binary("mul", base.get(), base.get()))
    exponent.set(f.binary("lshr", exponent.get(), 1))
    more = fold_lanes(f, "add", np.dtype(bool), f.binary("icmp ne", exponent.get(), 0))
    f.branch(more, again, done := f.label())
    f.start(done)
    return total.get()
