"""The bridges, judged by PyTorch's and JAX's own checkers. Each is skipped without its library."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

X = np.linspace(0.2, 1.1, 4)


def simulate(u, params, steps=3):
    for _ in range(steps):
        for i in range(1, len(u)):
            u[i] += params["rate"] * np.sin(u[i - 1]) if u[i] < 1 else -(u[i] ** 2)
    return {"state": u * 2, "total": np.sum(u), "steps": steps}


def test_neither_library_is_imported():
    code = "import adcompiler as ad, sys; ad.interop; assert not {'jax', 'torch'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pytorch_differentiates_twice():
    torch = pytest.importorskip("torch")
    bridged = ad.interop.to_torch(simulate)

    def f(u, rate):
        result = bridged(u, params={"rate": rate}, steps=2)
        assert result["steps"] == 2
        return result["state"], result["total"]

    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (X, 0.1)]
    assert torch.autograd.gradcheck(f, inputs)
    assert torch.autograd.gradgradcheck(f, inputs)
    assert_allclose(inputs[0].detach(), X)  # which the function overwrites its copy of


def test_pytorch_keeps_the_draws_of_the_forward_pass():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    noisy = ad.interop.to_torch(lambda x: x * rng.normal(size=4))
    x = torch.ones(4, dtype=torch.float64, requires_grad=True)
    (y := noisy(x)).sum().backward()
    assert_allclose(x.grad, y.detach())
    with pytest.raises(ad.UnsupportedError, match="another result"):
        torch.autograd.grad(noisy(x).sum(), x, create_graph=True)


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield jax
    jax.config.update("jax_enable_x64", before)


def test_jax_differentiates_under_jit_and_vmap(jax):
    from jax.test_util import check_grads

    bridged = ad.interop.to_jax(simulate)

    def f(u, rate):
        result = bridged(u, {"rate": rate}, steps=2)
        return result["state"] @ u + result["total"]

    u, rates = jax.numpy.asarray(X), jax.numpy.asarray([0.1, 0.2])
    check_grads(
        lambda u, rate: f(jax.numpy.asarray(u), jax.numpy.asarray(rate)), (u, 0.1), 1, ["rev"]
    )
    slopes = jax.jit(jax.vmap(jax.grad(f, 1), (None, 0)))(u, rates)
    assert_allclose(slopes, [jax.grad(f, 1)(u, rate) for rate in rates])


def test_jax_gets_its_own_convention_for_complex_numbers(jax):
    def size(z):
        return (z * z).real + z.imag

    bridged = ad.interop.to_jax(size, result=jax.ShapeDtypeStruct((), float))
    assert_allclose(jax.jit(jax.grad(bridged))(1 + 2j), jax.grad(size)(1 + 2j))
    assert_allclose(jax.grad(bridged)(1 + 2j), jax.grad(size)(1 + 2j))
