"""Saves a loop's values to the rows of arrays, where only stacks keep it on one thread.

That takes a loop on large arrays, in which each trip saves values of the same shapes.
"""

import functools

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.failures import StackFull
from adcompiler._compiler.ir.nodes import ZERO, Block, Kind, Op, Stack, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.loop_jamming import retraces
from adcompiler._compiler.passes.partial_sums import plan_for
from adcompiler._compiler.passes.separate_trips import stack_sites


def index_stacks(program: Block, budget: int) -> Block:
    """The arrays count against the `budget`, in bytes, as their stacks would have."""
    sites, loops = stack_sites(program), [op for op in program.ops if op.kind is Kind.LOOP]
    shared = {loop: _shared_sites(loop, sites) for loop in loops}
    popping = {op.stack: loop for loop in loops for op in shared[loop] if op.kind is Kind.POP}
    pushes: dict[Op, list[Op]] = {}
    for forward in loops:
        own = shared[forward]
        if own and (backward := popping.get(own[0].stack, forward)) is not forward:
            is_paired = all(sites[op.stack] <= {op, *shared[backward]} for op in own)
            if is_paired and len(own) == len(shared[backward]) and _suit(forward, backward, own):
                if set(shared[backward]) <= set(backward.blocks[0].ops):
                    pushes[forward] = own
    if not pushes:
        return program
    result = _Indexing(pushes, budget).program(program)
    drop_dead(result)
    return result


def _shared_sites(loop: Op, sites: dict[Stack, set[Op]]) -> list[Op]:
    """Its pushes and pops of stacks that other code uses too."""
    inside = dict.fromkeys(loop.blocks[0].walk())
    own = (op for op in inside if op.kind in (Kind.PUSH, Kind.POP))
    return [op for op in own if not sites[op.stack] <= inside.keys()]


def _suit(forward: Op, backward: Op, pushes: list[Op]) -> bool:
    (body,) = forward.blocks
    if forward.step != 1 or any(op.kind is not Kind.PUSH or op not in body.ops for op in pushes):
        return False
    saved = [op.args[0] for op in pushes]
    return (
        all(linear.depth(dim) < body.depth for value in saved for dim in value.shape)
        and not all(value.is_small for value in saved)
        and retraces(forward, backward)
        and all(map(plan_for, (forward, backward)))
    )


class _Indexing(Rewriter):
    def __init__(self, pushes: dict[Op, list[Op]], budget: int) -> None:
        super().__init__()
        self.pushes, self.budget = pushes, budget
        self.arrays: dict[Stack, tuple[Value, Value]] = {}  # and the index of their first rows

    def rebuild(self, op: Op) -> list[Value]:
        b = self.b
        if op in self.pushes:
            return self.forward_loop(op)
        if op.kind not in (Kind.PUSH, Kind.POP) or op.stack not in self.arrays:
            return super().rebuild(op)
        array, start = self.arrays[op.stack]
        index = [b.subtract(b.block.params[0], start)]
        if op.kind is Kind.POP:
            return [b.row(array, index)]
        (saved,) = op.args
        b.write(array, index, self.value(saved))
        if saved.kind is Kind.MATMUL:  # a product with one use is computed where it goes
            self.new[saved] = b.like(Kind.SNAPSHOT, b.row(array, index))
        return []

    def forward_loop(self, loop: Op) -> list[Value]:
        b, (start, stop), size = self.b, self.values(loop.args[:2]), ZERO
        likes = {}
        for push in self.pushes[loop]:
            (saved,) = push.args
            shape = [b.map("maximum", b.subtract(stop, start), ZERO), *self.values(saved.shape)]
            for length in shape[1:]:  # the loop's own checks have yet to run
                b.check(b.map("greater_equal", length, ZERO), "a length is negative")
            likes[push.stack] = Value(saved.dtype, shape)
            size = b.add(size, functools.reduce(b.multiply, shape, const(saved.dtype.itemsize)))
        b.check(b.map("less_equal", size, const(self.budget)), "memory runs out", StackFull)
        for stack, like in likes.items():
            self.arrays[stack] = (
                b.make(Kind.BUFFER, [b.zeros(like)], like.dtype, like.shape, True),
                start,
            )
        outs = super().rebuild(loop)
        for stack in likes:
            self.arrays[stack] = b.like(Kind.FREEZE, self.arrays[stack][0]), start
        return outs
