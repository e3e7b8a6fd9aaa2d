"""Expressions that find a library's function or class by its name."""

import sys
from typing import Any

from adcompiler._compiler.infer.boundary.runtime import library_name
from adcompiler._compiler.ir.templates import NP, Name, Template, call


def name_of(obj: Any) -> Template | None:
    """An expression for a library's function or class."""
    name, owner = getattr(obj, "__name__", ""), getattr(obj, "__self__", None)
    if library_name(owner) and type(owner).__module__.startswith("scipy.stats"):
        return call("module", "scipy").attribute("stats").attribute(owner.name).attribute(name)  # type: ignore[union-attr]
    for home in ("builtins", "numpy", getattr(obj, "__module__", None), "scipy.special"):
        if getattr(sys.modules.get(home or ""), name, None) is obj:
            if home == "builtins":
                return Name(name)
            return (NP if home == "numpy" else call("module", home)).attribute(name)
    return None
