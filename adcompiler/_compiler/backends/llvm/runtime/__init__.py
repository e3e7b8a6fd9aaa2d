"""The LLVM text of the routines that every program shares. Each takes the call's context first."""

from adcompiler import _platform
from adcompiler._compiler.backends.llvm.runtime import (
    kept_tables,
    large_results,
    polling,
    sharing,
    slots,
)


def module_text() -> str:
    parts = [polling.MODULE_TEXT, slots.module_text(), sharing.module_text()]
    parts += large_results.module_text(), kept_tables.MODULE_TEXT
    return "\n".join([_platform.system_text(), _DECLARATIONS, *parts])


_DECLARATIONS = """
%Context = type { ptr, ptr, i64, i64, i64, ptr } ; thread, table, budget, last poll, damaged, team
; The status, the caller's context, the task, its words, its slots, and the start, stop and span.
%Team = type { i64, ptr, ptr, ptr, i64, i64, i64, i64 }
%Table = type { ptr, i64, i64, [0 x %Slot] } ; next in the pool, slots, bytes
%Slot = type { ptr, i64 }                    ; data, capacity

@pool = internal global ptr null
@held = internal global i64 0
@locked = internal global i64 0
@ad_memory_budget = external global i64
@PyExc_SystemError = external global ptr
@damage = private constant [40 x i8] c"compiled code wrote outside of a buffer\\00"

declare ptr @realloc(ptr, i64)
declare ptr @memmove(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_SetString(ptr, ptr)
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.ssub.sat.i64(i64, i64)
declare i64 @llvm.uadd.sat.i64(i64, i64)
"""
