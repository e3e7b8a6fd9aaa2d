"""Arrays of no dimensions, which are held as numbers until one is written or viewed.

From then on its number is in a *cell*, an array of one element. Each use of the array reads the
cell again, so all its names see a write, and a view of the cell is a view of the array.
"""

from dataclasses import replace

from adcompiler._compiler.infer.values import Abstract, Num, Site
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import ONE, ZERO, Block, Kind, Value
from adcompiler._dataclasses import dataclass


@dataclass(eq=False)
class Cell:
    born: Block
    site: Site
    array: Value | None = None  # until it is needed
    is_lost: bool = False  # it has a name that holds only its number, so it cannot be given one


class Cells:
    def __init__(self, builder: Builder, needed: set[Site]) -> None:
        self.b = builder
        self.needed = needed  # the places whose arrays have a cell from the start
        self.of: dict[Abstract, Cell] = {}  # each number that is certain to be such an array

    def new(self, number: Value, site: Site) -> Num:
        """An array in new memory."""
        made = Num(number, zero_d=True)
        self.of[made] = Cell(self.b.block, site)
        if site in self.needed:
            self.array_of(made)
        return made

    def view(self, array: Value) -> Num:
        """Of an array of one element."""
        made = Num(self.b.load(array, [ZERO]), zero_d=True)
        self.of[made] = Cell(self.b.block, (), array)
        return made

    def current(self, x: Num) -> Num:
        cell = self.of.get(x)
        if cell is None or cell.array is None:
            return x
        now = replace(x, value=self.b.load(cell.array, [ZERO]))
        self.of[now] = cell
        return now

    def is_in_cell(self, x: Abstract | None) -> bool:
        return x in self.of and self.of[x].array is not None

    def detached(self, x: Num) -> Num:
        """For a name that cannot see later writes. The check of aliases then forbids those."""
        if (cell := self.of.get(x)) is None:
            return x
        if cell.array is None:
            cell.is_lost = True
            return x
        return replace(x, value=self.b.load(self.b.like(Kind.BORROW, cell.array, True), [ZERO]))

    def is_late(self, x: Abstract) -> bool:
        """Whether a loop may already have read it as a number, so that it needs a cell sooner."""
        cell = self.of.get(x)
        is_open = cell is not None and cell.array is None and not cell.is_lost
        return is_open and self.of[x].born.loop_depth != self.b.block.loop_depth

    def array_of(self, x: Num) -> Value | None:
        """The cell, unless other names may hold the array as a number."""
        cell = self.of.get(x)
        if cell is None or (cell.array is None and (cell.is_lost or self.is_late(x))):
            return None
        if cell.array is None:
            with self.b.inside(cell.born):
                cell.array = self.b.broadcast(x.value, [ONE])
        return cell.array
