"""Applies a user's own rule."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact, leaves, map_leaves, member_at
from adcompiler._errors import ADError, Location, UnsupportedError
from adcompiler._library.registry import Custom, Function
from adcompiler._source.frames import user_calls
from adcompiler._tape.calls.opaque import poison
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.recording import fresh, is_active, recording, state
from adcompiler._tape.refusals import name_of, refuse
from adcompiler._tape.steps import announce_write, record_step, tracked_copy
from adcompiler._tape.sweep import Sweep

Leaves = list[tuple[tuple[Any, ...], Any]]


def apply_custom(
    rule: Custom,
    function: Function,
    resolve: Callable[[Any], Function],
    without_rule: Callable[[Any], Function],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    name = name_of(rule.target)
    if not reaches_active(args, kwargs):
        return without_rule(function)(*args, **kwargs)
    if reaches_active(kwargs):
        bound = inspect.signature(rule.pullback).bind(*args, **kwargs)
        args, kwargs = bound.args, bound.kwargs
    inputs = [(path, leaf) for path, leaf in leaves(args) if is_inexact(leaf)]
    others = [leaf for _, leaf in leaves(args) if not is_inexact(leaf)]
    if reaches_active(kwargs, others, function):
        raise refuse(
            f"the rule for {name} cannot give the gradient of all that the call depends on",
            "Pass each differentiated value as a positional argument.",
        )
    # The rule's closure holds its arguments, so it gets arrays that nobody else will write.
    given = tuple(_with_own_arrays(arg) for arg in args)
    options = {key: _with_own_arrays(value) for key, value in kwargs.items()}
    with recording(state.tapes[:-1]):
        answer = resolve(rule.pullback)(*given, **options)
    if not (isinstance(answer, tuple) and len(answer) == 2 and callable(answer[1])):
        raise refuse(f"the rule for {name} must return (value, back)", kind=ADError)
    _copy_writes_back(name, (args, kwargs), (given, options))
    result = map_leaves(lambda _, leaf: _detached(leaf), answer[0])
    outputs = [(path, leaf) for path, leaf in leaves(result) if is_inexact(leaf)]
    step = _CustomStep(rule, answer, given, options, inputs, outputs, user_calls())
    record_step([leaf for _, leaf in inputs], [leaf for _, leaf in outputs], step.back)
    return result


def _with_own_arrays(value: Any) -> Any:
    if not any(isinstance(leaf, np.ndarray) or is_active(leaf) for _, leaf in leaves(value)):
        return value
    return map_leaves(lambda _, x: tracked_copy(x) if isinstance(x, np.ndarray) else x, value)


def _detached(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return leaf.copy()
    return fresh(leaf) if is_inexact(leaf) else leaf


def _copy_writes_back(name: str, originals: Any, copies: Any) -> None:
    for path, original in leaves(originals):
        if isinstance(original, np.ndarray):
            copy = member_at(copies, path)
            if isinstance(copy, np.ndarray) and copy.tobytes() != original.tobytes():
                announce_write(original)
                original[...] = copy
                reason = f"the rule for {name} gives no gradient for the array that it writes to"
                poison([original], reason, "Have it return the new values instead.")


class _CustomStep:
    def __init__(
        self,
        rule: Custom,
        answer: tuple[Any, Function],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        inputs: Leaves,
        outputs: Leaves,
        calls: list[Location],
    ) -> None:
        self.rule, self.args, self.kwargs, self.calls = rule, args, kwargs, calls
        self.name = name_of(rule.target)
        self.value, self.pullback = answer
        self.inputs, self.outputs = ([path for path, _ in part] for part in (inputs, outputs))

    def back(self, sweep: Sweep, cotangents: list[Any], wanted: list[bool]) -> list[Any]:
        if sweep.is_forward_mode:
            return self._transposed(cotangents)
        found = sweep.call(self.pullback, _filled(self.value, self.outputs, cotangents))
        if len(self.args) == 1 and not isinstance(found, tuple):
            found = (found,)
        if not isinstance(found, tuple | list) or len(found) != len(self.args):
            reason = f"the rule for {self.name} must give one cotangent per positional argument"
            raise ADError.at(self.calls, reason, f"The call has {len(self.args)}.")
        paths = [path if keep else None for path, keep in zip(self.inputs, wanted, strict=True)]
        return self._picked(found, paths, self.args)

    def _picked(self, found: Any, paths: Sequence[Any], like: Any) -> list[Any]:
        picked = []
        for path in paths:
            part = None if path is None else member_at(found, path)
            if part is not None and np.shape(part) != (shape := np.shape(member_at(like, path))):
                reason = f"the rule for {self.name} gave shape {np.shape(part)} for one of {shape}"
                raise ADError.at(self.calls, reason)
            picked.append(tracked_copy(part) if isinstance(part, np.ndarray) else part)
        return picked

    def _transposed(self, cotangents: list[Any]) -> list[Any]:
        """The cotangents are all zero here. What matters is the step that this records."""
        if (forward := self.rule.forward) is None:
            reason = f"the rule for {self.name} has no forward half"
            raise UnsupportedError.at(self.calls, reason, "Add one with @ad.forward_rule.")

        def back(sweep: Sweep, tangents: list[Any], _: list[bool]) -> list[Any]:
            filled = _filled(self.args, self.inputs, tangents)
            tangent = sweep.call(forward, self.args, filled, **self.kwargs)[1]
            return self._picked(tangent, self.outputs, self.value)

        zeros = [_zeros(member_at(self.args, path)) for path in self.inputs]
        record_step(cotangents, zeros, back)
        return zeros


def _zeros(like: Any) -> Any:
    return np.zeros_like(like) if isinstance(like, np.ndarray) else fresh(type(like)(0))


def _filled(like: Any, paths: Sequence[Any], parts: Sequence[Any]) -> Any:
    """Containers like the given ones that hold `parts`, in memory that a rule may write to."""
    by_path = dict(zip(paths, parts, strict=True))

    def part(path: Any, leaf: Any) -> Any:
        if path not in by_path:
            return None
        return _zeros(leaf) if by_path[path] is None else tracked_copy(by_path[path])

    return map_leaves(part, like)
