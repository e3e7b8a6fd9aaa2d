"""Records what a specialisation assumed about its arguments and all that they lead to.

The record is a straight-line script: steps that name an object, and facts about those objects.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from adcompiler._compiler.infer.boundary import runtime

STEP, SAME, EQUAL, LAYOUT, RULE = "step", "is", "==", "layout", "rule"


class Line(NamedTuple):
    kind: str
    expression: str
    expected: Any  # for a step, the name that it binds


@dataclass(eq=False)
class Path:
    """The way to an object that exists before the call."""

    name: str  # its variable in the guard
    key: str  # an expression over the function `f`, `args` and `kwargs`
    text: str  # the same, as a reader would write it
    obj: Any


class Guards:
    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.scope = {**runtime.namespace(), "f": function, "args": args, "kwargs": kwargs}
        self.lines: list[Line] = []
        self.paths: dict[str, Path] = {}
        self._stated: set[str] = set()

    def root(self, expression: str, text: str = "") -> Path:
        return self._path(expression, expression, text or expression)

    def step(self, parent: Path, form: str, text: str = "") -> Path:
        """`form` is an expression with `@` for the parent, before any other `@`."""
        name, key, readable = (
            form.replace("@", part, 1) for part in (parent.name, parent.key, parent.text)
        )
        return self._path(name, key, text or readable)

    def _path(self, expression: str, key: str, text: str) -> Path:
        if key not in self.paths:
            path = Path(f"_v{len(self.paths)}_", key, text, eval(expression, self.scope))
            self.paths[key], self.scope[path.name] = path, path.obj
            self.lines.append(Line(STEP, expression, path.name))
        return self.paths[key]

    def state(self, kind: str, expression: str, expected: Any) -> None:
        if expression not in self._stated:
            self._stated.add(expression)
            self.lines.append(Line(kind, expression, expected))

    def fact(self, expression: str) -> Any:
        """Evaluates an expression, which must give the same at every later call."""
        value = eval(expression, self.scope)
        is_literal = type(value) in (str, bytes, int, tuple)
        self.state(EQUAL if is_literal else SAME, expression, value)
        return value
