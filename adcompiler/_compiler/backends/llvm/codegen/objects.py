"""Conversions between Python objects and native values. The GIL is held."""

import sys
from collections.abc import Sequence

import numpy as np

from adcompiler import _platform
from adcompiler._compiler.backends.llvm.builder import (
    NULL,
    Function,
    Int,
    Module,
    Reg,
    literal,
)
from adcompiler._compiler.backends.llvm.codegen import elements
from adcompiler._compiler.ir.nodes import F64, I64

_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_LAST_NUMBER_TYPE = np.dtype(np.complex128).num


def field(f: Function, element: str, base: Reg, offset: int) -> Reg:
    return f.load(element, f.offset(base, offset))


def data_of(f: Function, array: Reg) -> Reg:
    return field(f, "ptr", array, _platform.ARRAY_DATA)


def dims_of(f: Function, array: Reg, rank: int) -> list[Reg]:
    dims = field(f, "ptr", array, _platform.ARRAY_DIMS)
    return [field(f, "i64", dims, 8 * axis) for axis in range(rank)]


def strides_of(f: Function, array: Reg, rank: int, itemsize: int) -> tuple[Reg, ...]:
    strides, shift = field(f, "ptr", array, _platform.ARRAY_STRIDES), itemsize.bit_length() - 1
    return tuple(f.binary("ashr", field(f, "i64", strides, 8 * k), shift) for k in range(rank))


def rank_of(f: Function, array: Reg) -> Reg:
    return field(f, "i32", array, _platform.ARRAY_RANK)


def kind_of(f: Function, array: Reg) -> Reg:
    return field(f, "i8", field(f, "ptr", array, _platform.ARRAY_DTYPE), _platform.DTYPE_KIND)


def is_array(f: Function, candidate: Reg, dtype: np.dtype, rank: int, dense: bool) -> Reg:
    flags = _ALIGNED | (_C_CONTIGUOUS if dense else 0)
    wanted = literal("i8", ord(dtype.kind)), dtype.itemsize, literal("i32", rank)
    return f.call("i1", _array_test(f.module), candidate, *wanted, literal("i32", flags))


def _array_test(module: Module) -> str:
    f = Function(module, ["ptr", "i8", "i64", "i32", "i32"])
    array, kind, itemsize, rank, flags = f.arguments
    array_type = f.load("ptr", f.module.external("ad_array_type"))
    f.require(f.binary("icmp eq", field(f, "ptr", array, _platform.OBJECT_TYPE), array_type), "no")
    descr = field(f, "ptr", array, _platform.ARRAY_DTYPE)
    tests = [
        f.binary("icmp ule", field(f, "i32", descr, _platform.DTYPE_NUMBER), _LAST_NUMBER_TYPE),
        f.binary("icmp eq", field(f, "i8", descr, _platform.DTYPE_KIND), kind),
        f.binary("icmp eq", field(f, "i64", descr, _platform.DTYPE_SIZE), itemsize),
        f.binary(
            "icmp ne",
            field(f, "i8", descr, _platform.DTYPE_BYTE_ORDER),
            ord(np.dtype("f8").newbyteorder().byteorder),
        ),
        f.binary("icmp eq", rank_of(f, array), rank),
        f.binary(
            "icmp eq", f.binary("and", field(f, "i32", array, _platform.ARRAY_FLAGS), flags), flags
        ),
    ]
    f.ret(elements.fold(f, "bitwise_and", np.dtype(bool), tests))
    f.start("no")
    f.ret(literal("i1", False))
    return module.share(f, "i1")


def call_numpy(f: Function, element: str, name: str, *args: Reg) -> Reg:
    """NumPy's functions are reached through its table, as they may be out of a jump's range."""
    return f.call_address(element, f.load("ptr", f.module.external(name)), *args)


def new_array(f: Function, dtype: np.dtype, dims: Sequence[Int], data: Reg = NULL) -> Reg:
    """In C order. With `data`, it is a writable view of that memory."""
    array_type = f.load("ptr", f.module.external("ad_array_type"))
    rank, number = literal("i32", len(dims)), literal("i32", dtype.num)
    flags = literal("i32", 0 if data is NULL else _C_CONTIGUOUS | _ALIGNED | _WRITEABLE)
    layout = rank, f.words(dims), number, NULL, data, literal("i32", 0), flags
    return call_numpy(f, "ptr", "ad_array_new", array_type, *layout, NULL)


def box(f: Function, value: Reg, dtype: np.dtype) -> Reg:
    if dtype.kind == "f":
        return f.call("ptr", "PyFloat_FromDouble", elements.cast(f, value, dtype, F64))
    maker = {"b": "PyBool_FromLong", "i": "PyLong_FromLongLong", "u": "PyLong_FromUnsignedLongLong"}
    return f.call("ptr", maker[dtype.kind], elements.cast(f, value, dtype, I64))


def unbox(f: Function, source: Reg, dtype: np.dtype, otherwise: str) -> Reg:
    """Jumps to `otherwise`, perhaps with an exception set, if the object is no such number."""
    wide = np.dtype("i4" if dtype.kind == "b" else f"{dtype.kind}8")
    if dtype.kind == "f":
        number = f.call("double", "PyFloat_AsDouble", source)
    elif dtype.kind == "b":
        number = f.call("i32", "PyObject_IsTrue", source)
    elif dtype.kind == "i":
        number = f.call("i64", "PyLong_AsLongLong", source)
    else:
        integer = f.call("ptr", "PyNumber_Index", source)
        f.require(f.binary("icmp ne", integer, NULL), otherwise)
        number = f.call("i64", "PyLong_AsUnsignedLongLong", integer)
        f.call("void", "Py_DecRef", integer)
    with f.unless(elements.apply(f, "not_equal", wide, number, number.constant(-1))):
        f.require(f.binary("icmp eq", f.call("ptr", "PyErr_Occurred"), NULL), otherwise)
    value = elements.cast(f, number, wide, dtype)
    if dtype.kind in "iu" and dtype.itemsize < 8:
        f.require(f.binary("icmp eq", elements.cast(f, value, dtype, wide), number), otherwise)
    return value


def box_complex(f: Function, pair: Reg, dtype: np.dtype) -> Reg:
    """`pair` is a vector of the two parts, which have this dtype."""
    parts = [elements.cast(f, f.pick(pair, [side]), dtype, F64) for side in (0, 1)]
    return f.call("ptr", "PyComplex_FromDoubles", *parts)


def unbox_complex(f: Function, source: Reg, dtype: np.dtype, otherwise: str) -> Reg:
    parts = []
    for name in (b"real", b"imag"):
        text = f.words([int.from_bytes(name.ljust(8, b"\0"), sys.byteorder)])
        part = f.call("ptr", "PyObject_GetAttrString", source, text)
        f.require(f.binary("icmp ne", part, NULL), otherwise)
        parts.append(elements.cast(f, f.call("double", "PyFloat_AsDouble", part), F64, dtype))
        f.call("void", "Py_DecRef", part)
        f.require(f.binary("icmp eq", f.call("ptr", "PyErr_Occurred"), NULL), otherwise)
    return f.join(parts)


def set_item(f: Function, container: Reg, position: int, item: Reg) -> None:
    f.call("i32", "PyTuple_SetItem", container, position, item)
