"""Writes the module for a call: its pullback, its forward-mode derivative, or its value."""

import itertools
import keyword
import os
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._compiler import pipeline
from adcompiler._compiler.backends.python import emit
from adcompiler._compiler.backends.python.emit import Boundary, Definition
from adcompiler._compiler.backends.python.printing import one_line
from adcompiler._compiler.infer.boundary.guards import Parameter
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.entry import Typed
from adcompiler._compiler.ir.kept_calls import Helper, KeptCall
from adcompiler._compiler.ir.labels import label_values
from adcompiler._compiler.ir.nodes import Block, Kind, Op
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import (
    Display,
    Literal,
    Name,
    Slot,
    Template,
    Variable,
    list_of,
    syntax,
    tuple_of,
)
from adcompiler._compiler.modes import VALUE, Care, Mode
from adcompiler._errors import Untypable
from adcompiler._jit.catalog import underlying
from adcompiler._jit.dump.escapes import show_escapes
from adcompiler._jit.dump.exposure import mark_exposed
from adcompiler._jit.dump.functions import Differentiation, slots
from adcompiler._jit.dump.layout import wrapped
from adcompiler._jit.dump.rehearsal import NeedsACall, all_ops, typings
from adcompiler._jit.dump.wording import Imports, Wording
from adcompiler._jit.explain import name_of
from adcompiler._jit.notebook import Source

RUNTIME = "adcompiler.runtime"
_LONG = 100  # operations. Such a helper comes last, as it is often a library's solver.
_SUBJECTS = {"pullback": "The pullback of", "jvp": "The forward derivative of", "value": "Typed"}
_NOTES = {
    "mulz(": "`mulz` and `matmulz` are `*` and `@`, in which an exact zero wins over inf or NaN.",
    "require(": "`require` raises CheckFailed where a real call would go on in Python.",
    "python.call(": "`python.call` runs a line that has no native form, and gives its pullback.",
}


def pullback_source(request: Request) -> Source:
    return _source(request, "pullback", _Module.pullback)


def forward_source(request: Request) -> Source:
    """Its function takes the arguments, then a tangent for each float that is differentiated."""
    request.has_tangents = True
    return _source(request, "jvp", _Module.jvp)


def value_source(request: Request) -> Source:
    return _source(request, "value", _Module.value)


def _source(request: Request, kind: str, write: Callable[["_Module"], Definition]) -> Source:
    failure = None
    try:
        for typed in typings(request):
            try:
                module = _Module(request, typed)
                return Source(module.text(kind, write(module)))
            except Untypable as error:
                failure = error
    except Untypable as error:
        failure = error
    assert failure is not None
    return Source(_on_the_tape(request, failure, kind))


