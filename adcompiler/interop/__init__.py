"""A NumPy function as one that PyTorch or JAX can differentiate. Neither is imported until used."""

from collections.abc import Callable
from typing import Any

from adcompiler._api.argnums import check_options

__all__ = ["to_jax", "to_torch"]


def to_torch(f: Callable[..., Any], *, backend: str = "auto") -> Callable[..., Any]:
    """`f` as a function of tensors, which PyTorch can differentiate to any order.

    `f` gets a NumPy copy of each tensor, and the numbers in its result become tensors.

    Examples:
        >>> import torch
        >>> x = torch.tensor([1.0, 2.0], requires_grad=True)
        >>> ad.interop.to_torch(lambda x: np.sum(x**2))(x).backward()
        >>> x.grad
        tensor([2., 4.])
    """
    check_options(f, backend)
    from adcompiler.interop._torch import bridged

    return bridged(f, backend)


def to_jax(
    f: Callable[..., Any], *, result: Any = None, backend: str = "auto"
) -> Callable[..., Any]:
    """A pure `f` as a function of JAX arrays, for `jax.grad`, `jax.jit` and `jax.vmap`.

    JAX needs the shapes of the result before there are any values. `result` gives them, as a tree
    of `jax.ShapeDtypeStruct`. Without it, `f` is called on made-up values each time JAX traces it.

    Examples:
        >>> import jax
        >>> squares = ad.interop.to_jax(lambda x: np.sum(x**2))
        >>> jax.grad(squares)(jax.numpy.array([1.0, 2.0])).tolist()
        [2.0, 4.0]
    """
    check_options(f, backend)
    from adcompiler.interop._jax import bridged

    return bridged(f, result, backend)
