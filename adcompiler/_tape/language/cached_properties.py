"""`functools.cached_property` on an object in a differentiated argument.

A value that the object had cached before the call would pass for a parameter of its own, and hide
those that it was computed from. So its first use computes it again, if it could be active.
"""

import ast
import functools
from typing import Any

from adcompiler._errors import SourceError
from adcompiler._source.source import function_ast
from adcompiler._tape import caches
from adcompiler._tape.calls.dispatch import call
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.recording import state


def get_cached(member: functools.cached_property[Any], instance: Any, name: str) -> Any:
    own = vars(instance)
    if name not in own:
        return own.setdefault(name, call(member.func, instance))
    cached = own[name]
    earlier = [tape.cached_before.get(id(instance), {}) for tape in state.tapes]
    if any([name in names and names.pop(name) is cached for names in earlier]):
        if reaches_active(member.func, *_inputs(member.func, instance)):
            if reaches_active(computed := call(member.func, instance)):
                if caches.agree(computed, cached):
                    own[name] = computed
                else:  # The plain call uses the outdated value, and so does this one.
                    caches.doubt_cache()
    return own[name]


def _inputs(method: Any, instance: Any) -> list[Any]:
    """The attributes that a method reads, or the whole instance if it may do more with it."""
    try:
        nodes = list(ast.walk(function_ast(method)))
        (self,) = method.__code__.co_varnames[: method.__code__.co_argcount]
    except (SourceError, AttributeError, ValueError):
        return [instance]
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == self]
    names = [node.attr for node in nodes if isinstance(node, ast.Attribute) and node.value in uses]
    if len(names) < len(uses) or not vars(instance).keys() >= set(names):
        return [instance]
    return [vars(instance)[name] for name in names]
