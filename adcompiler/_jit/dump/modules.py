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
from adcompiler._compiler.infer.boundary.outputs import EITHER
from adcompiler._compiler.infer.entry import Typed
from adcompiler._compiler.ir.kept_calls import Helper, KeptCall
from adcompiler._compiler.ir.labels import label_values
from adcompiler._compiler.ir.nodes import FALSE, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import (
    Call,
    Display,
    Literal,
    Name,
    Slot,
    Syntax,
    Template,
    Variable,
    list_of,
    syntax,
    tuple_of,
)
from adcompiler._compiler.modes import VALUE, Care, Mode
from adcompiler._errors import Untypable, unexpected
from adcompiler._jit import budget
from adcompiler._jit.catalog import underlying
from adcompiler._jit.dump.escapes import show_escapes
from adcompiler._jit.dump.exposure import mark_exposed
from adcompiler._jit.dump.functions import Differentiation, slots
from adcompiler._jit.dump.layout import wrapped
from adcompiler._jit.dump.references import reference_to
from adcompiler._jit.dump.rehearsal import Candidate, NeedsACall, all_ops, typings
from adcompiler._jit.dump.wording import Imports, OneCall, Wording
from adcompiler._jit.explain import name_of
from adcompiler._jit.notebook import Source

RUNTIME = "adcompiler.runtime"
_LONG = 100  # operations. Such a helper comes last, as it is often a library's solver.
_GATHERING = Name("columns"), Name("Parameters")
_SUBJECTS = {"pullback": "The pullback of", "jvp": "The forward derivative of", "value": "Typed"}
_NOTES = {
    "mulz(": "`mulz` and `matmulz` are `*` and `@`, in which an exact zero wins over inf or NaN.",
    "@falls_back_on": "`falls_back_on` asks the original where a test fails or a NaN appears.",
    "python.call(": "`python.call` has Python run some of the source, and gives its pullback.",
}
_NO_FALLBACK = "`require` raises CheckFailed where a real call would go on in Python."


def pullback_source(request: Request) -> Source:
    return _source(request, "pullback", _Module.pullback)


def forward_source(request: Request) -> Source:
    """Its function takes the arguments, then a tangent for each float that is differentiated."""
    request.has_tangents = True
    return _source(request, "jvp", _Module.jvp)


def value_source(request: Request) -> Source:
    return _source(request, "value", _Module.value)


@budget.lifted()
def _source(request: Request, kind: str, write: Callable[["_Module"], Definition]) -> Source:
    failure = None
    try:
        for candidate in typings(request):
            try:
                module = _Module(request, candidate)
                return Source(module.text(kind, write(module)))
            except Untypable as error:
                failure = error
            except Exception as error:
                failure = unexpected(error)
    except Untypable as error:
        failure = error
    assert failure is not None
    return Source(_on_the_tape(request, failure, kind))


