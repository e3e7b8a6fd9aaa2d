"""The Jacobian at one point, as a map between flat vectors, on either tier. And `linearize`."""

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler import _suspicions as suspicions
from adcompiler import _tape
from adcompiler._api.argnums import Selection, check_options
from adcompiler._api.blocks import Floats, floats_of
from adcompiler._api.derived import Function
from adcompiler._api.higher import differentiated
from adcompiler._api.tiers import Tiers
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.modes import GRADIENT, PULLBACK, VALUE, Care
from adcompiler._containers import map_leaves, member_at
from adcompiler._errors import ADError
from adcompiler._jit import jacobians
from adcompiler._jit.derivatives import expect, inputs_of, routes_of, without_memory
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.pullbacks import Pullbacks
from adcompiler._tape import direct
from adcompiler._tape.refusals import refuse

T = TypeVar("T")


class LinearMap(Protocol):
    """Its vectors hold all the floats of the arguments, or of the result, one after another."""

    shape: tuple[int, int]
    dtype: np.dtype
    widths: list[int]  # how many columns each differentiated argument has
    goes_forward: bool  # whether `reached` can be had, and `forward` is as cheap as `reverse`

    def forward(self, directions: np.ndarray) -> np.ndarray:
        """The Jacobian times each row of `directions`."""

    def reverse(self, weights: np.ndarray) -> np.ndarray:
        """Each row of `weights` times the Jacobian."""

    def reached(self, columns: np.ndarray) -> np.ndarray:
        """For a mask of columns, the mask of the rows that depend on any of them."""

    def reaching(self, rows: np.ndarray) -> np.ndarray:
        """For a mask of rows, the mask of the columns on which any of them depends."""


def _widths(places: list[Any], inputs: list[Any], count: int) -> list[int]:
    sizes = [(place[0], np.size(x)) for place, x in zip(places, inputs, strict=True)]
    return [sum(size for owner, size in sizes if owner == k) for k in range(count)]


class TypedMap:
    """Of a compiled call, which it runs once for its `results`. The caller finishes the call."""

    goes_forward = True

    def __init__(self, call: Invocation, of_gradient: bool) -> None:
        interface, inputs = call.interface, inputs_of(call)
        expect(inputs and interface.repeatable and (interface.is_scalar or not of_gradient))
        expect(of_gradient or routes_of(call))
        self.call, self.of_gradient, self._pullbacks = call, of_gradient, Pullbacks(call)
        self.mode = call.mode(GRADIENT if of_gradient else VALUE)
        self.results = call.run(self.mode)
        outputs = jacobians.outputs_of(call, self.results, of_gradient)
        expect(not any(map(np.iscomplexobj, (*inputs, *outputs))))
        self._outputs = list(map(without_memory, outputs))
        self.widths = _widths(interface.places, inputs, len(interface.mirrors))
        self.shape = sum(map(np.size, outputs)), sum(self.widths)
        self.dtype = np.result_type(*map(np.result_type, inputs))

    def forward(self, directions: np.ndarray, care: Care = Care.NONE) -> np.ndarray:
        mode = self.mode._replace(care=care)
        images = jacobians.pushed(self.call, mode, directions, len(self._outputs))
        flat = [image.reshape(len(directions), -1) for image in images]
        return flat[0] if len(flat) == 1 else np.hstack(flat)

    def reverse(self, weights: np.ndarray, care: Care = Care.NONE) -> np.ndarray:
        if self.of_gradient:
            return np.vstack([self.forward(row[None], care) for row in weights])
        backward = self._pullbacks.backward
        if care:
            backward = functools.partial(self.call.run, self.call.mode(PULLBACK, care=care))
        return np.array([jacobians.pulled(backward, w, self._outputs) for w in weights])

    def reached(self, columns: np.ndarray) -> np.ndarray:
        return self.forward(columns[None], Care.PATTERN)[0] != 0  # type: ignore[no-any-return]

    def reaching(self, rows: np.ndarray) -> np.ndarray:
        return self.reverse(rows[None], Care.PATTERN)[0] != 0  # type: ignore[no-any-return]


