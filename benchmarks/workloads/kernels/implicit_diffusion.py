"""Diffusion on a plate by alternating directions: tridiagonal sweeps over all lines at once."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1)


def sweep(u, rate):
    """Implicit along the rows, and explicit along the columns. The edges stay 0."""
    n = len(u)
    p, q, v = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    for j in range(1, n - 1):
        pivot = 1.0 + 2.0 * rate - rate * p[1:-1, j - 1]
        right = rate * (u[:-2, j] + u[2:, j]) + (1.0 - 2.0 * rate) * u[1:-1, j]
        p[1:-1, j] = rate / pivot
        q[1:-1, j] = (right + rate * q[1:-1, j - 1]) / pivot
    for j in range(n - 2, 0, -1):
        v[1:-1, j] = p[1:-1, j] * v[1:-1, j + 1] + q[1:-1, j]
    return v


def objective(u, rate, steps):
    for _ in range(steps):
        u = sweep(sweep(u, rate).T, rate).T
    return np.sum(u**2)


def args(scale=1):
    rng = np.random.default_rng(90)
    n = round(100 * scale**0.5)
    return rng.standard_normal((n, n)), 0.3, 10


def jax_value_and_grad():
    """The pivots are the same for every line and step, so they are found once."""
    import jax
    import jax.numpy as jnp

    def f(u, rate, steps):
        def factor(p, _):
            p = rate / (1.0 + 2.0 * rate - rate * p)
            return p, p

        _, p = jax.lax.scan(factor, 0.0, length=len(u) - 2)

        def down(q, line):
            q = line[0] * (line[1] / rate + q)
            return q, q

        def up(v, line):
            v = line[0] * v + line[1]
            return v, v

        def sweep(u, _):
            right = rate * (u[:-2, 1:-1] + u[2:, 1:-1]) + (1.0 - 2.0 * rate) * u[1:-1, 1:-1]
            _, q = jax.lax.scan(down, jnp.zeros(len(p)), (p, right.T))
            _, v = jax.lax.scan(up, jnp.zeros(len(p)), (p, q), reverse=True)
            return jnp.pad(v, 1), None

        return jnp.sum(jax.lax.scan(sweep, u, length=2 * steps)[0] ** 2)

    return jax.value_and_grad(f, ARGNUMS)
