"""Compiles a typed program to a function that CPython can call."""

import copy
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from adcompiler._advice import advice_about
from adcompiler._compiler.backends.llvm import foreign, machine, settings, support, threads
from adcompiler._compiler.backends.llvm.builder import (
    INVARIANT,
    NULL,
    Effort,
    Function,
    Module,
    Reg,
    reg,
)
from adcompiler._compiler.backends.llvm.codegen import kernels, objects
from adcompiler._compiler.backends.llvm.codegen.calls import Calls
from adcompiler._compiler.backends.llvm.codegen.frame import MISMATCH, OUT_OF_MEMORY, RAISED, Frame
from adcompiler._compiler.backends.llvm.codegen.lowering import Lowering, mark_line
from adcompiler._compiler.backends.llvm.codegen.memory import Memory, Storage
from adcompiler._compiler.backends.llvm.codegen.pausing import Handover
from adcompiler._compiler.backends.llvm.codegen.schedule import Step, operations
from adcompiler._compiler.backends.llvm.codegen.stacks import origin_of
from adcompiler._compiler.backends.llvm.loading import ENTRY, RESUMPTION, Compiled
from adcompiler._compiler.ir.failures import Failure
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value
from adcompiler._errors import Untypable


def compile_program(
    program: Block,
    speculates: bool = True,
    marks_lines: bool = False,
    has_budget: bool = False,
    seconds_left: Callable[[], float] = lambda: math.inf,
) -> Compiled:
    """Without `speculates`, no loop that may never end runs before the checks that precede it.

    If LLVM would take longer than `seconds_left` gives, the code is a draft.
    """
    _check_dtypes(program)
    entry = _Entry(program, Module(), marks_lines, has_budget)
    pause = next((op for op in program.ops if op.is_pause), None)
    if pause is None:
        entry.write_whole(speculates)
    else:
        entry.write_first_half(speculates, pause)
    module, declared = entry.f.module, entry.f.module.definitions
    routines = [name for name in support.DECLARATIONS if name in declared]
    for name in routines:
        support.begin(name)
    shares, seconds = module.split(threads.get_num_threads()), module.seconds()
    is_draft = seconds > seconds_left()
    return Compiled(
        code=[machine.draft(*x) for x in shares] if is_draft else machine.compile_together(shares),
        checks=entry.frame.checks,
        callbacks=entry.calls.templates,
        routines=routines,
        draws=sorted(entry.calls.draws),
        foreign=foreign.among(set(declared)),
        needs_runtime="ad_open" in declared,
        pauses=pause is not None,
        draft_of=shares if is_draft else None,
        seconds=seconds if is_draft else 0.0,
    )


def _check_dtypes(program: Block) -> None:
    typed = [(value, None) for value in program.params + program.results]
    for value, where in [*typed, *((v, o.where) for o in program.walk() for v in o.args + o.outs)]:
        if value.dtype.kind not in "iub" and value.dtype.char not in "fd":
            raise Untypable(
                f"{value.dtype} has no native form", where, advice=advice_about(value.dtype)
            )


def _as_python_sees(array: Value, is_interleaved: bool) -> tuple[np.dtype, tuple[Value, ...]]:
    if is_interleaved:
        return np.promote_types(array.dtype, np.complex64), array.shape[:-1]
    return array.dtype, array.shape


