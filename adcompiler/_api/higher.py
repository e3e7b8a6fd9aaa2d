"""Forward mode, Jacobians and second derivatives."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler import _tape
from adcompiler._api.argnums import Argnums, Selection, check_options
from adcompiler._api.derived import Derived, Function
from adcompiler._api.gradients import Gradient
from adcompiler._api.tangents import check_tangent
from adcompiler._api.tiers import Tiers
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._containers import is_inexact, is_integer, leaves, map_leaves, member_at
from adcompiler._errors import UnsupportedError
from adcompiler._jit import derivatives
from adcompiler._tape import direct
from adcompiler._tape.calls.dispatch import call


@direct
def jvp(
    f: Function, primals: Sequence[Any], tangents: Sequence[Any], *, backend: str = "auto"
) -> tuple[Any, Any]:
    """`f(*primals)` and its derivative along `tangents`. A tangent of None counts as zero."""
    check_options(f, backend)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("primals and tangents must be tuples, with one member for each argument")
    if len(primals) != len(tangents):
        raise ValueError(f"there are {len(primals)} primals but {len(tangents)} tangents")
    active = [position for position, tangent in enumerate(tangents) if tangent is not None]
    given = [tangents[position] for position in active]
    for position in active:
        check_tangent(primals[position], tangents[position], f"tangents[{position}]")
    request = Request(f, tuple(primals), {}, active)
    with doubts.Reporting(f):
        tiers = Tiers(backend)
        if found := tiers.typed_with_tangents(request, lambda unit: derivatives.jvp(unit, given)):
            return found  # type: ignore[no-any-return]
        value, back = tiers.on_tape(request, 2)
        (tangent,) = _tape.transposed(back, value)(given)
    return value, 0.0 if is_integer(value) and not np.ndim(value) else tangent


class Jacobian(Derived):
    """For each array in the result, and in it for each in the argument, the block of partials."""

    def __init__(self, f: Function, argnums: Argnums, backend: str) -> None:
        super().__init__(f, argnums, backend)
        check_options(f, backend)
        self.selection, self.backend = Selection(f, argnums), backend

    def _typed(self, tiers: Tiers, request: Request) -> Any:
        """A gradient's own Jacobian is forward mode over its reverse pass."""
        inner = self.function
        if not isinstance(inner, Gradient):
            return tiers.typed_with_tangents(
                request, lambda unit: derivatives.jacobian(unit, False)
            )
        own, order = inner.request(request.args, request.kwargs)
        is_hessian = own.active == request.active and order == list(range(len(order)))
        if inner.has_aux or inner.with_value or not is_hessian:
            return None
        found = tiers.typed_with_tangents(own, lambda unit: derivatives.jacobian(unit, True))
        if not found or inner.selection.is_many:
            return found and (tuple(found[0]), *found[1:])
        return found[0][0], found[1], {(y[1:], x): block for (y, x), block in found[2].items()}

    def _on_tape(self, tiers: Tiers, request: Request) -> tuple[Any, Any, dict[Any, Any]]:
        may_go_forward = not isinstance(self.function, Gradient)
        value, back = tiers.on_tape(request, 1 + may_go_forward)
        zeros = back(None)
        outputs, inputs = _floats(value), _floats(zeros)
        is_real = not any(np.iscomplexobj(leaf) for _, leaf in (*outputs, *inputs))
        if may_go_forward and is_real and 0 < 2 * _size(inputs) < _size(outputs):
            with contextlib.suppress(UnsupportedError):  # such as a rule with no forward half
                return value, zeros, _by_columns(_tape.transposed(back, value), zeros, outputs)
        return value, zeros, _by_rows(back, value, inputs)

    @direct
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs, keys = self.selection.locate(args, kwargs)
        active = list(dict.fromkeys(keys))
        request = Request(self.function, args, kwargs, active)
        with doubts.Reporting(self.function):
            tiers = Tiers(self.backend)
            value, zeros, blocks = self._typed(tiers, request) or self._on_tape(tiers, request)

        def for_output(output: Any, y: Any) -> Any:
            if not (is_inexact(y) or is_integer(y)):
                return None

            def block(path: Any, x: Any) -> Any:
                if x is None:
                    return None
                if (output, path) in blocks:
                    return blocks[output, path]
                return np.zeros(np.shape(y) + np.shape(x), np.result_type(x))

            found = map_leaves(block, zeros)
            return self.selection.answer([found[active.index(key)] for key in keys])

        return map_leaves(for_output, value)


