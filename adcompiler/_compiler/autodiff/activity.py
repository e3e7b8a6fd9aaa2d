"""Which values depend on the differentiated inputs, and which of those reach the results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from adcompiler._compiler.ir.nodes import VIEWS, Block, Kind, Op, Value, flows

_FLAT = frozenset({"floor", "ceil", "trunc", "rint", "sign", "floor_divide", "stop_gradient"})
_PYTHON_OBJECTS = object()  # through which what one escape is given may come out of another


def _dependencies(op: Op) -> Iterator[tuple[Any, Any]]:
    if op.blocks:
        yield from flows(op)
    elif op.kind in (Kind.STORE, Kind.ASSIGN):
        yield op.args[-1], op.args[0]
    elif op.kind is Kind.PUSH:
        yield op.args[0], op.stack
    elif op.kind is Kind.POP:
        yield op.stack, op.outs[0]
    elif op.kind is Kind.CALL and op.callback.backward:
        yield from ((arg, _PYTHON_OBJECTS) for arg in op.args)
        yield from ((_PYTHON_OBJECTS, out) for out in op.outs)
    elif not (op.kind is Kind.MAP and op.function in _FLAT):
        yield from ((arg, out) for arg in op.args for out in op.outs)
        if op.kind in VIEWS and op.args[0].in_buffer:
            yield op.outs[0], op.args[0]


def _reachable(edges: dict[Any, list[Any]], starts: Iterable[Value]) -> set[Any]:
    seen: set[Any] = set()
    pending: list[Any] = list(starts)
    while pending:
        item = pending.pop()
        if item not in seen and getattr(item, "is_float", True):
            seen.add(item)
            pending += edges.get(item, ())
    return seen


def active_set(block: Block, inputs: Iterable[Value], outputs: Iterable[Value] | None) -> set[Any]:
    """The active values and stacks. With no `outputs`, all that depends on the inputs."""
    onward, back = defaultdict(list), defaultdict(list)
    for op in block.walk():
        for source, target in _dependencies(op):
            onward[source].append(target)
            back[target].append(source)
    varied = _reachable(onward, inputs)
    return varied if outputs is None else varied & _reachable(back, outputs)
