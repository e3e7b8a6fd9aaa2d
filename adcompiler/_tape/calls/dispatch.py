"""Decides what runs in place of each function that differentiated code calls."""

import contextvars
import dis
import functools
import inspect
import operator
import queue
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, TypeVar

import numpy as np

from adcompiler._containers import fill, members
from adcompiler._errors import SourceError
from adcompiler._library import registry
from adcompiler._library.registry import Function
from adcompiler._source.origin import is_trusted
from adcompiler._tape import caches
from adcompiler._tape.calls import fast_paths, lru_caches, opaque
from adcompiler._tape.calls.custom import apply_custom
from adcompiler._tape.calls.reach import reachable, reaches_active
from adcompiler._tape.calls.rules import RuleCall
from adcompiler._tape.calls.watching import watch_class, watch_members
from adcompiler._tape.recording import is_active, state
from adcompiler._tape.refusals import name_of, refuse
from adcompiler._tape.rewriting.rebuild import rebuild
from adcompiler._tape.switches import watched_sides

F = TypeVar("F", bound=Function)

# What rewritten code calls. The package fills it in, since its members need this module.
RUNTIME = ModuleType("adcompiler runtime")
_RUNTIME_CELL = CellType(RUNTIME)

# The compiled methods of these classes only store, find and hand back objects.
CONTAINERS: frozenset[type] = frozenset(
    {list, tuple, dict, set, frozenset, deque, OrderedDict, defaultdict, MappingProxyType}
    | {SimpleNamespace, type({}.keys()), type({}.values()), type({}.items())}
)
_HARMLESS_OWNERS = CONTAINERS | {
    object,
    type,
    GeneratorType,
    property,
    FunctionType,
    MemberDescriptorType,
    weakref.ref,
    contextvars.ContextVar,
    queue.SimpleQueue,
}
# These packages only report the values that they are given, so they need not be recorded.
_REPORTING_PACKAGES = {"logging", "warnings", "pprint", "traceback", "matplotlib", "tqdm"}
# These keep no values in their globals between calls.
_STATELESS_PACKAGES = {"numpy", "scipy", "adcompiler"}
_QUERIES = {"get", "items", "keys", "values", "copy", "index", "count", "__getitem__"}
# The commonest methods of lists and dicts, which neither look into an argument nor call one.
_SIMPLE_METHODS: dict[type, set[str]] = {
    list: {"append", "pop", "insert"},
    dict: {"items", "keys", "values"},
}
_BINDERS = staticmethod, classmethod, lru_caches.CachedFunction
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_DESCRIPTORS = (MethodDescriptorType, WrapperDescriptorType)
_ARRAY_FUNCTION = type(np.sum)
_KEY_WRAPPER = type(functools.cmp_to_key(operator.sub))
_ITERABLE_KEYWORDS = "iterable", "data"

# By id, functions that the runtime implements itself, each with its implementation.
_handlers: dict[int, tuple[Any, Function]] = {}
_resolved: dict[int, tuple[int, Function]] = {}  # by id, while no rule has been added
_rule_calls: dict[tuple[int, int], Function] = {}


def handles(*targets: Any) -> Callable[[F], F]:
    def define(handler: F) -> F:
        for target in targets:
            _handlers[id(target)] = target, handler
        return handler

    return define


def direct(function: F) -> F:
    """Marks a function that works with the tapes itself, and so is never rewritten."""
    return handles(function)(function)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return resolve(function)(*args, **kwargs)


def python_method(kind: type, name: str) -> FunctionType | None:
    """A special method as a function that takes the instance first, unless it is compiled."""
    for base in kind.__mro__:
        if name in base.__dict__:
            member = base.__dict__[name]
            break
    else:
        return None
    if type(member) in _DESCRIPTORS:
        return None
    if name == "__new__":
        member = getattr(member, "__func__", member)
    if type(member) is FunctionType:
        return member
    is_decorated = type(getattr(type(member), "__get__", None)) is FunctionType
    return _binding(member) if is_decorated or type(member) in _BINDERS else None


def special_method(kind: type, name: str) -> Function:
    return python_method(kind, name) or getattr(kind, name)


def _binding(member: Any) -> Any:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return member.__get__(self, type(self))(*args, **kwargs)

    return method


def transformed(function: Any) -> Function:
    if type(function) is not FunctionType:
        return resolve(function)
    return rebuild(function, _RUNTIME_CELL)


