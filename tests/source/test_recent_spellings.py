"""What newer releases of Python and NumPy let people write."""

import inspect
import math
import runpy
import sys

import numpy as np
import pytest

import adcompiler as ad

X = np.array([2.0, 5.0, 3.0])
HAS_UNPACKING = sys.version_info >= (3, 15)
HAS_DESCENDING = "descending" in inspect.signature(np.sort).parameters
HAS_TOP_K, HAS_MINMAX = hasattr(np, "top_k"), hasattr(np, "minmax")
CASES = [
    (hasattr(math, "sumprod"), "math.sumprod(x, x)", [4, 10, 6]),
    (hasattr(math, "sumprod"), "math.sumprod([1, 2, 3], [float(v) for v in x])", [1, 2, 3]),
    (hasattr(math, "sumprod"), "math.sumprod((v for v in x), range(3))", [0, 1, 2]),
    (hasattr(math, "sumprod"), "x[math.sumprod([1, 0], [2, 7])]", [0, 0, 1]),
    (hasattr(math, "fma"), "math.fma(x[0], x[1], x[2])", [5, 2, 1]),
    (hasattr(math, "fmax"), "math.fmax(x[0], x[1]) + math.fmin(x[2], math.nan)", [0, 1, 1]),
    (hasattr(math, "signbit"), "x[0] * math.signbit(-x[1]) * math.isnormal(x[2])", [1, 0, 0]),
    (HAS_DESCENDING, "np.sort(x, descending=True) @ [1, 2, 3]", [3, 1, 2]),
    (HAS_DESCENDING, "x[np.argsort(x, descending=True)] @ [1, 2, 3]", [3, 1, 2]),
    (HAS_DESCENDING, "(y := x * 1, y.sort(descending=True))[0] @ [1, 2, 3]", [3, 1, 2]),
    (HAS_TOP_K, "np.top_k(x, 2)[0] @ [1, 2]", [0, 1, 2]),
    (HAS_TOP_K, "np.partition(x, 0, descending=True)[0]", [0, 1, 0]),
    (HAS_MINMAX, "np.subtract(*np.minmax(x))", [1, -1, 0]),
    (HAS_MINMAX, "sum(np.minmax(x, initial=(1, 4), where=x > 2))", [0, 1, 0]),
    (HAS_UNPACKING, "sum([*(v, v * v) for v in x])", [5, 11, 7]),
    (HAS_UNPACKING, "sum(*x[:k] for k in (1, 2))", [2, 1, 0]),
    (HAS_UNPACKING, "sum([*(y := x[:k]) for k in (1, 2)]) + y[0]", [3, 1, 0]),
    (HAS_UNPACKING, "sum({**{k % 2: x[k]} for k in range(3)}.values())", [0, 1, 1]),
]


@pytest.mark.parametrize("exists, expression, expected", CASES, ids=[case[1] for case in CASES])
def test_spelling(exists, expression, expected, each_tier, tmp_path):
    if not exists:
        pytest.skip("needs a newer Python or NumPy")
    path = tmp_path / "model.py"
    path.write_text(f"import math, numpy as np\ndef f(x):\n    return {expression}\n")
    f = runpy.run_path(str(path))["f"]
    value, gradient = ad.value_and_grad(f)(X)
    assert (value, gradient.tolist()) == (f(X), expected)
