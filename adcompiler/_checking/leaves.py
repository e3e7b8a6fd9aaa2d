"""Finds, names and replaces the numbers inside nested containers."""

import copy
from typing import Any

import numpy as np

from adcompiler._containers import Attribute, is_inexact, leaves, map_leaves, member_at

Path = tuple[Any, ...]


def floats(container: Any) -> dict[Path, Any]:
    return {path: leaf for path, leaf in leaves(container) if is_inexact(leaf)}


def describe(container: Any, path: Path) -> str:
    """The path as Python spells it."""
    text = ""
    for key in path:
        if isinstance(key, Attribute):
            text += f".{key.name}"
        else:
            text += f".{container._fields[key]}" if hasattr(container, "_fields") else f"[{key!r}]"
        container = member_at(container, (key,))
    return text


def private_copy(container: Any) -> Any:
    """A copy that a function may write to, or draw from. No two of its arrays share memory."""

    def copied(_: Path, leaf: Any) -> Any:
        try:
            return copy.deepcopy(leaf)
        except (TypeError, copy.Error):  # such as a module, a file or a lock
            return leaf

    return map_leaves(copied, container)


def like(leaf: Any, numbers: np.ndarray) -> Any:
    """A leaf of the same kind and layout that holds these numbers."""
    if isinstance(leaf, np.ndarray):
        result = np.empty_like(leaf)
        result[...] = numbers
        return result
    return type(leaf)(numbers[()])
