"""What people read: the generated Python for a call, and the report on it."""

import builtins
import dataclasses
import inspect
import sys
from dataclasses import dataclass
from typing import Any

from adcompiler import _tape
from adcompiler._compiler.autodiff.nested import Expansion
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.backends.python.emit import Boundary, emit_function, emit_pullback
from adcompiler._compiler.infer.boundary.guards import Parameter
from adcompiler._compiler.infer.boundary.inputs import is_key
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.context import Decisions
from adcompiler._compiler.infer.entry import Typed, specialize
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import Block, Kind, Value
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
from adcompiler._compiler.modes import VALUE, Mode
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.pipeline import derive
from adcompiler._errors import Location, Untypable
from adcompiler._jit import callbacks
from adcompiler._jit.catalog import SMALL_LENGTH, underlying
from adcompiler._jit.report import Fallback, Report, StackInfo
from adcompiler._source.source import function_ast


def _name(function: Any) -> str:
    function = underlying(function)
    name = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() else "function"


def _typed(request: Request) -> Typed:
    """Raises SourceError."""
    if inspect.isfunction(inner := underlying(request.function)):
        if inner.__globals__.get("__name__", "").partition(".")[0] != "numpy":
            function_ast(inner)
    names = [name if name.isidentifier() else "x" for name in request.names]
    names += [f"arg{k}" for k in range(len(names), len(request.args))]
    request.names = names[: len(request.args)]
    return specialize(request, Decisions(SMALL_LENGTH, clamps_slices=False, tuned=False))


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
    outputs = [forward.results[k] for k in interface.outputs]
    seeds = [Value(y.dtype, y.shape, y.name and f"d_{y.name}") for y in outputs]
    inputs = [forward.params[k] for k in interface.wrt]
    # A run tries plain products first. A module has one try, so it guards them where `where` hides.
    selects = _selects(forward)
    backward = backward_pass(forward, inputs, list(zip(outputs, seeds, strict=True)), selects)
    backward.params = [backward.own(seed) for seed in seeds]
    drop_dead(forward, backward)
    if any(op.kind is Kind.NESTED for block in (forward, backward) for op in block.walk()):
        expansion = Expansion(selects)
        forward = expansion.program(forward)
        expansion.b = Builder()
        backward = expansion.program(backward)
        drop_dead(forward, backward)
    return forward, backward


def explain(request: Request) -> Report:
    typed, name = _typed(request), _name(request.function)
    try:
        forward, _ = _halves(typed)
    except Untypable as error:
        code = getattr(underlying(request.function), "__code__", None)
        where = error.where or (code and Location(code.co_filename, code.co_firstlineno, name))
        filename, lineno = where[:2] if where else ("", 0)
        return Report(name, False, False, [], [Fallback(filename, lineno, error.reason)])
    assert typed.interface is not None
    stacks, taken = [], set[str]()
    for op in forward.walk():
        if op.kind is Kind.PUSH:
            label = op.stack.name
            while label in taken:
                label += "_"
            taken.add(label)
            stacks.append(StackInfo(label, op.stack.type))
    fallbacks = [
        Fallback(filename, lineno, f"{function} has no native form, so native code calls it")
        for function, filename, lineno in dict.fromkeys(typed.interface.interpreted)
    ]
    return Report(name, True, not fallbacks, stacks, fallbacks)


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
        after = list(map(self, interface.after))
        worded = {key: self(template) for key, template in templates.items()}
        header = _header(self.request.function, self.used - set(self.parameters))
        for own in (name for name in self.shadowed if f"{name}_" in self.used):
            home = callbacks.__name__ if own in callbacks.NAMESPACE else "builtins"
            header.insert(0, f"from {home} import {own} as {own}_")
        name, parameters = f"{_name(self.request.function)}_{suffix}", ", ".join(self.parameters)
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
            lines.append(f"function = module({home!r}).{_name(function)}")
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
        program = derive(program, mode, native=False, checks_for_nan=False)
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


def _interpreted(request: Request, error: Untypable, kind: str) -> str:
    function, name = request.function, _name(request.function)
    notes = [
        f"{name} takes the run-time path: {error.reason}",
        f"({error.where})" * bool(error.where),
    ]
    if inspect.isfunction(inner := underlying(function)):
        notes += ["It runs as this, where `_ad_` records each operation for the backward pass:", ""]
        notes += _tape.transformed_source(inner).splitlines()
    call = (
        "ad.jvp(function, primals, tangents)"
        if kind == "jvp"
        else "ad.pullback(function, *args, **kwargs)"
    )
    parameters = "primals, tangents" if kind == "jvp" else "*args, **kwargs"
    lines = [
        *(f"# {line}".rstrip() for note in notes for line in note.splitlines() or [""]),
        "import adcompiler as ad",
        *_header(function, {"function"}),
        f"\n\ndef {name}_{kind}({parameters}):\n    return {call}\n",
    ]
    return "\n".join(lines)
