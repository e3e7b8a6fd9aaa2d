"""Whole modules: a typed program, joined to the signature and results of the user's function."""

import ast
import builtins
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    before: Sequence[Template] = ()  # statements with which the function begins
    before_back: Sequence[Template] = ()
    decorator: str = ""
    is_helper: bool = False  # only generated code calls it, so nothing is converted or copied


class Definition(NamedTuple):
    """A function whose variables have yet to be named."""

    boundary: Boundary
    code: Lowering


def emit_function(boundary: Boundary, program: Block) -> str:
    """A module that defines the program, whose buffers are separated, as a function."""
    return module([function(boundary, program)], boundary.reserved, assignments=boundary.header)


def emit_pullback(boundary: Boundary, forward: Block, backward: Block) -> str:
    """A module whose function returns `result, back`."""
    definitions = [pullback(boundary, forward, backward)]
    return module(definitions, boundary.reserved, assignments=boundary.header)


def function(boundary: Boundary, program: Block, quotes: bool = False) -> Definition:
    """With `quotes`, comments give the user's lines."""
    code = _start(boundary, program, set(), quotes)
    _finish(code, boundary, code.results(program, boundary.is_helper, in_c_order=True))
    return Definition(boundary, code)


def pullback(boundary: Boundary, forward: Block, backward: Block) -> Definition:
    held = _held_for(backward, forward)
    code = _start(boundary, forward, set() if boundary.is_helper else held, quotes=False)
    results = code.results(forward, boundary.is_helper, held)
    back, dy = code.variable("back"), code.variable(fallback="dy")
    definition = code.add("def", "", back, dy)
    with code.inside(definition):
        _add_statements(code, boundary.before_back)
        _unpack(code, boundary, backward.params, dy)
        code.open_stacks(backward)
        code.block(backward)
        gradient = boundary.gradient.format(*code.results(backward, boundary.is_helper))
        code.add("effect", f"return {gradient}", also_reads=code.mentions(boundary.gradient))
    _finish(code, boundary, results, back)
    return Definition(boundary, code)


def _add_statements(code: Lowering, statements: Sequence[Template]) -> None:
    for statement in statements:
        code.add("effect", str(statement), also_reads=code.mentions(statement))


def _start(boundary: Boundary, program: Block, copied: set[Value], quotes: bool) -> Lowering:
    signature = ast.parse(f"def f({boundary.parameters}): pass")
    code = Lowering(node.arg for node in ast.walk(signature) if isinstance(node, ast.arg))
    code.quotes_all = quotes
    _add_statements(code, boundary.before)
    dims = {dim for param in program.params for dim in param.shape if dim.const is None}
    # Parameters that are rebound come last, once the others have been read from them.
    for param in sorted(program.params, key=lambda p: boundary.inputs[p] in code.parameters):
        text = boundary.inputs[param]
        source = Expression(text, binds=0)
        if param in dims:
            code.values.magnitudes[param] = LONGEST
        elif not (param.shape or boundary.is_helper):
            source = call(type_name(param.dtype), text)
        elif param in copied:
            source = call(f"{NP}.array", text)
        if source.text in code.parameters:
            code.values.operands[param] = code.parameters[text]
            code.parameters[text].weak = not (param.shape or param.is_float)
            continue
        fallback = (
            text if text.isidentifier() else _length_name(text, dims) if param in dims else "given"
        )
        variable = code.define(param, fallback, weak=param in dims)
        variable.name = (
            fallback if param in dims and variable.name == "n" else variable.name or fallback
        )
        code.assign(variable, source, also_reads=code.mentions(text))
    code.open_stacks(program)
    code.block(program)
    return code


def _length_name(text: str, lengths: set[Value]) -> str:
    """`text` is such as `x.shape[1]`."""
    owner, found, axis = text.rpartition(".shape[")
    stem = owner.rpartition(".")[2]
    if len(lengths) == 1 or not (found and stem.isidentifier()):
        return "n"
    return f"n_{stem}" if axis == "0]" else f"n_{stem}_{axis[:-1]}"


