"""Calls of the compiled routines of NumPy and SciPy, on arrays that stay in native memory."""

import itertools
import math
from contextlib import ExitStack
from typing import NamedTuple

from adcompiler._compiler.backends.llvm import foreign
from adcompiler._compiler.backends.llvm.builder import (
    NULL,
    Function,
    Int,
    Reg,
    element_of,
    literal,
    reg,
    symbol,
)
from adcompiler._compiler.backends.llvm.codegen import arrays, kernels
from adcompiler._compiler.backends.llvm.codegen.frame import RAISED, Frame
from adcompiler._compiler.backends.llvm.runtime.sharing import LEAST_SHARED_WORK
from adcompiler._compiler.ir.failures import Failure
from adcompiler._compiler.ir.nodes import SORTS, Op, Routine, Value

_WORK_PER_ELEMENT = 30  # a guess, which decides when threads are used and the GIL is given up
# Each call of a loop makes its plans and its workspace again, so a thread takes at least so much.
_LEAST_MEMBERS, _LEAST_ELEMENTS = 8, 2048
_LARGEST_SHARED_MATRIX = 32 * 32  # for larger ones, LAPACK may have threads of its own


def call(frame: Frame, op: Op, dying: list[Value]) -> None:
    f, routine, operands = frame.f, op.routine, list(op.args)
    for position, out in zip(routine.written, op.outs, strict=False):
        source, operands[position] = op.args[position], out
        is_shared = op.args.count(source) > 1
        arrays.take_or_copy(frame, out, source, source in dying and not is_shared)
    for out in op.outs[len(routine.written) :]:
        frame.allocate(out)
        operands.append(out)
    sized = op.args[0] if routine.loop else op.outs[0]
    work = f.mul(f.product(frame.integers(sized.shape)), _WORK_PER_ELEMENT)
    (_call_loop if routine.loop else _call_on_dense)(frame, routine, operands, work)


def _entry(f: Function, routine: Routine, word: int) -> Reg:
    cell = f.module.external(foreign.symbol(routine.module, routine.name, routine.loop))
    return f.load("ptr", f.offset(cell, 8 * word))


def _call_on_dense(frame: Frame, routine: Routine, operands: list[Value], work: Int) -> None:
    """Every argument is the address of dense memory."""
    f, addresses, copies = frame.f, [], []
    for operand in operands:
        if not frame.memory(operand).dense:
            source, operand = operand, Value(operand.dtype, operand.shape)
            kernels.copy(frame, frame.allocate(operand), operand, source)
            copies.append(operand)
        addresses.append(frame.memory(operand).data)
    frame.require(f.binary("icmp eq", frame.runtime("i32", "ad_count_work", work), 0), RAISED)
    if routine.module == SORTS:
        _sort_rows(frame, routine, operands[0], *addresses)
    else:
        f.call_address("void", _entry(f, routine, 0), *addresses)
    for copy in copies:
        frame.release(copy)


def _sort_rows(frame: Frame, routine: Routine, like: Value, keys: Reg, orders: Reg) -> None:
    f, (rows, length) = frame.f, frame.integers(like.shape)
    with f.counting(0, rows) as row:
        start = f.mul(row, length)
        line = f.offset(keys, f.mul(start, like.dtype.itemsize)), f.offset(orders, f.mul(start, 8))
        status = f.call_address("i32", _entry(f, routine, 0), *line, reg(length), NULL)
        failure = frame.new_check(Failure("a sort is out of memory"), None)
        frame.require(f.binary("icmp sge", status, 0), failure)


class _Layout(NamedTuple):
    """The operands of a generalised ufunc, as stacks of one shape. Steps are in bytes."""

    stack: list[Int]
    stack_steps: list[list[Int]]  # of each operand; a scalar serves the whole stack
    core: list[Int]
    core_steps: list[Int]


