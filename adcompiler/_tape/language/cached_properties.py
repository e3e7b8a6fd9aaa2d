"""`functools.cached_property` on an object in a differentiated argument.

A value that the object had cached before the call would pass for a parameter of its own, and hide
those that it was computed from. So its first use computes it again, if it could be active.
"""

import ast
import functools
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact, leaves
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
                if _agree(computed, cached):
                    own[name] = computed
                else:  # The plain call uses the outdated value, and so does this one.
                    caches.doubt_cache()
    return own[name]


def _agree(first: Any, second: Any) -> bool:
    """Whether two structures hold the same floats, up to rounding."""
    ours, theirs = ([x for _, x in leaves(both) if is_inexact(x)] for both in (first, second))
    if list(map(np.shape, ours)) != list(map(np.shape, theirs)):
        return False
    for a, b in zip(ours, theirs, strict=True):
        tolerance = np.finfo(np.result_type(a)).eps ** 0.75
        scale = np.max(np.abs(a), initial=0, where=np.isfinite(a))
        if not np.allclose(a, b, tolerance, tolerance * scale, equal_nan=True):
            return False
    return True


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
