"""Turns the description of an escape into the functions that run it."""

import ast
from types import CellType, CodeType, FunctionType
from typing import Any

from adcompiler._compiler.infer.boundary.interface import Escape
from adcompiler._compiler.infer.boundary.observed import Number, Plain
from adcompiler._compiler.ir.templates import NP, Call, Display, Name, Slot, Template, evaluate
from adcompiler._jit.executables import Scope
from adcompiler._source import fragments, source
from adcompiler._source.fragments import MISSING
from adcompiler._tape.calls.dispatch import transformed
from adcompiler._tape.calls.logged import contents

_SLOTS = "_o_"
_CONVERSIONS = Name("float"), NP.attribute("float64"), NP.attribute("float32")


class Site:
    """What all the calls of one variant share."""

    def __init__(self, escape: Escape, scope: Scope) -> None:
        self.escape, self.has_warned = escape, False
        self.fragment = fragments.fragment_of(evaluate(escape.function, scope), escape.cut)
        self.build = _builder(escape.inputs)
        self.direct = _direct_positions(escape)
        only = escape.result[0] if escape.result and len(escape.result) == 1 else None
        # The usual result, which needs no closer look.
        self.usual = only.kind if isinstance(only, Number) else None
        self.gives_nothing = only is Plain.NONE


class BoundSite:
    """The same in one call, whose globals and objects it has."""

    def __init__(self, site: Site, scope: Scope) -> None:
        self.site, self.escape, self.fragment = site, site.escape, site.fragment
        self.build = FunctionType(site.build, scope)
        self.namespace = evaluate(self.escape.function, scope).__globals__
        cut, self.count = self.escape.cut, 0
        self.has_variables = bool(cut.reads or cut.leaves)
        cells = {name: CellType() for name in (*cut.reads, *cut.leaves)}
        self.function = self.fragment.bound(self.namespace, cells)
        self.rewritten: Any = None

    def call(self, inputs: tuple[Any, ...], is_recorded: bool, is_replayed: bool) -> Any:
        """A statement gives how it ended, what it returned, and the variables that it leaves."""
        cut = self.escape.cut
        if not self.has_variables:
            if is_replayed:
                result = transformed(self.function)(*inputs)
            elif is_recorded:
                self.rewritten = self.rewritten or transformed(self.function)
                result = self.rewritten(*inputs)
            else:
                result = self.function(*inputs)
            return _ended(*result) if self.fragment.is_statement else result
        count = len(inputs) - len(cut.reads)
        before = dict.fromkeys(cut.leaves, MISSING) | dict(
            zip(cut.reads, inputs[count:], strict=True)
        )
        cells = {name: CellType() if x is MISSING else CellType(x) for name, x in before.items()}
        function = self.fragment.bound(self.namespace, cells)
        result = (transformed(function) if is_recorded else function)(*inputs[:count])
        if not self.fragment.is_statement:
            return result
        left = [contents(cells[name]) for name in cut.leaves]
        pairs = zip(cut.leaves, left, strict=True)
        return (*_ended(*result), *(MISSING if x is before[name] else x for name, x in pairs))


def _ended(way: int, returned: Any) -> tuple[int, Any]:
    return way, returned if way == fragments.Exit.RETURN else MISSING


def _builder(inputs: Template) -> CodeType:
    """It has source, so that the tape can see where the operands go."""
    tree = ast.parse(f"def build(*{_SLOTS}): return {inputs.over(_SLOTS)}")
    code = next(x for x in compile(tree, "<adcompiler>", "exec").co_consts if type(x) is CodeType)
    source.define(code, tree.body[0], None)
    return code


def _direct_positions(escape: Escape) -> list[int] | None:
    """For each varied operand, the one input that it is, if it is no more than converted."""
    assert isinstance(escape.inputs, Display)
    slots = [x.position for x in escape.inputs.walk() if isinstance(x, Slot)]
    places = {}
    for position, template in enumerate(escape.inputs.items):
        match template:
            case Slot(slot):
                places[slot] = position
            case Call(function, (Slot(slot),)) if function in _CONVERSIONS:
                places[slot] = position
    if all(slot in places and slots.count(slot) == 1 for slot in escape.varied):
        return [places[slot] for slot in escape.varied]
    return None
