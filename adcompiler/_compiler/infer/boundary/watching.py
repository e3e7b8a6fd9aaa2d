"""Runs Python code, and finds what it may have read while making sure that it changes nothing.

Code can use only what it can reach from its arguments, its closure and its globals. Before each
line runs, all that it can reach by the names in its bytecode is examined. Anything that can change
is recorded as a link. Anything that may have an effect stops the run before it has one: a line may
change only objects that the run itself has made.
"""

import abc
import collections
import enum
import gc
import importlib.util
import operator
import sys
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import purity
from adcompiler._compiler.infer.boundary.changes import Untraceable, about_to_change
from adcompiler._compiler.infer.boundary.links import MISSING, Links, can_change, namespace_of

_MOST_OBJECTS, _MOST_LINES = 4000, 200_000
_ATOMS = type(None), bool, int, bytes, type(...), type(NotImplemented), object, types.CodeType
_DESCRIPTORS = types.MemberDescriptorType, types.GetSetDescriptorType, collections._tuplegetter  # type: ignore[attr-defined]
_WRAPPERS = (types.MethodType, property, partial, *purity.VIEWS)
_WRAPPERS += (operator.itemgetter,)  # type: ignore[assignment]
_FUNCTIONS = types.MethodDescriptorType, types.WrapperDescriptorType, np.ufunc, type(np.sum)
_BUILT_IN_BASES = object, tuple, str, int, float, dict, list, set, frozenset, types.SimpleNamespace
_OF_FUNCTIONS = {"__code__", "__defaults__", "__kwdefaults__", "__annotations__", "__name__"}
_OF_FUNCTIONS |= {"__qualname__", "__doc__", "__module__", "__closure__"}
# Code that has one of these names may read attributes that it does not name.
_READS_ALL = frozenset({"__dict__", "vars", "dir", "__reduce_ex__", "__getstate__", "fields"})
_READS_ANY = _READS_ALL | {"getattr", "hasattr", "attrgetter", "methodcaller", "__getattribute__"}
_INITIALISERS = "__init__", "__post_init__"


class Impure(BaseException):
    """The code may have an effect, or may read something that cannot be guarded."""


def _is_special(name: Any) -> bool:
    return type(name) is str and name.startswith("__") and name.endswith("__")


def _is_generated_init(code: types.CodeType) -> bool:
    """A dataclass's has no source, and sets only its own attributes."""
    is_fields = {*code.co_names} <= {*code.co_varnames, "__post_init__", "__setattr__"}
    return (code.co_filename, code.co_name) == ("<string>", "__init__") and is_fields


