"""The public calls: their arguments, their results, and how they combine."""

import concurrent.futures
import dataclasses
import inspect
import math
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import adcompiler as ad

pytestmark = pytest.mark.usefixtures("each_tier")

X = np.array([0.7, 1.3, 0.4])


def weighted(x, scale=2.0, *, shift=1.0):
    return scale * np.sum((x + shift) ** 2)


def test_argnums_by_position_name_and_default():
    by_scale, by_shift, by_x = ad.grad(weighted, (1, "shift", "x"))(x=X)
    assert by_scale == pytest.approx(np.sum((X + 1) ** 2))
    assert by_shift == pytest.approx(4 * np.sum(X + 1))
    assert_allclose(by_x, 4 * (X + 1))
    assert inspect.signature(ad.grad(weighted)) == inspect.signature(weighted)


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda: ad.grad(weighted, 2), ValueError),
        (lambda: ad.grad(weighted, "rate"), ValueError),
        (lambda: ad.grad(weighted, 0.5), TypeError),
        (lambda: ad.grad(weighted, backend="gpu"), ValueError),
        (lambda: ad.grad(3.0), TypeError),
        (lambda: ad.grad(weighted)("text"), TypeError),
        (lambda: ad.grad(weighted)(), TypeError),
        (lambda: ad.grad(weighted, has_aux=True)(X), TypeError),
        (lambda: ad.grad(np.sin)(X), TypeError),
        (lambda: ad.pullback(np.sin, X)[1](np.ones(2)), ValueError),
        (lambda: ad.jvp(np.sin, X, X), TypeError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call()


def test_aux_and_decorator_options():
    @ad.value_and_grad(argnums=1, has_aux=True)
    def f(a, b):
        return a * b * b, {"b": b + 1}

    assert f(2.0, 3.0) == ((18.0, {"b": 4.0}), 12.0)


def test_pullback_is_unmoved_by_later_writes():
    x, weights = X.copy(), X + 1
    y, back = ad.pullback(lambda x, n: np.exp(x * weights) * n, x, 2)
    expected = y * weights
    x[:], y[:], weights[:] = 0, 0, 0
    for _ in range(2):
        by_x, by_n = back(np.ones(3))
        assert_allclose(by_x, expected)
        assert by_n is None
        by_x[:] = 0


@dataclasses.dataclass
class Model:
    w: np.ndarray
    bias: float
    steps: int = 2

    def __post_init__(self):
        self.layers = [self.affine, lambda v: v * self.bias]

    def affine(self, v):
        return self.w * v + self.bias

    @ad.differentiable
    def loss(self, x):
        return np.sum(self.w * x * x)


def test_gradient_mirrors_an_object_that_refers_to_itself():
    def loss(model):
        return np.sum(model.layers[1](model.layers[0](X)))

    gradient = ad.grad(loss)(Model(X + 1, 0.5))
    assert type(gradient) is Model and gradient.steps is None
    assert_allclose(gradient.w, 0.5 * X)
    assert gradient.bias == pytest.approx(np.sum((X + 1) * X) + 3)


def test_argument_that_is_also_a_constant():
    start = {"a": 0.5, "v": X}
    gradient = ad.grad(lambda p: 0.5 * p["a"] / start["a"] + p["v"] @ start["v"])(start)
    assert gradient["a"] == 1
    assert_allclose(gradient["v"], X)
    assert start["v"] is X


def test_writes_to_a_container_remain_and_show_through_other_names():
    params = {"a": 2.0, "v": X.copy(), "log": [1.0]}
    v, log = params["v"], params["log"]

    def loss(p):
        p["a"] *= p["a"]
        p["v"] *= 2
        p["log"].append(p["a"])
        return params["a"] * log[1]

    assert ad.grad(loss)(params)["a"] == 32
    assert params["a"] == 4 and params["v"] is v and params["log"] is log and log == [1, 4]
    assert_allclose(v, 2 * X)


def test_overlapping_arguments():
    x = X.copy()
    assert_allclose(ad.grad(lambda a, b: a @ b**2, (0, 1))(x, x), [X**2, 2 * X**2])

    def written(a, b):
        before = b @ b
        a *= 3
        return before + b.sum()

    assert_allclose(ad.grad(written, (0, 1))(x, x), [2 * X + 3] * 2)


def test_sparse_argument_has_a_gradient_in_its_pattern():
    matrix = scipy.sparse.csr_array(np.diag(X))
    gradient = ad.grad(lambda m: np.sum(m.data**2))(matrix)
    assert type(gradient) is type(matrix)
    assert_allclose(gradient.toarray(), np.diag(2 * X))


@ad.grad
def cube_slope(x):
    return x**3


@ad.differentiable
def cube(x):
    return x**3


def test_differentiable_functions_and_methods():
    assert (cube(2.0), cube.grad(2.0), cube.value_and_grad(2.0)) == (8, 12, (8, 12))
    assert cube.pullback(2.0)[1](2.0) == (24,)
    assert ad.grad(lambda x: cube(x) * x)(2.0) == 32
    model = Model(X, 0.0)
    assert_allclose(model.loss.grad(X), 2 * X * X)
    assert_allclose(ad.grad(lambda m: m.loss(X))(model).w, X * X)


@pytest.mark.parametrize(
    "f", [cube_slope, cube, cube.grad, ad.grad(weighted), ad.hessian(weighted), ad.grad(cube)]
)
def test_pickling(f):
    assert pickle.loads(pickle.dumps(f))(2.0) == f(2.0)


def test_one_gradient_from_many_threads():
    def loss(p, n):
        return sum(math.sin(p["a"]) for _ in range(n))

    gradient, params = ad.grad(loss), {"a": 0.0}
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: gradient(params, n)["a"], range(2000, 2008))
    assert list(found) == list(range(2000, 2008))


