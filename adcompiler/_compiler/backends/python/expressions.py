"""The Python expression for each operation that only computes a value.

Scalars are NumPy's, so that they neither raise nor leave their dtype. Literals, truth values and
integers that provably fit in 64 bits stay Python's, which are quicker and read better.
"""

import math
from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.backends.python.code import (
    Binds,
    Expression,
    Operand,
    imported,
    tuple_text,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.functions import COMPARISONS, OVERFLOWS, evaluator, identity
from adcompiler._compiler.ir.nodes import (
    ALL,
    AT,
    BOOL,
    F64,
    I64,
    NEW,
    ZERO,
    Kind,
    Op,
    Value,
    const,
    real_dtype,
)
from adcompiler._library.inner_loops import SPECIAL, InnerLoop, reals

NP = imported("np")
LONGEST = 2.0**48  # no axis has more elements, and no interpreted loop more trips
_ANY_INTEGER = 2.0**63
_OPERATORS = {
    "add": ("+", Binds.SUM),
    "subtract": ("-", Binds.SUM),
    "multiply": ("*", Binds.PRODUCT),
    "divide": ("/", Binds.PRODUCT),
    "floor_divide": ("//", Binds.PRODUCT),
    "remainder": ("%", Binds.PRODUCT),
    "left_shift": ("<<", Binds.SHIFT),
    "right_shift": (">>", Binds.SHIFT),
    "bitwise_and": ("&", Binds.BIT_AND),
    "bitwise_or": ("|", Binds.BIT_OR),
    "bitwise_xor": ("^", Binds.BIT_XOR),
}
_LOGICAL = {"bitwise_and": ("and", Binds.AND), "bitwise_or": ("or", Binds.OR)}
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")


def type_name(dtype: np.dtype) -> str:
    return imported("bool_" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}")


def literal(value: Value) -> Expression:
    number = value.const
    if value.is_complex:
        return _complex_literal(value)
    text = repr(number)
    if value.is_float and not math.isfinite(number):
        text = text.replace("inf", f"{NP}.inf").replace("nan", f"{NP}.nan")
    elif value.is_float and value.dtype != F64:
        shortest = str(value.dtype.type(number))
        text = shortest if value.dtype.type(float(shortest)) == number else text
    return Expression(text, Binds.SIGN if text.startswith("-") else Binds.ATOM, weak=True)


def _complex_literal(value: Value) -> Expression:
    parts = value.const.real, value.const.imag
    real, imag = (literal(const(part, real_dtype(value.dtype))) for part in parts)
    if imag.text == "0.0":
        return real
    if math.isfinite(parts[1]) and real.text == ("-0.0" if imag.text[0] == "-" else "0.0"):
        return Expression(f"{imag.text}j", imag.binds, weak=True)
    return call(imported("complex"), real.text, imag.text, weak=True)


def call(function: str, *arguments: str, weak: bool = False) -> Expression:
    return Expression(f"{function}({', '.join(arguments)})", weak=weak)


def method(receiver: Operand, name: str, *arguments: str) -> Expression:
    return call(f"{receiver.at(Binds.ATOM)}.{name}", *arguments)


def infix(left: Operand, symbol: str, binds: int, right: Operand) -> Expression:
    text = f"{left.at(binds)} {symbol} {right.at(binds + 1)}"
    return Expression(text, binds, left.weak and right.weak)


def negation(condition: Operand) -> Expression:
    return Expression(f"not {condition.at(Binds.NOT)}", Binds.NOT, weak=True)


def is_identity(op: Op) -> bool:
    """Only buffers are ever written, so other arrays need no copies."""
    if op.kind is not Kind.MAP:
        return op.kind in (Kind.FREEZE, Kind.BORROW)
    is_whole = op.outs[0].dtype.kind in "biu"
    return op.function in ("copy", "stop_gradient") or (op.function in _ROUNDINGS and is_whole)


class Expressions:
    def __init__(self) -> None:
        self.operands: dict[Value, Operand] = {}
        self.magnitudes: dict[Value, float] = {}  # of the integers known to be far from overflow

    def __getitem__(self, value: Value) -> Operand:
        return literal(value) if value.const is not None else self.operands[value]

    def strong(self, value: Value) -> Operand:
        """As a NumPy scalar or array."""
        operand = self[value]
        return call(type_name(value.dtype), operand.at()) if operand.weak else operand

    def shape(self, dims: Sequence[Value]) -> str:
        return tuple_text([self[dim].at() for dim in dims])

    def magnitude(self, value: Value) -> float:
        if value.const is not None:
            return abs(value.const)
        return self.magnitudes.get(value, _ANY_INTEGER)

    def of(self, op: Op) -> Expression:
        array, out = op.args[0], op.outs[0]
        match op.kind:
            case Kind.MAP:
                return self.map(op.function, op.args, out)
            case Kind.REDUCE:
                return self.reduce(array, *op.reduction)
            case Kind.MATMUL if op.attr == "mulz":
                return call(imported("matmulz"), self[array].at(), self[op.args[1]].at())
            case Kind.MATMUL:
                return infix(self[array], "@", Binds.PRODUCT, self[op.args[1]])
            case Kind.VIEW:
                return self.view(op)
            case Kind.TRANSPOSE if op.order == (1, 0):
                return Expression(f"{self[array].at(Binds.ATOM)}.T")
            case Kind.TRANSPOSE:
                return method(self[array], "transpose", *map(str, op.order))
            case Kind.RESHAPE:
                return method(self[array], "reshape", *(self[dim].at() for dim in out.shape))
            case Kind.LOAD:
                return self.element(array, op.args[1:])
            case Kind.BUFFER if array.made_by("broadcast"):
                return self.filled(array.operands[0], out.shape)
            case Kind.BUFFER | Kind.SNAPSHOT:
                return method(self[array], "copy")
            case Kind.LENGTH:
                self.magnitudes[out] = LONGEST
                return call(imported("len"), self[array].at(), weak=True)
        raise NotImplementedError(f"the operation {op.kind} has no Python form")

    # Element-wise operations

    def map(self, name: str, args: Sequence[Value], out: Value) -> Expression:
        if name == "cast":
            return self.cast(args[0], out.dtype)
        if name == "broadcast":
            if out.is_small or (args[0].const is not None and len(out.shape) == 1):
                return self.filled(args[0], out.shape)
            return call(f"{NP}.broadcast_to", self.strong(args[0]).at(), self.shape(out.shape))
        if name == "where":
            return self.where(args, out)
        if isinstance(name, InnerLoop):
            return self.ufunc(name, args)
        operands = [self[arg] for arg in args]
        if not out.shape and args[0].dtype == BOOL:
            if name in _LOGICAL:
                text = infix(operands[0], *_LOGICAL[name], operands[1]).text
                return Expression(text, _LOGICAL[name][1], weak=True)
            if name == "invert":
                return negation(operands[0])
        if not out.shape and args[0].dtype == I64 and name not in OVERFLOWS:
            magnitude = self.result_magnitude(name, args)
            if magnitude < _ANY_INTEGER / 2:
                self.magnitudes[out] = magnitude
                return self.apply(name, operands, out)
            if name in ("maximum", "minimum"):
                return self.apply(name, operands, out)
        if all(operand.weak for operand in operands):
            operands[0] = self.strong(args[0])
        result = self.apply(name, operands, out)
        ufunc = evaluator(name)
        if ufunc is not None and args[0].dtype.kind != "f":
            types = *(arg.dtype for arg in args), None
            if ufunc.resolve_dtypes(types)[-1] != out.dtype:  # type: ignore[attr-defined]
                return method(result, "astype", type_name(out.dtype))
        return result

    def result_magnitude(self, name: str, args: Sequence[Value]) -> float:
        """A bound on a result for which Python's integers agree with NumPy's; otherwise inf."""
        first, last = self.magnitude(args[0]), self.magnitude(args[-1])
        match name:
            case "add" | "subtract":
                return first + last
            case "multiply":
                return first * last
            case "negative" | "absolute" | "maximum" | "minimum":
                return max(first, last)
            case "floor_divide" | "remainder" if args[1].const not in (None, 0, -1):
                return first if name == "floor_divide" else last
        return 1 if name in COMPARISONS else math.inf

    def apply(self, name: str, operands: Sequence[Operand], out: Value) -> Expression:
        first, last = operands[0], operands[-1]
        texts = [operand.at() for operand in operands]
        if name in _OPERATORS:
            return infix(first, *_OPERATORS[name], last)
        if name in COMPARISONS:
            text = f"{first.at(Binds.BIT_OR)} {COMPARISONS[name]} {last.at(Binds.BIT_OR)}"
            return Expression(text, Binds.COMPARISON, first.weak and last.weak)
        match name:
            case "negative" | "invert":
                sign = "-" if name == "negative" else "~"
                return Expression(sign + first.at(Binds.POWER), Binds.SIGN, first.weak)
            case "power" if out.is_float:
                return Expression(f"{first.at(Binds.ATOM)} ** {last.at(Binds.SIGN)}", Binds.POWER)
            case "square" if not out.shape and out.is_float:
                return infix(first, "*", Binds.PRODUCT, first)
            case "real" | "imag":
                return Expression(f"{first.at(Binds.ATOM)}.{name}")
            case "complex":
                return call(imported("from_parts"), *texts)
            case "absolute":
                return call(imported("abs"), *texts, weak=first.weak)
            case "maximum" | "minimum" if not out.shape and out.dtype == I64:
                return call(imported(name[:3]), *texts, weak=first.weak or last.weak)
        if evaluator(name):
            return call(f"{NP}.{name}", *texts)
        return call(imported(name), *texts, weak=name in OVERFLOWS and not out.shape)

    def ufunc(self, loop: InnerLoop, args: Sequence[Value]) -> Expression:
        given, operands = iter(args), []
        for dtype in loop.inputs:
            parts = [self.typed(next(given), part).at() for part in reals([dtype])]
            operands.append(call(imported("join_parts"), *parts).at() if parts[1:] else parts[0])
        module = imported("special") if loop.module == SPECIAL else NP
        text = call(f"{module}{'._ufuncs' * loop.name.startswith('_')}.{loop.name}", *operands).text
        picks = [
            f"[{position}]" * (len(loop.outputs) > 1) + part
            for position, dtype in enumerate(loop.outputs)
            for part in ((".real", ".imag") if dtype.kind == "c" else ("",))
        ]
        result = Expression(text + picks[loop.result])
        is_carried = loop.dtype == loop.carrier
        return result if is_carried else method(result, "astype", type_name(loop.carrier))

    def typed(self, value: Value, dtype: np.dtype) -> Operand:
        return self.strong(value) if value.dtype == dtype else self.cast(value, dtype)

    def cast(self, value: Value, dtype: np.dtype) -> Expression:
        if value.shape or (dtype.kind in "iu" and value.dtype != BOOL):
            return method(self.strong(value), "astype", type_name(dtype))
        is_exact = value.dtype in (BOOL, F64) or (value.dtype == I64 and dtype == F64)
        return call(type_name(dtype), (self[value] if is_exact else self.strong(value)).at())

    def where(self, args: Sequence[Value], out: Value) -> Expression:
        condition, first, second = (self[arg] for arg in args)
        if out.shape:
            if first.weak and second.weak and out.dtype not in (BOOL, F64):
                first = self.strong(args[1])
            return call(f"{NP}.where", condition.at(), first.at(), second.at())
        if out.dtype == I64:
            self.magnitudes[out] = max(map(self.magnitude, args[1:]))
        text = f"{first.at(Binds.OR)} if {condition.at(Binds.OR)} else {second.at()}"
        return Expression(text, Binds.CHOICE, first.weak or second.weak)

    # Whole arrays

    def filled(self, value: Value, dims: Sequence[Value]) -> Expression:
        shape = self[dims[0]].at() if len(dims) == 1 else self.shape(dims)
        dtype = type_name(value.dtype)
        if value is const(0, value.dtype):
            return call(f"{NP}.zeros", shape, *([] if value.dtype == F64 else [dtype]))
        return call(f"{NP}.full", shape, self[value].at(), dtype)

    def reduce(self, array: Value, name: str, axes: tuple[int, ...]) -> Expression:
        options = []
        if len(axes) < len(array.shape):
            options.append(f"axis={axes[0] if len(axes) == 1 else axes}")
        if array.dtype == BOOL:
            return method(self[array], "all" if name == "minimum" else "any", *options)
        if name == "add":
            if array.dtype.kind in "iu" and array.dtype != I64:
                options.append(f"dtype={type_name(array.dtype)}")
            return method(self[array], "sum", *options)
        if not all(array.shape[axis].const for axis in axes):
            start = literal(const(identity(name, array.dtype), array.dtype))
            options.append(f"initial={start.text}")
        return method(self[array], {"maximum": "max", "minimum": "min"}[name], *options)

    def element(self, array: Value, index: Sequence[Value]) -> Expression:
        subscript = ", ".join(self[position].at() for position in index)
        return Expression(f"{self[array].at(Binds.ATOM)}[{subscript}]")

    def view(self, op: Op) -> Expression:
        array, starts = op.args[0], iter(op.args[1:])
        wholes: list[Value | None] = list(array.shape)
        if array.in_buffer and array.root.kind is Kind.GROWABLE:
            wholes = [None] * len(wholes)
        sizes, lengths = iter(wholes), iter(op.outs[0].shape)
        subscript, trimming = [], []
        for entry in op.subscripts:
            whole = None if entry == NEW else next(sizes)
            if entry == AT:
                subscript.append(self[next(starts)].at())
                continue
            length = next(lengths)
            trimming.append(":")
            if entry in (ALL, NEW):
                subscript.append(":" if entry == ALL else "None")
            elif entry > 0:
                subscript.append(self.forward_slice(next(starts), length, entry, whole))
            else:
                # Its stop may lie before the first element, which no index can say.
                subscript.append(f"{self[next(starts)].at()}::{entry}")
                trimming[-1] = f":{self[length].at()}"
        text = self[array].at(Binds.ATOM)
        for entries in (subscript, trimming):
            while entries[-1:] == [":"]:
                entries.pop()
            text += f"[{', '.join(entries)}]" if entries else ""
        return Expression(text)

    def forward_slice(self, start: Value, length: Value, step: int, whole: Value | None) -> str:
        stop = linear.combine(linear.terms(start), linear.terms(length), step)
        margin = linear.combine(stop, linear.terms(whole), -1) if whole is not None else None
        if not set(stop) - {None}:
            end = str(stop.get(None, 0))
        elif (
            margin is not None
            and not set(margin) - {None}
            and linear.least(linear.terms(start)) >= 0
        ):
            end = str(margin[None]) if margin.get(None, 0) < 0 else ""
        else:
            span = self[length]
            if step != 1:
                span = infix(literal(const(step)), "*", Binds.PRODUCT, span)
            end = span.at() if start is ZERO else infix(self[start], "+", Binds.SUM, span).text
        begin = "" if start is ZERO else self[start].at()
        return f"{begin}:{end}" if step == 1 else f"{begin}:{end}:{step}"
