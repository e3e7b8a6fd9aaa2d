"""Reduces guards to a plan for the native entry point, if the gradient is of numbers and arrays.

What does not depend on the arguments need not be looked at again while each link to it still
holds the very same object. The same goes for an argument that guards look into, which then has to
be the same object. Any other call takes the guards in Python.
"""

import abc
import collections
import gc
import keyword
import sys
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from adcompiler._compiler.backends.llvm import entry_point
from adcompiler._compiler.infer.boundary.evaluation import Evaluation
from adcompiler._compiler.infer.boundary.guards import (
    ARGS,
    ARGUMENT_COUNT,
    FUNCTION,
    KEYWORDS,
    Guard,
    Test,
    is_length,
)
from adcompiler._compiler.infer.boundary.links import MISSING, Links, can_change
from adcompiler._compiler.ir.templates import (
    NP,
    Attribute,
    Call,
    Display,
    Infix,
    Item,
    Literal,
    Name,
    Slot,
    Template,
    Variable,
    evaluate,
    syntax,
)
from adcompiler._jit.callbacks import NAMESPACE
from adcompiler._jit.executables import Scope
from adcompiler._jit.variants import Variant
from adcompiler._library import registry
from adcompiler._tape.recording import recorders

_NEVER_CHANGE = "__globals__", "__closure__", "__builtins__", "__func__", "__self__"
_MOST_KEPT_BYTES = 1 << 20  # of an argument that the plan keeps alive
_SHARED = type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType


class _NeedsPython(Exception):
    """A plan cannot express one of the guards or results."""


def native_fast_path(
    variant: Variant,
    scope: Scope,
    entry: Callable[..., Any],
    context: tuple[Any, Any],
    fallback: Callable[..., Any],
    answer: Template,
) -> Callable[..., Any] | None:
    interface = variant.interface
    assert interface is not None
    if interface.patched or scope["kwargs"] or len(interface.passed) > entry_point.MOST_INPUTS:
        return None
    # The call may have changed what its guards found.
    if (scope := variant.bind(scope["f"], scope["args"], {})) is None:  # type: ignore[assignment]
        return None
    reduced = _Reduction(NAMESPACE | scope)
    try:
        for guard in variant.guards:
            reduced.add(guard)
        value, gradients, is_many = _laid_out(answer)
        inputs = [reduced.input(interface.inputs[k]) for k in interface.passed]
        finish = reduced.finisher(interface.after)
    except _NeedsPython:
        return None
    links = reduced.links
    links.item(registry.generation, "rules")
    plan = entry_point.Plan(
        fallback,
        entry,
        context,
        recorders,
        types=list(map(type, scope["args"])),
        pinned=list(reduced.pinned.items()),
        probes=list(links.probes.values()),
        items=[row[:2] if row[2] is MISSING else row for row in links.items.values()],
        elements=list(links.elements.values()),
        attributes=list(links.attributes.values()),
        inputs=inputs,
        value=value,
        gradients=gradients,
        is_many=is_many,
        finish=finish,
    )
    return entry_point.routine_for(plan)


def _laid_out(answer: Template) -> tuple[entry_point.Leaf | None, list[entry_point.Leaf], bool]:
    """A plan gives a leaf or a tuple of leaves, alone or in a pair after another leaf."""
    match answer:
        case Display("()", (first, Display("()", items))):
            return _leaf(first), list(map(_leaf, items)), True
        case Display("()", items):
            return None, list(map(_leaf, items)), True
    return None, [_leaf(answer)], False


def _leaf(template: Template) -> entry_point.Leaf:
    match template:
        case Slot(position) | Call(Name("float"), (Slot(position),)):
            return position, None
        case Call(Attribute(owner, scalar_type), (Slot(position),)) if owner == NP:
            return position, getattr(np, scalar_type)
    raise _NeedsPython


def _variables(template: Template) -> set[str]:
    return {x.name for x in template.walk() if isinstance(x, Variable)}


def _may_be_pinned(argument: Any) -> bool:
    """Whether it is likely to be passed again, as an option or a model is, and is small."""
    if isinstance(argument, float | np.ndarray | np.floating):
        return False
    pending, seen, size = [argument], set(), 0
    while pending and size <= _MOST_KEPT_BYTES:
        if id(x := pending.pop()) not in seen and not isinstance(x, _SHARED):
            seen.add(id(x))
            size += sys.getsizeof(x)
            pending += [x.base] if isinstance(x, np.ndarray) else gc.get_referents(x)
    return size <= _MOST_KEPT_BYTES


