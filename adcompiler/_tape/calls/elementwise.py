"""Records element-wise functions, from the table of partials."""

import dis
import functools
import math
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Refusal, UnsupportedError
from adcompiler._library.numpy.elementwise.kernels import has_nan, mulz
from adcompiler._library.registry import Elementwise, Function
from adcompiler._poles import KINKS, Term, may_have_poles
from adcompiler._source.frames import locations, user_frame
from adcompiler._tape.memory import Whole
from adcompiler._tape.recording import Ref, Tape, is_active, state
from adcompiler._tape.refusals import refuse
from adcompiler._tape.steps import as_operand, keep, own_result, ref_of
from adcompiler._tape.sweep import DOUBLE, DOUBLES, Sweep, apply_named

REALS = DOUBLES | {int, bool, np.int64}

# The square of each function with a kink, by that function's operands.
_SQUARES = {
    "absolute": Elementwise(np.square, "square", (lambda a, y: 2 * a,)),
    "hypot": Elementwise(np.square, "square", (lambda a, b, y: 2 * a, lambda a, b, y: 2 * b)),
    "norm_root": Elementwise(np.positive, "positive", (lambda a, y: 1,)),
}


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
    """The fast path, for real scalars on the only tape."""
    slots = [tape.slots.get(id(arg)) for arg in args]
    if slots.count(None) == len(slots):
        return
    output = tape.slots[id(result)] = len(tape.values)
    tape.values.append(result)
    frame = user_frame() if may_have_poles(rule.name) else None

    def back(sweep: Sweep) -> None:
        if (g := sweep.cotangents[output]) is None:
            return
        values = [*map(np.float64, args), np.float64(result)]
        for position, (slot, partial) in enumerate(zip(slots, rule.partials, strict=True)):
            if slot is None or partial is None:
                continue
            factor = float(partial(*values))
            if sweep.is_plain and math.isfinite(product := g * factor):
                sweep.add(slot, product)
            else:
                term = Term(apply_named, rule.name, values, position, factor, None not in slots)
                _add_term(sweep, slot, term, g, frame)

    tape.steps.append(back)


def _add_term(sweep: Sweep, ref: Ref, term: Term, g: Any, frame: Any) -> None:
    """The general path, for a product that is recorded, is traced or is not finite."""
    if sweep.add_weight:
        return sweep.add_weight(ref, term, g, next(iter(locations(frame)), None))
    product = sweep.call(mulz, g, term.factor)
    may_be_at_pole = may_have_poles(term.name) and not np.isfinite(term.factor).all()
    if may_be_at_pole or term.counts_kinks or has_nan(product):
        product = sweep.settled(term, g, product)
        # Through its partials flows a tangent, which a factor of 0 stops as it did the cotangent.
        if term.name == "mulz":
            product = sweep.call(np.where, np.isnan(product) & (term.factor == 0), 0, product)
    sweep.add(ref, product)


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
    if len(state.tapes) > 1:
        rule, args = _without_kink(rule, args, result)
    for tape in state.tapes:
        terms: list[tuple[Ref, int]] = []
        saved: list[Any] = []
        for own, (arg, partial) in enumerate(zip(args, rule.partials, strict=True)):
            if partial is not None and (ref := ref_of(tape, arg)) is not None:
                terms.append((ref, own))
                for position in _reads(partial):
                    saved = saved or [None] * (len(args) + 1)
                    if saved[position] is None:
                        saved[position] = args[position] if position < len(args) else result
                        keep(tape, saved, position)
        if terms:
            dtype = result.dtype if type(result) is np.ndarray else np.result_type(result)
            counts_kinks = rule.name in KINKS and tape is not state.tapes[-1]
            frame = user_frame() if counts_kinks or may_have_poles(rule.name) else None
            output = tape.activate(result)
            tape.steps.append(_Step(rule, terms, saved, output, dtype, frame, counts_kinks))
    return result


def _without_kink(
    rule: Elementwise, args: Sequence[Any], result: Any
) -> tuple[Elementwise, Sequence[Any]]:
    """For second derivatives, the square of a size that is 0 is recorded as a sum of squares."""
    tape = state.tapes[-1]
    if rule.name in KINKS and not np.all(result):
        held = [result, *args]
        for position in range(len(held)):
            keep(tape, held, position)
        tape.zero_sizes[id(result)] = _SQUARES[rule.name], held
    elif known := tape.zero_sizes.get(id(size := args[0])):
        is_square = rule.name == "square" or (rule.name == "multiply" and args[1] is size)
        is_square = is_square or (rule.name == "power" and _is_two(args[1]))
        if is_square and known[1][0] is size:  # a write would have left a copy there
            return known[0], known[1][1:]
    return rule, args


def _is_two(exponent: Any) -> bool:
    return type(exponent) in REALS and exponent == 2 and not is_active(exponent)


