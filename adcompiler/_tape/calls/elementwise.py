"""Records element-wise functions, from the table of partials."""

import dis
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._library.numpy.elementwise.kernels import has_nan, mulz
from adcompiler._library.registry import Elementwise, Function, elementwise_named
from adcompiler._tape.memory import Whole
from adcompiler._tape.recording import Ref, Tape, state
from adcompiler._tape.refusals import refuse
from adcompiler._tape.steps import as_operand, keep, own_result, ref_of
from adcompiler._tape.sweep import DOUBLE, DOUBLES, Sweep

REALS = DOUBLES | {int, bool, np.int64}

# Through this partial flows a tangent, which a factor of 0 stops as it stopped the cotangent.
_TANGENT_PARTIAL = elementwise_named("mulz").partials[0]  # type: ignore[union-attr]


@functools.cache
def _reads(partial: Function) -> tuple[int, ...]:
    """The positions of the parameters that a partial uses."""
    code = partial.__code__
    used: set[str] = set(code.co_cellvars)
    for step in dis.get_instructions(code):
        if "LOAD_FAST" in step.opname:
            used.update(step.argval if isinstance(step.argval, tuple) else [step.argval])
    return tuple(i for i, name in enumerate(code.co_varnames[: code.co_argcount]) if name in used)


def record_doubles(tape: Tape, rule: Elementwise, args: Sequence[Any], result: Any) -> None:
    """The short way, for real scalars on the only tape."""
    slots = [tape.slots.get(id(arg)) for arg in args]
    if slots.count(None) == len(slots):
        return
    output = tape.slots[id(result)] = len(tape.values)
    tape.values.append(result)

    def back(sweep: Sweep) -> None:
        g = sweep.cotangents[output]
        if g is None or not (g or sweep.is_recorded):
            return
        values = [*map(np.float64, args), np.float64(result)]
        for slot, partial in zip(slots, rule.partials, strict=True):
            if slot is not None and partial is not None:
                factor = float(partial(*values))
                sweep.add(slot, sweep.call(mulz, g, factor) if sweep.is_recorded else g * factor)

    tape.steps.append(back)


