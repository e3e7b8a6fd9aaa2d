"""Jacobi's relaxation in three dimensions, back and forth between two arrays."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1)


def smooth(new, old):
    middle = old[1:-1, 1:-1, 1:-1]
    new[1:-1, 1:-1, 1:-1] = (
        0.125 * (old[2:, 1:-1, 1:-1] - 2.0 * middle + old[:-2, 1:-1, 1:-1])
        + 0.125 * (old[1:-1, 2:, 1:-1] - 2.0 * middle + old[1:-1, :-2, 1:-1])
        + 0.125 * (old[1:-1, 1:-1, 2:] - 2.0 * middle + old[1:-1, 1:-1, :-2])
        + middle
    )


def objective(a0, b0, steps):
    a, b = a0.copy(), b0.copy()
    for _ in range(steps):
        smooth(b, a)
        smooth(a, b)
    return np.sum(a**2)


def args(scale=1):
    rng = np.random.default_rng(75)
    n = round(40 * scale ** (1 / 3))
    return *rng.standard_normal((2, n, n, n)), 20


def jax_value_and_grad():
    """A flat grid keeps every slice contiguous."""
    import jax
    import jax.numpy as jnp

    def f(a, b, steps):
        n, inner = len(a), np.pad(np.ones(np.subtract(a.shape, 2), bool), 1).ravel()

        def smooth(new, old):
            p, shifts = jnp.pad(old, n * n), (-n * n, -n, -1, 1, n, n * n)
            around = sum(p[n * n + k :][: n**3] for k in shifts)
            return jnp.where(inner, 0.125 * around + 0.25 * old, new)

        def step(pair, _):
            b = smooth(pair[1], pair[0])
            return (smooth(pair[0], b), b), None

        return jnp.sum(jax.lax.scan(step, (a.ravel(), b.ravel()), length=steps)[0][0] ** 2)

    return jax.value_and_grad(f, ARGNUMS)
