"""What `explain` gives."""

import html
import linecache
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from adcompiler._errors import Location
from adcompiler._jit import notebook

Line = tuple[str, str]  # its text, and its style in a notebook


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
        return [text for text, _ in self.lines()]

    def lines(self) -> list[Line]:
        lines = [(linecache.getline(self.filename, self.lineno).strip(), "code")]
        if self.behind:
            lines.append((f"which leads to {self.behind}: {self.behind.text}", ""))
        lines.append((self.advice, ""))
        heading = f"  {self.filename}:{self.lineno}: {self.reason}", ""
        return [heading, *((f"      {text}", style) for text, style in lines if text)]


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
        return "\n".join(text for text, _ in self._lines())

    def _repr_html_(self) -> str:
        styles: dict[str, Callable[[str], str]]
        styles = {"": html.escape, "code": notebook.highlighted, "heading": notebook.bold}
        return notebook.page([styles[style](text) for text, style in self._lines()])

    def _lines(self) -> list[Line]:
        stability = "type-stable" if self.type_stable else "not type-stable"
        speed = "native" if self.native else "not fully native"
        lines = [(f"{self.function}: {stability}, {speed}", "heading")]
        if self.type_stable:
            width = max((len(stack.name) for stack in self.stacks), default=0)
            lines.append(("stacks:" if self.stacks else "stacks: none", "heading"))
            lines += [(f"  {stack.name:{width}}  {stack.type}", "") for stack in self.stacks]
        for title, places in ("fallbacks:", self.fallbacks), ("branches not taken:", self.untaken):
            lines += [(title, "heading")] * bool(places)
            lines += [line for place in places for line in place.lines()]
        if self.awaits_a_call:
            lines.append(("The rest is typed once a call has shown what these lines give.", ""))
        elif not self.type_stable and not self.uses_tape:
            lines.append(("Python runs the function as it is.", ""))
        elif not self.type_stable:
            ending = "The tape runs the function, and each loop that can be typed is native."
            lines.append((ending, ""))
        return lines