def _unpack(code: Lowering, boundary: Boundary, params: list[Value], dy: Variable) -> None:
    if not params:
        return
    template = boundary.cotangent
    given = [code.variable(param.name, f"dy_{k}") for k, param in enumerate(params)]
    pattern = template.format(*(variable.at() for variable in given))
    code.mentions(template)
    if pattern == given[0].at():
        given = [dy]
    else:
        code.add("effect", dy.at(), *given, pattern=pattern)
    for param, variable in zip(params, given, strict=True):
        if boundary.is_helper:
            code.values.operands[param] = variable
            continue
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
        if op.kind is Kind.PUSH or getattr(op.attr, "has_pullback", False):
            pending += [*op.args, *op.outs]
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


def module(
    definitions: list[Definition],
    reserved: set[str],
    home: str = runtime.__name__,
    from_home: Mapping[str, str] = {},
    imports: Sequence[str] = (),
    assignments: Sequence[str] = (),
) -> str:
    """The helpers are imported from `home`. The other arguments are for the boundaries' text."""
    texts = []
    for _, code in definitions:
        simplify(code.statements)
        texts += [text for s in walk(code.statements) for text in (s.text, *s.sources)]
    needed = sorted({"np", *IMPORT_MARK.findall("".join(texts))})
    functions = {boundary.name for boundary, _ in definitions}
    shadowed = functions.union(*(code.parameters for _, code in definitions))
    taken = shadowed.union(reserved, needed, *(code.foreign_words for _, code in definitions))
    aliases: dict[str, str] = {}
    for name in needed:
        # In the boundary's own text, `np` and the builtins mean what they always do.
        is_standard = name == "np" or hasattr(builtins, name)
        is_usable = name not in shadowed and (is_standard or name not in reserved)
        aliases[name] = name if is_usable else _unused(f"{name}_", taken)
    bodies = []
    for boundary, code in definitions:
        forbidden = {
            *code.parameters,
            *code.foreign_words,
            *aliases.values(),
            *functions,
            *reserved,
        }
        names = choose_names(code.statements, code.variables, forbidden)
        body = Printer(names, aliases).text(code.statements).lstrip("\n")
        above = f"@{boundary.decorator}\n" if boundary.decorator else ""
        bodies.append(f"{above}def {boundary.name}({boundary.parameters}):\n{body}\n")
    lines, provided = [f"import numpy as {aliases.pop('np')}", *imports], dict(from_home)
    for name, alias in aliases.items():
        if name == "special":
            lines.append(f"from scipy import {_renamed(name, alias)}")
        elif not hasattr(builtins, name):
            provided[name] = alias
        elif alias != name:
            lines.append(f"from builtins import {_renamed(name, alias)}")
    settings = "\n".join(line for line in assignments if line != _NUMPY_IMPORT)
    head = "\n\n".join(filter(None, [heading(home, provided, lines), settings]))
    if any(":" in boundary.parameters for boundary, _ in definitions):
        head = f"from __future__ import annotations\n\n{head}"
    return "\n\n".join([f"{head}\n", *bodies])


def heading(home: str, provided: Mapping[str, str], imports: Sequence[str]) -> str:
    lines = sorted(set(imports), key=lambda line: (line.startswith("from"), line))
    standard = [x for x in lines if x.split()[1].partition(".")[0] in sys.stdlib_module_names]
    names = ", ".join(_renamed(*pair) for pair in sorted(provided.items()))
    own = [f"from {home} import {names}"] if names else []
    sections = standard, [line for line in lines if line not in standard], own
    return "\n\n".join("\n".join(section) for section in sections if section)


def _renamed(name: str, alias: str) -> str:
    return name if alias == name else f"{name} as {alias}"


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name
