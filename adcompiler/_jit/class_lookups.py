"""Spells out the look-ups that guards make in a class that an earlier guard has fixed.

`runtime.member` walks the bases at each call, which takes ten times as long as asking each one.
"""

from typing import Any

from adcompiler._compiler.infer.boundary import runtime
from adcompiler._compiler.infer.boundary.links import can_change, namespace_of
from adcompiler._compiler.ir.templates import Call, Literal, Name, Template, call, syntax


class ClassLookups:
    def __init__(self, constants: dict[str, Any]) -> None:
        self.constants = constants  # the globals of the script
        self.fixed: dict[Template, Any] = {}  # the expressions whose object the guards have tested
        self.walked: set[type] = set()

    def constant(self, obj: Any) -> Name:
        self.constants[name := f"_k{len(self.constants)}_"] = obj
        return Name(name)

    def statements(self, var: Template, source: Template, on_miss: str) -> list[str]:
        """Those that bind a variable."""
        tests = []
        if source in self.fixed:
            self.fixed[var] = self.fixed[source]
        match source:
            case Call(Name("member"), (owner, Literal(name))) if owner in self.fixed:
                source = self.member(cls := self.fixed[owner], name)
                if cls not in self.walked:
                    self.walked.add(cls)
                    tests.append(
                        f"if {owner}.__mro__ is not {self.constant(cls.__mro__)}: {on_miss}"
                    )
            case Call(Name("fields"), (owner,)) if call("type", owner) in self.fixed:
                cls = self.fixed[call("type", owner)]
                if cls.__dictoffset__ and not runtime.slots_of(cls):
                    source = owner.attribute("__dict__")
        return [*tests, f"{var} = {source}"]

    def member(self, cls: type, name: str) -> Template:
        found: Template = self.constant(runtime.ABSENT)
        for base in reversed(cls.__mro__):
            if can_change(base):
                own = self.constant(namespace_of(base))
                found = syntax("({} if {} in {} else {})", own.item(name), name, own, found)
            elif name in vars(base):
                found = self.constant(vars(base)[name])
        return found
