"""For a dump, turns inlined calls back into calls.

Typing inlines as it always does, and only notes which operations each call has made. Afterwards a
pure call's operations are replaced by one: a call of a `Helper`, or of the library's function.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from typing import Any

from adcompiler._compiler.infer.boundary.guards import Path, longer_identifier
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.boundary.outputs import Renderer
from adcompiler._compiler.infer.boundary.purity import home_of
from adcompiler._compiler.infer.calls.machinery import Machinery
from adcompiler._compiler.infer.context import Context, Kwargs
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Fields,
    Num,
    Ref,
    Slice,
    Static,
    Tup,
    Unread,
    describe,
)
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.kept_calls import Helper, KeptCall
from adcompiler._compiler.ir.nodes import (
    BOOL,
    FALSE,
    WRITES,
    Block,
    Kind,
    Label,
    Op,
    Subroutine,
    Value,
    all_reads,
    flows,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import Call, Name, Slot, Template, list_of, syntax, tuple_of
from adcompiler._compiler.ir.verify import show
from adcompiler._compiler.passes.call_graph import gives_new_arrays
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Location, Untypable
from adcompiler._source.origin import is_trusted

_FEW_OPERATIONS = 8  # a library's function that takes no more, and no loop, is written out
_COMPLEX_AT_TIMES = "sqrtm", "logm", "fractional_matrix_power"  # of a real matrix
CleanUp = Callable[[Block], Block]


@dataclass
class _Inlined:
    """The operations that one call has added to a block."""

    block: Block
    ops: list[Op]
    where: Location | None
    results: list[Value]
    name: str = ""  # of the helper that it may become
    callee: str = ""  # as the call spells it
    arguments: dict[Value, str] = field(default_factory=dict)  # with the parameters' names
    members: dict[Value, str] = field(default_factory=dict)  # names for those inside containers
    library_call: KeptCall | None = None
    operands: list[Value] = field(default_factory=list)  # of that
    has_fixed_shapes: bool = False  # whatever its operands hold
    is_library: bool = False


class _Arguments(Renderer):
    """Writes a library call's arguments, with a slot for each use of a number or an array."""

    def render(self, x: Abstract) -> Template:
        x = self.cx.inputs.loaded.get(x.path, x) if isinstance(x, Unread) else x
        if isinstance(x, Num) and x.value.const is not None:
            return self.number(x)
        if isinstance(x, Num | Arr):
            self.values.append(x.value)
            return Slot(len(self.values) - 1)
        if isinstance(x, Static) and (not callable(x.obj) or isinstance(x.obj, type)):
            return self.constant(x.obj)
        if isinstance(x, Ref) and x.cls.obj is list and isinstance(self.cx.state.get(x), Tup):
            return list_of(map(self.render, self.cx.state[x].items))  # type: ignore[attr-defined]
        if isinstance(x, Tup):
            return tuple_of(map(self.render, x.items))
        if isinstance(x, Slice):
            return Name("slice").call(*map(self.render, x.items))
        raise Untypable("an argument cannot be written out")


