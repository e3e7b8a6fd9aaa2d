"""A routine that guards a call, enters compiled code and shapes its results, all without Python.

It is the same for every function, and interprets a `Plan`, which is laid out as an array of words.
A call that fails a guard goes to the general entry, in Python.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import loading, machine
from adcompiler._compiler.backends.llvm.builder import NULL, Function, Module, Reg, literal
from adcompiler._dataclasses import dataclass

_FASTCALL_WITH_KEYWORDS = 0x82
_EQUAL = 2  # Py_EQ
MOST_INPUTS = 32
Leaf = tuple[int, Any]  # a result's position, and None or the type that it is given


@dataclass
class Plan:
    fallback: Callable[..., Any]  # takes any call that is not the usual one
    entry: Callable[..., Any]
    context: tuple[Any, Any]  # a context variable, and the value that it must have
    empty: list[Any]  # a list that must be empty
    types: Sequence[type]  # of the arguments
    pinned: Sequence[tuple[int, Any]]  # an argument's position, and the object that it must be
    probes: Sequence[tuple[Callable[[], Any], Any]]  # a call, and what its result must equal
    items: Sequence[tuple[Any, ...]]  # a dictionary, a key, and its item unless it must have none
    elements: Sequence[tuple[Any, Any, Any]]
    attributes: Sequence[tuple[Any, str, Any]]
    inputs: Sequence[int | tuple[Any]]  # an argument's position, or a constant in a tuple
    value: Leaf | None
    gradients: Sequence[Leaf]
    is_many: bool  # the gradients go in a tuple, even if there is one
    finish: Callable[..., Any] | None = None  # takes the results, and makes the writes

    def words(self) -> list[int]:
        def table(rows: Sequence[Sequence[int]]) -> list[int]:
            return [len(rows), *(word for row in rows for word in row)]

        def leaf(position: int, convert: Any) -> tuple[int, int]:
            return position, 0 if convert is None else id(convert)

        code = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
        function = code(("PyCFunction_GetFunction", ctypes.pythonapi))(self.entry)
        head = [id(self.fallback), function, *map(id, self.context), id(self.empty), self.is_many]
        return [
            *head,
            id(self.finish) if self.finish else 0,
            *table([[id(cls)] for cls in self.types]),
            *table([[position, id(x)] for position, x in self.pinned]),
            *table([list(map(id, row)) for row in self.probes]),
            *table([[*map(id, row), 0][:3] for row in self.items]),
            *table([list(map(id, row)) for row in self.elements]),
            *table([list(map(id, row)) for row in self.attributes]),
            *table([[x, 0] if isinstance(x, int) else [0, id(x[0])] for x in self.inputs]),
            *table([leaf(*self.value)] if self.value else []),
            *table([leaf(*gradient) for gradient in self.gradients]),
        ]


def routine_for(plan: Plan) -> Callable[..., Any]:
    words = np.array(plan.words(), np.int64).tobytes()
    library = machine.permanent_library(
        "entry point", lambda: machine.job_for(_module_text()), ["ad_entry_point"]
    )
    return loading.builtin(library["ad_entry_point"], _FASTCALL_WITH_KEYWORDS, words, plan)


# In words from an object's start.
_TYPE, _SIZE = _platform.OBJECT_TYPE // 8, _platform.LIST_SIZE // 8
_TUPLE_ITEMS, _BYTES_DATA = _platform.TUPLE_ITEMS // 8, _platform.BYTES_DATA // 8


class _Table:
    """A part of the plan: its number of rows, and then the rows."""

    def __init__(self, start: Reg, width: int) -> None:
        self.f, self.width = start.function, width
        self.count, self.first = self.f.load("i64", start), start + 1
        self.end = self.first + self.count * width

    def row(self, number: Reg | int) -> list[Reg]:
        return [(self.first + number * self.width + k).load() for k in range(self.width)]

    def rows(self) -> Iterator[tuple[Reg, list[Reg]]]:
        """Writes a loop, whose body is that of the caller's `for`."""
        with self.f.counting(0, self.count) as number:
            yield number, self.row(number)


