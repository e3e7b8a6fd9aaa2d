"""The types of the values that an escape has been seen to give.

An `Observed` lists the alternatives for one value. Typed code takes them as a guess, which is
checked each time that the escape runs.
"""

import enum

from adcompiler._dataclasses import dataclass


class Plain(enum.Enum):
    NONE = enum.auto()
    MISSING = enum.auto()  # no value: a variable was not assigned, or an iterator has ended
    OBJECT = enum.auto()  # anything that no other alternative fits, which stays in Python


@dataclass(frozen=True)
class Number:
    kind: type


@dataclass(frozen=True)
class Array:
    """One that nothing else refers to."""

    dtype: str
    lengths: tuple[int | None, ...]  # None where it has varied


@dataclass(frozen=True)
class SameArray:
    """One of the escape's own inputs."""

    position: int


@dataclass(frozen=True)
class Items:
    """A tuple."""

    parts: tuple["Observed", ...]


Alternative = Plain | Number | Array | SameArray | Items
Observed = tuple[Alternative, ...]
