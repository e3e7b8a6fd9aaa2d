"""Whole modules: a typed program, joined to the signature and results of the user's function."""

import ast
import builtins
from collections import defaultdict
from dataclasses import dataclass

from adcompiler._compiler.backends.python import runtime
from adcompiler._compiler.backends.python.code import IMPORT_MARK, Expression, Variable, walk
from adcompiler._compiler.backends.python.expressions import (
    LONGEST,
    NP,
    call,
    is_identity,
    type_name,
)
from adcompiler._compiler.backends.python.inlining import simplify
from adcompiler._compiler.backends.python.lowering import Lowering
from adcompiler._compiler.backends.python.naming import choose_names
from adcompiler._compiler.backends.python.printing import Printer
from adcompiler._compiler.ir.nodes import VIEWS, Block, Kind, Value, all_reads, flows
from adcompiler._compiler.ir.templates import Template, tuple_of

_NUMPY_IMPORT = "import numpy as np"
_EMPTY = tuple_of([])


@dataclass
class Boundary:
    """The Python text around a program. The slots of the templates are its values."""

    name: str  # of the def
    parameters: str  # the signature, without its brackets
    header: list[str]  # lines above the def
    reserved: set[str]  # names that this text uses
    inputs: dict[Value, str]  # an expression for each of the program's parameters
    after: list[Template]  # statements over the results, run before returning
    result: Template  # the returned expression, over the results
    cotangent: Template = _EMPTY  # what `dy` is assigned to, over the backward pass's parameters
    gradient: Template = _EMPTY  # what `back` returns, over the backward pass's results
    copies_inputs: bool = True  # whether an input that `back` reads can change before it runs


def emit_function(boundary: Boundary, program: Block) -> str:
    """A module that defines the program, whose buffers are separated, as a function."""
    code = _start(boundary, program, copied=set())
    _finish(code, boundary, code.fresh_results(program))
    return _module(code, boundary)


def emit_pullback(boundary: Boundary, forward: Block, backward: Block) -> str:
    """A module whose function returns `result, back`."""
    held = _held_for(backward, forward)
    code = _start(boundary, forward, copied=held if boundary.copies_inputs else set())
    results = code.fresh_results(forward, held)
    back, dy = code.variable("back"), code.variable(fallback="dy")
    definition = code.add("def", "", back, dy)
    with code.inside(definition):
        _unpack(code, boundary.cotangent, backward.params, dy)
        code.open_stacks(backward)
        code.block(backward)
        gradient = boundary.gradient.format(*code.fresh_results(backward))
        code.add("effect", f"return {gradient}", also_reads=code.mentions(boundary.gradient))
    _finish(code, boundary, results, back)
    return _module(code, boundary)


def _start(boundary: Boundary, program: Block, copied: set[Value]) -> Lowering:
    signature = ast.parse(f"def f({boundary.parameters}): pass")
    code = Lowering(node.arg for node in ast.walk(signature) if isinstance(node, ast.arg))
    dims = {dim for param in program.params for dim in param.shape}
    # Parameters that are rebound come last, once the others have been read from them.
    for param in sorted(program.params, key=lambda p: boundary.inputs[p] in code.parameters):
        text = boundary.inputs[param]
        source = Expression(text, binds=0)
        if param in dims:
            code.values.magnitudes[param] = LONGEST
        elif not param.shape:
            source = call(type_name(param.dtype), text)
        elif param in copied:
            source = call(f"{NP}.array", text)
        if source.text in code.parameters:
            code.values.operands[param] = code.parameters[text]
            continue
        fallback = text if text.isidentifier() else "n" if param in dims else "given"
        variable = code.define(param, fallback, weak=param in dims)
        variable.name = variable.name or fallback
        code.assign(variable, source, also_reads=code.mentions(text))
    code.open_stacks(program)
    code.block(program)
    return code