class TapeMap:
    def __init__(self, value: Any, back: _tape.Pullback, is_symmetric: bool) -> None:
        self._value, self._back, self._zeros = map_leaves(_stand_in, value), back, back(None)
        self._inputs, self._outputs = floats_of(self._zeros), floats_of(self._value)
        inputs = [x for _, x in self._inputs]
        if any(map(np.iscomplexobj, (*inputs, *(y for _, y in self._outputs)))):
            raise TypeError(
                "this needs a real function of real arguments. "
                "Pass and return the real and imaginary parts."
            )
        self.goes_forward = self._is_symmetric = is_symmetric
        self.widths = _widths([path for path, _ in self._inputs], inputs, len(self._zeros))
        self.shape = sum(np.size(y) for _, y in self._outputs), sum(self.widths)
        self.dtype = np.result_type(np.float32, *map(np.result_type, inputs))

    @functools.cached_property
    def _transposed(self) -> Function:
        return _tape.transposed(self._back, self._value)

    def forward(self, directions: np.ndarray) -> np.ndarray:
        if self._is_symmetric:
            return self.reverse(directions)
        tangents = (self._transposed(_spread(d, self._zeros, self._inputs)) for d in directions)
        return np.array([_gathered(tangent, self._outputs) for (tangent,) in tangents])

    def reverse(self, weights: np.ndarray) -> np.ndarray:
        found = (self._back(_spread(w, self._value, self._outputs)) for w in weights)
        return np.array([_gathered(gradients, self._inputs) for gradients in found])

    def reached(self, columns: np.ndarray) -> np.ndarray:
        assert self._is_symmetric
        return self.reaching(columns)

    def reaching(self, rows: np.ndarray) -> np.ndarray:
        seeds = _spread(rows, self._value, self._outputs)
        found = suspicions.dependence(lambda: self._back.unreviewed(seeds))
        return _gathered(found, self._inputs) != 0  # type: ignore[no-any-return]


def _stand_in(_: Any, leaf: Any) -> Any:
    """The user may reshape or overwrite the value that they are given."""
    return without_memory(leaf)


def _spread(vector: np.ndarray, like: Any, floats: Floats) -> Any:
    pieces = jacobians.split(vector, [leaf for _, leaf in floats])
    parts = {
        path: piece.astype(np.result_type(leaf))
        for (path, leaf), piece in zip(floats, pieces, strict=True)
    }
    return map_leaves(lambda path, _: parts.get(path), like)


def _gathered(value: Any, floats: Floats) -> np.ndarray:
    parts = [(member_at(value, path), leaf) for path, leaf in floats]
    filled = [np.zeros(np.shape(leaf)) if part is None else part for part, leaf in parts]
    return np.concatenate(filled or [[]], axis=None)


def linearized(
    request: Request, backend: str, use: Callable[[LinearMap], T], is_kept: bool = False
) -> tuple[Any, T]:
    """The value of a call, and what `use` makes of its Jacobian.

    With `is_kept`, the map may be used after the arguments have changed.
    """
    own, of_gradient = differentiated(request.function, request)

    def compiled(call: Invocation) -> tuple[Any, T]:
        answer = use(linear := TypedMap(call, of_gradient))
        if is_kept:
            # A refusal must come before any effect.
            call.variant.executable(linear.mode._replace(directions=1, has_values=False))
            call.copy_inputs()
            call.keep_escapes()
        value = call.finish(linear.results)
        if of_gradient:
            gradients = call.mirrored(jacobians.outputs_of(call, linear.results, True))
            value = request.function.selection.answer(gradients)
        return value, answer

    with doubts.Reporting(request.function):
        tiers = Tiers(backend)
        if found := tiers.typed(own, compiled):
            return found  # type: ignore[no-any-return]
        value, back = tiers.on_tape(request, 1 + is_kept, outlives_writes=is_kept)
        if _tape.state.tapes and _tape.reaches_active(value):
            raise refuse(
                "cannot differentiate a sparse Jacobian or a linear operator",
                "Use ad.jvp, ad.pullback or ad.jacobian inside a differentiated function.",
            )
        return value, use(TapeMap(value, back, of_gradient))


@direct
def linearize(f: Function, x: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """`f(x, *args)`, and its Jacobian at `x` as a `scipy.sparse.linalg.LinearOperator`.

    Examples:
        >>> y, J = ad.linearize(np.square, np.array([1.0, 2.0]))
        >>> J @ np.ones(2)
        array([2., 4.])
    """
    from scipy.sparse.linalg import LinearOperator

    check_options(f, "auto")
    given, kwargs, active = Selection(f, 0).locate((x, *args), kwargs)
    value, linear = linearized(Request(f, given, kwargs, active), "auto", lambda m: m, True)

    def product(apply: Function, vector: np.ndarray) -> np.ndarray:
        if np.iscomplexobj(vector):
            return product(apply, vector.real) + 1j * product(apply, vector.imag)
        with doubts.Reporting(f):
            try:
                return apply(np.asarray(vector).reshape(1, -1))[0]  # type: ignore[no-any-return]
            except CheckFailed as failure:
                raise failure.__cause__ or ADError(f"a product failed: {failure}") from None

    sides = (functools.partial(product, apply) for apply in (linear.forward, linear.reverse))
    return value, LinearOperator(linear.shape, *sides, dtype=linear.dtype)
