"""Values, operations and blocks. A program is a block, and a pure function of its inputs."""

import enum
import functools
from collections.abc import Iterator, Sequence
from dataclasses import field
from typing import Any, Final, NamedTuple, Protocol, TypeAlias

import numpy as np

from adcompiler._compiler.ir.failures import Failure
from adcompiler._compiler.ir.templates import Slot, Template
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Location
from adcompiler._library.inner_loops import InnerLoop

F64, F32, I64, BOOL = np.dtype("f8"), np.dtype("f4"), np.dtype("i8"), np.dtype("?")
C128, C64 = np.dtype("c16"), np.dtype("c8")


def real_dtype(dtype: np.dtype) -> np.dtype:
    """That of the parts of a complex number. Any other dtype is its own."""
    return F64 if dtype == C128 else F32 if dtype == C64 else dtype


class Axis(enum.Enum):
    """What a view does with one axis, where it does not slice it."""

    ALL = "all"  # keeps it whole
    AT = "at"  # picks one index
    NEW = "new"  # adds it, with length 1

    def __repr__(self) -> str:
        return repr(self.value)


ALL: Final = Axis.ALL
AT: Final = Axis.AT
NEW: Final = Axis.NEW
Subscript: TypeAlias = Axis | int  # an integer is the step of a slice


class Kind(enum.Enum):
    """The operations, as `(arguments) -> outputs`. Names in backticks are attributes of `Op`."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and passes look these up often

    def __str__(self) -> str:
        return self.value

    MAP = "map"  # (*operands) -> y: an element-wise `function`, broadcasting as NumPy does
    REDUCE = "reduce"  # (a) -> y: a `reduction` along some axes
    # (a, b) -> y: one or two dimensions each, and not both one. In a dump, its products may be
    # those of "mulz".
    MATMUL = "matmul"

    VIEW = "view"  # (a, *starts) -> y: by its `subscripts`
    TRANSPOSE = "transpose"  # (a) -> y: a view with the axes in this `order`
    RESHAPE = "reshape"  # (a) -> y: a view of a dense array
    LOAD = "load"  # (a, *index) -> y
    STORE = "store"  # (a, *index, x): sets an element, unless it `adds` to it
    ASSIGN = "assign"  # (a, x): the same for a whole array

    BUFFER = "buffer"  # (x) -> a: a writable copy, unless it `is_uninitialised`
    SNAPSHOT = "snapshot"  # (a) -> x: an immutable copy of a buffer, or of a view of one
    FREEZE = "freeze"  # (a) -> x: the same with no copy, as the buffer is never written again
    # (a, *owners) -> x: a copy where Python may have an alias, of `a` or of a part of an owner.
    # It may not be written, and nor may they while it is in use.
    BORROW = "borrow"
    PAD = "pad"  # (a) -> x: a copy with zeros after it, for an array whose length changes in a loop
    GROWABLE = "growable"  # () -> a: the buffer of a list, which reaches its `final_length`
    RESERVE = "reserve"  # (a, n): gives a list's buffer this length
    LENGTH = "length"  # (a) -> n: of a list's buffer

    PUSH = "push"  # (x): saves a value on a `stack`
    POP = "pop"  # () -> x: takes it off again
    CALL = "call"  # (*operands) -> *outputs: runs a `callback` in Python
    NESTED = "inner"  # (*operands) -> *outputs: a `nested` program, inlined after differentiation
    INVOKE = "invoke"  # (*arguments) -> *results: of a `subroutine`; `passes/calls.py` removes it
    CHECK = "check"  # (condition): abandons the run with its `failure`, if the condition is false

    IF = "if"  # (condition) -> *outputs: two blocks
    # (start, stop, go, *initial) -> end, *final. The block takes (index, *carried) and gives
    # (go, *carried). The index moves by `step`, and `end` is the first that was not run.
    LOOP = "loop"
    CHECKPOINT = "checkpoint"  # () -> *outputs: one block, which the backward pass runs again

    # (*operands) -> *outputs: calls a C `routine`. Only a kernel's machine form makes this, after
    # differentiation.
    FOREIGN = "foreign"

    # Only the LLVM backend's scheduler makes these.
    ALLOCATE = "allocate"  # () -> a: a buffer with no contents yet
    GEMM = "gemm"  # (c, a, b): sets the buffer `c` to a product, unless it `adds` to it


VIEWS = frozenset({Kind.VIEW, Kind.TRANSPOSE, Kind.RESHAPE})
WRITES = frozenset({Kind.STORE, Kind.ASSIGN, Kind.RESERVE})
BUFFERS = frozenset({Kind.BUFFER, Kind.GROWABLE})
FOREVER = 2**62  # the stop of a `while` loop
SMALL = 64  # arrays of at most this constant size live in registers


class Label(str):
    """A value's name that the compiler has made up, and that a name of the user's may replace."""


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
    def kind(self) -> Kind | None:
        return self.op.kind if self.op else None

    @property
    def is_float(self) -> bool:
        """Real or complex, so that it can have a derivative."""
        return self.dtype.kind in "fc"

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def static_size(self) -> int | None:
        size = 1
        for dim in self.shape:
            if dim.const is None:
                return None
            size *= dim.const
        return size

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
        return self.op is not None and self.op.attr == function

    @property
    def operands(self) -> "list[Value]":
        return self.op.args if self.op else []

    @property
    def type_name(self) -> str:
        name = "bool" if self.dtype == BOOL else f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        dims = ", ".join(":" if dim.const is None else str(dim.const) for dim in self.shape)
        return f"{name}[{dims}]" if dims else name


_constants: dict[tuple[np.dtype, str], Value] = {}
_EXACT = {int: I64, float: F64, bool: BOOL}  # these need no conversion, which is slow


def const(number: Any, dtype: np.dtype = I64) -> Value:
    """Equal constants are one object, so that `is` compares them."""
    is_whole = type(number) is int  # most are, and these need no `repr` to tell them apart
    return _whole_constant(number, dtype) if is_whole else _constant(number, dtype)


def _constant(number: Any, dtype: np.dtype) -> Value:
    if dtype is not _EXACT.get(type(number)) or not -(2**63) <= number < 2**63:
        with np.errstate(over="ignore"):
            number = dtype.type(number).item()
    key = dtype, repr(number)
    if key not in _constants:
        value = Value(dtype)
        value.const = number
        _constants.setdefault(key, value)
    return _constants[key]


_whole_constant = functools.lru_cache(4096)(_constant)
TRUE, FALSE, ZERO, ONE = const(True, BOOL), const(False, BOOL), const(0), const(1)
LONGEST_AXIS = const(2**40)  # the upper bound of a length that nothing else limits


@dataclass(eq=False)
class Stack:
    """Holds one variable's values, from the forward pass for the backward pass."""

    name: str
    type: str
    once: bool  # outside every loop, so it holds one value at most


