"""Checkpoints in typed code: the same gradient and the same effects, in less memory."""

import tracemalloc

import numpy as np
import pytest
from derived_programs import gradient_program
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.ir.verify import verify


def simulate(u, rate, steps, over, rng, log):
    u, probes, frames = u.copy(), [], []
    for t in over(steps):
        u[1:-1] += rate * np.sin(u[2:] - u[:-2]) + 0.01 * rng.normal() * u[1:-1]
        probes.append(u[3] * u[4])
        frames.append(u[:3] ** 2)
        log.append(t)
        if t % 20 == 0:
            print("step", t)
        if t > 10_000:
            break
    return np.sum(u * u) + np.sum(np.sin(np.array(probes))) + np.sum(np.stack(frames) ** 2)


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("steps", [1, 9, 50])
def test_a_checkpointed_range_changes_neither_gradient_nor_effects(backend, steps, capsys):
    def run(over):
        rng, log = np.random.default_rng(0), []
        gradient = ad.value_and_grad(simulate, (0, 1), backend=backend)
        value, (d_u, d_rate) = gradient(np.linspace(0, 2, 30), 0.1, steps, over, rng, log)
        return [value, *d_u, d_rate, rng.random()], log, capsys.readouterr().out

    (expected, *effects), (found, *same_effects) = run(range), run(ad.checkpointed_range)
    assert_allclose(found, expected, rtol=1e-11)
    assert same_effects == effects and effects[0] == list(range(steps))


def test_the_replay_is_well_formed():
    args = np.ones(30), 0.1, 50, ad.checkpointed_range, np.random.default_rng(0), []
    program = gradient_program(simulate, args, (0, 1))
    verify(program)
    assert any(op.kind is Kind.CHECKPOINT for op in program.walk())


def peak_memory(f, *args):
    """The NumPy backend runs the same program, in memory that can be traced."""
    gradient = ad.grad(f, backend="numpy")
    gradient(*args)
    tracemalloc.start()
    try:
        gradient(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_grows_as_the_root_of_the_steps(capsys):
    def peak(steps, over):
        return peak_memory(simulate, np.ones(5000), 0.1, steps, over, np.random.default_rng(0), [])

    stored, short = peak(400, range), peak(400, ad.checkpointed_range)
    assert short < stored / 5
    assert peak(1600, ad.checkpointed_range) < 2.5 * short


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_checkpointed_function_draws_once(backend):
    def layer(x, w, rng):
        return np.tanh(w @ x) * (rng.random(x.shape) < 0.8)

    def run(block):
        def loss(w, rng):
            x = np.ones(len(w))
            for _ in range(12):
                x = block(block(x, w, rng), w, rng)
            return np.sum(x)

        rng = np.random.default_rng(1)
        return ad.grad(loss, backend=backend)(rng.normal(0, 0.4, (10, 10)), rng), rng.random()

    (expected, next_draw), (found, same_draw) = run(layer), run(ad.checkpoint(layer))
    assert_allclose(found, expected, rtol=1e-11)
    assert same_draw == next_draw and np.any(expected)


def test_second_derivatives_through_a_checkpoint():
    def energy(u, over):
        for _ in over(30):
            u = u + 0.1 * np.sin(u * u[::-1])
        return np.sum(u * u)

    u, v = np.linspace(0, 1, 12), np.linspace(1, -1, 12)
    product = ad.hvp(energy, backend="native")
    assert_allclose(product(u, v, ad.checkpointed_range), product(u, v, range), rtol=1e-11)
