"""Evaluates expressions on abstract values."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import gast

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.inputs import constant
from adcompiler._compiler.infer.context import Conflict, Dead, Kwargs, NeedsOriginals, Recipe
from adcompiler._compiler.infer.escapes.recovery import Recovery
from adcompiler._compiler.infer.language import (
    constants,
    containers,
    iteration,
    objects,
    operators,
    strings,
    subclasses,
    subscripts,
    syntax,
    tables,
    thresholds,
)
from adcompiler._compiler.infer.language.methods import entries_of
from adcompiler._compiler.infer.language.regions import Loop, branch, nothing
from adcompiler._compiler.infer.language.syntax import last_key_tests
from adcompiler._compiler.infer.values import (
    NONE,
    UNBOUND,
    Abstract,
    Arr,
    Boxed,
    Closure,
    Either,
    Fields,
    Frame,
    Maybe,
    Mixed,
    Num,
    Slice,
    Static,
    Stream,
    Tup,
    is_long_list,
    python_number,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import FALSE, FOREVER, TRUE, ZERO, Value, const
from adcompiler._compiler.ir.templates import Display, Template
from adcompiler._errors import Untypable
from adcompiler._library.python import iterables
from adcompiler._source.fragments import Form
from adcompiler._source.thresholds import Test

OPERATORS = {
    gast.Add: "add",
    gast.Sub: "subtract",
    gast.Mult: "multiply",
    gast.Div: "divide",
    gast.FloorDiv: "floor_divide",
    gast.Mod: "remainder",
    gast.Pow: "power",
    gast.MatMult: "matmul",
    gast.BitAnd: "bitwise_and",
    gast.BitOr: "bitwise_or",
    gast.BitXor: "bitwise_xor",
    gast.LShift: "left_shift",
    gast.RShift: "right_shift",
    gast.Lt: "less",
    gast.LtE: "less_equal",
    gast.Gt: "greater",
    gast.GtE: "greater_equal",
    gast.Eq: "equal",
    gast.NotEq: "not_equal",
    gast.USub: "negative",
    gast.UAdd: "positive",
    gast.Invert: "invert",
}
_SYNTAX = {
    gast.SetComp: "a set comprehension",
    gast.ClassDef: "a `class` statement",
    gast.Await: "`await`",
}


@functools.cache
def _handler_name(kind: type) -> str:
    return f"{'run' if issubclass(kind, gast.stmt) else 'eval'}_{kind.__name__}"


class Expressions(Recovery):
    def assign(self, target: Any, value: Abstract) -> None:
        raise NotImplementedError

    def finish(self, result: Abstract) -> None:
        raise NotImplementedError

    def handler(self, node: Any) -> Callable[..., Any]:
        handler = getattr(self, _handler_name(node.__class__), None)
        if handler is None:
            self.at(node)
            self.refuse(f"{_SYNTAX.get(type(node), type(node).__name__)} has no native form")
        if thresholds.is_tested(node, Test.TRUTH):
            return lambda node: thresholds.check_truth(self, handler(node))
        return handler  # type: ignore[no-any-return]

    passed = Recovery.typed  # for an expression that is only handed on

    def evaluate(self, node: Any) -> Abstract:
        return self.force(self.passed(node))

    def operand(self, node: Any) -> Abstract:
        """For an operation that may be bookkeeping, and so can take a foreign object."""
        return self.admit(self.passed(node))

    def condition(self, node: Any) -> Any:
        """The truth of an expression, whose operands may then differ in type."""
        if isinstance(node, gast.BoolOp):
            return self.short_circuit(node, node.values, lambda n: Num(self.condition(n))).value  # type: ignore[attr-defined]
        if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
            return self.b.negate(self.condition(node.operand))
        value = self.passed(node)
        self.at(node)

        def truth(x: Abstract) -> Any:
            if not (isinstance(x, Maybe) and x.optional):
                return self.implied(node, x, Form.TRUTH, lambda y: Num(operators.truth(self, y)))
            self.site = (*self.site, "truth")
            return branch(self, x.present, lambda: truth(x.value), lambda: Num(FALSE))

        holds, self.site = truth(value).value, (*self.frame.site, node)
        return holds

    def loop_over(
        self,
        node: Any,
        x: Abstract,
        visit: iteration.Visit,
        halted: Callable[[], Any] | None = None,
    ) -> None:
        """Goes over `x`, the value of `node`. Python may have to take the steps."""
        halted, site, writes = halted or (lambda: FALSE), self.site, self.writes
        trips: list[Any] = []

        def counted(item: Abstract) -> None:
            trips.append(None)
            visit(item)

        def natively(option: Abstract) -> None:
            try:
                iteration.iterate(self, option, counted, halted)
            except Untypable as error:
                is_local = self.may_escape_here and not self.is_untried and error.may_escape
                is_local = is_local and not isinstance(option, Boxed)
                if trips or isinstance(error, Conflict) or not is_local or self.writes != writes:
                    raise
                self.box(option, error.obstacle)

        if isinstance(iterator := self.implied(node, x, Form.ITER, natively), Boxed):
            self.site = site
            self.step_through(node, iterator, visit, halted)

    def step_through(self, node: Any, iterator: Boxed, visit: Any, halted: Any) -> None:
        key = Frame(self.b.block), "%ended"

        def trip(index: Any) -> None:
            item = self.implied(node, iterator, Form.NEXT, lambda x: x)
            if not isinstance(item, Maybe) or item.optional:
                item = Maybe(item, FALSE if item is UNBOUND else TRUE, optional=False)
            self.site = (*self.site, "next")
            branch(self, item.present, lambda: visit(item.value), nothing)
            self.state[key] = Num(self.b.negate(item.present))

        def is_over() -> Any:
            return self.b.map("bitwise_or", halted(), self.state[key].value)  # type: ignore[attr-defined]

        self.state[key] = Num(FALSE)
        Loop(self, (ZERO, const(FOREVER), 1), trip, is_over).run()
        del self.state[key]

    def attribute(self, owner: Abstract, name: str) -> Abstract:
        def typed(owner: Abstract) -> Abstract:
            found = objects.find(self, owner, name)
            return found or self.raise_(AttributeError, f"there is no attribute `{name}`")

        return constants.attribute(self, typed, self.admit(owner), name)

    def builtin_attribute(self, instance: Abstract, name: str) -> Abstract | None:
        return subclasses.attribute(self, instance, name)

    def looked_up(self, form: Any, operands: Sequence[Abstract]) -> Abstract | None:
        return tables.looked_up(self, form, operands)

    def known_items(self, x: Abstract) -> Abstract:
        return constants.items_of(self, x)

    def iterate(self, iterable: Abstract, visit: Callable[[Abstract], None]) -> None:
        iteration.iterate(self, iterable, visit)

    def eval_Constant(self, node: Any) -> Abstract:
        return constant(node.value)

    def eval_Name(self, node: Any) -> Abstract:
        self.at(node)
        return self.read(node.id)

    def eval_NamedExpr(self, node: Any) -> Abstract:
        value = self.passed(node.value)
        self.assign(node.target, value)
        return value

    def eval_Attribute(self, node: Any) -> Abstract:
        owner = self.operand(node.value)
        self.at(node)
        return self.attribute(owner, self.mangled(node.attr))

    def eval_Subscript(self, node: Any) -> Abstract:
        owner, index = self.operand(node.value), self.operand(node.slice)
        self.at(node)
        return subscripts.get_item(self, owner, index)

    def eval_Slice(self, node: Any) -> Abstract:
        parts = node.lower, node.upper, node.step
        return Slice(tuple(self.evaluate(part) if part else NONE for part in parts))

    def eval_UnaryOp(self, node: Any) -> Abstract:
        if isinstance(node.op, gast.Not):
            return python_number(self.condition(node))
        operand = self.evaluate(node.operand)
        self.at(node)
        return operators.unary(self, OPERATORS[type(node.op)], operand)

    def eval_BinOp(self, node: Any) -> Abstract:
        left, right = self.operand(node.left), self.operand(node.right)
        self.at(node)
        left = self.admit(left)  # the right side may have written an array of no dimensions
        return operators.binary(self, OPERATORS[type(node.op)], left, right)

    def eval_BoolOp(self, node: Any) -> Abstract:
        def value_of(part: Any) -> Abstract:
            x = self.loaded(self.passed(part))
            is_optional = isinstance(x, Maybe) and x.optional
            return x if is_optional and not isinstance(x.value, Either | Boxed) else self.admit(x)  # type: ignore[attr-defined]

        return self.short_circuit(node, node.values, value_of)

    def short_circuit(self, node: Any, rest: Sequence[Any], value_of: Any) -> Abstract:
        first: Abstract = value_of(rest[0])
        if len(rest) == 1:
            return first
        self.at(rest[0])
        holds = operators.truth(self, first)
        decided = self.b.negate(holds) if isinstance(node.op, gast.And) else holds
        return branch(
            self, decided, lambda: first, lambda: self.short_circuit(node, rest[1:], value_of)
        )

    def eval_IfExp(self, node: Any) -> Abstract:
        condition = self.condition(node.test)
        self.at(node)
        return branch(
            self, condition, lambda: self.passed(node.body), lambda: self.passed(node.orelse)
        )

    def eval_Compare(self, node: Any) -> Abstract:
        def chain(left: Abstract, position: int) -> Abstract:
            right = self.passed(node.comparators[position])
            self.at(node)
            self.expect_constant_keys(node, left, right)
            result = self.compare(node.ops[position], left, right)
            if thresholds.is_tested(node.left, Test.COMPARED):
                thresholds.check_comparison(self, node, node.ops[position], left, right, result)
            if position + 1 == len(node.ops):
                return result
            holds = operators.truth(self, result)
            return branch(self, holds, lambda: chain(right, position + 1), lambda: result)

        return chain(self.passed(node.left), 0)

    def expect_constant_keys(self, node: Any, *keys: Abstract) -> None:
        """Only the tape can tell whether what a cache holds for an active key has a derivative."""
        for key in map(self.force, keys) if node in last_key_tests else ():
            if isinstance(key, Num | Arr) and key.value.is_float and self.may_be_active(key.value):
                reason = "a result is cached under a value that may be differentiated"
                raise NeedsOriginals(reason, self.b.where, self.behind)

    def may_be_active(self, value: Value) -> bool:
        if value.root in self.inputs.parameters:
            return not self.differentiated or value.root in self.differentiated
        return value.const is None

    def compare(self, op: Any, left: Abstract, right: Abstract) -> Abstract:
        if isinstance(op, gast.Is | gast.IsNot):
            holds = operators.identical(self, left, right)
        elif isinstance(op, gast.In | gast.NotIn):
            holds = subscripts.contains(self, self.admit(right), self.admit(left))
        else:
            return operators.binary(self, OPERATORS[type(op)], self.admit(left), self.admit(right))
        return python_number(
            self.b.negate(holds) if isinstance(op, gast.IsNot | gast.NotIn) else holds
        )

    # Displays

    def spread(self, nodes: Sequence[Any]) -> list[Abstract]:
        items: list[Abstract] = []
        for node in nodes:
            if isinstance(node, gast.Starred):
                iterable = self.operand(node.value)
                self.at(node)
                items += containers.members(self, iterable)
            else:
                items.append(self.passed(node))
        return items

    def eval_Tuple(self, node: Any) -> Abstract:
        return Tup(tuple(self.spread(node.elts)))

    def eval_List(self, node: Any) -> Abstract:
        if not any(isinstance(part, gast.Starred) for part in node.elts):
            items = self.spread(node.elts)
            self.at(node)
            return containers.new_list(self, items)
        self.at(node)
        result = containers.new_list(self)
        for part in node.elts:
            value = self.operand(part.value) if isinstance(part, gast.Starred) else None
            if value and is_long_list(value):
                self.at(part)
                containers.extend(self, result, value)  # type: ignore[arg-type]
                continue
            self.at(node)
            for item in containers.members(self, value) if value else [self.passed(part)]:
                containers.append(self, result, item)
        return result

    def eval_Set(self, node: Any) -> Abstract:
        items = Tup(tuple(self.spread(node.elts)))
        self.at(node)
        made, user = containers.new_set(self, items), self.operation.parent
        kinds = set(map(type, gast.walk(node)))
        if gast.Starred in kinds or gast.Name not in kinds:
            # Python makes a frozenset of literals, and copies that unless a loop just goes over it.
            loops = [user.node, *getattr(user.node, "generators", ())] if user else []
            is_copied = not any(getattr(loop, "iter", None) is node for loop in loops)
            if self.set_recipes.pop(made, None) and is_copied and gast.Starred not in kinds:
                self.set_recipes[made] = Recipe(_set_display, items.items)
        return made

    def eval_Dict(self, node: Any) -> Abstract:
        pairs: list[tuple[Abstract, Abstract]] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                entries = entries_of(self, self.evaluate(value)).items()
                pairs += [(containers.adopt(self, own), item) for own, item in entries]
            else:
                pairs.append((self.evaluate(key), self.passed(value)))
        self.at(node)
        if self.site in self.decisions.tables:
            table = containers.new_dict(self, {})
            for pair in pairs:
                subscripts.set_item(self, table, *pair)
            return table
        may_vary = all(containers.is_computed_key(self, key) for key, _ in pairs)
        with containers.computed_keys_at(self, self.site if may_vary else None):
            contents = {containers.key_of(self, key): value for key, value in pairs}
        return containers.new_dict(self, contents)

    def eval_JoinedStr(self, node: Any) -> Abstract:
        return strings.joined(self, [self.evaluate(part) for part in node.values])

    def eval_FormattedValue(self, node: Any) -> Abstract:
        value = self.operand(node.value)
        spec = self.evaluate(node.format_spec) if node.format_spec else Static("")
        return strings.formatted(self, value, node.conversion, spec)

    # Comprehensions

    def comprehension_frame(self, node: Any, parent: Frame) -> Frame:
        names = syntax.assigned_names([clause.target for clause in node.generators])
        return replace(
            parent,
            born=self.b.block,
            names=frozenset(names),
            global_names=frozenset(),
            parent=parent,
            captured=False,
        )

    def comprehend(
        self,
        node: Any,
        parent: Frame,
        first: Abstract,
        emit: Callable[[], None],
        halted: Any = None,
    ) -> None:
        def clause(position: int) -> None:
            if position == len(node.generators):
                return emit()
            own = node.generators[position]
            iterable = self.passed(own.iter) if position else first

            def filtered(tests: Sequence[Any]) -> None:
                if not tests:
                    return clause(position + 1)
                branch(self, self.condition(tests[0]), lambda: filtered(tests[1:]), nothing)

            def visit(item: Abstract) -> None:
                self.assign(own.target, item)
                filtered(own.ifs)

            self.at(own.target)
            self.loop_over(own.iter, iterable, visit, halted)

        with self.entering(self.comprehension_frame(node, parent)):
            clause(0)

    def eval_ListComp(self, node: Any) -> Abstract:
        first = self.passed(node.generators[0].iter)
        self.at(node)
        result = containers.new_list(self)
        self.comprehend(
            node, self.frame, first, lambda: containers.append(self, result, self.passed(node.elt))
        )
        return result

    def eval_SetComp(self, node: Any) -> Abstract:
        items = self.eval_ListComp(node)
        self.site = (*self.frame.site, node, "set")
        return containers.new_set(self, items)

    def eval_DictComp(self, node: Any) -> Abstract:
        first = self.passed(node.generators[0].iter)
        self.at(node)
        result = containers.new_dict(self, {})

        def emit() -> None:
            subscripts.set_item(self, result, self.evaluate(node.key), self.passed(node.value))

        self.comprehend(node, self.frame, first, emit)
        return result

    def eval_GeneratorExp(self, node: Any) -> Abstract:
        (own, *others), parent = node.generators, self.capture()
        first = self.loaded(self.passed(own.iter))
        if not isinstance(first, Boxed):
            first = iteration.iterable_of(self, first)

        def element(position: Any, item: Abstract) -> Abstract:
            with self.entering(self.comprehension_frame(node, parent)):
                self.assign(own.target, item)
                return self.passed(node.elt)

        def run(visit: Callable[[Abstract], None], halted: Callable[[], Value]) -> None:
            consumer = self.frame

            def emit() -> None:
                item = self.passed(node.elt)
                with self.within(consumer):
                    visit(item)

            self.comprehend(node, parent, first, emit, halted)

        if others or own.ifs or isinstance(first, Stream | Boxed):
            return Stream(run, self.b.block)
        return iteration.combined(self, [first], element)

    def eval_Yield(self, node: Any) -> Abstract:
        assert self.frame.on_yield is not None
        self.frame.on_yield(self.passed(node.value) if node.value else NONE)
        self.after_yield()
        return NONE

    def after_yield(self) -> None:
        """A generator that is not resumed is like one that returns."""
        if (halted := self.frame.halted()) is not FALSE:
            if not isinstance(getattr(self.operation.parent, "node", None), gast.Expr):
                self.refuse("a loop over a generator may stop early", advice=Advice.ITERATOR)
            self.site = (*self.frame.site, self.operation.node, "halted")
            branch(self, halted, lambda: self.finish(NONE), nothing)

    def eval_YieldFrom(self, node: Any) -> Abstract:
        assert self.frame.on_yield is not None
        iterable = self.operand(node.value)
        self.at(node)
        iteration.iterate(self, iterable, self.frame.on_yield, self.frame.halted)
        self.after_yield()
        return Mixed("a generator's result is used") if isinstance(iterable, Stream) else NONE

    # Functions

    def eval_Lambda(self, node: Any) -> Abstract:
        spec = node.args
        positional = [*spec.posonlyargs, *spec.args]
        pairs = [
            *zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        defaults = {param.id: self.passed(default) for param, default in pairs if default}
        return Closure((Fields.of(defaults), Fields.of({})), node, self.capture())

    def long_list_spread(self, call: Any) -> Abstract | None:
        """The list in `f(*rows)`, if it is a variable and too long to be taken apart."""
        match call:
            case gast.Call(args=[gast.Starred(value=gast.Name() as name)], keywords=[]):
                rows = self.loaded(self.passed(name))
                self.at(call)
                if is_long_list(rows):
                    length = linear.terms(iteration.sequence(self, rows).length)
                    size = self.inputs.present_value(length)
                    return rows if size is None or size > self.decisions.small else None
        return None

    def eval_Call(self, node: Any) -> Abstract:
        function = self.operand(node.func)
        if getattr(function, "obj", None) is zip and (rows := self.long_list_spread(node)):
            return self.call(Static(iterables.transposed), [rows], {})
        args = self.spread(node.args)
        kwargs: Kwargs = {}
        for keyword in node.keywords:
            value = self.passed(keyword.value)
            given = {keyword.arg: value} if keyword.arg else entries_of(self, self.force(value))
            if not kwargs.keys().isdisjoint(given):
                raise Dead("a keyword is given twice")
            kwargs.update(given)
        self.at(node)
        self.expect_constant_keys(node, *args[:2])
        if getattr(function, "obj", None) is super:
            after, instance = args or (self.read("__class__"), self.frame.first_argument)
            return objects.Super(self.force(instance), self.force(after))  # type: ignore[arg-type]
        result = self.call(function, args, kwargs)
        if node.args and thresholds.is_tested(node.args[0], Test.PAIRED):
            thresholds.check_equality(self, function, result)
        return result


def _set_display(*items: Template) -> Template:
    return Display("{}", items)
