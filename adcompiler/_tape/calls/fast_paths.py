"""Fast paths through the commonest calls: plain real operands, and one tape with no checkpoint.

On small arrays the general path's checks cost several times the arithmetic. Each fast path gives
None, before it has done anything, for a call that it does not take.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler._errors import Refusal, UnsupportedError
from adcompiler._library import registry
from adcompiler._library.numpy.indexing import scatter
from adcompiler._library.numpy.linalg.norms import length
from adcompiler._library.registry import Function, Rule
from adcompiler._library.signatures import parameters
from adcompiler._source.frames import locations, user_frame
from adcompiler._tape.calls import primitives
from adcompiler._tape.calls.elementwise import (
    REALS,
    record_array,
    record_doubles,
    record_elementwise,
    unary,
)
from adcompiler._tape.recording import Ref, Tape, fresh
from adcompiler._tape.steps import ref_of, zeros_like
from adcompiler._tape.sweep import DOUBLES, Sweep

FastPath = Callable[[Tape, Sequence[Any], dict[str, Any]], Any]

_SCALARS = REALS | {np.float32}
_GATHERS: tuple[Any, ...] = (
    np.reshape,
    np.ravel,
    np.transpose,
    np.squeeze,
    np.expand_dims,
    np.roll,
)
_GATHERS += (np.ndarray.reshape, np.ndarray.ravel, np.ndarray.flatten, np.ndarray.transpose)
_MATMUL: Any = registry.lookup(np.matmul)
_LENGTH: Any = registry.lookup(length)
_OPTIONS = frozenset({int, bool, type(None)})
# Their special cases are for complex numbers alone.
_PLAIN_WHEN_REAL = ("absolute", "tan", "arcsin", "arccos", "arctan", "arcsinh", "arccosh")


def fast_path(rule: Rule, function: Function) -> FastPath | None:
    if rule.writes:
        return None
    is_plain = not rule.special_cases
    if isinstance(rule, registry.Elementwise):
        if rule.is_special and len(rule.partials) > 1:
            return None
        takes_arrays = (is_plain or rule.name in _PLAIN_WHEN_REAL) and not rule.is_special
        return functools.partial(_elementwise, rule, function, takes_arrays)
    if function is np.dot or function is np.ndarray.dot:
        return functools.partial(_dot, _Primitive(_MATMUL, np.matmul))
    if isinstance(rule, registry.Primitive) and not rule.is_joint:
        is_numpy = (getattr(function, "__module__", None) or "numpy") in ("numpy", "_operator")
        return (
            _Primitive(rule, function) if is_numpy and (is_plain or function is np.where) else None
        )
    if function is np.linalg.norm:
        return functools.partial(_norm, _Primitive(_LENGTH, length))
    if function is np.concatenate:
        return _concatenate
    if isinstance(rule, registry.Rearranges) and is_plain and function in _GATHERS:
        return functools.partial(_rearrange, rule, function)
    if function is np.asarray or function is np.asanyarray:
        return _unconverted
    if function is float or function is np.float64:
        return functools.partial(_retyped_double, function)
    return None


def _retyped_double(kind: Function, tape: Tape, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 1 or type(args[0]) not in REALS:
        return None
    source, result = tape.slots.get(id(args[0])), kind(args[0])
    if source is not None and result is not args[0]:
        tape.steps.append((tape.activate(result), source, 1.0, None, 0.0))
    return result


def with_fast_path(rule: Rule, function: Function, general: Function) -> Function:
    """What to call for a function, given the general path."""
    if isinstance(rule, registry.Elementwise) and len(rule.partials) == 1:
        is_plain = not rule.special_cases or rule.name in _PLAIN_WHEN_REAL
        keeps_doubles = isinstance(function, np.ufunc) and "d->d" in function.types
        if is_plain and (keeps_doubles or function in (operator.neg, operator.abs)):
            return unary(rule, function, general)
    return general


def _refs(tape: Tape, args: Sequence[Any]) -> list[Ref | None] | None:
    """Where each operand's cotangent is kept, unless one is not plain."""
    refs: list[Ref | None] = []
    for arg in args:
        if type(arg) is np.ndarray:
            if (kind := arg.dtype.kind) == "f":
                refs.append(tape.places.get(id(arg)) or ref_of(tape, arg))
            elif kind in "biu":
                refs.append(None)
            else:
                return None
        elif type(arg) in _SCALARS:
            refs.append(tape.slots.get(id(arg)))
        else:
            return None
    return refs


