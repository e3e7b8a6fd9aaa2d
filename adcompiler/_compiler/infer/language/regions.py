"""Turns a branch or a loop over abstract state into a region of the IR."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

from adcompiler._advice import Advice
from adcompiler._compiler.infer.context import (
    MOST_UNROLLED,
    PADDED,
    PEELED,
    PEELED_AND_ENTERED,
    UNROLLED,
    WHOLE,
    Conflict,
    Context,
    Dead,
    Grows,
    OpenLoop,
    Raised,
    Restart,
    Unrolls,
)
from adcompiler._compiler.infer.language import containers, forecasts
from adcompiler._compiler.infer.lessons import local_spot, spot_of
from adcompiler._compiler.infer.merging import Merger, State, fill, holes
from adcompiler._compiler.infer.numeric.integers import at_least_zero, compare
from adcompiler._compiler.infer.values import NONE, Abstract, Choice, Either, Num, Site
from adcompiler._compiler.infer.visits import DEEP, Visit, is_like
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.failures import TrapHit
from adcompiler._compiler.ir.nodes import (
    FALSE,
    FOREVER,
    I64,
    ONE,
    TRUE,
    ZERO,
    Block,
    Callback,
    Kind,
    Op,
    Value,
    const,
)
from adcompiler._compiler.ir.templates import Name, Slot
from adcompiler._errors import Location, Untypable

Side = Callable[[], Abstract | None]
_MOST_PASSES = 12
_MOST_UNROLLED_COST = 4000  # more takes longer to compile than it is likely to save
_SHORT_LOOP, _SMALL_BODY = 8, 320  # trips, and operations over all trips


def compile_cost(ops: list[Op]) -> int:
    """With an operation on scalars as 1."""
    inner = sum(compile_cost(block.ops) for op in ops for block in op.blocks)
    kernels = [op for op in ops if op.kind in (Kind.MAP, Kind.REDUCE, Kind.MATMUL)]
    return inner + len(ops) + 20 * sum(any(v.shape for v in op.args) for op in kernels)


def nothing() -> None:
    return None


class _Trap(Exception):
    """A side of a branch is left untyped."""


def _side(cx: Context, side: Site, run: Side) -> Abstract:
    if not (cx.decisions.traps and cx.in_users_code):
        return run() or NONE
    if side in cx.decisions.trapped:
        raise _Trap
    outer, cx.sides = cx.sides, (*cx.sides, side)
    try:
        return run() or NONE
    except Untypable as error:
        is_taken = local_spot(side) in cx.decisions.lessons.taken
        if is_taken or isinstance(error, Conflict) or not error.may_trap:
            raise
        cx.decisions.trapped[side] = error.obstacle
        raise _Trap from None
    finally:
        cx.sides = outer


def _past_trap(
    cx: Context, avoided: Value, side: Site, where: Location | None, other: Side
) -> Abstract:
    """Checks that the side is not taken, and goes on with the other one."""
    obstacle, spots = cx.decisions.trapped[side], tuple(map(local_spot, (*cx.sides, side)))
    cx.traps.append(obstacle)
    cx.questions += 1
    cx.b.where, cx.site = obstacle.where, side[:-1]
    cx.b.check(avoided, obstacle.reason, TrapHit, spots)
    cx.b.where = where
    try:
        return other() or NONE
    except Untypable as error:
        is_taken = local_spot((*side[:-1], not side[-1])) in cx.decisions.lessons.taken
        if is_taken or isinstance(error, Conflict) or not error.may_trap or cx.is_untried:
            raise
        # Not even an escape helps the other side, so that one is left untyped instead.
        cx.decisions.lessons.taken.add(spots[-1])
        del cx.decisions.trapped[side]
        raise Restart from None


def _expected_side(cx: Context, condition: Value) -> bool | None:
    """A library's result that may be real or complex is taken to be what it has been so far."""
    is_declared = hasattr(cx, "frame") and hasattr(cx.frame.function.obj, "gives_union")
    if not (is_declared and cx.decisions.traps):
        return None
    spots = {side: spot_of((*cx.site, side)) for side in (False, True)}
    seen = [side for side in spots if spots[side] in cx.decisions.lessons.taken]
    if len(seen) == 2:
        return None
    expected = seen == [True]
    cx.questions += 1
    holds = condition if expected else cx.b.negate(condition)
    cx.b.check(holds, "a result is of another type", TrapHit, (spots[not expected],))
    return expected


