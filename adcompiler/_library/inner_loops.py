"""The compiled loops inside NumPy's and SciPy's ufuncs, which typed code calls directly."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

SPECIAL = "scipy.special._ufuncs"


def home_of(function: Any) -> str | None:
    """The module in which any process finds this element-wise ufunc by its name."""
    if isinstance(function, np.ufunc) and function.signature is None:
        for module in ("numpy", SPECIAL):
            if getattr(sys.modules.get(module), function.__name__, None) is function:
                return module
    return None


class InnerLoop(str):
    """One real result of one loop of a ufunc. It is also that function's name in the IR.

    `types` is an entry of the ufunc's own `types`, such as "ld->d". A complex number counts as two
    reals, among the operands and the results alike, and `result` is a position among those.
    """

    module: str
    name: str
    types: str
    result: int

    def __new__(cls, module: str, name: str, types: str, result: int = 0) -> "InnerLoop":
        self = super().__new__(cls, f"{module.partition('.')[0]}.{name}({types})[{result}]")
        self.module, self.name, self.types, self.result = module, name, types, result
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.module, self.name, self.types, self.result

    @classmethod
    def chosen(cls, ufunc: np.ufunc, kinds: Sequence[Any], result: int = 0) -> "InnerLoop":
        """The loop that NumPy runs for these dtypes. Raises TypeError if there is none."""
        module = home_of(ufunc)
        found = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))  # type: ignore[attr-defined]
        for types in ufunc.types if module else ():
            if found == tuple(map(np.dtype, types.replace("->", ""))):
                return cls(str(module), ufunc.__name__, types, result)
        raise TypeError(f"{ufunc.__name__} has no loop for these types")

    @property
    def ufunc(self) -> np.ufunc:
        return getattr(importlib.import_module(self.module), self.name)  # type: ignore[no-any-return]

    @property
    def inputs(self) -> list[np.dtype]:
        return [np.dtype(code) for code in self.types.partition("->")[0]]

    @property
    def outputs(self) -> list[np.dtype]:
        return [np.dtype(code) for code in self.types.partition("->")[2]]

    @property
    def dtype(self) -> np.dtype:
        """Of the result."""
        return reals(self.outputs)[self.result]

    @property
    def carrier(self) -> np.dtype:
        """The dtype in which the IR holds every operand and the result."""
        return np.result_type(*reals(self.inputs + self.outputs))

    @property
    def rule_name(self) -> str:
        """The name of the element-wise record that has its partials."""
        return self.name if len(reals(self.outputs)) == 1 else f"{self.name}[{self.result}]"


def reals(dtypes: Sequence[np.dtype]) -> list[np.dtype]:
    """With each complex dtype as its two parts."""
    return [
        part
        for each in dtypes
        for part in ([np.finfo(each).dtype] * 2 if each.kind == "c" else [each])
    ]


def join_parts(real: Any, imag: Any) -> Any:
    """Unlike `real + 1j * imag`, this keeps infinities and the signs of zeros."""
    joined = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    joined.real, joined.imag = real, imag
    return joined[()]
