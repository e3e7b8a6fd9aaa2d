"""Typed forms of `np.emath`, whose results are complex only if some element needs that."""

from typing import Any

import numpy as np

from adcompiler._library.registry import Function, declare, gives_union


def _widening(function: Function, is_outside: Function) -> Function:
    @gives_union
    def form(x: Any) -> Any:
        x = np.asarray(x)
        if x.dtype.kind == "f" and np.any(is_outside(x)):
            return function(x.astype(np.result_type(x.dtype, np.complex64)))
        if x.dtype.kind not in "fc":
            raise NotImplementedError
        return function(x)

    return form


for _name in ("sqrt", "log", "log2", "log10"):
    declare(getattr(np.emath, _name), typed=_widening(getattr(np, _name), lambda x: x < 0))
for _name in ("arcsin", "arccos", "arctanh"):
    declare(getattr(np.emath, _name), typed=_widening(getattr(np, _name), lambda x: abs(x) > 1))
