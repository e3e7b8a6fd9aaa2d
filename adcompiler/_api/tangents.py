"""Checks that a direction mirrors the argument that it moves."""

from typing import Any

import numpy as np

from adcompiler._containers import Attribute, is_inexact, is_integer, is_sparse, members


def check_tangent(primal: Any, tangent: Any, name: str, seen: tuple[int, ...] = ()) -> None:
    """None stands for zeros at any depth. What is given for a member with no floats is not read."""
    if tangent is None or id(primal) in seen or is_sparse(primal):
        return
    if is_inexact(primal) or (is_integer(primal) and not seen):
        return _check_numbers(primal, np.asarray(tangent), name)
    own, given = members(primal), members(tangent)
    if not own or given is None:
        return
    for key in given:
        if key not in own and type(key) is not Attribute:
            raise ValueError(f"{name} has a member [{key!r}], which the argument has not")
    for key in own.keys() & given.keys():
        label = f"{name}.{key.name}" if type(key) is Attribute else f"{name}[{key!r}]"
        check_tangent(own[key], given[key], label, (*seen, id(primal)))


def _check_numbers(primal: Any, tangent: np.ndarray, name: str) -> None:
    if tangent.dtype.kind not in "fciub":
        raise TypeError(f"{name} must be made of numbers, not of {tangent.dtype}")
    if tangent.shape != np.shape(primal):
        raise ValueError(f"{name} has shape {tangent.shape}, but the argument {np.shape(primal)}")
    if tangent.dtype.kind == "c" and not np.iscomplexobj(primal):
        raise TypeError(f"{name} is complex, but the argument is real")
