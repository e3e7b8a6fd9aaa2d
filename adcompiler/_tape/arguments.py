"""Gives each differentiated argument an identity of its own.

The same float, array or container may also be another argument, a global or a constant, and those
must stay inactive. So `f` gets stand-ins: equal floats, aliases of arrays, and copies of the
containers that hold them. Its writes still reach the caller's objects.
"""

import functools
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from adcompiler import _containers as containers
from adcompiler._tape.calls.masked_arrays import is_masked
from adcompiler._tape.memory import alias, overlaps_itself, root_of
from adcompiler._tape.recording import Ref, Tape, fresh
from adcompiler._tape.steps import check_plain, tracked_copy
from adcompiler._tape.sweep import Sweep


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

    def differentiated(self, value: Any, converts_integers: bool) -> Any:
        if converts_integers and containers.is_integer(value):
            stand_in = self._converted(value)
        else:
            if converts_integers and containers.is_sparse(value) and value.dtype.kind in "iub":
                value = value.astype(np.float64)
            first = len(self._copies)
            stand_in = self._stand_in(value, {} if containers.has_cycle(value) else None)
            self._rebind_callables(first)
        self.templates.append(
            containers.map_leaves(lambda _, leaf: self._inputs.get(id(leaf)), stand_in)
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
        self._inputs[id(stand_in)] = _Input(ref, stand_in)
        self._originals[id(stand_in)] = value, stand_in
        return stand_in

    def _stand_in(self, value: Any, memo: dict[int, Any] | None) -> Any:
        if containers.is_inexact(value):
            return self._leaf(value)
        contents = containers.members(value)
        if not contents:
            return value
        if memo is not None and id(value) in memo:
            return memo[id(value)]
        is_tuple = isinstance(value, tuple)
        copy = None if is_tuple else containers.blank(value)
        if memo is not None and not is_tuple:
            memo[id(value)] = copy
        replaced = {key: self._stand_in(member, memo) for key, member in contents.items()}
        if memo is None and _same(replaced, contents):
            if not any(map(_can_refer_back, contents.values())):
                return value
        if is_tuple:
            copy = containers.rebuilt(value, replaced)
        else:
            containers.fill(copy, replaced)
            self._copies.append((value, copy, contents, replaced))
            twins = self.tape.twins.setdefault(id(value), [value])
            twins.append(copy)
            self.tape.twins[id(copy)] = twins
        self._originals[id(copy)] = value, copy
        return copy

    def _rebind_callables(self, first: int) -> None:
        """A method or a closure that an object holds of itself must see the copy."""
        made = self._copies[first:]
        copies = {id(original): copy for original, copy, _, _ in made}

        def rebind(member: Any) -> Any:
            if type(member) is tuple and _can_refer_back(member):
                rebound: Any = tuple(map(rebind, member))
            elif _can_refer_back(member):
                rebound = _rebound(member, copies)
            else:
                return member
            self._originals[id(rebound)] = self._original(member), rebound
            return rebound

        for _, copy, _, contents in made:
            if any(map(_can_refer_back, contents.values())):
                contents.update({key: rebind(member) for key, member in contents.items()})
                containers.fill(copy, contents)

    def classes(self) -> set[type]:
        """Those of the containers that hold differentiated values."""
        return {type(x) for x, _ in self._originals.values() if not containers.is_inexact(x)}

    def _original(self, value: Any) -> Any:
        return self._originals.get(id(value), (value,))[0]

    def write_back(self) -> None:
        """Leave the caller's containers as the plain call would have."""
        for original, copy, had, given in self._copies:
            contents = containers.members(copy) or {}
            if _same(contents, given):
                contents = containers.members(original) or {}
                if _same(contents, had):
                    continue
            containers.fill(original, {k: self._original(m) for k, m in contents.items()})


def gradients(templates: list[Any], sweep: Sweep) -> tuple[Any, ...]:
    def gradient(_: Any, leaf: _Input | None) -> Any:
        if leaf is None:
            return None
        g = leaf.gradient(sweep)
        return g if isinstance(g, np.ndarray) or sweep.is_recorded else fresh(g)

    return tuple(containers.map_leaves(gradient, template) for template in templates)


def _same(first: dict[Any, Any], second: dict[Any, Any]) -> bool:
    return len(first) == len(second) and all(
        key == other and first[key] is second[other]
        for key, other in zip(first, second, strict=True)
    )


def _can_refer_back(value: Any) -> bool:
    if type(value) is tuple:
        return any(map(_can_refer_back, value))
    if type(value) is FunctionType:
        return bool(value.__closure__ or value.__defaults__)
    return type(value) in (MethodType, functools.partial)


def _rebound(function: Any, copies: dict[int, Any], depth: int = 4) -> Any:
    def swap(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        is_callable = callable(value) and _can_refer_back(value)
        return _rebound(value, copies, depth - 1) if is_callable and depth else value

    def swap_cell(cell: CellType) -> CellType:
        try:
            contents = cell.cell_contents
        except ValueError:  # not assigned yet
            return cell
        return cell if (swapped := swap(contents)) is contents else CellType(swapped)

    if type(function) is MethodType:
        owner = swap(function.__self__)
        return function if owner is function.__self__ else MethodType(function.__func__, owner)
    if type(function) is functools.partial:
        keywords = {name: swap(value) for name, value in function.keywords.items()}
        return functools.partial(swap(function.func), *map(swap, function.args), **keywords)
    before = (*(function.__closure__ or ()), *(function.__defaults__ or ()))
    cells = tuple(map(swap_cell, function.__closure__ or ()))
    defaults = tuple(map(swap, function.__defaults__ or ()))
    if all(new is old for new, old in zip((*cells, *defaults), before, strict=True)):
        return function
    copy = FunctionType(function.__code__, function.__globals__, None, defaults, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
