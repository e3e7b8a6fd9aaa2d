"""Values, operations and blocks.

A program is a pure function of its inputs. Its operations, as `kind(arguments) -> outputs`:

    map(*operands) -> y           element-wise function `attr`, broadcasting as NumPy does
    reduce(a) -> y                `attr` is (function, axes)
    matmul(a, b) -> y             one or two dimensions each, and not both one
    invert(a) -> inverse, det     of a small matrix
    view(a, *starts) -> y         `attr` has, for each axis, ALL, AT, NEW or a slice's step
    transpose(a), reshape(a)      the other views; only dense arrays are reshaped
    load(a, *index) -> y
    store(a, *index, x)           sets, or adds if `attr` is true
    assign(a, x)                  the same for a whole array
    buffer(x) -> a                a writable copy
    snapshot(a) -> x              an immutable copy of (a view of) a buffer
    freeze(a) -> x                the same with no copy, as the buffer is never written again
    borrow(a) -> x                a copy that stands for an alias, so neither may be written
    pad(a) -> x                   a copy with zeros after it, which stands for `a` itself
    growable() -> a               a list's buffer; reserve(a, n) grows it, length(a) measures it
    push(x), pop() -> x           `attr` is the Stack
    call(*operands) -> *outputs   `attr` is the Callback
    inner(*operands) -> *outputs  `attr` holds a program, which replaces it after differentiation
    check(condition)              abandons the run where false; `attr` says why
    if(condition) -> *outputs     two blocks
    loop(start, stop, go, *initial) -> end, *final
                                  `attr` is the step; the block takes (index, *carried) and gives
                                  (go, *carried); `end` is the first index that was not run
    checkpoint() -> *outputs      one block, run again by the backward pass
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adcompiler._errors import Location

F64, F32, I64, BOOL = np.dtype("f8"), np.dtype("f4"), np.dtype("i8"), np.dtype("?")
ALL, AT, NEW = "all", "at", "new"
VIEWS = frozenset({"view", "transpose", "reshape"})
WRITES = frozenset({"store", "assign", "reserve"})
BUFFERS = frozenset({"buffer", "growable"})
FOREVER = 2**62  # the stop of a `while` loop
NAN_FOUND = "a derivative is NaN"  # the check that sends a run to its careful variant
SMALL = 64  # arrays of at most this constant size live in registers


class Value:
    """A scalar, or an array whose dimensions are integer values."""

    __slots__ = "dtype", "shape", "name", "op", "block", "const", "dense", "terms", "low", "high"

    def __init__(self, dtype: np.dtype, shape: "Sequence[Value]" = (), name: str = "") -> None:
        self.dtype, self.shape, self.name = dtype, tuple(shape), name
        self.op: Op | None = None
        self.block: Block | None = None
        self.const: Any = None
        self.dense = True  # in C order, with no gaps
        # What is known of an integer: a linear form (None keys the offset), and its bounds.
        self.terms: dict[Value | None, int] | None = None
        self.low: Value | None = None
        self.high: Value | None = None

    @property
    def kind(self) -> str:
        return self.op.kind if self.op else ""

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def static_size(self) -> int | None:
        sizes = [dim.const for dim in self.shape]
        return None if None in sizes else math.prod(sizes)

    @property
    def is_small(self) -> bool:
        """True of scalars too."""
        return 0 < (self.static_size or 0) <= SMALL

    @property
    def root(self) -> "Value":
        value = self
        while value.op is not None and value.op.kind in VIEWS:
            value = value.op.args[0]
        return value

    @property
    def in_buffer(self) -> bool:
        return self.root.kind in BUFFERS

    def made_by(self, function: str) -> bool:
        return self.op is not None and self.op.kind == "map" and self.op.attr == function

    @property
    def operands(self) -> "list[Value]":
        return self.op.args if self.op else []

    @property
    def type_name(self) -> str:
        name = "bool" if self.dtype == BOOL else f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        dims = ", ".join(":" if dim.const is None else str(dim.const) for dim in self.shape)
        return f"{name}[{dims}]" if dims else name


_constants: dict[tuple[np.dtype, str], Value] = {}


def const(number: Any, dtype: np.dtype = I64) -> Value:
    """Equal constants are one object, so that `is` compares them."""
    with np.errstate(over="ignore"):
        number = dtype.type(number).item()
    key = dtype, repr(number)
    if key not in _constants:
        value = Value(dtype)
        value.const = number
        _constants.setdefault(key, value)
    return _constants[key]


TRUE, FALSE, ZERO, ONE = const(True, BOOL), const(False, BOOL), const(0), const(1)


@dataclass(eq=False)
class Stack:
    """Holds one variable's values, from the forward pass for the backward pass."""

    name: str
    type: str
    once: bool  # outside every loop, so it holds one value at most


