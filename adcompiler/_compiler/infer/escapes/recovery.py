"""Types one expression or statement, and decides what to do if that fails.

In order: an obstacle in a branch that has not run becomes a trap there. Otherwise the node's own
operation escapes, on operands that typed code computes. Failing that the whole node escapes, and
failing that a node around it does, up to the call itself, which then goes to the tape.
"""

import time
from collections.abc import Callable
from typing import Any, NoReturn

import gast

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.guards import Guards
from adcompiler._compiler.infer.context import (
    Conflict,
    Decisions,
    GiveUp,
    OutOfTime,
    Restart,
    Split,
)
from adcompiler._compiler.infer.escapes import emission
from adcompiler._compiler.infer.language import objects
from adcompiler._compiler.infer.language.regions import each_option
from adcompiler._compiler.infer.language.variables import Mark, Operation, Scopes
from adcompiler._compiler.infer.lessons import Escaping, spot_of
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Bound,
    Boxed,
    Closure,
    Either,
    Lazy,
    Maybe,
    Opaque,
    Ref,
    Site,
    Static,
    Stream,
    describe,
    serials,
)
from adcompiler._compiler.ir.nodes import WRITES, Kind
from adcompiler._errors import Obstacle, Untypable
from adcompiler._source import fragments
from adcompiler._source.fragments import Form
from adcompiler._source.origin import is_trusted

MOST_STEPS = 200_000  # in one attempt
MOST_STEPS_IN_ALL = 400_000
_STEPS_BETWEEN_LOOKS = 64  # at the clock
_NEVER_ALONE = gast.Slice, gast.FormattedValue, gast.Starred, gast.Expr, gast.Constant
_ONLY_TYPED = Ref, Lazy, Stream, Closure, Bound, Opaque  # Python cannot be given the very object


