"""Writes the statements that make a program's changes to the caller's objects real.

They store only what the program has changed, since another thread may have changed the rest.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.interface import copy_of
from adcompiler._compiler.infer.boundary.outputs import Renderer
from adcompiler._compiler.infer.values import (
    UNBOUND,
    Abstract,
    Column,
    Maybe,
    Ref,
    Tup,
    Unread,
    describe_one,
)
from adcompiler._compiler.ir.nodes import Kind, Value
from adcompiler._compiler.ir.templates import (
    Call,
    Name,
    Syntax,
    Template,
    call,
    list_of,
    syntax,
    tuple_of,
)

_NEW, _IF_CHANGED = Name("_new_"), "if differs({}, _new_ := {}): {}"


def unconditional(statement: Template) -> Template:
    """The same write for people to read, in a form that takes no care of other threads."""
    match statement:
        case Call(Name("write_changes"), (target, new, _)):
            return syntax("{}[...] = {}", target, new)
        case Syntax(form, (_, new, store)) if form == _IF_CHANGED:
            return store.rewritten(lambda x: new if x == _NEW else None)
    return statement


class Writes:
    """`converted` are the inputs that are float copies of the caller's integer arrays."""

    def __init__(self, renderer: Renderer, converted: list[Value]) -> None:
        self.cx, self.inputs, self.renderer = renderer.cx, renderer.cx.inputs, renderer
        self.written: list[str] = []  # as in an `Interface`
        self.patched: list[str] = []
        of_objects = self._of_objects()
        self.statements = self._of_arrays(converted) + of_objects

    def _of_objects(self) -> list[Template]:
        cx, inputs = self.cx, self.inputs
        lines: list[Template] = []
        changed = False
        for key, contents in list(cx.state.items()):
            owner = key[0] if type(key) is tuple else key
            if owner.path is None or contents is inputs.initial(key):
                continue
            var, changed = owner.path.var, True
            if type(key) is tuple:
                if contents is UNBOUND:
                    continue
                is_global = type(owner.path.obj) is dict
                target = var.item(key[1]) if is_global else var.attribute("cell_contents")
                store = partial(syntax, "{} = {}", target)
                lines.append(self._replacement(store, inputs.initial(key), contents))
            elif owner.cls.obj is list:
                lines += self._of_list(owner, var, cx.force(contents))
            else:
                lines += self._of_fields(owner, var, cx.force(contents))
        others = [x.path for x in inputs.objects.values()]
        others += [path for path, x in inputs.loaded.items() if isinstance(x, Column)]
        for cls in dict.fromkeys(type(path.obj) for path in others if changed):
            if len(alike := [path.var for path in others if type(path.obj) is cls]) > 1:
                cx.guards.fact(call("distinct", *alike))
        if changed or cx.row_writes:
            self._expect_no_namespaces()
        return lines

    def _expect_no_namespaces(self) -> None:
        """An object and its `__dict__` are held apart, so neither shows a write to the other."""
        refs = [x.path for x in self.inputs.objects.values() if isinstance(x, Ref) and x.path]
        if not (dicts := {id(path.obj): path for path in refs if type(path.obj) is dict}):
            return
        rows = (x for table, _ in self.cx.row_writes for x in table.obj)
        for owner in (*(path.obj for path in refs), *rows):
            if type(owner).__dictoffset__ and (path := dicts.get(id(vars(owner)))):
                self.cx.refuse(f"{path.text} is the `__dict__` of an object that is used too")

    def _replacement(self, store: Callable[..., Template], old: Any, new: Abstract) -> Template:
        if isinstance(new, Maybe) and not new.optional:
            stored = store(self.renderer.render(new.value))
            return syntax("if {}: {}", self.renderer.slot(new.present), stored)
        rendered = self.renderer.render(new)
        if isinstance(old, Unread) and old.path in self.inputs.loaded:
            # A branch that was not taken hands on the old value.
            return syntax(_IF_CHANGED, old.path.var, rendered, store(_NEW))
        return store(rendered)

    def _of_list(self, owner: Ref, var: Template, contents: Abstract) -> list[Template]:
        if owner.appended_only:
            return [var.attribute("extend").call(self.renderer.elements(owner, contents))]
        before = self.inputs.initial(owner)
        if not (isinstance(before, Tup) and isinstance(contents, Tup)):
            return [syntax("{}[:] = {}", var, self.renderer.elements(owner, contents))]
        old, new = before.items, contents.items
        lines: list[Template] = []
        import difflib  # few functions come here, and it is slow to import

        edits = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        for kind, start, stop, first, last in reversed(edits):  # which keeps the positions valid
            if kind == "equal":
                continue
            paired = min(stop - start, last - first)
            if stop - start != last - first:
                added = list_of(map(self.renderer.render, new[first + paired : last]))
                if start + paired == len(old):
                    lines.append(var.attribute("extend").call(added))
                else:
                    lines.append(syntax("{}[{}:{}] = {}", var, start + paired, stop, added))
            for k in range(paired):
                store = partial(syntax, "{} = {}", var.item(start + k))
                lines.append(self._replacement(store, old[start + k], new[first + k]))
        return lines

    def _of_fields(self, owner: Ref, var: Template, contents: Any) -> list[Template]:
        before: Any = self.inputs.initial(owner)
        if contents.keys[: len(before.keys)] != before.keys:
            self.cx.refuse(f"a key is removed from {describe_one(owner)} that outlives the call")
        store = Name("object").attribute("__setattr__").call
        if owner.cls.obj is dict:
            store = partial(syntax, "{}[{}] = {}")  # type: ignore[assignment]
        old = before.entries
        return [
            self._replacement(partial(store, var, self.renderer.constant(key)), old.get(key), value)
            for key, value in contents.entries.items()
            if value is not old.get(key)
        ]

    def _of_arrays(self, converted: list[Value]) -> list[Template]:
        cx, inputs = self.cx, self.inputs.parameters
        roots = {
            op.args[0].root for op in cx.b.block.walk() if op.kind in (Kind.STORE, Kind.ASSIGN)
        }
        written = [value for value in inputs if value in roots]
        if not written:
            return []
        if self.inputs.copies:
            cx.refuse("an array that is not aligned may be written")
        if any(value in roots for value in converted):
            cx.refuse("an array of integers is differentiated and written")
        read = [value for value in inputs if value.shape and value not in roots]
        if any(getattr(x, "zero_d", False) for x in self.inputs.loaded.values()):
            cx.refuse(
                "an array of no dimensions may be part of one that is written",
                advice=Advice.NO_DIMENSIONS,
            )
        groups = [tuple_of(inputs[value].var for value in group) for group in (written, read)]
        if not cx.guards.fact(call("separate", *groups)):
            cx.refuse(
                "an array that is written is read-only, or shares memory with another",
                advice=Advice.SHARED_ARRAY,
            )
        overwritten = {op.args[0] for op in cx.b.block.ops if op.kind is Kind.ASSIGN}
        lines: list[Template] = []
        for value in written:
            var, new = inputs[value].var, self.renderer.slot(value)
            self.written.append(var.name)
            if value in overwritten:
                lines.append(syntax("{}[...] = {}", var, new))
            else:
                self.patched.append(var.name)
                lines.append(call("write_changes", var, new, copy_of(var.name)))
        return lines