class _Module:
    def __init__(self, request: Request, typed: Typed) -> None:
        if typed.program is None or typed.interface is None:
            raise typed.failure or AssertionError
        if typed.interface.is_partial:
            raise Untypable("what one of its lines gives is not known yet")
        self.request, self.program, self.interface = request, typed.program, typed.interface
        self.helpers = list(dict.fromkeys(_called(all_ops(self.program))))
        self.helpers.sort(key=lambda helper: sum(1 for _ in helper.body.walk()) > _LONG)
        self.definitions: list[Definition] = []
        self.plain: list[Helper] = []  # those that are called for their values alone
        self.types = self.types_of_arguments(typed)
        escapes = self.interface.escapes.values()
        local_names = {name for x in escapes for name in (*x.cut.reads, *x.cut.leaves)}
        local_names.update(name for helper in self.helpers for name in _parameters(helper))
        self.wording = Wording(request, typed, local_names)
        self.name_helpers(local_names)
        for helper in self.helpers:
            for k, name in zip(helper.passed, _parameters(helper), strict=True):
                helper.body.params[k].name = name
        self.wording.name_inputs(self.program)
        values: Any = (typed.guards.scope.get(name) for name in self.interface.inputs)
        floats = [x for x, p in zip(values, self.program.params, strict=True) if p.is_float]
        outputs = [self.program.results[k] for k in self.interface.outputs]
        is_odd = not all(np.isfinite(x).all() for x in floats)
        self.is_exposed = mark_exposed(self.program, outputs, is_odd)
        if escapes:
            show_escapes(self.program, self.wording)

    def name_helpers(self, local_names: set[str]) -> None:
        taken = {name_of(self.request.function), *self.wording.parameters, *local_names, "np"}
        for helper in self.helpers:
            stem, forms = helper.name, (f"_{k}" if k > 1 else "" for k in itertools.count(1))
            helper.name = next(stem + form for form in forms if stem + form not in taken)
            taken.add(helper.name)
            self.wording.imports.avoided.update([helper.name, f"{helper.name}_pullback"])
        for op in all_ops(self.program):
            if isinstance(op.attr, KeptCall) and op.attr.helper:
                named = syntax(op.attr.helper.name).call(*map(Slot, range(len(op.args))))
                op.attr = replace(op.attr, template=named)

    def types_of_arguments(self, typed: Typed) -> str:
        labels = {path.var.name: path.label for path in typed.guards.paths}
        pairs = zip(self.interface.inputs, self.program.params, strict=True)
        found = {str(labels.get(name)): param.type_name for name, param in pairs}
        return ", ".join(f"{name}: {found[name]}" for name in self.request.names if name in found)

    def pullback(self) -> Definition:
        interface = self.interface
        has_nested = any(op.kind is Kind.NESTED for op in all_ops(self.program))
        care = Care.FULL if has_nested and self.is_exposed else Care.NONE
        derivation = Differentiation(self.program, interface.wrt, interface.outputs)
        for helper in filter(derivation.wanted.__contains__, self.helpers):
            forward, backward = self.worded(helper, *derivation.of_helper(helper, care))
            boundary = _boundary_of(helper, f"{helper.name}_pullback", forward)
            boundary.cotangent = slots(len(backward.params))
            boundary.gradient = tuple_of(map(Slot, range(len(backward.results))))
            self.definitions.append(emit.pullback(boundary, forward, backward))
        forward, backward = self.worded(None, *derivation.halves(*derivation.main, care))
        boundary = self.boundary(
            "pullback",
            forward,
            result=interface.result,
            cotangent=_cotangent_pattern(interface.shaped, len(interface.outputs)),
            gradient=tuple_of(interface.mirrors),
        )
        if any(x.varied for x in interface.escapes.values()):
            boundary.before_back = [self.wording.python.attribute("rewind").call()]
        return emit.pullback(boundary, forward, backward)

    def jvp(self) -> Definition:
        interface, count = self.interface, len(self.program.results)
        care = Care.FULL if self.is_exposed else Care.NONE
        mode = Mode(VALUE, tuple(interface.wrt), tuple(interface.outputs), 1, care=care)
        (program,) = self.worded(None, pipeline.derive(self.program, mode, False, False))
        label_values(program)
        parameters = self.wording.parameters
        tangents = {p: f"{p.name or 't'}" for p in program.params[len(interface.inputs) :]}
        for position, (param, name) in enumerate(tangents.items()):
            tangents[param] = param.name = f"{name}_{position}" if name in parameters else name
            parameters.append(param.name)
        shaped = interface.shaped.filled(lambda position: Slot(count + position))
        boundary = self.boundary("jvp", program, result=syntax("{}, {}", interface.result, shaped))
        boundary.inputs.update(tangents)
        return emit.function(boundary, program, quotes=True)

    def value(self) -> Definition:
        (program,) = self.worded(None, _plain(self.program))
        return emit.function(self.boundary("value", program, result=self.interface.result), program)

    def worded(self, helper: Helper | None, *programs: Block) -> tuple[Block, ...]:
        self.wording.reword_calls(list(programs))
        ops = [op for program in programs for op in program.walk() if op.kind is Kind.CALL]
        self.plain += _called(op for op in ops if not getattr(op.attr, "has_pullback", False))
        if helper and any(
            isinstance(x, Parameter) for op in ops for x in op.callback.template.walk()
        ):
            raise Untypable(f"{helper.name} calls what its caller was given")
        return programs

    def boundary(self, suffix: str, program: Block, **templates: Template) -> Boundary:
        wording, interface = self.wording, self.interface
        before = []
        if interface.escapes or interface.boxed:
            is_recorded = any(x.varied for x in interface.escapes.values())
            made = Name("Python").call(
                Name("globals").call(),
                *[list_of(map(Variable, interface.boxed))] * bool(interface.boxed),
                **({} if is_recorded else {"records": False}),
            )
            before.append(syntax("{} = {}", wording.python, wording(made)))
        boundary = wording.boundary(suffix, program, **templates)
        boundary.before = before
        return boundary

    def text(self, kind: str, main: Definition) -> str:
        plain: dict[Helper, Definition] = {}
        for helper in self.plain:  # which grows
            if helper not in plain:
                (body,) = self.worded(helper, _plain(Rewriter().program(helper.body)))
                plain[helper] = emit.function(_boundary_of(helper, helper.name, body), body)
        imports = self.wording.imports
        text = emit.module(
            [main, *self.definitions, *plain.values()],
            self.wording.aliases,
            RUNTIME,
            imports.from_runtime,
            list(imports.statements.values()),
            [f"{name} = {value}" for name, value in imports.assignments.items()],
        )
        notes = [f"It is for {self.types}."] * bool(self.types)
        notes += [note for word, note in _NOTES.items() if word in text]
        return _heading(self.request, kind, notes) + wrapped(text)


