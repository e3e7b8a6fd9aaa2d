"""Gives each differentiated argument an identity of its own.

The same float, array or container may also be another argument, a global or a constant, and those
must stay inactive. So `f` gets stand-ins: equal floats, aliases of arrays, and copies of the
containers that hold them. Its writes still reach the caller's objects, and to its tests of identity
a stand-in is the object that it stands for.
"""

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler import _containers as containers
from adcompiler import _stand_ins as stand_ins
from adcompiler._containers import Recursion, without_recursion
from adcompiler._doubts import doubt
from adcompiler._tape.calls.masked_arrays import is_masked
from adcompiler._tape.calls.reach import ATOMS, SCALARS
from adcompiler._tape.calls.watching import watch_class
from adcompiler._tape.language import special_methods
from adcompiler._tape.memory import alias, overlaps_itself, root_of
from adcompiler._tape.rebinding import can_refer_back, with_copies
from adcompiler._tape.recording import Ref, Tape, fresh
from adcompiler._tape.steps import check_plain, tracked_copy
from adcompiler._tape.sweep import Sweep

_SIMPLE = ATOMS | SCALARS | {np.ndarray}


class _Input:
    """A leaf of the gradient that has yet to be computed."""

    def __init__(self, ref: Ref | None, value: Any) -> None:
        self.ref, self.kind = ref, type(value)
        self.shape, self.dtype = np.shape(value), np.result_type(value)

    def gradient(self, sweep: Sweep) -> Any:
        if self.ref is None:
            return np.zeros(self.shape, self.dtype)
        if not isinstance(self.ref, int):
            g = sweep.read(self.ref)
            return g.view(np.matrix) if self.kind is np.matrix else g
        kind = self.kind if self.kind in (float, complex) else self.dtype.type
        g = sweep.cotangents[self.ref]
        return kind(0) if g is None else sweep.call(kind, g)


