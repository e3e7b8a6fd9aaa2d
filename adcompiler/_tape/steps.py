"""What recording any operation takes: its operands, its results, and the values that it saves."""

import dis
import functools
from array import ArrayType
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from adcompiler._containers import blank, is_inexact, is_sparse
from adcompiler._source.origin import is_trusted
from adcompiler._tape.calls.reach import ATOMS, SCALARS, reaches_active
from adcompiler._tape.memory import Place, component, is_foreign, root_of
from adcompiler._tape.recording import Ref, Tape, fresh, is_active, state
from adcompiler._tape.refusals import refuse
from adcompiler._tape.sweep import Sweep

# An `__array_wrap__` that names nothing else, and has no arithmetic, hands on the elements.
_ONLY_WRAP = frozenset(
    "super np numpy ndarray __array_wrap__ view type __class__ ndim shape print repr".split()
    + "isinstance Exception TypeError ValueError".split()
)


def check_plain(value: Any) -> None:
    """Refuse an operand or a result whose arithmetic is not that of a plain array of numbers."""
    if not isinstance(value, np.ndarray):
        return
    if type(value) is not np.ndarray and changes_results(type(value)):  # type: ignore[arg-type]
        raise refuse(
            f"cannot differentiate an operation on a {type(value).__name__}",
            "Use a plain array.",
        )
    if value.dtype.kind in "OV":
        raise refuse(
            f"cannot differentiate an operation on an array of dtype {value.dtype}",
            "Use an array of floats.",
        )


@functools.lru_cache(maxsize=256)
def changes_results(kind: Any) -> bool:
    """Whether NumPy lets a subclass of ndarray compute, where the tape does not see it."""
    hooks = "__array_ufunc__", "__array_function__"
    if any(getattr(kind, hook) is not getattr(np.ndarray, hook) for hook in hooks):
        return True
    wrap = kind.__array_wrap__
    if type(wrap) is not FunctionType or is_trusted(wrap.__code__.co_filename):
        return False
    steps = list(dis.get_instructions(wrap))
    computes = any(s.opname.startswith(("BINARY_OP", "UNARY_NEG", "STORE_S")) for s in steps)
    stored = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return computes or not _ONLY_WRAP.issuperset(set(wrap.__code__.co_names) - stored)


def ref_of(tape: Tape, value: Any) -> Ref | None:
    ref = tape.ref(value)
    if isinstance(ref, Place) and not ref.is_whole and ref.dtype != ref.memory.dtype:
        stored = ref.memory.dtype
        if stored.kind in "fc" and component(ref.dtype) != component(stored):
            raise refuse(f"cannot differentiate through {stored} memory read as {ref.dtype}")
    return ref


def nested(value: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """The members of nested lists and tuples, with their indices."""
    if isinstance(value, list | tuple):
        for position, member in enumerate(value):
            if type(member) in SCALARS:
                yield (*path, position), member
            else:
                yield from nested(member, (*path, position))
    else:
        yield path, value


def as_operand(value: Any) -> Any:
    """An argument as a number or an array, which is how NumPy would take it."""
    if type(value) in SCALARS or (type(value) in ATOMS and type(value) is not range):
        return value
    if isinstance(value, np.ndarray):
        check_plain(value)
        return value
    if type(value) is deque:
        value = list(value)
    if isinstance(value, list | tuple | range):
        array = np.array(value)
        if reaches_active(value):
            record_conversion(value, array)
        return array
    if reaches_active(value) and not isinstance(value, float | complex):
        raise refuse(
            f"cannot differentiate through NumPy's conversion of a {type(value).__name__}",
            "Pass an array or a list.",
        )
    return value


def record_conversion(source: Any, result: Any) -> None:
    """`result` is new, and holds the elements of `source`, which may be nested lists."""
    check_plain(result)
    parts = list(nested(source))
    for _, part in parts:
        if type(part) not in SCALARS:
            as_operand(part)
    if not is_inexact(result) or not getattr(result, "size", 1):
        return
    first_path, first = parts[0]
    lengths, level = [], source
    for position in first_path:
        lengths.append(len(level))
        level = level[position]
    shape = (*lengths, *(() if type(first) in SCALARS else np.shape(first)))
    for tape in state.tapes:
        refs = [(path, ref) for path, part in parts if (ref := ref_of(tape, part)) is not None]
        if refs:
            tape.steps.append(_conversion_step(refs, shape, tape.activate(result)))


def _conversion_step(
    refs: list[tuple[tuple[int, ...], Ref]], shape: tuple[int, ...], result: Ref
) -> Callable[[Sweep], None]:
    def back(sweep: Sweep) -> None:
        if (g := sweep.take(result)) is None:
            return
        if getattr(g, "shape", ()) != shape:
            g = sweep.call(np.reshape, g, shape)
        for path, ref in refs:
            sweep.add(ref, sweep.call(np.ndarray.__getitem__, g, path) if path else g)

    return back


def tracked_copy(value: Any) -> Any:
    """A copy of a scalar or an array, through which gradients flow."""
    if isinstance(value, np.ndarray):
        copy = value.copy(order="K")
        if is_active(value):
            record_conversion(value, copy)
        return copy
    copy = fresh(value)
    for tape in state.tapes:
        tape.share_slot(value, copy)
    return copy


def own_result(result: Any, args: Sequence[Any]) -> Any:
    """A result that shares no identity and no memory with an argument or a constant."""
    if not isinstance(result, np.ndarray):
        return fresh(result) if is_inexact(result) else result
    check_plain(result)
    root = root_of(result)
    for arg in args:
        if isinstance(arg, np.ndarray) and root_of(arg) is root:
            return result.copy(order="K")
    return result if root is result or result.flags.forc else result.copy(order="K")


def keep(tape: Tape, holder: Any, key: Any) -> None:
    """Save `holder[key]` for the backward pass, so that later writes cannot change it."""
    value = holder[key]
    if type(value) in SCALARS or type(value) in ATOMS:
        return
    if isinstance(value, np.ndarray):
        if type(value) is not np.ndarray:
            holder[key] = np.asarray(value)
        tape.save(holder, key)
    elif type(value) in (list, tuple):
        holder[key] = _snapshot(value)
    elif isinstance(value, deque | ArrayType):
        holder[key] = np.array(value)
    elif is_sparse(value):
        holder[key] = blank(value)
        for name in vars(value):
            keep(tape, vars(holder[key]), name)
    elif hasattr(value, "__array__") and not isinstance(value, np.generic | type):
        holder[key] = np.array(value)


def _snapshot(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_snapshot(member) for member in value])
    return tracked_copy(value) if isinstance(value, np.ndarray) else value


