"""For each kind of derivative, what its fast path does. None means that it has none."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.interface import Interface
from adcompiler._compiler.ir.templates import (
    Name,
    Slot,
    Template,
    Variable,
    call,
    syntax,
    tuple_of,
)
from adcompiler._compiler.modes import GRADIENT, PULLBACK, Mode
from adcompiler._jit import derivatives
from adcompiler._jit.callbacks import NAMESPACE
from adcompiler._jit.entry_point import Recipe, usual_executable
from adcompiler._jit.executables import Native, Scope
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.pullbacks import Pullbacks
from adcompiler._jit.variants import Variant
from adcompiler._tape import direct, state
from adcompiler._tape.replay import Log

ANY_FUNCTION = "f, args, kwargs, _given_"  # the parameters of a fast path that no object holds


def _mirrors(interface: Interface, first: int) -> list[Template]:
    return [mirror.filled(lambda k: Slot(first + k)) for mirror in interface.mirrors]


def _inputs(interface: Interface) -> list[Variable]:
    return [Variable(interface.inputs[k]) for k in interface.wrt]


def _are_whole_arguments(interface: Interface) -> bool:
    """Whether each differentiated argument is one number or one array."""
    return interface.places == [(k,) for k in range(len(interface.mirrors))]


def gradient(
    interface: Interface, order: list[int], is_many: bool, with_value: bool, has_aux: bool
) -> Recipe:
    """`order` has, for each argnum, its place among the distinct ones."""
    mirrors = _mirrors(interface, interface.results)
    answer = tuple_of(mirrors[k] for k in order) if is_many else mirrors[order[0]]
    if with_value:
        return Recipe(tuple_of([interface.result, answer]))
    return Recipe(tuple_of([answer, interface.result.item(1)]) if has_aux else answer)


def jvp(invocation: Invocation, active: list[int]) -> Recipe | None:
    interface = invocation.interface
    if not _are_whole_arguments(interface) or not interface.routes:
        return None
    pairs = zip(active, _inputs(interface), strict=True)
    seeds = [call("_tangent_", Name("_given_").item(k), x) for k, x in pairs]
    helpers = {
        "_tangent_": derivatives.as_tangent,
        "_pair_": functools.partial(derivatives.with_tangent, interface.routes),
    }
    return Recipe(call("_pair_", interface.result, Name("_r_")), seeds, helpers, ANY_FUNCTION)


def hessian_product(invocation: Invocation, place: int) -> Recipe | None:
    interface = invocation.interface
    if not _are_whole_arguments(interface):
        return None
    return Recipe(
        _mirrors(interface, interface.results + 1)[0],
        [syntax(f"_tangent_(_given_[{place}], {{}})", *_inputs(interface))],
        {"_tangent_": derivatives.as_tangent},
        "*_given_, **kwargs",
        f"if len(_given_) <= {place}: break\nargs = _given_[:{place}] + _given_[{place + 1}:]",
    )


def jacobian(
    invocation: Invocation, mode: Mode, order: list[int], is_many: bool, with_value: bool
) -> Recipe | None:
    """For one pass along a whole basis, whose tangents are on the first axis of the last result."""
    interface, inputs = invocation.interface, derivatives.inputs_of(invocation)
    is_gradient = mode.kind == GRADIENT
    if not _are_whole_arguments(interface) or interface.copied:
        return None
    if not is_gradient and interface.routes != [()]:
        return None
    ends = np.cumsum([0, *map(np.size, inputs)]).tolist()
    parts = [(*ends[k : k + 2], np.shape(inputs[k]), np.result_type(inputs[k])) for k in order]

    def blocks(image: Any) -> Any:
        image = image if ends[-1] > 1 else np.asarray(image)[None]
        columns = image.transpose(*range(1, image.ndim), 0)
        found = [
            columns[..., start:stop].reshape(image.shape[1:] + shape).astype(dtype, copy=False)
            for start, stop, shape, dtype in parts
        ]
        return tuple(found) if is_many else found[0]

    answer: Template = call("_blocks_", Name("_r_").item(-1))
    if with_value:
        value = _mirrors(interface, interface.results)[0] if is_gradient else interface.result
        answer = tuple_of([value, answer])
    arrays = [(x, shape) for x, shape in zip(_inputs(interface), mode.basis, strict=True) if shape]
    conditions = [syntax("{}.shape == {}", *pair) for pair in arrays]
    return Recipe(answer, helpers={"_blocks_": blocks}, conditions=conditions)


def pullback(invocation: Invocation, wrap: Callable[[Any, Any], Any]) -> Recipe | None:
    """`wrap(f, back)` makes the `back` that the user gets, which takes any call."""
    interface = invocation.interface
    if interface.after or interface.routes != [()] or not Pullbacks(invocation).pausing_mode():
        return None
    if (halves := usual_executable(invocation, invocation.mode(PULLBACK), pauses=True)) is None:
        return None
    kept = functools.partial(_UsualBack, invocation.variant, halves, wrap)
    back = call("_kept_", Slot(interface.outputs[0]), call("locals"))
    answer = tuple_of([interface.result, back])
    return Recipe(answer, (), {"_kept_": kept}, ANY_FUNCTION, pauses=True)


class _UsualBack:
    """Runs the machine code itself for a cotangent that is just like the value."""

    def __init__(
        self,
        variant: Variant,
        halves: Native,
        wrap: Callable[[Any, Any], Any],
        output: Any,
        scope: Scope,
    ) -> None:
        """`scope` has the variables of the fast path."""
        self._variant, self._halves, self._scope, self._wrap = variant, halves, scope, wrap
        self._layout = (output.shape, output.dtype) if type(output) is np.ndarray else None
        self._number = None if self._layout else output

    @direct
    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        seed: Any = None
        if type(self._number) is float and isinstance(cotangent, float):
            seed = float(cotangent)
        elif type(cotangent) is np.ndarray and (cotangent.shape, cotangent.dtype) == self._layout:
            seed = cotangent.ravel() if cotangent.size > 1 else cotangent.repeat(2)
        if seed is not None and not state.tapes:
            if type(found := self._halves.resumption(self._scope["_r_"][-1], seed)) is tuple:
                mirrors = eval(self._variant.mirroring, NAMESPACE, {**self._scope, "_g_": found})
                return self._wrap(self._scope["f"], None).spread(mirrors)  # type: ignore[no-any-return]
        return self._general(cotangent)  # type: ignore[no-any-return]

    @functools.cached_property
    def _general(self) -> Any:
        interface, scope = self._variant.interface, self._scope
        assert interface is not None
        names = [interface.inputs[k] for k in interface.passed]
        copies = dict(zip(names, scope["_inputs_"], strict=True))
        pullbacks = Pullbacks(Invocation(self._variant, scope | copies, Log()))
        pullbacks.adopt(self._halves, scope["_r_"][-1])
        like = np.empty(*self._layout) if self._layout else self._number
        return self._wrap(scope["f"], derivatives.Back(pullbacks, [like]))
