"""Checks that a direction mirrors the argument that it moves."""

from typing import Any

import numpy as np

from adcompiler._containers import Attribute, is_inexact, is_integer, is_sparse, members

_LONGEST_NAME = 200  # of a member in a message


def check_tangent(primal: Any, tangent: Any, name: str) -> None:
    """None stands for zeros at any depth. What is given for a member with no floats is not read."""
    if is_integer(primal) and tangent is not None:
        return _check_numbers(primal, np.asarray(tangent), name)
    pending, seen = [(primal, tangent, name)], set()
    while pending:
        primal, tangent, name = pending.pop()
        if tangent is None or is_sparse(primal) or (id(primal), id(tangent)) in seen:
            continue
        seen.add((id(primal), id(tangent)))
        if is_inexact(primal):
            _check_numbers(primal, np.asarray(tangent), name)
        elif (own := members(primal)) and (given := members(tangent)):
            for key in given:
                if key in own:
                    step = f".{key.name}" if type(key) is Attribute else f"[{key!r}]"
                    pending.append((own[key], given[key], name[-_LONGEST_NAME:] + step))
                elif type(key) is not Attribute:
                    raise ValueError(f"{name} has a member [{key!r}], which the argument has not")


def _check_numbers(primal: Any, tangent: np.ndarray, name: str) -> None:
    if tangent.dtype.kind not in "fciub":
        raise TypeError(f"{name} must be made of numbers, not of {tangent.dtype}")
    if tangent.shape != np.shape(primal):
        raise ValueError(f"{name} has shape {tangent.shape}, but the argument {np.shape(primal)}")
    if tangent.dtype.kind == "c" and not np.iscomplexobj(primal):
        raise TypeError(f"{name} is complex, but the argument is real")
