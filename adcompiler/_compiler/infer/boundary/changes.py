"""Finds the objects that a line of running code is about to change, without running any of it."""

import ast
import collections
import functools
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from adcompiler._compiler.infer.boundary import purity, runtime
from adcompiler._errors import ADError
from adcompiler._source.source import function_ast

_TABLES = dict, collections.Counter, collections.OrderedDict, collections.defaultdict
_SCOPES = ast.FunctionDef, ast.Lambda, ast.ClassDef


class Untraceable(Exception):
    """Only running the line would show what it changes."""


def about_to_change(frame: FrameType) -> Iterator[tuple[Any, str | None]]:
    """Each object, with the name if it is an attribute that is set. Raises Untraceable."""
    if frame.f_code.co_name.endswith(("comp>", "<genexpr>")):  # it has no source of its own
        raise Untraceable
    for target, name in _targets(frame.f_code).get(frame.f_lineno, ()):
        yield _found(target, frame), name


@functools.lru_cache(256)
def _targets(code: CodeType) -> dict[int, list[tuple[Any, str | None]]]:
    """By line. An expression is None if the statement may give a name in it another meaning."""
    try:
        function = function_ast(code)
    except ADError:
        raise Untraceable from None
    nodes = list(_own_nodes(function))
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    crowded = collections.Counter(node.lineno for node in nodes if isinstance(node, ast.stmt))
    bound = {
        (node.lineno, node.id)
        for node in nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in updated
    }
    lines = collections.defaultdict(list)
    for node in nodes:
        for target, name in _changed_by(node):
            names = {(x.lineno, x.id) for x in ast.walk(target) if isinstance(x, ast.Name)}
            is_plain = isinstance(target, ast.Name) or crowded[target.lineno] < 2
            lines[target.lineno].append((target if is_plain and not names & bound else None, name))
    return lines


def _own_nodes(node: Any) -> Iterator[Any]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _own_nodes(child)


def _changed_by(node: Any) -> Iterator[tuple[Any, str | None]]:
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
    if isinstance(node, ast.AugAssign):
        yield node.target, None
    elif isinstance(node, ast.Subscript) and is_stored:
        yield node.value, None
    elif isinstance(node, ast.Attribute) and is_stored:
        yield node.value, node.attr
    elif isinstance(node, ast.Attribute) and node.attr in purity.CHANGING_METHODS:
        yield node.value, None


def _found(node: Any, frame: FrameType) -> Any:
    """What an expression gives, where no code has to run for that."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            for scope in (frame.f_locals, frame.f_globals, frame.f_builtins):
                if name in scope:
                    return scope[name]
        case ast.Attribute(value, name):
            owner = _found(value, frame)
            is_data = not hasattr(type(runtime.member(type(owner), name)), "__set__")
            own = vars(owner) if type(owner) is ModuleType else _dictionary(owner)
            if is_data and name in own:
                return own[name]
        case ast.Subscript(value, index):
            owner, key = _found(value, frame), _found(index, frame)
            if type(key) is int and type(owner) in (list, tuple) and 0 <= key < len(owner):
                return owner[key]
            if type(key) in (int, str) and type(owner) in _TABLES:
                is_blank = getattr(owner, "default_factory", int) in (int, float, list, set, dict)
                if key in owner or is_blank:
                    return owner.get(key)
    raise Untraceable


def _dictionary(owner: Any) -> dict[str, Any]:
    is_usual = runtime.member(type(owner), "__getattribute__") is vars(object)["__getattribute__"]
    return vars(owner) if is_usual and type(owner).__dictoffset__ else {}