def copy_saved(saved_views: list[tuple[Any, Any]]) -> None:
    copies: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for holder, key in saved_views:
        if (array := holder[key]) is None:  # a checkpoint will compute it again
            continue
        if id(array) not in copies:
            copies[id(array)] = array, tracked_copy(array)
        holder[key] = copies[id(array)][1]


def protect(array: np.ndarray) -> None:
    """Copy whatever a backward pass needs from an array that might be written."""
    root = root_of(array)
    for tape in state.tapes:
        _protect(tape, root)


def protect_external() -> None:
    """Copies the saved external arrays, before unrecorded code can write to them."""
    for tape in state.tapes:
        while tape.external_saved:
            copy_saved(tape.saved_views.pop(tape.external_saved.pop(), []))


def note_external(result: Any) -> Any:
    """Marks the arrays that unrecorded code returned, since it may use them again as buffers."""
    for part in result if type(result) in (tuple, list) and len(result) < 16 else (result,):
        if isinstance(part, np.ndarray):
            for tape in state.tapes:
                tape.external.add(key := id(root_of(part)))
                if key in tape.saved_views:
                    tape.external_saved.add(key)
    return result


def _protect(tape: Tape, root: np.ndarray) -> None:
    if tape.journal:
        tape.journal.before_write(root)
    if saved_views := tape.saved_views.pop(id(root), None):
        copy_saved(saved_views)


def announce_write(array: np.ndarray) -> None:
    """To be called before any write to an array, active or not."""
    root = array if array.base is None else root_of(array)
    if root.base is not None and is_foreign(root):
        protect_external()  # another root may have the same memory
    for tape in state.tapes:
        if id(root) in tape.aliases and not tape.join_aliases(root, array):
            raise refuse(
                "cannot differentiate a write to an argument that was read under another name",
                "It shares memory with a global or an attribute. Pass a copy of it.",
            )
    for tape in state.tapes:
        _protect(tape, root)
        if (place := tape.places.get(id(root))) and place.memory.is_converted:
            raise refuse(
                "cannot differentiate with respect to an integer array that is written to",
                "Pass an array of floats.",
            )


def zeros_like(value: Any) -> Any:
    """Zeros of a value's shape and dtype, in no memory."""
    if not isinstance(value, np.ndarray):
        return type(value)(0)
    return np.ndarray(value.shape, value.dtype, bytes(value.itemsize), 0, (0,) * value.ndim)


def record_step(
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    back: Callable[[Sweep, list[Any], list[bool]], Sequence[Any]],
) -> None:
    """Record that `outputs` were computed from `inputs`, which are scalars and arrays.

    An output is a new object, or an array that was wholly overwritten after `announce_write`.
    `back(sweep, cotangents, wanted)` gets one cotangent per output, None where there is none, and
    returns one per input, or None. Where `sweep.is_recorded` it must compute through `sweep.call`.
    """
    for tape in state.tapes:
        sources = [ref_of(tape, value) for value in inputs]
        if any(source is not None for source in sources):
            results = [
                tape.activate(value) if is_inexact(value) and np.size(value) else None
                for value in outputs
            ]
            tape.steps.append(_general_step(sources, results, back))


def _general_step(
    sources: list[Ref | None], results: list[Ref | None], back: Callable[..., Sequence[Any]]
) -> Callable[[Sweep], None]:
    def step(sweep: Sweep) -> None:
        cotangents = [None if ref is None else sweep.take(ref) for ref in results]
        if any(g is not None for g in cotangents):
            found = back(sweep, cotangents, [source is not None for source in sources])
            for source, g in zip(sources, found, strict=True):
                if source is not None and g is not None:
                    sweep.add(source, g)

    return step
