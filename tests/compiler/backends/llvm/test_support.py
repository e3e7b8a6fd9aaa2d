"""The thread pool and the matrix product that generated kernels link against."""

import ctypes
import functools
import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from adcompiler._compiler.backends.llvm import machine, support, threads
from adcompiler._compiler.backends.llvm.support import gemm
from adcompiler._compiler.backends.llvm.support.tiling import Tiling

I64, POINTER = ctypes.c_int64, ctypes.c_void_p
TASK = ctypes.CFUNCTYPE(None, POINTER, I64)
PARALLEL = ctypes.CFUNCTYPE(None, POINTER, POINTER, I64)
GEMM = ctypes.CFUNCTYPE(ctypes.c_int, I64, I64, I64, *[POINTER, I64, I64] * 3, ctypes.c_int)


pytestmark = pytest.mark.usefixtures("three_threads")


def run_script(script, **environment):
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [sys.executable, "-c", prelude + script]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=120)


def parallel(task, count):
    address = support.symbols(["ad_parallel"])["ad_parallel"]
    PARALLEL(address)(TASK(lambda _, index: task(index)), None, count)


def threads_meeting(count):
    """Each task waits for all the others, so this needs `count` threads at once."""
    barrier, met = threading.Barrier(count), set()

    def meet(_):
        barrier.wait(timeout=30)
        met.add(threading.get_native_id())

    parallel(meet, count)
    return met


@functools.cache
def counting_library():
    text = f"""
    {support.DECLARATIONS["ad_parallel"]}
    define void @count(ptr %counts, i64 %index) {{
      %slot = getelementptr i64, ptr %counts, i64 %index
      atomicrmw add ptr %slot, i64 1 monotonic
      ret void
    }}
    define void @count_rows(ptr %counts, i64 %index) {{
      %row = getelementptr [8 x i64], ptr %counts, i64 %index
      call void @ad_parallel(ptr @count, ptr %row, i64 8)
      ret void
    }}"""
    code = machine.compile_module(text)
    return machine.Library(code, ["count", "count_rows"], support.symbols(["ad_parallel"]))


@pytest.mark.parametrize("count", [-1, 0, 1, 2, 3, 1000])
def test_each_index_runs_once(count):
    seen = []
    parallel(seen.append, count)
    assert sorted(seen) == list(range(count))


@pytest.mark.parametrize("task, width", [("count", 1), ("count_rows", 8)])
def test_concurrent_and_nested_callers(task, width):
    call = PARALLEL(support.symbols(["ad_parallel"])["ad_parallel"])
    address = counting_library()[task]

    def mistakes(count):
        counts = np.zeros(count * width + 1, np.int64)
        wrong = 0
        for calls in range(1, 2000):
            call(address, counts.ctypes.data, count)
            wrong += counts.tolist() != [calls] * (count * width) + [0]
        return wrong

    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(mistakes, [2, 5, 40])) == [0, 0, 0]


def test_the_thread_limit_is_used_and_respected():
    assert len(threads_meeting(3)) == 3
    for limit in 2, 1:
        threads.set_num_threads(limit)
        used = set()

        def note(_, used=used):
            used.add(threading.get_native_id())
            threading.Event().wait(0.001)

        parallel(note, 30)
        assert threading.get_native_id() in used
        assert len(used) <= limit == threads.get_num_threads()


@pytest.mark.parametrize("count, error", [(0, ValueError), (-2, ValueError), (1.5, TypeError)])
def test_bad_thread_counts_are_refused(count, error):
    with pytest.raises(error):
        threads.set_num_threads(count)
    assert threads.get_num_threads() == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_child_forked_during_a_job_gets_its_own_workers():
    script = """
from test_support import *
inside, leave = threading.Event(), threading.Event()
job = threading.Thread(target=parallel, args=(lambda _: (inside.set(), leave.wait()), 5))
job.start()
inside.wait()
if not (child := os.fork()):
    os._exit(len(threads_meeting(3)))
leave.set()
job.join()
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
"""
    run_script(script, ADCOMPILER_NUM_THREADS="3")


