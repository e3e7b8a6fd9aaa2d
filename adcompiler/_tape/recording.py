"""The record of one differentiated call: which values are active, and the steps that undo it.

Active values are the user's own objects. A scalar is known by its identity and an array by its
memory, so a value stays active through any container, attribute or global.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from adcompiler._errors import ADError, Location
from adcompiler._tape.journal import Journal
from adcompiler._tape.language import special_methods
from adcompiler._tape.memory import (
    KeyedRef,
    Memory,
    Place,
    Whole,
    address,
    is_foreign,
    parent,
    root_of,
)

# Where a value's cotangent is kept: a scalar's slot, or an array's place.
Ref = int | Place
# A function of the sweep, or for arithmetic on doubles (result, a, da, b, db) with slots a and b.
Step = Callable[[Any], None] | tuple[Any, ...]


class Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.slots: dict[int, int] = {}  # by a scalar's id
        self.values: list[Any] = []  # by slot; holding a scalar keeps its id from being reused
        self.places: dict[int, Place] = {}  # by the id of a live root or argument
        # By a root's id, where its views are saved: they are copied before it is written.
        self.saved_views: dict[int, list[tuple[Any, Any]]] = {}
        # By a root's id, the arguments in it that have a shadow of their own until it is written.
        self.aliases: dict[int, list[tuple[np.ndarray, Memory]]] = {}
        # By id, the containers that stand for one container of the caller's, itself included.
        self.copies: dict[int, list[Any]] = {}
        self.saved_to_file = False  # whether an active value was written to a file
        self.keeps_sparse_zeros = False  # see `calls/sparse_patterns.py`
        self.texts: list[str] = []  # the strings that were formatted from active values
        # By the id of their globals, the trusted modules that may have kept an active value.
        self.exposed_modules: set[int] = set()
        # The ids of the external roots, and of those among them that have saved views.
        self.external: set[int] = set()
        self.external_saved: set[int] = set()
        # By id, each result of `abs` or a norm that holds a 0: its square's rule, and its operands.
        self.zero_sizes: dict[int, tuple[Any, list[Any]]] = {}
        self.lru_caches: dict[Any, Any] = {}  # private ones, by the user's cached function
        self.first_results: dict[Any, Any] = {}  # those of them that can change, by equal keys
        self.key_slopes: dict[int, Any] = {}  # by slot; see `calls/lru_caches.py`
        self.classes: dict[type, list[tuple[type, str]]] = {}  # each with its wrapped methods
        self.may_move: dict[Any, Any] = {}  # see `doubts_if_moving.py`
        self.untrimmed: dict[int, list[Any]] = {}  # see `calls/polynomials.py`
        self.searched: set[int] = set()  # the ids of long collections whose classes are watched
        # For `caches.py`: the active values behind keys such as hashes, and behind stored entries.
        self.derived_keys: dict[tuple[bool, Any], list[Any] | None] = {}
        self.stored_keys: dict[tuple[int, Any], tuple[list[Any], dict[Any, Any]]] = {}
        self.ids_asked: dict[int, Any] = {}  # the stand-ins, by what `id` gave for them
        # By an object's id, the values that its cached properties had on entry.
        self.cached_before: dict[int, dict[str, Any]] = {}
        self.refusal: ADError | None = None
        self.journal: Journal | None = None  # inside a checkpoint
        self.sides: Any = None  # see `switches.py`
        self._same_slot: list[Any] = []
        places = self.places
        self._forget = lambda weak_ref: places.pop(weak_ref.key, None)

    def ref(self, value: Any) -> Ref | None:
        if isinstance(value, np.ndarray):
            return self.place(value)
        return self.slots.get(id(value))

    def place(self, array: np.ndarray) -> Place | None:
        if place := self.places.get(id(array)):
            return place
        if not array.size:
            return None
        root = array
        while root.base is not None and (above := parent(root)) is not None:
            if place := self.places.get(id(above)):
                if place.memory.dtype.names and array.dtype.kind in "iubSU":
                    return None  # a field that holds no floats
                return Place(place.memory, array, place.offset + address(array) - address(above))
            root = above
        if id(root) in self.aliases:
            self._note_constant(array, root)
        return None

    def _note_constant(self, array: np.ndarray, root: np.ndarray) -> None:
        for alias, memory in self.aliases[id(root)]:
            if not memory.was_constant and np.shares_memory(alias, array):
                memory.was_constant = True

    def holds(self, value: Any) -> bool:
        if not isinstance(value, np.ndarray):
            return id(value) in self.slots
        if id(value) in self.places:
            return True
        array = value
        while array.base is not None and (above := parent(array)) is not None:
            if id(above) in self.places:
                return value.size > 0 and value.dtype.kind in "fcV"
            array = above
        if id(array) in self.aliases:
            self._note_constant(value, array)
        return False

    def activate(self, value: Any) -> Ref:
        if isinstance(value, np.ndarray):
            return self.activate_array(value)
        slot = self.slots[id(value)] = len(self.values)
        self.values.append(value)
        return slot

    def activate_new(self, array: np.ndarray) -> Whole:
        """For a result that has just been allocated."""
        place = Whole(array, len(self.values))
        self.values.append(None)
        weak_ref = place.weak_ref = KeyedRef(array, self._forget)
        key = weak_ref.key = id(array)
        self.places[key] = place
        return place

    def activate_array(self, array: np.ndarray) -> Place:
        if place := self.place(array):
            return place
        root = root_of(array)
        memory = self.new_memory(root)
        place = self.track(root, Place(memory, root, memory.start))
        if root is array:
            return place
        return Place(memory, array, memory.start + address(array) - address(root))

    def activate_alias(self, alias: np.ndarray) -> Place:
        root = root_of(alias)
        memory = self.new_memory(root)
        self.aliases.setdefault(id(root), []).append((alias, memory))
        return self.track(
            alias, Place(memory, alias, memory.start + address(alias) - address(root))
        )

    def new_memory(self, root: np.ndarray) -> Memory:
        self.values.append(None)
        return Memory(root, len(self.values) - 1)

    def track(self, array: np.ndarray, place: Place) -> Place:
        weak_ref = place.weak_ref = KeyedRef(array, self._forget)
        key = weak_ref.key = id(array)
        self.places[key] = place
        return place

    def reshaped(self, array: np.ndarray) -> None:
        if place := self.places.get(id(array)):
            place.weak_ref = None
            self.track(array, Place(place.memory, array, place.offset))

    def share_slot(self, scalar: Any, copy: Any) -> None:
        if (slot := self.slots.get(id(scalar))) is not None:
            self.slots[id(copy)] = slot
            self._same_slot.append(copy)

    def save(self, holder: Any, key: Any) -> None:
        """Keep the array `holder[key]` as it is now, by copying it if it is about to change."""
        if (root := holder[key]).base is not None:
            root = root_of(root)
        self.saved_views.setdefault(id(root), []).append((holder, key))
        if id(root) in self.external or (root.base is not None and is_foreign(root)):
            self.external_saved.add(id(root))
        if self.journal:
            self.journal.saved.append((holder, key))

    def is_sensitive_to_writes(self, array: np.ndarray) -> bool:
        """Whether it is a converted integer argument, or shared by two arguments.

        A write to such an array changes the gradient's meaning, even if no element changes.
        """
        root = root_of(array)
        if (place := self.places.get(id(root))) and place.memory.is_converted:
            return True
        pairs = itertools.permutations([own for own, _ in self.aliases.get(id(root), ())], 2)
        return any(np.may_share_memory(a, array) and np.may_share_memory(a, b) for a, b in pairs)

    def join_aliases(self, root: np.ndarray, written: np.ndarray) -> bool:
        """Once an argument is written, all names for its memory share one shadow.

        False if that comes too late, since one of them has been used as a constant.
        """
        aliases, is_in_time = self.aliases.pop(id(root)), True
        touched = [array for array, _ in aliases if np.may_share_memory(array, written)]
        for array, memory in aliases:
            if any(np.may_share_memory(array, other) for other in touched):
                memory.slot = self.activate_array(root).memory.slot
                if memory.was_constant and np.shares_memory(array, written):
                    is_in_time = False
            else:
                self.aliases.setdefault(id(root), []).append((array, memory))
        return is_in_time

    def close(self) -> None:
        """Drop what only the forward pass needs."""
        for place in self.places.copy().values():
            place.weak_ref = None
        for table in (self.places, self.slots, self.saved_views, self.aliases, self.copies):
            table.clear()
        self.lru_caches.clear()
        self.first_results.clear()
        self.untrimmed.clear()
        self.zero_sizes.clear()
        self.derived_keys.clear()
        self.stored_keys.clear()
        self.cached_before.clear()
        self.ids_asked.clear()
        while self.classes:
            special_methods.release(self.classes.popitem()[1])


class _ThreadState(threading.local):
    """The tapes that are recording on this thread, outermost first."""

    def __init__(self) -> None:
        self.tapes: tuple[Tape, ...] = ()
        self.only: Tape | None = None  # the tape if there is exactly one, which fast paths need
        self.formats_active = False  # whether the string that is being built shows an active value
        # While a NaN is being located: the user's calls that recorded the step that is running.
        self.backward_calls: list[Location] | None = None


state = _ThreadState()
# One entry for each recording on any thread. Machine code can test a list's length, but cannot
# cheaply read a thread's own state.
recorders: list[None] = []


@contextmanager
def recording(tapes: tuple[Tape, ...]) -> Iterator[None]:
    before = state.tapes, state.only
    state.tapes, state.only = tapes, tapes[0] if len(tapes) == 1 else None
    recorders.append(None)
    try:
        yield
    finally:
        state.tapes, state.only = before
        recorders.pop()


def is_active(value: Any) -> bool:
    """Whether a scalar or an array depends on a differentiated argument."""
    for tape in state.tapes:
        if tape.holds(value):
            return True
    return False


def fresh(scalar: Any) -> Any:
    """An equal scalar with an identity of its own."""
    if isinstance(scalar, np.generic):
        return np.array(scalar)[()]
    if isinstance(scalar, complex):
        return complex(scalar.real, scalar.imag)
    return float.__mul__(scalar, 1.0)
