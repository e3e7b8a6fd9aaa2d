"""Calls that the compiler does not follow: they run where that is safe, and are refused if not."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact, leaves, map_leaves
from adcompiler._errors import UnsupportedError
from adcompiler._library.registry import Function
from adcompiler._source.frames import user_calls
from adcompiler._tape import caches
from adcompiler._tape.calls.reach import ATOMS, reachable, reaches_active
from adcompiler._tape.calls.watching import watch_members
from adcompiler._tape.memory import root_of
from adcompiler._tape.recording import Ref, fresh, is_active, state
from adcompiler._tape.refusals import name_of, refuse, rule_target
from adcompiler._tape.steps import announce_write, note_external, protect, protect_external
from adcompiler._tape.sweep import Sweep

_NUMERICAL_PACKAGES = ("numpy", "scipy", "math", "cmath")


def run_unrecorded(
    function: Function, args: Sequence[Any], kwargs: dict[str, Any], exposed: Iterable[Any]
) -> Any:
    """Run a call that reaches nothing active, but may write to any array in `exposed`."""
    for value in exposed:
        if isinstance(value, np.ndarray):
            protect(value)
    if _is_numerical(function):
        return check_parsed(function(*args, **kwargs), args)
    protect_external()
    result = note_external(function(*args, **kwargs))
    caches.note_digest(args, result)
    return check_parsed(result, args)


def call_compiled(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(function, "__self__", function)
    exposed = list(reachable([owner, *args, *kwargs.values()]))
    if not any(map(is_active, exposed)):
        return run_unrecorded(function, args, kwargs, exposed)
    name = name_of(function)
    target = rule_target(function) or name
    reason = f"cannot differentiate {name}, whose argument depends on a differentiated one"
    advice = (
        f"It is compiled code. Give it a pullback with @ad.rule({target}), "
        "or pass its arguments through ad.stop_gradient."
    )
    if not _is_numerical(function) or any(map(callable, (*args, *kwargs.values()))):
        raise refuse(reason, advice)
    arrays = [value for value in exposed if isinstance(value, np.ndarray)]
    copies = [array.tobytes() for array in arrays]
    for array in arrays:
        protect(array)
    result = function(*args, **kwargs)
    written = [a for a, before in zip(arrays, copies, strict=True) if a.tobytes() != before]
    parts = result if isinstance(result, tuple | list) else [result]
    if not all(_is_number(part) for part in (*parts, *written) if part is not None):
        raise refuse(reason, advice)
    if result is None and not written:
        raise refuse(reason, advice)
    roots = {id(root_of(array)) for array in arrays}
    for part in parts:
        # It may have worked in place on what it returns, even if no value changed.
        if isinstance(part, np.ndarray) and id(root_of(part)) in roots:
            if not is_inexact(part) and is_inexact(root_of(part)):
                raise refuse(reason, advice)
            written.append(part)
    for array in written:
        announce_write(array)
    poison(written, reason, advice)
    return poisoned(result, reason, advice)


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fciub"
    return isinstance(value, float | complex | int)


def _is_numerical(function: Any) -> bool:
    """Whether a function can be trusted to keep no argument for later."""
    owner = getattr(function, "__self__", None)
    if any(isinstance(part, np.ufunc | np.ndarray | np.generic) for part in (function, owner)):
        return True
    module = getattr(function, "__module__", None) or type(owner).__module__
    is_fortran = type(function).__name__ == "fortran"
    return is_fortran or str(module).partition(".")[0] in _NUMERICAL_PACKAGES


def poisoned(result: Any, reason: str, advice: str) -> Any:
    """A result whose gradient is unknown, which is refused only if it is needed."""

    def own(_: Any, leaf: Any) -> Any:
        return fresh(leaf) if is_inexact(leaf) and not isinstance(leaf, np.ndarray) else leaf

    result = map_leaves(own, result)
    poison([leaf for _, leaf in leaves(result)], reason, advice)
    return result


def poison(values: Sequence[Any], reason: str, advice: str) -> None:
    values = [value for value in values if is_inexact(value) and np.size(value)]
    if not values:
        return
    calls = user_calls()
    for tape in state.tapes:

        def back(sweep: Sweep, refs: Sequence[Ref] = tuple(map(tape.activate, values))) -> None:
            for g in map(sweep.take, refs):
                if g is not None and (is_active(g) or np.any(g)):
                    raise UnsupportedError.at(calls, reason, advice)

        tape.steps.append(back)


def shown(value: Any) -> Any:
    """Is given each field of an f-string. `text` is then given the finished string."""
    watch_members(value)
    if reaches_active(value):
        state.formats_active = True
    return value


def text(formatted: Any) -> Any:
    if state.formats_active:
        state.formats_active = False
        for tape in state.tapes:
            tape.texts.append(formatted)
        caches.note_text(formatted)
    return formatted


def call_formatter(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    watch_members(*args)
    result = function(*args, **kwargs)
    if isinstance(result, str):
        shown([getattr(function, "__self__", None), args, kwargs])
        text(result)
    return result


def check_parsed(result: Any, args: Sequence[Any]) -> Any:
    """Poison the floats in a result if they were read from the text of an active value."""
    if not any(tape.texts for tape in state.tapes) or type(result) in ATOMS:
        return result
    given = [leaf for _, leaf in leaves(args) if isinstance(leaf, str)]
    numbers = {number for string in given for number in caches.NUMBER.findall(string)}
    if numbers and any(is_inexact(leaf) for _, leaf in leaves(result)):
        for tape in state.tapes:
            if any(not numbers.isdisjoint(caches.NUMBER.findall(string)) for string in tape.texts):
                return poisoned(
                    result,
                    "cannot differentiate through a number that was written as text and read back",
                    "Use the number itself.",
                )
    return result
