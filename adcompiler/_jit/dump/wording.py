"""Puts the user's own names in place of the guards' variables, and finds what must be imported."""

import builtins
import dataclasses
import functools
import keyword
import operator  # noqa: F401  (a dump may name it)
import sys
import types
from collections import Counter
from typing import Any

from adcompiler._compiler.backends.python.emit import Boundary
from adcompiler._compiler.infer.boundary.guards import Parameter, is_length, longer_identifier
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.boundary.kinds import is_key
from adcompiler._compiler.infer.boundary.writes import unconditional
from adcompiler._compiler.infer.calls.machinery import is_private, is_private_member
from adcompiler._compiler.infer.entry import Typed
from adcompiler._compiler.ir.nodes import Block, Kind
from adcompiler._compiler.ir.templates import (
    NP,
    Attribute,
    Call,
    Item,
    Literal,
    Name,
    Slot,
    Template,
    Variable,
    call,
    evaluate,
)
from adcompiler._errors import Untypable
from adcompiler._jit import callbacks
from adcompiler._jit.dump.references import reference_to
from adcompiler._jit.explain import name_of

# What `adcompiler.runtime` has, besides the backend's own helpers.
_PROVIDED = {*callbacks.NAMESPACE, "MISSING", "Python", "Shared", "pullback"} - {"np"}
_PROVIDED |= {"draws_from", "falls_back_on", "jvp", "named"}
_LIBRARIES = "numpy", "scipy", "math", "cmath"


class OneCall(Untypable):
    """A real call is typed, but its code cannot be shown."""


class Imports:
    """The lines above the functions, and the names that they define."""

    def __init__(self, avoided: set[str]) -> None:
        self.avoided = avoided  # the names that would hide one of these
        self.from_runtime: dict[str, str] = {}  # each with its name in the module
        self.statements: dict[str, str] = {}  # by the name that each defines
        self.assignments: dict[str, str] = {}

    @property
    def names(self) -> set[str]:
        return {*self.from_runtime.values(), *self.statements, *self.assignments, "np"}

    def provided(self, name: str) -> Name:
        alias = name + "_" * (name in self.avoided)
        if name in _PROVIDED:
            self.from_runtime[name] = alias
        elif alias != name:
            self.statements[alias] = (
                f"import numpy as {alias}"
                if name == "np"
                else f"from builtins import {name} as {alias}"
            )
        return Name(alias)

    def imported(self, statement: str, name: str, suffix: str = "_") -> Name:
        alias = name
        while True:
            line = statement if alias == name else f"{statement} as {alias}"
            is_taken = alias in self.avoided or alias in _PROVIDED or hasattr(builtins, alias)
            if not is_taken and self.statements.setdefault(alias, line) == line:
                return Name(alias)
            alias, suffix = alias + suffix, "_"

    def of_module(self, name: str) -> Template | None:
        """None if `import` would not find it by that name."""
        if name not in sys.modules or not all(map(_is_name, name.split("."))):
            return None
        if is_private(name):
            return None
        package, _, last = name.rpartition(".")
        if name.partition(".")[0] == "numpy":
            root: Template = self.provided("np")
            return functools.reduce(Attribute, name.split(".")[1:], root)
        statement = f"from {package} import {last}" if package else f"import {name}"
        return self.imported(statement, last, "_module")

    def of_object(self, obj: Any) -> Template | None:
        """A module, its namespace, or a function or a class that a module has by its own name."""
        if isinstance(obj, types.ModuleType):
            return self.of_module(obj.__name__) if sys.modules.get(obj.__name__) is obj else None
        if type(obj) is dict and isinstance(name := obj.get("__name__"), str):
            if getattr(sys.modules.get(name), "__dict__", None) is obj:
                return (module := self.of_module(name)) and call("vars", module)
        name, home = getattr(obj, "__name__", None), getattr(obj, "__module__", None)
        if not (
            callable(obj) and isinstance(name, str) and isinstance(home, str) and _is_name(name)
        ):
            return None
        parts = home.split(".")
        shortest = (
            1 if parts[0] in _LIBRARIES else len(parts)
        )  # a library's own modules are private
        for length in range(shortest, len(parts) + 1):
            module_name = ".".join(parts[:length])
            if getattr(sys.modules.get(module_name), "__dict__", {}).get(name) is obj:
                if module_name == "builtins":
                    return self.provided(name)
                return (module := self.of_module(module_name)) and module.attribute(name)
        return None

    def of_function(self, function: Any) -> Template:
        """The one that is dumped, which may have no name outside this process."""
        if found := self.of_object(function):
            return found
        alias = "function" + "_" * ("function" in self.avoided)
        self.assignments[alias] = str(self.provided("named").call(reference_to(function)))
        return Name(alias)


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