def _unpack(code: Lowering, template: Template, params: list[Value], dy: Variable) -> None:
    if not params:
        return
    given = [code.variable(param.name, "dy") for param in params]
    pattern = template.format(*(variable.at() for variable in given))
    code.mentions(template)
    if pattern == given[0].at():
        given = [dy]
    else:
        code.add("effect", dy.at(), *given, pattern=pattern)
    for param, variable in zip(params, given, strict=True):
        converted = call(type_name(param.dtype), variable.at())
        if param.shape:
            converted = call(f"{NP}.asarray", variable.at(), type_name(param.dtype))
        code.assign(code.define(param, "dy"), converted)


def _finish(
    code: Lowering, boundary: Boundary, results: list[str], back: Variable | None = None
) -> None:
    mentioned = code.mentions(*boundary.after, boundary.result)
    for template in boundary.after:
        code.add("effect", template.format(*results), takes_expressions=False)
    returned = boundary.result.format(*results)
    if back is not None:
        if _is_bare_tuple(boundary.result.format(*["_"] * len(results))):
            returned = f"({returned})"
        returned = f"{returned}, {back.at()}"
    # An `after` statement may change an input, so nothing is moved past one.
    movable = not boundary.after
    code.add("effect", f"return {returned}", also_reads=mentioned, takes_expressions=movable)


def _is_bare_tuple(expression: str) -> bool:
    listed = ast.parse(f"[{expression}]", mode="eval").body
    return isinstance(listed, ast.List) and (len(listed.elts) > 1 or expression.endswith(","))


def _held_for(backward: Block, forward: Block) -> set[Value]:
    """The values of the forward pass that may share memory with one that `back` reads."""
    linked: dict[Value, list[Value]] = defaultdict(list)
    pending = [*backward.results, *(value for op in backward.ops for value in all_reads(op))]
    for op in forward.walk():
        pairs = list(flows(op))
        if op.kind is Kind.PUSH:
            pending += op.args
        elif op.kind in VIEWS or is_identity(op) or op.maps("broadcast"):
            pairs = [(op.args[0], op.outs[0])]
        for source, target in pairs:
            linked[target].append(source)
    held: set[Value] = set()
    while pending:
        if (value := pending.pop()).shape and value not in held:
            held.add(value)
            pending += linked[value]
    return held


def _module(code: Lowering, boundary: Boundary) -> str:
    simplify(code.statements)
    texts = [text for s in walk(code.statements) for text in (s.text, *s.sources)]
    needed = sorted({"np", *IMPORT_MARK.findall("".join(texts))})
    shadowed = {*code.parameters, boundary.name}
    taken = shadowed | boundary.reserved | code.foreign_words
    imports: dict[str, str] = {}
    for name in needed:
        # In the boundary's own text, `np` and the builtins mean what they always do.
        is_standard = name == "np" or hasattr(builtins, name)
        is_usable = name not in shadowed and (is_standard or name not in boundary.reserved)
        imports[name] = name if is_usable else _unused(f"{name}_", taken | set(needed))
    names = choose_names(code.statements, code.variables, taken | set(imports.values()))
    body = Printer(names, imports).text(code.statements).lstrip("\n")
    header = [line for line in boundary.header if line != _NUMPY_IMPORT]
    sections = [
        "from __future__ import annotations" if ":" in boundary.parameters else "",
        f"import numpy as {imports.pop('np')}",
        "\n".join([*_import_lines(imports), *header]),
    ]
    head = "\n\n".join(filter(None, sections))
    return f"{head}\n\n\ndef {boundary.name}({boundary.parameters}):\n{body}\n"


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _import_lines(imports: dict[str, str]) -> list[str]:
    modules: dict[str, list[str]] = defaultdict(list)
    for name, alias in imports.items():
        module = "builtins" if hasattr(builtins, name) else runtime.__name__
        module = "scipy" if name == "special" else module
        if alias != name or module != "builtins":
            modules[module].append(name if alias == name else f"{name} as {alias}")
    return [f"from {module} import {', '.join(names)}" for module, names in sorted(modules.items())]