class _Reduction:
    """Turns guards into the links that must still hold the same objects."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.links = scope, Links()
        self.arguments: dict[str, int] = {}
        self.pinned: dict[int, Any] = {}  # arguments that must be the same objects as now
        self.varying: set[str] = set()  # reached through any other argument

    def input(self, name: str) -> int | tuple[Any]:
        if name in self.varying and name not in self.arguments:
            raise _NeedsPython
        return self.arguments[name] if name in self.arguments else (self.scope[name],)

    def finisher(self, statements: list[Template]) -> Callable[..., Any] | None:
        if not statements:
            return None
        names = {name for statement in statements for name in _variables(statement)}
        self.expect_fixed(names)
        scope: Scope = NAMESPACE | {name: self.scope[name] for name in names}
        lines = [self.as_assignment(statement).over("_r_") for statement in statements]
        exec("\n    ".join(["def finish(_r_):", *lines]), scope)
        return scope["finish"]  # type: ignore[no-any-return]

    def as_assignment(self, statement: Template) -> Template:
        """`object.__setattr__` takes ten times as long as the assignment that would call it."""
        match statement:
            case Call(
                Attribute(Name("object"), "__setattr__"), (Variable(name), Literal(key), new)
            ):
                cls = type(self.scope[name])
                is_name = key.isidentifier() and key.isascii() and not keyword.iskeyword(key)
                if is_name and cls.__setattr__ is object.__setattr__:
                    self.links.member(cls, "__setattr__")
                    return syntax("{} = {}", Variable(name).attribute(key), new)
        return statement

    def expect_fixed(self, names: set[str]) -> None:
        for name in names & self.varying:
            if name not in self.arguments:
                raise _NeedsPython
            if self.arguments[name] not in self.pinned and not _may_be_pinned(self.scope[name]):
                raise _NeedsPython
            self.pinned[self.arguments[name]] = self.scope[name]

    def add(self, guard: Guard) -> None:
        test, subject, expected = guard
        if test is Test.LAYOUT or subject in (FUNCTION, ARGUMENT_COUNT, KEYWORDS):
            return  # the compiled code and the entry point see to these
        match test, subject:
            case Test.BIND, Item(owner, Literal(position)) if owner == ARGS:
                self.arguments[expected.name] = position
                self.varying.add(expected.name)
            case Test.BIND, _ if is_length(subject):
                self.varying.add(expected.name)
            case _, Call(Name("type"), (Variable(name),)) if name in self.arguments:
                pass  # the plan holds the types of the arguments
            case _:
                self.expect_fixed(_variables(subject))
                if test is not Test.RULE:  # which holds while the objects and the rules do
                    self.link(subject, is_fact=test is not Test.BIND)

    def link(self, source: Template, is_fact: bool) -> None:
        """Keeps the value of an expression as it is, given that its variables stay so."""
        links, value = self.links, partial(evaluate, scope=self.scope)
        match source:
            case Variable() | Infix("is" | "<" | "<=" | "-") | Call(Name("distinct")):
                pass
            case Call(Attribute(_, "may_read")):
                pass
            case Item(Attribute(_, "__defaults__" | "__closure__") as whole_tuple):
                self.link(whole_tuple, is_fact)
            case Attribute(Variable(name), key):
                self.attribute(self.scope[name], key)
            case Item(Variable(name), key):
                self.item(self.scope[name], value(key))
            case Infix("in", (key, Variable(name))) if isinstance(self.scope[name], dict):
                if value(source):
                    links.probe(self.scope[name].__contains__, value(key))
                else:
                    links.item(self.scope[name], value(key))
            case Call(Name("type"), (Variable(name),)):
                if can_change(type(self.scope[name])):
                    links.probe(type, self.scope[name])
            case Call(Name("member"), (cls, Literal(name), *_)):
                links.member(value(cls), name)
            case Call(Name("fields"), (Variable(name),)):
                if value(source) is not getattr(self.scope[name], "__dict__", None):
                    raise _NeedsPython
                links.attribute(self.scope[name], "__dict__")
            case Call(Name("evaluated" | "imported")):
                links.include(value(source).links)
            case Call(Name("issubclass")):
                links.probe(abc.get_cache_token)
            case Call(Name("dict"), (Variable(name),)):
                links.probe(tuple, (table := self.scope[name]).keys())
                for key in table:
                    links.item(table, key)
            case Call(function, args, keywords) if is_fact or _variables(function):
                given = list(map(value, args))
                named = dict(zip(keywords, given[len(given) - len(keywords) :], strict=True))
                call = partial(value(function), *given[: len(given) - len(keywords)], **named)
                if is_fact:
                    links.probe(call)
                else:  # it keeps its results, as a memoised function does
                    links.element(_Result(call), 0)
            case _:
                raise _NeedsPython

    def attribute(self, owner: Any, name: str) -> None:
        if type(owner) is types.ModuleType and name in vars(owner):
            self.links.item(vars(owner), name)
        elif name not in _NEVER_CHANGE and not isinstance(owner, Evaluation | np.dtype):
            if getattr(owner, name) is not getattr(owner, name):
                raise _NeedsPython
            self.links.attribute(owner, name)

    def item(self, owner: Any, key: Any) -> None:
        if type(owner) in (dict, collections.OrderedDict, collections.defaultdict):
            self.links.item(owner, sys.intern(key) if type(key) is str else key)
        elif type(owner) is list:
            self.links.element(owner, key)
        elif not isinstance(owner, tuple):
            raise _NeedsPython


class _Result:
    """Its item is what a call gives."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call

    def __getitem__(self, _: int) -> Any:
        return self.call()
