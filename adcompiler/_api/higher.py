"""Forward mode, Jacobians and second derivatives."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler import _tape
from adcompiler._api import blocks
from adcompiler._api.argnums import Argnums, Selection, check_options, check_pair
from adcompiler._api.compiled import Compiled, for_readers, last_usual
from adcompiler._api.derived import Function, typed_as
from adcompiler._api.gradients import Gradient
from adcompiler._api.signatures import Backend, CompiledFunction, JacobianMode, P, R
from adcompiler._api.tangents import check_tangent
from adcompiler._api.tiers import Tiers
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.modes import GRADIENT, PULLBACK, VALUE, Mode
from adcompiler._containers import is_inexact, is_integer, map_leaves
from adcompiler._errors import UnsupportedError
from adcompiler._jit import derivatives, jacobians, recipes
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.report import Report
from adcompiler._tape import direct

_MODES = "auto", "forward", "reverse"


@typed_as("jvp")
@direct
def jvp(
    f: Callable[..., R],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    *,
    backend: Backend = "auto",
) -> tuple[R, Any]:
    """`f(*primals)` and its derivative along `tangents`. A tangent of None counts as zero.

    Examples:
        >>> ad.jvp(lambda a, b: a * b, (2.0, 3.0), (1.0, None))
        (6.0, 3.0)
    """
    check_options(f, backend)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("primals and tangents must be tuples, with one member for each argument")
    if len(primals) != len(tangents):
        raise ValueError(f"there are {len(primals)} primals but {len(tangents)} tangents")
    active = [position for position, tangent in enumerate(tangents) if tangent is not None]
    usual = last_usual(f, backend, "jvp", *active)
    if found := usual.call(f, primals, {}, tangents):
        return found  # type: ignore[no-any-return]
    given = [tangents[position] for position in active]
    for position in active:
        check_tangent(primals[position], tangents[position], f"tangents[{position}]")
    request = Request(f, tuple(primals), {}, active)

    def compiled(call: Invocation) -> tuple[Any, Any]:
        answer = derivatives.jvp(call, given)
        usual.note(call, call.mode(VALUE, directions=1), lambda: recipes.jvp(call, active))
        return answer

    with doubts.Reporting(f):
        tiers = Tiers(backend)
        if found := tiers.typed_with_tangents(request, compiled):
            return found  # type: ignore[no-any-return]
        value, back = tiers.on_tape(request, 2)
        (tangent,) = _tape.transposed(back, value)(given)
    return value, 0.0 if is_integer(value) and not np.ndim(value) else tangent


def differentiated(f: Function, request: Request) -> tuple[Request, bool]:
    """The call to type, and whether what is wanted is the Jacobian of its gradient.

    A gradient's own Jacobian is forward mode over its reverse pass.
    """
    if isinstance(f, Gradient) and not (f.with_value or f.holomorphic):
        own, order = f.request(request.args, request.kwargs)
        is_same = own.active == request.active and own.has_aux == request.has_aux
        if is_same and order == list(range(len(order))):
            return dataclasses.replace(own, has_tangents=True), True
    return dataclasses.replace(request, has_tangents=True), False


class ForwardDerivative(Compiled):
    """Its compiled code is forward mode, over the function or over its gradient."""

    backend: str

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        """The call whose Jacobian is wanted."""
        raise NotImplementedError

    def _mode(self, call: Any, request: Request, of_gradient: bool) -> Mode:
        return call.mode(GRADIENT if of_gradient else VALUE, directions=1)  # type: ignore[no-any-return]

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The generated Python for one direction, as a module. `f` is not called."""
        from adcompiler._jit.dump.modules import forward_source

        return forward_source(for_readers(self._request(args, kwargs)))

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """What is native for arguments of these types, and what is saved. `f` is not called."""
        from adcompiler._jit.explain import explain

        request = self._request(args, kwargs)
        request, of_gradient = differentiated(request.function, request)
        choose = functools.partial(self._mode, request=request, of_gradient=of_gradient)
        return explain(for_readers(request), self.backend, choose)