def resolve(function: Any) -> Any:
    """A callable that does what `function` does, and records it on the tapes."""
    if not state.tapes:
        return function
    if (known := _resolved.get(id(function))) and known[0] == registry.generation["rules"]:
        return known[1]
    if type(function) is BuiltinFunctionType and type(function.__self__) in (list, dict):
        if function.__name__ == "get":
            return functools.partial(_handlers[id(dict.get)][1], function.__self__)
        if function.__name__ in _SIMPLE_METHODS[type(function.__self__)] and (tape := state.only):
            if id(function.__self__) not in tape.copies:
                return function
    rule = registry.lookup(function)
    if type(rule) is registry.Custom:
        return functools.partial(apply_custom, rule, function, resolve, _by_kind)
    if handler := _handlers.get(id(function)):
        return handler[1]
    if rule is None or type(rule) is registry.Rule:
        return _by_kind(function)
    replacement = by_rule(rule, function)
    if rule.target is function:  # which the rule keeps alive, so that its id stays its own
        _resolved[id(function)] = registry.generation["rules"], replacement
    return replacement


def unhandled(function: Any) -> Function:
    """What would run in place of a function if it had no handler, for that handler to call."""
    rule = registry.lookup(function)
    if rule is None or type(rule) is registry.Rule:
        return _by_kind(function)
    return by_rule(rule, function)


def by_rule(rule: registry.Rule, function: Any) -> Function:
    if type(rule) is registry.Structural:
        return transformed(rule.definition)
    if type(rule) is registry.Moves:
        return functools.partial(_call_mover, rule, function)
    if type(function) in (BuiltinFunctionType, MethodType) and function == rule.target:
        function = rule.target
    key = id(rule), id(function)
    if (known := _rule_calls.get(key)) is None:
        known = _rule_calls[key] = fast_paths.with_fast_path(
            rule, function, RuleCall(rule, function, transformed)
        )
    return known


def _by_kind(function: Any) -> Any:
    kind = type(function)
    if kind is FunctionType:
        if is_trusted(function.__code__.co_filename):
            if function.__module__ == "logging":  # A record names the frame that made the call.
                return function
            if watched := vars(function).get("watches"):
                return resolve(watched)
            return functools.partial(_call_library, function)
        return _users_function(function)
    if kind is MethodType:
        return MethodType(resolve(function.__func__), function.__self__)
    if issubclass(kind, BuiltinFunctionType) or kind is MethodWrapperType:
        return _builtin(function)
    if kind in _DESCRIPTORS:
        return _descriptor(function)
    if kind is functools.partial:
        return functools.partial(resolve(function.func), *function.args, **function.keywords)
    if getattr(kind, "works_with_tapes", False):
        return function
    if kind is staticmethod:
        return resolve(function.__func__)
    if kind is _KEY_WRAPPER or kind is weakref.ref:
        return function
    if kind is lru_caches.CachedFunction:
        return functools.partial(lru_caches.call_cached, call, function)
    if kind is _ARRAY_FUNCTION:
        return functools.partial(_call_unwrapped, function, function.__wrapped__)
    if kind.__module__.startswith("numba."):
        return _from_numba(function)
    if kind in (operator.itemgetter, operator.attrgetter, operator.methodcaller):
        return RUNTIME.getter(function)
    if method := python_method(kind, "__call__"):
        return MethodType(resolve(method), function)
    if isinstance(function, type):
        return functools.partial(construct, function)
    return functools.partial(opaque.call_compiled, function) if callable(function) else function


def _from_numba(function: Any) -> Function:
    if hasattr(function, "py_func"):
        return functools.partial(_call_unwrapped, function, function.py_func)
    if type(function).__name__ == "DUFunc":
        scalar = function._dispatcher.py_func
        return functools.partial(_call_unwrapped, function, _over_elements(scalar))
    return functools.partial(opaque.call_compiled, function)


def _over_elements(scalar: Function) -> Function:
    def elementwise(*args: Any) -> Any:
        return np.vectorize(scalar, [np.result_type(*args)])(*args)[()]

    return elementwise


def _users_function(function: FunctionType) -> Function:
    """Every call of a function of the user's passes here."""
    if function.__code__.co_flags & _ASYNCHRONOUS:
        return functools.partial(_call_asynchronous, function)
    try:
        return rebuild(function, _RUNTIME_CELL)
    except SourceError as error:
        return functools.partial(_call_sourceless, function, error)


