"""Cuts code that calls a subroutine into segments, each of which runs with no such call in it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import field

from adcompiler._advice import Advice
from adcompiler._compiler.ir.nodes import (
    VIEWS,
    WRITES,
    Block,
    Kind,
    Op,
    Subroutine,
    Value,
    all_reads,
    flows,
)
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Untypable

Moves = list[tuple[Value, Value]]  # to each variable, from a value, all at once


@dataclass(eq=False)
class Segment:
    number: int
    ops: list[Op] = field(default_factory=list)
    end: "Jump | Fork | Test | Invoke | Return | None" = None  # None ends the whole
    received: Sequence[Value] = ()  # the results of the call that it follows


@dataclass
class Jump:
    target: Segment
    moves: Moves
    loop: Op | None = None  # the one whose index goes up


@dataclass
class Fork:
    condition: Value
    sides: list[Segment]


@dataclass
class Test:
    """Whether a loop makes another trip."""

    loop: Op
    go: Value
    sides: list[Segment]


@dataclass
class Invoke:
    op: Op
    following: Segment


@dataclass
class Return:
    results: Sequence[Value]


def passed_on(segment: Segment) -> Sequence[Value]:
    """What it gives to variables, to a call, or back to its caller."""
    match segment.end:
        case Jump(_, moves):
            return [source for _, source in moves]
        case Invoke(op):
            return op.args
        case Return(results):
            return results
    return ()


def invokes(op: Op, subroutines: Collection[Subroutine]) -> bool:
    if op.kind is Kind.INVOKE:
        return op.attr in subroutines
    return any(invokes(inner, subroutines) for block in op.blocks for inner in block.ops)


class CallGraph:
    """Of the operations `main`, after which `wanted` are needed, and of the subroutines' bodies."""

    def __init__(
        self, main: Sequence[Op], wanted: Sequence[Value], subroutines: Sequence[Subroutine]
    ) -> None:
        self.subroutines, self.name, self.segments = (
            subroutines,
            subroutines[0].name,
            list[Segment](),
        )
        self.home: dict[Value, Segment | None] = {}  # None for a variable, which moves set
        self.aliases: dict[Value, Value] = {}  # each result of a loop, and its variable
        self.kept: dict[Value, None] = {}  # the values that live in a frame
        self.cut(main, self.segment())
        self.of_main = set(self.home)
        self.entries = {subroutine: self.segment() for subroutine in subroutines}
        for subroutine, entry in self.entries.items():
            self.variables(subroutine.body.params)
            self.cut(subroutine.body.ops, entry).end = Return(subroutine.body.results)
        for segment in self.segments:
            for value in self.reads(segment):
                self.need(value, segment)
        for value in wanted:
            self.need(value, None)
        self.expect_safe_writes(main)

    def segment(self) -> Segment:
        self.segments.append(Segment(len(self.segments)))
        return self.segments[-1]

    def variables(self, values: Sequence[Value]) -> None:
        self.home.update(dict.fromkeys(values))
        self.kept.update(dict.fromkeys(values))

    def cut(self, ops: Sequence[Op], segment: Segment) -> Segment:
        """Adds the operations to the segment, and gives the one in which they end."""
        for op in ops:
            if not invokes(op, self.subroutines):
                segment.ops.append(op)
                self.home.update(dict.fromkeys(op.outs, segment))
                continue
            following = self.segment()
            if op.kind is Kind.INVOKE:
                segment.end, following.received = Invoke(op, following), op.outs
                self.home.update(dict.fromkeys(op.outs, following))
            elif op.kind is Kind.IF:
                segment.end = Fork(op.args[0], sides := [self.segment(), self.segment()])
                self.variables(op.outs)
                for block, side in zip(op.blocks, sides, strict=True):
                    moves = list(zip(op.outs, block.results, strict=True))
                    self.cut(block.ops, side).end = Jump(following, moves)
            elif op.kind is Kind.LOOP:
                self.cut_loop(op, segment, following)
            else:
                raise Untypable(f"{self.name} is called in a checkpoint", op.where)
            segment = following
        return segment

    def cut_loop(self, op: Op, before: Segment, following: Segment) -> None:
        (body,), head, trip = op.blocks, self.segment(), self.segment()
        index, *carried = body.params
        go = Value(op.args[2].dtype)
        self.variables([go, *body.params])
        self.aliases.update(zip(op.outs, body.params, strict=True))
        first = zip([index, go, *carried], [op.args[0], *op.args[2:]], strict=True)
        before.end, head.end = Jump(head, list(first)), Test(op, go, [trip, following])
        moves = list(zip([go, *carried], body.results, strict=True))
        self.cut(body.ops, trip).end = Jump(head, moves, op)

    def reads(self, segment: Segment) -> Iterator[Value]:
        for op in segment.ops:
            yield from all_reads(op)
        yield from (dim for value in segment.received for dim in value.shape)
        yield from passed_on(segment)
        if isinstance(segment.end, Fork):
            yield segment.end.condition
        elif isinstance(segment.end, Test):
            yield segment.end.loop.args[1]

    def need(self, value: Value, segment: Segment | None) -> None:
        """A view is taken again where it is needed, of an array that is kept."""
        value = self.aliases.get(value, value)
        if value not in self.home or (segment and self.home[value] is segment):
            return
        if value.kind is Kind.GROWABLE:
            raise Untypable(
                f"a list grows between calls of {self.name}", value.op and value.op.where
            )
        is_view = value.op is not None and value.op.kind in VIEWS
        if not is_view:
            self.kept[value] = None
        for part in (*value.shape, *(value.operands if is_view else ())):
            self.need(part, segment)

    def expect_safe_writes(self, main: Sequence[Op]) -> None:
        """An array is kept as a copy, so it may be written only if it has no other name."""
        blocks = [Block(ops=list(main)), *(subroutine.body for subroutine in self.subroutines)]
        ops = [op for block in blocks for op in block.walk()]
        handed = {source.root for op in ops for source, _ in flows(op) if op.blocks}
        handed |= {op.args[0].root for op in ops if op.kind is Kind.BORROW}
        returns_new = all(map(gives_new_arrays, self.subroutines))
        if not returns_new:
            handed |= {arg.root for op in ops if op.kind is Kind.INVOKE for arg in op.args}
        returned = _only_returned([result for block in blocks for result in block.results], ops)
        for op in (op for op in ops if op.kind in WRITES):
            root = self.aliases.get(op.args[0].root, op.args[0].root)
            if root in self.kept or root.kind is Kind.INVOKE:
                is_own = self.home[root] and not root.op.blocks  # type: ignore[union-attr]
                is_new = returns_new or root.kind is not Kind.INVOKE
                if not (is_own and is_new) or root.kind is Kind.BORROW or root in handed - returned:
                    raise Untypable(
                        f"an array is written that {self.name} may share",
                        op.where,
                        advice=Advice.SHARED_ARRAY,
                    )


def _only_returned(results: list[Value], ops: list[Op]) -> set[Value]:
    """The arrays that branches hand on to nothing but these results."""
    read = {arg.root for op in ops for arg in op.args}
    found, pending = set(), [result.root for result in results]
    while pending:
        found.add(value := pending.pop())
        if value.op is not None and value.op.kind is Kind.IF and value not in read:
            pending += [source.root for source, target in flows(value.op) if target is value]
    return found


def gives_new_arrays(subroutine: Subroutine) -> bool:
    """Whether no result can be an argument, an array from before the call, or another result."""
    body, sources = subroutine.body, dict[Value, list[Value]]()
    inside = {out for op in body.walk() for out in op.outs}
    for op in body.walk():
        for source, target in flows(op) if op.blocks else ():
            sources.setdefault(target, []).append(source)
        if op.kind is Kind.BORROW:
            sources[op.outs[0]] = op.args
    taken: set[Value] = set()
    for result in (result for result in body.results if result.shape):
        seen, pending = set(), [result]
        while pending:
            if (root := pending.pop().root) not in seen:
                seen.add(root)
                pending += sources.get(root, ())
        origins = seen - sources.keys()
        if origins & taken or not origins <= inside:
            return False
        taken |= origins
    return True
