"""The generated Python for a call, as a module for people to read."""

import builtins
import dataclasses
import inspect
import sys
from dataclasses import dataclass
from typing import Any

from adcompiler import _tape
from adcompiler._compiler import pipeline
from adcompiler._compiler.backends.python.emit import Boundary, emit_function, emit_pullback
from adcompiler._compiler.infer.boundary.guards import Parameter
from adcompiler._compiler.infer.boundary.inputs import is_key
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.boundary.writes import unconditional
from adcompiler._compiler.infer.entry import Typed
from adcompiler._compiler.ir.nodes import Block, Kind
from adcompiler._compiler.ir.templates import (
    NP,
    Attribute,
    Call,
    Display,
    Item,
    Literal,
    Name,
    Slot,
    Template,
    Variable,
    syntax,
    tuple_of,
)
from adcompiler._compiler.modes import PULLBACK, VALUE, Care, Mode
from adcompiler._errors import Untypable
from adcompiler._jit import callbacks
from adcompiler._jit.catalog import underlying
from adcompiler._jit.explain import expect_source, name_of


def _typed(request: Request) -> Typed:
    expect_source(request.function)
    return pipeline.type_call(request, native=False)


def _selects(program: Block) -> bool:
    return any(
        _selects(op.nested.program)
        if op.kind is Kind.NESTED
        else op.maps("where") and op.outs[0].shape
        for op in program.walk()
    )


def _halves(typed: Typed) -> tuple[Block, Block]:
    forward, interface = typed.program, typed.interface
    if forward is None or interface is None:
        raise typed.failure or AssertionError
    # A run tries plain products first. A module has one try, so it guards them where `where` hides.
    care = Care.FULL if _selects(forward) else Care.NONE
    mode = Mode(PULLBACK, tuple(interface.wrt), tuple(interface.outputs), care=care)
    return pipeline.derive_in_halves(forward, mode)


@dataclass
class _Wording:
    """Puts the user's own names in place of the guards' variables."""

    request: Request
    typed: Typed

    def __post_init__(self) -> None:
        self.labels = {path.var.name: path.label for path in self.typed.guards.paths}
        self.parameters = [*self.request.names, *self.request.kwargs]
        self.used: set[str] = set()  # the names that the module itself must provide
        self.shadowed = [
            n for n in self.parameters if n in callbacks.NAMESPACE or hasattr(builtins, n)
        ]

    def __call__(self, template: Template) -> Template:
        return template.rewritten(self.readable)

    def readable(self, x: Template) -> Template | None:
        match x:
            case Variable(name):
                return self(self.with_defaults(self.labels[name]))
            case Call(Attribute(owner, "float32" | "float64"), (Slot() as slot,)) if owner == NP:
                return slot  # generated code holds NumPy's floats already
            case Name(name) if not isinstance(x, Parameter):
                name += "_" * (name in self.shadowed)
                self.used.add(name)
                return Name(name)
        return None

    def with_defaults(self, label: Template) -> Template:
        """A simple default value becomes a parameter of the generated function too."""
        match label:
            case Item(Attribute(Name("function"), "__defaults__"), Literal(position)):
                code = self.request.function.__code__
                name = code.co_varnames[code.co_argcount + position]
                default = self.request.function.__defaults__[position]
            case _:
                return label
        if not (is_key(default) or (type(default) is float and abs(default) < float("inf"))):
            return label
        if (parameter := f"{name}={default!r}") not in self.parameters:
            self.parameters += ["*"] * ("*" not in self.parameters) + [parameter]
        return Parameter(name)

    def boundary(self, suffix: str, programs: list[Block], **templates: Template) -> Boundary:
        interface = self.typed.interface
        assert interface is not None
        for op in (op for program in programs for op in program.walk() if op.kind is Kind.CALL):
            op.attr = dataclasses.replace(op.callback, template=self(op.callback.template))
        pairs = zip(programs[0].params, interface.inputs, strict=False)
        inputs = {
            p: str(self(Variable(name))) if name in self.labels else name for p, name in pairs
        }
        after = [self(unconditional(statement)) for statement in interface.after]
        worded = {key: self(template) for key, template in templates.items()}
        header = _header(self.request.function, self.used - set(self.parameters))
        for own in (name for name in self.shadowed if f"{name}_" in self.used):
            home = callbacks.__name__ if own in callbacks.NAMESPACE else "builtins"
            header.insert(0, f"from {home} import {own} as {own}_")
        name, parameters = f"{name_of(self.request.function)}_{suffix}", ", ".join(self.parameters)
        reserved = self.used - set(self.parameters)
        return Boundary(name, parameters, header, reserved, inputs, after, **worded)  # type: ignore[arg-type]


