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
caching_functions: "weakref.WeakSet[Any]" = weakref.WeakSet()


def tree_of(function: Any | CodeType) -> Any:
    return converted(function_ast(function))


def converted(node: Any) -> Any:
    if node not in _trees:
        tree = _trees[node] = gast.ast_to_gast(node)
        for part in gast.walk(tree):
            if isinstance(part, gast.FunctionDef):
                last_key_tests.update(tests := cache_patterns.last_key_tests(part))
                if tests or cache_patterns.table_lookups(part):
                    caching_functions.add(part)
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


def always_exits(statements: list[Any]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, gast.If):
        return always_exits(last.body) and always_exits(last.orelse)
    return isinstance(last, _EXITS)
