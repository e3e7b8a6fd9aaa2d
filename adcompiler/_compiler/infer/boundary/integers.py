"""The integers and lengths among the inputs, and the relations between them that are guarded."""

from typing import Any

from adcompiler._compiler.infer.boundary.guards import (
    PARENT,
    Guards,
    Parameter,
    Path,
    Test,
    identifier,
    is_length,
)
from adcompiler._compiler.infer.boundary.kinds import (
    MOST_MEMBERS,
)
from adcompiler._compiler.infer.values import (
    Abstract,
    Num,
    python_number,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.functions import COMPARISONS
from adcompiler._compiler.ir.nodes import (
    I64,
    LONGEST_AXIS,
    ONE,
    ZERO,
    Value,
    const,
)
from adcompiler._compiler.ir.templates import Literal, Template, call, infix

_MODEST = 2**31
_BIT_OPERATORS = {"bitwise_and": "&", "bitwise_or": "|", "equal": "==", "not_equal": "!="}
_MOST_BIT_OPERATIONS = 12  # inside each other
LinearForm = dict[Path | None, int]  # the weight of each integer input; None has the constant


class IntegerInputs:
    """Loads an integer as a free input, or as a sum of others that a guard keeps it equal to."""

    def __init__(self, builder: Builder, guards: Guards, solved: dict[Path, LinearForm]) -> None:
        self.b, self.top, self.guards = builder, builder.block, guards
        self.solved = solved  # the integers that are guarded to be linear in others
        self.learnt = False  # `solved` has grown, so typing must start again
        self.parameters: dict[Value, Path] = {}
        self.symbols: dict[Value, Path] = {}
        self.loaded: dict[Path, Abstract] = {}

    def _input(self, path: Path, value: Value) -> Value:
        value.name = identifier(path.label)
        self.parameters[self.top.add_param(value)] = path
        return value

    def _length(self, array: Path, axis: int) -> Value:
        return self._integer(self.guards.step(array, PARENT.attribute("shape").item(axis)))

    def _integer(self, path: Path) -> Value:
        if isinstance(known := self.loaded.get(path), Num):
            return known.value
        if path in self.solved:
            value = self._solved_integer(path)
        else:
            value = self._input(path, Value(I64))
            self.symbols[value] = path
            if is_length(path.source):
                value.name, value.low, value.high = "n", const(2), LONGEST_AXIS
            elif self.guards.fact(infix("<", 0, path.var, _MODEST)):
                value.low, value.high = ONE, const(_MODEST)
        self.loaded[path] = python_number(value)
        return value

    def _solved_integer(self, path: Path) -> Value:
        total, form = ZERO, self.solved[path]
        expected = self._sum(form)
        for other, weight in form.items():
            term = ONE if other is None else self._integer(other)
            total = self.b.add(total, self.b.multiply(const(weight), term))
        self.guards.state(Test.EQUAL, infix("-", path.var, expected), 0)
        return total

    def _sum(self, form: LinearForm) -> Template:
        terms = [infix("*", w, self.guards.revisit(p)) if p else w for p, w in form.items()]
        if len(form) == 1 and None not in form and 1 in form.values():
            return terms[0].operands[1]  # type: ignore[union-attr]
        return infix("+", *terms or [0])

    def _reduced(self, terms: linear.Terms) -> LinearForm | None:
        """The same sum over the inputs that are still free, if it is over inputs alone."""
        if not all(symbol is None or symbol in self.symbols for symbol in terms):
            return None
        form: Any = {symbol and self.symbols[symbol]: weight for symbol, weight in terms.items()}
        while path := next((path for path in form if path in self.solved), None):
            form = linear.combine(form, {**self.solved[path], path: -1}, form[path])  # type: ignore[dict-item]
        return form  # type: ignore[no-any-return]

    def expression_for(self, value: Value) -> Template | None:
        """How a guard computes an integer, if the inputs decide it."""
        form = self._reduced(linear.terms(value))
        return None if form is None else self._sum(form)

    def present_value(self, terms: linear.Terms) -> int | None:
        """What a sum over the inputs comes to in this call."""
        if (form := self._reduced(terms)) is None:
            return None
        return sum(weight * (path.obj if path else 1) for path, weight in form.items())

    def assume_zero(self, terms: linear.Terms) -> bool:
        """If a sum is zero in this call, solves for one of its inputs, so that it always is."""
        form = self._reduced(terms) if terms else {}
        if not form or self.present_value(terms):
            return form == {}
        solvable = [path for path in self.guards.paths if abs(form.get(path, 0)) == 1]
        if not solvable:
            return False
        # The latest is chosen, and an integer before a length, since more is known of a length.
        chosen = min(reversed(solvable), key=lambda path: is_length(path.source))
        sign = form.pop(chosen)
        self.solved[chosen] = {path: -sign * weight for path, weight in form.items()}
        self.learnt = True
        return True

    def assume_within(self, value: Value, low: int, high: int) -> bool:
        """Whether an integer that the inputs decide is in a range, as it is guarded to stay."""
        form = self._reduced(linear.terms(value))
        return form is not None and self.guards.fact(infix("<=", low, self._sum(form), high))

    def compares_integers(self, test: Value) -> bool:
        """Whether it compares two sums of the inputs' lengths and integers."""
        if test.made_by("invert"):
            return self.compares_integers(test.operands[0])
        return any(map(test.made_by, COMPARISONS)) and all(
            x.dtype == I64 and self._reduced(linear.terms(x)) is not None for x in test.operands
        )

    def guarded_outcome(self, test: Value) -> bool:
        """That of such a comparison, as it is guarded to stay."""
        assert test.op is not None
        if test.made_by("invert"):
            return not self.guarded_outcome(test.operands[0])
        sides = (self._sum(self._reduced(linear.terms(x)) or {}) for x in test.operands)
        return bool(self.guards.fact(call("bool", infix(COMPARISONS[test.op.function], *sides))))

    def with_flags_settled(self, test: Value) -> Value:
        """A test of bits in globals and attributes is an option, so it is guarded as a bool is."""
        if test.made_by("invert"):
            inner = self.with_flags_settled(test.operands[0])
            return test if inner.const is None else const(not inner.const, test.dtype)
        if test.made_by("equal") or test.made_by("not_equal"):
            if any(x.made_by("bitwise_and") for x in test.operands):
                if expression := self._of_bits(test, _MOST_BIT_OPERATIONS):
                    return const(self.guards.fact(call("bool", expression)), test.dtype)
        return test

    def _of_bits(self, value: Value, depth: int) -> Template | None:
        if value.const is not None:
            return None if value.is_float else Literal(int(value.const))
        if path := self.symbols.get(value):  # an argument may take too many values
            return None if isinstance(path.label, Parameter) else path.var
        for name, symbol in _BIT_OPERATORS.items():
            if depth and value.made_by(name):
                parts = [self._of_bits(x, depth - 1) for x in value.operands]
                return None if None in parts else infix(symbol, *parts)
        return None

    def specialise(self, value: Value, most: int = MOST_MEMBERS) -> bool:
        """Makes an input a constant from the next attempt on, if it is not large."""
        path = self.symbols.get(value)
        if path is None or abs(path.obj) > most:
            return False
        self.solved[path], self.learnt = {None: path.obj}, True
        return True
