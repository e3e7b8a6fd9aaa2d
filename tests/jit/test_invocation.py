"""Compiled gradients among threads, signals, other processes and scarce memory."""

import gc
import math
import multiprocessing
import pickle
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcompiler as ad
from adcompiler._jit import catalog


def relax(u, rate, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += rate * np.sin(u[2:] - u[:-2])
    return np.sum(u * u)


def scalar(x, y):
    return math.sin(x) * y if x > 0 else math.log(-x * y)


def test_one_gradient_from_many_threads_at_once():
    gradient = ad.grad(relax, (0, 1), backend="native")
    calls = [(np.linspace(0, k, 50 + 37 * k), 0.01 * k, 5 + k) for k in range(1, 17)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda call: gradient(*call), calls * 20))
    for call, (d_u, d_rate) in zip(calls * 20, found, strict=True):
        assert_array_equal(d_u, gradient(*call)[0])
        assert d_rate == gradient(*call)[1]


def test_a_long_call_lets_other_threads_run():
    def spin(x, trips):
        total = 0.0
        for i in range(trips):
            total += math.sqrt(i)
        return x * total

    gradient, ticks, done = ad.grad(spin, backend="native"), [], threading.Event()
    gradient(1.0, 100)

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    before = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the other thread runs only if the lock is given up
    try:
        thread = threading.Thread(target=tick)
        thread.start()
        ticks.clear()
        gradient(1.0, 100_000_000)
        count = len(ticks)
    finally:
        done.set()
        sys.setswitchinterval(before)
    thread.join()
    assert count > 0


def in_a_process(tmp_path, script):
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    command = [sys.executable, str(tmp_path / "script.py")]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.split()