def _floats(value: Any) -> list[tuple[Any, Any]]:
    return [(path, leaf) for path, leaf in leaves(value) if is_inexact(leaf)]


def _size(floats: list[tuple[Any, Any]]) -> int:
    return sum(np.size(leaf) for _, leaf in floats)


def _images(linear: Function, like: Any, path: Any, leaf: Any, unit: complex = 1.0) -> list[Any]:
    """What a linear map makes of each basis vector of one leaf."""
    images = []
    for position in range(np.size(leaf)):
        basis = np.zeros(np.shape(leaf), np.result_type(leaf))
        basis.flat[position] = unit
        images.append(linear(map_leaves(lambda at, _, v=basis: v if at == path else None, like)))  # type: ignore[misc]
    return images


def _stacked(images: list[Any], path: Any, shape: tuple[int, ...], is_transposed: bool) -> Any:
    rows = call(np.array, [member_at(image, path) for image in images])
    rows = rows.reshape(len(images), math.prod(rows.shape[1:]))
    return call(np.array, rows.T if is_transposed else rows, order="C").reshape(shape)


def _by_rows(back: Function, value: Any, inputs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    blocks = {}
    for output, y in _floats(value):
        rows = _images(back, value, output, y)
        imaginary = _images(back, value, output, y, 1j) if np.iscomplexobj(y) else None
        for path, x in inputs if rows else ():
            shape = np.shape(y) + np.shape(x)
            blocks[output, path] = _stacked(rows, path, shape, False)
            if imaginary and np.iscomplexobj(x):
                raise TypeError(
                    "a complex function of a complex argument has no single Jacobian. "
                    "Return its real and imaginary parts, or use ad.jvp."
                )
            if imaginary:
                part = call(np.multiply, 1j, _stacked(imaginary, path, shape, False))
                blocks[output, path] = call(np.add, blocks[output, path], part)
    return blocks


def _by_columns(forward: Function, zeros: Any, outputs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    blocks = {}
    for path, x in _floats(zeros):
        columns = _images(forward, zeros, path, x)
        for output, y in outputs if columns else ():
            block = _stacked(columns, (0, *output), np.shape(y) + np.shape(x), True)
            blocks[output, path] = call(np.asarray, block, np.result_type(x))
    return blocks


def jacobian(f: Function, argnums: Argnums = 0, *, backend: str = "auto") -> Jacobian:
    """A function that returns the partials of `y = f(x)`, in the shape `y.shape + x.shape`."""
    return Jacobian(f, argnums, backend)


def hessian(f: Function, argnums: Argnums = 0, *, backend: str = "auto") -> Jacobian:
    """A function that returns the second derivatives, in the shape `x.shape + x.shape`."""
    return Jacobian(Gradient(f, argnums, False, backend, False), argnums, backend)


class HessianProduct(Derived):
    def __init__(self, f: Function, backend: str) -> None:
        super().__init__(f, backend)
        self.gradient = Gradient(f, 0, False, backend, False)
        self.__wrapped__ = self.__call__  # its signature is not that of `f`

    @direct
    def __call__(self, x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
        request, _ = self.gradient.request((x, *args), kwargs)
        check_tangent(x, v, "v")
        tiers = Tiers(self.gradient.backend)
        with doubts.Reporting(self.function):
            if found := tiers.typed_with_tangents(
                request, lambda u: [derivatives.hessian_product(u, v)]
            ):
                return found[0]
            _, back = tiers.on_tape(Request(self.gradient, (x, *args), kwargs, (0,)), 1)
            return back(v)[0]  # a Hessian is symmetric


def hvp(f: Function, *, backend: str = "auto") -> HessianProduct:
    """A function of `(x, v, *args)` that returns the Hessian of `f` at `x`, times `v`."""
    return HessianProduct(f, backend)
