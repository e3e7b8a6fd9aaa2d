"""What the runs of a function have shown, which the next typing of it builds on."""

import hashlib
from dataclasses import field
from typing import Any, NamedTuple

from adcompiler._compiler.infer.boundary.observed import Observed
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Obstacle
from adcompiler._source.fragments import Form, Span

Spot = str  # a place in the source and the calls that led to it, the same in any process


def spot_of(site: tuple[Any, ...]) -> Spot:
    parts = [Span.of(part) if hasattr(part, "_fields") else part for part in site]
    return hashlib.blake2b(repr(parts).encode(), digest_size=6).hexdigest()


def local_spot(site: tuple[Any, ...]) -> Spot:
    """The same for all the calls that lead to the site's last node."""
    last = max((k for k, part in enumerate(site) if hasattr(part, "_fields")), default=0)
    return spot_of(site[last:])


def line_spot(filename: str, line: int) -> Spot:
    """Stands for a line, however it is reached."""
    return f"{filename}:{line}"


def attribute_label(name: str) -> str:
    """In `Lessons.boxed`, it stands for that attribute of any class or module."""
    return f".{name}"


class Escaping(NamedTuple):
    form: Form | None  # None if the node cannot escape, so that one around it has to
    obstacle: Obstacle


@dataclass
class Lessons:
    clamps_slices: bool = False  # a slice may reach past the ends, and is not just checked
    taken: set[Spot] = field(
        default_factory=set
    )  # sides of branches that have run, by `local_spot`
    failing: set[Spot] = field(default_factory=set)  # statements in which a check has failed
    unguardable: set[Spot] = field(default_factory=set)  # those of them that cannot escape
    escaping: dict[Spot, Escaping] = field(default_factory=dict)
    lines: set[int] = field(default_factory=set)  # those of `escaping`, for a quick first test
    results: dict[Spot, Observed] = field(default_factory=dict)  # what each escape has given
    writes: dict[Spot, frozenset[int]] = field(default_factory=dict)  # the arrays that it wrote
    keeping: set[Spot] = field(default_factory=set)  # those that kept an array or a container
    boxed: set[str] = field(default_factory=set)  # outside objects that only Python may touch
    hopeless: Obstacle | None = None  # why the whole call has to go to the tape
    rounds: int = 0  # how many typings came before
