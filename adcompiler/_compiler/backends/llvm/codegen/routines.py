"""Calls of the compiled routines of NumPy and SciPy, on arrays that stay in native memory."""

from contextlib import ExitStack

from adcompiler._compiler.backends.llvm import foreign
from adcompiler._compiler.backends.llvm.builder import NULL, Function, Int, Reg
from adcompiler._compiler.backends.llvm.codegen import arrays, kernels
from adcompiler._compiler.backends.llvm.codegen.frame import RAISED, Frame
from adcompiler._compiler.backends.llvm.codegen.memory import Memory
from adcompiler._compiler.ir.nodes import Op, Routine, Value

_WORK_PER_ELEMENT = 30  # a guess, which only decides when the GIL is given up


def call(frame: Frame, op: Op, dying: list[Value]) -> None:
    f, routine, operands = frame.f, op.routine, list(op.args)
    for position, out in zip(routine.written, op.outs, strict=False):
        source, operands[position] = op.args[position], out
        is_shared = op.args.count(source) > 1
        arrays.take_or_copy(frame, out, source, source in dying and not is_shared)
    for out in op.outs[len(routine.written) :]:
        frame.allocate(out)
        operands.append(out)
    size = f.product(frame.integers(op.outs[0].shape))
    raised = frame.runtime("i32", "ad_count_work", f.mul(size, _WORK_PER_ELEMENT))
    frame.require(f.binary("icmp eq", raised, 0), RAISED)
    (_call_loop if routine.loop else _call_fortran)(frame, routine, operands)


def _entry(f: Function, routine: Routine, word: int) -> Reg:
    cell = f.module.external(foreign.symbol(routine.module, routine.name, routine.loop))
    return f.load("ptr", f.offset(cell, 8 * word))


def _invoke(f: Function, routine: Routine, *args: Reg) -> None:
    f.call_address("void", _entry(f, routine, 0), *args)


def _call_fortran(frame: Frame, routine: Routine, operands: list[Value]) -> None:
    """Every argument is the address of dense memory."""
    addresses, copies = [], []
    for operand in operands:
        if not frame.memory(operand).dense:
            source, operand = operand, Value(operand.dtype, operand.shape)
            kernels.copy(frame, frame.allocate(operand), operand, source)
            copies.append(operand)
        addresses.append(frame.memory(operand).data)
    _invoke(frame.f, routine, *addresses)
    for copy in copies:
        frame.release(copy)


def _call_loop(frame: Frame, routine: Routine, operands: list[Value]) -> None:
    """The loop runs along one axis of a stack. A scalar operand serves the whole stack."""
    f, memories = frame.f, [frame.memory(operand) for operand in operands]
    lengths: dict[str, Int] = {}
    core_steps: list[Int] = []
    stack: list[Int] = []
    stack_steps: list[list[Int]] = []
    codes = routine.loop.replace("->", "")
    for operand, memory, axes, code in zip(
        operands, memories, routine.core_axes, codes, strict=True
    ):
        dims, steps = frame.integers(operand.shape), _steps(f, memory)
        start = len(dims) - len(axes) - (code in "FD")  # complex numbers come as pairs of reals
        lengths.update(zip(axes, dims[start:], strict=False))
        core_steps += steps[start : start + len(axes)]
        stack = dims[:start] or stack
        stack_steps.append(steps[:start])
    with ExitStack() as loops:
        index = [loops.enter_context(f.counting(0, length)) for length in stack[:-1]]
        data = [
            f.offset(memory.data, f.dot(index, steps[:-1])) if steps else memory.data
            for memory, steps in zip(memories, stack_steps, strict=True)
        ]
        sizes = f.words([stack[-1] if stack else 1, *lengths.values()])
        all_steps = f.words([*(steps[-1] if steps else 0 for steps in stack_steps), *core_steps])
        _invoke(f, routine, f.words(data), sizes, all_steps, _entry(f, routine, 1))
    # A loop that runs out of memory says so by setting an exception.
    frame.runtime("void", "ad_take_gil")
    frame.require(f.binary("icmp eq", f.call("ptr", "PyErr_Occurred"), NULL), RAISED)


def _steps(f: Function, memory: Memory) -> list[Int]:
    return [f.mul(stride, memory.dtype.itemsize) for stride in memory.strides]
