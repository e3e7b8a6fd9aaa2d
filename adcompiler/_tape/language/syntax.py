"""Syntax for which Python would call a user's methods itself: `**`, `a < b < c`, `match`, ...."""

import operator
from collections.abc import Mapping, Sequence
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from adcompiler._source.origin import is_trusted
from adcompiler._tape.calls.dispatch import CONTAINERS, call, handles, python_method, resolve
from adcompiler._tape.calls.reach import ATOMS, SCALARS, reachable, reaches_active
from adcompiler._tape.calls.watching import watch_class
from adcompiler._tape.language.identity import searched
from adcompiler._tape.language.iteration import iterate, pairs
from adcompiler._tape.language.operators import OPERATORS
from adcompiler._tape.refusals import refuse
from adcompiler._tape.rewriting.transform import MAPPING_PATTERN, SEQUENCE_PATTERN


def mapping(source: Any) -> Any:
    """What follows `**`."""
    return source if type(source) is dict or not hasattr(source, "keys") else dict(pairs(source))


@handles(operator.contains)
def _contains(container: Any, value: Any) -> bool:
    kind = type(container)
    if kind in CONTAINERS or kind in ATOMS or kind is np.ndarray:
        return value in searched(container, value)
    if method := python_method(kind, "__contains__"):
        return bool(call(method, container, value))
    return value in (container if hasattr(kind, "__contains__") else iterate(container))


def is_in(value: Any, container: Any) -> bool:
    return _contains(container, value)


def not_in(value: Any, container: Any) -> bool:
    return not _contains(container, value)


class ChainOperand:
    """An operand of a chained comparison. Python still decides how far the chain is evaluated."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __contains__(self, other: "ChainOperand") -> bool:
        return _contains(self.value, other.value)


def _compare_operands(comparison: Any) -> Any:
    return lambda left, right: comparison(left.value, right.value)


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(ChainOperand, f"__{_name}__", _compare_operands(OPERATORS[_name]))


def _is_computed(value: Any, name: str) -> bool:
    kind = type(value)
    if name in (MAPPING_PATTERN, SEQUENCE_PATTERN):
        is_matched = isinstance(value, Mapping if name == MAPPING_PATTERN else Sequence)
        return is_matched and any(python_method(kind, n) for n in ("__getitem__", "__iter__"))
    if kind in SCALARS:
        return name in ("real", "imag")
    members = [vars(base)[name] for base in kind.__mro__ if name in vars(base)]
    if members and type(members[0]) not in (FunctionType, MemberDescriptorType):
        if isinstance(members[0], property) or python_method(type(members[0]), "__get__"):
            return True
    is_stored = bool(members) or name in getattr(value, "__dict__", ())
    return not is_stored and bool(python_method(kind, "__getattr__"))


def match_subject(subject: Any, names: tuple[str, ...]) -> Any:
    """Patterns read attributes and items unrecorded, which is right unless one is computed."""
    has_classes = "__match_args__" in names
    for value in reachable([subject]):
        for name in (*names, *(getattr(type(value), "__match_args__", ()) if has_classes else ())):
            if name != "__match_args__" and _is_computed(value, name) and reaches_active(value):
                raise refuse(
                    f"cannot differentiate a pattern for which a {type(value).__name__} "
                    f"computes its {name}",
                    "Read the value in the body of the case.",
                )
    return subject


def class_option(value: Any) -> Any:
    """A base or a keyword in a `class` statement. Python runs its hooks, and its metaclass's."""
    if isinstance(value, type):
        watch_class(value)
        watch_class(type(value))
    return value


def class_decorator(decorator: Any) -> Any:
    """A library's, such as `dataclass`, only rearranges the class."""
    is_users = type(decorator) is FunctionType and not is_trusted(decorator.__code__.co_filename)
    return resolve(decorator) if is_users else decorator
