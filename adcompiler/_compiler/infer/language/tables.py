"""Bookkeeping on a loop's integers, as in `text[i : i + 2]` or `bin(i).count("1")`.

If the operation is pure and the integers have bounds, it is run beforehand for all their values,
under guards, and the program looks the result up.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.evaluation import Evaluation, NotConstant
from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.context import Context, Structure
from adcompiler._compiler.infer.language import constants, gathered
from adcompiler._compiler.infer.language.known import Form, Unknown, Writer
from adcompiler._compiler.infer.lessons import local_spot
from adcompiler._compiler.infer.values import Abstract, Mixed, Num, Slice, Static, Text, Tup
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import I64, ONE, TRUE, ZERO, Value, const
from adcompiler._compiler.ir.templates import Name, Slot, Template, call, evaluate, infix, syntax
from adcompiler._errors import Untypable

_MOST_ENTRIES = 2**16


def bound(cx: Context, value: Value, sign: int) -> Value:
    """The least or the greatest that it can be, in terms of the inputs. Raises Unknown."""
    b, total = cx.b, ZERO
    for symbol, weight in linear.terms(value).items():
        term = symbol or ONE
        if symbol is not None and symbol not in cx.inputs.symbols:
            if (limit := symbol.high if sign * weight > 0 else symbol.low) is None:
                raise Unknown
            term = bound(cx, limit, sign if weight > 0 else -sign)
        total = b.add(total, b.multiply(const(weight), term))
    return total


class _TableWriter(Writer):
    """Writes a list with the operation's result for each value of its computed integers."""

    def __init__(self, cx: Context) -> None:
        super().__init__(cx, unrolls=False)
        self.variables: dict[Value, Name] = {}
        self.counts: list[Value] = []
        self.position = ZERO  # in the list, of the result that is wanted

    def number(self, x: Num) -> Template:
        cx, value = self.cx, x.value
        is_int = value.dtype == I64 and x.python is TRUE and not x.loose
        if not is_int or value.const is not None or cx.inputs.expression_for(value):
            return super().number(x)
        terms = []
        for symbol, weight in linear.terms(value).items():
            if symbol is None or symbol in cx.inputs.symbols:
                term = super().number(Num(symbol or ONE, TRUE))
            else:
                term = self.variables.setdefault(symbol, Name(f"k{len(self.variables)}"))
            terms.append(infix("*", weight, term))
        return infix("+", *terms)

    def table(self, form: Form, operands: Sequence[Abstract]) -> str:
        def listed(*parts: Template) -> Template:
            b, rows = self.cx.b, form(*parts)
            for symbol, name in self.variables.items():
                low, high = (bound(self.cx, symbol, sign) for sign in (-1, 1))
                self.counts.append(count := b.add(b.subtract(high, low), ONE))
                self.position = b.add(b.multiply(self.position, count), b.subtract(symbol, low))
                ends = (self.number(Num(end, TRUE)) for end in (low, b.add(high, ONE)))
                rows = syntax("{} for {} in {}", rows, name, call("range", *ends))
            return syntax("[{}]", rows)

        return self.source(listed, operands)

    def is_small(self) -> bool:
        inputs = self.cx.inputs
        sizes = [inputs.present_value(linear.terms(count)) or 0 for count in self.counts]
        if not sizes or min(sizes) < 1 or math.prod(sizes) > _MOST_ENTRIES:
            return False
        slack = (_MOST_ENTRIES / math.prod(sizes)) ** (1 / len(sizes))
        pairs = zip(self.counts, sizes, strict=True)
        return all(inputs.assume_within(count, 1, int(size * slack)) for count, size in pairs)


def looked_up(cx: Context, form: Form, operands: Sequence[Abstract]) -> Abstract | None:
    """None if the operation cannot be tabulated, or if it has not been seen to run."""
    taken = cx.decisions.lessons.taken
    if Structure.GATHERED not in cx.decisions.structures or cx.inputs.links is None:
        return None
    if not cx.open_loops or any(local_spot(side) not in taken for side in cx.sides):
        return None
    writer = _TableWriter(cx)
    try:
        source = call("evaluated", writer.table(form, operands), *writer.operands)
        if not writer.is_small():
            return None
        record: Evaluation = evaluate(source, cx.guards.scope)
    except (Unknown, Untypable, NotConstant):
        return None
    if record.error is not None or not all(map(_is_plain, record.result)):
        return None
    if (path := constants.guarded(cx, source, record)) is None:
        return None
    cx.guards.fact(path.var.attribute("raised"))
    results = cx.guards.step(path, PARENT.attribute("result"), path.label)
    are_strings = all(type(x) is str for x in record.result)
    if not are_strings or len(set(record.result)) <= gathered.MOST_GROUPS:
        found = gathered.item_of(cx, results, writer.position)
        return None if isinstance(found, Mixed) else found
    # Too many to choose among, so what is done with the string is tabulated in its turn.
    if record.is_closed and all(map(_is_immutable, map(cx.loaded, operands))):
        return Text(tuple(map(cx.loaded, operands)), form(*map(Slot, range(len(operands)))))
    return None


def _is_plain(x: Any) -> bool:
    if type(x) is tuple:
        return all(map(_is_plain, x))
    return x is None or type(x) in (bool, int, float, complex, str) or isinstance(x, np.number)


def _is_immutable(x: Abstract) -> bool:
    if isinstance(x, Tup | Slice | Text):
        return all(map(_is_immutable, x.items))
    return isinstance(x, Num) or (isinstance(x, Static) and not isinstance(x.obj, set))