def each_option(
    cx: Context, either: Either | Choice, use: Callable[[Any], Abstract | None]
) -> Abstract:
    """Branches on the tag of a union."""
    site = cx.site

    def from_option(k: int) -> Abstract | None:
        if k + 1 == len(either.options):
            return use(either.options[k])
        cx.site, chosen = (*site, "option", k), cx.b.map("equal", either.which, const(k))
        return branch(cx, chosen, lambda: use(either.options[k]), lambda: from_option(k + 1))

    return from_option(0) or NONE


def one_of(
    cx: Context,
    which: Value,
    sides: Sequence[Side],
    unites: bool = False,
    is_expected: bool = False,
    first: int = 0,
) -> Abstract:
    """Runs the side with that number. With `unites`, two types make a tagged union at once.

    If each side `is_expected` to run, none of them is left as a trap.
    """
    if len(sides) == 1:
        return sides[0]() or NONE
    half, site = len(sides) // 2, cx.site
    cx.site = (*site, "option", first + half)
    if unites:
        cx.decisions.unions.add(cx.site)
    if is_expected:
        cx.decisions.lessons.taken.update(local_spot((*cx.site, side)) for side in (True, False))
    found = branch(
        cx,
        cx.b.map("less", which, const(first + half)),
        lambda: one_of(cx, which, sides[:half], unites, is_expected, first),
        lambda: one_of(cx, which, sides[half:], unites, is_expected, first + half),
    )
    cx.site = site
    return found


def branch(
    cx: Context, condition: Value, then: Side, otherwise: Side, peeled: Site | None = None
) -> Abstract:
    """Runs both sides, and merges their results and their states."""
    condition = cx.inputs.with_flags_settled(condition)
    if cx.decisions.size_tests.get(cx.site) and cx.inputs.compares_integers(condition):
        condition = const(cx.inputs.guarded_outcome(condition), condition.dtype)
    if condition.const is not None:
        return (then if condition.const else otherwise)() or NONE
    if (expected := _expected_side(cx, condition)) is not None:
        return (then if expected else otherwise)() or NONE
    b, before, where, site, trail = cx.b, cx.state, cx.b.where, cx.site, cx.trail
    fork = trail.fork(site) if trail else None
    if trail and fork and (decided := trail.decided_side(fork)) is not None:
        cx.check(condition if decided else b.negate(condition), "an exception comes by another way")
        with trail.side(fork, decided):
            return (then if decided else otherwise)() or NONE
    sides: dict[bool, tuple[Block, State, Abstract]] = {}
    for taken in (False, True) if site in cx.decisions.raising_else else (True, False):
        cx.state, side, questions = dict(before), (*site, taken), cx.questions
        avoided, other = b.negate(condition) if taken else condition, otherwise if taken else then
        try:
            with b.inside(b.child()) as block:
                with trail.side(fork, taken) if trail and fork else nullcontext():
                    result = _side(cx, side, then if taken else otherwise)
            sides[taken] = block, cx.state, result
        except (Dead, _Trap) as stop:
            if not taken:
                cx.decisions.raising_else.add(site)
            cx.state = before
            if isinstance(stop, _Trap):
                return _past_trap(cx, avoided, side, where, other)
            if cx.questions > questions:  # it has to run as far as it goes
                b.branch(condition, *((block, b.child()) if taken else (b.child(), block)))
            is_exact = isinstance(stop, Raised) and stop.block is block and not stop.definition
            cx.avoid(avoided, str(stop), fork, taken, is_exact)
            b.where, cx.site = where, site
            return other() or NONE
        b.where, cx.site = where, site
    merger = Merger(cx, b.block, peeled, repeats=False)
    merger.condition = condition
    templates = merger.join_states(sides[True][1], sides[False][1])
    merger.subject = "the result"
    outcome = merger.join(sides[True][2], sides[False][2])
    for block, state, result in sides.values():
        with b.inside(block):
            block.results = merger.fit_state(templates, state) + merger.fit(outcome, result, state)
    outs = iter(b.branch(condition, sides[True][0], sides[False][0]))
    cx.state = {**sides[True][1], **{key: fill(t, outs) for key, t in templates.items()}}
    return fill(outcome, outs)


