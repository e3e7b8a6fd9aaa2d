"""The loads and stores of a loop whose trips run in the lanes of vectors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import field

import numpy as np

from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.builder import (
    Int,
    Reg,
    Variable,
    element_of,
    reg,
    stored_element,
    vector_literal,
)
from adcompiler._compiler.backends.llvm.codegen import elements
from adcompiler._compiler.backends.llvm.codegen.frame import Frame
from adcompiler._compiler.backends.llvm.codegen.memory import from_stored, to_stored
from adcompiler._compiler.ir.linear import Terms, depth
from adcompiler._compiler.ir.nodes import Op, Value
from adcompiler._compiler.passes.independence import Independent, position_of
from adcompiler._dataclasses import dataclass

_LONGEST_ROW = 6


def pattern_of(op: Op, found: Independent) -> str:
    """Whether lanes meet one element, the same place in adjacent short rows, or anything else."""
    array, index = op.args[0], position_of(op)
    slopes = [found.slope(form) for form in index]
    if not any(slope != 0 for slope in slopes):
        return "shared"
    if array.dense and slopes == [*[0] * (len(slopes) - 1), 1]:
        return "adjacent"
    is_short = 0 < (array.shape[-1].const or 0) <= _LONGEST_ROW and set(index[-1]) <= {None}
    if array.dense and is_short and slopes == [*[0] * (len(slopes) - 2), 1, 0]:
        return "rows" if 0 <= index[-1].get(None, 0) < array.shape[-1].const else "scattered"
    return "scattered"


@dataclass
class _Rows:
    """Writes to adjacent rows, which are made together."""

    address: Reg
    width: int
    dtype: np.dtype
    columns: dict[int, Reg] = field(default_factory=dict)


class LaneMemory:
    def __init__(
        self, frame: Frame, found: Independent, values: dict[Value, Reg], lanes: int
    ) -> None:
        self.frame, self.f, self.found = frame, frame.f, found
        self.values, self.lanes = values, lanes
        self.first = self.mask = reg(0)  # the index of lane 0, and the lanes that are on
        self.waiting: dict[object, _Rows] = {}
        self.held: dict[object, tuple[Op, Variable]] = {}  # sums for elements that all trips share
        self.top = self.f.bookmark()

    @contextmanager
    def masked(self, mask: Reg) -> Iterator[None]:
        outer = self.mask, self.waiting
        self.mask, self.waiting = mask, {}
        yield
        for rows in self.waiting.values():
            self.write_rows(rows, adds=True)
        self.mask, self.waiting = outer

    def is_held(self, op: Op) -> bool:
        """Whether it adds to one element of a shadow in every trip, so the sum can wait."""
        if op.args[0].root not in self.found.only_added_to:
            return False
        symbols = (symbol for form in position_of(op) for symbol in form)
        return all(depth(symbol) < depth(self.found.index) for symbol in symbols)

    def pattern(self, op: Op) -> str:
        pattern = pattern_of(op, self.found)
        return (
            pattern if pattern == "shared" or self.frame.memory(op.args[0]).dense else "scattered"
        )

    def operand(self, value: Value) -> Reg:
        return self.values[value] if value in self.values else self.frame.scalar(value)

    def address(self, array: Value, index: list[Terms]) -> Reg:
        """In lane 0."""

        def evaluate(symbol: Value | None) -> Int:
            return (
                1
                if symbol is None
                else self.first
                if symbol is self.found.index
                else self.operand(symbol)
            )

        position = [self.f.dot(map(evaluate, form), form.values()) for form in index]
        return self.frame.memory(array).address(self.f, position)

    def addresses(self, op: Op) -> Reg:
        f, memory = self.f, self.frame.memory(op.args[0])
        offset = f.splat(reg(0), self.lanes)
        for value, stride in zip(op.args[1:], memory.strides, strict=False):
            position = self.operand(value)
            position = position if position.lanes > 1 else f.splat(position, self.lanes)
            offset = f.binary(
                "add", offset, f.binary("mul", position, f.splat(reg(stride), self.lanes))
            )
        return f.offset(memory.data, offset, stored_element(memory.dtype))

    def rows(self, op: Op, pattern: str) -> tuple[_Rows, int]:
        """Adjacent elements count as rows of one. Also gives the column."""
        array, index = op.args[0], position_of(op)
        if pattern == "adjacent":
            return _Rows(self.address(array, index), 1, array.dtype), 0
        address = self.address(array, [*index[:-1], {}])
        return _Rows(address, array.shape[-1].const, array.dtype), index[-1].get(None, 0)

    def row_mask(self, width: int) -> Reg:
        return self.f.pick(self.mask, np.repeat(range(self.lanes), width).tolist())

    def load(self, op: Op) -> Reg:
        f, array, pattern = self.f, op.args[0], self.pattern(op)
        if pattern == "shared":
            return self.frame.memory(array).load(f, [self.operand(value) for value in op.args[1:]])
        if pattern == "scattered":
            return f.load_lanes(element_of(array.dtype), self.addresses(op), self.mask)
        rows, column = self.rows(op, pattern)
        return self.load_column(rows, column)

    def load_column(self, rows: _Rows, column: int) -> Reg:
        """Merges one vector after another. LLVM would take a wider one apart lane by lane."""
        f, lanes, width, parts = self.f, self.lanes, rows.width, []
        for first in range(0, width * lanes, lanes):
            address = f.offset(rows.address, first, stored_element(rows.dtype))
            mask = f.pick(self.mask, [place // width for place in range(first, first + lanes)])
            parts.append(self.load_rows(_Rows(address, 1, rows.dtype), mask))
        sources = [divmod(place, lanes) for place in range(column, width * lanes, width)]
        result, order = parts[0], [place for _, place in sources]
        for number in range(1, width):
            order = [
                lanes + place if part == number else kept
                for kept, (part, place) in zip(order, sources, strict=True)
            ]
            result, order = f.pick(result, order, parts[number]), list(range(lanes))
        return result

    def store(self, op: Op, value: Reg) -> None:
        f, array, pattern = self.f, op.args[0], self.pattern(op)
        if pattern in ("adjacent", "rows"):
            rows, column = self.rows(op, pattern)
            if array.root not in self.found.only_added_to:
                rows.columns[column] = value
                return self.write_rows(rows, op.adds)
            index = position_of(op)[: len(array.shape) - (pattern == "rows")]
            rows = self.waiting.setdefault((array, *(frozenset(k.items()) for k in index)), rows)
            if column in rows.columns:
                value = elements.apply(f, "add", array.dtype, rows.columns[column], value)
            rows.columns[column] = value
        elif not op.adds:
            f.store_lanes(value, self.addresses(op), self.mask)
        elif self.is_held(op):
            self.hold(op, value)
        elif pattern == "shared":
            self.add_to_one(op, f.select(self.mask, value, value.constant(-0.0)))
        else:
            self.add_lane_by_lane(op, value)

    def write_rows(self, rows: _Rows, adds: bool) -> None:
        f, width, some = self.f, rows.width, next(iter(rows.columns.values()))
        columns = f.join([rows.columns.get(k, some) for k in range(width)])
        order = np.arange(columns.lanes).reshape(width, self.lanes).T.ravel().tolist()
        wide, mask = f.pick(columns, order), self.row_mask(width)
        if len(rows.columns) < width:
            written = [k % width in rows.columns for k in range(wide.lanes)]
            mask = f.binary("and", mask, vector_literal("i1", written))
        if adds:
            before = self.load_rows(rows, mask)
            wide = elements.apply(f, "add", rows.dtype, before, wide)
        for each in self.masks(mask):
            if each is None:
                f.store(to_stored(f, wide), rows.address)
            else:
                f.store_lanes(wide, rows.address, each)

    def load_rows(self, rows: _Rows, mask: Reg) -> Reg:
        f, dtype = self.f, rows.dtype
        wide = f.variable(element_of(dtype), mask.lanes)
        for each in self.masks(mask):
            if each is None:
                stored = f.load(stored_element(dtype), rows.address, mask.lanes)
                wide.set(from_stored(f, stored, dtype))
            else:
                wide.set(f.load_lanes(wide.element, rows.address, each))
        return wide.get()

    def masks(self, mask: Reg) -> Iterable[Reg | None]:
        """Where a masked access takes a branch for each lane, one branch tries to avoid it."""
        return [mask] if machine.has_masked_memory() else self.f.masked_or_not(mask)

    def hold(self, op: Op, terms: Reg) -> None:
        f, key = self.f, tuple(op.args[:-1])
        if key not in self.held:
            with f.at(self.top):
                self.held[key] = op, f.variable_from(terms.constant(0))
        total = self.held[key][1]
        total.set(f.select(self.mask, f.binary("fadd", total.get(), terms), total.get()))

    def add_held_sums(self) -> None:
        """After the loop. Where nothing was added, the index may be out of range."""
        f = self.f
        for op, variable in self.held.values():
            total = elements.fold_lanes(f, "add", op.args[0].dtype, variable.get())
            with f.unless(f.binary("fcmp oeq", total, 0), likely=False):
                address = self.address(op.args[0], position_of(op))
                f.store(f.binary("fadd", f.load(total.element, address), total), address)

    def add_to_one(self, op: Op, terms: Reg) -> None:
        f, memory = self.f, self.frame.memory(op.args[0])
        index = [self.operand(value) for value in op.args[1:-1]]
        if op.is_adjoint or memory.dtype.kind != "f":
            total = elements.fold_lanes(f, "add", memory.dtype, terms)
            total = elements.apply(f, "add", memory.dtype, memory.load(f, index), total)
        else:
            total = elements.add_in_order(f, memory.load(f, index), terms)
        memory.store(f, index, total)

    def add_lane_by_lane(self, op: Op, terms: Reg) -> None:
        """Two lanes may meet one element. Those that are off add to a dummy."""
        f, dtype = self.f, op.args[0].dtype
        dummy = f.splat(f.variable_from(0).address, self.lanes)
        addresses = f.select(self.mask, self.addresses(op), dummy)
        for lane in range(self.lanes):
            address = f.pick(addresses, [lane])
            before = from_stored(f, f.load(stored_element(dtype), address), dtype)
            total = elements.apply(f, "add", dtype, before, f.pick(terms, [lane]))
            f.store(to_stored(f, total), address)
