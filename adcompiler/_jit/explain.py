"""Reports on the very code that a call would run, without running it."""

import inspect
from typing import Any

from adcompiler import _platform
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.modes import GRADIENT, PULLBACK, Mode
from adcompiler._errors import Location, Untypable
from adcompiler._jit import serialisation
from adcompiler._jit.catalog import underlying
from adcompiler._jit.invocation import find_variant
from adcompiler._jit.report import Fallback, Report, StackInfo
from adcompiler._source.source import function_ast


def name_of(function: Any) -> str:
    function = underlying(function)
    name = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() else "function"


def expect_source(function: Any) -> None:
    """Raises SourceError."""
    if inspect.isfunction(inner := underlying(function)):
        if inner.__globals__.get("__name__", "").partition(".")[0] != "numpy":
            function_ast(inner)


def explain(request: Request, backend: str) -> Report:
    expect_source(request.function)
    name = name_of(request.function)
    code = getattr(underlying(request.function), "__code__", None)
    start = Location(code.co_filename, code.co_firstlineno, name) if code else Location("", 0, name)
    obstacle = _platform.native_obstacle()
    try:
        variant, _ = find_variant(request, "numpy" if obstacle else backend)
        interface = variant.interface
        assert interface is not None
        kind = GRADIENT if interface.is_scalar else PULLBACK
        mode = Mode(kind, tuple(interface.wrt), tuple(interface.outputs))
        variant.executable(mode)
    except Untypable as error:
        filename, lineno, _ = error.where or start
        return Report(name, False, False, [], [Fallback(filename, lineno, error.reason)])
    forward, _ = pipeline.derive_in_halves(serialisation.load(variant.typing.program), mode)
    stacks: dict[str, StackInfo] = {}
    for op in forward.walk():
        if op.kind is Kind.PUSH:
            label = op.stack.name
            while label in stacks:
                label += "_"
            stacks[label] = StackInfo(label, op.stack.type)
    fallbacks = [
        Fallback(filename, lineno, f"{function} has no native form, so native code calls it")
        for function, filename, lineno in dict.fromkeys(interface.interpreted)
    ]
    if obstacle:
        fallbacks.append(Fallback(*start[:2], f"{obstacle}, so NumPy runs the gradient"))
    return Report(name, True, not fallbacks, list(stacks.values()), fallbacks)
