"""Python statements whose variables have no names yet.

Their text holds marks between NUL characters, which no Python source can contain. A mark is a
variable's number with the precedence that its place needs, or the name of something to import.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from adcompiler._errors import Location

VARIABLE_MARK = re.compile("\0([0-9]+):([0-9]+);")
IMPORT_MARK = re.compile("\0([A-Za-z_0-9]+);")


class Binds(IntEnum):
    """Python's precedences, loosest first."""

    CHOICE = 0
    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    BIT_OR = 5
    BIT_XOR = 6
    BIT_AND = 7
    SHIFT = 8
    SUM = 9
    PRODUCT = 10
    SIGN = 11
    POWER = 12
    ATOM = 13


def imported(name: str) -> str:
    """Marks `np`, a builtin, or a name of the runtime module."""
    return f"\0{name};"


@dataclass(frozen=True)
class Expression:
    text: str
    binds: int = Binds.ATOM
    weak: bool = False  # it may be a Python number, which takes the dtype of what it meets

    def at(self, needed: int = Binds.CHOICE) -> str:
        return self.text if self.binds >= needed else f"({self.text})"


@dataclass(eq=False)
class Variable:
    number: int
    name: str = ""  # the user's name for it
    fallback: str = "t"
    weak: bool = False
    is_parameter: bool = False  # of the generated function, so the name cannot change

    def at(self, needed: int = Binds.CHOICE) -> str:
        return f"\0{self.number}:{int(needed)};"


Operand = Expression | Variable


@dataclass(eq=False)
class Statement:
    """`targets = text`; with no targets, a statement of its own or the head of its `bodies`.

    Kinds:
        value    no effect, so it can be dropped, or moved to its one use
        effect   stays where it is
        moves    one source in `sources` for each target, all assigned at once
        if, for, while, def
    """

    kind: str
    text: str = ""
    targets: list[Variable] = field(default_factory=list)
    bodies: "list[list[Statement]]" = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    where: Location | None = None
    binds: int = Binds.ATOM
    pattern: str = ""  # the assignment's left side, if it is not just the targets
    also_reads: list[Variable] = field(default_factory=list)  # by name, in text from outside
    reads_buffer: bool = False
    writes_buffer: bool = False
    takes_expressions: bool = True
    keeps_operands: bool = True  # false of arithmetic, whose result is a new array
    uncopied: str = ""  # a snapshot's text without the copy

    @property
    def reads(self) -> list[int]:
        marks = VARIABLE_MARK.findall("".join([self.text, *self.sources]))
        return [int(number) for number, _ in marks] + [v.number for v in self.also_reads]

    @property
    def copies(self) -> Iterator[tuple[Variable, int]]:
        """Each target that is just given another variable, with that one's number."""
        if self.kind in ("value", "moves"):
            for target, source in zip(self.targets, self.sources or [self.text], strict=False):
                if mark := VARIABLE_MARK.fullmatch(source):
                    yield target, int(mark[1])


def walk(statements: list[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        for body in statement.bodies:
            yield from walk(body)


def tuple_text(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
