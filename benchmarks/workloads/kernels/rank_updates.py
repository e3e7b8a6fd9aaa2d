"""Two rank-one updates of a matrix, and then a product with each of its sides."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1, 2, 5)


def objective(a0, u1, v1, u2, v2, y, alpha, beta):
    a = a0.copy()
    a += np.outer(u1, v1) + np.outer(u2, v2)
    x = beta * y @ a + u1
    w = alpha * a @ x
    return np.sum(w**2)


def args(scale=1):
    rng = np.random.default_rng(76)
    n = round(800 * scale**0.5)
    return rng.standard_normal((n, n)) / n, *rng.standard_normal((5, n)) / n**0.5, 1.5, 1.2


def jax_value_and_grad():
    import jax
    import jax.numpy as jnp

    def f(a, u1, v1, u2, v2, y, alpha, beta):
        a = a + u1[:, None] * v1 + u2[:, None] * v2
        x = beta * y @ a + u1
        return jnp.sum((alpha * (a @ x)) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
