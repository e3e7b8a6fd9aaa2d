"""Makes operations, folding constants and sharing repeated ones as it goes."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.failures import CheckFailed, Failure
from adcompiler._compiler.ir.functions import PREDICATES, evaluator
from adcompiler._compiler.ir.nodes import (
    ALL,
    AT,
    BOOL,
    FALSE,
    I64,
    NEW,
    ONE,
    TRUE,
    VIEWS,
    Adjoint,
    Attribute,
    Block,
    Callback,
    Kind,
    Op,
    Reduction,
    Value,
    const,
    real_dtype,
)
from adcompiler._errors import Location

Shape = Sequence[Value]
_SHARED = VIEWS | {Kind.MAP, Kind.REDUCE, Kind.MATMUL, Kind.FOREIGN, Kind.LOAD, Kind.CHECK}


def broadcast_shape(*shapes: Shape) -> tuple[Value, ...]:
    """Dimensions other than the constant 1 are taken to agree."""
    result: list[Value] = [ONE] * max(map(len, shapes))
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            if result[axis] is ONE or (dim.const is not None and dim is not ONE):
                result[axis] = dim
    return tuple(result)


def _result_dtype(name: str, operand: np.dtype) -> np.dtype:
    if name == "complex":
        return np.promote_types(operand, np.complex64)
    if name in ("real", "imag", "absolute"):
        return real_dtype(operand)
    return BOOL if name in PREDICATES else operand


@functools.lru_cache(4096)
def _computed(function: Callable[..., Any], *args: Value) -> Value:
    with np.errstate(all="ignore"):
        number = function(*(arg.dtype.type(arg.const) for arg in args))
    return const(number, number.dtype)


def same_extent(first: Shape, second: Shape) -> bool:
    """Whether shapes that broadcast together have the same size on every axis."""
    return [dim is ONE for dim in first] == [dim is ONE for dim in second]


class Builder:
    """With `pure` off, any array may still be written, so none is shared or simplified."""

    def __init__(self, block: Block | None = None, pure: bool = True) -> None:
        self.block = block or Block()
        self.pure = pure
        self.where: Location | None = None
        self.handler: tuple[str, ...] = ()  # the `spots` of a check that is given none

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def child(self, is_loop: bool = False) -> Block:
        return Block(self.block, is_loop)

    def _recall(self, key: Any) -> Any:
        block: Block | None = self.block
        while block is not None:
            if key in block.known:
                return block.known[key]
            block = block.parent
        return None

    def emit(
        self,
        kind: Kind,
        args: Sequence[Value],
        outs: Sequence[Value] = (),
        attr: Attribute = None,
        blocks: Sequence[Block] = (),
    ) -> list[Value]:
        is_kernel = isinstance(attr, Callback) and attr.kernel is not None
        if (kind in _SHARED or is_kernel) and self._is_stable(kind, args, outs):
            key = kind, attr, *args, *[(out.dtype, out.shape) for out in outs]
            if (earlier := self._recall(key)) is not None:
                return list(earlier)
            self.block.known[key] = outs
        outs = [self.block.own(out) for out in outs]
        self.block.ops.append(Op(kind, list(args), outs, attr, blocks, self.where))
        return outs

    def _is_stable(self, kind: Kind, args: Sequence[Value], outs: Sequence[Value]) -> bool:
        if not self.pure:
            return not any(value.shape for value in (*args, *outs))
        if kind in VIEWS:
            return args[0].root.kind is not Kind.GROWABLE  # it moves as it grows
        return kind is not Kind.LOAD or not args[0].in_buffer

    def make(
        self,
        kind: Kind,
        args: Sequence[Value],
        dtype: np.dtype,
        shape: Shape = (),
        attr: Attribute = None,
    ) -> Value:
        return self.emit(kind, args, [Value(dtype, shape)], attr)[0]

    def like(self, kind: Kind, source: Value, attr: Attribute = None) -> Value:
        return self.make(kind, [source], source.dtype, source.shape, attr)

    # Element-wise operations

    def map(self, name: str, *args: Value) -> Value:
        """The operands have one dtype, apart from the condition of `where`."""
        dtype = _result_dtype(name, args[-1].dtype)
        if not any(arg.shape for arg in args):
            if dtype == I64 and name in ("add", "subtract", "multiply", "negative"):
                if (result := self._linear(name, args)) is not None:
                    return result
            return self._fold(name, args) or self.make(Kind.MAP, args, dtype, (), name)
        shape = broadcast_shape(*(arg.shape for arg in args))
        if not self.pure:
            return self.make(Kind.MAP, args, dtype, shape, name)
        if any(arg.made_by("broadcast") for arg in args):
            narrow = [arg.operands[0] if arg.made_by("broadcast") else arg for arg in args]
            return self.broadcast(self.map(name, *narrow), shape)
        if (folded := self._fold(name, args)) is not None:
            return self.broadcast(folded, shape)
        return self.make(Kind.MAP, args, dtype, shape, name)

    def _fold(self, name: str, args: Sequence[Value]) -> Value | None:
        """Only identities that hold bit for bit."""
        first, last = args[0], args[-1]
        if all(arg.const is not None for arg in args) and (function := evaluator(name)):
            return _computed(function, *args)
        if last.is_complex and name in ("multiply", "divide"):
            if not isinstance(self.where, Adjoint):
                return None  # a factor of 1 + 0j can change the sign of a zero
        match name:
            case "real" | "imag" if first.const is not None:
                return const(getattr(first.const, name), real_dtype(first.dtype))
            case "real" | "imag" if first.made_by("complex") and not first.shape:
                return first.operands[name == "imag"]
            case "complex" if None not in (first.const, last.const):
                return const(complex(first.const, last.const), _result_dtype(name, first.dtype))
            case "where" if first.const is not None:
                return args[1] if first.const else last
            case "where" if args[1] is last:
                return last
            case "where" if args[1] is TRUE:
                return self.map("bitwise_or", first, last)
            case "where" if last is FALSE:
                return self.map("bitwise_and", first, args[1])
            case "where" if args[1] is FALSE:
                return self.map("bitwise_and", self.negate(first), last)
            case "multiply" | "mulz" if first.const == 1:
                return last
            case "multiply" | "mulz" | "divide" if last.const == 1:
                return first
            case "multiply" | "mulz" if last.const == -1:
                return self.map("negative", first)
            case "multiply" | "mulz" if first.const == -1:
                return self.map("negative", last)
            case "mulz" if first.const is not None:
                return first if first.const == 0 else self.map("multiply", first, last)
            case "negative" | "invert" if first.made_by(name):
                return first.operands[0]
            case "add" if last.made_by("negative"):
                return self.map("subtract", first, last.operands[0])
            case "bitwise_and" | "bitwise_or" if first.dtype == BOOL:
                for known, other in ((first, last), (last, first)):
                    if known.const is not None:
                        return known if known.const == (name == "bitwise_or") else other
            case "power" if last.const is not None and last.is_float:
                return self._power(first, last.const)
        return None

    def _power(self, base: Value, exponent: complex) -> Value | None:
        if exponent == 0:
            return const(1, base.dtype)
        if exponent == -1:
            return self.map("divide", const(1, base.dtype), base)
        if exponent in (1, 2):
            return base if exponent == 1 else self.map("square", base)
        return None

    def _linear(self, name: str, args: Sequence[Value]) -> Value | None:
        first, last = linear.terms(args[0]), linear.terms(args[-1])
        if name == "negative":
            form = linear.combine({}, first, -1)
        elif name != "multiply":
            form = linear.combine(first, last, 1 if name == "add" else -1)
        elif args[0].const is not None:
            form = linear.combine({}, last, args[0].const)
        elif args[1].const is not None:
            form = linear.combine({}, first, args[1].const)
        else:
            return self.hoisted(name, args)
        small = all(abs(weight) < 2**62 for weight in form.values())
        return self.from_terms(form) if small else None

    def from_terms(self, form: linear.Terms) -> Value:
        """The one value that has this linear form."""
        symbols = [symbol for symbol in form if symbol is not None]
        offset = form.get(None, 0)
        if not symbols:
            return const(offset)
        if len(form) == 1 and form[symbols[0]] == 1:
            return symbols[0]
        key = frozenset(form.items())
        if (earlier := self._recall(key)) is not None:
            return earlier
        last = None if offset else max(symbols, key=lambda s: (linear.depth(s), form[s] < 0))
        rest = {symbol: weight for symbol, weight in form.items() if symbol is not last}
        if not rest:
            result = self.hoisted("multiply", [const(form[last]), symbols[0]])
        else:
            part = self.from_terms({last: abs(form[last])})
            name = "add" if form[last] > 0 else "subtract"
            result = self.hoisted(name, [self.from_terms(rest), part])
        assert result.block is not None
        result.terms, result.block.known[key] = form, result
        return result

    def hoisted(self, name: str, args: Sequence[Value]) -> Value:
        """Integers go as far out as they can, so that a shape outlives the region that made it."""
        block, needed = self.block, max(map(linear.depth, args))
        while block.depth > needed and block.parent is not None:
            block = block.parent
        with self.inside(block):
            return self.make(Kind.MAP, args, I64, (), name)

    def add(self, first: Value, second: Value) -> Value:
        return self.map("add", first, second)

    def subtract(self, first: Value, second: Value) -> Value:
        return self.map("subtract", first, second)

    def multiply(self, first: Value, second: Value) -> Value:
        return self.map("multiply", first, second)

    def negate(self, condition: Value) -> Value:
        return self.map("invert", condition)

    def cast(self, value: Value, dtype: np.dtype) -> Value:
        if value.dtype == dtype:
            return value
        if value.is_complex and dtype.kind != "c":
            return self.cast(self.map("real", value), dtype)
        if value.const is not None and (dtype.kind in "fcb" or not value.is_float):
            with np.errstate(over="ignore"):
                return const(np.array(value.const, value.dtype).astype(dtype), dtype)
        if self.pure and value.made_by("broadcast"):
            return self.broadcast(self.cast(value.operands[0], dtype), value.shape)
        return self.make(Kind.MAP, [value], dtype, value.shape, "cast")

    def broadcast(self, value: Value, shape: Shape) -> Value:
        if same_extent(value.shape, shape) and (self.pure or not shape):
            return value
        if self.pure and value.made_by("broadcast"):
            value = value.operands[0]
        return self.make(Kind.MAP, [value], value.dtype, shape, "broadcast")

    def zeros(self, like: Value) -> Value:
        return self.broadcast(const(0, like.dtype), like.shape)

    def copy(self, value: Value) -> Value:
        """Never shared with an equal copy."""
        result = self.block.own(Value(value.dtype, value.shape))
        self.block.ops.append(Op(Kind.MAP, [value], [result], "copy", (), self.where))
        return result

    def check(
        self,
        condition: Value,
        reason: str,
        error: type[CheckFailed] = CheckFailed,
        spots: tuple[str, ...] = (),
    ) -> None:
        if condition is not TRUE:
            self.emit(Kind.CHECK, [condition], (), Failure(reason, error, spots or self.handler))

    # Whole arrays

    def reduce(self, name: str, array: Value, axes: Sequence[int]) -> Value:
        shape = [dim for axis, dim in enumerate(array.shape) if axis not in axes]
        if not axes:
            return array if self.pure or not shape else self.copy(array)
        return self.make(
            Kind.REDUCE, [array], array.dtype, shape, Reduction(name, tuple(sorted(axes)))
        )

    def matmul(self, left: Value, right: Value) -> Value:
        if len(left.shape) == len(right.shape) == 1:
            return self.reduce("add", self.multiply(left, right), [0])
        return self.make(
            Kind.MATMUL, [left, right], left.dtype, (*left.shape[:-1], *right.shape[1:])
        )

    def view(self, array: Value, spec: Sequence[Any], starts: Shape, shape: Shape) -> Value:
        if all(entry == ALL for entry in spec):
            return array
        if not shape:
            return self.load(array, starts)
        if self._is_uniform(array):
            return self.broadcast(array.operands[0], shape)
        if self.pure and array.made_by("broadcast") and starts:
            return self.broadcast(self._view_of_source(array, spec, starts, shape), shape)
        result = self.make(Kind.VIEW, [array, *starts], array.dtype, shape, tuple(spec))
        kept = [entry for entry in spec if entry != NEW]
        while kept and kept[0] == AT:
            kept.pop(0)
        result.dense = (
            array.dense and kept[:1] in ([], [ALL], [1]) and all(e == ALL for e in kept[1:])
        )
        return result

    def _unstretched(self, broadcast: Value) -> Value:
        """Its operand, with as many axes."""
        (source,) = broadcast.operands
        return self.expand(source, range(len(broadcast.shape) - len(source.shape)))

    def _view_of_source(
        self, broadcast: Value, spec: Sequence[Any], starts: Shape, shape: Shape
    ) -> Value:
        """A part of a broadcast repeats a part of its operand, so no cotangent has its size."""
        source = self._unstretched(broadcast)
        own_dims, firsts, dims = iter(source.shape), iter(starts), iter(shape)
        entries, own_starts, own_shape = [], [], []
        for entry in spec:
            own = ONE if entry == NEW else next(own_dims)
            start = None if entry in (ALL, NEW) else next(firsts)
            length = None if entry == AT else next(dims)
            if own is ONE and start is not None:
                entry, start = (AT, const(0)) if entry == AT else (ALL, None)
            entries.append(entry)
            own_starts += [] if start is None else [start]
            own_shape += [] if length is None else [own if start is None else length]
        return self.view(source, entries, own_starts, own_shape)

    def _is_uniform(self, array: Value) -> bool:
        return self.pure and array.made_by("broadcast") and not array.operands[0].shape

    def row(self, array: Value, index: Shape) -> Value:
        """Indexes the leading axes."""
        rest = array.shape[len(index) :]
        return self.view(array, [AT] * len(index) + [ALL] * len(rest), index, rest)

    def expand(self, array: Value, axes: Sequence[int]) -> Value:
        """Inserts axes of length 1, at these positions of the result."""
        rank, dims = len(array.shape) + len(axes), iter(array.shape)
        shape = [ONE if axis in axes else next(dims) for axis in range(rank)]
        if not array.shape:
            return self.broadcast(array, shape)
        return self.view(array, [NEW if axis in axes else ALL for axis in range(rank)], (), shape)

    def transpose(self, array: Value, order: Sequence[int] = (1, 0)) -> Value:
        if (op := array.op) is not None and op.kind is Kind.TRANSPOSE:
            array, order = op.args[0], [op.order[axis] for axis in order]
        if list(order) == sorted(order):
            return array
        shape = [array.shape[axis] for axis in order]
        if self._is_uniform(array):
            return self.broadcast(array.operands[0], shape)
        result = self.make(Kind.TRANSPOSE, [array], array.dtype, shape, tuple(order))
        result.dense = False
        return result

    def reshape(self, array: Value, shape: Shape) -> Value:
        if tuple(shape) == array.shape:
            return array
        if not shape:
            return self.load(array, [const(0)] * len(array.shape))
        if not array.shape or self._is_uniform(array):
            return self.broadcast(array.operands[0] if array.shape else array, shape)
        return self.make(
            Kind.RESHAPE, [array if array.dense else self.copy(array)], array.dtype, shape
        )

    def load(self, array: Value, index: Shape) -> Value:
        if self._is_uniform(array):
            return array.operands[0]
        if self.pure and array.made_by("broadcast"):
            (source,) = array.operands
            pairs = zip(index[-len(source.shape) :], source.shape, strict=True)
            return self.load(source, [const(0) if dim is ONE else k for k, dim in pairs])
        return self.make(Kind.LOAD, [array, *index], array.dtype)

    def write(self, array: Value, index: Shape, value: Value, add: bool = False) -> None:
        """Sets or adds to `array[*index]`, an element or a subarray."""
        if len(index) == len(array.shape):
            self.emit(Kind.STORE, [array, *index, value], (), add)
        else:
            self.emit(Kind.ASSIGN, [self.row(array, index), value], (), add)

    def sum_to(self, value: Value, shape: Shape) -> Value:
        """Undoes broadcasting from `shape`."""
        extra = len(value.shape) - len(shape)
        ones = [
            a for a, dim in enumerate(shape) if dim is ONE and value.shape[extra + a] is not ONE
        ]
        total = self.reduce("add", value, [*range(extra), *(extra + axis for axis in ones)])
        return self.expand(total, ones) if ones else total

    # Regions

    def branch(self, condition: Value, then: Block, otherwise: Block) -> list[Value]:
        pairs = list(zip(then.results, otherwise.results, strict=True))
        # A backward block may own values that it has yet to be given operations for.
        is_plain = not any(v.shape or v.block in (then, otherwise) for pair in pairs for v in pair)
        if is_plain and not then.ops and not otherwise.ops:
            return [self.map("where", condition, first, second) for first, second in pairs]
        outs = [Value(first.dtype, first.shape, first.name or other.name) for first, other in pairs]
        return self.emit(Kind.IF, [condition], outs, None, (then, otherwise))

    def loop(
        self, start: Value, stop: Value, step: int, go: Value, initial: Shape, body: Block
    ) -> list[Value]:
        outs = [Value(I64), *(Value(p.dtype, p.shape, p.name) for p in body.params[1:])]
        return self.emit(Kind.LOOP, [start, stop, go, *initial], outs, step, (body,))

    @contextmanager
    def each(self, shape: Shape) -> Iterator[list[Value]]:
        """Loops, which carry nothing, over every index of a shape."""
        if not shape:
            yield []
            return
        with self.inside(self.child(is_loop=True)) as body:
            index = body.add_param(Value(I64, name="k"))
            index.low, index.high = const(0), self.subtract(shape[0], ONE)
            with self.each(shape[1:]) as rest:
                yield [index, *rest]
            body.results = [TRUE]
        self.loop(const(0), shape[0], 1, TRUE, (), body)
