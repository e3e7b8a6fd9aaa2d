"""Solves the Yule-Walker equations of an autoregression, by Levinson's recursion."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0,)


def objective(r):
    y = np.zeros_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = alpha
    for k in range(1, len(r)):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return np.sum(y**2)


def args(scale=1):
    rng = np.random.default_rng(79)
    n = round(600 * scale**0.5)
    return (0.5 ** np.arange(1, n + 1) + 0.1 * rng.standard_normal(n) / n,)


def jax_value_and_grad():
    """The reversed solution is carried too, so no slice has a length that varies."""
    import jax
    import jax.numpy as jnp

    def f(r):
        first = jnp.arange(len(r)) == 0

        def step(state, k):
            y, flipped, alpha, beta = state
            beta = beta * (1.0 - alpha * alpha)
            alpha = -(r[k] + jnp.sum(r * flipped)) / beta
            shifted = jnp.concatenate([alpha[None], (flipped + alpha * y)[:-1]])
            y = jnp.where(jnp.arange(len(r)) == k, alpha, y + alpha * flipped)
            return (y, shifted, alpha, beta), None

        y = jnp.where(first, -r[0], 0.0)
        (y, *_), _ = jax.lax.scan(step, (y, y, -r[0], 1.0), jnp.arange(1, len(r)))
        return jnp.sum(y**2)

    return jax.value_and_grad(f, ARGNUMS)
