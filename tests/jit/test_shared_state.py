"""Typed code leaves what it shares with other threads, and with signal handlers, as Python does."""

import functools
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._jit import catalog


def work(x, trips):
    s = 0.0
    for _ in range(trips):
        s = np.sin(s) + x
    return s


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs an action at each print, which is after typed code has run and before it writes back."""

    def arm(action):
        monkeypatch.setattr("sys.stdout", SimpleNamespace(write=lambda text: action()))

    return arm


def own_slot(x, losses, k):
    print(end="")
    losses[k] = 3 * x
    return x


def own_slot_in_a_loop(x, losses, k):
    y = x
    for _ in range(10):
        print(end="")
        losses[k] = 3 * y
    return losses[k] / 3


def on_the_tape(x, losses, k):
    return own_slot_in_a_loop(float(np.ma.array(1.0)) * x, losses, k)


@pytest.mark.parametrize("f", [own_slot, on_the_tape])
@pytest.mark.parametrize("make", [np.zeros, lambda n: [0.0] * n], ids=["array", "list"])
def test_a_write_to_one_slot_keeps_the_others(f, make, meanwhile):
    losses = make(4)
    meanwhile(lambda: losses.__setitem__(2, 7.0))
    assert ad.grad(f)(1.0, losses, 1) == 1
    assert list(losses) == [0, 3, 7, 0]


def test_a_write_of_an_equal_value_still_carries_its_gradient():
    for losses in np.zeros(4), [0.0] * 4:
        assert ad.grad(on_the_tape)(0.0, losses, 1) == 1


def test_a_write_in_a_branch_that_was_not_taken_does_not_happen(meanwhile):
    def keeps_best(x, best, table):
        print(end="")
        if x < best.loss:
            best.loss, table["at"] = x, (x, 1.0)
        return x

    best, table = SimpleNamespace(loss=1.0), {"at": (1.0, 1.0)}
    gradient = ad.grad(keeps_best, backend="native")
    gradient(0.5, best, table)
    assert (best.loss, table) == (0.5, {"at": (0.5, 1.0)})
    meanwhile(lambda: (setattr(best, "loss", 0.25), table.update(at=None)))
    gradient(2.0, best, table)
    assert (best.loss, table) == (0.25, {"at": None})


def test_a_list_that_is_read_and_changed_keeps_what_others_append(meanwhile):
    def slides(x, window):
        print(end="")
        window.append(window.pop(0) + x)
        return x

    window, others = [1.0, 2.0, 3.0], [9.0]
    meanwhile(lambda: others and window.append(others.pop()))
    ad.grad(slides, backend="native")(0.5, window)
    assert window == [2.0, 3.0, 9.0, 1.5]


def test_a_changed_sign_of_zero_is_written_back():
    def negates(x, a, items):
        a[0], items[0] = -a[0], -items[0]
        return x

    gradient = ad.grad(negates, backend="native")
    for _ in range(3):
        a, items = np.zeros(2), [0.0]
        gradient(1.0, a, items)
        assert np.signbit([*a, *items]).tolist() == [True, False, True]


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw", [np.random.randn, random.random, RNG.standard_normal], ids=["legacy", "python", "new"]
)
def test_no_draw_is_given_twice_and_each_pullback_keeps_its_own(draw):
    def noisy(x):
        return draw() * x + 0 * work(x, 20_000)

    def pulled(x):
        y, back = ad.pullback(noisy, x)
        assert back(1.0) == (y,)
        return y

    done, plain = threading.Event(), []

    def draw_plainly():
        while not done.wait(0.0005):
            plain.append(draw())

    gradient = ad.grad(noisy, backend="native")
    with ThreadPoolExecutor(4) as pool:
        pool.submit(draw_plainly)
        try:
            draws = [*pool.map(gradient, [1.0] * 60), *pool.map(pulled, [1.0] * 60)]
        finally:
            done.set()
    assert len({*draws, *plain}) == 120 + len(plain)


@pytest.mark.parametrize("make", [random.Random, np.random.RandomState, np.random.default_rng])
def test_an_abandoned_run_gives_its_draws_back(make):
    def overflows(x, rng, n):
        return x * rng.random() * ((n * n * n) % 7)

    ours, plain = make(0), make(0)
    assert ad.grad(overflows)(1.0, ours, 2**30 + 1) == overflows(1.0, plain, 2**30 + 1)
    assert ours.random() == plain.random()


@pytest.fixture
def alarm():
    def raises(error, *_):
        raise error

    def arm(error):
        signal.signal(signal.SIGALRM, functools.partial(raises, error))
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    before = signal.getsignal(signal.SIGALRM)
    yield arm
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def reports_progress(x, trips):
    print("started")
    return work(x, trips)


@pytest.mark.parametrize("error", [TimeoutError, KeyboardInterrupt])
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_signal_stops_the_call_and_keeps_what_was_printed(error, backend, alarm, capsys):
    gradient = ad.grad(reports_progress, backend=backend)
    gradient(0.5, 20)
    alarm(error)
    with pytest.raises(error):
        gradient(0.5, 30_000_000)
    assert capsys.readouterr().out == "started\n" * 2


@pytest.mark.parametrize(
    "stage",
    ["_compiler.pipeline.separate_buffers", "_compiler.backends.llvm.compiler.compile_program"],
)
def test_a_signal_while_compiling_is_no_fault_of_the_compiler(stage, alarm, monkeypatch, tmp_path):
    def slow(*args, **options):
        alarm(TimeoutError)
        signal.pause()

    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(f"adcompiler.{stage}", slow)
    catalog.forget()
    with pytest.raises(TimeoutError):
        ad.grad(work)(0.5, 1)
    monkeypatch.undo()
    assert ad.grad(work, backend="native")(0.5, 1) == 1
