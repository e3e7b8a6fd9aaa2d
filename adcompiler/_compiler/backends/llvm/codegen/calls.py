"""Calls out of native code: to NumPy's random distributions, and back into Python."""

from adcompiler._compiler.backends.llvm.builder import (
    NULL,
    Reg,
    Variable,
    literal,
    reg,
    stored_element,
)
from adcompiler._compiler.backends.llvm.codegen import kernels, objects
from adcompiler._compiler.backends.llvm.codegen.frame import RAISED, Frame
from adcompiler._compiler.backends.llvm.codegen.memory import from_stored, to_stored
from adcompiler._compiler.ir.failures import Failure
from adcompiler._compiler.ir.nodes import Op, Value
from adcompiler._errors import Untypable

# The kinds of NumPy data that may stand for each kind: nothing is silently truncated.
_ACCEPTED_KINDS = {"f": "fiub", "i": "iub", "u": "iub", "b": "b"}


class Calls:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.f = frame, frame.f
        self.callback = NULL
        self.templates: list[str] = []
        self.draws: set[str] = set()
        self.start = self.f.bookmark()
        self.owned: list[Variable] = []  # references that an early exit has to drop

    def write(self, op: Op) -> None:
        if op.callback.symbol:
            self.draw(op)
        else:
            self.call_python(op)

    def draw(self, op: Op) -> None:
        frame, f, name = self.frame, self.f, op.callback.symbol
        is_scalar = len(op.outs) == 1 and not any(value.shape for value in (*op.args, *op.outs))
        if not is_scalar or not name.startswith("random_"):
            raise Untypable(f"{name} is not one of NumPy's scalar distributions", op.where)
        self.draws.add(name)
        (address, *operands), (out,) = map(frame.scalar, op.args), op.outs
        args = f.convert("inttoptr", address, "ptr"), *(to_stored(f, each) for each in operands)
        drawn = objects.call_numpy(f, stored_element(out.dtype), name, *args)
        frame.define(out, from_stored(f, drawn, out.dtype))

    def own(self, position: int, reference: Reg) -> Reg:
        """Replaces one of the references that are held, if the call that made it succeeded."""
        f = self.f
        with f.at(self.start):
            self.owned += [f.variable_from(NULL) for _ in range(len(self.owned), position + 1)]
        f.call("void", "Py_DecRef", self.owned[position].get())
        self.owned[position].set(reference)
        if reference is not NULL:
            self.frame.require(f.binary("icmp ne", reference, NULL), RAISED)
        return reference

    def drop_references(self) -> None:
        for position in range(len(self.owned)):
            self.own(position, NULL)

    def call_python(self, op: Op) -> None:
        frame, f = self.frame, self.f
        frame.runtime("void", "ad_take_gil")
        arguments = self.own(0, f.call("ptr", "PyTuple_New", 1 + len(op.args)))
        self.pass_on(arguments, 0, f.call("ptr", "PyLong_FromLongLong", len(self.templates)))
        self.templates.append(f"lambda *_o_: {op.callback.template.over('_o_')}")
        for position, operand in enumerate(op.args, 1):
            if not operand.shape:
                self.pass_on(
                    arguments, position, objects.box(f, frame.scalar(operand), operand.dtype)
                )
                continue
            array = objects.new_array(f, operand.dtype, frame.integers(operand.shape))
            self.pass_on(arguments, position, array)
            kernels.copy(
                frame, frame.borrowed(operand, objects.data_of(f, array)), operand, operand
            )
            frame.runtime("void", "ad_take_gil")
        results = self.own(0, f.call("ptr", "PyObject_CallObject", self.callback, arguments))
        for position, out in enumerate(op.outs):
            item = f.call("ptr", "PyTuple_GetItem", results, position)
            frame.require(f.binary("icmp ne", item, NULL), RAISED)
            reason = "a call's result has another shape or type than before"
            self.receive(item, out, frame.new_check(Failure(reason), op.where))
        self.drop_references()

    def pass_on(self, arguments: Reg, position: int, item: Reg) -> None:
        self.frame.require(self.f.binary("icmp ne", item, NULL), RAISED)
        objects.set_item(self.f, arguments, position, item)

    def receive(self, item: Reg, out: Value, check: int) -> None:
        frame, f, zero = self.frame, self.f, literal("i32", 0)
        converted = objects.call_numpy(
            f, "ptr", "ad_array_from", item, NULL, zero, zero, zero, NULL
        )
        array, dims = self.own(1, converted), frame.integers(out.shape)
        kind, accepted = objects.kind_of(f, array), literal("i1", False)
        for letter in _ACCEPTED_KINDS[out.dtype.kind]:
            accepted = f.binary("or", accepted, f.binary("icmp eq", kind, ord(letter)))
        frame.require(accepted, check)
        frame.require(f.binary("icmp eq", objects.rank_of(f, array), len(dims)), check)
        for found, dim in zip(objects.dims_of(f, array, len(dims)), dims, strict=True):
            frame.require(f.binary("icmp eq", found, reg(dim)), check)
        memory = frame.allocate(out) if out.shape else frame.local(out)
        target = self.own(2, objects.new_array(f, out.dtype, dims, memory.data))
        status = objects.call_numpy(f, "i32", "ad_array_copy", target, array)
        frame.require(f.binary("icmp eq", status, 0), RAISED)
        if not out.shape:
            frame.define(out, memory.load(f, []))