def test_nesting():
    assert ad.grad(lambda x: x * ad.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert ad.grad(lambda x: x * ad.grad(lambda y: x * y)(x))(3.0) == 6
    fourth = ad.grad(ad.grad(ad.grad(ad.grad(lambda x: math.sin(2 * x)))))
    assert fourth(0.3) == pytest.approx(16 * math.sin(0.6))
    assert ad.grad(lambda x: ad.jvp(lambda y: x * y**2, (x,), (x,))[1])(2.0) == 24
    trace = ad.grad(lambda x: np.sum(ad.hessian(lambda v: np.sum(v**4))(x)))
    assert_allclose(trace(X), 24 * X)


@pytest.mark.parametrize("rows", [2, 20])
def test_jacobian_in_either_mode(rows):
    matrix, calls = np.sin(np.arange(rows * 3.0)).reshape(rows, 3), []

    def f(x):
        calls.append(1)
        return np.tanh(matrix @ x).reshape(2, -1)

    expected = matrix / np.cosh(matrix @ X)[:, None] ** 2
    assert_allclose(ad.jacobian(f)(X), expected.reshape(2, -1, 3))
    assert len(calls) == 1


def test_hessian_blocks_and_product():
    (xx, xs), (sx, ss) = ad.hessian(weighted, (0, 1))(X, 3.0)
    assert_allclose(xx, 6 * np.eye(3))
    assert_allclose([xs, sx], [2 * (X + 1)] * 2)
    assert ss == 0
    assert_allclose(ad.hvp(weighted)(X, X, 3.0), 6 * X)


def test_forward_mode_past_an_overflow():
    with np.errstate(over="ignore"):
        _, tangent = ad.jvp(lambda x: 1 / (1 + np.exp(-x)), (np.array([-800.0, 0]),), (np.ones(2),))
    assert_allclose(tangent, [0, 0.25])


def make_opaque_cube():
    def opaque(x):
        return np.frombuffer((x**3).tobytes())

    return opaque


def test_rule_with_and_without_a_forward_half():
    opaque = make_opaque_cube()

    @ad.rule(opaque)
    def _(x):
        return opaque(x), lambda dy: (3 * x * x * dy,)

    def loss(x):
        x = x.copy()
        y = opaque(x)
        x[:] = 0
        return y @ y

    assert_allclose(ad.grad(loss)(X), 6 * X**5)
    assert_allclose(ad.hessian(loss)(X), np.diag(30 * X**4))
    with pytest.raises(ad.UnsupportedError, match="opaque has no forward half"):
        ad.jvp(loss, (X,), (X,))

    @ad.forward_rule(opaque)
    def _(primals, tangents):
        return opaque(*primals), 3 * primals[0] ** 2 * tangents[0]

    assert ad.jvp(loss, (X,), (X,))[1] == pytest.approx(np.sum(6 * X**6))


@pytest.mark.parametrize("back", [lambda dy: (dy, dy), lambda dy: (dy[:1],)])
def test_rule_that_gives_the_wrong_cotangents(back):
    opaque = make_opaque_cube()
    ad.rule(opaque)(lambda x: (opaque(x), back))
    with pytest.raises(ad.ADError, match="the rule for"):
        ad.grad(lambda x: opaque(x).sum())(X)


def test_definition():
    opaque = make_opaque_cube()
    ad.definition(opaque)(lambda x: x * x * x)
    assert_allclose(ad.grad(lambda x: opaque(x).sum())(X), 3 * X**2)


def test_flatten_and_back():
    params = {"w": np.ones((2, 2), np.float32), "b": (0.5, 3), "name": "m"}
    vector, unflatten = ad.flatten(params)
    again = unflatten(2 * vector)
    assert again["b"] == (1.0, 3) and again["name"] == "m" and again["w"].dtype == np.float32
    gradient = ad.grad(lambda v: unflatten(v)["w"].sum() * unflatten(v)["b"][0])(vector)
    assert_allclose(gradient, [0.5] * 4 + [4])


@pytest.mark.usefixtures("untyped")
@pytest.mark.parametrize("in_place", [False, True])
def test_checkpoint_saves_memory_and_runs_once(in_place):
    runs = []

    def steps(u):
        runs.append(1)
        for _ in range(15):
            if in_place:
                u[1:] += 0.1 * np.sin(u[:-1] * u[1:])
            else:
                u = u + 0.1 * np.sin(u * u)
        return u

    def measured(block):
        def loss(u):
            for _ in range(15):
                u = block(u)
            return u.sum()

        tracemalloc.start()
        gradient = ad.grad(loss, backend="numpy")(np.linspace(0, 1, 20_000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return gradient, peak

    (plain, stored), (same, recomputed) = measured(steps), measured(ad.checkpoint(steps))
    assert_allclose(same, plain, rtol=1e-12)
    assert recomputed < stored / 3 and len(runs) == 30


def test_import_leaves_scipy_alone():
    script = "import sys, adcompiler as ad; ad.grad(abs)(1.0); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


class Labelled(np.ndarray):
    pass


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_an_argument_in_a_subclass_keeps_its_gradient_through_plain_views():
    assert_allclose(
        ad.grad(lambda m: (m * m).sum())(np.matrix([[1.0, 2], [3, 4]])), [[7, 11], [9, 13]]
    )
    assert_allclose(ad.grad(lambda a: a.view(np.ndarray).sum())(np.ones(3).view(Labelled)), 1)
