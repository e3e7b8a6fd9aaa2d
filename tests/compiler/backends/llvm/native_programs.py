"""Builds IR by hand or at random, and runs it as machine code and as Python."""

import itertools
import random

import numpy as np
from derived_programs import BranchingBuilder

from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.backends.llvm.compiler import compile_program
from adcompiler._compiler.backends.llvm.loading import Compiled, load
from adcompiler._compiler.backends.python.emit import Boundary, emit_function
from adcompiler._compiler.ir.nodes import ALL, AT, F64, I64, ONE, TRUE, ZERO, Kind, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import Slot, tuple_of
from adcompiler._compiler.ir.verify import verify
from adcompiler._compiler.modes import Care
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.pipeline import for_machine_code
from adcompiler._errors import Location


class Program(BranchingBuilder):
    def dim(self):
        return self.block.add_param(Value(I64))

    def param(self, dtype=F64, shape=(), dense=True):
        """Each dimension is a value, a constant, or None for a new one."""
        dims = [self.dim() if d is None else const(d) if isinstance(d, int) else d for d in shape]
        value = self.block.add_param(Value(np.dtype(dtype), dims))
        value.dense = dense
        return value

    def repeat(self, stop, initial, body, start=ZERO, step=1):
        with self.inside(self.child(is_loop=True)) as block:
            index = block.add_param(Value(I64))
            params = [block.add_param(Value(v.dtype, v.shape)) for v in initial]
            block.results = list(body(index, *params))
        return self.loop(start, stop, step, TRUE, initial, block)

    def native(self, *results):
        self.block.results = list(results)
        self.compiled = Compiled.from_bytes(
            compile_program(for_machine_code(self.block)).to_bytes()
        )
        return load(self.compiled)[0]


def as_native(program):
    verify(program)
    return load(compile_program(for_machine_code(program)))[0]


def as_python(program):
    dims = {dim for param in program.params for dim in param.shape}
    names = {p: f"a{k}" for k, p in enumerate(program.params) if p not in dims}
    inputs = {d: f"{n}.shape[{k}]" for p, n in names.items() for k, d in enumerate(p.shape)}
    inputs = {p: names.get(p) or inputs[p] for p in program.params}
    result = tuple_of(map(Slot, range(len(program.results))))
    signature = ", ".join(names.values())
    boundary = Boundary("f", signature, [], set(names.values()), inputs, [], result)
    exec(emit_function(boundary, program), namespace := {})
    return namespace["f"]


def with_gradient(forward):
    """One program that also gives the gradient of the first result."""
    inputs = [param for param in forward.params if param.is_float]
    backward = backward_pass(
        forward, inputs, [(forward.results[0], const(1.0, F64))], Products(Care.NONE)
    )
    splice = Rewriter()
    program = splice.program(forward)
    program.results += splice.inline(backward)
    drop_dead(program)
    return program


