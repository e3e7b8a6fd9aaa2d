"""Computes on whole arrays what the user computes on the elements that a mask picks.

`x[m] = f(x[m])` becomes `where(m, f(x), x)`, and `sum(x[m])` becomes `sum(where(m, x, 0))`. These
fuse and vectorise, as gathers and scatters do not. Every operand is 1 where the mask is false, by a
`where` of its own, so that nothing computed there reaches a value or a derivative.
"""

from collections import Counter
from typing import NamedTuple

from adcompiler._compiler.ir.functions import CHEAP, DIVISIONS
from adcompiler._compiler.ir.masks import listed_mask
from adcompiler._compiler.ir.nodes import ONE, WRITES, ZERO, Block, Kind, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

# A vector of these takes no longer than to look through the mask, however few elements it picks.
_QUICK = CHEAP | DIVISIONS | {"power", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh"}


class _Picked(NamedTuple):
    """Stands for `whole[mask]`."""

    mask: Value
    whole: Value


def select_under_masks(program: Block) -> Block:
    if not any(op.kind is Kind.LOOP and listed_mask(op) for op in program.walk()):
        return program
    program = _Selecting(program).program(program)
    drop_dead(program)
    return program


def _unflattened(flat: Value) -> Value:
    return flat.operands[0] if flat.kind is Kind.RESHAPE else flat


class _Selecting(Rewriter):
    """The gathers are copied as they are, for dead code to drop if nothing else needs them."""

    def __init__(self, program: Block) -> None:
        super().__init__()
        self.writes = Counter(op.args[0].root for op in program.walk() if op.kind in WRITES)
        self.masks: dict[Value, Value] = {}  # for each list of positions
        self.picked: dict[Value, _Picked] = {}
        # Shared while nothing is written, so that `x > 0` is the same mask each time.
        self.snapshots: dict[Value, Value] = {}

    def region(self, old: Block) -> Block:
        outside = dict(self.snapshots)
        block = super().region(old)
        self.snapshots = outside
        return block

    def snapshot(self, array: Value) -> Value:
        if array.in_buffer and array not in self.snapshots:
            self.snapshots[array] = self.b.like(Kind.SNAPSHOT, array)
        return self.snapshots.get(array, array)

    def outdate_snapshots(self, op: Op) -> None:
        inside = (op, *(each for block in op.blocks for each in block.walk()))
        if roots := {self.value(each.args[0].root) for each in inside if each.kind in WRITES}:
            self.snapshots = {a: copy for a, copy in self.snapshots.items() if a.root not in roots}

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is Kind.LOOP and self.takes_over(op):
            return self.values(op.args[1:2])
        self.outdate_snapshots(op)
        # Not in an inner loop, where each trip would pay for the elements that were left out.
        if op.outs and any(x in self.picked and x.block is op.outs[0].block for x in op.args):
            if op.kind is Kind.REDUCE and op.reduction.function == "add":
                return [self.total(self.picked[op.args[0]])]
            if op.kind is Kind.MAP:
                self.follow(op)
            elif op.kind in (Kind.SNAPSHOT, Kind.RESHAPE) and len(op.outs[0].shape) == 1:
                self.picked[op.outs[0]] = self.picked[op.args[0]]
        if op.kind is Kind.SNAPSHOT:
            return [self.snapshot(self.value(op.args[0]))]
        return super().rebuild(op)

    def takes_over(self, loop: Op) -> bool:
        """Notes a list of positions or a gather, and replaces a scatter."""
        (body,) = loop.blocks
        if listed := listed_mask(loop):
            self.masks[listed[1]] = _unflattened(self.value(listed[0]))
        if [op.kind for op in body.ops] != [Kind.LOAD, Kind.LOAD, Kind.STORE] or body.ops[2].adds:
            return False
        look_up, load, store = body.ops
        positions = look_up.args[0].root
        while positions.kind is Kind.SNAPSHOT:
            positions = positions.operands[0].root
        if (mask := self.masks.get(positions)) is None:
            return False
        source, target, trip, position = load.args[0], store.args[0], body.params, look_up.outs
        if (load.args[1:], store.args[1:]) == (position, trip + load.outs):
            if self.writes[target] == 1 and (whole := self.shaped_like(mask, source)):
                self.picked[target] = _Picked(mask, self.guarded(mask, self.snapshot(whole)))
        elif (load.args[1:], store.args[1:]) == (trip, position + load.outs):
            new = self.picked.get(source)
            if new and new.mask is mask and (whole := self.shaped_like(mask, target)):
                self.b.write(whole, (), self.b.map("where", mask, new.whole, self.snapshot(whole)))
                self.outdate_snapshots(loop)
                return True
        return False

    def shaped_like(self, mask: Value, old: Value) -> Value | None:
        """A view of a flat array."""
        flat = self.value(old)
        if _unflattened(flat).shape == mask.shape:
            return _unflattened(flat)
        if len(mask.shape) == 1:
            return self.b.view(flat, [1], [ZERO], mask.shape)
        return self.b.reshape(flat, mask.shape) if flat.dense else None

    def guarded(self, mask: Value, operand: Value) -> Value:
        return self.b.map("where", mask, operand, const(1, operand.dtype))

    def follow(self, op: Op) -> None:
        mask, *others = {self.picked[arg].mask for arg in op.args if arg in self.picked}
        if others or op.function not in _QUICK or len(op.outs[0].shape) != 1:
            return
        args = []
        for arg in op.args:
            if arg in self.picked:
                args.append(self.picked[arg].whole)
            elif arg.shape in ((), (ONE,)):
                number = self.b.load(self.value(arg), [ZERO]) if arg.shape else self.value(arg)
                may_be_active = number.is_float and number.const is None
                args.append(self.guarded(mask, number) if may_be_active else number)
            else:
                return
        whole = args[0] if op.maps("broadcast", "copy") else self.apply(op, args)[0]
        self.picked[op.outs[0]] = _Picked(mask, self.b.broadcast(whole, mask.shape))

    def total(self, terms: _Picked) -> Value:
        whole = self.b.map("where", terms.mask, terms.whole, const(0, terms.whole.dtype))
        return self.b.reduce(
            "add", self.b.broadcast(whole, terms.mask.shape), range(len(terms.mask.shape))
        )
