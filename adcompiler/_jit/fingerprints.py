"""Names for the objects that guards compare, which mean the same in another process."""

import enum
import hashlib
import sys
import types
from typing import Any

from adcompiler._compiler.infer.boundary.runtime import library_name

_HEAP_TYPE = 1 << 9
_CODE_PARTS = (
    "co_code co_consts co_names co_varnames co_freevars co_cellvars co_argcount co_posonlyargcount "
    "co_kwonlyargcount co_flags co_filename co_qualname co_firstlineno co_linetable "
    "co_exceptiontable"
).split()
_LAZY_CLASS_MEMBERS = {"__slotnames__", "__annotations__"}


class Unportable(Exception):
    """An object has no name outside this process."""


def fingerprint(x: Any) -> str:
    if (
        x is None
        or x is Ellipsis
        or x is NotImplemented
        or type(x) in (bool, int, float, complex, str, bytes)
    ):
        return repr(x)
    if type(x) is tuple:
        return f"({','.join(map(fingerprint, x))})"
    if type(x) is frozenset:
        return f"{{{','.join(sorted(map(fingerprint, x)))}}}"
    if isinstance(x, types.CodeType):
        return digest(fingerprint(tuple(getattr(x, part) for part in _CODE_PARTS)))
    if isinstance(x, types.ModuleType):
        return f"module {x.__name__}"
    if isinstance(x, type):
        return _of_class(x)
    if isinstance(x, enum.Enum):
        return f"{_of_class(type(x))} {x.name} {x.value!r}"
    if isinstance(x, types.FunctionType):
        return f"{x.__module__} {x.__qualname__} {fingerprint(x.__code__)}"
    if isinstance(x, types.WrapperDescriptorType | types.MethodDescriptorType):
        return repr(x)
    if isinstance(x, types.BuiltinMethodType) and isinstance(x.__self__, type):
        return f"{_of_class(x.__self__)} {x.__name__}"
    if singleton := library_name(x):
        return f"{singleton} {_version(type(x).__module__)}"
    name = getattr(x, "__name__", "")
    for home in (getattr(x, "__module__", None), "numpy", "scipy.special"):
        if getattr(sys.modules.get(home or ""), name, None) is x:
            return f"{home} {name} {_version(home)}"
    raise Unportable


def _version(module: str | None) -> Any:
    return getattr(sys.modules.get((module or "").partition(".")[0]), "__version__", "")


def _of_class(cls: type) -> str:
    """All that typing reads from a class without a guard of its own."""
    parts: list[Any] = [type(cls).__name__]
    for base in cls.__mro__:
        parts += base.__module__, base.__qualname__
        if base.__flags__ & _HEAP_TYPE:
            parts += sorted(map(str, vars(base).keys() - _LAZY_CLASS_MEMBERS))
    for name in ("_fields", "__match_args__", "__dataclass_params__"):
        parts.append(repr(getattr(cls, name, None)))
    parts += sorted(getattr(cls, "__abstractmethods__", None) or ()) if cls is not type else ()
    for field in getattr(cls, "__dataclass_fields__", {}).values():
        parts += (
            field.name,
            field.init,
            type(field.default).__name__,
            callable(field.default_factory),
        )
    return digest(repr(parts))


def digest(text: str | bytes) -> str:
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    return hashlib.sha256(data).hexdigest()[:32]