class Arguments:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.templates: list[Any] = []  # one for each differentiated argument
        self._inputs: dict[int, _Input] = {}  # by the stand-in's id
        self._originals: dict[int, tuple[Any, Any]] = {}  # likewise, each with its stand-in
        self._copies: list[tuple[Any, Any, dict[Any, Any], dict[Any, Any]]] = []
        self._is_named = False  # the argument at hand is one that `argnums` names
        self._sets: list[tuple[Any, Any]] = []  # each with its copy
        self._keyed: list[Any] = []  # the copies of dicts and sets whose keys may have stand-ins

    def differentiated(self, value: Any, converts_integers: bool) -> Any:
        if converts_integers and containers.is_integer(value):
            stand_in = self._converted(value)
        else:
            if converts_integers and containers.is_sparse(value) and value.dtype.kind in "iub":
                value = value.astype(np.float64)
            self._is_named = converts_integers
            first = len(self._copies)
            memo: dict[int, Any] | None = {} if containers.is_graph(value) else None
            stand_in = without_recursion(self._stand_in(value, memo))
            self._rebind_callables(first)
        self.templates.append(
            containers.map_values(lambda leaf: self._inputs.get(id(leaf)), stand_in)
        )
        return stand_in

    def constant(self, value: Any) -> Any:
        """An array that overlaps a differentiated one shares its shadow once either is written."""
        if type(value) is np.ndarray and value.size and containers.is_inexact(value):
            sharing = self.tape.aliases.get(id(root_of(value)), ())
            if any(np.may_share_memory(value, other) for other, _ in sharing):
                return self._leaf(value)
        return value

    def _converted(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return self._leaf(np.float64(value) if isinstance(value, np.generic) else float(value))
        stand_in = value.astype(np.float64)
        place = self.tape.activate_array(stand_in) if value.size else None
        if place:
            place.memory.is_converted = True
        self._inputs[id(stand_in)] = _Input(place, stand_in)
        self._originals[id(stand_in)] = stand_in, stand_in
        return stand_in

    def _leaf(self, value: Any) -> Any:
        ref: Ref | None
        if not isinstance(value, np.ndarray):
            stand_in = tracked_copy(value)
            ref = self.tape.activate(stand_in)
        elif not value.size:
            stand_in, ref = value.view(), None
        elif not value.flags.forc and overlaps_itself(value.shape, value.strides, value.itemsize):
            stand_in = tracked_copy(value)
            stand_in.flags.writeable = value.flags.writeable
            ref = self.tape.activate(stand_in)
        else:
            check_plain(value)
            # A view in NumPy's own class would skip an alias in a subclass on its way to the base.
            ref = self.tape.activate_alias(plain := alias(np.asarray(value)))
            stand_in = plain if type(value) is np.ndarray else plain.view(type(value))
        if is_masked(value):
            vars(stand_in).update(vars(value))
        elif isinstance(value, np.ndarray) and type(value) is not np.ndarray:
            containers.share_attributes(value, stand_in)
        self._inputs[id(stand_in)] = _Input(ref, stand_in)
        self._originals[id(stand_in)] = value, stand_in
        return stand_in

    def _stand_in(self, value: Any, memo: dict[int, Any] | None) -> Recursion:
        if containers.is_inexact(value):
            return self._leaf(value)
        if not (contents := containers.members(value)):
            return self._other(value)
        if memo is not None and id(value) in memo:
            return memo[id(value)]
        is_tuple = isinstance(value, tuple)
        copy = None if is_tuple else containers.blank(value)
        if memo is not None and not is_tuple:
            memo[id(value)] = copy
        replaced = {}
        for key, member in contents.items():
            if type(member) in SCALARS:
                replaced[key] = self._leaf(member)
            elif type(member) in ATOMS:
                replaced[key] = member
            else:
                replaced[key] = yield self._stand_in(member, memo)
        is_keyed = isinstance(value, dict) and _holds_objects(dict.keys(value))
        if memo is None and not is_keyed and _same(replaced, contents):
            if not any(map(can_refer_back, contents.values())):
                return value
        if is_tuple:
            copy = containers.rebuilt(value, replaced)
            copy = copy if memo is None else memo.setdefault(id(value), copy)
        else:
            containers.fill(copy, replaced)
            self._copies.append((value, copy, contents, replaced))
            self._note_cached_properties(copy)
        self._register(value, copy, is_keyed)
        return copy

    def _other(self, value: Any) -> Any:
        """A member that has no gradient."""
        if type(value) is set and _holds_objects(value):
            self._sets.append((value, copy := set(value)))
            self._register(value, copy, is_keyed=True)
            return copy
        if containers.is_foreign_array(value):
            kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
            reason = f"a differentiated argument holds an array of type {kind}"
            advice = "Convert it with np.asarray, or pass it in another argument."
            # Unlike a table of data, such an array is surely meant as a parameter.
            is_parameter = hasattr(value, "__array_namespace__") or getattr(
                value, "requires_grad", False
            )
            if self._is_named and is_parameter is True:
                raise TypeError(f"{reason}, which can get no gradient. {advice}")
            doubt(f"{reason}, which gets no gradient", advice)
        return value

    def _register(self, value: Any, copy: Any, is_keyed: bool) -> None:
        self._originals[id(copy)] = value, copy
        if not isinstance(copy, tuple):
            copies = self.tape.copies[id(copy)] = self.tape.copies.setdefault(id(value), [value])
            copies.append(copy)
        if is_keyed:
            self._keyed.append(copy)

    def _note_cached_properties(self, copy: Any) -> None:
        if names := _cached_properties(type(copy)):  # type: ignore[arg-type]
            own = getattr(copy, "__dict__", {})
            self.tape.cached_before[id(copy)] = {name: own[name] for name in names if name in own}

    def _rebind_callables(self, first: int) -> None:
        """A method or a closure that an object holds of itself must see the copy."""
        made = self._copies[first:]
        copies = {id(original): copy for original, copy, _, _ in made}

        def rebind(member: Any) -> Any:
            if type(member) is tuple and can_refer_back(member):
                rebound: Any = tuple(map(rebind, member))
            elif can_refer_back(member):
                rebound = with_copies(member, copies)
            else:
                return member
            self._originals[id(rebound)] = self._original(member), rebound
            return rebound

        for _, copy, _, contents in made:
            if any(map(can_refer_back, contents.values())):
                contents.update({key: rebind(member) for key, member in contents.items()})
                containers.fill(copy, contents)

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        """Around the call, on its tape. Afterwards the caller's containers hold what it wrote."""
        pairs = self._originals
        kinds = {type(value) for value, _ in pairs.values()} - _SIMPLE
        objects = [kind for kind in kinds if containers.is_object_class(kind)]
        replaced = [key for kind in objects for key in special_methods.share_identity(kind)]
        stand_ins.originals.update({key: stand_ins.original(x) for key, (x, _) in pairs.items()})
        try:
            for kind in kinds:
                watch_class(kind)
            self._give_keys_their_stand_ins()
            yield
        finally:
            try:
                self._write_back()
            finally:
                special_methods.release(replaced)
                for key in pairs:
                    del stand_ins.originals[key]

    def _give_keys_their_stand_ins(self) -> None:
        """An object that is read through a set or a dict's keys must have its gradient too."""
        if not self._keyed:
            return
        first = {id(value): copy for value, copy, _, _ in reversed(self._copies)}
        for container in self._keyed:
            _replace_keys(container, lambda key: first.get(id(key), key))

    def _original(self, value: Any) -> Any:
        return self._originals.get(id(value), (value,))[0]

    def _write_back(self) -> None:
        for original, copy, had, given in self._copies:
            contents = containers.members(copy) or {}
            if _same(contents, given):
                contents = containers.members(original) or {}
                if _same(contents, had):
                    continue
            containers.fill(original, {k: self._original(m) for k, m in contents.items()})
        for original, copy in self._sets:
            if original != copy:
                original.clear()
                original.update(copy)

    def restored(self, result: Any, arguments: Any) -> Any:
        """The result. In it and in the arguments, the caller's objects replace their copies."""
        copies = {id(copy): original for original, copy, _, _ in self._copies}
        if not any(containers.is_object_class(type(x)) for x in copies.values()):
            return result
        done: dict[int, Any] = {}

        def restore(value: Any) -> Recursion:
            value = copies.get(id(value), value)
            if id(value) in done:
                return done[id(value)][1]
            done[id(value)] = value, value
            if isinstance(value, dict | set):
                _replace_keys(value, lambda key: copies.get(id(key), key))
            changes = {}
            for key, member in (contents := containers.members(value) or {}).items():
                if type(member) not in _SIMPLE and (new := (yield restore(member))) is not member:
                    changes[key] = new
            if changes and isinstance(value, tuple):
                done[id(value)] = value, containers.rebuilt(value, contents | changes)
            elif changes:
                containers.update(value, changes)
            return done[id(value)][1]

        return without_recursion(restore([result, arguments]))[0]


def _holds_objects(keys: Any) -> bool:
    return not _SIMPLE.issuperset(map(type, keys)) and any(
        _holds_objects(key) if type(key) is tuple else containers.is_object_class(type(key))
        for key in keys
    )


def _replace_keys(container: Any, replacement: Any) -> None:
    """Of a set or a dict, in place. A key may be a tuple of objects, as an edge of a graph is."""

    def replaced(key: Any) -> Any:
        if type(key) is not tuple:
            return replacement(key)
        parts = tuple(map(replaced, key))
        return key if all(map(operator.is_, parts, key)) else parts

    keys = list(container) if isinstance(container, set) else list(dict.keys(container))
    if not _holds_objects(keys) or all(replaced(key) is key for key in keys):
        return
    if isinstance(container, set):
        set.clear(container)
        set.update(container, map(replaced, keys))
    else:
        contents = containers.members(container) or {}
        containers.fill(container, {replaced(key): member for key, member in contents.items()})


@functools.lru_cache(maxsize=1024)
def _cached_properties(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [name for name, member in members if isinstance(member, functools.cached_property)]


def gradients(templates: list[Any], sweep: Sweep) -> tuple[Any, ...]:
    def gradient(leaf: _Input | None) -> Any:
        if leaf is None:
            return None
        g = leaf.gradient(sweep)
        return g if isinstance(g, np.ndarray) or sweep.is_recorded else fresh(g)

    return tuple(containers.map_values(gradient, template) for template in templates)


def _same(first: dict[Any, Any], second: dict[Any, Any]) -> bool:
    return len(first) == len(second) and all(
        key == other and first[key] is second[other]
        for key, other in zip(first, second, strict=True)
    )
