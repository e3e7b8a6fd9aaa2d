"""The one builder of LLVM text: modules, their functions, and the registers in those."""

from adcompiler._compiler.backends.llvm.builder.functions import Function, Lines, Variable
from adcompiler._compiler.backends.llvm.builder.modules import INVARIANT, Effort, Module
from adcompiler._compiler.backends.llvm.builder.registers import (
    NULL,
    Int,
    Operand,
    Reg,
    element_of,
    float_element,
    known,
    literal,
    reg,
    stored_element,
    symbol,
    vector_literal,
)

__all__ = [
    "INVARIANT",
    "NULL",
    "Effort",
    "Function",
    "Int",
    "Lines",
    "Module",
    "Operand",
    "Reg",
    "Variable",
    "element_of",
    "float_element",
    "known",
    "literal",
    "reg",
    "stored_element",
    "symbol",
    "vector_literal",
]