def apply_elementwise(
    rule: Elementwise, function: Function, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    args = [as_operand(arg) for arg in args]
    return record_elementwise(rule, function, args, function(*args, **kwargs))


def record_elementwise(
    rule: Elementwise, function: Function, args: Sequence[Any], result: Any
) -> Any:
    if type(result) is not np.ndarray or type(function) is FunctionType or result.dtype.kind != "f":
        result = own_result(result, args)  # NumPy's own loops always make a new array
    if not is_inexact(result):
        if isinstance(result, np.ndarray | np.generic | int):
            return result
        raise refuse(
            f"cannot differentiate {rule.name}, since it gives a {type(result).__name__}",
            "Convert its operands with np.asarray first.",
        )
    if not getattr(result, "size", 1):
        return result
    for tape in state.tapes:
        terms: list[tuple[Ref, Function]] = []
        saved: list[Any] = []
        for arg, partial in zip(args, rule.partials, strict=True):
            if partial is not None and (ref := ref_of(tape, arg)) is not None:
                terms.append((ref, partial))
                for position in _reads(partial):
                    saved = saved or [None] * (len(args) + 1)
                    if saved[position] is None:
                        saved[position] = args[position] if position < len(args) else result
                        keep(tape, saved, position)
        if terms:
            dtype = result.dtype if type(result) is np.ndarray else np.result_type(result)
            tape.steps.append(_Step(terms, saved, tape.activate(result), dtype))
    return result


def record_array(
    tape: Tape, rule: Elementwise, args: Sequence[Any], refs: list[Ref | None], result: np.ndarray
) -> None:
    """The short way, for a new array of floats from plain operands on the only tape."""
    saved: list[Any] = [None] * (len(args) + 1)
    terms, values = [], (*args, result)
    for ref, partial in zip(refs, rule.partials):  # noqa: B905
        if ref is not None and partial is not None:
            terms.append((ref, partial))
            for position in _reads(partial):
                if saved[position] is None:
                    value = saved[position] = values[position]
                    if type(value) is np.ndarray:
                        tape.save(saved, position)
    if terms:
        tape.steps.append(_Step(terms, saved, tape.activate_new(result), result.dtype))


def unary(rule: Elementwise, function: Function, general: Function) -> Function:
    """Stands in for a ufunc of one operand, with the shortest way for an array of doubles."""
    (partial,) = rule.partials
    if partial is None:
        return general
    reads_operand, reads_result = (position in _reads(partial) for position in (0, 1))

    def apply(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 1 or type(x := args[0]) is not np.ndarray:
            return general(*args, **kwargs)
        tape = state.only
        if not tape or tape.journal or x.dtype is not DOUBLE or not x.ndim:
            return general(x)
        if not (source := tape.places.get(id(x)) or ref_of(tape, x)):
            return function(x)
        y = function(x)
        step = _UnaryStep((x if reads_operand else None, y if reads_result else None))
        step.partial, step.source, step.result = partial, source, tape.activate_new(y)
        if reads_operand:
            tape.save(step, 0)
        if reads_result:
            tape.save(step, 1)
        tape.steps.append(step)
        return y

    return apply


class _UnaryStep(list[Any]):
    """It holds the operand and the result, where its partial reads them."""

    __slots__ = ("partial", "source", "result")

    partial: Function
    source: Ref
    result: Whole

    def __call__(self, sweep: Sweep) -> None:
        cotangents, slot, source = sweep.cotangents, self.result.slot, self.source
        if (g := cotangents[slot]) is None or not sweep.is_plain:
            return _Step([(source, self.partial)], self, self.result, DOUBLE)(sweep)
        cotangents[slot] = None
        factor = self.partial(self[0], self[1])
        if type(factor) is int:
            product = -g if factor == -1 else g * factor
        elif has_nan(product := g * factor):
            product = mulz(g, factor)
        if type(source) is Whole and source.slot not in sweep.shadows and product.dtype is DOUBLE:
            held = cotangents[source.slot]
            cotangents[source.slot] = product if held is None else held + product
        else:
            sweep.add(source, product)


@dataclass(slots=True)
class _Step:
    terms: list[tuple[Ref, Function]]
    saved: list[Any]
    result: Ref
    dtype: np.dtype

    def __call__(self, sweep: Sweep) -> None:
        if (g := sweep.take(self.result)) is None:
            return
        call, dtype = sweep.call, self.dtype
        # In the result's dtype, Python's numbers cannot raise and integers cannot wrap.
        values = self.saved
        for position, value in enumerate(values):
            if value is not None and getattr(value, "dtype", None) is not dtype:
                values = values.copy()
                values[position] = call(np.asarray, value, dtype)
        for ref, partial in self.terms:
            factor = call(partial, *values) if _reads(partial) else _constant(partial)
            if type(factor) is int and factor in (1, -1):
                sweep.add(ref, g if factor == 1 else call(np.negative, g))
                continue
            factor = call(np.conjugate, factor) if dtype.kind == "c" else factor
            product = call(mulz, g, factor) if sweep.is_recorded else _times(g, factor)
            if partial is _TANGENT_PARTIAL and np.isnan(product).any():
                product = call(np.where, np.isnan(product) & (factor == 0), 0, product)
            sweep.add(ref, product)


@functools.cache
def _constant(partial: Function) -> Any:
    """The value of a partial that reads none of its parameters."""
    return partial(*[None] * partial.__code__.co_argcount)


def _times(g: Any, factor: Any) -> Any:
    """`mulz`, with a cheaper look for NaN."""
    product = np.multiply(g, factor)
    return mulz(g, factor) if has_nan(product) else product
