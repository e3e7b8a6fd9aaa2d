"""Records element-wise functions, from the table of partials."""

import cmath
import dis
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._dynamic.refusals import refuse
from adcompiler._dynamic.steps import as_operand, keep, own_result, ref_of
from adcompiler._dynamic.sweep import DOUBLES, Sweep
from adcompiler._dynamic.tape import Ref, Tape, state
from adcompiler._rules.kernels import mulz
from adcompiler._rules.registry import Elementwise, Function, elementwise_named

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
    result = function(*args, **kwargs)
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
        values = [
            value
            if value is None or getattr(value, "dtype", None) is dtype
            else call(np.asarray, value, dtype)
            for value in self.saved
        ]
        for ref, partial in self.terms:
            factor = call(partial, *values) if values else _constant(partial)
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
    if not getattr(factor, "ndim", 0) and cmath.isfinite(factor):
        return product
    total = np.add.reduce(product, None)
    return product if total == total else mulz(g, factor)