class Recovery(Scopes):
    steps = 0
    sound_steps = 0  # those before it was known that typing has to start again

    def __init__(self, guards: Guards, decisions: Decisions) -> None:
        super().__init__(guards, decisions)
        self.births: dict[Abstract, Site] = {}  # the innermost node that gave each new object

    def typed(self, node: Any, *extra: Any) -> Any:
        """The value of an expression, which need not have one type. Or it runs a statement."""
        parent = self.operation
        if node in parent.given:
            parent.seen.setdefault(node, (parent.given[node], parent.start, parent.start))
            return parent.given[node]
        given = parent.given if type(node) is gast.Attribute else {}
        self.count_step()
        own = self.operation = Operation(node, parent, self.mark())
        own.given, serial, lessons = given, next(serials), self.decisions.lessons
        try:
            if lessons.lines and (learnt := self.learnt(node)):
                value = self.escape(own, *learnt)
            else:
                try:
                    value = self.handler(node)(node, *extra)
                except Split as split:
                    value = self.split(own, split.either, extra)
                except Untypable as error:
                    value = self.recover(own, error)
        finally:
            self.operation = parent
            if type(node) is gast.Attribute and node.value in own.seen:
                parent.seen[node.value] = own.seen[node.value]  # a call may need a method's owner
        if isinstance(value, Lazy | Stream) and value.born and not value.origin:
            value.origin = (*self.frame.site, node)
            if value.origin in self.decisions.cursors and not value.used:
                value = self.cursor_for(value)
        is_mutable = isinstance(value, _ONLY_TYPED) or type(getattr(value, "obj", 0)) is set
        if is_mutable and getattr(value, "serial", serial) >= serial:
            self.note_birth(value, node)
        if self.decisions.keeps_calls and self.may_escape_here:
            self.keeper.machinery.note(own)  # type: ignore[attr-defined]
        parent.seen[node] = value, own.start, self.mark()
        return value

    def handler(self, node: Any) -> Callable[..., Any]:
        raise NotImplementedError

    def count_step(self) -> None:
        self.steps += 1
        self.decisions.steps += 1
        if not self.inputs.learnt:
            self.sound_steps = self.steps
        elif self.steps > 4 * self.sound_steps + 50:
            raise Restart  # going on for a while finds more, and so keeps the attempts few
        if self.steps > MOST_STEPS:
            raise GiveUp(
                "the function is too large once its calls are inlined",
                self.b.where,
                advice=Advice.TOO_LARGE,
            )
        if self.decisions.steps > MOST_STEPS_IN_ALL:
            raise GiveUp(
                "typing the function takes too long", self.b.where, advice=Advice.TOO_LARGE
            )
        if self.steps % _STEPS_BETWEEN_LOOKS == 1 and time.thread_time() > self.decisions.deadline:
            raise OutOfTime("compiling it takes long", self.b.where, advice=Advice.MORE_TIME)

    def note_birth(self, value: Abstract, node: Any) -> None:
        if value not in self.births and type(node) is not gast.Name and self.may_escape_here:
            self.births[value] = (*self.frame.site, node)

    @property
    def may_escape_here(self) -> bool:
        if not (self.decisions.escapes and self.in_users_code) or self.isolated or self.rules:
            return False
        # In a general library one obstacle leads to many, so the call into it escapes whole.
        return not is_trusted(self.frame.function.obj.__code__.co_filename)

    def learnt(self, node: Any) -> Escaping | None:
        lessons = self.decisions.lessons
        if getattr(node, "lineno", 0) not in lessons.lines or not self.may_escape_here:
            return None
        return lessons.escaping.get(spot_of((*self.frame.site, node)))

    def learn(self, site: tuple[Any, ...], form: Form | None, obstacle: Obstacle) -> None:
        lessons = self.decisions.lessons
        lessons.escaping[spot_of(site)] = Escaping(form, obstacle)
        lessons.lines.add(site[-1].lineno)

    def box(self, x: Abstract, obstacle: Obstacle) -> NoReturn:
        """Starts again, with `x` as an object that stays in Python from the moment it is made."""
        lessons = self.decisions.lessons
        loaded = (path for path, value in self.inputs.loaded.items() if value is x)
        if labels := {str(path.label) for path in loaded} - lessons.boxed:
            lessons.boxed.update(labels)
            raise Restart
        if (site := self.births.get(x)) and spot_of(site) not in lessons.escaping:
            has_operands = fragments.operands(site[-1], Form.OPERATION) is not None
            self.learn(site, Form.OPERATION if has_operands else Form.WHOLE, obstacle)
            raise Restart
        raise Untypable(*obstacle)

    # Failures

    def is_undisturbed(self, own: Operation, parts: list[Any], minds_checks: bool = True) -> bool:
        """Whether all that has been done for the node is to evaluate these parts."""
        marks: list[Mark] = [own.start]
        marks += [mark for part in parts if part in own.seen for mark in own.seen[part][1:]]
        marks.append(self.mark())
        for before, after in zip(marks[::2], marks[1::2], strict=True):
            if before[0] != after[0] or before[1] is not after[1]:
                return False
            for op in before[1].ops[before[2] : after[2]]:
                if op.blocks or op.kind in WRITES:
                    return False
                if op.has_effect and (minds_checks or op.kind is not Kind.CHECK):
                    return False
        self.state = marks[-2][3]
        return True

    def split(self, own: Operation, either: Either, extra: Any) -> Abstract:
        """Types the node once for each type that one of its operands may have."""
        node, seen = own.node, {part: found[0] for part, found in own.seen.items()}
        holders = [x for x, v in seen.items() if (v.value if type(v) is Maybe else v) is either]
        is_callee = node is getattr(own.parent and own.parent.node, "func", None)
        if holders and is_callee and type(node) is gast.Attribute:
            raise Split(either)  # the call is typed for each option, and not just the look-up
        parts = [part for part in seen if not _is_owner(part, seen)]
        if not holders or hasattr(node, "body") or not self.is_undisturbed(own, parts, False):
            reason = f"{describe(either)} has no native form here"
            failure = Untypable(reason, self.b.where, self.behind, advice=Advice.TWO_TYPES)
            return self.recover(own, failure)

        def use(option: Abstract) -> Abstract | None:
            self.operation = inner = Operation(node, own.parent, self.mark())
            inner.given = {**own.given, **seen, **dict.fromkeys(holders, option)}
            inner.seen = {x: (v, inner.start, inner.start) for x, v in inner.given.items()}
            try:
                return self.handler(node)(node, *extra)  # type: ignore[no-any-return]
            except Split as split:
                return self.split(inner, split.either, extra)

        self.at(node)
        try:
            return each_option(self, either, use)
        except Untypable as error:
            self.operation = own
            own.start = (-1, *own.start[1:])  # part of it has been typed
            return self.recover(own, error)

    def recover(self, own: Operation, error: Untypable) -> Abstract:
        node, inner, error.within = own.node, error.within, own.node
        if isinstance(error, Conflict) or not error.may_escape:
            raise error
        if self.in_users_code and inner not in gast.iter_child_nodes(node):
            error.obstacle = _naming(node, error.obstacle)
        if not self.may_escape_here:
            if inner is not None:
                error.obstacle = error.obstacle._replace(is_effect=False)
            raise error
        if self.is_untried and not error.obstacle.is_effect:
            raise error
        callee: Any = getattr(own.parent and own.parent.node, "func", None)
        is_method = node is callee and type(node) is gast.Attribute and node.value in own.seen
        # What follows an `if` may be typed inside it.
        is_later = type(node) is gast.If and inner and inner.lineno > node.end_lineno
        if isinstance(node, _NEVER_ALONE) or is_method or is_later or not node.lineno:
            error.within = inner if is_later else node
            raise error
        form = self.first_form(own, inner)
        self.learn((*self.frame.site, node), form, error.obstacle)
        is_whole_statement = form is Form.WHOLE and isinstance(node, gast.stmt)
        if is_whole_statement or not self.is_undisturbed(own, fragments.operands(node, form) or []):
            raise Restart
        return self.escape(own, form, error.obstacle)

    def first_form(self, own: Operation, failed: Any) -> Form:
        node = own.node
        method: Any = getattr(node, "func", None)
        if type(method) is gast.Attribute and method.value in own.seen:
            if not self.is_data(own.seen[method.value][0], method.attr):
                parts = fragments.operands(node, Form.METHOD)
                return Form.WHOLE if parts is None or failed in parts else Form.METHOD
        parts = fragments.operands(node, Form.OPERATION)
        return Form.WHOLE if parts is None or failed in parts else Form.OPERATION

    def is_data(self, owner: Abstract, name: str) -> bool:
        """Whether an attribute is just an object that its owner holds, such as `np.sin`."""
        if isinstance(owner, Static) and owner.path is not None:
            return name in getattr(owner.obj, "__dict__", ()) and not isinstance(owner.obj, type)
        is_instance = isinstance(owner, Ref) and objects.is_instance(owner)
        return is_instance and name in self.contents(owner).keys  # type: ignore[arg-type]

    # Escapes

    def escape(self, own: Operation, form: Form | None, obstacle: Obstacle) -> Abstract:
        node = own.node
        if form is not None:
            try:
                return self.escape_in_form(own, form, obstacle)
            except Untypable as error:
                if isinstance(error, Conflict) or not error.may_escape:
                    raise
            is_last = form is Form.WHOLE
            obstacle = obstacle._replace(is_effect=False)
            self.learn((*self.frame.site, node), None if is_last else Form.WHOLE, obstacle)
            if not is_last:
                raise Restart
        failure = Untypable(*obstacle)
        failure.within = node
        raise failure

    def escape_in_form(self, own: Operation, form: Form, obstacle: Obstacle) -> Abstract:
        node, values = own.node, []
        for part in fragments.operands(node, form) or ():
            values.append((part, own.seen[part][0] if part in own.seen else self.typed(part)))
            if type(node) is gast.AugAssign and part is node.value:
                writes = own.seen[part][1][0]
                is_local = getattr(node.target, "id", None) in self.frame.names
                if self.writes != writes and not (is_local and not self.frame.captured):
                    raise Untypable(*obstacle)  # Python reads the target first
        is_used = not isinstance(own.parent and own.parent.node, gast.Expr)
        self.at(node)
        fresh = frozenset(
            k for k, (part, _) in enumerate(values) if _is_fresh(part, *own.seen[part])
        )
        return emission.run_in_python(self, node, form, values, obstacle, is_used, fresh) or NONE

    def implied(self, node: Any, x: Abstract, form: Form, use: Callable[[Abstract], Any]) -> Any:
        """What the syntax around `node` does with its value: `use`, or else an escape."""
        x = self.loaded(x)
        if isinstance(x, Maybe) and isinstance(x.value, Either | Boxed):
            self.check(x.present, "a value is None")
            x = x.value
        if isinstance(x, Either):
            return each_option(self, x, lambda option: self.implied(node, option, form, use))
        if not isinstance(x, Boxed):
            return use(self.force(x))
        start = self.mark()
        try:
            return use(self.admit(x))
        except Untypable as error:
            is_possible = self.may_escape_here and error.may_escape and not self.is_untried
            if isinstance(error, Conflict) or not is_possible or self.mark()[:3] != start[:3]:
                raise
        obstacle = x.obstacle._replace(where=self.b.where, behind=self.behind)
        return emission.run_in_python(self, node, form, [(node, x)], obstacle)


