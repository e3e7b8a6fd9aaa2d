"""Takes the products out of a loop over slices, and computes them for many trips at once.

First, a loop's dot products with one vector, or the multiples of slices that it adds to one slice,
become a product with a matrix. Then a loop's products with one matrix become a matrix product for
each block of trips. Both happen before differentiation, so the backward pass gains as much.
"""

from collections.abc import Callable, Iterator

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.failures import NanFound
from adcompiler._compiler.ir.nodes import (
    AT,
    F64,
    I64,
    ONE,
    TRUE,
    VIEWS,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.all_trips import FIXED, GROWING, SHRINKING, AllTrips, Trips
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.independence import never_breaks
from adcompiler._compiler.passes.row_blocks import has_row_blocks

_BLOCK = const(64)  # trips. More would compute more of what a triangle leaves out.
_SHORT = 16  # a constant length up to this is not worth a call
_OPAQUE = frozenset({Kind.CALL, Kind.NESTED, Kind.INVOKE, Kind.CHECKPOINT, Kind.RESERVE})
_ENDINGS = frozenset({Kind.REDUCE, Kind.ASSIGN, Kind.MATMUL, Kind.BUFFER, Kind.LOOP})

_Plans = dict[Op, tuple[Trips, list[Op]]]  # for each loop, the operations that leave it


def hoist_products(program: Block, is_for_values: bool) -> Block:
    if plans := _plans(program, _has_dots, _vector_products):
        program = _Dots(program, plans).program(program)
        drop_dead(program)
    plans = _plans(program, _has_products, _matrix_products)
    if is_for_values:  # there `row_blocks` takes the rest of the loop along
        plans = {loop: plan for loop, plan in plans.items() if not has_row_blocks(loop)}
    if plans:
        program = _Blocks(plans).program(program)
        drop_dead(program)
    return program


def _plans(
    program: Block, may_suit: Callable[[Op], bool], find: Callable[[Trips], list[Op]]
) -> _Plans:
    plans = {}
    for loop in program.walk():
        if loop.kind is Kind.LOOP and loop.step == 1 and never_breaks(loop) and may_suit(loop):
            start, stop = map(linear.terms, loop.args[:2])
            count = linear.combine(stop, start, -1)
            is_long = set(count) - {None} or count.get(None, 0) > _SHORT
            if is_long and _OPAQUE.isdisjoint(op.kind for op in loop.blocks[0].walk()):
                if found := find(trips := Trips(loop)):
                    plans[loop] = trips, found
    return plans


def _is_long(array: Value) -> bool:
    return all(dim.const is None or dim.const > _SHORT for dim in array.shape)


def _is_plain(array: Value) -> bool:
    """Whether it only shows memory, so that all its trips together take none."""
    while array.kind in (Kind.SNAPSHOT, Kind.TRANSPOSE):
        array = array.operands[0]
    return array.kind is Kind.VIEW


# Products with a vector


def _work_on_arrays(body: Block) -> Iterator[Op]:
    """Inner loops, and what ends each calculation on arrays."""
    for op in body.ops:
        inner = (each for block in op.blocks for each in (op, *block.walk()))
        if op.kind in _ENDINGS or any(x.kind in _ENDINGS or _gives_arrays(x) for x in inner):
            yield op


def _gives_arrays(op: Op) -> bool:
    return any(out.shape for out in op.outs)


def _has_dots(loop: Op) -> bool:
    (body,), kinds = loop.blocks, {op.kind for op in _work_on_arrays(loop.blocks[0])}
    is_scalar = not any(param.shape for param in body.params)
    return is_scalar and bool(kinds) and kinds <= {Kind.REDUCE, Kind.ASSIGN}


def _vector_products(trips: Trips) -> list[Op]:
    """None unless all that is left is scalar, since otherwise memory would be read twice."""
    work = list(_work_on_arrays(trips.body))
    suit = (_is_dot(op, trips) if op.outs else _adds_multiples(op, trips) for op in work)
    return work if all(suit) else []


def _is_row(vector: Value, trips: Trips) -> bool:
    """Whether each trip takes the next row, or the next column, of one matrix."""
    is_slice = trips.known.get(vector, False) and _is_plain(vector) and _is_long(vector)
    return is_slice and [*map(trips.slope, vector.shape)] == [FIXED]


def _is_dot(total: Op, trips: Trips) -> bool:
    """Not of float32, whose sums are taken in float64."""
    (terms,) = total.args
    if total.reduction.function != "add" or terms.dtype != F64 or not terms.made_by("multiply"):
        return False
    row, shared = sorted(terms.operands, key=trips.is_steady)
    is_vector = len(shared.shape) == 1 and _is_long(shared)
    return is_vector and trips.is_steady(shared) and _is_row(row, trips)


def _adds_multiples(write: Op, trips: Trips) -> bool:
    target, source = write.args
    if not (write.adds and trips.is_steady(target) and len(target.shape) == 1):
        return False
    uses = (op for op in trips.body.walk() if op.args and op.args[0].root is target.root)
    is_alone = all(op is write or op.kind in VIEWS for op in uses)
    return is_alone and target.dtype.kind == "f" and _is_combination(source, trips)


def _is_combination(vector: Value, trips: Trips, depth: int = 0) -> bool:
    """Whether it is a short sum of multiples of rows."""
    if _is_row(vector, trips) or depth > 4:
        return depth <= 4
    if vector.made_by("multiply"):
        weight, rest = sorted(vector.operands, key=lambda x: len(x.shape))
        is_known = not weight.shape and (trips.is_steady(weight) or weight in trips.known)
        return is_known and _is_combination(rest, trips, depth + 1)
    is_sum = any(map(vector.made_by, ("add", "subtract", "negative")))
    return is_sum and all(_is_combination(x, trips, depth + 1) for x in vector.operands)


class _Hoisting(Rewriter):
    def __init__(self, plans: _Plans) -> None:
        super().__init__()
        self.plans = plans
        self.dropped: set[Op] = set()

    def ahead_of(self, loop: Op, count: Value) -> AllTrips:
        trips, products = self.plans[loop]
        ahead = AllTrips(self, trips, count, products[-1])
        self.dropped |= ahead.settled
        return ahead

    def count(self, loop: Op) -> Value:
        start, stop = self.values(loop.args[:2])
        return self.b.hoisted("maximum", [self.b.subtract(stop, start), ZERO])


class _Dots(_Hoisting):
    def __init__(self, program: Block, plans: _Plans) -> None:
        super().__init__(plans)
        self.loops = {op.blocks[0]: op for op in program.walk() if op.kind is Kind.LOOP}
        self.dots: dict[Op, tuple[Value, Value]] = {}  # those of all trips, and the first's index

    def count(self, loop: Op) -> Value:
        """As a linear form if it can be, for the loop around this one to follow."""
        start, stop = loop.args[:2]
        outer = self.loops.get(loop.blocks[0].parent or Block())
        form = linear.combine(linear.terms(stop), linear.terms(start), -1)
        if outer is not None and outer.step == 1 and Trips(outer).is_never_negative(form):
            return self.b.subtract(self.value(stop), self.value(start))
        return super().count(loop)

    def rebuild(self, op: Op) -> list[Value]:
        b = self.b
        if op in self.dropped:
            return []
        if op in self.dots:
            dots, start = self.dots[op]
            return [b.load(dots, [b.subtract(b.block.params[0], start)])]
        if op in self.plans:
            ahead = self.ahead_of(op, self.count(op))
            for each in self.plans[op][1]:
                b.where = each.where
                self.hoist(each, ahead)
            b.where = op.where
        return super().rebuild(op)

    def hoist(self, op: Op, ahead: AllTrips) -> None:
        if op.kind is Kind.REDUCE:
            row, shared = sorted(op.args[0].operands, key=ahead.trips.is_steady)
            self.dots[op] = self.b.matmul(ahead.value(row), ahead.value(shared)), ahead.start
        else:
            target, source = op.args
            self.add(ahead.value(target), const(1, source.dtype), source, ahead)
            self.dropped.add(op)

    def add(self, target: Value, weights: Value, vector: Value, ahead: AllTrips) -> None:
        """Adds the vector of each trip, times that trip's weight."""
        b = self.b
        if vector.kind is not Kind.MAP:
            product = b.matmul(b.broadcast(weights, [ahead.count]), ahead.value(vector))
            b.write(target, (), product, add=True)
        elif vector.made_by("multiply"):
            weight, rest = sorted(vector.operands, key=lambda x: len(x.shape))
            self.add(target, b.multiply(weights, ahead.value(weight)), rest, ahead)
        else:
            *others, last = vector.operands
            for other in others:
                self.add(target, weights, other, ahead)
            weights = weights if vector.made_by("add") else b.map("negative", weights)
            self.add(target, weights, last, ahead)


# Products with a matrix


def _has_products(loop: Op) -> bool:
    """A loop that carries a total is left to threads."""
    return len(loop.args) == 3 and any(op.kind is Kind.MATMUL for op in loop.blocks[0].ops)


def _matrix_products(trips: Trips) -> list[Op]:
    products = [op for op in trips.body.walk() if op.kind is Kind.MATMUL]
    return products if all(_shares_a_matrix(op, trips) for op in products) else []


def _shares_a_matrix(product: Op, trips: Trips) -> bool:
    vector, matrix = sorted(product.args, key=lambda x: len(x.shape))
    if product not in trips.body.ops or len(vector.shape) > 1 or vector.dtype.kind != "f":
        return False
    is_shared = trips.is_steady(matrix) or (trips.known.get(matrix) is False and _is_plain(matrix))
    slopes = [trips.slope(dim) for dim in (*vector.shape, matrix.shape[matrix is product.args[0]])]
    return is_shared and trips.known.get(vector, False) and _is_long(matrix) and len({*slopes}) == 1


class _Blocks(_Hoisting):
    def __init__(self, plans: _Plans) -> None:
        super().__init__(plans)
        self.blocks: dict[Op, tuple[Value, Value, int | None]] = {}  # first index, and the slope

    def rebuild(self, op: Op) -> list[Value]:
        b = self.b
        if op in self.dropped:
            return []
        if op in self.blocks:
            results, first, slope = self.blocks[op]
            row = b.subtract(b.block.params[0], first)
            starts = [row, row if slope == SHRINKING else ZERO]
            return [b.view(results, [AT, 1], starts, self.values(op.outs[0].shape))]
        if op not in self.plans:
            return super().rebuild(op)
        ahead = self.ahead_of(op, count := self.count(op))
        factors = {product: self.factors(product, ahead) for product in self.plans[op][1]}
        b.where = op.where
        with b.inside(b.child(is_loop=True)) as block:
            done = b.multiply(block.add_param(Value(I64)), _BLOCK)
            rows, first = (
                b.map("minimum", _BLOCK, b.subtract(count, done)),
                b.add(ahead.start, done),
            )
            for product, (vectors, matrix) in factors.items():
                b.where = product.where
                dims = min(product.args, key=lambda x: len(x.shape)).shape + product.outs[0].shape
                slopes = [ahead.trips.slope(dim) for dim in dims]
                result = self.product(vectors, matrix, slopes, done, rows)
                self.blocks[product] = result, first, slopes[1]
            b.where = op.where
            b.loop(first, b.add(first, rows), 1, TRUE, (), self.region(op.blocks[0]))
            block.results = [TRUE]
        blocks = b.map("floor_divide", b.add(count, b.subtract(_BLOCK, ONE)), _BLOCK)
        b.loop(ZERO, blocks, 1, TRUE, (), block)
        return [b.add(ahead.start, count)]

    def factors(self, product: Op, ahead: AllTrips) -> tuple[Value, Value]:
        """The vectors of all the trips, as rows, and the matrix on their right."""
        self.b.where = product.where
        left, right = map(ahead.value, product.args)
        is_on_left = len(product.args[0].shape) == 1
        return (left, right) if is_on_left else (right, self.b.transpose(left))

    def product(
        self, vectors: Value, matrix: Value, slopes: list[int | None], done: Value, rows: Value
    ) -> Value:
        """For the block of trips that follows those that are `done`."""
        b, count = self.b, vectors.shape[0]
        inner, outer = (
            self.reach(length, slope, done, b.subtract(count, b.add(done, rows)))
            for length, slope in zip(matrix.shape, slopes, strict=True)
        )
        left, right = self.part(vectors, (done, rows), inner), self.part(matrix, inner, outer)
        if slopes[0] == FIXED:
            return b.matmul(left, right)
        # Zeros stand for what a trip leaves out. Where one meets inf, a careful variant takes over.
        padded = b.like(Kind.BUFFER, b.zeros(left))
        with b.each([rows]) as (row,):
            start, length = self.reach(inner[1], slopes[0], row, b.subtract(rows, b.add(row, ONE)))
            target, source = (b.view(x, [AT, 1], [row, start], [length]) for x in (padded, left))
            b.write(target, (), source)
        result = b.matmul(b.like(Kind.FREEZE, padded), right)
        is_nan = b.map("isnan", b.reduce("add", result, [0, 1]))
        b.check(b.negate(is_nan), "a product is NaN", NanFound)
        return result

    def reach(
        self, longest: Value, slope: int | None, before: Value, after: Value
    ) -> tuple[Value, Value]:
        """The start and the length of what some trips take, with so many `before` and `after`."""
        if slope == SHRINKING:
            return before, self.b.subtract(longest, before)
        return ZERO, self.b.subtract(longest, after) if slope == GROWING else longest

    def part(self, matrix: Value, *ranges: tuple[Value, Value]) -> Value:
        """A transpose stays outside, so that the product can add straight to its shadow."""
        if matrix.kind is Kind.TRANSPOSE:
            return self.b.transpose(self.part(matrix.operands[0], *ranges[::-1]))
        starts, lengths = zip(*ranges, strict=True)
        return self.b.view(matrix, [1, 1], starts, lengths)
