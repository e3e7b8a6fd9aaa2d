"""Turns blocks of the IR into statements, one or a few for each operation."""

import ast
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from adcompiler._compiler.backends.python.code import (
    Binds,
    Expression,
    Operand,
    Statement,
    Variable,
    imported,
)
from adcompiler._compiler.backends.python.expressions import (
    LONGEST,
    NP,
    Expressions,
    call,
    is_identity,
    method,
    negation,
    type_name,
)
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.ir.kept_calls import KeptCall
from adcompiler._compiler.ir.nodes import (
    ALL,
    BOOL,
    FOREVER,
    I64,
    NEW,
    TRUE,
    VIEWS,
    ZERO,
    Block,
    Kind,
    Label,
    Op,
    Stack,
    Value,
    all_reads,
    const,
)
from adcompiler._compiler.ir.templates import Display, Slot, Template
from adcompiler._errors import Location

_SHARING = "broadcast", "real", "imag"  # NumPy gives a view for each


class Lowering:
    def __init__(self, parameters: Iterable[str]) -> None:
        self.variables: list[Variable] = []
        self.parameters = {name: self.variable(name, is_parameter=True) for name in parameters}
        self.foreign_words: set[str] = set()  # every name in text that was written elsewhere
        self.values = Expressions()
        self.statements: list[Statement] = []
        self.where: Location | None = None
        self.stacks: dict[Stack, Variable] = {}
        self.cursors: dict[Stack, Variable] = {}
        self.by_trip: set[Stack] = set()  # those with one value for each trip of an outermost loop
        self.indices: dict[Op, Value] = {}  # for each pop from one of them, the trip
        self.transposes: dict[Value, Operand] = {}  # each `a.T` that is written out, with its `a`
        self.quotes_all = False  # otherwise comments quote the source in the backward pass alone

    def variable(self, name: str = "", fallback: str = "t", **traits: bool) -> Variable:
        if isinstance(name, Label):  # such a value may move to its one use
            name, fallback = "", str(name)
        name = "" if name == "_" else name
        self.variables.append(Variable(len(self.variables), name, fallback, **traits))
        return self.variables[-1]

    def add(self, kind: str, text: str = "", *targets: Variable, **details: Any) -> Statement:
        self.statements.append(Statement(kind, text, list(targets), where=self.where, **details))
        return self.statements[-1]

    def assign(self, target: Variable, source: Operand, **details: Any) -> Statement:
        binds = source.binds if isinstance(source, Expression) else Binds.ATOM
        return self.add("value", source.at(), target, binds=binds, **details)

    def define(self, value: Value, fallback: str = "t", weak: bool = False) -> Variable:
        variable = self.values.operands[value] = self.variable(value.name, fallback, weak=weak)
        return variable

    def mentions(self, *texts: str | Template) -> list[Variable]:
        """Takes note of text from outside, and gives the parameters that it may read."""
        sources = (x if isinstance(x, str) else x.over("[]") for x in texts)
        nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
        words = [node.id for node in nodes if isinstance(node, ast.Name)]
        self.foreign_words.update(words)
        return [self.parameters[word] for word in words if word in self.parameters]

    @contextmanager
    def inside(self, statement: Statement) -> Iterator[None]:
        outer, where, self.statements = self.statements, self.where, []
        statement.bodies.append(self.statements)
        yield
        self.statements, self.where = outer, where

    def open_stacks(self, block: Block) -> None:
        """Makes the stacks that the block pushes, and cursors on the earlier ones that it pops."""
        self.where, earlier = None, set(self.stacks)
        for loop in (op for op in block.ops if op.kind is Kind.LOOP):
            for op in loop.blocks[0].ops:
                if op.kind is Kind.PUSH and loop.args[0] is ZERO and loop.step == 1:
                    self.by_trip.add(op.stack)
                elif op.kind is Kind.POP and op.stack in earlier & self.by_trip:
                    self.indices[op] = loop.blocks[0].params[0]
        for op in block.walk():
            if op.kind not in (Kind.PUSH, Kind.POP) or op in self.indices:
                continue
            stack = op.stack
            if op.kind is Kind.PUSH and stack not in self.stacks:
                self.stacks[stack] = self.new_stack(stack, op.args[0])
            elif op.kind is Kind.POP and stack in earlier and not stack.once:
                name = f"old_{stack.name}".replace("old_saved", "old")
                cursor = self.cursors[stack] = self.variable(name)
                self.add("effect", call(imported("reversed"), self.stacks[stack].at()).text, cursor)

    def new_stack(self, stack: Stack, element: Value) -> Variable:
        if stack.once:
            return self.variable(fallback=stack.name, weak=_may_stay_weak(element))
        variable = self.variable(stack.name)
        kind = imported("bool") if element.dtype == BOOL else type_name(element.dtype)
        kind = f'"{element.type_name}"' if element.shape else kind
        kind = '"pullback"' if _is_pullback(element) else kind
        self.add("effect", f"{imported('Stack')}[{kind}]()", variable)
        return variable

    def block(self, block: Block) -> None:
        for op in block.ops:
            is_quoted = self.quotes_all or (op.is_adjoint and not _makes_zeros(op))
            self.where = op.where if is_quoted else None
            _STATEMENTS.get(op.kind, Lowering.lower_value)(self, op)

    def lower_value(self, op: Op) -> None:
        if is_identity(op):
            self.values.operands[op.outs[0]] = self.values[op.args[0]]
            return
        source, expression = op.args[0], self.values.of(op)
        if _is_rearranged(op) and op.kind is Kind.TRANSPOSE and source in self.transposes:
            self.values.operands[op.outs[0]] = self.transposes[source]
            return
        if (_is_offset(op) or _is_rearranged(op)) and isinstance(self.values[source], Variable):
            self.values.operands[op.outs[0]] = expression
            if op.kind is Kind.TRANSPOSE:
                self.transposes[op.outs[0]] = self.values[source]
            return
        fallback = _fallback_name(op.outs[0])
        targets = [self.define(out, fallback, expression.weak) for out in op.outs]
        statement = self.add("value", expression.text, *targets, binds=expression.binds)
        moves_as_it_grows = source.root.kind is Kind.GROWABLE
        statement.reads_buffer = source.in_buffer and (op.kind not in VIEWS or moves_as_it_grows)
        is_arithmetic = op.kind in (Kind.MAP, Kind.REDUCE, Kind.MATMUL) and not op.maps(*_SHARING)
        statement.keeps_operands = not is_arithmetic
        if op.kind is Kind.SNAPSHOT:
            statement.uncopied = self.values[source].at(Binds.ATOM)

    # Memory

    def lower_store(self, op: Op) -> None:
        array, *index, value = op.args
        self.write(self.values.element(array, index).text, value, op.adds)

    def lower_assign(self, op: Op) -> None:
        array, value = op.args
        is_whole = op.adds and array.kind is Kind.BUFFER
        place = self.values[array].at(Binds.ATOM) + "[:]" * (not is_whole)
        if array.op is not None and array.op.kind is Kind.VIEW and _is_nameless(array):
            view = self.values.view(array.op).text
            place = view if view.endswith("]") else place
        self.write(place, value.operands[0] if value.made_by("broadcast") else value, op.adds)

    def write(self, place: str, value: Value, adds: bool) -> None:
        sign = "+=" if adds else "="
        if adds and value.made_by("negative") and _is_nameless(value):
            sign, value = "-=", value.operands[0]
        text = f"{place} {sign} {self.values[value].at()}"
        self.add("effect", text, writes_buffer=True)

    def lower_growable(self, op: Op) -> None:
        (array,) = op.outs
        empty = self.values.filled(const(0, array.dtype), [ZERO] + _known_or_zero(array.shape[1:]))
        self.add("effect", empty.text, self.define(array, "items"))

    def lower_reserve(self, op: Op) -> None:
        array, length = op.args
        variable = self.values[array]
        assert isinstance(variable, Variable)
        shape = self.values.shape([length, *array.shape[1:]])
        grown = call(imported("reserve"), variable.at(), shape)
        self.add("effect", grown.text, variable, writes_buffer=True)

    def lower_push(self, op: Op) -> None:
        (value,) = op.args
        operand = self.values[value] if _may_stay_weak(value) else self.values.strong(value)
        if op.stack.once:
            self.assign(self.stacks[op.stack], operand)
        else:
            self.add("effect", method(self.stacks[op.stack], "push", operand.at()).text)

    def lower_pop(self, op: Op) -> None:
        (out,) = op.outs
        if op.stack.once:
            self.values.operands[out] = self.stacks[op.stack]
            return
        if op in self.indices:
            item = f"{self.stacks[op.stack].at()}[{self.values[self.indices[op]].at()}]"
            self.add("value", item, self.define(out, _fallback_name(out), _may_stay_weak(out)))
            return
        if op.stack in self.cursors:
            popped = call(imported("next"), self.cursors[op.stack].at())
        else:
            popped = method(self.stacks[op.stack], "pop")
        self.add("effect", popped.text, self.define(out, _fallback_name(out), _may_stay_weak(out)))

    # Effects

    def lower_check(self, op: Op) -> None:
        condition = self.values[op.args[0]].at()
        reason, error, spots = op.failure
        special = [imported(error.__name__)] if error is not CheckFailed or spots else []
        special += [repr(spots)] * bool(spots)
        self.add("effect", call(imported("require"), condition, repr(reason), *special).text)

    def lower_kept_call(self, op: Op, kept: KeptCall) -> None:
        operands = [(self.values.strong(x) if x.is_float else self.values[x]).at() for x in op.args]
        text, mentioned = kept.template.format(*operands), self.mentions(kept.template)
        outs = [self.define(out, "result", k in kept.weak) for k, out in enumerate(op.outs)]
        pattern = kept.targets.format(*(out.at() for out in outs))
        if isinstance(kept.targets, Display) and len(kept.targets.items) != 1:
            pattern = pattern[1:-1]
        kind = "value" if isinstance(kept.targets, Slot) and not kept.effect else "effect"
        pattern = "" if isinstance(kept.targets, Slot) else pattern
        given = {x.position for x in kept.targets.walk() if isinstance(x, Slot)}
        self.add(
            kind, text, *(outs[k] for k in sorted(given)), pattern=pattern, also_reads=mentioned
        )
        for k in sorted(set(range(len(outs))) - given):  # the lengths of its arrays
            array = next(x for x in op.outs if op.outs[k] in x.shape)
            length = f"{self.values[array].at()}.shape[{array.shape.index(op.outs[k])}]"
            self.add("value", length, self.define(op.outs[k], "n", weak=True))
        for k in kept.checked:
            test = f"{outs[k].at()}.shape == {self.values.shape(op.outs[k].shape)}"
            self.add("effect", call(imported("require"), test, "'a length has changed'").text)
        for k in kept.real:
            test = call(f"{NP}.isrealobj", outs[k].at()).text
            self.add("effect", call(imported("require"), test, "'a result is complex'").text)

    def lower_call(self, op: Op) -> None:
        if isinstance(op.attr, KeptCall):
            return self.lower_kept_call(op, op.attr)
        operands = [self.values.strong(arg).at(Binds.ATOM) for arg in op.args]
        results = [self.variable(fallback="result") for _ in op.outs]
        text, mentioned = (
            op.callback.template.format(*operands),
            self.mentions(op.callback.template),
        )
        self.add("effect", text, *results, also_reads=mentioned, takes_expressions=False)
        for result, out in zip(results, op.outs, strict=True):
            shape = [self.values.shape(out.shape)] if out.shape else []
            checked = call(imported("checked"), result.at(), type_name(out.dtype), *shape)
            self.add("effect", checked.text, self.define(out, "result"))

    # Regions

    def passed(self, value: Value) -> Operand:
        """What a region hands on. Truth values are the only ones that stay Python's."""
        return self.values[value] if _is_flag(value) else self.values.strong(value)

    def joined(self, value: Value) -> Variable:
        return self.define(value, _fallback_name(value), weak=_is_flag(value))

    def lower_checkpoint(self, op: Op) -> None:
        (body,) = op.blocks
        self.block(body)
        for out, result in zip(op.outs, body.results, strict=True):
            self.values.operands[out] = self.values[result]

    def lower_if(self, op: Op) -> None:
        targets = [self.joined(out) for out in op.outs]
        statement = self.add("if", self.values[op.args[0]].at())
        for side in op.blocks:
            with self.inside(statement):
                self.block(side)
                self.where = None
                for target, result in zip(targets, side.results, strict=True):
                    self.assign(target, self.passed(result))

    def lower_loop(self, op: Op) -> None:
        start, stop, go, *initial = op.args
        (body,) = op.blocks
        index, *params = body.params
        carried = [self.joined(param) for param in params]
        for variable, value, final in zip(carried, initial, op.outs[1:], strict=True):
            self.assign(variable, self.passed(value))
            self.values.operands[final] = variable
        reach = self.values.magnitude(start) + abs(op.step) * LONGEST
        self.values.magnitudes[index] = self.values.magnitudes[op.outs[0]] = reach
        if stop.const == FOREVER and op.step > 0:
            self.while_loop(op, carried)
        elif go is TRUE:
            self.for_loop(op, carried)
        else:
            self.for_loop(op, carried, self.values[go])

    def carry(self, carried: list[Variable], results: Sequence[Value]) -> None:
        self.where = None
        sources = [self.passed(result).at() for result in results]
        self.add("moves", "", *carried, sources=sources, takes_expressions=False)

    def stepped(self, index: Operand, step: int) -> Expression:
        text = f"{index.at(Binds.SUM)} {'+' if step > 0 else '-'} {abs(step)}"
        return Expression(text, Binds.SUM)

    def for_loop(self, op: Op, carried: list[Variable], entry: Operand | None = None) -> None:
        (body,) = op.blocks
        start, stop = (self.values[bound].at() for bound in op.args[:2])
        if entry is not None:
            stop = f"{self.values[op.args[1]].at(Binds.OR)} if {entry.at(Binds.OR)} else {start}"
        bounds = [start, stop, str(op.step)]
        if op.step == 1:
            bounds = [stop] if op.args[0] is ZERO else [start, stop]
        end = self.define(op.outs[0], "end", weak=True)
        self.assign(end, self.values[op.args[0]])
        index, trips = self.define(body.params[0], "i", weak=True), call(imported("range"), *bounds)
        if op.step == -1 and op.is_adjoint and entry is None:
            low, high = self.after(op.args[1]), self.after(op.args[0])
            upwards = call(imported("range"), *[low] * (low != "0"), high)
            trips = call(imported("reversed"), upwards.text)
        with self.inside(self.add("for", trips.text, index)):
            self.block(body)
            self.where = None
            self.assign(end, self.stepped(index, op.step))
            if body.results[0] is TRUE:
                self.carry(carried, body.results[1:])
                return
            done = self.variable(fallback="done")
            self.assign(done, self.opposite(body.results[0]))
            self.carry(carried, body.results[1:])
            with self.inside(self.add("if", done.at())):
                self.add("effect", "break")

    def after(self, number: Value) -> str:
        """The next integer."""
        if number.const is not None:
            return str(number.const + 1)
        offset = 1
        if number.op and number.op.maps("add", "subtract") and number.operands[1].const is not None:
            offset += number.operands[1].const * (1 if number.made_by("add") else -1)
            number = number.operands[0]
        operand = self.values[number]
        return self.stepped(operand, offset).text if offset else operand.at()

    def opposite(self, condition: Value) -> Operand:
        if condition.made_by("invert"):
            return self.values[condition.operands[0]]
        return negation(self.values[condition])

    def while_loop(self, op: Op, carried: list[Variable]) -> None:
        (body,) = op.blocks
        index = self.values.operands[op.outs[0]] = self.define(body.params[0], "trips", weak=True)
        self.assign(index, self.values[op.args[0]])
        go = self.variable(fallback="go")
        self.assign(go, self.values[op.args[2]])
        # The test reads best as the last thing in the body, where it can move into the head.
        counts_first = body.params[0] not in set(all_reads(op))
        with self.inside(self.add("while", go.at(), takes_expressions=False)):
            self.where = None
            if counts_first:
                self.assign(index, self.stepped(index, op.step))
            self.block(body)
            self.where = None
            self.assign(go, self.values[body.results[0]])
            self.carry(carried, body.results[1:])
            if not counts_first:
                self.assign(index, self.stepped(index, op.step))

    def results(
        self, block: Block, are_shared: bool, held: Container[Value] = (), in_c_order: bool = False
    ) -> list[str]:
        if not are_shared:
            return self.fresh_results(block, held, in_c_order)
        self.where = None
        return [self.values.strong(result).at() for result in block.results]

    def fresh_results(self, block: Block, held: Container[Value], in_c_order: bool) -> list[str]:
        """The results as arrays that nothing else holds. `back` holds those in `held`."""
        self.where, texts, seen = None, [], set()
        for result in block.results:
            operand = self.values.strong(result)
            if result.shape and (result in held or not _is_new(result, block) or operand in seen):
                operand = method(operand, "copy")
            elif result.shape:
                seen.add(operand)
                if in_c_order and len(result.shape) > 1 and result.kind is not Kind.FREEZE:
                    operand = call(f"{NP}.ascontiguousarray", operand.at())
            if isinstance(operand, Expression) and (result.shape or result.const is None):
                variable = self.variable(result.name, "result")
                self.assign(variable, operand)
                operand = variable
            texts.append(operand.at(Binds.ATOM))
        return texts