class Jacobian(ForwardDerivative):
    """For each array in the result, and in it for each in the argument, the block of partials."""

    transformation = "jacobian_call"

    def __init__(
        self,
        f: Function,
        argnums: Argnums,
        backend: str,
        has_aux: bool = False,
        with_value: bool = False,
        holomorphic: bool = False,
        mode: str = "auto",
    ) -> None:
        super().__init__(f, argnums, backend, has_aux, with_value, holomorphic, mode)
        check_options(f, backend)
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {_MODES}, not {mode!r}")
        self.selection, self.backend, self.mode = Selection(f, argnums), backend, mode
        self.has_aux, self.with_value, self.holomorphic = has_aux, with_value, holomorphic
        self.typed_options = argnums, has_aux, with_value, holomorphic, mode

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        args, kwargs, keys = self.selection.locate(args, kwargs)
        return Request(self.function, args, kwargs, list(dict.fromkeys(keys)), self.has_aux)

    def _typed(self, tiers: Tiers, request: Request, order: list[int] | None) -> Any:
        """`order` is None if a fast path would not see the arguments that the request has."""
        request, of_gradient = differentiated(self.function, request)

        def compiled(call: Invocation) -> Any:
            *found, mode = jacobians.jacobian(call, of_gradient, self.mode)
            is_simple = not (self.has_aux or (of_gradient and self.selection.is_many))
            if mode and order and is_simple:
                options = call, mode, order, self.selection.is_many, self.with_value
                self._use_fast_path(call, mode, functools.partial(recipes.jacobian, *options))
            return found

        if self.mode == "reverse" and not of_gradient:  # which escapes and rules can serve too
            request.has_tangents = False
        if not (found := tiers.typed(request, compiled)) or not of_gradient:
            return found
        (value, gradients), zeros, parts = found
        if self.function.selection.is_many:  # type: ignore[attr-defined]
            gradients = tuple(gradients)
        else:
            gradients, parts = gradients[0], {(y[1:], x): b for (y, x), b in parts.items()}
        return (gradients, value[1]) if self.has_aux else gradients, zeros, parts

    def _on_tape(self, tiers: Tiers, request: Request) -> tuple[Any, Any, blocks.Blocks]:
        is_free = self.mode == "auto" and not isinstance(self.function, Gradient)
        result, whole = tiers.on_tape(request, 1 + (is_free or self.mode == "forward"))
        value, back = result, whole
        if self.has_aux:
            check_pair(self.selection.name, result)
            value, back = result[0], lambda cotangent: whole((cotangent, None))
        zeros = back(None)
        outputs, inputs = blocks.floats_of(value), blocks.floats_of(zeros)
        jacobians.expect_room(blocks.size_of(outputs), blocks.size_of(inputs))
        is_real = not self.holomorphic and not any(np.iscomplexobj(x) for _, x in inputs)
        is_tall = 0 < 2 * blocks.size_of(inputs) < blocks.size_of(outputs)
        if is_real and (self.mode == "forward" or (is_free and is_tall)):
            # A rule may have no forward half.
            with contextlib.suppress(*[UnsupportedError] * is_free):
                forward, prefix = _tape.transposed(whole, result), (0,) * (1 + self.has_aux)
                return result, zeros, blocks.by_columns(forward, zeros, outputs, prefix)
        return result, zeros, blocks.by_rows(back, value, inputs, self.holomorphic)

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        located, named, keys = self.selection.locate(args, kwargs)
        active = list(dict.fromkeys(keys))
        order = list(map(active.index, keys))
        request = Request(self.function, located, named, active, self.has_aux)
        with doubts.Reporting(self.function):
            tiers, is_as_given = Tiers(self.backend), located is args and named is kwargs
            found = None if self.holomorphic else self._typed(tiers, request, order * is_as_given)
            result, zeros, parts = found or self._on_tape(tiers, request)

        def for_output(output: Any, y: Any) -> Any:
            if not (is_inexact(y) or is_integer(y)):
                return None

            def block(path: Any, x: Any) -> Any:
                if x is None:
                    return None
                if (output, path) in parts:
                    return parts[output, path]
                return np.zeros(np.shape(y) + np.shape(x), np.result_type(x))

            found = map_leaves(block, zeros)
            return self.selection.answer([found[position] for position in order])

        matrix = map_leaves(for_output, result[0] if self.has_aux else result)
        if self.with_value:
            return result, matrix
        return (matrix, result[1]) if self.has_aux else matrix

    def _mode(self, call: Any, request: Request, of_gradient: bool) -> Mode:
        if self.holomorphic:
            raise jacobians.not_holomorphic()
        if self.mode == "reverse" and not of_gradient:
            return call.mode(PULLBACK)  # type: ignore[no-any-return]
        return super()._mode(call, request, of_gradient)


