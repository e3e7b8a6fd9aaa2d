"""Iteration, unpacking and `with`, as rewritten code calls them."""

import functools
import gc
import itertools
from collections.abc import Iterator
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._source.origin import is_trusted
from adcompiler._tape.calls import opaque
from adcompiler._tape.calls.dispatch import CONTAINERS, call, handles, python_method, special_method
from adcompiler._tape.calls.reach import ATOMS, reachable, reaches_active
from adcompiler._tape.calls.watching import watch_members
from adcompiler._tape.language.access import get_item
from adcompiler._tape.recording import is_active
from adcompiler._tape.refusals import refuse

_PLAIN = CONTAINERS | ATOMS
_CALLERS = {map, filter, itertools.starmap, itertools.accumulate}
_LAZY = _CALLERS | {GeneratorType, zip, enumerate, itertools.islice, itertools.chain}
_MISSING = object()


def iterate(values: Any) -> Any:
    """An iterable with the same members, which keep their gradients."""
    kind = type(values)
    if kind in _PLAIN:
        if kind is not range:
            watch_members(values)
        return values
    if kind in _LAZY:
        return _through_next(values) if _runs_unrecorded(values) else values
    if method := python_method(kind, "__iter__"):
        iterator = call(method, values)
        return _through_next(iterator) if _needs_recorded_next(iterator) else iterator
    if isinstance(values, np.ndarray):
        if values.ndim != 1 or values.dtype.kind not in "fc":
            return values
        return map(functools.partial(get_item, values), range(len(values)))
    if kind is np.flatiter:
        return _through_next(values)
    if not hasattr(kind, "__iter__") and python_method(kind, "__getitem__"):
        return _indexed(values)
    if kind in (memoryview, np.nditer, np.void, np.broadcast) and reaches_active(values):
        raise refuse(f"cannot differentiate a loop over a {kind.__name__}", "Loop over the array.")
    return values


def _runs_unrecorded(iterator: Any) -> bool:
    """Whether it was made before the call, and so runs the user's code without the rewriting."""
    kind = type(iterator)
    if kind is GeneratorType:
        code = iterator.gi_code
        return RUNTIME_NAME not in code.co_freevars and not is_trusted(code.co_filename)
    if kind not in _LAZY:
        return False
    for held in gc.get_referents(iterator):
        if type(held) is FunctionType and kind in _CALLERS:
            if not is_trusted(held.__code__.co_filename):
                return True
        elif any(map(_runs_unrecorded, held)) if type(held) is tuple else _runs_unrecorded(held):
            return True
    return False


def _resume(method: Any, iterator: Any, /, *args: Any) -> Any:
    if not _runs_unrecorded(iterator):
        return method(iterator, *args)
    exposed = list(reachable([iterator, *args]))
    if any(map(is_active, exposed)):
        raise refuse(
            "cannot differentiate through an iterator that was made before the call",
            "Make it inside the function that is differentiated.",
        )
    return opaque.run_unrecorded(method, (iterator, *args), {}, exposed)


for _method in (GeneratorType.send, GeneratorType.throw, GeneratorType.__next__):
    handles(_method)(functools.partial(_resume, _method))


def _needs_recorded_next(iterator: Any) -> bool:
    kind = type(iterator)
    return (
        kind is np.flatiter or bool(python_method(kind, "__next__")) or _runs_unrecorded(iterator)
    )


def _through_next(iterator: Any) -> Iterator[Any]:
    end = object()
    while (member := _next(iterator, end)) is not end:
        yield member


def _indexed(sequence: Any) -> Iterator[Any]:
    for position in itertools.count():
        try:
            member = get_item(sequence, position)
        except IndexError:
            return
        yield member


@handles(iter, np.ndarray.__iter__)
def _iter(source: Any, *sentinel: Any) -> Any:
    if sentinel:
        return iter(functools.partial(call, source), *sentinel)
    if method := python_method(type(source), "__iter__"):
        return call(method, source)
    return source if type(source) is np.flatiter or type(source) in _LAZY else iter(iterate(source))


@handles(next)
def _next(iterator: Any, default: Any = _MISSING, /) -> Any:
    try:
        if method := python_method(type(iterator), "__next__"):
            return call(method, iterator)
        member = _resume(next, iterator)
    except StopIteration:
        if default is _MISSING:
            raise
        return default
    return get_item(iterator, iterator.index - 1) if type(iterator) is np.flatiter else member


@handles(reversed)
def _reversed(sequence: Any) -> Any:
    if method := python_method(type(sequence), "__reversed__"):
        return call(method, sequence)
    is_indexed = python_method(type(sequence), "__getitem__")
    if isinstance(sequence, np.ndarray) or (is_indexed and not hasattr(sequence, "__reversed__")):
        return map(functools.partial(get_item, sequence), reversed(range(len(sequence))))
    return reversed(sequence)


def _extreme(choose: Any, /, *args: Any, **options: Any) -> Any:
    watch_members(*args)
    if options.get("key") is not None:
        options["key"] = functools.partial(call, options["key"])
    return choose(iterate(args[0]), **options) if len(args) == 1 else choose(*args, **options)


handles(max)(functools.partial(_extreme, max))
handles(min)(functools.partial(_extreme, min))


def unpack(value: Any, nesting: Any) -> Any:
    """`value`, ready to be assigned to nested targets."""
    if nesting is None or nesting == "*":
        return value
    values = value if type(value) is tuple else iterate(value)
    if not any(type(part) is tuple for part in nesting):
        return values
    # One member too many is enough for Python to raise its own error.
    members = list(values if "*" in nesting else itertools.islice(values, len(nesting) + 1))
    if len(members) >= len(nesting) - ("*" in nesting):
        star = nesting.index("*") if "*" in nesting else len(nesting)
        for position, part in enumerate(nesting):
            if position != star:
                at = position if position < star else position - len(nesting)
                members[at] = unpack(members[at], part)
    return members


def unpack_each(values: Any, nesting: Any) -> Iterator[Any]:
    return (unpack(value, nesting) for value in iterate(values))


def pairs(source: Any) -> Any:
    """What `dict` takes: a mapping, or an iterable of keys with values."""
    if not hasattr(source, "keys"):
        return unpack_each(source, (None, None))
    if isinstance(source, dict):
        return source
    return [(key, get_item(source, key)) for key in iterate(call(source.keys))]


def unpack_for_each(value: Any, nestings: tuple[Any, ...]) -> list[Any]:
    return [unpack(value, nesting) for nesting in nestings]


class _Context:
    def __init__(self, manager: Any, nesting: Any) -> None:
        self.manager, self.nesting = manager, nesting

    def __enter__(self) -> Any:
        enter = special_method(type(self.manager), "__enter__")
        return unpack(call(enter, self.manager), self.nesting)

    def __exit__(self, *exception: Any) -> Any:
        return call(special_method(type(self.manager), "__exit__"), self.manager, *exception)


def context(manager: Any, nesting: Any) -> Any:
    kind = type(manager)
    is_python = python_method(kind, "__enter__") or python_method(kind, "__exit__")
    return _Context(manager, nesting) if is_python and kind is not np.errstate else manager