class Keeper:
    def __init__(self, cx: Context) -> None:
        self.cx, self.calls = cx, list[_Inlined]()
        self.machinery = Machinery(cx)  # type: ignore[arg-type]
        self._looks_inside = False

    @contextlib.contextmanager
    def looking_inside(self, writes: bool) -> Iterator[None]:
        """A library's call that writes cannot be kept, but those in its definition can.

        So `y.sort()` is shown as `y[...] = np.sort(y)`.
        """
        outer, self._looks_inside = self._looks_inside, writes
        try:
            yield
        finally:
            self._looks_inside = outer

    def shows(self, function: Any) -> bool:
        """Whether to keep a call that a definition makes."""
        return self._looks_inside and home_of(function).partition(".")[0] in ("numpy", "scipy")

    def _leaves(self, x: Abstract) -> Iterator[Value]:
        return (value for value, _ in self._named_leaves(x, ""))

    def _named_leaves(self, x: Abstract, name: str) -> Iterator[tuple[Value, str]]:
        x = self.cx.inputs.loaded.get(x.path, x) if isinstance(x, Unread) else x
        if isinstance(x, Num | Arr):
            yield x.value, name
        elif isinstance(x, Tup):
            fields = getattr(x.cls.obj, "_fields", ())
            for k, item in enumerate(x.items):
                yield from self._named_leaves(item, fields[k] if fields else f"{name}_{k}")

    def _members(self, x: Abstract, name: str) -> Iterator[tuple[Value, str]]:
        """The numbers and arrays that a dict or an object was made with, named by their keys."""
        fields = self.cx.state.get(x) if isinstance(x, Ref) else None
        if isinstance(fields, Fields):
            for key, item in zip(fields.keys, fields.items, strict=True):
                yield from self._named_leaves(item, f"{name}_{key}".removeprefix("self_"))

    def _watch(self, run: Callable[[], Abstract]) -> tuple[Abstract, _Inlined]:
        b = self.cx.b
        block, first, where = b.block, len(b.block.ops), b.where
        result = run()
        ops = block.ops[first:]
        # Later code must not share what the call has computed for itself, lengths apart.
        own = {out for op in ops if not _is_arithmetic_on_lengths(op) for out in op.outs}
        for key, known in list(block.known.items()):
            if not isinstance(known, Value) and (not known or not own.isdisjoint(known)):
                del block.known[key]
        return result, _Inlined(block, ops, where, list(self._leaves(result)))

    def of_user(self, source: Static, node: Any, given: Kwargs, run: Any) -> Abstract:
        code, name = source.obj.__code__, getattr(node, "name", "")
        if not name or is_trusted(code.co_filename):
            return run(given)  # type: ignore[no-any-return]
        called = getattr(self.cx.site[-1], "func", None)
        nameless = [v for x in given.values() for v in self._leaves(x) if not v.name]
        result, call = self._watch(lambda: run(given))
        for value in nameless:
            value.name = ""  # it has been given that of a parameter
        for parameter, x in given.items():
            for value, own in self._named_leaves(x, parameter):
                is_literal = value.const in (0, 1, -1, *code.co_consts) or not value.is_float
                if value.const is None or not is_literal:
                    call.arguments.setdefault(value, own)
            for value, own in self._members(x, parameter):
                call.members.setdefault(value, own)
        if name.startswith("__"):
            name = "_".join(code.co_qualname.split(".")[-2:]).replace("__", "")
        call.name, call.callee = name, getattr(called, "attr", None) or getattr(called, "id", name)
        self.calls.append(call)
        return result

    def of_library(
        self,
        function: Static,
        args: Sequence[Abstract],
        kwargs: Kwargs,
        run: Any,
        needs_a_loop: bool = False,
    ) -> Abstract:
        result, call = self._watch(run)
        has_loops = any(op.kind is Kind.LOOP for op in Block(ops=call.ops).walk())
        is_involved = any(op.blocks or op.kind in (Kind.CALL, Kind.NESTED) for op in call.ops)
        if is_involved or (len(call.ops) > _FEW_OPERATIONS and not needs_a_loop):
            name = describe(function)
            call.callee = name if name.isidentifier() else ""
            if has_loops and home_of(function.obj) != "builtins":
                call.name = call.callee  # it may have to be a helper, as a solver does
            call.is_library, call.has_fixed_shapes = True, "linalg" in home_of(function.obj)
            with contextlib.suppress(Untypable):
                self._write_out(call, function, args, kwargs, result)
            self.calls.append(call)
        return result

    def _write_out(
        self,
        call: _Inlined,
        function: Static,
        args: Sequence[Abstract],
        kwargs: Kwargs,
        result: Abstract,
    ) -> None:
        """Notes the call as Python, if it takes and gives only numbers and arrays."""
        expression = function.path.var if function.path else name_of(function.obj)
        parts = result.items if isinstance(result, Tup) else [result]
        renderer = _Arguments(self.cx)
        positional = list(map(renderer.render, args))
        count, named = len(renderer.values), list(map(renderer.render, kwargs.values()))
        if any(value.is_float for value in renderer.values[count:]):
            return  # a pullback gives nothing for keywords
        if expression and all(isinstance(part, Num | Arr) for part in parts):
            slots, call.operands = [Slot(k) for k in range(len(parts))], renderer.values
            weak = (k for k, x in enumerate(parts) if getattr(x, "python", FALSE) is not FALSE)
            call.library_call = KeptCall(
                Call(expression, (*positional, *named), tuple(kwargs)),
                targets=tuple_of(slots) if isinstance(result, Tup) else slots[0],
                label=call.callee,
                weak=tuple(weak),
            )

    def restore_calls(self, program: Block, clean_up: CleanUp) -> None:
        """Edits a program whose buffers have yet to be separated."""
        helpers = _Helpers(clean_up)
        bodies = helpers.close_subroutines(program)
        blocks = [program, *bodies]
        _drop_checks_on_sizes(program)
        editor = _Editor(blocks, self.cx.inputs.parameters)
        for call in self.calls:
            if call.library_call:
                editor.to_library_call(call, call.library_call)
        drop_dead(*blocks, keep_writes=True)
        self.cx.decisions.machinery = self.machinery.lessons(blocks)
        editor.count_reads()
        for call in self.calls:
            if call.name and call.is_library:
                _name_variables(call.ops, self.cx.decisions.library_names)
            if call.name:
                editor.to_helper_call(call, helpers)
        helpers.finish_subroutines()


