"""A dump gives a real call's answer on data unlike its example, and names nothing private."""

import dataclasses
import inspect
import math
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.interpolate import interp1d

import adcompiler as ad
from adcompiler import runtime
from adcompiler._api.gradients import forward_source
from adcompiler._jit.dump import rehearsal

X = np.array([1.0, 2.0, 3.0])


def first_function(source):
    exec(source, module := {})
    return module[re.search(r"^def (\w+)", source, re.MULTILINE)[1]]


def series(c):
    return (2 * np.polynomial.Polynomial(c))(3.0)


def untyped_branch(x):
    return float(np.float16(x[1])) * x[1] if x[0] < 0 else x[1]


def large_integer(x, *, scale=1.0):
    return scale * x[1] / 3 ** int(x[0])


def handled(x):
    try:
        return math.log(x[0]) * x[1]
    except ValueError:
        return 7 * x[1]


def root_of_matrix(x):
    root = scipy.linalg.sqrtm(np.diag(x) + 0.1)
    return np.sum(root.real + root.imag**2)


def weighted(x):
    return x[0] * (x[1] * x[2]) + x[1]


UNLIKE = {
    series: [1.0, 2.0, 0.0],
    untyped_branch: [-1.0, 2.0, 3.0],
    large_integer: [50.0, 1e20, 3.0],
    handled: [-1.0, 2.0, 3.0],
    root_of_matrix: [-1.0, 2.0, 3.0],
    weighted: [0.0, 2.0, np.inf],
}


@pytest.mark.parametrize("f", UNLIKE)
def test_other_data_gets_a_real_calls_gradient(f):
    x = np.array(UNLIKE[f])
    dumped = first_function(ad.grad(f, backend="numpy").source(X))
    with warnings.catch_warnings(action="ignore"):
        expected = ad.value_and_grad(f, backend="numpy")(x)
        value, back = dumped(x)
        x[:] = 1  # which `back` must not see
        assert_allclose(value, expected[0])
        assert_allclose(back(1.0)[0], expected[1])


def test_forward_mode_and_values_fall_back_with_keywords():
    x = np.array(UNLIKE[large_integer])
    forward = first_function(forward_source(large_integer, (X,), 0, scale=2.0))
    assert_allclose(forward(x, 4.0, np.ones(3)), (4e20 / 3**50, 4 / 3**50))
    value = first_function(ad.jit(large_integer).source(X, scale=2.0))
    assert_allclose(value(x, scale=4.0), 4e20 / 3**50)
    with pytest.raises(runtime.CheckFailed):
        value.__wrapped__(x, scale=4.0)


@pytest.mark.parametrize("uses_globals", [False, True])
def test_a_fallback_draws_the_same_numbers(uses_globals):
    def f(x, rng):
        return (np.random.rand() if uses_globals else rng.random()) * large_integer(x)

    x, found = np.array(UNLIKE[large_integer]), []
    dumped = first_function(ad.grad(f).source(X, np.random.default_rng(0)))
    for call in f, lambda *args: dumped(*args)[0]:
        np.random.seed(0)
        found.append([call(x, rng := np.random.default_rng(0)), rng.random(), np.random.rand()])
    assert_allclose(*found)


def test_a_function_with_effects_has_them_once():
    def f(x, calls):
        calls[0] += 1
        return weighted(x)

    dumped, calls = first_function(ad.grad(f).source(X, np.zeros(1))), np.zeros(1)
    with np.errstate(all="ignore"):
        (found,) = dumped(np.array(UNLIKE[weighted]), calls)[1](1.0)
    assert found.tolist() == [np.inf, 1, 0] and calls[0] == 1


def test_each_dump_keeps_to_its_own_closure():
    def scaled(rate):
        return lambda x: rate * large_integer(x)

    sources = [ad.grad(scaled(rate)).source(X) for rate in (2.0, 3.0)]
    assert "rate = f64(" in sources[0]
    x = np.array(UNLIKE[large_integer])
    assert_allclose([first_function(s)(x)[0] for s in sources], np.array([2e20, 3e20]) / 3**50)


MODEL = """
class Model:
    def __init__(self, scale):
        self.scale = scale

    def loss(self, x):
        return self.scale * x / 3 ** int(x)
"""


def test_another_process_finds_a_model_that_the_command_made(tmp_path):
    (tmp_path / "made.py").write_text(MODEL)
    script = (
        "import contextlib, sys; from adcompiler._cli import main\n"
        "from adcompiler._jit.dump import references\n"
        "with open('dumped.py', 'w') as file, contextlib.redirect_stdout(file):\n"
        "    main(['dump', 'made.py:Model(2.0).loss'])\n"
        "references._known.clear(); del sys.modules['made']\n"
        "import dumped; print(dumped.loss_pullback(50.0)[1](1.0)[0])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert float(done.stdout) == pytest.approx(2 / 3**50), done.stderr


MATRIX = scipy.sparse.csr_array(np.eye(3) + np.eye(3, k=1))
TABLE = interp1d(X, X**2, bounds_error=False, fill_value=0.0)


def sorts_in_place(x):
    y = -x * x
    y.sort()
    return y[0] * y[1]


def solves(x):
    return np.sin(scipy.optimize.brentq(lambda t: t**3 + x[0] * t - x[1], 0, 2))


@pytest.mark.parametrize(
    ("f", "call"),
    [
        (sorts_in_place, "pullback(np.sort, "),
        (solves, "'optimize.brentq("),
        (lambda x: np.sum(np.sin(MATRIX @ x)), "MATRIX @ x"),
        (lambda x: np.sin(TABLE(x[1] + 0.5)), "TABLE("),
        (lambda x: TABLE(x[1] + 0.5), "return pullback(function, "),
    ],
)
def test_a_librarys_inner_workings_are_one_call(f, call):
    source = ad.grad(f).source(X)
    assert call in source and source.count("\n") < 60
    assert not re.search(r"\._[a-z]", source)
    found = inspect.unwrap(first_function(source))(X)[1](1.0)[0]
    assert_allclose(found, ad.grad(f, backend="numpy")(X))


def test_the_runtime_keeps_every_name_that_a_dump_may_import():
    names = (Path(__file__).parents[1] / "released" / "runtime_names.txt").read_text().split()
    assert [name for name in names if not hasattr(runtime, name)] == []
    assert set(runtime.__all__) <= set(names)


def test_a_dump_does_not_depend_on_the_budget_for_compiling(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_COMPILE_SECONDS", "1e-9")

    def f(x):
        return sum(float(np.float16(v)) * np.sin(v) for v in x)

    assert "np.cos" in ad.grad(f).source(X)


def test_a_solver_that_cannot_be_parted_from_its_model_is_not_written_out(monkeypatch):
    monkeypatch.setattr(rehearsal, "_UNREADABLE", 100)

    @dataclasses.dataclass
    class Cubic:
        constant: float

        def residual(self, t):
            return t**3 - self.constant

        def root(self):
            return scipy.optimize.brentq(self.residual, 0, 3)

    source = ad.grad(Cubic.root).source(Cubic(8.0))
    assert "brentq(self.residual" in source.replace("\n# ", " ") and source.count("\n") < 20
    assert_allclose(first_function(source)(Cubic(8.0))[1](1.0)[0].constant, 1 / 12)


def test_a_helpers_parameters_are_named_for_the_members_of_a_dict():
    def energy(q):
        return np.sin(q["angle"]) * q["radius"]

    source = ad.grad(lambda x: energy({"angle": x[0], "radius": x[1]}) + x[2]).source(X)
    assert "def energy_pullback(q_angle, q_radius):" in source
