"""Runs a NumPy function as one node of PyTorch's graph."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from adcompiler._api.argnums import signature_of
from adcompiler._api.compiled import jit
from adcompiler._api.gradients import Pulled, pullback_by
from adcompiler._containers import is_inexact, is_integer, leaves, map_leaves, member_at
from adcompiler._errors import UnsupportedError
from adcompiler.interop._arguments import Function, by_position, keyword_error


def bridged(f: Function, backend: str) -> Function:
    plain, signature = jit(f, backend=backend), signature_of(f)

    @functools.wraps(f, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = by_position(signature, args, kwargs)
        for path, x in leaves(kwargs):
            if isinstance(x, torch.Tensor) and x.requires_grad and torch.is_grad_enabled():
                raise keyword_error(path[0])
        return _Call(f, plain, args, map_leaves(_as_numpy, kwargs), backend).run()

    return call


def _as_numpy(_: Any, x: Any) -> Any:
    """A copy, since the function may write to it."""
    return x.numpy(force=True).copy() if isinstance(x, torch.Tensor) else x


class _Call:
    """Takes the tensors out of the arguments, and puts tensors into the result."""

    def __init__(
        self, f: Function, plain: Function, args: Sequence[Any], kwargs: Any, backend: str
    ) -> None:
        self.f, self.plain, self.kwargs, self.backend = f, plain, kwargs, backend
        self.tensors = {at: x for at, x in leaves(tuple(args)) if isinstance(x, torch.Tensor)}
        self.args, self.paths = list(args), list(self.tensors)
        self.device = next((x.device for x in self.tensors.values()), None)

    def with_members(self, members: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments, with these in place of the tensors. One that holds none is itself."""
        by_path, args = dict(zip(self.paths, members, strict=True)), list(self.args)
        for k in {path[0] for path in self.paths}:
            args[k] = map_leaves(lambda at, x, k=k: by_path.get((k, *at), x), args[k])  # type: ignore[misc]
        return tuple(args)

    def run(self) -> Any:
        tensors = list(self.tensors.values())
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            outputs = _Node.apply(self, *tensors)
        else:
            args = self.with_members([_as_numpy((), x) for x in tensors])
            outputs = self.outputs_of(self.plain(*args, **self.kwargs))
        return self.like_value(outputs, lambda x: x)

    def outputs_of(self, value: Any) -> tuple[Any, ...]:
        self.value = value
        self.numbers = {at: y for at, y in leaves(value) if is_inexact(y) or is_integer(y)}
        return tuple(
            torch.as_tensor(np.array(y), device=self.device) for y in self.numbers.values()
        )

    def like_value(self, parts: Sequence[Any], other: Function) -> Any:
        by_path = dict(zip(self.numbers, parts, strict=True))
        return map_leaves(lambda at, y: by_path[at] if at in by_path else other(y), self.value)

    def gradients_in_graph(self, tensors: Sequence[Any], cotangent: Any) -> Any:
        """As a node of their own, which runs the function again."""
        pulled, args = Pulled(self.f), (cotangent, *self.with_members(tensors))
        again = _Call(pulled, jit(pulled, backend=self.backend), args, self.kwargs, self.backend)
        _, gradients = again.run()
        for path, y in self.numbers.items():
            slack = np.sqrt(np.finfo(np.result_type(y, 1.0)).eps)
            scale = np.max(np.abs(y), initial=0, where=np.isfinite(y))
            if not np.allclose(again.numbers[0, *path], y, 0, slack * scale, equal_nan=True):
                raise UnsupportedError(
                    "a second derivative runs the function again, and it gave another result\n"
                    "Draw random numbers outside it, and pass them in."
                )
        return gradients


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> Any:
        args = call.with_members([_as_numpy((), x) for x in tensors])
        active = sorted({at[0] for at, x in call.tensors.items() if x.requires_grad})
        value, ctx.back = pullback_by(call.f, args, call.kwargs, call.backend, active)
        ctx.call, outputs = call, call.outputs_of(value)
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> Any:
        call, tensors = ctx.call, ctx.saved_tensors
        if torch.is_grad_enabled():
            gradients = call.gradients_in_graph(tensors, call.like_value(seeds, lambda _: None))
        else:
            seeds = tuple(_as_numpy((), seed) for seed in seeds)
            gradients = ctx.back(call.like_value(seeds, lambda _: None))
        found = [
            torch.as_tensor(member_at(gradients, at), dtype=x.dtype, device=x.device)
            if is_needed
            else None
            for at, x, is_needed in zip(call.paths, tensors, ctx.needs_input_grad[1:], strict=True)
        ]
        return None, *found
