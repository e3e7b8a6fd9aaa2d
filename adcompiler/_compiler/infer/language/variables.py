"""Frames, and the reading and writing of local, enclosing and global variables."""

import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from adcompiler._compiler.infer.boundary import kinds
from adcompiler._compiler.infer.boundary.guards import PARENT, Guards
from adcompiler._compiler.infer.boundary.inputs import constant
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.context import Context, Dead, Decisions
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.merging import RETURNED
from adcompiler._compiler.infer.values import (
    UNBOUND,
    Abstract,
    Arr,
    Boxed,
    Frame,
    Maybe,
    Num,
    Scope,
    Static,
    Unread,
)
from adcompiler._compiler.ir.nodes import FALSE, Block, Value
from adcompiler._compiler.ir.templates import Name, call
from adcompiler._errors import Location
from adcompiler._source.origin import is_library

# Flags of a frame: the rest of this trip is skipped; the loop is left; the loop has ended.
SKIP, STOP, DONE, RESULT = "%skip", "%stop", "%done", "%result"


# How far typing has come: the writes so far, the block, its number of operations, and the state.
Mark = tuple[int, Block, int, dict[Any, Abstract]]


class Operation:
    """The typing of one expression or statement, which is kept in case it fails."""

    __slots__ = "node", "parent", "start", "seen", "given"

    def __init__(self, node: Any, parent: "Operation | None", start: Mark) -> None:
        self.node, self.parent, self.start = node, parent, start
        # For each part that has been evaluated: its value, and the marks before and after.
        self.seen: dict[Any, tuple[Abstract, Mark, Mark]] = {}
        self.given: dict[Any, Abstract] = {}  # the parts that are not to be evaluated again


class Scopes(Context):
    operation: Operation

    def __init__(self, guards: Guards, decisions: Decisions) -> None:
        super().__init__(guards, decisions)
        self.operation = Operation(None, None, self.mark())

    def at(self, node: Any) -> None:
        frame = self.frame
        self.site = (*frame.site, node)
        if frame.function.path is not None and node.lineno:
            filename, known = frame.function.obj.__code__.co_filename, self.b.where
            here = Location(filename, node.lineno, frame.name)
            # Inside an installed library, the line to show is still the user's.
            if known is None or is_library(known.filename) or not is_library(filename):
                self.b.where, self.behind = here, None
            else:
                self.behind = here

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        outer = getattr(self, "frame", None), self.site, self.b.where, self.behind, self.operation
        self.frame, self.operation = frame, Operation(None, None, self.mark())
        try:
            yield
        finally:
            before, self.site, self.b.where, self.behind, self.operation = outer
            self.frame = before or frame

    def mark(self) -> Mark:
        return self.writes, self.b.block, len(self.b.block.ops), self.state

    @contextmanager
    def entering(self, frame: Frame) -> Iterator[None]:
        """Runs a new frame, and then forgets its variables unless something has kept them."""
        with self.within(frame):
            self.set_flags(FALSE, SKIP, STOP, RETURNED)
            yield
            for name in (SKIP, STOP, RESULT, *(() if frame.captured else (RETURNED, *frame.names))):
                self.state.pop((frame, name), None)
            if frame.captured:
                self.set_flags(FALSE, RETURNED)

    def capture(self) -> Frame:
        frame: Frame | None = self.frame
        while frame is not None:
            frame.captured, frame = True, frame.parent
        return self.frame

    def flag(self, name: str) -> Value:
        return self.state[self.frame, name].value  # type: ignore[attr-defined,no-any-return]

    def set_flags(self, value: Value, *names: str) -> None:
        for name in names:
            self.state[self.frame, name] = _CLEAR if value is FALSE else Num(value)

    def mangled(self, name: str) -> str:
        if name.startswith("__") and not name.endswith("__"):
            if owner := (self.frame.class_name or "").lstrip("_"):
                return f"_{owner}{name}"
        return name

    def key_of(self, name: str) -> tuple[Scope, str] | None:
        """Where a variable is in the state. None if it is one of our own globals."""
        frame: Frame | None = self.frame
        while frame is not None and name not in frame.global_names:
            if name in frame.names:
                return frame, name
            frame = frame.parent
        function, name = self.frame.function, self.mangled(name)
        if function.path is None:
            return None
        cells = function.obj.__code__.co_freevars
        if frame is None and name in cells:
            cell = PARENT.attribute("__closure__").item(cells.index(name))
            return self.inputs.scope(self.guards.step(function.path, cell)), "contents"
        home = self.guards.step(function.path, PARENT.attribute("__globals__"))
        return self.inputs.scope(home), name

    def read(self, name: str) -> Abstract:
        key = self.key_of(name)
        if key is None:
            return self._own_global(name)
        is_local = isinstance(key[0], Frame)
        self.expect_unshared(key)
        value = self.state.get(key) or (UNBOUND if is_local else self.inputs.initial(key))
        if isinstance(value, Maybe) and not value.optional:
            self.check(value.present, f"`{name}` is unbound")
            value = value.value
        if isinstance(value, Unread):
            value = self.inputs.load(value.path)
        if value is not UNBOUND:
            return value
        if is_local or key[1] != name or not hasattr(builtins, name):
            raise Dead(f"`{name}` is unbound")
        return self._builtin(name)

    def _builtin(self, name: str) -> Abstract:
        """Programs do add to the built-in names, and tests replace them."""
        assert self.frame.function.path is not None
        home = self.guards.step(self.frame.function.path, PARENT.attribute("__builtins__"))
        path = self.guards.step(home, PARENT.item(name), call("module", "builtins").attribute(name))
        loaded = self.inputs.load(path)
        is_original = isinstance(loaded, Static) and name_of(path.obj) == Name(name)
        return Static(path.obj) if is_original or name in ("NotImplemented", "Ellipsis") else loaded

    def expect_unshared(self, key: tuple[Scope, str]) -> None:
        if key[0].path and (shared := self.decisions.lessons.boxed):
            if variable_label(*key) in shared:
                self.refuse(f"`{key[1]}` is also used by a line that runs in Python")

    def _own_global(self, name: str) -> Abstract:
        function = self.frame.function.obj
        if name in (cells := function.__code__.co_freevars):
            return constant(function.__closure__[cells.index(name)].cell_contents)
        scope = function.__globals__ if name in function.__globals__ else vars(builtins)
        found = scope[name]
        if type(found) in (list, dict) and kinds.package_of(function) == "scipy":
            if found and all(type(key) is str for key in found):  # a table of options
                return containers.adopt(self, found)
        return constant(found)

    def write(self, name: str, value: Abstract) -> None:
        key = self.key_of(name) or self.refuse("a library's global is written")
        if key[0] is not self.frame:
            self.expect_unshared(key)
            self.writes += 1
            self.changed.add(key)
        if isinstance(value, Num | Arr) and self.frame.function.path is not None:
            if value.value.const is None and not value.value.name:
                value.value.name = name
        elif self.decisions.keeps_calls and isinstance(value, Num | Arr):
            self.decisions.library_names.setdefault(value.value, name)
        elif self.decisions.keeps_calls and isinstance(value, Boxed) and value.handle.const is None:
            value.handle.name = value.handle.name or name
        self.state[key] = value


_CLEAR = Num(FALSE)


def variable_label(scope: Scope, name: str) -> str:
    assert scope.path is not None
    return f"{name} in {scope.path.label}"