class _Entry:
    """A function that takes (self, arguments, count), as METH_FASTCALL has it."""

    def __init__(self, program: Block, module: Module, marks_lines: bool, has_budget: bool) -> None:
        self.program, self.marks_lines = program, marks_lines
        self.f = Function(module, ["ptr", "ptr", "i64"])
        self.frame = Frame(self.f, program)
        self.frame.has_budget = has_budget
        self.calls = Calls(self.frame)
        self.calls_ufuncs = any(op.inner_loop for op in program.walk())
        self.calls_back = any(
            op.kind is Kind.CALL and not (op.callback.symbol or op.is_pause)
            for op in program.walk()
        )
        # What it returns, and which of those are complex to Python.
        self.returned, self.interleaved = program.results, program.interleaved.results
        self.results = self.f.variable_from(NULL)
        self.ready: dict[int, Memory] = {}  # results whose arrays exist from the start

    def write_whole(self, speculates: bool) -> None:
        self.read_arguments(self.program.params, self.program.interleaved.params)
        self.open(len(self.returned))
        lowering = Lowering(self.frame, self.program, self.calls, speculates)
        steps = lowering.schedule(self.program)
        self.prepare_results(lowering.accesses.elided, steps)
        self.run(lowering, steps)
        self.close(ENTRY, lowering.effort)

    def write_first_half(self, speculates: bool, pause: Op) -> None:
        """It returns the pause's operands, and then what the second half takes first."""
        f, frame, program = self.f, self.frame, self.program
        self.returned, self.interleaved = pause.args, program.interleaved.pause_operands
        self.read_arguments(program.params, program.interleaved.params)
        self.open(len(self.returned) + 1)
        lowering = Lowering(frame, program, self.calls, speculates)
        steps = lowering.schedule(program)
        count = [step.action for step in steps].index(pause)
        self.run(lowering, steps[:count])  # its results are copies, which the user may change
        second = _Entry(program, f.module, self.marks_lines, frame.has_budget)
        second.frame.checks, second.calls.templates = frame.checks, self.calls.templates
        record = second.write_second_half(lowering, steps[:count], steps[count:])
        self.hold_gil()
        kept = frame.runtime("ptr", "ad_keep", record)
        self.calls.pass_on(self.results.get(), len(self.returned), kept)
        self.close(ENTRY, lowering.effort)

    def write_second_half(self, first: Lowering, earlier: list[Step], later: list[Step]) -> Reg:
        """`later` begins with the pause. Gives the address of the record in the first half."""
        f, pause = self.f, later[0].action
        assert isinstance(pause, Op)
        f.require(f.binary("icmp sgt", f.arguments[2], 0), "mismatch")
        record = f.call("ptr", "PyCapsule_GetPointer", f.load("ptr", f.arguments[1]), NULL)
        f.require(f.binary("icmp ne", record, NULL), "mismatch")
        handover = Handover(first, earlier, later, self.frame, record)
        handover.pass_registers()
        self.read_arguments(pause.outs, self.program.interleaved.pause_outputs, skipped=1)
        self.open(len(self.returned))
        lowering = copy.copy(first)
        lowering.calls = self.calls
        lowering.begin(self.frame, self.program)
        handover.pass_memory(lowering)
        self.prepare_results(lowering.accesses.elided, later)
        self.run(lowering, later[1:])
        self.close(RESUMPTION, lowering.effort)
        return handover.write_record()

    def open(self, count: int) -> None:
        f = self.f
        self.opening, self.table = f.bookmark(), f.alloca("ptr")
        self.frame.slots = f.load("ptr", self.table)
        self.results.set(f.call("ptr", "PyTuple_New", count))
        self.frame.require(f.binary("icmp ne", self.results.get(), NULL), RAISED)

    def run(self, lowering: Lowering, steps: list[Step]) -> None:
        if self.marks_lines:
            lowering.marks_lines = True
            lowering.poll()  # which gives up the GIL, so that the profiler can look
        lowering.run(steps)
        self.finish_results()

    def close(self, name: str, effort: Effort) -> None:
        f, frame = self.f, self.frame
        needs_runtime = frame.uses_runtime or frame.slot_count > 0
        if needs_runtime:
            with f.at(self.opening):
                slots = frame.runtime("ptr", "ad_open", frame.slot_count)
                f.store(frame.allocated(slots), self.table)
        self.leave(needs_runtime)
        f.define(name, "ptr", effort=effort)

    def read_arguments(
        self, params: list[Value], complex_places: tuple[int, ...], skipped: int = 0
    ) -> None:
        f, frame = self.f, self.frame
        dims = {dim for param in params for dim in param.shape}
        passed = [param for param in params if param not in dims]
        count = skipped + len(passed)
        f.require(f.binary("icmp eq", f.arguments[2], count + self.calls_back), "mismatch")
        given = [objects.field(f, "ptr", f.arguments[1], 8 * k) for k in range(skipped, count)]
        if self.calls_back:
            self.calls.callback = objects.field(f, "ptr", f.arguments[1], 8 * count)
        interleaved = {params[position] for position in complex_places}
        for param, argument in zip(passed, given, strict=True):
            if param in interleaved and len(param.shape) == 1:
                frame.define(param, objects.unbox_complex(f, argument, param.dtype, "mismatch"))
            elif param.shape:
                self.read_array(param, argument, param in interleaved)
            else:
                frame.define(param, objects.unbox(f, argument, param.dtype, "mismatch"))

    def read_array(self, param: Value, array: Reg, is_interleaved: bool) -> None:
        f, frame, (dtype, shape) = self.f, self.frame, _as_python_sees(param, is_interleaved)
        rank = len(shape)
        f.require(objects.is_array(f, array, dtype, rank, param.dense), "mismatch")
        for dim, found in zip(shape, objects.dims_of(f, array, rank), strict=True):
            if frame.in_registers(dim):
                f.require(f.binary("icmp eq", found, frame.scalar(dim)), "mismatch")
            else:
                f.require(f.binary("icmp sge", found, 2), "mismatch")
                frame.define(dim, found)
        data, storage = objects.data_of(f, array), Storage(INVARIANT)
        if param.dense:
            frame.bind(param, frame.dense(param, data, storage))
        else:
            strides = objects.strides_of(f, array, rank, param.dtype.itemsize)
            strides += (1,) * is_interleaved  # type: ignore[operator]
            frame.bind(param, Memory(data, param.dtype, strides, storage, False, False))

    def prepare_results(self, elided: set[Value], steps: list[Step]) -> None:
        """Lets arrays whose shapes are known already be computed in the arrays that go back."""
        frame = self.frame
        made_here = {out for op in operations(steps) for out in op.outs}
        for position, result in enumerate(self.returned):
            if self.is_array(position) and all(map(frame.in_registers, result.shape)):
                self.ready[position] = self.new_result(position)
                origin = origin_of(result.operands[0] if result in elided else result)
                if origin in made_here and not origin.is_small and not settings.GUARD_BYTES:
                    frame.destinations.setdefault(
                        origin, partial(self.destination, self.ready[position])
                    )

    def destination(self, result: Memory, value: Value) -> Memory:
        return self.frame.dense(value, result.data, result.storage)

    def is_array(self, position: int) -> bool:
        is_interleaved = position in self.interleaved
        return len(self.returned[position].shape) > is_interleaved

    def new_result(self, position: int) -> Memory:
        result = self.returned[position]
        dtype, shape = _as_python_sees(result, position in self.interleaved)
        array = objects.new_array(self.f, dtype, self.frame.integers(shape))
        self.calls.pass_on(self.results.get(), position, array)
        return self.frame.borrowed(result, objects.data_of(self.f, array))

    def finish_results(self) -> None:
        f, frame, results = self.f, self.frame, self.returned
        for position, result in enumerate(results):
            if not self.is_array(position):
                continue
            if position not in self.ready:
                self.hold_gil()
                self.ready[position] = self.new_result(position)
            target = self.ready[position]
            if frame.in_registers(result) or frame.memory(result).storage is not target.storage:
                kernels.copy(frame, target, result, result)
        self.hold_gil()
        if self.calls_ufuncs:
            is_quiet = f.binary("icmp eq", f.call("ptr", "PyErr_Occurred"), NULL)
            frame.require(is_quiet, frame.new_check(Failure("a ufunc raised an error"), None))
        for position, result in enumerate(results):
            if not result.shape:
                number = objects.box(f, frame.scalar(result), result.dtype)
                self.calls.pass_on(self.results.get(), position, number)
            elif not self.is_array(position):
                number = objects.box_complex(f, frame.vector(result, result.shape), result.dtype)
                self.calls.pass_on(self.results.get(), position, number)

    def hold_gil(self) -> None:
        if self.frame.uses_runtime:
            self.frame.runtime("void", "ad_take_gil")

    def leave(self, needs_runtime: bool) -> None:
        f, frame = self.f, self.frame
        status = f.variable("i64")

        def close() -> None:
            if self.marks_lines:
                mark_line(f, None)
            if needs_runtime:
                with f.unless(f.binary("icmp eq", frame.runtime("i32", "ad_close"), 0)):
                    status.set(RAISED)
                    f.jump("closed")
                    f.start(f.label())

        close()
        f.ret(self.results.get())
        for number in sorted(frame.exits):
            f.start(f"exit{number}")
            status.set(number)
            f.jump("abandon")
        f.start("mismatch")
        f.call("void", "PyErr_Clear")
        f.ret(f.call("ptr", "PyLong_FromLongLong", MISMATCH))
        f.start("abandon")
        close()
        f.jump("closed")
        f.start("closed")
        self.calls.drop_references()
        f.call("void", "Py_DecRef", self.results.get())
        with f.unless(f.binary("icmp sge", status.get(), 0)):
            with f.unless(f.binary("icmp ne", status.get(), reg(OUT_OF_MEMORY))):
                f.call("ptr", "PyErr_NoMemory")
            f.ret(NULL)
            f.start(f.label())
        if self.calls_ufuncs:  # the tape will raise it again
            f.call("void", "PyErr_Clear")
        f.ret(f.call("ptr", "PyLong_FromLongLong", status.get()))
