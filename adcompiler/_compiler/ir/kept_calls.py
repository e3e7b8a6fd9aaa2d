"""The calls that a dump shows as calls, where a run has their operations in place."""

from dataclasses import replace

from adcompiler._compiler.ir.nodes import Block, Callback
from adcompiler._compiler.ir.templates import Slot, Template
from adcompiler._dataclasses import dataclass


@dataclass(eq=False)
class Helper:
    """One of the user's functions, as a pure program of its own."""

    name: str
    body: Block
    passed: list[int]  # the parameters that a call passes; the others are lengths of those


@dataclass(frozen=True)
class KeptCall(Callback):
    """A call whose outputs are known to have the types of the operation's."""

    targets: Template = Slot(0)  # what its result is assigned to: the outputs, less any lengths
    helper: Helper | None = None  # what it calls, unless that is a library's function
    label: str = ""  # the function's name, for a result that has none
    weak: tuple[int, ...] = ()  # the outputs that may be Python's numbers
    checked: tuple[int, ...] = ()  # the arrays whose lengths are only a guess
    real: tuple[int, ...] = ()  # the outputs that might have been complex
    # For forward mode: the same call, which also takes the tangents of the operands at its own
    # `varied`, and then gives those of the float outputs.
    with_tangents: "KeptCall | None" = None
    has_pullback: bool = False  # its first output is that function, though typed as an integer

    def shifted(self, count: int) -> "KeptCall":
        """For an operation with this many more outputs before its own."""
        return replace(
            self,
            targets=self.targets.filled(lambda k: Slot(k + count)),
            weak=tuple(k + count for k in self.weak),
            checked=tuple(k + count for k in self.checked),
            real=tuple(k + count for k in self.real),
        )

    @property
    def needs_python(self) -> bool:
        return False
