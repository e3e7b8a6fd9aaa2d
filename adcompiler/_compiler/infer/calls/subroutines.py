"""Types a function once, as a subroutine: if it is recursive, or is called from many places."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import field, replace
from typing import Any

from adcompiler._advice import Advice
from adcompiler._compiler.infer.context import Conflict, Context, Dead, Kwargs, Restart
from adcompiler._compiler.infer.language.regions import compile_cost
from adcompiler._compiler.infer.merging import Merger, State, fill, holes
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Fields,
    Handle,
    Hole,
    Num,
    Record,
    Ref,
    Static,
    Tup,
    is_emulated,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import (
    BOOL,
    I64,
    LONGEST_AXIS,
    WRITES,
    ZERO,
    Block,
    Kind,
    Op,
    Subroutine,
    Value,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import call, infix
from adcompiler._compiler.passes.call_graph import gives_new_arrays
from adcompiler._compiler.passes.calls import run_calls
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Untypable

Body = Callable[[Kwargs], Abstract]  # inlines the function, for these arguments
_MOST_PASSES = 12
_SPARE_FRAMES = 100  # of Python's limit, for the calls around the first
# A function is shared once it has been inlined this often, at this cost each and in all.
_MANY_CALLS, _LEAST_COST, _MOST_TOTAL_COST = 12, 40, 1200


class _AnyLengths(Merger):
    """The lengths of arrays may differ too. Those that have always been equal share a hole."""

    def __init__(self, cx: Context, outer: Block) -> None:
        super().__init__(cx, outer, None, repeats=True)
        self.lengths: dict[tuple[Value, Value], Value] = {}

    def join_arrays(self, first: Arr, second: Arr | None) -> Abstract:
        mine, theirs = first.value, (second or first).value
        if (mine.dtype, len(mine.shape)) != (theirs.dtype, len(theirs.shape)):
            return self.mixed(first, second)
        shape = tuple(map(self.length, mine.shape, theirs.shape))
        value = (
            self.leaf(mine, theirs) if shape == mine.shape else Hole(mine.dtype, shape, mine.name)
        )
        ordered = all(x.ordered and x.value.dense for x in (first, second or first))
        is_same = value is mine and (ordered == first.ordered or not isinstance(mine, Hole))
        return first if is_same else Arr(value, ordered)

    def length(self, mine: Value, theirs: Value) -> Value:
        if (mine, theirs) not in self.lengths:
            is_free = isinstance(mine, Hole) and mine not in self.lengths.values()
            is_fixed = not isinstance(mine, Hole) and not self.is_inner(mine.block)
            is_fixed = is_fixed and self.cx.agree(mine, theirs)
            self.lengths[mine, theirs] = mine if is_free or is_fixed else Hole(I64)
        return self.lengths[mine, theirs]


def _blanks(templates: Iterable[Abstract]) -> tuple[list[Value], Iterator[Value]]:
    """A new value for each length and each hole, and then those for the holes alone."""
    wanted = [hole for template in templates for hole in holes(template)]
    lengths: dict[Any, Value] = {
        dim: Value(I64) for hole in wanted for dim in hole.shape if isinstance(dim, Hole)
    }
    for length in lengths.values():
        length.low, length.high = ZERO, LONGEST_AXIS
    values = [Value(x.dtype, [lengths.get(dim, dim) for dim in x.shape], x.name) for x in wanted]
    return [*lengths.values(), *values], iter(values)


def _with_lengths(templates: Iterable[Abstract], values: list[Value]) -> list[Value]:
    """What goes in the places of `_blanks`, given what goes in the holes."""
    wanted = [hole for template in templates for hole in holes(template)]
    pairs = (
        pair
        for x, v in zip(wanted, values, strict=True)
        for pair in zip(x.shape, v.shape, strict=True)
    )
    return [*{dim: length for dim, length in pairs if isinstance(dim, Hole)}.values(), *values]


def expect_same(cx: Context, first: Static, other: Static) -> None:
    """A function is guarded by its code alone, which two closures may share."""
    if first.path and other.path and first.path is not other.path:
        cx.guards.fact(infix("is", other.path.var, first.path.var))


class Recursion:
    """The outermost call of a recursive function, whose body is typed until its types settle.

    What the function changes outside itself is passed in and out, as a loop would carry it.
    """

    def __init__(self, cx: Context, function: Static, name: str, given: Kwargs) -> None:
        self.function = function
        self.cx, self.outer, self.entry = cx, cx.b.block, cx.state
        limit = cx.guards.fact(call("module", "sys").attribute("getrecursionlimit").call())
        self.subroutine = Subroutine(name, Block(), max(limit - _SPARE_FRAMES, limit // 2))
        self.arguments: Abstract = Fields.of(given)
        self.result: Abstract | None = None
        self.carried: State = {}
        self.is_settled = False

    def merger(self) -> Merger:
        return _AnyLengths(self.cx, self.outer)

    def widened(self, known: Abstract | None, found: Abstract) -> Abstract:
        merger = self.merger()
        merger.states = {**self.entry, **self.carried}, self.cx.state
        joined = merger.join(known, found)
        self.is_settled &= joined is known
        return joined

    def carry_changes(self) -> None:
        merger, assumed = self.merger(), {**self.entry, **self.carried}
        for key, template in merger.join_states(assumed, self.cx.state).items():
            if template is not merger.entry(assumed, key):
                self.carried[key], self.is_settled = template, False

    def passed(self, template: Abstract, x: Abstract) -> list[Value]:
        merger, state = self.merger(), self.cx.state
        values = merger.fit(template, x, state) + merger.fit_state(self.carried, state)
        return _with_lengths([template, *self.carried.values()], values)

    def taken(self, template: Abstract, values: Iterator[Value]) -> Any:
        found = fill(template, values)
        self.cx.state.update({key: fill(x, values) for key, x in self.carried.items()})
        return found

    def invoke(self, function: Static, given: Kwargs) -> Abstract:
        """A call from inside the body."""
        expect_same(self.cx, self.function, function)
        given = {name: given[name] for name in self.arguments.keys}  # type: ignore[attr-defined]
        self.arguments = self.widened(self.arguments, Fields.of(given))
        self.carry_changes()
        if self.result is None:  # until a path that does not recurse has been typed
            raise Dead(f"{self.subroutine.name} never returns")
        args = self.passed(self.arguments, Fields.of(given))
        outs, values = _blanks([self.result, *self.carried.values()])
        self.cx.b.emit(Kind.INVOKE, args, outs, self.subroutine)
        self.cx.writes += 1
        return self.taken(self.result, values)  # type: ignore[no-any-return]

    def run(self, given: Kwargs, body: Body) -> Abstract:
        cx, b, dead = self.cx, self.cx.b, None
        for _ in range(_MOST_PASSES):
            self.is_settled, questions, late = True, cx.questions, len(cx.late_lists)
            try:
                self.type_body(body)
            except Dead as stop:
                if self.is_settled and cx.questions == questions:
                    raise
                dead = stop if self.is_settled else None  # it has to run as far as it goes
            finally:
                cx.state = self.entry
            if self.is_settled and not cx.has_read_too_early(late):
                break
        else:
            cx.refuse(f"the types in {self.subroutine.name} do not settle", advice=Advice.TWO_TYPES)
        args = self.passed(self.arguments, Fields.of(given))
        outs, values = _blanks([] if dead else [self.result or NONE, *self.carried.values()])
        if dead:
            self.subroutine.body.results = []
        is_shared = not gives_new_arrays(self.subroutine)
        args = [b.like(Kind.BORROW, x) if x.shape and is_shared else x for x in args]
        main = Op(Kind.INVOKE, args, outs, self.subroutine, (), b.where)
        if not dead and self.stays_a_function():
            given_back = b.emit(Kind.INVOKE, args, outs, self.subroutine)
        else:
            given_back = run_calls(Rewriter(b), [main], outs, [self.subroutine])
        found = dict(zip(outs, given_back, strict=True))
        b.where = main.where
        cx.writes += 1
        if dead:
            raise dead
        results = (
            b.like(Kind.BORROW, found[x]) if x.shape and is_shared else found[x] for x in values
        )
        cx.state = dict(self.entry)
        return self.taken(self.result or NONE, results)  # type: ignore[no-any-return]

    def stays_a_function(self) -> bool:
        """In a dump, where Python's own stack serves."""
        cx, body = self.cx, self.subroutine.body
        if not cx.decisions.keeps_calls or cx.isolated or cx.checkpoints:
            return False
        from adcompiler._compiler.infer.calls.keeping import is_pure

        return is_pure(body.ops, body.results)

    def type_body(self, body: Body) -> None:
        cx, b = self.cx, self.cx.b
        with b.inside(b.child()) as block:
            self.subroutine.body, cx.state = block, dict(self.entry)
            params, values = _blanks([self.arguments, *self.carried.values()])
            for param in params:
                block.add_param(param)
            result = body(self.taken(self.arguments, values).entries)
            self.result = self.widened(self.result, result)
            self.carry_changes()
            block.results = self.passed(self.result, result)


