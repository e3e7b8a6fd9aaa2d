"""`is`, `id` and the searches of a list, for which a stand-in is the object that it stands for."""

import functools
import operator
import sys
from collections import deque
from typing import Any

from adcompiler._source.origin import is_trusted
from adcompiler._source.source import PACKAGE_DIRECTORY
from adcompiler._stand_ins import original, originals
from adcompiler._tape.calls.dispatch import handles, update_copies
from adcompiler._tape.calls.watching import watch_members
from adcompiler._tape.recording import state

SEQUENCES: tuple[Any, ...] = (list, tuple, deque)


@handles(operator.is_)
def is_(a: Any, b: Any) -> bool:
    return original(a) is original(b)


@handles(operator.is_not)
def is_not(a: Any, b: Any) -> bool:
    return original(a) is not original(b)


@handles(id)
def _id(value: Any, /) -> int:
    """A library such as `copy` must tell a stand-in from its original, to keep its gradient."""
    caller = sys._getframe(1).f_code.co_filename
    is_in_a_library = is_trusted(caller) and not caller.startswith(PACKAGE_DIRECTORY)
    if is_in_a_library or original(value) is value:
        return id(value)
    if state.tapes:
        state.tapes[0].ids_asked[id(original(value))] = value
    return id(original(value))


@handles(object.__hash__)
def _hash(value: Any, /) -> int:
    return object.__hash__(original(value))


@handles(object.__eq__)
def _eq(a: Any, b: Any, /) -> Any:
    return is_(a, b) or NotImplemented


def searched(sequence: Any, wanted: Any) -> Any:
    """What to search in place of a sequence. Python tries `is` before `==`, and arrays need it."""
    if type(wanted) in (int, str):
        return sequence
    watch_members(wanted, sequence)
    if type(sequence) not in SEQUENCES:
        return sequence
    target = original(wanted)
    if target is wanted and originals.keys().isdisjoint(map(id, sequence)):
        return sequence
    members = [wanted if original(member) is target else member for member in sequence]
    return type(sequence)(members)


def _search(method: Any, sequence: Any, wanted: Any, /, *bounds: Any) -> Any:
    return method(searched(sequence, wanted), wanted, *bounds)


def _remove(kind: Any, sequence: Any, wanted: Any, /) -> None:
    members = searched(sequence, wanted)
    if members is not sequence and wanted in members:
        del sequence[members.index(wanted)]
    else:
        kind.remove(sequence, wanted)
    update_copies(sequence)


for _kind in SEQUENCES:
    for _method in (_kind.index, _kind.count, _kind.__contains__):
        handles(_method)(functools.partial(_search, _method))
    if _kind is not tuple:
        handles(_kind.remove)(functools.partial(_remove, _kind))
