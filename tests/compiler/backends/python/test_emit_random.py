"""Random programs in the IR: the emitted Python against a direct interpreter.

Few names are shared among many values, so that a wrong reuse of a name or a wrong move shows.
"""

import random

import numpy as np
import pytest
from ir_programs import Program, named

from adcompiler._compiler.ir.nodes import F64, ONE, TRUE, ZERO, Kind, const
from adcompiler._compiler.ir.verify import verify

LENGTH = const(3)


def interpret(block, known):
    def get(value):
        return known[value] if value.const is None else value.dtype.type(value.const)

    for op in block.ops:
        args, outs = [get(arg) for arg in op.args], []
        match op.kind:
            case Kind.MAP:
                outs = [np.asarray(getattr(np, op.attr)(*args))[()]]
            case Kind.REDUCE:
                outs = [args[0].sum()]
            case Kind.LOAD:
                outs = [args[0][args[1]]]
            case Kind.BUFFER | Kind.SNAPSHOT:
                outs = [args[0].copy()]
            case Kind.STORE | Kind.ASSIGN:
                place = args[1] if op.kind is Kind.STORE else ...
                args[0][place] = args[-1] + (args[0][place] if op.attr else 0)
            case Kind.IF:
                outs = interpret(op.blocks[0 if args[0] else 1], known)
            case Kind.LOOP:
                index, stop, go, *carried = args
                while go and index < stop:
                    known.update(zip(op.blocks[0].params, [index, *carried], strict=True))
                    go, *carried = interpret(op.blocks[0], known)
                    index = index + 1
                outs = [index, *carried]
        known.update(zip(op.outs, outs, strict=True))
    return [get(result) for result in block.results]


class Generator:
    def __init__(self, seed):
        self.random, self.p = random.Random(seed), Program()
        self.inputs = [self.p.param("a"), self.p.param("b"), self.p.param("x", rank=1)]
        self.buffer = self.name(self.p.like(Kind.BUFFER, self.inputs[2]))
        self.results = self.like(self.inputs, self.statements(self.inputs, depth=3))

    def name(self, value):
        is_new = value.const is None and not value.name
        return named(value, self.random.choice(["", "", "", "a", "x", "t"])) if is_new else value

    def pick(self, pool, is_array):
        return self.random.choice([v for v in pool if bool(v.shape) == is_array][-4:])

    def like(self, models, pool):
        return [self.pick(pool, bool(model.shape)) for model in models]

    def condition(self, pool):
        limit = const(self.random.uniform(-0.5, 1), F64)
        return self.name(self.p.map("less", self.pick(pool, False), limit))

    def statements(self, pool, depth):
        pool = list(pool)
        for _ in range(self.random.randrange(2 + 4 * depth) + depth):
            pool += map(self.name, self.statement(pool, depth))
        return pool

    def statement(self, pool, depth):
        p, choice = self.p, self.random.choice
        scalar, array, index = self.pick(pool, False), self.pick(pool, True), choice([ZERO, ONE])
        models = self.random.choices(pool, k=self.random.randrange(4))

        def side():
            return self.like(models, self.statements(pool, depth - 1))

        def body(trip, *carried):
            inner = self.statements([*pool, *carried], depth - 1)
            go = choice([TRUE, self.condition(inner)])
            if is_while:
                go = p.map("bitwise_and", go, p.map("less", trip, ONE))
            return go, *self.like(models, inner)

        match self.random.randrange(11 if depth else 8):
            case 0 | 1 | 2:
                function = choice(["add", "subtract", "multiply"])
                return [p.map("sin", self.name(p.map(function, choice(pool), choice(pool[-3:]))))]
            case 3:
                return [p.reduce("add", array, [0])]
            case 4:
                return [p.load(choice([array, self.buffer]), [index])]
            case 5:
                return [p.like(Kind.SNAPSHOT, self.buffer)]
            case 6 | 7:
                p.write(self.buffer, *choice([([index], scalar), ((), array)]), choice([0, 1]))
                return []
            case 8:
                return p.choose(self.condition(pool), side, side)
        is_while, go = choice([False, True]), choice([TRUE, self.condition(pool)])
        return p.repeat(body, models, stop=None if is_while else LENGTH, go=go)[1:]

    def interpreted(self, point):
        self.p.block.results = self.results
        known = dict(zip(self.inputs, point, strict=True))
        return np.hstack(interpret(self.p.block, known))


@pytest.mark.parametrize("seed", range(100))
def test_values_and_pullbacks(seed):
    program, rng = Generator(seed), np.random.default_rng(seed)
    point, direction, weights = rng.uniform(-1, 1, (3, 5))

    def split(vector):
        return vector[0], vector[1], vector[2:]

    expected, ahead, behind = (
        program.interpreted(split(point + step * direction)) for step in (0, 1e-7, -1e-7)
    )
    verify(program.p.block)
    function = program.p.function(*program.results)
    np.testing.assert_array_equal(np.hstack(function(*split(point))), expected)
    result, back = program.p.pullback(program.inputs, *program.results)(*split(point))
    np.testing.assert_array_equal(np.hstack(result), expected)
    for _ in range(2):
        slope = np.hstack(back(split(weights))) @ direction
        assert slope == pytest.approx(weights @ (ahead - behind) / 2e-7, rel=1e-5, abs=1e-7)
