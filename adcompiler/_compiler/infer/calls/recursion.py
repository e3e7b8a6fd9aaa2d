"""Decides whether a recursive call can be inlined, though a branch or a loop lies around it."""

from typing import Any, NamedTuple

from adcompiler._compiler.infer.context import Context, Dead, Kwargs
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Tup, Unread
from adcompiler._compiler.ir.nodes import Value


class Activation(NamedTuple):
    """A call that is being inlined."""

    node: Any  # of the function
    depth: int  # of the block that the call is in
    given: Kwargs
    caller: Any  # the node of the call


def comes_to_an_end(cx: Context, new: Activation, outer: list[Activation]) -> bool:
    """`outer` are the calls of the same function that `new` is inside."""
    last = outer[-1]
    if _size(cx, new) < _size(cx, last):
        return True
    if not _is_reflection(cx, new, last):
        return False
    if any(call.caller is new.caller for call in outer[1:]):
        raise Dead("a function reflects its argument twice")  # which would undo the first
    return True


def _size(cx: Context, call: Activation) -> int:
    """The sum of the lengths that are constants."""

    def size(x: Abstract) -> int:
        x = _loaded(cx, x)
        if isinstance(x, Arr):
            return sum(dim.const or 0 for dim in x.value.shape)
        return len(x.items) if isinstance(x, Tup) else 0

    return sum(map(size, call.given.values()))


def _loaded(cx: Context, x: Abstract) -> Abstract:
    return cx.inputs.loaded.get(x.path, x) if isinstance(x, Unread) else x


def _is_reflection(cx: Context, new: Activation, last: Activation) -> bool:
    """Whether a second such call would give the arguments back, as `f(-x)` and `f(b, a)` do."""
    before = [_loaded(cx, x) for x in last.given.values()]
    numbers = {x.value for x in before if isinstance(x, Num)}
    numbers |= set(filter(None, map(_mirrored, numbers)))
    after = [_loaded(cx, x) for x in new.given.values()]
    changed = [x for x, old in zip(after, before, strict=True) if not _is_same(x, old)]
    return bool(changed) and all(
        isinstance(x, Num) and (x.value in numbers or _mirrored(x.value) in numbers)
        for x in changed
    )


def _is_same(x: Abstract, old: Abstract) -> bool:
    return x is old or (isinstance(x, Num) and isinstance(old, Num) and x.value is old.value)


def _mirrored(value: Value) -> Value | None:
    """The `x` of `-x`, `c - x` or `c / x`."""
    if value.op is None:
        return None
    if value.op.maps("negative"):
        return value.operands[0]
    is_inverse = value.op.maps("subtract") or value.op.maps("divide")
    return value.operands[1] if is_inverse and value.operands[0].const is not None else None