def _is_new(array: Value, block: Block) -> bool:
    """Whether the block's own statement for it makes an array."""
    if array.op is None or array.block is not block:
        return False
    if array.kind is Kind.FREEZE:
        return array.operands[0].kind is Kind.BUFFER
    if array.kind is Kind.MAP:
        return not is_identity(array.op) and not array.op.maps(*_SHARING)
    if isinstance(array.op.attr, KeptCall):  # a pullback may give what it was given
        return False
    return array.kind in (Kind.REDUCE, Kind.MATMUL, Kind.SNAPSHOT, Kind.CALL)


def _makes_zeros(op: Op) -> bool:
    array = op.args[0] if op.kind is Kind.BUFFER else op.outs[0] if op.maps("broadcast") else None
    return array is not None and array.made_by("broadcast") and array.operands[0].const == 0


def _is_pullback(value: Value) -> bool:
    op = value.op
    return op is not None and getattr(op.attr, "has_pullback", False) and value is op.outs[0]


def _is_rearranged(op: Op) -> bool:
    """`a.T` and `a[:, None]` too read better written out."""
    is_plain = op.kind is Kind.TRANSPOSE and op.order == (1, 0)
    is_plain |= op.kind is Kind.VIEW and all(entry in (ALL, NEW) for entry in op.subscripts)
    return is_plain and _is_nameless(op.outs[0]) and not op.args[0].in_buffer


