"""A routine that guards a call, enters compiled code and shapes its results, all without Python.

It is the same for every function, and follows a plan: an array of words, mostly addresses.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler._compiler.backends.llvm import loading, machine

_FASTCALL_WITH_KEYWORDS = 0x82
MOST_INPUTS = 32
ABSENT = object()  # as the item that a dictionary must hold
Leaf = tuple[int, Any]  # a result's position, and None or the type that it is given


@dataclass
class Plan:
    fallback: Callable[..., Any]  # takes any call that is not the usual one
    entry: Callable[..., Any]
    context: tuple[Any, Any]  # a context variable, and the value that it must have
    empty: list[Any]  # a list that must be empty
    types: Sequence[type]  # of the arguments
    items: Sequence[tuple[dict[str, Any], str, Any]]  # what dictionaries must hold
    attributes: Sequence[tuple[Any, str, Any]]
    inputs: Sequence[int | tuple[Any]]  # an argument's position, or a constant in a tuple
    value: Leaf | None
    gradients: Sequence[Leaf]
    is_many: bool  # the gradients go in a tuple, even if there is one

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
            *table([[id(cls)] for cls in self.types]),
            *table([[0 if x is ABSENT else id(x) for x in row] for row in self.items]),
            *table([list(map(id, row)) for row in self.attributes]),
            *table([[x, 0] if isinstance(x, int) else [0, id(x[0])] for x in self.inputs]),
            *table([leaf(*self.value)] if self.value else []),
            *table([leaf(*gradient) for gradient in self.gradients]),
        ]


def routine_for(plan: Plan) -> Callable[..., Any]:
    words = np.array(plan.words(), np.int64).tobytes()
    library = machine.permanent_library("entry point", _module_text, ["ad_entry_point"])
    return loading.builtin(library["ad_entry_point"], _FASTCALL_WITH_KEYWORDS, words, plan)


def _each(name: str, at: str, width: int, body: str) -> str:
    """A loop over the table at `at`. A row's words are %name0..., and %name.end follows it."""
    loads = "\n".join(
        f"%{name}.at{k} = getelementptr ptr, ptr %{name}.row, i64 {k}\n"
        f"%{name}{k} = load ptr, ptr %{name}.at{k}"
        for k in range(width)
    )
    return f"""br label %{name}.start
{name}.start:
%{name}.count = load i64, ptr {at}
%{name}.first = getelementptr i64, ptr {at}, i64 1
br label %{name}.test
{name}.test:
%{name}.k = phi i64 [0, %{name}.start], [%{name}.next, %{name}.step]
%{name}.row = getelementptr [{width} x i64], ptr %{name}.first, i64 %{name}.k
%{name}.more = icmp slt i64 %{name}.k, %{name}.count
br i1 %{name}.more, label %{name}.body, label %{name}.done
{name}.body:
{loads}
{body}
br label %{name}.step
{name}.step:
%{name}.next = add i64 %{name}.k, 1
br label %{name}.test
{name}.done:
%{name}.end = getelementptr i8, ptr %{name}.row, i64 0"""


def _require(name: str, comparison: str, otherwise: str = "other") -> str:
    jump = f"br i1 %{name}, label %{name}.ok, label %{otherwise}"
    return f"%{name} = icmp {comparison}\n{jump}\n{name}.ok:"


def _word(name: str, base: str, position: int | str, kind: str = "ptr") -> str:
    address = f"%{name}.at = getelementptr i64, ptr {base}, i64 {position}"
    return f"{address}\n%{name} = load {kind}, ptr %{name}.at"


# In words from an object's start.
_TYPE, _SIZE = object.__basicsize__ // 8 - 1, object.__basicsize__ // 8
_TUPLE_ITEMS, _BYTES_DATA = tuple.__basicsize__ // 8, bytes.__basicsize__ // 8


