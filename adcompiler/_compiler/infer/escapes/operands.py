"""Writes the inputs of an escape as templates.

Numbers and arrays go as copies. So may a list, a dict or an object, if the code is known to be
unable to reach anything else and is then seen to leave the copy alone. Any other object that typed
code holds has to be boxed: made by Python, and used only through escapes.
"""

import ast
import io
import logging
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import gast

from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.boundary.outputs import Renderer
from adcompiler._compiler.infer.context import NeedsOriginals, Structure, Unsuitable
from adcompiler._compiler.infer.values import (
    UNBOUND,
    Abstract,
    Arr,
    Bound,
    Boxed,
    Closure,
    Column,
    Gathered,
    Handle,
    Lazy,
    Maybe,
    Mixed,
    Num,
    Opaque,
    Record,
    Ref,
    Static,
    Stream,
    Thrown,
    Unread,
    has_typed_methods,
    is_emulated,
)
from adcompiler._compiler.ir.nodes import Kind, Value
from adcompiler._compiler.ir.templates import Name, Template, syntax
from adcompiler._errors import Obstacle
from adcompiler._source.fragments import OPERAND, Form
from adcompiler._source.origin import is_trusted

if TYPE_CHECKING:
    from adcompiler._compiler.infer.escapes.recovery import Recovery

_MISSING = Name("MISSING")
# They only show what they are given.
_READERS = frozenset({"logging", "pprint", "warnings", "_warnings"})
# Their functions keep nothing between calls, and reach only what they are given.
_CLOSED = _READERS | frozenset(
    "bisect _bisect builtins cmath collections _collections copy decimal fractions functools "
    "_functools heapq _heapq itertools json math numpy operator _operator re scipy statistics "
    "string textwrap time".split()
)
_DISPLAYS = gast.List, gast.Dict, gast.ListComp, gast.DictComp


def _package(obj: Any) -> str:
    """The one that a module, a function or a class belongs to. Drawing at random is not closed."""
    if type(obj) is FunctionType and not is_trusted(obj.__code__.co_filename):
        return ""  # whatever its `__module__` says
    owner = getattr(obj, "__self__", None)
    home = obj.__name__ if type(obj) is type(ast) else getattr(obj, "__module__", None)
    home = str(home or getattr(owner, "__name__", None) or type(obj).__module__)
    return "random" if "random" in home or "stats" in home else home.partition(".")[0]


