"""Records functions that have a hand-written vjp, and those that only move or convert elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler._containers import is_inexact, rebuilt
from adcompiler._errors import Refusal, UnsupportedError
from adcompiler._library.numpy.indexing import scatter
from adcompiler._library.registry import Function, Primitive, Rearranges
from adcompiler._library.signatures import Parameters, parameters
from adcompiler._source.frames import user_calls
from adcompiler._tape.calls.items import read_elements
from adcompiler._tape.calls.object_arrays import holds_objects, moved, unboxed
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.memory import component
from adcompiler._tape.recording import fresh, is_active, state
from adcompiler._tape.refusals import name_of, refuse
from adcompiler._tape.steps import (
    as_operand,
    check_plain,
    keep,
    nested,
    own_result,
    record_conversion,
    record_step,
    zeros_like,
)
from adcompiler._tape.sweep import Sweep


def check_arguments(
    target: Any, known: Parameters, args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    if len(args) > len(known.positional) and not known.takes_more:
        raise refuse(f"cannot differentiate {name_of(target)} with {len(args)} arguments")
    for name in kwargs:
        if known.keywords is not None and name not in known.keywords:
            raise refuse(f"cannot differentiate {name_of(target)} with the keyword {name!r}")


def _by_position(
    names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = list(args), dict(kwargs)
    while len(args) < len(names) and names[len(args)] in kwargs:
        args.append(kwargs.pop(names[len(args)]))
    return args, kwargs


def _check_inactive(target: Any, options: dict[Any, Any]) -> None:
    for name, value in options.items():
        if reaches_active(value):
            raise refuse(
                f"cannot differentiate {name_of(target)} with respect to its argument {name!r}",
                "Pass that argument through ad.stop_gradient.",
            )


def apply_primitive(
    rule: Primitive, function: Function, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    known = parameters(next(filter(None, rule.vjps)), 2)
    check_arguments(rule.target, known, args, kwargs)
    names = known.positional if rule.is_joint else known.positional[: len(rule.vjps)]
    args, kwargs = _by_position(names, args, kwargs)
    count = len(args) if rule.is_joint else min(len(rule.vjps), len(args))
    _check_inactive(rule.target, {**dict(list(enumerate(args))[count:]), **kwargs})
    for position in range(count):
        # An object with no vjp, such as a solver's operator, is passed as it is.
        is_data = rule.is_joint or isinstance(args[position], Sequence)
        if (not rule.is_joint and rule.vjps[position]) or (
            is_data and reaches_active(args[position])
        ):
            args[position] = as_operand(args[position])
    result = function(*args, **kwargs)
    is_many = isinstance(result, tuple | list)
    outputs = [own_result(part, args) for part in (result if is_many else [result])]
    for output in outputs:
        if not isinstance(output, np.ndarray | np.generic | float | complex | int | None):
            raise refuse(
                f"cannot differentiate {name_of(rule.target)}, "
                f"since it gives a {type(output).__name__}",
                "Convert its operands with np.asarray first.",
            )
    saved, saved_outputs = list(args), list(outputs)
    if not rule.needs_values:
        saved[:count] = [zeros_like(arg) if is_inexact(arg) else arg for arg in args[:count]]
        saved_outputs = [zeros_like(y) if is_inexact(y) else y for y in outputs]
    for tape in state.tapes:
        for holder in (saved, saved_outputs):
            for position in range(len(holder)):
                keep(tape, holder, position)
        for name in kwargs:
            keep(tape, kwargs, name)
    calls, marks_unused = user_calls(limit=1), rule.marks_unused

    def back(sweep: Sweep, cotangents: list[Any], wanted: list[bool]) -> list[Any]:
        cotangents = [
            _as_numpy(sweep, g, y) if is_inexact(y) and not (g is None and marks_unused) else None
            for g, y in zip(cotangents, saved_outputs, strict=True)
        ]
        g, y = (tuple(parts) if is_many else parts[0] for parts in (cotangents, saved_outputs))
        try:
            if rule.is_joint and (joint := rule.vjps[0]):
                found = sweep.pull(joint, wanted, (g, y, *saved), kwargs)
                return [*found, *[None] * count][:count]
            return [
                sweep.pull(vjp, wanted, (g, y, *saved), kwargs) if vjp and is_wanted else None
                for vjp, is_wanted in zip(rule.vjps, wanted, strict=False)
            ]
        except Refusal as refusal:
            raise UnsupportedError.at(calls, refusal.reason, refusal.advice) from None
        finally:
            if doubts.pending.unplaced:
                doubts.place(calls)

    record_step(args[:count], outputs, back)
    return rebuilt(result, dict(enumerate(outputs))) if is_many else outputs[0]


def _as_numpy(sweep: Sweep, g: Any, y: Any) -> Any:
    if g is None:
        return np.zeros_like(y)[()]
    return sweep.call(np.float64, g) if type(g) is float else g


def apply_rearrangement(
    rule: Rearranges, function: Function, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    args, kwargs = _by_position(() if rule.data == "*" else rule.data, args, kwargs)
    count = len(args) if rule.data == "*" else len(rule.data)
    _check_inactive(rule.target, {**dict(list(enumerate(args))[count:]), **kwargs})
    if rule.data in (("arrays",), ("tup",)) and holds_objects(args[0]):
        args = [list(args[0]), *args[1:]]
    result = function(*args, **kwargs)
    if holds_objects(result):
        return moved(lambda data: function(*data, *args[count:], **kwargs), args[:count], result)
    return record_rearrangement(rule, function, args, kwargs, result)


def record_rearrangement(
    rule: Rearranges, function: Function, args: Sequence[Any], kwargs: dict[str, Any], result: Any
) -> Any:
    count = len(args) if rule.data == "*" else len(rule.data)
    is_many = isinstance(result, tuple | list)
    outputs = list(result) if is_many else [result]
    # A view is active already.
    new = [i for i, output in enumerate(outputs) if is_inexact(output) and not is_active(output)]
    for output in outputs:
        check_plain(output)
    if not new:
        return result
    sources: list[Any] = []
    bounds = [1]  # 0 stands for any element that is not active

    def numbered(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(numbered, value))
        if value is None:
            return None
        numbers = np.zeros_like(as_operand(value), np.intp)
        if is_active(value):
            sources.append(value)
            bounds.append(bounds[-1] + numbers.size)
            numbers[...] = np.arange(*bounds[-2:]).reshape(numbers.shape)
        return numbers if isinstance(value, np.ndarray) else numbers[()]

    options = {name: value for name, value in kwargs.items() if name not in ("dtype", "casting")}
    moved = function(*map(numbered, args[:count]), *args[count:], **options)
    origins = [np.asarray((moved if is_many else [moved])[i], np.intp) for i in new]
    shapes = [np.shape(source) for source in sources]
    data = [part for _, part in nested(args[:count])]
    # A view of an inactive argument must stay one.
    new_outputs = []
    for position, origin in zip(new, origins, strict=True):
        if origin.any():
            outputs[position] = own_result(outputs[position], data)
        new_outputs.append(outputs[position] if origin.any() else None)

    def back(sweep: Sweep, cotangents: list[Any], _: list[bool]) -> list[Any]:
        total = None
        for g, origin in zip(cotangents, origins, strict=True):
            if g is not None:
                part = sweep.call(scatter, g, origin, bounds[-1])
                total = part if total is None else sweep.call(np.add, total, part)
        assert total is not None
        return [total[bounds[i] : bounds[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]

    record_step(sources, new_outputs, back)
    return rebuilt(result, dict(enumerate(outputs))) if is_many else outputs[0]


def apply_conversion(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    result = function(*args, **kwargs)
    source = args[0] if args else kwargs.get("a", kwargs.get("object"))
    if not reaches_active(source):
        return result
    if isinstance(result, np.ndarray):
        if result.dtype.kind in "SU":
            raise refuse("cannot differentiate through a conversion to text")
        if holds_objects(result):
            options = {name: x for name, x in kwargs.items() if name not in ("a", "object")}
            return moved(lambda objects: function(objects, *args[1:], **options), source, result)
        # Views, and conversions that had nothing to do, are active already.
        if not is_active(result) and result is not source:
            record_conversion(unboxed(source) if holds_objects(source) else source, result)
    elif result is not source and is_inexact(result):
        result = fresh(result)
        record_conversion(unboxed(source), result)
    return result


def apply_view(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    source, options = args[0] if args else next(iter(kwargs.values())), args[1:]
    if function is np.generic.view:
        viewed = apply_view(np.ndarray.view, [_as_array(source), *options], kwargs)
        return read_elements(viewed, ())
    if not isinstance(source, np.ndarray):
        return function(_as_array(source), *options, **kwargs)
    result = function(*args, **kwargs)
    if isinstance(result, np.ndarray) and source.dtype.kind in "fc":
        if component(result.dtype) != component(source.dtype):
            raise refuse(
                f"cannot differentiate through {source.dtype} memory read as {result.dtype}",
                "Use astype to convert values, or ad.stop_gradient to look at their bits.",
            )
    return result


def _as_array(value: Any) -> np.ndarray:
    array = np.array(value)
    record_conversion(value, array)
    return array
