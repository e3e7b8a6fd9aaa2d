"""Names by which a dumped module finds the user's function again, such as `model:loss`."""

import functools
import importlib
import itertools
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler._errors import ADError
from adcompiler._jit.catalog import underlying

_known: dict[str, Any] = {}  # those that an import would not find, or would make anew


def remember(reference: str, function: Any) -> None:
    _known[reference] = function


def reference_to(function: Any) -> str:
    """`module:expression`. One in angle brackets means something only in this process.

    A global may be assigned again, so this process goes by what it held. Other functions that it
    has held get a number after the name.
    """
    inner, own = underlying(function), getattr(function, "__qualname__", "")
    home = getattr(inner, "__module__", None) or type(inner).__module__
    homes = home, type(getattr(function, "__self__", None)).__module__, "__main__"
    ways = (f"{name}:{way}" for name in homes for way in _ways(name, function))
    stem = getattr(inner, "__qualname__", type(inner).__qualname__).replace("<locals>.", "")
    found = next(ways, f"<{stem.strip('<>')}>")
    if found == f"{home}:{own}" and home != "__main__":
        _known.pop(found, None)
        return found
    for reference, known in _known.items():
        if _is_same(known, function):
            return reference
    forms = (f"{found} #{k}" if k > 1 else found for k in itertools.count(1))
    remember(reference := next(form for form in forms if form not in _known), function)
    return reference


def _is_same(first: Any, second: Any) -> bool:
    """Each look-up of a method makes a new object."""
    if type(first) is type(second) is types.MethodType:
        return first.__self__ is second.__self__ and first.__func__ is second.__func__
    return first is second


def _ways(module: str, function: Any) -> Iterator[str]:
    own, is_method = getattr(function, "__name__", ""), type(function) is types.MethodType
    members = getattr(sys.modules.get(module), "__dict__", {})
    for name in [*[own] * (own in members), *members]:
        x = members[name]
        if not name.isidentifier() or name in ("_", "__", "___"):  # a prompt's last results
            continue
        if _is_same(x, function):
            yield name
        elif isinstance(x, type) or (is_method and x is function.__self__):
            if own.isidentifier() and _is_same(getattr(x, own, None), function):
                yield f"{name}.{own}"
        elif name == own and getattr(x, "__wrapped__", None) is function:
            yield f"{name}.__wrapped__"


def named(reference: str) -> Any:
    """The function that a dumped module was made from.

    Examples:
        >>> from adcompiler.runtime import named
        >>> named("math:sqrt")(4.0)
        2.0
    """
    if reference in _known:
        return _known[reference]
    if reference.startswith("<"):
        raise ADError(
            f"this module needs the function {reference}, which only the process that dumped it "
            "had. Assign the function to a global of its module, and dump it again."
        )
    home, _, expression = re.sub(r" #\d+$", "", reference).partition(":")
    module = importlib.import_module(home)
    if "(" not in expression:
        return functools.reduce(getattr, expression.split("."), module)
    remember(reference, eval(expression, {"np": np, **vars(module)}))
    return _known[reference]
