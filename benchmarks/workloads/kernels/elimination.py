"""LU factorisation in place with no pivoting, by dot products, and two substitutions."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1)


def objective(a0, b):
    a, n = a0.copy(), len(b)
    for i in range(n):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, n):
            a[i, j] -= a[i, :i] @ a[:i, j]
    x = b.copy()
    for i in range(n):
        x[i] -= a[i, :i] @ x[:i]
    for i in range(n - 1, -1, -1):
        x[i] = (x[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return np.sum(x**2) + np.mean(a**2)


def args(scale=1):
    rng = np.random.default_rng(83)
    n = round(120 * scale ** (1 / 3))
    return rng.standard_normal((n, n)) / n**0.5 + 3 * np.eye(n), rng.standard_normal(n)


def jax_value_and_grad():
    """One masked rank-one update for each column."""
    import jax
    import jax.numpy as jnp

    def f(a, b):
        index, solve = jnp.arange(len(b)), jax.scipy.linalg.solve_triangular

        def step(a, k):
            ratios = jnp.where(index > k, a[:, k] / a[k, k], 0.0)
            rest = a - ratios[:, None] * jnp.where(index > k, a[k], 0.0)
            return jnp.where((index[:, None] > k) & (index == k), ratios[:, None], rest), None

        a, _ = jax.lax.scan(step, a, index)
        x = solve(a, solve(a, b, lower=True, unit_diagonal=True))
        return jnp.sum(x**2) + jnp.mean(a**2)

    return jax.value_and_grad(f, ARGNUMS)
