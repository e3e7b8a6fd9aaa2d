"""Finds the C functions inside NumPy and SciPy that compiled code calls.

Code holds only a symbol for each, so it can be cached. When it is loaded the symbol is bound to
two words: the function's address, and the data that a ufunc's loop takes as its last argument.
"""

import ctypes
import importlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from adcompiler._compiler.ir.nodes import SORTS

_PREFIX = "ad_foreign$"
_GET_FUNCTIONS = 365  # the place of `_PyDataType_GetArrFuncs` in NumPy's table
_Words = ctypes.c_void_p * 2


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, which is part of NumPy's C API."""

    _fields_ = [
        ("header", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    ]


class _DtypeFunctions(ctypes.Structure):
    """The start of `PyArray_ArrFuncs`, which is part of that API too."""

    _fields_ = [
        ("others", ctypes.c_void_p * 33),
        ("sort", ctypes.c_void_p * 3),
        ("argsort", ctypes.c_void_p * 3),
    ]


def symbol(module: str, name: str, loop: str = "") -> str:
    """For a ufunc's loop, such as "dd->d", or else for a function that Cython exports."""
    return _PREFIX + "$".join([module, name, loop.replace("->", "_")])


def among(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name.startswith(_PREFIX))


def address(name: str) -> int:
    """Of the two words, which last as long as the process."""
    return ctypes.addressof(_found.get(name) or _found.setdefault(name, _find(name)))


_found: dict[str, ctypes.Array[ctypes.c_void_p]] = {}


def _find(name: str) -> ctypes.Array[ctypes.c_void_p]:
    module, function, loop = name.removeprefix(_PREFIX).split("$")
    if module == SORTS:
        return _sort(*function.split("_"))
    home = importlib.import_module(module)
    if loop:
        return _loop(getattr(home, function), loop.replace("_", "->"))
    capsule = home.__pyx_capi__[function]
    return _Words(_from_capsule("GetPointer", capsule, _from_capsule("GetName", capsule)), None)


def _loop(ufunc: np.ufunc, types: str) -> ctypes.Array[ctypes.c_void_p]:
    fields, position = _Ufunc.from_address(id(ufunc)), ufunc.types.index(types)
    return _Words(fields.functions[position], fields.data[position] if fields.data else None)


def _sort(kind: str, dtype: str) -> ctypes.Array[ctypes.c_void_p]:
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.cast(_from_capsule("GetPointer", capsule, 0), ctypes.POINTER(ctypes.c_void_p))
    functions_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(table[_GET_FUNCTIONS])
    functions = _DtypeFunctions.from_address(functions_of(np.dtype(dtype)))
    if (found := functions.argsort[{"quick": 0, "stable": 2}[kind]]) is None:
        raise LookupError(f"NumPy offers no {kind} sort of {dtype}")
    return _Words(found, None)


def _from_capsule(getter: str, capsule: object, *pointers: int) -> int:
    kinds: Any = ctypes.c_void_p, ctypes.py_object, *[ctypes.c_void_p] * len(pointers)
    function = ctypes.PYFUNCTYPE(*kinds)((f"PyCapsule_{getter}", ctypes.pythonapi))
    return int(function(capsule, *pointers))