def _naming(node: Any, obstacle: Obstacle) -> Obstacle:
    """Says which of the line's calls it is, if the reason speaks only of what lies behind it."""
    target = {gast.Call: "func", gast.Subscript: "value"}.get(type(node))
    owner = getattr(node, target) if target else None
    name = getattr(owner, "attr", None) or getattr(owner, "id", None)
    is_here = name and obstacle.where and obstacle.where.lineno == node.lineno
    if not is_here or name in obstacle.reason:  # type: ignore[operator]
        return obstacle
    return obstacle._replace(reason=f"in `{name}`, {obstacle.reason}")


def _is_fresh(node: Any, value: Abstract, before: Mark, after: Mark) -> bool:
    """Whether an operand is a new container or array, to which nothing else refers."""
    if not isinstance(value, Arr):
        return isinstance(node, gast.List | gast.Dict | gast.ListComp | gast.DictComp)
    made = before[1].ops[before[2] : after[2]]
    maker = value.value.root.op
    is_new = maker in made and not maker.blocks and maker.kind is not Kind.BORROW
    return is_new and before[0] == after[0] and not isinstance(node, gast.NamedExpr)


def _is_owner(part: Any, seen: dict[Any, Abstract]) -> bool:
    """Whether it was evaluated as part of an attribute that was evaluated too."""
    return any(type(other) is gast.Attribute and other.value is part for other in seen)
