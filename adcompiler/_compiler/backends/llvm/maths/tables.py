"""Tables of sixteen doubles, few enough that AVX-512 holds one in two registers."""

from collections.abc import Sequence

from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.builder import Reg, literal, symbol, vector_literal

INDEX_BITS = 4
SIZE = 1 << INDEX_BITS


def lookup(name: str, entries: Sequence[float], index: Reg) -> Reg:
    """The entry that the low bits of the 64-bit `index` pick, in each lane."""
    f = index.function
    if index.lanes > 1 and machine.vector_bits() == 512:
        return _permute(entries, index)
    name, elements = f"maths.{name}", ", ".join(str(literal("double", x)) for x in entries)
    contents = f"[{SIZE} x double] [{elements}]"
    f.module.definitions[name] = f"@{name} = private unnamed_addr constant {contents}"
    address = f.offset(symbol(name), index & (SIZE - 1), "double")
    if index.lanes == 1:
        return f.load("double", address)
    return f.load_lanes("double", address, literal("i1", True, index.lanes))


def _permute(entries: Sequence[float], index: Reg) -> Reg:
    """One instruction for every eight lanes, several times as fast as a gather."""
    f, parts = index.function, []
    low, high = (vector_literal("double", entries[k : k + 8]) for k in (0, 8))
    for start in range(0, index.lanes, 8):
        picks = f.pick(index, [min(start + k, index.lanes - 1) for k in range(8)])
        parts.append(
            f.call("double", "llvm.x86.avx512.vpermi2var.pd.512", low, picks, high, lanes=8)
        )
    return f.pick(f.join(parts), range(index.lanes))