def _elementwise(
    rule: registry.Elementwise,
    function: Function,
    takes_arrays: bool,
    tape: Tape,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    if kwargs or len(args) != len(rule.partials):
        return None
    if type(args[0]) in REALS and REALS.issuperset(map(type, args)):
        result = function(*args)
        if type(result) not in DOUBLES or id(result) in map(id, args):
            return None
        record_doubles(tape, rule, args, result)
        return result
    if not takes_arrays or (refs := _refs(tape, args)) is None:
        return None
    result = function(*args)
    if refs.count(None) == len(refs):
        return result
    is_new = type(result) is np.ndarray and result.base is None and id(result) not in map(id, args)
    if not (is_new and result.dtype.kind == "f" and result.size):
        return record_elementwise(rule, function, args, result)
    record_array(tape, rule, args, refs, result)
    return result


def _dot(matmul: FastPath, tape: Tape, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    fits = len(args) == 2 and all(type(x) is np.ndarray and 0 < x.ndim <= 2 for x in args)
    return matmul(tape, args, kwargs) if fits and not kwargs else None


def _norm(length: FastPath, tape: Tape, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return length(tape, args, kwargs) if len(args) == 1 and not kwargs else None


def _unconverted(tape: Tape, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return args[0] if len(args) == 1 and not kwargs and type(args[0]) is np.ndarray else None


class _Primitive:
    def __init__(self, rule: registry.Primitive, function: Function) -> None:
        self.rule, self.function, self.count = rule, function, len(rule.vjps)
        known = parameters(next(filter(None, rule.vjps)), 2)
        self.takes_axis = known.positional[self.count : self.count + 1] == ("axis",)
        self.keywords = {"axis", "keepdims"} & (known.keywords or frozenset())

    def __call__(self, tape: Tape, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        count = self.count
        if len(args) != count:
            if len(args) != count + 1 or not self.takes_axis or type(args[-1]) not in _OPTIONS:
                return None
        if kwargs and not (
            self.keywords.issuperset(kwargs) and _OPTIONS.issuperset(map(type, kwargs.values()))
        ):
            return None
        if (refs := _refs(tape, args[:count])) is None:
            return None
        result = self.function(*args, **kwargs)
        if refs.count(None) == count:
            return result
        if type(result) is np.float64 or type(result) is np.float32:
            result = fresh(result) if id(result) in map(id, args) else result
        elif not _is_new_array(result, args):
            return None  # these functions have no effects, so the general path can call it again
        saved = [result, *args]
        for position, value in enumerate(saved):
            if type(value) is np.ndarray:
                if self.rule.needs_values or value.dtype.kind != "f":
                    tape.save(saved, position)
                else:
                    saved[position] = zeros_like(value)
        output = (tape.activate_new if type(result) is np.ndarray else tape.activate)(result)
        tape.steps.append(_PrimitiveStep(self.rule, refs, output, saved, kwargs, user_frame()))
        return result


def _is_new_array(result: Any, args: Sequence[Any]) -> bool:
    if type(result) is not np.ndarray or result.base is not None:
        return False
    return result.dtype.kind == "f" and result.size > 0 and id(result) not in map(id, args)


class _PrimitiveStep:
    __slots__ = ("rule", "refs", "active", "output", "saved", "options", "frame")

    def __init__(
        self,
        rule: registry.Primitive,
        refs: list[Ref | None],
        output: Ref,
        saved: list[Any],
        options: dict[str, Any],
        frame: Any,
    ) -> None:
        self.rule, self.refs, self.output = rule, refs, output
        self.active = [ref is not None for ref in refs]
        self.saved, self.options, self.frame = saved, options, frame

    def __call__(self, sweep: Sweep) -> None:
        if (g := sweep.take(self.output)) is None:
            return
        g = sweep.call(np.float64, g) if type(g) is float else g
        for ref, vjp in zip(self.refs, self.rule.vjps):  # noqa: B905
            if ref is not None and vjp is not None:
                try:
                    part = sweep.pull(vjp, self.active, (g, *self.saved), self.options)
                except Refusal as refusal:
                    where = locations(self.frame)
                    raise UnsupportedError.at(where, refusal.reason, refusal.advice) from None
                if part is not None:
                    sweep.add(ref, part)
        if doubts.pending.unplaced:
            doubts.place(locations(self.frame))


def _rearrange(
    rule: registry.Rearranges,
    function: Function,
    tape: Tape,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """A view needs no step. Anything else is a gather, from where the function moves numbers."""
    if not args or type(array := args[0]) is not np.ndarray or array.dtype.kind != "f":
        return None
    for option in (*args[1:], *kwargs.values()):
        if not _OPTIONS.issuperset(map(type, option if type(option) is tuple else (option,))):
            return None
    result = function(*args, **kwargs)
    if tape.holds(result) or not (source := ref_of(tape, array)):
        return result
    if type(result) is not np.ndarray or not result.size or not result.flags.forc:
        return primitives.record_rearrangement(rule, function, args, kwargs, result)
    if result.base is not None:
        result = result.copy("K")
    shape, size, output = array.shape, array.size, tape.activate_new(result)
    numbers = np.empty_like(array, np.intp)
    numbers[...] = np.arange(size).reshape(shape)
    origins = function(numbers, *args[1:], **kwargs)

    def back(sweep: Sweep) -> None:
        if (g := sweep.take(output)) is not None:
            sweep.add(source, sweep.call(scatter, g, origins, size).reshape(shape))

    tape.steps.append(back)
    return result


def _concatenate(tape: Tape, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if not args or len(args) + len(kwargs) > 2 or type(args[0]) not in (list, tuple):
        return None
    axis = args[1] if len(args) == 2 else kwargs.get("axis") if kwargs else 0
    if type(axis) is not int or (refs := _refs(tape, args[0])) is None:
        return None
    result = np.concatenate(args[0], axis)
    if refs.count(None) == len(refs) or not result.size:
        return result
    before, start, pieces = (slice(None),) * (axis % result.ndim), 0, []
    for part, ref in zip(args[0], refs, strict=True):
        stop = start + part.shape[axis]
        if ref is not None:
            pieces.append((ref, (*before, slice(start, stop))))
        start = stop
    output = tape.activate_new(result)

    def back(sweep: Sweep) -> None:
        if (g := sweep.take(output)) is not None:
            for ref, index in pieces:
                sweep.add(ref, sweep.call(operator.getitem, g, index))

    tape.steps.append(back)
    return result
