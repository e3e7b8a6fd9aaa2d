"""The source that goes with a function that is pickled by value, as a script's or a cell's is."""

import inspect
import linecache
from types import FunctionType
from typing import Any

from adcompiler._source.bytecode import nested_code
from adcompiler._source.texts import received_texts


def texts_behind(start: Any) -> list[str]:
    """The files of all such functions that `start` leads to by names, cells and classes."""
    texts: dict[str, None] = {}
    seen: dict[int, Any] = {}  # holds each, so that no id is used twice
    pending = [start]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if type(item) is FunctionType:
            if _goes_by_value(item):
                own = "".join(linecache.getlines(item.__code__.co_filename, item.__globals__))
                texts.update(dict.fromkeys([own] if own else received_texts))
                pending += _named_by(item)
        elif isinstance(item, type):
            if _goes_by_value(item):
                pending += (*vars(item).values(), *item.__bases__)
        elif callable(item) or isinstance(item, property | classmethod):
            pending.append(type(item))
            for link in ("__func__", "__self__", "__wrapped__", "func", "fget"):
                if inspect.getattr_static(item, link, None) is not None:
                    pending.append(getattr(item, link))
        else:
            pending.append(type(item))
    return list(texts)


def _goes_by_value(item: Any) -> bool:
    return item.__module__ in ("__main__", None) or "<" in item.__qualname__


def _named_by(function: FunctionType) -> list[Any]:
    codes = function.__code__, *nested_code(function.__code__)
    found = [function.__globals__.get(name) for code in codes for name in code.co_names]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            continue
    return [*found, *(function.__defaults__ or ())]


def receive(texts: list[str]) -> None:
    received_texts.update(dict.fromkeys(texts))
