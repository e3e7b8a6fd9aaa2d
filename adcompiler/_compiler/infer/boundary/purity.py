"""Which code may be run while typing: the pure libraries, and facts about bytecode.

A library function is pure if its result follows from its arguments and it changes nothing that
can be seen. Its private caches, such as that of `re`, cannot be seen.
"""

import collections
import dis
import functools
import inspect
import itertools
import re
import sys
import types
from typing import Any, NamedTuple

import numpy as np

from adcompiler._compiler.infer.boundary.links import can_change

_PURE_MODULES = """
    builtins abc _abc cmath _collections copy dataclasses datetime enum fractions functools
    _functools inspect itertools json keyword math numbers operator _operator re _sre statistics
    string textwrap types typing unicodedata numpy scipy.constants scipy.linalg scipy.special
""".split()
_IMPURE_MODULES = """
    numpy.random numpy.testing numpy.ctypeslib numpy.lib._npyio_impl numpy.lib._utils_impl
    numpy.lib.format numpy._core._ufunc_config numpy._core.arrayprint numpy._core.memmap
""".split()
# Those of the pure modules' functions that look at the process, or change an argument.
_IMPURE_NAMES = frozenset(
    """
    print input open exec eval compile id hash globals locals breakpoint setattr delattr __import__
    setitem delitem iadd iconcat ior iand isub ixor imul __setitem__ __delitem__ __iadd__ __ior__
    register update_wrapper wraps total_ordering dataclass final overload runtime_checkable
    stack trace currentframe getsource getsourcelines dump load fromfile memmap seterr
    """.split()
)
_SOURCES_OF_IMPURE_NAMES = {"builtins", "_operator", "abc", "functools", "dataclasses", "typing"}
_SOURCES_OF_IMPURE_NAMES |= {"inspect", "json", "numpy", "scipy.special"}
# What the pure modules use inside.
_HELPERS = "contextlib copyreg weakref _weakrefset ast tokenize numpy scipy._lib".split()
# Their instances never change, though they may hold objects that do.
_MODULES_OF_VALUES = {"typing", "re", "fractions", "inspect", "dataclasses", "datetime"}
_VALUES = types.UnionType, types.GenericAlias, np.finfo, np.iinfo, np.dtype, range, slice

_UNWATCHABLE = frozenset({"__delattr__", "__globals__", "__traceback__"})
# The methods of dates that read the clock or the time zone.
CLOCKS = frozenset("now today utcnow timestamp fromtimestamp astimezone strptime strftime".split())

MEMOISED = type(functools.cache(len))
VIEWS = (
    types.MappingProxyType,
    *(
        type(view())
        for x in (dict[str, str](), collections.OrderedDict())
        for view in (x.keys, x.values, x.items)
    ),
)
CHANGING_METHODS = frozenset(
    {
        name
        for cls in (list, dict, set, collections.deque, collections.OrderedDict)
        for name in dir(cls)
    }
    - {name for cls in (tuple, frozenset, types.MappingProxyType) for name in dir(cls)}
    - {"__dict__", "fromkeys", "maxlen"}
    | {"_count_elements"}
)


def _is_within(module: str, packages: list[str]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


@functools.cache
def is_pure_module(name: str) -> bool:
    return _is_within(name, _PURE_MODULES) and not _is_within(name, _IMPURE_MODULES)


@functools.cache
def is_helper_module(name: str) -> bool:
    return _is_within(name, _HELPERS) and not name.startswith("numpy.random")


def home_of(x: Any) -> str:
    """The module that defines a function or a class, whatever a decorator has made it claim."""
    if type(x) is types.FunctionType:
        return str(x.__globals__.get("__name__"))
    if type(x) in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return home_of(x.__objclass__)
    if type(x) is types.BuiltinFunctionType and isinstance(x.__self__, type):
        return home_of(x.__self__)
    if type(x) is type(np.sum):
        return home_of(inspect.unwrap(x))
    return "numpy" if type(x) is np.ufunc else str(getattr(x, "__module__", None))


def is_pure(function: Any) -> bool:
    """Of a library's function or class."""
    home = home_of(function)
    if isinstance(function, type) and can_change(
        function
    ):  # `type(...)` claims its caller's module
        if getattr(sys.modules.get(home), function.__name__, None) is not function:
            return False
    is_suspect = home in _SOURCES_OF_IMPURE_NAMES or type(function) is types.BuiltinFunctionType
    return is_pure_module(home) and not (
        is_suspect and getattr(function, "__name__", "") in _IMPURE_NAMES
    )


def is_standard(x: Any) -> bool:
    """Whether it is a function or a class of the standard library, which nobody redefines."""
    home = home_of(x)
    is_there = not isinstance(x, type) or getattr(sys.modules.get(home), x.__name__, None) is x
    return home.partition(".")[0] in sys.stdlib_module_names and is_there


def is_value(x: Any) -> bool:
    """Whether it is a library's immutable object, such as a pattern, a signature or a union."""
    return isinstance(x, _VALUES) or (type(x).__module__ in _MODULES_OF_VALUES and is_pure(type(x)))


class Facts(NamedTuple):
    """What a piece of code might do, whichever way its branches go."""

    names: frozenset[str]  # of attributes, including any word in its strings
    globals: frozenset[str]
    imports: tuple[tuple[str, int], ...]  # each module's name, and the dots before it
    changes_containers: bool
    sets_attributes: bool
    has_other_effects: bool


def words_of(x: Any) -> list[str]:
    if type(x) in (tuple, frozenset):
        return [word for item in x for word in words_of(item)]
    return re.findall(r"\w+", x) if type(x) is str and len(x) < 200 else []


@functools.lru_cache(4096)
def names_of(code: types.CodeType) -> frozenset[str]:
    return frozenset((*code.co_names, *words_of(code.co_consts)))


@functools.lru_cache(1024)
def _steps(code: types.CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


@functools.lru_cache(1024)
def catches_everything(code: types.CodeType) -> bool:
    """Such a handler would catch the exception that stops an impure evaluation."""
    pairs = itertools.pairwise(step.opname for step in _steps(code))
    return "BaseException" in code.co_names or ("PUSH_EXC_INFO", "POP_TOP") in pairs


@functools.lru_cache(8192)
def facts_of(code: types.CodeType, line: int | None = None) -> Facts:
    """Of one line, or else of all."""
    steps, names, read, imports = _steps(code), set(), set(), []
    changes = sets = other = False
    for position, step in enumerate(steps):
        if line is not None and step.positions and step.positions.lineno not in (line, None):
            continue
        if step.opcode in dis.hasname:
            names.add(step.argval)
            changes |= step.argval in CHANGING_METHODS
            other |= step.argval in _UNWATCHABLE
        elif step.opcode in dis.hasconst:
            names.update(words_of(code.co_consts[step.arg or 0]))
        match step.opname:
            case "LOAD_GLOBAL" | "LOAD_NAME":
                read.add(step.argval)
            case "IMPORT_NAME":
                imports.append((step.argval, steps[position - 2].argval))
            case "STORE_SUBSCR" | "DELETE_SUBSCR" | "STORE_SLICE":
                changes = True
            case "BINARY_OP":
                changes |= step.argrepr.endswith("=")
            case "STORE_ATTR" | "DELETE_ATTR":
                sets = True
            case "STORE_GLOBAL" | "DELETE_GLOBAL":
                other = True
            case "STORE_DEREF" | "DELETE_DEREF":
                other |= step.argval in code.co_freevars
    return Facts(frozenset(names), frozenset(read), tuple(imports), changes, sets, other)
