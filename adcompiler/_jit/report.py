"""What `explain` gives."""

import linecache
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from adcompiler._errors import Location


class StackInfo(NamedTuple):
    """Holds one variable's values, from the forward pass for the backward pass."""

    name: str
    type: str


class _Place(NamedTuple):
    filename: str
    lineno: int
    reason: str


class Fallback(_Place):
    """A place where work is left to Python. It unpacks as its first three fields."""

    behind: Location | None = None  # the line of a library that this one leads to
    advice: str = ""

    def text(self) -> list[str]:
        lines = [linecache.getline(self.filename, self.lineno).strip()]
        if self.behind:
            lines.append(f"which leads to {self.behind}: {self.behind.text}")
        lines.append(self.advice)
        heading = f"  {self.filename}:{self.lineno}: {self.reason}"
        return [heading, *(f"      {line}" for line in lines if line)]


@dataclass(frozen=True, repr=False)
class Report:
    function: str
    type_stable: bool  # no type is looked up at run time
    native: bool  # no loop and no arithmetic is left to Python
    stacks: list[StackInfo]
    fallbacks: list[Fallback]
    uses_tape: bool = True  # if it is not type-stable; a call with no derivative needs none
    # Branches that have no native form, and cost nothing for as long as no call takes them.
    untaken: Sequence[Fallback] = ()
    awaits_a_call: bool = False  # the types of what Python gives are not known yet

    def __repr__(self) -> str:
        stability = "type-stable" if self.type_stable else "not type-stable"
        lines = [f"{self.function}: {stability}, {'native' if self.native else 'not fully native'}"]
        if self.type_stable:
            width = max((len(stack.name) for stack in self.stacks), default=0)
            lines.append("stacks:" if self.stacks else "stacks: none")
            lines += [f"  {stack.name:{width}}  {stack.type}" for stack in self.stacks]
        for title, places in ("fallbacks:", self.fallbacks), ("branches not taken:", self.untaken):
            lines += [title] * bool(places)
            lines += [line for place in places for line in place.text()]
        if self.awaits_a_call:
            lines.append("The rest is typed once a call has shown what these lines give.")
        elif not self.type_stable and not self.uses_tape:
            lines.append("Python runs the function as it is.")
        elif not self.type_stable:
            lines.append("The tape runs the function, and each loop that can be typed is native.")
        return "\n".join(lines)
