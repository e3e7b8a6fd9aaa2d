"""Finds the operations whose pullbacks may multiply zero by inf or NaN.

A run uses plain products, and starts again with guarded ones if it finds a NaN. A dump can only
start again by calling the original, and reads best with few guards. So it guards a product where a
partial can be infinite although the value is finite, and where a value that is not finite can be
kept from reaching the result. A function that must not run twice has all its products guarded.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from adcompiler import _poles as poles
from adcompiler._compiler.ir.kept_calls import KeptCall
from adcompiler._compiler.ir.nodes import (
    ALL,
    I64,
    NEW,
    VIEWS,
    Block,
    Exposed,
    Kind,
    Op,
    Value,
    all_reads,
    dependencies,
)
from adcompiler._jit.dump.rehearsal import all_ops

Graph = dict[Value, list[Value]]
_LINEAR = "add subtract negative cast copy broadcast where real imag complex conjugate".split()
_FLAT = "floor ceil trunc rint sign stop_gradient floor_divide".split()
_LOGARITHMS = "log log2 log10 log1p divide".split()  # at their poles the value is infinite too
_OVERFLOWING = "exp exp2 expm1 sinh cosh gamma".split()
_BOUNDED = "tanh expit erf erfc arctan".split()
# If an operand of these is not finite, then nor is the result.
_REVEALING = {*_LINEAR, *"multiply square absolute sqrt log log1p sin cos".split()} - {"where"}
_DENSE = "solve inv det slogdet lstsq pinv expm einsum tensordot kron mean var fft ifft".split()
_TESTS = "isnan", "isinf", "isfinite"


def mark_exposed(
    program: Block, outputs: list[Value], has_odd_inputs: bool, is_only_try: bool
) -> bool:
    """Tells whether any is. `has_odd_inputs` says that the example holds inf or NaN."""
    ops = list(all_ops(program))
    ops += [inner for op in ops if op.kind is Kind.NESTED for inner in op.nested.program.walk()]
    onward, back, growing = defaultdict(list), defaultdict(list), defaultdict(list)
    for op in ops:
        for source, target in _dependencies(op):
            onward[source].append(target)
            back[target].append(source)
            if not (op.maps(*_BOUNDED) or (op.maps("divide") and source is not op.args[0])):
                growing[source].append(target)
    expects_odd = any(op.maps(*_TESTS) and op.outs[0].shape for op in ops) or any(
        op.maps("where") and op.outs[0].shape for op in ops
    )
    sources = [out for op in ops if _has_pole(op) or _is_opaque(op) for out in op.outs]
    sources += [x for op in ops for x in op.args if x.is_float and x.const and not _is_finite(x)]
    sources += program.params if has_odd_inputs or expects_odd else []
    odd = _reached(onward, sources)
    odd |= _reached(growing, [op.outs[0] for op in ops if op.maps(*_OVERFLOWING)])
    is_scalar = len(outputs) == 1 and not outputs[0].shape
    hidden = _reached(
        back, [*(x for op in ops for x in _hides(op)), *([] if is_scalar else outputs)]
    )
    steep = [op for op in ops if _has_pole(op) and not op.maps(*_LOGARITHMS)]
    before_steep = _reached(back, [arg for op in steep for arg in op.args])
    found = False
    for op in ops:
        if op.kind not in (Kind.MAP, Kind.MATMUL) or op.maps(*_LINEAR, *_FLAT) or not op.where:
            continue
        (out,), is_scaled = op.outs, op.maps("multiply", "divide") and _is_regular(op.args[-1])
        is_scaled |= op.maps("multiply") and _is_regular(op.args[0])
        is_at_risk = is_only_try or op in steep or out in before_steep
        is_at_risk |= out in hidden and not odd.isdisjoint([*op.args, out])
        if out.is_float and is_at_risk and not is_scaled:
            op.where = Exposed(*op.where)
            op.where.meets_infinite_weights, found = out in before_steep, True
    return found


def _dependencies(op: Op) -> Iterator[tuple[Value, Value]]:
    """These also lead through the programs that it calls."""
    if isinstance(op.attr, KeptCall) and (helper := op.attr.helper):
        yield from zip(op.args, (helper.body.params[k] for k in helper.passed), strict=True)
        yield from zip(helper.body.results, op.outs, strict=True)
    else:
        yield from dependencies(op)
        if op.kind is Kind.NESTED:
            yield from zip(op.args, op.nested.program.params, strict=False)
            yield from ((y, out) for y in op.nested.program.results for out in op.outs)


def _reached(graph: Graph, starts: Iterable[Value]) -> set[Value]:
    seen, pending = set[Value](), list(starts)
    while pending:
        if (value := pending.pop()) not in seen and value.is_float:
            if value.const is None or not _is_finite(value):
                seen.add(value)
                pending += graph.get(value, ())
    return seen


def _hides(op: Op) -> Iterable[Value]:
    """The values that it may leave out of the result, or that it may make finite."""
    if op.kind is Kind.IF:
        made = {out for block in op.blocks for inner in block.walk() for out in inner.outs}
        return [value for value in all_reads(op) if value not in made]
    if op.kind is Kind.LOOP:  # what the last trip passes on may not be used
        return op.blocks[0].results if op.blocks[0].results[0].const is None else ()
    if op.kind is Kind.MAP:
        return op.args[1:] if op.maps("divide") else () if op.maps(*_REVEALING) else op.args
    if op.kind is Kind.VIEW and all(entry in (ALL, NEW) for entry in op.subscripts):
        return ()
    if op.kind is Kind.REDUCE:
        return op.args if op.reduction.function != "add" else ()
    is_partial = op.kind in (Kind.LOAD, Kind.VIEW, Kind.STORE, Kind.ASSIGN, Kind.NESTED)
    if is_partial:
        return op.args[:1]
    return op.args if _is_opaque(op) and getattr(op.attr, "label", "") not in _DENSE else ()


def _is_opaque(op: Op) -> bool:
    return op.kind is Kind.CALL and not getattr(op.attr, "helper", None)


def _has_pole(op: Op) -> bool:
    if op.kind is not Kind.MAP or not op.outs[0].is_float or op.maps(*_LINEAR, *_FLAT, *_BOUNDED):
        return False
    if op.maps("norm_root", "hypot"):
        return True
    if op.maps("power") and (exponent := op.args[1].const) is not None:
        return bool(op.args[1].is_complex or exponent < 1 or exponent % 1) and not _is_positive(
            op.args[0]
        )
    if op.maps("divide", "sqrt", "log"):
        return not (_is_regular(op.args[-1]) or _is_positive(op.args[-1]))
    return poles.may_have_poles(op.function)


def _is_finite(constant: Value) -> bool:
    return math.isfinite(abs(constant.const))


def _is_regular(value: Value) -> bool:
    """Whether it is a constant other than zero, or a length."""
    if value.made_by("cast") and value.operands[0].dtype == I64:
        length = value.operands[0]
        return length.block is not None and any(length in x.shape for x in length.block.params)
    return bool(value.const) and _is_finite(value)


def _is_positive(value: Value, or_zero: bool = False) -> bool:
    op = value.op
    if value.is_complex:
        return False
    if value.const is not None or op is None:
        return value.const is not None and (value.const > 0 or (or_zero and value.const == 0))
    if op.maps("add"):
        are_signed = all(_is_positive(x, or_zero=True) for x in op.args if not x.made_by("add"))
        is_shallow = not any(x.made_by("add") for x in op.args)
        return is_shallow and are_signed and (or_zero or any(map(_is_positive, op.args)))
    if op.kind in VIEWS or op.maps("broadcast") or (op.kind is Kind.REDUCE and or_zero):
        return not value.in_buffer and _is_positive(op.args[0], or_zero)
    is_square = op.maps("multiply") and op.args[0] is op.args[1]
    return or_zero and (is_square or op.maps("exp", "square", "absolute"))