class RandomProgram(Program):
    """Array code with views, writes, products, branches and loops, whose values stay moderate."""

    def __init__(self, seed):
        super().__init__()
        self.where = Location("random", seed, "f")
        self.random = r = random.Random(seed)
        self.sizes = {ONE: 1}
        self.dims = [self.new_dim(), self.new_dim()]
        n, m = self.dims
        shapes = [(n, m), (n, m), (m, n), (m,), (n,), ()]
        self.values = [self.param(F64, shape, not shape or r.random() < 0.8) for shape in shapes]
        self.buffers, self.indices = [], []
        numbers = np.random.default_rng(seed)
        self.arguments = [self.argument(numbers, value) for value in self.values]
        self.statements(r.randint(5, 25), depth=0)
        finals = self.values[-4:] + [self.like(Kind.SNAPSHOT, buffer) for buffer in self.buffers]
        loss = const(0.0, F64)
        for value in finals:
            loss = self.add(loss, self.reduce("add", self.map("sin", value), self.axes(value)))
        self.block.results = [loss, *r.choices(finals, k=2)]
        drop_dead(self.block)

    def new_dim(self):
        is_constant = self.random.random() < 0.3
        size = self.random.choice([3, 4, 5, 12, 20] if is_constant else [3, 7, 16, 33, 190])
        dim = const(size) if is_constant else self.dim()
        self.sizes[dim] = size
        return dim

    def argument(self, numbers, value):
        array = numbers.uniform(-1, 1, [self.sizes[dim] for dim in value.shape])
        return array if value.dense else np.asfortranarray(array)[::-1]

    def axes(self, value):
        return range(len(value.shape))

    def pick(self, fits=lambda value: True):
        choices = [value for value in self.values if fits(value)]
        return self.random.choice(choices[-4:] if self.random.random() < 0.6 else choices)

    def fitting(self, shape):
        """A value that broadcasts to the shape."""

        def fits(value):
            pairs = zip(reversed(value.shape), reversed(shape), strict=False)
            return len(value.shape) <= len(shape) and all(a is b or a is ONE for a, b in pairs)

        exact = [value for value in self.values if value.shape == tuple(shape)]
        return (
            self.random.choice(exact) if exact and self.random.random() < 0.7 else self.pick(fits)
        )

    def part(self, array):
        r, spec, starts, shape = self.random, [], [], []
        for dim in array.shape:
            kind = r.choice([ALL, ALL, 1, 1, -1, AT]) if dim in self.dims else ALL
            if kind == AT:
                starts.append(r.choice([*self.indices, ZERO, ONE, const(2)]))
            elif kind == ALL:
                shape.append(dim)
            else:
                starts.append(r.choice([ZERO, ONE]) if kind == 1 else self.subtract(dim, ONE))
                shape.append(self.subtract(dim, ONE) if kind == 1 else dim)
            spec.append(kind)
        return spec, starts, shape

    def statements(self, count, depth):
        kinds = "mapping mapping mapping reduction viewing product copying reading writing writing"
        kinds = kinds.split() + (["looping", "branching"] if depth < 2 else [])
        for _ in range(count):
            made = getattr(self, self.random.choice(kinds))(depth)
            self.values += made

    def mapping(self, depth):
        x = self.pick()
        name = self.random.choice(["add", "subtract", "multiply", "tanh", "negative"])
        operands = [x] if name in ("tanh", "negative") else [x, self.fitting(x.shape)]
        return [self.map(name, *operands)]

    def reduction(self, depth):
        x = self.pick(lambda value: value.shape)
        axes = self.random.sample(self.axes(x), self.random.randint(1, len(x.shape)))
        total = self.map("sin", self.multiply(self.reduce("add", x, axes), const(0.01, F64)))
        return [self.expand(total, axes) if self.random.random() < 0.5 else total]

    def viewing(self, depth):
        x = self.pick(lambda value: value.shape)
        if len(x.shape) == 2 and self.random.random() < 0.3:
            return [self.transpose(x)]
        return [self.view(x, *self.part(x))]

    def product(self, depth):
        pairs = itertools.product([value for value in self.values if value.shape], repeat=2)
        left, right = self.random.choice([(a, b) for a, b in pairs if a.shape[-1] is b.shape[0]])
        result = self.matmul(self.multiply(left, const(0.02, F64)), right)
        for buffer in self.buffers:
            if buffer.shape == result.shape:
                self.write(buffer, (), result, add=self.random.random() < 0.5)
                return []
        return [result]

    def copying(self, depth):
        self.buffers.append(self.like(Kind.BUFFER, self.pick(lambda value: value.shape)))
        return []

    def reading(self, depth):
        if not self.buffers:
            return self.copying(depth)
        buffer = self.random.choice(self.buffers)
        part = self.view(buffer, *self.part(buffer))
        return [self.like(Kind.SNAPSHOT, part) if part.shape else part]

    def writing(self, depth):
        self.values += self.reading(depth)
        buffer, adds = self.random.choice(self.buffers), self.random.random() < 0.5
        spec, starts, shape = self.part(buffer)
        if shape:
            self.write(self.view(buffer, spec, starts, shape), (), self.fitting(shape), adds)
        else:
            self.write(buffer, starts, self.fitting(()), adds)
        return []

    def scoped(self, depth, likes, extra=()):
        values, buffers = list(self.values), list(self.buffers)
        self.values += extra
        self.statements(self.random.randint(1, 7), depth + 1)
        results = [self.pick(lambda value, like=like: value.shape == like.shape) for like in likes]
        self.values, self.buffers = values, buffers
        return results

    def looping(self, depth):
        def body(index, *carried):
            self.indices.append(index)
            results = self.scoped(depth, carried, carried)
            self.indices.pop()
            return [TRUE, *results]

        initial = [self.pick() for _ in range(self.random.randint(0, 3))]
        return self.repeat(const(self.random.choice([0, 2, 3, 3])), initial, body)[1:]

    def branching(self, depth):
        index = self.random.choice([*self.indices, self.dims[0]])
        condition = self.map("equal", self.map("remainder", index, const(2)), ONE)
        likes = [self.pick() for _ in range(self.random.randint(0, 2))]
        return self.choose(condition, *[lambda: self.scoped(depth, likes)] * 2)


