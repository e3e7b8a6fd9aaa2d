"""What SciPy's factorisations and solvers come down to, for small matrices."""

from typing import Any

import numpy as np

from adcompiler._rules import scipy_linalg_solvers as solvers
from adcompiler._specialize.arrays import same_length
from adcompiler._specialize.definitions.linalg import small_square
from adcompiler._specialize.table import defines


@defines(solvers.lower_factor)
def _lower_factor(a: Any) -> Any:
    return np.linalg.cholesky(small_square(a))


@defines(solvers.triangular)
def _triangular(a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool = False) -> Any:
    a = small_square(a).T if is_adjoint else small_square(a)
    if b.ndim > 2 or b.dtype.kind != "f":
        raise NotImplementedError
    same_length(len(a), len(b))
    x, last = b.astype(np.result_type(a, b)), len(a) - 1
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
