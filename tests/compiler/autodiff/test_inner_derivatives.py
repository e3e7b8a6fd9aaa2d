"""Forward mode, pullbacks and Jacobians that a differentiated function takes itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

X = np.random.default_rng(0).uniform(0.1, 0.9, 12)


def chain(q, k):
    out = q.copy()
    for i in range(1, len(q)):
        out[i] = k * np.sin(out[i - 1]) * q[i] if q[i] > 0.4 else q[i] ** 2
    return out


def energy(q, k):
    return np.sum(np.cos(k * q[1:] * q[:-1]))


def forces_by_jvp(x):
    q = x[:2]
    for _ in range(20):
        force = np.array(
            [ad.jvp(lambda v: x[2] / np.sqrt(v @ v), (q,), (e,))[1] for e in np.eye(2)]
        )
        q = q - 0.01 * force
    return q[0]


def moves_its_tangent(x):
    y, dy = ad.jvp(lambda p, k: {"y": chain(p[0], k), "n": 3}, ([x], x[0]), ([x * x], None))
    return y["y"] @ dy["y"] * y["n"]


def pulls_back_after_a_write(x):
    q = x.copy()
    y, back = ad.pullback(chain, q, x[1])
    q[:] = 0.0
    dq, dk = back(y * x)
    return dq @ y + dk


def newton_step(x):
    y, slope = ad.value_and_jacobian(lambda v: np.tanh(v * x[3:6]) + v[::-1] * 3)(x[:3])
    return np.sum(np.linalg.solve(slope, y) ** 2)


WIDE = ad.jacobian(lambda q, k: (chain(q, k)[-2:], q[0]), (0, 1), has_aux=True, mode="reverse")


def rows_and_columns(x):
    (by_q, by_k), aux = WIDE(x, x[2])
    return by_k @ by_q @ ad.jacobian(chain)(x, 0.7) @ x * aux


def curvature(x):
    slope, aux = ad.grad(lambda q: (energy(q, 2.0), q[0] * q), has_aux=True)(x)
    return np.trace(ad.hessian(energy)(x[:3], x[4])) + ad.hvp(energy)(x, slope, x[0]) @ aux


@pytest.mark.parametrize(
    "f",
    [
        forces_by_jvp,
        moves_its_tangent,
        pulls_back_after_a_write,
        newton_step,
        rows_and_columns,
        curvature,
    ],
)
def test_it_is_native_and_right(f, monkeypatch):
    value, found = ad.value_and_grad(f, backend="native")(X)
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    expected = ad.value_and_grad(f)(X)
    assert_allclose(value, expected[0], rtol=1e-11)
    assert_allclose(found, expected[1], rtol=1e-9, atol=1e-12)


def test_a_tangent_of_the_wrong_shape_is_the_usual_error():
    def f(x):
        return ad.jvp(np.sum, (x,), (x[1:],))[1]

    with pytest.raises(ValueError, match="has shape"):
        ad.grad(f)(X)


WEIGHTS = [0.1 * k for k in range(20)]


def reads_a_list(x):
    return sum(WEIGHTS[k] * x[k % 2] ** 3 for k in range(len(WEIGHTS)))


def test_a_hessian_of_a_function_that_reads_a_list_is_native():
    found = ad.hessian(reads_a_list, backend="native")(np.array([1.0, 2.0]))
    assert_allclose(found, np.diag([6 * sum(WEIGHTS[::2]), 12 * sum(WEIGHTS[1::2])]))


def test_a_long_list_has_a_block_for_each_item():
    def cubes(values):
        return sum(v**3 for v in values)

    assert ad.jacobian(cubes).explain(WEIGHTS).native
    assert_allclose(ad.jacobian(cubes)(WEIGHTS), 3 * np.square(WEIGHTS))
    assert_allclose(ad.hessian(cubes)(WEIGHTS), np.diag(6 * np.array(WEIGHTS)))


def bounded(q):
    return -np.inf if q[0] < 0 else np.sum(np.sin(q))


def test_an_inner_value_may_be_pythons_float_on_one_path_and_numpys_on_another():
    def both(q):
        return ad.value_and_grad(bounded)(q)[0], *ad.jvp(bounded, (q,), (q,))

    compiled = ad.jit(both, backend="native")
    assert compiled(-X) == (-np.inf, -np.inf, 0) and type(compiled(-X)[0]) is float
    assert_allclose(compiled(X), [bounded(X), bounded(X), np.cos(X) @ X])
    assert type(compiled(X)[0]) is np.float64
