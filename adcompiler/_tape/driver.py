"""Runs a function under a new tape, and hands back the way to its gradient."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler import _suspicions as suspicions
from adcompiler._containers import is_inexact, leaves, map_leaves, member_at
from adcompiler._errors import LoopOutOfMemory
from adcompiler._sampling import profiling
from adcompiler._source.frames import outermost_loop
from adcompiler._suspicions import POLE, Review, reviewed, weights
from adcompiler._tape import doubts_if_moving
from adcompiler._tape.arguments import Arguments, gradients
from adcompiler._tape.calls.dispatch import call, direct, resolve
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.diagnosis import LocatedSteps, NanLocatingSweep, debugs_nans
from adcompiler._tape.recording import Ref, Tape, fresh, is_active, recording, state
from adcompiler._tape.steps import as_operand, check_plain, copy_saved, ref_of
from adcompiler._tape.sweep import Sweep
from adcompiler._tape.tracing import TraceSweep

Output = tuple[tuple[Any, ...], Ref | None, tuple[int, ...]]
_NOTHING = contextlib.nullcontext()


class Pullback:
    """Maps a cotangent of the result to a tuple, with one for each differentiated argument."""

    def __init__(self, tape: Tape, outputs: list[Output], templates: list[Any]) -> None:
        self._tape, self._outputs, self._templates = tape, outputs, templates

    @direct
    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        return reviewed(self.unreviewed, cotangent)

    @direct
    def unreviewed(self, cotangent: Any) -> tuple[Any, ...]:
        """For one step of a larger backward pass, whose caller looks into what rules suspect."""
        return self._run(cotangent, False)

    @direct
    def _run(self, cotangent: Any, is_forward_mode: bool) -> tuple[Any, ...]:
        if (trace := suspicions.current_trace()) and not is_forward_mode:
            with recording(()):
                return self._swept(TraceSweep(self._tape, trace), cotangent)
        kind = (
            NanLocatingSweep if type(self._tape.steps) is LocatedSteps and debugs_nans() else Sweep
        )
        return self._swept(kind(self._tape, call, is_forward_mode), cotangent)

    def _swept(self, sweep: Sweep, cotangent: Any) -> tuple[Any, ...]:
        with np.errstate(all="ignore"):
            for path, ref, shape in self._outputs:
                if (g := cotangent_part(cotangent, path, shape)) is not None and ref is not None:
                    sweep.add(ref, g)
            sweep.run()
            found = gradients(self._templates, sweep)
            doubts_if_moving.settle(self._tape, self._slopes)
        if isinstance(sweep, NanLocatingSweep):
            sweep.check(found, [ref for _, ref, _ in self._outputs])
        return found

    def _slopes(self, seeds: list[tuple[Ref, Any]]) -> tuple[Any, ...]:
        sweep = Sweep(self._tape, call, False)
        for ref, g in seeds:
            sweep.add(ref, g)
        sweep.run()
        return gradients(self._templates, sweep)


def cotangent_part(cotangent: Any, path: tuple[Any, ...], shape: tuple[int, ...]) -> Any:
    try:
        g = member_at(cotangent, path)
    except (LookupError, AttributeError, TypeError):
        raise TypeError(f"the cotangent has no member at {list(path)}, as the value has") from None
    if g is None:
        return None
    g = as_operand(g)
    if np.asarray(g).dtype.kind not in "fciub":
        raise TypeError(f"a cotangent must be made of numbers, not of {type(g).__name__}")
    if np.shape(g) != shape:
        raise ValueError(f"a cotangent of shape {np.shape(g)} does not fit a value of {shape}")
    return g


@direct
def vjp(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    active: Sequence[int | str],
    *,
    converts_integers: bool = False,
    outlives_writes: bool = True,
    tape: Tape | None = None,
) -> tuple[Any, Pullback]:
    """Call `f`, differentiating the arguments at the distinct positions or keywords in `active`.

    Without `outlives_writes`, the pullback must be called before any array is changed.
    A `tape` is given where escapes have already made active values on it.
    """
    tape = tape or Tape()
    watching = _NOTHING
    if not tape.steps and (debugs_nans() or profiling.files is not None):
        tape.steps = LocatedSteps()
        watching = tape.steps.watching_values(tape) if debugs_nans() else _NOTHING
    arguments = Arguments(tape)
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    for key in active:
        given[key] = arguments.differentiated(given[key], converts_integers)
    for key in given.keys() - active:
        given[key] = arguments.constant(given[key])
    try:
        with recording((*state.tapes, tape)), arguments.standing_in(), watching:
            function = resolve(f)
            value = function(*map(given.get, range(len(args))), **{k: given[k] for k in kwargs})
            if tape.refusal:
                raise tape.refusal
            outputs = _outputs(tape, value)
        if outlives_writes:
            for saved_views in tape.saved_views.values():
                copy_saved(saved_views)
    except MemoryError as error:
        has_recorded = bool(tape.steps)
        for records in tape.steps, tape.values, tape.slots, tape.saved_views:
            records.clear()  # the message needs memory too
        if has_recorded and (loop := outermost_loop(error)):
            raise LoopOutOfMemory.at([loop]) from error
        raise
    finally:
        tape.close()
    value = arguments.restored(value, (args, kwargs))
    return value, Pullback(tape, outputs, arguments.templates)


def _outputs(tape: Tape, value: Any) -> list[Output]:
    outputs = []
    for path, leaf in leaves(value):
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "O" and reaches_active(leaf):
            check_plain(leaf)
        if is_inexact(leaf):
            outputs.append((path, ref_of(tape, leaf), np.shape(leaf)))
    return outputs


@direct
def transposed(back: Pullback, value: Any, reviews: bool = True) -> Callable[[Sequence[Any]], Any]:
    """The map from tangents of the arguments to the tangent of `value`."""
    zeros = map_leaves(lambda _, leaf: _zeros(leaf), value)
    if not reviews:
        return vjp(back._run, (zeros, True), {}, (0,))[1].unreviewed
    with Review() as review:
        _, forward = vjp(back._run, (zeros, True), {}, (0,))
        if review.doubts - {POLE}:  # zeros do not show a rule how its results are used
            rng = np.random.default_rng(0)
            generic = map_leaves(lambda _, zero: _random(zero, rng), zeros)
            _, forward = vjp(back._run, (generic, True), {}, (0,))
            back(generic)

    @direct
    def tangents_of(given: Sequence[Any]) -> Any:
        """Only the first tape knows which zeros are live, so that is the one to trace for poles."""
        with Review() as second:
            found = forward.unreviewed(given)
        if others := second.doubts - {POLE}:
            suspicions.investigate(
                lambda: forward.unreviewed(weights(given, np.asarray)), (), others
            )
        if POLE in review.doubts | second.doubts:
            seeds, moving = weights(found[0], suspicions.is_bounded), weights(given, np.asarray)
            suspicions.investigate(lambda: back.unreviewed(seeds), moving, {POLE})
        return found

    return tangents_of


def _random(zero: Any, rng: np.random.Generator) -> Any:
    if zero is None:
        return None
    real, imaginary = rng.normal(size=(2, *np.shape(zero)))
    return (real + 1j * imaginary if np.iscomplexobj(zero) else real).astype(np.result_type(zero))


def _zeros(like: Any) -> Any:
    if not is_inexact(like):
        return None
    return np.zeros(like.shape, like.dtype) if isinstance(like, np.ndarray) else type(like)(0)


@direct
def stop_gradient(x: Any) -> Any:
    """`x` as a constant. Where it has a gradient, the result is a copy.

    Examples:
        >>> ad.grad(lambda x: x * ad.stop_gradient(x))(3.0)
        3.0
    """

    def detach(_: Any, leaf: Any) -> Any:
        if not is_active(leaf):
            return leaf
        return leaf.copy(order="K") if isinstance(leaf, np.ndarray) else fresh(leaf)

    return map_leaves(detach, x) if reaches_active(x) else x


stop_gradient.typed_as = "stop_gradient"  # type: ignore[attr-defined]