def test_only_what_is_asked_for_is_compiled_and_only_once(tmp_path):
    script = """
from adcompiler._compiler.backends.llvm import machine, support
{}
assert list(support.symbols(["ad_gemm_f32"])) == ["ad_gemm_f32"]
"""
    for line in "", "del machine._Compilation":
        run_script(script.format(line), ADCOMPILER_CACHE_DIR=str(tmp_path))
        assert len(list(tmp_path.iterdir())) == 2


@functools.cache
def gemm_library(tiling, scratch=None):
    pool = support._library("ad_parallel")
    imports = {
        "ad_parallel": pool["ad_parallel"],
        "ad_scratch": scratch or pool["ad_scratch"],
        "ad_thread_limit": ctypes.addressof(threads.limit),
    }
    code = machine.compile_module(gemm.module_text("gemm", tiling), optimize=False)
    return machine.Library(code, ["gemm"], imports)


def call_gemm(address, a, b, c, accumulate=False):
    operands = [(x.ctypes.data, *(s // x.itemsize for s in x.strides)) for x in (a, b, c)]
    return GEMM(address)(*c.shape, a.shape[1], *itertools.chain(*operands), accumulate)


class Multiplier:
    def __init__(self, bits, registers=None):
        self.dtype = np.dtype(f"float{bits}")
        if registers is None:
            [self.address] = support.symbols([f"ad_gemm_f{bits}"]).values()
        else:
            self.address = gemm_library(Tiling(bits, *registers))["gemm"]

    def __call__(self, a, b, c=None, accumulate=False):
        c = np.full((len(a), b.shape[1]), np.nan, self.dtype) if c is None else c
        assert call_gemm(self.address, a, b, c, accumulate) == 0
        return c


# LLVM splits vectors that are too wide, so the tiles of other processors run here too.
REGISTERS = {"host": None, "avx512": (512, 8), "avx2": (256, 4), "neon": (128, 8)}


@pytest.fixture(
    scope="module",
    params=list(itertools.product([32, 64], REGISTERS)),
    ids="{0[1]}-f{0[0]}".format,
)
def multiply(request):
    bits, processor = request.param
    return Multiplier(bits, REGISTERS[processor])


LAYOUTS = ["rows", "columns", "spaced", "reversed", "upside down"]


def laid_out(values, layout):
    """A view that equals `values`, in a buffer of NaN that shows stray reads and writes."""
    if layout == "columns":
        return laid_out(values.T, "rows").T
    down, across = {"spaced": (2, 3), "reversed": (-1, -1), "upside down": (-1, 1)}.get(
        layout, (1, 1)
    )
    rows, columns = values.shape
    buffer = np.full((rows * abs(down) + 2, columns * abs(across) + 2), np.nan, values.dtype)
    view = buffer[1:-1, 1:-1][::down, ::across]
    view[...] = values
    return view


def check_exactly(multiply, rng, shape, layouts, accumulate):
    """Sums of small integers are exact in any order."""
    m, n, k = shape
    values = [rng.integers(-4, 5, size).astype(multiply.dtype) for size in ((m, k), (k, n), (m, n))]
    a, b, c = map(laid_out, values, layouts)
    if not accumulate:
        c[...] = np.nan
    multiply(a, b, c, accumulate)
    case = shape, layouts, accumulate
    assert np.array_equal(c, values[0] @ values[1] + accumulate * values[2]), case
    assert np.count_nonzero(~np.isnan(c.base)) == c.size, case


def test_small_products(multiply):
    rng = np.random.default_rng(0)
    for m, n in itertools.product([0, 1, 2, 3, 4, 5, 8, 9, 17, 35], range(70)):
        for k in rng.choice([0, 1, 2, 3, 4, 7, 16, 37, 70], 2):
            layouts = rng.choice(LAYOUTS, 3, p=[0.4, 0.3, 0.1, 0.1, 0.1])
            check_exactly(multiply, rng, (m, n, k), layouts, bool(rng.integers(2)))


LARGE_SHAPES = [
    (67, 259, 261),
    (131, 130, 33),
    (5, 531, 300),
    (1030, 3, 70),
    (20, 21, 3001),
    (2, 3, 20_001),
    (300, 301, 1),
    (1, 1, 150_001),
    (1, 4099, 67),
    (4097, 1, 67),
    (1, 35, 5003),
    (515, 1, 2100),
]


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
def test_large_products(multiply, shape):
    rng = np.random.default_rng(1)
    for layouts in *itertools.product(LAYOUTS[:2], repeat=3), *([name] * 3 for name in LAYOUTS[2:]):
        check_exactly(multiply, rng, shape, layouts, bool(rng.integers(2)))


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
def test_rounding_does_not_depend_on_the_thread_count(multiply, shape):
    m, n, k = shape
    rng = np.random.default_rng(2)
    for order in "CF":
        a, b = (rng.random(s, multiply.dtype).copy(order) for s in ((m, k), (k, n)))
        results = []
        for count in 1, 2, 3, 8:
            threads.set_num_threads(count)
            results.append(multiply(a, b))
        assert all(np.array_equal(result, results[0]) for result in results)
        tolerance = 4 * np.sqrt(k) * np.finfo(multiply.dtype).eps
        np.testing.assert_allclose(results[0], a.astype(float) @ b, rtol=tolerance)


@pytest.mark.parametrize("m, n, k", [(2, 2, 2), (9, 21, 13), (13, 3, 9), (1, 37, 19), (37, 1, 19)])
def test_nan_and_inf_spread_as_in_a_plain_product(multiply, m, n, k):
    rng = np.random.default_rng(3)
    for special, order in itertools.product([np.nan, np.inf], "CF"):
        a, b = (rng.integers(-1, 2, s).astype(multiply.dtype, order) for s in ((m, k), (k, n)))
        for operand in a, b:
            operand[-1, -1] = special
            with np.errstate(invalid="ignore"):
                assert_array_equal(multiply(a, b), (a[:, :, None] * b).sum(axis=1))
            operand[-1, -1] = 0


@pytest.mark.parametrize("m, n, k", [(45, 50, 40), (1, 50, 40), (45, 1, 40)])
def test_strides_of_zero(multiply, m, n, k):
    numbers = (np.arange(3000) % 7).astype(multiply.dtype)
    size = numbers.itemsize
    for left, right in itertools.product([(0, 0), (0, size), (size, 0), (size, size)], repeat=2):
        a, b = as_strided(numbers[1:], (m, k), left), as_strided(numbers[2:], (k, n), right)
        expected = a.copy() @ b.copy()
        assert_array_equal(multiply(a, b), expected)
    totals = np.ones(n, multiply.dtype)
    multiply(a, b, as_strided(totals, (m, n), (0, size)), accumulate=True)
    assert_array_equal(totals, 1 + expected.sum(axis=0))


def test_products_from_several_threads():
    multiply = Multiplier(64)

    def is_right(seed):
        a, b = np.random.default_rng(seed).integers(-4, 5, (2, 150, 150)).astype(float)
        expected = a @ b.T
        return all(np.array_equal(multiply(a, b.T), expected) for _ in range(20))

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(is_right, range(8)))


@pytest.mark.parametrize("size", [10, 200])
def test_running_out_of_memory_is_reported(size):
    no_memory = ctypes.CFUNCTYPE(POINTER)(lambda: None)
    library = gemm_library(Tiling.for_host(64), ctypes.cast(no_memory, POINTER).value)
    assert call_gemm(library["gemm"], *np.ones((3, size, size))) != 0