class Wording:
    def __init__(self, request: Request, typed: Typed, local_names: set[str]) -> None:
        assert typed.interface is not None
        self.request, self.typed, self.interface = request, typed, typed.interface
        self.labels = {path.var.name: path.label for path in typed.guards.paths}
        self.objects = {str(path.label): path.obj for path in typed.guards.paths}
        self.parameters = [*request.names, *request.kwargs]
        self.imports = Imports({*self.parameters, *local_names})
        self.python = Name("python" + "_" * ("python" in self.imports.avoided))
        self.converts = False

    @property
    def aliases(self) -> set[str]:
        return self.imports.names | {self.python.name}

    def __call__(self, template: Template, keeps_conversions: bool = False) -> Template:
        outer, self.converts = self.converts, self.converts or keeps_conversions
        try:
            return template.rewritten(self.readable)
        finally:
            self.converts = outer

    def of_global(self, function: Template, name: str) -> Template:
        namespace = evaluate(function, self.typed.guards.scope).__globals__
        owner = self.imports.of_object(namespace) or self(function).attribute("__globals__")
        is_module = isinstance(namespace[name], types.ModuleType)
        return (is_module and self.imports.of_object(namespace[name])) or _member(owner, name)

    def readable(self, x: Template) -> Template | None:
        match x:
            case Parameter():
                return x
            case Variable(name):
                return self(self.with_defaults(self.labels[name]))
            case Call(Attribute(Name("np"), "float32" | "float64"), (Slot() as slot,)):
                return None if self.converts else slot  # generated code holds NumPy's floats
            case Call(Name("module"), (Literal(name),)) if found := self.imports.of_module(
                name.replace("_operator", "operator")
            ):
                return found
            case Call(Name("module"), (Literal(name),)) if is_private(name):
                raise OneCall("its native code calls private parts of a library")
            case Attribute(Attribute(Attribute(Name("np"), "random"), "mtrand"), "_rand"):
                return self.imports.provided("np").attribute("random")
            case Attribute(owner, name) if is_private_member(self.objects.get(str(owner)), name):
                raise OneCall("its native code reads private parts of a library's object")
            case Name("function"):
                return self.imports.of_function(self.request.function)
            case Name("boxed"):
                return self.python.attribute("objects")
            case Name("python"):
                return self.python
            case Name("draws"):
                self.imports.assignments["draws"] = f"{self.imports.provided('Draws')}()"
                return x
            case Name(name) if name in _PROVIDED or x == NP or hasattr(builtins, name):
                return self.imports.provided(name)
            case Attribute() | Item() | Call() if str(x) in self.objects:
                return self.outside(x)
        return None

    def outside(self, label: Template) -> Template | None:
        """What is reached through the function, and not an argument, may have a shorter name."""
        if any(isinstance(part, Parameter) for part in label.walk()):
            return None
        obj = self.objects[str(label)]
        is_fixed = not callable(obj) or getattr(obj, "__module__", None) is not None
        if is_fixed and (found := self.imports.of_object(obj)):
            return found
        match label:
            case Item(owner, Literal(str(name))):
                return _member(self(owner), name)
        return None

    def with_defaults(self, label: Template) -> Template:
        """A simple default value becomes a parameter of the generated function too."""
        match label:
            case Item(Attribute(Name("function"), "__defaults__"), Literal(position)):
                code = self.request.function.__code__
                name = code.co_varnames[code.co_argcount + position]
                default = self.request.function.__defaults__[position]
            case Item(Attribute(Name("function"), "__kwdefaults__"), Literal(name)):
                default = self.request.function.__kwdefaults__[name]
            case _:
                return label
        if not (is_key(default) or (type(default) is float and abs(default) < float("inf"))):
            return label
        if (parameter := f"{name}={default!r}") not in self.parameters:
            self.parameters += ["*"] * ("*" not in self.parameters) + [parameter]
        return Parameter(name)

    def name_inputs(self, program: Block) -> None:
        """Tells apart those that have one name, as `layers_0_w` and `layers_1_w`."""
        counts = Counter(param.name for param in program.params)
        for param, variable in zip(program.params, self.interface.inputs, strict=True):
            label = self.labels.get(variable)
            if label is None or isinstance(label, Parameter) or is_length(label):
                continue
            if isinstance(default := self.with_defaults(label), Parameter):
                param.name = default.name
            elif counts[param.name] > 1:
                param.name = longer_identifier(label)

    def reword_calls(self, programs: list[Block]) -> None:
        for op in (op for program in programs for op in program.walk() if op.kind is Kind.CALL):
            op.attr = dataclasses.replace(op.callback, template=self(op.callback.template))

    def boundary(self, suffix: str, program: Block, **templates: Template) -> Boundary:
        pairs = zip(program.params, self.interface.inputs, strict=False)
        inputs = {
            p: str(self(Variable(name))) if name in self.labels else name for p, name in pairs
        }
        for array, text in list(inputs.items()):  # a length that follows from others has no path
            for axis, length in enumerate(array.shape):
                if inputs.get(length) == "None":
                    inputs[length] = f"{text}.shape[{axis}]"
        after = [self(unconditional(statement)) for statement in self.interface.after]
        worded = {key: self(template) for key, template in templates.items()}
        name, parameters = f"{name_of(self.request.function)}_{suffix}", ", ".join(self.parameters)
        return Boundary(name, parameters, [], set(), inputs, after, **worded)  # type: ignore[arg-type]


def _member(namespace: Template, name: str) -> Template:
    match namespace:
        case Call(Name("vars"), (module,)) if _is_name(name):
            return module.attribute(name)
    return namespace.item(name)