def _call_library(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """A library's code runs as it is unless it could meet an active value."""
    namespace = function.__globals__
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in _REPORTING_PACKAGES or (package, function.__name__) == ("json", "dumps"):
        return opaque.call_formatter(function, *args, **kwargs)
    exposed = []
    is_lookup = len(args) > 1 and isinstance(args[0], Mapping) and caches.origins_of(args[1])
    if not is_lookup and not any(id(namespace) in tape.exposed_modules for tape in state.tapes):
        for value in reachable([function, *kwargs.values(), *reversed(args)]):
            if is_active(value) or _is_users_generator(value):
                break
            exposed.append(value)
        else:
            return opaque.run_unrecorded(function, args, kwargs, exposed)
    if package not in _STATELESS_PACKAGES and package not in sys.stdlib_module_names:
        state.tapes[0].exposed_modules.add(id(namespace))
    return _users_function(function)(*args, **kwargs)


def _is_users_generator(value: Any) -> bool:
    """Its body may run after the call has returned, when more is active."""
    if type(value) is not FunctionType or not value.__code__.co_flags & inspect.CO_GENERATOR:
        return False
    return not is_trusted(value.__code__.co_filename)


def _call_unwrapped(wrapper: Any, inner: Any, /, *args: Any, **kwargs: Any) -> Any:
    exposed = list(reachable([inner, *args, *kwargs.values()]))
    if not any(map(is_active, exposed)):
        return opaque.run_unrecorded(wrapper, args, kwargs, exposed)
    if type(inner) is not FunctionType:
        return opaque.call_compiled(wrapper, *args, **kwargs)
    return call(inner, *args, **kwargs)


def _call_asynchronous(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    if reaches_active(function, args, kwargs):
        raise refuse(
            f"cannot differentiate {name_of(function)}, which is async", "Use a plain def."
        )
    return function(*args, **kwargs)


@functools.lru_cache(maxsize=256)
def _only_regroups(code: CodeType) -> bool:
    """Whether it just returns its arguments in tuples, as generated argument parsers do."""
    steps = [step.opname for step in dis.get_instructions(code)]
    harmless = ("RESUME", "LOAD_FAST", "LOAD_CONST", "BUILD_TUPLE", "RETURN_VALUE")
    return "BUILD_TUPLE" in steps and all(step.startswith(harmless) for step in steps)


def _call_sourceless(
    function: FunctionType, error: SourceError, /, *args: Any, **kwargs: Any
) -> Any:
    if str(function.__globals__.get("__name__")).startswith("namedtuple_"):
        return function(*args, **kwargs)
    if _only_regroups(function.__code__):
        return function(*args, **kwargs)
    is_generated = function.__code__.co_filename.startswith("<")
    if is_generated and args and hasattr(type(args[0]), "__dataclass_fields__"):
        if function.__name__ == "__init__":
            return _initialize_dataclass(function, *args, **kwargs)
        if function.__name__ in ("__setattr__", "__delattr__", "__repr__", "__eq__"):
            return function(*args, **kwargs)
    exposed = list(reachable([function, *args, *kwargs.values()]))
    if not any(map(is_active, exposed)):
        return opaque.run_unrecorded(function, args, kwargs, exposed)
    reason, _, advice = str(error).partition("\n")
    raise refuse(reason.partition(": ")[2] or reason, advice.rpartition("\n")[2], SourceError)


class _Fields:
    """Takes the place of `self` in a dataclass's `__init__`, which has no source."""

    def __post_init__(self, *args: Any) -> None:
        vars(self)["__post_init__"] = args


def _with_tracked_factories(init: Any, instance: Any) -> Function:
    factories = {id(field.default_factory) for field in instance.__dataclass_fields__.values()}
    cells = [
        CellType(functools.partial(call, cell.cell_contents))
        if id(cell.cell_contents) in factories and callable(cell.cell_contents)
        else cell
        for cell in init.__closure__ or ()
    ]
    made = FunctionType(init.__code__, init.__globals__, None, init.__defaults__, tuple(cells))
    made.__kwdefaults__ = init.__kwdefaults__
    return made


def _initialize_dataclass(init: Function, instance: Any, /, *args: Any, **kwargs: Any) -> None:
    fields = _Fields()
    _with_tracked_factories(init, instance)(fields, *args, **kwargs)
    later = vars(fields).pop("__post_init__", None)
    is_frozen = instance.__dataclass_params__.frozen
    for name, value in vars(fields).items():
        call(object.__setattr__ if is_frozen else setattr, instance, name, value)
    if later is not None:
        call(instance.__post_init__, *later)


def construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    new, init = python_method(kind, "__new__"), python_method(kind, "__init__")
    watch_class(kind)
    if new is None and init is None:
        if issubclass(kind, BaseException) or kind.__new__ is object.__new__:
            return kind(*args, **kwargs)
        for base in kind.__mro__:
            if (
                type(rule := registry.lookup(base)) is registry.Moves
                and base.__new__ is kind.__new__
            ):
                return _call_mover(rule, kind, *args, **kwargs)
        if issubclass(kind, float):
            return call(float.__new__, kind, *args, **kwargs)
        return opaque.call_compiled(kind, *args, **kwargs)
    if kind.__new__ is object.__new__:
        instance: Any = object.__new__(kind)
    else:
        instance = call(kind.__new__, kind, *args, **kwargs)
    if isinstance(instance, kind) and type(instance).__init__ is not object.__init__:
        call(special_method(type(instance), "__init__"), instance, *args, **kwargs)
    return instance


def _builtin(function: Any) -> Function:
    owner, name = function.__self__, function.__name__
    if type(owner) is np.ndarray and type(method := vars(np.ndarray).get(name)) in _DESCRIPTORS:
        return functools.partial(resolve(method), owner)
    if isinstance(owner, type) and (owner in _HARMLESS_OWNERS or issubclass(owner, BaseException)):
        return function
    if owner is not None and not isinstance(owner, ModuleType):
        for base in type(owner).__mro__:
            if type(descriptor := vars(base).get(name)) in _DESCRIPTORS:
                method = resolve(descriptor)
                if any(id(owner) in tape.copies for tape in state.tapes):
                    return functools.partial(_call_on_copy, method, owner)
                return function if method is descriptor else functools.partial(method, owner)
    return functools.partial(opaque.call_compiled, function)


def _descriptor(method: Any) -> Function:
    owner, name = method.__objclass__, method.__name__
    if owner in _HARMLESS_OWNERS or issubclass(owner, BaseException):
        return method
    if name == "__get__" and owner in _BINDERS:
        return method
    if name == "__next__" and owner.__module__ in ("builtins", "itertools"):
        return resolve(next)
    if owner is str:
        return functools.partial(opaque.call_formatter, method) if "format" in name else method
    if issubclass(owner, np.generic | float | complex):
        of_arrays = getattr(np.ndarray, name, None)
        if handler := _handlers.get(id(of_arrays)):
            return handler[1]
        if rule := registry.lookup(of_arrays):
            return by_rule(rule, method)
    return functools.partial(opaque.call_compiled, method)


def _call_on_copy(method: Function, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = method(owner, *args, **kwargs)
    if getattr(method, "__name__", "") not in _QUERIES:
        update_copies(owner)
    return result


def copies_of(container: Any) -> list[Any]:
    """The stand-ins or the original of a container, which must see each change to it."""
    found = [container]
    for member in found:
        for tape in state.tapes:
            known = set(map(id, found))
            found += [copy for copy in tape.copies.get(id(member), ()) if id(copy) not in known]
    return found[1:]


def update_copies(container: Any) -> None:
    for copy in copies_of(container):
        if isinstance(copy, set):
            copy.clear()
            copy.update(container)
        else:
            fill(copy, members(container) or {})


def _call_mover(rule: registry.Moves, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    watch_members(*args)
    given = list(args)
    for position in range(len(args))[rule.iterables]:
        given[position] = (RUNTIME.pairs if rule.takes_pairs else RUNTIME.iterate)(args[position])
    for name in _ITERABLE_KEYWORDS:
        if name in kwargs and rule.iterables.stop and not rule.takes_pairs:
            kwargs[name] = RUNTIME.iterate(kwargs[name])
    for key in rule.callbacks:
        holder: Any = kwargs if isinstance(key, str) else given
        if (key in kwargs if isinstance(key, str) else key < len(args)) and holder[key]:
            holder[key] = functools.partial(call, holder[key])
    result = function(*given, **kwargs)
    if (function is max or function is min) and not kwargs and (sides := watched_sides()):
        sides.note_choice(args, result)
    return result


handles(np.ufunc.__call__)(call)
handles(lru_caches.CachedFunction.cache_clear)(lru_caches.clear)
direct(lru_caches.CachedFunction.cache_info)
direct(functools.partial.__setstate__)  # type: ignore[attr-defined]