def record_array(
    tape: Tape, rule: Elementwise, args: Sequence[Any], refs: list[Ref | None], result: np.ndarray
) -> None:
    """The fast path, for a new array of floats from plain operands on the only tape."""
    saved: list[Any] = [None] * (len(args) + 1)
    terms, values = [], (*args, result)
    for own, ref in enumerate(refs):
        if ref is not None and (partial := rule.partials[own]) is not None:
            terms.append((ref, own))
            for position in _reads(partial):
                if saved[position] is None:
                    value = saved[position] = values[position]
                    if type(value) is np.ndarray:
                        tape.save(saved, position)
    if terms:
        frame = user_frame() if may_have_poles(rule.name) else None
        tape.steps.append(_Step(rule, terms, saved, tape.activate_new(result), result.dtype, frame))


def unary(rule: Elementwise, function: Function, general: Function) -> Function:
    """Replaces a ufunc of one operand, with the fastest path for an array of doubles."""
    (partial,) = rule.partials
    if partial is None:
        return general
    reads_operand, reads_result = (position in _reads(partial) for position in (0, 1))
    has_poles = may_have_poles(rule.name)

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
        step.rule, step.source, step.result = rule, source, tape.activate_new(y)
        step.frame = user_frame() if has_poles else None
        if reads_operand:
            tape.save(step, 0)
        if reads_result:
            tape.save(step, 1)
        tape.steps.append(step)
        return y

    return apply


class _UnaryStep(list[Any]):
    """It holds the operand and the result, where its partial reads them."""

    __slots__ = ("rule", "source", "result", "frame")

    rule: Elementwise
    frame: Any
    source: Ref
    result: Whole

    def __call__(self, sweep: Sweep) -> None:
        cotangents, slot, source = sweep.cotangents, self.result.slot, self.source
        if (g := cotangents[slot]) is None or not sweep.is_plain:
            return _Step(self.rule, [(source, 0)], self, self.result, DOUBLE, self.frame)(sweep)
        cotangents[slot] = None
        factor = self.rule.partials[0](self[0], self[1])  # type: ignore[misc]
        if type(factor) is int:
            product = -g if factor == -1 else g * factor
        elif has_nan(product := g * factor):
            term = Term(apply_named, self.rule.name, self, 0, factor, False)
            return _add_term(sweep, source, term, g, self.frame)
        if type(source) is Whole and source.slot not in sweep.shadows and product.dtype is DOUBLE:
            held = cotangents[source.slot]
            cotangents[source.slot] = product if held is None else held + product
        else:
            sweep.add(source, product)


@dataclass(slots=True)
class _Step:
    rule: Elementwise
    terms: list[tuple[Ref, int]]  # each active operand, and its position
    saved: list[Any]
    result: Ref
    dtype: np.dtype
    frame: Any  # the user's, if there may be a pole
    counts_kinks: bool = False

    def __call__(self, sweep: Sweep) -> None:
        if (g := sweep.take(self.result)) is None:
            return
        call, values, is_special = sweep.call, self.saved, self.rule.is_special
        for position, value in enumerate(values):
            if value is None:
                continue
            # In the result's dtype, Python's numbers cannot raise and integers cannot wrap.
            dtype = _working_dtype(self.rule, position, value) if is_special else self.dtype
            if getattr(value, "dtype", None) is not dtype:
                values = values.copy()
                values[position] = call(np.asarray, value, dtype)
        for ref, own in self.terms:
            partial: Any = self.rule.partials[own]
            try:
                factor = call(partial, *values) if _reads(partial) else _constant(partial)
            except Refusal as refusal:
                where = locations(self.frame)
                raise UnsupportedError.at(where, refusal.reason, refusal.advice) from None
            if type(factor) is int and factor in (1, -1):
                sweep.add(ref, g if factor == 1 else call(np.negative, g))
                continue
            factor = call(np.conjugate, factor) if self.dtype.kind == "c" else factor
            if sweep.is_plain and not self.counts_kinks:
                if not has_nan(product := np.multiply(g, factor)):
                    sweep.add(ref, product)
                    continue
            name, is_paired = self.rule.name, len(self.terms) > 1
            term = Term(apply_named, name, values, own, factor, is_paired, self.counts_kinks)
            _add_term(sweep, ref, term, g, self.frame)


def _working_dtype(rule: Elementwise, position: int, value: Any) -> Any:
    """For a special function. An integer stays one where the ufunc has a loop for integers."""
    dtype, loops = np.result_type(value), getattr(rule.target, "types", ())
    if dtype.kind in "biu" and any(types[position] in "ilq" for types in loops):
        return np.dtype(np.int64)
    return np.promote_types(dtype, DOUBLE)


@functools.cache
def _constant(partial: Function) -> Any:
    """The value of a partial that reads none of its parameters."""
    return partial(*[None] * partial.__code__.co_argcount)
