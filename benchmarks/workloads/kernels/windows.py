"""A convolution and a pooling, each a loop over positions that reduces a broadcast window."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1, 2)


def objective(images, filters, bias):
    size, side = len(filters), images.shape[1] - len(filters) + 1
    out = np.empty((len(images), side, side, len(bias)))
    for i in range(side):
        for j in range(side):
            window = images[:, i : i + size, j : j + size, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * filters[np.newaxis], axis=(1, 2, 3))
    out = np.maximum(out + bias, 0.0)
    pooled = np.empty((len(images), side // 2, side // 2, len(bias)))
    for i in range(side // 2):
        for j in range(side // 2):
            pooled[:, i, j, :] = np.max(out[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2], axis=(1, 2))
    return np.sum(pooled**2)


def args(scale=1):
    rng = np.random.default_rng(88)
    images = rng.standard_normal((12 * scale, 26, 26, 10))
    return images, 0.1 * rng.standard_normal((3, 3, 10, 16)), rng.standard_normal(16)


def jax_value_and_grad():
    import jax
    import jax.numpy as jnp

    def f(images, filters, bias):
        layout = "NHWC", "HWIO", "NHWC"
        out = jax.lax.conv_general_dilated(images, filters, (1, 1), "VALID", None, None, layout)
        n, side = out.shape[:2]
        squares = jax.nn.relu(out + bias).reshape(n, side // 2, 2, side // 2, 2, -1)
        return jnp.sum(squares.max((2, 4)) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
