"""The ways through a statement that end in an exception of a known class.

A statement is typed once to find them, and again for each, with its branches decided beforehand.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from adcompiler._compiler.infer.values import Site
from adcompiler._compiler.ir.nodes import Block, Op

Fork = tuple[Site, int]  # a branch or a check, and how many at its site came before it on this side
Way = tuple[tuple[Fork, bool], ...]


class Trail:
    def __init__(self, start: Block, wanted: Way = ()) -> None:
        self.start, self.wanted = start, wanted
        self.taken: Way = ()
        self.counts: Counter[Site] = Counter()
        self.found: dict[Op, Way] = {}  # by the check that fails on that way

    def fork(self, site: Site) -> Fork:
        self.counts[site] += 1
        return site, self.counts[site]

    def decided_side(self, fork: Fork) -> bool | None:
        depth = len(self.taken)
        is_on_the_way = self.wanted[:depth] == self.taken and depth < len(self.wanted)
        return self.wanted[depth][1] if is_on_the_way and self.wanted[depth][0] == fork else None

    @contextmanager
    def side(self, fork: Fork, side: bool) -> Iterator[None]:
        outer = self.taken, self.counts
        self.taken, self.counts = (*self.taken, (fork, side)), Counter()
        try:
            yield
        finally:
            self.taken, self.counts = outer

    def note(self, check: Op, block: Block, fork: Fork, side: bool) -> None:
        """Unless a loop lies in between, whose trips would all have to take that side."""
        if block.depth - self.start.depth == len(self.taken):
            self.found[check] = (*self.taken, (fork, side))
