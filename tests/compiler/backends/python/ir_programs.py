"""Builds small programs in the IR, and loads the Python that is emitted for them."""

from derived_programs import BranchingBuilder

from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.backends.python.emit import Boundary, emit_function, emit_pullback
from adcompiler._compiler.ir.nodes import F64, FOREVER, I64, TRUE, ZERO, Value, const
from adcompiler._compiler.ir.templates import Slot, syntax
from adcompiler._compiler.modes import Care
from adcompiler._compiler.passes.dead_code import drop_dead


def slots(count):
    return syntax(", ".join(["{}"] * count), *map(Slot, range(count)))


def named(value, name):
    value.name = name
    return value


class Program(BranchingBuilder):
    def __init__(self):
        super().__init__()
        self.inputs, self.names = {}, []

    def param(self, name, dtype=F64, rank=0):
        dims = [self.block.add_param(Value(I64)) for _ in range(rank)]
        value = self.block.add_param(Value(dtype, dims, name))
        self.inputs |= {dim: f"{name}.shape[{axis}]" for axis, dim in enumerate(dims)}
        self.inputs[value] = name
        self.names.append(name)
        return value

    def repeat(self, body, initial, start=ZERO, stop=None, step=1, go=TRUE):
        with self.inside(self.child(is_loop=True)) as block:
            index = block.add_param(Value(I64))
            params = [block.add_param(Value(v.dtype, v.shape, v.name)) for v in initial]
            block.results = list(body(index, *params))
        return self.loop(start, stop or const(FOREVER), step, go, initial, block)

    def boundary(self, results, after=(), **more):
        self.block.results = list(results)
        signature, result = ", ".join(self.names), slots(len(results))
        return Boundary("f", signature, [], set(self.names), self.inputs, after, result, **more)

    def load_module(self, source):
        self.source, namespace = source, {}
        exec(source, namespace)
        return namespace["f"]

    def function(self, *results):
        return self.load_module(emit_function(self.boundary(results), self.block))

    def pullback(self, inputs, *results, after=()):
        templates = {"cotangent": slots(len(results)), "gradient": slots(len(inputs))}
        boundary = self.boundary(results, after, **templates)
        seeds = [(result, Value(result.dtype, result.shape)) for result in results]
        backward = backward_pass(self.block, inputs, seeds, Products(Care.NONE))
        for _, seed in seeds:
            backward.add_param(seed)
        drop_dead(self.block, backward)
        return self.load_module(emit_pullback(boundary, self.block, backward))