class Watcher:
    def __init__(self) -> None:
        self.links = Links()
        self.reached: dict[int, Any] = {}
        self.floats: list[Any] = []
        self.varies_by_process = False  # as the order of a set does
        self._pending: list[Any] = []
        self._holders: list[tuple[Any, set[str]]] = []  # each with the names that were followed
        self._names: set[str] = set()
        self._user_names: set[str] = set()  # those that are not from a pure library's code
        self._functions: dict[int, list[Any]] = collections.defaultdict(list)  # by their code
        self._entered: set[int] = set()
        self._reads_all = self._has_containers = self._has_namespaces = False
        self._changes_containers = self._changes_unseen = False  # the second is by no known line
        self._noted: set[tuple[int, int]] = set()  # each code and line
        self._importing: types.FrameType | None = None
        self._lines = 0

    def run(self, expression: Any, operands: Sequence[Any]) -> Any:
        """`expression` is a function of ours that uses nothing but its operands. Raises Impure."""
        self._code = expression.__code__
        facts = purity.facts_of(self._code)
        self._changes_unseen, self._pending = facts.changes_containers, list(operands)
        self._reads_all = any(x is vars or x is dir for x in operands)
        if facts.sets_attributes or "__setattr__" in facts.names:
            raise Impure
        for inner in self._code.co_consts:  # a comprehension has code of its own
            if type(inner) is types.CodeType:
                self._functions.setdefault(id(inner), [])
        self._note(facts.names, _READS_ALL, is_users=True)
        before = sys.gettrace()
        with np.errstate(all="ignore"):
            sys.settrace(self._on_call)
            try:
                result = expression(*operands)
                if sys.gettrace() is None:  # Impure was raised in a finaliser, and dropped
                    raise Impure
                return result
            finally:
                sys.settrace(before)

    # Frames

    def _on_call(self, frame: types.FrameType, event: str, _: Any) -> Callable[..., Any] | None:
        code, home = frame.f_code, str(frame.f_globals.get("__name__"))
        if self._importing or code is self._code or home == __package__ + ".evaluation":
            return None
        if home == "importlib._bootstrap":  # a library loads a part of itself
            self._importing = frame
            return self._on_return
        if not (purity.is_pure_module(home) or purity.is_helper_module(home)):
            self._enter(frame)
            return self._on_line
        if code.co_qualname == "__getattr__":  # of a module, which may give anything
            raise Impure
        if home == "abc":
            self.links.probe(abc.get_cache_token)
        if self._holders:
            words = purity.words_of(tuple(frame.f_locals.values()))
            self._note(purity.names_of(code).union(words), _READS_ALL, is_users=False)
        return None

    def _on_return(self, frame: types.FrameType, event: str, _: Any) -> Callable[..., Any]:
        if event == "return":
            self._importing = None
        return self._on_return

    def _on_line(self, frame: types.FrameType, event: str, _: Any) -> Callable[..., Any]:
        self._lines += 1
        if self._lines > _MOST_LINES:
            raise Impure
        if event == "line":
            facts = purity.facts_of(frame.f_code, frame.f_lineno)
            if (key := (id(frame.f_code), frame.f_lineno)) not in self._noted:
                self._noted.add(key)
                self._note_line(frame, facts)
            if facts.sets_attributes and not _is_generated_init(frame.f_code):
                self._expect_own(frame)
            elif facts.changes_containers and self._has_containers:
                self._expect_own(frame)
        return self._on_line

    def _note_line(self, frame: types.FrameType, facts: purity.Facts) -> None:
        if facts.has_other_effects:
            raise Impure
        self._changes_containers |= facts.changes_containers
        for name in facts.globals:
            if (found := self.links.item(frame.f_globals, name)) is MISSING:
                found = self.links.item(frame.f_builtins, name)
            self._pending.append(found)
        for name, dots in facts.imports:
            name = importlib.util.resolve_name(
                "." * dots + name, frame.f_globals.get("__package__")
            )
            for loaded in (name, name.partition(".")[0]):
                if (module := self.links.item(sys.modules, loaded)) is MISSING:
                    raise Impure
                self._pending.append(module)
        self._note(facts.names, _READS_ANY, is_users=True)

    def _expect_own(self, frame: types.FrameType) -> None:
        try:
            for x, name in about_to_change(frame):
                is_outside = id(x) in self.reached or isinstance(x, type)
                if name is None:
                    is_outside &= isinstance(x, dict | list | set | type)
                elif purity.is_value(x) or not can_change(type(x)):  # a library may keep it
                    is_outside |= type(x) is not types.SimpleNamespace
                if is_outside:
                    raise Impure
        except Untraceable:
            raise Impure from None

    def _enter(self, frame: types.FrameType) -> None:
        code = frame.f_code
        if purity.catches_everything(code) or id(code) not in self._functions:
            raise Impure
        if _is_generated_init(code) or "__setattr__" in code.co_names:
            if code.co_name not in _INITIALISERS:
                raise Impure
            if id(frame.f_locals[code.co_varnames[0]]) in self.reached:
                raise Impure
        if id(code) in self._entered:
            return
        self._entered.add(id(code))
        for inner in code.co_consts:
            if type(inner) is types.CodeType:
                self._functions.setdefault(id(inner), [])
        for function in self._functions[id(code)]:
            self._open(function)
        self._note(frozenset(), _READS_ANY, is_users=True)

    def _links_of(self, x: Any) -> Links:
        is_fixed = isinstance(x, type | types.FunctionType) and purity.is_standard(x)
        return Links() if is_fixed else self.links

    def _open(self, function: Any) -> None:
        """Reaches what a function has besides its arguments."""
        links = self._links_of(function)
        links.attribute(function, "__code__")
        self._pending.append(links.attribute(function, "__defaults__"))
        for key in (keywords := links.attribute(function, "__kwdefaults__")) or ():
            self._pending.append(links.item(keywords, key))
        self._pending += function.__closure__ or ()

    def _note(self, names: frozenset[str], sweeping: frozenset[str], is_users: bool) -> None:
        """Follows these names too, from all that has been reached and all that this leads to."""
        if not purity.CLOCKS.isdisjoint(names):
            raise Impure
        is_sweeping = not sweeping.isdisjoint(names)
        is_new = not names <= (self._user_names if is_users else self._names)
        if not (is_new or self._pending or (is_sweeping and not self._reads_all)):
            return self._expect_changes_seen()
        self._names |= names
        self._reads_all |= is_sweeping
        if is_users:
            self._user_names |= names
            self._has_namespaces |= bool({"__dict__", "vars"} & names)
        while True:
            while self._pending:
                self._reach(self._pending.pop())
            for holder, done in self._holders:
                self._follow(holder, done)
            if not self._pending:
                break
        self._expect_changes_seen()

    def _expect_changes_seen(self) -> None:
        is_unseen = self._changes_unseen and (self._has_containers or self._has_namespaces)
        if is_unseen or (self._changes_containers and self._has_namespaces):
            raise Impure

    # Objects

    def _reach(self, x: Any) -> None:
        cls = type(x)
        if cls in _ATOMS or id(x) in self.reached:
            return
        if len(self.reached) + len(self.links) > _MOST_OBJECTS:
            raise Impure
        self.reached[id(x)] = x
        if issubclass(cls, float | complex | np.inexact):
            self.floats.append(x)
        if cls is str:
            if x in purity.CLOCKS:
                raise Impure
            self._names.update(purity.words_of(x))
        elif cls in (float, complex, *_DESCRIPTORS) or issubclass(cls, np.number | np.bool_):
            pass
        elif cls is types.CellType:
            self._pending.append(self.links.attribute(x, "cell_contents"))
        elif cls in (staticmethod, classmethod):
            self._pending.append(x.__func__)
        elif cls in _WRAPPERS:
            self._pending += gc.get_referents(x)
        elif cls in (types.BuiltinFunctionType, types.MethodWrapperType, *_FUNCTIONS):
            self._reach_compiled(x)
        elif cls is purity.MEMOISED and purity.is_pure(x.__wrapped__):
            pass
        elif cls is purity.MEMOISED and id(getattr(x.__wrapped__, "__code__", 0)) in self._entered:
            self._pending.append(x.__wrapped__)  # it calls itself, so what it reads is known
        elif issubclass(cls, Exception) and not can_change(cls) and not vars(x):
            self._pending += x.args
        elif cls is types.FunctionType:
            self._reach_function(x)
        elif issubclass(cls, type):
            self._reach_class(x)
        elif cls is types.ModuleType:
            self._holders.append((x, set()))
        elif purity.is_value(x):
            for part in gc.get_referents(x):
                is_own = type(part) in (dict, types.MappingProxyType)
                self._pending += part.values() if is_own else [part]
        else:
            self._reach_instance(x)

    def _reach_compiled(self, function: Any) -> None:
        owner, name = getattr(function, "__self__", None), function.__name__
        self._changes_unseen |= name in purity.CHANGING_METHODS
        if not (owner is None or isinstance(owner, types.ModuleType)):
            self._pending.append(owner)
        elif not purity.is_pure(function):
            raise Impure
        if name in ("__setattr__", "__delattr__", *purity.CLOCKS):
            raise Impure

    def _reach_function(self, function: Any) -> None:
        if purity.is_pure_module(purity.home_of(function)):
            if not purity.is_pure(function):
                raise Impure
            if "<locals>" in function.__code__.co_qualname:  # it may wrap a user's function
                self._pending += function.__closure__ or ()
            return
        self._functions[id(function.__code__)].append(function)
        self._holders.append((function, set()))
        if id(function.__code__) in self._entered:
            self._open(function)

    def _reach_class(self, cls: type) -> None:
        if purity.is_pure(cls):
            return
        if can_change(cls):
            self._holders.append((cls, set()))
            self._pending += [type(cls), *self._links_of(cls).attribute(cls, "__mro__")]
            self._links_of(cls).probe(len, namespace_of(cls))
        elif cls.__module__ != "collections":
            raise Impure

    def _reach_instance(self, x: Any) -> None:
        cls, links = type(x), self.links
        base: Any = next(base for base in cls.__mro__ if not can_change(base))
        is_record = issubclass(base, tuple)  # such as `sys.float_info`
        if not (is_record or base in (*_BUILT_IN_BASES, collections.OrderedDict)):
            raise Impure
        if issubclass(base, dict):
            links.probe(tuple, base.keys(x))
            self._pending += [part for key in dict.keys(x) for part in (key, links.item(x, key))]
        elif base is list:
            if cls is not list:
                raise Impure
            links.probe(len, x)
            self._pending += [links.element(x, index) for index in range(len(x))]
        elif is_record or base in (set, frozenset):
            self._pending += (tuple if is_record else base).__iter__(x)
            self.varies_by_process |= not is_record
            if base is set:
                links.probe(frozenset, x)
        self._has_containers |= issubclass(base, dict | list | set)
        if cls is not base or base is types.SimpleNamespace:
            self._pending.append(cls)
            self._holders.append((x, set()))
            if not issubclass(cls, enum.Enum):
                links.probe(type, x)

    def _follow(self, holder: Any, done: set[str]) -> None:
        """Reaches those of its attributes that the code so far might ask for."""
        cls = type(holder)
        if cls is types.ModuleType:
            if not _READS_ANY.isdisjoint(self._user_names):
                raise Impure
            for name in self._user_names - done:
                done.add(name)
                self._pending.append(self.links.item(vars(holder), name))
            return
        is_class, links = issubclass(cls, type), self._links_of(holder)
        is_fixed = issubclass(cls, enum.Enum | enum.EnumType)  # in the names that `enum` keeps
        own = namespace_of(holder) if is_class else {}
        if not is_class and cls.__dictoffset__:
            own = object.__getattribute__(holder, "__dict__")
            if not is_fixed:
                links.probe(len, own)
        for name in own.keys() - done:
            if name in self._names or (self._reads_all and not _is_special(name)):
                done.add(name)
                if is_fixed and name.startswith("_") and name.endswith("_") and name[1] != "_":
                    self._reach_fixed(own[name])
                elif name != "_abc_impl":
                    self._pending.append(links.item(own, name))
            elif is_class and _is_special(name) and hasattr(type(own[name]), "__get__"):
                done.add(name)  # an operator calls it with no mention of its name
                if type(own[name]) not in _DESCRIPTORS:
                    self._pending.append(links.item(own, name))
        for name in self._slots(holder) - done:
            if name in self._names or (self._reads_all and not _is_special(name)):
                done.add(name)
                if not hasattr(holder, name):
                    raise Impure
                self._pending.append(links.attribute(holder, name))

    def _reach_fixed(self, x: Any) -> None:
        self._pending += x.values() if type(x) is dict else x if type(x) is list else [x]

    @staticmethod
    def _slots(holder: Any) -> set[str]:
        """The attributes that are kept outside its dictionary."""
        if type(holder) is types.FunctionType:
            return _OF_FUNCTIONS
        if isinstance(holder, type):
            return {"__name__", "__qualname__"}
        members = (pair for base in type(holder).__mro__ for pair in vars(base).items())
        return {name for name, x in members if type(x) is types.MemberDescriptorType} - {"__dict__"}