def _name_variables(ops: list[Op], names: dict[Value, str]) -> None:
    """A library's function that is written out has the variables of its definition."""
    inside = list(Block(ops=ops).walk())
    for out in (out for op in inside for out in op.outs):
        out.name = out.name or names.get(out, "")
    for source, target in (pair for op in reversed(inside) for pair in flows(op)):
        if source.const is None:
            target.name = target.name or names.get(source, "") or source.name


def _drop_checks_on_sizes(program: Block) -> None:
    """The product of two lengths overflows only if both are in the billions."""
    lengths = {dim for param in program.params for dim in param.shape}

    def is_idle(op: Op) -> bool:
        tests = (
            op.args[0].operands if op.kind is Kind.CHECK and op.args[0].made_by("invert") else []
        )
        return any(x.made_by("multiply_overflows") and lengths >= set(x.operands) for x in tests)

    for block in [program, *(inner for op in program.walk() for inner in op.blocks)]:
        block.ops = [op for op in block.ops if not is_idle(op)]


def _is_arithmetic_on_lengths(op: Op) -> bool:
    return op.maps("add", "subtract", "multiply") and op.outs[0].type_name == "i64"


def _made(ops: Sequence[Op]) -> set[Value]:
    inside = list(Block(ops=list(ops)).walk())
    params = (param for op in inside for block in op.blocks for param in block.params)
    return {*(out for op in inside for out in op.outs), *params}


def _free(ops: Sequence[Op], results: Sequence[Value]) -> list[Value]:
    """What they read and do not make, in order."""
    made = _made(ops)
    reads = [*(value for op in ops for value in all_reads(op)), *results]
    reads += [dim for value in reads for dim in value.shape]
    return [value for value in dict.fromkeys(reads) if value.const is None and value not in made]


def is_pure(ops: Sequence[Op], results: Sequence[Value]) -> bool:
    """Whether they change nothing that they do not make, and give only new arrays."""
    made = _made(ops)
    for op in Block(ops=list(ops)).walk():
        if op.kind in WRITES and op.args[0].root not in made:
            return False
        if op.kind is Kind.CALL and op.callback.effect not in ("", "error"):
            return False
    if any(value.root.kind is Kind.GROWABLE for value in (*_free(ops, results), *results)):
        return False
    return gives_new_arrays(Subroutine("", Block(ops=list(ops), results=list(results)), 1))


def _tests_floats(op: Op) -> bool:
    """Typed code gives up where the library would do otherwise, as in trimming a polynomial."""
    pending = list(op.args) if op.kind is Kind.CHECK else []
    for value in pending:
        pending += value.operands if value.dtype == BOOL else ()
    return any(value.is_float for value in pending)


def _may_give_complex(name: str, ops: list[Op]) -> bool:
    """Whether typed code takes for real what need not be, as of `sqrtm` and `eigvals`."""
    if name in _COMPLEX_AT_TIMES:
        return True
    has_complex = any(out.is_complex for op in ops for out in op.outs)
    calls = (op.callback for op in ops if op.kind is Kind.CALL)
    return any(x.needs_python for x in calls) or has_complex and any(map(_tests_floats, ops))


def _effect(ops: Sequence[Op]) -> str:
    return "error" if any(op.has_effect for op in Block(ops=list(ops)).walk()) else ""


