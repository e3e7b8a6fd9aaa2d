"""Runs a NumPy function and its pullback as callbacks of a JAX program."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from adcompiler._api.argnums import signature_of
from adcompiler._api.compiled import jit
from adcompiler._api.gradients import pullback_by
from adcompiler._containers import leaves, member_at
from adcompiler.interop._arguments import Function, by_position, keyword_error


def bridged(f: Function, result: Any, backend: str) -> Function:
    plain, signature = jit(f, backend=backend), signature_of(f)

    @functools.wraps(f, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = by_position(signature, args, kwargs)
        for name, given in kwargs.items():
            if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(given)):
                raise keyword_error(name)
        kwargs = jax.tree.map(lambda x: np.array(x) if isinstance(x, jax.Array) else x, kwargs)
        own = _Call(f, plain, args, kwargs, result, backend)
        run = jax.custom_vjp(own.forward)
        run.defvjp(functools.partial(_with_residuals, run), own.backward)
        return run(*own.arrays)

    return call


def _with_residuals(run: Function, *given: Any) -> Any:
    arrays = tuple(map(jax.numpy.asarray, given))  # `jax.grad` hands a Python number on as it is
    return run(*arrays), arrays


def _is_float(x: Any) -> bool:
    return x.dtype.kind in "fc"  # type: ignore[no-any-return]


def _as_jax_holds(x: Any) -> np.ndarray:
    """In single precision, unless JAX has been set to double."""
    return np.asarray(x, jax.dtypes.canonicalize_dtype(np.result_type(x)))


def _layout(x: Any) -> Any:
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def _on_host(function: Function, layouts: Function, *arrays: Any) -> Any:
    """`layouts()` describes the result, and is needed only while JAX traces."""
    if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arrays)):
        return jax.tree.map(jax.numpy.asarray, function(*arrays))
    expected = layouts()

    def conformed(*given: Any) -> Any:
        return jax.tree.map(lambda x, like: np.asarray(x, like.dtype), function(*given), expected)

    return jax.pure_callback(conformed, expected, *arrays, vmap_method="sequential")


class _Call:
    """JAX sees its own arrays among the arguments. The other leaves are constants."""

    def __init__(
        self, f: Function, plain: Function, args: Any, kwargs: Any, result: Any, backend: str
    ) -> None:
        self.f, self.plain, self.kwargs = f, plain, kwargs
        self.result, self.backend = result, backend
        flat, self.tree = jax.tree.flatten(args)
        self.places = [k for k, x in enumerate(flat) if isinstance(x, jax.Array)]
        self.arrays = [flat[k] for k in self.places]
        self.constants = [None if isinstance(x, jax.Array) else x for x in flat]

    def arguments(self, copies: Sequence[np.ndarray]) -> Any:
        flat = list(self.constants)
        for k, copy in zip(self.places, copies, strict=True):
            flat[k] = copy
        return jax.tree.unflatten(self.tree, flat)

    def value(self, *arrays: Any) -> Any:
        value = self.plain(*self.arguments(list(map(np.array, arrays))), **self.kwargs)
        return jax.tree.map(_as_jax_holds, value)

    def forward(self, *arrays: Any) -> Any:
        return _on_host(self.value, functools.partial(self.layouts, arrays), *arrays)

    def layouts(self, arrays: Sequence[Any]) -> Any:
        if self.result is not None:
            return self.result
        rng = np.random.default_rng(0)
        made_up = [rng.uniform(0.1, 0.9, x.shape).astype(x.dtype) for x in arrays]
        try:
            with np.errstate(all="ignore"):
                return jax.tree.map(_layout, self.value(*made_up))
        except Exception as error:
            error.add_note(
                "The function was called on made-up values, to learn the shapes of its result. "
                "Give them with to_jax(f, result=jax.ShapeDtypeStruct(shape, dtype)) instead."
            )
            raise

    def gradients(self, arrays: Sequence[Any], cotangent: Any) -> list[Any]:
        copies = list(map(np.array, arrays))
        args = self.arguments(copies)
        by_id = {id(x): path for path, x in leaves(args)}
        paths = [by_id[id(x)] for x in copies if _is_float(x)]
        active = sorted({path[0] for path in paths})
        _, back = pullback_by(self.f, args, self.kwargs, self.backend, active)
        found = back(jax.tree.map(np.conj, jax.tree.map(np.asarray, cotangent)))
        # JAX's cotangents are the conjugates of ours.
        return [np.conj(member_at(found, path)) for path in paths]

    def backward(self, arrays: Sequence[Any], cotangent: Any) -> tuple[Any, ...]:
        cotangent = jax.tree.map(lambda g: g if _is_float(g) else None, cotangent)
        layouts = [_layout(x) for x in arrays if _is_float(x)]
        found = iter(_on_host(self.gradients, lambda: layouts, arrays, cotangent))
        return tuple(next(found) if _is_float(x) else None for x in arrays)