def checkpointed(cx: Context, run: Side) -> Abstract:
    """Runs code in a region whose values the backward pass computes again."""
    b, before = cx.b, cx.state
    cx.state = dict(before)
    cx.checkpoints += 1
    try:
        with b.inside(b.child()) as block:
            result = run() or NONE
    finally:
        cx.checkpoints -= 1
    if any(op.kind is Kind.CALL and op.callback.effect == "draw" for op in block.walk()):
        # When the region is run again, its generators go back to where they were.
        save, rewind = map(Name("draws").attribute, ("mark", "rewind"))
        mark = b.make(Kind.CALL, (), I64, (), Callback(save.call(), "draw"))
        block.ops.insert(0, Op(Kind.CALL, [mark], [], Callback(rewind.call(Slot(0)), "draw")))
    merger = Merger(cx, b.block, None, repeats=False)
    changed = {key: x for key, x in cx.state.items() if x is not before.get(key)}
    templates = {key: merger.join(x, None) for key, x in changed.items()}
    outcome = merger.join(result, None)
    with b.inside(block):
        block.results = [
            value
            for template, x in zip(
                [*templates.values(), outcome], [*changed.values(), result], strict=True
            )
            for value in merger.fit(template, x, cx.state)
        ]
    blanks = [Value(value.dtype, value.shape, value.name) for value in block.results]
    outs = iter(b.emit(Kind.CHECKPOINT, [], blanks, 0, [block]))
    cx.state.update({key: fill(template, outs) for key, template in templates.items()})
    return fill(outcome, outs)