def test_ctrl_c_stops_a_native_loop_that_would_never_end(tmp_path):
    script = """
    import os, signal, threading, adcompiler as ad
    def spin(x, limit):
        y = 0.0
        while y < limit:
            y = 0.5 * y + 1.0
        return x * y
    gradient = ad.grad(spin, backend="native")
    print(gradient(1.0, 1.5))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        gradient(1.0, 3.0)
    except KeyboardInterrupt:
        print("stopped", gradient(1.0, 1.5))
    """
    assert in_a_process(tmp_path, script) == ["1.5", "stopped", "1.5"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_exhausted_memory_is_a_memory_error(tmp_path):
    script = """
    import resource, numpy as np, adcompiler as ad
    def grow(u, steps):
        for _ in range(steps):
            u = np.sin(u) * u
        return u.sum()
    gradient = ad.grad(grow, backend="native")
    before = gradient(np.ones(100_000), 2)[0]
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, used + 2**28))
    try:
        gradient(np.ones(100_000), 100_000)
    except MemoryError:
        print("refused", gradient(np.ones(100_000), 2)[0] == before)
    """
    assert in_a_process(tmp_path, script) == ["refused", "True"]


def test_deep_recursion_is_a_recursion_error():
    def endless(x):
        return x * endless(x)

    with pytest.raises(RecursionError):
        ad.grad(endless)(1.0)


@pytest.mark.parametrize(
    "f, args, calls",
    [(scalar, (1.0, 2.0), 1_000_000), (relax, (np.ones(12), 0.1, 2), 200_000)],
    ids=["scalars", "arrays"],
)
def test_many_calls_leak_nothing(f, args, calls):
    gradient = ad.value_and_grad(f, (0, 1))
    for _ in range(10):
        gradient(*args)
    gc.collect()
    blocks, references = sys.getallocatedblocks(), sys.getrefcount(args[0])
    for _ in range(calls):
        gradient(*args)
    gc.collect()
    assert sys.getallocatedblocks() - blocks < 200
    assert abs(sys.getrefcount(args[0]) - references) < 20


def test_calls_that_raise_leak_nothing():
    gradient = ad.grad(scalar)

    def fail(count):
        for _ in range(count):
            with pytest.raises(ValueError):
                gradient(0.0, 1.0)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = fail(100), fail(1000)
    finally:
        tracemalloc.stop()
    assert after - before < 20_000


DERIVED = [ad.grad, ad.value_and_grad, ad.jacobian, ad.hessian]


@pytest.mark.parametrize("derive", DERIVED)
def test_derivatives_pickle_before_and_after_compiling(derive):
    derived = derive(scalar)
    early = pickle.loads(pickle.dumps(derived))
    answers = [derived(1.0, 2.0) for _ in range(3)]
    assert early(1.0, 2.0) == pickle.loads(pickle.dumps(derived))(1.0, 2.0) == answers[0]


CALLS = [(np.linspace(0, k, 40_000), 0.1, 3) for k in range(1, 4)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork:RuntimeWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_gradients_work_in_other_processes(method):
    gradient = ad.grad(relax)
    expected = [gradient(*call) for call in CALLS]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert_allclose(pool.starmap(gradient, CALLS), expected, rtol=1e-14)


def test_gradients_work_under_joblib():
    joblib = pytest.importorskip("joblib")
    gradient = ad.grad(relax)
    expected = [gradient(*call) for call in CALLS]
    found = joblib.Parallel(2)(joblib.delayed(gradient)(*call) for call in CALLS)
    assert_allclose(found, expected, rtol=1e-14)


def test_a_scripts_own_functions_reach_workers_that_have_no_such_file(tmp_path):
    pytest.importorskip("cloudpickle")
    script = """
    import os, pickle, subprocess, sys, cloudpickle, adcompiler as ad
    def square(x):
        return x * x
    @ad.differentiable
    def cube(x):
        return x * square(x)
    class Model:
        @ad.differentiable
        def loss(self, x):
            return 5 * cube(x)
    gradients = [ad.grad(lambda x: square(x)), cube.grad, Model().loss.grad]
    assert pickle.loads(pickle.dumps(gradients[1:]))[1](1.0) == 15
    sent = cloudpickle.dumps(gradients)
    os.remove(__file__)
    worker = "import pickle, sys; print(*[g(2.0) for g in pickle.load(sys.stdin.buffer)])"
    subprocess.run([sys.executable, "-c", worker], input=sent)
    """
    assert in_a_process(tmp_path, script) == ["4.0", "12.0", "60.0"]


def test_a_pickle_from_the_first_release_opens():
    stored = (
        b"cadcompiler._api.derived\n_rebuilt\n(cadcompiler._api.gradients\nGradient\n"
        b"cmath\nsin\nI00\nN(I0\nI00\nVauto\nI01\nt(ltR."
    )
    assert pickle.loads(stored)(0.0) == (0.0, 1.0)


def test_an_array_that_is_not_aligned_is_still_native():
    u = np.frombuffer(bytearray(8 * 20 + 1), offset=1)
    u[:] = np.linspace(0, 1, 20)
    assert not u.flags.aligned
    assert_allclose(ad.grad(relax, backend="native")(u, 0.1, 3), ad.grad(relax)(u.copy(), 0.1, 3))


def test_results_do_not_depend_on_the_number_of_threads():
    gradient, u = ad.value_and_grad(relax, (0, 1)), np.sin(np.arange(500_000.0))
    before, found = ad.get_num_threads(), []
    try:
        for count in (1, 2, 5):
            ad.set_num_threads(count)
            assert ad.get_num_threads() == count
            value, (d_u, d_rate) = gradient(u, 0.1, 2)
            found.append((value, d_u.tobytes(), d_rate))
    finally:
        ad.set_num_threads(before)
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    "stage",
    ["_compiler.pipeline.separate_buffers", "_compiler.backends.llvm.compiler.compile_program"],
)
def test_a_fault_in_the_compiler_warns_and_leaves_the_gradient_right(stage, monkeypatch, tmp_path):
    def broken(*args, **options):
        raise KeyError("planted")

    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(f"adcompiler.{stage}", broken)
    catalog.forget()
    with pytest.warns(RuntimeWarning, match="fault of its own.*planted"):
        assert ad.grad(scalar)(1.0, 2.0) == pytest.approx(2 * math.cos(1.0))
    monkeypatch.undo()
    catalog.forget()
    assert ad.grad(scalar, backend="native")(1.0, 2.0) == pytest.approx(2 * math.cos(1.0))


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_library_call_gets_the_option_that_a_branch_chose(sign):
    def middle(x):
        return np.quantile(x, 0.5, method="lower" if x[0] > 0 else "higher")

    x = np.array([sign, 2.0, 3.0, 4.0])
    assert ad.value_and_grad(middle)(x)[0] == middle(x)
