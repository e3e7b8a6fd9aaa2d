"""What rewritten code calls in place of a node that has run as an escape. See `replay.py`."""

import operator
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

from adcompiler._source.fragments import MISSING, Fragment, fragments
from adcompiler._tape import replay
from adcompiler._tape.calls.dispatch import call, direct


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def adopt(entry: replay.Entry, inputs: tuple[Any, ...]) -> None:
    """Makes the writes that a logged escape made to its inputs."""
    for position, after in entry.written:
        call(operator.setitem, inputs[position], ..., after)


@direct
def logged(number: int, scope: FunctionType, *operands: Any) -> Any:
    """`scope` is a function made beside the node, which holds its globals and its variables."""
    fragment, log = fragments[number], replay.pending_log()
    cells = dict(zip(scope.__code__.co_freevars, scope.__closure__ or (), strict=True))
    inputs = (*operands, *(contents(cells[name]) for name in fragment.cut.reads))
    if log is None or (entry := log.take(fragment, inputs)) is None:
        return call(fragment.bound(scope.__globals__, cells), *operands)
    adopt(entry, inputs)
    if entry.error is not None:
        raise entry.error
    result = replay.restored(entry.result, inputs)
    if not fragment.is_statement:
        return result
    for name, value in zip(fragment.cut.leaves, result[2:], strict=True):
        if value is not MISSING:
            cells[name].cell_contents = value
    return result[:2]


def _is_logged(fragment: Fragment, operand: Any) -> bool:
    log = replay.pending_log()
    return bool(log and log.peek(fragment, (operand,)))


@direct
def logged_items(start: int, step: int | None, scope: FunctionType, iterable: Any) -> Any:
    if not _is_logged(fragments[start], iterable):
        return iterable
    iterator = logged(start, scope, iterable)
    return iterator if step is None else _items(step, scope, iterator)


def _items(step: int, scope: FunctionType, iterator: Any) -> Iterator[Any]:
    while (item := logged(step, scope, iterator)) is not MISSING:
        yield item


@direct
def logged_context(enter: int, leave: int | None, scope: FunctionType, manager: Any) -> Any:
    is_logged = _is_logged(fragments[enter], manager)
    return _Context(enter, leave, scope, manager) if is_logged else manager


class _Context:
    def __init__(self, enter: int, leave: int | None, scope: FunctionType, manager: Any) -> None:
        self.enter, self.leave, self.scope, self.manager = enter, leave, scope, manager

    @direct
    def __enter__(self) -> Any:
        log, manager = replay.current.log, self.manager
        entered = logged(self.enter, self.scope, manager)
        if log:  # the `with` statement is now the one to leave it
            log.managers = [other for other in log.managers if other is not manager]
        return entered

    @direct
    def __exit__(self, *exception: Any) -> Any:
        if self.leave is not None and exception[0] is None:
            return logged(self.leave, self.scope, self.manager)
        return call(type(self.manager).__exit__, self.manager, *exception)
