"""Compiles a rewritten function, and gives it the original's globals, cells and defaults."""

import ast
import weakref
from types import CellType, CodeType, FunctionType

from adcompiler._source.bytecode import compile_function
from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._source.source import enclosing_class, function_ast
from adcompiler._source.thresholds import is_watched
from adcompiler._tape.rewriting.thresholds import tests_in_a_loop
from adcompiler._tape.rewriting.transform import rewritten

# By id: the new code, and for each of its cells the original's position, or -1 for the runtime.
_compiled: dict[int, tuple[CodeType, tuple[int, ...], weakref.ref[CodeType]]] = {}


def rewritten_ast(function: FunctionType, outlines: bool = True) -> ast.FunctionDef:
    node, watches = function_ast(function), is_watched(function)
    outlines = outlines and not (watches and tests_in_a_loop(node))
    return rewritten(node, function.__code__, enclosing_class(function), outlines, watches)


def rebuild(function: FunctionType, runtime: CellType) -> FunctionType:
    """Raises `SourceError`."""
    code, positions, _ = _compiled.get(id(function.__code__)) or _compile(function)
    if positions == (-1,):
        closure: tuple[CellType, ...] = (runtime,)
    else:
        cells = (*(function.__closure__ or ()), runtime)
        closure = tuple([cells[position] for position in positions])
    rebuilt = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    rebuilt.__kwdefaults__ = function.__kwdefaults__
    return rebuilt


def _compile(function: FunctionType) -> tuple[CodeType, tuple[int, ...], weakref.ref[CodeType]]:
    original, definition = function.__code__, rewritten_ast(function)
    outer_names = RUNTIME_NAME, *original.co_freevars
    code = compile_function(original, definition, enclosing_class(function), outer_names)
    code = code.replace(co_name=original.co_name, co_qualname=original.co_qualname)
    positions = tuple(
        -1 if name == RUNTIME_NAME else original.co_freevars.index(name)
        for name in code.co_freevars
    )
    key, forget = id(original), _compiled.pop
    _compiled[key] = code, positions, weakref.ref(original, lambda _: forget(key, None))
    return _compiled[key]