class Kernel(Protocol):
    """A library call that needs no Python. See `infer/calls/kernels.py`.

    Its programs first take `lengths_of(args + outs)` and `args`. They are shared, so copy them.
    """

    def machine_code(self, args: list[Value], outs: list[Value], used: list[bool], /) -> "Block":
        """Gives the outputs. Those that are not `used` may be zeros."""

    def pullback(
        self, args: list[Value], outs: list[Value], used: list[bool], wanted: list[int], /
    ) -> "Block":
        """Also takes `outs`, and a cotangent for each that is `used`. Gives those of `wanted`."""


def lengths_of(arrays: Sequence[Value]) -> list[Value]:
    return list(dict.fromkeys(dim for a in arrays for dim in a.shape if dim.const is None))


SORTS = "sorts"  # stands for the module of a routine that NumPy keeps with a dtype


class Routine(NamedTuple):
    """A C function of NumPy or SciPy. The outputs begin with copies of the `written` operands."""

    module: str
    name: str
    written: tuple[int, ...]
    # For a generalised ufunc: the types of its loop, and the names of each operand's core axes.
    loop: str = ""
    core_axes: tuple[tuple[str, ...], ...] = ()
    axis: int = -1  # the core axis of an operand that has only one


@dataclass(frozen=True)
class Callback:
    """A Python expression, whose slots are the operands."""

    template: Template
    # "output", "draw", "error", "escape" or "pause"; empty if it may be dropped or repeated
    effect: str = ""
    function: Template | None = None  # if set, it is this of its operands, and has derivatives
    symbol: str = ""  # NumPy's C function for the draw, whose operand is the generator's address
    kernel: Kernel | None = None  # what machine code runs in its place
    # An escape's pullback. It takes the first output and the cotangents of the float outputs, and
    # gives those of the operands at the positions `varied`.
    backward: Template | None = None
    varied: tuple[int, ...] = ()

    @property
    def needs_python(self) -> bool:
        return not (self.symbol or self.kernel)

    @staticmethod
    def applying(function: Template, count: int) -> "Callback":
        return Callback(function.call(*map(Slot, range(count))), function=function)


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


class Exposed(Location):
    """In a dump, marks an operation whose pullback may multiply zero by inf or NaN."""

    meets_infinite_weights = False  # and not only infinite partials


class Reduction(NamedTuple):
    function: str  # "add", "maximum" or "minimum"
    axes: tuple[int, ...]

    def __str__(self) -> str:
        return str(tuple(self))


class Nested(Protocol):
    """A program inside an operation, which knows its own derivative. See `autodiff/nested.py`."""

    program: "Block"

    def evaluate(self, b: Any, args: list[Value], products: Any, /) -> list[Value]: ...

    def pull_back(
        self,
        b: Any,
        args: list[Value],
        seeds: Sequence[Value | None],
        wanted: list[int],
        products: Any,
        /,
    ) -> dict[int, Value]: ...


