"""Arrays of `object` as containers. What they hold stays active, since it keeps its identity.

Only where NumPy splits an array of floats into new Python numbers is there a step to record.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._tape.calls.reach import reachable
from adcompiler._tape.recording import is_active
from adcompiler._tape.refusals import refuse
from adcompiler._tape.steps import record_step
from adcompiler._tape.sweep import Sweep


def holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "O"


def moved(move: Callable[[Any], Any], source: Any, result: Any) -> Any:
    """`result`, which is `move(source)` and must hold all that is active in `source`.

    The move is made again if it has split an active array, with numbers that the tape knows.
    """
    if lost := _lost(source, result):
        result = move(source := _boxed(source, lost))
        if _lost(source, result):
            raise refuse(
                "cannot differentiate a conversion of these values to an array of dtype object",
                "Store them in it one at a time.",
            )
    return result


def _lost(source: Any, result: Any) -> set[int]:
    held = set(map(id, reachable([result])))
    return {id(part) for part in _parts(source) if is_active(part)} - held


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [part for member in value for part in _parts(member)]
    return [value]


def _boxed(value: Any, lost: set[int]) -> Any:
    if isinstance(value, list | tuple):
        members = [_boxed(member, lost) for member in value]
        return members if isinstance(value, list) else tuple(members)
    if id(value) not in lost:
        return value
    objects = np.asarray(value).astype(object)

    def back(sweep: Sweep, cotangents: list[Any], _: list[bool]) -> list[Any]:
        flat = sweep.call(np.array, [0.0 if g is None else g for g in cotangents])
        return [sweep.call(np.reshape, flat, objects.shape)]

    record_step([value], list(objects.flat), back)
    return objects[()] if not objects.ndim else objects


def unboxed(value: Any) -> Any:
    """With nested lists for each array of objects, which is how NumPy reads numbers from one."""
    if holds_objects(value):
        value = value.tolist()
    return [unboxed(member) for member in value] if isinstance(value, list | tuple) else value
