"""Calls to the inner loops of ufuncs, which take arrays of pointers, lengths and strides."""

from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.backends.llvm import foreign
from adcompiler._compiler.backends.llvm.builder import (
    Function,
    Module,
    Reg,
    element_of,
    stored_element,
)
from adcompiler._compiler.backends.llvm.builder.registers import type_of
from adcompiler._library.inner_loops import InnerLoop, reals

# Calling it pure lets LLVM make one call for all the results of a ufunc that has several.
_PURE = "noinline nounwind willreturn memory(none)"


def call(f: Function, loop: InnerLoop, args: Sequence[Reg]) -> Reg:
    """One call for all lanes. The operands have the loop's own types."""
    lanes = args[0].lanes
    name = f"lanes{lanes}.{foreign.symbol(loop.module, loop.name, loop.types)}"
    returns = f"{{{', '.join(type_of(element_of(each), lanes) for each in reals(loop.outputs))}}}"
    if name not in f.module.definitions:
        _wrapper(f.module, loop, lanes, returns).define(name, f"internal {returns}", _PURE)
    results = f.call(returns, name, *args)
    return f.op(element_of(loop.dtype), lanes, f"extractvalue {results}, {loop.result}")


def _wrapper(module: Module, loop: InnerLoop, lanes: int, returns: str) -> Function:
    f = Function(module, [type_of(element_of(each), lanes) for each in reals(loop.inputs)])
    given = iter(
        Reg(element_of(d), lanes, a.name, f)
        for d, a in zip(reals(loop.inputs), f.arguments, strict=True)
    )
    dtypes = loop.inputs + loop.outputs
    buffers = [f.alloca(f"[{lanes * each.itemsize} x i8]", 16) for each in dtypes]
    for dtype, buffer in zip(loop.inputs, buffers, strict=False):
        whole = next(given)
        if dtype.kind == "c":
            both = f.join([whole, next(given)])
            whole = f.pick(both, [lane + part for lane in range(lanes) for part in (0, lanes)])
        f.store(f.convert("zext", whole, "i8") if dtype.kind == "b" else whole, buffer)
    # The loader puts the function's address here, and then that of its data.
    entry = module.external(foreign.symbol(loop.module, loop.name, loop.types))
    function, data = f.load("ptr", entry), f.load("ptr", f.offset(entry, 8))
    operands = f.words(buffers), f.words([lanes]), f.words([d.itemsize for d in dtypes]), data
    f.call_address("void", function, *operands)
    pairs = zip(loop.outputs, buffers[len(loop.inputs) :], strict=True)
    results = Reg(returns, 1, "poison")
    for position, part in enumerate(p for pair in pairs for p in _loaded(f, *pair, lanes)):
        results = f.op(returns, 1, f"insertvalue {results}, {part}, {position}")
    f.ret(results)
    return f


def _loaded(f: Function, dtype: np.dtype, buffer: Reg, lanes: int) -> list[Reg]:
    if dtype.kind == "c":
        both = f.load(element_of(reals([dtype])[0]), buffer, 2 * lanes)
        return [f.pick(both, range(part, 2 * lanes, 2)) for part in (0, 1)]
    return [f.convert("trunc", f.load(stored_element(dtype), buffer, lanes), element_of(dtype))]
