"""Python expressions as trees, for the code around a program: guards, results and callbacks.

A template has slots, which stand for a program's values. Templates are built and examined as
objects, and become text only where Python has to compile them or a person has to read them.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from adcompiler._dataclasses import dataclass


class Template:
    """Where a method or a function below takes any object, it makes a Literal of it if need be."""

    def attribute(self, name: str) -> "Attribute":
        return Attribute(self, name)

    def item(self, key: Any) -> "Item":
        return Item(self, _template(key))

    def call(self, /, *args: Any, **kwargs: Any) -> "Call":
        return Call(self, tuple(map(_template, (*args, *kwargs.values()))), tuple(kwargs))

    def children(self) -> Iterator["Template"]:
        for field in vars(self).values():
            for part in field if type(field) is tuple else (field,):
                if isinstance(part, Template):
                    yield part

    def walk(self) -> Iterator["Template"]:
        yield self
        for child in self.children():
            yield from child.walk()

    def rewritten(self, rule: Callable[["Template"], "Template | None"]) -> "Template":
        """A copy in which each outermost node that `rule` has an answer for is replaced by it."""

        def visit(field: Any) -> Any:
            if isinstance(field, Template):
                return rule(field) or type(field)(*map(visit, vars(field).values()))
            return tuple(map(visit, field)) if type(field) is tuple else field

        return visit(self)  # type: ignore[no-any-return]

    def filled(self, part: Callable[[int], "Template"]) -> "Template":
        return self.rewritten(lambda x: part(x.position) if isinstance(x, Slot) else None)

    def format(self, *values: str) -> str:
        """The text, with these in the slots."""
        return _text(self, values.__getitem__)

    def over(self, sequence: str, offset: int = 0) -> str:
        """The text, with the items of the named sequence in the slots."""
        return _text(self, lambda position: f"{sequence}[{offset + position}]")

    def __repr__(self) -> str:
        return _text(self, "{{{}}}".format)


@dataclass(frozen=True, repr=False)
class Slot(Template):
    position: int


@dataclass(frozen=True, repr=False)
class Name(Template):
    name: str


class Variable(Name):
    """A name that the guards bind to an object that exists before the call."""


@dataclass(frozen=True, repr=False)
class Literal(Template):
    """Anything that `repr` writes as Python. Unlike the values, 1, 1.0 and True are not equal."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and repr(self.value) == repr(other.value)


@dataclass(frozen=True, repr=False)
class Attribute(Template):
    owner: Template
    name: str


@dataclass(frozen=True, repr=False)
class Item(Template):
    owner: Template
    key: Template


@dataclass(frozen=True, repr=False)
class Call(Template):
    function: Template
    args: tuple[Template, ...]
    keywords: tuple[str, ...] = ()  # of the last of `args`


@dataclass(frozen=True, repr=False)
class Infix(Template):
    """One operator between each operand and the next, as in `0 < n < 9`."""

    operator: str
    operands: tuple[Template, ...]


@dataclass(frozen=True, repr=False)
class Display(Template):
    brackets: str  # "()", "[]" or "{}"
    items: tuple[Template, ...]


@dataclass(frozen=True, repr=False)
class Syntax(Template):
    """Any other expression or statement. `form` has `{}` where each of the parts goes."""

    form: str
    parts: tuple[Template, ...]


NP = Name("np")


def _template(x: Any) -> Template:
    return x if isinstance(x, Template) else Literal(x)


def call(function: str, /, *args: Any) -> Call:
    return Name(function).call(*args)


def infix(operator: str, *operands: Any) -> Infix:
    return Infix(operator, tuple(map(_template, operands)))


def syntax(form: str, *parts: Any) -> Syntax:
    return Syntax(form, tuple(map(_template, parts)))


def tuple_of(items: Iterable[Template]) -> Display:
    return Display("()", tuple(items))


def list_of(items: Iterable[Template]) -> Display:
    return Display("[]", tuple(items))


def dict_of(pairs: Iterable[tuple[Any, Any]]) -> Display:
    return Display("{}", tuple(syntax("{}: {}", *pair) for pair in pairs))


def _text(template: Template, slot: Callable[[int], str]) -> str:
    def text(x: Template) -> str:
        match x:
            case Name():
                return x.name
            case Call():
                prefixes = [""] * (len(x.args) - len(x.keywords)) + [f"{k}=" for k in x.keywords]
                args = map(str.__add__, prefixes, map(text, x.args))
                return f"{text(x.function)}({', '.join(args)})"
            case Literal():
                return repr(x.value)
            case Attribute():
                return f"{text(x.owner)}.{x.name}"
            case Item():
                return f"{text(x.owner)}[{text(x.key)}]"
            case Slot():
                return slot(x.position)
            case Infix():
                return f"({f' {x.operator} '.join(map(text, x.operands))})"
            case Display():
                comma = "," * (x.brackets == "()" and len(x.items) == 1)
                return f"{x.brackets[0]}{', '.join(map(text, x.items))}{comma}{x.brackets[1]}"
        assert isinstance(x, Syntax)
        return x.form.format(*map(text, x.parts))

    return text(template)


def evaluate(x: Template, scope: dict[str, Any]) -> Any:
    """The value of a template with no slots. The usual nodes are spared Python's compiler."""
    match x:
        case Name() if x.name in scope:
            return scope[x.name]
        case Literal():
            return x.value
        case Attribute():
            return getattr(evaluate(x.owner, scope), x.name)
        case Item():
            return evaluate(x.owner, scope)[evaluate(x.key, scope)]
        case Call(keywords=()):
            return evaluate(x.function, scope)(*(evaluate(arg, scope) for arg in x.args))
    return eval(x.name if isinstance(x, Name) else str(x), scope)
