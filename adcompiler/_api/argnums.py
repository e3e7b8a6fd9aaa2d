"""Finds the arguments that `argnums` names in one call."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler import _containers as containers

Argnums = int | str | tuple[int | str, ...] | list[int | str]
BACKENDS = ("auto", "numpy", "native")


def check_options(f: Any, backend: str) -> None:
    if not callable(f):
        raise TypeError(f"expected a function to differentiate, not {type(f).__name__}")
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {BACKENDS}, not {backend!r}")


def check_pair(name: str, result: Any) -> None:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"with has_aux, {name} must return (value, aux)")


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of dtype {value.dtype}"
    return "None" if value is None else f"a {type(value).__name__}"


def signature_of(f: Callable[..., Any]) -> inspect.Signature | None:
    try:
        signature = inspect.signature(f, follow_wrapped=False)
        is_wrapper = all(_is_variadic(p) for p in signature.parameters.values())
        return inspect.signature(f) if is_wrapper else signature
    except (TypeError, ValueError):
        return None


class Selection:
    def __init__(self, f: Callable[..., Any], argnums: Argnums) -> None:
        self.name = getattr(f, "__name__", type(f).__name__)
        self.given = argnums
        self.is_many = isinstance(argnums, tuple | list)
        self.argnums = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
        self.signature = signature_of(f)
        self.parameters = dict(self.signature.parameters) if self.signature else {}
        self.positional = [
            name for name, p in self.parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        if not self.argnums:
            raise ValueError("argnums is empty")
        for argnum in self.argnums:
            self._check(argnum)

    def _check(self, argnum: Any) -> None:
        if isinstance(argnum, bool) or not isinstance(argnum, int | np.integer | str):
            raise TypeError(f"argnums must hold positions or names, not {argnum!r}")
        kinds = {parameter.kind for parameter in self.parameters.values()}
        if self.signature is None:
            return
        if isinstance(argnum, str):
            is_known = argnum in self.parameters and not _is_variadic(self.parameters[argnum])
            is_known = is_known or inspect.Parameter.VAR_KEYWORD in kinds
        else:
            is_known = -len(self.positional) <= int(argnum) < len(self.positional)
            is_known = is_known or inspect.Parameter.VAR_POSITIONAL in kinds
        if not is_known:
            raise ValueError(f"argnums has {argnum!r}, but {self.name} takes {self.signature}")

    def locate(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any], list[int | str]]:
        """The call with any selected default written out, and each argnum's position or keyword."""
        keys: list[int | str] = []
        for argnum in self.argnums:
            key = self._key(argnum, len(args))
            if isinstance(key, str) and key not in kwargs:
                parameter = self.parameters.get(key)
                if parameter is None or parameter.default is parameter.empty:
                    raise TypeError(f"{self.name}() is missing the argument {key!r}")
                if parameter.kind is parameter.POSITIONAL_ONLY:
                    position = self.positional.index(key)
                    skipped = self.positional[len(args) : position + 1]
                    args, key = (*args, *(self.parameters[n].default for n in skipped)), position
                else:
                    kwargs = {**kwargs, key: parameter.default}
            value = kwargs[key] if isinstance(key, str) else args[key]
            if not _is_differentiable(value):
                raise TypeError(
                    f"cannot differentiate {self.name} with respect to argument {argnum!r}, "
                    f"which is {describe(value)}"
                )
            keys.append(key)
        return args, kwargs, keys

    def _key(self, argnum: int | str, count: int) -> int | str:
        if isinstance(argnum, str):
            is_given = argnum in self.positional[:count]
            return self.positional.index(argnum) if is_given else argnum
        position = int(argnum) if argnum >= 0 else int(argnum) + max(count, len(self.positional))
        if 0 <= position < count:
            return position
        if 0 <= position < len(self.positional):
            return self.positional[position]
        raise TypeError(f"argnums has {argnum}, but {self.name} was given {count} arguments")

    def positions(self) -> list[int]:
        """For a call that passes all the chosen arguments by position."""
        found = []
        for argnum in self.argnums:
            if isinstance(argnum, str) and argnum not in self.positional:
                raise ValueError(f"argnums has {argnum!r}, which cannot be passed by position")
            position = self.positional.index(argnum) if isinstance(argnum, str) else int(argnum)
            found.append(position + len(self.positional) * (position < 0))
        if min(found) < 0 or len(set(found)) < len(found):
            raise ValueError(f"argnums must name distinct positions, not {self.given!r}")
        return found

    def answer(self, parts: list[Any]) -> Any:
        return tuple(parts) if self.is_many else parts[0]


def _is_variadic(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _is_differentiable(value: Any) -> bool:
    is_number = containers.is_inexact(value) or containers.is_integer(value)
    return is_number or containers.members(value) is not None