def _is_nameless(value: Value) -> bool:
    return not value.name or isinstance(value.name, Label)


def _is_offset(op: Op) -> bool:
    """Such as `i - 1`, which reads better written out at each use."""
    if not op.maps("add", "subtract") or op.outs[0].shape or op.outs[0].name:
        return False
    return op.outs[0].dtype == I64 and op.args[1].const is not None


def _is_flag(value: Value) -> bool:
    return value.dtype == BOOL and not value.shape


def _may_stay_weak(value: Value) -> bool:
    return value.dtype in (BOOL, I64) and not value.shape


def _fallback_name(value: Value) -> str:
    return "flag" if _is_flag(value) else "k" if _may_stay_weak(value) else "t"


def _known_or_zero(dims: Sequence[Value]) -> list[Value]:
    return [ZERO if dim.const is None else dim for dim in dims]


# Every other operation is an expression.
_STATEMENTS = {
    Kind.STORE: Lowering.lower_store,
    Kind.ASSIGN: Lowering.lower_assign,
    Kind.GROWABLE: Lowering.lower_growable,
    Kind.RESERVE: Lowering.lower_reserve,
    Kind.PUSH: Lowering.lower_push,
    Kind.POP: Lowering.lower_pop,
    Kind.CHECK: Lowering.lower_check,
    Kind.CALL: Lowering.lower_call,
    Kind.CHECKPOINT: Lowering.lower_checkpoint,
    Kind.IF: Lowering.lower_if,
    Kind.LOOP: Lowering.lower_loop,
}
