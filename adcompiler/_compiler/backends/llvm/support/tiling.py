"""The block sizes of a matrix product, which follow from the processor's registers and caches."""

from __future__ import annotations

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.builder import float_element
from adcompiler._dataclasses import dataclass

# A tile is this many vectors wide. With 4 rows it fills 16 registers, and with 8 rows most of 32.
TILE_VECTORS = 3
# The longest run of k in one pass over C.
DEPTH = 256
# A packed block of B stays in a level 2 cache of 512 KiB.
BLOCK_ROW_BYTES = 1024
# Rows of a transposed A that are packed together, so as to use whole cache lines.
BAND_ROWS = 16
# A block of B, a band of A and a strip of C.
SCRATCH_BYTES = DEPTH * BLOCK_ROW_BYTES + BAND_ROWS * (DEPTH * 8 + BLOCK_ROW_BYTES)


@dataclass(frozen=True)
class Tiling:
    element_bits: int
    vector_bits: int
    rows: int

    @classmethod
    def for_host(cls, element_bits: int) -> Tiling:
        bits = machine.vector_bits()
        has_32_registers = bits == 512 or _platform.IS_ARM
        return cls(element_bits, bits, 8 if has_32_registers else 4)

    @property
    def element(self) -> str:
        return float_element(self.element_bits)

    @property
    def element_bytes(self) -> int:
        return self.element_bits // 8

    @property
    def lanes(self) -> int:
        return self.vector_bits // self.element_bits

    @property
    def block_columns(self) -> int:
        return BLOCK_ROW_BYTES // self.element_bytes

    @property
    def fewest_vectors(self) -> int:
        """A tile of under 8 sums is no faster than one of 8: each waits for its last addition."""
        return 8 // self.rows