class Loop:
    """Calls `trip` for each index of a range, until `halted` gives true."""

    def __init__(
        self,
        cx: Context,
        bounds: tuple[Value, Value, int],
        trip: Callable[[Value], None],
        halted: Callable[[], Value],
    ) -> None:
        self.cx, self.b, self.site, self.where = cx, cx.b, cx.site, cx.b.where
        (self.start, self.stop, self.step), self._trip, self.halted = bounds, trip, halted

    def trip(self, index: Value) -> None:
        try:
            self._trip(index)
        finally:
            self.cx.site = self.site
        self.b.where = self.where

    def enters(self, start: Value) -> Value:
        within = compare(self.b, "less" if self.step > 0 else "greater", start, self.stop)
        return self.b.map("bitwise_and", within, self.b.negate(self.halted()))

    def run(self) -> None:
        way = self.cx.decisions.loops.get(self.site, WHOLE)
        self.is_forced = way == UNROLLED
        if way == UNROLLED:
            self.unroll()
        elif way == PEELED:
            branch(self.cx, self.enters(self.start), self.peel, nothing, self.site)
        elif way in (PEELED_AND_ENTERED, PADDED):
            self.cx.check(self.enters(self.start), "a loop that sets a type does not run at all")
            outer = self.cx.resizing
            if way == PADDED:
                self.cx.resizing = [*outer, OpenLoop(self.site, self.start, self.stop, 0)]
            try:
                self.peel()
            finally:
                self.cx.resizing = outer
        else:
            self.repeat(self.start)

    def peel(self) -> None:
        self.trip(self.start)
        self.repeat(self.b.add(self.start, const(self.step)))

    def give_up_unrolling(self, reason: str, advice: str = "") -> NoReturn:
        """What made this loop unroll then becomes an obstacle where it is."""
        if not (self.is_forced and self.cx.in_users_code):
            self.cx.refuse(reason, advice=advice)
        self.cx.decisions.rigid.add(self.site)
        del self.cx.decisions.loops[self.site]
        raise Restart

    def unroll(self, start: Value | None = None) -> None:
        cx, b, start = self.cx, self.b, start or self.start
        if self.stop.const == FOREVER:
            for _ in range(MOST_UNROLLED):
                if self.halted() is not FALSE:
                    break
                self.trip(ZERO)
            if self.halted() is not TRUE:
                self.give_up_unrolling("a type or a size changes between iterations")
            return
        purpose = "the length of a loop in which a type, a size or a key changes"
        try:
            offsets = range(0, cx.known_integer(b.subtract(self.stop, start), purpose), self.step)
        except Untypable as error:
            self.give_up_unrolling(error.reason, error.obstacle.advice)
        first = len(b.block.ops)
        for offset in offsets:
            if self.is_forced and compile_cost(b.block.ops[first:]) > _MOST_UNROLLED_COST:
                self.give_up_unrolling("a type, a size or a key changes between iterations")
            index = b.add(start, const(offset))
            branch(cx, self.halted(), nothing, lambda index=index: self.trip(index))  # type: ignore[misc]

    def repeat(self, start: Value) -> None:
        own = OpenLoop(self.site, start, self.stop, self.b.block.depth + 1)
        self.cx.open_loops.append(own)
        entry = self.cx.state
        try:
            is_short = self.settle(start)
        except Unrolls as unrolls:
            if unrolls.loop is not own or start is not self.start:
                raise
            self.cx.state, self.cx.site, self.b.where = entry, self.site, self.where
            is_short = self.is_forced = True
        except Grows as grows:
            growing = grows.items
            if growing.born is not self.b.block or growing.path or growing.frozen:
                raise
            is_short = None
        finally:
            self.cx.open_loops.pop()
        if is_short is None:
            self.cx.state, self.cx.site, self.b.where = entry, self.site, self.where
            containers.move_to_buffers(self.cx, growing)
            self.repeat(start)
        elif is_short:
            self.unroll(start)

    def settle(self, start: Value) -> bool:
        """Types the body until what it carries has settled, unless it turns out to be short."""
        cx, b, entry = self.cx, self.b, self.cx.state
        enters, go = self.enters(start), b.negate(self.halted())
        if enters is FALSE:
            return False
        merger = Merger(cx, b.block, self.site, repeats=True)
        visit, is_deep = Visit(self.short_span(start)), len(cx.open_loops) > DEEP
        earlier = cx.decisions.visits.get(self.site, visit)
        is_alike = earlier.short_span == visit.short_span
        if is_deep and is_alike and earlier.is_short:
            return True
        is_first = earlier is visit and visit.short_span is None  # a short one is sized as it is
        likely = self.likely_changes(None if is_first else earlier) if is_alike or is_deep else {}
        carried = merger.changes(entry, {**entry, **likely}) if likely else {}
        guessed = dict(carried) if is_first or not is_deep else {}
        for _ in range(_MOST_PASSES):
            questions, late, body = cx.questions, len(cx.late_lists), b.child(is_loop=True)
            try:
                self.type_body(body, start, entry, carried)
            except Conflict as conflict:
                if not (is_first and guessed and conflict.loop is None):
                    raise
                return self.settle_afresh(start, entry)  # a total may have to become float32
            except Dead as dead:
                cx.state = entry
                if cx.questions > questions:  # the first trip has to run as far as it goes
                    body.results = [FALSE, *body.params[1:]]
                    b.loop(start, self.stop, self.step, go, merger.fit_state(carried, entry), body)
                cx.check(b.negate(enters), str(dead))
                return False
            if self.is_short(start, body):
                cx.state, visit.is_short = entry, True
                cx.decisions.visits[self.site] = visit
                return True
            changed = merger.changes({**entry, **carried}, cx.state)
            if not changed and not cx.has_read_too_early(late):
                break
            retyped = [key for key in changed if key in guessed]
            if any(key not in entry or not is_like(changed[key], guessed[key]) for key in retyped):
                return self.settle_afresh(start, entry)
            carried.update(changed)
        else:
            names = [key[1] for key in changed if type(key) is tuple and key[1].isidentifier()]
            cx.refuse(
                f"{f'`{names[0]}`' if names else 'a value'} changes its type in every iteration",
                advice=Advice.TWO_TYPES,
            )
        with b.inside(body):
            body.results = [b.negate(self.halted()), *merger.fit_state(carried, cx.state)]
        initial = merger.fit_state(carried, entry)
        flows = list(zip(initial, body.params[1:], body.results[1:], strict=True))
        # A total is forecast to become NumPy's, and no harm is done if it stays Python's.
        flags = {x.python for x in self.trip_start.values() if is_first and isinstance(x, Num)}
        visit.steady = sum(last in (first, own) for first, own, last in flows if own not in flags)
        if guessed and visit.steady > (0 if is_first else earlier.steady):
            return self.settle_afresh(start, entry)  # it carries what is constant this time
        cx.decisions.visits[self.site] = visit
        for key in carried.keys() & cx.state.keys():
            visit.note(key, self.trip_start[key], cx.state[key])
        _, *finals = b.loop(start, self.stop, self.step, go, initial, body)
        for k, (first, own, last) in enumerate(flows):
            if own in flags and last is own:
                finals[k] = first
        if go is TRUE and body.results[0] is TRUE:
            finals = list(map(self.counted, finals, initial, body.params[1:], body.results[1:]))
        if enters is TRUE:
            lasts = zip(body.results[1:], finals, strict=True)
            finals = [final if last.const is None else last for last, final in lasts]
        outs = iter(finals)
        cx.state = {**entry, **{key: fill(template, outs) for key, template in carried.items()}}
        return False

    def likely_changes(self, earlier: Visit | None) -> State:
        cx, body = self.cx, self.b.child(is_loop=True)
        frame = getattr(cx, "frame", None)  # there is none around the loop of a `vmap`
        if earlier is not None:
            return earlier.likely_changes(cx.state, frame, body, cx.loaded)
        return forecasts.likely_changes(self.site[-1], frame, cx.state, body) if frame else {}

    def settle_afresh(self, start: Value, entry: State) -> bool:
        """With no guess of what it carries."""
        self.cx.decisions.visits[self.site] = Visit(self.short_span(start))
        self.cx.state, self.cx.site, self.b.where = entry, self.site, self.where
        return self.settle(start)

    def type_body(self, body: Block, start: Value, entry: State, carried: State) -> None:
        cx, b = self.cx, self.b
        with b.inside(body):
            index = body.add_param(Value(I64))
            last = b.subtract(self.stop, ONE if self.step > 0 else const(-1))
            index.low, index.high = (start, last) if self.step > 0 else (last, start)
            cx.indices[index], self.first = cx.open_loops[-1], start
            cx.state = dict(entry)
            for key, template in carried.items():
                params = [body.add_param(Value(h.dtype, h.shape, h.name)) for h in holes(template)]
                cx.state[key] = fill(template, iter(params))
            self.trip_start = dict(cx.state)
            self.trip(index)

    def counted(self, final: Value, initial: Value, param: Value, result: Value) -> Value:
        """A counter's last value in closed form, so that a list's length is a known size."""
        if param.dtype != I64 or param.shape or abs(self.step) != 1:
            return final
        rise = linear.combine(linear.terms(result), linear.terms(param), -1)
        if set(rise) != {None}:
            return final
        b = self.b
        trips = at_least_zero(b, b.multiply(const(self.step), b.subtract(self.stop, self.first)))
        return b.add(initial, b.multiply(const(rise[None]), trips))

    def short_span(self, start: Value) -> int | None:
        span = self.b.subtract(self.stop, start).const
        return None if span is None or span // self.step > _SHORT_LOOP else span

    def is_short(self, start: Value, body: Block) -> bool:
        if not self.cx.decisions.for_machine_code or (span := self.short_span(start)) is None:
            return False
        size = 0
        for op in body.walk():
            size += 1
            if op.kind is Kind.LOOP and linear.magnitude(op.args[1]) > _SHORT_LOOP:
                return False
            if op.kind is not Kind.VIEW and not all(value.is_small for value in op.outs):
                return False
        return size * (span // self.step) <= _SMALL_BODY