def _call_of(helper: Helper, count: int, results: int, effect: str) -> KeptCall:
    slots = [Slot(k) for k in range(results)]
    return KeptCall(
        syntax(helper.name).call(*map(Slot, range(count))),
        effect,
        targets=slots[0] if results == 1 else tuple_of(slots),
        helper=helper,
        label=helper.name,
    )


class _Helpers:
    """Makes programs of the helpers. Calls whose programs are the same share one."""

    def __init__(self, clean_up: CleanUp) -> None:
        self.clean_up, self.names = clean_up, Counter[str]()
        self.known: dict[tuple[str, str], Helper] = {}
        self.recursive: dict[Subroutine, tuple[Helper, list[Value]]] = {}  # with what is passed

    def new(self, name: str, body: Block, passed: list[int]) -> Helper:
        self.names[name] += 1
        return Helper(f"{name}_{self.names[name]}" if self.names[name] > 1 else name, body, passed)

    def of(self, name: str, body: Block, passed: list[int]) -> Helper:
        if (key := (name, show(body))) not in self.known:
            self.known[key] = self.new(name, body, passed)
        return self.known[key]

    def program(
        self, ops: Sequence[Op], inputs: dict[Value, str], results: Sequence[Value]
    ) -> tuple[Block, list[int]]:
        """A program of the inputs and their lengths, and where the inputs are in its parameters."""
        rewriter = Rewriter(Builder(pure=False))
        lengths = [dim for value in inputs for dim in value.shape if dim.const is None]
        params = sorted(dict.fromkeys([*lengths, *inputs]), key=lambda value: bool(value.shape))
        for value in params:
            own = rewriter.new[value] = rewriter.b.block.add_param(rewriter.blank(value))
            own.name, own.dense = inputs.get(value, ""), value.dense
        body = rewriter.b.block
        body.results = rewriter.inline(Block(ops=list(ops), results=list(results)))
        return self.clean_up(body), list(map(params.index, inputs))

    def close_subroutines(self, program: Block) -> list[Block]:
        """Makes each recursive function take all that it reads. Gives their bodies."""
        pending, calls, free = [program], list[Op](), dict[Subroutine, list[Value]]()
        while pending:
            for op in pending.pop().walk():
                if op.kind is Kind.INVOKE:
                    calls.append(op)
                    if op.subroutine not in free:
                        free[op.subroutine] = []
                        pending.append(op.subroutine.body)
        own_args = {op: list(op.args) for op in calls}
        for _ in range(len(free) + 1):  # what a callee reads, its callers do too
            for subroutine in free:
                body = subroutine.body
                free[subroutine] = [
                    v for v in _free(body.ops, body.results) if v not in body.params
                ]
            for op in calls:
                op.args = own_args[op] + free[op.subroutine]
        for subroutine, outer in free.items():
            inputs = [*subroutine.body.params, *outer]
            lengths = {dim for value in inputs for dim in value.shape}
            helper = self.new(f"{subroutine.name.strip('<>_')}_recursion", subroutine.body, [])
            self.recursive[subroutine] = helper, [v for v in inputs if v not in lengths]
            for op in calls:
                if op.attr is subroutine:
                    op.args = [x for x, v in zip(op.args, inputs, strict=True) if v not in lengths]
                    op.kind, op.attr = (
                        Kind.CALL,
                        _call_of(helper, len(op.args), len(op.outs), "error"),
                    )
        return [subroutine.body for subroutine in free]

    def finish_subroutines(self) -> None:
        for subroutine, (helper, passed) in self.recursive.items():
            body, inputs = subroutine.body, {value: value.name for value in passed}
            helper.body, helper.passed = self.program(body.ops, inputs, body.results)


