"""On the corpus's programs, `jvp` agrees with the gradient, and `hvp` with its differences.

Compiling is slow, so each takes an eighth of the programs unless FULL_CORPUS is set.
"""

import os

import numpy as np
import pytest
from corpus_judge import CORPUS, at, dense, direction, leaves, load, replaced, tolerance, widened

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore", "error:the compiler met a fault")

CASES = [
    pytest.param(case, id=f"{path.stem}:{case['name']}")
    for path in sorted(CORPUS.glob("programs/*.py"))
    for case in load(path)
]
STEP = 1 if os.environ.get("FULL_CORPUS") else 8


def random_direction(x, gradient, rng):
    """With the gradient's structure, which has None for the members that cannot move."""
    for path, leaf in leaves(x):
        gradient = replaced(gradient, path, direction(leaf, rng))
    return gradient


def terms(gradient, v):
    pairs = [(dense(at(gradient, path)), dense(leaf)) for path, leaf in leaves(v)]
    return np.concatenate([np.real(np.conj(g) * x).ravel() for g, x in pairs])


@pytest.mark.parametrize("case", CASES[::STEP])
def test_jvp(case):
    argnums, args, rng = case.get("argnums", (0,)), case["args"](), np.random.default_rng(0)
    gradients = ad.grad(case["fn"], argnums)(*case["args"]())
    tangents, expected = [None] * len(args), []
    for argnum, gradient in zip(argnums, gradients, strict=True):
        tangents[argnum] = random_direction(args[argnum], gradient, rng)
        expected += list(terms(gradient, tangents[argnum]))
    _, slope = ad.jvp(case["fn"], args, tuple(tangents))
    assert abs(slope - np.sum(expected)) <= tolerance(args) * np.sum(np.abs(expected))


@pytest.mark.parametrize("case", CASES[STEP // 2 :: STEP])
def test_hvp(case):
    first, rng = case.get("argnums", (0,))[0], np.random.default_rng(0)

    def f(x, *args):
        return case["fn"](*args[:first], x, *args[first:])

    def arguments():
        args = widened(case["args"]())
        return args[first], *args[:first], *args[first + 1 :]

    def gradient_at(step):
        x, *rest = arguments()
        for path, leaf in list(leaves(x)):
            x = replaced(x, path, leaf + step * at(v, path))
        return terms(gradient(x, *rest), probe)

    gradient, (x, *rest) = ad.grad(f), arguments()
    model = gradient(*arguments())
    v, probe = (random_direction(x, model, rng) for _ in range(2))
    product = terms(ad.hvp(f)(x, v, *rest), probe)
    estimates = [(gradient_at(h) - gradient_at(-h)) / (2 * h) for h in (1e-4, 1e-6)]
    error = min(np.linalg.norm(product - estimate) for estimate in estimates)
    assert error <= 1e-5 * np.linalg.norm(product) + 1e-10 * np.linalg.norm(terms(model, probe))
