"""Makes the methods and closures that an object holds of itself refer to its stand-in."""

import functools
from types import CellType, FunctionType, MethodType
from typing import Any


def can_refer_back(value: Any) -> bool:
    if type(value) is tuple:
        return any(map(can_refer_back, value))
    if type(value) is FunctionType:
        return bool(value.__closure__ or value.__defaults__)
    return type(value) in (MethodType, functools.partial)


def with_copies(function: Any, copies: dict[int, Any], depth: int = 4) -> Any:
    def swap(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        is_callable = callable(value) and can_refer_back(value)
        return with_copies(value, copies, depth - 1) if is_callable and depth else value

    def swap_cell(cell: CellType) -> CellType:
        try:
            contents = cell.cell_contents
        except ValueError:  # not assigned yet
            return cell
        return cell if (swapped := swap(contents)) is contents else CellType(swapped)

    if type(function) is MethodType:
        owner = swap(function.__self__)
        return function if owner is function.__self__ else MethodType(function.__func__, owner)
    if type(function) is functools.partial:
        keywords = {name: swap(value) for name, value in function.keywords.items()}
        return functools.partial(swap(function.func), *map(swap, function.args), **keywords)
    before = (*(function.__closure__ or ()), *(function.__defaults__ or ()))
    cells = tuple(map(swap_cell, function.__closure__ or ()))
    defaults = tuple(map(swap, function.__defaults__ or ()))
    if all(new is old for new, old in zip((*cells, *defaults), before, strict=True)):
        return function
    copy = FunctionType(function.__code__, function.__globals__, None, defaults, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