class _Unshareable(Exception):
    """The arguments of a call cannot be those of a subroutine."""


@dataclass
class Sharing:
    """The functions that are called from many places, with a subroutine for each kind of call."""

    costs: dict[Any, dict[Any, Counter[Block]]] = field(default_factory=lambda: defaultdict(dict))
    functions: dict[int, Static] = field(default_factory=dict)  # as each was first reached
    known: dict[Any, tuple[Subroutine, Abstract]] = field(default_factory=dict)

    def inlined(self, cx: Context, node: Any, run: Callable[[], Abstract]) -> Abstract:
        """Notes what inlining costs, and starts again if a subroutine would cost less."""
        block, first, site = cx.b.block, len(cx.b.block.ops), cx.site
        result = run()
        if (cost := compile_cost(block.ops[first:])) >= _LEAST_COST:
            self.costs[node].setdefault(site, Counter())[block] += 1
            # A loop's body is typed more than once, each time in a new block.
            calls = sum(max(counts.values()) for counts in self.costs[node].values())
            if calls >= _MANY_CALLS and calls * cost >= _MOST_TOTAL_COST:
                cx.decisions.shared[node] = True
                raise Restart
        return result

    def call(self, cx: Context, function: Static, node: Any, given: Kwargs, body: Body) -> Abstract:
        if cx.changes() or cx.checkpoints or cx.isolated or cx.recursions or cx.b.handler:
            return body(given)
        try:
            template, key = _general(cx, Fields.of(given), 0)
        except _Unshareable:
            return body(given)
        expect_same(cx, self.functions.setdefault(id(function.obj), function), function)
        key = id(function.obj), key
        if key not in self.known:
            self.known[key] = _typed_alone(cx, node, template, body)
        subroutine, result = self.known[key]
        merger = Merger(cx, cx.b.block, None, repeats=False)
        args = merger.fit(template, Fields.of(given), cx.state)
        outs, values = _blanks([result])
        cx.b.emit(Kind.INVOKE, args, outs, subroutine)
        return fill(result, values)


