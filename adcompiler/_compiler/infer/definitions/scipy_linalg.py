"""What SciPy's factorisations and solvers come down to."""

from typing import Any

import numpy as np

from adcompiler._compiler.infer.definitions import factorizations
from adcompiler._compiler.infer.definitions.linalg import is_large, small_square
from adcompiler._library.engine import same_length
from adcompiler._library.registry import typed
from adcompiler._library.scipy.linalg import solvers


@typed(solvers.lower_factor)
def _lower_factor(a: Any) -> Any:
    return np.linalg.cholesky(a)


@typed(solvers.triangular)
def _triangular(a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool = False) -> Any:
    if a.ndim != 2 or b.ndim > 2 or b.dtype.kind != "f":
        raise NotImplementedError
    same_length(len(a), len(b))
    a, x, last = a.T if is_adjoint else a, b.astype(np.result_type(a, b)), len(a) - 1
    if is_large(a):
        return factorizations.solve_triangular(a.astype(x.dtype), x, lower != is_adjoint, is_unit)
    a = small_square(a)
    for step in range(len(a)):
        i = step if lower != is_adjoint else last - step
        for earlier in range(step):
            j = earlier if lower != is_adjoint else last - earlier
            x[i] -= a[i, j] * x[j]
        if not is_unit:
            if a[i, i] == 0:
                raise np.linalg.LinAlgError
            x[i] /= a[i, i]
    return x
