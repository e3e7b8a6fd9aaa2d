"""The options of derivatives, the small helpers, and the fast paths of all but `grad`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

X = np.array([1.0, 2.0, 3.0])


def wave(x, k=1.0):
    return np.sin(k * x) * x[0]


def wave_slope(x, k=1.0):
    return np.diag(k * np.cos(k * x) * x[0]) + np.outer(np.sin(k * x), np.eye(len(x))[0])


def cubes(a, x):
    return a * np.sum(x**3)


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_value_and_jacobian_with_aux(mode, each_tier):
    f = ad.value_and_jacobian(lambda x: (wave(x), "note"), has_aux=True, mode=mode)
    (y, aux), slope = f(X)
    assert aux == "note"
    assert_allclose(y, wave(X))
    assert_allclose(slope, wave_slope(X))


def test_second_derivatives_take_aux_and_argnums(each_tier):
    found, aux = ad.hessian(lambda x: (cubes(2.0, x), x[1]), has_aux=True)(X)
    assert aux == 2.0
    assert_allclose(found, np.diag(12 * X))
    assert_allclose(ad.hvp(cubes, "x")(2.0, X, X), 12 * X * X)
    by_a, by_x = ad.hvp(cubes, (0, 1))(2.0, X, (1.0, X))
    assert_allclose(by_a, 3 * np.sum(X**3))
    assert_allclose(by_x, 15 * X * X)
    slope, _ = ad.value_and_jacobian(ad.grad(cubes, 1), 1)(2.0, X)
    assert_allclose(slope, 6 * X * X)


def test_holomorphic():
    z = 0.3 + 0.7j
    assert_allclose(ad.grad(lambda z: z**3, holomorphic=True)(z), 3 * z * z)
    assert_allclose(ad.jacobian(wave, holomorphic=True)(X * z), wave_slope(X * z))
    with pytest.warns(ad.GradientWarning, match="not holomorphic"):
        ad.grad(lambda z: z * abs(z), holomorphic=True)(z)
    with pytest.raises(TypeError, match="complex arguments"):
        ad.grad(lambda z: z**3, holomorphic=True)(1.0)


def test_a_result_of_one_element_and_elementwise_derivatives(each_tier):
    assert_allclose(ad.grad(lambda x: x.T @ x)(X[:, None]), 2 * X[:, None])
    assert_allclose(ad.elementwise_grad(ad.elementwise_grad(np.sin))(X), -np.sin(X))


def test_tree_map():
    params, slopes = {"w": [X, 2.0], "n": 3}, {"w": [X, 1.0], "n": None}
    stepped = ad.tree_map(lambda p, g: p - g, params, slopes)
    assert stepped["n"] == 3 and stepped["w"][1] == 1.0 and not stepped["w"][0].any()
    assert ad.grad(lambda a: ad.tree_map(lambda p: a * p, params)["w"][1])(1.0) == 2.0
    with pytest.raises(ValueError, match=r"tree 2\['w'\]\[1\] is missing"):
        ad.tree_map(np.add, params, {"w": [X]})


def test_fast_paths_follow_their_arguments():
    slope, product = ad.jacobian(wave), ad.hvp(cubes, 1)
    for n, k in [(9, 1.0), (9, 2.0), (9, 3.0), (9, 0.0), (10, 3.0)]:
        x, v = np.linspace(1, 2, n) + k, np.arange(n) * 1.0
        expected = wave_slope(x, k)
        assert_allclose(slope(x, k), expected)
        assert_allclose(product(k, x, v), 6 * k * x * v)
        assert_allclose(ad.jvp(wave, (x, k), (v, None))[1], expected @ v)
        _, back = ad.pullback(wave, x, k)
        x[:] = 0
        assert_allclose(back(v)[0], v @ expected)
        assert_allclose(back(list(v))[0], v @ expected)
    with pytest.raises(ValueError, match="has shape"):
        ad.jvp(wave, (x, k), (v[1:], None))
    with pytest.raises(ValueError, match="does not fit"):
        back(v[1:])


@pytest.mark.parametrize("make", [ad.jacobian, ad.hessian, ad.hvp, ad.elementwise_grad])
def test_each_pickles_and_explains_itself(make):
    derivative = pickle.loads(pickle.dumps(make(cubes, 1)))
    args = (2.0, X, X) if make is ad.hvp else (2.0, X)
    assert derivative.explain(*args).native
    exec(derivative.source(*args), module := {})
    assert {"cubes_jvp", "cubes_pullback"} & module.keys()


def test_a_jacobian_too_large_for_memory_suggests_the_sparse_one():
    with pytest.raises(MemoryError, match="sparse_jacobian"):
        ad.jacobian(wave)(np.ones(5_000_000), 1.0)