def _general(cx: Context, x: Abstract, depth: int) -> tuple[Abstract, Any]:
    """A template with a hole for each number and array, and a key that equal templates share."""
    x = cx.loaded(x)
    if isinstance(x, Num) and x.python.const is not None:
        if x.value.dtype == BOOL and x.value.const is not None:
            return x, (x.value, x.python)
        return replace(x, value=Hole(x.value.dtype)), (x.value.dtype, x.python, x.loose, x.zero_d)
    if isinstance(x, Arr) and not any(map(linear.depth, x.value.shape)):
        ordered, shape = (
            x.ordered and x.value.dense,
            tuple(_first_equal(cx, d) for d in x.value.shape),
        )
        return Arr(Hole(x.value.dtype, shape), ordered), (x.value.dtype, shape, ordered)
    if isinstance(x, Static):
        return x, (
            x.obj if type(x.obj) is str else id(x.obj),
            hasattr(x.obj, "__code__") and x.path,
        )
    if isinstance(x, Tup | Fields) and depth < 6:
        parts = [_general(cx, item, depth + 1) for item in x.items]
        return replace(x, items=tuple(part for part, _ in parts)), (
            x.tag,
            *(key for _, key in parts),
        )
    if isinstance(x, Handle):
        raise _Unshareable
    if isinstance(x, Ref | Record) and not (getattr(x, "growth", None) or is_emulated(x)):
        try:
            contents, key = _general(cx, cx.contents(x), depth + 1)
            return Record((contents,), x.cls), (x.cls.obj, key)
        except (_Unshareable, Untypable):
            pass
    if getattr(x, "path", None) is not None:
        return x, x  # it is the caller's, and nothing has changed it
    raise _Unshareable


def _first_equal(cx: Context, length: Value) -> Value:
    """Arrays that have equal lengths in this call can go to one subroutine."""
    lengths = (x for x in cx.inputs.symbols if x.low is length.low and length in cx.inputs.symbols)
    return next((x for x in lengths if cx.agree(x, length)), length)


def _typed_alone(cx: Context, node: Any, template: Any, body: Body) -> tuple[Subroutine, Abstract]:
    """Starts again, with the function inlined, if it needs more than a pure subroutine has."""
    b, before, sides = cx.b, cx.state, cx.sides
    cx.state, cx.sides = {}, ()
    cx.isolated += 1
    try:
        with b.inside(Block(cx.inputs.top)) as block:
            params, values = _blanks([template])
            for param in params:
                block.add_param(param)
            found = body(fill(template, values).entries)  # type: ignore[attr-defined]
            result, _ = _general(cx, found, 0)
            block.results = Merger(cx, block, None, repeats=False).fit(result, found, cx.state)
        subroutine = Subroutine(getattr(node, "name", "a lambda"), block, 1)
        if _is_plain(result) and not cx.changes() and _is_pure(subroutine):
            return subroutine, result
    except Conflict as conflict:
        if conflict.loop:
            raise
    except (Untypable, Dead, _Unshareable):
        pass
    finally:
        cx.state, cx.sides = before, sides
        cx.isolated -= 1
    cx.decisions.shared[node] = False
    raise Restart


def _is_plain(result: Abstract) -> bool:
    if isinstance(result, Tup):
        return all(map(_is_plain, result.items))
    return isinstance(result, Num | Arr | Static)


def _is_pure(subroutine: Subroutine) -> bool:
    made = {out for op in subroutine.body.walk() for out in op.outs}
    for op in subroutine.body.walk():
        if op.kind in WRITES and (root := op.args[0].root) not in made:
            if root.block is subroutine.body or not linear.depth(root):
                return False
        if op.kind is Kind.NESTED or (op.kind is Kind.CALL and op.has_effect):
            return False
    return gives_new_arrays(subroutine)