def _layout(frame: Frame, routine: Routine, operands: list[Value]) -> _Layout:
    found, lengths = _Layout([], [], [], []), dict[str, Int]()
    codes = routine.loop.replace("->", "")
    for operand, axes, code in zip(operands, routine.core_axes, codes, strict=True):
        steps = [frame.f.mul(x, operand.dtype.itemsize) for x in frame.memory(operand).strides]
        order = list(range(len(steps) - (code in "FD")))  # a complex number is a pair of reals
        if len(axes) == 1:
            order.append(order.pop(routine.axis))
        outer, inner = order[: len(order) - len(axes)], order[len(order) - len(axes) :]
        dims = frame.integers(operand.shape)
        lengths.update((name, dims[k]) for name, k in zip(axes, inner, strict=True))
        found.core_steps.extend(steps[k] for k in inner)
        found.stack_steps.append([steps[k] for k in outer])
        found.stack[: len(outer)] = [dims[k] for k in outer]
    stack = found.stack or [1]
    stack_steps = [steps or [0] * len(stack) for steps in found.stack_steps]
    return _Layout(stack, stack_steps, list(lengths.values()), found.core_steps)


def _call_loop(frame: Frame, routine: Routine, operands: list[Value], work: Int) -> None:
    """Threads share the first axis of the stack."""
    f, layout = frame.f, _layout(frame, routine, operands)
    pointers = [_entry(f, routine, 0), _entry(f, routine, 1)]
    pointers += [frame.memory(operand).data for operand in operands]
    steps = [step for own in layout.stack_steps for step in own]
    words = f.words([0, *pointers, *layout.stack, *steps, *layout.core, *layout.core_steps])
    task = f.module.share(_task(f, layout, element_of(operands[-1].dtype)))
    rank, length = len(routine.core_axes[0]), reg(layout.stack[0])
    size = f.product((layout.core * rank)[:rank])
    granule = f.binary("udiv", _LEAST_ELEMENTS, f.add(f.product([size, *layout.stack[1:]]), 1))
    granule = f.intrinsic("umax", granule, reg(_LEAST_MEMBERS if len(layout.stack) == 1 else 1))
    if rank > 1:
        granule = f.select(f.binary("icmp ugt", size, _LARGEST_SHARED_MATRIX), length, granule)
    # A loop that runs out of memory takes the GIL, to set an exception.
    with f.unless(f.binary("icmp ult", work, LEAST_SHARED_WORK)):
        frame.require(f.binary("icmp eq", frame.runtime("i32", "ad_poll"), 0), RAISED)
    parallel = f.module.declare("ad_parallel", "void", ["ptr", "ptr", "i64"])
    chunks = frame.runtime("i64", "ad_launch", parallel, symbol(task), words, length, granule, work)
    frame.require(f.binary("icmp sgt", chunks, 0), RAISED)
    frame.runtime("void", "ad_take_gil")
    frame.require(f.binary("icmp eq", f.call("ptr", "PyErr_Occurred"), NULL), RAISED)


def _task(caller: Function, like: _Layout, element: str) -> Function:
    """Takes the words that `_call_loop` lays out, after the length of a chunk, and which chunk."""
    f = Function(caller.module, ["ptr", "i64"])
    places = (f.offset(f.arguments[0], 8 * k) for k in itertools.count())

    def read(count: int, kind: str = "i64") -> list[Int]:
        return [f.load(kind, next(places)) for _ in range(count)]

    (span,), (function, extra, *data) = read(1), read(2 + len(like.stack_steps), "ptr")
    stack = read(len(like.stack))
    stack_steps = [read(len(stack)) for _ in data]
    core, core_steps = read(len(like.core)), read(len(like.core_steps))
    start = f.mul(span, f.arguments[1])
    stack[0] = f.intrinsic("smin", reg(span), reg(f.sub(stack[0], start)))
    with ExitStack() as loops:
        index: list[Int] = [loops.enter_context(f.counting(0, length)) for length in stack[:-1]]
        index.append(0)
        index[0] = f.add(index[0], start)
        firsts = [
            f.offset(reg(x), f.dot(index, own)) for x, own in zip(data, stack_steps, strict=True)
        ]
        with f.unless(f.binary("icmp sle", stack[-1], 0)):
            # An exception that another thread sets is lost, but this shows what it left undone.
            f.store(literal(element, math.nan), firsts[-1])
            steps = f.words([*(own[-1] for own in stack_steps), *core_steps])
            args = f.words(firsts), f.words([stack[-1], *core]), steps, extra
            f.call_address("void", reg(function), *args)
    f.ret()
    return f
