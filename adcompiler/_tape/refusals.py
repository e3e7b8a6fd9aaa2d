"""Turns a refusal into an error at the user's line, and keeps the user's code from catching it."""

from typing import Any

from adcompiler._errors import ADError, UnsupportedError
from adcompiler._source.frames import user_calls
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
    return ".".join([part for part in module.split(".") if not part.startswith("_")] + [name])
