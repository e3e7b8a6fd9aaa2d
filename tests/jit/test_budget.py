"""A call spends only so long on compiling. The clocks here are the tests' own."""

import itertools
import math
import types

import pytest

import adcompiler as ad
from adcompiler._compiler import pipeline
from adcompiler._compiler.backends.llvm.builder import Module
from adcompiler._compiler.backends.llvm.loading import Compiled
from adcompiler._compiler.infer.escapes import recovery
from adcompiler._jit import budget, catalog, drafts


@pytest.fixture
def clocks(monkeypatch):
    """Each look at the thread's clock takes a second. The test moves the process's clock."""
    clock = types.SimpleNamespace(thread_time=itertools.count().__next__, now=0.0)
    clock.process_time = lambda: clock.now
    for module in budget, catalog, pipeline, recovery:
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(recovery, "_STEPS_BETWEEN_LOOKS", 2)
    monkeypatch.setenv("ADCOMPILER_COMPILE_SECONDS", "4")
    monkeypatch.setenv("ADCOMPILER_BACKEND", "auto")
    monkeypatch.setattr(budget, "_debts", {})
    catalog.forget()
    yield clock
    catalog.forget()


def test_typing_that_takes_long_is_left_until_the_program_has_run_as_long(clocks):
    def f(x):
        return math.sin(x) * x + math.cos(x) * x

    expected = math.sin(2) + math.cos(2) + 2 * (math.cos(2) - math.sin(2))
    gradient = ad.grad(f)
    for _ in range(2):
        assert gradient(2.0) == pytest.approx(expected, rel=1e-14)
        (fallback,) = gradient.explain(2.0).fallbacks
        assert fallback.reason == "compiling it takes long"
        assert "ADCOMPILER_COMPILE_SECONDS" in fallback.advice
    clocks.now = 100.0
    assert gradient(2.0) == pytest.approx(expected, rel=1e-14)
    assert gradient.explain(2.0).native


def test_the_native_backend_waits(clocks):
    def f(x):
        return math.sin(x) * x + math.exp(x) * x

    assert not ad.grad(f).explain(0.0).native
    assert ad.grad(f, backend="native")(0.0) == 1.0


def test_running_out_of_time_is_not_kept_on_disk(clocks, monkeypatch):
    def f(x):
        return math.sin(x) * x + math.tanh(x) * x

    assert not ad.grad(f).explain(0.0).native
    catalog.forget()
    monkeypatch.setenv("ADCOMPILER_COMPILE_SECONDS", "1000")
    assert ad.grad(f).explain(0.0).native


def test_a_draft_is_optimised_once_it_has_run_as_long_as_that_takes(monkeypatch, tmp_path):
    def f(x):
        return sum(math.sin(k * x) for k in range(20))

    def check_a_new_process(calls):
        catalog.forget()
        gradient = ad.grad(f)
        for _ in range(calls):
            assert gradient(0.3) == pytest.approx(expected, rel=1e-13)
            assert ad.pullback(f, 0.3)[1](2.0)[0] == pytest.approx(2 * expected)

    expected, optimised = sum(k * math.cos(k * 0.3) for k in range(20)), []
    optimise, clock = Compiled.optimised, itertools.count().__next__
    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("ADCOMPILER_BACKEND", "native")
    monkeypatch.setenv("ADCOMPILER_COMPILE_SECONDS", "4")
    monkeypatch.setattr(Module, "seconds", lambda _: 9.5)
    monkeypatch.setattr(drafts, "time", types.SimpleNamespace(perf_counter=clock))
    monkeypatch.setattr(Compiled, "optimised", lambda x: optimised.append(x) or optimise(x))
    check_a_new_process(calls=4)
    assert not optimised
    check_a_new_process(calls=15)
    assert len(optimised) == 2  # the gradient and the pullback
    check_a_new_process(calls=15)
    assert len(optimised) == 2


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_a_bad_setting_is_named(text, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_COMPILE_SECONDS", text)
    with pytest.raises(ValueError, match="ADCOMPILER_COMPILE_SECONDS must be a positive number"):
        ad.grad(lambda x: x * x, backend="numpy")(1.0)


def test_a_function_that_has_used_its_budget_compiles_only_as_long_as_the_program_runs(clocks):
    def call(owner, compiling=0, running=0):
        with budget.Account().charged(owner):
            allowed = budget.allowance("auto")
            with budget.counted():
                clocks.now += compiling
            clocks.now += running
            return allowed, budget.allowance("auto")

    clocks.now, clocks.thread_time, budget.clock.seconds = 1.0, lambda: clocks.now, 0.0
    assert call("quick", compiling=3) == call("quick", compiling=3) == (4, 1)
    assert call("slow", compiling=4.25) == (4, 0.5)
    assert call("slow", compiling=1.75) == (0.5, 0)
    assert call("slow", running=3) == (0, 1)
    clocks.now += 3
    assert call("slow") == (4, 4)