def _module_text() -> str:
    types = f"""{_word("given", "%args", "%type.k")}
{_word("its_type", "%given", _TYPE)}
{_require("same_type", "eq ptr %its_type, %type0")}"""
    items = f"""%found = call ptr @PyDict_GetItemWithError(ptr %item0, ptr %item1)
{_require("same_item", "eq ptr %found, %item2")}"""
    attributes = f"""%got = call ptr @PyObject_GetAttr(ptr %attribute0, ptr %attribute1)
call void @Py_DecRef(ptr %got)
{_require("same_attribute", "eq ptr %got, %attribute2")}"""
    inputs = f"""%which = ptrtoint ptr %input0 to i64
{_word("argument", "%args", "%which")}
%is_argument = icmp eq ptr %input1, null
%chosen = select i1 %is_argument, ptr %argument, ptr %input1
%slot = getelementptr ptr, ptr %inputs, i64 %input.k
store ptr %chosen, ptr %slot"""
    gradients = f"""%part = call ptr @leaf(ptr %results, ptr %gradient.row)
%place = getelementptr ptr, ptr %parts.items, i64 %gradient.k
store ptr %part, ptr %place
{_require("has_part", "ne ptr %part, null", "abandon")}"""
    return f"""
declare ptr @PyDict_GetItemWithError(ptr, ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyTuple_New(i64)
declare i32 @PyContextVar_Get(ptr, ptr, ptr)
declare void @PyErr_Clear()
declare void @Py_DecRef(ptr)
declare void @Py_IncRef(ptr)
@PyTuple_Type = external global i8

define internal ptr @leaf(ptr %results, ptr %row) alwaysinline {{
{_word("position", "%row", 0, "i64")}
{_word("convert", "%row", 1)}
%items = getelementptr i64, ptr %results, i64 {_TUPLE_ITEMS}
{_word("result", "%items", "%position")}
{_require("as_it_is", "eq ptr %convert, null", "converted")}
call void @Py_IncRef(ptr %result)
ret ptr %result
converted:
%made = call ptr @PyObject_CallOneArg(ptr %convert, ptr %result)
ret ptr %made
}}

define ptr @ad_entry_point(ptr %self, ptr %args, i64 %count, ptr %keywords) nounwind {{
%inputs = alloca [{MOST_INPUTS} x ptr]
%current = alloca ptr
{_word("bytes", "%self", _TUPLE_ITEMS)}
%plan = getelementptr i64, ptr %bytes, i64 {_BYTES_DATA}
{_word("fallback", "%plan", 0)}
{_word("entry", "%plan", 1)}
{_word("variable", "%plan", 2)}
{_word("usual", "%plan", 3)}
{_word("list", "%plan", 4)}
{_word("many", "%plan", 5, "i64")}
{_word("expected", "%plan", 6, "i64")}
{_word("size", "%list", _SIZE, "i64")}
{_require("no_keywords", "eq ptr %keywords, null")}
{_require("same_count", "eq i64 %count, %expected")}
{_require("is_empty", "eq i64 %size, 0")}
%status = call i32 @PyContextVar_Get(ptr %variable, ptr null, ptr %current)
{_require("has_context", "eq i32 %status, 0")}
%context = load ptr, ptr %current
call void @Py_DecRef(ptr %context)
{_require("same_context", "eq ptr %context, %usual")}
{_each("type", "%expected.at", 1, types)}
{_each("item", "%type.end", 3, items)}
{_each("attribute", "%item.end", 3, attributes)}
{_each("input", "%attribute.end", 2, inputs)}
%results = call ptr %entry(ptr null, ptr %inputs, i64 %input.count)
{_require("returned", "ne ptr %results, null", "raised")}
{_word("kind", "%results", _TYPE)}
{_require("succeeded", "eq ptr %kind, @PyTuple_Type", "failed")}
{_word("values", "%input.end", 0, "i64")}
%value.row = getelementptr i64, ptr %input.end, i64 1
%table = getelementptr [2 x i64], ptr %value.row, i64 %values
{_require("is_many", "ne i64 %many, 0", "single")}
{_word("wanted", "%table", 0, "i64")}
%parts = call ptr @PyTuple_New(i64 %wanted)
{_require("has_parts", "ne ptr %parts, null", "drop")}
%parts.items = getelementptr i64, ptr %parts, i64 {_TUPLE_ITEMS}
{_each("gradient", "%table", 2, gradients)}
br label %joined
single:
%only.row = getelementptr i64, ptr %table, i64 1
%only = call ptr @leaf(ptr %results, ptr %only.row)
{_require("has_only", "ne ptr %only, null", "drop")}
br label %joined
joined:
%answer = phi ptr [%parts, %gradient.done], [%only, %has_only.ok]
{_require("with_value", "ne i64 %values, 0", "alone")}
%value = call ptr @leaf(ptr %results, ptr %value.row)
{_require("has_value", "ne ptr %value, null", "unpaired")}
%pair = call ptr @PyTuple_New(i64 2)
{_require("has_pair", "ne ptr %pair, null", "unpaired")}
%first = getelementptr i64, ptr %pair, i64 {_TUPLE_ITEMS}
%second = getelementptr i64, ptr %first, i64 1
store ptr %value, ptr %first
store ptr %answer, ptr %second
call void @Py_DecRef(ptr %results)
ret ptr %pair
alone:
call void @Py_DecRef(ptr %results)
ret ptr %answer
unpaired:
call void @Py_DecRef(ptr %value)
call void @Py_DecRef(ptr %answer)
br label %drop
abandon:
call void @Py_DecRef(ptr %parts)
br label %drop
drop:
call void @Py_DecRef(ptr %results)
br label %raised
raised:
ret ptr null
failed:
call void @Py_DecRef(ptr %results)
br label %other
other:
call void @PyErr_Clear()
%general = call ptr @PyObject_Vectorcall(ptr %fallback, ptr %args, i64 %count, ptr %keywords)
ret ptr %general
}}
"""