@dataclass(frozen=True)
class Callback:
    """A Python expression, with `{0}`, `{1}`... for the operands."""

    template: str
    effect: str = ""  # "output", "draw" or "error"; empty if it may be dropped or repeated
    function: str = ""  # if set, it is this function of its operands, and can be differentiated
    symbol: str = ""  # NumPy's C function for the draw, whose operand is the generator's address

    @staticmethod
    def applying(function: str, count: int) -> "Callback":
        operands = ", ".join(f"{{{position}}}" for position in range(count))
        return Callback(f"{function}({operands})", function=function)


class Adjoint(Location):
    """Marks the arithmetic of derivatives, which may be reordered as the user's may not."""

    origin: Location  # for a region, the very object that its forward half has

    @classmethod
    def of(cls, where: Location | None) -> "Adjoint | None":
        if where is None:
            return None
        marked = cls(*where)
        marked.origin = where
        return marked


@dataclass(eq=False, slots=True)
class Op:
    kind: str
    args: list[Value]
    outs: list[Value]
    attr: Any = None
    blocks: "Sequence[Block]" = ()
    where: Location | None = None

    def __post_init__(self) -> None:
        for out in self.outs:
            out.op = self

    @property
    def reads(self) -> list[Value]:
        """The arguments and dimensions that it needs, apart from what its blocks need."""
        if self.kind == "growable":
            return []
        arrays = [*self.outs, *self.args]
        return self.args + [dim for value in arrays for dim in value.shape]

    @property
    def is_adjoint(self) -> bool:
        return isinstance(self.where, Adjoint)

    @property
    def has_effect(self) -> bool:
        return self.kind == "check" or (self.kind == "call" and bool(self.attr.effect))


@dataclass(eq=False, slots=True)
class Block:
    parent: "Block | None" = None
    is_loop: bool = False
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    known: dict[Any, Any] = field(default_factory=dict)  # the builder's common subexpressions
    depth: int = 0
    loop_depth: int = 0

    def __post_init__(self) -> None:
        if self.parent is not None:
            self.depth = self.parent.depth + 1
            self.loop_depth = self.parent.loop_depth + self.is_loop

    def own(self, value: Value) -> Value:
        value.block = self
        return value

    def add_param(self, value: Value) -> Value:
        self.params.append(self.own(value))
        return value

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """The (source, destination) pairs that a region passes along unchanged."""
    if op.kind == "loop":
        (body,) = op.blocks
        carried = zip(op.args[3:], body.params[1:], body.results[1:], op.outs[1:], strict=True)
        for initial, param, result, final in carried:
            yield from ((initial, param), (result, param), (initial, final), (result, final))
    else:
        for block in op.blocks:
            yield from zip(block.results, op.outs, strict=True)


def all_reads(op: Op) -> Iterator[Value]:
    """What it and everything inside it read, including values made inside."""
    yield from op.reads
    for block in op.blocks:
        yield from block.results
        for inner in block.ops:
            yield from all_reads(inner)