@typed_as("jacobian")
def jacobian(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    mode: JacobianMode = "auto",
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> CompiledFunction[P, Any]:
    """A function that returns the partials of `y = f(x)`, in the shape `y.shape + x.shape`.

    With `has_aux`, `f` returns `(y, aux)` and the call returns `(jacobian, aux)`. `mode` "forward"
    takes a pass for each element of `x`, "reverse" one for each of `y`, and "auto" chooses.

    Examples:
        >>> ad.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
        array([[4., 0.],
               [3., 2.]])
    """
    return Jacobian(f, argnums, backend, has_aux, False, holomorphic, mode)


@typed_as("value_and_jacobian")
def value_and_jacobian(
    f: Callable[P, R],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    mode: JacobianMode = "auto",
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> CompiledFunction[P, tuple[R, Any]]:
    """Like `jacobian`, but the call returns `(y, jacobian)`, or `((y, aux), jacobian)`.

    Examples:
        >>> ad.value_and_jacobian(lambda t: np.array([t, t * t]))(3.0)
        (array([3., 9.]), array([1., 6.]))
    """
    return Jacobian(f, argnums, backend, has_aux, True, holomorphic, mode)


@typed_as("hessian")
def hessian(
    f: Callable[P, Any], argnums: Argnums = 0, *, has_aux: bool = False, backend: Backend = "auto"
) -> CompiledFunction[P, Any]:
    """A function that returns the second derivatives, in the shape `x.shape + x.shape`.

    Examples:
        >>> ad.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
        array([[6., 2.],
               [2., 0.]])
    """
    return Jacobian(Gradient(f, argnums, has_aux, backend, False), argnums, backend, has_aux)


class HessianProduct(ForwardDerivative):
    """It takes the arguments of the function, with the vector after the last that is chosen."""

    transformation = "hvp_call"

    def __init__(self, f: Function, backend: str, argnums: Argnums = 0) -> None:
        super().__init__(f, backend, argnums)
        check_options(f, backend)
        selection = Selection(f, argnums)
        self.positions, self.backend = selection.positions(), backend
        self.typed_options = selection.answer(self.positions)
        self.gradient = Gradient(f, self.typed_options, False, backend, False)
        self.place = max(self.positions) + 1  # of the vector

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        names = ["x"] if self.place == 1 else [f"x{k}" for k in range(self.place)]
        kind = inspect.Parameter
        first = [kind(name, kind.POSITIONAL_ONLY) for name in (*names, "v")]
        rest = kind("args", kind.VAR_POSITIONAL), kind("kwargs", kind.VAR_KEYWORD)
        return inspect.Signature([*first, *rest])

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        if len(args) <= self.place:
            raise TypeError(
                f"the vector is missing: this Hessian product takes {self.__signature__}"
            )
        rest = args[: self.place] + args[self.place + 1 :]
        return Request(self.gradient, rest, kwargs, self.positions)

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        outer, selection = self._request(args, kwargs), self.gradient.selection
        request, _ = differentiated(self.gradient, outer)
        vector = args[self.place]
        vectors = vector if selection.is_many else [vector]
        if not isinstance(vectors, tuple | list) or len(vectors) != len(self.positions):
            raise TypeError(f"v must be a tuple of {len(self.positions)}, as argnums is")
        for position, part in zip(self.positions, vectors, strict=True):
            check_tangent(args[position], part, "v")

        def compiled(call: Invocation) -> list[Any]:
            found = derivatives.hessian_product(call, vectors)
            if not selection.is_many:
                recipe = functools.partial(recipes.hessian_product, call, self.place)
                self._use_fast_path(call, call.mode(GRADIENT, directions=1), recipe)
            return found

        with doubts.Reporting(self.function):
            tiers = Tiers(self.backend)
            # On the tape it is the gradient's pullback, since a Hessian is symmetric.
            found = tiers.typed(request, compiled) or tiers.on_tape(outer, 1)[1](vector)
        return selection.answer(list(found))


@typed_as("hvp")
def hvp(
    f: Function, argnums: Argnums = 0, *, backend: Backend = "auto"
) -> CompiledFunction[..., Any]:
    """A function of `(x, v, *args)` that returns the Hessian of `f` at `x`, times `v`.

    With `argnums`, `v` follows the argument that is chosen, as in `(a, x, v, *args)` for 1.

    Examples:
        >>> ad.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.5]))
        array([6., 6.])
    """
    return HessianProduct(f, backend, argnums)