def _header(function: Any, words: set[str]) -> list[str]:
    lines = ["draws = Draws()"] * ("draws" in words)
    words = words | ({"Draws"} if lines else set())
    if "function" in words:
        home = getattr(function, "__module__", None)
        if (
            getattr(sys.modules.get(home or ""), getattr(function, "__name__", ""), None)
            is function
        ):
            lines.append(f"function = module({home!r}).{name_of(function)}")
        else:
            callbacks.kept[id(function)] = function
            lines.append(f"function = kept[{id(function)}]  # it has no name outside this process")
        words = words | {"kept" if "kept" in lines[-1] else "module"}
    needed = sorted(words & (callbacks.NAMESPACE.keys() - {"np"}))
    if not needed:
        return lines
    return [f"from {callbacks.__name__} import {', '.join(needed)}", *[""] * bool(lines), *lines]


def _cotangent_pattern(shaped: Template, count: int) -> Template:
    """What `dy` is assigned to. It is a flat tuple if no pattern takes the result apart."""
    pattern = shaped.rewritten(lambda x: Name("_") if x == Literal(None) else None)
    for x in pattern.walk():
        if not isinstance(x, Slot | Name | Display) or getattr(x, "brackets", "") == "{}":
            return tuple_of(map(Slot, range(count)))
    return pattern


def pullback_source(request: Request) -> str:
    typed = _typed(request)
    try:
        forward, backward = _halves(typed)
    except Untypable as error:
        return _interpreted(request, error, "pullback")
    assert typed.interface is not None
    interface = typed.interface
    cotangent = _cotangent_pattern(interface.shaped, len(interface.outputs))
    templates = {"result": interface.result, "cotangent": cotangent}
    boundary = _Wording(request, typed).boundary(
        "pullback", [forward, backward], gradient=tuple_of(interface.mirrors), **templates
    )
    return emit_pullback(boundary, forward, backward)


def forward_source(request: Request) -> str:
    """Its function takes the arguments, then a tangent for each float that is differentiated."""
    request.has_tangents = True
    typed = _typed(request)
    program, interface = typed.program, typed.interface
    try:
        if program is None or interface is None:
            raise typed.failure or AssertionError
        count, wrt = len(program.results), tuple(interface.wrt)
        mode = Mode(VALUE, wrt, tuple(interface.outputs), directions=1)
        program = pipeline.derive(program, mode, native=False, checks_for_nan=False)
    except Untypable as error:
        return _interpreted(request, error, "jvp")
    wording = _Wording(request, typed)
    tangents = {p: f"{p.name or 't'}" for p in program.params[len(interface.inputs) :]}
    for position, (param, name) in enumerate(tangents.items()):
        tangents[param] = param.name = f"{name}_{position}" if name in wording.parameters else name
        wording.parameters.append(param.name)
    shaped = interface.shaped.filled(lambda position: Slot(count + position))
    boundary = wording.boundary("jvp", [program], result=syntax("{}, {}", interface.result, shaped))
    boundary.inputs.update(tangents)
    return emit_function(boundary, program)


def value_source(request: Request) -> str:
    typed = _typed(request)
    program, interface = typed.program, typed.interface
    if program is None or interface is None:
        assert typed.failure is not None
        return _interpreted(request, typed.failure, "value")
    program = pipeline.derive(program, Mode(VALUE), native=False, checks_for_nan=False)
    boundary = _Wording(request, typed).boundary("value", [program], result=interface.result)
    return emit_function(boundary, program)


def _interpreted(request: Request, error: Untypable, kind: str) -> str:
    function, name = request.function, name_of(request.function)
    notes = [
        f"{name} takes the tape: {error.reason}",
        f"({error.where})" * bool(error.where),
    ]
    if kind != "value" and inspect.isfunction(inner := underlying(function)):
        notes += ["It runs as this, where `_ad_` records each operation for the backward pass:", ""]
        notes += _tape.transformed_source(inner).splitlines()
    call = {
        "jvp": "ad.jvp(function, primals, tangents)",
        "pullback": "ad.pullback(function, *args, **kwargs)",
        "value": "function(*args, **kwargs)",
    }[kind]
    parameters = "primals, tangents" if kind == "jvp" else "*args, **kwargs"
    lines = [
        *(f"# {line}".rstrip() for note in notes for line in note.splitlines() or [""]),
        "import adcompiler as ad",
        *_header(function, {"function"}),
        f"\n\ndef {name}_{kind}({parameters}):\n    return {call}\n",
    ]
    return "\n".join(lines)
