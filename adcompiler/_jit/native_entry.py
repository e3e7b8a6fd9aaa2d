"""Reduces a guard to a plan for the native front, where the arguments are plain numbers and arrays.

What does not depend on the arguments need not be looked at again while each link to it still
holds the very same object.
"""

import re
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._compiler.backends.llvm import entry_point
from adcompiler._compiler.infer.boundary.guards import LAYOUT, RULE, STEP
from adcompiler._compiler.modes import Form
from adcompiler._jit.executables import Scope
from adcompiler._jit.variants import VARIABLE, Variant
from adcompiler._library import registry
from adcompiler._tape.recording import recorders

_STEP = re.compile(r"(_v[0-9]+_)(?:\.(\w+)|\['(\w+)'\])?(\[-?[0-9]+\])?")
_LEAF = re.compile(r"(?:(float|np\.\w+)\()?\{([0-9]+)\}\)?")
_NEVER_CHANGE = {"__globals__", "__closure__", "__func__", "__self__"}
_ABOUT_ONE_OBJECT = re.compile(
    r"_v[0-9]+_|type\(_v[0-9]+_\)|_v[0-9]+_ is _v[0-9]+_|0 < _v[0-9]+_ < [0-9]+"
)


class _Unpinnable(Exception):
    pass


def pinned(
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
        for line in variant.lines:
            links.add(*line)
        first = interface.results
        gradients = [_leaf(interface.mirrors[k], first) for k in order]
        value = _leaf(interface.result, 0) if with_value else None
        inputs = [links.input(interface.inputs[k]) for k in interface.passed]
    except _Unpinnable:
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
    return entry_point.front(plan)


def _leaf(template: str, offset: int) -> entry_point.Leaf:
    match = _LEAF.fullmatch(template)
    if match is None:
        raise _Unpinnable
    return offset + int(match[2]), None if match[1] in (None, "float") else getattr(
        np, match[1][3:]
    )


class _Links:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.arguments: dict[str, int] = {}
        self.varying: set[str] = set()  # reached through an argument
        self.items: list[tuple[dict[str, Any], str, Any]] = []
        self.attributes: list[tuple[Any, str, Any]] = []

    def input(self, name: str) -> int | tuple[Any]:
        if name in self.varying and name not in self.arguments:
            raise _Unpinnable
        return self.arguments[name] if name in self.arguments else (self.scope[name],)

    def add(self, kind: str, expression: str, expected: Any) -> None:
        names = VARIABLE.findall(expression)
        if kind == STEP and (match := re.fullmatch(r"args\[([0-9]+)\]", expression)):
            self.arguments[expected] = int(match[1])
            self.varying.add(expected)
        elif kind == LAYOUT or expression in ("f", "len(args)", "tuple(kwargs)"):
            pass  # the entry and the front see to these
        elif kind == STEP and (expression.startswith("type(") or ".shape[" in expression):
            self.varying.add(expected)
        elif not self.varying.isdisjoint(names):
            if kind == STEP or not (expression.startswith("type(") and names[0] in self.arguments):
                raise _Unpinnable
        elif kind == STEP or expression.endswith(".__code__"):
            self.link(expression)
        elif match := re.fullmatch(r"'(\w+)' in (_v[0-9]+_)", expression):
            self.items.append((self.scope[match[2]], sys.intern(match[1]), entry_point.ABSENT))
        elif kind != RULE and not _ABOUT_ONE_OBJECT.fullmatch(expression):
            raise _Unpinnable

    def link(self, expression: str) -> None:
        if (match := _STEP.fullmatch(expression)) is None:
            raise _Unpinnable
        owner, attribute, key = self.scope[match[1]], match[2], match[3]
        if attribute in _NEVER_CHANGE or (type(owner) is tuple and not attribute):
            return
        if match[4] and attribute != "__defaults__":
            raise _Unpinnable
        if type(owner) is types.ModuleType and attribute in vars(owner):
            owner, key = vars(owner), attribute
        if type(owner) is dict and key:
            self.items.append((owner, sys.intern(key), owner[key]))
        elif attribute and type(owner) in (types.FunctionType, types.CellType):
            self.attributes.append((owner, sys.intern(attribute), getattr(owner, attribute)))
        else:
            raise _Unpinnable