class _Editor:
    def __init__(self, blocks: list[Block], paths: dict[Value, Path]) -> None:
        self.blocks, self.paths = blocks, paths
        self.replaced: dict[Op, Op] = {}
        self.present = {op for block in blocks for op in block.walk()}
        self.count_reads()

    def count_reads(self) -> None:
        self.reads = Counter(value for block in self.blocks for value in block.results)
        self.reads.update(v for block in self.blocks for op in block.ops for v in all_reads(op))

    def span(self, call: _Inlined) -> tuple[list[Op], list[Op]]:
        """Its operations that remain: those on lengths, which can stay outside, and the rest."""
        members = set()
        for op in self.present.intersection(call.ops):
            while op in self.replaced:
                op = self.replaced[op]
            members.add(op)
        places = [k for k, op in enumerate(call.block.ops) if op in members]
        if not places or places[-1] - places[0] >= len(places):
            return [], []
        outside, inside, made = [], [], set[Value]()
        for op in call.block.ops[places[0] : places[-1] + 1]:
            if _is_arithmetic_on_lengths(op) and made.isdisjoint(op.args):
                outside.append(op)
            else:
                inside.append(op)
                made.update(op.outs)
        return outside, inside

    def outputs(self, ops: list[Op]) -> list[Value]:
        own = Counter(value for op in ops for value in all_reads(op))
        return [out for op in ops for out in op.outs if self.reads[out] > own[out]]

    def replace(self, block: Block, before: list[Op], ops: list[Op], new: Op) -> None:
        first = min(map(block.ops.index, [*before[:1], ops[0]]))
        block.ops[first : first + len(before) + len(ops)] = [*before, new]
        self.replaced.update(dict.fromkeys(ops, new))
        self.reads.subtract(value for op in ops for value in all_reads(op))
        self.reads.update(all_reads(new))
        for out in new.outs:
            block.own(out)

    def to_library_call(self, call: _Inlined, kept: KeptCall) -> None:
        before, ops = self.span(call)
        made, results = _made(ops), call.results
        if not ops or len(set(results)) < len(results) or not made.issuperset(results):
            return
        lengths = dict.fromkeys(dim for value in results for dim in value.shape if dim in made)
        outs = [*(length for length in lengths if length not in results), *results]
        if set(self.outputs(ops)) <= set(outs) and is_pure(ops, results):
            call.name, kept = "", kept.shifted(len(outs) - len(results))
            arrays = tuple(k for k, x in enumerate(results) if x.shape and not lengths)
            inside = list(Block(ops=ops).walk())
            may_differ = not call.has_fixed_shapes and any(map(_tests_floats, inside))
            reals = tuple(k for k, x in enumerate(outs) if x.is_float and not x.is_complex)
            kept = replace(
                kept,
                effect=_effect(ops),
                checked=arrays if may_differ else (),
                real=reals if may_differ or _may_give_complex(call.callee, inside) else (),
            )
            self.replace(
                call.block, before, ops, Op(Kind.CALL, call.operands, outs, kept, (), call.where)
            )

    def to_helper_call(self, call: _Inlined, helpers: _Helpers) -> None:
        before, ops = self.span(call)
        outputs = self.outputs(ops)
        lengths = [dim for value in outputs for dim in value.shape]
        order = [*lengths, *call.results, *outputs]
        outputs.sort(key=order.index)
        if len(ops) == 1 and getattr(ops[0].attr, "helper", None):
            return  # it only passes the call on
        if not any(value.is_float for value in outputs) or not is_pure(ops, outputs):
            return
        free = _free(ops, outputs)
        again = {  # lengths are worked out again, and not passed
            value.op
            for value in free
            if value.op and _is_arithmetic_on_lengths(value.op) and value not in call.arguments
            if not any(value in x.shape for x in free)
        }
        body = [*(op for x in self.blocks for op in x.walk() if op in again), *ops]
        free, read = _free(body, outputs), {value for op in ops for value in all_reads(op)}
        inputs = {v: name for v, name in call.arguments.items() if v in free or v in read}
        inputs |= {
            v: v.name or call.members.get(v, "")
            for v in free
            if v not in inputs and not any(v in x.shape for x in free)
        }
        counts = Counter(inputs.values())
        for value, path in self.paths.items():
            if value in inputs and value not in call.arguments and counts[inputs[value]] > 1:
                inputs[value] = longer_identifier(path.label)
        # The names of its results are the caller's, which other calls do not share.
        names = [value.name for value in outputs]
        for value in outputs:
            value.name = ""
        try:
            helper = helpers.of(call.name, *helpers.program(body, inputs, outputs))
        except Untypable:  # it writes an argument through another name
            return
        finally:
            for value, name in zip(outputs, names, strict=True):
                value.name = name
        if not call.arguments and not outputs[-1].name:
            outputs[-1].name = Label(call.callee)
        kept = replace(_call_of(helper, len(inputs), len(outputs), _effect(ops)), label=call.callee)
        self.replace(
            call.block, before, ops, Op(Kind.CALL, list(inputs), outputs, kept, (), call.where)
        )
