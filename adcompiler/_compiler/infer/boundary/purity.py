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
    builtins abc _abc cmath _collections copy dataclasses enum fractions functools _functools
    inspect itertools json keyword math numbers operator _operator re _sre statistics string
    textwrap types typing unicodedata numpy scipy.constants scipy.linalg scipy.special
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
_MODULES_OF_VALUES = {"typing", "re", "fractions", "inspect", "dataclasses"}
_VALUES = types.UnionType, types.GenericAlias, np.finfo, np.iinfo, np.dtype, range, slice

_UNWATCHABLE = frozenset({"BaseException", "__delattr__", "__globals__", "__traceback__"})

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
    changes_containers: bool
    sets_own_attributes: bool  # those of its first argument
    has_other_effects: bool


def words_of(x: Any) -> list[str]:
    if type(x) in (tuple, frozenset):
        return [word for item in x for word in words_of(item)]
    return re.findall(r"\w+", x) if type(x) is str and len(x) < 200 else []


@functools.lru_cache(4096)
def names_of(code: types.CodeType) -> frozenset[str]:
    return frozenset((*code.co_names, *words_of(code.co_consts)))


@functools.lru_cache(1024)
def facts_of(code: types.CodeType) -> Facts:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    changes = not CHANGING_METHODS.isdisjoint(code.co_names)
    sets_own = "__setattr__" in code.co_names
    # A handler of all exceptions would catch the one that stops an impure evaluation.
    other = not _UNWATCHABLE.isdisjoint(code.co_names)
    for before, step in itertools.pairwise(steps):
        match step.opname:
            case "STORE_SUBSCR" | "DELETE_SUBSCR" | "STORE_SLICE":
                changes = True
            case "BINARY_OP":
                changes |= step.argrepr.endswith("=")
            case "STORE_ATTR" if before.opname.startswith("LOAD_FAST") and (
                before.argrepr.split(", ")[-1] == code.co_varnames[0]
            ):
                sets_own = True
            case "STORE_ATTR" | "DELETE_ATTR" | "STORE_GLOBAL" | "DELETE_GLOBAL" | "IMPORT_NAME":
                other = True
            case "STORE_DEREF" | "DELETE_DEREF":
                other |= step.argval in code.co_freevars
            case "POP_TOP":
                other |= before.opname == "PUSH_EXC_INFO"
    read = frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return Facts(names_of(code), read, changes, sets_own, other)
