"""The smoke set: one program for each service that the native backend needs of a platform."""

import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
import threadpoolctl

import adcompiler as ad
from adcompiler import _platform
from adcompiler._cache import disk_cache
from adcompiler._compiler.backends.llvm import threads
from adcompiler._jit import attempts, catalog

pytestmark = pytest.mark.filterwarnings("error")

X = np.linspace(0.3, 1.2, 6)
DATA = np.random.default_rng(1).normal(size=(203, 6))


def growing_stack(x):
    s = 0.0
    while s < 30.0:
        s = s + 0.01 * math.sin(x[0] + s) ** 2 + 0.01
    return s


def c_library(x):
    return np.sum(scipy.special.gammaln(x) + np.cbrt(x) + np.sin(x + 2e9) * 1e-9 + x % 0.7)


def threaded_kernel(x):
    t = np.linspace(0, 1, 600_000)
    return np.mean(np.tanh(x[0] * t) * np.exp(-x[1] * t))


def matrix_products(x):
    return np.mean((DATA * x @ DATA.T) ** 2)


def vectorised_loop(x):
    total = 0.0
    for i in range(len(DATA)):
        z = DATA[i, 0] * x[0] + x[1]
        total += math.exp(-z * z) if z > 0 else math.cos(z)
    return total


def threaded_loop(x):
    out = np.zeros(len(DATA))
    for i in range(len(DATA)):
        row = np.linspace(0, 1, 500) + DATA[i, 0]
        while row[0] < 3:
            row = row + 0.5
        out[i] = np.sum(np.sin(row))
    return np.sum(out * x[0])


def draws(x):
    rng, total = np.random.default_rng(3), 0.0
    for _ in range(50):
        total += (x[0] + x[1] * rng.standard_normal()) ** 2
    return total


PROGRAMS = [growing_stack, c_library, threaded_kernel, matrix_products, vectorised_loop]
PROGRAMS += threaded_loop, draws


@pytest.mark.parametrize("f", PROGRAMS)
def test_native_code_agrees_with_the_tape(f, monkeypatch):
    gradient = ad.value_and_grad(f, backend="native")
    found = [gradient(X) for _ in range(4)]  # the later calls enter without Python
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    expected = ad.grad(f)(X)
    for value, slopes in found:
        np.testing.assert_allclose([value, *slopes], [f(X), *expected], rtol=1e-9)


def test_compiled_code_is_kept_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path))
    catalog.forget()
    expected = ad.grad(growing_stack, backend="native")(X)
    assert disk_cache.info().entries >= 2
    catalog.forget()
    monkeypatch.delattr("adcompiler._compiler.backends.llvm.machine._Compilation")
    assert (ad.grad(growing_stack, backend="native")(X) == expected).all()


def test_threads_get_their_own_memory():
    gradient = ad.grad(growing_stack, backend="native")

    def mistakes(case):
        x, expected = case
        return sum(gradient(x)[0] != expected for _ in range(200 if _platform.HAS_GIL else 10_000))

    cases = [(X + k, gradient(X + k)[0]) for k in range(4)]
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(mistakes, cases)) == [0, 0, 0, 0]


def test_a_large_result_takes_the_memory_of_one_that_was_freed():
    filled = ad.jit(lambda count, x: np.full(count, x, np.float32), backend="native")
    first, second = filled(5_000_000, 1.0), filled(5_000_000, 2.0)
    place, corner = first.ctypes.data, second[:2]
    del first, second
    other = np.empty(5_000_000, np.float32)
    third, fourth = filled(5_000_000, 3.0), filled(5_000_000, 4.0)
    assert third.ctypes.data == place != other.ctypes.data
    assert [*corner, third[0], third[-1], fourth[0]] == [2, 2, 3, 3, 4]
    third.resize(3, refcheck=False)
    assert third.tolist() == [3, 3, 3]
    with pytest.raises(MemoryError):
        filled(2**50, 1.0)


def test_several_results_of_middling_size_all_take_their_memory_again():
    scaled = ad.jit(lambda x: [k * x for k in range(2, 8)], backend="native")
    x = np.ones(40_000)
    places = {result.ctypes.data for result in scaled(x)}
    others = [np.empty_like(x) for _ in places]
    results = scaled(x)
    assert {result.ctypes.data for result in results} == places
    assert places.isdisjoint(other.ctypes.data for other in others)
    assert [result[-1] for result in results] == [2, 3, 4, 5, 6, 7]


def test_threadpoolctl_limits_our_threads():
    before = ad.get_num_threads()
    with threadpoolctl.threadpool_limits(before + 1):
        assert ad.get_num_threads() == before + 1
        with threadpoolctl.threadpool_limits(1, user_api="adcompiler"):
            assert ad.get_num_threads() == 1
    assert ad.get_num_threads() == before


@pytest.mark.parametrize(
    "own, openmp, expected",
    [("7", "1", 7), ("", "", 3), ("0", "2", 2), ("many", "2,1", 2), ("", "64", 3), ("", "x", 3)],
)
def test_default_thread_count(own, openmp, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5}, raising=False)
    monkeypatch.setenv("ADCOMPILER_NUM_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert threads._default() == expected


@pytest.mark.parametrize(
    "name, value, reason",
    [("PROCESSOR", "riscv64", "does not support .* on riscv64"), ("DTYPE_SIZE", 0, "lays out")],
)
def test_an_unknown_platform_warns_once_and_uses_numpy(name, value, reason, monkeypatch):
    monkeypatch.setattr(_platform, name, value)
    for cached in "native_obstacle", "has_known_layout":
        monkeypatch.setattr(_platform, cached, getattr(_platform, cached).__wrapped__)
    monkeypatch.delattr("adcompiler._compiler.backends.llvm.loading.load")
    attempts._numpy_instead.cache_clear()
    gradient = ad.grad(lambda x: np.sum(x**3))
    with pytest.warns(ad.PerformanceWarning, match=reason):
        gradient(X)
    np.testing.assert_allclose(gradient(X), 3 * X**2)
    report = gradient.explain(X)
    assert not report.native and "NumPy runs the gradient" in str(report)
    with pytest.raises(ad.UnsupportedError, match=reason):
        ad.grad(draws, backend="native")(X)


WITHOUT_LLVMLITE = """
import sys
sys.modules["llvmlite"] = None
import numpy as np, adcompiler as ad
images, kernels = np.ones((1, 1, 3, 3)), np.ones((1, 1, 2, 2))
print(ad.grad(lambda w: ad.nn.conv(images, w).sum())(kernels).sum(), ad.get_num_threads() > 0)
"""


def test_without_llvmlite():
    done = subprocess.run([sys.executable, "-c", WITHOUT_LLVMLITE], capture_output=True, text=True)
    assert done.stdout.split() == ["16.0", "True"], done.stderr
    assert done.stderr.count("llvmlite is not installed") == 1
