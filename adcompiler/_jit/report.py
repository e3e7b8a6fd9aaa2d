"""What `explain` gives."""

import linecache
from dataclasses import dataclass
from typing import NamedTuple


class StackInfo(NamedTuple):
    """Holds one variable's values, from the forward pass for the backward pass."""

    name: str
    type: str


class Fallback(NamedTuple):
    """A place where work is left to the interpreter."""

    filename: str
    lineno: int
    reason: str


@dataclass(frozen=True, repr=False)
class Report:
    function: str
    type_stable: bool  # no type is looked up at run time
    native: bool  # no loop and no arithmetic is left to the interpreter
    stacks: list[StackInfo]
    fallbacks: list[Fallback]
    uses_tape: bool = True  # if it is not type-stable; a call with no derivative needs none

    def __repr__(self) -> str:
        stability = "type-stable" if self.type_stable else "not type-stable"
        lines = [f"{self.function}: {stability}, {'native' if self.native else 'not fully native'}"]
        if self.type_stable:
            width = max((len(stack.name) for stack in self.stacks), default=0)
            lines.append("stacks:" if self.stacks else "stacks: none")
            lines += [f"  {stack.name:{width}}  {stack.type}" for stack in self.stacks]
        lines += ["fallbacks:"] * bool(self.fallbacks)
        for filename, lineno, reason in self.fallbacks:
            lines.append(f"  {filename}:{lineno}: {reason}")
            lines += [
                f"      {text}" for text in [linecache.getline(filename, lineno).strip()] if text
            ]
        if not self.type_stable and not self.uses_tape:
            lines.append("Python runs the function as it is.")
        elif not self.type_stable:
            lines.append(
                "The interpreter runs the function, and each loop that can be typed is native."
            )
        return "\n".join(lines)
