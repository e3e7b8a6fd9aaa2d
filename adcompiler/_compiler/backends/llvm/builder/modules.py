"""A module of LLVM text: its definitions by name, and its metadata."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from adcompiler._compiler.backends.llvm.builder.registers import Reg, symbol

if TYPE_CHECKING:
    from adcompiler._compiler.backends.llvm.builder.functions import Function

# Endings of instructions, which name the metadata that every module has.
INVARIANT = ", !invariant.load !0"  # a load from memory that never changes
LIKELY = ", !prof !1"  # a branch that nearly always takes its first side


class Module:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}  # a definition replaces a declaration
        self._shared: dict[str, str] = {}
        self._metadata = ["!{}", '!{!"branch_weights", i32 4000, i32 1}', '!{!"memory"}']

    def alias_tag(self) -> str:
        """Ends a load or a store, and tells LLVM that accesses with other tags are elsewhere."""
        number = len(self._metadata)
        self._metadata += [f'!{{!"m{number}", !2, i64 0}}', f"!{{!{number}, !{number}, i64 0}}"]
        return f", !tbaa !{number + 1}"

    @functools.cached_property
    def kernels(self) -> Module:
        """A companion for plain functions that this module calls. It gets fewer passes."""
        return Module()

    def external(self, name: str) -> Reg:
        """The address of a variable that is defined elsewhere."""
        self.definitions.setdefault(name, f"@{name} = external global i8")
        return symbol(name)

    def declare(self, name: str, returns: str, types: Iterable[str], attributes: str = "") -> Reg:
        if name not in self.definitions:
            signature = f"{returns} @{name}({', '.join(types)})"
            self.definitions[name] = f"declare {signature} nounwind {attributes}"
        return symbol(name)

    def share(self, function: Function, returns: str = "void") -> str:
        """Gives a name for a function of another module, where identical ones are kept once."""
        returns = f"hidden {returns}"
        key = function.text("", returns)
        if key not in self._shared:
            name = self._shared[key] = f"kernel{len(self._shared)}"
            function.define(name, returns)
            self.declare(name, returns, (argument.type for argument in function.arguments))
        return self._shared[key]

    def text(self) -> str:
        metadata = (f"!{number} = {node}" for number, node in enumerate(self._metadata))
        return "\n".join([*self.definitions.values(), *metadata, ""])
