"""Loads the function that `FILE.py:FUNC` or `package.module:FUNC` names."""

import difflib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from adcompiler._cli.errors import UsageError, one_line
from adcompiler._jit.dump.references import remember

_SCRIPT_PACKAGE = "_script_folder"  # lets a file outside any package import `from . import x`


def load_target(target: str) -> tuple[ModuleType, str, str]:
    """The module, what the user has called it, and the text that names a function in it."""
    place, found, dotted = target.partition(".py:")
    place, _, dotted = (f"{place}.py", ":", dotted) if found else target.rpartition(":")
    if not place or not dotted:
        raise UsageError(f"expected FILE.py:FUNC or package.module:FUNC, not {target!r}")
    return _load_module(place), place, dotted


def find_function(
    module: ModuleType, place: str, dotted: str, first: Any = None
) -> Callable[..., Any]:
    """A class's method stays unbound if the `first` argument is an instance for it."""
    found: Any = module
    made, bracket, rest = dotted.rpartition(")")
    if bracket:
        try:
            found = eval(f"{made})", {"np": np, **vars(module)})
        except Exception as error:
            raise UsageError(f"cannot evaluate {made}): {one_line(error)}") from None
    owner, name = None, ""
    for name in filter(None, rest.split(".")):
        owner = found
        try:
            found = getattr(owner, name)
        except AttributeError:
            near = difflib.get_close_matches(name, dir(owner), n=1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise UsageError(f"{place} has no {dotted}{hint}") from None
    if isinstance(found, type):
        raise UsageError(f"{dotted} is a class: name one of its methods, as {dotted}.METHOD")
    if not callable(found):
        raise UsageError(f"{dotted} is of type {type(found).__name__}, which cannot be called")
    if isinstance(owner, type) and not isinstance(first, owner):
        if _needs_instance(inspect.getattr_static(owner, name)):
            found, dotted = (
                getattr(_instance(owner, name), name),
                f"{dotted.removesuffix(name)[:-1]}().{name}",
            )
    remember(f"{module.__name__}:{dotted}", found)
    return found


def _needs_instance(attribute: Any) -> bool:
    return hasattr(attribute, "__get__") and not isinstance(attribute, staticmethod | classmethod)


def _instance(cls: type, method: str) -> Any:
    try:
        inspect.signature(cls).bind()
    except TypeError:
        raise UsageError(
            f"{cls.__name__}() needs arguments: "
            f"make an instance, as in {cls.__name__}(...).{method}, or name one, as "
            f"INSTANCE.{method}, or give one first in --args"
        ) from None
    return cls()


def _load_module(place: str) -> ModuleType:
    is_file = place.endswith(".py") or os.sep in place
    if is_file and not os.path.isfile(place):
        raise UsageError(f"there is no file {place}")
    arguments, sys.argv = sys.argv, [place]  # a script may read its own options as it loads
    try:
        if is_file:
            return _load_file(Path(place).resolve())
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(place)
    except SystemExit:
        advice = 'put its script under `if __name__ == "__main__":`'
        raise UsageError(f"{place} exits as it is imported: {advice}") from None
    except Exception as error:
        raise UsageError(f"cannot import {place}: {one_line(error)}") from None
    finally:
        sys.argv = arguments


def _load_file(path: Path) -> ModuleType:
    root = path.parent
    while (root / "__init__.py").is_file() and "." not in root.name and root != root.parent:
        root = root.parent
    sys.path.insert(0, str(root))
    if root == path.parent and _can_load_by_name(path):
        return importlib.import_module(path.stem)
    if root == path.parent:
        package = _SCRIPT_PACKAGE
        folder = importlib.machinery.ModuleSpec(package, None, is_package=True)
        folder.submodule_search_locations = [str(root)]
        sys.modules[package] = importlib.util.module_from_spec(folder)
    else:
        # Last, so that a package's own `random.py` does not hide the library's.
        sys.path.append(str(path.parent))
        package = ".".join(path.parent.relative_to(root).parts)
        importlib.import_module(package)
    name = package if path.stem == "__init__" else f"{package}.{path.stem.replace('.', '_')}"
    if getattr(sys.modules.get(name), "__file__", None) != str(path):
        loader = importlib.machinery.SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _can_load_by_name(path: Path) -> bool:
    """Its own name is best, since a dump that reads its globals can then import it."""
    if not path.stem.isidentifier() or re.search(rb"from\s*\.", path.read_bytes()):
        return False
    if path.stem in sys.modules:
        return getattr(sys.modules[path.stem], "__file__", None) == str(path)
    importlib.invalidate_caches()
    return getattr(importlib.util.find_spec(path.stem), "origin", None) == str(path)
