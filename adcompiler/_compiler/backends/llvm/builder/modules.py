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


# LLVM's time for each character of text, and the least that is worth a thread: about 10 ms.
_COSTS = {Effort.LEAST: 1, Effort.QUICK: 3, Effort.FULL: 7}
_LEAST_SHARE = 30_000
_COST_OF_A_SECOND = 1_500_000  # in the long functions for which it matters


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
            # It may end up in another object file, at any distance from its callers.
            declaration = f"declare {signature.removeprefix('dso_local ')} nounwind"
            self._efforts[name], self._declarations[name] = effort, declaration

    def share(self, function: Function, returns: str = "void") -> str:
        """Defines a plain function and gives its name. Identical ones are kept once."""
        key = function.body() + str(list(map(str, function.arguments)))
        if key not in self._shared:
            name = self._shared[key] = f"kernel{len(self._shared)}"
            function.define(name, f"dso_local {returns}", effort=Effort.QUICK)
        return self._shared[key]

    def text(self) -> str:
        return self._with_metadata(self.definitions.values())

    def seconds(self) -> float:
        """Roughly how much processor time LLVM needs for it."""
        costs = (_COSTS[x] * len(self.definitions[name]) for name, x in self._efforts.items())
        return sum(costs) / _COST_OF_A_SECOND

    def split(self, most: int) -> list[tuple[str, str]]:
        """Shares that LLVM can compile side by side, each in about the same time.

        A share is the text of its functions of full effort, and that of the others.
        """
        needs = {name: self._needs(name) for name in self._efforts}
        costs = {
            name: _COSTS[effort] * sum(map(len, needs[name].values()))
            for name, effort in self._efforts.items()
        }
        count = max(1, min(most, len(costs), sum(costs.values()) // _LEAST_SHARE))
        shares: list[list[str]] = [[] for _ in range(count)]
        totals = [0] * count
        for name in sorted(costs, key=costs.__getitem__, reverse=True):
            shares[lightest := totals.index(min(totals))].append(name)
            totals[lightest] += costs[name]

        def text_of(share: list[str], is_full: bool) -> str:
            names = [name for name in share if (self._efforts[name] is Effort.FULL) == is_full]
            found = {key: text for name in names for key, text in needs[name].items()}
            found |= {name: self.definitions[name] for name in names}
            return self._with_metadata(found.values()) if found else ""

        return [(text_of(share, True), text_of(share, False)) for share in shares]

    def _needs(self, function: str) -> dict[str, str]:
        """Its definition, those of its helpers, and the declarations of what else it names."""
        found = {function: self.definitions[function]}
        pending = _SYMBOL.findall(found[function])
        while pending:
            if (name := pending.pop()) not in found:
                found[name] = self._declarations.get(name) or self.definitions[name]
                pending += _SYMBOL.findall(found[name])
        return found

    def _with_metadata(self, definitions: Iterable[str]) -> str:
        metadata = (f"!{number} = {node}" for number, node in enumerate(self._metadata))
        return "\n".join([*definitions, *metadata, ""])
