"""A module of LLVM text: its definitions by name, and its metadata."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.builder.registers import Reg, symbol

if TYPE_CHECKING:
    from adcompiler._compiler.backends.llvm.builder.functions import Function

# Endings of instructions, which name the metadata that every module has.
INVARIANT = ", !invariant.load !0"  # a load from memory that never changes
LIKELY = ", !prof !1"  # a branch that nearly always takes its first side
_SYMBOL = re.compile(r"@([\w.$-]+)")


class Effort(enum.Enum):
    """How hard LLVM works on a function. Each step takes about three times as long."""

    LEAST = enum.auto()  # for code that runs once in a call, and mostly calls other code
    QUICK = enum.auto()  # a few passes, for loops that are plain or already vectorised
    FULL = enum.auto()


class Module:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}  # a definition replaces a declaration
        self._shared: dict[str, str] = {}
        self._efforts: dict[str, Effort] = {}  # of the functions that are not mere helpers
        self._declarations: dict[str, str] = {}  # of those
        self._metadata = ["!{}", '!{!"branch_weights", i32 4000, i32 1}', '!{!"memory"}']

    def alias_tag(self) -> str:
        """Ends a load or a store, and tells LLVM that accesses with other tags are elsewhere."""
        number = len(self._metadata)
        self._metadata += [f'!{{!"m{number}", !2, i64 0}}', f"!{{!{number}, !{number}, i64 0}}"]
        return f", !tbaa !{number + 1}"

    def external(self, name: str) -> Reg:
        """The address of a variable that is defined elsewhere."""
        self.definitions.setdefault(name, f"@{name} = external global i8")
        return symbol(name)

    def declare(self, name: str, returns: str, types: Iterable[str], attributes: str = "") -> Reg:
        if name not in self.definitions:
            signature = f"{returns} @{name}({', '.join(types)})"
            self.definitions[name] = f"declare {signature} nounwind {attributes}"
        return symbol(name)

    def define(
        self,
        name: str,
        returns: str,
        parameters: Sequence[str],
        body: str,
        attributes: str = "",
        effort: Effort | None = None,
    ) -> None:
        """`returns` may begin with a linkage. A function with no `effort` gets its callers'."""
        signature = f"{returns} @{name}({', '.join(parameters)})"
        attributes += " noinline optnone" * (effort is Effort.LEAST)
        attributes += f" {machine.function_attributes()}"
        self.definitions[name] = f"define {signature} {attributes} {{\n{body}\n}}"
        if effort is not None:
            self._efforts[name], self._declarations[name] = effort, f"declare {signature} nounwind"

    def share(self, function: Function, returns: str = "void") -> str:
        """Defines a plain function and gives its name. Identical ones are kept once."""
        key = function.body() + str(list(map(str, function.arguments)))
        if key not in self._shared:
            name = self._shared[key] = f"kernel{len(self._shared)}"
            function.define(name, f"hidden {returns}", effort=Effort.QUICK)
        return self._shared[key]

    def text(self) -> str:
        return self._with_metadata(self.definitions.values())

    def text_for(self, *efforts: Effort) -> str:
        """The functions of these efforts, with their helpers. Empty if there is none."""
        pending = [name for name, effort in self._efforts.items() if effort in efforts]
        found: dict[str, str] = {}
        while pending:
            if (name := pending.pop()) not in found:
                is_elsewhere = name in self._efforts and self._efforts[name] not in efforts
                found[name] = (self._declarations if is_elsewhere else self.definitions)[name]
                pending += _SYMBOL.findall(found[name])
        return self._with_metadata(found.values()) if found else ""

    def _with_metadata(self, definitions: Iterable[str]) -> str:
        metadata = (f"!{number} = {node}" for number, node in enumerate(self._metadata))
        return "\n".join([*definitions, *metadata, ""])