class RandomLoops(Program):
    """Loops over elements and short rows, of which many can be jammed or vectorised."""

    def __init__(self, seed):
        super().__init__()
        self.where = Location("loops", seed, "f")
        self.random, numbers = random.Random(seed), np.random.default_rng(seed)
        self.n, size = self.dim(), self.random.choice([3, 9, 16, 21])
        self.arrays = [self.param(F64, [self.n, *rest]) for rest in ([], [3], [self.n])]
        self.order, self.scalars = self.param(I64, [self.n]), [self.param(), const(0.3, F64)]
        self.arguments = [numbers.normal(size=[size, *rest]) for rest in ([], [3], [size])]
        self.arguments += [numbers.integers(size, size=size), 0.7]
        self.buffers = [self.like(Kind.BUFFER, array) for array in self.arrays]
        self.indices, self.rows, self.writes = [], [], self.random.choice([0, 0.1, 0.3])
        loss = const(0.0, F64)
        for _ in range(self.random.randint(1, 2)):
            loss = self.nest(loss, self.random.randint(1, 2))
        finals = [self.like(Kind.SNAPSHOT, buffer) for buffer in self.buffers]
        if self.writes:
            for final in finals:
                total = self.reduce("add", self.map("sin", final), range(len(final.shape)))
                loss = self.add(loss, total)
        self.block.results = [loss, *finals]
        drop_dead(self.block)

    def nest(self, total, depth):
        def body(index, total):
            self.indices.append(index)
            total = self.nest(total, depth - 1) if depth > 1 else self.statements(total, 0)
            self.indices.pop()
            return [TRUE, total]

        start = self.random.choice([ONE, *(self.add(i, ONE) for i in self.indices)])
        if self.random.random() < 0.2:
            return self.repeat(ZERO, [total], body, self.subtract(self.n, ONE), -1)[1]
        return self.repeat(self.n, [total], body, start)[1]

    def index(self, dim):
        r, inner = self.random, self.indices[-1]
        if dim.const:
            return const(r.randrange(dim.const))
        others = [self.subtract(inner, ONE), self.load(self.order, [inner]), ZERO, *self.indices]
        return inner if r.random() < 0.5 else r.choice(others)

    def term(self):
        r = self.random
        array = r.choice(self.arrays + (self.buffers if r.random() < self.writes else []))
        if r.random() < 0.4:
            return self.load(array, [self.index(dim) for dim in array.shape])
        if r.random() < 0.2:
            row = self.subtract(*(self.row(self.arrays[1], [self.index(self.n)]) for _ in "ab"))
            self.rows.append(row)
            return r.choice([self.matmul(row, row), self.load(row, [ONE])])
        x, y = r.choice(self.scalars), self.scalars[-1]
        return self.map("sin", self.map(r.choice(["add", "multiply", "maximum"]), x, y))

    def iteration(self, total, depth):
        """A recurrence, which may stop early or run for as long as an outer index says."""
        r, carries_total = self.random, self.random.random() < 0.5

        def body(index, inner_total, x, row):
            scalars, rows = list(self.scalars), list(self.rows)
            self.scalars += [self.load(self.arrays[0], [index]), x]
            self.indices.insert(0, index)
            inner_total = self.statements(inner_total, depth)
            x = self.map("sin", self.add(self.add(x, self.term()), self.load(row, [ONE])))
            self.scalars, self.rows, self.indices = scalars, rows, self.indices[1:]
            go = r.choice([TRUE, self.map("less", x, const(0.6, F64))])
            return [go, inner_total, x, self.multiply(self.map("cos", row), x)]

        row = self.row(self.arrays[1], [self.indices[-1]])
        initial = [total if carries_total else self.scalars[0], self.scalars[-1], row]
        start, stop = r.choice(
            [(ONE, self.n), (ZERO, self.indices[-1]), (self.indices[-1], self.n)]
        )
        _, inner_total, x, _ = self.repeat(stop, initial, body, start)
        self.scalars.append(x)
        return inner_total if carries_total else self.add(total, inner_total)

    def statements(self, total, depth):
        r, scalars, rows = self.random, list(self.scalars), list(self.rows)
        for _ in range(r.randint(1, 4)):
            for _ in range(r.randint(1, 3)):
                self.scalars.append(self.term())
            last, buffer = self.scalars[-1], r.choice(self.buffers)
            if r.random() < self.writes and self.rows:
                self.write(self.buffers[1], [self.index(self.n)], self.rows[-1], r.random() < 0.5)
            elif r.random() < self.writes:
                index = [self.index(dim) for dim in buffer.shape]
                self.write(buffer, index, self.map("sin", last), r.random() < 0.5)
            elif r.random() < 0.25 and depth < 2:
                total = self.iteration(total, depth + 1)
            elif r.random() < 0.3 and depth < 2:
                sides = [lambda t=total: [self.statements(t, depth + 1)], lambda t=total: [t]]
                condition = self.map("less", last, const(0.2, F64))
                (total,) = self.choose(condition, sides[0], r.choice(sides))
            else:
                total = self.map(r.choice(["add", "subtract"]), total, last)
        self.scalars, self.rows = scalars, rows
        return total


def compare_random(seed, kind=RandomProgram):
    """Its values and its gradient are the same in machine code and in Python, call after call."""
    source = kind(seed)
    expected = as_python(source.block)(*source.arguments)
    plain = as_native(source.block)(*source.arguments)
    program = with_gradient(source.block)
    both, entry = as_python(program)(*source.arguments), as_native(program)
    for got, wanted in (plain, expected), *((entry(*source.arguments), both) for _ in range(2)):
        for mine, theirs in zip(got, wanted, strict=True):
            assert np.shape(mine) == np.shape(theirs)
            np.testing.assert_allclose(mine, theirs, atol=1e-8 * (1 + np.abs(theirs).max()), rtol=0)
