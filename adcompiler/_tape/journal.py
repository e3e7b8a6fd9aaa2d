"""Checkpointing: a log of array operations, from which saved arrays are computed again.

The operations are replayed, not the user's code, so draws and side effects happen once. An array
that the log cannot account for is simply saved as usual.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler._tape.memory import Memory, Place, address, root_of

if TYPE_CHECKING:
    from adcompiler._tape.recording import Tape

Buffers = dict[Memory, np.ndarray]


class Journal:
    def __init__(self, tape: "Tape", keep: Callable[["Tape", Any, Any], None]) -> None:
        self.tape, self.keep = tape, keep
        self.entries: list[Callable[[Buffers], None]] = []
        self.current: dict[int, Memory] = {}  # by a root's id, where a replay has its contents
        self.written: set[Memory] = set()
        self.saved: list[tuple[Any, Any]] = []  # since the last write
        self.dropped: list[tuple[Any, Any]] = []

    def _replayed(self, array: np.ndarray) -> Place | None:
        place = self.tape.place(array)
        is_current = place and self.current.get(id(root_of(array))) is place.memory
        return place if is_current and type(array) is np.ndarray else None

    def _adopted(self, array: np.ndarray) -> Place | None:
        """Saving an array from outside once is better than saving it at each use."""
        place, root = self.tape.place(array), root_of(array)
        if place and not self._replayed(array) and 4 * array.nbytes >= root.nbytes:
            memory, initial = place.memory, [root]
            whole = Place(memory, root, place.offset - address(array) + address(root))
            self._keep_stored(initial, 0)
            self.entries.append(lambda buffers: _store(buffers, whole, initial[0]))
            self.current[id(root)] = memory
        return self._replayed(array)

    def _keep_stored(self, holder: list[Any], position: int) -> None:
        count = len(self.saved)
        self.keep(self.tape, holder, position)
        del self.saved[count:]

    def _described(self, values: Sequence[Any]) -> Callable[[Buffers], list[Any]]:
        parts = list(values)
        for position, value in enumerate(values):
            if type(value) in (list, tuple):
                parts[position] = _Nested(type(value), self._described(value))
            elif isinstance(value, np.ndarray) and (place := self._adopted(value)):
                parts[position] = place
            else:
                self._keep_stored(parts, position)
        return lambda buffers: [_rebuilt(part, buffers) for part in parts]

    def note(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        """Log a call that wrote to no argument."""
        if type(result) is not np.ndarray or not (place := self.tape.place(result)):
            return
        root = root_of(result)
        if any(isinstance(arg, np.ndarray) and root_of(arg) is root for arg in args):
            return
        if root.nbytes != result.nbytes or not (result is root or result.flags.forc):
            return
        names, operands = list(kwargs), self._described([*args, *kwargs.values()])
        count = len(args)

        def replay(buffers: Buffers) -> None:
            values = operands(buffers)
            options = dict(zip(names, values[count:], strict=True))
            _store(buffers, place, function(*values[:count], **options))

        self.entries.append(replay)
        self.current[id(root)] = place.memory

    def before_write(self, root: np.ndarray) -> None:
        self.drop_saved()
        self.current.pop(id(root), None)

    def prepare_store(self, array: np.ndarray, index: Any, value: Any) -> Callable[[], None] | None:
        """Describe `array[index] = value` beforehand. The result logs it, once it has worked."""
        self.drop_saved()
        operands = self._described([index, value])
        if not (place := self._adopted(array)):
            return None

        def replay(buffers: Buffers) -> None:
            place.within(buffers[place.memory]).__setitem__(*operands(buffers))

        def log() -> None:
            self.entries.append(replay)
            self.written.add(place.memory)
            self.current[id(root_of(array))] = place.memory

        return log

    def drop_saved(self) -> None:
        """Let go of the saved arrays that a replay can supply at this point."""
        saved, self.saved = self.saved, []
        for holder, key in saved:
            if holder[key] is not None and (place := self._replayed(holder[key])):
                holder[key] = None
                self.dropped.append((holder, key))
                self.entries.append(self._refill(holder, key, place))

    def _refill(self, holder: Any, key: Any, place: Place) -> Callable[[Buffers], None]:
        def refill(buffers: Buffers) -> None:
            array = place.within(buffers[place.memory])
            holder[key] = array.copy() if place.memory in self.written else array

        return refill

    def replay(self, _: Any) -> None:
        buffers: Buffers = {}
        for entry in self.entries:
            entry(buffers)

    def release(self, _: Any) -> None:
        for holder, key in self.dropped:
            holder[key] = None


class _Nested:
    def __init__(self, kind: type, members: Callable[[Buffers], list[Any]]) -> None:
        self.kind, self.members = kind, members


def _rebuilt(part: Any, buffers: Buffers) -> Any:
    if type(part) is _Nested:
        return part.kind(part.members(buffers))
    return part.within(buffers[part.memory]) if isinstance(part, Place) else part


def _store(buffers: Buffers, place: Place, values: Any) -> None:
    buffers[place.memory] = np.empty(place.memory.nbytes, np.uint8)
    place.within(buffers[place.memory])[...] = values
