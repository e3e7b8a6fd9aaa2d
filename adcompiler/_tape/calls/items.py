"""Records reads and writes of an array's elements."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._tape.calls.object_arrays import holds_objects, moved, unboxed
from adcompiler._tape.calls.reach import SCALARS, reaches_active
from adcompiler._tape.memory import Place, exporter, root_of
from adcompiler._tape.recording import Ref, Tape, is_active, state
from adcompiler._tape.refusals import refuse
from adcompiler._tape.steps import announce_write, as_operand, check_plain, keep, ref_of
from adcompiler._tape.sweep import Sweep

_get, _set = np.ndarray.__getitem__, np.ndarray.__setitem__
_BASIC = frozenset({int, np.intp, slice, type(None), type(...)})


def _is_basic(index: Any) -> bool:
    return type(index) in _BASIC or (type(index) is tuple and _BASIC.issuperset(map(type, index)))


def _kept_index(tape: Tape, index: Any) -> list[Any]:
    parts = list(index) if isinstance(index, tuple) else [index]
    for position in range(len(parts)):
        keep(tape, parts, position)
    return parts


def read_elements(array: np.ndarray, index: Any) -> Any:
    result = _get(array, index)
    if type(index) is slice:
        return result
    if type(result) in SCALARS:
        if array.dtype.kind == "O":
            return result
    elif not isinstance(result, np.ndarray) or _is_basic(index):
        return result
    elif not result.size or not is_active(array) or is_active(result):
        return result
    for tape in state.tapes:
        if place := tape.places.get(id(array)) or ref_of(tape, array):
            assert isinstance(place, Place)
            check_plain(result)
            tape.steps.append(_read_step(place, _kept_index(tape, index), tape.activate(result)))
            if tape.journal and type(result) is np.ndarray:
                tape.journal.note(_get, (array, index), {}, result)
    return result


def _read_step(place: Place, parts: list[Any], result: Ref) -> Callable[[Sweep], None]:
    def back(sweep: Sweep) -> None:
        if (g := sweep.take(result)) is None:
            return
        if type(result) is int and sweep.is_plain:
            sweep.shadow(place)[tuple(parts)] += g
        else:
            sweep.add_at(place, tuple(parts), g)

    return back


def write_elements(array: np.ndarray, index: Any, value: Any, store: Any = _set) -> None:
    """`store` makes the write itself, and takes the same three arguments."""
    journal = state.only and state.only.journal
    log = journal and journal.prepare_store(array, index, value)
    _write(array, index, value, store)
    if log:
        log()


def _write(array: np.ndarray, index: Any, value: Any, store: Any) -> None:
    announce_write(array)
    kind = array.dtype.kind
    if kind == "O":

        def put(objects: Any) -> Any:
            store(array, index, objects)
            return _get(array, index)

        moved(put, value, put(value))
        return None
    if kind not in "fc":
        if kind not in "iub":
            if kind == "V" and isinstance(index, str):
                return write_elements(_get(array, index), ..., value)
            if reaches_active(value) or is_active(array):
                raise refuse(f"cannot differentiate a store into an array of dtype {array.dtype}")
        store(array, index, value)
        return None
    if type(value) not in SCALARS and reaches_active(value):
        value = as_operand(unboxed(value) if holds_objects(value) else value)
    store(array, index, value)
    for tape in state.tapes:
        source = ref_of(tape, value)
        if array.size and (source is not None or tape.holds(array)):
            check_plain(array)
            place = tape.activate_array(array)
            if array.base is not None and (owner := exporter(root_of(array))) is not None:
                if not tape.holds(owner):
                    tape.activate(owner)  # so that reading its bytes some other way is refused
            if not place.is_whole and place.overlaps_itself:
                raise refuse("cannot differentiate a write to an array whose elements overlap")
            tape.steps.append(_write_step(place, _kept_index(tape, index), source))


def _write_step(place: Place, parts: list[Any], source: Ref | None) -> Callable[[Sweep], None]:
    def back(sweep: Sweep) -> None:
        if not sweep.has(place):
            return
        index, call = tuple(parts), sweep.call
        if len(parts) == 1 and parts[0] is ...:
            g = sweep.take(place)
        else:
            shadow = sweep.shadow(place)
            g = call(operator.getitem, shadow, index)
            if isinstance(g, np.ndarray) and source is not None:
                g = call(np.array, g) if _is_basic(index) else _last_writes(sweep, g, place, index)
            call(operator.setitem, shadow, index, 0)
        if source is not None:
            sweep.add(source, g)

    return back


def _last_writes(sweep: Sweep, g: np.ndarray, place: Place, index: Any) -> Any:
    """Where an index repeats, only the value that was stored last has any effect."""
    order = np.arange(g.size).reshape(g.shape)
    winners = np.empty(place.shape, np.intp)
    winners[index] = order
    return sweep.call(np.where, winners[index] == order, g, 0)


def store_result(out: np.ndarray, result: Any, casting: Any = "same_kind") -> None:
    """Store as a function does through `out=`."""
    dtype = np.result_type(result)
    if not np.can_cast(dtype, out.dtype, casting):
        # NumPy's own exception, which is a private subclass of TypeError.
        np.positive(np.empty(0, dtype), out=np.empty(0, out.dtype), casting=casting)
    if np.ndim(result) > out.ndim:
        raise ValueError(f"an output of shape {out.shape} cannot hold {np.shape(result)}")
    write_elements(out, ..., result)
