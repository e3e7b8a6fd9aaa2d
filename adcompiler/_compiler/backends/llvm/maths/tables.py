"""Tables of sixteen doubles, few enough that AVX-512 holds one in two registers."""

from collections.abc import Sequence

from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.maths.builder import Type, Value

INDEX_BITS = 4
SIZE = 1 << INDEX_BITS


def lookup(name: str, entries: Sequence[float], index: Value) -> Value:
    """The entry that the low bits of the 64-bit `index` pick, in each lane."""
    body, type = index.body, Type(True, 64, index.type.lanes)
    elements = [f"double {type.literal(entry)}" for entry in entries]
    if type.lanes > 1 and machine.vector_bits() == 512:
        return _permute(elements, index)
    symbol = f"maths.{name}"
    contents = f"[{SIZE} x double] [{', '.join(elements)}]"
    body.definitions[symbol] = f"@{symbol} = private unnamed_addr constant {contents}"
    index &= SIZE - 1
    # Only its name is used: a Type cannot describe pointers.
    address = body.emit(index.type, f"getelementptr double, ptr @{symbol}, {index}").name
    if type.lanes == 1:
        return body.emit(type, f"load double, ptr {address}")
    pointers, mask = f"<{type.lanes} x ptr>", Type(False, 1, type.lanes)
    gather = f"llvm.masked.gather.{type.suffix}.v{type.lanes}p0"
    body.definitions.setdefault(
        gather, f"declare {type} @{gather}({pointers}, i32, {mask}, {type})"
    )
    operands = f"{pointers} {address}, i32 8, {mask} splat (i1 true), {type} poison"
    return body.emit(type, f"call {type} @{gather}({operands})")


def _permute(elements: list[str], index: Value) -> Value:
    """One instruction for every eight lanes, several times as fast as a gather."""
    body, lanes, register = index.body, index.type.lanes, Type(True, 64, 8)
    low, high = (Value(body, register, f"<{', '.join(elements[k : k + 8])}>") for k in (0, 8))
    result = Value(body, Type(True, 64, lanes), "poison")
    for start in range(0, lanes, 8):
        part = _shuffle(index, index, [min(start + k, lanes - 1) for k in range(8)])
        found = body.call_external(register, "llvm.x86.avx512.vpermi2var.pd.512", [low, part, high])
        spread = _shuffle(found, found, [k % 8 for k in range(lanes)])
        result = _shuffle(result, spread, [k if k < start else lanes + k for k in range(lanes)])
    return result


def _shuffle(first: Value, second: Value, picks: list[int]) -> Value:
    mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
    type = Type(first.type.is_float, first.bits, len(picks))
    return first.body.emit(type, f"shufflevector {first}, {second}, {mask}")
