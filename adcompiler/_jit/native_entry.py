"""Reduces guards to a plan for the native entry point, if the arguments are numbers and arrays.

What does not depend on the arguments need not be looked at again while each link to it still
holds the very same object.
"""

import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._compiler.backends.llvm import entry_point
from adcompiler._compiler.infer.boundary.guards import (
    ARGS,
    ARGUMENT_COUNT,
    FUNCTION,
    KEYWORDS,
    Guard,
    Test,
    is_length,
)
from adcompiler._compiler.ir.templates import (
    NP,
    Attribute,
    Call,
    Infix,
    Item,
    Literal,
    Name,
    Slot,
    Template,
    Variable,
)
from adcompiler._compiler.modes import Form
from adcompiler._jit.executables import Scope
from adcompiler._jit.variants import Variant
from adcompiler._library import registry
from adcompiler._tape.recording import recorders

_NEVER_CHANGE = "__globals__", "__closure__", "__func__", "__self__"


class _NeedsPython(Exception):
    """A plan cannot express one of the guards or results."""


def native_fast_path(
    variant: Variant,
    scope: Scope,
    entry: Callable[..., Any],
    context: tuple[Any, Any],
    fallback: Callable[..., Any],
    form: Form,
) -> Callable[..., Any] | None:
    interface, (order, is_many, with_value, has_aux) = variant.interface, form
    assert interface is not None
    if (
        has_aux
        or interface.after
        or scope["kwargs"]
        or len(interface.passed) > entry_point.MOST_INPUTS
    ):
        return None
    links = _Links(scope)
    try:
        for guard in variant.guards:
            links.add(guard)
        first = interface.results
        gradients = [_leaf(interface.mirrors[k], first) for k in order]
        value = _leaf(interface.result, 0) if with_value else None
        inputs = [links.input(interface.inputs[k]) for k in interface.passed]
    except _NeedsPython:
        return None
    kinds = list(map(type, scope["args"]))
    items = [*links.items, (registry.generation, "rules", registry.generation["rules"])]
    plan = entry_point.Plan(
        fallback,
        entry,
        context,
        recorders,
        kinds,
        items,
        links.attributes,
        inputs,
        value,
        gradients,
        is_many,
    )
    return entry_point.routine_for(plan)


def _leaf(template: Template, offset: int) -> entry_point.Leaf:
    match template:
        case Slot(position) | Call(Name("float"), (Slot(position),)):
            return offset + position, None
        case Call(Attribute(owner, scalar_type), (Slot(position),)) if owner == NP:
            return offset + position, getattr(np, scalar_type)
    raise _NeedsPython


class _Links:
    """The dictionary items and the attributes that must still hold the same objects."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.arguments: dict[str, int] = {}
        self.varying: set[str] = set()  # reached through an argument
        self.items: list[tuple[dict[str, Any], str, Any]] = []
        self.attributes: list[tuple[Any, str, Any]] = []

    def input(self, name: str) -> int | tuple[Any]:
        if name in self.varying and name not in self.arguments:
            raise _NeedsPython
        return self.arguments[name] if name in self.arguments else (self.scope[name],)

    def add(self, guard: Guard) -> None:
        test, subject, expected = guard
        if test is Test.LAYOUT or subject in (FUNCTION, ARGUMENT_COUNT, KEYWORDS):
            return  # the compiled code and the entry point see to these
        names = {x.name for x in subject.walk() if isinstance(x, Variable)}
        match test, subject:
            case Test.BIND, Item(owner, Literal(position)) if owner == ARGS:
                self.arguments[expected.name] = position
                self.varying.add(expected.name)
            case Test.BIND, Call(Name("type")):
                self.varying.add(expected.name)
            case Test.BIND, _ if is_length(subject):
                self.varying.add(expected.name)
            case _, Call(Name("type"), (Variable(name),)) if name in self.arguments:
                pass  # the plan holds the types of the arguments
            case _ if names & self.varying:
                raise _NeedsPython
            case (Test.BIND, _) | (_, Attribute(_, "__code__")):
                self.link(subject)
            case _, Infix("in", (Literal(key), Variable(name))) if not expected:
                self.items.append((self.scope[name], sys.intern(key), entry_point.ABSENT))
            case (Test.RULE, _) | (_, Variable() | Call(Name("type")) | Infix("is" | "<")):
                pass  # it holds as long as the objects and the rules are the same
            case _:
                raise _NeedsPython

    def link(self, source: Template) -> None:
        match source:
            case Item(Attribute(_, "__defaults__" | "__closure__") as whole_tuple):
                return self.link(whole_tuple)
            case Attribute(Variable(name), key) | Item(Variable(name), Literal(key)):
                owner, is_attribute = self.scope[name], isinstance(source, Attribute)
            case _:
                raise _NeedsPython
        if key in _NEVER_CHANGE if is_attribute else type(owner) is tuple:
            return None
        if type(owner) is types.ModuleType and key in vars(owner):
            owner, is_attribute = vars(owner), False
        if type(owner) is dict and type(key) is str and not is_attribute:
            return self.items.append((owner, sys.intern(key), owner[key]))
        if type(owner) in (types.FunctionType, types.CellType):
            return self.attributes.append((owner, sys.intern(key), getattr(owner, key)))
        raise _NeedsPython
