"""The LLVM text that keeps the memory of a large result, once it is freed, for the next one.

The C library gives such blocks back to the system, which clears each page again when it is next
touched. That takes as long as computing a simple result. So these arrays are made under a NumPy
memory handler of ours, and are otherwise like any that own their data.
"""

from adcompiler._compiler.backends.llvm import settings

# glibc keeps one block of under 32 MB, but trims its heap when several are freed together.
_FEWEST_ELEMENTS = 1 << 15
_MOST_BLOCKS = 16


def module_text() -> str:
    """Part of the runtime, whose lock it uses. `ad_array_new` stands in for NumPy's own entry."""
    parameters = "ptr %type, i32 %rank, ptr %dims, i32 %number, ptr %strides, ptr %data"
    parameters += ", i32 %itemsize, i32 %flags, ptr %base"
    return f"""
; A name and a version, some state, and `malloc`, `calloc`, `realloc` and `free`.
%Handler = type {{ [16 x i64], ptr, ptr, ptr, ptr, ptr }}
%Block = type {{ ptr, i64 }} ; the next that is kept, and its own size

@ad_numpy_array_new = external global ptr
@ad_get_handler = external global ptr
@ad_set_handler = external global ptr
@ad_default_handler = external global ptr
@ad_array_new = global ptr @new_array
@capsule_name = private constant [12 x i8] c"mem_handler\\00"
@handler = internal global %Handler zeroinitializer
@numpy_handler = internal global ptr null
@blocks = internal global ptr null
@block_count = internal global i64 0
@block_bytes = internal global i64 0

declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare void @Py_DecRef(ptr)

define internal ptr @new_array({parameters}) nounwind {{
entry:
  %new = load ptr, ptr @ad_numpy_array_new
  br label %measure
measure:
  %axis = phi i32 [0, %entry], [%following, %multiply]
  %size = phi i64 [1, %entry], [%product, %multiply]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %multiply, label %choose
multiply:
  %dim.at = getelementptr i64, ptr %dims, i32 %axis
  %dim = load i64, ptr %dim.at
  %product = mul i64 %size, %dim
  %following = add i32 %axis, 1
  br label %measure
choose:
  %large = icmp uge i64 %size, {_FEWEST_ELEMENTS}
  br i1 %large, label %ask, label %plain
ask:
  %get = load ptr, ptr @ad_get_handler
  %default.at = load ptr, ptr @ad_default_handler
  %default = load ptr, ptr %default.at
  %current = call ptr %get()
  call void @Py_DecRef(ptr %current)
  %is_default = icmp eq ptr %current, %default ; a handler of the user's is left in charge
  br i1 %is_default, label %wrap, label %plain
plain:
  %usual = call ptr %new({parameters})
  ret ptr %usual
wrap:
  %numpy = call ptr @PyCapsule_GetPointer(ptr %default, ptr @capsule_name)
  store ptr %numpy, ptr @numpy_handler
  %copied = load %Handler, ptr %numpy
  %with_malloc = insertvalue %Handler %copied, ptr @take_block, 2
  %with_free = insertvalue %Handler %with_malloc, ptr @keep_block, 5
  store %Handler %with_free, ptr @handler
  %capsule = call ptr @PyCapsule_New(ptr @handler, ptr @capsule_name, ptr null)
  %lacking = icmp eq ptr %capsule, null
  br i1 %lacking, label %fail, label %install
install:
  %set = load ptr, ptr @ad_set_handler
  %before = call ptr %set(ptr %capsule)
  call void @Py_DecRef(ptr %capsule)
  call void @Py_DecRef(ptr %before)
  %refused = icmp eq ptr %before, null
  br i1 %refused, label %fail, label %make
make:
  %array = call ptr %new({parameters})
  %ours = call ptr %set(ptr null)
  call void @Py_DecRef(ptr %ours)
  ret ptr %array
fail:
  ret ptr null
}}

; If no block fits, all are freed before a new one is taken.
define internal ptr @take_block(ptr %state, i64 %size) nounwind {{
entry:
  %numpy = load ptr, ptr @numpy_handler
  %malloc.at = getelementptr %Handler, ptr %numpy, i64 0, i32 2
  %free.at = getelementptr %Handler, ptr %numpy, i64 0, i32 5
  %malloc = load ptr, ptr %malloc.at
  %free = load ptr, ptr %free.at
  call void @lock_pool()
  %first = load ptr, ptr @blocks
  br label %search
search:
  %link = phi ptr [@blocks, %entry], [%block, %compare]
  %block = load ptr, ptr %link
  %missed = icmp eq ptr %block, null
  br i1 %missed, label %forget, label %compare
compare:
  %size.at = getelementptr %Block, ptr %block, i64 0, i32 1
  %own = load i64, ptr %size.at
  %fits = icmp eq i64 %own, %size
  br i1 %fits, label %found, label %search
found:
  %next = load ptr, ptr %block
  store ptr %next, ptr %link
  atomicrmw sub ptr @block_count, i64 1 monotonic
  atomicrmw sub ptr @block_bytes, i64 %size monotonic
  call void @unlock_pool()
  ret ptr %block
forget:
  store ptr null, ptr @blocks
  store i64 0, ptr @block_count
  store i64 0, ptr @block_bytes
  call void @unlock_pool()
  br label %sweep
sweep:
  %old = phi ptr [%first, %forget], [%older, %release]
  %swept = icmp eq ptr %old, null
  br i1 %swept, label %allocate, label %release
release:
  %older = load ptr, ptr %old
  %old_size.at = getelementptr %Block, ptr %old, i64 0, i32 1
  %old_size = load i64, ptr %old_size.at
  call void %free(ptr %state, ptr %old, i64 %old_size)
  br label %sweep
allocate:
  %fresh = call ptr %malloc(ptr %state, i64 %size)
  ret ptr %fresh
}}

define internal void @keep_block(ptr %state, ptr %block, i64 %size) nounwind {{
  call void @lock_pool()
  %count = load i64, ptr @block_count
  %bytes = load i64, ptr @block_bytes
  %total = add i64 %bytes, %size
  %few = icmp ult i64 %count, {_MOST_BLOCKS}
  %light = icmp ule i64 %total, {settings.POOL_BYTES // 2}
  %large = icmp uge i64 %size, {_FEWEST_ELEMENTS}
  %has_room = and i1 %few, %light
  %keeps = and i1 %has_room, %large
  br i1 %keeps, label %keep, label %release
keep:
  %next = load ptr, ptr @blocks
  %size.at = getelementptr %Block, ptr %block, i64 0, i32 1
  store ptr %next, ptr %block
  store i64 %size, ptr %size.at
  store ptr %block, ptr @blocks
  %more = add i64 %count, 1
  store i64 %more, ptr @block_count
  store i64 %total, ptr @block_bytes
  call void @unlock_pool()
  ret void
release:
  call void @unlock_pool()
  %numpy = load ptr, ptr @numpy_handler
  %free.at = getelementptr %Handler, ptr %numpy, i64 0, i32 5
  %free = load ptr, ptr %free.at
  call void %free(ptr %state, ptr %block, i64 %size)
  ret void
}}
"""
