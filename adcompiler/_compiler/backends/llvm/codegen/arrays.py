"""Lowers the operations on memory that are not part of a cluster."""

from dataclasses import replace

from adcompiler._compiler.backends.llvm.builder import NULL, Int, literal
from adcompiler._compiler.backends.llvm.codegen import elements, kernels, small
from adcompiler._compiler.backends.llvm.codegen.frame import OUT_OF_MEMORY, RAISED, Frame
from adcompiler._compiler.backends.llvm.codegen.memory import Memory, dense_strides
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, ONE, Kind, Op, Value


def view(frame: Frame, op: Op) -> None:
    """Also a transpose, a reshape, or a large broadcast."""
    (array, *starts), (out,) = op.args, op.outs
    if op.kind is not Kind.MAP and (vector := small.rearranged(frame, op)) is not None:
        return frame.define(out, vector)
    f, memory = frame.f, frame.memory(array)
    data, strides, dense = memory.data, list[Int](), memory.dense and out.dense
    if op.kind is Kind.RESHAPE:
        if not memory.dense:
            memory = kernels.copy(frame, frame.temporary(array), array, array)
        frame.bind(out, replace(memory, strides=dense_strides(f, frame.integers(out.shape))))
        return
    if op.kind is Kind.TRANSPOSE:
        strides = [memory.strides[axis] for axis in op.order]
    elif op.kind is Kind.MAP:
        own = [0 if d is ONE else s for d, s in zip(array.shape, memory.strides, strict=True)]
        strides, dense = [*[0] * len(out.shape), *own][len(own) :], False
    else:
        firsts, index = iter(frame.integers(starts)), list[Int]()
        for entry in op.subscripts:
            if entry == NEW:
                strides.append(0)
                continue
            if entry != AT:
                strides.append(f.mul(memory.strides[len(index)], 1 if entry == ALL else entry))
            index.append(0 if entry == ALL else next(firsts))
        data = memory.address(f, index)
    frame.bind(out, Memory(data, out.dtype, tuple(strides), memory.storage, dense, whole=False))


def load(frame: Frame, op: Op) -> None:
    element = small.rearranged(frame, op)
    if element is None:
        element = frame.memory(op.args[0]).load(frame.f, frame.integers(op.args[1:]))
    frame.define(op.outs[0], element)


def store(frame: Frame, op: Op) -> None:
    f, (array, *position, value) = frame.f, op.args
    memory, index, element = frame.memory(array), frame.integers(position), frame.scalar(value)
    if op.adds:
        element = elements.apply(f, "add", value.dtype, memory.load(f, index), element)
    memory.store(f, index, element)


def assign(frame: Frame, op: Op) -> None:
    """Writes a small array. A large one is written by a kernel."""
    f, (target, source) = frame.f, op.args
    vector = frame.vector(source, target.shape)
    if op.adds:
        vector = elements.apply(f, "add", target.dtype, frame.vector(target, target.shape), vector)
    frame.memory(target).store_all(f, small.sizes(target), vector)


def alias(frame: Frame, op: Op) -> None:
    """A `freeze`, or a snapshot that is small or needs no copy."""
    (array,), (out,) = op.args, op.outs
    if op.kind is Kind.SNAPSHOT and out.is_small:
        frame.define(out, frame.vector(array, out.shape))
    else:
        frame.bind(out, frame.memory(array))


def take_or_copy(frame: Frame, target: Value, source: Value, is_last_use: bool) -> Memory:
    """Gives `target` memory of its own, with the contents of `source`."""
    if is_last_use and not target.is_small and not frame.in_registers(source):
        memory = frame.memory(source)
        if frame.is_disposable(memory) and memory.storage.users == 1:
            return frame.bind(target, memory)
    return kernels.copy(frame, frame.allocate(target), target, source)


def growable(frame: Frame, op: Op) -> None:
    (out,) = op.outs
    frame.bind(out, Memory(NULL, out.dtype, (), frame.dedicated_storage()))
    frame.lengths[out] = frame.f.variable_from(0)


def reserve(frame: Frame, op: Op) -> None:
    f, (array, length) = frame.f, op.args
    storage = frame.memory(array).storage
    size = frame.size_in_bytes(array.dtype, [length, *array.shape[1:]])
    capacity = frame.slot_capacity(storage)
    with f.unless(f.binary("icmp ule", size, capacity)):
        frame.extend(storage, f.offset(frame.slot_data(storage), capacity), f.sub(size, capacity))
    frame.lengths[array].set(frame.scalar(length))


def length(frame: Frame, op: Op) -> None:
    frame.define(op.outs[0], frame.lengths[op.args[0]].get())


def matmul(frame: Frame, op: Op) -> None:
    (out,) = op.outs
    if all(value.is_small for value in (*op.args, out)):
        frame.define(out, small.matmul(frame, op))
    else:
        _multiply(frame, frame.allocate(out), op.args[0], op.args[1], accumulate=False)


def gemm(frame: Frame, op: Op) -> None:
    _multiply(frame, frame.memory(op.args[0]), op.args[1], op.args[2], accumulate=op.adds)


def _multiply(frame: Frame, c: Memory, left: Value, right: Value, accumulate: bool) -> None:
    f, a, b = frame.f, frame.memory(left), frame.memory(right)
    m, k = [1, *frame.integers(left.shape)][-2:]
    n = [*frame.integers(right.shape), 1][1]
    if len(left.shape) == 1:
        a, c = (replace(each, strides=(0, *each.strides)) for each in (a, c))
    if len(right.shape) == 1:
        b, c = (replace(each, strides=(*each.strides, 0)) for each in (b, c))
    raised = frame.runtime("i32", "ad_count_work", f.product([m, n, k]))
    frame.require(f.binary("icmp eq", raised, 0), RAISED)
    if left.is_float:
        matrices = [word for each in (a, b, c) for word in (each.data, *each.strides)]
        name = f"ad_gemm_f{8 * left.dtype.itemsize}"
        status = f.call("i32", name, m, n, k, *matrices, literal("i32", accumulate))
        return frame.require(f.binary("icmp eq", status, 0), OUT_OF_MEMORY)
    with f.counting(0, m) as i, f.counting(0, n) as j:
        before = c.load(f, [i, j])
        total = f.variable_from(before if accumulate else before.constant(0))
        with f.counting(0, k) as p:
            factors = a.load(f, [i, p]), b.load(f, [p, j])
            total.set(elements.apply(f, "multiply_add", left.dtype, *factors, total.get()))
        c.store(f, [i, j], total.get())
