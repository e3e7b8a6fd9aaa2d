"""Checks derivatives, such as those of a custom rule, against finite differences."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import adcompiler as ad
from adcompiler._checking.comparison import Comparison, Settings, positional_names
from adcompiler._checking.leaves import floats

__all__ = ["check_grads"]

_MODES = {"reverse": "reverse", "rev": "reverse", "forward": "forward", "fwd": "forward"}


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    argnums: int | str | Sequence[int | str] | None = None,
    modes: str | Sequence[str] = "reverse",
    order: int = 1,
    backend: str = "auto",
    rtol: float | None = None,
    seed: int = 0,
) -> None:
    """Raise `AssertionError` where the derivatives of `f` and finite differences disagree.

    Each float member of the arguments is moved along random directions, by several step sizes,
    and each result gets a random weight. Tolerances are relative, so tiny gradients are checked
    as strictly as large ones. Every call of `f` gets its own copy of the arguments.

    Args:
        f: Takes and returns real or complex scalars, arrays, or containers of them.
        args: The positional arguments. Choose a point where `f` is smooth.
        kwargs: Keyword arguments, which are held constant.
        argnums: The positions or names of the arguments to check. By default, all with floats.
        modes: "reverse", "forward", or both.
        order: 2 also checks the derivatives of the gradient, and so on.
        backend: As for `grad`.
        rtol: By default 1e-6, or 2e-3 if float32 is involved. The estimated error of the finite
            differences is allowed on top. It is an error for that estimate to be large.
        seed: Chooses the directions and weights.

    Examples:
        >>> ad.testing.check_grads(lambda x: np.sum(np.sin(x)), (np.array([0.1, 0.7]),))
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of arguments, not {type(args).__name__}")
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be a positive integer, not {order!r}")
    if rtol is not None and not 0 <= rtol < 1:
        raise ValueError(f"rtol must be at least 0 and less than 1, not {rtol!r}")
    names = [modes] if isinstance(modes, str) else list(modes)
    if not names or not set(names) <= set(_MODES):
        raise ValueError(f"modes must be 'reverse', 'forward' or both, not {modes!r}")
    title = getattr(f, "__qualname__", None) or type(f).__name__
    positions = _positions(f, args, argnums)
    point = tuple(_as_float(arg) if k in positions else arg for k, arg in enumerate(args))
    chosen = tuple(_MODES[name] for name in names)
    settings = Settings(positions, chosen, backend, rtol, np.random.default_rng(seed))
    function = functools.partial(f, **kwargs) if kwargs else f
    for remaining in reversed(range(order)):
        with np.errstate(all="ignore"):
            comparison = Comparison(function, title, point, settings)
            comparison.run()
        if remaining and comparison.is_real_scalar:
            function = ad.grad(function, positions, backend=backend)
        elif remaining:
            function = comparison.gradient(comparison.random_weights())
        title = f"the gradient of {title}"


def _positions(
    f: Callable[..., Any], args: Sequence[Any], argnums: int | str | Sequence[int | str] | None
) -> tuple[int, ...]:
    if argnums is None:
        return tuple(k for k, arg in enumerate(args) if floats(arg))
    names, positions = positional_names(f)[: len(args)], []
    for argnum in [argnums] if isinstance(argnums, int | str) else argnums:
        if argnum in names:
            positions.append(names.index(str(argnum)))
        elif isinstance(argnum, int) and -len(args) <= argnum < len(args):
            positions.append(argnum % len(args))
        else:
            raise ValueError(f"argnums has {argnum!r}, which is none of the {len(args)} arguments")
    return tuple(dict.fromkeys(positions))


def _as_float(arg: Any) -> Any:
    if isinstance(arg, np.ndarray | np.generic) and arg.dtype.kind in "iu":
        return arg.astype(np.float64)
    return float(arg) if type(arg) is int else arg
