"""Powers of a sparse matrix in compressed rows, with a slice and a gather for each row."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1)


def objective(values, x, columns, starts):
    for _ in range(3):
        y = np.empty(len(x))
        for i in range(len(x)):
            row = slice(starts[i], starts[i + 1])
            y[i] = values[row] @ x[columns[row]]
        x = y
    return np.sum(x**2)


def args(scale=1):
    rng = np.random.default_rng(85)
    n = 4000 * scale
    starts = np.concatenate([[0], np.cumsum(rng.integers(2, 24, n))])
    columns = rng.integers(0, n, starts[-1])
    return rng.standard_normal(starts[-1]) / 4, rng.standard_normal(n), columns, starts


def jax_value_and_grad():
    import jax
    import jax.numpy as jnp

    def f(values, x, columns, starts):
        rows = jnp.cumsum(jnp.zeros(len(values), int).at[starts[1:-1]].add(1))
        for _ in range(3):
            x = jax.ops.segment_sum(values * x[columns], rows, len(x), indices_are_sorted=True)
        return jnp.sum(x**2)

    return jax.value_and_grad(f, ARGNUMS)
