"""Runs statements on abstract values. `break`, `continue` and `return` become flags."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import gast

from adcompiler._advice import Advice
from adcompiler._compiler.infer.context import Conflict, Dead, Restart
from adcompiler._compiler.infer.escapes import emission
from adcompiler._compiler.infer.escapes.speculation import checks_pass
from adcompiler._compiler.infer.language import (
    catching,
    containers,
    handlers,
    iteration,
    liveness,
    objects,
    operators,
    patterns,
    subscripts,
    syntax,
)
from adcompiler._compiler.infer.language.expressions import OPERATORS, Expressions
from adcompiler._compiler.infer.language.regions import Loop, branch, nothing
from adcompiler._compiler.infer.language.variables import DONE, RESULT, SKIP, STOP
from adcompiler._compiler.infer.lessons import line_spot, local_spot, spot_of
from adcompiler._compiler.infer.merging import RETURNED
from adcompiler._compiler.infer.numeric import arithmetic, conversion, indexing, integers
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Boxed,
    Closure,
    Column,
    Fields,
    Handle,
    Num,
    Ref,
    Slice,
    Tup,
    describe,
    describe_call,
    is_emulated,
    is_long_list,
    is_none,
    literal,
    may_hold,
    python_number,
)
from adcompiler._compiler.ir.nodes import FALSE, FOREVER, ONE, TRUE, ZERO, Block, Kind, Value, const
from adcompiler._compiler.modes import trapped
from adcompiler._errors import Obstacle, Untypable
from adcompiler._library.python import emulated
from adcompiler._source.fragments import Form

_FLAGS = SKIP, STOP, RETURNED
_UNPACKING = "there are too many or too few values to unpack"
_SIMPLE = gast.Assign, gast.AugAssign, gast.AnnAssign, gast.Return, gast.Expr
_KEEPERS = Kind.CALL, Kind.INVOKE, Kind.BORROW  # which may hold on to an array


class Statements(Expressions):
    trip_counter: Any = None  # the key of a variable that counts the trips of all loops

    def run(self, statements: Sequence[Any]) -> None:
        for position, statement in enumerate(statements):
            if self.flag(SKIP) is not FALSE:
                return self.unless_skipped(lambda: self.run(statements[position:]))  # noqa: B023
            if statement.lineno:
                self.at(statement)
            if self.decisions.lessons.failing and (spot := self.failing(statement)):
                self.speculate(statement, spot)
            elif self.catcher and self.is_caught(self.catcher, statement):
                catching.run_statement(self, self.catcher, statement)
            elif isinstance(statement, gast.If):
                if self.typed(statement, statements[position + 1 :]) is True:
                    return None
            elif not isinstance(statement, gast.Pass | gast.Global | gast.Nonlocal):
                self.typed(statement)

    def is_caught(self, catcher: catching.Catcher, node: Any) -> bool:
        """Whether it is directly in the body of a `try` whose exceptions are compiled in."""
        is_simple = isinstance(node, (*_SIMPLE, gast.Raise)) and not syntax.yields(node)
        return catcher.is_compiled and catcher.frame is self.frame and is_simple

    def failing(self, node: Any) -> str | None:
        """The spot of a statement whose checks are known to fail at times, if it can escape."""
        if not self.may_escape_here or self.learnt(node) or self.checkpoints:
            return None
        if isinstance(node, gast.Try):
            spots = [spot_of(self.site)]
        elif isinstance(node, _SIMPLE) and node.lineno and not self.b.handler:
            filename = self.frame.function.obj.__code__.co_filename
            spots = [line_spot(filename, k) for k in range(node.lineno, node.end_lineno + 1)]
        else:
            return None
        return next((spot for spot in spots if spot in self.decisions.lessons.failing), None)

    def speculate(self, node: Any, spot: str) -> None:
        reason = "an exception may be caught" if isinstance(node, gast.Try) else "a check may fail"
        obstacle = Obstacle(f"{reason}, and then Python runs this statement", self.b.where)
        site, escapes, questions = self.site, len(self.escapes), self.questions
        try:
            passes = checks_pass(self, lambda: self.typed(node))
        except Dead:
            passes = FALSE
        self.questions = questions
        if any(not escape.is_output for _, escape in [*self.escapes.values()][escapes:]):
            passes = FALSE  # an escape may raise too
        self.at(node)

        def escape() -> None:
            try:
                emission.run_in_python(self, node, Form.WHOLE, [], obstacle)
            except Untypable as error:
                if isinstance(error, Conflict):
                    raise
                self.decisions.lessons.failing.remove(spot)
                self.decisions.lessons.unguardable.add(spot)
                raise Restart from None

        self.site = (*site, "passes")
        self.decisions.lessons.taken.update(
            local_spot((*self.site, side)) for side in (True, False)
        )
        branch(self, TRUE if passes is None else passes, lambda: self.typed(node) and None, escape)

    def unless_skipped(self, rest: Callable[[], None]) -> None:
        def skipped() -> None:
            self.set_flags(TRUE, *(_FLAGS if not self.frame.loops else [SKIP]))

        def resumed() -> None:
            self.set_flags(FALSE, *_FLAGS)
            rest()

        self.site = (*self.site, SKIP)
        branch(self, self.flag(SKIP), skipped, resumed)

    def run_If(self, node: Any, rest: Sequence[Any]) -> bool:
        """Where one side always leaves, what follows goes in the other. Says whether it did."""
        condition, sides = self.condition(node.test), [node.body, node.orelse]
        self.at(node)
        leaves = [
            syntax.always_exits(side) and not isinstance(side[-1], gast.Raise) for side in sides
        ]
        takes_rest = condition.const is None and any(leaves)
        if takes_rest:
            sides = [
                side if left else [*side, *rest] for side, left in zip(sides, leaves, strict=True)
            ]
        branch(self, condition, lambda: self.run(sides[0]), lambda: self.run(sides[1]))
        return takes_rest

    def run_Match(self, node: Any) -> None:
        subject = self.evaluate(node.subject)

        def attempt(cases: Sequence[Any]) -> None:
            if cases:
                case = cases[0]
                matched = patterns.match(self, case.pattern, subject)
                if case.guard is not None:
                    test = branch(
                        self, matched, lambda: Num(self.condition(case.guard)), lambda: Num(FALSE)
                    )
                    matched = operators.truth(self, test)
                self.at(case.pattern)
                branch(self, matched, lambda: self.run(case.body), lambda: attempt(cases[1:]))

        attempt(node.cases)

    def run_Expr(self, node: Any) -> None:
        self.passed(node.value)

    def run_Return(self, node: Any) -> None:
        self.finish(self.passed(node.value) if node.value else NONE)

    def finish(self, result: Abstract) -> None:
        self.state[self.frame, RESULT] = result
        self.set_flags(TRUE, *_FLAGS)

    def run_Break(self, node: Any) -> None:
        self.set_flags(TRUE, SKIP, STOP)

    def run_Continue(self, node: Any) -> None:
        self.set_flags(TRUE, SKIP)

    def run_Raise(self, node: Any) -> None:
        name = getattr(getattr(node.exc, "func", node.exc), "id", "an exception")
        if name == "NotImplementedError" and self.frame.function.path is None:
            name = describe_call(self.frame.function)
            is_over_set = getattr(self.frame.function, "obj", None) is emulated.Set.__iter__
            advice = Advice.LOOP_OVER_SET if is_over_set else ""
            self.refuse(f"{name} has no native form for these arguments", advice=advice)
        handlers.raise_exactly(self, node)
        raise Dead(f"{name} is raised")

    def run_Assert(self, node: Any) -> None:
        if __debug__:
            self.check(self.condition(node.test), "an assertion fails")

    # Assignment

    def run_Assign(self, node: Any) -> None:
        value = self.passed(node.value)
        for target in node.targets:
            self.assign(target, value)

    def run_AnnAssign(self, node: Any) -> None:
        if node.value is not None:
            self.assign(node.target, self.passed(node.value))

    def assign(self, target: Any, value: Abstract) -> None:
        if isinstance(target, gast.Name):
            return self.write(target.id, value)
        if isinstance(target, gast.Tuple | gast.List):
            return self.unpack(target, self.admit(value))
        owner = self.evaluate(target.value)
        index = self.evaluate(target.slice) if isinstance(target, gast.Subscript) else None
        self.at(target)
        if target in syntax.labels and isinstance(owner, Closure):
            attributes = Fields.of({**owner.items[1].entries, target.attr: value})  # type: ignore[attr-defined]
            return self.write(target.value.id, replace(owner, items=(owner.items[0], attributes)))
        if index is None and isinstance(owner, Arr) and target.attr == "flat":
            whole = Slice((NONE, NONE, NONE))
            return subscripts.set_item(self, self.attribute(owner, "flat"), whole, value)
        if index is None and isinstance(owner, Arr) and target.attr == "shape":
            name = getattr(target.value, "id", "")
            if name in self.frame.names and self.is_only_name(name, owner.value):
                return self.write(name, objects.reshaped_in_place(self, owner, value))
        if index is None:
            return objects.store(self, owner, self.mangled(target.attr), value)
        subscripts.set_item(self, owner, index, value)

    def is_only_name(self, name: str, array: Value) -> bool:
        """Whether it was made in this block by this call, and nothing else has come to hold it."""
        root, ops = array.root, self.b.block.ops
        if root.op not in ops[self.frame.first_op if self.frame.born is self.b.block else 0 :]:
            return False
        if root.op.blocks or root.kind in (Kind.BORROW, Kind.CALL, Kind.INVOKE):  # type: ignore[union-attr]
            return False
        for op in Block(ops=ops[ops.index(root.op) :]).walk():  # type: ignore[arg-type]
            passed = [x for block in op.blocks for x in block.results]
            passed += op.args if op.blocks or op.kind in _KEEPERS else ()
            if any(x.root is root for x in passed):
                return False
        others = (x for key, x in self.state.items() if key != (self.frame, name))
        return not any(may_hold(x, root) for x in others)

    def unpack(self, target: Any, value: Abstract) -> None:
        self.at(target)
        parts = target.elts
        star = next((k for k, part in enumerate(parts) if isinstance(part, gast.Starred)), None)
        if star is None and (isinstance(value, Arr | Column) or is_long_list(value)):
            sequence = iteration.sequence(self, value)
            arithmetic.require_equal(self, sequence.length, const(len(parts)))
            items = [sequence.item(const(k)) for k in range(len(parts))]
        elif star is not None and is_long_list(value):
            ends = [literal(k) for k in range(star - len(parts) + 1, star)]
            length, later = iteration.sequence(self, value).length, len(parts) - star - 1
            self.check(integers.compare(self.b, "less_equal", const(len(ends)), length), _UNPACKING)
            rest = Slice((literal(star), literal(-later) if later else NONE, NONE))
            places = *ends[later:], rest, *ends[:later]
            items, star = [subscripts.get_item(self, value, place) for place in places], None
        else:
            items = containers.members(self, value)
        if star is not None and len(items) >= len(parts) - 1:
            end = len(items) - (len(parts) - star - 1)
            items[star:end] = [containers.new_list(self, items[star:end])]
        if len(items) != len(parts):
            self.raise_(ValueError, _UNPACKING)
        for part, item in zip(parts, items, strict=True):
            self.assign(part.value if isinstance(part, gast.Starred) else part, item)

    def run_AugAssign(self, node: Any) -> None:
        target, name = node.target, OPERATORS[type(node.op)]
        is_undisturbed = False  # by the right side

        def changed(old: Abstract) -> Abstract:
            nonlocal is_undisturbed
            old, writes = self.force(old), self.writes
            other = self.evaluate(node.value)
            is_undisturbed = self.writes == writes
            self.at(node)
            return operators.in_place(self, name, old, other)

        if isinstance(target, gast.Name):
            return self.write(target.id, changed(self.passed(target)))
        owner = self.evaluate(target.value)
        if isinstance(target, gast.Attribute):
            attribute = self.mangled(target.attr)
            old = self.force(self.attribute(owner, attribute))
            new = changed(old)
            if new is not old or not _holds(self, owner, attribute, is_undisturbed):
                objects.store(self, owner, attribute, new)
            return None
        index = self.evaluate(target.slice)
        self.at(node)
        if not isinstance(owner, Arr):
            new = changed(item := subscripts.get_item(self, owner, index))
            is_buffered = is_long_list(owner) or (
                isinstance(owner, Handle) and owner.cls.obj is dict
            )
            is_buffered |= is_emulated(owner) and not containers.is_a(owner, emulated.Counter)
            if new is not item or not (is_buffered and is_undisturbed):
                subscripts.set_item(self, owner, index, new)
            return None
        chosen = indexing.select(self, owner.value, index)
        old, writes = indexing.read(self, owner, chosen), self.writes
        other = self.evaluate(node.value)
        self.at(node)
        if isinstance(old, Arr):
            other = conversion.plain_array(self, other)
        result = operators.binary(self, name, old, other)
        operators.update(self, chosen, old, result, name if writes == self.writes else "", other)

    def run_Delete(self, node: Any) -> None:
        for target in node.targets:
            if isinstance(target, gast.Subscript):
                owner, key = self.evaluate(target.value), self.evaluate(target.slice)
                self.at(target)
                if is_long_list(owner) and isinstance(key, Slice) and key.items[2] is NONE:
                    nothing_left = subscripts.get_item(self, owner, Slice((NONE, literal(0), NONE)))
                    subscripts.set_item(self, owner, key, nothing_left)
                    continue
                is_plain = containers.is_a(owner, dict) or containers.is_a(owner, list)
                if (is_plain and not isinstance(key, Slice)) or is_emulated(owner):
                    containers.call_method(self, owner, "pop" if is_plain else "__delitem__", key)
                    continue
                if containers.is_a(owner, list) and is_none(key.items[2]):  # type: ignore[attr-defined]
                    subscripts.set_item(self, owner, key, Tup(()))
                    continue
            if isinstance(target, gast.Attribute):
                owner = self.evaluate(target.value)
                self.at(target)
                objects.delete(self, owner, self.mangled(target.attr))
                continue
            if not isinstance(target, gast.Name) or target.id not in self.frame.names:
                self.refuse("`del` has no native form for this target")
            self.read(target.id)
            del self.state[self.frame, target.id]

    def run_FunctionDef(self, node: Any) -> None:
        decorators = [self.evaluate(decorator) for decorator in node.decorator_list]
        function = self.eval_Lambda(node)
        for decorator in reversed(decorators):
            function = self.call(decorator, [function], {})
        self.note_birth(function, node)
        self.write(node.name, function)

    def run_Import(self, node: Any) -> None:
        for alias in node.names:
            module, top = handlers.imported(self, alias.name), alias.name.partition(".")[0]
            self.write(
                alias.asname or top, module if alias.asname else handlers.imported(self, top)
            )

    def run_ImportFrom(self, node: Any) -> None:
        module = handlers.imported(self, node.module or "", node.level)
        for alias in node.names:
            self.write(alias.asname or alias.name, handlers.imported_from(self, module, alias.name))

    # Loops

    def trip(self, node: Any, item: Abstract | None = None) -> None:
        self.set_flags(FALSE, *_FLAGS)
        if count := self.state.get(self.trip_counter):
            self.state[self.trip_counter] = python_number(self.b.add(count.value, ONE))  # type: ignore[attr-defined]
        if item is not None:
            self.assign(node.target, item)
        self.frame.loops += 1
        try:
            self.run(node.body)
        finally:
            self.frame.loops -= 1
        self.set_flags(FALSE, SKIP)
        self.forget_temporaries(node)

    def forget_temporaries(self, loop: Any) -> None:
        frame = self.frame
        for name in liveness.temporaries_of_loops(frame.node).get(loop, ()) if frame.node else ():
            self.state.pop((frame, name), None)

    def after_loop(self, node: Any) -> None:
        stopped = self.flag(STOP)
        self.set_flags(self.flag(RETURNED), SKIP, STOP)
        if node.orelse:
            self.site = (*self.site, STOP)

            def completed() -> None:
                self.set_flags(FALSE, *_FLAGS)
                self.run(node.orelse)

            branch(self, stopped, nothing, completed)

    def run_For(self, node: Any) -> None:
        iterable, frame = self.passed(node.iter), self.frame
        self.forget_temporaries(node)
        self.at(node)

        def halted() -> Any:
            return self.state[frame, STOP].value  # type: ignore[attr-defined]

        self.loop_over(node.iter, iterable, lambda item: self.trip(node, item), halted)
        self.after_loop(node)

    def run_While(self, node: Any) -> None:
        def is_over() -> Abstract:
            return Num(self.b.negate(self.condition(node.test)))

        def trip(index: Any) -> None:
            self.trip(node)
            self.at(node.test)
            self.state[self.frame, DONE] = branch(self, self.flag(STOP), lambda: Num(TRUE), is_over)

        self.forget_temporaries(node)
        self.state[self.frame, DONE] = is_over()
        self.at(node)
        Loop(self, (ZERO, const(FOREVER), 1), trip, lambda: self.flag(DONE)).run()
        ends: Any = self.state.pop((self.frame, DONE))
        if ends.value is FALSE and self.catcher:
            raise Dead("only an exception ends a loop")
        self.after_loop(node)

    # A handler is typed if the exception is certain. For any other, see `catching` and `speculate`.

    def run_Try(self, node: Any) -> None:
        outer, spot, catcher = self.b.handler, spot_of(self.site), None
        failing = self.decisions.lessons.failing
        if node.handlers and self.decisions.traps and self.in_users_code and not self.isolated:
            caught = f"{spot} caught"
            catcher = catching.Catcher(self.frame, self.site, caught, caught in failing)
        compiled = catcher if catcher and catcher.is_compiled else None

        @contextmanager
        def escaping_on_failure() -> Iterator[None]:
            if node.handlers and self.may_escape_here and not _has_loop(node):
                self.b.handler = (spot,)
            try:
                yield
            finally:
                self.b.handler = outer

        def body() -> None:
            try:
                with escaping_on_failure(), self.catching(catcher):
                    self.run(node.body)
            except Dead:  # every way raises, so there is no need to wait for a run
                if catcher and catcher.could_help and catcher.spot not in failing:
                    failing.add(catcher.spot)
                    raise Restart from None
                raise

        def guarded() -> None:
            if compiled:
                self.frame.captured, self.state[compiled.key] = True, Num(ZERO)
            if raised := handlers.attempt(self, body):
                return handlers.run_clause(self, node.handlers, raised)
            self.run(node.orelse)
            if compiled:
                with escaping_on_failure():  # a handler may have no native form
                    catching.run_clauses(self, compiled, node)

        self.frame.captured |= bool(node.finalbody)
        if not node.finalbody:
            return guarded()
        with self.catching(None):
            raised = handlers.attempt(self, guarded)
        if raised:
            with handlers.handling(self, raised):
                self.finally_(lambda: self.run(node.finalbody))
            raise raised
        self.finally_(lambda: self.run(node.finalbody))

    def finally_(self, clean_up: Callable[[], Any]) -> None:
        flags = [self.flag(name) for name in _FLAGS]
        self.set_flags(FALSE, *_FLAGS)
        clean_up()
        if self.flag(SKIP) is not FALSE:
            self.refuse("a `finally` clause leaves early")
        for name, value in zip(_FLAGS, flags, strict=True):
            self.set_flags(value, name)

    def run_With(self, node: Any, position: int = 0) -> None:
        if position == len(node.items):
            with self.catching(None):  # the manager would have to see the exception
                return self.run(node.body)
        item = node.items[position]
        manager = self.loaded(self.passed(item.context_expr))
        self.at(item.context_expr)

        def body(entered: Abstract) -> None:
            if item.optional_vars is not None:
                self.assign(item.optional_vars, entered)
            self.run_With(node, position + 1)

        if isinstance(manager, Boxed):
            body(self.implied(item.context_expr, manager, Form.ENTER, self.force))
            return self.finally_(
                lambda: self.implied(item.context_expr, manager, Form.EXIT, self.force)
            )
        if isinstance(manager, handlers.Managing):
            return handlers.managed(self, manager, body)
        manager = self.force(manager)
        if isinstance(manager, handlers.ErrorState) and item.optional_vars is None:
            with self.trapping(trapped(manager.modes, self.b.trapped)):
                return self.run_With(node, position + 1)
        if isinstance(manager, handlers.WarningsCaught) and item.optional_vars is None:
            return handlers.catching_warnings(
                self, manager, lambda: self.run_With(node, position + 1)
            )
        if not isinstance(manager, Ref):
            self.refuse(f"`with` on {describe(manager)} has no native form")
        entered = self.call(self.attribute(manager, "__enter__"), (), {})
        if item.optional_vars is not None:
            self.assign(item.optional_vars, entered)
        if raised := handlers.attempt(self, lambda: self.run_With(node, position + 1)):
            return handlers.leave_with_exception(self, manager, raised)
        self.finally_(lambda: self.call(self.attribute(manager, "__exit__"), [NONE] * 3, {}))


def _has_loop(node: Any) -> bool:
    """If so, an escape would run the whole loop in Python, which is no better than the tape."""
    return any(isinstance(part, gast.For | gast.While) for part in gast.walk(node))


def _holds(cx: Statements, owner: Abstract, name: str, is_undisturbed: bool) -> bool:
    """Whether storing an attribute's own value in it again would do nothing."""
    if not (is_undisturbed and isinstance(owner, Ref | Handle)):
        return False
    if objects.special(cx, owner, "__setattr__"):
        return False
    return name in cx.contents(owner).keys and objects.class_member(cx, owner.cls, name) is None
