"""Spells out short loops and short sums over large arrays, so that each becomes one fused pass.

A loop over a few coefficients would store an array on every trip. A sum over a few coordinates
would fill only a few lanes of each vector. Both are changed before differentiation.
"""

from adcompiler._compiler.ir.builder import same_extent
from adcompiler._compiler.ir.nodes import ONE, VIEWS, Block, Kind, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.independence import never_breaks

_MOST_TRIPS, _MOST_COORDINATES = 16, 8
_MOST_OPERATIONS = 64  # on arrays, in all that one loop or one sum becomes


def spell_out_short_axes(program: Block) -> Block:
    if not any(_trips(op) or _terms_of_pairs(op) for op in program.walk()):
        return program
    program = _Spelling().program(program)
    drop_dead(program)
    return program


def _trips(loop: Op) -> range | None:
    """The indices of a short loop that does only element-wise work on large arrays."""
    if loop.kind is not Kind.LOOP or not never_breaks(loop):
        return None
    (body,), start, stop = loop.blocks, loop.args[0].const, loop.args[1].const
    if start is None or stop is None or all(param.is_small for param in body.params):
        return None
    if not all(op.kind in VIEWS or op.kind in (Kind.MAP, Kind.LOAD) for op in body.ops):
        return None
    indices = range(start, stop, loop.step)
    size = sum(op.kind is Kind.MAP and bool(op.outs[0].shape) for op in body.ops)
    return indices if len(indices) <= min(_MOST_TRIPS, _MOST_OPERATIONS // max(size, 1)) else None


def _terms_of_pairs(total: Op) -> list[Op] | None:
    """What makes the terms, if it sums over the coordinates of all pairs of points."""
    if total.kind is not Kind.REDUCE or total.reduction.function != "add":
        return None
    (terms,) = total.args
    count = terms.shape[-1].const or 0
    if total.reduction.axes != (len(terms.shape) - 1,) or not 1 < count <= _MOST_COORDINATES:
        return None
    if total.outs[0].is_small or sum(dim is not ONE for dim in total.outs[0].shape) < 2:
        return None
    found: dict[Op, None] = {}

    def gather(value: Value) -> bool:
        if not same_extent(value.shape, terms.shape) or value.op in found:
            return True
        if value.op is None or value.kind is not Kind.MAP or len(found) * count > _MOST_OPERATIONS:
            return False
        found[value.op] = None
        return all(map(gather, value.operands))

    return list(found) if gather(terms) else None


class _Spelling(Rewriter):
    def rebuild(self, op: Op) -> list[Value]:
        if indices := _trips(op):
            (body,), carried = op.blocks, self.values(op.args[3:])
            for index in indices:
                self.new.update(zip(body.params, [const(index), *carried], strict=True))
                carried = self.inline(body)[1:]
            return [const(indices[-1] + op.step), *carried]
        if makers := _terms_of_pairs(op):
            return [self.sum_of_planes(op.args[0], set(makers))]
        return super().rebuild(op)

    def sum_of_planes(self, terms: Value, makers: set[Op]) -> Value:
        b, count = self.b, terms.shape[-1].const
        known: dict[Value, list[Value]] = {}

        def planes(value: Value) -> list[Value]:
            if value in known:
                return known[value]
            if (op := value.op) is None or op not in makers:
                known[value] = self.planes(self.value(value), count)
            elif op.maps("broadcast", "copy"):
                known[value] = planes(op.args[0])
            else:
                operands = zip(*map(planes, op.args), strict=True)
                known[value] = [self.apply(op, list(args))[0] for args in operands]
            return known[value]

        total, *rest = planes(terms)
        for plane in rest:
            total = b.add(total, plane)
        return b.broadcast(total, self.values(terms.shape[:-1]))

    def planes(self, array: Value, count: int) -> list[Value]:
        """`array[..., k]` for each k. They are copied, so that their elements are adjacent."""
        b, last = self.b, len(array.shape) - 1
        if not array.shape:
            return [array] * count
        array = b.transpose(array, [last, *range(last)])
        if array.shape[0] is ONE:
            return [b.row(array, [const(0)])] * count
        if last:
            array = b.like(Kind.FREEZE, b.like(Kind.BUFFER, array))
        return [b.row(array, [const(k)]) for k in range(count)]
