"""Records what typing assumed about a call's arguments and all that they lead to.

The record is a list of guards, tested in order. Some give a name to an object, such as an
attribute of an argument, and the others compare an expression over those names with what it was.
"""

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

from adcompiler._compiler.infer.boundary import runtime
from adcompiler._compiler.ir.templates import (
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
from adcompiler._dataclasses import dataclass

# Every path starts from one of these, or from a module.
FUNCTION, ARGS, KWARGS = Name("f"), Name("args"), Name("kwargs")
ARGUMENT_COUNT, KEYWORDS = call("len", ARGS), call("tuple", KWARGS)
PARENT = Slot(0)  # in the step from one path to the next, as in `PARENT.attribute("w")`


class Test(enum.Enum):
    BIND = enum.auto()  # the subject can be evaluated; `expected` is the Variable that names it
    SAME = enum.auto()  # it is the very same object
    EQUAL = enum.auto()
    LAYOUT = enum.auto()  # it is an array that `runtime.fits` the expected layout
    RULE = enum.auto()  # it is a function with the same kind of rule


class Guard(NamedTuple):
    test: Test
    subject: Template
    expected: Any


class Parameter(Name):
    """In a path's label, the user's name for an argument."""


@dataclass(frozen=True, repr=False)
class Enclosed(Attribute):
    """In a path's label, the contents of a closure's cell, which the user knows as `variable`."""

    variable: str


@dataclass(eq=False)
class Path:
    """The way to an object that exists before the call."""

    var: Variable
    source: Template  # over the variables of earlier paths
    label: Template  # the whole way, as a reader would write it
    obj: Any

    @property
    def text(self) -> str:
        return readable(self.label)


def readable(label: Template) -> str:
    """For messages, whose reader knows a global or a closure's variable by its name alone."""
    return str(label.rewritten(_bare_variable))


def _bare_variable(x: Template) -> Template | None:
    match x:
        case Enclosed(variable=name) | Attribute(Call(Name("module")), name):
            return Name(name)
        case Attribute(Call(Name("evaluated")), _):
            return Name("a constant")
    return None


def identifier(label: Template) -> str:
    """A variable's name that recalls the label, such as `w_0` for `self.w[0]`, or else none."""
    match label:
        case Name(name) | Enclosed(variable=name) | Attribute(_, name):
            return name if name.isidentifier() else ""
        case Item(owner, Literal(key)) if stem := identifier(owner):
            return identifier(Name(f"{stem}_{key}"))
    return ""


def longer_identifier(label: Template) -> str:
    """One that tells apart labels with the same `identifier`, as `layers_0_w` does."""
    words = [x for x in _words(label) if not x.startswith("__") and x != "self"]
    name = "_".join(words[-3:] if words[-2:-1] and words[-2].isdigit() else words[-2:])
    return name if name.isidentifier() else identifier(label)


def _words(label: Template) -> Iterator[str]:
    """The names and the keys in it, from left to right."""
    match label:
        # A key may be any of the user's strings or numbers.
        case Name(word) | Literal(word) | Enclosed(variable=word):
            yield from "".join(c if f"_{c}".isidentifier() else " " for c in str(word)).split()
        case _:
            for part in label.children():
                yield from _words(part)
            if isinstance(label, Attribute):
                yield label.name


def is_length(source: Template) -> bool:
    match source:
        case Item(Attribute(_, "shape")):
            return True
    return False


def call_scope(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**runtime.NAMESPACE, FUNCTION.name: function, ARGS.name: args, KWARGS.name: kwargs}


class Guards:
    """Those of one attempt. `known` has each path that any attempt has made, by its source."""

    def __init__(self, scope: dict[str, Any], known: dict[Template, Path]) -> None:
        self.scope, self._known = scope, known
        self.paths: dict[Path, None] = {}  # those that are bound, in order
        self.stated: dict[Any, Guard] = {}

    def root(self, source: Template, label: Template | None = None) -> Path:
        if (path := self._known.get(source)) is None:
            var = Variable(f"_v{len(self._known)}_")
            path = Path(var, source, label or source, evaluate(source, self.scope))
            self._known[source] = path
        return self._bind(path)

    def step(self, parent: Path, step: Template, label: Template | None = None) -> Path:
        source = step.filled(lambda _: parent.var)
        return self.root(source, label or step.filled(lambda _: parent.label))

    def contents(self, cell: Path) -> Path:
        """`cell` is such as `f.__closure__[0]`."""
        label = None
        match cell.source:
            case Item(Attribute(function), Literal(position)):
                name = evaluate(function, self.scope).__code__.co_freevars[position]
                label = Enclosed(cell.label, "cell_contents", name)
        return self.step(cell, PARENT.attribute("cell_contents"), label)

    def label_of(self, source: Template) -> Template:
        labels = {path.var: path.label for path in self.paths}
        return source.rewritten(lambda x: labels.get(x) if isinstance(x, Variable) else None)

    def revisit(self, path: Path) -> Variable:
        """Binds a path that this attempt may not have come to yet, after those that lead to it."""
        if path not in self.paths:
            needed = set(path.source.walk())
            for earlier in self._known.values():
                if earlier.var in needed:
                    self.revisit(earlier)
        return self._bind(path).var

    def _bind(self, path: Path) -> Path:
        if path not in self.paths:
            self.paths[path], self.scope[path.var.name] = None, path.obj
            self.stated[path] = Guard(Test.BIND, path.source, path.var)
        return path

    def state(self, test: Test, subject: Template, expected: Any) -> None:
        self.stated.setdefault(subject, Guard(test, subject, expected))

    def fact(self, subject: Template) -> Any:
        """Evaluates an expression, which must give the same at every later call."""
        value = evaluate(subject, self.scope)
        is_literal = type(value) in (str, bytes, int, tuple, frozenset)
        self.state(Test.EQUAL if is_literal else Test.SAME, subject, value)
        return value

    def same_type(self, path: Path) -> None:
        self.fact(call("type", path.var))
