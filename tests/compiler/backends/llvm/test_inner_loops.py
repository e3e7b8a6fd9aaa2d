"""Ufuncs that have no kernel of ours run in native code through their own loops."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import adcompiler as ad


def modes(k, count):
    total = 0.0
    for n in range(count):
        total += special.jv(n, k) * special.eval_legendre(n, 0.1 * k) + special.airy(k)[2]
    return total


def field(x, degrees):
    whole = np.ldexp(x, np.gcd(degrees, 4)) * np.heaviside(x - 1, 0.5) * special.gammasgn(-x)
    return np.sum(special.k0e(x) * special.eval_hermite(degrees, x) + whole)


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_in_a_scalar_loop(backend):
    n = np.arange(9)
    slope = special.jvp(n, 2.0) * special.eval_legendre(n, 0.2) + special.airy(2.0)[3]
    slope += 0.1 * special.jv(n, 2.0) * special.legendre_p(n, 0.2, diff_n=1)[1]
    value, found = ad.value_and_grad(modes, backend=backend)(2.0, 9)
    assert_allclose([value, found], [modes(2.0, 9), slope.sum()], rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("size", [3, 20_001])
def test_in_a_fused_kernel(dtype, size, monkeypatch):
    x, degrees = np.linspace(0.3, 2.9, size, dtype=dtype), np.arange(size) % 5
    value, found = ad.value_and_grad(field, backend="native")(x, degrees)
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    assert found.dtype == dtype
    assert_allclose(value, field(x, degrees), rtol=1e-12)
    assert_allclose(found, ad.grad(field)(x, degrees), rtol=0, atol=5e3 * np.finfo(dtype).eps)


def test_an_error_that_a_loop_raises_reaches_the_caller():
    gradient = ad.grad(lambda x: special.k0(x))
    assert gradient(1.0) == -special.k1(1.0)
    with special.errstate(domain="raise"), pytest.raises(special.SpecialFunctionError):
        gradient(-1.0)


SCRIPT = """
import sys
from scipy import special
import adcompiler as ad

def bessel(x):
    return special.j0(x)

assert ad.grad(bessel, backend="native")(1.0) == -special.j1(1.0)
print("adcompiler._compiler.backends.llvm.compiler" in sys.modules)
"""


def test_cached_code_finds_the_loops_of_another_process(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = {**os.environ, "ADCOMPILER_CACHE_DIR": str(tmp_path / "cache")}
    compiled = [subprocess.check_output([sys.executable, script], env=environment) for _ in "12"]
    assert [line.strip() for line in compiled] == [b"True", b"False"]