def _module_text() -> str:
    f = Function(Module(), ["ptr", "ptr", "i64", "ptr"], pointee="ptr")
    needs, args, count, keywords = f.arguments
    plan = (needs + _TUPLE_ITEMS).load() + _BYTES_DATA
    fallback, entry = plan.load(), (plan + 1).load()
    inputs = _Table(_write_guards(f, plan), 2)
    passed = f.alloca(f"[{MOST_INPUTS} x ptr]")
    for number, (position, constant) in inputs.rows():
        argument = (args + position.convert("ptrtoint", "i64")).load()
        f.store(f.select(constant.equals(NULL), argument, constant), passed + number)
    results = f.call_address("ptr", entry, NULL, passed, inputs.count)
    f.return_if(results.equals(NULL), lambda: NULL)
    f.require((results + _TYPE).load().equals(f.module.external("PyTuple_Type")), "check_failed")
    finish = (plan + 6).load()
    with f.when(~finish.equals(NULL)):
        finished = f.call("ptr", "PyObject_CallOneArg", finish, results)
        f.call("void", "Py_DecRef", finished)
        f.require(~finished.equals(NULL), "write_failed")
    _write_answer(f, results, _Table(inputs.end, 2), is_many=~(plan + 5).load().equals(NULL))
    f.start("write_failed")
    f.call("void", "Py_DecRef", results)
    f.ret(NULL)
    f.start("check_failed")
    f.call("void", "Py_DecRef", results)
    f.jump("unusual")
    f.start("unusual")
    f.call("void", "PyErr_Clear")
    f.ret(f.call("ptr", "PyObject_Vectorcall", fallback, args, count, keywords))
    f.define("ad_entry_point", "ptr")
    return f.module.text()


def _write_guards(f: Function, plan: Reg) -> Reg:
    """Gives the place in the plan that follows them."""
    _, args, count, keywords = f.arguments
    variable, usual, empty = ((plan + k).load() for k in (2, 3, 4))
    types, context = _Table(plan + 7, 1), f.variable("ptr")
    is_empty = f.load("i64", empty + _SIZE).equals(0)
    f.require(keywords.equals(NULL) & count.equals(types.count) & is_empty, "unusual")

    def require_same(reference: Reg, expected: Reg) -> None:
        f.call("void", "Py_DecRef", reference)
        f.require(reference.equals(expected), "unusual")

    status = f.call("i32", "PyContextVar_Get", variable, NULL, context.address)
    f.require(status.equals(0), "unusual")
    require_same(context.get(), usual)
    for number, (expected,) in types.rows():
        f.require(((args + number).load() + _TYPE).load().equals(expected), "unusual")
    pinned = _Table(types.end, 2)
    for _, (position, expected) in pinned.rows():
        f.require((args + position.convert("ptrtoint", "i64")).load().equals(expected), "unusual")
    probes = _Table(pinned.end, 2)
    for _, (function, expected) in probes.rows():
        found = f.call("ptr", "PyObject_CallNoArgs", function)
        f.require(~found.equals(NULL), "unusual")
        is_equal = f.call(
            "i32", "PyObject_RichCompareBool", found, expected, literal("i32", _EQUAL)
        )
        f.call("void", "Py_DecRef", found)
        f.require(is_equal.equals(1), "unusual")
    items = _Table(probes.end, 3)
    for _, (mapping, key, expected) in items.rows():
        f.require(
            f.call("ptr", "PyDict_GetItemWithError", mapping, key).equals(expected), "unusual"
        )
    elements = _Table(items.end, 3)
    for _, (owner, index, expected) in elements.rows():
        require_same(f.call("ptr", "PyObject_GetItem", owner, index), expected)
    attributes = _Table(elements.end, 3)
    for _, (owner, name, expected) in attributes.rows():
        require_same(f.call("ptr", "PyObject_GetAttr", owner, name), expected)
    return attributes.end


def _write_answer(f: Function, results: Reg, value: _Table, is_many: Reg) -> None:
    """Returns the gradient, or a tuple of them, in a pair with the value if that is wanted."""
    gradients, answer = _Table(value.end, 2), f.variable_from(NULL)

    def made(reference: Reg) -> Reg:
        f.require(~reference.equals(NULL), "raised")
        return reference

    def leaf(position: Reg, convert: Reg) -> Reg:
        result = (results + _TUPLE_ITEMS + position.convert("ptrtoint", "i64")).load()
        with f.when(convert.equals(NULL)):
            f.call("void", "Py_IncRef", result)
        with f.when(~convert.equals(NULL), result) as converted:
            converted.updated = [made(f.call("ptr", "PyObject_CallOneArg", convert, result))]
        return converted.values[0]

    with f.when(is_many):
        answer.set(parts := made(f.call("ptr", "PyTuple_New", gradients.count)))
        for number, row in gradients.rows():
            f.store(leaf(*row), parts + _TUPLE_ITEMS + number)
    with f.when(~is_many):
        answer.set(leaf(*gradients.row(0)))
    with f.when(value.count > 0):
        pair = made(f.call("ptr", "PyTuple_New", 2))
        f.store(answer.get(), pair + (_TUPLE_ITEMS + 1))
        answer.set(pair)
        f.store(leaf(*value.row(0)), pair + _TUPLE_ITEMS)
    f.call("void", "Py_DecRef", results)
    f.ret(answer.get())
    f.start("raised")
    for reference in answer.get(), results:
        f.call("void", "Py_DecRef", reference)
    f.ret(NULL)
