"""The LLVM text of the routines by which a paused program keeps its table of slots."""

HEADER_BYTES = 64  # at the start of a paused program's record, for its context

MODULE_TEXT = """
declare void @PyErr_WriteUnraisable(ptr)

; A capsule of the record, which is in one of the table's slots, or null. The capsule then owns the
; table, and closing the context does nothing. The GIL is held.
define ptr @ad_keep(ptr %context, ptr %record) nounwind {
  %capsule = call ptr @PyCapsule_New(ptr %record, ptr null, ptr @give_back)
  %failed = icmp eq ptr %capsule, null
  br i1 %failed, label %done, label %move
move:
  %whole = load %Context, ptr %context
  store %Context %whole, ptr %record
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  store ptr null, ptr %table.at
  br label %done
done:
  ret ptr %capsule
}

define internal void @give_back(ptr %capsule) nounwind {
  %context = alloca %Context
  %record = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %whole = load %Context, ptr %record
  store %Context %whole, ptr %context
  %status = call i32 @ad_close(ptr %context)
  %damaged = icmp ne i32 %status, 0
  br i1 %damaged, label %report, label %done
report:
  call void @PyErr_WriteUnraisable(ptr null)
  br label %done
done:
  ret void
}
"""
