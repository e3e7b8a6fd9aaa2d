"""Deques, and dicts and sets with computed keys, as classes over lists that typed code inlines.

None of this is ever run. An instance takes the place of one of the class that it `emulates`, and
typing gives up on it at any attribute that it lacks. Whatever is raised here abandons the native
run, so that the real container raises.
"""

import collections
import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._library.engine import StandIn

_BITS_31 = 2**31 - 1
_EMPTY_SLOT = -1


def buffered(items: list[Any]) -> list[Any]:
    """Has the compiler hold a list in buffers, whatever its length and its items."""
    return items


def view(owner: "Emulated", length: int, item: Callable[[int], Any]) -> Any:
    """The items by position. Typing refuses a loop over them that changes `owner._changes`."""
    return [item(k) for k in range(length)]


def is_mapping(source: Any) -> bool:
    return hasattr(source, "keys")


def fail(error: type[Exception]) -> Any:
    """Raises just what the real container would, so that the user's handler can be compiled."""
    raise error


class Emulated:
    emulates: type
    _changes: int  # counts what would make Python's iterators raise


class Deque(Emulated):
    """A ring, whose capacity is a power of two."""

    emulates = collections.deque

    def __init__(self, iterable: Any = (), maxlen: int | None = None) -> None:
        if maxlen is not None and (type(maxlen) is not int or maxlen < 0):
            raise ValueError
        self._ring = buffered([])
        self._head = self._length = self._changes = 0
        self._maxlen = maxlen
        self.extend(iterable)

    @property
    def maxlen(self) -> int | None:
        return self._maxlen

    def _place(self, position: int) -> int:
        return (self._head + position) & (len(self._ring) - 1)

    def _checked_place(self, index: int) -> int:
        if not isinstance(index, (int, np.integer)):
            raise NotImplementedError
        if index < -self._length or index >= self._length:
            fail(IndexError)
        return self._place(int(index) + self._length if index < 0 else int(index))

    def _make_room(self, item: Any) -> None:
        """Two copies of a full ring hold its items in order, from the same head."""
        capacity = len(self._ring)
        if capacity == 0:
            self._ring.append(item)
        elif capacity == self._length:
            for k in range(capacity):
                self._ring.append(self._ring[k])
        self._length += 1
        self._changes += 1

    def append(self, item: Any, /) -> None:
        self._make_room(item)
        self._ring[self._place(self._length - 1)] = item
        if self._maxlen is not None and self._length > self._maxlen:
            self._head, self._length = self._place(1), self._maxlen

    def appendleft(self, item: Any, /) -> None:
        self._make_room(item)
        self._head = self._place(-1)
        self._ring[self._head] = item
        if self._maxlen is not None and self._length > self._maxlen:
            self._length = self._maxlen

    def extend(self, items: Any, /) -> None:
        for item in items:
            self.append(item)

    def extendleft(self, items: Any, /) -> None:
        for item in items:
            self.appendleft(item)

    def pop(self) -> Any:
        item = self[-1]
        self._length -= 1
        self._changes += 1
        return item

    def popleft(self) -> Any:
        item = self[0]
        self._head = self._place(1)
        self._length -= 1
        self._changes += 1
        return item

    def rotate(self, steps: int = 1, /) -> None:
        if self._length > 1:
            for _ in range(steps % self._length):
                self.appendleft(self.pop())

    def clear(self) -> None:
        self._length = 0
        self._changes += 1

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        return self._ring[self._checked_place(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._ring[self._checked_place(index)] = item

    def __contains__(self, item: Any) -> bool:
        return holds(self, item)

    def __iter__(self) -> Any:
        return view(self, self._length, lambda k: self._ring[self._place(k)])


def holds(items: Any, wanted: Any) -> bool:
    """`wanted in items`"""
    for item in items:  # noqa: SIM110
        if (item,) == (wanted,):  # which takes an object to equal itself, as `in` does
            return True
    return False


def _hash(key: Any) -> int:
    """Floats are left to the tape, which knows whether equal ones have the same derivative."""
    if type(key) is tuple:
        mixed = 0
        for part in key:
            mixed = (mixed * 1_000_003 + _hash(part)) & _BITS_31
        return mixed
    if isinstance(key, (int, np.integer, np.bool_)):
        return ((int(key) & _BITS_31) * 2_654_435_761 >> 24) & _BITS_31
    if key is None or isinstance(key, (str, enum.Enum)):
        return 0  # typed code has only a few of them
    raise NotImplementedError


class _Table(Emulated):
    """Entries in the order of their insertion, and an open-addressing index of them.

    An entry that is removed keeps its slot, but is no longer `_alive`, until the next compaction.
    """

    def __init__(self) -> None:
        self._keys, self._values, self._alive = buffered([]), buffered([]), buffered([])
        self._slots = buffered([_EMPTY_SLOT, _EMPTY_SLOT])
        self._removed = self._changes = 0

    def _slot_of(self, key: Any) -> int:
        """The one that holds its entry, or else the empty one where that would go."""
        last = len(self._slots) - 1
        slot = _hash(key) & last
        while self._holds_another(self._slots[slot], key):
            slot = (slot + 1) & last
        return slot

    def _holds_another(self, entry: int, key: Any) -> bool:
        if entry == _EMPTY_SLOT:
            return False
        if self._removed != 0 and not self._alive[entry]:
            return True
        return not self._keys[entry] == key  # noqa: SIM201

    def _entry_of(self, key: Any) -> int:
        return self._slots[self._slot_of(key)]  # type: ignore[no-any-return]

    def _add(self, slot: int, key: Any, value: Any) -> None:
        self._slots[slot] = len(self._keys)
        self._keys.append(key)
        self._values.append(value)
        self._alive.append(True)
        self._changes += 1
        if 2 * len(self._keys) > len(self._slots):
            self._rebuild()

    def _remove(self, entry: int) -> None:
        self._alive[entry] = False
        self._removed += 1
        self._changes += 1

    def _rebuild(self) -> None:
        keys, slots = self._keys, self._slots
        if self._removed != 0:
            self._compact()
        if 4 * len(keys) > len(slots):
            for _ in range(len(slots)):
                slots.append(_EMPTY_SLOT)
        for slot in range(len(slots)):
            slots[slot] = _EMPTY_SLOT
        for entry in range(len(keys)):
            slot = _hash(keys[entry]) & (len(slots) - 1)
            while slots[slot] != _EMPTY_SLOT:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = entry

    def _compact(self) -> None:
        kept = 0
        for entry in range(len(self._keys)):
            if self._alive[entry]:
                self._keys[kept], self._values[kept] = self._keys[entry], self._values[entry]
                self._alive[kept] = True
                kept += 1
        for _ in range(self._removed):
            self._keys.pop()
            self._values.pop()
            self._alive.pop()
        self._removed = 0

    def _view(self, item: Callable[[int], Any]) -> Any:
        if self._removed != 0:
            self._rebuild()
        return view(self, len(self._keys), item)

    def clear(self) -> None:
        for entry in range(len(self._keys)):
            self._alive[entry] = False
        self._removed = len(self._keys)
        self._changes += 1

    def __len__(self) -> int:
        return len(self._keys) - self._removed

    def __contains__(self, key: Any) -> bool:
        return self._entry_of(key) != _EMPTY_SLOT


class Set(_Table):
    emulates = set

    def add(self, key: Any, /) -> None:
        slot = self._slot_of(key)
        if self._slots[slot] == _EMPTY_SLOT:
            self._add(slot, key, False)

    def update(self, keys: Any, /) -> None:
        for key in keys:
            self.add(key)

    def discard(self, key: Any, /) -> None:
        entry = self._entry_of(key)
        if entry != _EMPTY_SLOT:
            self._remove(entry)

    def remove(self, key: Any, /) -> None:
        if key not in self:
            fail(KeyError)
        self.discard(key)

    def __iter__(self) -> Any:
        raise NotImplementedError  # Python's order depends on its own hashes and its history


class Dict(_Table):
    emulates: type = dict

    def _missing(self, key: Any) -> Any:
        return fail(KeyError)

    def __getitem__(self, key: Any) -> Any:
        entry = self._entry_of(key)
        return self._missing(key) if entry == _EMPTY_SLOT else self._values[entry]

    def __setitem__(self, key: Any, value: Any) -> None:
        slot = self._slot_of(key)
        if self._slots[slot] == _EMPTY_SLOT:
            self._add(slot, key, value)
        else:
            self._values[self._slots[slot]] = value

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        entry = self._entry_of(key)
        return default if entry == _EMPTY_SLOT else self._values[entry]

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self[key] = default
        return self._values[self._entry_of(key)]

    def pop(self, key: Any, /, *default: Any) -> Any:
        if len(default) > 1:
            raise TypeError
        entry = self._entry_of(key)
        if entry == _EMPTY_SLOT:
            if not default:
                fail(KeyError)
            return default[0]
        self._remove(entry)
        return self._values[entry]

    def update(self, source: Any, /) -> None:
        for key, value in source.items() if is_mapping(source) else source:
            self[key] = value

    def keys(self) -> Any:
        return self._view(lambda k: self._keys[k])

    def values(self) -> Any:
        return self._view(lambda k: self._values[k])

    def items(self) -> Any:
        return self._view(lambda k: (self._keys[k], self._values[k]))

    def __iter__(self) -> Any:
        return self.keys()


def positions(keys: Any) -> Dict:
    table = Dict()
    for position, key in enumerate(keys):
        table[key] = position
    return table


class DefaultDict(Dict):
    emulates = collections.defaultdict

    def __init__(self, factory: Any, source: Any = (), /) -> None:
        Dict.__init__(self)
        if not callable(factory):
            raise NotImplementedError
        self._factory = factory
        self.update(source)

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            self[key] = self._factory()
        return self._values[self._entry_of(key)]


class Groups(Emulated):
    """A `defaultdict` of containers, which a hash table cannot hold, so its keys are constants."""

    emulates = collections.defaultdict

    def __init__(self, factory: Any, source: Any = (), /) -> None:
        self._factory, self._entries, self._changes = factory, dict(source), 0

    def __getitem__(self, key: Any) -> Any:
        if key not in self._entries:
            self._entries[key] = self._factory()
        return self._entries[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._entries[key]

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: Any) -> bool:
        return key in self._entries

    def __iter__(self) -> Any:
        return iter(self._entries)

    get = property(lambda self: self._entries.get)
    pop = property(lambda self: self._entries.pop)
    update = property(lambda self: self._entries.update)
    keys = property(lambda self: self._entries.keys)
    values = property(lambda self: self._entries.values)
    items = property(lambda self: self._entries.items)


class Counter(Dict):
    emulates = collections.Counter

    def __init__(self, keys: Any = (), /) -> None:
        Dict.__init__(self)
        self.update(keys)

    def _missing(self, key: Any) -> int:
        return 0

    def __delitem__(self, key: Any) -> None:
        self.pop(key, 0)

    def update(self, keys: Any, /) -> None:
        if is_mapping(keys):
            raise NotImplementedError
        for key in keys:
            self[key] += 1

    def most_common(self, n: int | None = None) -> Any:
        ranked = sorted(self.items(), key=lambda entry: entry[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def total(self) -> Any:
        return sum(self.values())


def attributes_of(instance: Any) -> dict[str, Any]:
    return dict(vars(instance))


def set_attributes(instance: Any, entries: dict[str, Any]) -> None:
    instance.__dict__ = entries


class Attributes(Emulated):
    """The `__dict__` of an instance. Each use works on a copy, which is put back if it changes."""

    emulates = dict

    def __init__(self, owner: Any) -> None:
        self._owner, self._changes = owner, 0

    def copy(self) -> dict[str, Any]:
        return attributes_of(self._owner)

    def __len__(self) -> int:
        return len(self.copy())

    def __iter__(self) -> Any:
        return iter(self.copy())

    def __contains__(self, key: str) -> bool:
        return key in self.copy()

    def __getitem__(self, key: str) -> Any:
        return self.copy()[key]

    def get(self, key: str, default: Any = None, /) -> Any:
        return self.copy().get(key, default)

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return (self[key] for key in self.copy())

    def items(self) -> Any:
        return ((key, self[key]) for key in self.copy())

    def update(self, source: Any = (), /, **named: Any) -> None:
        entries = self.copy()
        entries.update(source, **named)
        set_attributes(self._owner, entries)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})


def item_or_missing(mapping: Any, entries: dict[Any, Any], key: Any) -> Any:
    return entries[key] if key in entries else type(mapping).__missing__(mapping, key)


class ContiguousFlags(StandIn):
    """The `flags` of an array in C order."""

    c_contiguous = contiguous = forc = True

    def __getitem__(self, name: str) -> bool:
        if name not in ("C", "C_CONTIGUOUS", "CONTIGUOUS"):
            raise NotImplementedError
        return True

    def __setattr__(self, name: str, value: Any) -> None:
        raise NotImplementedError


def compare_fields(compare: Any, names: tuple[str, ...], first: Any, second: Any) -> Any:
    """A dataclass's `__eq__`, `__lt__` and so on."""
    if type(first) is not type(second):
        return NotImplemented
    mine = tuple([getattr(first, name) for name in names])
    return compare(mine, tuple([getattr(second, name) for name in names]))


def rows(array: Any) -> Any:
    """How ndarray goes over an instance of a subclass, which may have its own `__getitem__`."""
    return (array[k] for k in range(len(array)))


def set_flat(array: Any, index: Any, value: Any) -> None:
    """Of an array that `ravel` may copy."""
    if isinstance(index, int | np.integer):
        array[np.unravel_index(range(array.size)[index], array.shape)] = value
    else:
        flat = array.flatten()
        flat[index] = value
        array[...] = flat.reshape(array.shape)


def new_matrix(data: Any, dtype: Any = None, copy: bool = True) -> Any:
    if copy not in (True, False):
        raise NotImplementedError
    array = np.array(data, dtype) if copy else np.asarray(data, dtype)
    if array.ndim > 2:
        raise NotImplementedError
    return np.atleast_2d(array).view(np.matrix)


def stacked_rows(rows: list[list[Any]], dtype: Any) -> Any:
    """`np.array` of lists whose lengths are not known while typing."""
    first = np.array(rows[0], dtype)
    table = np.empty((len(rows), *first.shape), first.dtype)
    for k, row in enumerate(rows):
        line = np.array(row, dtype)
        if line.shape != first.shape:
            raise ValueError
        table[k] = line
    return table


def new_array(shape: Any, dtype: Any = float, buffer: Any = None) -> Any:
    """What `np.ndarray.__new__` holds."""
    if buffer is None:
        return np.empty(shape, dtype)
    if buffer.dtype != np.dtype(dtype):
        raise NotImplementedError
    return buffer.reshape(shape)
