"""A function's tree in gast's form, which is the same on every Python, and facts about it."""

import functools
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any

import gast

from adcompiler._source import cache_patterns
from adcompiler._source.source import function_ast

_FUNCTIONS = gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.ClassDef
_COMPREHENSIONS = gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp
_EXITS = gast.Return, gast.Raise, gast.Break, gast.Continue
_trees: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
last_key_tests: "weakref.WeakSet[Any]" = weakref.WeakSet()  # of the caches in those trees
# Each function that keeps a cache, and whether that is of a last key and not just a table.
caching_functions: "weakref.WeakKeyDictionary[Any, bool]" = weakref.WeakKeyDictionary()
# Targets such as `event.terminal`, of a function so new that no other name can hold it.
labels: "weakref.WeakSet[Any]" = weakref.WeakSet()


def tree_of(function: Any | CodeType) -> Any:
    return converted(function_ast(function))


def _labels_in(statements: list[Any]) -> Iterator[Any]:
    fresh: set[str] = set()
    for statement in statements:
        match statement:
            case (
                gast.FunctionDef(name=name, args=spec, decorator_list=[])
                | gast.Assign(targets=[gast.Name(id=name)], value=gast.Lambda(args=spec))
            ):
                is_inert = all(_is_inert(x, fresh) for x in (*spec.defaults, *spec.kw_defaults))
                fresh = {*fresh, name} if is_inert else {name}
            case gast.Assign(targets=targets, value=value) if _is_inert(value, fresh):
                parts = [part for target in targets for part in getattr(target, "elts", [target])]
                if all(_is_label(part, fresh) for part in parts):
                    yield from parts
                else:
                    fresh = set()
            case _:
                fresh = set()


def _is_inert(node: Any, names: set[str]) -> bool:
    """Whether an expression calls nothing and reads none of these names."""
    match node:
        case gast.Name():
            return node.id not in names
        case gast.UnaryOp(operand=gast.Constant()) | gast.Constant() | None:
            return True
    return isinstance(node, gast.Tuple) and all(_is_inert(part, names) for part in node.elts)


def _is_label(target: Any, names: set[str]) -> bool:
    is_public = isinstance(target, gast.Attribute) and not target.attr.startswith("_")
    return is_public and isinstance(target.value, gast.Name) and target.value.id in names


def converted(node: Any) -> Any:
    if node not in _trees:
        tree = _trees[node] = gast.ast_to_gast(node)
        for part in gast.walk(tree):
            for block in getattr(part, "body", None), getattr(part, "orelse", None):
                labels.update(_labels_in(block) if isinstance(block, list) else ())
            if isinstance(part, gast.FunctionDef):
                last_key_tests.update(tests := cache_patterns.last_key_tests(part))
                if tests or cache_patterns.table_lookups(part):
                    caching_functions[part] = bool(tests)
    return _trees[node]


def body_of(function: Any) -> list[Any]:
    return function.body if isinstance(function.body, list) else [function.body]


def own_nodes(nodes: list[Any]) -> Iterator[Any]:
    """The nodes that run in one scope."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, _COMPREHENSIONS):
            pending += [n.target for n in gast.walk(node) if isinstance(n, gast.NamedExpr)]
        elif not isinstance(node, _FUNCTIONS):
            pending += gast.iter_child_nodes(node)


def assigned_names(nodes: list[Any]) -> set[str]:
    names = set()
    for node in own_nodes(nodes):
        if isinstance(node, gast.Name) and not isinstance(node.ctx, gast.Load):
            names.add(node.id)
        elif isinstance(node, gast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(getattr(node, "name", None), str):
            names.add(node.name)
    return names


@functools.lru_cache(4096)
def scope_of(function: Any) -> tuple[frozenset[str], frozenset[str], bool]:
    """The local names, the names declared global, and whether it is a generator."""
    nodes, spec = list(own_nodes(body_of(function))), function.args
    params = [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, spec.vararg, spec.kwarg]
    names = assigned_names(body_of(function)) | {param.id for param in params if param}
    outer, global_names = (
        frozenset(name for node in nodes if isinstance(node, kind) for name in node.names)
        for kind in (gast.Nonlocal, gast.Global)
    )
    yields = any(isinstance(node, gast.Yield | gast.YieldFrom) for node in nodes)
    return frozenset(names - outer - global_names), global_names, yields


def yields(statement: Any) -> bool:
    return any(isinstance(node, gast.Yield | gast.YieldFrom) for node in own_nodes([statement]))


def always_exits(statements: list[Any]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, gast.If):
        return always_exits(last.body) and always_exits(last.orelse)
    return isinstance(last, _EXITS)
