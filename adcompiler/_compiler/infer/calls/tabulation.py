"""A function with `lru_cache` that is given computed integers becomes a table, which guards fill.

It is then called for integers that the program may never reach, so it has to be pure. One that
is given computed floats is inlined, without its cache.
"""

from collections.abc import Sequence
from typing import Any

from adcompiler._compiler.infer.boundary.evaluation import NotConstant
from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.boundary.kinds import is_key
from adcompiler._compiler.infer.context import Conflict, Context, Kwargs
from adcompiler._compiler.infer.language import constants, gathered, tables
from adcompiler._compiler.infer.language.known import DirectWriter, Unknown
from adcompiler._compiler.infer.values import Abstract, Num, Static, Tup
from adcompiler._compiler.ir.nodes import I64, ONE, TRUE, WRITES, ZERO, Block, Kind
from adcompiler._compiler.ir.templates import Template, call, evaluate
from adcompiler._errors import Untypable

_WRAPPED = PARENT.attribute("__wrapped__")
_MOST_ENTRIES = 2**16  # where the inputs decide how many there are
_MOST_FIXED_ENTRIES = 2**10  # where a constant does, and few of them may be used


def call_memoised(cx: Context, function: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    try:
        return constants.memoised(cx, function, args, kwargs)
    except Untypable as error:
        if isinstance(error, Conflict):
            raise
        if any(map(_is_computed_float, map(cx.loaded, (*args, *kwargs.values())))):
            return _afresh(cx, function, args, kwargs)
        if kwargs:
            raise
        try:
            return _looked_up(cx, function, list(map(cx.loaded, args)))
        except (Unknown, NotConstant):
            raise error from None


def _is_computed_float(x: Abstract) -> bool:
    return isinstance(x, Num) and x.value.is_float and x.value.const is None


def _afresh(cx: Context, function: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    """Leaves the cache out, where nothing but time could tell a hit from a miss."""
    obj, given = function.path.obj, [*args, *kwargs.values()]
    reason = f"{function.path.text} has no native form for these arguments"
    if obj in cx.uncached or not all(_is_plain_value(cx, x) for x in given):
        cx.refuse(reason)  # a recursion may need its cache to end in time
    block, first, before = cx.b.block, len(cx.b.block.ops), dict(cx.state)
    changed, cx.changed = cx.changed, set()
    cx.uncached.append(obj)
    cx.isolated += 1
    try:
        result = cx.call(cx.inputs.follow(function.path, _WRAPPED), args, kwargs)
    finally:
        cx.isolated -= 1
        cx.uncached.pop()
        written, cx.changed = cx.changed, changed | cx.changed
    owners = [key[0] if type(key) is tuple else key for key in written]
    has_effects = any(x.path or x in before for x in owners) or not written.isdisjoint(before)
    ops = list(Block(ops=block.ops[first:]).walk())
    for op in ops:
        has_effects |= op.kind is Kind.CALL and op.has_effect
        has_effects |= op.kind in WRITES and op.args[0].root.op not in ops
    if has_effects or not _is_plain_value(cx, result):
        cx.refuse(reason)
    return result


def _is_plain_value(cx: Context, x: Abstract) -> bool:
    """Whether it is hashed by its value, and cannot change."""
    x = cx.force(x)
    if isinstance(x, Tup):
        return all(_is_plain_value(cx, item) for item in x.items)
    return (isinstance(x, Num) and not x.zero_d) or (isinstance(x, Static) and is_key(x.obj))


def _is_computed(cx: Context, x: Abstract) -> bool:
    is_int = isinstance(x, Num) and x.value.dtype == I64 and x.python is TRUE
    return is_int and x.value.const is None and cx.inputs.expression_for(x.value) is None  # type: ignore[attr-defined]


def _looked_up(cx: Context, function: Any, args: list[Any]) -> Abstract:
    b, inputs, writer = cx.b, cx.inputs, DirectWriter(cx)
    computed = [k for k, x in enumerate(args) if _is_computed(cx, x)]
    if not computed:
        raise Unknown
    operands: list[Any] = []
    passed, loops, position = [], "", ZERO
    for k, x in enumerate(args):
        if k not in computed:
            passed.append(f"a{len(operands)}")
            operands.append(writer.write(x))
            continue
        low, high = tables.bound(cx, x.value, -1), tables.bound(cx, x.value, 1)
        count = b.add(b.subtract(high, low), ONE)
        most = _MOST_ENTRIES if count.const is None else _MOST_FIXED_ENTRIES
        if not inputs.assume_within(count, 1, round(most ** (1 / len(computed)))):
            raise Unknown
        passed.append(f"k{k}")
        loops += f" for k{k} in range(a{len(operands)}, a{len(operands) + 1} + 1)"
        operands += inputs.expression_for(low), inputs.expression_for(high)
        position = b.add(b.multiply(position, count), b.subtract(x.value, low))
    names = ", ".join(f"a{k}" for k in range(len(operands)))
    source = f"lambda f, {names}: [f({', '.join(passed)}){loops}]"
    _expect_pure(
        cx, call("evaluated", source, function.path.var.attribute("__wrapped__"), *operands)
    )
    inputs.assumed_constant += function.path, *writer.given
    inputs.looked_into.add(function.path)
    table = call("compiled", source).call(function.path.var, *operands)
    return gathered.item_of(cx, cx.guards.root(table, function.path.label), position)


def _expect_pure(cx: Context, evaluation: Template) -> None:
    record = evaluate(evaluation, cx.guards.scope)
    if record.error is not None or constants.reads_what_changes(cx, record):
        raise NotConstant
    cx.guards.fact(cx.guards.root(evaluation).var.attribute("raised"))
