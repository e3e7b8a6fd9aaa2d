"""Turns a refusal into an error at the user's line, and keeps the user's code from catching it."""

import inspect
import itertools
import sys
from typing import Any

from adcompiler._errors import ADError, UnsupportedError
from adcompiler._source.frames import RUNTIME_NAME, user_calls
from adcompiler._source.origin import is_library
from adcompiler._tape.recording import state


def refuse(reason: str, advice: str = "", kind: type[ADError] = UnsupportedError) -> ADError:
    """The error to raise. It is raised again if the user's code swallows it."""
    error = kind.at(user_calls(), reason, advice)
    for tape in state.tapes:
        tape.refusal = tape.refusal or error
    return error


def raise_if_refused() -> None:
    if state.tapes and (error := state.tapes[-1].refusal):
        raise error from None


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if not isinstance(name, str):
        return f"a {type(function).__qualname__} object"
    module = getattr(function, "__module__", None)
    if not isinstance(module, str) or module in ("builtins", "__main__"):
        return name
    public = ".".join(part for part in module.split(".") if not part.startswith("_"))
    return f"{public}.{name}"


def rule_target(function: Any) -> str | None:
    """The name to give a rule to, for a compiled function that is being called.

    Inside a library, that is the function by which the user's code entered it.
    """
    candidates, frame = [function], inspect.currentframe()
    while frame := frame and frame.f_back:
        if RUNTIME_NAME in (code := frame.f_code).co_freevars:
            if not is_library(code.co_filename):
                break
            candidates.append(_found(frame.f_globals.get("__name__"), code.co_qualname))
    return next(filter(None, map(_importable_name, reversed(candidates))), None)


def _found(module: Any, name: str) -> Any:
    owner = sys.modules.get(module)
    for part in name.split("."):
        owner = getattr(owner, part, None)
    return owner


def _importable_name(function: Any) -> str | None:
    """By way of the outermost package that offers it."""
    module, name = (getattr(function, key, None) for key in ("__module__", "__qualname__"))
    if not isinstance(module, str) or not isinstance(name, str) or module == "builtins":
        return None
    for package in itertools.accumulate(module.split("."), "{}.{}".format):
        if _found(package, name) is function:
            return name if package == "__main__" else f"{package}.{name}"
    return None
