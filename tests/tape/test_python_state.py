"""What a plain call does besides its arithmetic: cleaning up, logging, and using modules' state."""

import contextlib
import importlib
import logging
import sys
import types

import numpy as np
import pytest

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")


@pytest.fixture(params=["auto", "numpy", "interpreter"], autouse=True)
def backend(request, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", request.param)


def boosted(x, settings):
    settings["gain"] = 10.0
    try:
        yield from x
    finally:
        settings["gain"] = 1.0


def left_by_break(x, settings):
    for value in boosted(x, settings):
        if value > 1:
            break
    return value


def left_by_return(x, settings):
    for _, value in enumerate(boosted(x, settings)):
        if value > 1:
            return value


def left_by_an_exception(x, settings):
    with contextlib.suppress(ValueError):
        for value in boosted(x, settings):
            if value > 1:
                raise ValueError
    return value


def deleted_after_a_loop(x, settings):
    values = boosted(x, settings)
    value = 0.0
    while value < 1:
        value = next(values)
    del values
    return value


def local_of_a_function_that_returns(x, settings):
    values = boosted(x, settings)
    for value in values:
        if value > 1:
            break
    return value


def left_by_next(x, settings):
    return next(value for value in boosted(x, settings) if value > 1)


@pytest.mark.parametrize(
    "first",
    [
        left_by_break,
        left_by_return,
        left_by_an_exception,
        deleted_after_a_loop,
        local_of_a_function_that_returns,
        left_by_next,
    ],
)
def test_an_abandoned_generator_is_closed_at_once(first):
    def f(x):
        settings = {}
        return first(x, settings) * settings["gain"]

    x = np.array([0.5, 2.0, 3.0])
    value, gradient = ad.value_and_grad(f)(x)
    assert (value, gradient.tolist()) == (f(x), [0, 1, 0])


LOG = logging.getLogger(__name__)


def report(x):
    LOG.warning(
        "at %s",
        x * 2,
    )


def logs(x):
    logging.warning("at %s", x)
    for _ in range(10):
        report(x)
    return x * x


def logs_for_its_caller(x):
    def note():
        LOG.error("at %s", x, stacklevel=2)

    note()
    return x * x


@pytest.mark.parametrize("f", [logs, logs_for_its_caller])
def test_log_records_are_those_of_the_plain_call(f, caplog):
    def records(function):
        caplog.clear()
        function(2.0)
        return [(r.pathname, r.lineno, r.funcName, r.getMessage()) for r in caplog.records]

    assert records(ad.grad(f)) == records(f) != []


def test_simple_namespace():
    def f(p):
        return p.a * p.inner.b[1], types.SimpleNamespace(twice=2 * p.a)

    p = types.SimpleNamespace(a=2.0, inner=types.SimpleNamespace(b=np.array([1.0, 3.0])), n=1)
    gradient, aux = ad.grad(f, has_aux=True)(p)
    assert (gradient.a, gradient.inner.b.tolist(), gradient.n, aux.twice) == (3, [0, 2], None, 4)
    assert ad.jacobian(lambda p: p.a * p.inner.b)(p).a.tolist() == [1, 3]


MODEL = """
import numpy as np

RATE = 1.0
WEIGHTS = np.ones(2)


class Amplifier:
    gain = 1.0


def output(t):
    return Amplifier.gain**2 * RATE * t + WEIGHTS[1] ** 2
"""


def test_an_installed_model_may_keep_its_parameters_in_its_modules(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    (folder / "amplifier-1.dist-info").mkdir(parents=True)
    (folder / "amplifier-1.dist-info" / "RECORD").write_text("amplifier.py,,\n")
    (folder / "amplifier.py").write_text(MODEL)
    monkeypatch.syspath_prepend(folder)
    model = importlib.import_module("amplifier")

    def f(x):
        model.RATE, model.Amplifier.gain = x[0], x[1]
        model.WEIGHTS[:] = x[2]
        return model.output(0.5)

    try:
        assert ad.grad(f)(np.array([2.0, 3.0, 4.0])).tolist() == [4.5, 6, 8]
    finally:
        del sys.modules["amplifier"]