@dataclass(eq=False)
class Subroutine:
    """A function that is not inlined. Its body may also read values from before its first call."""

    name: str
    body: "Block"
    deepest: int  # how many of its calls may be in progress at once


Attribute: TypeAlias = (
    str
    | int
    | tuple[Subscript, ...]
    | Reduction
    | Stack
    | Callback
    | Routine
    | Nested
    | Subroutine
    | Failure
    | Value
    | None
)


@dataclass(eq=False, slots=True)
class Op:
    """Passes copy `attr` as it is, and read it through the property that is named for its kind."""

    kind: Kind
    args: list[Value]
    outs: list[Value]
    attr: Attribute = None
    blocks: "Sequence[Block]" = ()
    where: Location | None = None

    def __post_init__(self) -> None:
        for out in self.outs:
            out.op = self

    def _attribute(self, *kinds: Kind) -> Any:
        assert self.kind in kinds, f"{self.kind} has no such attribute"
        return self.attr

    @property
    def function(self) -> str:
        return self._attribute(Kind.MAP)

    @property
    def reduction(self) -> Reduction:
        return self._attribute(Kind.REDUCE)

    @property
    def subscripts(self) -> tuple[Subscript, ...]:
        return self._attribute(Kind.VIEW)

    @property
    def order(self) -> tuple[int, ...]:
        return self._attribute(Kind.TRANSPOSE)

    @property
    def adds(self) -> bool:
        return self._attribute(Kind.STORE, Kind.ASSIGN, Kind.GEMM)

    @property
    def final_length(self) -> Value:
        return self._attribute(Kind.GROWABLE)

    @property
    def stack(self) -> Stack:
        return self._attribute(Kind.PUSH, Kind.POP)

    @property
    def callback(self) -> Callback:
        return self._attribute(Kind.CALL)

    @property
    def routine(self) -> Routine:
        return self._attribute(Kind.FOREIGN)

    @property
    def nested(self) -> Nested:
        return self._attribute(Kind.NESTED)

    @property
    def subroutine(self) -> Subroutine:
        return self._attribute(Kind.INVOKE)

    @property
    def failure(self) -> Failure:
        return self._attribute(Kind.CHECK)

    @property
    def step(self) -> int:
        return self._attribute(Kind.LOOP)

    @property
    def is_uninitialised(self) -> bool:
        """Whether a buffer's first contents are never read."""
        return bool(self._attribute(Kind.BUFFER))

    @property
    def inner_loop(self) -> InnerLoop | None:
        """The ufunc's loop that it calls, if it does."""
        return self.attr if isinstance(self.attr, InnerLoop) else None

    def maps(self, *functions: str) -> bool:
        """Whether it is one of these element-wise functions."""
        return self.attr in functions

    @property
    def reads(self) -> list[Value]:
        """The arguments and dimensions that it needs, apart from what its blocks need."""
        if self.kind is Kind.GROWABLE:
            return []
        found = self.args.copy()
        for value in self.outs + self.args:
            found += value.shape
        return found

    @property
    def is_adjoint(self) -> bool:
        return isinstance(self.where, Adjoint)

    @property
    def is_pause(self) -> bool:
        """Whether the program returns its operands here, and is resumed with its outputs."""
        return self.kind is Kind.CALL and self.callback.effect == "pause"

    @property
    def has_effect(self) -> bool:
        if self.kind is Kind.CALL:
            return bool(self.callback.effect)
        return self.kind is Kind.CHECK or self.kind is Kind.INVOKE


class Interleaved(NamedTuple):
    """The parameters and results that are complex to Python, and hold the parts on a last axis."""

    params: tuple[int, ...] = ()
    results: tuple[int, ...] = ()
    pause_operands: tuple[int, ...] = ()
    pause_outputs: tuple[int, ...] = ()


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
    is_separable: bool = False  # of a loop's body: a pass has made its trips fit for threads
    interleaved: Interleaved = Interleaved()  # of a program that is ready for machine code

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


def dependencies(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each value that the operation reads, with each that it computes or writes from it."""
    if op.blocks:
        yield from flows(op)
    elif op.kind in (Kind.STORE, Kind.ASSIGN):
        yield op.args[-1], op.args[0].root
    else:
        yield from ((arg, out) for arg in op.args for out in op.outs)


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """The (source, destination) pairs that a region passes along unchanged."""
    if op.kind is Kind.LOOP:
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


def saving_loops(block: Block) -> Iterator[Op]:
    """The outermost loops that push values for the backward pass."""
    for op in block.ops:
        if op.kind is not Kind.LOOP:
            for inner in op.blocks:
                yield from saving_loops(inner)
        elif any(each.kind is Kind.PUSH for each in op.blocks[0].walk()):
            yield op
