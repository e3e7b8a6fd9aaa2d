"""The modified Gram-Schmidt process, a column at a time."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0,)


def objective(a0, weights):
    a = a0.copy()
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return np.sum(q * weights) + np.sum(r)


def args(scale=1):
    rng = np.random.default_rng(54)
    n = round(80 * scale ** (1 / 3))
    return tuple(rng.standard_normal((2, 2 * n, n)))


def jax_value_and_grad():
    """Each step updates all the later columns at once."""
    import jax
    import jax.numpy as jnp

    def f(a, weights):
        index = jnp.arange(a.shape[1])

        def step(rows, k):
            size = jnp.sqrt(jnp.sum(rows[k] ** 2))
            q = rows[k] / size
            r = jnp.where(index > k, jnp.sum(rows * q, axis=1), 0.0)
            return rows - r[:, None] * q, (q, size + r.sum())

        _, (q, r) = jax.lax.scan(step, a.T, index)
        return jnp.sum(q * weights.T) + r.sum()

    return jax.value_and_grad(f, ARGNUMS)