def _called(ops: Iterable[Op]) -> list[Helper]:
    return [op.attr.helper for op in ops if isinstance(op.attr, KeptCall) and op.attr.helper]


def _plain(program: Block) -> Block:
    program = pipeline.derive(program, Mode(VALUE), native=False, checks_for_nan=False)
    label_values(program)
    return program


def _parameters(helper: Helper) -> list[str]:
    names: list[str] = []
    for param in (helper.body.params[k] for k in helper.passed):
        stem = param.name if param.name.isidentifier() else "given"
        stem += "_" * keyword.iskeyword(stem)
        forms = (stem, *(f"{stem}_{k}" for k in range(2, len(names) + 3)))
        names.append(next(name for name in forms if name not in names))
    return names


def _boundary_of(helper: Helper, name: str, body: Block) -> Boundary:
    names = _parameters(helper)
    inputs = {body.params[k]: own for k, own in zip(helper.passed, names, strict=True)}
    for param, own in list(inputs.items()):
        for axis, length in enumerate(param.shape):
            inputs.setdefault(length, f"{own}.shape[{axis}]")
    result = slots(len(body.results))
    return Boundary(name, ", ".join(names), [], set(), inputs, [], result, is_helper=True)


def _cotangent_pattern(shaped: Template, count: int) -> Template:
    """What `dy` is assigned to. It is a flat tuple if no pattern takes the result apart."""
    pattern = shaped.rewritten(lambda x: Name("_") if x == Literal(None) else None)
    for x in pattern.walk():
        if not isinstance(x, Slot | Name | Display) or getattr(x, "brackets", "") == "{}":
            return tuple_of(map(Slot, range(count)))
    return pattern


def _heading(request: Request, kind: str, notes: list[str]) -> str:
    """Python may take either of the first two lines for an encoding, so neither has user's text."""
    code = getattr(underlying(request.function), "__code__", None)
    home = f", from {os.path.basename(code.co_filename)}" if code else ""
    notes = [f"{_SUBJECTS[kind]} {name_of(request.function)}{home}.", *notes]
    lines = [line for note in notes for line in textwrap.wrap(one_line(note), 98)]
    return "".join(f"# {line}".rstrip() + "\n" for line in ["Written by adcompiler.", "", *lines])


def _on_the_tape(request: Request, error: Untypable, kind: str) -> str:
    """The whole function is one call."""
    where, name = error.where, name_of(request.function)
    place = f" At {os.path.basename(where.filename)}:{where.lineno}: {where.text}" if where else ""
    if isinstance(error, NeedsACall):
        notes = [
            f"Python runs one of its lines, because {error.reason}.{place}",
            "That may have effects, so it has not been run to see what it gives. To see the rest "
            "of the function here, make one real call first, or pass --run to the command.",
        ]
    else:
        runner = "Python" if kind == "value" else "The tape"
        notes = [f"{runner} runs all of it, because {error.reason}.{place}"]
    imports = Imports({*request.names, *request.kwargs})
    function = imports.of_function(request.function)
    arguments = [*request.names, *(f"{key}={key}" for key in request.kwargs)]
    parameters = [*request.names, *request.kwargs]
    if kind == "pullback":
        options = [f"argnums={tuple(request.active)}", *["has_aux=True"] * request.has_aux]
        called = (
            f"{imports.provided('pullback')}({', '.join([str(function), *arguments, *options])})"
        )
    elif kind == "jvp":
        keys = [key for key in request.active if isinstance(key, int)]
        tangents = [f"t_{x}" if k in keys else "None" for k, x in enumerate(request.names)]
        parameters += [tangents[k] for k in keys]
        given = (tuple_of(map(Name, names)) for names in (request.names, tangents))
        called = str(imports.imported("from adcompiler import jvp", "jvp").call(function, *given))
    else:
        called = f"{function}({', '.join(arguments)})"
    head = emit.heading(RUNTIME, imports.from_runtime, list(imports.statements.values()))
    head += "".join(f"\n\n{name} = {value}" for name, value in imports.assignments.items())
    body = f"def {name}_{kind}({', '.join(parameters)}):\n    return {called}\n"
    return _heading(request, kind, notes) + wrapped(f"{head}\n\n\n{body}")