class _Module:
    def __init__(self, request: Request, candidate: Candidate) -> None:
        typed = candidate.typed
        if typed.program is None or typed.interface is None:
            raise typed.failure or AssertionError
        if typed.interface.is_partial:
            raise Untypable("what one of its lines gives is not known yet")
        if any(part in _GATHERING for path in typed.guards.paths for part in path.source.walk()):
            raise OneCall("its native code has many objects laid out as arrays")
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
        calls = (op.callback for op in all_ops(self.program) if op.kind is Kind.CALL)
        prints = any(x.effect == "output" for x in calls)
        # A fallback calls the original, so there is none once Python may have had an effect.
        self.falls_back = candidate.is_harmless
        self.has_effects = bool(self.interface.after or prints or not self.interface.repeatable)
        is_only_try = self.has_effects or not self.falls_back
        self.is_exposed = mark_exposed(self.program, outputs, is_odd, is_only_try)
        if escapes:
            show_escapes(self.program, self.wording)

    def unflagged(self) -> Template:
        """The result, with NumPy's float wherever a flag says whether it is Python's.

        The one is a subclass of the other, so the flag is not worth its lines.
        """
        interface, flags = self.interface, set[int]()

        def numpys(x: Template) -> Template | None:
            match x:
                case Syntax(form, (Call(Name("float")), Slot(flag), number)) if form == EITHER:
                    flags.add(flag)
                    return number
            return None

        result = interface.result.rewritten(numpys)
        rest = (x for template in (result, *interface.after) for x in template.walk())
        for flag in flags - {x.position for x in rest if isinstance(x, Slot)}:
            self.program.results[flag] = FALSE
        return result

    def name_helpers(self, local_names: set[str]) -> None:
        taken = {name_of(self.request.function), *self.wording.parameters, *local_names, "np"}
        for helper in self.helpers:
            stem, forms = helper.name, (f"_{k}" if k > 1 else "" for k in itertools.count(1))
            helper.name = next(stem + form for form in forms if stem + form not in taken)
            taken.add(helper.name)
            self.wording.imports.avoided.update(helper.name + x for x in ("", "_pullback", "_jvp"))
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
        interface, result = self.interface, self.unflagged()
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
            result=result,
            cotangent=_cotangent_pattern(interface.shaped, len(interface.outputs)),
            gradient=tuple_of(interface.mirrors),
        )
        if any(x.varied for x in interface.escapes.values()):
            boundary.before_back = [self.wording.python.attribute("rewind").call()]
        return emit.pullback(boundary, forward, backward)

    def jvp(self) -> Definition:
        interface, value, count = self.interface, self.unflagged(), len(self.program.results)
        care = Care.FULL if self.is_exposed else Care.NONE
        derivation = Differentiation(self.program, interface.wrt, interface.outputs)
        for helper in filter(derivation.wanted.__contains__, self.helpers):
            (body,) = self.worded(
                helper, derivation.with_tangents(*derivation.problem(helper), care)
            )
            boundary = _boundary_of(helper, f"{helper.name}_jvp", body)
            tangents = _name_tangents(body.params[len(helper.body.params) :], _parameters(helper))
            boundary.inputs.update(tangents)
            boundary.parameters = ", ".join([boundary.parameters, *tangents.values()])
            self.definitions.append(emit.function(boundary, body, quotes=True))
        (program,) = self.worded(None, derivation.with_tangents(*derivation.main, care))
        parameters, given = (
            self.wording.parameters,
            len(self.request.names) + len(self.request.kwargs),
        )
        tangents = _name_tangents(program.params[len(interface.inputs) :], parameters)
        parameters[given:given] = tangents.values()
        shaped = interface.shaped.filled(lambda position: Slot(count + position))
        result = syntax("{}, {}", value, shaped)
        boundary = self.boundary("jvp", program, len(tangents), result=result)
        boundary.inputs.update(tangents)
        return emit.function(boundary, program, quotes=True)

    def value(self) -> Definition:
        (program,) = self.worded(None, _plain(self.program))
        return emit.function(self.boundary("value", program, result=self.interface.result), program)

    def worded(self, helper: Helper | None, *programs: Block) -> tuple[Block, ...]:
        self.wording.reword_calls(list(programs))
        ops = [op for program in programs for op in program.walk() if op.kind is Kind.CALL]
        self.plain += _called(op for op in ops if not getattr(op.attr, "has_pullback", False))
        loops = (op.inner_loop for program in programs for op in program.walk())
        if any(loop and loop.name.startswith("_") for loop in loops):
            raise OneCall("its native code calls private parts of a library")
        if helper and any(
            isinstance(x, Parameter) for op in ops for x in op.callback.template.walk()
        ):
            raise Untypable(f"{helper.name} calls what its caller was given")
        return programs

    def boundary(
        self, suffix: str, program: Block, tangents: int = 0, **templates: Template
    ) -> Boundary:
        wording, interface = self.wording, self.interface
        before: list[Template] = []
        if interface.escapes or interface.boxed:
            is_recorded = any(x.varied for x in interface.escapes.values())
            made = Name("Python").call(
                Name("globals").call(),
                *[list_of(map(Variable, interface.boxed))] * bool(interface.boxed),
                **({} if is_recorded else {"records": False}),
            )
            before.append(syntax("{} = {}", wording.python, wording(made)))
        if self.falls_back and interface.generators:
            before.append(wording(Name("draws_from").call(*interface.generators)))
        boundary = wording.boundary(suffix, program, **templates)
        boundary.before = before
        boundary.decorator = str(self.fallback(suffix, tangents)) if self.falls_back else ""
        return boundary

    def fallback(self, kind: str, tangents: int) -> Template:
        request = self.request
        options = {
            "argnums": kind != "value" and tuple(request.active),
            "tangents": tangents,
            "keywords": list(request.kwargs),
            "has_aux": request.has_aux,
            "has_effects": kind != "value" and self.has_effects,
        }
        return self.wording.imports.provided("falls_back_on").call(
            reference_to(request.function), **{key: x for key, x in options.items() if x}
        )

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
        notes += [_NO_FALLBACK] * ("require(" in text and not self.falls_back)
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


def _name_tangents(params: list[Value], taken: list[str]) -> dict[Value, str]:
    names: dict[Value, str] = {}
    for position, param in enumerate(params):
        name = f"{param.name or 't'}"
        while name in taken or name in names.values() or not name.isidentifier():
            name = f"{name if name.isidentifier() else 't'}_{position}"
        names[param] = param.name = name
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
    elif isinstance(error, OneCall):
        notes = [f"It is shown as one call, because {error.reason}.{place}"]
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
        if request.kwargs:
            partial = imports.imported("from functools import partial", "partial")
            function = partial.call(function, **{key: Name(key) for key in request.kwargs})
        called = str(imports.provided("jvp").call(function, *given))
    else:
        called = f"{function}({', '.join(arguments)})"
    head = emit.heading(RUNTIME, imports.from_runtime, list(imports.statements.values()))
    head += "".join(f"\n\n{name} = {value}" for name, value in imports.assignments.items())
    body = f"def {name}_{kind}({', '.join(parameters)}):\n    return {called}\n"
    return _heading(request, kind, notes) + wrapped(f"{head}\n\n\n{body}")