class Operands(Renderer):
    """`values` are those of the operand nodes, and then those of the variables."""

    cx: "Recovery"

    def __init__(
        self,
        cx: "Recovery",
        shell: Any,
        form: Form,
        operands: Sequence[tuple[Any, Abstract]],
        values: Sequence[Abstract],
        obstacle: Obstacle,
        keeps: bool,
    ) -> None:
        super().__init__(cx)
        self.obstacle, self.keeps = obstacle, keeps
        self.is_closed, self.is_reordered = True, False
        self.has_values = self.has_copies = False  # the second means arrays or containers
        self.copied: list[Abstract] = []  # the containers
        self.is_reader = isinstance(shell, ast.Call) and _is_reader(form, operands[:1])
        self.is_reader &= not _prints_to_a_buffer(operands)
        self.note_globals(shell)
        self.borrowed: dict[Value, Value] = {}
        self.templates = list(map(self.render, values))
        fresh = [x for node, x in operands if isinstance(node, _DISPLAYS)]
        changed = values[0] if form is Form.METHOD else _stored_into(shell, values)
        if isinstance(shell, ast.stmt) and any(getattr(x, "zero_d", False) for x in values):
            raise NeedsOriginals(*obstacle)  # typed code holds such an array as a number
        if self.is_reordered and not (self.is_closed or self.is_reader):
            raise NeedsOriginals(*obstacle)  # unseen code may tell that the copy is in C order
        if not self.is_closed and _sets_by_name(shell, values):
            if any(isinstance(getattr(x, "obj", None), type | type(ast)) for x in values[1:]):
                raise NeedsOriginals(*obstacle)  # typed code may have read what it sets
        for x in self.copied:
            may_stay = self.is_reader or (self.is_closed and not keeps and x is not changed)
            if not may_stay and x not in fresh:
                cx.box(x, obstacle)

    def note_globals(self, shell: Any) -> None:
        cx = self.cx
        for part in ast.walk(shell):
            if isinstance(part, ast.Import | ast.ImportFrom) or _is_random(part):
                self.is_closed = False
            if not isinstance(part, ast.Name) or part.id.startswith("_ad_"):
                continue
            key = cx.key_of(part.id)
            if key and key[0].path and type(namespace := key[0].path.obj) is dict:
                found = namespace.get(part.id, print if isinstance(part.ctx, ast.Load) else None)
                if (callable(found) or type(found) is type(ast)) and _package(found) in _CLOSED:
                    if isinstance(known := cx.inputs.initial(key), Unread):
                        cx.inputs.load(known.path)  # which guards it
                else:
                    self.is_closed = False

    def expose(self, x: Any) -> None:
        if x.path is not None and not isinstance(x.path.obj, io.IOBase):
            self.cx.exposed[x.path] = None

    def render(self, x: Abstract) -> Template:
        cx = self.cx
        match x:
            case Unread():
                return self.render(cx.inputs.load(x.path))
            case Static() if x is UNBOUND:
                return _MISSING
            case Maybe() if not x.optional:
                return syntax(
                    "({} if {} else {})", self.render(x.value), self.slot(x.present), _MISSING
                )
            case Boxed():
                self.is_closed = False
                self.expose(x)
            case Static() if callable(x.obj) or type(x.obj) is type(ast):
                if _package(x.obj) not in _CLOSED:
                    self.is_closed = False
                    self.expose(x)
                if x.path is None and (name := name_of(x.obj)):
                    return name
            case Opaque() if not issubclass(x.cls, logging.Logger):
                cx.box(x, self.obstacle)
            case Lazy() | Stream() | Closure() | Bound() | Static(obj=set()):
                cx.box(x, self.obstacle)
            case Thrown() if not self.is_reader:
                cx.refuse("an exception that was caught is used")
            case Ref() | Record() | Column():
                self.note_container(x)
            case Arr() if len(x.value.shape) > 1 and not x.ordered:
                self.is_reordered = True
            case Num():
                self.has_values = True
                self.has_copies |= x.zero_d
                if x.loose and cx.unstable and (cx.site, _LOOSE) not in cx.decisions.conflicts:
                    cx.conflict(_LOOSE)
        return super().render(x)

    def note_container(self, x: Any) -> None:
        cx = self.cx
        if isinstance(x, Gathered):
            raise Unsuitable(Structure.GATHERED)
        if isinstance(x, Handle):
            raise Unsuitable(Structure.HEAP)
        if isinstance(x, Ref):
            is_odd = x.path and isinstance(cx.state.get(x) or cx.inputs.initial(x), Mixed)
            if is_odd or x in self.built or is_emulated(x):
                cx.box(x, self.obstacle)
        elif isinstance(x, Record) and x.cls.obj in cx.recorded:
            raise Unsuitable(Structure.RECORDS)
        if x.cls.obj not in (list, dict, tuple):
            if not self.is_reader or has_typed_methods(x):
                cx.box(x, self.obstacle)
            self.is_closed = False
            self.expose(x.cls)
        self.has_values = self.has_copies = True
        if x.cls.obj is not tuple:
            self.copied.append(x)

    def array(self, value: Value) -> Template:
        self.has_values = self.has_copies = True
        if self.keeps:  # typed code must not write it afterwards
            value = self.borrowed.get(value) or self.borrowed.setdefault(
                value, self.cx.b.like(Kind.BORROW, value)
            )
        return self.slot(value)


_LOOSE = "a number may be an int or a float"


def _sets_by_name(shell: Any, values: Sequence[Abstract]) -> bool:
    callee = getattr(values[0], "obj", None) if isinstance(shell, ast.Call) and values else None
    return any(callee is function for function in (setattr, delattr, vars))


def _is_random(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("random", "stats")


def _is_reader(form: Form, callee: Sequence[tuple[Any, Abstract]]) -> bool:
    if form not in (Form.OPERATION, Form.METHOD) or not callee:
        return False
    x = callee[0][1]
    if isinstance(x, Opaque):
        return issubclass(x.cls, logging.Logger)
    return isinstance(x, Static) and (x.obj is print or _package(x.obj) in _READERS)


def _prints_to_a_buffer(operands: Sequence[tuple[Any, Abstract]]) -> bool:
    """The text may be read back, and only the tape sees whether a number is made of it."""
    if not operands or getattr(operands[0][1], "obj", None) is not print:
        return False
    return any(
        isinstance(x, Boxed) and getattr(node, "attr", "") not in ("stdout", "stderr")
        for node, x in operands
    )


def _stored_into(shell: Any, values: Sequence[Abstract]) -> Abstract | None:
    """The container whose item or attribute a statement sets."""
    for part in ast.walk(shell):
        if isinstance(getattr(part, "ctx", None), ast.Store | ast.Del):
            owner = getattr(getattr(part, "value", None), "id", "")
            if owner.startswith(OPERAND):
                return values[int(owner.removeprefix(OPERAND))]
    return None
