"""Compiles a rewritten function, and gives it the original's globals, cells and defaults."""

import ast
import weakref
from collections.abc import Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

from adcompiler._source.bytecode import compile_function
from adcompiler._source.calls import ORIGINAL_NAME
from adcompiler._source.fragments import Fragment
from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._source.source import enclosing_class, function_ast
from adcompiler._source.thresholds import is_watched
from adcompiler._tape import replay
from adcompiler._tape.rewriting.logged import Logged
from adcompiler._tape.rewriting.thresholds import mark_thresholds, tests_in_a_loop
from adcompiler._tape.rewriting.transform import rewritten

# By id: the new code, and for each of its cells the original's position, or one in `_ADDED`.
_Compiled = tuple[CodeType, tuple[int, ...], weakref.ref[CodeType]]
_compiled: dict[int, _Compiled] = {}
_ADDED = {RUNTIME_NAME: -2, ORIGINAL_NAME: -1}


def rewritten_ast(function: FunctionType, logged: Sequence[Fragment] = ()) -> ast.FunctionDef:
    node, code, watches = function_ast(function), function.__code__, is_watched(function)
    outlines = not (watches and tests_in_a_loop(node))
    edits: list[Any] = [Logged(code, logged)] if logged else []
    return rewritten(
        node, code, enclosing_class(function), outlines, edits + [mark_thresholds] * watches
    )


def rebuild(function: FunctionType, runtime: CellType) -> FunctionType:
    """Raises `SourceError`."""
    cache, logged = _compiled, []
    if replay.consulting and (log := replay.pending_log()):
        if any(x.code.co_filename == function.__code__.co_filename for x in log.fragments):
            cache, logged = log.codes, log.fragments
    code, positions, _ = cache.get(id(function.__code__)) or _compile(function, cache, logged)
    if positions == (-2, -1):
        closure: tuple[CellType, ...] = runtime, CellType(function)
    else:
        cells = (*(function.__closure__ or ()), runtime, CellType(function))
        closure = tuple([cells[position] for position in positions])
    rebuilt = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    rebuilt.__kwdefaults__ = function.__kwdefaults__
    return rebuilt


def _compile(
    function: FunctionType, cache: dict[int, _Compiled], logged: Sequence[Fragment]
) -> _Compiled:
    original, definition = function.__code__, rewritten_ast(function, logged=logged)
    outer_names = *_ADDED, *original.co_freevars
    code = compile_function(original, definition, enclosing_class(function), outer_names)
    code = code.replace(co_name=original.co_name, co_qualname=original.co_qualname)
    positions = tuple(
        _ADDED.get(name) or original.co_freevars.index(name) for name in code.co_freevars
    )
    key, forget = id(original), cache.pop
    cache[key] = code, positions, weakref.ref(original, lambda _: forget(key, None))
    return cache[key]
